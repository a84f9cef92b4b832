//! The fields that are wanted, and their types.

use std::str::FromStr;

use indexmap::IndexMap;
use serde::Deserialize;
use serde_json::{Value, json};

use super::{Kind, shown};
use crate::error::InputError;

const MOST_FIELDS: usize = 200;

/// One value of a record.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Field {
    /// Its key in a record.
    pub name: String,
    /// Its type, or that of its items.
    pub kind: Kind,
    /// It is a list.
    pub is_list: bool,
    /// A page may lack it, even if every example had it.
    pub is_optional: bool,
    /// What to tell an LLM about it.
    pub description: Option<String>,
}

/// The fields of a record.
///
/// As text it is JSON: names with types, as in `{"title": "string", "price": "number?", "tags":
/// "list[string]"}`, or a flat JSON Schema.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Schema {
    fields: Vec<Field>,
}

#[derive(Deserialize)]
struct JsonSchema {
    properties: IndexMap<String, serde_json::Map<String, Value>>,
    required: Option<Vec<String>>,
}

impl FromStr for Schema {
    type Err = InputError;

    fn from_str(text: &str) -> Result<Self, InputError> {
        let whole: IndexMap<String, Value> = serde_json::from_str(text).map_err(|error| {
            InputError::Schema(format!("it must be a JSON object of names and types ({error})"))
        })?;
        let (types, required) = match serde_json::from_str::<JsonSchema>(text) {
            Ok(schema) => {
                (schema.properties.into_iter().map(|(name, it)| (name, it.into())).collect(), schema.required)
            }
            Err(_) => (whole.clone(), None),
        };
        if !(1..=MOST_FIELDS).contains(&types.len()) {
            return Err(InputError::Schema(format!("it must have between 1 and {MOST_FIELDS} fields")));
        }
        let field = |(name, written): (String, Value)| {
            let is_optional = required.as_ref().is_some_and(|required| !required.contains(&name));
            let description = written["description"].as_str().map(str::to_owned);
            let mut field = Field { name, kind: Kind::String, is_list: false, is_optional, description };
            match field.take_type(&written, whole.get("$defs").unwrap_or(&Value::Null), 0) {
                Some(()) => Ok(field),
                None => Err(InputError::Schema(format!(
                    "field {:?} has the type {}; use string, integer, number, boolean, url or date, \
                     list[…] of one of them, and ? after an optional one",
                    field.name,
                    shown(&written)
                ))),
            }
        };
        Ok(Self { fields: types.into_iter().map(field).collect::<Result<_, _>>()? })
    }
}

impl Field {
    fn take_type(&mut self, written: &Value, definitions: &Value, depth: u8) -> Option<()> {
        let inner = |field: &mut Self, written: &Value| {
            (depth < 8).then(|| field.take_type(written, definitions, depth + 1))?
        };
        let list_of = |field: &mut Self, item: &Value| {
            (!std::mem::replace(&mut field.is_list, true)).then(|| inner(field, item))?
        };
        if let Some(name) = written.as_str().map(|name| name.trim().to_ascii_lowercase()) {
            if let Some(rest) = name.strip_suffix('?') {
                self.is_optional = true;
                return inner(self, &rest.into());
            }
            let item = name.strip_circumfix("list[", ']');
            return match item.or(name.strip_suffix("[]")) {
                Some(item) => list_of(self, &item.into()),
                None => kind_named(&name).map(|kind| self.kind = kind),
            };
        }
        if let Some([item]) = written.as_array().map(Vec::as_slice) {
            return list_of(self, item);
        }
        if let Some(name) = written["$ref"].as_str() {
            return inner(self, &definitions[name.strip_prefix("#/$defs/")?]);
        }
        if let Some(choices) = written["anyOf"].as_array().or(written["type"].as_array()) {
            let name_of = |choice: &Value| choice.get("type").unwrap_or(choice).clone();
            let mut real: Vec<&Value> = choices.iter().filter(|choice| name_of(choice) != "null").collect();
            self.is_optional |= real.len() < choices.len();
            // Pydantic describes a decimal as a number or a string.
            if real.iter().any(|choice| name_of(choice) == "number") {
                real.retain(|choice| !matches!(name_of(choice).as_str(), Some("string" | "integer")));
            }
            let [only] = real[..] else { return None };
            let mut chosen = if only.is_string() { written.clone() } else { only.clone() };
            *chosen.get_mut("type").unwrap_or(&mut Value::Null) = name_of(only);
            return inner(self, &chosen);
        }
        match (written["type"].as_str()?, written["format"].as_str()) {
            ("array", _) => list_of(self, &written["items"]),
            ("string", Some(format @ ("uri" | "url" | "date"))) => inner(self, &format.into()),
            _ => inner(self, &written["type"]),
        }
    }

    /// Its type in the short notation.
    pub fn type_name(&self) -> String {
        let (kind, mark) = (self.kind.name(), if self.is_optional { "?" } else { "" });
        if self.is_list { format!("list[{kind}]{mark}") } else { format!("{kind}{mark}") }
    }

    /// What a record holds when the page lacks it.
    pub(crate) fn missing(&self) -> Value {
        if self.is_list { json!([]) } else { Value::Null }
    }
}

fn kind_named(name: &str) -> Option<Kind> {
    Some(match name {
        "string" | "str" | "text" => Kind::String,
        "integer" | "int" => Kind::Integer,
        "number" | "float" | "decimal" => Kind::Number,
        "boolean" | "bool" => Kind::Boolean,
        "url" | "uri" => Kind::Url,
        "date" => Kind::Date,
        _ => return None,
    })
}

impl Schema {
    /// The fields, in the order given.
    pub fn fields(&self) -> &[Field] {
        &self.fields
    }

    /// The names and full types, sorted, as the text of a schema. Sets are stored under it.
    pub fn signature(&self) -> String {
        let types = self.fields.iter().map(|field| (&field.name, field.type_name()));
        json!(types.collect::<std::collections::BTreeMap<_, _>>()).to_string()
    }

    /// A JSON Schema for `{"records": [...]}`, in which every value may be missing.
    pub fn of_reply(&self) -> Value {
        let property = |field: &Field| {
            let kind =
                if matches!(field.kind, Kind::Url | Kind::Date) { Kind::String } else { field.kind }.name();
            let list = json!({ "type": "array", "items": { "type": kind } });
            (field.name.clone(), if field.is_list { list } else { json!({ "type": [kind, "null"] }) })
        };
        let object = |properties: serde_json::Map<String, Value>| {
            let names: Vec<&String> = properties.keys().collect();
            json!({ "type": "object", "required": names, "properties": properties, "additionalProperties": false })
        };
        let records = json!({ "type": "array", "items": object(self.fields.iter().map(property).collect()) });
        object([("records".to_owned(), records)].into_iter().collect())
    }

    pub(crate) fn check_names<'a>(&self, mut names: impl Iterator<Item = &'a String>) -> Result<(), String> {
        names.find(|name| self.fields.iter().all(|field| field.name != **name)).map_or(Ok(()), |unknown| {
            let known: Vec<&str> = self.fields.iter().map(|field| &*field.name).collect();
            Err(format!(
                "the schema has no field {:?}; it has {}",
                crawlcache_html::excerpt(unknown),
                known.join(", ")
            ))
        })
    }
}
