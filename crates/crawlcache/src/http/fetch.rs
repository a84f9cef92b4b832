//! From the origin's answer to a stored entry.

use std::sync::Arc;
use std::time::{Duration, Instant};

use crawlcache_core::{Address, Decision, Entry, Head, Headers, Layer, Reason, Refusal, Reply, Request};

use super::trail::Hop;
use super::{Found, Hit, Outcome};
use crate::Cache;
use crate::flights::Flight;
use crate::store::Change;
use crate::writer::Job;

/// The task of asking the origin. Other callers with the same key wait until it is done or dropped.
///
/// 1. Send the request, adding [`Self::conditions`].
/// 2. Call [`Self::answered`] with the head, or [`Self::failed`]. Either may give a reply from the
///    cache to use in place of the origin's.
/// 3. If the cache [`wants`](Self::wants) the body, read it whole and call [`Self::store`].
pub struct Fetch {
    cache: Cache,
    request: Request,
    decision: Decision,
    /// `None` for a request that passes the cache by.
    address: Option<Address>,
    stored: Option<Entry>,
    flight: Option<Flight>,
    started: Instant,
    served: bool,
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
    pub(super) fn passing(cache: &Cache, request: &Request, decision: Decision) -> Box<Self> {
        Box::new(Self {
            cache: cache.clone(),
            request: request.clone(),
            decision,
            address: None,
            stored: None,
            flight: None,
            started: Instant::now(),
            served: false,
        })
    }

    pub(super) fn cached(
        cache: &Cache,
        request: &Request,
        found: Found,
        flight: Option<Flight>,
    ) -> Box<Self> {
        let mut fetch = Self::passing(cache, request, found.decision);
        (fetch.address, fetch.stored, fetch.flight) = (Some(found.address), found.stored, flight);
        fetch
    }

    /// Why the cache did not answer.
    pub fn reason(&self) -> Reason {
        self.decision.reason
    }

    /// What a reply from the origin counts as: a miss or a bypass.
    pub fn outcome(&self) -> Outcome {
        if self.address.is_some() { Outcome::Miss } else { Outcome::Bypass }
    }

    /// The time since the lookup.
    pub fn elapsed(&self) -> Duration {
        self.started.elapsed()
    }

    /// Headers to add to the request, so that an unchanged page is not downloaded again.
    pub fn conditions(&self) -> Headers {
        let stored = self.stored.as_ref();
        stored.map(|entry| self.decision.conditions(&self.request, &entry.record.head)).unwrap_or_default()
    }

    /// Reports the origin's head. Returns the stored reply if the origin confirmed it, or if it
    /// stands in for a server error.
    pub fn answered(&mut self, head: &Head) -> Option<Box<Hit>> {
        if head.status == 304 && !self.conditions().is_empty() {
            return self.confirmed(head);
        }
        if self.decision.serves_stale_on(Some(head.status)) {
            return self.serve_stale();
        }
        match (self.admit_head(head), &self.address) {
            (Err(refusal), Some(address)) => {
                self.flight = None;
                self.cache.engine.count("refused", refusal.name(), 1);
                if refusal == Refusal::Challenge || matches!(head.status, 403 | 429 | 503) {
                    self.cache.engine.withdraw_redirects(&address.url, refusal == Refusal::Challenge);
                }
            }
            _ => self.progressed(),
        }
        None
    }

    /// Reports that the origin could not be reached, or broke off. Returns the expired reply if
    /// there is one and the mode allows it.
    pub fn failed(&mut self) -> Option<Box<Hit>> {
        self.flight = None;
        self.decision.serves_stale_on(None).then(|| self.serve_stale())?
    }

    /// Reports that part of the body arrived, which keeps other callers waiting for the rest.
    pub fn progressed(&self) {
        self.flight.iter().for_each(Flight::progressed);
    }

    /// Whether a reply with this head could be stored, given how much of its body has arrived.
    pub fn wants(&self, head: &Head, received: usize) -> bool {
        received as u64 <= self.cache.settings().policy.max_body && self.admit_head(head).is_ok()
    }

    /// Offers the whole reply. Decoding and judging it happen on the writer thread, unless the
    /// verdict or the entry is asked for first.
    pub fn store(mut self: Box<Self>, mut reply: Reply) -> Verdict {
        let address = match self.admit_head(&reply.head) {
            Ok(address) => address.clone(),
            Err(refusal) => return Verdict(Err(refusal)),
        };
        let engine = &self.cache.engine;
        if reply.elapsed.is_zero() {
            reply.elapsed = self.elapsed();
        }
        let displaced = self.stored.take().filter(|entry| !entry.record.head.is_redirect());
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
        let (variance, now) = (engine.keyer.variance(&self.request, &reply.head), engine.now());
        let job = Job::new(address.key, reply.held_size(), self.flight.take(), move |engine| {
            let admitted = engine.settings.policy.admit(&address.method, &address.url, &reply);
            let body = admitted.inspect_err(|refusal| engine.count("refused", refusal.name(), 1))?;
            engine.count("stored", Layer::Http.name(), 1);
            let wire_size = reply.wire_size();
            if address.method != "HEAD" {
                reply.head.describe_decoded(body.len());
            }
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

    fn admit_head(&self, head: &Head) -> Result<&Address, Refusal> {
        let passed = if self.reason() == Reason::Rule { Refusal::Rule } else { Refusal::Request };
        let address = self.address.as_ref().ok_or(passed)?;
        self.cache.settings().policy.admit_head(&address.url, head).map(|()| address)
    }

    fn confirmed(&mut self, not_modified: &Head) -> Option<Box<Hit>> {
        let engine = &self.cache.engine;
        let mut entry = self.stored.take()?;
        entry.record.head.confirm(not_modified);
        entry.record.variance = engine.keyer.variance(&self.request, &entry.record.head);
        entry.record.checked_at = engine.now();
        let mut kept = entry.clone();
        self.address.as_ref()?.echoes.hide(&mut kept.record.head.headers);
        engine.submit(Job::ready(Change::Put(Arc::new(kept)), self.flight.take()));
        Some(self.serve(entry, Outcome::Revalidated, Reason::NotModified))
    }

    fn serve_stale(&mut self) -> Option<Box<Hit>> {
        self.flight = None;
        let entry = self.stored.take()?;
        Some(self.serve(entry, Outcome::Stale, Reason::OriginFailed))
    }

    fn serve(&mut self, entry: Entry, outcome: Outcome, reason: Reason) -> Box<Hit> {
        self.served = true;
        self.cache.engine.serve(&self.request, entry, outcome, reason, self.elapsed())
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
