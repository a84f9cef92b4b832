//! Whether two replies say the same, apart from their tokens and clocks.

use std::ops::Range;
use std::time::{SystemTime, UNIX_EPOCH};

use super::steps::{Id, id};
use super::tokens;
use crate::{Entry, Head, Media};

/// Pages that differ in more tokens than this hold different things.
const MOST_CHANGED_TOKENS: usize = 4;

/// Whether two stored replies read the same. A token that a visitor can see, or that is in data, may be
/// what was asked for, so only those in a page's markup are passed over.
pub(crate) fn reads_same(one: &Entry, other: &Entry) -> bool {
    let is_page = one.record.head.media_type().media() == Media::Html;
    let read = |entry: &Entry| {
        let (body, mut noise) = (&entry.body[..], Vec::new());
        let mut markup = markup(body).peekable();
        for token in tokens::find(body).filter(|token| is_page && !is_in_link(body, token.start)) {
            while markup.next_if(|span| span.end <= token.start).is_some() {}
            noise.extend(markup.peek().filter(|span| span.start <= token.start).map(|_| token));
        }
        (digest(&entry.record.head, body, &noise, entry.record.stored_at), noise)
    };
    let ((one_digest, one_tokens), (other_digest, other_tokens)) = (read(one), read(other));
    let pairs = one_tokens.into_iter().zip(other_tokens).map(|(a, b)| (&one.body[a], &other.body[b]));
    let changed: std::collections::HashSet<_> = pairs.filter(|(a, b)| a != b).collect();
    one_digest == other_digest && changed.len() <= MOST_CHANGED_TOKENS
}

/// Whether this place is in the path of a link or a picture, which says what that is.
fn is_in_link(page: &[u8], at: usize) -> bool {
    let start = page[..at].iter().rposition(|byte| b"\"'?;> ".contains(byte)).unwrap_or_default();
    page[..start].ends_with(b"href=") || page[..start].ends_with(b"src=")
}

/// How a step turned out, whatever tokens came with it.
pub(super) fn outcome(head: &Head, body: &[u8], at: SystemTime) -> Id {
    digest(head, body, &tokens::find(body).collect::<Vec<_>>(), at)
}

fn digest(head: &Head, body: &[u8], tokens: &[Range<usize>], at: SystemTime) -> Id {
    let now = at.duration_since(UNIX_EPOCH).unwrap_or_default().as_secs();
    let location = head.headers.get("location").unwrap_or_default();
    let mut fields = vec![head.status.to_le_bytes().to_vec()];
    fields.push(without(location, &tokens::find(location).collect::<Vec<_>>(), now));
    fields.extend((!head.is_redirect()).then(|| without(body, tokens, now)));
    id(fields)
}

/// The text less these tokens, and less the clocks that show `now`.
fn without(text: &[u8], tokens: &[Range<usize>], now: u64) -> Vec<u8> {
    let (mut kept, mut at, mut tokens) = (Vec::with_capacity(text.len()), 0, tokens.iter().peekable());
    while at < text.len() {
        let starts_number = text[at].is_ascii_digit() && !text[..at].last().is_some_and(u8::is_ascii_digit);
        if let Some(token) = tokens.next_if(|token| token.start <= at) {
            at = at.max(token.end);
        } else if starts_number && let Some(length) = clock(&text[at..], now) {
            at += length;
        } else {
            kept.push(text[at]);
            at += 1;
        }
    }
    kept
}

/// The length of the clock that `text` starts with. Any other time, such as a departure, is content.
fn clock(text: &[u8], now: u64) -> Option<usize> {
    let digits = |from: usize| text.iter().skip(from).take_while(|byte| byte.is_ascii_digit()).count();
    let number = |span: Range<usize>| str::from_utf8(text.get(span)?).ok()?.parse::<u64>().ok();
    let follows = |at: usize, marks: &[u8]| text.get(at).is_some_and(|byte| marks.contains(byte));
    let mut end = digits(0);
    if matches!(end, 10 | 13 | 16 | 19) {
        // Seconds since 1970, or their fractions. What has just been issued may say when it expires.
        number(0..10).filter(|time| (now.saturating_sub(120)..now + 31 * 86_400).contains(time))?;
    } else {
        let date =
            if end == 4 && follows(4, b"-") && follows(7, b"-") && follows(10, b"T ") { 11 } else { 0 };
        end = date + digits(date);
        (end <= date + 2 && follows(end, b":") && digits(end + 1) == 2).then_some(())?;
        // Time zones differ by quarters of an hour.
        number(end + 1..end + 3).filter(|minute| (minute + 16 - now / 60 % 15) % 15 <= 2)?;
        end += if follows(end + 3, b":") && digits(end + 4) == 2 { 6 } else { 3 };
    }
    Some(if follows(end, b".") && digits(end + 1) > 0 { end + 1 + digits(end + 1) } else { end })
}

/// Where a page's tags, comments and scripts are.
fn markup(page: &[u8]) -> impl Iterator<Item = Range<usize>> {
    let mut at = 0;
    std::iter::from_fn(move || {
        let start = at + memchr::memchr(b'<', &page[at..])?;
        let end: &[u8] = match &page[start..] {
            rest if rest.starts_with(b"<script") => b"</script",
            rest if rest.starts_with(b"<!--") => b"-->",
            _ => b">",
        };
        at = memchr::memmem::find(&page[start..], end).map_or(page.len(), |length| start + length + 1);
        Some(start..at)
    })
}
