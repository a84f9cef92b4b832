//! The ways to name one element in CSS, and how likely each is to hold on other pages.

use crawlcache_html::{Node, quoted};

use super::Cost;
use crate::apply::{Field, Schema};

/// Attributes that say what an element is.
const TELLING: [(&str, Cost); 13] = [
    ("itemprop", 10),
    ("property", 10),
    ("data-testid", 12),
    ("data-test", 12),
    ("data-qa", 12),
    ("data-field", 12),
    ("data-label", 12),
    ("itemtype", 15),
    ("name", 15),
    ("data-automation-id", 15),
    ("rel", 28),
    ("type", 35),
    ("role", 35),
];
/// Classes that are about looks or state, and the starts of such classes.
const LOOKS: &str = "active align big bold bg border btn center clear clearfix col current d even first flex float font \
    grid h has hidden hide is large last left m mb ml mr mt mx my odd open p pb pl pr pt pull px py right row selected \
    small span text visible w";
const ICONS: [&str; 5] = ["bi-", "fa-", "glyphicon-", "icon-", "mdi-"];
/// What it saves to be named after the field.
pub(super) const HINT: Cost = 12;
/// An element whose best name costs this much has only its tag to go by.
pub(super) const NAMELESS: Cost = 50;

#[derive(Clone)]
pub(super) struct Name {
    pub(super) css: String,
    pub(super) cost: Cost,
}

/// What is being looked for, which tells good names from bad.
#[derive(Default)]
pub(super) struct Subject {
    field_words: Vec<String>,
    value_words: Vec<String>,
    other_fields: Vec<Vec<String>>,
    /// Those of every field's name and description.
    pub(super) schema_words: Vec<String>,
}

/// The words in the first 200 characters of a name or a value.
pub(super) fn words(text: &str) -> Vec<String> {
    crawlcache_core::words(text.char_indices().nth(200).map_or(text, |(end, _)| &text[..end]))
}

impl Subject {
    pub(super) fn new(field: &Field, schema: &Schema, value: &str) -> Self {
        let telling = |text| words(text).into_iter().filter(|word| word.len() > 2);
        let stem =
            |word: String| word.strip_suffix('s').filter(|stem| stem.len() > 2).unwrap_or(&word).to_owned();
        let field_words: Vec<String> = telling(&field.name).map(stem).collect();
        let is_own =
            |word: &String| !value.contains("://") && !field_words.iter().any(|each| word.contains(each));
        let value_words = telling(value).filter(is_own).take(8).collect();
        // Anything has a name or a title.
        let others = schema
            .fields()
            .iter()
            .map(|other| words(&other.name))
            .filter(|it| it != &["name"] && it != &["title"]);
        let texts = schema.fields().iter().flat_map(|field| field.description.iter().chain([&field.name]));
        let schema_words = texts.flat_map(|text| words(text)).map(stem).collect();
        Self { field_words, value_words, other_fields: others.collect(), schema_words }
    }

    /// What a name saves by sounding like the field; most if it says nothing else. Another field's
    /// name costs instead, since two fields of an example may have one value by chance.
    pub(super) fn hint(&self, name: &str) -> Cost {
        let is_fields = |word: &String| self.field_words.iter().any(|each| word.contains(each));
        match words(name) {
            words if !words.iter().any(is_fields) => -HINT * Cost::from(self.other_fields.contains(&words)),
            words => HINT - 2 * words.iter().filter(|word| !is_fields(word)).take(4).count() as Cost,
        }
    }

    /// The element's names, best first. Its bare tag is always among them.
    pub(super) fn names(&self, element: Node<'_>) -> Vec<Name> {
        let tag = tag_name(element);
        let mut names = Vec::new();
        let mut add = |test: String, word: &str, cost: Cost| {
            // A long number is an item's id, and a word of the value changes with the value.
            let has_id = has_long_number(word);
            let echoes = words(word).iter().any(|word| self.value_words.contains(word));
            let doubts = Cost::from(echoes) * 15;
            if (1..=60).contains(&word.len()) && !has_id && !word.contains('@') && cost + doubts < NAMELESS {
                names.push(Name { css: format!("{tag}{test}"), cost: cost + doubts - self.hint(word) });
            }
        };
        for (name, cost) in TELLING {
            element.attribute(name).inspect(|value| add(format!("[{name}={}]", quoted(value)), value, cost));
        }
        element.attribute("id").inspect(|id| add(format!("#{}", identifier(id)), id, 15));
        let classes = element.attribute("class").unwrap_or_default();
        let classes: Vec<&str> = classes.split_ascii_whitespace().take(8).collect();
        for (index, class) in (0..).zip(&classes) {
            let is_looks = LOOKS.split(' ').any(|start| class.split(['-', '_']).next() == Some(start));
            let is_vague = is_looks || class.contains(|each: char| each.is_ascii_digit() || each == ':');
            add(format!(".{}", identifier(class)), class, if is_vague { 38 } else { 20 } + index);
        }
        if (2..=4).contains(&classes.len()) {
            add(
                classes.iter().map(|class| format!(".{}", identifier(class))).collect(),
                &classes.join(" "),
                36,
            );
        }
        let is_known =
            |start: &&str| start.ends_with(':') || words(start).iter().all(|word| self.knows(word));
        if let Some(start) = element.attribute("href").as_deref().and_then(link_start).filter(is_known) {
            add(format!("[href^={}]", quoted(start)), start, if start.ends_with(':') { 20 } else { 34 });
        }
        // An icon is a label too.
        let icon = element.children().find(|it| it.is_element()).filter(|it| it.ids().len() == 1);
        if let Some((icon, classes)) = icon.and_then(|icon| Some((icon, icon.attribute("class")?))) {
            let is_icon = |class: &&str| ICONS.iter().any(|start| class.starts_with(start));
            for class in classes.split_ascii_whitespace().filter(is_icon).take(3) {
                add(format!(":has(> {}.{})", tag_name(icon), identifier(class)), class, 30);
            }
        }
        names.sort_by_key(|name| name.cost);
        names.truncate(3);
        let cost = match &*tag {
            "h1" => 15,
            "title" => 22,
            "address" | "article" | "main" | "time" => 28,
            "h2" | "h3" | "h4" => 35,
            _ => NAMELESS,
        };
        names.push(Name { css: tag, cost });
        names.sort_by_key(|name| name.cost);
        names
    }
}

pub(super) fn has_long_number(text: &str) -> bool {
    text.as_bytes().windows(3).any(|run| run.iter().all(u8::is_ascii_digit))
}

pub(super) fn tag_name(element: Node<'_>) -> String {
    identifier(&element.name())
}

pub(super) fn identifier(text: &str) -> String {
    let mut escaped = String::new();
    let _ = cssparser::serialize_identifier(text, &mut escaped);
    escaped
}

/// `tel:`, or a first folder such as `/author/`.
fn link_start(link: &str) -> Option<&str> {
    let folder =
        || link.strip_prefix('/')?.find('/').filter(|length| *length > 0).map(|length| &link[..length + 2]);
    ["tel:", "mailto:"].into_iter().find(|scheme| link.starts_with(scheme)).or_else(folder)
}
