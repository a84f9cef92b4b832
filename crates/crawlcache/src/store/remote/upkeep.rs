//! The jobs that go through every entry. No request waits for them.

use crawlcache_core::{Damage, Digest, Key, Record};

use super::backend::Write;
use super::{RemoteStore, key_named, tally, unpack};
use crate::Error;
use crate::store::{Damaged, Listed, Page, Unindexed};

/// The name under which a sweep notes where the next one goes on.
const BOOKMARK: &str = "sweep";
/// How many bytes of values are held at once.
const BATCH_BYTES: u64 = 16 << 20;
const BATCH_LENGTH: usize = 1000;

/// Entries, each with the size of its value.
type Sizes = Vec<(Key, u64)>;

impl RemoteStore {
    pub(super) fn listings(&self) -> impl Iterator<Item = Result<Sizes, Error>> {
        let mut place: Option<Option<String>> = Some(None);
        std::iter::from_fn(move || {
            let page = self.list(place.take()?.as_deref(), None);
            Some(page.map(|(sizes, next)| {
                place = next.map(Some);
                sizes
            }))
        })
    }

    /// Removes entries until the rest fit: those that the origin confirmed longest ago first.
    pub(super) fn evict(&self, max_size: u64) -> Result<u64, Error> {
        let mut entries = Vec::new();
        for listing in self.listings() {
            self.read_each(&listing?, false, |listed, size| {
                entries.extend(listed.map(|it| (it.checked_at, it.key, size)));
            })?;
        }
        entries.sort_unstable();
        let mut total: u64 = entries.iter().map(|(.., size)| size).sum();
        let excess = entries.iter().map_while(|&(_, key, size)| {
            let before = total;
            total -= size;
            (before > max_size).then_some(key)
        });
        self.delete(&excess.collect::<Vec<_>>())
    }

    fn list(&self, after: Option<&str>, limit: Option<usize>) -> Result<(Sizes, Option<String>), Error> {
        let listing = self.breaker.call(|backend| backend.list("", after, limit))?;
        let as_entry = |(name, size): &(String, u64)| Some((key_named(name)?, *size));
        Ok((listing.names.iter().filter_map(as_entry).collect(), listing.next))
    }

    /// Reads those of the entries that are still there.
    fn read_each(
        &self,
        mut entries: &[(Key, u64)],
        check_bodies: bool,
        mut each: impl FnMut(Listed, u64),
    ) -> Result<(), Error> {
        while !entries.is_empty() {
            let mut bytes = 0;
            let fitting = entries.iter().take(BATCH_LENGTH).take_while(|(_, size)| {
                bytes += size;
                bytes <= BATCH_BYTES
            });
            let batch;
            (batch, entries) = entries.split_at(fitting.count().max(1));
            let names = batch.iter().map(|(key, _)| key.to_string()).collect();
            for (&(key, size), value) in batch.iter().zip(self.breaker.call(|backend| backend.get(names))?) {
                let listed = match value.map(|value| unpack(&key, &value, check_bodies)) {
                    Some(Ok(entry))
                        if check_bodies && Digest::of(&entry.body) != entry.record.body_digest =>
                    {
                        Err(Damaged { key, url: entry.record.url, damage: Damage::Checksum })
                    }
                    Some(Ok(entry)) => Ok(entry.record),
                    // A newer release that shares the store must not lose its entries to our sweeps.
                    Some(Err(Damage::Version(_))) | None => continue,
                    Some(Err(damage)) => Err(Damaged { key, url: String::new(), damage }),
                };
                each(listed, size);
            }
        }
        Ok(())
    }

    fn delete(&self, keys: &[Key]) -> Result<u64, Error> {
        for batch in keys.chunks(BATCH_LENGTH) {
            let writes = batch.iter().map(|key| Write::delete(key.to_string())).collect();
            self.breaker.change(|backend| backend.write(writes))?;
        }
        Ok(keys.len() as u64)
    }

    fn bookmark(&self) -> Result<Option<String>, Error> {
        let value = self.breaker.call(|backend| backend.get(vec![BOOKMARK.into()]))?.pop().flatten();
        let (digest, place): (Digest, String) =
            postcard::from_bytes(&value.unwrap_or_default()).unwrap_or_default();
        Ok((digest == Digest::of(place.as_bytes())).then_some(place))
    }

    fn set_bookmark(&self, place: Option<String>) -> Result<(), Error> {
        let seal =
            |place: String| postcard::to_stdvec(&(Digest::of(place.as_bytes()), place)).expect("plain data");
        let write = Write { value: place.map(seal).map(Into::into), ..Write::delete(BOOKMARK.into()) };
        Ok(self.breaker.change(|backend| backend.write(vec![write]))?)
    }
}

impl Unindexed for RemoteStore {
    fn walk(&self, after: Option<&str>, check_bodies: bool) -> Result<Page, Error> {
        let (entries, next) = self.list(after, None)?;
        let mut page = Page { listed: Vec::with_capacity(entries.len()), next };
        self.read_each(&entries, check_bodies, |listed, _| page.listed.push(listed))?;
        Ok(page)
    }

    fn sweep(&self, mut budget: usize, is_expired: &dyn Fn(&Record) -> bool) -> Result<u64, Error> {
        let start = self.bookmark()?;
        let (mut place, mut may_wrap, mut removed) = (start.clone(), start.is_some(), 0);
        while budget > 0 {
            let (entries, next) = self.list(place.as_deref(), Some(budget.min(BATCH_LENGTH)))?;
            budget = budget.saturating_sub(entries.len());
            let mut unwanted = Vec::new();
            self.read_each(&entries, false, |listed, _| match listed {
                Ok(record) => unwanted.extend(is_expired(&record).then_some(record.key)),
                Err(damaged) => unwanted.push(damaged.key),
            })?;
            removed += self.delete(&unwanted)?;
            place = next;
            if place.is_none() && !std::mem::take(&mut may_wrap) {
                break;
            }
        }
        if place != start {
            self.set_bookmark(place)?;
        }
        self.breaker.change(tally::fold)?;
        Ok(removed)
    }
}
