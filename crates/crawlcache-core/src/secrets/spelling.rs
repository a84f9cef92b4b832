//! Finds a secret however often it has been percent-encoded, and can spell it that way again.

use std::fmt::Write;
use std::ops::Range;

use memchr::memchr3_iter;

/// A URL inside a URL inside a URL, and once more.
const DEEPEST: u8 = 4;

/// How each byte of a secret that is no letter or digit was written: `0` as it is, `1` to `4` escaped so many
/// times, `a` to `d` likewise in lower case, and `+` for a space.
pub(super) type Spelling = String;

/// Where `secret`, which is decoded, stands in `text`.
pub(super) fn find(text: &[u8], secret: &[u8]) -> Vec<(Range<usize>, Spelling)> {
    let Some(first) = secret.first() else { return Vec::new() };
    let mut found: Vec<(Range<usize>, Spelling)> = Vec::new();
    for start in memchr3_iter(*first, b'%', b'+', text) {
        if found.last().is_none_or(|(last, _)| last.end <= start)
            && let Some((length, spelling)) = read(&text[start..], secret)
        {
            found.push((start..start + length, spelling));
        }
    }
    found
}

/// The inverse of [`find`].
pub(super) fn spell(secret: &[u8], spelling: &[u8]) -> Vec<u8> {
    let mut ways = spelling.iter().copied();
    let way = |byte: &u8| match byte.is_ascii_alphanumeric() {
        true => vec![*byte],
        false => spell_byte(*byte, ways.next().unwrap_or(b'0')),
    };
    secret.iter().flat_map(way).collect()
}

/// `text` with each of the ranges replaced by what `by` makes of its spelling.
pub(super) fn replace(
    text: &[u8],
    found: Vec<(Range<usize>, Spelling)>,
    by: impl Fn(&str) -> String,
) -> Vec<u8> {
    let (mut replaced, mut done) = (Vec::new(), 0);
    for (range, spelling) in found {
        replaced.extend_from_slice(&text[done..range.start]);
        replaced.extend_from_slice(by(&spelling).as_bytes());
        done = range.end;
    }
    replaced.extend_from_slice(&text[done..]);
    replaced
}

fn read(text: &[u8], secret: &[u8]) -> Option<(usize, Spelling)> {
    let (mut rest, mut spelling) = (text, Spelling::new());
    for byte in secret {
        if byte.is_ascii_alphanumeric() {
            rest = rest.strip_prefix(&[*byte])?;
            continue;
        }
        // The deepest first, since `%2525` starts with `%25` and with `%`.
        let escapes = (0..DEEPEST).rev().flat_map(|depth| [b'1' + depth, b'a' + depth]);
        let ways = escapes.chain(*b"0").chain((*byte == b' ').then_some(b'+'));
        let (way, after) =
            ways.into_iter().find_map(|way| Some((way, rest.strip_prefix(&spell_byte(*byte, way)[..])?)))?;
        spelling.push(char::from(way));
        rest = after;
    }
    Some((text.len() - rest.len(), spelling))
}

fn spell_byte(byte: u8, way: u8) -> Vec<u8> {
    let again = |first: u8| format!("%{}", "25".repeat(usize::from(way - first)));
    let mut text = match way {
        b'1'..=b'9' => again(b'1'),
        b'a'..=b'i' => again(b'a'),
        b'+' => return vec![b'+'],
        _ => return vec![byte],
    };
    let _ = if way.is_ascii_digit() { write!(text, "{byte:02X}") } else { write!(text, "{byte:02x}") };
    text.into()
}
