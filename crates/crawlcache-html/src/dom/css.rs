//! CSS selectors, by Servo's engine.

use std::fmt;
use std::ops::Range;
use std::str::FromStr;

use cssparser::{CowRcStr, ParseError, ParseErrorKind, ToCss};
use selectors::attr::{AttrSelectorOperation, CaseSensitivity, NamespaceConstraint};
use selectors::context::{
    MatchingContext, MatchingForInvalidation, MatchingMode, NeedsSelectorFlags, QuirksMode, SelectorCaches,
};
use selectors::matching::{ElementSelectorFlags, matches_selector_list};
use selectors::parser::{Component, NonTSPseudoClass, ParseRelative, PseudoElement, SelectorParseErrorKind};
use selectors::{Element, OpaqueElement, SelectorImpl, SelectorList};

use super::{Node, Tag, tidy};
use crate::Error;

/// The parsers of CSS and XPath recurse, so a selector's size is what bounds their stack.
pub(super) fn check_size(selector: &str) -> Result<(), Error> {
    let is_small = selector.len() <= 2000 && selector.matches(['(', '[']).count() <= 64;
    is_small.then_some(()).ok_or_else(|| Error::selector(selector, "it is over 2000 bytes or 64 brackets"))
}

/// A CSS selector, or several with commas between.
///
/// Besides the standard's pseudo-classes there are `:contains("text")`, and `:text-is("text")` for
/// an element with that text directly in it.
#[derive(Debug, Clone)]
pub struct Css {
    list: SelectorList<Html>,
    /// The tag that every match has, if there is one.
    tag: Option<Tag>,
}

impl FromStr for Css {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self, Error> {
        check_size(text)?;
        let list = SelectorList::parse(&Html, &mut cssparser::Parser::new(text), ParseRelative::No);
        let list = list.map_err(|error| match error.kind {
            ParseErrorKind::Custom(SelectorParseErrorKind::UnsupportedPseudoClassOrElement) => {
                Error::selector(text, "it has an unknown pseudo-class or pseudo-element")
            }
            _ => Error::selector(text, "it is not valid CSS"),
        })?;
        let tag = match list.slice() {
            [only] => only.iter().find_map(|component| match component {
                Component::LocalName(name) => Some(name.lower_name.tag),
                _ => None,
            }),
            _ => None,
        };
        Ok(Self { list, tag })
    }
}

impl Css {
    /// The matches among `scope` and the elements in it, in document order.
    pub fn select<'d>(&self, scope: Node<'d>) -> impl Iterator<Item = Node<'d>> {
        self.select_among(scope, scope.ids())
    }

    pub(crate) fn select_among<'d>(
        &self,
        scope: Node<'d>,
        ids: Range<u32>,
    ) -> impl Iterator<Item = Node<'d>> {
        let (document, mut caches) = (scope.document, SelectorCaches::default());
        let of_tag = self.tag.map(|tag| document.tagged(tag, ids.clone()));
        let of_any = self.tag.is_none().then(|| document.nodes(ids).filter(|node| node.is_element()));
        let mut candidates = of_tag.into_iter().flatten().chain(of_any.into_iter().flatten());
        std::iter::from_fn(move || {
            let mut context = MatchingContext::new(
                MatchingMode::Normal,
                None,
                &mut caches,
                QuirksMode::NoQuirks,
                NeedsSelectorFlags::No,
                MatchingForInvalidation::No,
            );
            context.scope_element = scope.is_element().then(|| scope.opaque());
            candidates.find(|node| matches_selector_list(&self.list, node, &mut context))
        })
    }
}

/// `text` as a CSS string.
pub(crate) fn quoted(text: &str) -> String {
    cssparser::Token::QuotedString(text.into()).to_css_string()
}

// The types below are `pub` because a public type implements a trait with them. No path leads here.

#[derive(Debug, Clone)]
pub struct Html;

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Word {
    text: String,
    tag: Tag,
}

impl From<&str> for Word {
    fn from(text: &str) -> Self {
        Self { text: text.to_owned(), tag: Tag::of(text) }
    }
}

impl Default for Word {
    fn default() -> Self {
        "".into()
    }
}

impl AsRef<str> for Word {
    fn as_ref(&self) -> &str {
        &self.text
    }
}

impl precomputed_hash::PrecomputedHash for Word {
    fn precomputed_hash(&self) -> u32 {
        self.tag.0 as u32
    }
}

impl ToCss for Word {
    fn to_css<W: fmt::Write>(&self, out: &mut W) -> fmt::Result {
        cssparser::serialize_identifier(&self.text, out)
    }
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub enum TextTest {
    Contains(String),
    Is(String),
}

impl ToCss for TextTest {
    fn to_css<W: fmt::Write>(&self, out: &mut W) -> fmt::Result {
        match self {
            Self::Contains(text) => write!(out, ":contains({})", quoted(text)),
            Self::Is(text) => write!(out, ":text-is({})", quoted(text)),
        }
    }
}

impl NonTSPseudoClass for TextTest {
    fn is_active_or_hover(&self) -> bool {
        false
    }

    fn is_user_action_state(&self) -> bool {
        false
    }
}

impl PseudoElement for Word {}

impl SelectorImpl for Html {
    type ExtraMatchingData<'a> = ();
    type AttrValue = Word;
    type Identifier = Word;
    type LocalName = Word;
    type NamespaceUrl = Word;
    type NamespacePrefix = Word;
    type BorrowedNamespaceUrl = Word;
    type BorrowedLocalName = Word;
    type NonTSPseudoClass = TextTest;
    type PseudoElement = Word;
}

impl<'i> selectors::Parser<'i> for Html {
    type Impl = Self;
    type Error = SelectorParseErrorKind;

    fn parse_is_and_where(&self) -> bool {
        true
    }

    fn parse_has(&self) -> bool {
        true
    }

    fn allow_forgiving_selectors(&self) -> bool {
        false
    }

    fn parse_non_ts_functional_pseudo_class(
        &self,
        name: CowRcStr<'i>,
        parser: &mut cssparser::Parser<'i>,
        _: bool,
    ) -> Result<TextTest, ParseError<Self::Error>> {
        match &*name {
            "contains" => Ok(TextTest::Contains(parser.expect_ident_or_string()?.to_string())),
            "text-is" => Ok(TextTest::Is(tidy(parser.expect_ident_or_string()?))),
            _ => Err(ParseError::custom(SelectorParseErrorKind::UnsupportedPseudoClassOrElement)),
        }
    }
}

/// Methods about things that a fetched page does not have, such as shadow trees.
macro_rules! never {
    ($($name:ident($($argument:ty),*) -> $result:ty;)*) => {
        $(fn $name(&self, $(_: $argument),*) -> $result { Default::default() })*
    };
}

impl Element for Node<'_> {
    type Impl = Html;

    fn opaque(&self) -> OpaqueElement {
        OpaqueElement::new(self.data())
    }

    fn parent_element(&self) -> Option<Self> {
        self.parent().filter(|parent| parent.id != 0)
    }

    fn prev_sibling_element(&self) -> Option<Self> {
        self.elements_before().next()
    }

    fn next_sibling_element(&self) -> Option<Self> {
        self.elements_after().next()
    }

    fn first_element_child(&self) -> Option<Self> {
        self.children().find(|child| child.is_element())
    }

    fn is_html_element_in_html_document(&self) -> bool {
        true
    }

    fn has_local_name(&self, name: &Word) -> bool {
        self.tag() == name.tag
    }

    fn has_namespace(&self, namespace: &Word) -> bool {
        namespace.text.is_empty()
    }

    fn is_same_type(&self, other: &Self) -> bool {
        self.tag() == other.tag()
    }

    fn attr_matches(
        &self,
        _: &NamespaceConstraint<&Word>,
        name: &Word,
        test: &AttrSelectorOperation<&Word>,
    ) -> bool {
        self.attribute(&name.text).is_some_and(|value| test.eval_str(&value))
    }

    fn match_non_ts_pseudo_class(&self, test: &TextTest, _: &mut MatchingContext<'_, Html>) -> bool {
        match test {
            TextTest::Contains(text) => self.content().contains(text),
            TextTest::Is(text) => self.children().any(|child| child.is_label(text)),
        }
    }

    fn has_id(&self, id: &Word, _: CaseSensitivity) -> bool {
        self.attribute("id").is_some_and(|value| value == id.text)
    }

    fn has_class(&self, class: &Word, _: CaseSensitivity) -> bool {
        self.attribute("class").is_some_and(|all| all.split_ascii_whitespace().any(|each| each == class.text))
    }

    fn is_empty(&self) -> bool {
        self.ids().len() == 1
    }

    fn is_root(&self) -> bool {
        self.parent_element().is_none()
    }

    never! {
        parent_node_is_shadow_root() -> bool;
        containing_shadow_host() -> Option<Self>;
        is_pseudo_element() -> bool;
        match_pseudo_element(&Word, &mut MatchingContext<'_, Html>) -> bool;
        apply_selector_flags(ElementSelectorFlags) -> ();
        is_link() -> bool;
        is_html_slot_element() -> bool;
        has_custom_state(&Word) -> bool;
        imported_part(&Word) -> Option<Word>;
        is_part(&Word) -> bool;
        add_element_unique_hashes(&mut selectors::bloom::BloomFilter) -> bool;
    }
}
