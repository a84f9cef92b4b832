//! From a request to a hit, or to the right to fetch it.

use std::sync::Arc;
use std::time::{Duration, Instant};

use bytes::Bytes;
use crawlcache_core::{Action, Address, Decision, Digest, Entry, Head, Reason, Request};

use super::trail::Hop;
use super::{Fetch, Hit, Outcome};
use crate::engine::Engine;
use crate::flights::{Flight, PATIENCE, Taken};
use crate::store::{Change, Read};
use crate::writer::Job;
use crate::{Cache, Location, fork, lock};

/// What the cache says to a request.
#[derive(Debug)]
pub enum Lookup {
    /// Here is the reply.
    Hit(Box<Hit>),
    /// Ask the origin.
    Fetch(Box<Fetch>),
    /// The cache is offline and has no reply.
    Offline(OfflineMiss),
}

/// A [`Lookup`], or word that another caller is fetching the same thing.
#[derive(Debug)]
pub enum Step {
    /// The answer.
    Done(Lookup),
    /// Sleep, then call [`Cache::poll`] again.
    Wait(Wait),
}

/// The state of one caller's wait for another's download.
#[derive(Debug, Clone, Copy)]
pub struct Wait {
    since: Instant,
    holder: u64,
    holders_outlasted: u32,
}

impl Wait {
    /// How long to sleep before asking again.
    pub fn pause(&self) -> Duration {
        (self.since.elapsed() / 8).clamp(Duration::from_millis(1), Duration::from_millis(50))
    }

    /// Two downloads that stored nothing suggest that none will, and a queue would only be slow.
    fn is_futile(&self) -> bool {
        self.holders_outlasted >= 2 || self.since.elapsed() > PATIENCE
    }
}

/// An offline cache has no reply for a request.
#[derive(Debug, Clone, thiserror::Error)]
#[error("offline, and the cache has no reply for {method} {url} ({reason})")]
pub struct OfflineMiss {
    /// The request's method.
    pub method: String,
    /// Its URL, with secrets masked.
    pub url: String,
    /// Why nothing was served.
    pub reason: Reason,
}

/// What is stored for a request, and what the policy makes of it.
pub(crate) struct Found {
    pub(crate) address: Address,
    pub(crate) stored: Option<Entry>,
    pub(crate) decision: Decision,
}

impl Cache {
    /// Answers a request. If another thread or process is fetching the same thing, waits for that.
    pub fn lookup(&self, request: &Request) -> Lookup {
        let mut waited = None;
        loop {
            match self.poll(request, waited) {
                Step::Done(lookup) => return lookup,
                Step::Wait(wait) => {
                    std::thread::sleep(wait.pause());
                    waited = Some(wait);
                }
            }
        }
    }

    /// [`Self::lookup`] for event loops: it never sleeps. Pass the last [`Wait`], if there was one.
    pub fn poll(&self, request: &Request, waited: Option<Wait>) -> Step {
        let engine = &self.engine;
        engine.keep_ticking();
        if let Some(decision) = engine.screen(request) {
            return Step::Done(self.unanswered(request, decision));
        }
        let mut found = engine.find(request, Read::SERVE);
        let mut flight = None;
        let wants_own = request.control.refresh || request.control.retry;
        if matches!(found.decision.action, Action::Fetch | Action::Revalidate) && !wants_own {
            match Flight::start(engine, found.address.key) {
                Ok(started) => {
                    flight = Some(started);
                    // The last holder may have stored it between our read and our lease.
                    if found.decision.reason != Reason::Unreadable {
                        found = engine.find(request, Read::SERVE);
                    }
                }
                Err(Taken(holder)) => {
                    let mut wait =
                        waited.unwrap_or(Wait { since: Instant::now(), holder, holders_outlasted: 0 });
                    if holder != 0 && std::mem::replace(&mut wait.holder, holder) != holder {
                        wait.holders_outlasted += 1;
                    }
                    if !wait.is_futile() {
                        return Step::Wait(wait);
                    }
                }
            }
        }
        Step::Done(match found.decision.action {
            Action::Pass | Action::Fail => self.unanswered(request, found.decision),
            _ => match engine.serve_found(request, &mut found) {
                Some(hit) => Lookup::Hit(hit),
                None => Lookup::Fetch(Fetch::cached(self, request, found, flight)),
            },
        })
    }

    /// The hit for a request, if it is one; anything else is left to a later [`Self::lookup`].
    /// Without `with_body` the body is checked but not decoded.
    pub fn hit(&self, request: &Request, with_body: bool) -> Option<Box<Hit>> {
        let engine = &self.engine;
        engine.keep_ticking();
        if engine.screen(request).is_some() {
            return None;
        }
        engine.serve_found(request, &mut engine.find(request, Read { body: with_body, ..Read::SERVE }))
    }

    /// The entry stored for a request, fresh or not. It counts as no hit.
    pub fn stored(&self, request: &Request) -> Option<Entry> {
        self.engine.find(request, Read::INSPECT).stored
    }

    /// Keeps a note with the entry for `request`, if its body is still the one with this digest.
    pub fn annotate(&self, request: &Request, body: Digest, name: &str, note: Bytes) {
        let Found { address, stored, .. } = self.engine.find(request, Read::INSPECT);
        if let Some(mut entry) =
            stored.filter(|entry| entry.record.body_digest == body && self.engine.is_recording())
        {
            address.echoes.hide(&mut entry.record.head.headers);
            entry.record.notes.set(name, note);
            self.engine.submit(Job::ready(Change::Put(Arc::new(entry)), None));
        }
    }

    /// Drops the reply to `request`, which turned out to be bad, and the redirects that led to it.
    /// Returns whether there was one.
    pub fn reject(&self, request: &Request) -> bool {
        let Found { address, stored, .. } = self.engine.find(request, Read::INSPECT);
        self.engine.withdraw_redirects(&address.url, true);
        self.engine.submit(Job::ready(Change::Delete(address.key), None));
        self.flush();
        stored.is_some()
    }

    fn unanswered(&self, request: &Request, decision: Decision) -> Lookup {
        if decision.action != Action::Fail {
            return Lookup::Fetch(Fetch::passing(self, request, decision));
        }
        self.engine.count(Outcome::Miss.name(), decision.reason.name(), 1);
        let url = self.engine.keyer.stored_url(&request.url);
        Lookup::Offline(OfflineMiss { method: request.method.clone(), url, reason: decision.reason })
    }
}

impl Engine {
    pub(crate) fn screen(&self, request: &Request) -> Option<Decision> {
        let off = Decision { action: Action::Pass, reason: Reason::Bypass };
        if self.location == Location::Off { Some(off) } else { self.settings.policy.screen(request) }
    }

    pub(crate) fn find(&self, request: &Request, how: Read) -> Found {
        let mut unreadable = false;
        let mut read = |address: &Address| {
            let stored = self.read(&address.key, how).inspect_err(|error| {
                unreadable = true;
                self.fault("read", error, "such requests are misses");
            });
            let mut entry = stored.ok().flatten()?;
            address.echoes.restore(&mut entry.record.head.headers);
            Some(entry)
        };
        let variance = |entry: &Entry| self.keyer.variance(request, &entry.record.head);

        let mut address = {
            let _hold = fork::hold();
            self.keyer.address(request)
        };
        let mut stored = read(&address);
        // The first variant of a page has the plain address, and each other one lives next to it.
        if let Some(first) = stored.take_if(|entry| variance(entry) != entry.record.variance) {
            address = address.with_part("vary", format!("#{}", variance(&first).unwrap_or_default()));
            stored = read(&address).filter(|entry| variance(entry) == entry.record.variance);
        }
        let record = stored.as_ref().map(|entry| &entry.record);
        let mut decision =
            self.settings.policy.decide(request, &address.url, record, self.now(), self.opened_at);
        if unreadable && decision.reason == Reason::Absent {
            decision.reason = Reason::Unreadable;
        }
        Found { address, stored, decision }
    }

    fn serve_found(&self, request: &Request, found: &mut Found) -> Option<Box<Hit>> {
        let entry = found.stored.take_if(|_| found.decision.action == Action::Serve)?;
        Some(self.serve(request, entry, Outcome::Hit, found.decision.reason, Duration::ZERO))
    }

    /// Counts a reply from the cache. `spent` is how long the origin was waited for all the same.
    pub(super) fn serve(
        &self,
        request: &Request,
        mut entry: Entry,
        outcome: Outcome,
        reason: Reason,
        spent: Duration,
    ) -> Box<Hit> {
        let record = &mut entry.record;
        self.count(outcome.name(), reason.name(), 1);
        if outcome != Outcome::Stale {
            self.count("saved", "bytes", record.wire_size);
            self.count("saved", "microseconds", record.elapsed.saturating_sub(spent).as_micros() as u64);
        }
        self.follow_redirect(request, &record.head, || Hop {
            from: record.url.clone(),
            key: record.key,
            is_permanent: false,
            displaced: None,
        });
        if record.head.is_copy_of(request) {
            (record.head.status, record.head.reason) = (304, "Not Modified".into());
            record.head.headers.remove("content-length");
            entry.body = Bytes::new();
        }
        Box::new(Hit { age: entry.record.age(self.now()), entry, outcome, reason })
    }

    /// Adds a reply to the trail, if it is a redirect.
    pub(super) fn follow_redirect(&self, request: &Request, head: &Head, hop: impl FnOnce() -> Hop) {
        if let Some(target) = head.redirect_target(&request.url) {
            let _hold = fork::hold();
            let hop = Hop { is_permanent: matches!(head.status, 301 | 308), ..hop() };
            lock(&self.trail).add(self.keyer.stored_url(&target), hop);
        }
    }

    pub(super) fn is_redirect_target(&self, url: &str) -> bool {
        let _hold = fork::hold();
        lock(&self.trail).leads_to(url)
    }

    /// Takes back the redirects that led to `url`, and puts back what they replaced.
    pub(super) fn withdraw_redirects(self: &Arc<Self>, url: &str, permanent_too: bool) {
        let hops = {
            let _hold = fork::hold();
            lock(&self.trail).take_leading_to(url)
        };
        let mut hops: Vec<Hop> = hops.into_iter().filter(|hop| permanent_too || !hop.is_permanent).collect();
        // One hop can be on the trail twice, and its restoring must come last.
        hops.sort_by_key(|hop| hop.displaced.is_some());
        for hop in hops {
            let change = hop.displaced.map_or(Change::Delete(hop.key), |entry| Change::Put(Arc::new(entry)));
            self.submit(Job::ready(change, None));
        }
    }
}
