//! What the cache did, and what that saved.

use std::collections::BTreeMap;
use std::sync::Mutex;
use std::time::Duration;

use crate::lock;

/// Counters by name.
///
/// A name is a group and a detail, such as `hit/fresh`, `miss/expired` or `refused/challenge`.
/// The groups are the [`Outcome`](crate::Outcome)s, `stored`, `refused`, `fault`, `lost` and `saved`.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Counts(pub BTreeMap<String, u64>);

impl Counts {
    /// One counter, or the sum of a group.
    pub fn get(&self, name: &str) -> u64 {
        let belongs =
            |each: &str| each.strip_prefix(name).is_some_and(|rest| rest.is_empty() || rest.starts_with('/'));
        self.0.iter().filter(|(each, _)| belongs(each)).map(|(_, count)| count).sum()
    }

    /// The download bytes that hits and revalidations saved.
    pub fn bytes_saved(&self) -> u64 {
        self.get("saved/bytes")
    }

    /// The request time that hits and revalidations saved.
    pub fn time_saved(&self) -> Duration {
        Duration::from_micros(self.get("saved/microseconds"))
    }

    /// Adds another set of counters to this one.
    pub fn add(&mut self, other: &Counts) {
        for (name, count) in &other.0 {
            *self.0.entry(name.clone()).or_default() += count;
        }
    }
}

#[derive(Default)]
pub(crate) struct Counters(Mutex<Vec<Counter>>);

struct Counter {
    name: (&'static str, &'static str),
    count: u64,
    saved: u64,
}

impl Counter {
    fn with(&self, count: u64) -> (String, u64) {
        (format!("{}/{}", self.name.0, self.name.1), count)
    }
}

impl Counters {
    pub(crate) fn add(&self, group: &'static str, detail: &'static str, count: u64) {
        let mut counters = lock(&self.0);
        match counters.iter_mut().find(|each| each.name == (group, detail)) {
            Some(counter) => counter.count += count,
            None => counters.push(Counter { name: (group, detail), count, saved: 0 }),
        }
    }

    pub(crate) fn snapshot(&self) -> Counts {
        Counts(lock(&self.0).iter().map(|counter| counter.with(counter.count)).collect())
    }

    /// What was counted since the last call.
    pub(crate) fn take_unsaved(&self) -> Counts {
        let mut counters = lock(&self.0);
        let changed = counters.iter_mut().filter(|counter| counter.count > counter.saved);
        let take = |counter: &mut Counter| {
            let saved = std::mem::replace(&mut counter.saved, counter.count);
            counter.with(counter.count - saved)
        };
        Counts(changed.map(take).collect())
    }
}
