//! Listing, editing and removing sets. These scan the store, and report its errors.

use std::time::SystemTime;

use crawlcache::{Cache, Error, Filter};
use crawlcache_core::{Address, Layer, Record, UrlPattern};

use super::site_sets::{self, METHOD, SetRecord, SiteSets, Standing};
use crate::apply::{Schema, SelectorSet};
use crate::error::ExtractError;

/// A set in a cache.
#[derive(Debug, Clone)]
pub struct StoredSet {
    /// Names it in edits and removals.
    pub id: String,
    /// The host, with its port unless that is the default.
    pub site: String,
    /// The signature of its schema, which is itself a schema.
    pub schema: String,
    /// How many pages it was learned from; `None` once it has been edited.
    pub examples: Option<usize>,
    /// When it was last taught or edited.
    pub changed_at: SystemTime,
    /// The selectors.
    pub set: SelectorSet,
}

impl StoredSet {
    /// As listings show it.
    pub fn to_json(&self) -> serde_json::Value {
        let changed_at = self.changed_at.duration_since(SystemTime::UNIX_EPOCH).unwrap_or_default().as_secs();
        serde_json::json!({
            "id": self.id, "site": self.site, "examples": self.examples, "changed_at": changed_at, "set": self.set,
            "schema": serde_json::from_str::<serde_json::Value>(&self.schema).unwrap_or_default(),
        })
    }
}

/// The sets of one host (see [`UrlPattern::for_host`]), or of all.
pub fn selector_sets(cache: &Cache, host: Option<&UrlPattern>) -> Result<Vec<StoredSet>, Error> {
    let mut sets = Vec::new();
    for record in selector_records(cache, METHOD, host) {
        let record = record?;
        let Some(Ok(site_sets)) = cache.entries().get(&record.key)?.as_ref().map(SiteSets::decode) else {
            continue;
        };
        sets.extend(site_sets.sets.into_iter().map(|SetRecord { id, changed_at, set, evidence, .. }| {
            let (site, schema) = (record.site().to_owned(), record.parts[0].value.clone());
            StoredSet { id, site, schema, examples: evidence.map(|it| it.pages()), changed_at, set }
        }));
    }
    Ok(sets)
}

/// The set with this id.
pub fn selector_set(cache: &Cache, id: &str) -> Result<StoredSet, ExtractError> {
    let found = selector_sets(cache, None)?.into_iter().find(|set| set.id.eq_ignore_ascii_case(id.trim()));
    found.ok_or_else(|| ExtractError::UnknownSet(id.to_owned()))
}

/// Replaces a set's selectors with those in `json`. From then on no example changes it.
pub fn edit_selector_set(cache: &Cache, id: &str, json: &str) -> Result<(), ExtractError> {
    let stored = selector_set(cache, id)?;
    let set = SelectorSet::parse(json, &stored.schema.parse::<Schema>()?)?;
    change_site(cache, &stored, |site_sets, old| {
        site_sets.put_first(SetRecord {
            set,
            evidence: None,
            standing: Standing::Settled,
            changed_at: cache.entries().now(),
            ..old
        });
    })
}

/// Removes a set.
pub fn remove_selector_set(cache: &Cache, id: &str) -> Result<(), ExtractError> {
    change_site(cache, &selector_set(cache, id)?, |_, _| {})
}

/// Removes the sets of one host or of all, and forgets which pages could not be learned.
/// Returns how many sets.
pub fn clear_selector_sets(cache: &Cache, host: Option<&UrlPattern>) -> Result<usize, Error> {
    let count = selector_sets(cache, host)?.len();
    cache.entries().delete(selector_records(cache, METHOD, host).map(|record| Ok(record?.key)))?;
    Ok(count)
}

pub(super) fn selector_records(
    cache: &Cache,
    method: &'static str,
    host: Option<&UrlPattern>,
) -> impl Iterator<Item = Result<Record, Error>> + use<> {
    let records = cache.entries().records(&Filter {
        layer: Layer::Selectors,
        host: host.cloned(),
        ..Filter::default()
    });
    records
        .filter(move |record| record.as_ref().map_or(true, |it| it.method == method && !it.parts.is_empty()))
}

/// Takes a set out of its site's entry, and stores what `change` makes of the rest.
fn change_site(
    cache: &Cache,
    stored: &StoredSet,
    change: impl FnOnce(&mut SiteSets, SetRecord),
) -> Result<(), ExtractError> {
    let address: Address = site_sets::address(METHOD, &stored.site, &[("schema", &stored.schema)]);
    let _turn = cache.entries().lease(address.key);
    let site_sets =
        cache.entries().get(&address.key)?.as_ref().map(SiteSets::decode).transpose().map_err(Error::from)?;
    let mut site_sets = site_sets.unwrap_or_default();
    let index = site_sets.sets.iter().position(|each| each.id == stored.id);
    let old = site_sets.sets.remove(index.ok_or_else(|| ExtractError::UnknownSet(stored.id.clone()))?);
    change(&mut site_sets, old);
    Ok(cache
        .entries()
        .with_store(|store| store.write(&[site_sets.to_change(&address, cache.entries().now())]))?)
}
