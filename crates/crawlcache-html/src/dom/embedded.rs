//! The data that a page embeds for its scripts.

use std::borrow::Cow;

use serde_json::value::RawValue;
use serde_json::{Map, Value};

use super::{Node, Tag};

const FLIGHT: &str = "self.__next_f.push(";
/// A script with more brackets that start no JSON is code, and each try may read to its end.
const MOST_MISSES: usize = 100;

/// The JSON value at the start of `text`.
fn leading<'t, T: serde::Deserialize<'t>>(text: &'t str) -> Option<(T, usize)> {
    let mut values = serde_json::Deserializer::from_str(text).into_iter();
    Some((values.next()?.ok()?, values.byte_offset()))
}

impl<'d> Node<'d> {
    fn script(self) -> Option<&'d str> {
        let text = (self.tag() == Tag::SCRIPT).then(|| self.children().next())??;
        Some(text.data().span.of(self.document.source).trim())
    }

    /// Whether [`Self::json`] finds any.
    pub fn has_json(self) -> bool {
        self.json().is_some()
    }

    /// The data of a script that is JSON, or that just keeps an application's state, as
    /// `window.__INITIAL_STATE__ = {…}` does. What Next.js streams in many scripts is the first one's.
    pub fn json(self) -> Option<Cow<'d, str>> {
        let text = self.script()?;
        if self.attribute("type").is_some_and(|kind| kind.trim().to_ascii_lowercase().ends_with("json")) {
            return Some(text.into());
        } else if text.starts_with(FLIGHT) {
            return self.flight().map(|data| data.to_string().into());
        }
        let (name, value) = text.strip_prefix("window.__")?.split_once('=')?;
        let is_state = name
            .trim_end()
            .strip_suffix("__")
            .is_some_and(|it| it.ends_with("STATE") || it.ends_with("DATA"));
        Some(is_state.then(|| leading::<&RawValue>(value))??.0.get().into())
    }

    /// The JSON within any other script, or in an element's attributes, by the name that it is given.
    pub fn named_json(self) -> Map<String, Value> {
        let Some(code) = self.script() else {
            let parse = |(name, value): (Cow<'_, str>, Cow<'_, str>)| {
                let data = value.starts_with(['{', '[']).then(|| serde_json::from_str(&value))?;
                Some((name.into_owned(), data.ok()?))
            };
            return self.attributes().filter_map(parse).collect();
        };
        let (mut found, mut at, mut misses) = (Map::new(), 0, 0);
        while let Some(offset) = code[at..].find(['=', '(', ':', ',']).filter(|_| misses < MOST_MISSES) {
            let (before, rest) = (&code[..at + offset], code[at + offset + 1..].trim_start());
            at = code.len() - rest.len();
            let (before, data) = match before.strip_suffix("JSON.parse") {
                Some(before) => (before, parsed_string(rest)),
                None if rest.strip_prefix('[').unwrap_or(rest).trim_start().starts_with('{') => {
                    (before, leading(rest))
                }
                None => continue,
            };
            let Some((data, length)) = data else {
                // Code has no quotes round its keys, which is seen at once.
                misses += usize::from(rest.trim_start_matches(['[', '{', ' ']).starts_with('"'));
                continue;
            };
            let is_name = |each: char| each.is_alphanumeric() || each == '_';
            let name = before.trim_end_matches(|each| !is_name(each)).rsplit(|each| !is_name(each)).next();
            if let Value::Array(all) =
                found.entry(name.unwrap_or_default()).or_insert(Value::Array(Vec::new()))
            {
                all.extend(if let Value::Array(items) = data { items } else { vec![data] });
            }
            at += length;
        }
        found
    }

    /// The properties of every component that React's server has streamed, as one flat list, since
    /// the depth of its tree differs from page to page.
    fn flight(self) -> Option<Value> {
        let chunk = |script: Node<'d>| script.script()?.strip_prefix(FLIGHT);
        let mut earlier = (0..self.id).rev().map(|id| self.document.node(id));
        if earlier.any(|node| chunk(node).is_some()) {
            return None;
        }
        let scripts = self.document.tagged(Tag::SCRIPT, self.id..self.document.root().ids().end);
        let chunks = scripts.filter_map(|script| leading::<(u8, String)>(chunk(script)?));
        let stream: String = chunks.filter_map(|((kind, text), _)| (kind == 1).then_some(text)).collect();
        let (mut rest, mut all) = (&*stream, Vec::new());
        while let Some((id, row)) = rest.split_once(':') {
            // A text has its length in front, and no line end.
            if let Some((length, text)) = row.strip_prefix('T').and_then(|row| row.split_once(',')) {
                rest = usize::from_str_radix(length, 16)
                    .ok()
                    .and_then(|length| text.get(length..))
                    .unwrap_or("");
                continue;
            }
            let line;
            (line, rest) = row.split_once('\n').unwrap_or((row, ""));
            // Rows that start with a letter load code. The root's own data is the router's.
            let data = serde_json::from_str(line).map(|row| take_components(row, &mut all));
            all.extend(data.ok().filter(|data| id != "0" && (data.is_object() || data[0].is_object())));
        }
        let flat =
            all.into_iter().flat_map(|each| if let Value::Array(items) = each { items } else { vec![each] });
        Some(flat.collect())
    }
}

/// The JSON in the string literal at the start of `code`, and the literal's length.
fn parsed_string(code: &str) -> Option<(Value, usize)> {
    let (text, length) = match code.strip_prefix('\'') {
        Some(rest) => {
            let end = rest.match_indices('\'').find(|(at, _)| !rest[..*at].ends_with('\\'))?.0;
            let literal = rest[..end].replace("\\'", "'").replace("\\\"", "\"").replace('"', "\\\"");
            (serde_json::from_str(&format!("\"{}\"", literal.replace("\\x", "\\u00"))).ok()?, end + 2)
        }
        None => leading::<String>(code)?,
    };
    Some((serde_json::from_str(&text).ok()?, length))
}

/// Moves the properties of each `["$", type, key, properties]` to `all`, and returns what else there is.
fn take_components(value: Value, all: &mut Vec<Value>) -> Value {
    match value {
        Value::Array(mut element) if element.len() >= 4 && element[0] == "$" => {
            let Value::Object(mut own) = take_components(element.swap_remove(3), all) else {
                return Value::Null;
            };
            let tag = element[1].as_str().filter(|tag| !tag.starts_with('$'));
            let text = own.remove("children").map(|children| match children {
                Value::Array(pieces) => pieces.iter().filter_map(piece_of_text).collect(),
                only => piece_of_text(&only).unwrap_or_default(),
            });
            let text = text.filter(|text: &String| !text.is_empty());
            if let Some(tag) = tag {
                // Markup has no data but its text, which goes by its class.
                let class = own.get("className").and_then(Value::as_str).unwrap_or_default();
                let name = format!("{tag} {class}").trim().replace('.', "_");
                let is_code = matches!(tag, "script" | "style");
                own = text.filter(|_| !is_code).map(|text| (name, text.into())).into_iter().collect();
            } else {
                own.extend(text.map(|text| ("children".to_owned(), text.into())));
            }
            all.extend((!own.is_empty()).then_some(own.into()));
            Value::Null
        }
        Value::Array(items) => items.into_iter().map(|item| take_components(item, all)).collect(),
        Value::Object(members) => {
            let members = members.into_iter().map(|(key, inner)| (key, take_components(inner, all)));
            members.filter(|(_, inner)| !inner.is_null()).collect()
        }
        // `$$` is a dollar sign and `$D` starts a date. Other such strings refer to rows.
        Value::String(ref text) if let Some(rest) = text.strip_prefix('$') => {
            rest.strip_prefix('D').or(rest.starts_with('$').then_some(rest)).into()
        }
        other => other,
    }
}

fn piece_of_text(value: &Value) -> Option<String> {
    value.as_str().map(str::to_owned).or_else(|| value.as_number().map(ToString::to_string))
}
