//! The writes that an outage must not lose.
//!
//! A reply that is not stored costs a download. But without its claim a login's cookie would be
//! replayed to others, and without its delete a rejected page would be served again. So each is also
//! a file on this machine, for whichever process next reaches the store.

use std::collections::HashMap;
use std::io::Write;
use std::path::{Path, PathBuf};
use std::sync::Mutex;
use std::{fs, io};

use crawlcache_core::codec::Effort;
use crawlcache_core::{Entry, Key, Layer};

use super::{key_named, unpack};
use crate::lock;
use crate::store::{Change, private};

/// The content of a file that stands for a delete. Any other holds an entry.
const DELETE: &[u8] = b"delete";
/// Beyond this many, a change lasts only as long as its process.
const MOST_FILES: usize = 10_000;

pub(super) struct Backlog {
    changes: Mutex<HashMap<Key, Change>>,
    folder: Option<PathBuf>,
}

impl Backlog {
    pub(super) fn new(folder: Option<PathBuf>) -> Self {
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
        for file in self.folder.iter().flat_map(fs::read_dir).flatten().flatten() {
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

    /// A change without a file still lasts as long as this process. One that `is_denied` gets none, or a
    /// process with more rights would carry it out.
    pub(super) fn keep(&self, failed: &[&Change], is_denied: bool) {
        let mut changes = lock(&self.changes);
        for &change in failed {
            let matters = !matches!(change, Change::Put(entry) if entry.record.layer != Layer::Claim);
            if matters
                && changes.insert(change.key(), change.clone()).is_none()
                && let Some(folder) =
                    self.folder.as_ref().filter(|_| !is_denied && changes.len() <= MOST_FILES)
            {
                let _ = save(folder, change);
            }
        }
    }

    pub(super) fn settle(&self, done: &[&Change]) {
        let mut changes = lock(&self.changes);
        for key in done.iter().map(|change| change.key()) {
            if changes.remove(&key).is_some()
                && let Some(folder) = &self.folder
            {
                let _ = fs::remove_file(folder.join(key.to_string()));
                if changes.is_empty() {
                    let _ = fs::remove_dir(folder);
                }
            }
        }
    }
}

fn save(folder: &Path, change: &Change) -> io::Result<()> {
    private::create_private_folder(folder)?;
    let mut file =
        private::file_options().create(true).truncate(true).open(folder.join(change.key().to_string()))?;
    match change {
        Change::Put(entry) => file.write_all(&entry.pack(Effort::default())),
        Change::Delete(_) => file.write_all(DELETE),
    }
}

#[cfg(test)]
mod tests {
    use crawlcache_core::Digest;

    use super::*;

    /// How many of these deletes the process knows of, and how many the next one does.
    fn kept(folder: &Path, count: usize, is_denied: bool) -> [usize; 2] {
        let deletes: Vec<_> = (0..count).map(|it| Change::Delete(Digest::of(&it.to_le_bytes()))).collect();
        let [first, next] = [(); 2].map(|()| Backlog::new(Some(folder.into())));
        first.keep(&deletes.iter().collect::<Vec<_>>(), is_denied);
        [first, next].map(|backlog| backlog.load().len())
    }

    #[test]
    fn files_are_private_bounded_and_optional() {
        let home = tempfile::tempdir().unwrap();
        let folder = home.path().join("state");
        assert_eq!(kept(&folder, 3, true), [3, 0]);
        assert_eq!(kept(&folder, MOST_FILES + 1, false), [MOST_FILES + 1, MOST_FILES]);
        let file = folder.read_dir().unwrap().next().unwrap().unwrap().path();
        assert_eq!(kept(&file.join("no folder"), 3, false), [3, 0]);
        #[cfg(unix)]
        for path in [folder, file] {
            assert_eq!(std::os::unix::fs::MetadataExt::mode(&path.metadata().unwrap()) & 0o077, 0);
        }
    }
}
