//! The record of each crawl: which URLs it visited, and what it found there.
//!
//! The crawls of one start URL take turns in ten slots, and one more entry says which slot is next.
//! So all are found by key, and no store is scanned.

use std::sync::Arc;
use std::time::SystemTime;

use crawlcache_core::{Address, Damage, Entry, Head, Headers, Layer, Request};
use serde::{Deserialize, Serialize};

use crate::store::{Change, Read};
use crate::writer::Job;
use crate::{Cache, Error};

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
    /// No limit and no interruption cut it short, so a URL that it lacks is not linked.
    pub complete: bool,
    /// Every URL that it tried.
    pub visits: Vec<Visit>,
}

/// One URL of a crawl. The order of the fields is part of the format.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Visit {
    /// As stored: normalised, with secrets masked.
    pub url: String,
    /// `None` if the fetch failed.
    pub status: Option<u16>,
    /// The first eight bytes of the body's digest.
    pub body: [u8; 8],
}

impl Cache {
    /// Stores the record of a crawl that began with `start`, in place of the oldest of ten.
    pub fn record_crawl(&self, start: &Request, mut crawl: Crawl) {
        let engine = &self.engine;
        if !engine.is_recording() {
            return;
        }
        let series = engine.find(start, Read::INSPECT_RECORD).address;
        let pointer = series.with_part(PART, "next".into());
        let slot = match engine.read(&pointer.key, Read::SERVE) {
            Err(Error::Unavailable(_)) => return,
            read => read.ok().flatten().and_then(|entry| entry.body.first().copied()).unwrap_or(0) % SLOTS,
        };
        // Sorted, so that crawls of an unchanged site share one stored body.
        crawl.visits.sort_unstable();
        let visits = postcard::to_stdvec(&crawl.visits).expect("visits hold plain data");
        let status = if crawl.complete { COMPLETE } else { CUT_SHORT };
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
        let entries = (0..SLOTS).filter_map(|slot| self.entry(&place(&series, slot).key).transpose());
        let decode = |Entry { record, body }| {
            let visits = postcard::from_bytes(&body).map_err(|_| Damage::Malformed)?;
            Ok(Crawl { started_at: record.stored_at, complete: record.head.status == COMPLETE, visits })
        };
        let mut crawls = entries.map(|entry| decode(entry?)).collect::<Result<Vec<_>, Error>>()?;
        crawls.sort_by_key(|crawl| std::cmp::Reverse(crawl.started_at));
        Ok(crawls)
    }
}

fn place(series: &Address, slot: u8) -> Address {
    series.with_part(PART, slot.to_string())
}
