//! The writes that an outage must not lose.
//!
//! A reply that is not stored costs a download. But without its claim a login's cookie would be
//! replayed to others, and without its delete a rejected page would be served again.

use std::collections::HashMap;
use std::sync::Mutex;

use crawlcache_core::{Entry, Key, Layer};

use crate::lock;
use crate::store::Change;

const LONGEST: usize = 10_000;

#[derive(Default)]
pub(super) struct Backlog(Mutex<HashMap<Key, Change>>);

impl Backlog {
    /// What it makes of `key`; `None` if it leaves that as the store has it.
    pub(super) fn get(&self, key: &Key) -> Option<Option<Entry>> {
        lock(&self.0).get(key).map(|change| match change {
            Change::Put(entry) => Some(Entry::clone(entry)),
            Change::Delete(_) => None,
        })
    }

    pub(super) fn changes(&self) -> Vec<Change> {
        lock(&self.0).values().cloned().collect()
    }

    pub(super) fn keep(&self, failed: &[&Change]) {
        let mut backlog = lock(&self.0);
        for &change in failed {
            let matters = !matches!(change, Change::Put(entry) if entry.record.layer != Layer::Claim);
            if matters && backlog.len() < LONGEST {
                backlog.insert(change.key(), change.clone());
            }
        }
    }

    pub(super) fn settle(&self, done: &[&Change]) {
        let mut backlog = lock(&self.0);
        done.iter().for_each(|change| drop(backlog.remove(&change.key())));
    }
}
