//! What the user tells an import.

use crawlcache_core::Headers;

/// Who fetched the pages of a source.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Identity {
    /// Nobody who was logged in, except where a request shows otherwise.
    Anonymous,
    /// The user of this name.
    Named(String),
}

/// What a source cannot say for itself.
#[derive(Debug, Clone, Default)]
pub struct ImportOptions {
    /// Without one, a record is skipped unless it shows who was asking.
    pub identity: Option<Identity>,
    /// The headers of the requests that the source does not hold.
    pub headers: Headers,
    /// The scheme of SiteOne's entries; by default `https` on port 443, else `http`.
    pub scheme: Option<String>,
}
