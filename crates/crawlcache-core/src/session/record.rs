//! What the site's own reply does to its session.

use std::time::{Duration, SystemTime};

use super::progress::{parse, set_cookie};
use super::state::{LiveCookie, Session};
use super::steps::{Class, Context, Id, Step, Timing, id, mix};
use super::table::{Owner, Sessions, bare_session};
use super::ticket::{Ticket, TokenSource};
use super::visit::{Effect, Exchange, SentCookie};
use super::{likeness, tokens};
use crate::body_digest::ParsedBody;
use crate::{Digest, Entry, Head, Jar, Key, Media, cookies};

/// Requests that start closer together than this were sent at once.
const HEAD_START: Duration = Duration::from_millis(20);
const LARGEST_TOKEN_REPLY: usize = 16 << 10;
const MOST_REFUSED: usize = 8;

impl Sessions {
    /// Notes a request that is about to be sent. `sources` are the hits that it has taken tokens from.
    pub fn begin(&mut self, exchange: Exchange<'_>, sources: Vec<TokenSource>, now: SystemTime) -> Ticket {
        let (caller, control) = (&exchange.visit.caller, &exchange.request.control);
        if control.jar == Jar::None {
            return Ticket { has_departed: true, ..Ticket::default() };
        }
        let (id, number) = (self.unique(now), caller.number(control.jar));
        let is_starting = control.jar != Jar::Common && self.session(control.jar.number()).is_busy(now);
        // A crawl that starts with many requests at once gets many sessions, and may be alone in each. So
        // until one has steps to lose, its plain requests count as racing all the others to the site.
        let is_plain = control.jar != Jar::Common
            && exchange.effect(None).is_none()
            && caller.trace == 0
            && caller.login.is_none();
        let site = mix([bare_session(exchange.request)]);
        let all = self.session(site);
        let is_starting = (all.count_request(control, now) && is_plain) || is_starting;
        all.flights.extend((!control.is_unordered).then_some((all.serial, now)));
        let site_flight = (site, all.serial);
        let is_crowded = self.session(control.jar.number()).is_crowded;
        let session = self.session(number);
        let is_busy = session.count_request(control, now);
        let company = match session.flights[..] {
            [(serial, since)] if is_busy && !control.is_unordered && now >= since + HEAD_START => {
                Some(serial)
            }
            _ => None,
        };
        session.is_crowded |= is_crowded || (is_busy && company.is_none());
        let company = company.filter(|_| !session.is_crowded);
        let started_alone = (!is_busy || company.is_some()) && !is_starting;
        let flight = (number, if control.is_unordered { 0 } else { session.serial });
        session.flights.extend((!control.is_unordered).then_some((flight.1, now)));
        Ticket {
            id,
            flight,
            site_flight,
            is_plain,
            session: caller.session,
            started_alone,
            company,
            sources,
            ..Ticket::default()
        }
    }

    /// Notes that the request itself goes out. The site may act on it before we see its reply.
    pub(super) fn depart(&mut self, exchange: Exchange<'_>, ticket: &mut Ticket) {
        if !std::mem::replace(&mut ticket.has_departed, true)
            && let Some(effect @ (Effect::Login | Effect::Step(Class::Post))) = exchange.effect(None)
        {
            self.open_step(exchange, ticket, effect);
        }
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
        let (site, serial) = ticket.site_flight;
        let is_alone = is_alone && !(ticket.is_plain && self.session(site).serial != serial);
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
        if let Some(all) = self.sessions.get(ticket.site_flight.0).filter(|_| ticket.id != 0) {
            all.flights.retain(|(serial, _)| *serial != ticket.site_flight.1);
        }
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

    /// Notes that a new reply has taken the place of one whose token was refused.
    pub fn renewed(&mut self, old: &Entry) {
        let refused = self.refused.take().into_iter().flat_map(|all| all.to_vec());
        let left: Vec<_> = refused.filter(|token| tokens::place_in(&old.body, token).is_none()).collect();
        self.refused = (!left.is_empty()).then(|| left.into());
    }
}
