//! The selectors that might read a value from one spot.

use std::ops::Range;

use super::evidence::Lesson;
use super::example::Wanted;
use super::labels::{LONGEST_LABEL, Label};
use super::names::{Subject, has_long_number, tag_name};
use super::paths::{COUNTING, Family, Path, paths};
use super::sources::{Source, Spot, Via};
use super::{Cost, Example};
use crate::Node;
use crate::dom::quoted;
use crate::extract::{Field, Kind, has_content, is_link_attribute};

const MOST_SPOTS: usize = 20;
/// What it costs a selector for a list that it could never find a second item.
const ONE_ITEM_ONLY: Cost = 10;

/// The proposals for one spot, cheapest first.
pub(super) struct Proposals {
    /// The same for spots that are one text, read through different elements.
    pub(super) place: u32,
    pub(super) paths: Vec<Path>,
}

/// Steps that cut a value out of its text.
#[derive(Clone)]
struct Cut {
    steps: String,
    cost: Cost,
    /// What it costs as a label, if it looks for one.
    as_label: Option<Cost>,
}

impl<'p> Example<'p> {
    /// Proposals for the most promising spots of one value.
    pub(super) fn propose(&self, field: &Field, lesson: &Lesson<'p>, wanted: &Wanted) -> Vec<Proposals> {
        let subject = Subject::new(field, self.schema, wanted.value.as_str().unwrap_or_default());
        let spots = self.spots_within(wanted, lesson.scope.ids_with_siblings());
        let mut spots: Vec<(Cost, &Spot)> =
            spots.iter().take(2000).map(|spot| (self.cost_of(spot, field, &subject), spot)).collect();
        spots.sort_by_cached_key(|(cost, spot)| {
            cost * 2 + subject.names(element_of(&self.sources.all[spot.source]))[0].cost
        });
        let propose = |&(cost, spot): &(Cost, &Spot)| {
            let source = &self.sources.all[spot.source];
            let (range, split) = with_fellows(&source.text, spot.range.clone(), field, lesson.wanted);
            let cuts = cuts(&source.text, range, field.kind, &subject);
            let unsplit = Cost::from(field.is_list && split.is_empty()) * ONE_ITEM_ONLY;
            // The next page's items may have spaces in them.
            let cost = cost + Cost::from(split == r#" | split(" ")"#) * COUNTING;
            let mut paths = Vec::new();
            for path in self.paths_to(source, lesson, &subject, field.is_list) {
                paths.extend(cuts.iter().map(|cut| {
                    let text = format!("{}{}{split}", path.text, cut.steps);
                    // A label is as good as a name, whatever the element is called.
                    match cut.as_label.filter(|_| path.family == Family::Named && source.via == Via::Text) {
                        Some(label) => Path {
                            text,
                            cost: cost + label + path.cost / 8 + unsplit,
                            family: Family::Labelled,
                        },
                        None => Path { text, cost: cost + cut.cost + path.cost, family: path.family },
                    }
                }));
            }
            paths.retain(|path| !self.is_given_away_by(&path.text));
            paths.sort_by_key(|path| path.cost);
            let holds_value =
                |text: &Node<'_>| text.is_text() && field.kind.find(&text.text(), &wanted.value).is_some();
            let text = self
                .page
                .document()
                .nodes(source.node.ids())
                .find(holds_value)
                .filter(|_| source.via == Via::Text);
            Proposals { place: text.unwrap_or(source.node).id, paths }
        };
        spots.iter().take(MOST_SPOTS).map(propose).collect()
    }

    fn cost_of(&self, spot: &Spot, field: &Field, subject: &Subject) -> Cost {
        let Source { node, via, text } = &self.sources.all[spot.source];
        let of_reading = match via {
            Via::Text => 0,
            Via::Attribute(name) if is_link_attribute(name) => Cost::from(spot.range.len() < text.len()) * 15,
            Via::Attribute(name) if matches!(&**name, "content" | "datetime") => 4,
            Via::Attribute(name) => 16 - subject.hint(name),
            Via::Json(path) => {
                (if path.starts_with('@') { 0 } else { 15 })
                    - subject.hint(path.rsplit('.').next().unwrap_or(path))
            }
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

    /// Selectors for the whole text of a source.
    fn paths_to(&self, source: &Source<'p>, lesson: &Lesson<'p>, subject: &Subject, many: bool) -> Vec<Path> {
        let (node, element, scope) = (source.node, element_of(source), lesson.scope);
        let mut to_element = paths(element, scope, subject, many);
        to_element.extend(self.by_column(element, scope, subject));
        let mut whole = Vec::new();
        if let Some(label) = Label::before(node, scope, subject, self) {
            let texts = self.page.document().nodes(node.ids()).filter(|it| it.is_text() && has_content(*it));
            if source.via == Via::Text && texts.count() == 1 {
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
        let reads: Vec<(String, Cost)> = match &source.via {
            Via::Text if node.is_text() => {
                let nth = element
                    .children()
                    .filter(|it| it.is_text() && it.id <= node.id && !it.text().is_empty())
                    .count();
                vec![("::text".into(), 4), (format!("::text({nth})"), if nth == 1 { 10 } else { COUNTING })]
            }
            Via::Text => vec![(String::new(), 0)],
            Via::Attribute(name) => vec![(format!("::attr({name})"), 0)],
            // A key with a long number is some item's or user's id.
            Via::Json(path) if path.split('.').any(has_long_number) => Vec::new(),
            Via::Json(path) => {
                let kind = quoted(&element.attribute("type").unwrap_or_default());
                to_element = vec![Path {
                    text: format!("{}[type={kind}]", tag_name(element)),
                    cost: 12,
                    family: Family::Named,
                }];
                let keys: Vec<&str> = path.split('.').filter(|key| key.parse::<u32>().is_err()).collect();
                let read =
                    |path: &str, cost| (format!("::json({})", quoted(path)), cost + keys.len() as Cost);
                vec![read(&keys.join("."), 0), read(path, COUNTING)]
            }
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

fn element_of<'p>(source: &Source<'p>) -> Node<'p> {
    source.node.parent().filter(|_| source.node.is_text()).unwrap_or(source.node)
}

/// For an item of a list: the part of its text that has all the items, and the step that splits it.
fn with_fellows(text: &str, range: Range<usize>, field: &Field, wanted: &[Wanted]) -> (Range<usize>, String) {
    let fellows = wanted.iter().filter_map(|each| field.kind.find(text, &each.value));
    let later: Vec<Range<usize>> = fellows.filter(|each| each.start >= range.end).collect();
    let gap = later.iter().map(|each| &text[range.end..each.start]).min_by_key(|gap| gap.len());
    match gap.filter(|gap| (1..=5).contains(&gap.len())) {
        Some(gap) => {
            let mark =
                if gap.trim().is_empty() || gap.contains(char::is_alphabetic) { gap } else { gap.trim() };
            (
                range.start..later.iter().map(|each| each.end).max().unwrap_or(range.end),
                format!(" | split({})", quoted(mark)),
            )
        }
        None => (range, String::new()),
    }
}

fn cuts(text: &str, range: Range<usize>, kind: Kind, subject: &Subject) -> Vec<Cut> {
    let (before, after) = (&text[..range.start], &text[range.end..]);
    let cut = |step: &str, mark: &str, cost, as_label| Cut {
        steps: format!(" | {step}({})", quoted(mark)),
        cost,
        as_label,
    };
    let (mut starts, mut ends) = (Vec::new(), Vec::new());
    // A number or a date is picked out of its text without a cut.
    let needs_no_cut = |side: &str| {
        side.trim().is_empty()
            || kind == Kind::Date
            || (!matches!(kind, Kind::String | Kind::Url) && !side.contains(char::is_numeric))
    };
    for (side, cuts) in [(before, &mut starts), (after, &mut ends)] {
        cuts.extend(needs_no_cut(side).then(|| Cut { steps: String::new(), cost: 0, as_label: None }));
    }
    for (mark, cost) in marks(before, true, false, subject) {
        let is_label =
            mark.contains(char::is_alphanumeric) && (mark.contains(':') || subject.hint(&mark) > 0);
        starts.push(cut("after", &mark, cost, is_label.then(|| 16 - subject.hint(&mark))));
        starts.push(cut("after-last", &mark, cost + 2, None));
    }
    for (mark, cost) in marks(after, false, text[range].ends_with(char::is_numeric), subject) {
        // Without its unit a number is another one.
        let is_word = mark.contains(|each: char| each.is_alphanumeric() || "$€£¥₹%".contains(each));
        ends.push(cut(
            if is_word { "before" } else { "until" },
            &mark,
            cost,
            (subject.hint(&mark) > 0).then_some(20),
        ));
        // A title is more likely than its suffix to have the mark again.
        if before.is_empty() && kind == Kind::String && matches!(&*mark, " (" | " - " | " – " | " — " | "|")
        {
            ends.push(cut("until-last", &mark, cost - 1, None));
        }
        ends.push(cut("before-last", &mark, cost + 2, None));
    }
    let both = |start: &Cut, end: &Cut| Cut {
        steps: format!("{}{}", start.steps, end.steps),
        cost: start.cost + end.cost,
        as_label: start
            .as_label
            .map(|label| label + end.cost)
            .or(end.as_label.map(|label| label + start.cost)),
    };
    starts.iter().flat_map(|start| ends.iter().map(move |end| both(start, end))).collect()
}

/// What to cut at on one side of a value: the punctuation next to it, then a word or two more.
fn marks(side: &str, is_before: bool, follows_number: bool, subject: &Subject) -> Vec<(String, Cost)> {
    let outwards: Vec<char> = if is_before {
        side.chars().rev().take(LONGEST_LABEL).collect()
    } else {
        side.chars().take(LONGEST_LABEL).collect()
    };
    let gap = outwards.iter().take_while(|each| !each.is_alphanumeric()).count();
    // Only the nearest sign is a separator; in `€€ · value` the others are data.
    let sign = outwards[..gap].iter().position(|each| *each != ' ');
    let mut ends = vec![sign.map_or(gap, |at| at + 1 + usize::from(outwards.get(at + 1) == Some(&' ')))];
    let word_ends = (gap + 1..=outwards.len()).filter(|end| {
        outwards[end - 1].is_alphanumeric() && outwards.get(*end).is_none_or(|next| !next.is_alphanumeric())
    });
    ends.extend(word_ends.take(2).collect::<Vec<_>>());
    let mark = |(words, end): (usize, usize)| {
        let mark: String =
            if is_before { outwards[..end].iter().rev().collect() } else { outwards[..end].iter().collect() };
        let is_label = (is_before && mark.contains(':')) || subject.hint(&mark) > 0;
        let is_unit = follows_number
            && words == 1
            && !mark.contains(|each: char| each.is_uppercase() || each.is_numeric());
        // Other words may well be another field's value.
        let cost = match words {
            0 if mark.trim().is_empty() => 25,
            0 => 9,
            _ if is_label => 6 + words as Cost,
            _ if mark.chars().filter(|each| !each.is_alphanumeric() && *each != ' ').count() > 1 => {
                return None;
            }
            1 if mark.contains(char::is_uppercase) && !mark.contains(char::is_numeric) => 22,
            1 if !mark.contains(char::is_numeric) => 14,
            _ => return None,
        };
        // Spaces keep a dash or a short word from matching inside another.
        let keeps_spaces =
            words == 0 && !mark.contains([':', ',', ';', '|']) || (words > 0 && !mark.contains(':'));
        let singular = mark.strip_suffix('s').filter(|stem| stem.trim().len() > 2).unwrap_or(&mark);
        let is_readable = is_unit && (gap == 0 || subject.masked(&mark) == mark);
        let mark = if is_readable { singular.to_owned() } else { subject.masked(&mark) };
        Some((if keeps_spaces { mark } else { mark.trim().to_owned() }, cost))
            .filter(|(mark, _)| !mark.is_empty())
    };
    if side.trim().is_empty() { Vec::new() } else { ends.into_iter().enumerate().filter_map(mark).collect() }
}
