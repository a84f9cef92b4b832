//! Compressed entries in this process's memory.

use std::collections::{BTreeMap, HashMap};
use std::ops::Bound;
use std::sync::{Arc, Mutex};

use crawlcache_core::codec::Effort;
use crawlcache_core::{Entry, Key, Layer};

use super::{Change, Damaged, Page, Read, Scan, Store};
use crate::{Counts, Error, Settings, lock};

const PAGE_LENGTH: usize = 500;
/// What the three maps hold for one entry, besides its value and URL.
const SLOT_OVERHEAD: u64 = 200;

pub(super) struct MemoryStore {
    effort: Effort,
    max_size: u64,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    slots: HashMap<Key, Slot>,
    by_url: BTreeMap<(Layer, String), Key>,
    by_use: BTreeMap<u64, Key>,
    uses: u64,
    size: u64,
    counts: Counts,
}

struct Slot {
    packed: Arc<[u8]>,
    /// The layer, and the URL followed by the key.
    place: (Layer, String),
    /// When it was last used, by the count of uses.
    rank: u64,
}

impl Slot {
    fn size(&self) -> u64 {
        (self.packed.len() + 2 * self.place.1.len()) as u64 + SLOT_OVERHEAD
    }
}

impl State {
    fn remove(&mut self, key: &Key) {
        if let Some(slot) = self.slots.remove(key) {
            self.by_url.remove(&slot.place);
            self.by_use.remove(&slot.rank);
            self.size -= slot.size();
        }
    }

    fn mark_used(&mut self, key: &Key) {
        if let Some(slot) = self.slots.get_mut(key) {
            self.by_use.remove(&slot.rank);
            self.uses += 1;
            slot.rank = self.uses;
            self.by_use.insert(slot.rank, *key);
        }
    }
}

impl MemoryStore {
    pub(super) fn new(settings: &Settings) -> Self {
        Self {
            effort: settings.effort,
            max_size: settings.max_size.unwrap_or(u64::MAX),
            state: Mutex::default(),
        }
    }

    fn put(&self, entry: &Entry) {
        let record = &entry.record;
        let place = (record.layer, format!("{}\0{}", record.url, record.key));
        let slot = Slot { packed: entry.pack(self.effort).into(), place, rank: 0 };
        let mut state = lock(&self.state);
        state.remove(&record.key);
        if slot.size() > self.max_size / 2 {
            return;
        }
        state.size += slot.size();
        state.by_url.insert(slot.place.clone(), record.key);
        state.slots.insert(record.key, slot);
        state.mark_used(&record.key);
        while state.size > self.max_size
            && let Some((_, oldest)) = state.by_use.pop_first()
        {
            state.remove(&oldest);
        }
    }
}

impl Store for MemoryStore {
    fn get(&self, key: &Key, read: Read) -> Result<Option<Entry>, Error> {
        let mut state = lock(&self.state);
        if read.is_use && self.max_size != u64::MAX {
            state.mark_used(key);
        }
        let packed = state.slots.get(key).map(|slot| Arc::clone(&slot.packed));
        drop(state);
        Ok(packed.map(|packed| Entry::unpack(&packed, read.body)).transpose()?)
    }

    fn write(&self, changes: &[Change]) -> Result<(), Error> {
        for change in changes {
            match change {
                Change::Put(entry) => self.put(entry),
                Change::Delete(key) => lock(&self.state).remove(key),
            }
        }
        Ok(())
    }

    fn scan(&self, scan: &Scan<'_>) -> Result<Page, Error> {
        let state = lock(&self.state);
        let start = (scan.layer, scan.after.clone().unwrap_or_else(|| scan.prefix.to_owned()));
        let places: Vec<_> = (state.by_url.range((Bound::Excluded(start), Bound::Unbounded)))
            .take_while(|((layer, place), _)| *layer == scan.layer && place.starts_with(scan.prefix))
            .take(PAGE_LENGTH)
            .collect();
        let read = |key: &Key| match Entry::unpack(&state.slots[key].packed, false) {
            Ok(entry) => Ok(entry.record),
            Err(damage) => Err(Damaged { key: *key, url: String::new(), damage }),
        };
        Ok(Page {
            next: places.get(PAGE_LENGTH - 1).map(|((_, place), _)| place.clone()),
            listed: places.into_iter().map(|(_, key)| read(key)).collect(),
        })
    }

    fn tick(&self, counts: &Counts, _idle: bool) -> Result<(), Error> {
        lock(&self.state).counts.add(counts);
        Ok(())
    }

    fn counts(&self) -> Result<Counts, Error> {
        Ok(lock(&self.state).counts.clone())
    }

    fn size(&self) -> Result<u64, Error> {
        Ok(lock(&self.state).size)
    }

    fn compact(&self) -> Result<u64, Error> {
        lock(&self.state).slots.shrink_to_fit();
        Ok(0)
    }
}
