//! Each site's sets, kept compiled in memory and in step with the store.

use std::collections::HashMap;
use std::sync::atomic::AtomicU64;
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use crawlcache::store::{Change, Read};
use crawlcache::{Cache, Error, Lease, PerProcess, lock};
use crawlcache_core::{Address, Digest, Key};

use super::site_sets::{MOST_SETS, SiteSets};

/// How long a remote store is taken not to have changed. A local one is asked for every page.
const REMOTE_TRUST: Duration = Duration::from_secs(1);
const MOST_SITES: usize = 2000;

#[derive(Default)]
pub(super) struct Loaded {
    pub(super) site_sets: SiteSets,
    /// How many doubtful pages it has answered.
    pub(super) doubts: AtomicU64,
}

#[derive(Clone)]
struct Slot {
    loaded: Arc<Loaded>,
    /// The stored entry when it was last read. While that stays, so does what is in memory, which
    /// is newer if the store could not be written.
    stored: Option<Digest>,
    /// What was last written from memory, and so need not be decoded when it is read back.
    written: Option<Digest>,
    /// None if that read failed.
    read_at: Option<Instant>,
}

#[derive(Default)]
pub(super) struct SetCache(PerProcess<Mutex<HashMap<Key, Slot>>>);

impl SetCache {
    fn slot(&self, key: &Key) -> Option<Slot> {
        lock(self.0.get()).get(key).cloned()
    }

    fn keep(&self, key: Key, slot: Slot) {
        let mut slots = lock(self.0.get());
        if slots.len() >= MOST_SITES {
            // What is in the store can be read again.
            slots.retain(|_, slot| slot.stored.is_none() && !slot.loaded.site_sets.sets.is_empty());
        }
        slots.insert(key, slot);
    }

    /// A site's sets, as the store had them a moment ago.
    pub(super) fn recent(&self, cache: &Cache, key: &Key) -> Arc<Loaded> {
        let is_remote = cache.location().is_remote();
        let is_recent = |slot: &Slot| is_remote && slot.read_at.is_some_and(|at| at.elapsed() < REMOTE_TRUST);
        self.slot(key).filter(is_recent).map_or_else(|| self.current(cache, key), |slot| slot.loaded)
    }

    /// A site's sets as the store has them now, or as they were last seen if the store fails.
    pub(super) fn current(&self, cache: &Cache, key: &Key) -> Arc<Loaded> {
        let known = self.slot(key).unwrap_or_else(|| Slot {
            loaded: Arc::default(),
            stored: None,
            written: None,
            read_at: None,
        });
        let read = || -> Result<_, Error> {
            let stored = cache
                .entries()
                .read(key, Read { body: false, is_use: true })?
                .map(|entry| entry.record.body_digest);
            if stored == known.stored || (stored.is_some() && stored == known.written) {
                return Ok((Arc::clone(&known.loaded), stored));
            }
            let entry = cache.entries().read(key, Read::SERVE)?;
            let site_sets = entry.as_ref().map(SiteSets::decode).transpose()?.unwrap_or_default();
            Ok((
                Arc::new(Loaded { site_sets, ..Loaded::default() }),
                entry.map(|entry| entry.record.body_digest),
            ))
        };
        let read = read().inspect_err(|error| {
            cache.monitor().read_failed(error, "selectors may have to be learned again")
        });
        let slot = match read {
            Ok((loaded, stored)) => Slot { loaded, stored, written: None, read_at: Some(Instant::now()) },
            Err(Error::Unavailable(_)) => Slot { read_at: None, ..known.clone() },
            Err(_) => Slot { read_at: Some(Instant::now()), ..known.clone() },
        };
        let mut slots = lock(self.0.get());
        match slots.get_mut(key) {
            // Another thread saved or read a newer one meanwhile.
            Some(newer) if !Arc::ptr_eq(&newer.loaded, &known.loaded) => return Arc::clone(&newer.loaded),
            Some(same) => *same = slot.clone(),
            None => {
                drop(slots);
                self.keep(*key, slot.clone());
            }
        }
        slot.loaded
    }

    /// Replaces sets that were read under `lease`.
    pub(super) fn save(&self, cache: &Cache, address: &Address, mut site_sets: SiteSets, lease: Lease) {
        if let Some(dropped) = site_sets.make_room() {
            let (site, id) = (&address.url, dropped.id);
            cache.monitor().warn(|| {
                format!(
                    "{site} has {MOST_SETS} selector sets for this schema, so the oldest, {id}, is dropped"
                )
            });
        }
        let change = site_sets.to_change(address, cache.entries().now());
        let written = if let Change::Put(entry) = &change { Some(entry.record.body_digest) } else { None };
        let (stored, read_at) =
            self.slot(&address.key).map_or((None, None), |slot| (slot.stored, slot.read_at));
        self.keep(
            address.key,
            Slot { loaded: Arc::new(Loaded { site_sets, ..Loaded::default() }), stored, written, read_at },
        );
        // Writing over an entry that could not be read would lose its sets.
        if cache.entries().is_writable() && read_at.is_some() {
            cache.entries().queue(change);
            cache.flush();
            self.current(cache, &address.key);
        }
        drop(lease);
    }
}
