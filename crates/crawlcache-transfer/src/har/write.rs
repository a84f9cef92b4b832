//! Writes a HAR, with every field that version 1.2 requires.

use std::io::{self, Write};

use crawlcache_core::Headers;
use serde::Serialize;
use serde_json::{Value, json};
use url::Url;

use crate::exported::{self, Exported};
use crate::json::{Content, latin1};
use crate::times::timestamp;

#[derive(Default)]
pub(crate) struct Writer {
    has_entries: bool,
}

/// An object with one more field, which is written last and without a copy.
#[derive(Serialize)]
struct With<T> {
    #[serde(flatten)]
    fields: Value,
    #[serde(flatten)]
    last: T,
}

#[derive(Serialize)]
#[serde(rename_all = "lowercase")]
enum Last<'a> {
    Response(&'a With<Last<'a>>),
    Content(&'a With<Last<'a>>),
    Text(Content<'a>),
}

impl exported::Writer for Writer {
    fn begin(&mut self, out: &mut dyn Write) -> io::Result<()> {
        let creator = json!({ "name": "crawlcache", "version": env!("CARGO_PKG_VERSION") });
        write!(out, r#"{{"log":{{"version":"1.2","creator":{creator},"entries":["#)
    }

    fn add(&mut self, reply: &Exported, out: &mut dyn Write) -> io::Result<()> {
        let (record, head, text) = (&reply.record, &reply.head, Content::of(reply));
        let url = Url::parse(&record.url).map_err(io::Error::other)?;
        let query: Value =
            url.query_pairs().map(|(name, value)| json!({ "name": name, "value": value })).collect();
        let milliseconds = record.elapsed.as_secs_f64() * 1e3;
        let header = |name| latin1(head.headers.get(name).unwrap_or_default());
        let mut content = json!({ "size": reply.body.len(), "mimeType": header("content-type") });
        if !text.is_text() {
            content["encoding"] = "base64".into();
        }
        let response = json!({
            "status": head.status, "statusText": latin1(head.reason_phrase()), "httpVersion": head.version,
            "headers": pairs(&head.headers), "cookies": [], "redirectURL": header("location"),
            "headersSize": -1, "bodySize": record.wire_size,
        });
        let entry = json!({
            "startedDateTime": format!("{:.3}", timestamp(record.checked_at)), "time": milliseconds,
            "request": {
                "method": record.method, "url": record.url, "httpVersion": head.version,
                "headers": pairs(&reply.request_headers()), "cookies": [], "queryString": query,
                "headersSize": -1, "bodySize": -1,
            },
            "cache": {}, "timings": { "send": 0, "wait": milliseconds, "receive": 0 },
            "_crawlcache": reply.provenance,
        });
        let content = With { fields: content, last: Last::Text(text) };
        let response = With { fields: response, last: Last::Content(&content) };
        out.write_all(if std::mem::replace(&mut self.has_entries, true) { b",\n" } else { b"\n" })?;
        Ok(serde_json::to_writer(out, &With { fields: entry, last: Last::Response(&response) })?)
    }

    fn end(&mut self, out: &mut dyn Write) -> io::Result<()> {
        out.write_all(b"\n]}}\n")
    }
}

fn pairs(headers: &Headers) -> Value {
    headers.iter().map(|(name, value)| json!({ "name": latin1(name), "value": latin1(value) })).collect()
}
