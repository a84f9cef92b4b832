//! Every text on a page that a selector can read, and where among them a value is.

use std::ops::Range;

use crawlcache_html::{Node, Tag, tidy};
use serde_json::Value;

use crate::apply::{Kind, Page, amount_text, fold, is_link_attribute, json_text};
use crate::declared::may_have_data;

/// An element with more nodes than this is a region of the page, not a value.
const LARGEST_ELEMENT: usize = 1000;
/// A value is cut out of a text only if about this little is left over.
const MOST_SURPLUS: usize = 300;

/// A text that a selector can read, and the node that it is in.
pub(super) struct PageText<'p> {
    pub(super) node: Node<'p>,
    pub(super) via: Via,
    pub(super) text: String,
}

#[derive(PartialEq)]
pub(super) enum Via {
    /// The text of an element, or a text node that is not all of its parent's.
    Text,
    Attribute(String),
    Json(String),
}

/// One place that says a value.
#[derive(Clone)]
pub(super) struct Spot {
    /// An index into [`PageTexts::all`].
    pub(super) page_text: usize,
    pub(super) range: Range<usize>,
}

pub(super) struct PageTexts<'p> {
    page: &'p Page<'p>,
    /// In document order.
    pub(super) all: Vec<PageText<'p>>,
}

impl<'p> PageTexts<'p> {
    pub(super) fn of(page: &'p Page<'p>, shown_only: bool) -> Self {
        let mut all = Vec::new();
        let is_code = |node: Node<'_>| node.tag() == Tag::SCRIPT || node.tag() == Tag::of("style");
        for node in page.document().nodes(page.document().root().ids()).skip(1) {
            let mut add =
                |via, text: String| all.extend((!text.is_empty()).then_some(PageText { node, via, text }));
            if may_have_data(node) {
                add_json(page.json(node), "", &mut |path, text| add(Via::Json(path), text));
            }
            let owner = node.parent().filter(|_| node.is_text()).unwrap_or(node);
            if !is_code(owner)
                && node.ids().len() <= LARGEST_ELEMENT
                && (owner == node || owner.ids().len() > 2)
            {
                let text = node.text();
                let has_cents = page.document().nodes(node.ids()).take(12).skip(1).any(Node::is_cents);
                let amount = has_cents.then(|| amount_text(node, |_| true)).filter(|amount| *amount != text);
                [text].into_iter().chain(amount).for_each(|text| add(Via::Text, text));
            }
            let is_plain =
                |name: &str| name.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-_".contains(&byte));
            for (name, _) in node.attributes().filter(|(name, _)| is_plain(name) && !name.starts_with("on")) {
                let text =
                    node.attribute_in_full(&name).map(|value| tidy(&value)).filter(|text| !text.is_empty());
                let text =
                    text.and_then(
                        |text| if is_link_attribute(&name) { page.absolute(&text) } else { Some(text) },
                    );
                add(Via::Attribute(name.into()), text.unwrap_or_default());
            }
        }
        let is_shown = |it: &PageText<'_>| match &it.via {
            Via::Text => true,
            Via::Attribute(name) => {
                it.node.tag() != Tag::of("link") && (is_link_attribute(name) || name == "datetime")
            }
            Via::Json(_) => false,
        };
        all.retain(|it| !shown_only || is_shown(it));
        Self { page, all }
    }

    /// The value as the page spells it, and the places that have it.
    pub(super) fn locate(&self, kind: Kind, value: Value) -> (Value, Vec<Spot>) {
        let spots = self.spots(kind, &value);
        let is_whole = |spot: &Spot| spot.range.len() == self.all[spot.page_text].text.len();
        let Some(text) = value.as_str().filter(|_| kind == Kind::String && !spots.iter().any(is_whole))
        else {
            return (value, spots);
        };
        let absolute = self.page.absolute(text);
        let is_link = |page_text: &&PageText<'_>| {
            matches!(&page_text.via, Via::Attribute(name) if is_link_attribute(name))
                && Some(&page_text.text) == absolute.as_ref()
        };
        // People and models change case, quotes and dashes as they copy.
        let folded = fold(text);
        let is_alike = |page_text: &&PageText<'_>| {
            page_text.text.len() <= text.len() * 3 + 10 && fold(&page_text.text) == folded
        };
        let is_seen = |spot: &Spot| self.all[spot.page_text].via == Via::Text;
        let alike = || {
            let alike = self.all.iter().filter(is_alike).min_by_key(|page_text| page_text.via != Via::Text);
            alike.filter(|page_text| {
                !folded.is_empty()
                    && (spots.is_empty() || (page_text.via == Via::Text && !spots.iter().any(is_seen)))
            })
        };
        match self.all.iter().find(is_link).or_else(alike) {
            Some(page_text) => {
                (page_text.text.clone().into(), self.spots(kind, &page_text.text.clone().into()))
            }
            None => (value, spots),
        }
    }

    fn spots(&self, kind: Kind, value: &Value) -> Vec<Spot> {
        let spot = |(page_text, PageText { text, .. }): (usize, &PageText<'_>)| {
            Some(Spot { page_text, range: self.find(text, kind, value)? })
        };
        self.all.iter().enumerate().filter_map(spot).collect()
    }

    /// Where a text says a value.
    pub(super) fn find(&self, text: &str, kind: Kind, value: &Value) -> Option<Range<usize>> {
        let is_relative = || {
            kind == Kind::Url
                && value.as_str().is_some_and(|url| url.contains(text.trim_start_matches(['.', '/'])))
                && kind.read(text, None, self.page).is_ok_and(|read| read.as_ref() == Some(value))
        };
        let is_short = text.len() <= value.as_str().map_or(0, str::len) + MOST_SURPLUS;
        is_short
            .then(|| kind.find(text, value, self.page))?
            .or_else(|| is_relative().then_some(0..text.len()))
    }

    /// The text that is most like `wanted`.
    pub(super) fn nearest(&self, wanted: &str) -> Option<&str> {
        let wanted = crawlcache_html::excerpt(wanted).to_lowercase();
        let likeness = |page_text: &PageText<'_>| {
            let text = page_text.text.to_lowercase();
            let likeness =
                strsim::sorensen_dice(&wanted, &text) + strsim::normalized_levenshtein(&wanted, &text);
            (likeness * if page_text.via == Via::Text { 1000.0 } else { 900.0 }) as u32
        };
        let short = self.all.iter().filter(|page_text| page_text.text.len() <= MOST_SURPLUS).take(20_000);
        short.max_by_key(|page_text| likeness(page_text)).map(|page_text| &*page_text.text)
    }
}

/// Calls `add` with the path and text of each value.
pub(super) fn add_json(value: &Value, path: &str, add: &mut dyn FnMut(String, String)) {
    let join = |path: &str, key: &str| if path.is_empty() { key.to_owned() } else { format!("{path}.{key}") };
    match value {
        Value::Object(object) => {
            let is_outermost =
                path.split('.').all(|key| key.is_empty() || key == "@graph" || key.parse::<u32>().is_ok());
            let kind =
                value["@type"].as_str().or(value["@type"][0].as_str()).filter(|kind| !kind.contains('.'));
            let path = kind.filter(|_| is_outermost).map_or(path.to_owned(), |kind| format!("@{kind}"));
            for (key, inner) in object.iter().filter(|(key, _)| !key.contains('.')) {
                add_json(inner, &join(&path, key), add);
            }
        }
        Value::Array(items) => {
            items
                .iter()
                .enumerate()
                .for_each(|(index, item)| add_json(item, &join(path, &index.to_string()), add));
        }
        _ => json_text(value).into_iter().for_each(|text| add(path.to_owned(), text)),
    }
}
