use std::io;

use crawlcache_core::Damage;
use rusqlite::{ErrorCode, ffi};

/// Why a folder cannot be read or written.
#[derive(Debug, Clone, thiserror::Error)]
pub enum Error {
    /// This release must leave it alone.
    #[error("{0}")]
    Refused(String),
    /// One entry is damaged.
    #[error("{0}")]
    Entry(Damage),
    /// The index is damaged, or disagrees with the packs.
    #[error("{0}")]
    Index(String),
    /// Another process has held the write lock for a long time.
    #[error("another process keeps it locked")]
    Locked,
    /// The disk is full.
    #[error("{0}")]
    NoRoom(String),
    /// Any other failure of the system.
    #[error("{0}")]
    Unavailable(String),
}

pub(crate) type Result<T> = std::result::Result<T, Error>;

/// `None` in place of a damaged entry.
pub(crate) fn if_sound<T>(result: Result<T>) -> Result<Option<T>> {
    match result {
        Err(Error::Entry(_)) => Ok(None),
        other => other.map(Some),
    }
}

impl From<Damage> for Error {
    fn from(damage: Damage) -> Self {
        Self::Entry(damage)
    }
}

impl From<io::Error> for Error {
    fn from(error: io::Error) -> Self {
        match error.kind() {
            io::ErrorKind::StorageFull | io::ErrorKind::QuotaExceeded => Self::NoRoom(error.to_string()),
            _ => Self::Unavailable(error.to_string()),
        }
    }
}

impl From<rusqlite::Error> for Error {
    fn from(error: rusqlite::Error) -> Self {
        use ErrorCode::*;
        let (why, detail) = (error.to_string(), error.sqlite_error().map(|error| error.extended_code.get()));
        match error.sqlite_error_code() {
            // Our statements are fixed, so one that does not fit the schema or the values means damage too.
            None | Some(DatabaseCorrupt | NotADatabase | ConstraintViolation | TypeMismatch | Unknown) => {
                Self::Index(why)
            }
            Some(DatabaseBusy) => Self::Locked,
            Some(DiskFull) => Self::NoRoom(why),
            _ if detail == Some(ffi::SQLITE_IOERR_SHMSIZE) => Self::NoRoom(why),
            _ => Self::Unavailable(why),
        }
    }
}
