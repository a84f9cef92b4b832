//! A folder with one SQLite database. `docs/format.md` describes its tables.

mod batches;
mod bodies;
mod dictionaries;
mod entries;
mod eviction;
mod folder;
mod leases;
mod pieces;
mod pool;
mod prepared;
mod repair;
mod transactions;

use std::collections::HashMap;
use std::ops::Range;
use std::path::Path;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use bytes::Bytes;
use crawlcache_core::codec::Effort;
use crawlcache_core::{Damage, Digest, Entry, Key, Mode, Record};
use rusqlite::Connection;

use self::dictionaries::Dictionaries;
use self::folder::{DATABASE, Folder, JOURNAL};
use self::leases::Leases;
use self::pool::Pool;
use self::transactions::{begin, checkpoint, pack_pages, snapshot};
use super::{Change, Page, Read, Scan, Site, Store};
use crate::{Counts, Error, Settings, is_due, lock};

/// Without a size cap the order of use matters only to a later `gc`, and is kept to the hour.
const USE_PRECISION_MICROS: i64 = 3_600_000_000;
/// Writers wait while `gc` waits for readers, and must not run out of patience first.
const SHRINK_PATIENCE: Duration = Duration::from_secs(5);
const IDLE_PATIENCE: Duration = Duration::from_millis(50);
/// Rows that come in random order leave a quarter of their pages empty. A file of this size that has
/// doubled is written again on closing, which takes a few milliseconds for each megabyte.
const PACKED_ON_CLOSE: Range<u64> = 1 << 20..64 << 20;
const REPAIR_INTERVAL: Duration = Duration::from_secs(30);

pub(super) struct SqliteStore {
    folder: Folder,
    pool: Pool,
    leases: Leases,
    dictionaries: Dictionaries,
    max_size: Option<u64>,
    history: u32,
    effort: Effort,
    records_uses: bool,
    /// Uses that are not written yet, by entry.
    uses: Mutex<HashMap<i64, i64>>,
    on_warning: Arc<dyn Fn(&str) + Send + Sync>,
    /// The size of the database when it was opened or last packed.
    packed_size: AtomicU64,
    /// A read met damage.
    is_suspect: AtomicBool,
    last_check: Mutex<Option<Instant>>,
    last_repair: Mutex<Option<Instant>>,
}

fn name_id(name: &[&str]) -> i64 {
    Digest::of_fields(name).halves().0
}

impl SqliteStore {
    pub(super) fn open(path: &Path, settings: &Settings) -> Result<Self, Error> {
        let refuse = |why: &dyn std::fmt::Display| Error::open(path.display(), why);
        let folder = Folder::new(path).map_err(|error| refuse(&error))?;
        let is_offline = settings.policy.mode == Mode::Offline;
        let may_create = settings.create && !is_offline;
        if path.is_file() {
            return Err(refuse(&"it is a file, not a folder"));
        } else if may_create {
            use std::io::ErrorKind::{QuotaExceeded, StorageFull};
            match folder.create() {
                Err(error) if !matches!(error.kind(), StorageFull | QuotaExceeded) => {
                    return Err(refuse(&error));
                }
                _ => {}
            }
        } else if let Err(error) = folder.file(DATABASE).metadata() {
            return Err(if error.kind() == std::io::ErrorKind::NotFound {
                refuse(&"there is no cache there")
            } else {
                refuse(&error)
            });
        }
        let store = Self {
            pool: Pool::new(folder.clone(), may_create, settings.max_size),
            leases: Leases::new(folder.clone()),
            packed_size: folder.file_size(DATABASE).into(),
            folder,
            dictionaries: Dictionaries::new(settings.effort),
            max_size: settings.max_size,
            history: settings.history,
            effort: settings.effort,
            records_uses: !is_offline,
            uses: Mutex::default(),
            on_warning: Arc::clone(&settings.on_warning),
            is_suspect: AtomicBool::new(false),
            last_check: Mutex::default(),
            last_repair: Mutex::default(),
        };
        match store.read(|_| Ok(())) {
            Err(error @ Error::Open { .. }) => Err(error),
            _ => Ok(store),
        }
    }

    fn read<T>(&self, work: impl FnOnce(&Connection) -> Result<T, Error>) -> Result<T, Error> {
        self.pool.read(|connection| work(&*snapshot(connection)?)).inspect_err(|error| {
            self.is_suspect.fetch_or(
                matches!(error, Error::DamagedStore(_) | Error::DamagedEntry(_)),
                Ordering::Relaxed,
            );
        })
    }

    /// Writes, repairing the database if it turns out to be damaged.
    fn modify<T>(&self, work: impl Fn(&Connection) -> Result<T, Error>) -> Result<T, Error> {
        // Replacing an entry does not help if it is the tree round it that is damaged.
        let is_damaged = || matches!(self.pool.write(repair::check), Err(Error::DamagedStore(_)));
        if self.is_suspect.load(Ordering::Relaxed) && is_due(&self.last_check, REPAIR_INTERVAL) {
            self.is_suspect.store(false, Ordering::Relaxed);
            if is_damaged() && is_due(&self.last_repair, REPAIR_INTERVAL) {
                self.repair()?;
            }
        }
        match self.pool.write(&work) {
            Err(error @ Error::DamagedStore(_)) if is_due(&self.last_repair, REPAIR_INTERVAL) => {
                if lock(&self.last_check).is_none() {
                    (self.on_warning)(&format!("{error}; rebuilding it from what can still be read"));
                }
                self.repair().and_then(|()| self.pool.write(&work))
            }
            other => other,
        }
    }

    fn with_body(&self, connection: &Connection, record: Record, decode: bool) -> Result<Entry, Error> {
        let packed = bodies::load(connection, record.body_digest.halves().0)?;
        if packed.digest != record.body_digest {
            return Err(Damage::Incomplete.into());
        }
        let body = if decode {
            self.dictionaries.unpack(connection, &packed)?.into()
        } else {
            // A body is lost with its dictionary, however sound its own bytes are.
            self.dictionaries.decoder(connection, &packed).map(|_| Bytes::new())?
        };
        Ok(Entry { record, body })
    }
}

impl Store for SqliteStore {
    fn get(&self, key: &Key, read: Read) -> Result<Option<Entry>, Error> {
        let id = key.halves().0;
        self.read(|connection| {
            let Some((record, used)) = entries::get(connection, id)?.filter(|(record, _)| record.key == *key)
            else {
                return Ok(None);
            };
            let now = entries::use_stamp();
            if read.is_use
                && self.records_uses
                && (self.max_size.is_some() || now.saturating_sub(used) > USE_PRECISION_MICROS)
            {
                lock(&self.uses).insert(id, now);
            }
            self.with_body(connection, record, read.body).map(Some)
        })
    }

    fn write(&self, changes: &[Change]) -> Result<(), Error> {
        self.modify(|connection| self.apply(connection, changes))
    }

    fn scan(&self, scan: &Scan<'_>) -> Result<Page, Error> {
        self.read(|connection| entries::scan(connection, scan))
    }

    fn tick(&self, counts: &Counts, idle: bool) -> Result<(), Error> {
        let has_news = !counts.0.is_empty() || !lock(&self.uses).is_empty();
        if !(has_news || (idle && self.folder.file_size(JOURNAL) > 0)) {
            return Ok(());
        }
        let ticked = self.modify(|connection| {
            if has_news {
                let transaction = begin(connection)?;
                let add = "INSERT INTO counters VALUES (?, ?, ?) ON CONFLICT DO UPDATE SET count = count + excluded.count";
                for (name, count) in &counts.0 {
                    transaction.prepare_cached(add)?.execute((name_id(&[name]), name, *count as i64))?;
                }
                self.save_uses(&transaction)?;
                transaction.commit()?;
                self.evict(connection)?;
            }
            if idle {
                checkpoint(connection, IDLE_PATIENCE)?;
            }
            Ok(())
        });
        // A read-only cache would gather them for ever.
        ticked.inspect_err(|_| lock(&self.uses).clear())
    }

    fn counts(&self) -> Result<Counts, Error> {
        self.read(|connection| {
            let mut select = connection.prepare_cached("SELECT name, count FROM counters")?;
            let counters = select.query_map([], |row| Ok((row.get(0)?, row.get::<_, i64>(1)? as u64)))?;
            Ok(Counts(counters.collect::<Result<_, _>>()?))
        })
    }

    fn size(&self) -> Result<u64, Error> {
        Ok(self.folder.size())
    }

    fn compact(&self) -> Result<u64, Error> {
        self.modify(|connection| {
            if self.effort == Effort::Smallest {
                self.dictionaries.relearn_all(connection)?;
            }
            repair::tidy(connection)?;
            let evicted = self.evict(connection)?;
            match pack_pages(connection, SHRINK_PATIENCE)? {
                true => Ok(evicted),
                false => Err(Error::Unavailable(
                    "the file could not shrink, because another process keeps reading it".into(),
                )),
            }
        })
    }

    fn lease(&self, key: &Key, owner: u64, time: Duration) -> Result<bool, Error> {
        Ok(self.leases.set(key, owner, time)?)
    }

    fn release(&self, key: &Key, owner: u64) -> Result<(), Error> {
        self.lease(key, owner, Duration::ZERO).map(drop)
    }

    fn history(&self, key: &Key) -> Result<Vec<Entry>, Error> {
        self.read(|connection| {
            let records = entries::history(connection, key.halves().0)?.into_iter();
            records
                .filter(|record| record.key == *key)
                .map(|record| self.with_body(connection, record, true))
                .collect()
        })
    }

    fn sites(&self) -> Result<Vec<Site>, Error> {
        self.read(entries::sites)
    }

    fn check(&self) -> Result<(), Error> {
        self.read(repair::check)
    }

    fn repair(&self) -> Result<(), Error> {
        self.pool.close();
        repair::rebuild(&self.folder)
    }

    fn finish(&self) {
        let size = self.folder.file_size(DATABASE);
        let has_doubled = size > 2 * self.packed_size.load(Ordering::Relaxed);
        // Packing takes the file's size again for a moment, which a cap forbids.
        if has_doubled && PACKED_ON_CLOSE.contains(&size) && self.records_uses && self.max_size.is_none() {
            self.packed_size.store(size, Ordering::Relaxed);
            let _ = self.pool.write(|connection| Ok(pack_pages(connection, IDLE_PATIENCE)?));
        }
    }

    fn disconnect(&self) {
        self.pool.close();
        self.leases.close();
    }
}
