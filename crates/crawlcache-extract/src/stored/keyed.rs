//! Selector sets under keys of the caller's own, as Silkweb keeps them.

use std::collections::BTreeMap;
use std::time::Duration;

use crawlcache::store::{Change, Read};
use crawlcache::{Cache, Error};
use crawlcache_core::{Address, Damage, Record, Ttl};

use super::manage::selector_records;
use super::site_sets::{address, put};

const METHOD: &str = "SELECT";

/// Each field's fallbacks. They are stored as given, since the caller's engine is the one to run them.
pub type KeyedSet = BTreeMap<String, Vec<String>>;

/// Sets by domain and key, both of which are opaque.
#[derive(Debug, Clone)]
pub struct KeyedSets(pub Cache);

fn address_of(domain: &str, key: &str) -> Address {
    address(METHOD, &domain.to_lowercase(), &[("domain", domain), ("key", key)])
}

impl KeyedSets {
    /// The set, unless it is older than `ttl`. A fault of the store is a miss.
    pub fn get(&self, domain: &str, key: &str, ttl: Option<Duration>) -> Option<KeyedSet> {
        let entries = self.0.entries();
        let read = || -> Result<_, Error> {
            let entry = entries.read(&address_of(domain, key).key, Read::SERVE)?;
            let entry = entry.filter(|entry| {
                ttl.is_none_or(|ttl| Ttl::For(ttl).lasts(entry.record.checked_at, entries.now()))
            });
            Ok(entry
                .map(|entry| serde_json::from_slice(&entry.body).map_err(|_| Damage::Malformed))
                .transpose()?)
        };
        read()
            .inspect_err(|error| self.0.monitor().read_failed(error, "selectors have to be made again"))
            .ok()?
    }

    /// Adds or replaces a set.
    pub fn set(&self, domain: &str, key: &str, set: &KeyedSet) {
        self.submit(put(&address_of(domain, key), set, self.0.entries().now()));
    }

    /// Removes a set.
    pub fn remove(&self, domain: &str, key: &str) {
        self.submit(Change::Delete(address_of(domain, key).key));
    }

    /// Removes the sets of one domain, or of all.
    pub fn clear(&self, domain: Option<&str>) -> Result<u64, Error> {
        let is_kept = |record: &Record| domain.is_some_and(|domain| record.parts[0].value != domain);
        let records =
            selector_records(&self.0, METHOD, None).filter(|record| !record.as_ref().is_ok_and(is_kept));
        self.0.entries().delete(records.map(|record| Ok(record?.key)))
    }

    /// The domain of each set.
    pub fn domains(&self) -> Result<Vec<String>, Error> {
        selector_records(&self.0, METHOD, None).map(|record| Ok(record?.parts.swap_remove(0).value)).collect()
    }

    fn submit(&self, change: Change) {
        if self.0.entries().is_writable() {
            self.0.entries().queue(change);
            self.0.flush();
        }
    }
}
