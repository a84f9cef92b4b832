//! The stores that a fleet shares. Each entry is one self-contained value under its key, so a hit
//! is one round trip and the service may drop any entry at any time.

#[cfg(feature = "apify")]
mod apify;
mod backend;
mod backlog;
mod breaker;
#[cfg(feature = "redis")]
mod redis;
#[cfg(feature = "s3")]
mod s3;
mod tally;
mod upkeep;
#[cfg(any(feature = "apify", feature = "s3"))]
mod web;

use std::cell::Cell;
use std::collections::HashSet;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use crawlcache_core::codec::Effort;
use crawlcache_core::snapshot::rejected_with;
use crawlcache_core::{Damage, Digest, Entry, Key, Mode};

use self::backend::{Backend, Failure, Write};
use self::backlog::Backlog;
use self::breaker::Breaker;
use self::tally::Tally;
use super::{Change, Grant, Page, Read, Scan, Store, Unindexed};
use crate::fork::PerProcess;
use crate::location::{Remote, Service};
use crate::{Counts, Error, Settings, lock};

/// Far more keys than are written while one read is under way.
const REMEMBERED_WRITES: usize = 4096;

pub(super) struct RemoteStore {
    breaker: Arc<Breaker>,
    backlog: Backlog,
    /// We may only read, so the backlog waits for others.
    is_forbidden: AtomicBool,
    tally: PerProcess<Tally>,
    effort: Effort,
    max_size: Option<u64>,
    /// The keys last written from here, each in a slot chosen by its bits.
    written: Mutex<Vec<Key>>,
}

impl RemoteStore {
    /// Wrong credentials are an error. A service that is down is not, unless there is nothing to do
    /// but look at it.
    pub(super) fn open(remote: &Remote, settings: &Settings) -> Result<Self, Error> {
        // This fails only if the program has already chosen a provider.
        #[allow(deprecated, reason = "ring lacks post-quantum key exchange, but needs no large C build")]
        let _ = rustls::crypto::ring::default_provider().install_default();
        let backend: Result<Box<dyn Backend>, String> = match remote.service {
            #[cfg(feature = "redis")]
            Service::Redis => redis::open(remote),
            #[cfg(feature = "s3")]
            Service::S3 => s3::open(remote),
            #[cfg(feature = "apify")]
            Service::Apify => apify::open(remote, settings),
            #[allow(unreachable_patterns)]
            _ => return Err(super::not_built(remote)),
        };
        let breaker = Breaker::new(backend.map_err(|why| Error::open(remote, why))?);
        if let Err(failure) = breaker.call(|backend| backend.probe())
            && (matches!(failure, Failure::Denied(_)) || !settings.create)
        {
            breaker.disconnect();
            return Err(Error::open(remote, failure.into_cause()));
        }
        let store = Self {
            breaker,
            backlog: Backlog::new(remote.backlog_folder()),
            is_forbidden: AtomicBool::new(settings.policy.mode == Mode::Offline),
            tally: PerProcess::default(),
            effort: settings.effort,
            max_size: settings.max_size,
            written: Mutex::new(vec![Key::default(); REMEMBERED_WRITES]),
        };
        store.catch_up();
        Ok(store)
    }

    /// Writes the backlog. An entry that was rejected unread can only now name what goes with it.
    fn catch_up(&self) {
        let mut changes = self.backlog.load();
        if changes.is_empty() || self.is_forbidden.load(Ordering::Relaxed) {
            return;
        }
        let deleted = changes.iter().filter(|it| matches!(it, Change::Delete(_))).map(Change::key);
        let mut others = Vec::new();
        for key in deleted {
            match self.read(&key, false) {
                Ok(entry) => others.extend(entry.iter().flat_map(|entry| rejected_with(&entry.record))),
                Err(Error::DamagedEntry(_)) => {}
                Err(_) => return,
            }
        }
        changes.extend(others.into_iter().map(Change::Delete));
        let _ = self.write(&changes);
    }

    fn read(&self, key: &Key, with_body: bool) -> Result<Option<Entry>, Error> {
        let value = self.breaker.call(|backend| backend.get(vec![key.to_string()]))?.pop().flatten();
        Ok(value.map(|value| unpack(key, &value, with_body)).transpose()?)
    }

    fn pack(&self, change: &Change) -> Write {
        let name = change.key().to_string();
        match change {
            Change::Put(entry) => Write::put(name, entry.pack(self.effort)),
            Change::Delete(_) => Write::delete(name),
        }
    }
}

fn key_named(name: &str) -> Option<Key> {
    Some(Digest(u128::from_str_radix(name, 16).ok()?.to_be_bytes())).filter(|key| key.to_string() == name)
}

fn slot(key: &Key) -> usize {
    key.halves().1 as usize % REMEMBERED_WRITES
}

/// A whole value that was copied under another name is as damaged as any.
fn unpack(key: &Key, value: &[u8], with_body: bool) -> Result<Entry, Damage> {
    let entry = Entry::unpack(value, with_body)?;
    if entry.record.key == *key { Ok(entry) } else { Err(Damage::Malformed) }
}

impl Store for RemoteStore {
    fn get(&self, key: &Key, read: Read) -> Result<Option<Entry>, Error> {
        if self.backlog.has(key) { Ok(None) } else { self.read(key, read.body) }
    }

    fn write(&self, changes: &[Change]) -> Result<(), Error> {
        let mut keys = HashSet::new();
        let last_of_each: Vec<_> = changes.iter().rev().filter(|change| keys.insert(change.key())).collect();
        let is_denied = Cell::new(false);
        let outcome = self.breaker.change(|backend| {
            let outcome = backend.write(last_of_each.iter().map(|change| self.pack(change)).collect());
            is_denied.set(matches!(outcome, Err(Failure::Denied(_))));
            self.is_forbidden.store(is_denied.get(), Ordering::Relaxed);
            outcome
        });
        match outcome {
            Ok(()) => self.backlog.settle(&last_of_each),
            Err(_) => self.backlog.keep(&last_of_each, is_denied.get()),
        }
        let mut written = lock(&self.written);
        keys.into_iter().for_each(|key| written[slot(&key)] = key);
        Ok(outcome?)
    }

    fn scan(&self, scan: &Scan<'_>) -> Result<Page, Error> {
        let mut page = self.walk(scan.after.as_deref(), false)?;
        page.listed.retain(|listed| scan.selects(listed));
        Ok(page)
    }

    fn unindexed(&self) -> Option<&dyn Unindexed> {
        Some(self)
    }

    fn tick(&self, counts: &Counts, _idle: bool) -> Result<(), Error> {
        self.catch_up();
        Ok(self.tally.get().add(&self.breaker, counts)?)
    }

    fn counts(&self) -> Result<Counts, Error> {
        Ok(self.breaker.call(|backend| self.tally.get().total(backend))?)
    }

    fn size(&self) -> Result<u64, Error> {
        self.listings().map(|listing| Ok(listing?.iter().map(|(_, size)| size).sum::<u64>())).sum()
    }

    fn compact(&self) -> Result<u64, Error> {
        self.breaker.change(tally::fold)?;
        self.max_size.map_or(Ok(0), |max_size| self.evict(max_size))
    }

    fn lease(&self, key: &Key, owner: u64, time: Duration) -> Result<bool, Error> {
        Ok(self.take_lease(key, owner, time)? != Grant::Refused)
    }

    fn release(&self, key: &Key, owner: u64) -> Result<(), Error> {
        self.set_leases(&[*key], owner, Duration::ZERO)
    }

    fn take_lease(&self, key: &Key, owner: u64, time: Duration) -> Result<Grant, Error> {
        Ok(self.breaker.change(|backend| match backend.atomics() {
            Some(atomics) => atomics.take_lease(key, owner, time),
            None if lock(&self.written)[slot(key)] == *key => Ok(Grant::Next),
            None => Ok(Grant::First),
        })?)
    }

    fn set_leases(&self, keys: &[Key], owner: u64, time: Duration) -> Result<(), Error> {
        let set =
            |backend: &dyn Backend| backend.atomics().map_or(Ok(()), |it| it.set_leases(keys, owner, time));
        Ok(self.breaker.change(set)?)
    }

    fn finish(&self) {
        self.catch_up();
        let _ = self.tally.get().save(&self.breaker);
    }

    fn disconnect(&self) {
        self.breaker.disconnect();
    }
}
