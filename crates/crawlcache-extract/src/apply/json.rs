//! Values in the JSON that a page carries.

use crawlcache_html::tidy;
use serde_json::Value;

use super::items;

pub(crate) fn json_text(value: &Value) -> Option<String> {
    match value {
        Value::String(text) => Some(tidy(&htmlize::unescape_attribute(text))),
        Value::Number(_) | Value::Bool(_) => Some(value.to_string()),
        _ => None,
    }
}

/// The values at a path such as `@Product.offers.price`. A key goes into every item of a list, a
/// number picks one, `*` or `Start*` picks the members of an object, and `@Type` picks the JSON-LD objects of that type.
pub(super) fn follow<'j>(json: &'j Value, path: &str) -> Vec<&'j Value> {
    let step = |values: Vec<&'j Value>, key: &str| {
        let into = |value: &'j Value| -> Vec<&'j Value> {
            let kind = key.strip_prefix('@').filter(|kind| kind.starts_with(char::is_uppercase));
            match (kind, key.parse::<usize>()) {
                (Some(kind), _) => {
                    let objects =
                        items(value).iter().flat_map(|object| items(object.get("@graph").unwrap_or(object)));
                    objects.filter(|object| items(&object["@type"]).iter().any(|each| each == kind)).collect()
                }
                (None, _) if key.is_empty() || (key == "*" && value.is_array()) => vec![value],
                (None, _) if key.ends_with('*') => {
                    let members = items(value).iter().filter_map(Value::as_object).flatten();
                    members
                        .filter(|(name, _)| name.starts_with(&key[..key.len() - 1]))
                        .map(|(_, it)| it)
                        .collect()
                }
                (None, Ok(index)) if value.is_array() => value.get(index).into_iter().collect(),
                (None, _) => items(value).iter().filter_map(|item| item.get(key)).collect(),
            }
        };
        values.into_iter().flat_map(into).collect()
    };
    path.split('.').fold(vec![json], step).into_iter().flat_map(items).collect()
}
