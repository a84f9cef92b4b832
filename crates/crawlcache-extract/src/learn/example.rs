//! Records that someone says a page holds, checked against the schema and found on the page.

use crawlcache_html::{excerpt, tidy};
use serde_json::Value;

use super::page_texts::{PageTexts, Spot};
use crate::apply::{Field, Kind, Page, Reading, Record, Schema, Scope, are_alike, fold, items, shown};
use crate::error::InputError;

/// Later records of a long list add nothing to what these teach.
const MOST_RECORDS: usize = 60;

/// Who gave an example.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Trust {
    /// The user: any fault in it is an error.
    Full,
    /// A model: unknown fields are ignored, and a few faulty records of a list are left out.
    Partial,
}

/// One value, or one item of a list, and the places that have it.
pub(super) struct Wanted {
    pub(super) kind: Kind,
    pub(super) value: Value,
    pub(super) spots: Vec<Spot>,
}

/// A page and its records, every value of which is on it.
pub struct Example<'p> {
    pub(super) schema: &'p Schema,
    pub(super) page: &'p Page<'p>,
    pub(super) page_texts: PageTexts<'p>,
    /// By record, then field.
    pub(super) records: Vec<Vec<Vec<Wanted>>>,
    /// The texts among the values that could fit in a name, each also folded.
    pub(super) short_values: Vec<(String, String)>,
}

impl<'p> Example<'p> {
    /// `given` is one record or a list of them, as JSON objects.
    pub fn new(
        schema: &'p Schema,
        page: &'p Page<'p>,
        given: &Value,
        trust: Trust,
    ) -> Result<Self, InputError> {
        let mut example = Self {
            schema,
            page,
            page_texts: PageTexts::of(page),
            records: Vec::new(),
            short_values: Vec::new(),
        };
        let given = items(given);
        let mut faults = Vec::new();
        for (index, record) in given.iter().enumerate().take(MOST_RECORDS) {
            let believe = |record: Vec<Vec<Wanted>>| {
                let suspicion =
                    (trust == Trust::Partial).then(|| example.suspicion(&record, given.len() == 1));
                suspicion.flatten().map_or(Ok(record), Err)
            };
            match example.locate_record(record, trust).and_then(believe) {
                Ok(record) if record.iter().all(Vec::is_empty) => {}
                Ok(record) => example.records.push(record),
                Err(why) if given.len() > 1 => faults.push(format!("record {}: {why}", index + 1)),
                Err(why) => faults.push(why),
            }
        }
        let texts = example.records.iter().flatten().flatten().filter_map(|wanted| wanted.value.as_str());
        let texts = texts.map(|text| (text.to_owned(), fold(text)));
        example.short_values = texts.filter(|(_, folded)| (4..=60).contains(&folded.len())).collect();
        let are_few = trust == Trust::Partial && example.records.len() >= faults.len().max(2);
        match faults.into_iter().next().filter(|_| !are_few) {
            Some(fault) => Err(InputError::Example(fault)),
            None if example.records.is_empty() => {
                Err(InputError::Example("the example has no values".into()))
            }
            None => Ok(example),
        }
    }

    fn locate_record(&self, record: &Value, trust: Trust) -> Result<Vec<Vec<Wanted>>, String> {
        let object =
            record.as_object().ok_or_else(|| format!("a record must be an object, not {}", shown(record)))?;
        if trust == Trust::Full {
            self.schema.check_names(object.keys())?;
        }
        let locate = |field: &Field| {
            let is_blank =
                |value: &&Value| value.is_null() || value.as_str().is_some_and(|text| text.trim().is_empty());
            let values: Vec<&Value> =
                items(&record[&field.name]).iter().filter(|value| !is_blank(value)).collect();
            let located = match values.len() > 1 && !field.is_list {
                true => Err(format!("it is a {}, not a list", field.kind.name())),
                false => values.into_iter().map(|value| self.locate(field.kind, value)).collect(),
            };
            let mut wanted: Vec<Wanted> = located.map_err(|why| format!("field {:?}: {why}", field.name))?;
            wanted.dedup_by(|one, other| {
                one.value != other.value && are_alike(field, &one.value, &other.value)
            });
            Ok(wanted)
        };
        self.schema.fields().iter().map(locate).collect()
    }

    fn locate(&self, kind: Kind, given: &Value) -> Result<Wanted, String> {
        let text = given.as_str().map_or_else(|| given.to_string(), tidy);
        let typed = match (kind, given) {
            (_, Value::Array(_) | Value::Object(_)) => None,
            (Kind::Number, Value::Number(number)) => number.as_f64().map(Value::from),
            // As a spreadsheet may save it.
            (Kind::Number, _) if text.contains(['e', 'E']) && text.parse::<f64>().is_ok() => {
                text.parse::<f64>().ok().map(Value::from)
            }
            _ => kind.read(&text, None, self.page)?,
        };
        let typed = typed.ok_or_else(|| format!("{} is not a {}", shown(given), kind.name()))?;
        match self.page_texts.locate(kind, typed) {
            (value, spots) if !spots.is_empty() => Ok(Wanted { kind, value, spots }),
            _ => Err(match self.page_texts.nearest(&text) {
                Some(nearest) => {
                    format!("{} is not on the page; the nearest text is {:?}", shown(given), excerpt(nearest))
                }
                None => format!("{} is not on the page, which has no text", shown(given)),
            }),
        }
    }

    /// Whether a reading has every value of this example, each in one record with its fellows.
    pub fn is_borne_out_by(&self, reading: &Reading) -> bool {
        let has = |read: &Record, record: &[Vec<Wanted>]| {
            record
                .iter()
                .zip(read.values())
                .all(|(wanted, value)| wanted.is_empty() || is_all_of(value, wanted))
        };
        self.records.iter().all(|record| reading.records.iter().any(|read| has(read, record)))
    }

    /// How many fields of its first record have a value.
    pub(super) fn filled(&self) -> usize {
        self.records[0].iter().filter(|wanted| !wanted.is_empty()).count()
    }

    /// Whether a text is one of the values, and so no part of the template.
    pub(super) fn is_value(&self, text: &str) -> bool {
        let mut values = self.records.iter().flatten().flatten().filter_map(|wanted| wanted.value.as_str());
        values.any(|value| value.len() <= 2 * text.len() && fold(value) == fold(text))
    }

    /// For each record, a scope of its own that has all its values.
    pub(super) fn match_up(&self, scopes: &[Scope<'p>]) -> Option<Vec<Scope<'p>>> {
        let mut free = scopes.to_vec();
        let take = |record: &Vec<Vec<Wanted>>| {
            let has = |scope: &Scope<'p>, with_siblings| match scope.item {
                Some(item) => record.iter().flatten().all(|wanted| !self.in_item(wanted, item).is_empty()),
                None => self.is_within(record, scope.ids(with_siblings)),
            };
            let index =
                [false, true].into_iter().find_map(|more| free.iter().position(|scope| has(scope, more)))?;
            Some(free.remove(index))
        };
        self.records.iter().map(take).collect()
    }

    pub(super) fn is_within(&self, record: &[Vec<Wanted>], ids: std::ops::Range<u32>) -> bool {
        record.iter().flatten().all(|wanted| !self.spots_within(&wanted.spots, ids.clone()).is_empty())
    }

    pub(super) fn spots_within<'w>(&self, spots: &'w [Spot], ids: std::ops::Range<u32>) -> &'w [Spot] {
        let first_from = |id| spots.partition_point(|spot| self.page_texts.all[spot.page_text].node.id < id);
        &spots[first_from(ids.start)..first_from(ids.end)]
    }
}

/// Whether a value that was read is the wanted one, or the wanted items in any order.
pub(super) fn is_all_of(value: &Value, wanted: &[Wanted]) -> bool {
    let count = |item: &Value| items(value).iter().filter(|each| *each == item).count();
    items(value).len() == wanted.len()
        && wanted
            .iter()
            .all(|one| count(&one.value) == wanted.iter().filter(|other| other.value == one.value).count())
}
