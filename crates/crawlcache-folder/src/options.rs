use std::sync::Arc;

use crawlcache_core::codec::Effort;

/// How one program uses a folder. None of it is stored.
#[derive(Clone)]
pub struct Options {
    /// The most bytes that the folder may take.
    pub max_size: Option<u64>,
    /// How many earlier versions of each entry to keep.
    pub history: u32,
    /// How much CPU to spend on compression.
    pub effort: Effort,
    /// Whether a folder without a cache gets a new one.
    pub may_create: bool,
    /// Whether reads put off an entry's eviction.
    pub records_uses: bool,
    /// Gets word of repairs.
    pub on_warning: Arc<dyn Fn(&str) + Send + Sync>,
}
