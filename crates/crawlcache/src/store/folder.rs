//! A folder as a store. `crawlcache-folder` has its files.

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use crawlcache_core::{Digest, Entry, Key, Mode};
use crawlcache_folder::{self as folder, Folder, Options};

use super::site::Sites;
use super::{Change, Damaged, Page, Read, Scan, Site, Store};
use crate::{Counts, Error, Settings};

const PAGE_LENGTH: usize = 500;
/// Many scans want no more than their start.
const FIRST_PAGE_LENGTH: usize = 50;

pub(super) struct FolderStore {
    folder: Folder,
    path: PathBuf,
}

fn convert(error: folder::Error, path: &Path) -> Error {
    match error {
        folder::Error::Refused(why) => Error::open(path.display(), why),
        folder::Error::Entry(damage) => Error::DamagedEntry(damage),
        folder::Error::Index(why) => Error::DamagedStore(why),
        folder::Error::Locked => Error::Locked,
        folder::Error::NoRoom(why) | folder::Error::Unavailable(why) => Error::Unavailable(why),
    }
}

impl FolderStore {
    pub(super) fn open(path: &Path, settings: &Settings) -> Result<Self, Error> {
        let is_offline = settings.policy.mode == Mode::Offline;
        let options = Options {
            max_size: settings.max_size,
            history: settings.history,
            effort: settings.effort,
            may_create: settings.create && !is_offline,
            records_uses: !is_offline,
            on_warning: Arc::clone(&settings.on_warning),
        };
        let folder = Folder::open(path, options).map_err(|error| Error::open(path.display(), error))?;
        Ok(Self { folder, path: path.into() })
    }

    fn with<T>(&self, work: impl FnOnce(&Folder) -> Result<T, folder::Error>) -> Result<T, Error> {
        work(&self.folder).map_err(|error| convert(error, &self.path))
    }
}

impl Store for FolderStore {
    fn get(&self, key: &Key, read: Read) -> Result<Option<Entry>, Error> {
        self.with(|folder| folder.get(key, read.body, read.is_use))
    }

    fn write(&self, changes: &[Change]) -> Result<(), Error> {
        let changes = changes.iter().map(|change| match change {
            Change::Put(entry) => folder::Change::Put(entry),
            Change::Delete(key) => folder::Change::Delete(*key),
        });
        self.with(|folder| folder.write(&changes.collect::<Vec<_>>()))
    }

    fn scan(&self, scan: &Scan<'_>) -> Result<Page, Error> {
        let after = scan.after.as_deref().and_then(|after| after.split_once(' '));
        let after = after.map_or((scan.prefix, i64::MIN), |(id, url)| (url, id.parse().unwrap_or(i64::MAX)));
        let limit = if scan.after.is_none() { FIRST_PAGE_LENGTH } else { PAGE_LENGTH };
        let rows = self.with(|folder| folder.list(scan.layer, scan.prefix, after, limit))?;
        let next = rows.get(limit - 1).map(|last| format!("{} {}", last.id, last.url));
        let listed = rows.into_iter().map(|folder::Listed { id, url, record }| {
            record.map_err(|damage| Damaged { key: Digest::from_halves(id, 0), url, damage })
        });
        Ok(Page { listed: listed.collect(), next })
    }

    fn tick(&self, counts: &Counts, idle: bool) -> Result<(), Error> {
        let counts: Vec<_> = counts.0.iter().map(|(name, count)| (name.as_str(), *count)).collect();
        self.with(|folder| folder.tick(&counts, idle))
    }

    fn counts(&self) -> Result<Counts, Error> {
        let counters = self.with(Folder::counters)?;
        Ok(Counts(counters.into_iter().map(|(name, count)| (name, count as u64)).collect()))
    }

    fn size(&self) -> Result<u64, Error> {
        self.with(Folder::size)
    }

    fn shrink(&self) -> Result<(), Error> {
        self.with(Folder::shrink)
    }

    fn compact(&self) -> Result<u64, Error> {
        self.with(Folder::compact)
    }

    fn lease(&self, key: &Key, owner: u64, time: Duration) -> Result<bool, Error> {
        self.with(|folder| folder.lease(key, owner, time))
    }

    fn release(&self, key: &Key, owner: u64) -> Result<(), Error> {
        self.lease(key, owner, Duration::ZERO).map(drop)
    }

    fn history(&self, key: &Key) -> Result<Vec<Entry>, Error> {
        self.with(|folder| folder.history(key))
    }

    fn sites(&self) -> Result<Vec<Site>, Error> {
        let mut sites = Sites::default();
        for row in self.with(Folder::sites)? {
            sites.add(row.layer, row.name, row.hour, row.entries, row.size);
        }
        Ok(sites.finish())
    }

    fn check(&self) -> Result<(), Error> {
        self.with(Folder::check)
    }

    fn repair(&self) -> Result<u64, Error> {
        self.with(Folder::repair)
    }

    fn discard_damaged(&self) -> Result<(), Error> {
        self.with(Folder::discard_damaged)
    }

    fn finish(&self) {
        self.folder.finish();
    }

    fn disconnect(&self) {
        self.folder.disconnect();
    }
}
