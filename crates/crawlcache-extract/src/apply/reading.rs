//! Applying a set to a page, and judging what comes out.

use serde_json::Value;

use super::vote::Manner;
use super::{Field, FieldSelectors, Page, Record, Schema, Scope, Selector, SelectorSet};

/// What a set found on a page.
#[derive(Debug, Clone, PartialEq)]
pub struct Reading {
    /// At least one.
    pub records: Vec<Record>,
    /// Why a second opinion would be worth having.
    pub doubt: Option<Doubt>,
    /// The page lists its records, even if it has just one now.
    pub is_list: bool,
}

/// The key under which a record says, by field, why an optional value was left out.
pub const UNCLEAR: &str = "_unclear";

/// A reason to check a page that a set accepts, from the slightest up.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Doubt {
    /// Some field was in no example, or is found only by counting, which a page can upset unnoticed.
    ThinEvidence,
    /// A value that every example had is missing.
    Missing,
    /// Some selectors were outvoted, or a value has an unusual shape.
    Dissent,
}

/// Why a set does not vouch for a page.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
pub enum Refusal {
    /// Too few landmarks are there.
    #[error("the page is of another template")]
    OtherTemplate,
    /// Nothing was found.
    #[error("the page has no records")]
    NoRecords,
    /// A required field was not found.
    #[error("the page lacks the field {0:?}")]
    Missing(String),
    /// A field could have more than one value.
    #[error("the field {0:?} is unclear: {1}")]
    Unclear(String, String),
    /// The examples disagree, and the page has different values in their places.
    #[error("the LLM's answers disagree on where a field is")]
    Disputed,
    /// One answer of a model is all that the set rests on.
    #[error("a second answer of the LLM has yet to confirm where the fields are")]
    Unproven,
}

impl Reading {
    /// How many values it has.
    pub fn filled(&self) -> usize {
        self.records.iter().flat_map(values).filter(|value| is_there(value)).count()
    }

    /// Whether no value that both have differs.
    pub(crate) fn agrees_with(&self, other: &Self) -> bool {
        let mut pairs =
            self.records.iter().zip(&other.records).flat_map(|(own, other)| values(own).zip(values(other)));
        self.records.len() == other.records.len()
            && pairs.all(|(own, other)| has_all_of(own, other) || has_all_of(other, own))
    }

    /// Whether it has all that `other` has, in the same records.
    pub fn includes(&self, other: &Self) -> bool {
        let pairs =
            self.records.iter().zip(&other.records).flat_map(|(own, other)| values(own).zip(values(other)));
        self.records.len() == other.records.len()
            && pairs.into_iter().all(|(own, other)| has_all_of(own, other))
    }
}

fn values(record: &Record) -> impl Iterator<Item = &Value> {
    record.iter().filter(|(name, _)| *name != UNCLEAR).map(|(_, value)| value)
}

fn has_all_of(own: &Value, other: &Value) -> bool {
    match (own, other) {
        _ if own == other || !is_there(other) => true,
        (Value::Array(own), Value::Array(other)) => {
            own.len() == other.len() && own.iter().zip(other).all(|(own, other)| has_all_of(own, other))
        }
        (Value::Object(_), Value::Object(other)) => {
            other.iter().all(|(name, other)| has_all_of(&own[name], other))
        }
        _ => false,
    }
}

/// Notes in a record why a field has no value.
pub(crate) fn note_unclear(record: &mut Record, field: &str, why: impl Into<Value>) {
    record.entry(UNCLEAR.to_owned()).or_default()[field] = why.into();
}

/// Nested records as a field's value. What is unclear in them is noted in their `parent`, as `variants[0].price`.
pub(crate) fn nest(field: &Field, children: Vec<Record>, parent: &mut Record) -> Option<Value> {
    let mut values = Vec::new();
    for (index, mut child) in children.into_iter().enumerate() {
        let place = if field.is_list { format!("{}[{index}]", field.name) } else { field.name.clone() };
        for (name, why) in child.shift_remove(UNCLEAR).iter().filter_map(Value::as_object).flatten() {
            note_unclear(parent, &format!("{place}.{name}"), why.clone());
        }
        values.push(Value::from_iter(child));
    }
    if field.is_list { (!values.is_empty()).then(|| values.into()) } else { values.pop() }
}

pub(crate) fn is_there(value: &Value) -> bool {
    !value.is_null() && value.as_array().is_none_or(|items| !items.is_empty())
}

impl SelectorSet {
    /// The page's records. With `careful`, every check and fallback is run, to raise doubts.
    pub fn read(&self, schema: &Schema, page: &Page<'_>, careful: bool) -> Result<Reading, Refusal> {
        self.read_page(schema, page, Manner { careful, is_learning: false })
    }

    /// The same for an example's page, on which a boolean or a nested list may still be unclear.
    pub(crate) fn read_example(&self, schema: &Schema, page: &Page<'_>) -> Result<Reading, Refusal> {
        self.read_page(schema, page, Manner { careful: false, is_learning: true })
    }

    /// And for the records nested in one of its records.
    pub(crate) fn read_nested_example(&self, schema: &Schema, within: Scope<'_>) -> Result<Reading, Refusal> {
        self.read_within(schema, within, Manner { careful: false, is_learning: true })
    }

    fn read_page(&self, schema: &Schema, page: &Page<'_>, manner: Manner) -> Result<Reading, Refusal> {
        if !self.recognises(schema, page) {
            return Err(Refusal::OtherTemplate);
        }
        self.read_within(schema, page.whole(), manner)
    }

    fn read_within(&self, schema: &Schema, within: Scope<'_>, manner: Manner) -> Result<Reading, Refusal> {
        if self.records.as_ref().is_some_and(|it| it.odd_size(within).is_some()) {
            return Err(Refusal::OtherTemplate);
        }
        let unseen = FieldSelectors::default();
        let fields: Vec<_> = schema
            .fields()
            .iter()
            .map(|field| (field, self.fields.get(&field.name).unwrap_or(&unseen)))
            .collect();
        let is_thin = |own: &FieldSelectors| {
            own.signals.is_empty() && own.nested.is_none() && own.selectors.iter().all(Selector::counts)
        };
        let mut doubt = fields.iter().any(|(_, own)| is_thin(own)).then_some(Doubt::ThinEvidence);
        let (mut records, mut first_unclear) = (Vec::new(), None);
        for (number, scope) in (1..).zip(self.scopes(within)) {
            let place = || self.records.as_ref().map_or(String::new(), |_| format!("in record {number}, "));
            let mut record: Record = fields.iter().map(|(it, _)| (it.name.clone(), it.missing())).collect();
            // A signal is read without the record's other values, so those come first.
            for has_signals in [false, true] {
                for (index, (field, own)) in
                    fields.iter().enumerate().filter(|(_, it)| it.1.signals.is_empty() != has_signals)
                {
                    match own.read_any(field, scope, manner, &mut record) {
                        Ok((value, own_doubt)) => {
                            value.into_iter().for_each(|value| record[index] = value);
                            doubt = doubt.max(own_doubt);
                        }
                        Err(why) => {
                            let refusal = Refusal::Unclear(field.name.clone(), place() + &why);
                            if !field.is_optional
                                && !(manner.is_learning && (has_signals || own.unlearned.is_some()))
                            {
                                return Err(refusal);
                            }
                            note_unclear(&mut record, &field.name, why);
                            (doubt, _) =
                                (doubt.max(Some(Doubt::Missing)), first_unclear.get_or_insert(refusal));
                        }
                    }
                }
            }
            let has_values =
                values(&record).any(is_there) || (manner.is_learning && record.contains_key(UNCLEAR));
            records.extend(has_values.then_some(record));
        }
        for (index, (field, _)) in fields.iter().enumerate().filter(|(_, (_, selectors))| selectors.required)
        {
            // A gap in one record of a list is the record's; a gap in most is the set's.
            let is_gap = |record: &&Record| {
                !is_there(&record[index]) && record.get(UNCLEAR).is_none_or(|it| it[&field.name].is_null())
            };
            let gaps = records.iter().filter(is_gap).count();
            if gaps * 2 > records.len() && !field.is_optional {
                return Err(Refusal::Missing(field.name.clone()));
            }
            doubt = doubt.max((gaps > 0).then_some(Doubt::Missing));
        }
        match records.is_empty() {
            true => Err(first_unclear.unwrap_or(Refusal::NoRecords)),
            false => Ok(Reading { records, doubt, is_list: self.records.is_some() }),
        }
    }

    /// Whether the page has most of the landmarks, and enough of the content. The fewer fields a
    /// page must have, the less they say about its template, and the more content it takes.
    pub fn recognises(&self, schema: &Schema, page: &Page<'_>) -> bool {
        let has = |selectors: &[Selector], needed: usize| {
            let present = selectors.iter().filter(|each| !each.elements(page.whole(), 1).is_empty());
            present.take(needed).count() == needed.min(selectors.len())
        };
        let is_needed =
            |field: &&Field| !field.is_optional && self.fields.get(&field.name).is_some_and(|it| it.required);
        let content = match schema.fields().iter().filter(is_needed).count() {
            ..3 => (self.content.len() * 2).div_ceil(5),
            _ => self.content.len() / 5,
        };
        has(&self.landmarks, self.landmarks.len() / 2 + 1) && has(&self.content, content)
    }

    pub(crate) fn scopes<'p>(&self, within: Scope<'p>) -> Vec<Scope<'p>> {
        let mut scopes = self.records.as_ref().map_or_else(|| vec![within], |records| records.scopes(within));
        // A nested list has no landmarks, and related items have such lists too.
        let is_related = |scope: &Scope<'_>| scope.node.is_among_related();
        if self.landmarks.is_empty() && !scopes.iter().all(is_related) {
            scopes.retain(|scope| !is_related(scope));
        }
        scopes
    }
}

impl FieldSelectors {
    /// The value of a field of any kind, in a `record` that is being read. An error says why it is unclear.
    fn read_any(
        &self,
        field: &Field,
        scope: Scope<'_>,
        manner: Manner,
        record: &mut Record,
    ) -> Result<(Option<Value>, Option<Doubt>), String> {
        if let Some(why) = &self.unlearned {
            Err(why.clone())
        } else if !self.signals.is_empty() {
            let texts: Vec<&str> = record.values().filter_map(Value::as_str).collect();
            Ok((self.read_signals(scope, &texts)?.map(Value::from), None))
        } else if let Some((set, schema)) = self.nested.as_ref().zip(field.nested.as_ref()) {
            match set.read_within(schema, scope, manner) {
                Ok(reading) => Ok((nest(field, reading.records, record), reading.doubt)),
                Err(Refusal::NoRecords) => Ok((None, None)),
                Err(refusal) => Err(refusal.to_string()),
            }
        } else {
            let (value, dissent) = self.read(field, scope, manner)?;
            Ok((value, dissent.then_some(Doubt::Dissent)))
        }
    }
}
