//! What to send to the origin, and what its answer means for the stored copy.

mod catch_up;
mod storing;

use std::sync::{Arc, Once};
use std::time::{Duration, Instant, SystemTime};

use crawlcache_core::session::{Exchange, Sessions, Ticket, withhold_sessions};
use crawlcache_core::standard::Standard;
use crawlcache_core::{Action, Address, Head, Headers, Plan, Reason, Refusal, Request};

pub use self::storing::Verdict;
use super::{Found, Hit, Outcome};
use crate::Cache;
use crate::engine::flights::Flight;
use crate::engine::writer::Job;
use crate::store::Change;

const LIVE_TYPES: [&str; 2] = ["text/event-stream", "multipart/x-mixed-replace"];

/// The task of asking the origin. Other callers with the same key wait until it is done or dropped.
///
/// 1. With [`Control::catches_up`](crawlcache_core::Control::catches_up), do as [`Self::catch_up`] says.
/// 2. Send the request, with the [`Self::amendments`] to its headers, and any other [`Self::url`] and [`Self::body`].
/// 3. Call [`Self::answered`] with the head, or [`Self::failed`]. Either may give a reply from the
///    cache to use in place of the origin's. Otherwise give the client the [`Self::owed_cookies`] too.
/// 4. If the cache [`wants`](Self::wants) the body, read it whole and call [`Self::store`].
pub struct Fetch {
    cache: Cache,
    request: Request,
    found: Found,
    flight: Option<Flight>,
    started: Instant,
    ticket: Ticket,
    /// The request as the site is to get it, if that is not as it was made.
    outgoing: Option<Request>,
    is_answered: bool,
    /// The request went out in someone else's name than it was looked up in.
    is_misaddressed: bool,
    served: bool,
    /// Counts a body that is too large, however often the adapter asks.
    oversize: Once,
}

impl Fetch {
    pub(super) fn begin(
        cache: &Cache,
        request: &Request,
        mut found: Found,
        flight: Option<Flight>,
    ) -> Box<Self> {
        found.plan.address.private = found.visit.is_private();
        let (engine, now) = (&cache.engine, cache.engine.now());
        let exchange = engine.exchange(request, &found.visit);
        let sources =
            engine.with_sessions(|it| it.candidates(exchange)).sources(request, |key| engine.peek(key));
        let (ticket, outgoing) = engine.with_sessions(|sessions| {
            let ticket = sessions.begin(exchange, sources, now);
            let outgoing = sessions.outgoing(exchange, &ticket);
            (ticket, outgoing)
        });
        Box::new(Self {
            cache: cache.clone(),
            request: request.clone(),
            found,
            flight,
            started: Instant::now(),
            ticket,
            outgoing,
            is_answered: false,
            is_misaddressed: false,
            served: false,
            oversize: Once::new(),
        })
    }

    /// Does some work on the sessions for this request.
    fn with_session<T>(
        &mut self,
        work: impl FnOnce(&mut Sessions, Exchange<'_>, &mut Ticket, SystemTime) -> T,
    ) -> T {
        let (engine, now) = (&self.cache.engine, self.cache.engine.now());
        let exchange = engine.exchange(&self.request, &self.found.visit);
        engine.with_sessions(|sessions| work(sessions, exchange, &mut self.ticket, now))
    }

    /// Why the cache did not answer.
    pub fn reason(&self) -> Reason {
        self.found.plan.decision.reason
    }

    /// What a reply from the origin counts as: a miss or a bypass.
    pub fn outcome(&self) -> Outcome {
        if self.found.plan.decision.action == Action::Pass { Outcome::Bypass } else { Outcome::Miss }
    }

    /// Where the reply belongs.
    pub fn address(&self) -> &Address {
        &self.found.plan.address
    }

    /// The time since the lookup.
    pub fn elapsed(&self) -> Duration {
        self.started.elapsed()
    }

    /// Headers to set on the request, in place of any of their names; an empty one is to be removed.
    /// They spare an unchanged page its download, and put live cookies and tokens in the place of replayed ones.
    pub fn amendments(&self) -> Headers {
        let (mut amendments, own) = (self.conditions(), &self.request.headers);
        if let Some(Request { headers, .. }) = &self.outgoing {
            let changed = headers.iter().filter(|(name, _)| !own.all(name).eq(headers.all(name)));
            let removed =
                own.iter().filter(|(name, _)| headers.get(name).is_none()).map(|(name, _)| (name, &b""[..]));
            changed.chain(removed).for_each(|(name, value)| amendments.push(name, value));
        }
        amendments
    }

    /// Reports the request's headers as they were sent, if something after the cache may have changed
    /// them. A reply to another request than the one that was looked up is not stored.
    pub fn sent(&mut self, headers: Headers) {
        self.compare_sent(Some(headers));
    }

    /// Reports that something after the cache sent the request to another URL. Its reply is not stored.
    pub fn sent_elsewhere(&mut self) {
        self.compare_sent(None);
    }

    fn compare_sent(&mut self, headers: Option<Headers>) {
        let (engine, request) = (&self.cache.engine, self.outgoing.as_ref().unwrap_or(&self.request));
        if self.outcome() != Outcome::Bypass && !engine.names_user(request) {
            self.is_misaddressed |= !engine.learn_sender(request, headers);
        }
    }

    /// Reports the origin's head. Returns the stored reply if the origin confirmed it, or if it
    /// stands in for a server error.
    pub fn answered(&mut self, head: &Head) -> Option<Box<Hit>> {
        self.observe(head);
        if head.status == 304 && !self.conditions().is_empty() {
            return self.confirmed(head);
        }
        if let Some(stale) = self.serve_stale(Some(head.status)) {
            return Some(stale);
        }
        self.follow_change(head);
        match self.admit_head(head) {
            Err(refusal) if self.outcome() == Outcome::Miss => {
                self.flight = None;
                self.cache.engine.count("refused", refusal.name(), 1);
                if refusal == Refusal::Challenge || matches!(head.status, 403 | 429 | 503) {
                    let engine = &self.cache.engine;
                    let permanent_too =
                        engine.block_behind(&self.request, head).unwrap_or(refusal == Refusal::Challenge);
                    engine.withdraw_redirects(&self.found.plan.address.url, permanent_too);
                }
            }
            // Whoever waited for the end of a live stream would miss it.
            _ if LIVE_TYPES.contains(&head.media_type().essence().as_str()) => self.flight = None,
            _ => self.progressed(),
        }
        None
    }

    /// The stored reply that `head` confirms, less its cookies, and with nothing learned or written.
    /// An adapter that outlives a panic in [`Self::answered`] still owes its caller a page, not our 304.
    pub fn bare_confirmation(&self, head: &Head) -> Option<Box<Hit>> {
        let is_confirmed = head.status == 304 && !self.conditions().is_empty();
        let mut entry = self.found.plan.stored.as_ref().filter(|_| is_confirmed)?.clone();
        entry.record.head.headers.remove("set-cookie");
        let (outcome, reason) = (Outcome::Revalidated, Reason::NotModified);
        Some(Box::new(Hit { entry, outcome, reason, age: Duration::ZERO }))
    }

    /// Reports that the origin could not be reached, or broke off. Returns the expired reply if
    /// there is one and the mode allows it.
    pub fn failed(&mut self) -> Option<Box<Hit>> {
        self.flight = None;
        self.serve_stale(None)
    }

    /// Reports that part of the body arrived, which keeps other callers waiting for the rest.
    pub fn progressed(&self) {
        self.flight.iter().for_each(Flight::progressed);
    }

    fn serve_stale(&mut self, status: Option<u16>) -> Option<Box<Hit>> {
        let (engine, stored) = (&self.cache.engine, &self.found.plan.stored.as_ref()?.record);
        let stands_in = engine.settings.policy.serves_stale(
            self.found.plan.decision,
            &self.request,
            stored,
            status,
            engine.now(),
        );
        stands_in.then(|| self.serve(Outcome::Stale, Reason::OriginFailed))?
    }

    /// Drops what an unsafe request has made out of date; its reply may take the place of that.
    fn follow_change(&mut self, head: &Head) {
        let engine = &self.cache.engine;
        let standard = engine.settings.policy.mode.standard();
        if engine.is_recording() && (standard.is_some() || self.request.edits_its_url()) {
            engine.invalidate(&self.request, Standard::invalidated(&self.request, head));
        }
        if self.reason() == Reason::Method
            && standard.is_some_and(|it| it.also_answers_get(&self.request, head))
        {
            self.found.plan.address = engine.visit(&self.request.without_body("GET")).address;
            self.found.plan.address.is_widened = true;
            self.found.plan.decision.action = Action::Fetch;
        }
    }

    fn conditions(&self) -> Headers {
        let Plan { stored, decision, .. } = &self.found.plan;
        stored
            .as_ref()
            .map(|entry| decision.conditions(&self.request, &entry.record.head))
            .unwrap_or_default()
    }

    /// Tells the session of the reply's head, once; [`Self::answered`] does this.
    pub fn observe(&mut self, head: &Head) {
        if !std::mem::replace(&mut self.is_answered, true) {
            let key = self.found.plan.address.key;
            self.with_session(|sessions, exchange, ticket, now| {
                sessions.answered(exchange, ticket, key, head, now)
            });
            self.is_misaddressed |=
                !self.ticket.is_sound() || self.cache.engine.may_share_login(&self.request);
            if let (Reason::RefusedToken, Some(old)) = (self.reason(), &self.found.plan.stored) {
                self.cache.engine.with_sessions(|sessions| sessions.renewed(old));
            }
        }
    }

    fn confirmed(&mut self, not_modified: &Head) -> Option<Box<Hit>> {
        let engine = &self.cache.engine;
        let entry = self.found.plan.stored.as_mut()?;
        entry.record.head.confirm(not_modified);
        engine.note_block(&self.found.plan.address.url, None);
        entry.record.variance = engine.keyer.variance(&self.request, &entry.record.head);
        entry.record.checked_at = engine.settings.policy.checked_at(&self.request, engine.now());
        if !self.is_misaddressed {
            let mut kept = entry.clone();
            self.found.plan.address.echoes.hide(&mut kept.record.head.headers);
            engine.submit(Job::ready(Change::Put(Arc::new(kept)), self.flight.take()));
        }
        let mut hit = self.serve(Outcome::Revalidated, Reason::NotModified)?;
        let headers = &mut hit.entry.record.head.headers;
        if not_modified.headers.get("set-cookie").is_none() {
            withhold_sessions(headers);
        }
        self.owed_cookies().into_iter().for_each(|line| headers.push("Set-Cookie", line));
        Some(hit)
    }

    fn serve(&mut self, outcome: Outcome, reason: Reason) -> Option<Box<Hit>> {
        self.flight = None;
        let spent = self.elapsed();
        let hit = self.cache.engine.serve(&self.request, &mut self.found, outcome, reason, spent);
        self.served |= hit.is_some();
        hit
    }
}

impl Drop for Fetch {
    fn drop(&mut self) {
        self.cache.engine.with_sessions(|sessions| sessions.end(&self.ticket));
        if !self.served {
            self.cache.engine.count(self.outcome().name(), self.reason().name(), 1);
        }
    }
}

impl std::fmt::Debug for Fetch {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(formatter, "Fetch({})", self.reason())
    }
}
