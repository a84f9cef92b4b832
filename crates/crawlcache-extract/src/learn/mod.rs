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
mod content;
mod cuts;
mod evidence;
mod example;
mod json_list;
mod labels;
mod landmarks;
mod names;
mod page_texts;
mod paths;
mod propose;
mod records;
mod suspicion;
mod wording;

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use self::candidate::{Lesson, Lessons};
use self::evidence::FieldEvidence;
pub use self::example::{Example, Trust};
use crate::apply::{Kind, NumberFormat, Selector, SelectorSet};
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

    /// Whether the examples disagree on where some field is.
    pub fn is_disputed(&self) -> bool {
        let pages = |some: Lessons| self.pages.iter().filter(|(_, lessons)| lessons & some != 0).count();
        self.fields.values().any(|field| field.is_disputed(pages))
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

impl Example<'_> {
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
            set.read(self.schema, self.page, false).is_ok_and(|reading| {
                reading.records.len() > 1 && reading.filled() * 4 >= reading.records.len() * self.filled() * 3
            })
        };
        as_list.and_then(Result::ok).filter(is_list).map_or_else(|| fresh(None), Ok)
    }

    fn teach_within(
        &self,
        mut set: SelectorSet,
        mut evidence: Evidence,
        page_id: u64,
    ) -> Result<(SelectorSet, Evidence), InputError> {
        let scopes = self.match_up(&set.scopes(self.page));
        let scopes = scopes
            .ok_or_else(|| InputError::Example("the records are not where the set looks for them".into()))?;
        evidence.begin(page_id, scopes.len());
        for (index, field) in self.schema.fields().iter().enumerate() {
            let lessons: Vec<Lesson<'_>> = scopes
                .iter()
                .zip(&self.records)
                .map(|(&scope, record)| Lesson { scope, wanted: &record[index] })
                .collect();
            let known = evidence.fields.entry(field.name.clone()).or_default();
            known.learn(self, field, &lessons, page_id)?;
            let mut selectors = known.choose();
            let is_related = |selector: &Selector| {
                selector.find(scopes[0]).first().is_some_and(|found| found.node.is_among_related())
            };
            known.is_among_related |=
                selectors.selectors.iter().take(1).chain(&selectors.fallbacks).any(is_related);
            selectors.skip_related = set.records.is_none() && !known.is_among_related;
            for lesson in lessons.iter().filter(|it| field.kind == Kind::Number && !it.wanted.is_empty()) {
                let mut finds =
                    selectors.selectors.iter().chain(&selectors.fallbacks).map(|it| it.find(lesson.scope));
                let found = finds.find(|found| !found.is_empty()).unwrap_or_default();
                known
                    .unseen_formats
                    .get_or_insert(NumberFormat::ALL.into())
                    .retain(|format| !format.fits(&found));
            }
            selectors.refuse = known.unseen_formats.clone().unwrap_or_default();
            set.fields.insert(field.name.clone(), selectors);
        }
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
}
