//! Reading typed records from a page with a [`SelectorSet`].
//!
//! ```
//! use crawlcache_html::Limits;
//! use crawlcache_extract::{Page, Schema, SelectorSet};
//!
//! let schema: Schema = r#"{"title": "string", "price": "number"}"#.parse()?;
//! let set = SelectorSet::parse(r#"{"fields": {"title": "h1", "price": "p.price"}}"#, &schema)?;
//! let url = "https://example.com/dune".parse()?;
//! let page = Page::parse(&url, "<h1>Dune</h1><p class=price>1.299,50 €", Limits::default())?;
//! assert_eq!(set.read(&schema, &page, false)?.records[0]["price"], 1299.5);
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

mod amount;
mod columns;
mod counts;
mod date;
mod json;
mod locale;
mod multiplier;
mod number;
mod number_format;
mod outline;
mod page;
mod part;
mod reading;
mod schema;
mod selector;
mod set;
mod signal;
mod spelling;
mod step;
mod value;
mod vote;
mod wording;

pub(crate) use self::amount::amount_text;
pub use self::columns::read_columns;
pub(crate) use self::counts::{Known, among};
pub(crate) use self::json::json_text;
pub(crate) use self::locale::is_currency;
pub use self::number_format::NumberFormat;
pub use self::page::Page;
pub(crate) use self::page::{Scope, is_link_attribute};
pub(crate) use self::part::has_content;
pub use self::reading::{Doubt, Reading, Refusal, UNCLEAR};
pub(crate) use self::reading::{is_there, nest, note_unclear};
pub use self::schema::{Field, Schema};
pub use self::selector::Selector;
pub use self::set::{FieldSelectors, SelectorSet};
pub use self::signal::Signal;
pub(crate) use self::signal::{Observation, TOO_LONG, masked_phrase};
pub(crate) use self::spelling::Spelling;
pub(crate) use self::step::Found;
pub use self::value::Kind;
pub(crate) use self::value::{fold, items, shape, shown, truth};
pub(crate) use self::vote::are_alike;
pub(crate) use self::wording::{is_amount, masked_word, tokens, units_beside};

/// Values by field name, in the schema's order. A missing value is null, or an empty list. So is an
/// optional one that is unclear, and then [`UNCLEAR`] comes last.
pub type Record = indexmap::IndexMap<String, serde_json::Value>;
