//! Listing, editing and removing sets. These scan the store, and report its errors.

use std::time::SystemTime;

use crawlcache_core::{Address, Layer, Record, UrlPattern};
use crawlcache_html::extract::{Schema, SelectorSet};

use super::ExtractError;
use super::shelf::{self, METHOD, Shelf, Shelved, Standing};
use super::shelves::take_turn;
use crate::{Cache, Error, Filter};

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

impl Cache {
    /// The sets of one host (see [`UrlPattern::for_host`]), or of all.
    pub fn selector_sets(&self, host: Option<&UrlPattern>) -> Result<Vec<StoredSet>, Error> {
        let mut sets = Vec::new();
        for record in self.selector_records(METHOD, host) {
            let record = record?;
            let Some(Ok(shelf)) = self.entry(&record.key)?.as_ref().map(Shelf::decode) else { continue };
            sets.extend(shelf.sets.into_iter().map(|Shelved { id, changed_at, set, evidence, .. }| {
                let (site, schema) = (record.site().to_owned(), record.parts[0].value.clone());
                StoredSet { id, site, schema, examples: evidence.map(|it| it.pages()), changed_at, set }
            }));
        }
        Ok(sets)
    }

    /// The set with this id.
    pub fn selector_set(&self, id: &str) -> Result<StoredSet, ExtractError> {
        let found = self.selector_sets(None)?.into_iter().find(|set| set.id.eq_ignore_ascii_case(id.trim()));
        found.ok_or_else(|| ExtractError::UnknownSet(id.to_owned()))
    }

    /// Replaces a set's selectors with those in `json`. From then on no example changes it.
    pub fn edit_selector_set(&self, id: &str, json: &str) -> Result<(), ExtractError> {
        let stored = self.selector_set(id)?;
        let set = SelectorSet::parse(json, &stored.schema.parse::<Schema>()?)?;
        self.change_shelf(&stored, |shelf, old| {
            shelf.put_first(Shelved {
                set,
                evidence: None,
                standing: Standing::Settled,
                changed_at: self.engine.now(),
                ..old
            });
        })
    }

    /// Removes a set.
    pub fn remove_selector_set(&self, id: &str) -> Result<(), ExtractError> {
        self.change_shelf(&self.selector_set(id)?, |_, _| {})
    }

    /// Removes the sets of one host or of all, and forgets which pages could not be learned.
    /// Returns how many sets.
    pub fn clear_selector_sets(&self, host: Option<&UrlPattern>) -> Result<usize, Error> {
        let count = self.selector_sets(host)?.len();
        self.delete(self.selector_records(METHOD, host).map(|record| Ok(record?.key)))?;
        Ok(count)
    }

    pub(super) fn selector_records(
        &self,
        method: &'static str,
        host: Option<&UrlPattern>,
    ) -> impl Iterator<Item = Result<Record, Error>> + use<> {
        let records =
            self.records(&Filter { layer: Layer::Selectors, host: host.cloned(), ..Filter::default() });
        records.filter(move |record| {
            record.as_ref().map_or(true, |it| it.method == method && !it.parts.is_empty())
        })
    }

    /// Takes a set off its shelf, and stores what `change` makes of the rest.
    fn change_shelf(
        &self,
        stored: &StoredSet,
        change: impl FnOnce(&mut Shelf, Shelved),
    ) -> Result<(), ExtractError> {
        let address: Address = shelf::address(METHOD, &stored.site, &[("schema", &stored.schema)]);
        let _turn = take_turn(&self.engine, address.key);
        let shelf = self.entry(&address.key)?.as_ref().map(Shelf::decode).transpose().map_err(Error::from)?;
        let mut shelf = shelf.unwrap_or_default();
        let index = shelf.sets.iter().position(|each| each.id == stored.id);
        let old = shelf.sets.remove(index.ok_or_else(|| ExtractError::UnknownSet(stored.id.clone()))?);
        change(&mut shelf, old);
        Ok(self.engine.with_store(|store| store.write(&[shelf.to_change(&address, self.engine.now())]))?)
    }
}
