//! Selector sets, and what they make of cached pages.

use crawlcache::{Cache, Filter, Layer, Search};
use crawlcache_extract::{ExtractError, Limits, Page, Schema, StoredSet, selector_sets};
use crawlcache_html::decode_text;
use serde_json::{Value, json};
use url::Url;

use super::entry::{base_of, open};
use super::reply::{self, Answer, Problem};
use super::{Query, lists};

const PAGES_TRIED: usize = 200;
const PAGES_SHOWN: usize = 5;
const RECORDS_SHOWN: usize = 3;

pub(super) fn list(cache: &Cache, query: &Query) -> Answer {
    let describe = |stored: &StoredSet| {
        let mut it = stored.to_json();
        // The keys of an object lose their order.
        it["names"] = stored.set.fields.keys().cloned().collect();
        it
    };
    reply::json(&selector_sets(cache, query.site()?.as_ref())?.iter().map(describe).collect())
}

/// Reads with the set itself, since an extractor would count and learn.
pub(super) fn samples(cache: &Cache, query: &Query) -> Answer {
    let sets = selector_sets(cache, query.site()?.as_ref())?;
    let stored = sets.iter().find(|set| Some(&*set.id) == query.get("id")).ok_or_else(Problem::absent)?;
    let schema: Schema = stored.schema.parse().map_err(ExtractError::from)?;
    let (mut pages, mut tried, mut refusal) = (Vec::new(), 0, None);
    for (layer, content_type) in [(Layer::Page, None), (Layer::Http, Some("html".into()))] {
        let search = lists::search(layer, query)?;
        let search =
            Search { filter: Filter { content_type, statuses: vec![200], ..search.filter }, ..search };
        for record in cache.entries().search(&search)?.records.iter().take(PAGES_TRIED) {
            if pages.len() == PAGES_SHOWN {
                break;
            }
            let Ok(entry) = open(cache, &record.key) else { continue };
            let html = decode_text(&entry.body, entry.record.head.media_type().parameter("charset"));
            let Ok(url) = Url::parse(base_of(&entry)) else { continue };
            let Ok(page) = Page::parse(&url, &html, Limits::default()) else { continue };
            tried += 1;
            match stored.set.read(&schema, &page, false) {
                Ok(reading) => pages.push(json!({
                    "url": record.url, "key": record.key.to_string(), "is_snapshot": layer == Layer::Page,
                    "records": reading.records.iter().take(RECORDS_SHOWN).map(|it| json!(it)).collect::<Value>(),
                })),
                Err(why) => refusal = Some(why.to_string()),
            }
        }
    }
    reply::json(&json!({ "tried": tried, "pages": pages, "refusal": refusal }))
}
