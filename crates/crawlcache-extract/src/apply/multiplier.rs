//! Compact numbers: `1.2M`, `850 tys.`, `3,980万`.

use super::locale::{ENGLISH, Language, is_currency, is_letter, multiplier};
use super::wording::tokens;

/// A suffix that multiplies the number before it.
pub(super) struct Suffix {
    /// In bytes, with the space before it.
    pub(super) length: usize,
    /// Of ten; `None` if the word stands for several.
    pub(super) power: Option<u8>,
}

/// Whether words in its script are written with no spaces between them.
pub(super) fn is_east_asian(character: char) -> bool {
    character >= '\u{2e80}' && character.is_alphabetic()
}

fn leading_word(text: &str) -> &str {
    &text[..text.find(|each| !is_letter(each)).unwrap_or(text.len())]
}

/// The suffix at the start of `after`, if nothing else could be meant. `before` is the text before the number.
pub(super) fn suffix(before: &str, has_fraction: bool, after: &str, language: Language) -> Option<Suffix> {
    let rest = after.trim_prefix(' ');
    let (gap, word) = (after.len() - rest.len(), leading_word(rest));
    if word.starts_with(is_east_asian) {
        let signs = word
            .chars()
            .map_while(|sign| Some((sign, multiplier(sign.encode_utf8(&mut [0; 4]), language)?.power?)));
        let (length, power) = signs
            .take(2)
            .fold((gap, 0), |(length, power), (sign, more)| (length + sign.len_utf8(), power + more));
        return (power > 0).then_some(Suffix { length, power: Some(power) });
    } else if word.is_empty() || is_currency(word) {
        return None;
    }
    // As in `mil millones`.
    let second = rest[word.len()..].strip_prefix(' ').map(leading_word).filter(|it| !it.is_empty());
    let pair = second.map(|second| &rest[..word.len() + 1 + second.len()]);
    // English has shorter forms than CLDR lists.
    let lookup = |word: &str| match word.to_ascii_lowercase().as_str() {
        "k" => multiplier("thousand", ENGLISH),
        "bn" if language.is_unknown() || language == ENGLISH => multiplier("billion", ENGLISH),
        _ => multiplier(word, language),
    };
    let (word, meaning) = pair.into_iter().chain([word]).find_map(|word| Some((word, lookup(word)?)))?;
    let length = gap + word.len();
    let is_before_currency = tokens(&after[length..]).next().is_some_and(is_currency)
        && !after[length..]
            .trim_start_matches(['.', ' '])
            .starts_with(|each: char| each.is_numeric() || each == '(');
    let is_money = is_before_currency || tokens(before).last().is_some_and(is_currency);
    let is_certain = match word.chars().count() {
        // `5m` and `2L` are more often metres and litres.
        1 if gap > 0 => meaning.is_native && is_before_currency,
        1 => {
            meaning.is_native
                && (is_money || matches!(word, "k" | "K" | "M") || (word == "B" && has_fraction))
        }
        _ => {
            meaning.is_native
                || is_before_currency
                || (is_money && may_multiply(word, language))
                || !word.starts_with(|each: char| each < '\u{370}')
        }
    };
    is_certain.then_some(Suffix { length, power: meaning.power })
}

/// Whether a word that is not certain to multiply is more likely to than to be a unit, as `min` or `mi` is.
pub(super) fn may_multiply(word: &str, language: Language) -> bool {
    let is_like_a_unit = word.len() <= 3 && word.chars().all(char::is_lowercase);
    match word.chars().count() {
        _ if is_currency(word) => false,
        1 => matches!(word, "k" | "K" | "M" | "B"),
        _ => multiplier(word, language).is_some_and(|it| it.is_native || !is_like_a_unit || it.languages > 2),
    }
}
