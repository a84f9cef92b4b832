//! Removing entries, with all that was made from them.

use std::collections::HashSet;

use crawlcache_core::{Key, Layer, UrlPattern};

use super::Upkeep;
use crate::store::{Listed, Read};
use crate::{Error, Filter};

impl Upkeep<'_> {
    /// Removes the entries that `filter` selects, with their history and the snapshots that were
    /// made from them. Returns how many entries.
    pub fn remove(&self, filter: &Filter) -> Result<u64, Error> {
        let mut keys = HashSet::new();
        let chosen = self.cache.entries().records(filter).map(|record| Ok(record?.key));
        let removed =
            self.cache.entries().delete(chosen.inspect(|key| keys.extend(key.as_ref().ok().copied())))?;
        if filter.layer == Layer::Http {
            self.cache.pages().remove_pages(filter, &keys)?;
        }
        self.shrink()?;
        Ok(removed)
    }

    /// Like [`Self::remove`], but leaves the other layers alone.
    pub fn remove_from_layer(&self, filter: &Filter) -> Result<u64, Error> {
        let removed = self
            .cache
            .entries()
            .delete(self.cache.entries().records(filter).map(|record| Ok(record?.key)))?;
        self.shrink()?;
        Ok(removed)
    }

    /// Removes one entry, with its history and the snapshots that were made from it. Returns how many
    /// entries had that key.
    pub fn remove_entry(&self, key: &Key) -> Result<u64, Error> {
        self.cache.flush();
        let was_stored = !matches!(self.cache.engine.read(key, Read::INSPECT_RECORD), Ok(None));
        self.cache.entries().delete([Ok(*key)].into_iter())?;
        self.cache.pages().remove_pages_made_from(key)?;
        self.shrink()?;
        Ok(was_stored.into())
    }

    /// Removes all that is kept about one host (see [`UrlPattern::for_host`]), or about every host,
    /// in every layer. Returns how many HTTP replies that were.
    pub fn clear(&self, host: Option<&UrlPattern>) -> Result<u64, Error> {
        let mut replies = 0;
        let listed =
            self.cache.entries().list(Layer::ALL, &host.map_or(vec![String::new()], UrlPattern::prefixes));
        let mut chosen = |listed: Listed| {
            let (key, layer, url) = listed
                .map_or_else(|bad| (bad.key, Layer::Http, bad.url), |good| (good.key, good.layer, good.url));
            let is_chosen = host.is_none_or(|host| host.matches(&url));
            replies += u64::from(is_chosen && layer == Layer::Http);
            is_chosen.then_some(key)
        };
        self.cache
            .entries()
            .delete(listed.map(|listed| listed.map(&mut chosen)).filter_map(Result::transpose))?;
        if host.is_none() {
            self.cache.engine.with_store(|store| store.discard_damaged())?;
        }
        self.shrink()?;
        Ok(replies)
    }

    fn shrink(&self) -> Result<(), Error> {
        self.cache.engine.with_store(|store| store.shrink())
    }
}
