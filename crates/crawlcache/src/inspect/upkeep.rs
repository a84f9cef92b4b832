//! Finding damage, and clearing out what is damaged or expired.

use std::time::SystemTime;

use crawlcache_core::{Damage, Digest, Layer, Record};

use super::Upkeep;
use crate::store::Damaged;
use crate::{Error, Filter};

/// What [`Upkeep::verify`] found.
#[derive(Debug, Default)]
pub struct Verification {
    /// How many entries are whole.
    pub sound: u64,
    /// Those that are not.
    pub damaged: Vec<Damaged>,
    /// What is wrong with the store itself.
    pub store_damage: Option<String>,
}

/// What [`Upkeep::collect_garbage`] did.
#[derive(Debug, Default)]
pub struct Collected {
    /// Damaged entries removed, and earlier versions that were lost.
    pub damaged: u64,
    /// Expired entries removed.
    pub expired: u64,
    /// Entries removed to get under the size cap.
    pub evicted: u64,
    /// The bytes that the cache took before.
    pub size_before: u64,
    /// The bytes that it takes now.
    pub size_after: u64,
}

impl Upkeep<'_> {
    /// Reads every entry and checks it against its digests. Changes nothing.
    pub fn verify(&self) -> Result<Verification, Error> {
        let mut found = Verification::default();
        match self
            .verify_entries(&mut found)
            .and_then(|()| self.cache.engine.with_store(|store| store.check()))
        {
            Err(Error::DamagedStore(why)) => found.store_damage = Some(why),
            other => other?,
        }
        Ok(found)
    }

    /// Repairs the store, removes damaged entries, applies the size cap and frees unused space.
    /// Expired entries still serve revalidations and offline runs, so they go only if asked.
    pub fn collect_garbage(&self, expired_too: bool) -> Result<Collected, Error> {
        let engine = &self.cache.engine;
        let size_before = engine.with_store(|store| store.size())?;
        let mut found = self.verify()?;
        let mut dropped = 0;
        // An entry may only seem damaged, because the index points elsewhere.
        let has_index = engine.with_store(|store| Ok(store.unindexed().is_none()))?;
        if found.store_damage.is_some() || (has_index && !found.damaged.is_empty()) {
            dropped = engine.with_store(|store| store.repair())?;
            found = self.verify()?;
        }
        let damaged =
            dropped + self.cache.entries().delete(found.damaged.iter().map(|damaged| Ok(damaged.key)))?;
        let is_expired = |record: &Record| {
            let ttl = engine.settings.policy.ttl_of(&record.url, Some(&record.head));
            !ttl.is_some_and(|ttl| record.is_fresh(ttl, engine.now()))
        };
        let mut expired = 0;
        if expired_too {
            let records = self
                .cache
                .entries()
                .records(&Filter::default())
                .filter(|record| record.as_ref().map_or(true, is_expired));
            expired = self.cache.entries().delete(records.map(|record| Ok(record?.key)))?
                + self.cache.pages().remove_expired_pages()?;
        }
        let evicted = engine.with_store(|store| store.compact())?;
        Ok(Collected {
            damaged,
            expired,
            evicted,
            size_before,
            size_after: engine.with_store(|store| store.size())?,
        })
    }

    /// A bounded [`Self::collect_garbage`] for the end of a run on Redis, S3 or Apify. Reads about
    /// `budget` entries, from where the last sweep stopped, and removes the damaged ones and the
    /// replies last confirmed before `cutoff`. Returns how many; other stores are left as they are.
    pub fn sweep(&self, cutoff: SystemTime, budget: usize) -> Result<u64, Error> {
        self.cache.flush();
        let is_expired =
            |record: &Record| matches!(record.layer, Layer::Http | Layer::Page) && record.checked_at < cutoff;
        self.cache
            .engine
            .with_store(|store| store.unindexed().map_or(Ok(0), |all| all.sweep(budget, &is_expired)))
    }

    fn verify_entries(&self, found: &mut Verification) -> Result<(), Error> {
        self.cache.flush();
        let mut after = None;
        let walk = |after: Option<&str>| {
            self.cache
                .engine
                .with_store(|store| store.unindexed().map(|all| all.walk(after, true)).transpose())
        };
        while let Some(page) = walk(after.as_deref())? {
            found.sound += page.listed.iter().flatten().count() as u64;
            found.damaged.extend(page.listed.into_iter().filter_map(Result::err));
            after = page.next;
            if after.is_none() {
                return Ok(());
            }
        }
        for listed in self.cache.entries().list(Layer::ALL, &[String::new()]) {
            let Record { key, url, .. } = match listed? {
                Ok(record) => record,
                Err(damaged) => {
                    found.damaged.push(damaged);
                    continue;
                }
            };
            match self.cache.entries().get(&key) {
                Ok(Some(entry)) if Digest::of(&entry.body) == entry.record.body_digest => found.sound += 1,
                Ok(Some(_)) => found.damaged.push(Damaged { key, url, damage: Damage::Checksum }),
                Err(Error::DamagedEntry(damage)) => found.damaged.push(Damaged { key, url, damage }),
                // Another process removed it meanwhile.
                Ok(None) => {}
                Err(error) => return Err(error),
            }
        }
        Ok(())
    }
}
