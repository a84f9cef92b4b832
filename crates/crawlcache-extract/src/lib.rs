//! Learns a site's layout once, then extracts its records without an LLM.
//!
//! ```
//! use crawlcache_extract::{Extractor, Options};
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

mod apply;
mod declared;
mod error;
pub mod learn;
mod llm;
mod question;
mod stored;
pub mod watch;

pub use apply::{
    Doubt, Field, FieldSelectors, Kind, NumberFormat, Page, Reading, Record, Refusal, Schema, Selector,
    SelectorSet, Signal, UNCLEAR, read_columns,
};
pub use crawlcache_html::Limits;
pub use error::{ExtractError, InputError, SynthesisError};
pub use llm::Llm;
pub use question::{Question, Synthesizer};
pub use stored::*;
