//! The fields that are wanted, and their types.

use std::str::FromStr;

use indexmap::IndexMap;
use serde::Deserialize;
use serde_json::{Value, json};

use super::locale::Language;
use super::{Kind, Spelling, UNCLEAR, shown};
use crate::error::InputError;

const MOST_FIELDS: usize = 200;
/// Of types within types. A model that holds itself would go on for ever.
const DEEPEST: u8 = 12;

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
    /// The fields of its records, if its kind is [`Kind::Record`].
    pub nested: Option<Schema>,
}

/// The fields of a record.
///
/// As text it is JSON: names with types, as in `{"title": "string", "price": "number?", "tags":
/// "list[string]"}`, or a JSON Schema. `[{"size": "string"}]` is a list of nested records.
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
        let definitions = whole.get("$defs").or(whole.get("definitions")).unwrap_or(&Value::Null);
        let mut room = MOST_FIELDS;
        Self::of(
            types,
            required,
            &mut Context { definitions, path: String::new(), room: &mut room, fault: None },
            0,
        )
        .map_err(InputError::Schema)
    }
}

/// Where in a schema a type is written.
struct Context<'a> {
    definitions: &'a Value,
    /// The names of the fields that it is nested in, each with a dot.
    path: String,
    /// How many more fields there may be.
    room: &'a mut usize,
    /// What was wrong with a nested field.
    fault: Option<String>,
}

impl Schema {
    fn of(
        types: IndexMap<String, Value>,
        required: Option<Vec<String>>,
        context: &mut Context<'_>,
        depth: u8,
    ) -> Result<Self, String> {
        *context.room = (context.room.checked_sub(types.len()).filter(|_| !types.is_empty()))
            .ok_or_else(|| format!("it must have between 1 and {MOST_FIELDS} fields"))?;
        let field = |(name, written): (String, Value)| {
            let path = format!("{}{name}", context.path);
            if name == UNCLEAR {
                return Err(format!("field {path:?} has a name that records use for themselves"));
            }
            let is_optional = required.as_ref().is_some_and(|required| !required.contains(&name));
            let description =
                written["description"].as_str().filter(|_| !is_short_record(&written)).map(str::to_owned);
            let mut field =
                Field { name, kind: Kind::String, is_list: false, is_optional, description, nested: None };
            let mut inner = Context {
                definitions: context.definitions,
                path: format!("{path}."),
                room: context.room,
                fault: None,
            };
            match field.take_type(&written, &mut inner, depth) {
                Some(()) => Ok(field),
                None => Err(inner.fault.unwrap_or_else(|| {
                    format!(
                        "field {path:?} has the type {}; use string, integer, number, boolean, url or date, \
                     list[…] of one of them, and ? after an optional one",
                        shown(&written)
                    )
                })),
            }
        };
        Ok(Self { fields: types.into_iter().map(field).collect::<Result<_, _>>()? })
    }
}

/// Whether it is names with types, and no JSON Schema. One of the names may be `type`.
fn is_short_record(written: &Value) -> bool {
    let is_field = |(name, kind): (&String, &Value)| {
        let kind = kind.as_str().map(|kind| kind.trim_end_matches('?'));
        !matches!(&**name, "type" | "format" | "items" | "title" | "default")
            && kind.and_then(kind_named).is_some()
    };
    written.as_object().is_some_and(|object| {
        ["type", "$ref", "anyOf", "properties", "enum"].iter().all(|key| !object.contains_key(*key))
            || object.iter().any(is_field)
    })
}

impl Field {
    fn take_type(&mut self, written: &Value, context: &mut Context<'_>, depth: u8) -> Option<()> {
        let definitions = context.definitions;
        if depth > DEEPEST {
            context.fault =
                Some(format!("field {:?} is nested too deeply", context.path.trim_end_matches('.')));
            return None;
        }
        let is_union = written["type"].is_array();
        let properties = if is_short_record(written) { Some(written) } else { written.get("properties") };
        if let Some(properties) = properties.and_then(Value::as_object).filter(|_| !is_union) {
            let required = written.get("required").filter(|_| !is_short_record(written));
            let required = required.and_then(|names| Vec::deserialize(names).ok());
            let schema = Schema::of(properties.clone().into_iter().collect(), required, context, depth + 1);
            (self.kind, self.nested) =
                (Kind::Record, Some(schema.map_err(|why| context.fault = Some(why)).ok()?));
            return Some(());
        }
        let mut within = |field: &mut Self, written: &Value, is_item: bool| {
            let is_list_of_lists = is_item && std::mem::replace(&mut field.is_list, true);
            (!is_list_of_lists).then(|| field.take_type(written, context, depth + 1))?
        };
        if let Some(name) = written.as_str().map(|name| name.trim().to_ascii_lowercase()) {
            if let Some(rest) = name.strip_suffix('?') {
                self.is_optional = true;
                return within(self, &rest.into(), false);
            }
            let item = name.strip_circumfix("list[", ']');
            return match item.or(name.strip_suffix("[]")) {
                Some(item) => within(self, &item.into(), true),
                None => kind_named(&name).map(|kind| self.kind = kind),
            };
        }
        if let Some([item]) = written.as_array().map(Vec::as_slice) {
            return within(self, item, true);
        }
        if let Some(name) = written["$ref"].as_str() {
            return within(
                self,
                &definitions[name.strip_prefix("#/$defs/").or(name.strip_prefix("#/definitions/"))?],
                false,
            );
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
            let mut chosen = if only.is_string() && is_union { written.clone() } else { only.clone() };
            *chosen.get_mut("type").unwrap_or(&mut Value::Null) = name_of(only);
            return within(self, &chosen, false);
        }
        match (written["type"].as_str()?, written["format"].as_str()) {
            ("array", _) => within(self, &written["items"], true),
            ("string", Some(format @ ("uri" | "url" | "date"))) => within(self, &format.into(), false),
            _ => within(self, &written["type"], false),
        }
    }

    /// Its type in the short notation.
    pub fn type_name(&self) -> String {
        let (kind, mark) = (self.kind.name(), if self.is_optional { "?" } else { "" });
        if self.is_list { format!("list[{kind}]{mark}") } else { format!("{kind}{mark}") }
    }

    /// Its type as a schema writes it.
    fn written(&self) -> Value {
        let Some(nested) = &self.nested else { return self.type_name().into() };
        let record = json!({ "properties": nested.written() });
        let whole = if self.is_list { json!([record]) } else { record };
        if self.is_optional { json!({ "anyOf": [whole, "null"] }) } else { whole }
    }

    pub(crate) fn words(&self) -> Vec<String> {
        crawlcache_core::words(&self.name)
    }

    pub(crate) fn is_money(&self) -> bool {
        self.kind == Kind::Number
            && self.words().iter().any(|word| matches!(&**word, "price" | "cost" | "amount"))
    }

    /// Whether its name asks what `In stock` answers.
    pub(crate) fn is_stock(&self) -> bool {
        let words = self.words();
        let is_phrase = self.name.len() > "true".len() && super::truth(&words.join(" ")) == Some(true);
        (is_phrase
            || words.iter().any(|word| matches!(&**word, "stock" | "instock" | "available" | "availability")))
            && !words.iter().any(|word| matches!(&**word, "out" | "no" | "not" | "low"))
    }

    /// Whether examples teach it by what tells the true ones from the false.
    pub(crate) fn has_signals(&self) -> bool {
        self.kind == Kind::Boolean && !self.is_list
    }

    /// What a record holds when the page lacks it.
    pub(crate) fn missing(&self) -> Value {
        if self.is_list { json!([]) } else { Value::Null }
    }
}

fn closed_object(properties: serde_json::Map<String, Value>) -> Value {
    let names: Vec<&String> = properties.keys().collect();
    json!({ "type": "object", "required": names, "properties": properties, "additionalProperties": false })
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
        self.written().to_string()
    }

    fn written(&self) -> Value {
        let types = self.fields.iter().map(|field| (&field.name, field.written()));
        json!(types.collect::<std::collections::BTreeMap<_, _>>())
    }

    /// A JSON Schema for `{"records": [...]}`, in which every value may be missing.
    pub fn of_reply(&self) -> Value {
        let records = json!({ "type": "array", "items": self.of_record() });
        closed_object([("records".to_owned(), records)].into_iter().collect())
    }

    fn of_record(&self) -> Value {
        let property = |field: &Field| {
            let kind =
                if matches!(field.kind, Kind::Url | Kind::Date) { Kind::String } else { field.kind }.name();
            let written = match (field.nested.as_ref().map(Self::of_record), field.is_list) {
                (nested, true) => {
                    json!({ "type": "array", "items": nested.unwrap_or(json!({ "type": kind })) })
                }
                (Some(nested), false) => json!({ "anyOf": [nested, { "type": "null" }] }),
                (None, false) => json!({ "type": [kind, "null"] }),
            };
            (field.name.clone(), written)
        };
        closed_object(self.fields.iter().map(property).collect())
    }

    /// Writes the numbers and dates of examples that are texts in one way only, where the others of their
    /// field show which is meant: `03.04.2024` beside `14.12.2023` is in April.
    pub fn settle_spellings<'a>(&self, records: impl Iterator<Item = &'a mut Value>) {
        let mut records: Vec<&mut Value> = records.collect();
        for field in &self.fields {
            let readings = |value: &Value| {
                let mut mentions = field.kind.mentions_in(value.as_str()?, Language::UNKNOWN);
                mentions.pop().filter(|_| mentions.is_empty()).map(|it| it.readings)
            };
            let cells = records.iter_mut().filter_map(|record| record.get_mut(&field.name));
            let cells: Vec<_> = cells.filter_map(|cell| Some((readings(cell)?, cell))).collect();
            let fits = |spelling: &Spelling| {
                cells.iter().all(|(all, _)| all.iter().any(|(each, _)| each == spelling))
            };
            let fitting: Vec<Spelling> = Spelling::ALL.into_iter().filter(fits).collect();
            for (mut all, cell) in cells {
                all.retain(|(each, _)| fitting.contains(each));
                all.dedup_by(|one, other| one.1 == other.1);
                if let [(_, only)] = &all[..] {
                    *cell = only.clone();
                }
            }
        }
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
