//! A page cut down to what an LLM needs.

use crawlcache_html::{Lines, Node, Tag};
use serde_json::Value;

use super::{Kind, Page, Schema};

const LINK_WORDS: [&str; 8] = ["url", "link", "href", "src", "image", "img", "photo", "website"];
const USEFUL_META: [&str; 5] = ["og:", "product:", "article:", "book:", "author"];
const SECRETS: [&str; 8] = ["auth_", "csrf", "key", "nonce", "password", "secret", "session", "token"];

impl Page<'_> {
    /// The page's title, meta tags, JSON-LD and text, in about `most` bytes at most; with little
    /// text, also the start of the longest list in its scripts' JSON. Other scripts, styles,
    /// menus and the values of forms are left out, and so are URLs unless a field looks like one.
    pub fn outline(&self, schema: &Schema, most: usize) -> String {
        let is_link = |name: &str| LINK_WORDS.iter().any(|word| name.to_lowercase().contains(word));
        let wants_links = schema.fields().iter().any(|field| field.kind == Kind::Url || is_link(&field.name));
        let root = self.document().root();

        let mut facts = Lines::new('\n');
        for (name, value) in self.document().nodes(root.ids()).filter_map(|node| self.fact(node)) {
            facts.push(&format!("{name}: {value}"));
            facts.end_line();
        }
        let mut body = Lines::new('\n');
        root.write(&mut body, |node, lines| {
            let name = node.name();
            let link = ["href", "data-src", "src"].iter().find_map(|name| node.attribute(name));
            let link = link.filter(|link| wants_links && matches!(&*name, "a" | "img") && link.len() < 300);
            let hidden_text = ["title", "alt", "datetime"].iter().find_map(|name| node.attribute(name));
            let hidden_text =
                hidden_text.filter(|text| matches!(&*name, "a" | "img" | "time") && *text != node.text());
            for extra in link.into_iter().chain(hidden_text).filter(|extra| !extra.trim().is_empty()) {
                lines.push(&format!(" [{extra}] "));
            }
            // Style sheets often set these apart, and run together they would read as one word.
            if matches!(&*name, "a" | "span" | "label") && lines.text.ends_with(char::is_alphabetic) {
                lines.push(" ");
            }
            !matches!(&*name, "nav" | "select" | "svg" | "textarea")
        });
        let mut lists = Vec::new();
        let scripts = self
            .document()
            .tagged(Tag::SCRIPT, root.ids())
            .filter(|it| it.has_json() && self.fact(*it).is_none());
        scripts.for_each(|script| add_lists(self.json(script), "", &mut lists));
        // The longest list is most likely what the page is for, and its other data may be a user's own.
        let longest =
            lists.into_iter().max_by_key(|(_, items)| items.len()).filter(|_| body.text.len() < most / 4);
        if let Some((name, items)) = longest {
            body.end_line();
            body.push(&format!(
                "{name}: {}",
                items.into_iter().take(10).map(without_secrets).collect::<Value>()
            ));
        }
        let start = |text: &str, most| text[..text.floor_char_boundary(most)].to_owned();
        let facts = start(&facts.text, most / 4);
        format!("{facts}\n\n{}", start(&body.text, most - facts.len())).trim().to_owned()
    }

    fn fact(&self, node: Node<'_>) -> Option<(String, String)> {
        if node.tag() == Tag::of("title") && node.parent()?.tag() == Tag::HEAD {
            Some(("title".into(), node.text()))
        } else if node.tag() == Tag::SCRIPT && node.attribute("type")? == "application/ld+json" {
            Some(("JSON-LD".into(), self.json(node).to_string()))
        } else if node.tag() == Tag::of("meta") {
            let named = ["property", "name"].iter().find_map(|name| node.attribute(name));
            let useful = named.filter(|name| USEFUL_META.iter().any(|start| name.starts_with(start)));
            Some((node.attribute("itemprop").or(useful)?.into(), node.attribute("content")?.into()))
        } else {
            None
        }
    }
}

/// Adds each list of objects, with the key that it is under.
fn add_lists<'j>(value: &'j Value, name: &'j str, lists: &mut Vec<(&'j str, Vec<&'j Value>)>) {
    let members: Vec<(&str, &Value)> = match value {
        Value::Array(items) => items.iter().map(|item| (name, item)).collect(),
        Value::Object(object) => object.iter().map(|(key, inner)| (&**key, inner)).collect(),
        _ => return,
    };
    let is_item = |(key, item): &&(&str, &Value)| {
        item.is_object() && (value.is_array() || key.contains(char::is_numeric))
    };
    let items: Vec<&Value> = members.iter().filter(is_item).map(|(_, item)| *item).collect();
    lists.extend((items.len() > 1).then_some((name, items)));
    members.into_iter().for_each(|(key, inner)| add_lists(inner, key, lists));
}

fn without_secrets(value: &Value) -> Value {
    let is_secret = |key: &str| SECRETS.iter().any(|word| key.to_lowercase().contains(word));
    match value {
        Value::Array(items) => items.iter().take(10).map(without_secrets).collect(),
        Value::Object(object) => {
            let members = object.iter().filter(|(key, _)| !is_secret(key));
            members.map(|(key, inner)| (key.clone(), without_secrets(inner))).collect()
        }
        _ => value.clone(),
    }
}
