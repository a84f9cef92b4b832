//! A selector as it is written, and what it finds.

use std::str::FromStr;

use crawlcache_html::{Node, split_outside_brackets};
use serde::{Deserialize, Serialize};

use super::counts::{Crowd, Known, parse_known};
use super::part::Part;
use super::step::call;
use super::wording::Wording;
use super::{Found, Scope};
use crate::error::InputError;

/// CSS or XPath, then what to read, then steps: `li::text | after("ISBN:")`. The manual's page on
/// selector sets lists them all.
#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub struct Selector {
    text: String,
    /// Joined by `;`, for a list whose items are in several places.
    parts: Vec<Part>,
    /// What it counts, and the sizes that `among` allows for each.
    guards: Vec<(Crowd, std::collections::BTreeSet<String>)>,
    counts: bool,
    /// What may stand round a number or a date, if `wording` says.
    pub(super) wording: Option<Wording>,
}

impl FromStr for Selector {
    type Err = InputError;

    fn from_str(text: &str) -> Result<Self, InputError> {
        let last = split_outside_brackets(text, "|").split_off(1).pop().unwrap_or_default();
        let (unguarded, guards) = match call(last) {
            Some(("among", sizes)) => {
                let unguarded = &text[..text.len() - last.len() - 1];
                let crowds = Crowd::all_in(unguarded);
                let sizes = sizes.map(|it| parse_known(&it)).filter(|sizes| sizes.len() == crowds.len());
                let sizes = sizes.ok_or_else(|| {
                    InputError::selector(text, r#"among needs numbers for each count, as in ("4 5, any")"#)
                })?;
                (unguarded, crowds.into_iter().zip(sizes).collect())
            }
            _ => (text, Vec::new()),
        };
        let last = split_outside_brackets(unguarded, "|").split_off(1).pop().unwrap_or_default();
        let (unguarded, wording) = match call(last) {
            Some(("wording", Some(known))) => {
                (&unguarded[..unguarded.len() - last.len() - 1], Some(Wording::parse(&known)))
            }
            _ => (unguarded, None),
        };
        let parts =
            split_outside_brackets(unguarded, ";").into_iter().map(Part::parse).collect::<Result<_, _>>()?;
        let counts = [":nth-", "::text(", "| first"].iter().any(|mark| text.contains(mark));
        Ok(Self { text: text.trim().to_owned(), parts, guards, counts, wording })
    }
}

impl TryFrom<String> for Selector {
    type Error = InputError;

    fn try_from(text: String) -> Result<Self, InputError> {
        text.parse()
    }
}

impl From<Selector> for String {
    fn from(selector: Selector) -> Self {
        selector.text
    }
}

impl Selector {
    /// As it was written.
    pub fn as_str(&self) -> &str {
        &self.text
    }

    /// Whether it relies on how many things come before the value.
    pub(crate) fn counts(&self) -> bool {
        self.counts
    }

    /// Notes how many things it has to count in these scopes.
    pub(crate) fn learn_counts<'p>(&self, scopes: impl Iterator<Item = Scope<'p>>, known: &mut Known) {
        let crowds = Crowd::all_in(&self.text);
        known.resize(crowds.len(), Default::default());
        for scope in scopes {
            known.iter_mut().zip(&crowds).for_each(|(known, crowd)| crowd.learn(scope, known));
        }
    }

    /// A number of things to count that no example had.
    pub(crate) fn odd_size(&self, scope: Scope<'_>) -> Option<usize> {
        self.guards.iter().find_map(|(crowd, known)| crowd.odd_size(scope, known))
    }

    /// The texts, tidy and not empty.
    pub(crate) fn find<'p>(&self, scope: Scope<'p>) -> Vec<Found<'p>> {
        match &self.parts[..] {
            [only] => only.find(scope),
            parts => parts.iter().flat_map(|part| part.find(scope)).collect(),
        }
    }

    /// The elements that it looks at, up to `most` of them.
    pub(crate) fn elements<'p>(&self, scope: Scope<'p>, most: usize) -> Vec<Node<'p>> {
        let mut elements: Vec<_> = self.parts.iter().flat_map(|part| part.elements(scope, most)).collect();
        elements.sort_by_key(|node| node.id);
        elements.dedup();
        elements
    }

    /// A scope for each record that it selects: an element, or an item of JSON.
    pub(crate) fn scopes<'p>(&self, within: Scope<'p>) -> Vec<Scope<'p>> {
        let page = within.page;
        match &self.parts[..] {
            [only] if only.reads_json() => only
                .items(within)
                .into_iter()
                .map(|(script, item)| page.scope_of_item(script, item))
                .collect(),
            _ => page.scopes(&self.elements(within, usize::MAX)),
        }
    }
}
