//! Two lists of records, side by side.

use std::collections::HashMap;

use serde::Serialize;
use serde_json::{Value, json};

use crate::apply::{Field, Kind, Schema, UNCLEAR, fold, items};

/// One value that is not as it was.
#[derive(Debug, Clone, PartialEq, Serialize)]
pub struct FieldChange {
    /// Its name; in a nested list, as `variants[M].price`. A variant that came or went is `variants[M]`.
    pub field: String,
    /// What it was, or null.
    pub old: Value,
    /// What it is, or null.
    pub new: Value,
}

/// The fields that tell one record of a list from another: an id, else a link, else a name, else every text.
pub(super) fn default_key(schema: &Schema) -> Vec<String> {
    let single = || schema.fields().iter().filter(|field| !field.is_list && field.nested.is_none());
    let named =
        |names: &[&str]| single().find(|field| !field.is_optional && names.contains(&&*fold(&field.name)));
    let own = named(&["id", "sku", "gtin", "ean", "isbn"])
        .or_else(|| named(&["url", "link"]))
        .or_else(|| named(&["name", "title"]));
    let texts = || {
        single().filter(|field| {
            matches!(field.kind, Kind::String | Kind::Url) && !field.words().iter().any(|it| it == "price")
        })
    };
    own.map_or_else(|| texts().collect(), |field| vec![field])
        .iter()
        .map(|field| field.name.clone())
        .collect()
}

pub(super) fn key_of(record: &Value, key: &[String]) -> String {
    let text = |value: &Value| value.as_str().map_or_else(|| value.to_string(), str::to_owned);
    let values = key.iter().map(|name| &record[name]).filter(|value| !value.is_null() && !is_unknown(value));
    values.map(text).collect::<Vec<_>>().join(", ")
}

fn is_unknown(value: &Value) -> bool {
    value.get(UNCLEAR).is_some()
}

/// Puts a mark in place of each value that `notes` call unclear, so that it is not taken for none.
pub(super) fn mark_unknown(schema: &Schema, record: &mut Value, path: &str, notes: &Value) {
    for field in schema.fields() {
        let path = format!("{path}{}", field.name);
        match (&mut record[&field.name], &field.nested) {
            (value, _) if notes.get(&path).is_some() => *value = json!({ UNCLEAR: true }),
            (Value::Array(all), Some(nested)) => {
                (0..)
                    .zip(all)
                    .for_each(|(at, it)| mark_unknown(nested, it, &format!("{path}[{at}]."), notes));
            }
            (one @ Value::Object(_), Some(nested)) => mark_unknown(nested, one, &format!("{path}."), notes),
            _ => {}
        }
    }
}

pub(super) fn without_marks(value: &Value) -> Value {
    match value {
        _ if is_unknown(value) => Value::Null,
        Value::Array(all) => all.iter().map(without_marks).collect(),
        Value::Object(all) => all.iter().map(|(name, it)| (name.clone(), without_marks(it))).collect(),
        _ => value.clone(),
    }
}

type Naming<'a, T> = &'a dyn Fn(&T) -> Option<String>;

/// For each of `news`, the index of the one among `olds` that it is. Each way to name them is tried in turn;
/// but for the first, a name counts only if one record on each side has it.
pub(super) fn pair<T>(olds: &[T], news: &[T], names: &[Naming<'_, T>]) -> Vec<Option<usize>> {
    let (mut pairs, mut is_taken) = (vec![None; news.len()], vec![false; olds.len()]);
    for (round, name) in names.iter().enumerate() {
        let mut named = HashMap::<String, [Vec<usize>; 2]>::new();
        let free_olds = olds.iter().enumerate().filter(|(at, _)| !is_taken[*at]).map(|it| (0, it));
        let free_news = news.iter().enumerate().filter(|(at, _)| pairs[*at].is_none()).map(|it| (1, it));
        for (side, (at, record)) in free_olds.chain(free_news) {
            name(record).into_iter().for_each(|name| named.entry(name).or_default()[side].push(at));
        }
        for [olds, news] in
            named.into_values().filter(|[olds, news]| round == 0 || olds.len() + news.len() == 2)
        {
            for (old, new) in olds.into_iter().zip(news) {
                (pairs[new], is_taken[old]) = (Some(old), true);
            }
        }
    }
    pairs
}

/// Adds what differs to `changes`. A value that is unknown now keeps its old one in `new`, to compare the next with.
pub(super) fn differences(
    schema: &Schema,
    old: &Value,
    new: &mut Value,
    path: &str,
    changes: &mut Vec<FieldChange>,
) {
    for field in schema.fields() {
        let (old, new, path) = (&old[&field.name], &mut new[&field.name], format!("{path}{}", field.name));
        match &field.nested {
            _ if is_unknown(new) => *new = old.clone(),
            _ if is_unknown(old) => {}
            Some(nested) if field.is_list => list_differences(nested, old, new, &path, changes),
            Some(nested) if old.is_object() && new.is_object() => {
                differences(nested, old, new, &format!("{path}."), changes)
            }
            _ if are_same(field, old, new) => {}
            _ => changes.push(FieldChange { field: path, old: without_marks(old), new: without_marks(new) }),
        }
    }
}

/// The order of a list's items is no change.
fn are_same(field: &Field, old: &Value, new: &Value) -> bool {
    let sorted = |value: &Value| {
        let mut all: Vec<String> = items(value).iter().map(Value::to_string).collect();
        all.sort_unstable();
        all
    };
    old == new || (field.is_list && sorted(old) == sorted(new))
}

fn list_differences(
    schema: &Schema,
    old: &Value,
    new: &mut Value,
    path: &str,
    changes: &mut Vec<FieldChange>,
) {
    let (Value::Array(olds), Value::Array(news)) = (old, new) else { return };
    let key = default_key(schema);
    let pairs = pair(olds, news, &[&|it| Some(it.to_string()), &|it| Some(key_of(it, &key))]);
    let place = |record: &Value| format!("{path}[{}]", key_of(record, &key));
    for (new, old) in news.iter_mut().zip(&pairs) {
        match old {
            Some(old) => differences(schema, &olds[*old], new, &format!("{}.", place(new)), changes),
            None => {
                changes.push(FieldChange { field: place(new), old: Value::Null, new: without_marks(new) })
            }
        }
    }
    let gone = olds.iter().enumerate().filter(|(at, _)| !pairs.contains(&Some(*at)));
    changes.extend(gone.map(|(_, old)| FieldChange {
        field: place(old),
        old: without_marks(old),
        new: Value::Null,
    }));
}
