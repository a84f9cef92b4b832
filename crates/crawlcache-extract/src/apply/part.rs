//! One way to a text: where to look, what to read there, and how to trim it.

use crawlcache_html::{Css, Node, Tag, XPath, split_outside_brackets, tidy};
use serde_json::Value;

use super::json::{follow, json_text};
use super::step::{CUTS, Found, Step, call};
use super::{Scope, Spelling, is_link_attribute};
use crate::error::InputError;

#[derive(Debug, Clone)]
pub(super) struct Part {
    query: Query,
    steps: Vec<Step>,
}

#[derive(Debug, Clone)]
enum Query {
    Css { css: Css, read: Read, in_siblings: bool },
    XPath(XPath),
}

#[derive(Debug, Clone)]
enum Read {
    AllText,
    /// Just that it is there.
    Exists,
    /// The element's own texts, or the nth of them.
    OwnText(Option<usize>),
    Attribute(String),
    AfterLabel(String),
    Json(String),
}

impl Part {
    pub(super) fn parse(text: &str) -> Result<Self, InputError> {
        let mut pieces = split_outside_brackets(text, "|");
        let is_xpath = text.trim_start().starts_with(['/', '(']) || text.trim_start().starts_with("./");
        // In XPath a bar also joins paths.
        let is_step = |piece: &&str| !is_xpath || piece.trim_start().starts_with(char::is_alphabetic);
        let steps = pieces.split_off(1 + pieces[1..].iter().take_while(|piece| !is_step(piece)).count());
        let query = match split_outside_brackets(pieces[0], "::")[..] {
            _ if is_xpath => Query::XPath(pieces.join("|").parse()?),
            [css] => Query::css(css, Read::AllText)?,
            [css, read] => Query::css(
                css,
                Read::parse(read).ok_or_else(|| {
                    InputError::selector(
                        text,
                        r#"after :: use text, text(N), exists, attr(NAME), after-label("…") or json("…")"#,
                    )
                })?,
            )?,
            _ => return Err(InputError::selector(text, "it has :: more than once")),
        };
        let steps = steps.into_iter().map(Step::parse).collect::<Option<_>>().ok_or_else(|| {
            let with_text = CUTS.map(|(name, _)| name).join(", ");
            let plain = Spelling::ALL.map(Spelling::name).join(", ");
            InputError::selector(
                text,
                format!(
                    "after | use {with_text}, split, like or wording with (\"…\"), or first, unique, {plain}"
                ),
            )
        })?;
        Ok(Self { query, steps })
    }

    /// The texts, tidy and not empty.
    pub(super) fn find<'p>(&self, scope: Scope<'p>) -> Vec<Found<'p>> {
        let found = if self.reads_json() {
            self.items(scope).into_iter().filter_map(Found::in_json).collect()
        } else {
            self.query.find(scope)
        };
        self.steps.iter().fold(found, |found, step| step.apply(found))
    }

    /// The elements that it looks at, up to `most` of them.
    pub(super) fn elements<'p>(&self, scope: Scope<'p>, most: usize) -> Vec<Node<'p>> {
        match &self.query {
            Query::Css { css, in_siblings, .. } => {
                css.select_among(scope.node, scope.ids(*in_siblings)).take(most).collect()
            }
            Query::XPath(path) => path.select(scope.node).into_iter().map(|(node, _)| node).collect(),
        }
    }

    pub(super) fn reads_json(&self) -> bool {
        matches!(self.query, Query::Css { read: Read::Json(_), .. })
    }

    /// The values at its JSON path, each with its script.
    pub(super) fn items<'p>(&self, scope: Scope<'p>) -> Vec<(Node<'p>, &'p Value)> {
        let Query::Css { read: Read::Json(path), .. } = &self.query else { return Vec::new() };
        let read = |node: Node<'p>| {
            let json = scope.item.unwrap_or_else(|| scope.page.json(node));
            follow(json, path).into_iter().map(move |value| (node, value))
        };
        self.elements(scope, usize::MAX).into_iter().flat_map(read).collect()
    }
}

impl<'p> Found<'p> {
    fn in_json((node, value): (Node<'p>, &Value)) -> Option<Self> {
        let spelling = value.is_number().then_some(Spelling::DecimalPoint);
        Some(Self { spelling, ..Self::new(node, json_text(value).filter(|text| !text.is_empty())?) })
    }
}

impl Read {
    fn parse(text: &str) -> Option<Self> {
        Some(match call(text)? {
            ("exists", None) => Self::Exists,
            ("text", None) => Self::OwnText(None),
            ("text", Some(nth)) => Self::OwnText(Some(nth.parse::<usize>().ok()?.checked_sub(1)?)),
            ("attr", Some(name)) => Self::Attribute(name.to_ascii_lowercase()),
            ("after-label", Some(label)) => Self::AfterLabel(tidy(&label)),
            ("json", Some(path)) => Self::Json(path),
            _ => return None,
        })
    }
}

impl Query {
    fn css(css: &str, read: Read) -> Result<Self, InputError> {
        let in_siblings =
            css.trim().strip_prefix(":scope").is_some_and(|rest| rest.trim().starts_with(['+', '~']));
        Ok(Self::Css { css: css.trim().parse()?, read, in_siblings })
    }

    fn find<'p>(&self, scope: Scope<'p>) -> Vec<Found<'p>> {
        let plain = Found::new;
        let text_of = |node: Node<'p>| plain(node, node.text());
        let mut found: Vec<Found<'p>> = match self {
            Self::XPath(path) => {
                path.select(scope.node).into_iter().map(|(node, text)| plain(node, tidy(&text))).collect()
            }
            Self::Css { css, read, in_siblings } => {
                let ids = scope.ids(*in_siblings);
                let elements = css.select_among(scope.node, ids.clone());
                let own_texts = |node: Node<'p>| {
                    node.children()
                        .filter(|child| child.is_text())
                        .map(text_of)
                        .filter(|each| !each.text.is_empty())
                };
                match read {
                    Read::AllText => elements.map(text_of).collect(),
                    Read::Exists => elements.map(|node| plain(node, "true".into())).collect(),
                    Read::OwnText(None) => elements.flat_map(own_texts).collect(),
                    Read::OwnText(Some(nth)) => {
                        elements.filter_map(|node| own_texts(node).nth(*nth)).collect()
                    }
                    Read::Attribute(name) => {
                        let read = |node: Node<'p>| {
                            let value = tidy(&node.attribute_in_full(name)?);
                            let is_link = is_link_attribute(name) && !value.is_empty();
                            Some(plain(node, if is_link { scope.page.absolute(&value)? } else { value }))
                        };
                        elements.filter_map(read).collect()
                    }
                    Read::AfterLabel(label) => {
                        let labels =
                            scope.page.document().tagged(Tag::TEXT, ids).filter(|text| text.is_label(label));
                        let is_bound = |node: &Node<'p>| {
                            css.select_among(scope.node, node.id..node.id + 1).next().is_some()
                        };
                        let value = |label: Node<'p>| {
                            let rest = label.id + 1..label.lineage().find(is_bound)?.ids().end;
                            scope.page.document().tagged(Tag::TEXT, rest).find(|text| has_content(*text))
                        };
                        // A text that ends in a colon is the next label, so the value is missing.
                        labels
                            .filter_map(value)
                            .map(text_of)
                            .filter(|each| !each.text.ends_with(':'))
                            .collect()
                    }
                    Read::Json(_) => Vec::new(),
                }
            }
        };
        found.retain(|each| !each.text.is_empty());
        found
    }
}

/// Whether a text node is shown and is more than punctuation.
pub(crate) fn has_content(text: Node<'_>) -> bool {
    !text.parent().is_some_and(Node::is_unseen) && text.content().contains(char::is_alphanumeric)
}
