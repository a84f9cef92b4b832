//! What a reply does to its session, whether it comes from the site or from the cache.

use std::sync::Arc;
use std::time::{Duration, SystemTime};

use bytes::Bytes;
use cookie_store::Cookie;

use super::asks::{Asks, Repeat};
use super::catch_up::TokenSource;
use super::held::stand_in;
use super::state::{LiveCookie, Replayed, Session};
use super::steps::{Class, Context, Id, Repeats, Step, Timing, id, mix, pattern};
use super::table::{Owner, Sessions, asks_of, bare_session, site_of};
use super::visit::{Effect, Exchange, SentCookie, is_asset, repeat_kind};
use super::{likeness, tokens};
use crate::body_digest::ParsedBody;
use crate::{Control, Digest, Entry, Head, Jar, Key, Media, Plan, cookies};

/// A request that takes longer, as a long poll does, no longer counts as company for others.
const LONGEST_FLIGHT: Duration = Duration::from_secs(10);
/// Requests that start closer together than this were sent at once.
const HEAD_START: Duration = Duration::from_millis(20);
const LARGEST_TOKEN_REPLY: usize = 16 << 10;
const MOST_REFUSED: usize = 8;
const MOST_UNSAVED: usize = 64;

/// A request on its way to the site.
#[derive(Debug, Default)]
pub struct Ticket {
    pub(super) id: Id,
    /// The session in which it counts as in flight, and its serial there.
    pub(super) flight: (Id, u64),
    pub(super) session: Option<Id>,
    started_alone: bool,
    /// The one request that was in flight when it started. If that outlasts it, it is a download in the
    /// background, and the client still knows the order of its other requests.
    company: Option<u64>,
    pub(super) sources: Vec<TokenSource>,
    /// The hit that it is catching up on.
    pub(super) sending: Option<Replayed>,
    /// The site was not in the state that the request was looked up in.
    pub(super) is_spoiled: bool,
    pub(super) has_chosen_pages: bool,
    pub(super) has_departed: bool,
    /// Its effect, and the part of that which is known before the reply. The rest stands open as `id`.
    pending: Option<(Effect, Digest)>,
    pub(crate) context: Context,
}

impl Ticket {
    /// Whether the reply may be stored as the answer to the request that was looked up.
    pub fn is_sound(&self) -> bool {
        !self.is_spoiled
    }

    /// Whether the reply's body has to be [reported](Sessions::finished), even if it is not stored.
    pub fn awaits_body(&self) -> bool {
        self.pending.is_some()
    }
}

/// A cookie that a reply sets to a value.
pub(super) fn set_cookie(exchange: Exchange<'_>, line: &[u8], at: SystemTime) -> Option<SentCookie> {
    let cookie = SentCookie::new(exchange.request, cookies::of_set_cookie(line)?);
    let is_deleted =
        cookie.value.is_empty() || parse(exchange, line).is_some_and(|it| it.expires_by(&at.into()));
    (!is_deleted && !cookie.is_ignored(exchange.keyer)).then_some(cookie)
}

fn parse(exchange: Exchange<'_>, line: &[u8]) -> Option<Cookie<'static>> {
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

    fn is_busy(&self, now: SystemTime) -> bool {
        self.flights.iter().any(|(_, since)| now < *since + LONGEST_FLIGHT)
    }

    /// Counts a request, and returns whether another may be in flight.
    fn count_request(&mut self, control: &Control, now: SystemTime) -> bool {
        if control.is_unordered {
            return true;
        }
        self.serial += 1;
        self.has_overlapped |= self.is_busy(now);
        self.is_busy(now)
    }

    /// Adds a request's step. One that adds up takes in all that came before it.
    fn add_step(&mut self, mut step: Step, is_raced: bool) {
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
    /// Notes a request that is about to be sent. `sources` are the hits that it has taken tokens from.
    pub fn begin(&mut self, exchange: Exchange<'_>, sources: Vec<TokenSource>, now: SystemTime) -> Ticket {
        let (caller, control) = (&exchange.visit.caller, &exchange.request.control);
        if control.jar == Jar::None {
            return Ticket { has_departed: true, ..Ticket::default() };
        }
        let (id, number) = (self.unique(now), caller.number(control.jar));
        let is_starting = control.jar != Jar::Common && self.session(control.jar.number()).is_busy(now);
        let session = self.session(number);
        let is_busy = session.count_request(control, now);
        let company = match session.flights[..] {
            [(serial, since)] if is_busy && !control.is_unordered && now >= since + HEAD_START => {
                Some(serial)
            }
            _ => None,
        };
        let started_alone = (!is_busy || company.is_some()) && !is_starting;
        let flight = (number, if control.is_unordered { 0 } else { session.serial });
        session.flights.extend((!control.is_unordered).then_some((flight.1, now)));
        Ticket { id, flight, session: caller.session, started_alone, company, sources, ..Ticket::default() }
    }

    /// Notes that the request itself goes out. The site may act on it before we see its reply.
    pub(super) fn depart(&mut self, exchange: Exchange<'_>, ticket: &mut Ticket) {
        if !std::mem::replace(&mut ticket.has_departed, true)
            && let Some(effect @ (Effect::Login | Effect::Step(Class::Post))) = exchange.effect(None)
        {
            self.open_step(exchange, ticket, effect);
        }
    }

    /// Takes a step whose outcome is not known yet, so that nothing stored matches meanwhile.
    fn open_step(&mut self, exchange: Exchange<'_>, ticket: &mut Ticket, effect: Effect) {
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
            let is_contested = session.flights.len() > 2 && session.history.steps.iter().any(is_rival);
            session.take_step(Step { history: ticket.id, is_contested, ..step });
            Digest::of(&before.to_le_bytes())
        };
        ticket.pending = exchange.request.body.is_some().then_some((effect, known));
    }

    /// Notes the head of the site's reply to a request that is stored, or would be, under `key`.
    pub fn answered(
        &mut self,
        exchange: Exchange<'_>,
        ticket: &mut Ticket,
        key: Key,
        head: &Head,
        now: SystemTime,
    ) {
        let (request, caller) = (exchange.request, &exchange.visit.caller);
        if request.control.jar == Jar::None {
            return;
        }
        self.depart(exchange, ticket);
        let Session { serial, flights, .. } = &*self.session(ticket.flight.0);
        let goes_on = |company| flights.iter().any(|(serial, _)| *serial == company);
        let is_alone =
            ticket.started_alone && *serial == ticket.flight.1 && ticket.company.is_none_or(goes_on);
        self.end(ticket);
        let mut context = Context {
            steps: caller.steps.clone(),
            had_cookies: ticket.session.is_some(),
            ..Context::default()
        };
        let effect = exchange.effect(Some(head));
        if let Some(session) = ticket.session.filter(|_| ticket.pending.is_none()).map(|it| self.session(it))
        {
            // An unsafe request has overtaken this one, so nobody knows which the site saw first.
            ticket.is_spoiled |= session.history.login != caller.login && effect != Some(Effect::Login);
            for post in session
                .history
                .steps
                .iter()
                .filter(|it| it.class == Class::Post && !caller.steps.contains(it))
            {
                context.steps.retain(|step| step.kind != post.kind);
                context.steps.push(Step { history: ticket.id, ..post.clone() });
            }
        }
        let set: Vec<_> =
            head.headers.all("set-cookie").filter_map(|line| set_cookie(exchange, line, now)).collect();
        for (name, value) in cookies::set(&head.headers) {
            if let Some((_, old)) = cookies::sent(&request.headers).find(|sent| sent.0 == name) {
                let is_live = |it: &LiveCookie| it.cookie.value().as_bytes() == value;
                let is_same = super::held::unquoted(old) == super::held::unquoted(value)
                    || ticket.session.is_some_and(|it| self.session(it).live_cookies.iter().any(is_live));
                context.resent.push(id([name]));
                context.replaced.extend((!is_same).then(|| id([name])));
            }
        }
        ticket.session = self.session_after(exchange, ticket.session, !set.is_empty(), now);
        if let Some(number) = ticket.session {
            context.place = exchange.place();
            context.timing = if is_alone { Timing::Alone } else { Timing::Concurrent };
            match effect {
                Some(effect @ (Effect::Login | Effect::Step(Class::Post))) if ticket.pending.is_none() => {
                    self.open_step(exchange, ticket, effect)
                }
                _ => self.take_safe_step(exchange, number, effect, context.timing),
            }
            let number = self.own_session(exchange, number, &set, now);
            let session = self.session(number);
            session.sent_step = if effect.is_some() { session.serial } else { session.sent_step };
            let is_kept = |name: &Id| session.history.held(*name).is_some_and(|it| it.is_kept);
            context.rotated = context.replaced.iter().copied().filter(|name| !is_kept(name)).collect();
            // A page that replaces a user's steady session may be the one that says it has run out.
            let replaces_session =
                |it: &SentCookie| it.is_opaque && context.replaced.contains(&it.name) && is_kept(&it.name);
            ticket.is_spoiled |=
                effect.is_none() && exchange.visit.is_private() && set.iter().any(replaces_session);
            head.headers
                .all("set-cookie")
                .filter_map(|line| parse(exchange, line))
                .for_each(|it| session.keep_live(it, None));
            for cookie in &set {
                self.hold(exchange, number, cookie, effect, &context, false);
            }
            self.note_kept(exchange, number, head, &context);
            ticket.session = Some(number);
        }
        ticket.context = context;
        if ticket.pending.is_none()
            && !request.is_safe()
            && (exchange.visit.address.private || exchange.has_password())
        {
            // Its reply may hold a token.
            ticket.pending = Some((Effect::Step(Class::Query), exchange.login_digest()));
        }
        if head.refuses_caller() {
            let sent = tokens::sent_by(request).into_iter().filter(|value| tokens::is_in(value));
            let refused: Vec<_> = sent
                .chain(self.refused.iter().flat_map(|it| it.iter().cloned()))
                .take(MOST_REFUSED)
                .collect();
            self.refused = (!refused.is_empty()).then(|| refused.into());
        }
        if head.status < 400 || head.status == 404 {
            self.count_ask(exchange, ticket.session, key, head, now);
        }
        if !(200..300).contains(&head.status) || head.status == 204 {
            self.finished(exchange, ticket, head, &[], now);
        }
    }

    /// Notes the decoded body of a reply that the ticket [awaits](Ticket::awaits_body).
    pub fn finished(
        &mut self,
        exchange: Exchange<'_>,
        ticket: &mut Ticket,
        head: &Head,
        body: &[u8],
        now: SystemTime,
    ) {
        let Some((effect, known)) = ticket.pending.take() else { return };
        let mut names: Vec<_> = cookies::set(&head.headers).map(|(name, _)| id([name])).collect();
        names.retain(|name| ticket.context.replaced.contains(name) && !ticket.context.rotated.contains(name));
        let outcome = mix([likeness::outcome(head, body, now)].into_iter().chain(names));
        let whole = Digest::of_fields([&known.0[..], &outcome.to_le_bytes()]);
        if let Some(session) = ticket.session.map(|number| self.session(number)) {
            let history = &mut session.history;
            if effect == Effect::Login && history.login == Some(Digest::of(&ticket.id.to_le_bytes())) {
                history.login = Some(whole);
            } else if let Some(step) = history.steps.iter_mut().find(|step| step.history == ticket.id) {
                step.history = id([whole]);
                session.trace = mix(history.steps.iter().filter(|step| !step.is_raced).map(Step::digest));
            }
        }
        let has_credentials = effect != Effect::Step(Class::Post) || exchange.visit.address.private;
        if has_credentials && body.len() <= LARGEST_TOKEN_REPLY && head.media_type().media() != Media::Html {
            let fields = ParsedBody::new(head.media_type(), body.trim_ascii()).fields;
            for (name, token) in fields.iter().filter(|(_, value)| tokens::is_in(value)).take(tokens::MOST) {
                let number = *ticket.session.get_or_insert(ticket.id);
                let meaning = id([&whole.0[..], &exchange.login_digest().0, name.as_bytes()]);
                self.session(number).history.login.get_or_insert(whole);
                self.owners.insert(id([token]), Owner::Login(number, meaning));
                self.has_login_tokens = true;
            }
        }
    }

    /// Notes that a request is no longer in flight, however it ended.
    pub fn end(&mut self, ticket: &Ticket) {
        for number in [Some(ticket.flight.0), ticket.session].into_iter().flatten().filter(|_| ticket.id != 0)
        {
            let session = self.session(number);
            session.flights.retain(|(serial, _)| (number, *serial) != ticket.flight);
            session.catching_up.take_if(|(id, _)| *id == ticket.id);
        }
    }

    /// Notes that a repeat got something else than the request before it did.
    pub fn moved_on(&mut self, exchange: Exchange<'_>, session: &Ticket) {
        session.session.into_iter().for_each(|number| self.take_repeat(exchange, number));
    }

    fn take_repeat(&mut self, exchange: Exchange<'_>, number: Id) {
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

    /// Notes that a new reply has taken the place of one whose token was refused.
    pub fn renewed(&mut self, old: &Entry) {
        let refused = self.refused.take().into_iter().flat_map(|all| all.to_vec());
        let left: Vec<_> = refused.filter(|token| tokens::place_in(&old.body, token).is_none()).collect();
        self.refused = (!left.is_empty()).then(|| left.into());
    }

    /// Notes a hit, and puts stand-ins in the place of its cookies.
    pub fn replayed(&mut self, exchange: Exchange<'_>, plan: &Plan, entry: &mut Entry, now: SystemTime) {
        let (key, repeats) = (entry.record.key, plan.repeats);
        let (request, caller, record) = (exchange.request, &exchange.visit.caller, &mut entry.record);
        if request.control.jar == Jar::None {
            return;
        }
        let has_overlap =
            self.session(caller.number(request.control.jar)).count_request(&request.control, now);
        let lines = record.head.headers.all("set-cookie");
        let set: Vec<_> = lines.filter_map(|line| set_cookie(exchange, line, record.checked_at)).collect();
        let context = Context::of(record).unwrap_or_default();
        let hit = |session: &Session, kind| {
            let request = Arc::new(request.clone());
            Replayed { request, key: record.key, status: record.head.status, serial: session.serial, kind }
        };
        let Some(number) = self.session_after(exchange, caller.session, !set.is_empty(), now) else {
            if context.had_cookies || may_hand_out_token(&record.head, &entry.body) {
                let session = self.session(request.control.jar.number());
                session.remember(hit(session, None));
            }
            return self.count_ask(exchange, None, key, &record.head, now);
        };
        let effect = exchange.effect(Some(&record.head));
        let mut ticket = Ticket { id: self.unique(now), session: Some(number), ..Ticket::default() };
        let credentials = self.session(number).history.credentials.len();
        match effect {
            Some(effect @ (Effect::Login | Effect::Step(Class::Post))) => {
                self.open_step(exchange, &mut ticket, effect)
            }
            _ => self.take_safe_step(exchange, number, effect, context.timing),
        }
        if context.place != 0 && context.repeats.is_steady == Some(false) {
            self.take_repeat(exchange, number);
        }
        let number = self.own_session(exchange, number, &set, now);
        let mut values = Vec::new();
        let mut sets_news = false;
        for cookie in set {
            let has_it = caller.cookies.iter().any(|sent| sent.name == cookie.name);
            if caller.cookies.iter().any(|sent| sent.id == cookie.id) {
                continue;
            }
            // The site has not seen this request, so the client's own token is still the right one.
            let value = match cookie.is_opaque {
                true if has_it => None,
                true => Some(
                    stand_in(&cookie.text, &cookie.value, self.unique(now))
                        .map_or(cookie.value.clone(), Bytes::from),
                ),
                false => Some(cookie.value.clone()),
            };
            let sent =
                caller.cookies.iter().find(|sent| sent.name == cookie.name).filter(|_| value.is_none());
            let handed =
                value.as_ref().map(|value| SentCookie::new(request, (cookie.text.as_bytes(), value)));
            if let Some(new) = handed.as_ref().or(sent) {
                sets_news |= self.hold(exchange, number, new, effect, &context, true);
            }
            if let Some(new) = handed {
                let session = self.session(number);
                session.live_cookies.retain(|live| live.cookie.name() != new.text);
                let trimmed = |value: &Bytes| value.slice_ref(value.trim_suffix(b"%3D").trim_suffix(b"%3D"));
                let pair = (new.value != cookie.value).then(|| (trimmed(&new.value), trimmed(&cookie.value)));
                session.history.held_mut(new.name).stand_in = pair;
            }
            values.push((cookie, value));
        }
        self.note_kept(exchange, number, &record.head, &context);

        let session = self.session(number);
        let is_raced = request.control.is_unordered
            || (context.timing == Timing::Concurrent && (session.has_overlapped || has_overlap));
        let is_start = caller.session.is_none() || session.history.credentials.len() != credentials;
        let kind = match effect {
            _ if repeats.is_steady == Some(false) || is_start => Some(None),
            None if repeats == (Repeats { is_seen: true, ..Repeats::default() }) => Some(None),
            _ if is_raced && exchange.statement().is_none() => None,
            Some(Effect::Step(Class::Query)) if !sets_news => Some(Some(exchange.step(Class::Query).kind)),
            _ => (effect.is_some() || sets_news).then_some(None),
        };
        if exchange.is_repeatable() {
            kind.into_iter().for_each(|kind| session.owe(hit(session, kind)));
            if !is_asset(&record.head) {
                let is_plain = kind.is_none()
                    && exchange.statement().is_none()
                    && effect.is_none()
                    && context.timing != Timing::Concurrent;
                session.remember(hit(session, is_plain.then(|| id([pattern(&request.url)]))));
            }
        }
        (ticket.session, ticket.context) = (Some(number), context);
        let body = if (200..300).contains(&record.head.status) { &entry.body[..] } else { &[] };
        self.finished(exchange, &mut ticket, &record.head, body, record.stored_at);
        self.count_ask(exchange, Some(number), key, &record.head, now);
        hand_out(exchange, &mut record.head, &values);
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

    fn take_safe_step(&mut self, exchange: Exchange<'_>, number: Id, effect: Option<Effect>, timing: Timing) {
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
    fn hold(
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
    fn note_kept(&mut self, exchange: Exchange<'_>, number: Id, head: &Head, context: &Context) {
        if head.status == 200 && context.had_cookies && head.media_type().media() == Media::Html {
            let is_sent = |name| exchange.visit.caller.cookies.iter().any(|sent| sent.name == name);
            for held in &mut self.session(number).history.cookies {
                let is_set = cookies::set(&head.headers).any(|(name, _)| id([name]) == held.name);
                let is_same = context.resent.contains(&held.name) && !context.replaced.contains(&held.name);
                held.is_kept |= is_sent(held.name) && (is_same || !is_set);
            }
        }
    }

    fn count_ask(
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

/// Whether a reply to a client without cookies is worth remembering as the source of a token.
fn may_hand_out_token(head: &Head, body: &[u8]) -> bool {
    let is_own = |word: &[u8]| {
        [&b"no-store"[..], b"no-cache", b"private"].iter().any(|it| word.eq_ignore_ascii_case(it))
    };
    head.headers.list("cache-control").any(is_own) || (body.len() <= 2048 && tokens::is_in(body))
}

/// Gives each cookie of a stored head the value that the client is to get, or with `None` takes it out.
fn hand_out(exchange: Exchange<'_>, head: &mut Head, values: &[(SentCookie, Option<Bytes>)]) {
    if values.is_empty() {
        return;
    }
    let lines = head.headers.iter().filter_map(|(header, line)| {
        let cookie = cookies::of_set_cookie(line).filter(|_| header.eq_ignore_ascii_case(b"set-cookie"));
        let cookie = cookie.map(|pair| SentCookie::new(exchange.request, pair));
        let Some((stored, value)) =
            values.iter().find(|(it, _)| cookie.as_ref().is_some_and(|own| own.id == it.id))
        else {
            return Some((header, line.to_vec()));
        };
        let start = memchr::memchr(b'=', line).map_or(0, |at| at + 1);
        let start = start + memchr::memmem::find(&line[start..], &stored.value)?;
        let line = [&line[..start], value.as_ref()?, &line[start + stored.value.len()..]].concat();
        // The site would have named a later time now.
        let has_lapsed = parse(exchange, &line).is_some_and(|cookie| cookie.is_expired());
        let is_end =
            |part: &&[u8]| has_lapsed && part.trim_ascii().to_ascii_lowercase().starts_with(b"expires=");
        Some((
            header,
            line.split(|&byte| byte == b';').filter(|part| !is_end(part)).collect::<Vec<_>>().join(&b';'),
        ))
    });
    head.headers = lines.collect();
}
