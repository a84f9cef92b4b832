//! Reads HTML, CSS and sitemaps for crawlcache. No I/O.
//!
//! ```
//! use crawlcache_html::{LinkKind, Links};
//!
//! let links = Links::in_html(b"<a href='/next#top'>Next</a><img src=logo.png>", None);
//! assert!(links.iter().eq([(LinkKind::Page, "/next"), (LinkKind::Image, "logo.png")]));
//! ```

mod links;
mod text;

pub use links::{LinkKind, Links};
pub use text::decode_text;
