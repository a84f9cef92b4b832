//! Before a miss, the site is sent the hits that it would have had to see.

use std::time::{Duration, SystemTime};

use bytes::Bytes;
use cookie_store::Cookie;

use super::held::{is_stand_in, unquoted};
use super::progress::set_cookie;
use super::state::{LiveCookie, Replayed, Session};
use super::steps::{Class, Step, id, pattern};
use super::table::Sessions;
use super::ticket::{Ticket, TokenSource};
use super::tokens;
use super::visit::Exchange;
use crate::headers::is_among;
use crate::{Entry, Head, Jar, Key, Request, cookies};

/// How long other requests of a session wait for one request of a catch-up.
const PATIENCE: Duration = Duration::from_secs(30);
/// How many failures of a catch-up the caller gets, before it goes on without.
const MOST_FAILURES: u8 = 3;
/// How many of the last plain pages go with a session's first catch-up.
const LAST_PAGES: usize = 3;
/// A value that is no token is looked for in this many pages.
const PAGES_WITH_SHORT_TOKENS: usize = 2;

/// What comes before a request is sent.
#[derive(Debug)]
pub enum CatchUp {
    /// Send this as it is, follow no redirect, keep no cookie, and report its reply.
    Send(Box<Request>),
    /// Another request of this session is catching up: sleep a moment, and ask again.
    Wait,
    /// Send the request itself.
    Done,
}

/// The hits that a request may have taken values from, the newest first.
#[derive(Debug, Default)]
pub struct Candidates(Vec<Replayed>);

impl Candidates {
    /// Those that it did, given a way to read their entries.
    pub fn sources(self, request: &Request, read: impl Fn(&Key) -> Option<Entry>) -> Vec<TokenSource> {
        let mut wanted = if self.0.is_empty() { Vec::new() } else { tokens::sent_by(request) };
        let mut sources = Vec::new();
        for (index, hit) in self.0.into_iter().enumerate() {
            wanted.retain(|value| index < PAGES_WITH_SHORT_TOKENS || tokens::is_in(value));
            let Some(Entry { body, .. }) = (!wanted.is_empty()).then(|| read(&hit.key)).flatten() else {
                continue;
            };
            let body = tokens::unescaped(&body);
            let values: Vec<_> =
                wanted.extract_if(.., |value| tokens::place_in(&body, value).is_some()).collect();
            sources.extend((!values.is_empty()).then_some(TokenSource { hit, body, values }));
        }
        sources
    }
}

impl Session {
    /// The request as the site is to get it; `None` if that is as it was made. It has the live cookies and
    /// tokens in the place of replayed ones. `is_own` says that a cookie is the caller's, whatever the site set.
    fn outgoing(
        &self,
        request: &Request,
        is_catch_up: bool,
        is_own: impl Fn(&[u8]) -> bool,
    ) -> Option<Request> {
        let live: Vec<&LiveCookie> = (self.live_cookies.iter())
            .filter(|it| it.cookie.domain.matches(&request.url) && it.cookie.path.matches(&request.url))
            .filter(|it| it.cookie.is_expired() || it.cookie.matches(&request.url))
            .collect();
        let pair = |it: &LiveCookie| {
            (!it.cookie.is_expired()).then(|| format!("{}={}", it.cookie.name(), it.cookie.value()))
        };
        let (mut pairs, mut is_changed) = (Vec::new(), false);
        for (name, value) in cookies::sent(&request.headers) {
            let mut named = live.iter().filter(|it| it.cookie.name().as_bytes() == name);
            let is_live = named.clone().any(|it| unquoted(it.cookie.value().as_bytes()) == unquoted(value));
            let is_replayed = is_stand_in(value)
                || self
                    .history
                    .held(id([name]))
                    .is_some_and(|it| it.is_opaque && it.is_replayed && it.value == id([unquoted(value)]));
            let sent = match named
                .next_back()
                .filter(|it| !is_live && (it.owed.is_some() || is_replayed || !is_own(name)))
            {
                Some(live) => pair(live).map(String::into_bytes),
                None if is_replayed && !is_live => None,
                None => {
                    pairs.push([name, if name.is_empty() { b"" } else { b"=" }, value].concat());
                    continue;
                }
            };
            pairs.extend(sent);
            is_changed = true;
        }
        let is_sent = |it: &LiveCookie| {
            cookies::sent(&request.headers).any(|(name, _)| name == it.cookie.name().as_bytes())
        };
        for added in live
            .iter()
            .filter(|it| (is_catch_up || it.owed.is_some()) && !is_sent(it))
            .filter_map(|it| pair(it))
        {
            pairs.push(added.into_bytes());
            is_changed = true;
        }
        let mut outgoing = tokens::swapped(request, &self.swaps);
        if let Some(path) = tokens::replace(request.url.path().as_bytes(), &self.path_swaps, true) {
            outgoing.get_or_insert_with(|| request.clone()).url.set_path(&String::from_utf8_lossy(&path));
        }
        if is_changed {
            let headers = &mut outgoing.get_or_insert_with(|| request.clone()).headers;
            if pairs.is_empty() {
                headers.remove("cookie")
            } else {
                headers.set("Cookie", pairs.join(&b"; "[..]))
            }
        }
        outgoing
    }

    /// Chooses the plain pages that the site is to see before this request. Any of them may have changed the
    /// session without a sign, and sending them all would leave nothing of the cache.
    fn owe_pages(&mut self, exchange: Exchange<'_>) {
        let (request, is_first) = (exchange.request, !std::mem::replace(&mut self.has_missed, true));
        let mut precedes_step = !self.unsent.is_empty() || exchange.effect(None).is_some();
        let mut patterns = vec![Some(id([pattern(&request.url)]))];
        for page in self.pages.iter_mut().rev().filter(|it| it.kind.is_some() && it.serial > self.sent_step) {
            let is_fixed = !pattern(&page.request.url).contains('*');
            // A home page often opens the way to others.
            let opens =
                is_fixed && is_first && patterns.len() <= LAST_PAGES && !patterns.contains(&page.kind);
            // A page like `/next` cannot be sent any more once a later step has been.
            let is_last = is_fixed && std::mem::take(&mut precedes_step);
            if opens || is_last || (page.request.url == request.url && exchange.place() != 0) {
                patterns.push(page.kind.take());
                self.unsent.push(Replayed { status: 0, ..page.clone() });
            }
        }
        self.unsent.sort_by_key(|hit| hit.serial);
    }

    fn swap(&mut self, old: Bytes, new: Bytes) {
        self.swaps.retain(|(each, _)| *each != old);
        self.swaps.push((old, new));
        self.swaps.drain(..self.swaps.len().saturating_sub(tokens::MOST));
    }
}

impl Sessions {
    /// The hits that this client has had lately.
    pub fn candidates(&self, exchange: Exchange<'_>) -> Candidates {
        let control = &exchange.request.control;
        let session = self.sessions.peek(exchange.visit.caller.number(control.jar));
        let pages = session.filter(|_| control.catches_up && control.jar != Jar::None).map(|it| &it.pages);
        Candidates(pages.into_iter().flatten().rev().cloned().collect())
    }

    /// What comes next for a request that is not a hit.
    pub fn catch_up(&mut self, exchange: Exchange<'_>, ticket: &mut Ticket, now: SystemTime) -> CatchUp {
        if ticket.has_departed {
            return CatchUp::Done;
        }
        let session = self.session(ticket.session.unwrap_or(ticket.flight.0));
        if session.catching_up.is_some_and(|(other, since)| other != ticket.id && now < since + PATIENCE) {
            return CatchUp::Wait;
        }
        if ticket.session.is_some() && !std::mem::replace(&mut ticket.has_chosen_pages, true) {
            session.owe_pages(exchange);
        }
        // Another request may have fetched a source meanwhile.
        ticket.sources.retain(|source| session.pages.iter().any(|page| page.key == source.hit.key));
        let sources = ticket.sources.iter().map(|source| &source.hit);
        let Some(next) = session.unsent.iter().take(1).chain(sources).min_by_key(|hit| hit.serial).cloned()
        else {
            session.catching_up = None;
            self.depart(exchange, ticket);
            return CatchUp::Done;
        };
        session.catching_up = Some((ticket.id, now));
        let is_own = |name: &[u8]| session.history.held(id([name])).is_none();
        let mut sent =
            session.outgoing(&next.request, true, is_own).unwrap_or_else(|| Request::clone(&next.request));
        sent.headers.retain(|name, _| !is_among(name, &["if-none-match", "if-modified-since"]));
        ticket.sending = Some(next);
        CatchUp::Send(Box::new(sent))
    }

    /// Notes the reply, with its decoded body, to what [`Self::catch_up`] had sent.
    pub fn caught_up(
        &mut self,
        exchange: Exchange<'_>,
        ticket: &mut Ticket,
        head: &Head,
        body: &[u8],
        now: SystemTime,
    ) -> CaughtUp {
        let Some(hit) = ticket.sending.take() else { return CaughtUp::Done };
        let session = self.session(ticket.session.unwrap_or(ticket.flight.0));
        if matches!(head.status, 408 | 429 | 500..) && session.failed_catch_ups < MOST_FAILURES {
            session.failed_catch_ups += 1;
            return CaughtUp::Failed;
        }
        if head.redirect_target(&hit.request.url).as_ref() == Some(&hit.request.url)
            && !hit.is_loop
            && hit.status != 0
            && session.failed_catch_ups < MOST_FAILURES
        {
            // The site has only handed out its cookie, so the request is still owed.
            session.failed_catch_ups += 1;
            self.take_live_cookies(Exchange { request: &hit.request, ..exchange }, ticket, head, now);
            return CaughtUp::Done;
        }
        let owed = session.unsent.iter().position(|it| it.key == hit.key).map(|at| session.unsent.remove(at));
        for source in ticket.sources.extract_if(.., |source| source.hit.key == hit.key) {
            let body = &tokens::unescaped(body);
            let others = tokens::values_in(&source.body).map(Bytes::copy_from_slice);
            let gone = others.filter(|token| tokens::place_in(body, token).is_none()).take(tokens::MOST / 4);
            for old in gone.collect::<Vec<_>>().into_iter().chain(source.values) {
                let Some(new) = tokens::successor(&source.body, body, &old) else { continue };
                if tokens::in_path(exchange.request).any(|token| token == old) {
                    session.path_swaps.push((old.clone(), new.clone()));
                    session.path_swaps.drain(..session.path_swaps.len().saturating_sub(tokens::MOST));
                }
                session.swap(old, new);
            }
            session.pages.retain(|page| page.key != hit.key);
        }
        let owed = owed.filter(|it| it.status != 0);
        session.sent_step = owed.as_ref().map_or(0, |it| it.serial).max(session.sent_step);
        let is_changed = owed.is_some_and(|it| it.status / 100 != head.status / 100);
        if is_changed {
            session.take_step(Step::new(2, Class::Post, ticket.id));
            ticket.is_spoiled = true;
        } else {
            session.failed_catch_ups = 0;
        }
        self.take_live_cookies(Exchange { request: &hit.request, ..exchange }, ticket, head, now);
        if is_changed { CaughtUp::Outdated(hit.key) } else { CaughtUp::Done }
    }

    /// Keeps the cookies of a catch-up for the requests that follow, and until the client can be given them.
    fn take_live_cookies(
        &mut self,
        exchange: Exchange<'_>,
        ticket: &mut Ticket,
        head: &Head,
        now: SystemTime,
    ) {
        let (request, had_session) = (exchange.request, ticket.session.is_some());
        let set: Vec<_> =
            head.headers.all("set-cookie").filter_map(|line| set_cookie(exchange, line, now)).collect();
        let Some(number) = self.session_after(exchange, ticket.session, !set.is_empty(), now) else { return };
        if !had_session {
            let client = self.session(ticket.flight.0);
            client.catching_up = None;
            let (pages, swaps) = (client.pages.clone(), client.swaps.clone());
            let session = self.session(number);
            (session.pages, session.swaps, ticket.is_spoiled) = (pages, swaps, true);
        }
        ticket.session = Some(number);
        for line in head.headers.all("set-cookie") {
            if let Ok(cookie) = Cookie::parse(String::from_utf8_lossy(line).into_owned(), &request.url) {
                // It will reach the client in the reply from another URL, which has another default path.
                let path = (!cookie.path.is_from_path_attr()).then(|| format!("; Path={}", &*cookie.path));
                self.session(number)
                    .keep_live(cookie, Some([line, path.unwrap_or_default().as_bytes()].concat()));
            }
        }
        for cookie in set {
            self.own(number, &cookie, request.control.jar, false);
            let session = self.session(number);
            let held = session.history.held_mut(cookie.name);
            let (is_other, stand_in) = (held.value != cookie.value_id, held.stand_in.clone());
            (held.value, held.is_opaque, held.is_replayed) = (cookie.value_id, cookie.is_opaque, false);
            if is_other && !cookie.is_opaque && !held.rotates() {
                held.change(0, held.meaning.is_none() && held.raced_meaning.is_some());
                ticket.is_spoiled |= held.raced_meaning.is_none();
            }
            let live = cookie.value.slice_ref(cookie.value.trim_suffix(b"%3D").trim_suffix(b"%3D"));
            stand_in.into_iter().for_each(|(own, _)| session.swap(own, live.clone()));
        }
    }

    /// The request as the site is to get it, once it has caught up; `None` if that is as it was made.
    pub fn outgoing(&self, exchange: Exchange<'_>, ticket: &Ticket) -> Option<Request> {
        let session =
            self.sessions.peek(ticket.session.unwrap_or(ticket.flight.0)).filter(|_| ticket.id != 0)?;
        let is_sites = |name: &[u8]| {
            let mut sent = exchange.visit.caller.cookies.iter().filter(|it| it.text.as_bytes() == name);
            sent.any(|it| it.keyed_as != Some(crate::Digest::of(&it.value)))
        };
        session.outgoing(exchange.request, false, |name| !is_sites(name))
    }

    /// The `Set-Cookie` lines of a catch-up that the client has not had yet, and can get with this reply.
    pub fn take_owed_cookies(&mut self, exchange: Exchange<'_>, ticket: &Ticket) -> Vec<Vec<u8>> {
        let Some(number) = ticket.session else { return Vec::new() };
        let here = self
            .session(number)
            .live_cookies
            .iter_mut()
            .filter(|it| it.cookie.domain.matches(&exchange.request.url));
        here.filter_map(|it| it.owed.take()).collect()
    }
}

/// How one request of a catch-up went.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum CaughtUp {
    /// As it had when it was stored.
    Done,
    /// The site answers it differently now, so this entry has to go.
    Outdated(Key),
    /// The site failed. The caller gets that reply, and its next request tries again.
    Failed,
}
