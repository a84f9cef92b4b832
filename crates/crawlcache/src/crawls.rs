//! The record of each crawl: which URLs it visited, and what it found there.

use std::sync::Arc;
use std::time::{SystemTime, UNIX_EPOCH};

use crawlcache_core::{Address, Damage, Entry, Head, Headers, KeyPart, Layer, Record, Request};
use serde::{Deserialize, Serialize};

use crate::store::{Change, Read};
use crate::writer::Job;
use crate::{Cache, Error};

/// How many crawls of one start URL are kept.
const KEPT_CRAWLS: usize = 10;
const COMPLETE: u16 = 200;
const CUT_SHORT: u16 = 206;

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
    /// Stores the record of a crawl that began with `start`, and drops the oldest beyond ten.
    pub fn record_crawl(&self, start: &Request, mut crawl: Crawl) {
        let engine = &self.engine;
        if !engine.is_recording() {
            return;
        }
        let series = engine.find(start, Read::INSPECT_RECORD).address;
        let earlier = self.crawl_records(&series).unwrap_or_default();
        for record in earlier.iter().skip(KEPT_CRAWLS - 1) {
            engine.submit(Job::ready(Change::Delete(record.key), None));
        }
        // Sorted, so that crawls of an unchanged site share one stored body.
        crawl.visits.sort_unstable();
        let body = postcard::to_stdvec(&crawl.visits).expect("visits hold plain data");
        let started = crawl.started_at.duration_since(UNIX_EPOCH).unwrap_or_default().as_nanos();
        let address = series.with_part("crawl", started.to_string());
        let head = Head::new(if crawl.complete { COMPLETE } else { CUT_SHORT }, Headers::default());
        let entry = Entry::new(Layer::Crawl, &address, head, body.into(), crawl.started_at);
        engine.submit(Job::ready(Change::Put(Arc::new(entry)), None));
    }

    /// The recorded crawls that began with `start`, newest first.
    pub fn crawls(&self, start: &Request) -> Result<Vec<Crawl>, Error> {
        let records = self.crawl_records(&self.engine.find(start, Read::INSPECT_RECORD).address)?;
        let entries = records.iter().filter_map(|record| self.entry(&record.key).transpose());
        let decode = |Entry { record, body }| {
            let visits = postcard::from_bytes(&body).map_err(|_| Damage::Malformed)?;
            Ok(Crawl { started_at: record.stored_at, complete: record.head.status == COMPLETE, visits })
        };
        entries.map(|entry| decode(entry?)).collect()
    }

    fn crawl_records(&self, series: &Address) -> Result<Vec<Record>, Error> {
        let belongs = |record: &Record| {
            let parts: Option<&[KeyPart]> = record.parts.split_last().map(|(_, parts)| parts);
            record.url == series.url && parts == Some(&series.parts)
        };
        let listed: Vec<_> = self.list(Layer::Crawl, vec![series.url.clone()]).collect::<Result<_, _>>()?;
        let mut records: Vec<Record> = listed.into_iter().flatten().filter(belongs).collect();
        records.sort_by_key(|record| std::cmp::Reverse(record.stored_at));
        Ok(records)
    }
}
