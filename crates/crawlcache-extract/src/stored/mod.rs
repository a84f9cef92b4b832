//! Selector sets in a cache: finding the one for a page, teaching it, and managing them.

mod extractor;
mod keyed;
mod manage;
mod set_cache;
mod site_sets;

pub use self::extractor::{Extractor, Options, Tally};
pub use self::keyed::{KeyedSet, KeyedSets};
pub use self::manage::{
    StoredSet, clear_selector_sets, edit_selector_set, remove_selector_set, selector_set, selector_sets,
};
pub(crate) use self::site_sets::put;
