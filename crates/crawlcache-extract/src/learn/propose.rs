//! The selectors that might read a value from one spot.

use crawlcache_html::Node;

use super::candidate::Lesson;
use super::cuts::{cuts, with_fellows};
use super::example::Wanted;
use super::json_list::{json_paths, script_path};
use super::labels::Label;
use super::names::Subject;
use super::page_texts::{PageText, Spot, Via};
use super::paths::{COUNTING, Family, Path, paths};
use super::{Cost, Example};
use crate::apply::{Field, has_content, is_link_attribute};

const MOST_SPOTS: usize = 20;
/// What it costs a selector for a list that it could never find a second item.
const ONE_ITEM_ONLY: Cost = 10;

/// The proposals for one spot, cheapest first.
pub(super) struct Proposals {
    /// The same for spots that are one text, read through different elements. Each JSON key has its own.
    pub(super) place: u32,
    pub(super) paths: Vec<Path>,
}

impl<'p> Example<'p> {
    /// Proposals for the most promising spots of one value.
    pub(super) fn propose(&self, field: &Field, lesson: &Lesson<'p>, wanted: &Wanted) -> Vec<Proposals> {
        let subject = Subject::new(field, self.schema, wanted.value.as_str().unwrap_or_default());
        if let Some(item) = lesson.scope.item {
            let own = Path { text: ":scope".into(), cost: 10, family: Family::Named };
            let propose = |(place, (path, text, range)): (u32, (String, String, _))| {
                let whole = json_paths(&own, &path, &subject);
                let paths = self.cut_out((&text, range), whole, field, lesson, &subject, false);
                Proposals { place, paths }
            };
            return (0..).zip(self.in_item(wanted, item)).take(MOST_SPOTS).map(propose).collect();
        }
        let spots = self.spots_within(&wanted.spots, lesson.scope.ids(true));
        let mut spots: Vec<(Cost, &Spot)> =
            spots.iter().take(2000).map(|spot| (self.cost_of(spot, field, &subject), spot)).collect();
        spots.sort_by_cached_key(|(cost, spot)| {
            let page_text = &self.page_texts.all[spot.page_text];
            let key = if let Via::Json(path) = &page_text.via { path.rsplit('.').next() } else { None };
            (cost - key.map_or(0, |key| subject.hint(key))) * 2 + subject.names(element_of(page_text))[0].cost
        });
        let propose = |&(cost, spot): &(Cost, &Spot)| {
            let page_text = &self.page_texts.all[spot.page_text];
            let whole = self.paths_to(page_text, lesson, &subject, field.is_list);
            let is_shown = page_text.via == Via::Text;
            let mut paths =
                self.cut_out((&page_text.text, spot.range.clone()), whole, field, lesson, &subject, is_shown);
            paths.iter_mut().for_each(|path| path.cost += cost);
            let holds_value = |text: &Node<'_>| {
                text.is_text() && field.kind.find(&text.text(), &wanted.value, self.page).is_some()
            };
            let text = self
                .page
                .document()
                .nodes(page_text.node.ids())
                .find(holds_value)
                .filter(|_| page_text.via == Via::Text);
            let key = if let Via::Json(path) = &page_text.via { path } else { "" };
            let mix = |place: u32, byte| place.wrapping_mul(31).wrapping_add(u32::from(byte));
            Proposals { place: key.bytes().fold(text.unwrap_or(page_text.node).id, mix), paths }
        };
        spots.iter().take(MOST_SPOTS).map(propose).collect()
    }

    /// The selectors for a `whole` text, each with the steps that might leave just the value. Cheapest first.
    fn cut_out(
        &self,
        (text, range): (&str, std::ops::Range<usize>),
        whole: Vec<Path>,
        field: &Field,
        lesson: &Lesson<'_>,
        subject: &Subject,
        is_shown: bool,
    ) -> Vec<Path> {
        let (range, split) = with_fellows(text, range, field, lesson.wanted, self.page);
        let cuts = cuts(text, range, field.kind, subject);
        let unsplit = Cost::from(field.is_list && split.is_empty()) * ONE_ITEM_ONLY;
        // The next page's items may have spaces in them.
        let cost = Cost::from(split == r#" | split(" ")"#) * COUNTING;
        let mut paths = Vec::new();
        for path in whole {
            paths.extend(cuts.iter().map(|cut| {
                let text = format!("{}{}{split}", path.text, cut.steps);
                // A label is as good as a name, whatever the element is called.
                match cut.as_label.filter(|_| path.family == Family::Named && is_shown) {
                    Some(label) => {
                        Path { text, cost: cost + label + path.cost / 8 + unsplit, family: Family::Labelled }
                    }
                    None => Path { text, cost: cost + cut.cost + path.cost, family: path.family },
                }
            }));
        }
        paths.retain(|path| !self.is_given_away_by(&path.text));
        paths.sort_by_key(|path| path.cost);
        paths
    }

    fn cost_of(&self, spot: &Spot, field: &Field, subject: &Subject) -> Cost {
        let PageText { node, via, text } = &self.page_texts.all[spot.page_text];
        let of_reading = match via {
            Via::Text => 0,
            Via::Attribute(name) if is_link_attribute(name) => Cost::from(spot.range.len() < text.len()) * 15,
            Via::Attribute(name) if matches!(&**name, "content" | "datetime") => 4,
            Via::Attribute(name) => 16 - subject.hint(name),
            Via::Json(path) => Cost::from(!path.starts_with('@')) * 15,
        };
        // A cut in a text of several lines is open to whatever line the next page adds.
        let has_lines = node.document().nodes(node.ids()).skip(1).any(Node::is_block);
        let of_reading =
            of_reading + Cost::from(has_lines && *via == Via::Text && spot.range.len() < text.len()) * 40;
        let surplus = (text.len() - spot.range.len()).saturating_sub(if field.is_list { 60 } else { 12 });
        // What wraps a list's only item would run several together.
        let is_wrapper = *via == Via::Text
            && (field.is_list || matches!(&*node.name(), "ul" | "ol" | "dl" | "table" | "tbody"))
            && node.children().any(|child| child.is_element() && child.text() == *text);
        of_reading
            + Cost::from(is_wrapper) * if field.is_list { 2 * ONE_ITEM_ONLY } else { 2 * COUNTING }
            + (surplus as Cost / 5).min(30)
            + Cost::from(node.lineage().any(|it| it.is_side() || it.is_hidden())) * 12
    }

    /// Selectors for the whole of a [`PageText`].
    fn paths_to(
        &self,
        page_text: &PageText<'p>,
        lesson: &Lesson<'p>,
        subject: &Subject,
        many: bool,
    ) -> Vec<Path> {
        let (node, element, scope) = (page_text.node, element_of(page_text), lesson.scope);
        let mut to_element = paths(element, scope, subject, many);
        to_element.extend(self.by_column(element, scope, subject));
        let mut whole = Vec::new();
        if let Some(label) = Label::before(node, scope, subject, self) {
            let texts = self.page.document().nodes(node.ids()).filter(|it| it.is_text() && has_content(*it));
            if page_text.via == Via::Text && texts.count() == 1 {
                // On the next page, a value in an element may have markup.
                let more = Cost::from(many) * ONE_ITEM_ONLY + Cost::from(node.is_element()) * 3;
                whole.extend(
                    label
                        .to_next_text(scope, subject)
                        .into_iter()
                        .map(|path| Path { cost: path.cost + more, ..path }),
                );
            }
            to_element.extend(label.to_element(element, subject, many));
        }
        let reads: Vec<(String, Cost)> = match &page_text.via {
            Via::Text if node.is_text() => {
                let nth = element
                    .children()
                    .filter(|it| it.is_text() && it.id <= node.id && !it.text().is_empty())
                    .count();
                vec![("::text".into(), 4), (format!("::text({nth})"), if nth == 1 { 10 } else { COUNTING })]
            }
            Via::Text => vec![(String::new(), 0)],
            Via::Attribute(name) => vec![(format!("::attr({name})"), 0)],
            Via::Json(path) => return json_paths(&script_path(element), path, subject),
        };
        for path in to_element {
            whole.extend(reads.iter().map(|(read, cost)| Path {
                text: format!("{}{read}", path.text),
                cost: path.cost + cost,
                family: if *cost >= COUNTING { Family::Counted } else { path.family },
            }));
        }
        whole
    }
}

fn element_of<'p>(page_text: &PageText<'p>) -> Node<'p> {
    page_text.node.parent().filter(|_| page_text.node.is_text()).unwrap_or(page_text.node)
}
