//! Errors and bans that a site sends with status 200.
//!
//! One reply can show it by its structure: see [`soft_error`]. Others show only beside the entry that they
//! would replace ([`may_replace`]), or beside the site's other replies ([`Notices`]).

mod envelope;
mod error_page;
mod notices;
mod shrinking;

pub use self::notices::{LARGEST_NOTICE, Notices, Repetition};
pub use self::shrinking::{Doubt, may_replace};
use crate::{Head, Media};

/// What shows that a reply with status 200 is an error, if anything does. `body` is decoded.
pub fn soft_error(head: &Head, body: &[u8]) -> Option<&'static str> {
    if head.status != 200 {
        return None;
    } else if head.headers.get("retry-after").is_some() {
        return Some("a Retry-After header");
    }
    // Error handlers often keep the content type that the page would have had, or name none.
    match (head.media_type().media(), body.trim_ascii_start().first()?) {
        (Media::Script | Media::Style, _) => None,
        (Media::Binary, _) if !head.media_type().0.is_empty() => None,
        (_, b'{' | b'[') => envelope::in_json(body),
        (Media::Xml, b'<') => envelope::in_xml(body),
        _ => error_page::in_page(body),
    }
}

/// Whether a status is an error that may pass. A 404 is an answer.
fn is_passing_error(status: u64) -> bool {
    matches!(status, 401..=403 | 407 | 408 | 429 | 500..=530)
}

/// Runs of letters and digits.
fn words(text: &str) -> impl Iterator<Item = &str> {
    text.split(|each: char| !each.is_alphanumeric()).filter(|word| !word.is_empty())
}
