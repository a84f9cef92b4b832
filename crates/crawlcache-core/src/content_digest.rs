//! Digests of what a reply says, as opposed to its bytes. A crawl computes them and keeps them as notes.

use serde::{Deserialize, Serialize};

use crate::{Digest, Notes};

const TEXT_NOTE: &str = "gist";
const WHOLE_NOTE: &str = "gist-whole-2";

/// Tells whether two replies read the same, after their bodies are gone.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct ContentDigest {
    /// Of the text outside shadow roots, or of a redirect's path.
    pub text: i64,
    /// Of all that `changes` compares. Older entries lack it, so a crawl's record stores it separately.
    #[serde(skip)]
    pub whole: Option<i64>,
}

impl ContentDigest {
    /// Of a reply that is compared by its bytes.
    pub fn of_bytes(body: Digest) -> Self {
        Self { text: body.halves().0, whole: None }
    }

    /// The one that an entry's notes hold.
    pub fn noted(notes: &Notes) -> Option<Self> {
        let read = |name| Some(i64::from_be_bytes(notes.get(name)?[..].try_into().ok()?));
        Some(Self { text: read(TEXT_NOTE)?, whole: read(WHOLE_NOTE) })
    }

    /// Whether an entry's notes hold both digests.
    pub fn is_noted(notes: &Notes) -> bool {
        notes.get(WHOLE_NOTE).is_some()
    }

    /// Adds it to an entry's notes.
    pub fn note(self, notes: &mut Notes) {
        notes.set(TEXT_NOTE, self.text.to_be_bytes().to_vec());
        self.whole.inspect(|whole| notes.set(WHOLE_NOTE, whole.to_be_bytes().to_vec()));
    }

    /// Compares `whole` if both have it, and otherwise `text`.
    pub fn differs_from(self, other: Self) -> bool {
        self.whole.zip(other.whole).map_or(self.text != other.text, |(own, other)| own != other)
    }
}
