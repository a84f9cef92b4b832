//! A crawl's pages, for comparing the records on them.

use std::collections::HashMap;

use crawlcache::{Cache, Error, Filter};
use crawlcache_core::{Media, Record, Request};
use crawlcache_extract::watch::{Pages, RecordChanges, Visited, Watch};

use super::compare::version;
use super::noise::without_noise;
use super::reading::source;
use crate::history::{Check, Crawl, Visit, crawls};

/// By URL without its route.
type Snapshots = HashMap<String, Vec<Record>>;

/// How the records of the last crawl that began with `start` differ from those before. Nothing is fetched.
pub fn record_changes(cache: &Cache, start: &Request, watch: &Watch<'_>) -> Result<RecordChanges, Error> {
    let crawls = crawls(cache, start)?;
    let absent = || Error::Absent(format!("no crawl of {} is recorded", cache.stored_url(&start.url)));
    let later = crawls.first().ok_or_else(absent)?;
    let is_rendered = later.visits.iter().any(|visit| visit.seen.is_some_and(|seen| seen.is_rendered));
    let snapshots = if is_rendered { cache.pages().latest(&Filter::default())? } else { Vec::new() };
    let series = cache.address(start);
    let own = snapshots.into_iter().filter(|record| series.private || !record.private);
    let mut snapshots = Snapshots::new();
    own.for_each(|record| snapshots.entry(record.url.clone()).or_default().push(record));
    // Only a folder keeps earlier versions, and those of a rendered page are not looked for.
    let earlier = crawls.get(1).filter(|_| !is_rendered && !cache.location().is_remote());
    watch.compare(&series, pages(cache, later, &snapshots), earlier.map(|it| pages(cache, it, &snapshots)))
}

fn pages<'a>(cache: &'a Cache, crawl: &'a Crawl, snapshots: &'a Snapshots) -> Pages<'a> {
    let visits = crawl.visits.iter().filter(|visit| !visit.is_sitemap).filter_map(|visit| {
        let url = visit.url.parse().ok()?;
        Some(
            load(cache, visit, snapshots)
                .transpose()?
                .map(|visited| (without_noise(&visit.url), url, visited)),
        )
    });
    Pages { started_at: crawl.started_at, visits: Box::new(visits) }
}

/// `None` for what is gone, redirects or is no HTML.
fn load(cache: &Cache, visit: &Visit, snapshots: &Snapshots) -> Result<Option<Visited>, Error> {
    let lost = || Some(Visited::Failed("it is no longer stored".into()));
    Ok(match (&visit.check, visit.seen.filter(|seen| seen.is_page())) {
        (Check::Failed(why), _) => Some(Visited::Failed(why.clone())),
        (_, None) => None,
        (Check::Skipped, _) => Some(Visited::Skipped),
        (Check::Done, Some(seen)) if seen.is_rendered => {
            let (url, route) =
                visit.url.split_once('#').map_or((&*visit.url, None), |(url, it)| (url, Some(it)));
            let has_route = |record: &&Record| crawlcache::pages::Pages::has_fragment(record, route);
            let record = snapshots.get(url).and_then(|records| records.iter().rfind(has_route));
            let snapshot = record.map(|record| cache.pages().snapshot(&record.key)).transpose()?.flatten();
            snapshot.map_or_else(lost, |it| Some(Visited::Page(String::from_utf8_lossy(&it.html).into())))
        }
        (Check::Done, Some(seen)) => version(cache, seen)?.map_or_else(lost, |entry| {
            let is_html = entry.record.head.media_type().media() == Media::Html;
            Some(Visited::Page(is_html.then(|| source(&entry.record.head, &entry.body))??.into()))
        }),
    })
}
