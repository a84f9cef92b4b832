//! The counters of all runs.
//!
//! A service that cannot add gets a new record for each saving, since two crawlers that rewrote one
//! record would lose each other's counts. Upkeep folds those records into one.

use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant, SystemTime};

use crawlcache_core::Digest;

use super::backend::{Backend, Failure, Write};
use super::breaker::Breaker;
use crate::{Counts, lock};

const PREFIX: &str = "counts-";
/// Services that cannot add also charge for each write.
const SAVE_INTERVAL: Duration = Duration::from_mins(5);
const MOST_UNFOLDED: usize = 16;

pub(super) struct Tally {
    unsaved: Mutex<Counts>,
    saved_at: Mutex<Instant>,
}

impl Default for Tally {
    fn default() -> Self {
        Self { unsaved: Mutex::default(), saved_at: Mutex::new(Instant::now()) }
    }
}

impl Tally {
    pub(super) fn add(&self, breaker: &Arc<Breaker>, counts: &Counts) -> Result<(), Failure> {
        lock(&self.unsaved).add(counts);
        let is_due = breaker.has_atomics() || lock(&self.saved_at).elapsed() >= SAVE_INTERVAL;
        if is_due { self.save(breaker) } else { Ok(()) }
    }

    pub(super) fn save(&self, breaker: &Arc<Breaker>) -> Result<(), Failure> {
        *lock(&self.saved_at) = Instant::now();
        let counts = std::mem::take(&mut *lock(&self.unsaved));
        if counts.0.is_empty() {
            return Ok(());
        }
        let saved = breaker.change(|backend| match backend.atomics() {
            Some(atomics) => atomics.add_counts(&counts),
            None => {
                let unique = format!("{:?}", (SystemTime::now(), std::process::id(), fastrand::u64(..)));
                backend.write(vec![record(Digest::of(unique.as_bytes()), &counts)])
            }
        });
        saved.inspect_err(|_| lock(&self.unsaved).add(&counts))
    }

    pub(super) fn total(&self, backend: &dyn Backend) -> Result<Counts, Failure> {
        let mut total = match backend.atomics() {
            Some(atomics) => atomics.counts()?,
            None => sum(backend, names(backend)?)?,
        };
        total.add(&lock(&self.unsaved));
        Ok(total)
    }
}

pub(super) fn fold(backend: &dyn Backend) -> Result<(), Failure> {
    let names = if backend.atomics().is_some() { Vec::new() } else { names(backend)? };
    if names.len() > MOST_UNFOLDED {
        // Named after its sources, so that two crawlers folding at once write the same record.
        backend.write(vec![record(Digest::of_fields(&names), &sum(backend, names.clone())?)])?;
        backend.write(names.into_iter().map(Write::delete).collect())?;
    }
    Ok(())
}

fn record(id: Digest, counts: &Counts) -> Write {
    Write::put(format!("{PREFIX}{id}"), postcard::to_stdvec(&counts.0).expect("counts hold plain data"))
}

fn names(backend: &dyn Backend) -> Result<Vec<String>, Failure> {
    let (mut names, mut after) = (Vec::new(), None);
    loop {
        let listing = backend.list(PREFIX, after.as_deref(), None)?;
        names.extend(listing.names.into_iter().map(|(name, _)| name));
        after = listing.next;
        if after.is_none() {
            return Ok(names);
        }
    }
}

fn sum(backend: &dyn Backend, names: Vec<String>) -> Result<Counts, Failure> {
    let mut total = Counts::default();
    for value in backend.get(names)?.into_iter().flatten() {
        total.add(&Counts(postcard::from_bytes(&value).unwrap_or_default()));
    }
    Ok(total)
}
