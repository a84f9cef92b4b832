//! The record of each crawl: which pages it visited, and what it found there.
//!
//! The crawls of one start URL take turns in ten slots, and one more entry says which slot is next.
//! So all are found by key, and no store is scanned.

mod carry;

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::SystemTime;

use crawlcache_core::{Address, Damage, Entry, Head, Headers, Key, Layer, Record, Request};
use serde::{Deserialize, Serialize};

use crate::changes::Gist;
use crate::store::{Change, Read};
use crate::writer::Job;
use crate::{Cache, Error, Filter};

/// The note in which a crawler keeps the links of a page.
pub const LINKS_NOTE: &str = "links";

/// How many crawls of one start URL are kept.
const SLOTS: u8 = 10;
const PART: &str = "crawl";
const COMPLETE: u16 = 200;
const CUT_SHORT: u16 = 206;
const POINTER: u16 = 303;

/// One crawl.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Crawl {
    /// When it began.
    pub started_at: SystemTime,
    /// No limit and no interruption cut it short.
    pub complete: bool,
    /// Its pages, files and sitemaps.
    pub visits: Vec<Visit>,
}

/// One URL of a crawl. The order of the fields, here and in their types, is part of the format.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Visit {
    /// As stored: normalised, with secrets masked.
    pub url: String,
    /// The user named it, so it needs no link.
    pub is_seed: bool,
    /// It only lists other URLs.
    pub is_sitemap: bool,
    /// Whether this crawl got an answer.
    pub check: Check,
    /// The last answer that any crawl got.
    pub seen: Option<Seen>,
}

/// What a crawl did about a URL.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Check {
    /// It got an answer.
    Done,
    /// It failed, for this reason.
    Failed(String),
    /// It did not ask, though the site may still link to it.
    Skipped,
}

/// An answer, in brief.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Seen {
    /// Where it is stored.
    pub key: Key,
    /// Its status.
    pub status: u16,
    /// The first half of the body's digest.
    pub body: i64,
    /// What it says.
    pub gist: Gist,
    /// The gist, and the links that were followed, are those of the page in a browser.
    pub is_rendered: bool,
}

impl Seen {
    pub(crate) fn is_page(self) -> bool {
        self.status < 300
    }
}

impl Cache {
    /// Stores the record of a crawl that began with `start`, in place of the oldest of ten. It takes
    /// over from the crawl before what it could not check itself.
    pub fn record_crawl(&self, start: &Request, mut crawl: Crawl) {
        let engine = &self.engine;
        if !engine.is_recording() {
            return;
        }
        let series = engine.find(start, Read::INSPECT_RECORD).address;
        let pointer = series.with_part(PART, "next".into());
        let next = match engine.read(&pointer.key, Read::SERVE) {
            Err(Error::Unavailable(_)) => return,
            read => read.ok().flatten().and_then(|entry| entry.body.first().copied()),
        };
        match next.map_or(Ok(None), |next| self.crawl(&place(&series, next.wrapping_sub(1)).key)) {
            Err(Error::Unavailable(_)) => return,
            Ok(Some(earlier)) => self.carry_over(earlier, &mut crawl),
            // A site that has never answered is most likely a typing error.
            _ if crawl.visits.iter().all(|visit| visit.seen.is_none()) => return,
            _ => {}
        }
        crawl.visits.retain(|visit| visit.check != Check::Skipped || visit.seen.is_some());
        // Sorted, so that crawls of an unchanged site share one stored body.
        crawl.visits.sort_unstable();
        let wholes: Vec<_> = crawl.visits.iter().map(|visit| visit.seen?.gist.whole).collect();
        let visits = postcard::to_stdvec(&(&crawl.visits, wholes)).expect("visits hold plain data");
        let (status, slot) = (if crawl.complete { COMPLETE } else { CUT_SHORT }, next.unwrap_or(0) % SLOTS);
        for (address, status, body) in
            [(place(&series, slot), status, visits), (pointer, POINTER, vec![slot + 1])]
        {
            let head = Head::new(status, Headers::default());
            let entry = Entry::new(Layer::Crawl, &address, head, body.into(), crawl.started_at);
            // Or a folder would keep what is replaced as history.
            engine.submit(Job::ready(Change::Delete(address.key), None));
            engine.submit(Job::ready(Change::Put(Arc::new(entry)), None));
        }
    }

    /// The recorded crawls that began with `start`, newest first.
    pub fn crawls(&self, start: &Request) -> Result<Vec<Crawl>, Error> {
        let series = self.engine.find(start, Read::INSPECT_RECORD).address;
        self.newest_first((0..SLOTS).map(|slot| place(&series, slot).key))
    }

    /// Each start URL with its last two crawls, newest first. Identities are kept apart.
    pub(crate) fn all_crawls(
        &self,
    ) -> Result<impl Iterator<Item = Result<(String, Vec<Crawl>), Error>>, Error> {
        let mut all: BTreeMap<_, Vec<(SystemTime, Key)>> = BTreeMap::new();
        for record in self.records(&Filter { layer: Layer::Crawl, ..Filter::default() }) {
            let Record { url, parts, head, key, stored_at, .. } = record?;
            let parts =
                parts.into_iter().filter(|part| part.name != PART).map(|part| (part.name, part.value));
            if head.status != POINTER {
                all.entry((url, parts.collect::<Vec<_>>())).or_default().push((stored_at, key));
            }
        }
        Ok(all.into_iter().map(|((url, _), mut slots)| {
            slots.sort_unstable();
            Ok((url, self.newest_first(slots.into_iter().rev().take(2).map(|(_, key)| key))?))
        }))
    }

    fn newest_first(&self, keys: impl Iterator<Item = Key>) -> Result<Vec<Crawl>, Error> {
        let mut crawls =
            keys.filter_map(|key| self.crawl(&key).transpose()).collect::<Result<Vec<_>, _>>()?;
        crawls.sort_by_key(|crawl| std::cmp::Reverse(crawl.started_at));
        Ok(crawls)
    }

    fn crawl(&self, key: &Key) -> Result<Option<Crawl>, Error> {
        let Some(Entry { record, body }) = self.entry(key)? else { return Ok(None) };
        let (mut visits, rest): (Vec<Visit>, _) =
            postcard::take_from_bytes(&body).map_err(|_| Damage::Malformed)?;
        let wholes: Vec<Option<i64>> = postcard::from_bytes(rest).unwrap_or_default();
        for (visit, whole) in visits.iter_mut().zip(wholes) {
            visit.seen.iter_mut().for_each(|seen| seen.gist.whole = whole);
        }
        Ok(Some(Crawl { started_at: record.stored_at, complete: record.head.status == COMPLETE, visits }))
    }
}

fn place(series: &Address, slot: u8) -> Address {
    series.with_part(PART, slot.to_string())
}
