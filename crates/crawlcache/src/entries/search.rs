//! Looking through a cache of any size, a bounded stretch at a time.

use crawlcache_core::{Invalid, Record};
use percent_encoding::percent_decode_str;

use super::Entries;
use crate::store::Scan;
use crate::{Error, Filter};

/// A stretch ends once it has found this many records, or read that many.
const ENOUGH_FOUND: usize = 50;
const ENOUGH_READ: usize = 5000;

/// What to look for.
#[derive(Debug, Clone, Default)]
pub struct Search {
    /// The entries.
    pub filter: Filter,
    /// Words that the URL holds, in any case. A URL by itself finds those that start with it.
    pub text: String,
    /// The `next` of the stretch before.
    pub after: Option<String>,
}

/// What one stretch of a search found.
#[derive(Debug, Default)]
pub struct Stretch {
    /// The records. There may be none, even if the search goes on.
    pub records: Vec<Record>,
    /// How many were looked at.
    pub read: usize,
    /// Where the search goes on, if it does.
    pub next: Option<String>,
}

impl Entries<'_> {
    /// One stretch of a search.
    pub fn search(&self, Search { filter, text, after }: &Search) -> Result<Stretch, Error> {
        let start = Some(text)
            .filter(|text| text.contains("://"))
            .and_then(|url| crawlcache_core::parse_url(url).ok());
        let start = start.map(|url| self.cache.stored_url(&url));
        // A host that is still being typed gets no slash.
        let start = start.map(|url| if text.ends_with('/') { url } else { url.trim_end_matches('/').into() });
        let fold = |text: &str| percent_decode_str(text).decode_utf8_lossy().to_lowercase();
        let (words, now) = (fold(text), self.cache.engine.now());
        let is_wanted = |record: &Record| {
            let has_text = match &start {
                Some(start) => record.url.starts_with(start),
                None => {
                    words.is_empty()
                        || Some(fold(&record.url))
                            .is_some_and(|url| words.split(' ').all(|word| url.contains(word)))
                }
            };
            has_text && record.layer == filter.layer && filter.matches(record, now)
        };
        let prefixes = start.clone().map_or_else(|| filter.prefixes(), |start| vec![start]);
        let (mut index, mut after) = parse_place(after.as_deref())?;
        let mut found = Stretch::default();
        self.cache.flush();
        while let Some(prefix) = prefixes.get(index) {
            if found.records.len() >= ENOUGH_FOUND || found.read >= ENOUGH_READ {
                found.next = Some(format!("{index} {}", after.unwrap_or_default()));
                break;
            }
            let scan = Scan { layer: filter.layer, prefix, after };
            let (page, is_walk) = self.page_of(&scan)?;
            found.read += page.listed.len();
            found.records.extend(page.listed.into_iter().flatten().filter(is_wanted));
            after = page.next;
            if after.is_none() {
                index = if is_walk { prefixes.len() } else { index + 1 };
            }
        }
        Ok(found)
    }
}

/// Which prefix, and where in its scan.
fn parse_place(text: Option<&str>) -> Result<(usize, Option<String>), Invalid> {
    let Some(text) = text else { return Ok((0, None)) };
    let place = text.split_once(' ').and_then(|(index, after)| Some((index.parse().ok()?, after)));
    let (index, after) = place.ok_or_else(|| Invalid::new("place", text, "no search gave it"))?;
    Ok((index, Some(after.to_owned()).filter(|after| !after.is_empty())))
}
