//! WARC (ISO 28500), versions 1.0 and 1.1.

mod read;
mod records;
mod revisits;
mod write;

pub(super) use read::read;
pub(super) use revisits::Revisits;
pub(super) use write::Writer;

/// The field of a response record that holds its provenance, as JSON.
const PROVENANCE: &str = "Crawlcache-Entry";
