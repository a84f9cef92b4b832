//! A crawl's JSON output, with `results` and `stats` as SiteOne Crawler writes them.

use std::collections::BTreeMap;

use crawlcache::{Cache, Counts, Head, Outcome};
use crawlcache_core::Media;
use crawlcache_core::units::show_size;
use crawlcache_crawl::{FailureKind, Page, Report};
use serde_json::json;

const HTML: u8 = 1;
const OTHER: u8 = 10;
const NO_CACHE_HEADERS: u32 = 1 << 15;
const NO_REPLY: u32 = 1 << 16;

#[derive(Default)]
pub(super) struct JsonReport {
    /// Already as text, which takes a tenth of the memory.
    results: Vec<String>,
    total_size: u64,
    /// Seconds, and whether the reply was HTML.
    times: Vec<(f64, bool)>,
    by_status: BTreeMap<String, usize>,
}

fn rounded(seconds: f64) -> f64 {
    (seconds * 1000.0).round() / 1000.0
}

impl JsonReport {
    pub(super) fn add(&mut self, cache: &Cache, page: &Page) {
        let has_secrets = cache.entries().keyer().has_secrets(&page.url);
        let url = if has_secrets { cache.stored_url(&page.url) } else { page.url.to_string() };
        let answer = page.answer.as_ref().ok();
        let status = match &page.answer {
            Ok(answer) => answer.head.status.to_string(),
            Err(FailureKind::Connect) => "-1:CON".into(),
            Err(FailureKind::Timeout) => "-2:TIM".into(),
            Err(FailureKind::Broken) => "-3:RST".into(),
        };
        let (size, seconds) = answer.map_or((0, 0.0), |answer| (answer.size, answer.elapsed.as_secs_f64()));
        let kind = answer.map_or(OTHER, |answer| type_number(&answer.head));
        let (flags, lifetime) = answer.map_or((NO_REPLY, None), |answer| caching_headers(&answer.head));
        *self.by_status.entry(status.split(':').next().unwrap_or_default().to_owned()).or_default() += 1;
        self.total_size += size;
        self.times.push((seconds, kind == HTML));
        let result = json!({
            "url": url, "status": status, "elapsedTime": rounded(seconds), "size": size, "type": kind,
            "cacheTypeFlags": flags, "cacheLifetime": lifetime, "extras": [],
            "cache": answer.map(|answer| answer.outcome.name()), "error": page.failure,
        });
        self.results.push(result.to_string());
    }

    pub(super) fn finish(mut self, report: &Report, counts: &Counts) -> String {
        self.times.sort_by(|one, other| one.0.total_cmp(&other.0));
        let all: Vec<f64> = self.times.iter().map(|(seconds, _)| *seconds).collect();
        let of_pages: Vec<f64> =
            self.times.iter().filter(|(_, is_html)| *is_html).map(|(seconds, _)| *seconds).collect();
        let typical = if of_pages.is_empty() { &all } else { &of_pages };
        let at = |times: &[f64], index: usize| rounded(times.get(index).copied().unwrap_or_default());
        let sum = all.iter().fold(0.0, |sum, seconds| sum + seconds);
        let stats = json!({
            "totalUrls": all.len(),
            "totalSize": self.total_size,
            "totalSizeFormatted": show_size(self.total_size),
            "totalExecutionTime": rounded(report.elapsed.as_secs_f64()),
            "totalRequestsTimes": rounded(sum),
            "totalRequestsTimesAvg": rounded(sum / all.len().max(1) as f64),
            "totalRequestsTimesMin": at(&all, 0),
            "totalRequestsTimesMax": at(&all, all.len().saturating_sub(1)),
            "totalRequestsTimesP90": at(typical, (typical.len() * 9).div_ceil(10).saturating_sub(1)),
            "countByStatus": self.by_status,
            "hits": report.count(Outcome::Hit),
            "revalidations": report.count(Outcome::Revalidated),
            "stale": report.count(Outcome::Stale),
            "misses": report.count(Outcome::Miss),
            "uncached": report.count(Outcome::Bypass),
            "failures": report.failures,
            "bytesSaved": counts.bytes_saved(),
            "timeSaved": rounded(counts.time_saved().as_secs_f64()),
            "skipped": report.skipped.iter().map(|(skip, count)| (skip.name(), count)).collect::<BTreeMap<_, _>>(),
            "traps": report.traps.iter().map(|(trap, (count, _))| (trap.name(), count)).collect::<BTreeMap<_, _>>(),
            "complete": report.is_complete(),
        });
        let crawler = json!({ "name": "crawlcache", "version": env!("CARGO_PKG_VERSION") });
        format!(
            "{{\n\"crawler\": {crawler},\n\"results\": [\n{}\n],\n\"stats\": {stats:#}\n}}\n",
            self.results.join(",\n")
        )
    }
}

fn type_number(head: &Head) -> u8 {
    let essence = head.media_type().essence();
    let has = |words: &[&str]| words.iter().any(|word| essence.contains(word));
    match head.media_type().media() {
        _ if head.is_redirect() => 9,
        _ if has(&["image/"]) => 4,
        _ if has(&["video/"]) => 5,
        _ if has(&["font"]) => 6,
        _ if has(&["pdf", "msword", "vnd.ms-", "officedocument", "opendocument"]) => 7,
        _ if has(&["audio/"]) => 11,
        Media::Html => HTML,
        Media::Script => 2,
        Media::Style => 3,
        Media::Json => 8,
        Media::Xml => 12,
        Media::Text | Media::Binary => OTHER,
    }
}

/// A bit for each caching header and directive that the origin sent, and its `max-age`.
fn caching_headers(head: &Head) -> (u32, Option<i64>) {
    const HEADERS: [&str; 4] = ["cache-control", "expires", "etag", "last-modified"];
    const DIRECTIVES: [&str; 11] = [
        "max-age",
        "s-maxage",
        "stale-while-revalidate",
        "stale-if-error",
        "public",
        "private",
        "no-cache",
        "no-store",
        "must-revalidate",
        "proxy-revalidate",
        "immutable",
    ];
    let directive = |name: &str| {
        let mut items = head.headers.list("cache-control").filter_map(|item| str::from_utf8(item).ok());
        items.find_map(|item| {
            Some(item.split_once('=').unwrap_or((item, "")))
                .filter(|(each, _)| each.eq_ignore_ascii_case(name))
        })
    };
    let present = HEADERS
        .iter()
        .map(|name| head.headers.get(name).is_some())
        .chain(DIRECTIVES.iter().map(|name| directive(name).is_some()));
    let flags = present.enumerate().fold(0, |flags, (bit, is_set)| flags | u32::from(is_set) << bit);
    (
        if flags == 0 { NO_CACHE_HEADERS } else { flags },
        directive("max-age").and_then(|(_, seconds)| seconds.parse().ok()),
    )
}
