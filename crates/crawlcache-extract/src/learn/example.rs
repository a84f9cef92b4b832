//! Records that someone says a page holds, checked against the schema and found on the page.

use std::rc::Rc;

use crawlcache_html::{excerpt, tidy};
use serde_json::Value;

use super::page_texts::{PageTexts, Spot};
use crate::apply::{
    Field, Kind, Page, Reading, Record, Schema, Scope, are_alike, fold, is_there, items, shown, truth,
};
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
    /// The page's own data. It teaches for the pages that have none, so only what is shown counts.
    Declared,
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
    pub(super) page_texts: Rc<PageTexts<'p>>,
    /// The whole page, or the record that these are nested in.
    pub(super) scope: Scope<'p>,
    pub(super) is_nested: bool,
    pub(super) trust: Trust,
    /// By record, then field.
    pub(super) records: Vec<Vec<Vec<Wanted>>>,
    /// The same for what has no one place on the page: booleans and nested records. Null for the rest.
    pub(super) given: Vec<Vec<Value>>,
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
        let page_texts = Rc::new(PageTexts::of(page, trust == Trust::Declared));
        let (records, short_values) = Default::default();
        Self {
            schema,
            page,
            page_texts,
            scope: page.whole(),
            is_nested: false,
            trust,
            records,
            given: Vec::new(),
            short_values,
        }
        .with(given)
    }

    /// The records of `schema` that are nested in the one at `scope`.
    pub(super) fn nested(
        &self,
        schema: &'p Schema,
        scope: Scope<'p>,
        given: &Value,
    ) -> Result<Self, InputError> {
        let (page_texts, (records, short_values)) = (Rc::clone(&self.page_texts), Default::default());
        Self { schema, page_texts, scope, is_nested: true, records, given: Vec::new(), short_values, ..*self }
            .with(given)
    }

    /// What speaks against the values, if it is one record: an example that was right once may be out of date.
    pub(crate) fn doubt(&self) -> Option<String> {
        self.records.iter().find_map(|record| self.suspicion(record, self.records.len() == 1))
    }

    fn with(self, given: &Value) -> Result<Self, InputError> {
        let (trust, mut example) = (self.trust, self);
        let given = items(given);
        let mut faults = Vec::new();
        for (index, record) in given.iter().enumerate().take(MOST_RECORDS) {
            let believe = |record: Vec<Vec<Wanted>>| {
                let suspicion = (trust == Trust::Partial)
                    .then(|| example.suspicion(&record, given.len() == 1 && !example.is_nested));
                suspicion.flatten().map_or(Ok(record), Err)
            };
            let located = example.locate_record(record, trust).and_then(believe);
            match located.and_then(|located| Ok((located, example.unplaced(record)?))) {
                Ok((record, rest)) if record.iter().all(Vec::is_empty) && !rest.iter().any(is_there) => {}
                Ok((record, rest)) => {
                    example.records.push(record);
                    example.given.push(rest);
                }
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
            if field.has_signals() || field.nested.is_some() {
                return Ok(Vec::new());
            }
            let is_blank =
                |value: &&Value| value.is_null() || value.as_str().is_some_and(|text| text.trim().is_empty());
            let values: Vec<&Value> =
                items(&record[&field.name]).iter().filter(|value| !is_blank(value)).collect();
            let located = match values.len() > 1 && !field.is_list {
                true => Err(format!("it is a {}, not a list", field.kind.name())),
                false => values.into_iter().map(|value| self.locate(field.kind, value)).collect(),
            };
            // Data often has more than the page shows.
            let located = located.or_else(|why| {
                if trust == Trust::Declared && field.is_optional { Ok(Vec::new()) } else { Err(why) }
            });
            let mut wanted: Vec<Wanted> = located.map_err(|why| format!("field {:?}: {why}", field.name))?;
            wanted.dedup_by(|one, other| {
                one.value != other.value && are_alike(field, &one.value, &other.value)
            });
            Ok(wanted)
        };
        self.schema.fields().iter().map(locate).collect()
    }

    fn unplaced(&self, record: &Value) -> Result<Vec<Value>, String> {
        let value = |field: &Field| {
            let given = &record[&field.name];
            let fault = |kind: &str| format!("field {:?}: {} is not {kind}", field.name, shown(given));
            match given {
                _ if !is_there(given) || given.as_str().is_some_and(|text| text.trim().is_empty()) => {
                    Ok(Value::Null)
                }
                _ if field.has_signals() => {
                    boolean(given).map(Value::from).ok_or_else(|| fault("true or false"))
                }
                _ if field.nested.is_none() => Ok(Value::Null),
                Value::Array(_) if field.is_list => Ok(given.clone()),
                Value::Object(_) => Ok(given.clone()),
                _ => Err(fault(if field.is_list { "a list of records" } else { "a record" })),
            }
        };
        self.schema.fields().iter().map(value).collect()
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
            // The page may have only one of the values that the text could mean.
            _ => kind.read(&text, None, self.page).or_else(|why| {
                let mut values = kind.readings(&text, self.page);
                values.retain(|value| !self.page_texts.locate(kind, value.clone()).1.is_empty());
                values.pop().filter(|_| values.is_empty() && !text.contains(' ')).map(Some).ok_or(why)
            })?,
        };
        let typed = typed.ok_or_else(|| format!("{} is not a {}", shown(given), kind.name()))?;
        let (value, spots) = self.page_texts.locate(kind, typed);
        match (value, self.spots_within(&spots, self.scope.ids(true)).to_vec()) {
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

    /// Whether a word in lower case is in one of the values.
    pub(super) fn has_word(&self, word: &str) -> bool {
        let mut values = self.records.iter().flatten().flatten().filter_map(|wanted| wanted.value.as_str());
        values.any(|value| super::names::words(value).iter().any(|each| each == word))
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

/// As JSON has it, or a spreadsheet in its own language.
fn boolean(given: &Value) -> Option<bool> {
    const WORDS: [(&str, &str); 17] = [
        ("1", "0"),
        ("y", "n"),
        ("wahr", "falsch"),
        ("vrai", "faux"),
        ("verdadero", "falso"),
        ("verdadeiro", "falso"),
        ("vero", "falso"),
        ("waar", "onwaar"),
        ("prawda", "fałsz"),
        ("pravda", "nepravda"),
        ("истина", "ложь"),
        ("sant", "falskt"),
        ("sand", "falsk"),
        ("sann", "usann"),
        ("tosi", "epätosi"),
        ("igaz", "hamis"),
        ("doğru", "yanlış"),
    ];
    let text = given.as_str().map_or_else(|| given.to_string(), tidy);
    let is = |word: &str| fold(&word.to_uppercase()) == fold(&text.to_uppercase());
    truth(&text).or_else(|| WORDS.iter().find(|(yes, no)| is(yes) || is(no)).map(|(yes, _)| is(yes)))
}

/// Whether a value that was read is the wanted one, or the wanted items in any order.
pub(super) fn is_all_of(value: &Value, wanted: &[Wanted]) -> bool {
    let count = |item: &Value| items(value).iter().filter(|each| *each == item).count();
    items(value).len() == wanted.len()
        && wanted
            .iter()
            .all(|one| count(&one.value) == wanted.iter().filter(|other| other.value == one.value).count())
}
