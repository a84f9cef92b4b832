//! Looking at what is stored, and cleaning it up. Unlike requests, these report their errors.

mod explain;
mod remove;
mod upkeep;

pub use self::explain::{Difference, Explanation};
pub use self::upkeep::{Collected, Verification};
use crate::store::Stats;
use crate::{Cache, Error};

/// Removes, checks and tidies what a cache holds.
#[derive(Debug, Clone, Copy)]
pub struct Upkeep<'a> {
    cache: &'a Cache,
}

impl Cache {
    /// Removing entries, finding damage and freeing space.
    pub fn upkeep(&self) -> Upkeep<'_> {
        Upkeep { cache: self }
    }

    /// What the cache holds and has saved.
    pub fn stats(&self) -> Result<Stats, Error> {
        self.flush();
        self.engine.tick(false);
        self.engine.with_store(|store| store.stats())
    }
}
