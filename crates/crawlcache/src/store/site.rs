//! The totals of one site.

use std::collections::BTreeMap;
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use crawlcache_core::Layer;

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
