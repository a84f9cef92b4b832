//! Dates as sites write them: `2010-05-25`, `May 25th, 2010`, `25 de mayo de 2010`, `25/05/2010`.

use std::ops::Range;

use super::spelling::{Mention, Spelling};

/// In English, German, French, Spanish, Italian, Portuguese and Dutch.
const MONTHS: [&str; 12] = [
    "january januar janvier enero gennaio janeiro januari",
    "february februar février febrero febbraio fevereiro februari",
    "march märz mars marzo março maart",
    "april avril abril aprile",
    "may mai mayo maggio maio mei",
    "june juni juin junio giugno junho",
    "july juli juillet julio luglio julho",
    "august août agosto augustus",
    "september septembre septiembre settembre setembro",
    "october oktober octobre octubre ottobre outubro",
    "november novembre noviembre novembro",
    "december dezember décembre diciembre dicembre dezembro",
];
const FILLERS: [&str; 10] = ["st", "nd", "rd", "th", "er", "of", "de", "del", "年", "月"];

#[derive(Clone, Copy)]
enum Part {
    Year(i16),
    Small(i8),
    Month(i8),
    Other,
}

/// The dates in a text, as `YYYY-MM-DD`. A year needs all four digits.
pub(super) fn mentions(text: &str) -> Vec<Mention> {
    let mention = |window: &[(Range<usize>, Part)]| {
        let (year, first, second) = match [window[0].1, window[1].1, window[2].1] {
            [Part::Year(year), Part::Small(month) | Part::Month(month), Part::Small(day)]
            | [Part::Month(month), Part::Small(day), Part::Year(year)]
            | [Part::Small(day), Part::Month(month), Part::Year(year)] => (year, (month, day), (month, day)),
            [Part::Small(one), Part::Small(two), Part::Year(year)] => (year, (one, two), (two, one)),
            _ => return None,
        };
        let reading = |(spelling, (month, day))| {
            Some((spelling, jiff::civil::Date::new(year, month, day).ok()?.to_string().into()))
        };
        let readings =
            [(Spelling::MonthFirst, first), (Spelling::DayFirst, second)].into_iter().filter_map(reading);
        Some(Mention { range: window[0].0.start..window[2].0.end, readings: readings.collect() })
    };
    let mut found: Vec<Mention> = parts(text).windows(3).filter_map(mention).collect();
    // In `25/05/2010 10:30` the year is not the start of another date.
    found.dedup_by(|later, earlier| later.range.start < earlier.range.end);
    found
}

fn parts(text: &str) -> Vec<(Range<usize>, Part)> {
    let (mut parts, mut at) = (Vec::new(), 0);
    while let Some(offset) = text[at..].find(char::is_alphanumeric) {
        let start = at + offset;
        let is_number = text[start..].starts_with(char::is_numeric);
        let ends = |each: char| !each.is_alphanumeric() || each.is_numeric() != is_number;
        at = text[start..].find(ends).map_or(text.len(), |length| start + length);
        let word = text[start..at].to_lowercase();
        let part = match word.parse::<i16>() {
            Ok(year) if word.len() == 4 => Part::Year(year),
            Ok(small) if word.len() <= 2 => Part::Small(small as i8),
            _ if FILLERS.contains(&&*word) => continue,
            _ => month(&word).map_or(Part::Other, Part::Month),
        };
        parts.push((start..at, part));
    }
    parts
}

fn month(word: &str) -> Option<i8> {
    let names_it = |names: &str| word.len() >= 3 && names.split(' ').any(|name| name.starts_with(word));
    let mut months = (1..).zip(MONTHS).filter(|(_, names)| names_it(names));
    months.next().filter(|_| months.next().is_none()).map(|(number, _)| number)
}
