//! A page as a tree. Nodes lie in one array in document order and point into the source, so
//! parsing copies no text and a subtree is a range.

mod base;
mod build;
mod columns;
mod css;
mod dialect;
mod email;
mod embedded;
mod facts;
mod inert;
mod masks;
mod roles;
mod shadow;
mod start_tags;
mod tags;
mod template;
mod text;
mod tokens;
mod xpath;

use std::borrow::Cow;
use std::ops::Range;

pub use self::base::Base;
pub use self::css::Css;
pub use self::css::split_outside_brackets;
pub use self::dialect::quoted;
pub use self::email::protected_email;
pub use self::facts::Fact;
pub use self::masks::{mask, unmasked};
pub(crate) use self::start_tags::{StartTag, for_each_start_tag};
pub use self::tags::Tag;
pub use self::template::dom_skeleton_hash;
pub use self::text::{Lines, tidy};
use self::tokens::{Attribute, Span};
pub use self::xpath::XPath;
use crate::Error;

/// What is too much to parse.
#[derive(Debug, Clone, Copy)]
pub struct Limits {
    /// The most bytes of HTML.
    pub size: u32,
    /// The most levels of elements.
    pub depth: usize,
}

impl Default for Limits {
    fn default() -> Self {
        Self { size: 32 << 20, depth: 512 }
    }
}

/// A parsed page. As in a browser, rows are in a `<tbody>`; a selector that names none does not see
/// one that the page left out, as in lxml and Scrapy.
pub struct Document<'a> {
    source: &'a str,
    nodes: Vec<Data>,
    attributes: Vec<Attribute>,
    columns: columns::Columns,
}

struct Data {
    tag: Tag,
    /// A text, or an element's name; empty for an element that the page only implies.
    span: Span,
    attributes: Range<u32>,
    parent: u32,
    /// The element before this node among its siblings, or zero.
    previous: u32,
    /// The first node after the subtree.
    end: u32,
    flags: u8,
}

impl<'a> Document<'a> {
    /// Parses a page within the default limits.
    pub fn parse(html: &'a str) -> Result<Self, Error> {
        Self::parse_within(html, Limits::default())
    }

    /// Parses a page, however malformed, unless it is over a limit.
    pub fn parse_within(html: &'a str, limits: Limits) -> Result<Self, Error> {
        build::parse(html, limits, build::Dialect::Current)
    }

    /// The node above `<html>`.
    pub fn root(&self) -> Node<'_> {
        self.node(0)
    }

    fn node(&self, id: u32) -> Node<'_> {
        Node { document: self, id }
    }

    /// The nodes with these ids.
    pub fn nodes(&self, ids: Range<u32>) -> impl Iterator<Item = Node<'_>> {
        ids.map(|id| self.node(id))
    }

    /// A quicker way to the nodes of one tag.
    pub fn tagged(&self, tag: Tag, ids: Range<u32>) -> impl Iterator<Item = Node<'_>> {
        let nodes = self.nodes[ids.start as usize..ids.end as usize].iter();
        nodes.zip(ids).filter(move |(data, _)| data.tag == tag).map(|(_, id)| self.node(id))
    }
}

/// An element, a text or the root.
#[derive(Clone, Copy)]
pub struct Node<'d> {
    document: &'d Document<'d>,
    /// Its place in document order.
    pub id: u32,
}

impl<'d> Node<'d> {
    fn data(self) -> &'d Data {
        &self.document.nodes[self.id as usize]
    }

    /// The page that it is in.
    pub fn document(self) -> &'d Document<'d> {
        self.document
    }

    /// Its name, as a number.
    pub fn tag(self) -> Tag {
        self.data().tag
    }

    /// Whether it is neither a text nor the root.
    pub fn is_element(self) -> bool {
        self.id != 0 && !self.is_text()
    }

    /// Whether it is a text.
    pub fn is_text(self) -> bool {
        self.tag() == Tag::TEXT
    }

    /// An element's name, in lower case.
    pub fn name(self) -> Cow<'d, str> {
        match self.tag() {
            Tag::HTML => "html".into(),
            Tag::HEAD => "head".into(),
            Tag::BODY => "body".into(),
            Tag::TBODY => "tbody".into(),
            Tag::TEXT => "".into(),
            _ => lower_case(self.data().span.of(self.document.source)),
        }
    }

    /// The value of an attribute, with character references resolved.
    pub fn attribute(self, name: &str) -> Option<Cow<'d, str>> {
        Attribute::find(self.raw_attributes(), name, self.document.source)
    }

    /// The same, as its author meant it: a quote that was not escaped ends a value early, and leaves the
    /// rest as attributes with odd names.
    pub fn attribute_in_full(self, name: &str) -> Option<Cow<'d, str>> {
        Attribute::find_in_full(self.raw_attributes(), name, self.document.source)
    }

    /// Whether it is a `<tbody>` that the page left out.
    fn is_implied(self) -> bool {
        self.tag() == Tag::TBODY && self.data().span.bytes(self.document.source).is_empty()
    }

    /// The names and values of its attributes.
    pub fn attributes(self) -> impl Iterator<Item = (Cow<'d, str>, Cow<'d, str>)> {
        let source = self.document.source;
        self.raw_attributes().iter().map(|each| (lower_case(each.name.of(source)), each.value(source)))
    }

    fn raw_attributes(self) -> &'d [Attribute] {
        let Range { start, end } = self.data().attributes;
        &self.document.attributes[start as usize..end as usize]
    }

    /// The node that holds it.
    pub fn parent(self) -> Option<Self> {
        (self.id != 0).then(|| self.document.node(self.data().parent))
    }

    /// Itself and the nodes that hold it, innermost first.
    pub fn lineage(self) -> impl Iterator<Item = Self> {
        std::iter::successors(Some(self), |node| node.parent())
    }

    /// The elements and texts directly in it.
    pub fn children(self) -> impl Iterator<Item = Self> {
        let first = (self.id + 1 < self.data().end).then(|| self.document.node(self.id + 1));
        std::iter::successors(first, |node| node.next_sibling())
    }

    fn next_sibling(self) -> Option<Self> {
        (self.data().end < self.parent()?.data().end).then(|| self.document.node(self.data().end))
    }

    /// Its earlier sibling elements, the nearest first.
    pub fn elements_before(self) -> impl Iterator<Item = Self> {
        let previous = |node: &Self| Some(node.data().previous).filter(|id| *id != 0);
        std::iter::successors(Some(self), move |node| previous(node).map(|id| self.document.node(id))).skip(1)
    }

    /// Its later sibling elements.
    pub fn elements_after(self) -> impl Iterator<Item = Self> {
        std::iter::successors(self.next_sibling(), |node| node.next_sibling())
            .filter(|node| node.is_element())
    }

    /// Its own id and those of everything in it.
    pub fn ids(self) -> Range<u32> {
        self.id..self.data().end
    }

    /// Whether `other` is this node or inside it.
    pub fn contains(self, other: Self) -> bool {
        self.ids().contains(&other.id)
    }
}

impl PartialEq for Node<'_> {
    fn eq(&self, other: &Self) -> bool {
        self.id == other.id
    }
}

impl Eq for Node<'_> {}

impl std::fmt::Debug for Node<'_> {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(formatter, "<{}>#{}", self.name(), self.id)
    }
}

fn lower_case(name: &str) -> Cow<'_, str> {
    if name.bytes().any(|byte| byte.is_ascii_uppercase()) {
        name.to_ascii_lowercase().into()
    } else {
        name.into()
    }
}
