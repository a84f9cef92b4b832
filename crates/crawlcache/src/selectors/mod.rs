//! The selector layer: learn a site's layout once, then extract without an LLM.
//!
//! ```
//! use crawlcache::selectors::{Extractor, Options};
//! use crawlcache::{Cache, Settings};
//!
//! let cache = Cache::open(&"memory:".parse()?, Settings::default())?;
//! let schema = r#"{"title": "string", "price": "number"}"#.parse()?;
//! let extractor = Extractor::new(&cache, schema, Options::default());
//!
//! let example = serde_json::json!({"title": "Dune", "price": 9.99});
//! extractor.learn(&"https://shop.example/1".parse()?, "<h1>Dune</h1><p class=price>$9.99", &example)?;
//!
//! let records = extractor.extract(&"https://shop.example/2".parse()?, "<h1>Emma</h1><p class=price>$1,200")?;
//! assert_eq!(records[0]["title"], "Emma");
//! assert_eq!(records[0]["price"], 1200.0);
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

mod extractor;
mod keyed;
mod manage;
mod question;
mod shelf;
mod shelves;
mod synthesis;

pub use crawlcache_html::Limits;
pub use crawlcache_html::extract::{Field, Kind, Record, Schema, SelectorSet};

pub use self::extractor::{Extractor, Options, Tally};
pub use self::keyed::{KeyedSet, KeyedSets};
pub use self::manage::StoredSet;
pub use self::question::{Question, SynthesisError, Synthesizer};

/// Why there are no records, or a set was not stored.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum ExtractError {
    /// No set vouches for the page, and none could be learned.
    #[error("no selectors for this page: {0}")]
    NoSelectors(String),
    /// The synthesizer failed, or gave what is not on the page.
    #[error(transparent)]
    Synthesis(#[from] SynthesisError),
    /// A page is over a limit, or an example or a set is wrong.
    #[error(transparent)]
    Input(#[from] crawlcache_html::Error),
    /// There is no set with this id.
    #[error("there is no selector set with the id {0:?}")]
    UnknownSet(String),
    /// The store failed while sets were listed or changed. Extracting never fails for that.
    #[error(transparent)]
    Cache(#[from] crate::Error),
}
