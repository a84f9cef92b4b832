//! A page that is nothing but an error. It is known by what no translation changes: a runtime's trace, the
//! name of a status, and the letters IP.

use http::StatusCode;
use memchr::memmem;

use super::{LARGEST_NOTICE, is_passing_error, words};
use crate::short_page::ShortPage;

/// Bytes of text in a page that only turns its visitor away.
const LONGEST_BAN: usize = 400;

/// What runtimes and database drivers print; all of a row must be there.
const TRACES: &[&[&str]] = &[
    &["fatal error"],
    &["parse error", " on line "],
    &["sqlstate"],
    &["traceback (most recent call last)"],
    &["exception", " at ", ".java:"],
    &["exception", "stack trace"],
    &["error", " at ", ".js:"],
    &["server error in '", "application"],
    &["error establishing a database connection"],
];

pub(super) fn in_page(body: &[u8]) -> Option<&'static str> {
    if ends_in_php_error(body) {
        return Some("a program's error");
    }
    let page = (body.len() <= LARGEST_NOTICE).then(|| ShortPage::read(body))??;
    // A page that leads anywhere, or quotes code, may be about an error.
    if page.count("<a ") > 1 || page.count("<form") + page.count("<code") > 0 {
        return None;
    }
    let text = String::from_utf8_lossy(&page.text);
    if TRACES.iter().any(|marks| marks.iter().all(|mark| text.contains(mark))) {
        Some("a program's error")
    } else if text.len() > LONGEST_BAN {
        None
    } else if names_status(&text) {
        Some("the name of an error status")
    } else {
        names_address(&text).then_some("a notice about the IP address")
    }
}

/// PHP stops where it fails, which may be halfway through a long page.
fn ends_in_php_error(body: &[u8]) -> bool {
    let end = &body[body.len().saturating_sub(4096)..];
    end.trim_ascii_end().ends_with(b"</b><br />") && memmem::find(end, b"<b>Fatal error</b>:").is_some()
}

/// A name of one word, such as Forbidden, counts only alone or after its number.
fn names_status(text: &str) -> bool {
    let text = format!(" {} ", words(text).collect::<Vec<_>>().join(" "));
    let statuses = (400..=530).filter(|code| is_passing_error(u64::from(*code)));
    statuses.filter_map(|code| Some((code, StatusCode::from_u16(code).ok()?.canonical_reason()?))).any(
        |(code, name)| {
            let name = format!(" {} ", name.to_ascii_lowercase());
            text.contains(&name)
                && (name.trim().contains(' ') || text == name || text.contains(&format!(" {code}{name}")))
        },
    )
}

/// A sentence about the visitor's address is a ban, or else true of this one connection only.
fn names_address(text: &str) -> bool {
    // Chinese and Japanese put no space round it; a path or a query that holds it is no sentence.
    let is_sentence = text.split(' ').count() > 3 || text.chars().filter(|each| !each.is_ascii()).count() > 3;
    let is_apart = |each: char| !each.is_ascii_alphanumeric() && !"/=_.?&'".contains(each);
    let is_list_of_fields = text.matches(": ").count() + text.matches('：').count() > 2;
    is_sentence && !is_list_of_fields && text.split(is_apart).any(|word| word.trim_end_matches('.') == "ip")
}
