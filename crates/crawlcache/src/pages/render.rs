//! From a browser's result to a stored snapshot.

use std::sync::Arc;
use std::time::{Duration, Instant};

use crawlcache_core::{Action, Address, Body, Decision, Entry, Key, Layer, Reason, Refusal, Reply};

use super::{COUNTERS, Check, PageHit, PageRequest, Recording, STEPS_NOTE, Snapshot, Stored};
use crate::engine::flights::Flight;
use crate::engine::writer::Job;
use crate::store::Change;
use crate::{Cache, Outcome};

/// The task of rendering a page. Other callers who want it wait until this is done or dropped.
pub struct Render {
    cache: Cache,
    page: PageRequest,
    address: Address,
    stored: Option<Stored>,
    decision: Decision,
    flight: Option<Flight>,
    started: Instant,
}

impl Render {
    pub(super) fn begin(
        cache: &Cache,
        page: &PageRequest,
        address: Address,
        stored: Option<Stored>,
        decision: Decision,
        flight: Option<Flight>,
    ) -> Box<Self> {
        let (cache, page, started) = (cache.clone(), page.clone(), Instant::now());
        Box::new(Self { cache, page, address, stored, decision, flight, started })
    }

    /// Where the page belongs.
    pub fn key(&self) -> Key {
        self.address.key
    }

    /// The page's URL.
    pub fn url(&self) -> &url::Url {
        &self.page.request.url
    }

    /// Why the cache did not answer.
    pub fn reason(&self) -> Reason {
        self.decision.reason
    }

    /// What a render counts as: a miss or a bypass.
    pub fn outcome(&self) -> Outcome {
        if self.decision.action == Action::Pass { Outcome::Bypass } else { Outcome::Miss }
    }

    /// The check that may make rendering needless, if there is an expired snapshot that allows one.
    pub fn check(&self) -> Option<Check> {
        let manifest = &self.stored.as_ref()?.manifest;
        (self.decision.action == Action::Revalidate && manifest.is_checkable)
            .then(|| Check::new(&self.cache, &self.page.request, manifest.dependencies.clone()))
    }

    /// The expired snapshot, if the check found every reply unchanged.
    pub fn confirm(&mut self, check: Check) -> Option<Box<PageHit>> {
        let engine = &self.cache.engine;
        let mut stored = self.stored.take().filter(|_| check.is_unchanged())?;
        let (outcome, reason) = if check.is_stale {
            (Outcome::Stale, Reason::OriginFailed)
        } else if self.decision.reason == Reason::Step {
            (Outcome::Hit, Reason::Fresh)
        } else {
            self.cache.pages().note_snapshot(&check.dependencies, self.address.key);
            stored.manifest.dependencies = check.dependencies;
            stored.manifest.save_in(&mut stored.entry.record);
            stored.entry.record.checked_at = engine.now();
            engine.submit(Job::ready(Change::Put(Arc::new(stored.entry.clone())), self.flight.take()));
            (Outcome::Revalidated, Reason::NotModified)
        };
        Some(engine.serve_page(&self.page, &self.address, stored, outcome, reason))
    }

    /// Starts the log of the browser's requests, and the clock for the time that hits will save.
    pub fn record(&mut self) -> Recording {
        self.started = Instant::now();
        let mut recording = Recording::new(&self.cache, &self.page.request, self.address.private);
        recording.follows_steps = self.cache.engine.visit(&self.page.request).has_chosen_steps();
        recording
    }

    /// Whether the caller has given an identity.
    pub fn is_named(&self) -> bool {
        self.address.parts.iter().any(|part| part.name == "identity")
    }

    /// Whether the requests showed credentials or a login that the page's key does not. From a browser
    /// that started blank those are the page's own; any other may have brought a user's.
    pub fn has_unnamed_user(&self, recording: &Recording) -> bool {
        !self.is_named() && !recording.marks.iter().all(|mark| self.address.marks.contains(mark))
    }

    /// Ends a render that gave no page. If the site said that it is gone, its snapshots go too.
    pub fn fail(&self, recording: &Recording) {
        if recording.is_gone {
            self.cache.pages().withdraw_snapshots(&self.address.key, |_| true);
        }
    }

    /// Offers the result. Without any request in `recording` it simply expires.
    pub fn store(mut self: Box<Self>, snapshot: &Snapshot, recording: Recording) -> Result<(), Refusal> {
        let engine = Arc::clone(&self.cache.engine);
        if recording.flaw().is_some() || snapshot.status >= 400 {
            self.fail(&recording);
        }
        let dependencies = recording.dependencies.clone();
        let entry = self.admit(snapshot, recording, self.started.elapsed());
        engine.count(COUNTERS, if entry.is_ok() { "stored" } else { "refused" }, 1);
        let entry = Arc::new(entry?);
        self.cache.pages().note_snapshot(&dependencies, self.address.key);
        engine.submit(Job::ready(Change::Put(entry), self.flight.take()));
        Ok(())
    }

    fn admit(&self, snapshot: &Snapshot, recording: Recording, elapsed: Duration) -> Result<Entry, Refusal> {
        let engine = &self.cache.engine;
        let policy = &engine.settings.policy;
        if recording.flaw().is_some() {
            return Err(Refusal::Incomplete);
        } else if self.decision.reason == Reason::Rule
            || recording.dependencies.iter().any(|it| it.ttl(policy).is_none())
        {
            return Err(Refusal::Rule);
        } else if self.outcome() == Outcome::Bypass || !engine.is_recording() {
            return Err(Refusal::Request);
        }
        let (head, body, mut manifest) = snapshot.pack(self.page.request.url.as_str());
        let mut page = Reply::new(head.clone(), "");
        page.head.headers.set("Content-Type", "text/html");
        page.body = Body::Decoded { bytes: snapshot.html.clone(), wire_size: 0 };
        let html = policy.admit(&self.page.request, &self.address, &mut page)?;
        engine.ask_user(&self.address, &page.head, &html)?;
        if body.len() as u64 > policy.max_body {
            return Err(Refusal::TooLarge);
        }
        let mut entry = Entry::new(Layer::Page, &self.address, head, body, engine.now());
        entry.record.elapsed = elapsed;
        if recording.follows_steps || (recording.has_step && recording.keeps_cookies) {
            entry.record.notes.set(STEPS_NOTE, Vec::new());
        }
        manifest.is_checkable = recording.is_checkable && !recording.dependencies.is_empty();
        manifest.dependencies = recording.dependencies;
        manifest.save_in(&mut entry.record);
        Ok(entry)
    }
}

impl std::fmt::Debug for Render {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(formatter, "Render({})", self.reason())
    }
}
