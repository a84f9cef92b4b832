//! Entries by key and by URL, below any policy. The crawler's history, selector sets, and import and
//! export are built on this.

mod listing;
mod search;

use std::time::{Duration, SystemTime};

use crawlcache_core::secrets::MASK;
use crawlcache_core::{Entry, Headers, Key, Keyer, Record};
use url::Url;

pub use self::search::{Search, Stretch};
use crate::engine::flights::Flight;
use crate::engine::writer::Job;
use crate::store::{Change, Read, Store};
use crate::{Cache, Error};

const LEASE_POLL: Duration = Duration::from_millis(10);

/// Reads and writes a cache's entries, of any [`Layer`](crate::Layer). Unlike requests, reads report
/// their errors.
#[derive(Debug, Clone, Copy)]
pub struct Entries<'a> {
    cache: &'a Cache,
}

/// The sole right to change one key, across threads and processes, until it is dropped.
pub struct Lease {
    _flight: Flight,
}

impl Cache {
    /// Its entries.
    pub fn entries(&self) -> Entries<'_> {
        Entries { cache: self }
    }
}

impl<'a> Entries<'a> {
    /// The time by which entries are stamped and judged.
    pub fn now(&self) -> SystemTime {
        self.cache.engine.now()
    }

    /// When the cache was opened. Refresh mode fetches again what is older.
    pub fn opened_at(&self) -> SystemTime {
        self.cache.engine.opened_at
    }

    /// What makes the keys of requests.
    pub fn keyer(self) -> &'a Keyer {
        &self.cache.engine.keyer
    }

    /// A reply's headers as listings show them: without `Set-Cookie`, and with secrets masked in
    /// the URL of a redirect.
    pub fn listed_headers(&self, record: &Record) -> Headers {
        let mut headers = record.head.headers.clone();
        headers.remove("set-cookie");
        let target = Url::parse(&record.url).ok().and_then(|url| record.head.redirect_target(&url));
        if let Some(masked) =
            target.map(|target| self.cache.stored_url(&target)).filter(|url| url.contains(MASK))
        {
            headers.set("location", masked);
        }
        headers
    }

    /// The entry with this key.
    pub fn get(&self, key: &Key) -> Result<Option<Entry>, Error> {
        self.cache.engine.read(key, Read::INSPECT)
    }

    /// The earlier versions of an entry, newest first. Only a folder keeps them.
    pub fn history(&self, key: &Key) -> Result<Vec<Entry>, Error> {
        self.cache.flush();
        self.cache.engine.with_store(|store| store.history(key))
    }

    /// [`Self::get`], with or without the body, and perhaps as a use that puts off eviction.
    pub fn read(&self, key: &Key, read: Read) -> Result<Option<Entry>, Error> {
        self.cache.engine.read(key, read)
    }

    /// What the writes that are not yet committed make of `key`; `None` if there are none.
    pub fn queued(&self, key: &Key) -> Option<Option<Entry>> {
        self.cache.engine.queue().pending(key)
    }

    /// False if the cache is off or offline.
    pub fn is_writable(&self) -> bool {
        self.cache.engine.is_recording()
    }

    /// Queues a write, if the cache [is writable](Self::is_writable). A failure is a warning.
    pub fn queue(&self, change: Change) {
        if self.is_writable() {
            self.cache.engine.submit(Job::ready(change, None));
        }
    }

    /// Removes entries at once, past the queue. Returns how many keys there were.
    pub fn delete(&self, mut keys: impl Iterator<Item = Result<Key, Error>>) -> Result<u64, Error> {
        const BATCH: usize = 2000;
        let mut deleted = 0;
        loop {
            let batch: Vec<Change> =
                keys.by_ref().take(BATCH).map(|key| key.map(Change::Delete)).collect::<Result<_, _>>()?;
            if batch.is_empty() {
                return Ok(deleted);
            }
            self.cache.engine.with_store(|store| store.write(&batch))?;
            deleted += batch.len() as u64;
        }
    }

    /// Waits until nobody else has the lease on `key`, and takes it.
    pub fn lease(&self, key: Key) -> Lease {
        self.cache.engine.keep_ticking();
        loop {
            match Flight::start(&self.cache.engine, key, false) {
                Ok(_flight) => return Lease { _flight },
                Err(_) => std::thread::sleep(LEASE_POLL),
            }
        }
    }

    /// Calls the store itself, past the queue. `work` must not wait for the queue, as `flush` does.
    pub fn with_store<T>(&self, work: impl FnOnce(&dyn Store) -> Result<T, Error>) -> Result<T, Error> {
        self.cache.engine.with_store(work)
    }
}
