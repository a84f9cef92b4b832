//! From a request to what is stored for it, and from that to a hit.

use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use crawlcache_core::session::Visit;
use crawlcache_core::standard::{self, Standard};
use crawlcache_core::{Action, Decision, Plan, Reason, Record, Request, Role, range_address};
use url::Url;

use super::{Hit, Outcome};
use crate::Location;
use crate::engine::Engine;
use crate::engine::recent_redirects::Hop;
use crate::engine::writer::Job;
use crate::store::{Change, Read};

/// Who makes a request, and what is to be done with it.
pub(crate) struct Found {
    pub(crate) plan: Plan,
    pub(super) visit: Visit,
}

impl Engine {
    /// `url` is the request's stored URL.
    pub(crate) fn screen(&self, request: &Request, url: &str) -> Option<Decision> {
        let off = Decision { action: Action::Pass, reason: Reason::Bypass };
        if self.location == Location::Off { Some(off) } else { self.settings.policy.screen(request, url) }
    }

    /// What to do with a request. One that the cache has no part in is not looked for.
    pub(super) fn consider(&self, request: &Request, how: Read) -> Found {
        let visit = self.visit(request);
        match self.screen(request, &visit.address.url) {
            Some(decision) => Found { plan: Plan::without_cache(visit.address.clone(), decision), visit },
            None => Found { plan: self.plan(request, &visit, how), visit },
        }
    }

    /// What is stored for a request, even if the cache has no part in it.
    pub(crate) fn find(&self, request: &Request, how: Read) -> Plan {
        self.plan(request, &self.visit(request), how)
    }

    fn plan(&self, request: &Request, visit: &Visit, how: Read) -> Plan {
        self.exchange(request, visit).plan(&self.reader(request, how), self.now(), self.opened_at)
    }

    /// Drops what is stored for the URLs that a request has changed.
    pub(super) fn invalidate(self: &Arc<Self>, request: &Request, urls: Vec<Url>) {
        for (url, method) in urls.iter().flat_map(|url| [(url, "GET"), (url, "HEAD")]) {
            let address = self.visit(&Request { url: url.clone(), ..request.without_body(method) }).address;
            for key in [address.key, range_address(&address).key] {
                self.submit(Job::ready(Change::Delete(key), None));
            }
        }
    }

    /// The stored reply, if the decision is to serve it.
    pub(super) fn serve_fresh(self: &Arc<Self>, request: &Request, found: &mut Found) -> Option<Box<Hit>> {
        let reason = (found.plan.decision.action == Action::Serve).then_some(found.plan.decision.reason)?;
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
        let (mut entry, now) = (found.plan.stored.take()?, self.now());
        if outcome != Outcome::Revalidated {
            let exchange = self.exchange(request, &found.visit);
            self.with_sessions(|sessions| found.plan.replay(sessions, exchange, &mut entry, now));
        }
        let record = &mut entry.record;
        self.count_served(record, outcome, reason, spent);
        self.follow_redirect(request, &record.head, || Hop {
            from: record.url.clone(),
            key: record.key,
            is_permanent: false,
            displaced: None,
        });
        let policy = &self.settings.policy;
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
