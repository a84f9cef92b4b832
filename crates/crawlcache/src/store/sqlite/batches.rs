//! Writing a batch of changes.

use std::collections::{BTreeMap, HashMap};

use crawlcache_core::Digest;
use rusqlite::Connection;

use super::bodies::{self, Packed};
use super::transactions::{begin, snapshot};
use super::{SqliteStore, dictionaries, entries, eviction};
use crate::store::Change;
use crate::{Error, lock};

impl SqliteStore {
    /// Does the slow part of a write, before the database is locked. A body that is already
    /// stored needs no packing.
    fn pack(&self, connection: &Connection, changes: &[Change]) -> Result<HashMap<Digest, Packed>, Error> {
        let view = snapshot(connection)?;
        let mut packed = HashMap::new();
        for change in changes {
            let Change::Put(entry) = change else { continue };
            let (record, digest) = (&entry.record, entry.record.body_digest);
            if !packed.contains_key(&digest) && !self.dictionaries.is_intact(&view, digest)? {
                let (family, media) = (dictionaries::kin_of(record).family, record.head.media_type().media());
                packed.insert(digest, self.dictionaries.pack(&view, digest, &entry.body, family, media)?);
            }
        }
        Ok(packed)
    }

    pub(super) fn apply(&self, connection: &Connection, changes: &[Change]) -> Result<(), Error> {
        let mut packed = self.pack(connection, changes)?;
        let is_too_large = |body: &Packed| self.max_size.is_some_and(|cap| body.frame.len() as u64 > cap / 2);
        let mut added: BTreeMap<i64, Vec<i64>> = BTreeMap::new();
        let transaction = begin(connection)?;
        for change in changes {
            match change {
                // A body that would push out everything else is not worth keeping.
                Change::Put(entry) if !packed.get(&entry.record.body_digest).is_some_and(is_too_large) => {
                    let (record, digest) = (&entry.record, entry.record.body_digest);
                    let (id, kin) = (digest.halves().0, dictionaries::kin_of(record));
                    let ready = packed.remove(&digest);
                    if ready.is_some() || !bodies::retain(&transaction, id)? {
                        let body = (ready.filter(|body| dictionaries::is_usable(&transaction, body)))
                            .unwrap_or_else(|| {
                                self.dictionaries.pack_plain(
                                    digest,
                                    &entry.body,
                                    record.head.media_type().media(),
                                )
                            });
                        bodies::save(&transaction, &body, kin)?;
                        bodies::retain(&transaction, id)?;
                        kin.family.into_iter().for_each(|family| added.entry(family).or_default().push(id));
                    }
                    entries::put(&transaction, record, &record.encode(), self.history)?;
                }
                _ => entries::delete(&transaction, change.key().halves().0)?,
            }
        }
        self.save_uses(&transaction)?;
        transaction.commit()?;
        for (family, ids) in added {
            self.dictionaries.tend(connection, family, &ids)?;
        }
        self.evict(connection).map(drop)
    }

    pub(super) fn save_uses(&self, connection: &Connection) -> rusqlite::Result<()> {
        let mut update =
            connection.prepare_cached("UPDATE entries SET used = max(used, ?2) WHERE id = ?1")?;
        let uses = std::mem::take(&mut *lock(&self.uses));
        uses.into_iter().try_for_each(|each| update.execute(each).map(drop))
    }

    pub(super) fn evict(&self, connection: &Connection) -> Result<u64, Error> {
        self.max_size.map_or(Ok(0), |max_size| eviction::enforce(connection, max_size))
    }
}
