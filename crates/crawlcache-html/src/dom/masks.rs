//! Labels in which a word is a short digest, such as `~3fa`: enough to know it again, too little to read it.

use xxhash_rust::xxh64::xxh64;

const SIGN: char = '~';

/// The same for a plural, as labels are.
pub(crate) fn mask(word: &str) -> String {
    format!("{SIGN}{:03x}", xxh64(word.trim_end_matches('s').as_bytes(), 0) & 0xfff)
}

pub(super) fn starts_masked(pattern: &str) -> bool {
    pattern.starts_with(SIGN)
}

/// What is left of `text` after `pattern`, if it starts with that.
pub(super) fn strip_masked<'a>(mut text: &'a str, mut pattern: &str) -> Option<&'a str> {
    while let Some(next) = pattern.chars().next() {
        let after_word = text.trim_start_matches(char::is_alphanumeric);
        (text, pattern) = match &text[..text.len() - after_word.len()] {
            word if next == SIGN && !word.is_empty() => (after_word, pattern.strip_prefix(&mask(word))?),
            _ => (text.strip_prefix(next)?, &pattern[next.len_utf8()..]),
        };
    }
    Some(text)
}

/// `mark` as `text` spells it.
pub(crate) fn unmasked<'a>(mark: &'a str, text: &'a str) -> &'a str {
    let spelled = |(at, _): (usize, char)| {
        let splits_word = starts_masked(mark) && text[..at].ends_with(char::is_alphanumeric);
        let rest = (!splits_word).then(|| strip_masked(&text[at..], mark))??;
        Some(&text[at..text.len() - rest.len()])
    };
    mark.contains(SIGN).then(|| text.char_indices().find_map(spelled)).flatten().unwrap_or(mark)
}
