//! The cache that is imported into, as the store of the importer's own engine.

use std::sync::{Arc, Mutex};
use std::time::SystemTime;

use crawlcache::store::{Change, Page, Read, Scan, Store};
use crawlcache::{Cache, Counts, Error, lock};
use crawlcache_core::{Entry, Key};

/// Requests shrug off a write that fails, but an import has to tell. Nor is it to count as traffic.
#[derive(Clone)]
pub(crate) struct Target {
    cache: Cache,
    began_at: SystemTime,
    failure: Arc<Mutex<Option<Error>>>,
}

impl Target {
    pub(crate) fn new(cache: &Cache) -> Self {
        Self { cache: cache.clone(), began_at: cache.entries().now(), failure: Arc::default() }
    }

    /// The first failure since the last call, if there was one.
    pub(crate) fn check(&self) -> Result<(), Error> {
        lock(&self.failure).take().map_or(Ok(()), Err)
    }

    /// Whether a crawl stored a newer reply while ours was in the queue. On a remote store that would
    /// take a round trip for each entry.
    fn is_overtaken(&self, change: &Change) -> bool {
        let Change::Put(ours) = change else { return false };
        let is_newer = |theirs: Entry| theirs.record.checked_at > self.began_at.max(ours.record.checked_at);
        !self.cache.location().is_remote()
            && self.get(&change.key(), Read::INSPECT_RECORD).ok().flatten().is_some_and(is_newer)
    }
}

impl Store for Target {
    fn get(&self, key: &Key, read: Read) -> Result<Option<Entry>, Error> {
        self.cache.entries().read(key, Read { is_use: false, ..read })
    }

    fn write(&self, changes: &[Change]) -> Result<(), Error> {
        let changes: Vec<Change> =
            changes.iter().filter(|change| !self.is_overtaken(change)).cloned().collect();
        if let Err(error) = self.cache.entries().with_store(|store| store.write(&changes)) {
            lock(&self.failure).get_or_insert(error);
        }
        Ok(())
    }

    fn scan(&self, scan: &Scan<'_>) -> Result<Page, Error> {
        self.cache.entries().with_store(|store| store.scan(scan))
    }

    fn tick(&self, _: &Counts, idle: bool) -> Result<(), Error> {
        self.cache.entries().with_store(|store| store.tick(&Counts::default(), idle))
    }

    fn counts(&self) -> Result<Counts, Error> {
        Ok(Counts::default())
    }

    fn size(&self) -> Result<u64, Error> {
        self.cache.entries().with_store(|store| store.size())
    }

    fn compact(&self) -> Result<u64, Error> {
        self.cache.entries().with_store(|store| store.compact())
    }
}
