//! What changed between two crawls, and between two versions of a page.

mod compare;
mod diff;
mod json;
mod reading;
mod words;

pub use self::compare::{Changes, Kind, PageChange};
pub use self::diff::Diff;
pub use self::reading::{View, gist, without_noise};
pub use self::words::{Mark, Piece};
