//! Reads a page that has little text, as challenges and error pages do.

use memchr::{memchr, memmem};

/// Bytes of visible text. The wordiest block pages have about a thousand.
pub(crate) const LONGEST_TEXT: usize = 1500;

/// A page with little to read, in lower case.
#[derive(Default)]
pub(crate) struct ShortPage {
    pub(crate) title: Vec<u8>,
    pub(crate) text: Vec<u8>,
    pub(crate) markup: Vec<u8>,
}

impl ShortPage {
    /// Gives up as soon as there is too much text, which for most pages is early.
    pub(crate) fn read(mut rest: &[u8]) -> Option<Self> {
        let mut page = Self::default();
        let mut markup = Vec::new();
        let mut in_title = false;
        while !rest.is_empty() {
            let (text, tail) = rest.split_at(memchr(b'<', rest).unwrap_or(rest.len()));
            if in_title && page.title.is_empty() {
                page.title = text.to_ascii_lowercase();
            }
            for word in text.trim_ascii().split(u8::is_ascii_whitespace).filter(|word| !word.is_empty()) {
                page.text.extend(word.iter().chain(b" ").map(u8::to_ascii_lowercase));
                if page.text.len() > LONGEST_TEXT {
                    return None;
                }
            }
            let opens =
                |tag: &[u8]| tail.get(..tag.len()).is_some_and(|start| start.eq_ignore_ascii_case(tag));
            in_title = opens(b"<title");
            let content = match () {
                () if opens(b"<script") => end_tag(tail, b"script"),
                () if opens(b"<style") => end_tag(tail, b"style"),
                () if opens(b"<!--") => memmem::find(tail, b"-->").unwrap_or(tail.len()),
                () => 0,
            };
            let end = memchr(b'>', &tail[content..]).map_or(tail.len(), |at| content + at + 1);
            // Style sheets name the classes of pages that they never show.
            if !opens(b"<style") {
                markup.push(&tail[..end]);
            }
            rest = &tail[end..];
        }
        page.markup = markup.concat().to_ascii_lowercase();
        Some(page)
    }

    /// How often `mark` is in its tags and scripts.
    pub(crate) fn count(&self, mark: &str) -> usize {
        memmem::find_iter(&self.markup, mark).count()
    }
}

fn end_tag(html: &[u8], name: &[u8]) -> usize {
    let closes =
        |at: &usize| html.get(at + 2..at + 2 + name.len()).is_some_and(|tag| tag.eq_ignore_ascii_case(name));
    memmem::find_iter(html, b"</").find(closes).unwrap_or(html.len())
}
