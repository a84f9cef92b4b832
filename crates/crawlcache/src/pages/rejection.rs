//! What goes with a rejected entry: a snapshot's documents and data, or a document's snapshots.
//!
//! A remote store has no index, so each document notes the snapshots that were made from it.

use std::sync::Arc;

use crawlcache_core::{Digest, Key, Layer, Notes, Record};

use super::snapshot::Manifest;
use super::{COUNTERS, Purpose};
use crate::store::{Change, Read};
use crate::writer::Job;
use crate::{Cache, Counts};

/// A note with the keys of a document's snapshots.
const SNAPSHOTS: &str = "snapshots";
/// An app with more routes than this in one document has them looked for.
const MOST_NOTED: usize = 256;

fn noted(record: &Record) -> Vec<Key> {
    let note = record.notes.get(SNAPSHOTS).map_or(&[][..], |note| note);
    note.as_chunks().0.iter().copied().map(Digest).collect()
}

/// Keeps the note when a document is fetched anew.
pub(crate) fn carry_snapshots(earlier: &Record, notes: &mut Notes) {
    if let Some(note) = earlier.notes.get(SNAPSHOTS) {
        notes.set(SNAPSHOTS, note.clone());
    }
}

/// The entries that `record` names, and that go if it is rejected.
pub(crate) fn rejected_with(record: &Record) -> Vec<Key> {
    let Some(manifest) = Manifest::of(record).filter(|_| record.layer == Layer::Page) else {
        return noted(record);
    };
    let sources = manifest.sources.into_iter();
    sources.filter(|it| matches!(it.purpose, Purpose::Document | Purpose::Data)).map(|it| it.key).collect()
}

impl Cache {
    /// Has a document remember a snapshot that was made from it.
    pub(super) fn note_snapshot(&self, document: &Key, snapshot: Key) {
        let Ok(Some(mut entry)) = self.engine.read(document, Read::INSPECT) else { return };
        let mut keys = noted(&entry.record);
        if keys.len() < MOST_NOTED && !keys.contains(&snapshot) {
            keys.push(snapshot);
            entry.record.notes.set(SNAPSHOTS, keys.iter().flat_map(|key| key.0).collect::<Vec<_>>());
            self.engine.submit(Job::ready(Change::Put(Arc::new(entry)), None));
        }
    }

    /// Removes what goes with a rejected entry.
    pub(crate) fn reject_with(&self, record: &Record) {
        let keys = rejected_with(record);
        if record.layer == Layer::Http && (!self.location().is_remote() || keys.len() >= MOST_NOTED) {
            self.reject_snapshots(&record.url);
        }
        keys.into_iter().for_each(|key| self.engine.submit(Job::ready(Change::Delete(key), None)));
    }

    /// Removes a URL's snapshots. A remote store is read whole for that, unless it never had any.
    pub(crate) fn reject_snapshots(&self, url: &str) {
        let has_rendered = |counts: Counts| counts.get(COUNTERS) > 0;
        if !self.location().is_remote()
            || has_rendered(self.counts())
            || self.engine.with_store(|store| store.counts()).is_ok_and(has_rendered)
        {
            for page in self.snapshots_at(url) {
                self.engine.submit(Job::ready(Change::Delete(page.key), None));
            }
        }
    }
}
