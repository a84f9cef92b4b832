//! From a request to what is stored for it, and from that to a hit.

use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use crawlcache_core::identity::Replay;
use crawlcache_core::{Action, Address, Decision, Entry, Reason, Request, Role};

use super::sessions::Asker;
use super::trail::Hop;
use super::{Hit, Outcome};
use crate::Location;
use crate::engine::Engine;
use crate::store::Read;

/// What is stored for a request, and what the policy makes of it.
pub(crate) struct Found {
    pub(crate) address: Address,
    pub(crate) stored: Option<Entry>,
    pub(crate) decision: Decision,
    pub(super) asker: Asker,
    pub(super) replay: Replay,
}

impl Engine {
    pub(crate) fn screen(&self, request: &Request) -> Option<Decision> {
        let off = Decision { action: Action::Pass, reason: Reason::Bypass };
        if self.location == Location::Off { Some(off) } else { self.settings.policy.screen(request) }
    }

    /// What to do with a request. One that the cache has no part in is not looked for.
    pub(super) fn consider(&self, request: &Request, how: Read) -> Found {
        let Some(decision) = self.screen(request) else { return self.find(request, how) };
        let asker = self.asker(request);
        Found { address: asker.address.clone(), stored: None, decision, asker, replay: Replay::default() }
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

        let asker = self.asker(request);
        let exchange = self.exchange(request, &asker);
        let mut address = asker.address.clone();
        let mut stored = read(&address);
        // The first variant of a page has the plain address, and each other one lives next to it.
        if let Some(first) = stored.take_if(|entry| variance(entry) != entry.record.variance) {
            address = address.with_part("vary", format!("#{}", variance(&first).unwrap_or_default()));
            stored = read(&address).filter(|entry| variance(entry) == entry.record.variance);
        }
        if let Some(gained) = stored.as_ref().and_then(|entry| self.cookies_past(exchange, entry)) {
            address = address.with_part("gained cookies", gained);
            stored = read(&address).filter(|entry| self.cookies_past(exchange, entry).is_none());
        }

        let policy = &self.settings.policy;
        let record = stored.as_ref().map(|entry| &entry.record);
        let mut decision = policy.decide(request, &address.url, record, self.now(), self.opened_at);
        let replay = stored.as_ref().map(|entry| self.replay(exchange, entry)).unwrap_or_default();
        let is_login = replay.needs_origin || (policy.fetches_logins() && exchange.has_password());
        if is_login && decision.action != Action::Pass {
            decision = Decision { action: Action::Fetch, reason: Reason::Login };
        } else if unreadable && decision.reason == Reason::Absent {
            decision.reason = Reason::Unreadable;
        }
        Found { address, stored, decision, asker, replay }
    }

    /// The stored reply, if the decision is to serve it.
    pub(super) fn serve_fresh(self: &Arc<Self>, request: &Request, found: &mut Found) -> Option<Box<Hit>> {
        let reason = (found.decision.action == Action::Serve).then_some(found.decision.reason)?;
        self.serve(request, found, Outcome::Hit, reason, Duration::ZERO)
    }

    /// Hands over the stored reply. `spent` is how long the origin was waited for all the same.
    pub(super) fn serve(
        self: &Arc<Self>,
        request: &Request,
        found: &mut Found,
        outcome: Outcome,
        reason: Reason,
        spent: Duration,
    ) -> Option<Box<Hit>> {
        let mut entry = found.stored.take()?;
        let record = &mut entry.record;
        self.count(outcome.name(), reason.name(), 1);
        if outcome != Outcome::Stale {
            self.count("saved", "bytes", record.wire_size);
            self.count("saved", "microseconds", record.elapsed.saturating_sub(spent).as_micros() as u64);
        }
        found.replay.withhold(request, &mut record.head.headers);
        self.observe(self.exchange(request, &found.asker), &record.head, Some(record));
        self.note_visit(self.exchange(request, &found.asker), record.key);
        self.follow_redirect(request, &record.head, || Hop {
            from: record.url.clone(),
            key: record.key,
            is_permanent: false,
            displaced: None,
        });
        if self.settings.policy.role == Role::Cache && record.head.is_copy_of(request) {
            (record.head.status, record.head.reason) = (304, "Not Modified".into());
            record.head.headers.remove("content-length");
            entry.body = Bytes::new();
        }
        Some(Box::new(Hit { age: entry.record.age(self.now()), entry, outcome, reason }))
    }
}
