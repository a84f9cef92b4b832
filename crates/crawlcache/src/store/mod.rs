//! Where entries are kept. A store holds no policy: it gets, puts, deletes, scans and leases.

mod folder;
mod memory;
#[cfg(any(feature = "apify", feature = "redis", feature = "s3"))]
mod remote;
mod site;

use std::sync::Arc;
use std::time::Duration;

use crawlcache_core::{Damage, Entry, Key, Layer, Mode, Record};
pub use crawlcache_folder::private::create_private_folder;

pub use self::site::{Site, Stats};
use self::site::{Sites, hour_of};
use crate::location::Remote;
use crate::{Counts, Error, Location, Settings};

/// Opens the store at `location`.
pub fn open(location: &Location, settings: &Settings) -> Result<Box<dyn Store>, Error> {
    Ok(match location {
        Location::Off if settings.policy.mode == Mode::Offline => {
            return Err(Error::open(location, "offline mode needs a cache to read"));
        }
        Location::Off | Location::Memory => Box::new(memory::MemoryStore::new(settings)),
        Location::Folder(path) => Box::new(folder::FolderStore::open(path, settings)?),
        #[cfg(any(feature = "apify", feature = "redis", feature = "s3"))]
        Location::Remote(remote) => Box::new(remote::RemoteStore::open(remote, settings)?),
        #[cfg(not(any(feature = "apify", feature = "redis", feature = "s3")))]
        Location::Remote(remote) => return Err(not_built(remote)),
    })
}

fn not_built(remote: &Remote) -> Error {
    Error::open(remote, format!("this build lacks the cargo feature `{}`", remote.service.feature()))
}

/// What is wanted of an entry.
#[derive(Debug, Clone, Copy)]
pub struct Read {
    /// Whether to decode the body. It is checked either way.
    pub body: bool,
    /// Whether this counts as a use, which puts off the entry's eviction.
    pub is_use: bool,
}

impl Read {
    /// To answer a request.
    pub const SERVE: Self = Self { body: true, is_use: true };
    /// To look at it.
    pub const INSPECT: Self = Self { body: true, is_use: false };
    /// To look at its record.
    pub const INSPECT_RECORD: Self = Self { body: false, is_use: false };
}

/// One write.
#[derive(Debug, Clone)]
pub enum Change {
    /// Adds or replaces an entry.
    Put(Arc<Entry>),
    /// Removes an entry and its history.
    Delete(Key),
}

impl Change {
    /// The key that it changes.
    pub fn key(&self) -> Key {
        match self {
            Self::Put(entry) => entry.record.key,
            Self::Delete(key) => *key,
        }
    }

    pub(crate) fn size(&self) -> usize {
        match self {
            Self::Put(entry) => entry.body.len(),
            Self::Delete(_) => 0,
        }
    }
}

/// Asks for one page of records.
#[derive(Debug)]
pub struct Scan<'a> {
    /// Only this layer's.
    pub layer: Layer,
    /// Only those whose URL starts with this.
    pub prefix: &'a str,
    /// The `next` of the page before.
    pub after: Option<String>,
}

impl Scan<'_> {
    /// An entry that cannot be read is taken for an HTTP reply.
    pub(crate) fn selects(&self, listed: &Listed) -> bool {
        let (layer, url) =
            listed.as_ref().map_or_else(|bad| (Layer::Http, &bad.url), |it| (it.layer, &it.url));
        layer == self.layer && url.starts_with(self.prefix)
    }
}

/// A record, or what is known of one that cannot be read.
pub type Listed = Result<Record, Damaged>;

/// One page of a scan.
#[derive(Debug, Default)]
pub struct Page {
    /// The records.
    pub listed: Vec<Listed>,
    /// Where the scan goes on, if it does.
    pub next: Option<String>,
}

/// An entry that cannot be read.
#[derive(Debug, Clone)]
pub struct Damaged {
    /// Enough of its key to delete it.
    pub key: Key,
    /// Its URL, if the store knows it.
    pub url: String,
    /// What is wrong.
    pub damage: Damage,
}

/// The answer to one who asks for a lease.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Grant {
    /// Another owner has it.
    Refused,
    /// Granted, and nobody had it lately.
    First,
    /// Granted, and an owner before may just have stored the entry.
    Next,
}

/// A store without an index by URL. Every scan reads all of it, so callers make one pass do.
pub trait Unindexed {
    /// One page of the records of all layers. `check_bodies` also compares bodies with their digests.
    fn walk(&self, after: Option<&str>, check_bodies: bool) -> Result<Page, Error>;

    /// Reads about `budget` entries, from where the last sweep stopped, and removes those that are
    /// expired or damaged. Returns how many it removed.
    fn sweep(&self, budget: usize, is_expired: &dyn Fn(&Record) -> bool) -> Result<u64, Error>;
}

/// A place for entries. Calls block, and come from many threads.
pub trait Store: Send + Sync {
    /// The entry under `key`. One that fails its checksum is an error, never a result.
    fn get(&self, key: &Key, read: Read) -> Result<Option<Entry>, Error>;

    /// Applies the changes in order. No reader ever sees half of one.
    fn write(&self, changes: &[Change]) -> Result<(), Error>;

    /// One page of records.
    fn scan(&self, scan: &Scan<'_>) -> Result<Page, Error>;

    /// Itself, if it has no index by URL.
    fn unindexed(&self) -> Option<&dyn Unindexed> {
        None
    }

    /// Saves counters and does periodic upkeep; more of it when no writes are waiting (`idle`).
    fn tick(&self, counts: &Counts, idle: bool) -> Result<(), Error>;

    /// The sum of the counters that were saved.
    fn counts(&self) -> Result<Counts, Error>;

    /// The bytes that the store takes.
    fn size(&self) -> Result<u64, Error>;

    /// Gives back the space of entries that were just removed.
    fn shrink(&self) -> Result<(), Error> {
        self.tick(&Counts::default(), true)
    }

    /// Applies the size cap and frees unused space. Returns how many entries were evicted.
    fn compact(&self) -> Result<u64, Error>;

    /// Takes or renews the right to fetch `key`, unless another owner has it. A store that no
    /// other process sees needs none.
    fn lease(&self, _key: &Key, _owner: u64, _time: Duration) -> Result<bool, Error> {
        Ok(true)
    }

    /// Gives up a lease, if `owner` still has it.
    fn release(&self, _key: &Key, _owner: u64) -> Result<(), Error> {
        Ok(())
    }

    /// [`Self::lease`], for a store where a second read costs more than knowing whether it is needed.
    fn take_lease(&self, key: &Key, owner: u64, time: Duration) -> Result<Grant, Error> {
        Ok(if self.lease(key, owner, time)? { Grant::Next } else { Grant::Refused })
    }

    /// Renews many leases, or with a `time` of zero releases them.
    fn set_leases(&self, keys: &[Key], owner: u64, time: Duration) -> Result<(), Error> {
        keys.iter().try_for_each(|key| match time {
            Duration::ZERO => self.release(key, owner),
            _ => self.lease(key, owner, time).map(drop),
        })
    }

    /// The earlier versions of an entry, newest first.
    fn history(&self, _key: &Key) -> Result<Vec<Entry>, Error> {
        Ok(Vec::new())
    }

    /// Entries and sizes by layer and site.
    fn sites(&self) -> Result<Vec<Site>, Error> {
        let mut sites = Sites::default();
        let passes = if self.unindexed().is_some() { &Layer::ALL[..1] } else { Layer::ALL };
        for &layer in passes {
            let mut scan = Scan { layer, prefix: "", after: None };
            loop {
                let page = match self.unindexed() {
                    Some(all) => all.walk(scan.after.as_deref(), false)?,
                    None => self.scan(&scan)?,
                };
                for record in page.listed.into_iter().flatten() {
                    sites.add(
                        record.layer,
                        record.site().into(),
                        hour_of(record.checked_at),
                        1,
                        record.body_size,
                    );
                }
                scan.after = page.next;
                if scan.after.is_none() {
                    break;
                }
            }
        }
        Ok(sites.finish())
    }

    /// Sites, size and counters together.
    fn stats(&self) -> Result<Stats, Error> {
        Ok(Stats { sites: self.sites()?, stored_size: self.size()?, counts: self.counts()? })
    }

    /// Checks the store's own structure.
    fn check(&self) -> Result<(), Error> {
        Ok(())
    }

    /// Rebuilds that structure around the entries that can still be read. Returns how many it dropped.
    fn repair(&self) -> Result<u64, Error> {
        Ok(0)
    }

    /// Deletes the copies of damaged parts that repairs have kept.
    fn discard_damaged(&self) -> Result<(), Error> {
        Ok(())
    }

    /// Writes what it has put off, because the cache is closing.
    fn finish(&self) {}

    /// Closes files and sockets; the next call opens them again. This runs before every `fork`.
    fn disconnect(&self) {}
}
