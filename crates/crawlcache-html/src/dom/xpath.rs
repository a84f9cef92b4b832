//! XPath 1.0 on the same tree.

use std::cmp::Ordering;
use std::str::FromStr;

use xpath_eval::{EvaluationContext, ExpandedName, NodeKind, Value};

use super::{Document, Node, Tag, css};
use crate::Error;

/// A compiled XPath 1.0 expression.
#[derive(Debug, Clone)]
pub struct XPath {
    path: xpath_eval::Expr,
    skips_implied: bool,
}

impl FromStr for XPath {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self, Error> {
        css::check_size(text)?;
        let path = xpath_eval::parse(text).map_err(|error| Error::selector(text, error))?;
        // This finds most unknown functions and wrong arguments.
        let context = Document::parse("<p>")?;
        let path = Self { path, skips_implied: !css::names_tbody(text) };
        xpath_eval::evaluate(&path.path, &EvaluationContext::new(path.item(context.root())))
            .map_err(|error| Error::selector(text, error))?;
        Ok(path)
    }
}

impl XPath {
    fn item<'d>(&self, node: Node<'d>) -> Item<'d> {
        Item { node, attribute: None, skips_implied: self.skips_implied }
    }

    /// Each match with its text. An attribute or a computed value is given with its element.
    pub fn select<'d>(&self, scope: Node<'d>) -> Vec<(Node<'d>, String)> {
        match xpath_eval::evaluate(&self.path, &EvaluationContext::new(self.item(scope))) {
            Ok(Value::NodeSet(items)) => {
                let text = |item: Item<'d>| {
                    item.attribute().map_or_else(|| item.node.text(), |(_, value)| value.into())
                };
                items.into_iter().map(|item| (item.node, text(item))).collect()
            }
            Ok(Value::String(text)) => vec![(scope, text)],
            Ok(Value::Number(number)) => vec![(scope, number.to_string())],
            Ok(Value::Boolean(truth)) => vec![(scope, truth.to_string())],
            Err(_) => Vec::new(),
        }
    }
}

/// A node, or one of its attributes.
#[derive(Clone, Copy, PartialEq, Eq)]
struct Item<'d> {
    node: Node<'d>,
    attribute: Option<usize>,
    /// The rows of a `<tbody>` that the page left out count as the table's children.
    skips_implied: bool,
}

impl<'d> Item<'d> {
    fn skips(self, node: Node<'d>) -> bool {
        self.skips_implied && node.is_implied()
    }

    fn attribute(self) -> Option<(&'d str, std::borrow::Cow<'d, str>)> {
        let (attribute, source) = (&self.node.raw_attributes()[self.attribute?], self.node.document.source);
        Some((attribute.name.of(source), attribute.value(source)))
    }
}

impl<'d> xpath_eval::Node<'d> for Item<'d> {
    fn kind(self) -> NodeKind {
        match self.attribute {
            Some(_) => NodeKind::Attribute,
            None if self.node.is_text() => NodeKind::Text,
            None if self.node.is_element() => NodeKind::Element,
            None => NodeKind::Root,
        }
    }

    fn parent(self) -> Option<Self> {
        let mut holders = self.node.lineage().skip(usize::from(self.attribute.is_none()));
        holders.find(|node| !self.skips(*node)).map(|node| Self { node, attribute: None, ..self })
    }

    fn children(self) -> impl Iterator<Item = Self> + 'd {
        let opened = move |child: Node<'d>| {
            let inside = child.children().take_while(move |_| self.skips(child));
            inside.chain((!self.skips(child)).then_some(child))
        };
        let children = self.node.children().take_while(move |_| self.attribute.is_none());
        children.flat_map(opened).map(move |node| Self { node, ..self })
    }

    fn attributes(self) -> impl Iterator<Item = Self> + 'd {
        let count = self.attribute.map_or(self.node.raw_attributes().len(), |_| 0);
        (0..count).map(move |index| Self { attribute: Some(index), ..self })
    }

    fn namespaces(self) -> impl Iterator<Item = Self> + 'd {
        std::iter::empty()
    }

    fn expanded_name(self) -> Option<ExpandedName> {
        let of_element = || self.node.is_element().then(|| self.node.name().into());
        let local_name = self.attribute().map(|(name, _)| name.to_ascii_lowercase()).or_else(of_element)?;
        Some(ExpandedName { namespace_uri: None, local_name })
    }

    fn has_expanded_name(self, namespace: Option<&str>, name: &str) -> bool {
        let tag = self.attribute().map_or(self.node.tag(), |(name, _)| Tag::of(name));
        namespace.is_none() && tag == Tag::of(name)
    }

    fn string_value(self) -> String {
        self.attribute().map_or_else(|| self.node.content(), |(_, value)| value).into()
    }

    fn document_order(self, other: Self) -> Ordering {
        (self.node.id, self.attribute).cmp(&(other.node.id, other.attribute))
    }

    fn is_id_attribute(self) -> bool {
        self.attribute().is_some_and(|(name, _)| name.eq_ignore_ascii_case("id"))
    }
}
