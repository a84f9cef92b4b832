//! Keeping what a crawl could not check, so that it is neither gone now nor new next time.

use std::collections::{HashMap, HashSet};

use crawlcache_core::Media;
use crawlcache_html::Links;
use url::Url;

use super::{Check, Crawl, LINKS_NOTE, Seen, Visit};
use crate::Cache;
use crate::store::Read;

/// On a site of ever new URLs, crawls that are always cut short would gather them without end.
const MOST_CARRIED_BLINDLY: usize = 200_000;

impl Cache {
    pub(super) fn carry_over(&self, earlier: Crawl, crawl: &mut Crawl) {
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
            let links = visit.seen.map_or(Some(Vec::new()), |seen| self.stored_links(seen));
            let has_all_links = links.is_some() && !visit.seen.is_some_and(|seen| seen.is_rendered);
            is_sure = has_all_links || visit.check == Check::Done;
            let links = links.into_iter().flatten().filter(|link| resolved.insert(link.clone()));
            let found = links.filter_map(|link| missing.remove_entry(&self.stored_url(&link)));
            crawl.visits.extend(found.map(skipped));
            done += 1;
        }
        if !is_sure {
            crawl.visits.extend(missing.into_iter().take(MOST_CARRIED_BLINDLY).map(skipped));
        }
    }

    /// Where an answer leads; `None` if that is no longer known.
    fn stored_links(&self, seen: Seen) -> Option<Vec<Url>> {
        if seen.status >= 400 {
            return Some(Vec::new());
        }
        let record = self.engine.read(&seen.key, Read::INSPECT_RECORD).ok()??.record;
        let url = Url::parse(&record.url).ok()?;
        let Some(note) = record.notes.get(LINKS_NOTE) else {
            let has_links =
                seen.is_page() && matches!(record.head.media_type().media(), Media::Html | Media::Xml);
            return (!has_links).then(|| record.head.redirect_target(&url).into_iter().collect());
        };
        Some(Links::from_stored(note).resolve(&url).collect())
    }
}
