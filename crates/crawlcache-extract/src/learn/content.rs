//! Elements of a template's own content. A site's category, search, login and error pages often
//! have the same frame and heading as its other pages, and differ only in what comes after that.

use crawlcache_html::{Node, Tag};

use super::Example;
use super::landmarks::{describe, lasting_name};
use super::names::NAMELESS;
use crate::apply::{Selector, SelectorSet};

const ENOUGH: usize = 5;
const MOST: usize = 12;
const MOST_VISITED: usize = 400;

fn is_own(node: &Node<'_>) -> bool {
    node.is_element() && !node.is_unseen() && !node.is_side()
}

impl<'p> Example<'p> {
    /// The outermost elements after the first value, as `parent > element`.
    pub(super) fn content(&self, set: &SelectorSet) -> Vec<Selector> {
        let selectors = set.fields.values().flat_map(|field| &field.selectors);
        let values = selectors.flat_map(|selector| selector.find(self.page.whole())).map(|found| found.node);
        let is_shown = |node: &Node<'_>| !node.is_unseen() && node.lineage().any(|it| it.tag() == Tag::BODY);
        let first = values.filter(is_shown).min_by_key(|node| (node.tag() != Tag::of("h1"), node.id));
        let mut level: Vec<_> = first.or(self.first("h1")).into_iter().flat_map(parts_after).collect();
        let (topic, mut found) = (self.topic(), Vec::<String>::new());
        // The deeper an element is, the more likely it is this page's alone.
        while found.len() < ENOUGH && !level.is_empty() {
            let is_alone = level.len() == 1 && found.is_empty();
            for element in std::mem::take(&mut level).into_iter().take(MOST_VISITED) {
                let inside: Vec<_> = element.children().filter(is_own).collect();
                // Wrappers are often the frame's, and plain rows and inline markup are everywhere.
                let is_wrapper = element.tag() == Tag::of("div")
                    && if is_alone {
                        inside.iter().any(|it| it.is_block())
                    } else {
                        matches!(inside[..], [only] if only.is_block())
                    };
                let is_plain = lasting_name(element, &topic).cost >= NAMELESS
                    && (!element.is_block() || matches!(&*element.name(), "li" | "tbody" | "tr" | "td"));
                let (_, css) = describe(element, &topic);
                if !found.contains(&css) {
                    found.extend((!is_wrapper && !is_plain && !self.is_given_away_by(&css)).then_some(css));
                    level.extend(inside);
                }
            }
        }
        found.iter().take(MOST).filter_map(|css| css.parse().ok()).collect()
    }
}

/// What follows `start` in the page's main part: its `<main>` or `<article>`, or else the innermost
/// element that holds half of all that follows.
fn parts_after(start: Node<'_>) -> Vec<Node<'_>> {
    let levels = start.lineage().take_while(|node| !matches!(&*node.name(), "main" | "article" | "body"));
    let levels: Vec<Vec<_>> = levels.map(|node| node.elements_after().filter(is_own).collect()).collect();
    let size = |level: &Vec<Node<'_>>| level.iter().map(|node| node.ids().len()).sum::<usize>();
    let (all, mut taken) = (levels.iter().map(size).sum::<usize>(), 0);
    let is_needed = |level: &Vec<Node<'_>>| {
        let before = taken;
        taken += size(level);
        before * 2 < all
    };
    levels.into_iter().take_while(is_needed).flatten().collect()
}
