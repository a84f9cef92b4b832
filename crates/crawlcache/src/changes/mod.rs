//! What changed between two crawls, and between two versions of a page.

mod compare;
mod diff;
mod gist;
mod json;
mod noise;
mod reading;
mod words;

pub use self::compare::{Changes, Kind, PageChange};
pub use self::diff::Diff;
pub use self::gist::Gist;
pub use self::noise::without_noise;
pub use self::reading::View;
pub use self::words::{Mark, Piece};
