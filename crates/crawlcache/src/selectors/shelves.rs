//! Shelves kept compiled in memory, in step with the store.

use std::collections::HashMap;
use std::sync::atomic::AtomicU64;
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use crawlcache_core::{Address, Digest, Key};

use super::shelf::{MOST_SETS, Shelf};
use crate::engine::Engine;
use crate::flights::Flight;
use crate::fork::PerProcess;
use crate::store::{Change, Read};
use crate::writer::Job;
use crate::{Error, lock};

/// How long a remote store is taken not to have changed. A local one is asked for every page.
const REMOTE_TRUST: Duration = Duration::from_secs(1);
const MOST_SHELVES: usize = 2000;
const POLL: Duration = Duration::from_millis(10);

#[derive(Default)]
pub(super) struct Loaded {
    pub(super) shelf: Shelf,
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
pub(super) struct Shelves(PerProcess<Mutex<HashMap<Key, Slot>>>);

impl Shelves {
    fn slot(&self, key: &Key) -> Option<Slot> {
        lock(self.0.get()).get(key).cloned()
    }

    fn keep(&self, key: Key, slot: Slot) {
        let mut slots = lock(self.0.get());
        if slots.len() >= MOST_SHELVES {
            // What is in the store can be read again.
            slots.retain(|_, slot| slot.stored.is_none() && !slot.loaded.shelf.sets.is_empty());
        }
        slots.insert(key, slot);
    }

    /// The shelf, as the store had it a moment ago.
    pub(super) fn recent(&self, engine: &Engine, key: &Key) -> Arc<Loaded> {
        let is_remote = engine.location.is_remote();
        let is_recent = |slot: &Slot| is_remote && slot.read_at.is_some_and(|at| at.elapsed() < REMOTE_TRUST);
        self.slot(key).filter(is_recent).map_or_else(|| self.current(engine, key), |slot| slot.loaded)
    }

    /// The shelf as the store has it now, or as it was last seen if the store fails.
    pub(super) fn current(&self, engine: &Engine, key: &Key) -> Arc<Loaded> {
        let known = self.slot(key).unwrap_or_else(|| Slot {
            loaded: Arc::default(),
            stored: None,
            written: None,
            read_at: None,
        });
        let read = || -> Result<_, Error> {
            let stored =
                engine.read(key, Read { body: false, is_use: true })?.map(|entry| entry.record.body_digest);
            if stored == known.stored || (stored.is_some() && stored == known.written) {
                return Ok((Arc::clone(&known.loaded), stored));
            }
            let entry = engine.read(key, Read::SERVE)?;
            let shelf = entry.as_ref().map(Shelf::decode).transpose()?.unwrap_or_default();
            Ok((Arc::new(Loaded { shelf, ..Loaded::default() }), entry.map(|entry| entry.record.body_digest)))
        };
        let read =
            read().inspect_err(|error| engine.fault("read", error, "selectors may have to be learned again"));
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

    /// Replaces a shelf that was read under `turn`.
    pub(super) fn save(&self, engine: &Arc<Engine>, address: &Address, mut shelf: Shelf, turn: Flight) {
        if let Some(dropped) = shelf.make_room() {
            let (site, id) = (&address.url, dropped.id);
            engine.warn(|| {
                format!(
                    "{site} has {MOST_SETS} selector sets for this schema, so the oldest, {id}, is dropped"
                )
            });
        }
        let change = shelf.to_change(address, engine.now());
        let written = if let Change::Put(entry) = &change { Some(entry.record.body_digest) } else { None };
        let (stored, read_at) =
            self.slot(&address.key).map_or((None, None), |slot| (slot.stored, slot.read_at));
        self.keep(
            address.key,
            Slot { loaded: Arc::new(Loaded { shelf, ..Loaded::default() }), stored, written, read_at },
        );
        // Writing over an entry that could not be read would lose its sets.
        if engine.is_recording() && read_at.is_some() {
            engine.submit(Job::ready(change, None));
            engine.process().queue.flush();
            self.current(engine, &address.key);
        }
        drop(turn);
    }
}

/// Waits until nobody else, in any process, is changing the shelf.
pub(super) fn take_turn(engine: &Arc<Engine>, key: Key) -> Flight {
    engine.keep_ticking();
    loop {
        match Flight::start(engine, key) {
            Ok(turn) => return turn,
            Err(_) => std::thread::sleep(POLL),
        }
    }
}
