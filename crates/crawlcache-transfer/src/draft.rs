//! A file that gets its name only once it is whole.

use std::fs::{self, File};
use std::io;
use std::path::Path;

use tempfile::TempPath;

const PREFIX: &str = ".crawlcache-";
const SUFFIX: &str = ".draft";

/// On Linux it has no name, so nothing is left however the program ends. Elsewhere it is hidden and
/// locked, and the next export to that folder removes it if its writer is gone.
pub(crate) struct Draft {
    pub(crate) file: File,
    name: Option<TempPath>,
}

impl Draft {
    pub(crate) fn beside(target: &Path) -> io::Result<Self> {
        let folder = target.parent().unwrap_or(target);
        remove_abandoned(folder);
        #[cfg(target_os = "linux")]
        {
            use rustix::fs::{Mode, OFlags, open};
            let flags = OFlags::TMPFILE | OFlags::WRONLY | OFlags::CLOEXEC;
            if Path::new("/proc/self/fd").exists()
                && let Ok(file) = open(folder, flags, Mode::RUSR | Mode::WUSR)
            {
                return Ok(Self { file: file.into(), name: None });
            }
        }
        let (file, name) = names().tempfile_in(folder)?.into_parts();
        let _ = file.try_lock();
        Ok(Self { file, name: Some(name) })
    }

    pub(crate) fn publish(self, target: &Path) -> io::Result<()> {
        self.file.sync_all()?;
        #[cfg(target_os = "linux")]
        if self.name.is_none() {
            use std::os::fd::AsRawFd;

            use rustix::fs::{AtFlags, CWD, linkat};
            // A link cannot replace a file, so the draft has a name for a moment.
            self.file.lock()?;
            let source = format!("/proc/self/fd/{}", self.file.as_raw_fd());
            let link = |name: &Path| Ok(linkat(CWD, &source, CWD, name, AtFlags::SYMLINK_FOLLOW)?);
            return Ok(names().make_in(target.parent().unwrap_or(target), link)?.persist(target)?);
        }
        self.name.map_or(Ok(()), |name| Ok(name.persist(target)?))
    }
}

fn names() -> tempfile::Builder<'static, 'static> {
    let mut names = tempfile::Builder::new();
    names.prefix(PREFIX).suffix(SUFFIX);
    names
}

fn remove_abandoned(folder: &Path) {
    for entry in fs::read_dir(folder).into_iter().flatten().flatten() {
        let is_draft =
            entry.file_name().to_str().is_some_and(|name| name.strip_circumfix(PREFIX, SUFFIX).is_some());
        // An empty one may be about to be locked.
        if is_draft
            && entry.metadata().is_ok_and(|found| found.is_file() && found.len() > 0)
            && File::open(entry.path()).is_ok_and(|file| file.try_lock().is_ok())
        {
            let _ = fs::remove_file(entry.path());
        }
    }
}
