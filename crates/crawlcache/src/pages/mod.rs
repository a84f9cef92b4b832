//! The page layer: what a browser made of a page, and the replies that it made it from.
//!
//! [`Pages::lookup`] answers with a [`Snapshot`], or with a [`Render`] to carry out. If an expired
//! snapshot is there, first repeat its requests ([`Render::check`]): when no reply has changed, it
//! is fresh again and no browser is needed.

mod browser_state;
mod check;
mod recording;
mod rejection;
mod render;
mod snapshot;
mod upkeep;

use std::time::{Duration, Instant};

use crawlcache_core::snapshot::Manifest;
use crawlcache_core::{Action, Address, Decision, Digest, Entry, Key, Reason, Request, Ttl};

pub use self::browser_state::BrowserState;
pub use self::check::Check;
pub use crawlcache_core::snapshot::Purpose;

pub use self::recording::{Received, Recording, Sent};
pub use self::render::Render;
pub use self::snapshot::{DataReply, Snapshot};
pub use self::upkeep::PageRecord;
use crate::engine::Engine;
use crate::engine::flights::{Flight, PATIENCE};
use crate::store::Read;
use crate::{Cache, Outcome};

/// The group of this layer's counters: `hit`, `revalidated`, `stale`, `stored` and `refused`.
const COUNTERS: &str = "page";

/// The part of a key that holds the digest of [`PageRequest::options`].
const OPTIONS_PART: &str = "render";

/// Likewise, of the URL's fragment.
const FRAGMENT_PART: &str = "fragment";

fn part_value(text: &str) -> String {
    format!("#{}", Digest::of(text.as_bytes()))
}

/// Marks a snapshot that was made after steps of a session, or whose own steps later pages may rely on.
const STEPS_NOTE: &str = "steps";

/// Names one snapshot.
#[derive(Debug, Clone)]
pub struct PageRequest {
    /// The request for the document. Its URL's fragment counts, and so does who is asking.
    pub request: Request,
    /// Whatever else changes the result: the wait, the viewport, a script. Only its digest is stored.
    pub options: String,
    /// Requests to other hosts for which the browser has credentials, since the page may call those.
    pub also_as: Vec<Request>,
}

impl PageRequest {
    /// A page for which the browser has no credentials but those of `request`.
    pub fn new(request: Request, options: impl Into<String>) -> Self {
        Self { request, options: options.into(), also_as: Vec::new() }
    }
}

/// A snapshot from the cache.
#[derive(Debug, Clone)]
pub struct PageHit {
    /// The page.
    pub snapshot: Snapshot,
    /// Where it is stored.
    pub key: Key,
    /// Hit, revalidated or stale.
    pub outcome: Outcome,
    /// Why it was served.
    pub reason: Reason,
    /// The time since it was rendered or confirmed.
    pub age: Duration,
}

/// What the cache says to a [`PageRequest`].
#[derive(Debug)]
pub enum PageLookup {
    /// Here is the page.
    Hit(Box<PageHit>),
    /// Check or render it. Offline, the HTTP layer may have all that this takes.
    Render(Box<Render>),
    /// Someone else is rendering it: sleep this long, and ask again.
    Wait(Duration),
}

/// A snapshot as it is stored.
struct Stored {
    entry: Entry,
    manifest: Manifest,
}

/// A cache's snapshots.
#[derive(Debug, Clone, Copy)]
pub struct Pages<'a> {
    cache: &'a Cache,
}

impl Cache {
    /// Its rendered pages.
    pub fn pages(&self) -> Pages<'_> {
        Pages { cache: self }
    }
}

impl Pages<'_> {
    /// Looks a page up. Pass the time of the first call as `waiting_since`, or `None` never to wait
    /// for another caller's render.
    pub fn lookup(&self, page: &PageRequest, waiting_since: Option<Instant>) -> PageLookup {
        let engine = &self.cache.engine;
        engine.keep_ticking();
        let address = engine.page_address(page);
        let (mut stored, mut decision) = engine.find_page(page, &address);
        let mut flight = None;
        if matches!(decision.action, Action::Fetch | Action::Revalidate)
            && let Some(since) = waiting_since
        {
            match Flight::start(engine, address.key, false) {
                Ok(started) => {
                    if started.follows_another {
                        (stored, decision) = engine.find_page(page, &address);
                    }
                    flight = Some(started);
                }
                Err(_) if since.elapsed() < PATIENCE => return PageLookup::Wait(Duration::from_millis(50)),
                Err(_) => {}
            }
        }
        match stored {
            Some(stored) if decision.action == Action::Serve => {
                PageLookup::Hit(engine.serve_page(page, &address, stored, Outcome::Hit, decision.reason))
            }
            _ => PageLookup::Render(Render::begin(self.cache, page, address, stored, decision, flight)),
        }
    }
}

impl Engine {
    fn page_address(&self, page: &PageRequest) -> Address {
        let visit = self.visit(&page.request);
        let mut address = visit.address.with_part(OPTIONS_PART, part_value(&page.options));
        address.private |= visit.has_chosen_steps() && visit.is_private();
        if let Some(fragment) = page.request.url.fragment() {
            address = address.with_part(FRAGMENT_PART, part_value(fragment));
        }
        for other in page.also_as.iter().map(|request| self.visit(request).address) {
            if !other.parts.iter().all(|part| address.parts.contains(part)) {
                address = address.with_part("also as", format!("#{}", other.key));
                address.private |= other.private;
                address.marks.extend(other.marks);
            }
        }
        address
    }

    fn find_page(&self, page: &PageRequest, address: &Address) -> (Option<Stored>, Decision) {
        if let Some(decision) = self.screen(&page.request, &address.url) {
            return (None, decision);
        }
        if self.settings.policy.mode.standard().is_some() {
            // The standard knows replies only, and a snapshot would outlive those that it forbids to keep.
            return (None, Decision { action: Action::Pass, reason: Reason::Uncacheable });
        }
        let entry = self
            .read(&address.key, Read::SERVE)
            .inspect_err(|error| self.fault("read", error, "such pages are rendered again"));
        let stored = entry
            .ok()
            .flatten()
            .and_then(|entry| Some(Stored { manifest: Manifest::of(&entry.record)?, entry }));
        let policy = &self.settings.policy;
        let ttl = page.request.control.ttl.or(self.settings.page_ttl);
        let is_job = page.request.control.job_started.is_some();
        let mut request = Request::new("GET", page.request.url.clone());
        request.control = page.request.control.clone();
        request.control.ttl = Some(match &stored {
            Some(stored)
                if stored.manifest.is_fresh(&stored.entry.record, policy, ttl, is_job, self.now()) =>
            {
                Ttl::Forever
            }
            _ => Ttl::For(Duration::ZERO),
        });
        let record = stored.as_ref().map(|stored| &stored.entry.record);
        let decision = policy.decide(&request, &address.url, record, self.now(), self.opened_at);
        // Only the HTTP layer knows what a session's steps do to a page, and takes the page's own steps.
        let has_steps = record.is_some_and(|record| record.notes.get(STEPS_NOTE).is_some())
            || self.visit(&page.request).has_chosen_steps();
        if has_steps && decision.action == Action::Serve {
            return (stored, Decision { action: Action::Revalidate, reason: Reason::Step });
        }
        (stored, decision)
    }

    fn serve_page(
        &self,
        page: &PageRequest,
        address: &Address,
        mut stored: Stored,
        outcome: Outcome,
        reason: Reason,
    ) -> Box<PageHit> {
        let record = &mut stored.entry.record;
        address.echoes.restore(&mut record.head.headers);
        self.count(COUNTERS, outcome.name(), 1);
        self.count("saved", "render-microseconds", record.elapsed.as_micros() as u64);
        let age = record.age(self.now());
        let snapshot = Snapshot::unpack(stored.entry, &stored.manifest, page.request.url.as_str());
        Box::new(PageHit { snapshot, key: address.key, outcome, reason, age })
    }
}
