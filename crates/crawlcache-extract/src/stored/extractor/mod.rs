//! Records from pages, by the sets in a cache.

mod from_data;
mod synthesis;

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use crawlcache::Cache;
use crawlcache_core::{Address, Head, Headers, Ttl, challenge_vendor};
use crawlcache_html::Limits;
use serde_json::Value;
use url::Url;

use self::synthesis::Teacher;
use super::set_cache::SetCache;
use super::site_sets::{self, SetRecord, SiteSets, Terms, short_digest, site_of};
use crate::apply::{Page, Reading, Record, Refusal, Schema, UNCLEAR};
use crate::declared;
use crate::error::{ExtractError, InputError};
use crate::learn::{Example, Trust};
use crate::question::Synthesizer;

/// An extractor's settings.
#[derive(Clone)]
pub struct Options {
    /// Gives the records of a page that no set can read. Without one, such a page is refused.
    pub synthesizer: Option<Arc<dyn Synthesizer>>,
    /// The most calls to it that this extractor makes.
    pub budget: u64,
    /// How long after its last change a set is used.
    pub ttl: Ttl,
    /// Which pages are too much to parse.
    pub limits: Limits,
}

impl Default for Options {
    fn default() -> Self {
        Self { synthesizer: None, budget: 100, ttl: Ttl::Forever, limits: Limits::default() }
    }
}

/// What one extractor has done.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, serde::Serialize)]
pub struct Tally {
    /// Pages that it was asked about.
    pub pages: u64,
    /// Records that it returned.
    pub records: u64,
    /// Pages for which it returned none.
    pub refusals: u64,
    /// Optional values that it left out of records because they were unclear.
    pub unclear: u64,
    /// Calls to the synthesizer.
    pub llm_calls: u64,
    /// Pages that it answered without one.
    pub llm_calls_saved: u64,
}

/// Extracts the records of one schema, from any site. Share one between threads.
pub struct Extractor {
    cache: Cache,
    schema: Schema,
    set_cache: SetCache,
    signature: String,
    ttl: Ttl,
    limits: Limits,
    teacher: Option<Teacher>,
    pages: AtomicU64,
    records: AtomicU64,
    refusals: AtomicU64,
    unclear: AtomicU64,
    saved: AtomicU64,
}

impl Extractor {
    /// An extractor that keeps its sets in `cache`.
    pub fn new(cache: &Cache, schema: Schema, options: Options) -> Self {
        let Options { synthesizer, budget, ttl, limits } = options;
        let [pages, records, refusals, unclear, saved] = Default::default();
        let teacher = synthesizer.map(|synthesizer| Teacher::new(synthesizer, budget));
        let (cache, signature, set_cache) = (cache.clone(), schema.signature(), SetCache::default());
        Self {
            cache,
            schema,
            set_cache,
            signature,
            ttl,
            limits,
            teacher,
            pages,
            records,
            refusals,
            unclear,
            saved,
        }
    }

    pub(crate) fn cache(&self) -> &Cache {
        &self.cache
    }

    /// Its schema.
    pub fn schema(&self) -> &Schema {
        &self.schema
    }

    /// Learns from a page and its `records`: one JSON object, or a list of them. Of a long list the
    /// first few are enough. If the example is wrong, nothing is stored.
    ///
    /// An example is applied once: given again, its page may have changed, and show the old price as another.
    pub fn learn(&self, url: &Url, html: &str, records: &Value) -> Result<(), ExtractError> {
        let page = Page::parse(url, html, self.limits)?;
        let (cache, address, digest) = (&self.cache, self.address(url), self.example_digest(url, records));
        let lease = cache.entries().lease(address.key);
        let mut site_sets = self.set_cache.current(cache, &address.key).site_sets.clone();
        if self.taught_by(&site_sets, digest).any(|it| it.set.recognises(&self.schema, &page)) {
            return Ok(());
        }
        let example = Example::new(&self.schema, &page, records, Trust::Full)?;
        if let Some(why) = self.taught_by(&site_sets, digest).next().and_then(|_| example.doubt()) {
            return Err(InputError::Example(format!(
                "the page has changed since this example was given: {why}"
            ))
            .into());
        }
        let reading = site_sets.teach(&address, (&example, Trust::Full), &page, self.terms())?;
        let declared = declared::read(&self.schema, &page);
        let taught = &mut site_sets.sets[0];
        taught.applied.push(digest);
        taught.agrees_with_data &=
            reading.zip(declared.ok()).is_some_and(|(own, declared)| own.agrees_with(&declared));
        self.set_cache.save(cache, &address, site_sets, lease);
        Ok(())
    }

    /// Whether [`Self::learn`] has had this example, so that its page need not be loaded.
    pub fn has_learned(&self, url: &Url, records: &Value) -> bool {
        let loaded = self.set_cache.current(&self.cache, &self.address(url).key);
        self.taught_by(&loaded.site_sets, self.example_digest(url, records)).next().is_some()
    }

    fn taught_by<'s>(&'s self, sets: &'s SiteSets, example: u64) -> impl Iterator<Item = &'s SetRecord> {
        sets.sets.iter().filter(move |it| it.applied.contains(&example) && self.terms().admit(it))
    }

    fn example_digest(&self, url: &Url, records: &Value) -> u64 {
        short_digest(&format!("{} {}", self.cache.stored_url(url), Value::from(crate::apply::items(records))))
    }

    /// The page's records, or the reason why they would be a guess.
    pub fn extract(&self, url: &Url, html: &str) -> Result<Vec<Record>, ExtractError> {
        Ok(self.read(url, html)?.records)
    }

    /// The same, with what else is known about them.
    pub fn read(&self, url: &Url, html: &str) -> Result<Reading, ExtractError> {
        let outcome = self.find(url, html);
        let count = |counter: &AtomicU64, (group, detail), count| {
            counter.fetch_add(count, Ordering::Relaxed);
            self.cache.monitor().count(group, detail, count);
        };
        count(&self.pages, ("extracted", "pages"), 1);
        let (reading, was_asked) =
            outcome.inspect_err(|_| count(&self.refusals, ("extracted", "refusals"), 1))?;
        count(&self.records, ("extracted", "records"), reading.records.len() as u64);
        let unclear = reading.records.iter().filter_map(|record| record.get(UNCLEAR)?.as_object());
        self.unclear.fetch_add(unclear.map(|fields| fields.len() as u64).sum(), Ordering::Relaxed);
        count(&self.saved, ("saved", "llm-calls"), u64::from(!was_asked));
        Ok(reading)
    }

    /// Whether a page is of a kind that has records, so that a refusal is a loss.
    pub(crate) fn knows_kind_of(&self, url: &Url, html: &str) -> bool {
        let Ok(page) = Page::parse(url, html, self.limits) else { return true };
        let loaded = self.set_cache.recent(&self.cache, &self.address(url).key);
        let is_own = |it: &SetRecord| {
            !matches!(
                it.set.read(&self.schema, &page, false),
                Err(Refusal::OtherTemplate | Refusal::NoRecords)
            )
        };
        loaded.site_sets.sets.iter().any(is_own)
            || !matches!(declared::read(&self.schema, &page), Err(declared::Undeclared::NoData))
    }

    /// What it has done so far.
    pub fn tally(&self) -> Tally {
        let [pages, records, refusals, unclear, llm_calls_saved] =
            [&self.pages, &self.records, &self.refusals, &self.unclear, &self.saved]
                .map(|counter| counter.load(Ordering::Relaxed));
        Tally {
            pages,
            records,
            refusals,
            unclear,
            llm_calls: self.teacher.as_ref().map_or(0, Teacher::calls),
            llm_calls_saved,
        }
    }

    fn terms(&self) -> Terms<'_> {
        Terms { schema: &self.schema, ttl: self.ttl, now: self.cache.entries().now() }
    }

    fn address(&self, url: &Url) -> Address {
        site_sets::address(site_sets::METHOD, site_of(url), &[("schema", &self.signature)])
    }

    /// The records, and whether the synthesizer was asked about this page.
    fn find(&self, url: &Url, html: &str) -> Result<(Reading, bool), ExtractError> {
        let page = Page::parse(url, html, self.limits)?;
        if let Some(vendor) = challenge_vendor(&Head::new(200, Headers::default()), html.as_bytes()) {
            return Err(ExtractError::NoSelectors(format!("it is a bot challenge (vendor: {vendor})")));
        }
        let (cache, address) = (&self.cache, self.address(url));
        let mut loaded = self.set_cache.recent(cache, &address.key);
        loop {
            let read = loaded.site_sets.read(&page, self.terms(), self.teacher.is_some());
            let teacher = self.teacher.as_ref().filter(|teacher| match &read {
                Ok((reading, record)) => teacher.should_check(reading, record, &loaded, &page),
                Err(_) => true,
            });
            let read = match self.teacher {
                Some(_) => read.map(|(reading, _)| reading),
                None => self.with_data(&page, &loaded.site_sets, read),
            };
            let read = read.map(|reading| (reading, false)).map_err(|why| why.to_string());
            let obstacle = teacher.and_then(|teacher| teacher.obstacle(cache, &loaded.site_sets, &page));
            let teacher = teacher.filter(|_| obstacle.is_none());
            let lease = teacher.map(|_| cache.entries().lease(address.key));
            if read.is_err() || lease.is_some() {
                // Someone else may just have learned this template.
                let current = self.set_cache.current(cache, &address.key);
                if !Arc::ptr_eq(&current, &loaded) {
                    loaded = current;
                    continue;
                }
            }
            let Some((teacher, lease)) = teacher.zip(lease) else {
                return read.map_err(|why| {
                    ExtractError::NoSelectors(
                        obstacle.into_iter().fold(why, |why, it| format!("{why}, and {it}")),
                    )
                });
            };
            return match (teacher.ask(self, &page, html, &loaded.site_sets, lease), read) {
                (Ok(Some(reading)), _) => Ok((reading, true)),
                (Ok(None), _) => {
                    Err(ExtractError::NoSelectors("the LLM and the site's set read it differently".into()))
                }
                // A check that failed says nothing against the set.
                (Err(_), Ok((reading, _))) => Ok((reading, true)),
                (Err(error), Err(_)) => Err(error),
            };
        }
    }
}

#[cfg(test)]
mod tests {
    use std::sync::Mutex;

    use crawlcache::Settings;
    use serde_json::json;

    use super::site_sets::{MOST_SETS, SetRecord, SiteSets};
    use super::*;

    #[test]
    fn past_the_limit_the_oldest_learned_set_is_dropped_with_a_warning() {
        let warnings = Arc::new(Mutex::new(String::new()));
        let heard = Arc::clone(&warnings);
        let on_warning = Arc::new(move |warning: &str| heard.lock().unwrap().push_str(warning));
        let cache =
            Cache::open(&"memory:".parse().unwrap(), Settings { on_warning, ..Settings::default() }).unwrap();
        let extractor = Extractor::new(&cache, r#"{"price": "number"}"#.parse().unwrap(), Options::default());
        let url: Url = "https://shop.example/".parse().unwrap();
        let (cache, address) = (&cache, extractor.address(&url));
        let sets = || extractor.set_cache.current(cache, &address.key).site_sets.sets.clone();

        // Copies, since learning as many layouts is slow. The oldest is edited.
        extractor.learn(&url, "<div id=item><p class=price>$5", &json!({ "price": 5 })).unwrap();
        let first = sets().remove(0);
        let mut full = SiteSets::default();
        full.sets.extend((1..=MOST_SETS).map(|id| SetRecord { id: id.to_string(), ..first.clone() }));
        full.sets[MOST_SETS - 1].evidence = None;
        extractor.set_cache.save(cache, &address, full, cache.entries().lease(address.key));
        assert_eq!(*warnings.lock().unwrap(), "");

        let other = |price| format!("<main><section><dl><dt>Cost<dd>{price} €");
        extractor.learn(&url, &other(6), &json!({ "price": 6 })).unwrap();
        assert_eq!(json!(extractor.extract(&url, &other(7)).unwrap()), json!([{ "price": 7.0 }]));
        let ids: Vec<_> = sets().into_iter().map(|each| each.id).collect();
        assert_eq!(ids[MOST_SETS - 2..], ["254", "256"]);
        assert!(warnings.lock().unwrap().contains("the oldest, 255, is dropped"));
    }
}
