//! The steps that might cut a value out of a longer text.

use std::ops::Range;

use crawlcache_html::quoted;

use super::Cost;
use super::example::Wanted;
use super::labels::LONGEST_LABEL;
use super::names::Subject;
use crate::apply::{Field, Kind, Page};

/// Steps that cut a value out of its text.
#[derive(Clone)]
pub(super) struct Cut {
    pub(super) steps: String,
    pub(super) cost: Cost,
    /// What it costs as a label, if it looks for one.
    pub(super) as_label: Option<Cost>,
}

/// For an item of a list: the part of its text that has all the items, and the step that splits it.
pub(super) fn with_fellows(
    text: &str,
    range: Range<usize>,
    field: &Field,
    wanted: &[Wanted],
    page: &Page<'_>,
) -> (Range<usize>, String) {
    let fellows = wanted.iter().filter_map(|each| field.kind.find(text, &each.value, page));
    let later: Vec<Range<usize>> = fellows.filter(|each| each.start >= range.end).collect();
    let gap = later.iter().map(|each| &text[range.end..each.start]).min_by_key(|gap| gap.len());
    match gap.filter(|gap| (1..=5).contains(&gap.len())) {
        Some(gap) => {
            let delimiter =
                if gap.trim().is_empty() || gap.contains(char::is_alphabetic) { gap } else { gap.trim() };
            (
                range.start..later.iter().map(|each| each.end).max().unwrap_or(range.end),
                format!(" | split({})", quoted(delimiter)),
            )
        }
        None => (range, String::new()),
    }
}

pub(super) fn cuts(text: &str, range: Range<usize>, kind: Kind, subject: &Subject) -> Vec<Cut> {
    let (before, after) = (&text[..range.start], &text[range.end..]);
    let cut = |step: &str, delimiter: &str, cost, as_label| Cut {
        steps: format!(" | {step}({})", quoted(delimiter)),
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
    for (delimiter, cost) in delimiters(before, true, false, subject) {
        let is_label = delimiter.contains(char::is_alphanumeric)
            && (delimiter.contains(':') || subject.hint(&delimiter) > 0);
        starts.push(cut("after", &delimiter, cost, is_label.then(|| 16 - subject.hint(&delimiter))));
        starts.push(cut("after-last", &delimiter, cost + 2, None));
    }
    for (delimiter, cost) in delimiters(after, false, text[range].ends_with(char::is_numeric), subject) {
        // Without its unit a number is another one.
        let is_word = delimiter.contains(|each: char| each.is_alphanumeric() || "$€£¥₹%".contains(each));
        ends.push(cut(
            if is_word { "before" } else { "until" },
            &delimiter,
            cost,
            (subject.hint(&delimiter) > 0).then_some(20),
        ));
        // A title is more likely than its suffix to have the delimiter again.
        if before.is_empty()
            && kind == Kind::String
            && matches!(&*delimiter, " (" | " - " | " – " | " — " | "|")
        {
            ends.push(cut("until-last", &delimiter, cost - 1, None));
        }
        ends.push(cut("before-last", &delimiter, cost + 2, None));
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
fn delimiters(side: &str, is_before: bool, follows_number: bool, subject: &Subject) -> Vec<(String, Cost)> {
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
    let delimiter = |(words, end): (usize, usize)| {
        let delimiter: String =
            if is_before { outwards[..end].iter().rev().collect() } else { outwards[..end].iter().collect() };
        let is_label = (is_before && delimiter.contains(':')) || subject.hint(&delimiter) > 0;
        let is_unit = follows_number
            && words == 1
            && !delimiter.contains(|each: char| each.is_uppercase() || each.is_numeric());
        // Other words may well be another field's value.
        let cost = match words {
            0 if delimiter.trim().is_empty() => 25,
            0 => 9,
            _ if is_label => 6 + words as Cost,
            _ if delimiter.chars().filter(|each| !each.is_alphanumeric() && *each != ' ').count() > 1 => {
                return None;
            }
            1 if delimiter.contains(char::is_uppercase) && !delimiter.contains(char::is_numeric) => 22,
            1 if !delimiter.contains(char::is_numeric) => 14,
            _ => return None,
        };
        // Spaces keep a dash or a short word from matching inside another.
        let keeps_spaces = words == 0 && !delimiter.contains([':', ',', ';', '|'])
            || (words > 0 && !delimiter.contains(':'));
        let singular = delimiter.strip_suffix('s').filter(|stem| stem.trim().len() > 2).unwrap_or(&delimiter);
        let is_readable = is_unit && (gap == 0 || subject.masked(&delimiter) == delimiter);
        let delimiter = if is_readable { singular.to_owned() } else { subject.masked(&delimiter) };
        Some((if keeps_spaces { delimiter } else { delimiter.trim().to_owned() }, cost))
            .filter(|(delimiter, _)| !delimiter.is_empty())
    };
    if side.trim().is_empty() {
        Vec::new()
    } else {
        ends.into_iter().enumerate().filter_map(delimiter).collect()
    }
}
