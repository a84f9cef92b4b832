//! Listing snapshots, and removing them.

use std::collections::{BTreeMap, HashSet};
use std::time::Duration;

use crawlcache_core::snapshot::Manifest;
use crawlcache_core::{Head, Key, Layer, Record};

use super::snapshot::moved_to;
use super::{COUNTERS, FRAGMENT_PART, OPTIONS_PART, PageRequest, Pages, Snapshot, part_value};
use crate::engine::writer::Job;
use crate::store::{Change, Read};
use crate::{Counts, Error, Filter, Outcome};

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

/// What the snapshots of one page for one user share, however each was rendered.
fn page_of(record: &Record) -> (String, Vec<(String, String)>) {
    let parts = record.parts.iter().filter(|part| part.name != OPTIONS_PART);
    (record.url.clone(), parts.map(|part| (part.name.clone(), part.value.clone())).collect())
}

impl Pages<'_> {
    /// Of the snapshots that `filter` selects, each page's most recently confirmed, without its notes.
    pub fn latest(&self, filter: &Filter) -> Result<Vec<Record>, Error> {
        let mut latest = BTreeMap::<_, Record>::new();
        for record in self.cache.entries().records(&Filter { layer: Layer::Page, ..filter.clone() }) {
            let record = Record { notes: Default::default(), ..record? };
            let page = page_of(&record);
            if latest.get(&page).is_none_or(|other| other.checked_at < record.checked_at) {
                latest.insert(page, record);
            }
        }
        Ok(latest.into_values().collect())
    }

    /// Reports the reply to a page's own URL when it is not rendered. If that says that the page has
    /// gone or moved, its snapshots are removed.
    pub fn answered(&self, page: &PageRequest, head: &Head) {
        let is_missing = matches!(head.status, 404 | 410);
        if is_missing || head.is_redirect() {
            let key = self.cache.engine.page_address(page).key;
            self.withdraw_snapshots(&key, |record| is_missing || moved_to(record).is_none());
        }
    }

    /// Removes a good snapshot that `is_outdated`, and where they can be found, the page's others.
    pub(super) fn withdraw_snapshots(&self, key: &Key, is_outdated: impl Fn(&Record) -> bool) {
        let Ok(Some(entry)) = self.cache.engine.read(key, Read::INSPECT_RECORD) else { return };
        let record = entry.record;
        if self.cache.engine.is_recording() && record.head.status < 400 && is_outdated(&record) {
            let others =
                if self.cache.location().is_remote() { Vec::new() } else { self.snapshots_at(&record.url) };
            let others = others.iter().filter(|other| page_of(other) == page_of(&record));
            for key in others.map(|other| other.key).chain([*key]) {
                self.cache.engine.submit(Job::ready(Change::Delete(key), None));
            }
        }
    }

    pub(super) fn snapshots_at(&self, url: &str) -> Vec<Record> {
        let pages = self.cache.entries().list_exactly(Layer::Page, vec![url.to_owned()]).flatten().flatten();
        pages.filter(|page| page.url == url).collect()
    }

    /// The snapshots that `filter` selects, whatever its layer.
    pub fn list(&self, filter: &Filter) -> impl Iterator<Item = Result<PageRecord, Error>> + use<> {
        let cache = self.cache.clone();
        let records = self.cache.entries().records(&Filter { layer: Layer::Page, ..filter.clone() });
        records.filter_map(move |record| record.map(|record| cache.pages().describe(record)).transpose())
    }

    fn describe(&self, record: Record) -> Option<PageRecord> {
        let manifest = Manifest::of(&record)?;
        Some(PageRecord {
            final_url: self.final_url(&record),
            html_size: manifest.html_size as u64,
            replies: manifest.replies.into_iter().map(|(url, ..)| url).collect(),
            has_screenshot: manifest.screenshot_size.is_some(),
            sources: manifest.dependencies.into_iter().map(|dependency| dependency.url).collect(),
            is_checkable: manifest.is_checkable,
            record,
        })
    }

    /// The snapshots of exactly this URL.
    pub fn list_for(&self, url: &url::Url) -> Result<Vec<PageRecord>, Error> {
        let url = self.cache.stored_url(url);
        let listed: Vec<_> =
            self.cache.entries().list_exactly(Layer::Page, vec![url.clone()]).collect::<Result<_, _>>()?;
        let records = listed.into_iter().flatten().filter(|record| record.url == url);
        Ok(records.filter_map(|record| self.describe(record)).collect())
    }

    /// Whether a snapshot is of a URL with this fragment, which is not stored.
    pub fn has_fragment(record: &Record, fragment: Option<&str>) -> bool {
        let own = record.parts.iter().find(|part| part.name == FRAGMENT_PART).map(|part| &part.value);
        own == fragment.map(part_value).as_ref()
    }

    /// The snapshot with this key, fresh or not, with secrets masked in its URL. It counts as no hit.
    pub fn snapshot(&self, key: &Key) -> Result<Option<Snapshot>, Error> {
        Ok(self.cache.entries().get(key)?.and_then(|entry| {
            let (manifest, url) = (Manifest::of(&entry.record)?, self.final_url(&entry.record));
            Some(Snapshot { url, ..Snapshot::unpack(entry, &manifest, "") })
        }))
    }

    fn final_url(&self, record: &Record) -> String {
        let moved = moved_to(record).and_then(|url| url.parse().ok());
        moved.map_or_else(|| record.url.clone(), |url| self.cache.stored_url(&url))
    }

    /// Removes the snapshots that `filter` names by URL alone, and those that were made from a reply
    /// that was removed, since they hold its content.
    pub(crate) fn remove_pages(&self, filter: &Filter, removed: &HashSet<Key>) -> Result<u64, Error> {
        let now = self.cache.engine.now();
        let is_by_url = filter.statuses.is_empty()
            && filter.content_type.is_none()
            && filter.older_than.or(filter.newer_than).is_none();
        self.remove_pages_where(|record, manifest| {
            (is_by_url && filter.matches(record, now))
                || manifest.dependencies.iter().any(|dependency| removed.contains(&dependency.key))
        })
    }

    pub(crate) fn remove_pages_made_from(&self, reply: &Key) -> Result<u64, Error> {
        self.remove_pages_where(|_, manifest| {
            manifest.dependencies.iter().any(|dependency| dependency.key == *reply)
        })
    }

    pub(crate) fn remove_expired_pages(&self) -> Result<u64, Error> {
        let engine = &self.cache.engine;
        self.remove_pages_where(|record, manifest| {
            !manifest.is_fresh(record, &engine.settings.policy, engine.settings.page_ttl, false, engine.now())
        })
    }

    fn remove_pages_where(&self, is_chosen: impl Fn(&Record, &Manifest) -> bool) -> Result<u64, Error> {
        let choose = |record: Record| {
            Manifest::of(&record).is_none_or(|manifest| is_chosen(&record, &manifest)).then_some(record.key)
        };
        let records = self.cache.entries().records(&Filter { layer: Layer::Page, ..Filter::default() });
        self.cache.entries().delete(records.filter_map(|record| record.map(choose).transpose()))
    }
}
