//! One short message for many URLs of a site is a ban or an outage, whatever it says.

use std::collections::{HashMap, HashSet};

use serde_json::Value;

use super::shrinking::{FAR, SMALLEST_PAGE};
use super::words;
use crate::short_page::ShortPage;
use crate::{Digest, Head, Key, Media};

/// A larger body is no notice.
pub const LARGEST_NOTICE: usize = 32 << 10;
/// Bytes of text.
const LONGEST_NOTICE: usize = 600;
/// On a site whose other pages are far larger, so many URLs with one notice show a ban.
const URLS_AMONG_PAGES: usize = 3;
/// Without that evidence it takes so many paths.
const PATHS_ALONE: usize = 5;
/// Of sites, and of notices. One that is forgotten has to repeat itself again.
const REMEMBERED: usize = 4096;
/// Of one notice. More are taken for an ordinary answer, and are never taken back.
const MOST_SIGHTINGS: usize = 16;

/// What [`Notices`] makes of a reply.
#[derive(Debug, PartialEq, Eq)]
pub enum Repetition {
    /// Nothing speaks against it.
    Unsuspected,
    /// It is a ban. So are the replies under these keys, if they still have the bodies with these digests.
    Ban(Vec<(Key, Digest)>),
}

/// The short messages that sites have sent lately.
#[derive(Debug, Default)]
pub struct Notices {
    /// The size of each site's largest page.
    largest: HashMap<Digest, usize>,
    seen: HashMap<Digest, Sightings>,
}

#[derive(Debug, Default)]
struct Sightings {
    is_ban: bool,
    urls: HashSet<Digest>,
    paths: HashSet<Digest>,
    entries: Vec<(Key, Digest)>,
}

impl Notices {
    /// Notes the size of a reply from the site of `url`.
    pub fn note_size(&mut self, url: &str, head: &Head, size: usize) {
        if head.status == 200 && size >= SMALLEST_PAGE && is_readable(head) {
            forget_if_full(&mut self.largest);
            let largest = self.largest.entry(site(url)).or_default();
            *largest = size.max(*largest);
        }
    }

    /// Judges the reply for a stored `url`. In a session one message may be the right answer to many requests,
    /// such as "choose a store first", so there it counts only among far larger pages.
    pub fn judge(
        &mut self,
        (key, url): (Key, &str),
        head: &Head,
        body: &[u8],
        has_session: bool,
    ) -> Repetition {
        let Some(message) = message(head, body) else { return Repetition::Unsuspected };
        let is_among_pages = self.largest.get(&site(url)).is_some_and(|size| body.len() * FAR < *size);
        forget_if_full(&mut self.seen);
        let seen = self.seen.entry(Digest::of_fields([site(url), less_ids(&message, url)])).or_default();
        if seen.entries.len() < MOST_SIGHTINGS && !seen.is_ban {
            seen.entries.push((key, Digest::of(body)));
            seen.urls.insert(Digest::of(url.as_bytes()));
            let path = url.split('?').next().unwrap_or(url);
            seen.paths.extend((!has_session).then(|| Digest::of(path.as_bytes())));
        }
        seen.is_ban |=
            seen.paths.len() >= PATHS_ALONE || (is_among_pages && seen.urls.len() >= URLS_AMONG_PAGES);
        if seen.is_ban { Repetition::Ban(std::mem::take(&mut seen.entries)) } else { Repetition::Unsuspected }
    }
}

fn forget_if_full<T>(table: &mut HashMap<Digest, T>) {
    if table.len() >= REMEMBERED {
        table.clear();
    }
}

fn site(url: &str) -> Digest {
    Digest::of(url.split('/').nth(2).unwrap_or_default().as_bytes())
}

fn is_readable(head: &Head) -> bool {
    head.media_type().0.is_empty()
        || matches!(head.media_type().media(), Media::Html | Media::Json | Media::Text)
}

/// The text of a reply that holds a sentence and no more. An empty list is an answer, and so are a form and the
/// shell of an app.
fn message(head: &Head, body: &[u8]) -> Option<String> {
    (head.status == 200 && body.len() <= LARGEST_NOTICE && is_readable(head)).then_some(())?;
    let is_sentence = |text: &str| {
        words(text).filter(|word| word.chars().all(char::is_alphabetic)).count() >= 3
            || text.chars().filter(|each| !each.is_ascii() && each.is_alphabetic()).count() >= 4
    };
    if matches!(body.trim_ascii_start(), [b'{' | b'[', ..]) {
        let reply: Value = serde_json::from_slice(body.get(..LONGEST_NOTICE).unwrap_or(body)).ok()?;
        let fields = || reply.as_object().into_iter().flat_map(|fields| fields.values());
        let parts = fields().chain(fields().filter_map(Value::as_object).flat_map(|fields| fields.values()));
        let is_notice = !fields().any(Value::is_array) && parts.filter_map(Value::as_str).any(is_sentence);
        return is_notice.then(|| reply.to_string());
    }
    let page = ShortPage::read(body).filter(|page| page.text.len() <= LONGEST_NOTICE)?;
    let text = String::from_utf8_lossy(&page.text);
    let has_more =
        page.count("<a ") > 2 || ["<form", "<script", "<iframe"].iter().any(|it| page.count(it) > 0);
    // Pages with one caption may differ in their pictures and links.
    (!has_more && is_sentence(&text)).then(|| format!("{text} {}", String::from_utf8_lossy(&page.markup)))
}

/// A ban often bears a reference or a time, which is a long word with digits that the URL does not have.
fn less_ids(message: &str, url: &str) -> Digest {
    let is_id = |word: &&str| {
        word.len() >= 8
            && word.bytes().filter(u8::is_ascii_digit).count() >= 3
            && !words(url).any(|own| own.eq_ignore_ascii_case(word))
    };
    let has_ids = words(message).filter(|word| word.len() > 3 && !is_id(word)).count() >= 6;
    Digest::of_fields(words(message).filter(|word| !(has_ids && is_id(word))))
}
