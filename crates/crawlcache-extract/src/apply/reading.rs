//! Applying a set to a page, and judging what comes out.

use serde_json::Value;

use super::{Field, FieldSelectors, Page, Record, Schema, Scope, Selector, SelectorSet};

/// What a set found on a page.
#[derive(Debug, Clone, PartialEq)]
pub struct Reading {
    /// At least one.
    pub records: Vec<Record>,
    /// Why a second opinion would be worth having.
    pub doubt: Option<Doubt>,
}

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
}

impl Reading {
    /// How many values it has.
    pub fn filled(&self) -> usize {
        self.records.iter().flat_map(Record::values).filter(|value| is_there(value)).count()
    }

    /// Whether it has all that `other` has, in the same records.
    pub fn includes(&self, other: &Self) -> bool {
        let pairs =
            self.records.iter().zip(&other.records).flat_map(|(own, other)| own.values().zip(other.values()));
        self.records.len() == other.records.len()
            && pairs.into_iter().all(|(own, other)| own == other || !is_there(other))
    }
}

fn is_there(value: &Value) -> bool {
    !value.is_null() && value.as_array().is_none_or(|items| !items.is_empty())
}

impl SelectorSet {
    /// The page's records. With `careful`, every check and fallback is run, to raise doubts.
    pub fn read(&self, schema: &Schema, page: &Page<'_>, careful: bool) -> Result<Reading, Refusal> {
        if !self.recognises(schema, page)
            || self.records.as_ref().is_some_and(|it| it.odd_size(page.whole()).is_some())
        {
            return Err(Refusal::OtherTemplate);
        }
        let unseen = FieldSelectors::default();
        let fields: Vec<_> = schema
            .fields()
            .iter()
            .map(|field| (field, self.fields.get(&field.name).unwrap_or(&unseen)))
            .collect();
        let mut doubt = fields
            .iter()
            .any(|(_, field)| field.selectors.iter().all(Selector::counts))
            .then_some(Doubt::ThinEvidence);
        let mut records = Vec::new();
        for (number, scope) in (1..).zip(self.scopes(page)) {
            let place = || self.records.as_ref().map_or(String::new(), |_| format!("in record {number}, "));
            let mut record = Record::with_capacity(fields.len());
            for (field, selectors) in &fields {
                let (value, dissent) = selectors
                    .read(field, scope, careful)
                    .map_err(|why| Refusal::Unclear(field.name.clone(), place() + &why))?;
                doubt = doubt.max(dissent.then_some(Doubt::Dissent));
                record.insert(field.name.clone(), value.unwrap_or_else(|| field.missing()));
            }
            records.extend(record.values().any(is_there).then_some(record));
        }
        for (index, (field, _)) in fields.iter().enumerate().filter(|(_, (_, selectors))| selectors.required)
        {
            // A gap in one record of a list is the record's; a gap in most is the set's.
            let gaps = records.iter().filter(|record| !is_there(&record[index])).count();
            if gaps * 2 > records.len() && !field.is_optional {
                return Err(Refusal::Missing(field.name.clone()));
            }
            doubt = doubt.max((gaps > 0).then_some(Doubt::Missing));
        }
        if records.is_empty() { Err(Refusal::NoRecords) } else { Ok(Reading { records, doubt }) }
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

    pub(crate) fn scopes<'p>(&self, page: &'p Page<'p>) -> Vec<Scope<'p>> {
        match &self.records {
            Some(records) => records.scopes(page),
            None => vec![page.whole()],
        }
    }
}
