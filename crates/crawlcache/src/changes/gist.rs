//! Digests of what a reply says, which outlast its body in the record of a crawl.

use crawlcache_core::{Digest, Head, Notes};
use url::{Position, Url};

use super::noise::{Names, without_noise};
use super::reading::View;

const TEXT_NOTE: &str = "gist";
const WHOLE_NOTE: &str = "gist-whole";

/// Tells whether two replies read the same.
#[derive(
    Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, serde::Serialize, serde::Deserialize,
)]
pub struct Gist {
    /// Of the text outside shadow roots, or of a redirect's path.
    pub(crate) text: i64,
    /// Of all that is compared. What release 0.1 stored lacks it, so a crawl's record keeps it apart.
    #[serde(skip)]
    pub(crate) whole: Option<i64>,
}

fn digest(text: &str) -> i64 {
    Digest::of(text.as_bytes()).halves().0
}

impl Gist {
    /// `None` if the body is not text.
    pub fn of(head: &Head, body: &[u8]) -> Option<Self> {
        let reading = View::default().reading(head, body)?;
        Some(Self { text: digest(reading.plain_text()), whole: Some(digest(&reading.whole)) })
    }

    /// Of a reply that is compared by its bytes.
    pub fn of_bytes(body: Digest) -> Self {
        Self { text: body.halves().0, whole: None }
    }

    /// Of a redirect to this URL.
    pub fn of_redirect(url: &Url) -> Self {
        Self {
            text: digest(&without_noise(&url[..Position::AfterPath])),
            whole: Some(digest(&Names::default().target(url.as_str()))),
        }
    }

    /// The one that an entry's notes hold.
    pub fn noted(notes: &Notes) -> Option<Self> {
        let read = |name| Some(i64::from_be_bytes(notes.get(name)?[..].try_into().ok()?));
        Some(Self { text: read(TEXT_NOTE)?, whole: read(WHOLE_NOTE) })
    }

    /// Whether an entry's notes hold all of one.
    pub fn is_noted(notes: &Notes) -> bool {
        notes.get(WHOLE_NOTE).is_some()
    }

    /// Adds it to an entry's notes.
    pub fn note(self, notes: &mut Notes) {
        notes.set(TEXT_NOTE, self.text.to_be_bytes().to_vec());
        self.whole.inspect(|whole| notes.set(WHOLE_NOTE, whole.to_be_bytes().to_vec()));
    }

    /// By all that both know.
    pub fn differs_from(self, other: Self) -> bool {
        self.whole.zip(other.whole).map_or(self.text != other.text, |(own, other)| own != other)
    }
}
