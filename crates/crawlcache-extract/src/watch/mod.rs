//! The records that are new, changed and gone from one crawl of a site to the next.
//!
//! Each crawl's records are stored, so that a page that cannot be read keeps its last ones, and its change
//! is reported once it can be.

mod compare;

use std::collections::{BTreeSet, HashMap, HashSet};
use std::time::SystemTime;

use crawlcache::store::Change;
use crawlcache::{Error, Invalid};
use crawlcache_core::units::show_time;
use crawlcache_core::{Address, Damage};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use url::Url;

pub use self::compare::FieldChange;
use self::compare::{default_key, differences, key_of, mark_unknown, pair, without_marks};
use crate::apply::UNCLEAR;
use crate::error::ExtractError;
use crate::stored::{Extractor, put};

crawlcache_core::named_enum! {
    /// What happened to a record.
    pub enum ChangeKind {
        /// The crawl before did not have it.
        New = "new",
        /// Some value differs.
        Changed = "changed",
        /// Its page is gone, or no list has it any more.
        Gone = "gone",
        /// Some optional value could not be read. It keeps its last one.
        Unclear = "unclear",
        /// Its page could not be fetched or read. It keeps its last records.
        Failed = "failed",
    }
}

/// One record that is not as it was, or a page of which that is not known.
#[derive(Debug, Clone, PartialEq)]
pub struct RecordChange {
    /// What happened.
    pub kind: ChangeKind,
    /// Its page.
    pub url: String,
    /// The values that tell it from others in a list.
    pub key: String,
    /// As it is, or last was; null for a failure.
    pub record: Value,
    /// What changed in it.
    pub fields: Vec<FieldChange>,
    /// The cause of a failure, or what else there is to know. May be empty.
    pub detail: String,
}

impl RecordChange {
    /// As the command prints it.
    pub fn to_json(&self) -> Value {
        let Self { kind, url, key, record, fields, detail } = self;
        json!({ "change": kind.name(), "url": url, "key": key, "record": record, "fields": fields, "detail": detail })
    }
}

/// How the records of a crawl differ from those before it.
#[derive(Debug, Clone)]
pub struct RecordChanges {
    /// When the earlier crawl began; `None` if there is none.
    pub since: Option<SystemTime>,
    /// By kind, then by URL.
    pub records: Vec<RecordChange>,
    /// How many records are as they were.
    pub unchanged: u64,
    /// How many are on pages that the crawl did not get to.
    pub unchecked: u64,
}

impl RecordChanges {
    /// As one document.
    pub fn to_json(&self) -> Value {
        let records: Value = self.records.iter().map(RecordChange::to_json).collect();
        json!({ "since": self.since.map(show_time), "records": records, "unchanged": self.unchanged, "unchecked": self.unchecked })
    }
}

/// What a crawl got for a page that is not gone.
pub enum Visited {
    /// Its HTML.
    Page(String),
    /// No answer, for this reason.
    Failed(String),
    /// It did not ask.
    Skipped,
}

/// One crawl's pages, each with its URL and a name that is the same in every crawl.
pub struct Pages<'a> {
    /// When it began.
    pub started_at: SystemTime,
    /// They are loaded one at a time.
    pub visits: Box<dyn Iterator<Item = Result<(String, Url, Visited), Error>> + 'a>,
}

#[derive(Clone, Serialize, Deserialize)]
struct Item {
    page: String,
    url: String,
    is_listed: bool,
    record: Value,
}

/// The records that were known after one crawl.
#[derive(Clone, Serialize, Deserialize)]
struct Known {
    crawled_at: SystemTime,
    items: Vec<Item>,
    /// The pages that could not be read.
    unread: BTreeSet<String>,
}

/// What a watch stores. The earlier one lets a crawl be compared again.
#[derive(Serialize, Deserialize)]
struct Stored {
    earlier: Option<Known>,
    later: Known,
}

/// Compares the records of one series of crawls.
pub struct Watch<'e> {
    extractor: &'e Extractor,
    key: Vec<String>,
    /// The user named the key, so it also tells the records of different pages apart.
    has_own_key: bool,
}

impl<'e> Watch<'e> {
    /// `key` names the fields that tell one record from another. Without any, a page with one record is known
    /// by its URL, and a record of a list by its id, link or name.
    pub fn new(extractor: &'e Extractor, key: &[String]) -> Result<Self, Invalid> {
        extractor.schema().check_names(key.iter()).map_err(|why| Invalid::new("key", &key.join(","), why))?;
        let has_own_key = !key.is_empty();
        Ok(Self {
            extractor,
            key: if has_own_key { key.to_vec() } else { default_key(extractor.schema()) },
            has_own_key,
        })
    }

    /// Compares `later` with the records that are stored for `series`, or else with those of `earlier`.
    pub fn compare(
        &self,
        series: &Address,
        later: Pages<'_>,
        earlier: Option<Pages<'_>>,
    ) -> Result<RecordChanges, Error> {
        let entries = self.extractor.cache().entries();
        let address =
            Address { private: true, ..series.with_part("records", self.extractor.schema().signature()) };
        let _turn = entries.lease(address.key);
        let decode = |entry: crawlcache::Entry| {
            serde_json::from_slice::<Stored>(&entry.body).map_err(|_| Damage::Malformed)
        };
        let before = match entries.get(&address.key)?.map(decode).transpose()? {
            Some(stored) if stored.later.crawled_at == later.started_at => stored.earlier,
            Some(stored) => Some(stored.later),
            None => earlier.map(|pages| self.read(pages, None).map(|(known, _)| known)).transpose()?,
        };
        let (mut after, mut reports) = self.read(later, before.as_ref())?;
        let mut changes = RecordChanges {
            since: before.as_ref().map(|it| it.crawled_at),
            records: Vec::new(),
            unchanged: 0,
            unchecked: 0,
        };
        match &before {
            Some(before) => self.note_changes(before, &mut after, &reports, &mut changes),
            None => changes.unchanged = after.items.len() as u64,
        }
        // A mistyped URL or schema must not pass for a site that never changes.
        if after.items.is_empty() && reports.is_empty() && changes.records.is_empty() {
            reports.push(failure(
                series.url.clone(),
                "no page has a record; give --examples of a page and its values".into(),
            ));
        }
        changes.records.append(&mut reports);
        changes.records.sort_by(|one, other| (one.kind, &one.url).cmp(&(other.kind, &other.url)));
        if entries.is_writable() {
            let change = put(&address, &Stored { earlier: before, later: after }, entries.now());
            // Deleted first, or a folder would keep the replaced entry as history.
            entries.with_store(|store| store.write(&[Change::Delete(address.key), change.clone()]))?;
        }
        Ok(changes)
    }

    /// A crawl's records, and what failed or is unclear.
    fn read(&self, pages: Pages<'_>, before: Option<&Known>) -> Result<(Known, Vec<RecordChange>), Error> {
        let had_records: HashSet<&str> = before.iter().flat_map(|it| &it.items).map(|it| &*it.page).collect();
        let mut known = Known { crawled_at: pages.started_at, items: Vec::new(), unread: BTreeSet::new() };
        let mut reports = Vec::new();
        for visit in pages.visits {
            let (page, url, visited) = visit?;
            let why = match visited {
                Visited::Skipped => None,
                Visited::Failed(why) => Some(why),
                Visited::Page(html) => match self.extractor.read(&url, &html) {
                    Ok(reading) => {
                        for mut record in reading.records {
                            let notes = record.shift_remove(UNCLEAR).unwrap_or_default();
                            let mut record = Value::from_iter(record);
                            mark_unknown(self.extractor.schema(), &mut record, "", &notes);
                            let item = Item {
                                page: page.clone(),
                                url: url.to_string(),
                                is_listed: reading.is_list,
                                record,
                            };
                            let note = |(field, why): (&String, &Value)| {
                                format!("{field}: {}", why.as_str().unwrap_or_default())
                            };
                            let detail = notes
                                .as_object()
                                .map(|notes| notes.iter().map(note).collect::<Vec<_>>().join("; "));
                            reports.extend(detail.map(|detail| RecordChange {
                                detail,
                                ..self.report(ChangeKind::Unclear, &item)
                            }));
                            known.items.push(item);
                        }
                        continue;
                    }
                    // Most pages of a site are of other kinds.
                    Err(ExtractError::NoSelectors(_))
                        if !had_records.contains(&*page) && !self.extractor.knows_kind_of(&url, &html) =>
                    {
                        continue;
                    }
                    Err(error) => Some(error.to_string()),
                },
            };
            reports.extend(why.map(|why| failure(url.into(), why)));
            known.unread.insert(page);
        }
        Ok((known, reports))
    }

    fn note_changes(
        &self,
        before: &Known,
        after: &mut Known,
        reports: &[RecordChange],
        changes: &mut RecordChanges,
    ) {
        let own_key = |item: &Item| {
            Some(key_of(&item.record, &self.key))
                .filter(|key| !key.is_empty() && (item.is_listed || self.has_own_key))
        };
        let on_page = |item: &Item| Some(format!("{} {}", item.page, own_key(item).unwrap_or_default()));
        let anywhere = |item: &Item| Some(format!("{} {}", item.is_listed, own_key(item)?));
        let pairs = pair(
            &before.items,
            &after.items,
            &[&|it| Some(format!("{} {}", it.page, it.record)), &on_page, &anywhere],
        );
        // A record that several lists have is neither new nor gone while another has it.
        let pages_by_key = |items: &[Item]| {
            let mut pages = HashMap::<String, HashSet<String>>::new();
            items
                .iter()
                .filter_map(|it| Some((anywhere(it)?, it)))
                .for_each(|(key, it)| _ = pages.entry(key).or_default().insert(it.page.clone()));
            move |item: &Item| {
                anywhere(item)
                    .and_then(|key| pages.get(&key))
                    .is_some_and(|pages| !pages.contains(&item.page))
            }
        };
        let (was_elsewhere, is_elsewhere) = (pages_by_key(&before.items), pages_by_key(&after.items));
        for (item, old) in after.items.iter_mut().zip(&pairs) {
            let mut report = self.report(ChangeKind::Changed, item);
            match old {
                Some(old) => differences(
                    self.extractor.schema(),
                    &before.items[*old].record,
                    &mut item.record,
                    "",
                    &mut report.fields,
                ),
                None if was_elsewhere(item) => {}
                None => {
                    report.kind = ChangeKind::New;
                    report.detail.extend(
                        before.unread.contains(&item.page).then_some("its page could not be read before"),
                    );
                }
            }
            match report.kind == ChangeKind::Changed && report.fields.is_empty() {
                true => changes.unchanged += 1,
                false => changes.records.push(report),
            }
        }
        let paired: HashSet<usize> = pairs.into_iter().flatten().collect();
        let failed: HashSet<&str> = reports.iter().map(|it| &*it.url).collect();
        // A record that no list has may have moved to a page of one that could not be read.
        let has_unread_list = before.items.iter().any(|it| it.is_listed && after.unread.contains(&it.page));
        for (_, item) in
            before.items.iter().enumerate().filter(|(at, it)| !paired.contains(at) && !is_elsewhere(it))
        {
            if after.unread.contains(&item.page) || (item.is_listed && has_unread_list) {
                changes.unchecked += u64::from(!failed.contains(&*item.url));
                after.items.push(item.clone());
            } else {
                changes.records.push(self.report(ChangeKind::Gone, item));
            }
        }
    }

    fn report(&self, kind: ChangeKind, item: &Item) -> RecordChange {
        let (key, record) = (key_of(&item.record, &self.key), without_marks(&item.record));
        RecordChange { kind, url: item.url.clone(), key, record, fields: Vec::new(), detail: String::new() }
    }
}

fn failure(url: String, detail: String) -> RecordChange {
    RecordChange {
        kind: ChangeKind::Failed,
        url,
        key: String::new(),
        record: Value::Null,
        fields: Vec::new(),
        detail,
    }
}
