//! From the origin's answer to a stored entry.

use std::sync::{Arc, Once};
use std::time::{Duration, Instant};

use crawlcache_core::identity::note_exchange;
use crawlcache_core::standard::Standard;
use crawlcache_core::{Action, Address, Entry, Head, Headers, Layer, Reason, Refusal, Reply, Request};

use super::trail::Hop;
use super::{Found, Hit, Outcome};
use crate::Cache;
use crate::flights::Flight;
use crate::pages::carry_snapshots;
use crate::store::Change;
use crate::writer::Job;

const LIVE_TYPES: [&str; 2] = ["text/event-stream", "multipart/x-mixed-replace"];

/// The task of asking the origin. Other callers with the same key wait until it is done or dropped.
///
/// 1. Send the request, with the [`Self::amendments`] to its headers.
/// 2. Call [`Self::answered`] with the head, or [`Self::failed`]. Either may give a reply from the
///    cache to use in place of the origin's.
/// 3. If the cache [`wants`](Self::wants) the body, read it whole and call [`Self::store`].
pub struct Fetch {
    cache: Cache,
    request: Request,
    found: Found,
    flight: Option<Flight>,
    started: Instant,
    /// Cookies were taken out of the request.
    is_stripped: bool,
    /// Whether the reply changed the state of a session; `None` until there is one.
    changes_state: Option<bool>,
    /// The request went out in someone else's name than it was looked up in.
    is_misaddressed: bool,
    served: bool,
    /// Counts a body that is too large, however often the door asks.
    oversize: Once,
}

/// Whether a reply was stored.
pub struct Verdict(Result<(Cache, Arc<Job>), Refusal>);

impl Verdict {
    /// Judges the reply now, unless the writer thread has already done so.
    pub fn get(&self) -> Result<(), Refusal> {
        self.entry().map(|_| ())
    }

    /// Like [`Self::get`], with the entry that was stored.
    pub fn entry(&self) -> Result<&Entry, Refusal> {
        let (cache, job) = self.0.as_ref().map_err(|refusal| *refusal)?;
        match job.prepared(&cache.engine) {
            Ok(Change::Put(entry)) => Ok(entry),
            Ok(Change::Delete(_)) => Err(Refusal::Request),
            Err(refusal) => Err(*refusal),
        }
    }
}

impl Fetch {
    pub(super) fn begin(
        cache: &Cache,
        request: &Request,
        found: Found,
        flight: Option<Flight>,
        is_stripped: bool,
    ) -> Box<Self> {
        let exchange = cache.engine.exchange(request, &found.asker);
        if cache.engine.is_recording() && exchange.is_login() {
            cache.engine.begin_login(exchange);
        }
        Box::new(Self {
            cache: cache.clone(),
            request: request.clone(),
            found,
            flight,
            started: Instant::now(),
            is_stripped,
            changes_state: None,
            is_misaddressed: false,
            served: false,
            oversize: Once::new(),
        })
    }

    /// Why the cache did not answer.
    pub fn reason(&self) -> Reason {
        self.found.decision.reason
    }

    /// What a reply from the origin counts as: a miss or a bypass.
    pub fn outcome(&self) -> Outcome {
        if self.found.decision.action == Action::Pass { Outcome::Bypass } else { Outcome::Miss }
    }

    /// Where the reply belongs.
    pub fn address(&self) -> &Address {
        &self.found.address
    }

    /// The time since the lookup.
    pub fn elapsed(&self) -> Duration {
        self.started.elapsed()
    }

    /// Headers to set on the request, in place of any of their names; an empty one is to be removed.
    /// They spare an unchanged page its download, and keep another user's session from being sent.
    pub fn amendments(&self) -> Headers {
        let mut amendments = self.conditions();
        if self.is_stripped {
            amendments.push("Cookie", self.request.headers.get("cookie").unwrap_or_default());
        }
        amendments
    }

    /// Reports the request's headers as they were sent, if something after the cache may have changed
    /// them. A reply to another request than the one that was looked up is not stored.
    pub fn sent(&mut self, headers: Headers) {
        let (engine, request) = (&self.cache.engine, &self.request);
        if self.outcome() == Outcome::Bypass || engine.names_user(request) {
            return;
        }
        let is_unchanged = headers == request.headers || {
            let [asked, sent] =
                [request, &Request { headers, ..request.clone() }].map(|each| engine.keyer.address(each));
            (asked.key, asked.marks) == (sent.key, sent.marks)
        };
        engine.learn_sender(request, is_unchanged);
        self.is_misaddressed |= !is_unchanged;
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
                    engine.withdraw_redirects(&self.found.address.url, permanent_too);
                }
            }
            // Whoever waited for the end of a live stream would miss it.
            _ if LIVE_TYPES.contains(&head.media_type().essence().as_str()) => self.flight = None,
            _ => self.progressed(),
        }
        None
    }

    /// The stored reply that `head` confirms, less its cookies, and with nothing learned or written.
    /// A door that outlives a panic in [`Self::answered`] still owes its caller a page, not our 304.
    pub fn bare_confirmation(&self, head: &Head) -> Option<Box<Hit>> {
        let is_confirmed = head.status == 304 && !self.conditions().is_empty();
        let mut entry = self.found.stored.as_ref().filter(|_| is_confirmed)?.clone();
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

    /// Whether a reply with this head could be stored, given how much of its body has arrived.
    pub fn wants(&self, head: &Head, received: usize) -> bool {
        let promised = head.headers.text("content-length").filter(|_| self.request.method != "HEAD");
        let size = promised.and_then(|length| length.parse().ok()).unwrap_or(0).max(received as u64);
        let (is_admitted, fits) =
            (self.admit_head(head).is_ok(), size <= self.cache.settings().policy.max_body);
        if is_admitted && !fits {
            self.oversize.call_once(|| self.cache.engine.count("refused", Refusal::TooLarge.name(), 1));
        }
        is_admitted && fits
    }

    /// Offers the whole reply. Decoding and judging it happen on the writer thread, unless the
    /// verdict or the entry is asked for first.
    pub fn store(mut self: Box<Self>, mut reply: Reply) -> Verdict {
        let changes_state = self.observe(&reply.head);
        if let Err(refusal) = self.admit_head(&reply.head) {
            return Verdict(Err(refusal));
        }
        let (engine, address) = (&self.cache.engine, self.found.address.clone());
        if reply.elapsed.is_zero() {
            reply.elapsed = self.elapsed();
        }
        let earlier = self.found.stored.take();
        let exchange = engine.exchange(&self.request, &self.found.asker);
        note_exchange(exchange, changes_state, earlier.as_ref().map(|entry| &entry.record), &mut reply.notes);
        earlier.iter().for_each(|entry| carry_snapshots(&entry.record, &mut reply.notes));
        engine.note_sender(&self.request, &mut reply.notes);
        engine.note_visit(exchange, address.key);
        let displaced = earlier.filter(|entry| !entry.record.head.is_redirect());
        engine.follow_redirect(&self.request, &reply.head, || Hop {
            from: address.url.clone(),
            key: address.key,
            is_permanent: false,
            displaced: displaced.map(|mut entry| {
                address.echoes.hide(&mut entry.record.head.headers);
                entry
            }),
        });

        let redirected_here = engine.is_redirect_target(&address.url).then(|| address.url.clone());
        let variance = engine.keyer.variance(&self.request, &reply.head);
        let (request, now) = (self.request.without_body(&address.method), engine.now());
        let job = Job::new(address.key, reply.held_size(), self.flight.take(), move |engine| {
            let admitted = engine.settings.policy.admit(&request, &address, &mut reply);
            if matches!(admitted, Ok(_) | Err(Refusal::Challenge)) {
                engine.note_block(&address.url, admitted.is_err().then_some(true));
            }
            let body = admitted.inspect_err(|refusal| engine.count("refused", refusal.name(), 1))?;
            engine.count("stored", Layer::Http.name(), 1);
            let wire_size = reply.wire_size();
            let mut entry = Entry::new(Layer::Http, &address, reply.head, body, now);
            let record = &mut entry.record;
            (record.variance, record.wire_size) = (variance, wire_size);
            (record.elapsed, record.notes) = (reply.elapsed, reply.notes);
            Ok(Change::Put(Arc::new(entry)))
        });
        if let Some(url) = redirected_here
            && matches!(job.prepared(engine), Err(Refusal::Challenge))
        {
            engine.withdraw_redirects(&url, true);
        }
        engine.submit(Arc::clone(&job));
        Verdict(Ok((self.cache.clone(), job)))
    }

    fn serve_stale(&mut self, status: Option<u16>) -> Option<Box<Hit>> {
        let (engine, stored) = (&self.cache.engine, &self.found.stored.as_ref()?.record);
        let stands_in = engine.settings.policy.serves_stale(
            self.found.decision,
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
            self.found.address = engine.asker(&self.request.without_body("GET")).address;
            self.found.address.is_widened = true;
            self.found.decision.action = Action::Fetch;
        }
    }

    fn conditions(&self) -> Headers {
        let Found { stored, decision, .. } = &self.found;
        stored
            .as_ref()
            .map(|entry| decision.conditions(&self.request, &entry.record.head))
            .unwrap_or_default()
    }

    fn is_login(&self) -> bool {
        self.cache.engine.exchange(&self.request, &self.found.asker).is_login()
    }

    /// Learns from the reply's cookies, once; [`Self::answered`] does this. Returns whether the reply
    /// changed the state of a session.
    pub fn observe(&mut self, head: &Head) -> bool {
        let (engine, asker) = (&self.cache.engine, &self.found.asker);
        if self.changes_state.is_none() && engine.is_recording() {
            self.is_misaddressed |= engine.has_changed(&self.request, asker) && !self.is_login();
            self.changes_state = Some(engine.observe(engine.exchange(&self.request, asker), head, None));
        }
        self.changes_state.unwrap_or_default()
    }

    fn admit_head(&self, head: &Head) -> Result<(), Refusal> {
        match self.outcome() {
            Outcome::Bypass if self.reason() == Reason::Rule => Err(Refusal::Rule),
            Outcome::Bypass => Err(Refusal::Request),
            _ if self.is_misaddressed => Err(Refusal::Identity),
            _ if self.leads_to_block(head) => Err(Refusal::Challenge),
            _ => self.cache.settings().policy.admit_head(&self.request, &self.found.address.url, head),
        }
    }

    /// A redirect to its own URL is that URL's news, and would otherwise keep its own block alive.
    fn leads_to_block(&self, head: &Head) -> bool {
        head.redirect_target(&self.request.url).is_some_and(|target| target != self.request.url)
            && self.cache.engine.block_behind(&self.request, head).is_some()
    }

    fn confirmed(&mut self, not_modified: &Head) -> Option<Box<Hit>> {
        let engine = &self.cache.engine;
        let entry = self.found.stored.as_mut()?;
        entry.record.head.confirm(not_modified);
        engine.note_block(&self.found.address.url, None);
        entry.record.variance = engine.keyer.variance(&self.request, &entry.record.head);
        entry.record.checked_at = engine.now();
        if !self.is_misaddressed {
            let mut kept = entry.clone();
            self.found.address.echoes.hide(&mut kept.record.head.headers);
            engine.submit(Job::ready(Change::Put(Arc::new(kept)), self.flight.take()));
        }
        self.serve(Outcome::Revalidated, Reason::NotModified)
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
