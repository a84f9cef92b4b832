//! The files of a cache folder. `crawlcache` is the way to use them, and `docs/format.md` describes them.
//!
//! Records and bodies are frames in append-only *packs*. Each frame names itself and has a checksum.
//! A SQLite *index* says where each frame is. The index can be made again from the packs, and a block of a
//! pack from the parity in the index. Readers take no lock of ours; writers take one for milliseconds.

mod batch;
mod dictionaries;
mod error;
mod files;
mod folder;
mod format1;
mod frame;
mod handles;
mod history;
mod index;
mod leases;
mod migration;
mod options;
mod packs;
mod parity;
mod prepared;
pub mod private;
mod rebuild;
mod space;
mod totals;
mod transaction;
mod view;

pub use batch::Change;
pub use error::Error;
pub use folder::Folder;
pub use options::Options;
pub use totals::SiteHour;
pub use view::Listed;

/// What our mutexes guard stays valid if a holder panics.
fn lock<T>(mutex: &std::sync::Mutex<T>) -> std::sync::MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(std::sync::PoisonError::into_inner)
}
