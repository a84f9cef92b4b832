//! Looking at what is stored, and cleaning it up. Unlike requests, these report their errors.

use std::time::SystemTime;

use crawlcache_core::secrets::MASK;
use crawlcache_core::{Damage, Digest, Entry, Headers, Key, Layer, Record, UrlPattern};
use url::Url;

use crate::store::{Change, Damaged, Listed, Read, Scan, Site};
use crate::{Cache, Counts, Error, Filter, Location};

/// What a cache holds, and what it has saved.
#[derive(Debug, Clone, Default)]
pub struct Stats {
    /// Entries and their decoded size, by layer and site.
    pub sites: Vec<Site>,
    /// The bytes that the cache takes.
    pub stored_size: u64,
    /// The counters of every run so far.
    pub counts: Counts,
}

impl Stats {
    /// How many entries a layer has, and the size of their decoded bodies.
    pub fn total(&self, layer: Layer) -> (u64, u64) {
        let sites = self.sites.iter().filter(|site| site.layer == layer);
        sites.fold((0, 0), |(entries, size), site| (entries + site.entries, size + site.size))
    }
}

/// What [`Cache::verify`] found.
#[derive(Debug, Default)]
pub struct Verification {
    /// How many entries are whole.
    pub sound: u64,
    /// Those that are not.
    pub damaged: Vec<Damaged>,
    /// What is wrong with the store itself.
    pub store_damage: Option<String>,
}

/// What [`Cache::collect_garbage`] did.
#[derive(Debug, Default)]
pub struct Collected {
    /// Damaged entries removed.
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

impl Cache {
    /// A URL as it is stored and shown: normalised, with secrets masked.
    pub fn stored_url(&self, url: &Url) -> String {
        self.engine.keyer.stored_url(url)
    }

    /// A reply's headers as listings show them: without `Set-Cookie`, and with secrets masked in
    /// the URL of a redirect.
    pub fn listed_headers(&self, record: &Record) -> Headers {
        let mut headers = record.head.headers.clone();
        headers.remove("set-cookie");
        let target = Url::parse(&record.url).ok().and_then(|url| record.head.redirect_target(&url));
        if let Some(masked) = target.map(|target| self.stored_url(&target)).filter(|url| url.contains(MASK)) {
            headers.set("location", masked);
        }
        headers
    }

    /// The records that `filter` selects, read a page at a time. Damaged ones are left out.
    pub fn records(&self, filter: &Filter) -> impl Iterator<Item = Result<Record, Error>> + use<> {
        let (filter, now) = (filter.clone(), self.engine.now());
        let listed = match filter.url.as_ref().filter(|url| url.is_exact()) {
            Some(url) => self.list_exactly(filter.layer, url.prefixes()),
            None => Box::new(self.list(filter.layer, filter.prefixes())),
        };
        listed.filter_map(move |listed| match listed {
            Ok(Ok(record)) => filter.matches(&record, now).then_some(Ok(record)),
            Ok(Err(_)) => None,
            Err(error) => Some(Err(error)),
        })
    }

    /// The records of the replies for exactly this URL.
    pub fn records_for(&self, url: &Url) -> Result<Vec<Record>, Error> {
        let url = self.stored_url(url);
        let listed = self.list_exactly(Layer::Http, vec![url.clone()]);
        listed
            .filter_map(|it| it.map(|listed| listed.ok().filter(|record| record.url == url)).transpose())
            .collect()
    }

    /// The entry with this key.
    pub fn entry(&self, key: &Key) -> Result<Option<Entry>, Error> {
        self.engine.read(key, Read::INSPECT)
    }

    /// The earlier versions of an entry, newest first. Only a folder keeps them.
    pub fn history(&self, key: &Key) -> Result<Vec<Entry>, Error> {
        self.flush();
        self.engine.with_store(|store| store.history(key))
    }

    /// Removes the entries that `filter` selects, with their history and the snapshots that were
    /// made from them. Returns how many entries.
    pub fn remove(&self, filter: &Filter) -> Result<u64, Error> {
        let mut keys = std::collections::HashSet::new();
        let chosen = self.records(filter).map(|record| Ok(record?.key));
        let removed = self.delete(chosen.inspect(|key| keys.extend(key.as_ref().ok().copied())))?;
        if filter.layer == Layer::Http {
            self.remove_pages(filter, &keys)?;
        }
        self.engine.with_store(|store| store.tick(&Counts::default(), true))?;
        Ok(removed)
    }

    /// Like [`Self::remove`], but leaves the other layers alone.
    pub fn remove_from_layer(&self, filter: &Filter) -> Result<u64, Error> {
        let removed = self.delete(self.records(filter).map(|record| Ok(record?.key)))?;
        self.engine.with_store(|store| store.tick(&Counts::default(), true))?;
        Ok(removed)
    }

    /// Removes one entry, with its history and the snapshots that were made from it. Returns how many
    /// entries had that key.
    pub fn remove_entry(&self, key: &Key) -> Result<u64, Error> {
        self.flush();
        let was_stored = !matches!(self.engine.read(key, Read::INSPECT_RECORD), Ok(None));
        self.delete([Ok(*key)].into_iter())?;
        self.remove_pages_made_from(key)?;
        self.engine.with_store(|store| store.tick(&Counts::default(), true))?;
        Ok(was_stored.into())
    }

    /// Removes all that is kept about one host (see [`UrlPattern::for_host`]), or about every host,
    /// in every layer. Returns how many HTTP replies that were.
    pub fn clear(&self, host: Option<&UrlPattern>) -> Result<u64, Error> {
        let mut replies = 0;
        // Claims are of no host, and go last since they guard the replies.
        let others = Layer::ALL.iter().copied().filter(|layer| *layer != Layer::Claim).collect();
        for layers in [others].into_iter().chain(host.is_none().then(|| vec![Layer::Claim])) {
            let listed = self.list_layers(&layers, &host.map_or(vec![String::new()], UrlPattern::prefixes));
            let mut chosen = |listed: Listed| {
                let (key, layer, url) = listed.map_or_else(
                    |bad| (bad.key, Layer::Http, bad.url),
                    |good| (good.key, good.layer, good.url),
                );
                let is_chosen = host.is_none_or(|host| host.matches(&url));
                replies += u64::from(is_chosen && layer == Layer::Http);
                is_chosen.then_some(key)
            };
            self.delete(listed.map(|listed| listed.map(&mut chosen)).filter_map(Result::transpose))?;
        }
        self.engine.with_store(|store| store.tick(&Counts::default(), true))?;
        Ok(replies)
    }

    /// What the cache holds and has saved.
    pub fn stats(&self) -> Result<Stats, Error> {
        self.flush();
        self.engine.tick(false);
        self.engine.with_store(|store| store.stats())
    }

    /// Reads every entry and checks it against its digests. Changes nothing.
    pub fn verify(&self) -> Result<Verification, Error> {
        let mut found = Verification::default();
        match self.verify_entries(&mut found).and_then(|()| self.engine.with_store(|store| store.check())) {
            Err(Error::DamagedStore(why)) => found.store_damage = Some(why),
            other => other?,
        }
        Ok(found)
    }

    /// Repairs the store, removes damaged entries, applies the size cap and frees unused space.
    /// Expired entries still serve revalidations and offline runs, so they go only if asked.
    pub fn collect_garbage(&self, expired_too: bool) -> Result<Collected, Error> {
        let engine = &self.engine;
        let size_before = engine.with_store(|store| store.size())?;
        let mut found = self.verify()?;
        if found.store_damage.is_some() {
            engine.with_store(|store| store.repair())?;
            found = self.verify()?;
        }
        let damaged = self.delete(found.damaged.iter().map(|damaged| Ok(damaged.key)))?;
        let is_expired = |record: &Record| {
            let ttl = engine.settings.policy.ttl_of(&record.url, Some(&record.head));
            !ttl.is_some_and(|ttl| record.is_fresh(ttl, engine.now()))
        };
        let mut expired = 0;
        if expired_too {
            let records =
                self.records(&Filter::default()).filter(|record| record.as_ref().map_or(true, is_expired));
            expired = self.delete(records.map(|record| Ok(record?.key)))? + self.remove_expired_pages()?;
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
        self.flush();
        let is_expired =
            |record: &Record| matches!(record.layer, Layer::Http | Layer::Page) && record.checked_at < cutoff;
        self.engine.with_store(|store| store.unindexed().map_or(Ok(0), |all| all.sweep(budget, &is_expired)))
    }

    fn verify_entries(&self, found: &mut Verification) -> Result<(), Error> {
        self.flush();
        let mut after = None;
        let walk = |after: Option<&str>| {
            self.engine.with_store(|store| store.unindexed().map(|all| all.walk(after, true)).transpose())
        };
        while let Some(page) = walk(after.as_deref())? {
            found.sound += page.listed.iter().flatten().count() as u64;
            found.damaged.extend(page.listed.into_iter().filter_map(Result::err));
            after = page.next;
            if after.is_none() {
                return Ok(());
            }
        }
        for listed in self.list_layers(Layer::ALL, &[String::new()]) {
            let Record { key, url, .. } = match listed? {
                Ok(record) => record,
                Err(damaged) => {
                    found.damaged.push(damaged);
                    continue;
                }
            };
            match self.entry(&key) {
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

    pub(crate) fn list(
        &self,
        layer: Layer,
        prefixes: Vec<String>,
    ) -> impl Iterator<Item = Result<Listed, Error>> + use<> {
        self.list_layers(&[layer], &prefixes)
    }

    /// At least the entries for these URLs. In a folder they come before all those that only start alike.
    pub(crate) fn list_exactly(
        &self,
        layer: Layer,
        urls: Vec<String>,
    ) -> Box<dyn Iterator<Item = Result<Listed, Error>> + Send> {
        if !matches!(self.location(), Location::Folder(_)) {
            return Box::new(self.list(layer, urls));
        }
        let cache = self.clone();
        Box::new(urls.into_iter().flat_map(move |url| {
            let listed = cache.list(layer, vec![url.clone()]);
            listed.take_while(move |it| !matches!(it, Ok(Ok(record)) if record.url != url))
        }))
    }

    pub(crate) fn list_layers(
        &self,
        layers: &[Layer],
        prefixes: &[String],
    ) -> impl Iterator<Item = Result<Listed, Error>> + use<> {
        self.flush();
        let with_prefixes =
            |layer: &Layer| prefixes.iter().map(|prefix| (*layer, prefix.clone())).collect::<Vec<_>>();
        let mut wanted: Vec<_> = layers.iter().flat_map(with_prefixes).rev().collect();
        let (cache, mut after) = (self.clone(), None);
        let pages = std::iter::from_fn(move || {
            let (layer, prefix) = wanted.last()?;
            let scan = Scan { layer: *layer, prefix, after: after.take() };
            // With a page come how many of the wanted scans it is part of.
            let page = cache.engine.with_store(|store| {
                let Some(all) = store.unindexed() else { return Ok((store.scan(&scan)?, 1)) };
                let mut page = all.walk(scan.after.as_deref(), false)?;
                page.listed.retain(|listed| {
                    wanted
                        .iter()
                        .any(|(layer, prefix)| Scan { layer: *layer, prefix, after: None }.selects(listed))
                });
                Ok((page, wanted.len()))
            });
            Some(match page {
                Ok((page, scans)) => {
                    after = page.next;
                    wanted.truncate(wanted.len() - if after.is_none() { scans } else { 0 });
                    page.listed.into_iter().map(Ok).collect()
                }
                Err(error) => {
                    wanted.clear();
                    vec![Err(error)]
                }
            })
        });
        pages.flatten()
    }

    pub(crate) fn delete(&self, mut keys: impl Iterator<Item = Result<Key, Error>>) -> Result<u64, Error> {
        const BATCH: usize = 2000;
        let mut deleted = 0;
        loop {
            let batch: Vec<Change> =
                keys.by_ref().take(BATCH).map(|key| key.map(Change::Delete)).collect::<Result<_, _>>()?;
            if batch.is_empty() {
                return Ok(deleted);
            }
            self.engine.with_store(|store| store.write(&batch))?;
            deleted += batch.len() as u64;
        }
    }
}
