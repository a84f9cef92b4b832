//! The overview, and the lists of replies and snapshots.

use std::collections::BTreeMap;
use std::time::{Duration, SystemTime};

use crawlcache::{Cache, Error, Filter, Invalid, Key, Layer, Location, Outcome, Search};
use crawlcache_crawl::changes::{View, diff_entry};
use serde_json::{Value, json};

use super::Query;
use super::reply::{self, Answer};

const SITES_SHOWN: usize = 50;
/// Each band of age, and the days at which it ends.
const AGES: [(&str, u64); 4] =
    [("Under a day", 1), ("Under a week", 7), ("Under 30 days", 30), ("Older", u64::MAX)];

#[derive(Default)]
struct Totals {
    entries: u64,
    size: u64,
    ages: [u64; AGES.len()],
    has_replies: bool,
    has_snapshots: bool,
}

/// What a command needs to use this cache, from any folder.
fn cache_flag(cache: &Cache) -> String {
    let location = match cache.location() {
        Location::Folder(path) => std::path::absolute(path).as_ref().unwrap_or(path).display().to_string(),
        other => other.to_string(),
    };
    format!("--cache '{}'", location.replace('\'', r"'\''"))
}

pub(super) fn overview(cache: &Cache) -> Answer {
    let (stats, now) = (cache.stats()?, SystemTime::now());
    let band = |age: Duration| AGES.iter().take_while(|(_, days)| age.as_secs() / 86_400 >= *days).count();
    let mut sites: BTreeMap<&str, Totals> = BTreeMap::new();
    for site in
        stats.sites.iter().filter(|site| matches!(site.layer, Layer::Http | Layer::Page | Layer::Selectors))
    {
        let totals = sites.entry(&site.name).or_default();
        totals.entries += site.entries;
        totals.size += site.size;
        totals.has_replies |= site.layer == Layer::Http;
        totals.has_snapshots |= site.layer == Layer::Page;
        site.ages(now).for_each(|(age, entries)| totals.ages[band(age)] += entries);
    }
    let mut sites = Vec::from_iter(sites);
    sites.sort_by_key(|(_, totals)| std::cmp::Reverse(totals.size));
    let site = |(name, it): &(&str, Totals)| {
        json!({
            "name": name, "entries": it.entries, "size": it.size, "ages": it.ages,
            "replies": it.has_replies, "snapshots": it.has_snapshots,
        })
    };
    let counts = &stats.counts;
    let outcomes = [Outcome::Hit, Outcome::Revalidated, Outcome::Stale, Outcome::Miss];
    reply::json(&json!({
        "location": cache.location().to_string(),
        "flag": cache_flag(cache),
        "size": sites.iter().map(|(_, totals)| totals.size).sum::<u64>(),
        "stored_size": stats.stored_size,
        "requests": outcomes.map(|outcome| counts.get(outcome.name())),
        "replies": {
            "entries": stats.total(Layer::Http).0,
            "bytes_saved": counts.bytes_saved(),
            "time_saved": counts.time_saved().as_secs_f64(),
        },
        "snapshots": {
            "entries": stats.total(Layer::Page).0,
            "saved": counts.renders_saved(),
            "time_saved": counts.render_time_saved().as_secs_f64(),
        },
        "selectors": {
            "saved": counts.get("saved/llm-calls"),
            "calls": counts.get("llm/calls"),
            "records": counts.get("extracted/records"),
        },
        "ages": AGES.map(|(name, _)| name),
        "site_count": sites.len(),
        "sites": sites.iter().take(SITES_SHOWN).map(site).collect::<Value>(),
    }))
}

/// `q` is a pattern if it has a `*`, and otherwise any part of a URL.
pub(super) fn search(layer: Layer, query: &Query) -> Result<Search, Invalid> {
    let class = |text: &str| text.parse::<u8>().map_err(|error| Invalid::new("status", text, error));
    let class = query.get("status").map(class).transpose()?.map(u16::from);
    let (url, text) = match query.get("q").unwrap_or_default() {
        pattern if pattern.contains('*') => (Some(pattern.parse()?), ""),
        text => (None, text),
    };
    let filter = Filter {
        layer,
        url,
        host: query.site()?,
        statuses: class.into_iter().flat_map(|class| class * 100..class * 100 + 100).collect(),
        content_type: query.get("type").map(Into::into),
        ..Filter::default()
    };
    Ok(Search { filter, text: text.into(), after: query.get("after").map(Into::into) })
}

pub(super) fn records(cache: &Cache, layer: Layer, query: &Query) -> Answer {
    let (found, now) = (cache.entries().search(&search(layer, query)?)?, SystemTime::now());
    let mut records = Vec::new();
    for record in &found.records {
        if query.get("changed").is_none() || has_changed(cache, &record.key)? {
            records.push(record.to_json(now));
        }
    }
    reply::json(&json!({ "records": records, "next": found.next, "read": found.read }))
}

fn has_changed(cache: &Cache, key: &Key) -> Result<bool, Error> {
    match cache.entries().history(key) {
        Ok(earlier) if earlier.is_empty() => Ok(false),
        Ok(_) => Ok(!diff_entry(cache, key, Some(&View::default()))?.pieces.is_empty()),
        Err(Error::DamagedEntry(_)) => Ok(false),
        Err(error) => Err(error),
    }
}
