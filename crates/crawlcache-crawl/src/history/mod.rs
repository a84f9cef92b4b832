//! The record of each crawl: which pages it visited, and what it found there.
//!
//! The crawls of one start URL take turns in ten slots, and one more entry says which slot is next.
//! So all are found by key, and no store is scanned.

mod carry;
mod gone;

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::SystemTime;

use crawlcache::store::{Change, Read};
use crawlcache::{Cache, Error, Filter};
use crawlcache_core::{Address, ContentDigest, Damage, Entry, Head, Headers, Key, Layer, Record, Request};
use serde::{Deserialize, Serialize};

use self::carry::carry_over;
pub use self::gone::GonePages;

/// How many crawls of one start URL are kept.
const SLOTS: u8 = 10;
const PART: &str = "crawl";

/// The `whole` digest of each visit.
type Wholes = Vec<Option<i64>>;

/// What an entry of this layer is. The format keeps the number in its record's status.
#[derive(Clone, Copy, PartialEq)]
enum EntryKind {
    Complete = 200,
    CutShort = 206,
    /// It says which slot is next.
    Pointer = 303,
}

impl EntryKind {
    fn of(record: &Record) -> Self {
        [Self::Complete, Self::Pointer]
            .into_iter()
            .find(|kind| *kind as u16 == record.head.status)
            .unwrap_or(Self::CutShort)
    }
}

/// One crawl.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Crawl {
    /// When it began.
    pub started_at: SystemTime,
    /// No limit, failure or interruption cut it short.
    pub complete: bool,
    /// Its pages, files and sitemaps.
    pub visits: Vec<Visit>,
}

/// One URL of a crawl. The order of the fields, here and in their types, is part of the format.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Visit {
    /// As stored: normalised, with secrets masked. In a browser it may end in a route.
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
    pub content: ContentDigest,
    /// That digest, and the links that were followed, are those of the page in a browser.
    pub is_rendered: bool,
}

impl Seen {
    pub(crate) fn is_page(self) -> bool {
        self.status < 300
    }
}

/// What a record calls a URL.
pub(crate) fn name_of(cache: &Cache, url: &url::Url) -> String {
    let stored = cache.stored_url(url);
    // A route is masked as a path is.
    let route = url.fragment().filter(|it| crawlcache_html::is_route(it)).and_then(|route| {
        let masked = cache.stored_url(&format!("http://route/{route}").parse().ok()?);
        Some(masked.strip_prefix("http://route/")?.to_owned())
    });
    route.map_or(stored.clone(), |route| format!("{stored}#{route}"))
}

/// Stores the record of a crawl that began with `start`, in place of the oldest of ten. It takes
/// over from the crawl before what it could not check itself.
pub fn record_crawl(cache: &Cache, start: &Request, mut crawl: Crawl) {
    let entries = cache.entries();
    if !entries.is_writable() {
        return;
    }
    let series = cache.address(start);
    let pointer = series.with_part(PART, "next".into());
    let next = match entries.read(&pointer.key, Read::SERVE) {
        Err(Error::Unavailable(_)) => return,
        read => read.ok().flatten().and_then(|entry| entry.body.first().copied()),
    };
    match next.map_or(Ok(None), |next| load(cache, &place(&series, next.wrapping_sub(1)).key)) {
        Err(Error::Unavailable(_)) => return,
        Ok(Some(earlier)) => carry_over(cache, earlier, &mut crawl),
        // A site that has never answered is most likely a typing error.
        _ if crawl.visits.iter().all(|visit| visit.seen.is_none()) => return,
        _ => {}
    }
    crawl.visits.retain(|visit| visit.check != Check::Skipped || visit.seen.is_some());
    // Sorted, so that crawls of an unchanged site share one stored body.
    crawl.visits.sort_unstable();
    let wholes: Vec<_> = crawl.visits.iter().map(|visit| visit.seen?.content.whole).collect();
    // Release 0.2 reads the first list as digests of its own kind, which covered less of a page.
    let visits =
        postcard::to_stdvec(&(&crawl.visits, Wholes::new(), wholes)).expect("visits hold plain data");
    let kind = if crawl.complete { EntryKind::Complete } else { EntryKind::CutShort };
    let slot = next.unwrap_or(0) % SLOTS;
    for (address, kind, body) in
        [(place(&series, slot), kind, visits), (pointer, EntryKind::Pointer, vec![slot + 1])]
    {
        let head = Head::new(kind as u16, Headers::default());
        let entry = Entry::new(Layer::Crawl, &address, head, body.into(), crawl.started_at);
        // Deleted first, or a folder would keep the replaced entry as history.
        entries.queue(Change::Delete(address.key));
        entries.queue(Change::Put(Arc::new(entry)));
    }
}

/// The recorded crawls that began with `start`, newest first.
pub fn crawls(cache: &Cache, start: &Request) -> Result<Vec<Crawl>, Error> {
    let series = cache.address(start);
    newest_first(cache, (0..SLOTS).map(|slot| place(&series, slot).key))
}

/// Each start URL with its last two crawls, newest first. Identities are kept apart.
pub(crate) fn all_crawls(
    cache: &Cache,
) -> Result<impl Iterator<Item = Result<(String, Vec<Crawl>), Error>>, Error> {
    let mut all: BTreeMap<_, Vec<(SystemTime, Key)>> = BTreeMap::new();
    for record in cache.entries().records(&Filter { layer: Layer::Crawl, ..Filter::default() }) {
        let record = record?;
        let kind = EntryKind::of(&record);
        let Record { url, parts, key, stored_at, .. } = record;
        let parts = parts.into_iter().filter(|part| part.name != PART).map(|part| (part.name, part.value));
        if kind != EntryKind::Pointer {
            all.entry((url, parts.collect::<Vec<_>>())).or_default().push((stored_at, key));
        }
    }
    Ok(all.into_iter().map(|((url, _), mut slots)| {
        slots.sort_unstable();
        Ok((url, newest_first(cache, slots.into_iter().rev().take(2).map(|(_, key)| key))?))
    }))
}

fn newest_first(cache: &Cache, keys: impl Iterator<Item = Key>) -> Result<Vec<Crawl>, Error> {
    let mut crawls = keys.filter_map(|key| load(cache, &key).transpose()).collect::<Result<Vec<_>, _>>()?;
    crawls.sort_by_key(|crawl| std::cmp::Reverse(crawl.started_at));
    Ok(crawls)
}

fn load(cache: &Cache, key: &Key) -> Result<Option<Crawl>, Error> {
    let Some(Entry { record, body }) = cache.entries().get(key)? else { return Ok(None) };
    let (mut visits, rest): (Vec<Visit>, _) =
        postcard::take_from_bytes(&body).map_err(|_| Damage::Malformed)?;
    let (_, wholes): (Wholes, Wholes) = postcard::from_bytes(rest).unwrap_or_default();
    for (visit, whole) in visits.iter_mut().zip(wholes) {
        visit.seen.iter_mut().for_each(|seen| seen.content.whole = whole);
    }
    Ok(Some(Crawl {
        started_at: record.stored_at,
        complete: EntryKind::of(&record) == EntryKind::Complete,
        visits,
    }))
}

fn place(series: &Address, slot: u8) -> Address {
    series.with_part(PART, slot.to_string())
}
