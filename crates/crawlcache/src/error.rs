use crawlcache_core::{Damage, Invalid};

/// What can go wrong in opening, inspecting or cleaning a cache. Requests never see one.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// A setting is wrong.
    #[error(transparent)]
    Invalid(#[from] Invalid),
    /// The location cannot be used.
    #[error("cannot open the cache at {location}: {why}")]
    Open {
        /// The location, with any password masked.
        location: String,
        /// The cause.
        why: String,
    },
    /// What was asked for is not in the cache.
    #[error("{0}")]
    Absent(String),
    /// One entry is damaged.
    #[error("a stored entry is damaged: {0}")]
    DamagedEntry(Damage),
    /// The store's own structure is damaged.
    #[error("the database is damaged: {0}")]
    DamagedStore(String),
    /// Another process has kept the store locked for a long time.
    #[error("another process keeps it locked")]
    Locked,
    /// The store cannot be read or written just now.
    #[error("{0}")]
    Unavailable(String),
}

impl Error {
    /// An [`Error::Open`].
    pub fn open(location: impl ToString, why: impl ToString) -> Self {
        Self::Open { location: location.to_string(), why: why.to_string() }
    }
}

impl From<std::io::Error> for Error {
    fn from(error: std::io::Error) -> Self {
        Self::Unavailable(error.to_string())
    }
}

/// Not as its source, or a chain of causes would say it twice.
impl From<Damage> for Error {
    fn from(damage: Damage) -> Self {
        Self::DamagedEntry(damage)
    }
}
