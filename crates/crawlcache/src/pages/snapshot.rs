//! A rendered page, and its form as an entry. See `docs/format.md`.

use bytes::Bytes;
use crawlcache_core::snapshot::Manifest;
use crawlcache_core::{Entry, Head, Headers, Record};

/// Holds the final URL where that is another one. A header is where the request's secrets get hidden.
const FINAL_URL: &str = "Content-Location";

/// Each holds one of [`Snapshot::missing`].
const MISSING: &str = "Missing";

/// A page as a browser rendered it.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Snapshot {
    /// Where the browser ended up.
    pub url: String,
    /// The status of the last document.
    pub status: u16,
    /// The DOM in UTF-8, whatever encoding it declares.
    pub html: Bytes,
    /// The JSON that the page's scripts fetched.
    pub replies: Vec<DataReply>,
    /// A PNG.
    pub screenshot: Option<Bytes>,
    /// The requests that it was made without, each as its URL and the reason.
    pub missing: Vec<String>,
    /// What the adapter wants kept with it.
    pub extra: Bytes,
}

/// A JSON reply to a script's request.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct DataReply {
    /// The request's URL, normalised and with secrets masked.
    pub url: String,
    /// The reply's status.
    pub status: u16,
    /// Its decoded body.
    pub body: Bytes,
}

fn split_fragment(url: &str) -> (&str, &str) {
    url.split_at(url.find('#').unwrap_or(url.len()))
}

/// The final URL as it is stored, if it is not the one that was asked for.
pub(super) fn moved_to(record: &Record) -> Option<&str> {
    record.head.headers.text(FINAL_URL)
}

impl Snapshot {
    /// One body holds all the parts, so that they are written, shared and evicted together.
    pub(super) fn pack(&self, asked: &str) -> (Head, Bytes, Manifest) {
        let ((asked, asked_fragment), (url, fragment)) = (split_fragment(asked), split_fragment(&self.url));
        let keeps_fragment = fragment == asked_fragment;
        // A site's dictionary is learned from its HTML, and a picture would spoil it.
        let media = if self.screenshot.is_some() { "text/plain" } else { "text/html; charset=utf-8" };
        let mut headers = Headers::from_iter([("Content-Type", media)]);
        if (url, fragment) != (asked, asked_fragment) {
            headers.push(FINAL_URL, if keeps_fragment { url } else { &self.url });
        }
        self.missing.iter().for_each(|failure| headers.push(MISSING, failure));
        let bodies = self.replies.iter().map(|reply| &reply.body);
        let parts = [&self.html].into_iter().chain(bodies).chain(&self.screenshot).chain([&self.extra]);
        let manifest = Manifest {
            html_size: self.html.len(),
            replies: self.replies.iter().map(|it| (it.url.clone(), it.status, it.body.len())).collect(),
            screenshot_size: self.screenshot.as_ref().map(Bytes::len),
            keeps_fragment,
            ..Manifest::default()
        };
        let body = parts.map(|part| &part[..]).collect::<Vec<_>>().concat();
        (Head::new(self.status, headers), body.into(), manifest)
    }

    pub(super) fn unpack(Entry { record, mut body }: Entry, manifest: &Manifest, asked: &str) -> Self {
        let mut next = |size: usize| body.split_to(size.min(body.len()));
        let html = next(manifest.html_size);
        let replies = (manifest.replies.iter())
            .map(|(url, status, size)| DataReply { url: url.clone(), status: *status, body: next(*size) })
            .collect();
        let screenshot = manifest.screenshot_size.map(next);
        let url = match moved_to(&record) {
            None => asked.to_owned(),
            Some(url) if manifest.keeps_fragment => format!("{url}{}", split_fragment(asked).1),
            Some(url) => url.to_owned(),
        };
        let missing = record.head.headers.all(MISSING).map(|it| String::from_utf8_lossy(it).into()).collect();
        Self { url, status: record.head.status, html, replies, screenshot, missing, extra: body }
    }
}
