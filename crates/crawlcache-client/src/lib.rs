//! Fetching through a [`crawlcache::Cache`], on tokio.
//!
//! ```no_run
//! use crawlcache::{Cache, Request, Settings};
//! use crawlcache_client::{Fetcher, Transport};
//!
//! # async fn example() -> Result<(), Box<dyn std::error::Error>> {
//! let cache = Cache::open(&"tmp/http-client-cache".parse()?, Settings::default())?;
//! let fetcher = Fetcher::new(cache, Transport::default());
//! let page = fetcher.fetch(&Request::get("https://example.com/")?).await?;
//! println!("{}: {} bytes ({})", page.head.status, page.body.len(), page.outcome);
//! # Ok(())
//! # }
//! ```

mod async_cache;
mod body;
mod catch_up;
mod cookie_file;
mod cookie_jar;
mod fetch;
#[cfg(feature = "middleware")]
pub mod middleware;
mod names;
mod oversize;
mod profile;
mod proxy_choice;
mod recording;
mod transport;

pub use async_cache::AsyncCache;
pub use body::read_up_to;
pub use catch_up::catch_up;
pub use fetch::{FetchError, Fetched, Fetcher, root_cause};
pub use oversize::Oversize;
pub use profile::{Device, Profile, parse_header_lines, without_user};
pub use proxy_choice::curl_proxy;
pub use recording::{Budget, Recording};
pub use transport::{LONGEST_HEAD, MOST_HEADERS, Resolve, Transport, crypto_provider};

#[cfg(all(doctest, feature = "middleware"))]
#[doc = include_str!("../../../docs/rust.md")]
struct Manual;
