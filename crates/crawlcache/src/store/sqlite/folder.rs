//! The files of a cache folder. Nothing else in the folder is ever touched.

use std::fs::{self, File};
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use crate::store::private;

pub(super) const DATABASE: &str = "crawlcache.db";
pub(super) const JOURNAL: &str = "crawlcache.db-wal";
pub(super) const LEASES: &str = "crawlcache.leases";
pub(super) const SALVAGE: &str = "crawlcache.salvage";
const JOURNAL_INDEX: &str = "crawlcache.db-shm";

const CACHEDIR_TAG: &str = "Signature: 8a477f597d28d172789f06886806bc55\n\
    # A cache made by crawlcache. For this tag, see https://bford.info/cachedir/\n";

#[derive(Clone)]
pub(super) struct Folder(PathBuf);

impl Folder {
    /// Absolute, since the program may change its directory later.
    pub(super) fn new(path: &Path) -> io::Result<Self> {
        std::path::absolute(path).map(Self)
    }

    pub(super) fn file(&self, name: &str) -> PathBuf {
        self.0.join(name)
    }

    /// Makes the folder and an empty database file, whose permissions SQLite gives its side files.
    pub(super) fn create(&self) -> io::Result<()> {
        if self.file(DATABASE).exists() {
            return Ok(());
        }
        private::create_private_folder(&self.0)?;
        // In a folder with other things in it, these would hide those from git and from backups.
        if fs::read_dir(&self.0)?.next().is_none() {
            for (name, text) in [(".gitignore", "*\n"), ("CACHEDIR.TAG", CACHEDIR_TAG)] {
                let _ = self.open_private(name).and_then(|mut file| file.write_all(text.as_bytes()));
            }
        }
        // Closing any descriptor of a file drops the process's locks on it, so never open one that exists.
        match private::file_options().create_new(true).open(self.file(DATABASE)) {
            Err(error) if error.kind() != io::ErrorKind::AlreadyExists => Err(error),
            _ => Ok(()),
        }
    }

    pub(super) fn open_private(&self, name: &str) -> io::Result<File> {
        private::file_options().create(true).truncate(false).open(self.file(name))
    }

    pub(super) fn file_size(&self, name: &str) -> u64 {
        fs::metadata(self.file(name)).map_or(0, |metadata| metadata.len())
    }

    pub(super) fn size(&self) -> u64 {
        [DATABASE, JOURNAL, JOURNAL_INDEX, LEASES].into_iter().map(|name| self.file_size(name)).sum()
    }
}
