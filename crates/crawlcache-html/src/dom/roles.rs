//! What an element is for, by its tag, its names and its place.

use super::{Node, Tag};

/// Boxes that are about other things than the page is.
const ELSEWHERE: [&str; 7] = ["related", "recommend", "similar", "suggest", "upsell", "recently", "comments"];
/// Other parts of a page that are not its own content.
const FRAME: [&str; 8] = ["aside", "crumb", "footer", "menu", "nav", "popular", "sidebar", "sponsor"];

impl Node<'_> {
    fn is_called(self, words: &[&str]) -> bool {
        // This runs for each ancestor of each find, so it allocates nothing.
        let has_word = |name: &str| {
            let starts_with = |rest: &[u8], word: &[u8]| {
                rest[0] | 0x20 == word[0]
                    && rest.get(..word.len()).is_some_and(|it| it.eq_ignore_ascii_case(word))
            };
            let (name, shortest) = (name.as_bytes(), words.iter().map(|word| word.len()).min().unwrap_or(1));
            (shortest..40).contains(&name.len())
                && (0..=name.len() - shortest)
                    .any(|at| words.iter().any(|word| starts_with(&name[at..], word.as_bytes())))
        };
        ![Tag::HTML, Tag::BODY].contains(&self.tag())
            && (has_word(&self.name())
                || ["id", "class"].iter().any(|name| self.attribute(name).is_some_and(|it| has_word(&it))))
    }

    /// Whether it is a part of the page that repeats a value by chance, or cuts it short.
    pub fn is_side(self) -> bool {
        self.is_called(&FRAME) || self.is_called(&ELSEWHERE)
    }

    /// Whether it is in a box of related items or of comments.
    pub fn is_among_related(self) -> bool {
        let has_heading = |node: Self| self.document.tagged(Tag::of("h1"), node.ids()).next().is_some();
        self.lineage().any(|node| node.is_element() && node.is_called(&ELSEWHERE) && !has_heading(node))
    }

    /// Whether it is in the site's own header, menu or footer. Breadcrumbs are the page's.
    pub fn is_in_frame(self) -> bool {
        let is_frame = |node: Self| {
            let is_named = |name: &str| ["header", "footer", "nav"].contains(&name);
            let has_heading = || self.document.tagged(Tag::of("h1"), node.ids()).next().is_some();
            (is_named(&node.name()) || node.attribute("id").is_some_and(|id| is_named(&id))) && !has_heading()
        };
        let is_content = |node: Self| {
            matches!(&*node.name(), "main" | "article")
                || node.is_called(&["crumb"])
                || node.attribute("aria-label").is_some_and(|label| label.contains("crumb"))
        };
        self.lineage().any(is_frame) && !self.lineage().any(is_content)
    }

    /// Whether it is marked as no longer true, as a price before a sale is.
    pub fn is_struck_out(self) -> bool {
        const { [Tag::of("del"), Tag::of("s"), Tag::of("strike")] }.contains(&self.tag())
            || self.has_class_word(&["old", "was", "strike", "through", "rrp", "uvp"])
            || self.attribute("style").is_some_and(|style| style.contains("line-through"))
    }

    /// Whether it is struck out, or is a part of a price that is.
    pub fn is_in_struck_out(self) -> bool {
        self.lineage().take(4).any(Node::is_struck_out)
    }

    /// Whether it holds just the two decimals of a price, as in `12<sup>99</sup>`.
    pub fn is_cents(self) -> bool {
        self.ids().len() == 2
            && (self.tag() == const { Tag::of("sup") }
                || self.has_class_word(&["cent", "cents", "decimal", "decimals", "fraction", "mantissa"]))
            && matches!(self.content().trim().as_bytes(), [b'0'..=b'9', b'0'..=b'9'])
    }

    /// Whether it refers to a footnote, as `<sup>[1]</sup>` does.
    pub fn is_footnote_mark(self) -> bool {
        self.tag() == const { Tag::of("sup") } && self.text().starts_with('[')
    }

    fn has_class_word(self, words: &[&str]) -> bool {
        self.attribute("class")
            .is_some_and(|class| class.split([' ', '-', '_']).any(|it| words.contains(&it)))
    }
}
