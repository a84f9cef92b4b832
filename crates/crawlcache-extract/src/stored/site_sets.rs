//! One entry: all the sets of one site for one schema, so that any store finds them in one read.

use std::sync::Arc;
use std::time::{Duration, SystemTime};

use crawlcache::store::Change;
use crawlcache_core::{Address, Damage, Digest, Entry, Head, Headers, KeyPart, Layer, Ttl};
use serde::{Deserialize, Serialize};
use url::{Position, Url};

use crate::apply::{Doubt, Page, Reading, Refusal, Schema, SelectorSet};
use crate::error::InputError;
use crate::learn::{Confidence, Evidence, Example, Trust};

pub(super) const METHOD: &str = "EXTRACT";
pub(super) const MOST_SETS: usize = 256;
const MOST_TEMPLATES: usize = 32;
const MOST_FAILURES: usize = 200;
/// How long a failure keeps a page from the synthesizer.
pub(super) const FAILURE_MEMORY: Duration = Duration::from_secs(86_400);

/// The host, with its port unless that is the default.
pub(super) fn site_of(url: &Url) -> &str {
    Some(&url[Position::BeforeHost..Position::AfterPort])
        .filter(|site| !site.is_empty())
        .unwrap_or("local-files")
}

/// A site's entries have an `http` URL whatever its pages have, so that clearing a host finds them.
pub(super) fn address(method: &str, site: &str, parts: &[(&str, &str)]) -> Address {
    let parts = parts.iter().map(|&(name, value)| KeyPart { name: name.into(), value: value.into() });
    // Labels from a page behind a login must not get into a dictionary.
    Address { private: true, ..Address::new(method, format!("http://{site}/"), parts.collect()) }
}

pub(crate) fn put(address: &Address, content: &impl Serialize, now: SystemTime) -> Change {
    let body = serde_json::to_vec(content).expect("sets hold plain data");
    let head = Head::new(200, Headers::from_iter([("Content-Type", "application/json")]));
    Change::Put(Arc::new(Entry::new(Layer::Selectors, address, head, body.into(), now)))
}

pub(super) fn short_digest(content: &str) -> u64 {
    Digest::of(content.as_bytes()).halves().0 as u64
}

/// Digests of a page and of its template, which reveal nothing of its text.
#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
pub(super) struct Fingerprint {
    pub(super) page: u64,
    pub(super) template: u64,
}

impl Fingerprint {
    pub(super) fn of(page: &Page<'_>) -> Self {
        let (document, path) = (page.document(), page.url().path());
        Self {
            page: short_digest(&format!("{path} {}", document.root().text())),
            template: document.template_fingerprint(),
        }
    }
}

#[derive(Clone, Default, Serialize, Deserialize)]
pub(super) struct SiteSets {
    /// The one that changed last comes first.
    pub(super) sets: Vec<SetRecord>,
    pub(super) failures: Vec<Failure>,
}

/// A selector set, with what it was learned from.
#[derive(Clone, Serialize, Deserialize)]
pub(super) struct SetRecord {
    pub(super) id: String,
    /// The fingerprints of its examples.
    pub(super) templates: Vec<u64>,
    pub(super) changed_at: SystemTime,
    pub(super) set: SelectorSet,
    /// None once the user has edited it, after which examples leave it alone.
    pub(super) evidence: Option<Evidence>,
    #[serde(default)]
    pub(super) standing: Standing,
    /// A digest of each example that the user gave it, so that none is applied twice.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub(super) applied: Vec<u64>,
    /// On each of those pages, the page's own data gave the same record.
    #[serde(default)]
    pub(super) agrees_with_data: bool,
}

impl SetRecord {
    pub(super) fn has_example(&self, page: &Page<'_>) -> bool {
        self.evidence.as_ref().is_some_and(|evidence| evidence.has_page(Fingerprint::of(page).page))
    }
}

/// Why no set gives a page's records.
#[derive(Debug, thiserror::Error)]
pub(super) enum Unread {
    #[error(transparent)]
    Refused(Refusal),
    #[error("two of the site's sets read it differently")]
    Conflict,
    #[error("nothing has been learned for this site and schema")]
    NothingLearned,
    #[error("the site's sets have expired")]
    Expired,
}

/// How far a set's examples can be believed.
#[derive(Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
pub(super) enum Standing {
    #[default]
    Settled,
    /// One more answer of a model is wanted, but it is used if none can be had.
    Unconfirmed,
    /// Only one answer of a model says where some field is. It reads that page alone.
    Unproven,
    /// Taught by the data of some pages, for those that have none.
    Declared,
    /// A model's answers put some field in different places.
    Disputed,
}

/// A call that was paid for and taught nothing.
#[derive(Clone, Serialize, Deserialize)]
pub(super) struct Failure {
    #[serde(rename = "marks")]
    pub(super) fingerprint: Fingerprint,
    pub(super) synthesizer: u64,
    pub(super) at: SystemTime,
}

/// The schema that sets are read with, and the TTL and time by which they expire.
#[derive(Clone, Copy)]
pub(super) struct Terms<'a> {
    pub(super) schema: &'a Schema,
    pub(super) ttl: Ttl,
    pub(super) now: SystemTime,
}

impl Terms<'_> {
    pub(super) fn admit(&self, record: &SetRecord) -> bool {
        self.ttl.lasts(record.changed_at, self.now)
    }
}

impl SiteSets {
    pub(super) fn decode(entry: &Entry) -> Result<Self, Damage> {
        serde_json::from_slice(&entry.body).map_err(|_| Damage::Malformed)
    }

    pub(super) fn to_change(&self, address: &Address, now: SystemTime) -> Change {
        if self.sets.is_empty() && self.failures.is_empty() {
            Change::Delete(address.key)
        } else {
            put(address, self, now)
        }
    }

    /// The page's records, and the set that found them. An error says why there are none.
    pub(super) fn read(
        &self,
        page: &Page<'_>,
        terms: Terms<'_>,
        careful: bool,
    ) -> Result<(Reading, &SetRecord), Unread> {
        let mut sets: Vec<&SetRecord> = self.sets.iter().filter(|each| terms.admit(each)).collect();
        let template = (sets.len() > 1).then(|| page.document().template_fingerprint());
        let is_of_template =
            |each: &SetRecord| template.is_none_or(|template| each.templates.contains(&template));
        sets.sort_by_key(|each| !is_of_template(each));
        let (mut readings, mut refusal) = (Vec::new(), None);
        for each in sets {
            let is_disputed = each.standing == Standing::Disputed;
            match each.set.read(terms.schema, page, careful || is_disputed) {
                Ok(reading) if is_disputed && reading.doubt == Some(Doubt::Dissent) => {
                    refusal = Some(Refusal::Disputed)
                }
                Ok(_) if each.standing == Standing::Unproven && !each.has_example(page) => {
                    refusal = Some(Refusal::Unproven)
                }
                Ok(reading) if is_of_template(each) && reading.doubt.is_none() => {
                    readings.push((reading, each));
                    break;
                }
                Ok(reading) => readings.push((reading, each)),
                Err(why) => {
                    refusal = refusal.filter(|earlier| *earlier != Refusal::OtherTemplate).or(Some(why))
                }
            }
        }
        readings.sort_by_key(|(reading, _)| std::cmp::Reverse(reading.filled()));
        if readings.iter().skip(1).any(|(other, _)| !readings[0].0.includes(other)) {
            let own = readings.into_iter().find(|(_, each)| is_of_template(each));
            return own.ok_or(Unread::Conflict);
        }
        readings.into_iter().next().ok_or(match refusal {
            Some(refusal) => Unread::Refused(refusal),
            None if self.sets.is_empty() => Unread::NothingLearned,
            None => Unread::Expired,
        })
    }

    /// Teaches an example to the set of its template, or to a new one. Returns what that set reads
    /// on the page, or `None` if a model's example was outvoted by earlier ones.
    pub(super) fn teach(
        &mut self,
        address: &Address,
        (example, trust): (&Example<'_>, Trust),
        page: &Page<'_>,
        terms: Terms<'_>,
    ) -> Result<Option<Reading>, InputError> {
        let fingerprint = Fingerprint::of(page);
        self.sets.retain(|each| terms.admit(each) || each.evidence.is_none());
        self.sets.retain(|each| each.standing != Standing::Declared || trust == Trust::Declared);
        let check = |set: &SelectorSet| {
            set.read_example(terms.schema, page).ok().filter(|it| example.is_borne_out_by(it))
        };
        let mut familiar: Vec<_> =
            self.sets.iter().filter(|each| each.set.recognises(terms.schema, page)).collect();
        familiar.sort_by_key(|each| !each.templates.contains(&fingerprint.template));
        let extend = |earlier: &SetRecord| {
            let (set, evidence) =
                example.teach(Some((&earlier.set, earlier.evidence.as_ref()?)), fingerprint.page).ok()?;
            let is_same_kind = trust == Trust::Partial && set.read_example(terms.schema, page).is_ok();
            (is_same_kind || check(&set).is_some())
                .then(|| (earlier.id.clone(), earlier.templates.clone(), set, evidence))
        };
        let (id, mut templates, set, evidence) = match familiar.into_iter().find_map(extend) {
            Some(extended) => extended,
            None => {
                let (set, evidence) = example.teach(None, fingerprint.page)?;
                let fault = match set.read_example(terms.schema, page) {
                    Err(refusal @ Refusal::Unclear(..)) => {
                        Some(format!("no selectors read the whole page: {refusal}"))
                    }
                    ref read if !read.as_ref().is_ok_and(|it| example.is_borne_out_by(it)) => {
                        Some("no selectors give these records back".into())
                    }
                    _ => None,
                };
                fault.map_or(Ok(()), |fault| Err(InputError::Example(fault)))?;
                let seed = format!(
                    "{} {} {} {}",
                    address.key,
                    fingerprint.page,
                    fingerprint.template,
                    self.sets.len()
                );
                let id = short_digest(&seed) as u32;
                (format!("{id:08x}"), Vec::new(), set, evidence)
            }
        };
        let reading = check(&set);
        templates.retain(|template| *template != fingerprint.template);
        templates.insert(0, fingerprint.template);
        templates.truncate(MOST_TEMPLATES);
        let earlier = self.sets.iter().find(|each| each.id == id);
        let (applied, agrees_with_data) =
            earlier.map_or((Vec::new(), true), |it| (it.applied.clone(), it.agrees_with_data));
        let standing = match trust {
            Trust::Full => Standing::Settled,
            Trust::Declared => Standing::Declared,
            Trust::Partial => match evidence.confidence(terms.schema, &set) {
                Confidence::Disputed => Standing::Disputed,
                Confidence::Confirmed => Standing::Settled,
                _ if !applied.is_empty() => Standing::Settled,
                Confidence::Unproven => Standing::Unproven,
                Confidence::Likely => Standing::Unconfirmed,
            },
        };
        let is_contested =
            || set.read(terms.schema, page, true).is_ok_and(|it| it.doubt == Some(Doubt::Dissent));
        let reading = reading.filter(|_| standing != Standing::Disputed || !is_contested());
        let is_readable = reading.is_some() && set.read(terms.schema, page, false).is_ok();
        self.put_first(SetRecord {
            id,
            templates,
            changed_at: terms.now,
            set,
            evidence: Some(evidence),
            standing,
            applied,
            agrees_with_data,
        });
        if is_readable {
            // The template can be learned after all; only its bad pages are still to be avoided.
            self.failures
                .iter_mut()
                .filter(|it| it.fingerprint.template == fingerprint.template)
                .for_each(|it| it.fingerprint.template = 0);
        }
        Ok(reading)
    }

    pub(super) fn put_first(&mut self, record: SetRecord) {
        self.sets.retain(|each| each.id != record.id);
        self.sets.insert(0, record);
    }

    /// Past the limit, removes the set that changed longest ago, but never the newest or an edited one.
    pub(super) fn make_room(&mut self) -> Option<SetRecord> {
        let oldest = self.sets.iter().rposition(|each| each.evidence.is_some())?;
        (self.sets.len() > MOST_SETS && oldest > 0).then(|| self.sets.remove(oldest))
    }

    pub(super) fn note(&mut self, failure: Failure) {
        self.failures.retain(|each| each.at + FAILURE_MEMORY > failure.at);
        self.failures.insert(0, failure);
        self.failures.truncate(MOST_FAILURES);
    }
}
