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
    digest_and(head, body, |_| ()).map(|(digest, ())| digest)
}

/// That digest, and what `read` makes of the reply's text.
pub(crate) fn digest_and<T>(
    head: &Head,
    body: &[u8],
    read: impl FnOnce(&str) -> T,
) -> Option<(ContentDigest, T)> {
    let reading = View::default().reading(head, body)?;
    let text = reading.plain_text();
    Some((ContentDigest { text: digest(text), whole: Some(digest(&reading.whole)) }, read(text)))
}

/// The digest of a redirect to this URL.
pub(crate) fn redirect_digest(url: &Url) -> ContentDigest {
    ContentDigest {
        text: digest(&without_noise(&url[..Position::AfterPath])),
        whole: Some(digest(&Names::default().target(url.as_str()))),
    }
}
