//! Finding the element that each record of a list is in.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use crawlcache_html::Node;

use super::names::{NAMELESS, Subject};
use super::page_texts::Via;
use super::paths::{COUNTING, Path, paths};
use super::{Cost, Example};
use crate::apply::{Known, Selector, among};

/// How many siblings after its element a record may go on in.
const MOST_SIBLINGS: usize = 4;
const GROUPS_TRIED: usize = 8;

/// The tags from an element up to the root, as a hash.
fn position(node: Node<'_>) -> u64 {
    node.lineage().fold(0, |hash, each| hash.rotate_left(7) ^ each.tag().0)
}

impl<'p> Example<'p> {
    /// A selector for all the records of the list that these are from.
    pub(super) fn record_selector(&self) -> Option<Selector> {
        if self.records.len() == 1 {
            let mut spots = self.records[0].iter().flatten().flat_map(|wanted| &wanted.spots);
            let is_only_data =
                spots.all(|spot| matches!(self.page_texts.all[spot.page_text].via, Via::Json(_)));
            return if is_only_data { self.json_list() } else { self.select_all_of(&[self.lone_record()?]) };
        }
        let groups = [0, MOST_SIBLINGS]
            .into_iter()
            .flat_map(|siblings| self.groups(siblings).into_iter().take(GROUPS_TRIED));
        groups.into_iter().find_map(|elements| self.select_all_of(&elements)).or_else(|| self.json_list())
    }

    /// The ways to give each record an element of its own, all in one position. Innermost first.
    fn groups(&self, siblings: usize) -> Vec<Vec<Node<'p>>> {
        let mut groups = BTreeMap::<u64, Vec<Node<'p>>>::new();
        for (index, record) in self.records.iter().enumerate() {
            let values = record.iter().flatten();
            let rarest = values.clone().map(|wanted| wanted.spots.len()).min().unwrap_or(0);
            let spots = values
                .filter(|wanted| siblings > 0 || wanted.spots.len() == rarest)
                .flat_map(|it| it.spots.iter().take(500));
            let mut elements: Vec<_> =
                spots.flat_map(|spot| self.page_texts.all[spot.page_text].node.lineage()).collect();
            elements.sort_by_key(|node| node.id);
            elements.dedup();
            let reach = |node: Node<'p>| {
                node.id..node.elements_after().take(siblings).last().unwrap_or(node).ids().end
            };
            for element in
                elements.into_iter().filter(|node| node.is_element() && self.is_within(record, reach(*node)))
            {
                let group = groups.entry(position(element)).or_default();
                group.extend((group.len() == index && !group.contains(&element)).then_some(element));
            }
        }
        let mut whole: Vec<_> =
            groups.into_values().filter(|group| group.len() == self.records.len()).collect();
        whole.sort_by_key(|group| (Reverse(group[0].lineage().count()), group[0].id));
        whole
    }

    /// The element of a single record, if it is one of several that look the same. A record that
    /// the page is named after is the page's only one.
    fn lone_record(&self) -> Option<Node<'p>> {
        let spots = self.records[0].iter().flatten().flat_map(|wanted| &wanted.spots);
        let mut nodes = spots.flat_map(|spot| self.page_texts.all[spot.page_text].node.lineage().take(3));
        if self.filled() < 2 || nodes.any(|node| matches!(&*node.name(), "h1" | "title")) {
            return None;
        }
        let looks = |node: Node<'p>| {
            let inside = node.document().nodes(node.ids()).filter(|each| each.is_element()).take(4);
            inside.map(|each| (each.tag(), each.attribute("class"))).collect::<Vec<_>>()
        };
        let has_twin = |node: &Node<'p>| {
            node.elements_before().chain(node.elements_after()).take(8).any(|it| looks(it) == looks(*node))
        };
        let innermost = self.groups(0).first()?[0];
        innermost.lineage().take(3).any(|node| has_twin(&node)).then_some(innermost)
    }

    fn select_all_of(&self, elements: &[Node<'p>]) -> Option<Selector> {
        let (first, subject) = (elements[0], Subject::default());
        let mut paths = paths(first, self.page.whole(), &subject, true);
        paths.extend(self.by_column(first, self.page.whole(), &subject));
        let child = first
            .children()
            .filter(|child| child.is_element())
            .map(|child| subject.names(child).remove(0))
            .min_by_key(|name| name.cost);
        let mut narrowings: Vec<String> =
            child.iter().map(|child| format!(":has(> {})", child.css)).collect();
        // A row of headings has no figures.
        let has_figures = |node: &Node<'_>| node.text().contains(char::is_numeric);
        if elements.iter().all(has_figures)
            && first.elements_before().last().is_some_and(|row| !has_figures(&row))
        {
            narrowings.push(":not(:first-child)".into());
        }
        for path in paths.clone() {
            let cost = if child.as_ref().is_some_and(|child| child.cost < NAMELESS) {
                path.cost.min(30)
            } else {
                path.cost
            } + 10;
            paths.extend(narrowings.iter().map(|more| Path {
                text: format!("{}{more}", path.text),
                cost,
                ..path
            }));
        }
        paths.retain(|path| !self.is_given_away_by(&path.text));
        let last = elements.iter().map(|node| node.id).max()?;
        let judge = |path: &Path| {
            let selector: Selector = path.text.parse().ok()?;
            let selected = selector.elements(self.page.whole(), usize::MAX);
            let is_nested = selected.array_windows().any(|[one, next]| one.contains(*next));
            if is_nested || selected.len() < 2 || !elements.iter().all(|element| selected.contains(element)) {
                return None;
            }
            self.match_up(&self.page.scopes(&selected))?;
            // Examples are often a list's first few, so only more of the same after them is no fault.
            let fault = |other: &Node<'_>| -> Cost {
                match () {
                    () if elements.contains(other) => 0,
                    () if position(*other) != position(first) => 35,
                    () if other.id < last => 20,
                    () => Cost::from(elements.iter().all(|element| element.parent() != other.parent())) * 15,
                }
            };
            // So many between them are more likely the records' other values.
            let skipped =
                selected.iter().filter(|other| other.id < last && !elements.contains(other)).count();
            let cost = path.cost + Cost::from(skipped >= elements.len()) * 2 * COUNTING;
            Some(((cost + selected.iter().map(fault).max()?, Reverse(selected.len())), selector))
        };
        let ((_, best), mut counts) =
            (paths.iter().filter_map(judge).min_by_key(|(rank, _)| *rank)?, Known::new());
        best.learn_counts([self.page.whole()].into_iter(), &mut counts);
        format!("{}{}", best.as_str(), among(&counts)).parse().ok()
    }
}
