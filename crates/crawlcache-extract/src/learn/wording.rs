//! Which of a page's words a selector may hold. A set is shared by all who use the cache, and its
//! page may have been one user's, so only words that are most likely the template's are kept.

use crawlcache_html::mask;

use super::names::{Subject, words};
use super::{Example, Trust};
use crate::apply::fold;

/// Words of labels and units, in the singular.
const COMMON: &str = "a about account actor added address age all amount an and area article artist as at author \
    availability available balance based bath bed book brand by call cast category city class code color colour \
    company condition contact cost country course created cuisine date day delivery department description detail \
    dimension director due duration ean edition email end engine fax fee for format from fuel genre height highway \
    home hour hwy id in industry info information isbn item job language last length level list location main make \
    manufacturer material member mile min minute model month more mpg msrp name new no now number of off on only or \
    order our out page part pay people per phone place posted price product profile publication published publisher \
    quantity rank rated rating ref reference region release released retail review runtime salary sale save score \
    seller series shipping site size sku sold star start state statu stock store street style subject summary tag \
    tax tel telephone the time title to total type unit upc updated user value version view visit vote wa web website \
    week weight width with written year you your";

impl Subject {
    /// Whether a word is common in labels, or is in the schema.
    pub(super) fn knows(&self, word: &str) -> bool {
        let word = word.to_lowercase();
        let stem = word.trim_suffix('s');
        let is_close = |known: &String| {
            known == stem
                || (stem.len() > 3 && known.contains(stem))
                || (known.len() > 4 && word.starts_with(known))
        };
        COMMON.split_whitespace().any(|common| common == word || common == stem)
            || self.schema_words.iter().any(is_close)
            || matches!(stem, "10" | "13")
    }

    /// `label` with its unknown words masked.
    pub(super) fn masked(&self, label: &str) -> String {
        let is_readable = |piece: &str| !piece.starts_with(char::is_alphanumeric) || self.knows(piece);
        pieces(label)
            .into_iter()
            .map(|piece| if is_readable(piece) { piece.to_owned() } else { mask(piece) })
            .collect()
    }
}

/// Words, and what lies between them.
fn pieces(mut text: &str) -> Vec<&str> {
    let next = || {
        let is_word = text.chars().next()?.is_alphanumeric();
        let end = text.find(|each: char| each.is_alphanumeric() != is_word).unwrap_or(text.len());
        let piece;
        (piece, text) = text.split_at(end);
        Some(piece)
    };
    std::iter::from_fn(next).collect()
}

impl Example<'_> {
    /// Whether a selector spells out one of the values, as `div#alice-smith` does, or relies on the very
    /// data that it is to stand in for.
    pub(super) fn is_given_away_by(&self, selector: &str) -> bool {
        if self.trust == Trust::Declared
            && ["[itemprop", "[itemtype", "[property"].iter().any(|it| selector.contains(it))
        {
            return true;
        }
        let (folded, subject) = (fold(selector), Subject::default());
        let is_spelled = |(value, folded_value): &(String, String)| {
            let is_known = |word: &String| {
                subject.knows(word) || self.schema.fields().iter().any(|it| it.name.contains(word))
            };
            folded.contains(folded_value) && {
                let value = words(value);
                !value.iter().all(is_known) && words(selector).windows(value.len()).any(|run| run == value)
            }
        };
        self.short_values.iter().any(is_spelled)
    }
}
