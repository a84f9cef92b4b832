//! The deletes that an outage must not lose.
//!
//! A reply that is not stored costs a download, but a rejected page that is not deleted would be served
//! again. So each delete is also a file on this machine, for whichever process next reaches the store.

use std::collections::HashSet;
use std::io::Write;
use std::path::{Path, PathBuf};
use std::sync::Mutex;
use std::{fs, io};

use crawlcache_core::Key;
use crawlcache_folder::private;

use super::key_named;
use crate::lock;
use crate::store::Change;

/// The content of each file.
const DELETE: &[u8] = b"delete";
/// Beyond this many, a delete lasts only as long as its process.
const MOST_FILES: usize = 10_000;

pub(super) struct Backlog {
    deleted: Mutex<HashSet<Key>>,
    folder: Option<PathBuf>,
}

impl Backlog {
    pub(super) fn new(folder: Option<PathBuf>) -> Self {
        Self { deleted: Mutex::default(), folder }
    }

    /// Whether `key` is waiting to be deleted.
    pub(super) fn has(&self, key: &Key) -> bool {
        lock(&self.deleted).contains(key)
    }

    /// All that waits, with what other processes have left.
    pub(super) fn load(&self) -> Vec<Change> {
        let mut deleted = lock(&self.deleted);
        let files = self.folder.iter().flat_map(fs::read_dir).flatten().flatten();
        deleted.extend(files.filter_map(|file| key_named(file.file_name().to_str()?)));
        deleted.iter().copied().map(Change::Delete).collect()
    }

    /// A delete without a file still lasts as long as this process. One that `is_denied` gets none, or a
    /// process with more rights would carry it out.
    pub(super) fn keep(&self, failed: &[&Change], is_denied: bool) {
        let mut deleted = lock(&self.deleted);
        for change in failed {
            if let Change::Delete(key) = change
                && deleted.insert(*key)
                && let Some(folder) =
                    self.folder.as_ref().filter(|_| !is_denied && deleted.len() <= MOST_FILES)
            {
                let _ = save(folder, key);
            }
        }
    }

    pub(super) fn settle(&self, done: &[&Change]) {
        let mut deleted = lock(&self.deleted);
        for key in done.iter().map(|change| change.key()) {
            if deleted.remove(&key)
                && let Some(folder) = &self.folder
            {
                let _ = fs::remove_file(folder.join(key.to_string()));
                if deleted.is_empty() {
                    let _ = fs::remove_dir(folder);
                }
            }
        }
    }
}

fn save(folder: &Path, key: &Key) -> io::Result<()> {
    private::create_private_folder(folder)?;
    private::file_options().create(true).truncate(true).open(folder.join(key.to_string()))?.write_all(DELETE)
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
