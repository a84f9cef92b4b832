//! Looking at what is stored, and cleaning it up. Unlike requests, these report their errors.

mod explain;
mod listing;
mod remove;
mod search;
mod upkeep;

use crawlcache_core::secrets::MASK;
use crawlcache_core::{Entry, Headers, Key, Layer, Record};
use url::Url;

pub use self::explain::{Difference, Explanation};
pub use self::search::{Search, Stretch};
pub use self::upkeep::{Collected, Verification};
use crate::store::{Read, Site};
use crate::{Cache, Counts, Error};

/// What a cache holds, and what it has saved.
#[derive(Debug, Clone, Default)]
pub struct Stats {
    /// Entries and their decoded size, by layer and site.
    pub sites: Vec<Site>,
    /// The bytes that the cache takes.
    pub stored_size: u64,
    /// The counters of every run so far.
    pub counts: Counts,
}

impl Stats {
    /// How many entries a layer has, and the size of their decoded bodies.
    pub fn total(&self, layer: Layer) -> (u64, u64) {
        let sites = self.sites.iter().filter(|site| site.layer == layer);
        sites.fold((0, 0), |(entries, size), site| (entries + site.entries, size + site.size))
    }
}

impl Cache {
    /// A URL as it is stored and shown: normalised, with secrets masked.
    pub fn stored_url(&self, url: &Url) -> String {
        self.engine.keyer.stored_url(url)
    }

    /// A reply's headers as listings show them: without `Set-Cookie`, and with secrets masked in
    /// the URL of a redirect.
    pub fn listed_headers(&self, record: &Record) -> Headers {
        let mut headers = record.head.headers.clone();
        headers.remove("set-cookie");
        let target = Url::parse(&record.url).ok().and_then(|url| record.head.redirect_target(&url));
        if let Some(masked) = target.map(|target| self.stored_url(&target)).filter(|url| url.contains(MASK)) {
            headers.set("location", masked);
        }
        headers
    }

    /// The entry with this key.
    pub fn entry(&self, key: &Key) -> Result<Option<Entry>, Error> {
        self.engine.read(key, Read::INSPECT)
    }

    /// The earlier versions of an entry, newest first. Only a folder keeps them.
    pub fn history(&self, key: &Key) -> Result<Vec<Entry>, Error> {
        self.flush();
        self.engine.with_store(|store| store.history(key))
    }

    /// What the cache holds and has saved.
    pub fn stats(&self) -> Result<Stats, Error> {
        self.flush();
        self.engine.tick(false);
        self.engine.with_store(|store| store.stats())
    }
}
