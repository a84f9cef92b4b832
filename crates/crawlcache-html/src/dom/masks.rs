//! Labels in which a word is a short digest, such as `~3fa`: enough to know it again, too little to read it.

use xxhash_rust::xxh64::xxh64;

const SIGN: char = '~';

/// The same for a plural, as labels are.
pub fn mask(word: &str) -> String {
    format!("{SIGN}{:03x}", digest(word))
}

fn digest(word: &str) -> u64 {
    xxh64(word.trim_end_matches('s').as_bytes(), 0) & 0xfff
}

/// What is left of `pattern` after the mask of `word`, if it starts with that.
fn strip_mask<'a>(pattern: &'a str, word: &str) -> Option<&'a str> {
    let (digits, rest) = pattern.strip_prefix(SIGN)?.split_at_checked(3)?;
    (u64::from_str_radix(digits, 16) == Ok(digest(word))).then_some(rest)
}

/// False if markup plainly starts with another word than the masked one that `pattern` starts with.
pub(super) fn may_start_with(markup: &[u8], pattern: &str) -> bool {
    let length = markup.iter().take_while(|byte| byte.is_ascii_alphanumeric()).count();
    let may_go_on = markup.get(length).is_some_and(|next| matches!(next, b'&' | 0 | 0x80..));
    may_go_on || str::from_utf8(&markup[..length]).is_ok_and(|word| strip_mask(pattern, word).is_some())
}

pub(super) fn starts_masked(pattern: &str) -> bool {
    pattern.starts_with(SIGN)
}

/// What is left of `text` after `pattern`, if it starts with that.
pub(super) fn strip_masked<'a>(mut text: &'a str, mut pattern: &str) -> Option<&'a str> {
    while let Some(next) = pattern.chars().next() {
        let after_word = text.trim_start_matches(char::is_alphanumeric);
        (text, pattern) = match &text[..text.len() - after_word.len()] {
            word if next == SIGN && !word.is_empty() => (after_word, strip_mask(pattern, word)?),
            _ => (text.strip_prefix(next)?, &pattern[next.len_utf8()..]),
        };
    }
    Some(text)
}

/// `delimiter` as `text` spells it.
pub fn unmasked<'a>(delimiter: &'a str, text: &'a str) -> &'a str {
    let spelled = |(at, _): (usize, char)| {
        let splits_word = starts_masked(delimiter) && text[..at].ends_with(char::is_alphanumeric);
        let rest = (!splits_word).then(|| strip_masked(&text[at..], delimiter))??;
        Some(&text[at..text.len() - rest.len()])
    };
    delimiter.contains(SIGN).then(|| text.char_indices().find_map(spelled)).flatten().unwrap_or(delimiter)
}
