//! Dates as sites write them: `2010-05-25`, `May 25th, 2010`, `25 maja 2010`, `25/05/2010`, `25.5.10`.

use std::ops::Range;

use super::locale::{Language, is_letter, month};
use super::spelling::{Mention, Spelling};

const FILLERS: [&str; 17] =
    ["st", "nd", "rd", "th", "er", "of", "de", "del", "d", "º", "го", "年", "月", "년", "월", "tháng", "năm"];
/// Later years are those of another calendar, such as the Buddhist one.
const LAST_YEAR: i16 = 2400;

#[derive(Clone, Copy)]
enum Part {
    Year(i16),
    Small(i8),
    /// Zero if the name is that of several.
    Month(i8),
    Other,
}

/// The dates in a text, as `YYYY-MM-DD`.
pub(super) fn mentions(text: &str, language: Language) -> Vec<Mention> {
    use Spelling::{DayFirst, MonthFirst, YearFirst};
    // Most texts of a page are none, and looking up their words is slow.
    if text.bytes().filter(u8::is_ascii_digit).count() < 3 {
        return Vec::new();
    }
    let mention = |[one, two, three]: &[(Range<usize>, Part); 3]| {
        let (gap, range) = (&text[one.0.end..two.0.start], one.0.start..three.0.end);
        let is_joined = matches!(gap, "/" | "." | "-") && gap == &text[two.0.end..three.0.start];
        let is_short = is_joined && three.0.len() == 2;
        // As POSIX has it.
        let in_full = |year: i8| i16::from(year) + if year < 69 { 2000 } else { 1900 };
        let either = |date| vec![(MonthFirst, date), (DayFirst, date)];
        let both = |year, one, two| vec![(MonthFirst, (year, one, two)), (DayFirst, (year, two, one))];
        let dates = match [one.1, two.1, three.1] {
            [Part::Year(year), Part::Small(month) | Part::Month(month), Part::Small(day)]
            | [Part::Month(month), Part::Small(day), Part::Year(year)]
            | [Part::Small(day), Part::Month(month), Part::Year(year)] => either((year, month, day)),
            [Part::Small(one), Part::Small(two), Part::Year(year)] => both(year, one, two),
            [Part::Small(day), Part::Month(month), Part::Small(year)] if is_short => {
                either((in_full(year), month, day))
            }
            [Part::Small(one), Part::Small(two), Part::Small(three)] if is_short => {
                let year_first = (range.len() == 8).then(|| (YearFirst, (in_full(one), two, three)));
                both(in_full(three), one, two).into_iter().chain(year_first).collect()
            }
            _ => return None,
        };
        let reading = |(spelling, (year, month, day))| {
            let date = jiff::civil::Date::new(year, month, day).ok().filter(|_| year <= LAST_YEAR)?;
            Some((spelling, date.to_string().into()))
        };
        Some(Mention { range, readings: dates.into_iter().filter_map(reading).collect() })
    };
    let mut found: Vec<Mention> = parts(text, language).array_windows().filter_map(mention).collect();
    // In `25/05/2010 10:30` the year is not the start of another date.
    found.dedup_by(|later, earlier| later.range.start < earlier.range.end);
    found
}

fn parts(text: &str, language: Language) -> Vec<(Range<usize>, Part)> {
    let (mut parts, mut at) = (Vec::new(), 0);
    while let Some(offset) = text[at..].find(char::is_alphanumeric) {
        let start = at + offset;
        let is_number = text[start..].starts_with(char::is_numeric);
        let ends = |each: char| if is_number { !each.is_numeric() } else { !is_letter(each) };
        at = text[start..].find(ends).map_or(text.len(), |length| start + length);
        let word = text[start..at].to_lowercase();
        let part = match word.parse::<i16>() {
            Ok(year) if word.len() == 4 => Part::Year(year),
            Ok(small) if word.len() <= 2 => Part::Small(small as i8),
            _ if FILLERS.contains(&&*word) => continue,
            _ => month(&word, language).map_or(Part::Other, |month| Part::Month(month.unwrap_or(0) as i8)),
        };
        parts.push((start..at, part));
    }
    parts
}
