//! What goes with a rejected entry: a snapshot's documents and data, or the snapshots of one of those.

use std::sync::Arc;

use crawlcache_core::snapshot::{Dependency, content_of, note_snapshots, rejected_with, snapshots_of};
use crawlcache_core::{Key, Layer, Media, Record};

use super::{COUNTERS, Pages};
use crate::Counts;
use crate::engine::writer::Job;
use crate::http::names_sender;
use crate::store::{Change, Read};

/// A reply notes at most this many snapshots. Past that, rejecting it scans for them.
const MOST_NOTED: usize = 256;

impl Pages<'_> {
    /// Has a snapshot's documents and data remember it.
    pub(super) fn note_snapshot(&self, dependencies: &[Dependency], snapshot: Key) {
        for dependency in content_of(dependencies) {
            let Ok(Some(mut entry)) = self.cache.engine.read(&dependency, Read::INSPECT) else { continue };
            let mut keys = snapshots_of(&entry.record).unwrap_or_default();
            if keys.len() < MOST_NOTED && !keys.contains(&snapshot) {
                keys.push(snapshot);
                note_snapshots(&mut entry.record.notes, &keys);
                self.cache.engine.submit(Job::ready(Change::Put(Arc::new(entry)), None));
            }
        }
    }

    /// Removes what goes with a rejected entry.
    pub(crate) fn reject_with(&self, record: &Record) {
        let keys = rejected_with(record);
        if record.layer == Layer::Http {
            let is_local = !self.cache.location().is_remote();
            if is_local {
                self.reject_snapshots(&record.url);
            }
            // 0.1.0 noted no snapshots, and no sender.
            let is_old_data = !names_sender(record) && record.head.media_type().media() == Media::Json;
            if keys.len() >= MOST_NOTED || (is_local && is_old_data) {
                self.cache.flush();
                if let Err(error) = self.remove_pages_made_from(&record.key) {
                    self.cache.engine.fault("write", &error, "snapshots of a rejected reply may be left");
                }
            }
        }
        keys.into_iter().for_each(|key| self.cache.engine.submit(Job::ready(Change::Delete(key), None)));
    }

    /// Removes a URL's snapshots.
    pub(crate) fn reject_snapshots(&self, url: &str) {
        for page in if self.may_have_snapshots() { self.snapshots_at(url) } else { Vec::new() } {
            self.cache.engine.submit(Job::ready(Change::Delete(page.key), None));
        }
    }

    /// Rejects the replies that pages got from a URL, with headers that only their scripts know. Returns
    /// whether there were any.
    pub(crate) fn reject_data(&self, url: &str) -> bool {
        let listed = self
            .may_have_snapshots()
            .then(|| self.cache.entries().list_exactly(Layer::Http, vec![url.to_owned()]));
        let replies = listed.into_iter().flatten().flatten().flatten();
        let used: Vec<_> = replies.filter(|it| it.url == url && snapshots_of(it).is_some()).collect();
        used.iter().filter(|reply| self.cache.reject_entry(reply.key, url)).count() > 0
    }

    /// A remote store is read whole to look for a URL, which is needless if it never had a snapshot.
    fn may_have_snapshots(&self) -> bool {
        let has_rendered = |counts: Counts| counts.get(COUNTERS) > 0;
        !self.cache.location().is_remote()
            || has_rendered(self.cache.counts())
            || self.cache.engine.with_store(|store| store.counts()).is_ok_and(has_rendered)
    }
}
