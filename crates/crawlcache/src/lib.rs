//! A cache for crawlers and scrapers.
//!
//! [`Cache`] does no networking of its own, so it fits under any HTTP client. Ask it about a
//! request; it answers with the stored reply, or with a [`Fetch`] to which you report what the
//! origin said. `crawlcache-client` has a client that does this for you.
//!
//! ```
//! use crawlcache::{Cache, Head, Headers, Lookup, Reply, Request, Settings};
//!
//! let cache = Cache::open(&"memory:".parse()?, Settings::default())?;
//! let request = Request::get("https://example.com/")?;
//!
//! if let Lookup::Fetch(mut fetch) = cache.lookup(&request) {
//!     // Send the request here, with `fetch.amendments()` made to its headers.
//!     let head = Head::new(200, Headers::from_iter([("Content-Type", "text/html")]));
//!     if fetch.answered(&head).is_none() {
//!         fetch.store(Reply::new(head, "<h1>Hello</h1>"));
//!     }
//! }
//!
//! let Lookup::Hit(hit) = cache.lookup(&request) else { panic!("the reply was stored") };
//! assert_eq!(hit.entry.body, "<h1>Hello</h1>");
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```
//!
//! After [`Cache::open`] no fault of the cache fails a request: it is a counted miss and one
//! warning.

mod cache;
mod counters;
mod engine;
mod entries;
mod error;
mod filter;
mod fork;
mod http;
mod inspect;
mod location;
mod monitor;
pub mod pages;
mod settings;
mod sigterm;
pub mod store;

pub use cache::Cache;
pub use counters::Counts;
pub use crawlcache_core::codec::Effort;
pub use crawlcache_core::session::CatchUp;
pub use crawlcache_core::{
    Action, Body, Control, Decision, Digest, Entry, Head, Headers, Invalid, Jar, Key, KeyPart, KeyRules,
    Layer, Mode, Notes, Policy, Reason, Record, Refusal, Reply, Request, Role, Rule, Ttl, UpstreamProxy,
    UrlPattern,
};
pub use entries::{Entries, Lease, Search, Stretch};
pub use error::Error;
pub use filter::Filter;
pub use fork::PerProcess;
pub use http::{Fetch, Hit, Lookup, OfflineMiss, Outcome, Step, Verdict, Wait};
pub use inspect::{Collected, Difference, Explanation, Upkeep, Verification};
pub use location::{Location, Remote};
pub use monitor::Monitor;
pub use settings::{Settings, StoreIf};
pub use sigterm::commit_on_sigterm;
pub use store::Stats;

/// Locks a mutex. What ours guard stays valid if a holder panics, and a cache must go on.
pub fn lock<T>(mutex: &std::sync::Mutex<T>) -> std::sync::MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(std::sync::PoisonError::into_inner)
}

/// Whether something that happens at most once an `interval` may happen now; if so, notes that it does.
fn is_due(last: &std::sync::Mutex<Option<std::time::Instant>>, interval: std::time::Duration) -> bool {
    let mut last = lock(last);
    let is_due = last.is_none_or(|last| last.elapsed() > interval);
    if is_due {
        *last = Some(std::time::Instant::now());
    }
    is_due
}
