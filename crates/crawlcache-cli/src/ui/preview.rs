//! Cached pages, made harmless twice over: they are written out again without their active parts,
//! and the browser is told to run nothing and to load only what is under `cached/`.

use crawlcache::{Cache, Entry, Key, Request};
use crawlcache_core::Media;
use crawlcache_html::{Document, decode_text};
use hyper::StatusCode;
use url::{Position, Url};

use super::entry::{base_of, open};
use super::reply::{self, Answer, Problem};

pub(super) fn page(cache: &Cache, key: &Key, home: &str) -> Answer {
    let entry = open(cache, key)?;
    let media_type = entry.record.head.media_type();
    if media_type.media() != Media::Html {
        return resource(entry);
    }
    let (html, base) =
        (decode_text(&entry.body, media_type.parameter("charset")), Url::parse(base_of(&entry)));
    let cached = format!("{home}cached/");
    let local = |url: &Url| match url.scheme() {
        "http" | "https" => {
            Some(format!("{cached}{}/{}", url.scheme(), &url[Position::BeforeHost..Position::AfterQuery]))
        }
        "data" => Some(url.to_string()),
        _ => None,
    };
    let policy = format!(
        "sandbox allow-same-origin; default-src 'none'; base-uri 'none'; form-action 'none'; frame-ancestors 'self'; \
         style-src 'unsafe-inline' {cached}; img-src data: {cached}; font-src data: {cached}"
    );
    let (content_type, body) = match (Document::parse(&html), base) {
        (Ok(page), Ok(base)) => ("text/html; charset=utf-8", page.to_inert_html(&base, local)),
        (Err(why), _) => ("text/plain; charset=utf-8", format!("No preview: {why}.")),
        (_, Err(_)) => return Err(Problem::absent()),
    };
    Ok(reply::with(StatusCode::OK, content_type, &policy, body))
}

/// The path mirrors the URL, so that relative links in a style sheet work.
pub(super) fn asset(cache: &Cache, url: &str, query: Option<&str>) -> Answer {
    let mut request = Request::get(url)?;
    request.url.set_query(query);
    let mut found = cache.stored(&request);
    // Browsers send headers that become part of the key. A remote store would have to be scanned for those.
    if found.is_none() && !cache.location().is_remote() {
        let records = cache.entries().records_for(&request.url)?;
        let record = records.iter().find(|record| record.method == "GET" && record.head.status == 200);
        found = record.map(|record| cache.entries().get(&record.key)).transpose()?.flatten();
    }
    resource(found.ok_or_else(Problem::absent)?)
}

fn resource(Entry { record, body }: Entry) -> Answer {
    let essence = record.head.media_type().essence();
    let is_passive = essence == "text/css" || essence.starts_with("image/") || essence.contains("font");
    if is_passive { reply::inert(&essence, body) } else { Err(Problem::absent()) }
}
