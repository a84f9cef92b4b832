//! What a crawl notes of a reply: its links and its content digest. They spare a warm crawl from decoding and parsing it.

use bytes::Bytes;
use crawlcache::{Head, Headers, Notes};
use crawlcache_client::Fetched;
use crawlcache_core::{ContentDigest, LINKS_NOTE, Media, coding};
use crawlcache_html::{LinkKind, Links};
use url::Url;

use super::Crawler;
use crate::changes::{digest_and, redirect_digest};
use crate::crawler::Task;
use crate::crawler::outline::Outline;
use crate::history::Seen;

/// The limit of the sitemap protocol.
const LARGEST_SITEMAP: u64 = 50 << 20;

type Parser = fn(&[u8], Option<&str>) -> Links;

impl Crawler<'_> {
    pub(super) fn notes(&self, kind: LinkKind, head: &Head, body: &[u8]) -> Notes {
        let mut notes = Notes::default();
        if let Some(Ok(links)) = self.parse(kind, head, body) {
            notes.set(LINKS_NOTE, links.to_stored());
        }
        if has_content_digest(kind, head)
            && let Some((content, outline)) = digest_and(head, body, |text| Outline::of(text, body))
        {
            content.note(&mut notes);
            outline.note(&mut notes);
        }
        notes
    }

    pub(super) fn lacks_notes(&self, task: &Task, Fetched { head, notes, .. }: &Fetched) -> bool {
        (notes.get(LINKS_NOTE).is_none() && parser(task.kind, head).is_some())
            || (!ContentDigest::is_noted(notes) && has_content_digest(task.kind, head))
    }

    pub(super) fn is_too_large(&self, task: &Task, fetched: &Fetched) -> bool {
        fetched.size > self.largest(task.kind) && parser(task.kind, &fetched.head).is_some()
    }

    /// For a page that another adapter stored. Fails if its links cannot be known.
    pub(super) async fn add_notes(&self, task: &Task, fetched: &mut Fetched) -> Result<(), String> {
        let request = self.request_for(task);
        let body = match fetched.body.len() as u64 == fetched.size {
            true => Some(fetched.body.clone()),
            false => {
                let key = fetched.key;
                self.fetcher
                    .with_cache(&request, move |cache, _| Some(cache.entries().get(&key).ok()??.body))
                    .await
            }
        };
        let body = body.ok_or("it was removed from the cache while it was being read")?;
        let notes = self.notes(task.kind, &fetched.head, &body);
        if notes.get(LINKS_NOTE).is_none() {
            self.parse(task.kind, &fetched.head, &body).transpose()?;
        }
        for (name, note) in notes.iter() {
            let (digest, name, note) = (fetched.digest, name.to_owned(), note.clone());
            fetched.notes.set(&name, note.clone());
            self.fetcher.with_cache(&request, move |cache, it| cache.annotate(it, digest, &name, note)).await;
        }
        Ok(())
    }

    fn largest(&self, kind: LinkKind) -> u64 {
        if kind == LinkKind::Sitemap {
            LARGEST_SITEMAP.max(self.plan.max_html_size)
        } else {
            self.plan.max_html_size
        }
    }

    fn parse(&self, kind: LinkKind, head: &Head, body: &[u8]) -> Option<Result<Links, String>> {
        let parse = parser(kind, head).filter(|_| body.len() as u64 <= self.largest(kind))?;
        if kind == LinkKind::Sitemap && body.starts_with(b"\x1f\x8b") {
            let gzip = Headers::from_iter([("content-encoding", "gzip")]);
            let xml = coding::decode(&gzip, Bytes::copy_from_slice(body), self.largest(kind));
            return Some(
                xml.map(|xml| parse(&xml, None)).map_err(|error| format!("an unusable sitemap: {error}")),
            );
        }
        Some(Ok(parse(body, head.media_type().parameter("charset"))))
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
