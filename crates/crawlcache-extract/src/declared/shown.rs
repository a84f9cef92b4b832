//! What a reader of the page sees. Its data is often out of date, or in other terms, so it is held to that.

use crawlcache_html::{Node, Tag};
use serde_json::Value;

use crate::apply::{Kind, Page, amount_text, fold, is_currency, tokens, truth, units_beside};

/// An element with more nodes than this is no one price.
const LARGEST_AMOUNT: usize = 14;
/// With more words round it, an amount is part of a sentence.
const MOST_WORDS: usize = 6;

pub(super) struct Shown<'p> {
    page: &'p Page<'p>,
    /// The texts that are not hidden, struck out, the site's frame or about other things.
    texts: Vec<(Node<'p>, String)>,
    /// All of those, folded.
    folded: String,
    /// Every reading of each amount of money among them.
    amounts: Vec<Value>,
    /// Whether it shows an amount anywhere but in its frame. A page that JavaScript fills shows none.
    pub(super) has_amounts: bool,
}

impl<'p> Shown<'p> {
    pub(super) fn of(page: &'p Page<'p>) -> Self {
        let mut shown =
            Self { page, texts: Vec::new(), folded: String::new(), amounts: Vec::new(), has_amounts: false };
        for node in page.document().tagged(Tag::TEXT, page.whole().ids(false)) {
            if node.content().trim().is_empty()
                || node.lineage().any(|it| it.is_unseen() || it.is_hidden())
                || node.is_in_frame()
            {
                continue;
            }
            let text = node.text();
            let amounts = if text.contains(char::is_numeric) { shown.amounts_at(node) } else { Vec::new() };
            shown.has_amounts |= amounts.iter().any(|it| it != 0.0);
            if !node.is_in_struck_out() && !node.is_among_related() {
                shown.amounts.extend(amounts);
                shown.folded += &fold(&text);
                shown.texts.push((node, text));
            }
        }
        shown
    }

    /// The amounts in a text, or in the small elements round it, since markup often splits one.
    fn amounts_at(&self, text: Node<'_>) -> Vec<Value> {
        let holders = text.lineage().take(4).take_while(|it| it.ids().len() <= LARGEST_AMOUNT);
        let read = |holder: Node<'_>| {
            let line = amount_text(holder, |it| {
                !it.is_struck_out() && !it.is_hidden() && (!it.is_side() || it.contains(text))
            });
            let is_money = tokens(&line).any(is_currency)
                || line.contains(",-")
                || !units_beside(holder, self.page).is_empty();
            let is_price =
                || holder.attribute("class").is_some_and(|it| it.to_ascii_lowercase().contains("price"));
            let is_short = tokens(&line).filter(|it| !is_currency(it)).count() <= MOST_WORDS;
            if is_short && (is_money || is_price()) {
                Kind::Number.readings(&line, self.page)
            } else {
                Vec::new()
            }
        };
        holders.flat_map(read).collect()
    }

    pub(super) fn has_amount(&self, value: &Value) -> bool {
        self.amounts.contains(value)
    }

    pub(super) fn has_number(&self, kind: Kind, value: &Value) -> bool {
        self.texts.iter().any(|(_, text)| kind.find(text, value, self.page).is_some())
    }

    pub(super) fn has_text(&self, text: &str) -> bool {
        self.folded.contains(&fold(text))
    }

    /// Whether all that it plainly says about stock is the opposite.
    pub(super) fn denies_stock(&self, value: bool) -> bool {
        let is_status = |(node, text): &&(Node<'_>, String)| {
            (6..60).contains(&text.len())
                && !node.lineage().any(|it| it.is_side() || matches!(&*it.name(), "select" | "label"))
        };
        let said: Vec<bool> =
            self.texts.iter().filter(is_status).filter_map(|(_, text)| truth(text)).collect();
        !said.is_empty() && !said.contains(&value)
    }
}
