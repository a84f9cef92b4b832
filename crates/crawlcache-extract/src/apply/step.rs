//! What a selector does to the texts that it found.

use crawlcache_html::{Node, unmasked};

use super::{Spelling, shape};

#[derive(Debug, Clone)]
pub(super) enum Step {
    Cut(Cut, String),
    Split(String),
    Like(String),
    First,
    Unique,
    Spelling(Spelling),
}

pub(super) type Cut = for<'a> fn(&'a str, &str) -> Option<&'a str>;

pub(super) const CUTS: [(&str, Cut); 6] = [
    ("after", |text, delimiter| Some(text.split_once(delimiter)?.1)),
    ("after-last", |text, delimiter| Some(text.rsplit_once(delimiter)?.1)),
    ("before", |text, delimiter| Some(text.split_once(delimiter)?.0)),
    ("before-last", |text, delimiter| Some(text.rsplit_once(delimiter)?.0)),
    ("until", |text, delimiter| text.split(delimiter).next()),
    ("until-last", |text, delimiter| Some(text.rsplit_once(delimiter).map_or(text, |(before, _)| before))),
];

/// `name`, or `name(argument)`, where the argument may be a CSS string.
pub(super) fn call(text: &str) -> Option<(&str, Option<String>)> {
    let Some((name, rest)) = text.trim().split_once('(') else { return Some((text.trim(), None)) };
    let argument = rest.strip_suffix(')')?.trim();
    let argument = match argument.starts_with(['"', '\'']) {
        true => cssparser::Parser::new(argument).expect_string().ok()?.to_string(),
        false => argument.to_owned(),
    };
    (!argument.is_empty()).then_some((name, Some(argument)))
}

/// A text that a selector found.
#[derive(Clone, PartialEq)]
pub(crate) struct Found<'p> {
    pub(crate) node: Node<'p>,
    pub(crate) text: String,
    pub(crate) spelling: Option<Spelling>,
    /// What steps took off it that was in the same clause, and so still says something about it.
    pub(crate) cut_off: String,
}

impl<'p> Found<'p> {
    pub(crate) fn new(node: Node<'p>, text: String) -> Self {
        Self { node, text, spelling: None, cut_off: String::new() }
    }

    pub(super) fn with_text(&self, text: String) -> Self {
        Self { text, cut_off: self.cut_off.clone(), ..*self }
    }

    /// The find that is left of it, `kept` being a slice of its text.
    fn cut_to(&self, kept: &str) -> Option<Self> {
        let start = kept.as_ptr().addr() - self.text.as_ptr().addr();
        let ends_clause = |each: char| ":|·•,;()[]–—/".contains(each);
        let before = self.text[..start].rsplit(ends_clause).next()?.rsplit(" - ").next()?;
        let after = self.text[start + kept.len()..].split(ends_clause).next()?.split(" - ").next()?;
        let cut_off = format!("{} {before} {after}", self.cut_off);
        (!kept.trim().is_empty()).then(|| Self { text: kept.trim().into(), cut_off, ..*self })
    }
}

impl Step {
    pub(super) fn parse(text: &str) -> Option<Self> {
        match call(text)? {
            ("first", None) => Some(Self::First),
            ("unique", None) => Some(Self::Unique),
            ("like", Some(model)) => Some(Self::Like(shape(&model))),
            ("split", Some(delimiter)) => Some(Self::Split(delimiter)),
            (name, Some(delimiter)) => {
                CUTS.iter().find(|(each, _)| *each == name).map(|(_, cut)| Self::Cut(*cut, delimiter))
            }
            (name, None) => Spelling::ALL.into_iter().find(|each| each.name() == name).map(Self::Spelling),
        }
    }

    pub(super) fn apply<'p>(&self, mut found: Vec<Found<'p>>) -> Vec<Found<'p>> {
        let piece =
            |of: &Found<'p>, text: &str| (!text.trim().is_empty()).then(|| of.with_text(text.trim().into()));
        match self {
            Self::Cut(cut, delimiter) => {
                return found
                    .iter()
                    .filter_map(|each| each.cut_to(cut(&each.text, unmasked(delimiter, &each.text))?))
                    .collect();
            }
            Self::Split(delimiter) => {
                return found
                    .iter()
                    .flat_map(|each| each.text.split(delimiter).filter_map(|text| piece(each, text)))
                    .collect();
            }
            Self::Like(model) => found.retain(|each| shape(&each.text) == *model),
            Self::First => found.truncate(1),
            Self::Unique => {
                let mut seen = std::collections::HashSet::new();
                found.retain(|each| seen.insert(each.text.clone()));
            }
            Self::Spelling(spelling) => {
                found.iter_mut().for_each(|each| each.spelling = each.spelling.or(Some(*spelling)))
            }
        }
        found
    }
}
