//! From a request to what is stored for it, and from that to a hit.

use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use crawlcache_core::identity::Replay;
use crawlcache_core::standard::{self, Standard};
use crawlcache_core::{Action, Address, Decision, Entry, Reason, Record, Request, Role};
use url::Url;

use super::sessions::Asker;
use super::trail::Hop;
use super::{Hit, Outcome};
use crate::Location;
use crate::engine::Engine;
use crate::store::{Change, Read};
use crate::writer::Job;

/// What is stored for a request, and what the policy makes of it.
pub(crate) struct Found {
    pub(crate) address: Address,
    pub(crate) stored: Option<Entry>,
    pub(crate) decision: Decision,
    pub(super) asker: Asker,
    pub(super) replay: Replay,
}

/// A URL has one place for the last range of it that was fetched.
fn range_address(whole: &Address) -> Address {
    whole.with_part("range", "last".into())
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

    /// [`Self::consider`] for a request whose foreign sessions were taken out. A stored redirect would
    /// hand it another such session, and send it round again.
    pub(super) fn consider_stripped(&self, request: &Request) -> Found {
        let mut found = self.consider(request, Read::SERVE);
        let starts_session = found.stored.as_ref().map(|entry| &entry.record.head).is_some_and(|head| {
            head.is_redirect() && !self.exchange(request, &found.asker).sessions_set_by(head).is_empty()
        });
        if starts_session && found.decision.action != Action::Pass {
            found.decision = Decision { action: Action::Fetch, reason: Reason::Login };
        }
        found
    }

    pub(crate) fn find(&self, request: &Request, how: Read) -> Found {
        let (policy, mut unreadable) = (&self.settings.policy, false);
        let mut read = |address: &Address| {
            let stored = self.read(&address.key, how).inspect_err(|error| {
                unreadable = true;
                self.fault("read", error, "such requests are misses");
            });
            let mut entry = stored.ok().flatten()?;
            address.echoes.restore(&mut entry.record.head.headers);
            policy.may_use(&entry.record).then_some(entry)
        };
        let variance = |entry: &Entry| self.keyer.variance(request, &entry.record.head);

        let asker = self.asker(request);
        let exchange = self.exchange(request, &asker);
        let mut address = asker.address.clone();
        let mut stored = read(&address);
        // The first variant of a page has the plain address, and each other one lives next to it.
        if let Some(first) = stored.take_if(|entry| variance(entry) != entry.record.variance) {
            address = address.with_part("vary", format!("#{}", variance(&first).unwrap_or_default()));
            // In a strict mode, a variant must not outlive the invalidation of the first.
            let is_current = |entry: &Entry| {
                policy.mode.standard().is_none() || entry.record.checked_at >= first.record.stored_at
            };
            stored =
                read(&address).filter(|entry| variance(entry) == entry.record.variance && is_current(entry));
        }
        if let Some(gained) = stored.as_ref().and_then(|entry| self.cookies_past(exchange, entry)) {
            address = address.with_part("gained cookies", gained);
            stored = read(&address).filter(|entry| self.cookies_past(exchange, entry).is_none());
        }

        let decide = |address: &Address, stored: &Option<Entry>| {
            policy.decide(
                request,
                &address.url,
                stored.as_ref().map(|entry| &entry.record),
                self.now(),
                self.opened_at,
            )
        };
        let mut decision = decide(&address, &stored);
        if request.headers.get("range").is_some() && decision.action != Action::Serve {
            address = range_address(&asker.address);
            stored = read(&address).filter(|entry| variance(entry) == entry.record.variance);
            decision = decide(&address, &stored);
        }
        let replay = stored.as_ref().map_or_default(|entry| self.replay(exchange, entry));
        let is_login = replay.needs_origin || (policy.fetches_logins() && exchange.has_password());
        if is_login && decision.action != Action::Pass {
            decision = Decision { action: Action::Fetch, reason: Reason::Login };
        } else if policy.fetches_logins()
            && matches!(decision.action, Action::Serve | Action::Revalidate)
            && stored.as_ref().is_some_and(|entry| !self.trusts_sender(request, &entry.record))
        {
            decision = Decision { action: Action::Fetch, reason: Reason::Sender };
        } else if unreadable && decision.reason == Reason::Absent {
            decision.reason = Reason::Unreadable;
        }
        Found { address, stored, decision, asker, replay }
    }

    /// Drops what is stored for the URLs that a request has changed.
    pub(super) fn invalidate(self: &Arc<Self>, request: &Request, urls: Vec<Url>) {
        for (url, method) in urls.iter().flat_map(|url| [(url, "GET"), (url, "HEAD")]) {
            let address = self.asker(&Request { url: url.clone(), ..request.without_body(method) }).address;
            for key in [address.key, range_address(&address).key] {
                self.submit(Job::ready(Change::Delete(key), None));
            }
        }
    }

    /// The stored reply, if the decision is to serve it.
    pub(super) fn serve_fresh(self: &Arc<Self>, request: &Request, found: &mut Found) -> Option<Box<Hit>> {
        let reason = (found.decision.action == Action::Serve).then_some(found.decision.reason)?;
        let is_stale = matches!(reason, Reason::StaleAccepted | Reason::StaleWhileRevalidate);
        self.serve(
            request,
            found,
            if is_stale { Outcome::Stale } else { Outcome::Hit },
            reason,
            Duration::ZERO,
        )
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
        self.count_served(record, outcome, reason, spent);
        found.replay.withhold(request, &mut record.head.headers);
        self.observe(self.exchange(request, &found.asker), &record.head, Some(record));
        self.note_visit(self.exchange(request, &found.asker), record.key);
        self.follow_redirect(request, &record.head, || Hop {
            from: record.url.clone(),
            key: record.key,
            is_permanent: false,
            displaced: None,
        });
        let (policy, now) = (&self.settings.policy, self.now());
        if policy.mode.standard().is_some() && outcome != Outcome::Revalidated {
            let age = Standard::age(record, now).as_secs();
            record.head.headers.set("Age", age.to_string());
        }
        if policy.role == Role::Cache && record.head.is_copy_of(request) {
            (record.head.status, record.head.reason) = (304, Some("Not Modified".into()));
            record.head.headers.remove("content-length");
            entry.body = Bytes::new();
        }
        standard::cut_to_range(request, &mut entry);
        Some(Box::new(Hit { age: entry.record.age(now), entry, outcome, reason }))
    }

    pub(super) fn count_served(&self, record: &Record, outcome: Outcome, reason: Reason, spent: Duration) {
        self.count(outcome.name(), reason.name(), 1);
        if outcome != Outcome::Stale {
            self.count("saved", "bytes", record.wire_size);
            self.count("saved", "microseconds", record.elapsed.saturating_sub(spent).as_micros() as u64);
        }
    }
}
