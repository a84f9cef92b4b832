//! Where an entry is stored.

use serde::{Deserialize, Serialize};

use crate::Digest;
use crate::secrets::Echoes;

/// Names one entry.
pub type Key = Digest;

/// One thing in a key besides method and URL. It is stored, so that a miss can be explained.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct KeyPart {
    /// Such as `header accept-language`, `cookie session` or `body`.
    pub name: String,
    /// The value, or `#` and a digest where it may be a secret.
    pub value: String,
}

/// Where a request's reply is stored, and what may be written down about the request.
#[derive(Debug, Clone)]
pub struct Address {
    /// The digest of the method, the URL and the parts.
    pub key: Key,
    /// The request's method.
    pub method: String,
    /// Normalised, with secrets masked.
    pub url: String,
    /// The rest of the key.
    pub parts: Vec<KeyPart>,
    /// The request says who the caller is, so its reply is not an anonymous page.
    pub private: bool,
    /// The digests of the credentials and logins that say so, in order.
    pub marks: Vec<Digest>,
    /// The standard's key, which leaves out something that ours would hold.
    pub is_widened: bool,
    /// The secrets that must not be stored with the reply.
    pub echoes: Echoes,
}

impl Address {
    /// The address of an entry that no request names, such as the record of a crawl.
    pub fn new(method: &str, url: String, parts: Vec<KeyPart>) -> Self {
        let fields = parts.iter().flat_map(|part| [part.name.as_str(), &part.value]);
        let key = Digest::of_fields([method, &url].into_iter().chain(fields));
        Self {
            key,
            method: method.to_owned(),
            url,
            parts,
            private: false,
            marks: Vec::new(),
            is_widened: false,
            echoes: Echoes::default(),
        }
    }

    /// An address next to this one, which differs in one more part.
    #[must_use]
    pub fn with_part(&self, name: &str, value: String) -> Self {
        let mut next = self.clone();
        next.key = Digest::of_fields([self.key.as_ref(), name.as_bytes(), value.as_bytes()]);
        next.parts.push(KeyPart { name: name.to_owned(), value });
        next
    }
}
