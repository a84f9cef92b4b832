//! Links that never end. The look of a URL alone never makes a trap: its pages have to repeat themselves.

mod dates;
mod repetition;
mod session_ids;

pub(super) use self::repetition::{Lineage, Repetition};
pub(super) use self::session_ids::SessionIds;

crawlcache_core::named_enum! {
    /// A way in which a site has URLs without end.
    pub enum Trap {
        /// Pages for dates, of which a whole year has said nothing new.
        Calendar = "calendar",
        /// The same pages under ever new tokens.
        SessionId = "session-id",
        /// The same pages at ever longer URLs.
        EndlessPath = "endless-path",
        /// Numbered pages that all have the same text.
        EndlessList = "endless-list",
        /// Numbered pages that differ only in numbers. They may be real.
        LongChain = "long-chain",
    }
}

impl Trap {
    /// Whether a crawl that stops there is whole.
    pub fn is_certain(self) -> bool {
        self != Self::LongChain
    }
}
