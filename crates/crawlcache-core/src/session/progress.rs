//! What any reply does to its session, whether it comes from the site or from the cache.

use std::time::{Duration, SystemTime};

use cookie_store::Cookie;

use super::asks::{Asks, Repeat};
use super::state::{LiveCookie, Replayed, Session};
use super::steps::{Class, Context, Id, Step, Timing, id, mix, pattern};
use super::table::{Owner, Sessions, asks_of, bare_session, site_of};
use super::ticket::Ticket;
use super::tokens;
use super::visit::{Effect, Exchange, SentCookie, repeat_kind};
use crate::{Control, Digest, Head, Jar, Key, Media, cookies};

/// A request that takes longer, as a long poll does, no longer counts as company for others.
const LONGEST_FLIGHT: Duration = Duration::from_secs(10);
const MOST_UNSAVED: usize = 64;

/// A cookie that a reply sets to a value.
pub(super) fn set_cookie(exchange: Exchange<'_>, line: &[u8], at: SystemTime) -> Option<SentCookie> {
    let cookie = SentCookie::new(exchange.request, cookies::of_set_cookie(line)?);
    let is_deleted =
        cookie.value.is_empty() || parse(exchange, line).is_some_and(|it| it.expires_by(&at.into()));
    (!is_deleted && !cookie.is_ignored(exchange.keyer)).then_some(cookie)
}

pub(super) fn parse(exchange: Exchange<'_>, line: &[u8]) -> Option<Cookie<'static>> {
    Cookie::parse(String::from_utf8_lossy(line).into_owned(), &exchange.request.url).ok()
}

impl Session {
    pub(super) fn keep_live(&mut self, cookie: Cookie<'static>, owed: Option<Vec<u8>>) {
        let place =
            |it: &Cookie<'_>| (it.name().to_owned(), String::from(&it.domain), String::from(&it.path));
        self.live_cookies.retain(|old| place(&old.cookie) != place(&cookie));
        self.live_cookies.truncate(super::state::MOST_COOKIES);
        self.live_cookies.push(LiveCookie { cookie, owed });
    }

    pub(super) fn is_busy(&self, now: SystemTime) -> bool {
        self.flights.iter().any(|(_, since)| now < *since + LONGEST_FLIGHT)
    }

    /// Counts a request, and returns whether another may be in flight.
    pub(super) fn count_request(&mut self, control: &Control, now: SystemTime) -> bool {
        if control.is_unordered {
            return true;
        }
        self.serial += 1;
        self.has_overlapped |= self.is_busy(now);
        self.is_busy(now)
    }

    /// Adds a request's step. One that adds up takes in all that came before it.
    pub(super) fn add_step(&mut self, mut step: Step, is_raced: bool) {
        step.is_raced = is_raced;
        if step.class != Class::Query {
            let steps = self.history.steps.iter().filter(|old| !old.is_raced || old.kind == step.kind);
            step.history = mix(steps.map(Step::digest));
        } else if let Some(old) = self.history.steps.iter().find(|old| old.kind == step.kind && !old.is_raced)
        {
            // `/step2?choice=b` does not undo `/step1?choice=a`.
            let history = if old.has_target_of(&step) { old.history } else { old.digest() };
            step.history = if is_raced { 0 } else { history };
        }
        self.take_step(step);
    }
}

impl Sessions {
    /// Takes a step whose outcome is not known yet, so that nothing stored matches meanwhile.
    pub(super) fn open_step(&mut self, exchange: Exchange<'_>, ticket: &mut Ticket, effect: Effect) {
        let Some(session) = ticket.session.map(|number| self.session(number)) else { return };
        session.history.is_private = true;
        let known = if effect == Effect::Login {
            let earlier = session.history.login.replace(Digest::of(&ticket.id.to_le_bytes()));
            // A streamed body cannot be compared with any other.
            let earlier = earlier.filter(|_| exchange.request.body.is_some()).unwrap_or_default();
            Digest::of_fields([earlier, exchange.login_digest()])
        } else {
            let before = mix(session.history.steps.iter().filter(|old| !old.is_raced).map(Step::digest));
            let step = exchange.step(Class::Post);
            let is_rival = |old: &Step| old.kind == step.kind && old.fields != step.fields;
            let is_contested = (session.flights.len() > 2 && session.history.steps.iter().any(is_rival))
                || session.history.steps.iter().any(|old| old.kind == step.kind && old.is_contested);
            session.take_step(Step { history: ticket.id, is_contested, ..step });
            Digest::of(&before.to_le_bytes())
        };
        ticket.pending = exchange.request.body.is_some().then_some((effect, known));
    }

    pub(super) fn take_repeat(&mut self, exchange: Exchange<'_>, number: Id) {
        let step = Step::new(
            repeat_kind(&exchange.visit.address),
            Class::Move,
            exchange.visit.caller.repeat.count.into(),
        );
        let session = self.session(number);
        let trace = session.trace;
        session.add_step(step, false);
        // The next repeat still follows at once.
        session.trace = trace;
    }

    /// The session that goes on after a reply, which may start one.
    pub(super) fn session_after(
        &mut self,
        exchange: Exchange<'_>,
        before: Option<Id>,
        sets_cookies: bool,
        now: SystemTime,
    ) -> Option<Id> {
        let (jar, site) = (exchange.request.control.jar, site_of(&exchange.request.url));
        let number = match before {
            Some(number) => number,
            None if sets_cookies => self.unique(now),
            None if exchange.starts_bare_session() => {
                self.has_bare_sessions = true;
                bare_session(exchange.request)
            }
            None => return None,
        };
        if self.session(number).site.is_empty() {
            let client = if jar == Jar::Common { &Session::default() } else { &*self.session(jar.number()) };
            let (pages, swaps, path_swaps) =
                (client.pages.clone(), client.swaps.clone(), client.path_swaps.clone());
            let session = self.session(number);
            (session.jar, session.site) = (jar.number(), site.to_owned());
            session.pages.extend(
                pages
                    .into_iter()
                    .filter(|page| site_of(&page.request.url) == site)
                    .map(|page| Replayed { serial: 0, ..page }),
            );
            session.swaps.extend(swaps);
            session.path_swaps.extend(path_swaps);
        }
        if self.unsaved.last() != Some(&number) {
            self.unsaved.retain(|other| *other != number);
            self.unsaved.push(number);
            self.unsaved.drain(..self.unsaved.len().saturating_sub(MOST_UNSAVED));
        }
        Some(number)
    }

    /// A session that was known only by cookies that other clients may have too gets a number of its own
    /// with its first token.
    pub(super) fn own_session(
        &mut self,
        exchange: Exchange<'_>,
        number: Id,
        set: &[SentCookie],
        now: SystemTime,
    ) -> Id {
        let (caller, session) = (&exchange.visit.caller, self.session(number));
        let is_new = caller.session == Some(number) && !session.history.cookies.iter().any(|it| it.is_opaque);
        if !(is_new
            && session.history.login.is_none_or(|_| !caller.cookies.is_empty())
            && set.iter().any(|it| it.is_opaque))
        {
            return number;
        }
        // A client that writes its own Cookie header will never send the new one.
        let may_go_on = |cookie: &SentCookie| match exchange.request.control.jar {
            Jar::Common => super::names::is_session_cookie(&cookie.text),
            _ => cookie.is_opaque,
        };
        let own =
            if caller.cookies.iter().any(may_go_on) { session.clone() } else { std::mem::take(session) };
        let new = self.unique(now);
        *self.session(new) = Session { flights: Vec::new(), catching_up: None, ..own };
        self.unsaved.push(new);
        new
    }

    pub(super) fn take_safe_step(
        &mut self,
        exchange: Exchange<'_>,
        number: Id,
        effect: Option<Effect>,
        timing: Timing,
    ) {
        let (session, address) = (self.session(number), &exchange.visit.address);
        if let Some(Effect::Step(class @ (Class::Query | Class::Move))) = effect
            && (!exchange.request.control.is_unordered || exchange.statement().is_some())
        {
            session.add_step(
                exchange.step(class),
                timing == Timing::Concurrent && exchange.statement().is_none(),
            );
        }
        // A site may tie a session to the credentials that it first comes with.
        let ties = |name: &str| name == "identity" || name == "user" || name == "header authorization";
        let is_a_users = exchange.request.headers.text("authorization").is_none_or(|value| {
            exchange.visit.caller.session.is_none() || !value.to_ascii_lowercase().starts_with("bearer")
        });
        for part in address.parts.iter().filter(|part| ties(&part.name) && is_a_users) {
            let digest = Digest::of(part.value.as_bytes());
            if session.history.credentials.len() < tokens::MOST
                && !session.history.credentials.contains(&digest)
            {
                session.history.credentials.push(digest);
            }
        }
    }

    /// Notes a cookie that the client now has. Returns whether it says something new.
    pub(super) fn hold(
        &mut self,
        exchange: Exchange<'_>,
        number: Id,
        cookie: &SentCookie,
        effect: Option<Effect>,
        context: &Context,
        is_replayed: bool,
    ) -> bool {
        let (request, visit) = (exchange.request, exchange.visit);
        let old = visit.caller.cookies.iter().find(|old| old.name == cookie.name);
        let is_change = match old {
            Some(old) if !cookie.is_opaque => old.value != cookie.value,
            Some(_) => context.replaced.contains(&cookie.name),
            None => true,
        };
        let is_callers =
            old.is_some_and(|old| old.value == cookie.value && old.keyed_as == Some(Digest::of(&old.value)));
        if is_callers {
            return is_change;
        }
        self.own(number, cookie, request.control.jar, is_replayed);
        let history = &mut self.session(number).history;
        history.is_private |= visit.address.private;
        let held = history.held_mut(cookie.name);
        held.is_replayed =
            if held.value == cookie.value_id { held.is_replayed && is_replayed } else { is_replayed };
        (held.value, held.is_opaque) = (cookie.value_id, cookie.is_opaque);
        held.callers = old.filter(|old| old.is_opaque).and_then(|old| old.keyed_as);
        if !is_change {
            return false;
        }
        let is_choice = !cookie.is_opaque
            && (request.url.as_str().contains(&*String::from_utf8_lossy(&cookie.value)) && effect.is_some()
                || (old.is_some() && cookie.value.iter().any(u8::is_ascii_alphabetic)));
        let is_raced = match context.timing {
            _ if is_choice || !request.is_safe() => false,
            Timing::Untracked => visit.caller.session.is_none() && (cookie.is_opaque || effect.is_none()),
            timing => timing == Timing::Concurrent,
        };
        if old.is_none() {
            (held.meaning, held.raced_meaning) = (None, None);
        }
        held.changes = held.changes.saturating_add((old.is_some() && effect.is_none()).into());
        let is_start = visit.caller.session.is_none() && effect.is_none();
        held.first_pattern = is_start.then(|| id([pattern(&request.url)]));
        // The steps tell such requests apart already, and without their tokens.
        let cause =
            if effect.is_some() { exchange.step(Class::Query).kind } else { id([&visit.address.url]) };
        if effect.is_none() || held.meaning.is_none() || !cookie.is_opaque {
            held.change(mix([cause, id(&visit.address.marks)]), is_raced);
        }
        !held.rotates() && (effect.is_none() || old.is_none())
    }

    /// Notes whose a cookie is.
    pub(super) fn own(&mut self, number: Id, cookie: &SentCookie, jar: Jar, is_replayed: bool) {
        self.owners.insert(cookie.id_in(jar), Owner::Among(number));
        if cookie.is_opaque {
            let is_unique = match self.owners.peek(cookie.id) {
                Some(owner) => *owner == Owner::Session(number),
                None => !is_replayed || super::held::is_stand_in(&cookie.value),
            };
            self.owners.insert(cookie.id, if is_unique { Owner::Session(number) } else { Owner::Several });
        }
    }

    /// Notes the cookies that a page has left as they were, which are therefore not rotated.
    pub(super) fn note_kept(&mut self, exchange: Exchange<'_>, number: Id, head: &Head, context: &Context) {
        if head.status == 200 && context.had_cookies && head.media_type().media() == Media::Html {
            let is_sent = |name| exchange.visit.caller.cookies.iter().any(|sent| sent.name == name);
            for held in &mut self.session(number).history.cookies {
                let is_set = cookies::set(&head.headers).any(|(name, _)| id([name]) == held.name);
                let is_same = context.resent.contains(&held.name) && !context.replaced.contains(&held.name);
                held.is_kept |= is_sent(held.name) && (is_same || !is_set);
            }
        }
    }

    pub(super) fn count_ask(
        &mut self,
        exchange: Exchange<'_>,
        session: Option<Id>,
        entry: Key,
        head: &Head,
        now: SystemTime,
    ) {
        if head.is_redirect() && session != exchange.visit.caller.session {
            // It only fetched the session's cookie, so the next request for the URL is the session's first.
            return;
        }
        let number = session.unwrap_or(exchange.request.control.jar.number());
        let Session { serial, trace, .. } = *self.session(number);
        let url = asks_of(exchange.request, number);
        let count = exchange.visit.caller.repeat.count.saturating_add(1);
        let repeat = Repeat { count, entry, place: exchange.place(), trace };
        self.asks.insert(
            url,
            Asks::after(
                self.asks.peek(url).copied().filter(|_| !exchange.request.control.is_unordered),
                repeat,
                serial,
                now,
            ),
        );
    }
}
