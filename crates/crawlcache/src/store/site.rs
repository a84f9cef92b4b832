//! What a store holds, in total and by site.

use std::collections::BTreeMap;
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use crawlcache_core::Layer;

use crate::Counts;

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

/// One layer's entries for one host.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Site {
    /// The kind of entry.
    pub layer: Layer,
    /// The host, with its port unless that is the default.
    pub name: String,
    /// How many entries.
    pub entries: u64,
    /// The size of their decoded bodies.
    pub size: u64,
    /// How many were last sent or confirmed in each hour since 1970.
    pub hours: BTreeMap<i64, u64>,
}

impl Site {
    /// Each age, to the hour, with the number of entries that have it.
    pub fn ages(&self, now: SystemTime) -> impl Iterator<Item = (Duration, u64)> {
        let age =
            move |hour| u64::try_from(hour_of(now).saturating_sub(hour)).unwrap_or(0).saturating_mul(3600);
        self.hours.iter().map(move |(hour, entries)| (Duration::from_secs(age(*hour)), *entries))
    }
}

pub(super) fn hour_of(time: SystemTime) -> i64 {
    (time.duration_since(UNIX_EPOCH).unwrap_or_default().as_secs() / 3600) as i64
}

/// Sites being added up.
#[derive(Default)]
pub(super) struct Sites(BTreeMap<(Layer, String), Site>);

impl Sites {
    pub(super) fn add(&mut self, layer: Layer, name: String, hour: i64, entries: u64, size: u64) {
        let site = self.0.entry((layer, name)).or_default();
        site.entries += entries;
        site.size += size;
        *site.hours.entry(hour).or_default() += entries;
    }

    pub(super) fn finish(self) -> Vec<Site> {
        self.0.into_iter().map(|((layer, name), site)| Site { layer, name, ..site }).collect()
    }
}
