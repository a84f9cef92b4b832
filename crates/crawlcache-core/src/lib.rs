//! The decisions and formats of crawlcache, with no I/O and no clock.
//!
//! A [`Keyer`] turns a [`Request`] into an [`Address`]. A [`Policy`] says what to do with the
//! [`Record`] found there, and whether a [`Reply`] may be stored. Most programs want the
//! `crawlcache` crate, which carries these decisions out.
//!
//! ```
//! use crawlcache_core::{Keyer, Request};
//!
//! let keyer = Keyer::default();
//! let one = keyer.address(&Request::get("https://EXAMPLE.com:443/?b=2&a=1#top")?);
//! let two = keyer.address(&Request::get("https://example.com/?a=1&b=2")?);
//! assert_eq!(one.key, two.key);
//! # Ok::<(), crawlcache_core::Invalid>(())
//! ```

mod address;
mod body_digest;
mod challenge;
pub mod codec;
pub mod coding;
mod content_digest;
pub mod cookies;
mod damage;
mod decision;
mod digest;
mod headers;
mod jar;
mod key;
mod key_rules;
mod lookup;
mod media;
mod message;
mod named;
mod normal_url;
mod notes;
mod pattern;
mod policy;
mod record;
mod rule;
pub mod secrets;
pub mod session;
mod short_page;
pub mod snapshot;
pub mod soft_error;
pub mod standard;
mod ttl;
pub mod units;
mod upstream_proxy;
mod words;

pub use address::{Address, Key, KeyPart};
pub use challenge::challenge_vendor;
pub use content_digest::ContentDigest;
pub use damage::Damage;
pub use decision::{Action, Decision, Mode, Reason, Refusal, Role};
pub use digest::Digest;
pub use headers::Headers;
pub use jar::Jar;
pub use key::{Keyer, browser_defaults, is_public_header};
pub use key_rules::KeyRules;
pub use lookup::{Findings, Plan, Stored, range_address};
pub use media::{Media, MediaType};
pub use message::{Body, Control, Head, Reply, Request, parse_url};
pub use notes::{LINKS_NOTE, Notes};
pub use pattern::UrlPattern;
pub use policy::Policy;
pub use record::{Entry, Layer, Record};
pub use rule::Rule;
pub use ttl::Ttl;
pub use upstream_proxy::UpstreamProxy;
pub use words::words;

/// Text that is not a valid value of its kind.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[error("invalid {kind} {text:?}: {why}")]
pub struct Invalid {
    kind: &'static str,
    text: String,
    why: String,
}

impl Invalid {
    /// Says why `text` is not a `kind`. A password in the text is masked.
    pub fn new(kind: &'static str, text: &str, why: impl ToString) -> Self {
        Self { kind, text: secrets::mask_userinfo(text), why: why.to_string() }
    }

    /// What the text should have been, such as `max size`.
    pub fn kind(&self) -> &'static str {
        self.kind
    }
}
