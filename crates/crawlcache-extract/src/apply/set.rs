//! The selectors for one template and one schema, in the form that people read and edit.

use indexmap::IndexMap;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::{NumberFormat, Schema, Selector, Signal};
use crate::error::InputError;

/// How to read the pages of one template.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct SelectorSet {
    /// Each record's element, on a page that lists several. Fields are read inside it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub records: Option<Selector>,
    /// By field name.
    pub fields: IndexMap<String, FieldSelectors>,
    /// Elements of the template. A page with half of them or fewer is of another one.
    #[serde(default)]
    pub landmarks: Vec<Selector>,
    /// Elements of the template's content, which the site's other pages in the same frame lack.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub content: Vec<Selector>,
}

/// How to read one field. In JSON, a selector or a list of fallbacks may stand for the whole.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
#[serde(try_from = "Value")]
pub struct FieldSelectors {
    /// Independent ways to the value. The first to find one gives it, unless as many disagree.
    pub selectors: Vec<Selector>,
    /// Tried in order when none of those finds it.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub fallbacks: Vec<Selector>,
    /// Fallbacks that too few answers of a model stand behind. What only they find is unclear.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub unconfirmed: Vec<Selector>,
    /// Less sturdy ways, which break ties and raise doubts but never give the value alone.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub checks: Vec<Selector>,
    /// What every example looked like, such as `(0) 0-0`. It breaks ties and raises doubts too.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub shape: Option<String>,
    /// A page without it is refused, unless the schema makes it optional.
    pub required: bool,
    /// What is found among related items and comments does not count.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub skip_related: bool,
    /// A number in one of these formats makes the field unclear.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub refuse: Vec<NumberFormat>,
    /// The places that give a boolean, in place of selectors.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub signals: Vec<Signal>,
    /// How to read a nested record, or a list of them.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub nested: Option<Box<SelectorSet>>,
    /// Why its examples were not enough. Until more are given, it is unclear on every page.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub unlearned: Option<String>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct WrittenInFull {
    #[serde(default)]
    selectors: Vec<Selector>,
    #[serde(default)]
    fallbacks: Vec<Selector>,
    #[serde(default)]
    unconfirmed: Vec<Selector>,
    #[serde(default)]
    checks: Vec<Selector>,
    shape: Option<String>,
    required: Option<bool>,
    #[serde(default)]
    skip_related: bool,
    #[serde(default)]
    refuse: Vec<NumberFormat>,
    #[serde(default)]
    signals: Vec<Signal>,
    nested: Option<Box<SelectorSet>>,
    unlearned: Option<String>,
}

impl TryFrom<Value> for FieldSelectors {
    type Error = serde_json::Error;

    fn try_from(written: Value) -> Result<Self, Self::Error> {
        let full = match written {
            Value::Object(_) => written,
            Value::Array(_) => serde_json::json!({ "fallbacks": written }),
            _ => serde_json::json!({ "selectors": [written] }),
        };
        let WrittenInFull {
            selectors,
            fallbacks,
            unconfirmed,
            checks,
            shape,
            required,
            skip_related,
            refuse,
            signals,
            nested,
            unlearned,
        } = serde_json::from_value(full)?;
        Ok(Self {
            selectors,
            fallbacks,
            unconfirmed,
            checks,
            shape,
            required: required.unwrap_or(true),
            skip_related,
            refuse,
            signals,
            nested,
            unlearned,
        })
    }
}

impl FieldSelectors {
    pub(crate) fn is_empty(&self) -> bool {
        self.selectors.is_empty()
            && self.fallbacks.is_empty()
            && self.signals.is_empty()
            && self.nested.is_none()
            && self.unlearned.is_none()
    }
}

impl SelectorSet {
    /// Reads a set from JSON, and checks that it has the fields of `schema` and no others.
    pub fn parse(json: &str, schema: &Schema) -> Result<Self, InputError> {
        let set: Self = serde_json::from_str(json).map_err(|error| InputError::Set(error.to_string()))?;
        set.check(schema).map_err(InputError::Set)?;
        Ok(set)
    }

    fn check(&self, schema: &Schema) -> Result<(), String> {
        schema.check_names(self.fields.keys())?;
        for field in schema.fields() {
            let name = &field.name;
            let own = self.fields.get(name).filter(|own| !own.required || !own.is_empty());
            let own = own.ok_or_else(|| format!("it has no selector for the field {name:?}"))?;
            match (&field.nested, &own.nested) {
                (Some(schema), Some(set)) => {
                    set.check(schema).map_err(|why| format!("in {name:?}, {why}"))?
                }
                (Some(_), None) if own.selectors.is_empty() && own.fallbacks.is_empty() => {}
                (Some(_), None) => return Err(format!("the field {name:?} needs a set under \"nested\"")),
                (None, Some(_)) => return Err(format!("the field {name:?} is not nested")),
                (None, None) => {}
            }
        }
        Ok(())
    }
}
