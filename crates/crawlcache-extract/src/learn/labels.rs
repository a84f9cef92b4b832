//! Finding a value by the words before it, such as `ISBN:`.

use crawlcache_html::{Node, quoted};

use super::names::{HINT, NAMELESS, Subject, tag_name};
use super::paths::{Family, Path, descent};
use super::{Cost, Example};
use crate::apply::{Scope, has_content};

pub(super) const LONGEST_LABEL: usize = 40;
/// How many nodes may lie between a label and its value.
const REACH: u32 = 30;

pub(super) struct Label<'p> {
    node: Node<'p>,
    /// The innermost element that holds both it and the value.
    holder: Node<'p>,
    quoted: String,
    cost: Cost,
}

impl Example<'_> {
    /// CSS for an element in a table's cell, by the heading of its column.
    pub(super) fn by_column(&self, element: Node<'_>, scope: Scope<'_>, subject: &Subject) -> Option<Path> {
        let chain: Vec<_> = element.lineage().take(4).take_while(|node| scope.node.contains(*node)).collect();
        let (depth, heading) =
            chain.iter().enumerate().find_map(|(at, it)| Some((at, it.column_heading()?.text())))?;
        let inner = descent(&chain[..depth], &tag_name(element), |_| false);
        let text = format!("{}:under({}){inner}", tag_name(chain[depth]), quoted(&subject.masked(&heading)));
        let cost = 18 + 3 * depth as Cost - subject.hint(&heading);
        (heading.chars().count() <= LONGEST_LABEL && !self.is_value(&heading)).then_some(Path {
            text,
            cost,
            family: Family::Labelled,
        })
    }
}

impl<'p> Label<'p> {
    /// The text before `value`, if it looks like a label.
    pub(super) fn before(
        value: Node<'p>,
        scope: Scope<'p>,
        subject: &Subject,
        example: &Example<'_>,
    ) -> Option<Self> {
        let earlier: Vec<_> =
            value.document().nodes(value.id.saturating_sub(REACH).max(scope.node.id)..value.id).collect();
        let node = earlier.into_iter().rfind(|node| node.is_text() && has_content(*node))?;
        let (text, element) = (node.text(), node.parent()?);
        let holder = node.lineage().find(|each| each.contains(value) && each.is_element())?;
        let mut between = value.document().nodes(node.id + 1..value.id + 1).filter(|each| each.is_text());
        let has_colon = text.ends_with([':', '：']) || between.any(|each| each.text().starts_with(':'));
        let is_short = text.chars().count() <= LONGEST_LABEL && !text.contains('@');
        if !is_short
            || example.is_value(&text)
            || (!has_colon && text.contains(char::is_numeric) && subject.hint(&text) <= 0)
        {
            return None;
        }
        let is_pair = |row: Node<'_>| {
            row.tag() == holder.tag() && row.children().filter(|it| it.is_element()).count() == 2
        };
        let is_in_table = is_pair(holder)
            && holder.elements_before().take(1).chain(holder.elements_after().take(1)).any(is_pair);
        let class = element.attribute("class").unwrap_or_default().to_lowercase();
        let cost = match &*element.name() {
            _ if has_colon => 14,
            "th" | "dt" | "label" => 14,
            _ if class.contains("label") || subject.hint(&text) == HINT => 18,
            "td" if is_in_table => 18,
            _ if is_in_table => 26,
            "b" | "strong" | "h2" | "h3" | "h4" | "h5" | "h6" | "td" => 40,
            _ if subject.hint(&text) > 0 => 40,
            _ => return None,
        };
        Some(Self { node, holder, quoted: quoted(&subject.masked(&text)), cost: cost - subject.hint(&text) })
    }

    pub(super) fn text(&self) -> String {
        self.node.text()
    }

    /// Whole selectors for the text that comes next.
    pub(super) fn to_next_text(&self, scope: Scope<'_>, subject: &Subject) -> Vec<Path> {
        let plain = format!("{}::after-label({})", tag_name(self.holder), self.quoted);
        let start = if scope.node.contains(self.holder) { "" } else { ":scope ~ * " };
        self.within_anchors(&plain, self.cost, subject)
            .map(|path| Path { text: format!("{start}{}", path.text), ..path })
            .collect()
    }

    /// CSS for an element after the label, or for `many` like it.
    pub(super) fn to_element(&self, target: Node<'p>, subject: &Subject, many: bool) -> Vec<Path> {
        let below_holder =
            |node: Node<'p>| node.lineage().take_while(|each| *each != self.holder).collect::<Vec<_>>();
        let (to_label, to_target) = (below_holder(self.node), below_holder(target));
        let (Some(&label_top), Some((&top, inner))) = (to_label.last(), to_target.split_last()) else {
            return Vec::new();
        };
        let marked =
            format!("{}:text-is({})", tag_name(self.node.parent().unwrap_or(self.holder)), self.quoted);
        let left = if to_label.len() > 2 { format!("{}:has({marked})", tag_name(label_top)) } else { marked };
        let is_adjacent = top.elements_before().next() == Some(label_top);
        let joints: &[(&str, Cost)] = match (to_label.len(), is_adjacent) {
            (1, _) => &[(">", 8)],
            (_, true) if many && inner.is_empty() => &[("~", 2), ("+", 8)],
            (_, true) => &[("+", 2), ("~", 6)],
            (_, false) => &[("~", 8)],
        };
        let mut rights = vec![(
            format!("{}{}", tag_name(top), descent(inner, &tag_name(target), |_| false)),
            inner.len() as Cost,
        )];
        if !inner.is_empty() {
            rights.extend(
                subject.names(target).into_iter().map(|name| (format!("{} {}", tag_name(top), name.css), 2)),
            );
        }
        let join = |(joint, cost): &(&str, Cost), (right, more): &(String, Cost)| {
            self.within_anchors(&format!("{left} {joint} {right}"), self.cost + cost + more, subject)
                .collect::<Vec<_>>()
        };
        joints.iter().flat_map(|joint| rights.iter().flat_map(|right| join(joint, right))).collect()
    }

    /// A selector by itself, and inside the nearest named elements, since a label may come twice.
    fn within_anchors(&self, text: &str, cost: Cost, subject: &Subject) -> impl Iterator<Item = Path> {
        let names = self
            .holder
            .lineage()
            .skip(1)
            .take(8)
            .filter(|it| it.is_element())
            .map(|it| subject.names(it).remove(0));
        let anchors =
            names.filter(|name| name.cost < NAMELESS).take(2).map(|name| (format!("{} ", name.css), 8));
        let path = move |(anchor, more)| Path {
            text: format!("{anchor}{text}"),
            cost: cost + more,
            family: Family::Labelled,
        };
        [(String::new(), 0)].into_iter().chain(anchors).map(path)
    }
}
