//! The little that a service must offer: bytes under names.

use std::time::Duration;

use bytes::Bytes;
use crawlcache_core::{Key, units};

use crate::store::Grant;
use crate::{Counts, Error};

/// Why a call failed. The text never holds a secret.
#[derive(Debug, Clone)]
pub(super) enum Failure {
    /// The service does not answer.
    Down(String),
    /// One node of it does not, and the backend now fails fast for that node's names.
    #[cfg_attr(not(feature = "redis"), allow(dead_code))]
    PartlyDown(String),
    /// A setting is wrong, such as the password.
    Denied(String),
    /// The service declined this one call, at once.
    Refused(String),
}

impl Failure {
    pub(super) fn timeout(waited: Duration) -> Self {
        Self::Down(format!("no answer within {}", units::show_duration(waited)))
    }

    pub(super) fn into_cause(self) -> String {
        let (Self::Down(why) | Self::PartlyDown(why) | Self::Denied(why) | Self::Refused(why)) = self;
        why
    }
}

impl From<Failure> for Error {
    fn from(failure: Failure) -> Self {
        Self::Unavailable(failure.into_cause())
    }
}

/// Sets or deletes one name.
pub(super) struct Write {
    pub(super) name: String,
    pub(super) value: Option<Bytes>,
}

impl Write {
    pub(super) fn put(name: String, value: impl Into<Bytes>) -> Self {
        Self { name, value: Some(value.into()) }
    }

    pub(super) fn delete(name: String) -> Self {
        Self { name, value: None }
    }
}

/// One page of names.
pub(super) struct Listing {
    /// Each with the size of its value.
    pub(super) names: Vec<(String, u64)>,
    /// Where the listing goes on, if it does.
    pub(super) next: Option<String>,
}

/// A service. It puts our namespace before every name, and sees no name without it.
pub(super) trait Backend: Send + Sync {
    /// Checks that the whole service answers and accepts our credentials.
    fn probe(&self) -> Result<(), Failure>;

    /// The value of each name.
    fn get(&self, names: Vec<String>) -> Result<Vec<Option<Bytes>>, Failure>;

    /// Applies writes to different names, in any order. One that is refused stops no other.
    fn write(&self, writes: Vec<Write>) -> Result<(), Failure>;

    /// Names that start with `prefix`: about `limit` of them, or as many as suits the service.
    fn list(&self, prefix: &str, after: Option<&str>, limit: Option<usize>) -> Result<Listing, Failure>;

    /// Closes sockets and ends threads; the next call starts them again.
    fn disconnect(&self) {}

    /// What the service can do atomically, if it can.
    fn atomics(&self) -> Option<&dyn Atomics> {
        None
    }
}

/// Leases and counters, as [`Store`](crate::store::Store) describes them.
pub(super) trait Atomics {
    fn take_lease(&self, key: &Key, owner: u64, time: Duration) -> Result<Grant, Failure>;
    fn set_leases(&self, keys: &[Key], owner: u64, time: Duration) -> Result<(), Failure>;
    fn add_counts(&self, counts: &Counts) -> Result<(), Failure>;
    fn counts(&self) -> Result<Counts, Failure>;
}
