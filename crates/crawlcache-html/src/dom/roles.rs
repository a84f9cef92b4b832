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
    pub(crate) fn is_side(self) -> bool {
        self.is_called(&FRAME) || self.is_called(&ELSEWHERE)
    }

    /// Whether it is in a box of related items or of comments.
    pub(crate) fn is_among_related(self) -> bool {
        let has_heading = |node: Self| self.document.tagged(Tag::of("h1"), node.ids()).next().is_some();
        self.lineage().any(|node| node.is_element() && node.is_called(&ELSEWHERE) && !has_heading(node))
    }

    /// Whether it is marked as no longer true, as a price before a sale is.
    pub(crate) fn is_struck_out(self) -> bool {
        ["del", "s", "strike"].map(Tag::of).contains(&self.tag())
            || self.has_class_word(&["old", "was", "strike", "through", "rrp", "uvp"])
    }

    /// Whether it holds just the two decimals of a price, as in `12<sup>99</sup>`.
    pub(crate) fn is_cents(self) -> bool {
        self.ids().len() == 2
            && (self.tag() == Tag::of("sup")
                || self.has_class_word(&["cent", "cents", "decimal", "decimals", "fraction", "mantissa"]))
            && matches!(self.content().trim().as_bytes(), [b'0'..=b'9', b'0'..=b'9'])
    }

    pub(crate) fn is_footnote_mark(self) -> bool {
        self.tag() == Tag::of("sup") && self.text().starts_with('[')
    }

    fn has_class_word(self, words: &[&str]) -> bool {
        self.attribute("class")
            .is_some_and(|class| class.split([' ', '-', '_']).any(|it| words.contains(&it)))
    }

    /// For a table's cell, the first text of its column's heading.
    pub(crate) fn column_heading(self) -> Option<Self> {
        let row = self.parent().filter(|row| row.tag() == Tag::of("tr"))?;
        let table = row.lineage().take(3).find(|node| node.tag() == Tag::of("table"))?;
        let top = self.document.tagged(row.tag(), table.id..row.id).next()?;
        let width =
            |cell: Self| cell.attribute("colspan").and_then(|it| it.parse::<u16>().ok()).map_or(1, u64::from);
        let (start, mut end) = (self.elements_before().take(200).map(width).sum::<u64>(), 0);
        let heading = top.children().filter(|cell| cell.is_element()).take(200).find(|cell| {
            end += width(*cell);
            end > start
        })?;
        let is_heading =
            top.parent()?.tag() == Tag::of("thead") || top.children().all(|cell| cell.tag() != Tag::of("td"));
        let mut texts = self.document.tagged(Tag::TEXT, heading.ids());
        texts.find(|text| is_heading && !text.content().trim().is_empty())
    }
}
