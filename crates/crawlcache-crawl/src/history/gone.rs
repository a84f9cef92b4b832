//! Pages that are still in the cache, but that their site no longer has.

use std::collections::HashMap;
use std::time::SystemTime;

use crawlcache::{Cache, Error};
use crawlcache_core::{ContentDigest, Layer, Record};

use super::all_crawls;

/// What the last crawl from each start URL says.
#[derive(Default)]
pub struct GonePages {
    /// By URL: when a crawl last knew of it, and whether it was a page then.
    verdicts: HashMap<String, (SystemTime, bool)>,
    /// By origin: when its last crawl began.
    crawled_at: HashMap<String, SystemTime>,
}

fn origin(url: &str) -> &str {
    url.match_indices('/').nth(2).map_or(url, |(end, _)| &url[..end])
}

impl GonePages {
    /// Reads the record of every crawl.
    pub fn of(cache: &Cache) -> Result<Self, Error> {
        let mut gone = Self::default();
        for series in all_crawls(cache)? {
            let (start, crawls) = series?;
            let Some((last, earlier)) = crawls.split_first() else { continue };
            let at = last.started_at;
            let newest = gone.crawled_at.entry(origin(&start).to_owned()).or_insert(at);
            *newest = at.max(*newest);
            let dropped = earlier.iter().flat_map(|crawl| &crawl.visits).map(|visit| (visit, false));
            let kept = last.visits.iter().map(|visit| (visit, visit.seen.is_none_or(|seen| seen.is_page())));
            for (visit, is_page) in dropped.chain(kept) {
                let verdict = gone.verdicts.entry(visit.url.clone()).or_insert((at, is_page));
                *verdict = (at, is_page).max(*verdict);
            }
        }
        Ok(gone)
    }

    /// Whether a crawl has found the page gone or unlinked since it was stored.
    pub fn has(&self, record: &Record) -> bool {
        match self.verdicts.get(&record.url) {
            Some((at, is_page)) => !is_page && *at > record.checked_at,
            // A crawl notes a page's digest, so this one was dropped by a crawl before the last.
            None => {
                let was_crawled =
                    record.layer == Layer::Http && ContentDigest::noted(&record.notes).is_some();
                was_crawled
                    && self.crawled_at.get(origin(&record.url)).is_some_and(|at| *at > record.checked_at)
            }
        }
    }
}
