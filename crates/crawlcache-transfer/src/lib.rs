//! Moves replies in and out of a [`crawlcache::Cache`]: archives, other tools' caches, and other locations.
//!
//! Each reader turns its format into captures, and the importer plays those to the engine as if
//! they were being fetched. So they get the keys, and pass the tests, of any other reply.

mod capture;
mod copy;
mod draft;
mod export;
mod exported;
mod har;
mod importer;
mod input;
mod json;
mod jsonl;
mod options;
mod provenance;
mod report;
mod scrapy;
mod siteone;
mod sources;
mod target;
mod times;
mod warc;
mod wire;

pub use copy::copy;
pub use export::{Archive, ExportOptions, export, export_file};
pub use options::{Identity, ImportOptions};
pub use report::{Report, Skip, Skipped};
pub use siteone::has_siteone_files;
pub use sources::{Format, Source, import};
