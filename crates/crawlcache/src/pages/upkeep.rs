//! Listing snapshots, and removing them.

use std::collections::HashSet;
use std::time::Duration;

use crawlcache_core::{Key, Layer, Record};

use super::snapshot::{Manifest, moved_to};
use super::{COUNTERS, Purpose, Snapshot};
use crate::{Cache, Counts, Error, Filter, Outcome};

/// What a listing shows of one snapshot.
#[derive(Debug, Clone)]
pub struct PageRecord {
    /// Its key, URL, status and times. `elapsed` is how long it took to render.
    pub record: Record,
    /// Where the browser ended up, with secrets masked.
    pub final_url: String,
    /// The length of the DOM.
    pub html_size: u64,
    /// The URLs of the JSON replies that it holds.
    pub replies: Vec<String>,
    /// Whether it holds a screenshot.
    pub has_screenshot: bool,
    /// The URLs of the replies that it was made from.
    pub sources: Vec<String>,
    /// Whether it can be confirmed without a browser.
    pub is_checkable: bool,
}

impl Counts {
    /// The renders that snapshots made needless.
    pub fn renders_saved(&self) -> u64 {
        let served = [Outcome::Hit, Outcome::Revalidated, Outcome::Stale];
        served.iter().map(|outcome| self.get(&format!("{COUNTERS}/{outcome}"))).sum()
    }

    /// The renders that were made, stored or not.
    pub fn renders(&self) -> u64 {
        self.get(COUNTERS) - self.renders_saved()
    }

    /// How long the saved renders would have taken.
    pub fn render_time_saved(&self) -> Duration {
        Duration::from_micros(self.get("saved/render-microseconds"))
    }
}

impl Cache {
    /// The snapshots that `filter` selects, whatever its layer.
    pub fn pages(&self, filter: &Filter) -> impl Iterator<Item = Result<PageRecord, Error>> + use<> {
        let cache = self.clone();
        let describe = move |record: Record| {
            let manifest = Manifest::of(&record)?;
            Some(PageRecord {
                final_url: cache.final_url(&record),
                html_size: manifest.html_size as u64,
                replies: manifest.replies.into_iter().map(|(url, ..)| url).collect(),
                has_screenshot: manifest.screenshot_size.is_some(),
                sources: manifest.sources.into_iter().map(|source| source.url).collect(),
                is_checkable: manifest.is_checkable,
                record,
            })
        };
        let records = self.records(&Filter { layer: Layer::Page, ..filter.clone() });
        records.filter_map(move |record| record.map(&describe).transpose())
    }

    /// The snapshot with this key, fresh or not, with secrets masked in its URL. It counts as no hit.
    pub fn snapshot(&self, key: &Key) -> Result<Option<Snapshot>, Error> {
        Ok(self.entry(key)?.and_then(|entry| {
            let (manifest, url) = (Manifest::of(&entry.record)?, self.final_url(&entry.record));
            Some(Snapshot { url, ..Snapshot::unpack(entry, &manifest, "") })
        }))
    }

    fn final_url(&self, record: &Record) -> String {
        let moved = moved_to(record).and_then(|url| url.parse().ok());
        moved.map_or_else(|| record.url.clone(), |url| self.stored_url(&url))
    }

    /// Removes the snapshots that `filter` names by URL alone, and those that were made from a reply
    /// that was removed, since they hold its content.
    pub(crate) fn remove_pages(&self, filter: &Filter, removed: &HashSet<Key>) -> Result<u64, Error> {
        let now = self.engine.now();
        let is_by_url = filter.statuses.is_empty()
            && filter.content_type.is_none()
            && filter.older_than.or(filter.newer_than).is_none();
        self.remove_pages_where(|record, manifest| {
            (is_by_url && filter.matches(record, now))
                || manifest.sources.iter().any(|source| removed.contains(&source.key))
        })
    }

    /// What goes with a rejected entry: a snapshot's documents and data, or a reply's snapshots. A
    /// remote store would have to be read whole for those.
    pub(crate) fn rejected_with(&self, record: &Record) -> Vec<Key> {
        if let Some(manifest) = Manifest::of(record).filter(|_| record.layer == Layer::Page) {
            let sources = manifest.sources.into_iter();
            sources
                .filter(|it| matches!(it.purpose, Purpose::Document | Purpose::Data))
                .map(|it| it.key)
                .collect()
        } else if self.location().is_remote() {
            Vec::new()
        } else {
            let pages = self.list_exactly(Layer::Page, vec![record.url.clone()]).flatten().flatten();
            pages.filter(|page| page.url == record.url).map(|page| page.key).collect()
        }
    }

    pub(crate) fn remove_pages_made_from(&self, reply: &Key) -> Result<u64, Error> {
        self.remove_pages_where(|_, manifest| manifest.sources.iter().any(|source| source.key == *reply))
    }

    pub(crate) fn remove_expired_pages(&self) -> Result<u64, Error> {
        let engine = &self.engine;
        self.remove_pages_where(|record, manifest| {
            !engine.is_page_fresh(record, manifest, engine.settings.page_ttl)
        })
    }

    fn remove_pages_where(&self, is_chosen: impl Fn(&Record, &Manifest) -> bool) -> Result<u64, Error> {
        let choose = |record: Record| {
            Manifest::of(&record).is_none_or(|manifest| is_chosen(&record, &manifest)).then_some(record.key)
        };
        let records = self.records(&Filter { layer: Layer::Page, ..Filter::default() });
        self.delete(records.filter_map(|record| record.map(choose).transpose()))
    }
}
