//! The writes that an outage must not lose.
//!
//! A reply that is not stored costs a download. But without its claim a login's cookie would be
//! replayed to others, and without its delete a rejected page would be served again. So each is also
//! a file on this machine, for whichever process next reaches the store.

use std::collections::HashMap;
use std::path::PathBuf;
use std::sync::Mutex;
use std::{fs, io};

use crawlcache_core::codec::Effort;
use crawlcache_core::{Entry, Key, Layer};

use super::{key_named, unpack};
use crate::lock;
use crate::store::Change;

/// The content of a file that stands for a delete. Any other holds an entry.
const DELETE: &[u8] = b"delete";

pub(super) struct Backlog {
    changes: Mutex<HashMap<Key, Change>>,
    folder: PathBuf,
}

impl Backlog {
    pub(super) fn new(folder: PathBuf) -> Self {
        Self { changes: Mutex::default(), folder }
    }

    /// What it makes of `key`; `None` if it leaves that as the store has it.
    pub(super) fn get(&self, key: &Key) -> Option<Option<Entry>> {
        lock(&self.changes).get(key).map(|change| match change {
            Change::Put(entry) => Some(Entry::clone(entry)),
            Change::Delete(_) => None,
        })
    }

    /// All that waits, with what other processes have left.
    pub(super) fn load(&self) -> Vec<Change> {
        let mut changes = lock(&self.changes);
        for file in fs::read_dir(&self.folder).into_iter().flatten().flatten() {
            if let Some(key) = file.file_name().to_str().and_then(key_named)
                && !changes.contains_key(&key)
                && let Ok(value) = fs::read(file.path())
            {
                if value == DELETE {
                    changes.insert(key, Change::Delete(key));
                } else if let Ok(entry) = unpack(&key, &value, true) {
                    changes.insert(key, Change::Put(entry.into()));
                }
            }
        }
        changes.values().cloned().collect()
    }

    /// If a file cannot be written, its change still lasts as long as this process.
    pub(super) fn keep(&self, failed: &[&Change]) {
        let mut changes = lock(&self.changes);
        for &change in failed {
            let matters = !matches!(change, Change::Put(entry) if entry.record.layer != Layer::Claim);
            if matters && changes.insert(change.key(), change.clone()).is_none() {
                let _ = self.save(change);
            }
        }
    }

    pub(super) fn settle(&self, done: &[&Change]) {
        let mut changes = lock(&self.changes);
        for key in done.iter().map(|change| change.key()) {
            if changes.remove(&key).is_some() {
                let _ = fs::remove_file(self.folder.join(key.to_string()));
                if changes.is_empty() {
                    let _ = fs::remove_dir(&self.folder);
                }
            }
        }
    }

    fn save(&self, change: &Change) -> io::Result<()> {
        let mut builder = fs::DirBuilder::new();
        #[cfg(unix)]
        std::os::unix::fs::DirBuilderExt::mode(&mut builder, 0o700);
        builder.recursive(true).create(&self.folder)?;
        let file = self.folder.join(change.key().to_string());
        match change {
            Change::Put(entry) => fs::write(file, entry.pack(Effort::default())),
            Change::Delete(_) => fs::write(file, DELETE),
        }
    }
}
