//! The HTTP layer: carries out the policy's decisions.

mod fetch;
mod find;
mod lookup;
mod redirects;
mod screening;
mod senders;
mod sessions;

use std::time::Duration;

use crawlcache_core::{Entry, Reason};

pub use fetch::{Fetch, Verdict};
use find::Found;
pub use lookup::{Lookup, OfflineMiss, Step, Wait};
pub(crate) use senders::names_sender;

crawlcache_core::named_enum! {
    /// Where a reply came from.
    pub enum Outcome {
        /// From the cache, without asking the origin.
        Hit = "hit",
        /// From the cache, after the origin confirmed it.
        Revalidated = "revalidated",
        /// From the cache although expired, because the origin failed.
        Stale = "stale",
        /// From the origin.
        Miss = "miss",
        /// From the origin, without a look at the cache.
        Bypass = "bypass",
    }
}

/// A reply from the cache.
#[derive(Debug, Clone)]
pub struct Hit {
    /// The reply, with its body decoded.
    pub entry: Entry,
    /// Hit, revalidated or stale.
    pub outcome: Outcome,
    /// Why it was served.
    pub reason: Reason,
    /// The time since the origin last sent or confirmed it.
    pub age: Duration,
}
