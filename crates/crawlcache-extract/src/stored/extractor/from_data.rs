//! When a page's own data gives its records, and when it teaches selectors for the pages that have none.

use serde_json::json;

use super::Extractor;
use super::synthesis::STRIKES;
use crate::apply::{Page, Reading, Refusal, UNCLEAR, note_unclear};
use crate::declared::{self, Undeclared};
use crate::learn::{Example, Trust};
use crate::stored::site_sets::{FAILURE_MEMORY, Failure, Fingerprint, SetRecord, SiteSets, Standing, Unread};

/// A set learns from this many pages whatever it reads on them, and from this many in all.
const FIRST_PAGES: usize = 3;
const MOST_PAGES: usize = 10;
/// Stands for the page's data among synthesizers that failed.
const DATA: u64 = 0;

impl Extractor {
    /// The page's records, by what the site's `sets` made of it and by its data.
    pub(super) fn with_data(
        &self,
        page: &Page<'_>,
        sets: &SiteSets,
        read: Result<(Reading, &SetRecord), Unread>,
    ) -> Result<Reading, Unread> {
        let mut taught = sets.sets.iter().filter(|it| it.standing != Standing::Declared).peekable();
        if taught.peek().is_some() {
            // Examples say what a field means, such as a price before tax. So data only stands in after a
            // redesign, and only if it agreed with them.
            let may_stand_in =
                taught.all(|it| it.agrees_with_data && it.set.records.is_none() && self.terms().admit(it));
            return read.map(|(reading, _)| reading).or_else(|why| {
                let is_lost = matches!(
                    why,
                    Unread::Refused(Refusal::OtherTemplate | Refusal::NoRecords | Refusal::Missing(_))
                );
                let declared = (may_stand_in && is_lost).then(|| declared::read(&self.schema, page).ok());
                declared.flatten().filter(|it| !it.is_list).ok_or(why)
            });
        }
        match (declared::read(&self.schema, page), read) {
            (Ok(declared), read) => {
                if self.would_teach(&declared, page, sets, read.as_ref().ok().map(|(reading, _)| reading)) {
                    self.teach_from_data(&declared, page);
                }
                Ok(declared)
            }
            (Err(_), Ok((mut reading, record))) => {
                for (name, _) in record.set.fields.iter().filter(|(_, field)| field.is_empty()) {
                    reading
                        .records
                        .iter_mut()
                        .for_each(|it| note_unclear(it, name, "no page has shown where it is"));
                }
                Ok(reading)
            }
            (Err(Undeclared::Refused(refusal)), Err(_)) => Err(Unread::Refused(refusal)),
            (Err(Undeclared::NoData), Err(why)) => Err(why),
        }
    }

    fn would_teach(
        &self,
        declared: &Reading,
        page: &Page<'_>,
        sets: &SiteSets,
        read: Option<&Reading>,
    ) -> bool {
        let familiar =
            sets.sets.iter().find(|it| self.terms().admit(it) && it.set.recognises(&self.schema, page));
        let is_needed = familiar.and_then(|it| it.evidence.as_ref()).is_none_or(|evidence| {
            let mut booleans =
                declared.records.iter().flatten().filter_map(|(name, it)| Some((name, it.as_bool()?)));
            evidence.pages() < FIRST_PAGES
                || (read.is_none_or(|read| !read.includes(declared))
                    && (evidence.pages() < MOST_PAGES
                        || booleans.any(|(name, value)| !evidence.has_seen(name, value))))
        });
        is_needed && {
            let own = Fingerprint::of(page);
            let failures = || {
                sets.failures
                    .iter()
                    .filter(|it| it.synthesizer == DATA && it.at + FAILURE_MEMORY > self.terms().now)
            };
            !familiar.is_some_and(|it| it.has_example(page))
                && failures().all(|it| it.fingerprint.page != own.page)
                && failures().filter(|it| it.fingerprint.template == own.template).count() < STRIKES
        }
    }

    fn teach_from_data(&self, declared: &Reading, page: &Page<'_>) {
        let mut records = declared.records.clone();
        records.iter_mut().for_each(|record| _ = record.shift_remove(UNCLEAR));
        let (cache, address) = (&self.cache, self.address(page.url()));
        let lease = cache.entries().lease(address.key);
        let mut sets = self.set_cache.current(cache, &address.key).site_sets.clone();
        if sets.sets.iter().any(|it| it.standing != Standing::Declared) {
            return;
        }
        let taught = Example::new(&self.schema, page, &json!(records), Trust::Declared)
            .and_then(|example| sets.teach(&address, (&example, Trust::Declared), page, self.terms()));
        if taught.is_err() {
            sets.note(Failure {
                fingerprint: Fingerprint::of(page),
                synthesizer: DATA,
                at: self.terms().now,
            });
        }
        self.set_cache.save(cache, &address, sets, lease);
    }
}
