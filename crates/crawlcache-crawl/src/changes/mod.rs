//! What changed between two crawls, and between two versions of a page.

mod compare;
mod diff;
mod digest;
mod json;
mod noise;
mod reading;
mod records;
mod words;

pub use self::compare::{Changes, Kind, PageChange, all_changes, changes, check_view};
pub use self::diff::{Diff, diff, diff_entry};
pub use self::digest::content_digest;
pub(crate) use self::digest::{digest_and, redirect_digest};
pub use self::noise::without_noise;
pub(crate) use self::noise::{is_random, names_visit};
pub use self::reading::View;
pub use self::records::record_changes;
pub use self::words::{ChangeTag, Piece};
