//! Keeping what a crawl could not check, so that it is neither gone now nor new next time.

use std::collections::{HashMap, HashSet};

use crawlcache::Cache;
use crawlcache::store::Read;
use crawlcache_core::{LINKS_NOTE, Media};
use crawlcache_html::Links;
use url::Url;
use xxhash_rust::xxh3::xxh3_128;

use super::{Check, Crawl, Seen, Visit};

/// On a site of ever new URLs, crawls that are always cut short would gather them without end.
const MOST_CARRIED_BLINDLY: usize = 200_000;

pub(super) fn carry_over(cache: &Cache, earlier: Crawl, crawl: &mut Crawl) {
    let known = earlier.visits.into_iter().filter(|visit| visit.seen.is_some());
    let mut missing: HashMap<String, Visit> = known.map(|visit| (visit.url.clone(), visit)).collect();
    for visit in &mut crawl.visits {
        visit.seen = visit.seen.or(missing.remove(&visit.url).and_then(|earlier| earlier.seen));
    }
    let skipped = |(_, visit)| Visit { check: Check::Skipped, ..visit };
    // No page links to these. A crawl that read no sitemap cannot know which there are.
    let read_sitemaps = crawl.visits.iter().any(|visit| visit.is_sitemap);
    let is_root = |visit: &Visit| visit.is_seed || (visit.is_sitemap && !read_sitemaps);
    crawl.visits.extend(missing.extract_if(|_, visit| is_root(visit)).map(skipped));

    // What is linked was missed because of a failure or of this crawl's scope.
    let (mut done, mut is_sure, mut resolved) = (0, crawl.complete, HashSet::new());
    while let Some(visit) = crawl.visits.get(done).filter(|_| is_sure && !missing.is_empty()) {
        let answer = visit.seen.filter(|seen| seen.status < 400);
        let links = answer.map(|seen| stored_links(cache, seen));
        let has_all_links = !matches!(links, Some(None)) && !visit.seen.is_some_and(|seen| seen.is_rendered);
        is_sure = has_all_links || visit.check == Check::Done;
        // A page can make its resolved links far larger than itself, so they are not kept.
        let page = links.flatten();
        let links = page.iter().flat_map(|(url, links)| links.resolve(url));
        let links = links.filter(|link| resolved.insert(xxh3_128(link.as_str().as_bytes())));
        let found = links.filter_map(|link| missing.remove_entry(&cache.stored_url(&link)));
        crawl.visits.extend(found.map(skipped));
        done += 1;
    }
    if !is_sure {
        crawl.visits.extend(missing.into_iter().take(MOST_CARRIED_BLINDLY).map(skipped));
    }
}

/// An answer's URL and where it leads; `None` if that is no longer known.
fn stored_links(cache: &Cache, seen: Seen) -> Option<(Url, Links)> {
    let record = cache.entries().read(&seen.key, Read::INSPECT_RECORD).ok()??.record;
    let url = Url::parse(&record.url).ok()?;
    let Some(note) = record.notes.get(LINKS_NOTE) else {
        let has_links =
            seen.is_page() && matches!(record.head.media_type().media(), Media::Html | Media::Xml);
        let target = record.head.redirect_target(&url).map(|target| Links::only(&target));
        return (!has_links).then(|| (url, target.unwrap_or_default()));
    };
    Some((url, Links::from_stored(note)))
}
