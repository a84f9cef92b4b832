//! Reads HTML, CSS and sitemaps for crawlcache. No I/O.
//!
//! [`Links`] are found without a tree. A [`Document`] is a tree, to search with [`Css`] and to read
//! as text.
//!
//! ```
//! use crawlcache_html::{Css, Document, LinkKind, Links};
//!
//! let links = Links::in_html(b"<a href='/next#top'>Next</a><img src=logo.png>", None);
//! assert!(links.iter().eq([(LinkKind::Page, "/next"), (LinkKind::Image, "logo.png")]));
//!
//! let document = Document::parse("<h1>Dune</h1><p>In stock <time>10:42</time><script>x()</script>")?;
//! assert_eq!(document.visible_text(None, Some(&"time".parse::<Css>()?)), "Dune\nIn stock");
//! # Ok::<(), crawlcache_html::Error>(())
//! ```

mod dom;
mod links;
mod text;

pub use dom::{
    Base, Css, Document, Fact, Limits, Lines, Node, Tag, XPath, dom_skeleton_hash, mask, protected_email,
    quoted, split_outside_brackets, tidy, unmasked,
};
pub use links::{LinkKind, Links, is_route};
pub use text::{decode_plain_text, decode_text, encode_text};

/// Why a page or a selector cannot be used.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// The page is over [`Limits::size`].
    #[error("the page is larger than {0} bytes")]
    TooLarge(u32),
    /// The page is over [`Limits::depth`].
    #[error("the page nests its elements more than {0} deep")]
    TooDeep(usize),
    /// A selector does not parse.
    #[error("invalid selector {text:?}: {why}")]
    Selector {
        /// The selector.
        text: String,
        /// What is wrong with it.
        why: String,
    },
}

impl Error {
    fn selector(text: &str, why: impl ToString) -> Self {
        Self::Selector { text: excerpt(text), why: why.to_string() }
    }
}

/// The start of a text, for a message.
pub fn excerpt(text: &str) -> String {
    text.char_indices().nth(120).map_or_else(|| text.to_owned(), |(end, _)| format!("{}…", &text[..end]))
}
