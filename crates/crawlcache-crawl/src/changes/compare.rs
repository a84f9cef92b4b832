//! Two crawls, side by side.

use std::collections::HashMap;
use std::time::SystemTime;

use crawlcache::{Cache, Error};
use crawlcache_core::units::show_time;
use crawlcache_core::{Entry, Request};
use serde_json::{Value, json};

use super::View;
use super::diff::require_history;
use super::noise::{Names, without_noise};
use crate::history::{Check, Crawl, Seen, Visit, all_crawls, crawls};

crawlcache_core::named_enum! {
    /// What happened to a page.
    pub enum Kind {
        /// The crawl before did not have it.
        New = "new",
        /// It reads differently.
        Changed = "changed",
        /// The site says that it is gone, or no longer links to it.
        Gone = "gone",
        /// It could not be fetched, so nothing is known.
        Failed = "failed",
    }
}

/// One page that is not as it was.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord)]
pub struct PageChange {
    /// What happened.
    pub kind: Kind,
    /// As stored.
    pub url: String,
    /// The cause, or what else there is to know. May be empty.
    pub detail: String,
}

/// How the last crawl from one start URL differs from the one before it.
#[derive(Debug, Clone)]
pub struct Changes {
    /// The start URL, as stored.
    pub start: String,
    /// When the earlier crawl began; `None` if there is none, and so nothing to compare with.
    pub since: Option<SystemTime>,
    /// When the later one began.
    pub until: SystemTime,
    /// By kind, then by URL.
    pub pages: Vec<PageChange>,
    /// How many pages read as they did.
    pub unchanged: u64,
    /// How many the later crawl did not get to.
    pub unchecked: u64,
    /// No limit, failure or interruption cut the later crawl short.
    pub is_complete: bool,
}

impl Changes {
    /// The pages of one kind.
    pub fn of(&self, kind: Kind) -> impl Iterator<Item = &PageChange> {
        self.pages.iter().filter(move |page| page.kind == kind)
    }

    /// Several in one report, as the command prints them.
    pub fn all_to_json(all: &[Self]) -> Value {
        let crawl = |each: &Self| json!({ "start": each.start, "since": each.since.map(show_time), "until": show_time(each.until) });
        let mut report = json!({
            "crawls": all.iter().map(crawl).collect::<Value>(),
            "unchanged": all.iter().map(|each| each.unchanged).sum::<u64>(),
            "complete": all.iter().all(|each| each.is_complete),
            "unchecked": all.iter().map(|each| each.unchecked).sum::<u64>(),
        });
        for &kind in Kind::ALL {
            let pages = all.iter().flat_map(|each| each.of(kind));
            report[kind.name()] =
                pages.map(|page| json!({ "url": page.url, "detail": page.detail })).collect();
        }
        report
    }
}

/// Compares the last two crawls that began with `start`. Nothing is fetched.
pub fn changes(cache: &Cache, start: &Request, view: &View) -> Result<Changes, Error> {
    check_view(cache, view)?;
    let url = cache.stored_url(&start.url);
    compare(cache, &url, &crawls(cache, start)?, view)?
        .ok_or_else(|| Error::Absent(format!("no crawl of {url} is recorded")))
}

/// [`changes`], for every start URL that has been crawled.
pub fn all_changes(cache: &Cache, view: &View) -> Result<Vec<Changes>, Error> {
    check_view(cache, view)?;
    let compare = |series: Result<(String, Vec<Crawl>), Error>| {
        series.and_then(|(start, crawls)| compare(cache, &start, &crawls, view)).transpose()
    };
    let all: Vec<Changes> = all_crawls(cache)?.filter_map(compare).collect::<Result<_, _>>()?;
    if all.is_empty() {
        return Err(Error::Absent("no crawl is recorded in this cache; give a URL to crawl".into()));
    }
    Ok(all)
}

/// Whether this store can compare in that way.
pub fn check_view(cache: &Cache, view: &View) -> Result<(), Error> {
    if view.is_whole() { Ok(()) } else { Ok(require_history(cache, "comparing parts of pages")?) }
}

fn compare(cache: &Cache, start: &str, crawls: &[Crawl], view: &View) -> Result<Option<Changes>, Error> {
    let Some((later, earlier)) = crawls.first().map(|later| (later, crawls.get(1))) else {
        return Ok(None);
    };
    let (since, until) = (earlier.map(|crawl| crawl.started_at), later.started_at);
    let mut changes = Changes {
        start: start.into(),
        since,
        until,
        pages: Vec::new(),
        unchanged: 0,
        unchecked: 0,
        is_complete: later.complete,
    };
    let was_cut_short = earlier.is_some_and(|crawl| !crawl.complete);
    for (before, after) in pair(earlier.unwrap_or(later), later) {
        let Some(visit) = after.or(before) else { continue };
        let was = before.and_then(|visit| visit.seen).filter(|seen| seen.status < 400);
        let (kind, detail) = match (was, after.map(|visit| (&visit.check, visit.seen))) {
            (_, Some((Check::Failed(why), _))) => (Kind::Failed, why.clone()),
            _ if visit.is_sitemap => continue,
            (Some(was), None) if was.is_page() && later.complete => (Kind::Gone, "no longer linked".into()),
            (Some(was), None | Some((Check::Skipped, _))) if was.is_page() => {
                changes.unchecked += 1;
                continue;
            }
            (None, Some((Check::Done, Some(now)))) if now.is_page() => match before.map(|it| it.seen) {
                Some(None) => (Kind::New, "it could not be fetched before".into()),
                None if was_cut_short => (Kind::New, "the crawl before was cut short".into()),
                _ => (Kind::New, String::new()),
            },
            (Some(was), Some((Check::Done, Some(now)))) => match judge(cache, was, now, view)? {
                Some(verdict) => verdict,
                None => {
                    changes.unchanged += u64::from(now.is_page());
                    continue;
                }
            },
            _ => continue,
        };
        changes.pages.push(PageChange { kind, url: visit.url.clone(), detail });
    }
    // A mistyped URL or selector must not pass for a site that never changes.
    let problem = match changes.unchanged {
        _ if !changes.pages.is_empty() => None,
        0 => Some("no page could be checked"),
        _ if view.selects() && !finds_part(cache, later, view) => {
            Some("the selector matches nothing on any page")
        }
        _ => None,
    };
    let failure = |why: &str| PageChange { kind: Kind::Failed, url: start.into(), detail: why.into() };
    changes.pages.extend(problem.map(failure));
    changes.pages.sort();
    Ok(Some(changes))
}

fn judge(cache: &Cache, was: Seen, now: Seen, view: &View) -> Result<Option<(Kind, String)>, Error> {
    let changed = |detail: &str| Some((Kind::Changed, detail.to_owned()));
    let differs = was.content.differs_from(now.content);
    // Of an earlier release's record only the text is of use, but the version itself may still be stored.
    let knows_all = was.content.whole.is_some() == now.content.whole.is_some() || now.is_rendered;
    Ok(match (was.is_page(), now.is_page()) {
        _ if now.status >= 400 => Some((Kind::Gone, format!("status {}", now.status))),
        (true, false) => changed("it now redirects"),
        (false, true) => changed("it no longer redirects"),
        (false, false) => changed("it redirects elsewhere").filter(|_| differs),
        _ if now.is_rendered && !view.is_whole() => {
            changed("compared whole, since it was rendered").filter(|_| differs)
        }
        _ if (view.is_whole() && knows_all) || was.body == now.body => changed("").filter(|_| differs),
        _ => {
            let read =
                |seen| Ok::<_, Error>(version(cache, seen)?.map(|it| view.read(&it.record.head, &it.body)));
            match (read(was)?, read(now)?) {
                (Some(before), Some(after)) => changed("").filter(|_| before != after || after.is_none()),
                _ if view.is_whole() => changed("").filter(|_| differs),
                _ => changed("compared whole, since a version is no longer stored").filter(|_| differs),
            }
        }
    })
}

pub(super) fn version(cache: &Cache, seen: Seen) -> Result<Option<Entry>, Error> {
    let is_it = |entry: &Entry| entry.record.body_digest.halves().0 == seen.body;
    let found = cache.entries().get(&seen.key).and_then(|entry| match entry.filter(is_it) {
        None => Ok(cache.entries().history(&seen.key)?.into_iter().find(is_it)),
        current => Ok(current),
    });
    if matches!(found, Err(Error::DamagedEntry(_))) { Ok(None) } else { found }
}

fn finds_part(cache: &Cache, crawl: &Crawl, view: &View) -> bool {
    let mut entries = crawl.visits.iter().filter_map(|visit| cache.entries().get(&visit.seen?.key).ok()?);
    entries.any(|entry| view.finds_part(&entry.record.head, &entry.body))
}

/// Finds each page of one crawl in the other, even if its link holds a token that has changed.
fn pair<'a>(earlier: &'a Crawl, later: &'a Crawl) -> Vec<(Option<&'a Visit>, Option<&'a Visit>)> {
    let names: [fn(&Visit) -> Option<String>; 5] = [
        |visit| Some(format!("{} {}", visit.url, visit.seen?.key)),
        // Masked URLs look alike, so those that read the same go first.
        |visit| Some(format!("{} {}", without_noise(&visit.url), visit.seen?.content.text)),
        |visit| Some(without_noise(&visit.url)),
        |visit| Some(Names::default().target(&visit.url).into()),
        |visit| Some(format!("{} {}", visit.url.split_once('?')?.0, visit.seen?.content.text)),
    ];
    let mut olds: Vec<Option<&Visit>> = earlier.visits.iter().map(Some).collect();
    let mut pairs: Vec<(Option<&Visit>, &Visit)> = later.visits.iter().map(|visit| (None, visit)).collect();
    for name in names {
        let mut by_name: HashMap<String, Vec<usize>> = HashMap::new();
        for (index, name) in olds.iter().enumerate().filter_map(|(index, old)| Some((index, name((*old)?)?)))
        {
            by_name.entry(name).or_default().push(index);
        }
        for (old, new) in pairs.iter_mut().filter(|(old, _)| old.is_none()) {
            *old = name(new).and_then(|name| olds[by_name.get_mut(&name)?.pop()?].take());
        }
    }
    let pairs = pairs.into_iter().map(|(old, new)| (old, Some(new)));
    pairs.chain(olds.into_iter().flatten().map(|old| (Some(old), None))).collect()
}
