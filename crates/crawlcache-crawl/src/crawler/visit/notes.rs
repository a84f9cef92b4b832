//! What a crawl notes of a reply: its links and its content digest. They spare a warm crawl from decoding and parsing it.

use bytes::Bytes;
use crawlcache::{Head, Headers, Notes};
use crawlcache_client::Fetched;
use crawlcache_core::{ContentDigest, LINKS_NOTE, Media, coding, units};
use crawlcache_html::{LinkKind, Links};
use url::Url;

use super::Crawler;
use crate::changes::{content_digest, redirect_digest};
use crate::crawler::Task;
use crate::history::Seen;

/// The limit of the sitemap protocol.
const LARGEST_SITEMAP: u64 = 50 << 20;

type Parser = fn(&[u8], Option<&str>) -> Links;

impl Crawler<'_> {
    pub(super) fn notes(&self, url: &Url, kind: LinkKind, head: &Head, body: &[u8]) -> Notes {
        let mut notes = Notes::default();
        if let Some(links) = self.parse(url, kind, head, body) {
            notes.set(LINKS_NOTE, links.to_stored());
        }
        if let Some(content) = has_content_digest(kind, head).then(|| content_digest(head, body)).flatten() {
            content.note(&mut notes);
        }
        notes
    }

    pub(super) fn lacks_notes(&self, task: &Task, Fetched { head, notes, .. }: &Fetched) -> bool {
        (notes.get(LINKS_NOTE).is_none() && parser(task.kind, head).is_some())
            || (!ContentDigest::is_noted(notes) && has_content_digest(task.kind, head))
    }

    /// For a page that another adapter stored.
    pub(super) async fn add_notes(&self, task: &Task, fetched: &mut Fetched) {
        if fetched.size > self.largest(task.kind) && parser(task.kind, &fetched.head).is_some() {
            let limit = units::show_size(self.largest(task.kind));
            return self.notice(
                &task.url,
                &format!(
                    "has a page of over {limit}, whose links are not followed (--max-html-size): {}",
                    task.url.path()
                ),
            );
        }
        let request = self.request(&task.url);
        let body = match fetched.body.is_empty() {
            true => self.fetcher.with_cache(&request, |cache, it| Some(cache.stored(it)?.body)).await,
            false => Some(fetched.body.clone()),
        };
        let notes = body.map_or_default(|body| self.notes(&task.url, task.kind, &fetched.head, &body));
        for (name, note) in notes.iter() {
            let (digest, name, note) = (fetched.digest, name.to_owned(), note.clone());
            fetched.notes.set(&name, note.clone());
            self.fetcher.with_cache(&request, move |cache, it| cache.annotate(it, digest, &name, note)).await;
        }
    }

    fn largest(&self, kind: LinkKind) -> u64 {
        if kind == LinkKind::Sitemap {
            LARGEST_SITEMAP.max(self.plan.max_html_size)
        } else {
            self.plan.max_html_size
        }
    }

    fn parse(&self, url: &Url, kind: LinkKind, head: &Head, body: &[u8]) -> Option<Links> {
        let parse = parser(kind, head).filter(|_| body.len() as u64 <= self.largest(kind))?;
        if kind == LinkKind::Sitemap && body.starts_with(b"\x1f\x8b") {
            let gzip = Headers::from_iter([("content-encoding", "gzip")]);
            let xml = coding::decode(&gzip, Bytes::copy_from_slice(body), self.largest(kind));
            let xml = xml.inspect_err(|error| {
                self.notice(url, &format!("has an unusable sitemap, {}: {error}", url.path()))
            });
            return Some(parse(&xml.unwrap_or_default(), None));
        }
        Some(parse(body, head.media_type().parameter("charset")))
    }
}

fn parser(kind: LinkKind, head: &Head) -> Option<Parser> {
    let media_type = head.media_type();
    match (media_type.media(), kind) {
        _ if !(200..300).contains(&head.status) => None,
        (Media::Html, LinkKind::Page) => Some(Links::in_html),
        // Scripts that write sitemaps often leave the content type at its default.
        (Media::Html, LinkKind::Sitemap) => Some(|body, charset| match Links::in_sitemap(body, charset) {
            none if none == Links::default() => Links::in_html(body, charset),
            links => links,
        }),
        (Media::Style, _) => Some(Links::in_css),
        (_, LinkKind::Sitemap) | (Media::Xml, LinkKind::Page) => Some(Links::in_sitemap),
        (_, LinkKind::Page) if media_type.0.is_empty() => Some(Links::in_html),
        _ => None,
    }
}

fn has_content_digest(kind: LinkKind, head: &Head) -> bool {
    matches!(kind, LinkKind::Page | LinkKind::File)
        && head.status < 300
        && head.media_type().media() != Media::Binary
}

pub(super) fn seen(url: &Url, Fetched { key, head, digest, notes, .. }: &Fetched) -> Seen {
    let content = ContentDigest::noted(notes).or_else(|| Some(redirect_digest(&head.redirect_target(url)?)));
    let content = content.unwrap_or(ContentDigest::of_bytes(*digest));
    Seen { key: *key, status: head.status, body: digest.halves().0, content, is_rendered: false }
}
