//! Computing a reply's [`ContentDigest`].

use crawlcache_core::{ContentDigest, Digest, Head};
use url::{Position, Url};

use super::noise::{Names, without_noise};
use super::reading::View;

fn digest(text: &str) -> i64 {
    Digest::of(text.as_bytes()).halves().0
}

/// The digest of what a reply says; `None` if its body is not text.
pub fn content_digest(head: &Head, body: &[u8]) -> Option<ContentDigest> {
    let reading = View::default().reading(head, body)?;
    Some(ContentDigest { text: digest(reading.plain_text()), whole: Some(digest(&reading.whole)) })
}

/// The digest of a redirect to this URL.
pub(crate) fn redirect_digest(url: &Url) -> ContentDigest {
    ContentDigest {
        text: digest(&without_noise(&url[..Position::AfterPath])),
        whole: Some(digest(&Names::default().target(url.as_str()))),
    }
}
