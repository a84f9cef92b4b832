//! Our tree and pseudo-classes, as Servo's selector engine needs them.

use std::fmt;

use cssparser::{ParseError, ToCss};
use rustc_hash::FxHashMap;
use selectors::attr::{AttrSelectorOperation, CaseSensitivity, NamespaceConstraint};
use selectors::context::MatchingContext;
use selectors::matching::{ElementSelectorFlags, matches_selector_list};
use selectors::parser::{NonTSPseudoClass, ParseRelative, PseudoElement, SelectorParseErrorKind};
use selectors::{Element, OpaqueElement, SelectorImpl, SelectorList};

use super::{Node, Tag, tidy};

/// The answers of `:at-or-after`, by its address and the node's id.
pub(super) type Memory = FxHashMap<(usize, u32), bool>;

// The types below are `pub` because a public type implements a trait with them. No path leads here.

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Html;

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Word {
    text: String,
    pub(super) tag: Tag,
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

/// `text` as a CSS string.
pub fn quoted(text: &str) -> String {
    cssparser::Token::QuotedString(text.into()).to_css_string()
}

impl ToCss for Word {
    fn to_css<W: fmt::Write>(&self, out: &mut W) -> fmt::Result {
        cssparser::serialize_identifier(&self.text, out)
    }
}

#[derive(Debug, Clone, PartialEq)]
pub enum PseudoClass {
    Contains(String),
    Is(String),
    Under(String),
    AtOrAfter(SelectorList<Html>),
}

impl Eq for PseudoClass {}

impl ToCss for PseudoClass {
    fn to_css<W: fmt::Write>(&self, out: &mut W) -> fmt::Result {
        match self {
            Self::Contains(text) => write!(out, ":contains({})", quoted(text)),
            Self::Is(text) => write!(out, ":text-is({})", quoted(text)),
            Self::Under(text) => write!(out, ":under({})", quoted(text)),
            Self::AtOrAfter(list) => write!(out, ":at-or-after({})", list.to_css_string()),
        }
    }
}

impl NonTSPseudoClass for PseudoClass {
    fn is_active_or_hover(&self) -> bool {
        false
    }

    fn is_user_action_state(&self) -> bool {
        false
    }
}

impl PseudoElement for Word {}

impl SelectorImpl for Html {
    type ExtraMatchingData<'a> = Memory;
    type AttrValue = Word;
    type Identifier = Word;
    type LocalName = Word;
    type NamespaceUrl = Word;
    type NamespacePrefix = Word;
    type BorrowedNamespaceUrl = Word;
    type BorrowedLocalName = Word;
    type NonTSPseudoClass = PseudoClass;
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
        name: &str,
        parser: &mut cssparser::Parser<'i>,
        _: bool,
    ) -> Result<PseudoClass, ParseError<Self::Error>> {
        match name {
            "contains" => Ok(PseudoClass::Contains(parser.expect_ident_or_string()?.to_string())),
            "text-is" => Ok(PseudoClass::Is(tidy(parser.expect_ident_or_string()?))),
            "under" => Ok(PseudoClass::Under(tidy(parser.expect_ident_or_string()?))),
            "at-or-after" => SelectorList::parse(self, parser, ParseRelative::No).map(PseudoClass::AtOrAfter),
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

/// An element, as one selector sees it and its neighbours.
#[derive(Debug, Clone, Copy)]
pub(super) struct Seen<'d> {
    pub(super) node: Node<'d>,
    /// The rows of a `<tbody>` that the page left out count as the table's children.
    pub(super) skips_implied: bool,
}

impl<'d> Seen<'d> {
    pub(super) fn is_skipped(self) -> bool {
        self.skips_implied && self.node.is_implied()
    }

    fn at(self, node: Node<'d>) -> Self {
        Self { node, ..self }
    }

    /// Itself or, if it is skipped, the first or last element in it.
    fn entered(self, is_last: bool) -> Option<Self> {
        if !self.is_skipped() {
            return Some(self);
        }
        let mut inside = self.node.children().filter(|child| child.is_element());
        if is_last { inside.last() } else { inside.next() }.map(|node| self.at(node))
    }

    fn skipped_parent(self) -> Option<Self> {
        Some(self.at(self.node.parent()?)).filter(|parent| parent.is_skipped())
    }
}

impl Element for Seen<'_> {
    type Impl = Html;

    fn opaque(&self) -> OpaqueElement {
        OpaqueElement::new(self.node.data())
    }

    fn parent_element(&self) -> Option<Self> {
        let parent = self.skipped_parent().unwrap_or(*self).node.parent();
        parent.filter(|parent| parent.id != 0).map(|parent| self.at(parent))
    }

    fn prev_sibling_element(&self) -> Option<Self> {
        match self.node.elements_before().next() {
            Some(previous) => self.at(previous).entered(true),
            None => self.skipped_parent()?.prev_sibling_element(),
        }
    }

    fn next_sibling_element(&self) -> Option<Self> {
        match self.node.elements_after().next() {
            Some(next) => self.at(next).entered(false),
            None => self.skipped_parent()?.next_sibling_element(),
        }
    }

    fn first_element_child(&self) -> Option<Self> {
        self.at(self.node.children().find(|child| child.is_element())?).entered(false)
    }

    fn is_html_element_in_html_document(&self) -> bool {
        true
    }

    fn has_local_name(&self, name: &Word) -> bool {
        self.node.tag() == name.tag
    }

    fn has_namespace(&self, namespace: &Word) -> bool {
        namespace.text.is_empty()
    }

    fn is_same_type(&self, other: &Self) -> bool {
        self.node.tag() == other.node.tag()
    }

    fn attr_matches(
        &self,
        _: &NamespaceConstraint<&Word>,
        name: &Word,
        test: &AttrSelectorOperation<&Word>,
    ) -> bool {
        self.node.attribute(&name.text).is_some_and(|value| test.eval_str(&value))
    }

    fn match_non_ts_pseudo_class(&self, test: &PseudoClass, context: &mut MatchingContext<'_, Html>) -> bool {
        match test {
            PseudoClass::Contains(text) => self.node.content().contains(text),
            PseudoClass::Is(text) => self.node.children().any(|child| child.is_label(text)),
            PseudoClass::Under(text) => {
                self.node.document.cells_under(text).binary_search(&self.node.id).is_ok()
            }
            PseudoClass::AtOrAfter(list) => {
                let key = |node: Self| (std::ptr::from_ref(list).addr(), node.node.id);
                let answer = |node: Self| {
                    let known = context.extra_data.get(&key(node)).copied();
                    known.or_else(|| matches_selector_list(list, node, context).then_some(true))
                };
                let answer = std::iter::successors(Some(*self), Self::prev_sibling_element).find_map(answer)
                    == Some(true);
                context.extra_data.insert(key(*self), answer);
                answer
            }
        }
    }

    fn has_id(&self, id: &Word, _: CaseSensitivity) -> bool {
        self.node.attribute("id").is_some_and(|value| value == id.text)
    }

    fn has_class(&self, class: &Word, _: CaseSensitivity) -> bool {
        self.node
            .attribute("class")
            .is_some_and(|all| all.split_ascii_whitespace().any(|each| each == class.text))
    }

    fn is_empty(&self) -> bool {
        self.node.ids().len() == 1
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
