//! The date in a URL.

use std::sync::LazyLock;

use regex::{Regex, RegexBuilder};
use url::{Position, Url};

const YEAR: &str = r"(?<year>19\d\d|20\d\d)";
const MONTH: &str = r"(?<month>1[0-2]|0?[1-9])";
const SECONDS_IN_MONTH: i64 = 2_629_746;

static SPELLINGS: LazyLock<[Regex; 5]> = LazyLock::new(|| {
    let gap = r"(?:[-/._]|%2F|&\w+=)";
    [
        format!(r"\D{YEAR}{gap}{MONTH}(?:\D|$)"),
        format!(r"\D{MONTH}{gap}{YEAR}(?:\D|$)"),
        format!(r"\D{YEAR}(?<month>1[0-2]|0[1-9])(?:[0-2]\d|3[01])?(?:\D|$)"),
        format!(r"(?:\by|year)[=/]{YEAR}(?:\D|$)"),
        r"=(?<seconds>[12]\d{8}0)(?:000)?(?:\D|$)".into(),
    ]
    .map(|pattern| {
        let pattern = pattern.replace(r"\D", "[^0-9]").replace(r"\d", "[0-9]").replace(r"\w", "[a-z_]");
        RegexBuilder::new(&pattern).case_insensitive(true).build().expect("the pattern is valid")
    })
});

/// The month that a URL names, counted from the year 0.
pub(super) fn month_in(url: &Url) -> Option<i64> {
    let text = &url[Position::BeforePath..];
    // Most URLs never need the patterns, which are slow to build.
    text.as_bytes()
        .windows(4)
        .any(|it| {
            matches!(it, [b'1', b'9', ..] | [b'2', b'0', ..] | [b'=', b'1' | b'2', ..])
                && it[1..].iter().all(u8::is_ascii_digit)
        })
        .then_some(())?;
    let found = SPELLINGS.iter().find_map(|spelling| spelling.captures(text))?;
    let number = |name| found.name(name)?.as_str().parse::<i64>().ok();
    let of_seconds = number("seconds").map(|seconds| 1970 * 12 + seconds / SECONDS_IN_MONTH);
    of_seconds.or_else(|| Some(number("year")? * 12 + number("month").unwrap_or(1) - 1))
}
