//! What a reader sees of a reply.

use std::sync::LazyLock;

use crawlcache_core::{Digest, Head, Invalid, Media};
use crawlcache_html::{Css, Document, decode_text};

use super::json;

static TITLE: LazyLock<Css> = LazyLock::new(|| "head > title".parse().expect("the selector is valid"));

/// Which parts of a reply are compared. The default is all that a reader sees.
#[derive(Debug, Clone, Default)]
pub struct View {
    only: Option<Css>,
    except: Option<Css>,
    ignored_fields: Vec<String>,
}

impl View {
    /// Of HTML, the elements that match any selector in `only` and none in `except`. Of JSON, all
    /// but the fields named in `ignored_fields`.
    pub fn new(only: &[String], except: &[String], ignored_fields: &[String]) -> Result<Self, Invalid> {
        let parse = |selectors: &[String]| {
            let list = selectors.join(", ");
            let css = (!selectors.is_empty()).then(|| list.parse::<Css>()).transpose();
            css.map_err(|error| match error {
                crawlcache_html::Error::Selector { why, .. } => Invalid::new("selector", &list, why),
                other => Invalid::new("selector", &list, other),
            })
        };
        Ok(Self { only: parse(only)?, except: parse(except)?, ignored_fields: ignored_fields.to_vec() })
    }

    /// Whether nothing is left out.
    pub fn is_whole(&self) -> bool {
        self.only.is_none() && self.except.is_none() && self.ignored_fields.is_empty()
    }

    pub(super) fn selects(&self) -> bool {
        self.only.is_some()
    }

    /// Whether the selector finds anything in this reply.
    pub(super) fn finds_part(&self, head: &Head, body: &[u8]) -> bool {
        let finds = |page: Document<'_>| self.only.iter().any(|css| css.select(page.root()).next().is_some());
        head.media_type().media() == Media::Html
            && source(head, body).is_some_and(|html| Document::parse(&html).is_ok_and(finds))
    }

    /// The text to compare; `None` if the body is not text.
    pub(super) fn read(&self, head: &Head, body: &[u8]) -> Option<String> {
        let text = source(head, body)?;
        let read = match head.media_type().media() {
            Media::Html => Document::parse(&text).ok().map(|page| self.read_html(&page)),
            // As a number, the version 1.10 would equal 1.1.
            Media::Text if !text.trim_start().starts_with(['{', '[']) => None,
            Media::Json | Media::Text => json::normalise(&text, &self.ignored_fields),
            _ => None,
        };
        Some(read.unwrap_or_else(|| text.replace("\r\n", "\n")))
    }

    fn read_html(&self, page: &Document<'_>) -> String {
        let text = page.visible_text(self.only.as_ref(), self.except.as_ref());
        let is_kept = |title: &_| self.except.iter().all(|css| css.select(*title).next().is_none());
        match TITLE.select(page.root()).next().filter(|_| self.only.is_none()).filter(is_kept) {
            Some(title) => format!("{}\n{text}", title.text()),
            None => text,
        }
    }
}

pub(super) fn source<'a>(head: &Head, body: &'a [u8]) -> Option<std::borrow::Cow<'a, str>> {
    let media_type = head.media_type();
    (media_type.media() != Media::Binary).then(|| decode_text(body, media_type.parameter("charset")))
}

/// A digest of what a reader sees, which outlasts the body in the record of a crawl. `None` if the
/// body is not text.
pub fn gist(head: &Head, body: &[u8]) -> Option<i64> {
    View::default().read(head, body).map(|text| Digest::of(text.as_bytes()).halves().0)
}

/// Whether a JSON field or a query parameter is of the kind that differs in every reply.
pub(super) fn is_noise(name: &str, value: &str) -> bool {
    const IDS: [&str; 5] = ["requestid", "traceid", "correlationid", "sessionid", "sessid"];
    let word = name.replace(['-', '_', '.'], "").to_ascii_lowercase();
    // A token may also be a word or a coin, and session 12 a talk at a conference.
    let is_token = word.ends_with("token") && value.len() >= 16 && !value.starts_with("0x");
    let is_id = IDS.iter().any(|id| word.ends_with(id)) && value.len() >= 8;
    let is_nonce = word.ends_with("nonce") && !word.ends_with("annonce");
    is_token || is_id || is_nonce || word.contains("csrf") || word.contains("xsrf")
}

/// A name for a URL that is the same whatever tokens it holds.
pub fn without_noise(url: &str) -> String {
    let (path, query) = url.split_once('?').unwrap_or((url, ""));
    let counts = |pair: &&str| !pair.split_once('=').is_some_and(|(name, value)| is_noise(name, value));
    // Java servers add `;jsessionid=…` to every link for a client that keeps no cookies.
    let session = path.rsplit_once(';').filter(|(_, pair)| !pair.contains('/') && !counts(pair));
    let path = session.map_or(path, |(rest, _)| rest);
    std::iter::once(path)
        .chain(query.split('&').filter(|pair| !pair.is_empty()).filter(counts))
        .collect::<Vec<_>>()
        .join("&")
}
