//! Booleans, which pages say in their own words, or by a button, a class or an attribute.

use crawlcache_html::{Node, excerpt, mask};
use serde::{Deserialize, Serialize};

use super::locale::is_letter;
use super::{FieldSelectors, Scope, Selector, truth};

/// A longer text is no status.
const LONGEST: usize = 120;
/// Stands for such a text.
pub(crate) const TOO_LONG: &str = "…";

/// A place that told the true examples from the false ones.
#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Signal {
    /// Where it is.
    pub selector: Selector,
    /// What it says if the field is true. An empty text means that it finds nothing.
    #[serde(rename = "true", default)]
    pub when_true: Vec<String>,
    /// And if the field is false.
    #[serde(rename = "false", default)]
    pub when_false: Vec<String>,
    /// Plain words such as `In stock` or `false` count too.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub plain: bool,
    /// It can only speak against the others.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub check: bool,
}

/// What a selector finds in one record.
pub(crate) struct Observation {
    /// Its words in lower case, less the record's other values, with `1` for each number but zero.
    pub(crate) phrase: String,
    pub(crate) truth: Option<bool>,
    text: String,
}

fn phrase(text: &str) -> String {
    let mut words = Vec::new();
    for word in text.split(|each: char| each.is_whitespace() || (each.is_ascii_punctuation() && each != '~'))
    {
        let (digits, letters): (String, String) = word.chars().partition(|each| each.is_numeric());
        match () {
            () if word.starts_with('~') => words.push(word.to_owned()),
            () => {
                words.extend(
                    (!digits.is_empty())
                        .then(|| if digits.trim_matches('0').is_empty() { "0" } else { "1" }.to_owned()),
                );
                words.extend((!letters.is_empty()).then(|| letters.to_lowercase()));
            }
        }
    }
    words.dedup_by(|one, other| [one, other].iter().all(|it| matches!(it.as_str(), "0" | "1")));
    words.join(" ")
}

/// A phrase with every word masked, which is how two are compared.
pub(crate) fn masked_phrase(text: &str) -> String {
    let masked = |word: &str| if word.starts_with(is_letter) { mask(word) } else { word.to_owned() };
    phrase(text).split(' ').map(masked).collect::<Vec<_>>().join(" ")
}

impl Observation {
    /// `values` are the record's texts.
    pub(crate) fn of(selector: &Selector, scope: Scope<'_>, values: &[&str]) -> Self {
        let is_away = |node: Node<'_>| {
            node.lineage().take(4).any(Node::is_hidden) || (scope.node.id == 0 && node.is_among_related())
        };
        let mut texts: Vec<String> =
            selector.find(scope).into_iter().filter(|it| !is_away(it.node)).map(|it| it.text).collect();
        texts.dedup();
        let without_values = |text: &String| {
            let padded = format!(" {} ", phrase(text));
            let values = values
                .iter()
                .map(|value| format!(" {} ", phrase(value)))
                .filter(|it| it.trim().contains(is_letter) || it.trim() == "1");
            let rest = values.fold(padded, |rest, value| rest.replacen(&value, " ", 1));
            // Something is there, even if it is only a value.
            Some(rest.trim()).filter(|rest| !rest.is_empty()).unwrap_or("·").to_owned()
        };
        let text = texts.join(" ");
        let said = |text: &String| truth(text).or_else(|| truth(text.split_once(": ")?.1));
        let truth =
            texts.first().and_then(said).filter(|first| texts.iter().all(|it| said(it) == Some(*first)));
        let phrase = match text.len() > LONGEST {
            true => TOO_LONG.to_owned(),
            false => texts.iter().map(without_values).collect::<Vec<_>>().join(" "),
        };
        Self { phrase, truth, text }
    }
}

impl Signal {
    fn says(&self, seen: &Observation) -> Option<bool> {
        let own = masked_phrase(&seen.phrase);
        let is_among = |phrases: &[String]| phrases.iter().any(|each| masked_phrase(each) == own);
        let taught =
            [(true, &self.when_true), (false, &self.when_false)].into_iter().find(|(_, all)| is_among(all));
        seen.truth.filter(|_| self.plain).or(taught.map(|(value, _)| value))
    }
}

impl FieldSelectors {
    /// What every signal says. An error says why that is unclear.
    pub(super) fn read_signals(&self, scope: Scope<'_>, values: &[&str]) -> Result<Option<bool>, String> {
        let observed: Vec<_> =
            self.signals.iter().map(|it| (it, Observation::of(&it.selector, scope, values))).collect();
        let strange = |seen: &Observation| format!("no example had {:?}", excerpt(&seen.text));
        let mut value = None;
        for (signal, seen) in observed.iter().filter(|(signal, _)| !signal.check) {
            match signal.says(seen) {
                Some(said) => value = value.or(Some(said)),
                None if seen.text.is_empty() && signal.plain => {}
                None if seen.text.is_empty() => {
                    return Err(format!("the page lacks {}", signal.selector.as_str()));
                }
                None => return Err(strange(seen)),
            }
        }
        let Some(value) = value else { return Ok(None) };
        for (signal, seen) in &observed {
            let own = if value { &signal.when_true } else { &signal.when_false };
            let knows_one_side =
                signal.check && (signal.when_true.is_empty() || signal.when_false.is_empty());
            match signal.says(seen) {
                // It may be a label that never changes. If it does change, so should the value.
                None if knows_one_side && !own.is_empty() && seen.truth != Some(value) => {
                    return Err(strange(seen));
                }
                Some(said) if said != value && !knows_one_side => {
                    return Err("the page has signs of both true and false".into());
                }
                _ => {}
            }
        }
        Ok(Some(value))
    }
}
