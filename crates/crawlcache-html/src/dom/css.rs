//! CSS selectors, by Servo's engine.

use std::ops::Range;
use std::str::FromStr;

use cssparser::ParseErrorKind;
use selectors::context::{
    MatchingContext, MatchingForInvalidation, MatchingMode, NeedsSelectorFlags, QuirksMode, SelectorCaches,
};
use selectors::matching::matches_selector_list;
use selectors::parser::{Component, ParseRelative, SelectorParseErrorKind};
use selectors::{Element, SelectorList};

use super::dialect::{Html, Memory, PseudoClass, Seen};
use super::{Node, Tag};
use crate::Error;

/// The parsers of CSS and XPath recurse, so a selector's size is what bounds their stack.
pub(super) fn check_size(selector: &str) -> Result<(), Error> {
    let is_small = selector.len() <= 2000 && selector.matches(['(', '[', '~']).count() <= 64;
    is_small.ok_or_else(|| Error::selector(selector, "it is over 2000 bytes or 64 brackets"))
}

/// A selector from a browser names the `<tbody>` that a browser adds, and one from lxml does not.
pub(super) fn names_tbody(selector: &str) -> bool {
    selector.to_ascii_lowercase().contains("tbody")
}

/// A CSS selector, or several with commas between.
///
/// Besides the standard's pseudo-classes there are `:contains("text")`, `:text-is("text")` for
/// an element with that text directly in it, and `:under("text")` for a cell of the column with that heading.
#[derive(Debug, Clone)]
pub struct Css {
    list: SelectorList<Html>,
    /// The tag that every match has, if there is one.
    tag: Option<Tag>,
    /// The heading that every match is under, if there is one.
    heading: Option<String>,
    skips_implied: bool,
}

impl FromStr for Css {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self, Error> {
        check_size(text)?;
        let linear = without_sibling_searches(text);
        let list = SelectorList::parse(&Html, &mut cssparser::Parser::new(&linear), ParseRelative::No);
        let list = list.map_err(|error| match error.kind {
            ParseErrorKind::Custom(SelectorParseErrorKind::UnsupportedPseudoClassOrElement) => {
                Error::selector(text, "it has an unknown pseudo-class or pseudo-element")
            }
            _ => Error::selector(text, "it is not valid CSS"),
        })?;
        let (mut tag, mut heading) = (None, None);
        for component in list.slice().iter().filter(|_| list.len() == 1).flat_map(|only| only.iter()) {
            match component {
                Component::LocalName(name) => tag = Some(name.lower_name.tag),
                Component::NonTSPseudoClass(PseudoClass::Under(text)) => heading = Some(text.clone()),
                _ => {}
            }
        }
        Ok(Self { list, tag, heading, skips_implied: !names_tbody(text) })
    }
}

impl Css {
    /// The matches among `scope` and the elements in it, in document order.
    pub fn select<'d>(&self, scope: Node<'d>) -> impl Iterator<Item = Node<'d>> {
        self.select_among(scope, scope.ids())
    }

    /// [`Self::select`], among the nodes with these ids only.
    pub fn select_among<'d>(&self, scope: Node<'d>, mut ids: Range<u32>) -> impl Iterator<Item = Node<'d>> {
        let (document, mut caches) = (scope.document, SelectorCaches::default());
        let cells = self.heading.as_ref().map(|heading| document.cells_under(heading));
        let mut candidates = std::iter::from_fn(move || {
            let next = match (&cells, self.tag) {
                (Some(cells), _) => {
                    let next = cells.get(cells.partition_point(|id| *id < ids.start));
                    next.filter(|id| **id < ids.end).map(|id| document.node(*id))
                }
                (None, Some(tag)) => document.tagged(tag, ids.clone()).next(),
                (None, None) => document.nodes(ids.clone()).find(|node| node.is_element()),
            };
            ids.start = next.map_or(ids.end, |node| node.id + 1);
            next
        });
        let mut memory = Memory::default();
        std::iter::from_fn(move || {
            let mut context = MatchingContext::new(
                MatchingMode::Normal,
                None,
                &mut caches,
                QuirksMode::NoQuirks,
                NeedsSelectorFlags::No,
                MatchingForInvalidation::No,
            );
            let seen = |node| Seen { node, skips_implied: self.skips_implied };
            context.scope_element = scope.is_element().then(|| seen(scope).opaque());
            context.extra_data = std::mem::take(&mut memory);
            let found = candidates.find(|node| {
                !seen(*node).is_skipped() && matches_selector_list(&self.list, seen(*node), &mut context)
            });
            memory = context.extra_data;
            found
        })
    }
}

/// For `a ~ b` Servo searches back from every `b`, which is quadratic. `:at-or-after(a) + b` means
/// the same, and remembers its answers.
fn without_sibling_searches(list: &str) -> String {
    let rewrite = |selector| {
        let pieces = split_outside_brackets(selector, "~").into_iter().map(str::to_owned);
        pieces.reduce(|left, right| format!(":at-or-after({left}) + {right}"))
    };
    split_outside_brackets(list, ",").into_iter().filter_map(rewrite).collect::<Vec<_>>().join(",")
}

/// Splits a selector at each `separator` that is outside brackets and quotes.
pub fn split_outside_brackets<'a>(text: &'a str, separator: &str) -> Vec<&'a str> {
    let (mut pieces, mut start, mut depth, mut quote) = (Vec::new(), 0, 0, None);
    let mut characters = text.char_indices();
    while let Some((at, character)) = characters.next() {
        match (character, quote) {
            ('\\', _) => drop(characters.next()),
            ('"' | '\'', None) => quote = Some(character),
            (_, Some(open)) => quote = quote.filter(|_| open != character),
            ('(' | '[', _) => depth += 1,
            (')' | ']', _) => depth -= 1,
            _ if depth == 0 && at >= start && text[at..].starts_with(separator) => {
                pieces.push(&text[start..at]);
                start = at + separator.len();
            }
            _ => {}
        }
    }
    pieces.push(&text[start..]);
    pieces
}
