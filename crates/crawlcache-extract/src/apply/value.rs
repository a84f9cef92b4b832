//! From a text on a page to a value of a field's type.

use std::ops::Range;

use crawlcache_html::excerpt;
use serde_json::Value;

use super::locale::Language;
use super::spelling::{Mention, Spelling};
use super::{Page, date, number};

/// Folded. Examples teach any other wording.
const YES: &str = "true yes instock available ja oui si sim auflager lieferbar sofortlieferbar verfugbar enstock \
    disponible disponibile disponivel emestoque opvoorraad limitedavailability onlineonly instoreonly";
const NO: &str = "false no outofstock notinstock unavailable notavailable soldout nein non nao nee ausverkauft \
    nichtauflager nichtlieferbar nichtverfugbar rupturedestock enrupturedestock epuise indisponible agotado \
    nodisponible esaurito nondisponibile esgotado indisponivel uitverkocht nietopvoorraad discontinued";

/// The type of a value.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Kind {
    /// Text on one line.
    String,
    /// A whole number.
    Integer,
    /// Any number, such as a price.
    Number,
    /// Yes or no, true or false, in or out of stock.
    Boolean,
    /// An absolute URL.
    Url,
    /// A day, as `YYYY-MM-DD`.
    Date,
    /// A record of its own, with the field's [`Field::nested`](super::Field::nested) schema.
    Record,
}

impl Kind {
    /// Its name in a schema.
    pub fn name(self) -> &'static str {
        ["string", "integer", "number", "boolean", "url", "date", "record"][self as usize]
    }

    pub(crate) fn is_numeric(self) -> bool {
        matches!(self, Self::Integer | Self::Number)
    }

    /// Every value that a text has, in any spelling.
    pub(crate) fn readings(self, text: &str, page: &Page<'_>) -> Vec<Value> {
        let mentions = self.mentions(text, page).into_iter();
        let mut values: Vec<Value> = mentions.flat_map(|it| it.readings).map(|(_, value)| value).collect();
        values.dedup();
        values
    }

    pub(super) fn mentions(self, text: &str, page: &Page<'_>) -> Vec<Mention> {
        self.mentions_in(text, page.language())
    }

    pub(super) fn mentions_in(self, text: &str, language: Language) -> Vec<Mention> {
        match self {
            Self::Integer | Self::Number => number::mentions(text, self == Self::Integer, language),
            Self::Date => date::mentions(text, language),
            Self::String | Self::Boolean | Self::Url | Self::Record => Vec::new(),
        }
    }

    /// The value in a text, if it has one. An error says why it is unclear.
    pub(crate) fn read(
        self,
        text: &str,
        spelling: Option<Spelling>,
        page: &Page<'_>,
    ) -> Result<Option<Value>, String> {
        let unclear = |why: &str| Err(format!("{:?} {why}", excerpt(text)));
        match (self, &self.mentions(text, page)[..]) {
            (Self::String, _) => Ok(Some(text.into())),
            (Self::Url, _) if text.starts_with("www.") => {
                Ok(page.absolute(&format!("//{text}")).map(Value::from))
            }
            (Self::Url, _) if text.contains(' ') && !text.contains('/') => Ok(None),
            (Self::Url, _) => Ok(page.absolute(text).map(Value::from)),
            (Self::Boolean, _) => {
                truth(text).map_or_else(|| unclear("is neither yes nor no"), |it| Ok(Some(it.into())))
            }
            (_, []) => Ok(None),
            (_, [Mention { readings, .. }]) => match &readings[..] {
                [] => unclear(&format!("is not a plain {}", self.name())),
                [(_, one), others @ ..] if let Some((_, other)) = others.iter().find(|(_, it)| it != one) => {
                    match readings.iter().find(|(each, _)| Some(*each) == spelling) {
                        Some((_, value)) => Ok(Some(value.clone())),
                        None => unclear(&format!("may mean {one} or {other}")),
                    }
                }
                [(_, value), ..] => Ok(Some(value.clone())),
            },
            _ => unclear(&format!("holds more than one {}", self.name())),
        }
    }

    /// Where a text may say `value`.
    pub(crate) fn find(self, text: &str, value: &Value, page: &Page<'_>) -> Option<Range<usize>> {
        match (self, value) {
            // Far quicker than a search for where it is.
            (Self::String | Self::Url, Value::String(wanted)) if !text.contains(wanted.as_str()) => None,
            (Self::String | Self::Url, Value::String(wanted)) => {
                let is_word =
                    |each: Option<char>| each.is_some_and(|each| each.is_alphanumeric() && each < '\u{e00}');
                let splits_word =
                    |at: usize| is_word(text[..at].chars().next_back()) && is_word(text[at..].chars().next());
                let mut ranges = text.match_indices(wanted).map(|(start, _)| start..start + wanted.len());
                ranges.find(|range| !splits_word(range.start) && !splits_word(range.end))
            }
            (Self::Boolean, _) => {
                let start = text.find(": ").map_or(0, |colon| colon + 2);
                (truth(&text[start..]) == value.as_bool()).then_some(start..text.len())
            }
            _ => Some(self.mention_of(text, value, page)?.range),
        }
    }

    /// The spelling that a text must be in, given that it says `value`.
    pub(crate) fn spelling_shown(self, text: &str, value: &Value, page: &Page<'_>) -> Option<Spelling> {
        let readings = self.mention_of(text, value, page)?.readings;
        let mut fitting = readings.iter().filter(|(_, each)| each == value);
        fitting.next().filter(|_| fitting.next().is_none()).map(|(spelling, _)| *spelling)
    }

    fn mention_of(self, text: &str, value: &Value, page: &Page<'_>) -> Option<Mention> {
        self.mentions(text, page)
            .into_iter()
            .find(|mention| mention.readings.iter().any(|(_, each)| each == value))
    }
}

/// By the first clause, less a count: `In stock (7 available)`, `Only 3 left in stock.`
pub(crate) fn truth(text: &str) -> Option<bool> {
    let clause = text.rsplit("schema.org/").next()?.split(['(', ',', '!', '–', '—']).next()?;
    let clause = clause.split(". ").next()?.split(" - ").next()?;
    let (counts, words): (Vec<_>, Vec<_>) =
        clause.split(' ').map(fold).partition(|word| word.parse::<u32>().is_ok());
    let is_filler =
        |word: &String| matches!(&**word, "only" | "left" | "currently" | "temporarily" | "items");
    let said: String = words.into_iter().filter(|word| !is_filler(word)).collect();
    let is_among = |phrases: &str| phrases.split_whitespace().any(|phrase| phrase == said);
    match &counts[..] {
        [count]
            if matches!(&*said, "instock" | "available") || (said.is_empty() && clause.ends_with("left")) =>
        {
            Some(count != "0")
        }
        [] if is_among(YES) => Some(true),
        [] if is_among(NO) => Some(false),
        _ => None,
    }
}

/// A text less its case, accents, spacing and punctuation, but for the punctuation inside a number.
pub(crate) fn fold(text: &str) -> String {
    let text = icu_normalizer::DecomposingNormalizer::new_nfkd().normalize(text);
    let is_in_number = |at: usize| {
        let is_digit = |at: usize| text.as_bytes().get(at).is_some_and(u8::is_ascii_digit);
        is_digit(at.wrapping_sub(1)) && is_digit(at + 1)
    };
    let counts = |(at, each): &(usize, char)| {
        each.is_alphanumeric() || (matches!(each, '.' | ',') && is_in_number(*at))
    };
    text.char_indices().filter(counts).flat_map(|(_, each)| each.to_lowercase()).collect()
}

/// The look of a text: `0` for each number, `a` for each run of words, and the rest as it is.
pub(crate) fn shape(text: &str) -> String {
    let mut shape = String::new();
    for character in text.chars() {
        let (symbol, joints): (_, &[char]) = match character {
            _ if character.is_numeric() => ('0', &['.', ',']),
            _ if character.is_alphabetic() => ('a', &[' ', '-', '\'']),
            _ => (character, &[]),
        };
        match shape.strip_suffix(joints).unwrap_or(&shape) {
            run if run.ends_with(symbol) => shape.truncate(run.len()),
            _ => shape.push(symbol),
        }
    }
    shape
}

/// The items of a list; anything else is a list of one.
pub(crate) fn items(value: &Value) -> &[Value] {
    value.as_array().map_or(std::slice::from_ref(value), Vec::as_slice)
}

/// A value for a message.
pub(crate) fn shown(value: &Value) -> String {
    excerpt(&value.to_string())
}
