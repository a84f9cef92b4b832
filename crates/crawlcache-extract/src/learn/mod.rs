//! Finding selectors from examples.
//!
//! Each value of an example is found on its page, and many selectors are proposed for each place
//! where it is. All that give the value are kept as [`Evidence`], later examples weed them, and the
//! sturdiest few make the set. So no page and no value has to be kept.
//!
//! ```
//! use crawlcache_html::Limits;
//! use crawlcache_extract::{Page, Schema};
//! use crawlcache_extract::learn::{Example, Trust};
//!
//! let schema: Schema = r#"{"isbn": "string"}"#.parse()?;
//! let url = "https://example.com/".parse()?;
//! let page = Page::parse(&url, "<p><b>ISBN:</b> 0441013597", Limits::default())?;
//! let example = Example::new(&schema, &page, &serde_json::json!({"isbn": "0441013597"}), Trust::Full)?;
//! let (set, _) = example.teach(None, 1)?;
//! assert_eq!(set.fields["isbn"].selectors[0].as_str(), r#"p::after-label("ISBN:")"#);
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

mod candidate;
mod claims;
mod confidence;
mod content;
mod cuts;
mod evidence;
mod example;
mod json_list;
mod labels;
mod landmarks;
mod names;
mod nested;
mod page_texts;
mod paths;
mod propose;
mod records;
mod signals;
mod suspicion;
mod wording;

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use self::candidate::{Lesson, Lessons};
pub(crate) use self::confidence::Confidence;
use self::evidence::FieldEvidence;
pub use self::example::{Example, Trust};
use self::signals::Answer;
use crate::apply::{Field, FieldSelectors, Kind, NumberFormat, Scope, Selector, SelectorSet};
use crate::error::InputError;

/// How fragile a selector is. An `itemprop` costs 10, a class 20, and counting siblings 30 more.
type Cost = i32;

/// What a set's examples showed: which selectors were right and wrong on each.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub struct Evidence {
    fields: BTreeMap<String, FieldEvidence>,
    /// The id of each example's page, and its lessons.
    pages: Vec<(u64, Lessons)>,
}

impl Evidence {
    /// How many pages it comes from.
    pub fn pages(&self) -> usize {
        self.pages.len()
    }

    /// Whether one of them had this id.
    pub fn has_page(&self, page_id: u64) -> bool {
        self.pages.iter().any(|(id, _)| *id == page_id)
    }

    /// Whether some example had this value for a boolean.
    pub(crate) fn has_seen(&self, field: &str, value: bool) -> bool {
        self.fields.get(field).and_then(|it| it.signals.as_ref()).is_some_and(|it| it.has_seen(value))
    }

    /// Makes room for `count` lessons from a page, in place of any that it gave before.
    fn begin(&mut self, page_id: u64, count: usize) {
        let replaced = self.pages.iter().find(|(id, _)| *id == page_id).map_or(0, |(_, lessons)| *lessons);
        let age = |lessons: &mut Lessons| *lessons = (*lessons & !replaced) << count;
        self.fields.values_mut().for_each(|field| field.age(age));
        self.pages.iter_mut().for_each(|(_, lessons)| age(lessons));
        self.pages.retain(|(_, lessons)| *lessons != 0);
        self.pages.push((page_id, (1 << count) - 1));
    }
}

impl<'p> Example<'p> {
    /// A set that has learned this example, on top of an `earlier` one of the same template if there
    /// is one. An example replaces an earlier one with its `page_id`.
    pub fn teach(
        &self,
        earlier: Option<(&SelectorSet, &Evidence)>,
        page_id: u64,
    ) -> Result<(SelectorSet, Evidence), InputError> {
        if let Some((set, evidence)) = earlier {
            return self.teach_within(set.clone(), evidence.clone(), page_id);
        }
        let fresh = |records| {
            self.teach_within(SelectorSet { records, ..SelectorSet::default() }, Evidence::default(), page_id)
        };
        let as_list = self.record_selector().map(|records| fresh(Some(records)));
        if self.records.len() > 1 {
            return as_list.unwrap_or_else(|| {
                Err(InputError::Example(
                    "the records are not each in an element or JSON object of their own, alike for all"
                        .into(),
                ))
            });
        }
        // One record stands for a list only if its neighbours read as whole records too.
        let is_list = |(set, _): &(SelectorSet, Evidence)| {
            set.read_example(self.schema, self.page).is_ok_and(|reading| {
                reading.records.len() > 1 && reading.filled() * 4 >= reading.records.len() * self.filled() * 3
            })
        };
        as_list.and_then(Result::ok).filter(is_list).map_or_else(|| fresh(None), Ok)
    }

    fn teach_within(
        &self,
        set: SelectorSet,
        evidence: Evidence,
        page_id: u64,
    ) -> Result<(SelectorSet, Evidence), InputError> {
        let scopes = self.scopes_in(&set)?;
        let (mut set, evidence) = self.teach_fields(set, evidence, page_id)?;
        // A path into JSON is as telling as landmarks are.
        if scopes[0].item.is_none() {
            set.landmarks = self.landmarks(&set, &scopes);
        }
        if evidence.pages() == 1 && set.records.is_none() {
            set.content = self.content(&set);
        }
        set.content.retain(|each| !each.elements(self.page.whole(), 1).is_empty());
        Ok((set, evidence))
    }

    fn scopes_in(&self, set: &SelectorSet) -> Result<Vec<Scope<'p>>, InputError> {
        let scopes = self.match_up(&set.scopes(self.scope));
        scopes.ok_or_else(|| InputError::Example("the records are not where the set looks for them".into()))
    }

    fn teach_fields(
        &self,
        mut set: SelectorSet,
        mut evidence: Evidence,
        page_id: u64,
    ) -> Result<(SelectorSet, Evidence), InputError> {
        let scopes = self.scopes_in(&set)?;
        evidence.begin(page_id, scopes.len());
        let mut fields: Vec<_> = self.schema.fields().iter().enumerate().collect();
        fields.iter().for_each(|(_, field)| _ = set.fields.entry(field.name.clone()).or_default());
        // What is in a nested record says nothing about the booleans of the one round it.
        fields.sort_by_key(|(_, field)| field.has_signals());
        for (index, field) in fields {
            let known = evidence.fields.entry(field.name.clone()).or_default();
            let selectors = if let Some(schema) = &field.nested {
                let earlier = set.fields.get(&field.name).and_then(|it| it.nested.as_deref().cloned());
                self.teach_nested((index, field, schema), &scopes, earlier, known, page_id)?
            } else if field.has_signals() {
                self.teach_boolean((index, field), &scopes, &set, known)
            } else {
                let selectors = self.teach_value((index, field), &scopes, known, page_id)?;
                FieldSelectors { skip_related: set.records.is_none() && !known.is_among_related, ..selectors }
            };
            set.fields.insert(field.name.clone(), selectors);
        }
        Ok((set, evidence))
    }

    fn teach_boolean(
        &self,
        (index, field): (usize, &Field),
        scopes: &[Scope<'p>],
        set: &SelectorSet,
        known: &mut FieldEvidence,
    ) -> FieldSelectors {
        let mut answers = Vec::new();
        for (number, ((&scope, record), given)) in
            scopes.iter().zip(&self.records).zip(&self.given).enumerate()
        {
            let single = self.schema.fields().iter().zip(record).filter(|(field, _)| !field.is_list);
            let texts = single.filter_map(|(_, wanted)| wanted.first()?.value.as_str()).collect();
            known.without |= Lessons::from(given[index].is_null()) << number;
            let lists = set.fields.values().filter_map(|it| it.nested.as_ref()?.records.as_ref());
            let nested = lists.flat_map(|it| it.elements(scope, usize::MAX)).collect();
            answers.push(Answer { scope, nested, value: given[index].as_bool(), texts });
        }
        let signals = known.signals.get_or_insert_default();
        signals.learn(self, field, &answers);
        FieldSelectors { required: known.without == 0, ..signals.choose(field, self.trust) }
    }

    fn teach_value(
        &self,
        (index, field): (usize, &Field),
        scopes: &[Scope<'p>],
        known: &mut FieldEvidence,
        page_id: u64,
    ) -> Result<FieldSelectors, InputError> {
        let lessons: Vec<Lesson<'_>> = scopes
            .iter()
            .zip(&self.records)
            .map(|(&scope, record)| Lesson { scope, wanted: &record[index] })
            .collect();
        if let [only] = &lessons[..]
            && self.trust == Trust::Partial
            && !self.is_nested
        {
            let declared = crate::declared::value(field, self.page);
            known.declared |= Lessons::from(declared.is_some_and(|it| example::is_all_of(&it, only.wanted)));
        }
        known.learn(self, field, &lessons, page_id)?;
        let mut selectors = known.choose(self.trust);
        let later = || selectors.fallbacks.iter().chain(&selectors.unconfirmed);
        let is_related = |selector: &Selector| {
            selector.find(scopes[0]).first().is_some_and(|found| found.node.is_among_related())
        };
        known.is_among_related |= selectors.selectors.iter().take(1).chain(later()).any(is_related);
        for lesson in lessons.iter().filter(|it| field.kind == Kind::Number && !it.wanted.is_empty()) {
            let mut finds = selectors.selectors.iter().chain(later()).map(|it| it.find(lesson.scope));
            let found = finds.find(|found| !found.is_empty()).unwrap_or_default();
            known
                .unseen_formats
                .get_or_insert(NumberFormat::ALL.into())
                .retain(|format| !format.fits(&found));
        }
        selectors.refuse = known.unseen_formats.clone().unwrap_or_default();
        Ok(selectors)
    }
}
