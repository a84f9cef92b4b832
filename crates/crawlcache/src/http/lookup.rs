//! From a request to a hit, or to the right to fetch it.

use std::sync::Arc;
use std::time::{Duration, Instant};

use bytes::Bytes;
use crawlcache_core::{Action, Digest, Entry, Key, Plan, Reason, Request, Role};

use super::{Fetch, Hit, Outcome};
use crate::Cache;
use crate::engine::flights::{Flight, PATIENCE, Taken};
use crate::engine::writer::Job;
use crate::store::{Change, Read};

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
        let mut found = engine.consider(request, Read::SERVE);
        let mut flight = None;
        let wants_own = request.control.refresh
            || request.control.retry
            || matches!(
                found.plan.decision.reason,
                Reason::Login | Reason::Step | Reason::Repeat | Reason::Poll
            )
            || engine.settings.policy.role != Role::Cache;
        if matches!(found.plan.decision.action, Action::Fetch | Action::Revalidate) && !wants_own {
            match Flight::start(engine, found.plan.address.key, waited.is_none()) {
                Ok(started) => {
                    // The last holder may have stored it between our read and our lease.
                    if started.follows_another && found.plan.decision.reason != Reason::Unreadable {
                        found = engine.consider(request, Read::SERVE);
                    }
                    flight = Some(started);
                }
                Err(Taken(holder)) => {
                    let mut wait =
                        waited.unwrap_or(Wait { since: Instant::now(), holder, holders_outlasted: 0 });
                    // Zero names nobody: the first holder may still have been asking for its lease.
                    if holder != 0 && ![0, holder].contains(&std::mem::replace(&mut wait.holder, holder)) {
                        wait.holders_outlasted += 1;
                    }
                    if !wait.is_futile() {
                        return Step::Wait(wait);
                    }
                    // The last of those holders may only have found that it was stored.
                    found = engine.consider(request, Read::SERVE);
                }
            }
        }
        Step::Done(match engine.serve_fresh(request, &mut found) {
            Some(hit) => Lookup::Hit(hit),
            None if found.plan.decision.action == Action::Fail => {
                let reason = found.plan.decision.reason;
                engine.count(Outcome::Miss.name(), reason.name(), 1);
                Lookup::Offline(OfflineMiss {
                    method: request.method.clone(),
                    url: found.plan.address.url,
                    reason,
                })
            }
            None => Lookup::Fetch(Fetch::begin(self, request, found, flight)),
        })
    }

    /// The hit for a request, if it is one; anything else is left to a later [`Self::lookup`].
    /// Without `with_body` the body is checked but not decoded.
    pub fn hit(&self, request: &Request, with_body: bool) -> Option<Box<Hit>> {
        let engine = &self.engine;
        engine.keep_ticking();
        engine.serve_fresh(request, &mut engine.consider(request, Read { body: with_body, ..Read::SERVE }))
    }

    /// Whether `hit` would also be the answer to `request` for the next `time`, unless the store
    /// changes. An adapter may then keep it at hand, and report each use to [`Self::count_again`].
    pub fn would_repeat(&self, request: &Request, hit: &Hit, time: Duration) -> bool {
        let (engine, record) = (&self.engine, &hit.entry.record);
        let later = engine.settings.policy.decide(
            request,
            &record.url,
            Some(record),
            engine.now() + time,
            engine.opened_at,
        );
        hit.outcome == Outcome::Hit
            && (later.action, later.reason) == (Action::Serve, hit.reason)
            && request.headers.get("cookie").or(record.head.headers.get("set-cookie")).is_none()
            && !record.head.is_redirect()
    }

    /// The hit for a request that got `earlier`, if the same reply is still stored and served for the same
    /// reason. It has the body of `earlier`, so nothing is decoded.
    pub fn hit_again(&self, request: &Request, earlier: &Hit) -> Option<Box<Hit>> {
        let version = |entry: &Entry| (entry.record.key, entry.record.body_digest, entry.record.checked_at);
        // A range is cut from the whole body.
        request.headers.get("range").is_none().then_some(())?;
        self.engine.keep_ticking();
        let mut found = self.engine.consider(request, Read { body: false, ..Read::SERVE });
        let is_same = found.plan.stored.as_ref().map(version) == Some(version(&earlier.entry));
        (is_same && found.plan.decision.reason == earlier.reason && !found.visit.needs_body())
            .then_some(())?;
        let mut hit = self.engine.serve_fresh(request, &mut found)?;
        hit.entry.body = earlier.entry.body.clone();
        Some(hit)
    }

    /// Counts a hit that an adapter has repeated.
    pub fn count_again(&self, hit: &Hit) {
        self.engine.count_served(&hit.entry.record, hit.outcome, hit.reason, Duration::ZERO);
    }

    /// Where the reply to a request is stored, or would be.
    pub fn address(&self, request: &Request) -> crawlcache_core::Address {
        self.engine.find(request, Read::INSPECT_RECORD).or_rival().address
    }

    /// The entry stored for a request, fresh or not. It counts as no hit.
    pub fn stored(&self, request: &Request) -> Option<Entry> {
        self.engine.find(request, Read::INSPECT).or_rival().stored
    }

    /// Keeps a note with the entry for `request`, if its body is still the one with this digest.
    pub fn annotate(&self, request: &Request, body: Digest, name: &str, note: Bytes) {
        let Plan { address, stored, .. } = self.engine.find(request, Read::INSPECT);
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
        let address = self.engine.find(request, Read::INSPECT).or_rival().address;
        self.pages().reject_snapshots(&address.url);
        self.reject_entry(address.key, &address.url) || self.pages().reject_data(&address.url)
    }

    /// [`Self::reject`] by the key and stored URL of a reply, which still name it after a login has
    /// changed what its request means.
    pub fn reject_entry(&self, key: Key, url: &str) -> bool {
        let stored = self.engine.read(&key, Read::INSPECT_RECORD);
        let was_stored = !matches!(stored, Ok(None));
        stored.iter().flatten().for_each(|entry| self.pages().reject_with(&entry.record));
        self.engine.withdraw_redirects(url, true);
        self.engine.submit(Job::ready(Change::Delete(key), None));
        self.flush();
        was_stored
    }
}
