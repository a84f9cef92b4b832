//! When a synthesizer is worth a call, and what becomes of its answer.

use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use crawlcache::{Cache, Lease, PerProcess, lock};
use crawlcache_core::Mode;

use super::Extractor;
use crate::apply::{Doubt, Page, Reading};
use crate::error::{ExtractError, SynthesisError};
use crate::learn::{Example, Trust};
use crate::question::{Question, Synthesizer, records_in};
use crate::stored::set_cache::Loaded;
use crate::stored::site_sets::{
    FAILURE_MEMORY, Failure, Fingerprint, SetRecord, SiteSets, Standing, short_digest,
};

/// After this many failures, a template's other pages are not tried either.
pub(super) const STRIKES: usize = 3;
/// After as many calls in a row without an answer, the synthesizer gets this long to come back.
const REST: Duration = Duration::from_secs(60);

/// After this many answers, a set that they still disagree on is only asked about where that matters.
const MOST_CONFIRMATIONS: usize = 30;

pub(super) struct Teacher {
    synthesizer: Arc<dyn Synthesizer>,
    id: u64,
    budget: u64,
    calls: AtomicU64,
    outages: PerProcess<Mutex<Vec<Instant>>>,
}

impl Teacher {
    pub(super) fn new(synthesizer: Arc<dyn Synthesizer>, budget: u64) -> Self {
        let id = synthesizer.endpoint().map_or_else(|| fastrand::u64(..), |name| short_digest(&name));
        Self { synthesizer, id, budget, calls: AtomicU64::new(0), outages: PerProcess::default() }
    }

    pub(super) fn calls(&self) -> u64 {
        self.calls.load(Ordering::Relaxed)
    }

    /// A young set has each doubt checked. As its examples mount, only every 8th, 64th and 512th is.
    pub(super) fn should_check(
        &self,
        reading: &Reading,
        record: &SetRecord,
        loaded: &Loaded,
        page: &Page<'_>,
    ) -> bool {
        let Some(evidence) = &record.evidence else { return false };
        if matches!(record.standing, Standing::Unconfirmed | Standing::Disputed)
            && evidence.pages() < MOST_CONFIRMATIONS
        {
            return !record.has_example(page);
        }
        let Some(doubt) = reading.doubt else { return false };
        let young_until = match doubt {
            Doubt::ThinEvidence => 1,
            Doubt::Missing | Doubt::Dissent => 3,
        };
        let interval = 8_u64.pow(evidence.pages().saturating_sub(young_until).min(3) as u32);
        (loaded.doubts.fetch_add(1, Ordering::Relaxed) + 1).is_multiple_of(interval)
            && !record.has_example(page)
    }

    /// Why the page must not be sent, if there is a reason.
    pub(super) fn obstacle(&self, cache: &Cache, site_sets: &SiteSets, page: &Page<'_>) -> Option<String> {
        let (mode, fingerprint) = (cache.settings().policy.mode, Fingerprint::of(page));
        let counts = |failure: &&Failure| {
            let is_waived = mode == Mode::Refresh && failure.at < cache.entries().opened_at();
            failure.synthesizer == self.id
                && failure.at + FAILURE_MEMORY > cache.entries().now()
                && !is_waived
        };
        let failures = || site_sets.failures.iter().filter(counts).map(|failure| failure.fingerprint);
        if mode == Mode::Offline && self.synthesizer.endpoint().is_some() {
            Some("no LLM is called in offline mode".into())
        } else if failures().any(|failed| failed.page == fingerprint.page) {
            Some("the LLM has failed on it in the last 24 hours".into())
        } else if failures().filter(|failed| failed.template == fingerprint.template).count() >= STRIKES {
            Some(format!("the LLM has failed on {STRIKES} pages like it in the last 24 hours"))
        } else {
            (self.calls() >= self.budget).then(|| self.spent())
        }
    }

    fn spent(&self) -> String {
        format!("the budget of {} LLM calls is spent", self.budget)
    }

    /// Asks for the page's records and learns from them. `None` if earlier examples outvote them.
    pub(super) fn ask(
        &self,
        extractor: &Extractor,
        page: &Page<'_>,
        html: &str,
        site_sets: &SiteSets,
        lease: Lease,
    ) -> Result<Option<Reading>, ExtractError> {
        let (cache, address, schema) = (&extractor.cache, extractor.address(page.url()), &extractor.schema);
        if lock(self.outages.get())
            .get(STRIKES - 1..)
            .and_then(<[_]>::last)
            .is_some_and(|at| at.elapsed() < REST)
        {
            return Err(SynthesisError::Unavailable(format!(
                "it failed {STRIKES} times in a row, and rests for a minute"
            ))
            .into());
        }
        let spend = |calls| (calls < self.budget).then_some(calls + 1);
        let spent = |_| ExtractError::NoSelectors(self.spent());
        self.calls.try_update(Ordering::Relaxed, Ordering::Relaxed, spend).map_err(spent)?;
        cache.monitor().count("llm", "calls", 1);
        let reply = self.synthesizer.records(&Question::new(
            extractor.cache.stored_url(page.url()),
            html,
            page,
            schema,
        ));
        if let Err(error @ SynthesisError::Unavailable(_)) = reply {
            lock(self.outages.get()).push(Instant::now());
            return Err(error.into());
        }
        lock(self.outages.get()).clear();

        let mut site_sets = site_sets.clone();
        let taught = reply.and_then(records_in).map_err(ExtractError::from).and_then(|records| {
            if records.as_array().is_some_and(Vec::is_empty) {
                return Err(ExtractError::NoSelectors("the LLM found no records on it".into()));
            }
            let example = Example::new(schema, page, &records, Trust::Partial);
            let taught = example
                .and_then(|it| site_sets.teach(&address, (&it, Trust::Partial), page, extractor.terms()));
            Ok(taught.map_err(|error| SynthesisError::BadReply(error.to_string()))?)
        });
        // A required boolean stays unclear until the answers have had both values.
        let taught = taught.and_then(|reading| match (reading, site_sets.sets.first()) {
            (Some(_), Some(it)) => it
                .set
                .read(schema, page, false)
                .map(Some)
                .map_err(|why| ExtractError::NoSelectors(why.to_string())),
            _ => Ok(None),
        });
        if !matches!(taught, Ok(Some(_))) {
            // An answer that taught something is no strike against the template.
            let has_taught = site_sets.sets.first().is_some_and(|it| {
                it.has_example(page) && it.evidence.as_ref().is_some_and(|it| it.pages() < MOST_CONFIRMATIONS)
            });
            let own = Fingerprint::of(page);
            site_sets.note(Failure {
                fingerprint: Fingerprint { template: if has_taught { 0 } else { own.template }, ..own },
                synthesizer: self.id,
                at: cache.entries().now(),
            });
        }
        extractor.set_cache.save(cache, &address, site_sets, lease);
        taught
    }
}
