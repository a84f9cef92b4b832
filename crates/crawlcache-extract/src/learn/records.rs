//! Finding the element that each record of a list is in.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use crawlcache_html::{Node, Tag};

use super::example::Wanted;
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

/// Whether a selector counts its way to one row of a grid, and leaves out the others.
fn is_one_line_of_grid(selector: &Selector, selected: &[Node<'_>]) -> bool {
    let Some(line) = selected[0].parent().filter(|line| selected.iter().all(|it| line.contains(*it))) else {
        return false;
    };
    let is_twin = |it: Node<'_>| it.tag() == line.tag() && it.attribute("class") == line.attribute("class");
    selector.counts() && line.elements_after().take(1).chain(line.elements_before().take(1)).any(is_twin)
}

impl<'p> Example<'p> {
    /// A selector for all the records of the list that these are from.
    pub(super) fn record_selector(&self) -> Option<Selector> {
        if self.scope.item.is_some() {
            return self.json_list();
        } else if self.records.len() == 1 {
            let mut spots = self.records[0].iter().flatten().flat_map(|wanted| &wanted.spots);
            let is_only_data =
                spots.all(|spot| matches!(self.page_texts.all[spot.page_text].via, Via::Json(_)));
            let in_markup =
                || self.lone_records().into_iter().find_map(|element| self.select_all_of(&[element]));
            return if is_only_data { self.json_list() } else { in_markup() };
        }
        let groups = [0, MOST_SIBLINGS]
            .into_iter()
            .flat_map(|siblings| self.groups(siblings).into_iter().take(GROUPS_TRIED));
        // A boolean or a nested list may be anywhere in a record, so that is as large as can be.
        let widened = |elements: Vec<Node<'p>>| {
            let is_own = |parent: &Node<'p>| {
                let mut others = parent.elements_before().chain(parent.elements_after());
                parent.id > self.scope.node.id
                    && elements.iter().filter(|it| parent.contains(**it)).count() == 1
                    && others.any(|it| it.tag() == parent.tag())
            };
            let outermost =
                |element: &Node<'p>| element.lineage().take(6).filter(is_own).last().unwrap_or(*element);
            let wide: Vec<_> = elements.iter().map(outermost).collect();
            let is_needed =
                self.schema.fields().iter().any(|field| field.has_signals() || field.nested.is_some());
            (is_needed && wide.iter().all(|it| position(*it) == position(wide[0])))
                .then_some(wide)
                .into_iter()
                .chain([elements])
        };
        groups
            .flat_map(widened)
            .find_map(|elements| self.select_all_of(&elements))
            .or_else(|| self.json_list())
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
            for element in elements.into_iter().filter(|node| {
                node.is_element() && node.id > self.scope.node.id && self.is_within(record, reach(*node))
            }) {
                let group = groups.entry(position(element)).or_default();
                group.extend((group.len() == index && !group.contains(&element)).then_some(element));
            }
        }
        let mut whole: Vec<_> =
            groups.into_values().filter(|group| group.len() == self.records.len()).collect();
        whole.sort_by_key(|group| (Reverse(group[0].lineage().count()), group[0].id));
        whole
    }

    /// The elements that a single record may be in, if it is one of several that are built alike. A record
    /// that the page is named after is the page's only one.
    fn lone_records(&self) -> Vec<Node<'p>> {
        let values = || self.records[0].iter().flatten();
        let texts = |wanted: &'_ Wanted| -> Vec<Node<'p>> {
            let shown = wanted.spots.iter().map(|spot| &self.page_texts.all[spot.page_text]);
            shown.map(|page_text| page_text.node).collect()
        };
        let is_in =
            |node: &Node<'_>, names: &[&str]| node.lineage().take(3).any(|it| names.contains(&&*it.name()));
        // A number is in a title by chance, and some lists give each record an `<h1>`.
        let headings = self.page.document().tagged(Tag::of("h1"), self.scope.ids(false)).count();
        let names: &[&str] = if headings > 2 { &["title"] } else { &["h1", "title"] };
        let mut named = values().filter(|it| !it.kind.is_numeric() || self.filled() == 1).flat_map(texts);
        // One value could as well be a row of a page's details, unless it leads to a page of its own.
        let is_link = || {
            values().flat_map(texts).any(|node| {
                is_in(&node, &["a"])
                    && node
                        .lineage()
                        .take(4)
                        .any(|it| matches!(&*it.name(), "h2" | "h3" | "h4" | "h5" | "article"))
            })
        };
        if !self.is_nested && (named.any(|node| is_in(&node, names)) || (self.filled() < 2 && !is_link())) {
            return Vec::new();
        }
        let inside =
            |node: Node<'p>| node.document().nodes(node.ids()).filter(|each| each.is_element()).take(4);
        let looks =
            |node: Node<'p>| inside(node).map(|it| (it.tag(), it.attribute("class"))).collect::<Vec<_>>();
        let has_twins = |node: Node<'p>| {
            let near = || node.elements_before().take(8).chain(node.elements_after().take(8));
            // Classes such as `first`, `sale` or `rating-4` differ within one list.
            let built_alike = near().filter(|it| inside(*it).map(Node::tag).eq(inside(node).map(Node::tag)));
            let class = |node: Node<'p>| node.attribute("class").unwrap_or_default();
            let shares_class = |it: &Node<'p>| {
                class(*it).split_whitespace().any(|own| class(node).split_whitespace().any(|it| it == own))
            };
            let is_item = matches!(&*node.name(), "li" | "tr" | "article" | "option");
            let named_alike = near().filter(|it| it.tag() == node.tag() && (is_item || shares_class(it)));
            let needed = if self.is_nested { 1 } else { 2 };
            near().any(|it| looks(it) == looks(node))
                || (built_alike.count() >= needed && (self.is_nested || inside(node).count() > 2))
                || named_alike.count() > needed
        };
        let Some(innermost) = self.groups(0).first().map(|group| group[0]) else { return Vec::new() };
        let is_in_list =
            innermost.lineage().take(5).take_while(|it| it.id > self.scope.node.id).position(has_twins);
        match is_in_list {
            // A boolean or one value alone may be anywhere in the item.
            Some(level) if self.is_nested || self.filled() < self.schema.fields().len() => {
                innermost.lineage().nth(level).into_iter().chain([innermost]).collect()
            }
            Some(_) => vec![innermost],
            None => Vec::new(),
        }
    }

    fn select_all_of(&self, elements: &[Node<'p>]) -> Option<Selector> {
        let (first, subject) = (elements[0], Subject::default());
        let mut paths = paths(first, self.scope, &subject, true);
        paths.extend(self.by_column(first, self.scope, &subject));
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
            let selected = selector.elements(self.scope, usize::MAX);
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
            // A class that every item has now may be a state, which a sold-out size would lack.
            let is_by_class = path.text.rsplit(' ').next().is_some_and(|last| last.contains(['.', '[']));
            let mut twins =
                first.elements_before().chain(first.elements_after()).filter(|it| it.tag() == first.tag());
            let may_be_state = self.is_nested && is_by_class && twins.all(|it| selected.contains(&it));
            let cost = path.cost
                + Cost::from(may_be_state) * 20
                + Cost::from(is_one_line_of_grid(&selector, &selected)) * COUNTING
                + Cost::from(skipped >= elements.len()) * 2 * COUNTING;
            Some(((cost + selected.iter().map(fault).max()?, Reverse(selected.len())), selector))
        };
        let ((_, best), mut counts) =
            (paths.iter().filter_map(judge).min_by_key(|(rank, _)| *rank)?, Known::new());
        best.learn_counts([self.scope].into_iter(), &mut counts);
        format!("{}{}", best.as_str(), among(&counts)).parse().ok()
    }
}
