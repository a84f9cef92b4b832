//! The names of a folder's files, and its locks. Nothing else in the folder is ever touched.

use std::fs::{self, File, TryLockError};
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant, SystemTime};

use crate::error::{Error, Result};
use crate::private;

pub(crate) const INDEX: &str = "crawlcache.db";
pub(crate) const JOURNAL: &str = "crawlcache.db-wal";
pub(crate) const INDEX_SIDE_FILES: [&str; 3] = [JOURNAL, "crawlcache.db-shm", "crawlcache.db-journal"];
pub(crate) const DRAFT: &str = "crawlcache.db-draft";
pub(crate) const LEASES: &str = "crawlcache.leases";
pub(crate) const DAMAGED: &str = "crawlcache.damaged";
pub(crate) const MIGRATING: &str = "crawlcache.migrating";
pub(crate) const WRITE_LOCK: &str = "crawlcache.lock";
/// Held by whoever is emptying a pack.
pub(crate) const COMPACTION_LOCK: &str = "crawlcache.compaction";
pub(crate) const LOCK_PATIENCE: Duration = Duration::from_secs(20);

const CACHEDIR_TAG: &str = "Signature: 8a477f597d28d172789f06886806bc55\n\
    # A cache made by crawlcache. For this tag, see https://bford.info/cachedir/\n";

#[derive(Clone)]
pub(crate) struct Files(PathBuf);

/// A pack's number, and the random salt of its checksums. A stored body cannot know that, so no part of
/// one can pass for a frame.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct PackName {
    pub(crate) id: i64,
    pub(crate) salt: i64,
}

impl std::fmt::Display for PackName {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(formatter, "crawlcache-{:06}-{:016x}.pack", self.id, self.salt)
    }
}

/// Changes when the index is replaced or deleted, and while there is none, when any file comes or goes.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Identity {
    #[cfg(unix)]
    Index(u64, u64),
    #[cfg(not(unix))]
    Index(Option<SystemTime>),
    Missing(Option<SystemTime>),
}

/// Unlocked when dropped, or when its process ends.
pub(crate) struct Lock(pub(crate) File);

impl Drop for Lock {
    fn drop(&mut self) {
        let _ = self.0.unlock();
    }
}

impl Files {
    /// Absolute, since the program may change its directory later.
    pub(crate) fn new(path: &Path) -> io::Result<Self> {
        std::path::absolute(path).map(Self)
    }

    pub(crate) fn path(&self, name: impl AsRef<Path>) -> PathBuf {
        self.0.join(name)
    }

    pub(crate) fn create_folder(&self) -> io::Result<()> {
        private::create_private_folder(&self.0)?;
        // In a folder with other things in it, these would hide those from git and from backups.
        if fs::read_dir(&self.0)?.next().is_none() {
            for (name, text) in [(".gitignore", "*\n"), ("CACHEDIR.TAG", CACHEDIR_TAG)] {
                let _ = self.open(name).and_then(|mut file| file.write_all(text.as_bytes()));
            }
        }
        Ok(())
    }

    pub(crate) fn open(&self, name: impl AsRef<Path>) -> io::Result<File> {
        private::file_options().create(true).truncate(false).open(self.path(name))
    }

    pub(crate) fn remove(&self, name: impl AsRef<Path>) -> io::Result<()> {
        match fs::remove_file(self.path(name)) {
            Err(error) if error.kind() != io::ErrorKind::NotFound => Err(error),
            _ => Ok(()),
        }
    }

    /// Makes the folder's list of names survive a power cut, where the system can.
    pub(crate) fn sync_names(&self) {
        let _ = File::open(&self.0).and_then(|folder| folder.sync_all());
    }

    pub(crate) fn length(&self, name: impl AsRef<Path>) -> u64 {
        fs::metadata(self.path(name)).map_or(0, |metadata| metadata.len())
    }

    pub(crate) fn size(&self) -> Result<u64> {
        let named = [INDEX, LEASES].into_iter().chain(INDEX_SIDE_FILES).map(|name| self.length(name));
        Ok(named.chain(self.packs()?.iter().map(|pack| self.length(pack.to_string()))).sum())
    }

    /// Oldest first.
    pub(crate) fn packs(&self) -> Result<Vec<PackName>> {
        let parse = |name: &str| {
            let (id, salt) = name.strip_circumfix("crawlcache-", ".pack")?.split_once('-')?;
            let pack = PackName { id: id.parse().ok()?, salt: u64::from_str_radix(salt, 16).ok()? as i64 };
            (pack.to_string() == name).then_some(pack)
        };
        let mut packs = Vec::new();
        match fs::read_dir(&self.0) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => {}
            listing => {
                for file in listing? {
                    packs.extend(file?.file_name().to_str().and_then(parse));
                }
            }
        }
        packs.sort();
        Ok(packs)
    }

    pub(crate) fn identity(&self) -> Identity {
        #[cfg(unix)]
        use std::os::unix::fs::MetadataExt;
        match fs::metadata(self.path(INDEX)) {
            #[cfg(unix)]
            Ok(index) => Identity::Index(index.dev(), index.ino()),
            #[cfg(not(unix))]
            Ok(index) => Identity::Index(index.created().ok()),
            Err(_) => Identity::Missing(fs::metadata(&self.0).and_then(|folder| folder.modified()).ok()),
        }
    }

    /// Each call opens the file anew, so the lock keeps out other threads too.
    pub(crate) fn lock(&self, name: &str, patience: Duration) -> Result<Lock> {
        let (file, started) = (self.open(name)?, Instant::now());
        loop {
            match file.try_lock() {
                Ok(()) => return Ok(Lock(file)),
                Err(TryLockError::Error(error)) => return Err(error.into()),
                Err(_) if started.elapsed() >= patience => return Err(Error::Locked),
                Err(_) => std::thread::sleep(Duration::from_millis(1).max(started.elapsed() / 500)),
            }
        }
    }

    /// A name in the folder of damaged parts, which only `rm --all` empties.
    pub(crate) fn damaged_path(&self, name: &str) -> io::Result<PathBuf> {
        private::create_private_folder(&self.path(DAMAGED))?;
        Ok(self.path(DAMAGED).join(name))
    }

    /// `None` if the system does not say.
    pub(crate) fn free_space(&self) -> Option<u64> {
        #[cfg(unix)]
        return rustix::fs::statvfs(&self.0).ok().map(|disk| disk.f_bavail.saturating_mul(disk.f_frsize));
        #[cfg(not(unix))]
        None
    }

    /// Whether all who open the folder share one kernel's memory, as SQLite's write-ahead log needs. A file
    /// system that is not known to be local is taken for a network's.
    pub(crate) fn is_local(&self) -> bool {
        #[cfg(any(target_os = "linux", target_os = "android"))]
        return rustix::fs::statfs(&self.0).is_ok_and(|disk| LOCAL_TYPES.contains(&(disk.f_type as u32)));
        #[cfg(target_vendor = "apple")]
        return rustix::fs::statfs(&self.0).is_ok_and(|disk| disk.f_flags & MNT_LOCAL != 0);
        // On Windows a mapped drive resolves to its share.
        #[cfg(not(any(target_os = "linux", target_os = "android", target_vendor = "apple")))]
        self.0
            .canonicalize()
            .is_ok_and(|real| cfg!(windows) && !real.to_string_lossy().starts_with(r"\\?\UNC"))
    }
}

#[cfg(target_vendor = "apple")]
const MNT_LOCAL: u32 = 0x1000;

/// From statfs(2): ext2 to ext4, XFS, Btrfs, ZFS, F2FS, bcachefs, tmpfs, ramfs, overlayfs, eCryptfs, FAT, exFAT.
#[cfg(any(target_os = "linux", target_os = "android"))]
const LOCAL_TYPES: [u32; 12] = [
    0xef53, 0x58465342, 0x9123683e, 0x2fc12fc1, 0xf2f52010, 0xca451a4e, 0x01021994, 0x858458f6, 0x794c7630,
    0xf15f, 0x4d44, 0x2011bab0,
];
