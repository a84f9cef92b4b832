//! A page to extract from, and the part of it that holds one record.

use std::cell::OnceCell;
use std::ops::Range;

use crawlcache_html::{Base, Document, Limits, Node, Tag};
use serde_json::Value;
use url::Url;

use super::locale::Language;
use crate::error::InputError;

/// A parsed page and its URL.
pub struct Page<'a> {
    url: &'a Url,
    document: Document<'a>,
    base: OnceCell<Base>,
    language: OnceCell<Language>,
    /// Several fields often read one script. By the node's id.
    scripts: OnceCell<Vec<OnceCell<Box<Value>>>>,
}

impl<'a> Page<'a> {
    /// Parses `html`. Its links are relative to `url`.
    pub fn parse(url: &'a Url, html: &'a str, limits: Limits) -> Result<Self, InputError> {
        let document = Document::parse_within(html, limits)?;
        Ok(Self { url, document, base: OnceCell::new(), language: OnceCell::new(), scripts: OnceCell::new() })
    }

    /// Where it came from.
    pub fn url(&self) -> &Url {
        self.url
    }

    /// Its tree.
    pub fn document(&self) -> &Document<'a> {
        &self.document
    }

    /// The language that it names, or the unknown one.
    pub(crate) fn language(&self) -> Language {
        *self.language.get_or_init(|| {
            let tag = self
                .document
                .tagged(Tag::HTML, self.document.root().ids())
                .next()
                .and_then(|it| it.attribute("lang"));
            tag.and_then(|tag| tag.trim().split(['-', '_']).next()?.parse().ok()).unwrap_or(Language::UNKNOWN)
        })
    }

    pub(crate) fn whole(&self) -> Scope<'_> {
        Scope { page: self, node: self.document.root(), end: self.document.root().ids().end, item: None }
    }

    /// A scope for each of these records, which are in document order.
    pub(crate) fn scopes<'p>(&'p self, records: &[Node<'p>]) -> Vec<Scope<'p>> {
        let scope = |(index, &node): (usize, &Node<'p>)| {
            let parent_end = node.parent().unwrap_or(node).ids().end;
            let next = records.get(index + 1).map_or(parent_end, |next| next.id);
            Scope { page: self, node, end: next.clamp(node.ids().end, parent_end), item: None }
        };
        records.iter().enumerate().map(scope).collect()
    }

    pub(crate) fn scope_of_item<'p>(&'p self, script: Node<'p>, item: &'p Value) -> Scope<'p> {
        Scope { page: self, node: script, end: script.ids().end, item: Some(item) }
    }

    pub(crate) fn absolute(&self, link: &str) -> Option<String> {
        self.base.get_or_init(|| Base::of(&self.document, self.url)).resolve(link).map(String::from)
    }

    /// The JSON that an element holds, or else that in its code or attributes.
    pub(crate) fn json(&self, node: Node<'_>) -> &Value {
        let scripts = self.scripts.get_or_init(|| vec![OnceCell::new(); self.document.root().ids().len()]);
        scripts[node.id as usize].get_or_init(|| {
            let text = node.json().unwrap_or_else(|| node.content());
            // Sites leave line ends in their strings, which JSON forbids.
            let mended = |_| serde_json::from_str(&text.replace(['\n', '\r', '\t'], " "));
            let whole = serde_json::from_str::<Value>(&text)
                .or_else(mended)
                .ok()
                .filter(|it| it.is_object() || it.is_array() || node.has_json());
            whole.unwrap_or_else(|| node.named_json().into()).into()
        })
    }
}

/// Where one record's values are.
#[derive(Clone, Copy)]
pub(crate) struct Scope<'p> {
    pub(crate) page: &'p Page<'p>,
    /// The record's element, or the root.
    pub(crate) node: Node<'p>,
    /// A record may go on in the siblings of its element, up to the next record.
    end: u32,
    /// The record, if it is an item of the JSON in the element.
    pub(crate) item: Option<&'p Value>,
}

impl Scope<'_> {
    pub(crate) fn ids(self, with_siblings: bool) -> Range<u32> {
        if with_siblings { self.node.id..self.end } else { self.node.ids() }
    }
}

pub(crate) fn is_link_attribute(name: &str) -> bool {
    matches!(name, "href" | "src" | "action" | "poster") || name.ends_with("-src") || name.ends_with("-href")
}
