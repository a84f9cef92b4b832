//! Numbers as sites write them: `1,299.00`, `1.299,00`, `1 299,-`, `1'299.–`, `1,23,456`, `١٢٫٥`.

use std::ops::Range;

use serde_json::Value;

use super::locale::{Language, is_currency_sign};
use super::multiplier::{is_east_asian, suffix};
use super::spelling::{Mention, Spelling};

/// The zeros of ASCII, Arabic, Persian, Devanagari, Bengali, Thai and full-width digits.
const ZEROS: [u32; 7] = [0x30, 0x660, 0x6f0, 0x966, 0x9e6, 0xe50, 0xff10];

fn digit(character: char) -> Option<char> {
    if character.is_ascii() {
        return character.is_ascii_digit().then_some(character);
    }
    ZEROS.iter().find_map(|zero| char::from_digit((character as u32).checked_sub(*zero)?, 10))
}

/// The numbers in a text. One with no readings is malformed.
pub(super) fn mentions(text: &str, whole_only: bool, language: Language) -> Vec<Mention> {
    let (mut found, mut at) = (Vec::<Mention>::new(), 0);
    while let Some(offset) = text[at..].find(|each| digit(each).is_some()) {
        let (mut range, mut written) = scan(text, at + offset);
        let stands_alone =
            |before: &&str| !before.ends_with(|each: char| each.is_alphanumeric() || ".,)".contains(each));
        let point = ['.', ',']
            .into_iter()
            .find(|it| text[..range.start].strip_suffix(*it).filter(stands_alone).is_some());
        if let Some(point) = point.filter(|point| *point == '.' || written.len() <= 2) {
            (range.start, written) = (range.start - 1, format!("0{point}{written}"));
        }
        // The last mark in `$..75` may be a decimal mark or a slip. In `Tea....1.50` it cannot be the former.
        let has_stray_marks = matches!(
            text.as_bytes()[..range.start],
            [.., b'.' | b',', last @ (b'.' | b',')] if !written.contains(char::from(last))
        );
        let unpriced = text[..range.start].trim_end_matches(is_currency_sign);
        let before_sign = unpriced.strip_suffix(['-', '−']).filter(stands_alone);
        let before = &text[at.min(range.start)..range.start];
        let suffix = suffix(before, written.contains(['.', ',']), &text[range.end..], language);
        range.end += suffix.as_ref().map_or(0, |suffix| suffix.length);
        // Where numbers are counted in myriads, the decimal mark is a point.
        let is_in_myriads = text[..range.end].ends_with(is_east_asian);
        if let Some((cents, length)) =
            cents_after_sign(&text[range.end..]).filter(|_| suffix.is_none() && !written.contains(','))
        {
            (written, range.end) = (format!("{written},{cents}"), range.end + length);
        }
        range.start = before_sign.map_or(range.start, str::len);
        at = range.end;
        let reading = |(spelling, point)| {
            let (whole, fraction) = split(&written, point).filter(|_| !has_stray_marks)?;
            let power = suffix.as_ref().map_or(Some(0), |suffix| suffix.power)?;
            let plain = format!("{}{whole}", if before_sign.is_some() { "-" } else { "" });
            let number = || format!("{plain}.{fraction}e{power}").parse::<f64>().ok();
            let value = match whole_only {
                true if power > 0 => {
                    number().filter(|it| it.fract() == 0.0 && it.abs() < 9e15).map(|it| it as i64)?.into()
                }
                // Nobody writes a count with three decimals.
                true if fraction.len() == 3 || fraction.contains(|each| each != '0') => return None,
                true => plain.parse::<i64>().ok()?.into(),
                false => serde_json::Number::from_f64(number()?)?.into(),
            };
            Some((spelling, value))
        };
        let spellings = [(Spelling::DecimalPoint, '.'), (Spelling::DecimalComma, ',')];
        let readings: Vec<_> = spellings.into_iter().filter_map(reading).collect();
        let mut mention = Mention { range, readings };
        if is_in_myriads {
            mention.readings.truncate(1);
        }
        // As in `1億2,000万`.
        let start = mention.range.start;
        if let Some(larger) =
            found.pop_if(|it| it.range.end == start && text[..start].ends_with(is_east_asian))
        {
            let sum = |((spelling, one), (_, other)): (&(Spelling, Value), &(Spelling, Value))| {
                let sum = (one.as_f64() > other.as_f64()).then_some(one.as_f64()? + other.as_f64()?)?;
                Some((*spelling, if whole_only { (sum as i64).into() } else { sum.into() }))
            };
            let readings = larger.readings.iter().zip(&mention.readings).filter_map(sum).collect();
            mention = Mention { range: larger.range.start..mention.range.end, readings };
        }
        found.push(mention);
    }
    found
}

/// The cents of `18€ 40`, and where they end.
fn cents_after_sign(after: &str) -> Option<(&str, usize)> {
    let unsigned = after.trim_prefix(' ').strip_prefix(is_currency_sign)?;
    let (cents, rest) = unsigned.trim_prefix(' ').split_at_checked(2)?;
    let is_attached = !unsigned.starts_with(' ') && rest.starts_with(' ') && !rest.contains(is_currency_sign);
    let is_end = rest.trim_start_matches([' ', '*']).is_empty() || is_attached;
    (is_end && cents.bytes().all(|byte| byte.is_ascii_digit())).then_some((cents, after.len() - rest.len()))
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
