//! What goes with a rejected entry: a snapshot's documents and data, or the snapshots of one of those.
//!
//! No store has an index of sources, so each of them notes the snapshots that were made from it.

use std::sync::Arc;

use crawlcache_core::{Digest, Key, Layer, Media, Notes, Record};

use super::recording::Source;
use super::snapshot::Manifest;
use super::{COUNTERS, Purpose};
use crate::http::names_sender;
use crate::store::{Change, Read};
use crate::writer::Job;
use crate::{Cache, Counts};

/// A note with the keys of a reply's snapshots.
const SNAPSHOTS: &str = "snapshots";
/// A reply that more pages than this were made from has them looked for.
const MOST_NOTED: usize = 256;

fn noted(record: &Record) -> Vec<Key> {
    let note = record.notes.get(SNAPSHOTS).map_or(&[][..], |note| note);
    note.as_chunks().0.iter().copied().map(Digest).collect()
}

/// Keeps the note when a reply is fetched anew.
pub(crate) fn carry_snapshots(earlier: &Record, notes: &mut Notes) {
    if let Some(note) = earlier.notes.get(SNAPSHOTS) {
        notes.set(SNAPSHOTS, note.clone());
    }
}

fn content_of(sources: &[Source]) -> impl Iterator<Item = Key> {
    sources.iter().filter(|it| matches!(it.purpose, Purpose::Document | Purpose::Data)).map(|it| it.key)
}

/// The entries that `record` names, and that go if it is rejected.
pub(crate) fn rejected_with(record: &Record) -> Vec<Key> {
    match Manifest::of(record).filter(|_| record.layer == Layer::Page) {
        Some(manifest) => content_of(&manifest.sources).collect(),
        None => noted(record),
    }
}

impl Cache {
    /// Has a snapshot's documents and data remember it.
    pub(super) fn note_snapshot(&self, sources: &[Source], snapshot: Key) {
        for source in content_of(sources) {
            let Ok(Some(mut entry)) = self.engine.read(&source, Read::INSPECT) else { continue };
            let mut keys = noted(&entry.record);
            if keys.len() < MOST_NOTED && !keys.contains(&snapshot) {
                keys.push(snapshot);
                entry.record.notes.set(SNAPSHOTS, keys.iter().flat_map(|key| key.0).collect::<Vec<_>>());
                self.engine.submit(Job::ready(Change::Put(Arc::new(entry)), None));
            }
        }
    }

    /// Removes what goes with a rejected entry.
    pub(crate) fn reject_with(&self, record: &Record) {
        let keys = rejected_with(record);
        if record.layer == Layer::Http {
            let is_local = !self.location().is_remote();
            if is_local {
                self.reject_snapshots(&record.url);
            }
            // 0.1.0 noted no snapshots, and no sender.
            let is_old_data = !names_sender(record) && record.head.media_type().media() == Media::Json;
            if keys.len() >= MOST_NOTED || (is_local && is_old_data) {
                self.flush();
                if let Err(error) = self.remove_pages_made_from(&record.key) {
                    self.engine.fault("write", &error, "snapshots of a rejected reply may be left");
                }
            }
        }
        keys.into_iter().for_each(|key| self.engine.submit(Job::ready(Change::Delete(key), None)));
    }

    /// Removes a URL's snapshots.
    pub(crate) fn reject_snapshots(&self, url: &str) {
        for page in if self.may_have_snapshots() { self.snapshots_at(url) } else { Vec::new() } {
            self.engine.submit(Job::ready(Change::Delete(page.key), None));
        }
    }

    /// Rejects the replies that pages got from a URL, with headers that only their scripts know. Returns
    /// whether there were any.
    pub(crate) fn reject_data(&self, url: &str) -> bool {
        let listed = self.may_have_snapshots().then(|| self.list_exactly(Layer::Http, vec![url.to_owned()]));
        let replies = listed.into_iter().flatten().flatten().flatten();
        let used: Vec<_> = replies.filter(|it| it.url == url && it.notes.get(SNAPSHOTS).is_some()).collect();
        used.iter().filter(|reply| self.reject_entry(reply.key, url)).count() > 0
    }

    /// A remote store is read whole to look for a URL, which is needless if it never had a snapshot.
    fn may_have_snapshots(&self) -> bool {
        let has_rendered = |counts: Counts| counts.get(COUNTERS) > 0;
        !self.location().is_remote()
            || has_rendered(self.counts())
            || self.engine.with_store(|store| store.counts()).is_ok_and(has_rendered)
    }
}
