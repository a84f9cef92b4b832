//! One reply or snapshot.

use std::time::SystemTime;

use crawlcache::{Cache, Entry, Key, Layer};
use crawlcache_core::Media;
use crawlcache_crawl::changes::{View, diff_entry};
use crawlcache_html::decode_text;
use hyper::header::CONTENT_DISPOSITION;
use serde_json::{Value, json};

use super::Query;
use super::reply::{self, Answer, Problem};

/// More text than this makes a browser slow.
const MOST_BYTES_SHOWN: usize = 200_000;

/// A reply, or a snapshot with its DOM as the body. Other layers hold nothing to look at.
pub(super) fn open(cache: &Cache, key: &Key) -> Result<Entry, Problem> {
    let mut entry = cache.entries().get(key)?.ok_or_else(Problem::absent)?;
    match entry.record.layer {
        Layer::Http => {}
        Layer::Page => {
            let snapshot = cache.pages().snapshot(key)?.ok_or_else(Problem::absent)?;
            entry.record.head.headers.set("content-type", "text/html; charset=utf-8");
            entry.record.head.headers.set("content-location", snapshot.url);
            entry.body = snapshot.html;
        }
        _ => return Err(Problem::absent()),
    }
    Ok(entry)
}

/// What relative links start from.
pub(super) fn base_of(Entry { record, .. }: &Entry) -> &str {
    record
        .head
        .headers
        .text("content-location")
        .filter(|_| record.layer == Layer::Page)
        .unwrap_or(&record.url)
}

fn add_text(to: &mut Value, body: &[u8], charset: Option<&str>) {
    to["text"] = decode_text(&body[..body.len().min(MOST_BYTES_SHOWN)], charset).into();
    to["is_cut"] = (body.len() > MOST_BYTES_SHOWN).into();
}

pub(super) fn describe(cache: &Cache, key: &Key) -> Answer {
    let Entry { record, body } = open(cache, key)?;
    let (mut it, media_type) = (record.to_json(SystemTime::now()), record.head.media_type());
    it["elapsed"] = record.elapsed.as_secs_f64().into();
    it["preview"] = match media_type.media() {
        Media::Html if !body.is_empty() => "page",
        _ if media_type.essence().starts_with("image/") && !body.is_empty() => "image",
        _ => "text",
    }
    .into();
    if media_type.media() != Media::Binary {
        add_text(&mut it, &body, media_type.parameter("charset"));
    }
    if let Some(snapshot) =
        (record.layer == Layer::Page).then(|| cache.pages().snapshot(key)).transpose()?.flatten()
    {
        let replies = snapshot.replies.iter().map(|reply| {
            let mut data = json!({ "url": reply.url, "status": reply.status });
            add_text(&mut data, &reply.body, Some("utf-8"));
            data
        });
        it["replies"] = replies.collect();
        it["has_screenshot"] = snapshot.screenshot.is_some().into();
        it["final_url"] = snapshot.url.into();
    } else {
        let mut head = record.head.clone();
        head.headers = cache.entries().listed_headers(&record);
        let target = record.url.parse().ok().and_then(|url| head.redirect_target(&url));
        it["redirect"] = target.map(|url| cache.stored_url(&url)).into();
        it["headers"] = head.headers.to_json();
        it["wire_size"] = record.wire_size.into();
        it["versions"] = cache.entries().history(key)?.len().into();
    }
    reply::json(&it)
}

pub(super) fn diff(cache: &Cache, key: &Key, query: &Query) -> Answer {
    let view = query.get("source").is_none().then(View::default);
    reply::json(&diff_entry(cache, key, view.as_ref())?.to_json())
}

pub(super) fn download(cache: &Cache, key: &Key) -> Answer {
    let Entry { record, body } = open(cache, key)?;
    let last = record.url.split('?').next().and_then(|path| path.rsplit('/').next()).unwrap_or_default();
    let mut name: String =
        last.chars().filter(|each| each.is_ascii_alphanumeric() || "-_.".contains(*each)).collect();
    if !name.contains('.') {
        let extension = match record.head.media_type().media() {
            media @ (Media::Html | Media::Json | Media::Xml) => media.name(),
            Media::Binary => "bin",
            _ => "txt",
        };
        name = format!("{}.{extension}", if name.is_empty() { "index" } else { &name });
    }
    let mut reply = reply::inert("application/octet-stream", body)?;
    let disposition = format!("attachment; filename=\"{name}\"").parse().expect("the name is ASCII");
    reply.headers_mut().insert(CONTENT_DISPOSITION, disposition);
    Ok(reply)
}

pub(super) fn screenshot(cache: &Cache, key: &Key) -> Answer {
    reply::inert(
        "image/png",
        cache.pages().snapshot(key)?.and_then(|it| it.screenshot).ok_or_else(Problem::absent)?,
    )
}
