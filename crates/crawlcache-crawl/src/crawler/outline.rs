//! What kind of page a page is, apart from its details.

use std::sync::LazyLock;

use crawlcache::Notes;
use regex::bytes::{Regex, RegexBuilder};
use xxhash_rust::xxh3::xxh3_64;

const NOTE: &str = "outline";
/// A page with fewer amounts may only be saying how long it took to make.
const FEWEST_AMOUNTS: usize = 3;

static PASSWORD_FIELD: LazyLock<Regex> = LazyLock::new(|| {
    let mut pattern = RegexBuilder::new(r#"<input\s[^>]*\btype\s*=\s*["']?password"#);
    pattern.case_insensitive(true).unicode(false).build().expect("the pattern is valid")
});

#[derive(Debug, Clone, Copy)]
pub(super) struct Outline {
    /// The digest of its text without dates, counters and tokens.
    pub(super) wording: u64,
    pub(super) asks_for_password: bool,
}

impl Outline {
    pub(super) fn of(text: &str, source: &[u8]) -> Self {
        let (mut words, mut amounts) = (Vec::with_capacity(text.len()), Vec::new());
        let mut rest = text.as_bytes();
        while let Some(digit) = rest.iter().position(u8::is_ascii_digit) {
            // Any other script ends a word too, since some write no spaces.
            let is_gap = |byte: &u8| !byte.is_ascii_graphic();
            let start = rest[..digit].iter().rposition(is_gap).map_or(0, |gap| gap + 1);
            let end = rest[digit..].iter().position(is_gap).map_or(rest.len(), |gap| digit + gap);
            words.extend_from_slice(rest[..start].trim_ascii());
            amounts.extend(Some(&rest[start..end]).filter(|word| is_amount(word)));
            rest = &rest[end..];
        }
        words.extend_from_slice(rest.trim_ascii());
        if amounts.len() >= FEWEST_AMOUNTS {
            words.extend(amounts.concat());
        }
        Self { wording: xxh3_64(&words), asks_for_password: PASSWORD_FIELD.is_match(source) }
    }

    pub(super) fn noted(notes: &Notes) -> Option<Self> {
        let (wording, flags) = notes.get(NOTE)?.split_first_chunk()?;
        Some(Self { wording: u64::from_be_bytes(*wording), asks_for_password: flags == [1] })
    }

    pub(super) fn note(self, notes: &mut Notes) {
        notes.set(NOTE, [&self.wording.to_be_bytes()[..], &[self.asks_for_password.into()]].concat());
    }
}

/// Whether a word is a number that no date or time of day is written with.
fn is_amount(word: &[u8]) -> bool {
    let runs = || word.split(|byte| !byte.is_ascii_digit()).filter(|run| !run.is_empty());
    let is_decimal = |it: &[u8]| matches!(it, [b'0'..=b'9', b'.' | b',', b'0'..=b'9']);
    word.len() < 16
        && (runs().any(|run| matches!(run.len(), 3 | 5..))
            || (runs().count() == 2 && word.windows(3).any(is_decimal) && !word.ends_with(b".")))
}
