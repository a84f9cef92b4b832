//! Numbers as sites write them: `1,299.00`, `1.299,00`, `1 299,-`, `1'299.–`, `1,23,456`, `١٢٫٥`.

use std::ops::Range;

use super::spelling::{Mention, Spelling};

/// The zeros of ASCII, Arabic, Persian, Devanagari, Bengali, Thai and full-width digits.
const ZEROS: [u32; 7] = [0x30, 0x660, 0x6f0, 0x966, 0x9e6, 0xe50, 0xff10];
/// A number before one of these is not the whole amount.
const MULTIPLIERS: &[&str] =
    &["thousand", "million", "millions", "billion", "mio", "mln", "mrd", "bn", "lakh", "crore", "тыс", "млн"];

fn digit(character: char) -> Option<char> {
    if character.is_ascii() {
        return character.is_ascii_digit().then_some(character);
    }
    ZEROS.iter().find_map(|zero| char::from_digit((character as u32).checked_sub(*zero)?, 10))
}

/// The numbers in a text. One with no readings is malformed or abbreviated.
pub(super) fn mentions(text: &str, whole_only: bool) -> Vec<Mention> {
    let (mut found, mut at) = (Vec::new(), 0);
    while let Some(offset) = text[at..].find(|each| digit(each).is_some()) {
        let (mut range, mut written) = scan(text, at + offset);
        at = range.end;
        let stands_alone =
            |before: &&str| !before.ends_with(|each: char| each.is_alphanumeric() || each == '.');
        if text[..range.start].strip_suffix('.').filter(stands_alone).is_some() {
            (range.start, written) = (range.start - 1, format!("0.{written}"));
        }
        let unpriced = text[..range.start].trim_end_matches(['$', '£', '€', '¥', '₹']);
        let before_sign = unpriced.strip_suffix(['-', '−']).filter(stands_alone);
        range.start = before_sign.map_or(range.start, str::len);
        let reading = |(spelling, point)| {
            let (whole, fraction) = split(&written, point)?;
            let plain = format!("{}{whole}", if before_sign.is_some() { "-" } else { "" });
            let value = match whole_only {
                // Nobody writes a count with three decimals.
                true if fraction.len() == 3 || fraction.contains(|each| each != '0') => return None,
                true => plain.parse::<i64>().ok()?.into(),
                false => serde_json::Number::from_f64(format!("{plain}.{fraction}").parse().ok()?)?.into(),
            };
            Some((spelling, value))
        };
        let spellings = [(Spelling::DecimalPoint, '.'), (Spelling::DecimalComma, ',')];
        let is_plain = !is_multiplied(&text[at..]);
        let readings = spellings.into_iter().filter(|_| is_plain).filter_map(reading);
        found.push(Mention { range, readings: readings.collect() });
    }
    found
}

/// The number that starts here, in ASCII, with `_` for a separator that can only group.
fn scan(text: &str, start: usize) -> (Range<usize>, String) {
    let (mut written, mut end) = (String::new(), start);
    for character in text[start..].chars() {
        let next = end + character.len_utf8();
        let digits_after = || text[next..].chars().take(4).map_while(digit).count();
        let may_group =
            || !written.contains(['.', ',']) && written.rsplit('_').next().is_some_and(|last| last.len() < 4);
        let plain = digit(character).or_else(|| match character {
            '.' | '٫' | '．' if digits_after() > 0 => Some('.'),
            ',' | '，' if digits_after() > 0 => Some(','),
            ' ' | '\'' | '’' | '٬' if digits_after() == 3 && may_group() => Some('_'),
            _ => None,
        });
        let Some(plain) = plain else { break };
        written.push(plain);
        end = next;
    }
    (start..end, written)
}

/// The digits before and after `point`, if the other separators group thousands properly.
fn split(written: &str, point: char) -> Option<(String, &str)> {
    let (whole, fraction) = written.split_once(point).unwrap_or((written, ""));
    let groups: Vec<&str> = whole.split(['.', ',', '_']).collect();
    let is_grouped_well = match groups[..] {
        [first, ref middle @ .., last] => {
            let are_all = |length| middle.iter().all(|group| group.len() == length);
            first.len() <= 3 && !first.starts_with('0') && last.len() == 3 && (are_all(3) || are_all(2))
        }
        _ => true,
    };
    (is_grouped_well && fraction.bytes().all(|byte| byte.is_ascii_digit()))
        .then(|| (groups.concat(), fraction))
}

fn is_multiplied(after: &str) -> bool {
    let word = |text: &str| text.chars().take(10).take_while(|each| each.is_alphabetic()).collect::<String>();
    !after.is_empty()
        && (matches!(&*word(after), "k" | "K" | "M" | "B")
            || after.trim_start().starts_with(['万', '萬', '億', '亿', '만'])
            || MULTIPLIERS.contains(&&*word(after.trim_start()).to_lowercase()))
}
