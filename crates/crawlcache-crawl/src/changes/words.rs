//! The difference between two texts, word by word.

use std::time::{Duration, Instant};

use similar::{Algorithm, DiffTag, capture_diff_slices_deadline};

/// After this long the rest is shown as replaced whole: still right, but coarse.
const PATIENCE: Duration = Duration::from_secs(2);
/// Likewise past this many lines or words, each of which takes some 50 bytes to align.
const MOST_PARTS: usize = 2_000_000;
const CONTEXT_LINES: usize = 1;
const CONTEXT_CHARACTERS: usize = 160;

crawlcache_core::named_enum! {
    /// What became of some text.
    pub enum ChangeTag {
        /// It is in both versions.
        Same = "same",
        /// It is only in the earlier one.
        Removed = "removed",
        /// It is only in the later one.
        Added = "added",
        /// Stands for unchanged text that is left out.
        Gap = "gap",
    }
}

/// A run of text that was kept, removed or added.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Piece {
    /// Which of those.
    pub tag: ChangeTag,
    /// The text, line ends included.
    pub text: String,
}

/// The changes in order, each with a little of the text round it. Empty if there are none.
pub(super) fn compare(before: &str, after: &str) -> Vec<Piece> {
    if before == after {
        return Vec::new();
    }
    let deadline = Instant::now() + PATIENCE;
    let ended =
        |text: &str| format!("{text}{}", if text.is_empty() || text.ends_with('\n') { "" } else { "\n" });
    let lines: fn(&str) -> Vec<&str> = |text| text.split_inclusive('\n').take(MOST_PARTS).collect();
    let mut runs: Vec<(String, String)> = Vec::new();
    for (old, new) in align(&ended(before), &ended(after), lines, deadline) {
        for (old, new) in if old == new { vec![(old, new)] } else { align(&old, &new, words, deadline) } {
            // A space between two changed words is no common ground.
            let is_bridge = matches!(&runs[..], [.., change, space] if change.0 != change.1 && space.0 == " " && space.1 == " ");
            let bridge = runs.pop_if(|_| is_bridge && old != new).unwrap_or_default().0;
            match runs.last_mut().filter(|last| (last.0 == last.1) == (old == new)) {
                Some(last) => {
                    last.0.extend([&*bridge, &old]);
                    last.1.extend([&*bridge, &new]);
                }
                None => runs.push((old, new)),
            }
        }
    }
    let mut pieces = Vec::new();
    for (index, (old, new)) in runs.iter().enumerate() {
        let parts = match old == new {
            true => shorten(old, index > 0, index + 1 < runs.len()),
            false => vec![(ChangeTag::Removed, &**old), (ChangeTag::Added, new)],
        };
        let parts = parts.into_iter().filter(|(_, text)| !text.is_empty());
        pieces.extend(parts.map(|(tag, text)| Piece { tag, text: text.to_owned() }));
    }
    pieces
}

/// Both texts cut into runs that correspond, and are either equal or not.
fn align(old: &str, new: &str, split: fn(&str) -> Vec<&str>, deadline: Instant) -> Vec<(String, String)> {
    let (left, right) = (split(old), split(new));
    if left.len().max(right.len()) >= MOST_PARTS {
        return align_ends(old, new);
    }
    let (old, new) = (left, right);
    let steps = capture_diff_slices_deadline(Algorithm::Myers, &old, &new, Some(deadline));
    let runs = steps.iter().map(|step| step.as_tag_tuple());
    runs.map(|(_, left, right): (DiffTag, _, _)| (old[left].concat(), new[right].concat())).collect()
}

/// The start that both have, the rest of each, and the end that both have.
fn align_ends(old: &str, new: &str) -> Vec<(String, String)> {
    let is_space = |each: char| each.is_ascii_whitespace();
    let same = old.bytes().zip(new.bytes()).take_while(|(one, other)| one == other).count();
    let (start, old) =
        old.split_at(old[..old.floor_char_boundary(same)].rfind(is_space).map_or(0, |at| at + 1));
    let new = &new[start.len()..];
    let same = old.bytes().rev().zip(new.bytes().rev()).take_while(|(one, other)| one == other).count();
    let end = old[old.ceil_char_boundary(old.len() - same)..].trim_start_matches(|each| !is_space(each));
    let runs = [(start, start), (&old[..old.len() - end.len()], &new[..new.len() - end.len()]), (end, end)];
    runs.into_iter().filter(|run| *run != ("", "")).map(|(old, new)| (old.into(), new.into())).collect()
}

fn words(text: &str) -> Vec<&str> {
    // Markup has few spaces, and Thai, Chinese and Japanese have none.
    let stands_alone = |each: char| {
        each.is_whitespace()
            || matches!(each, '<' | '>' | '"' | '\u{e00}'..='\u{e7f}' | '\u{3000}'..='\u{9fff}')
    };
    let (mut words, mut done) = (Vec::new(), 0);
    for (at, separator) in text.match_indices(stands_alone).take(MOST_PARTS) {
        words.extend([&text[done..at], separator]);
        done = at + separator.len();
    }
    words.push(&text[done..]);
    words.retain(|word| !word.is_empty());
    words
}

/// Of unchanged text, keeps what is next to the change before it and to the one after it.
fn shorten(text: &str, follows_change: bool, leads_to_change: bool) -> Vec<(ChangeTag, &str)> {
    let (mut head, mut tail) = (0, text.len());
    if follows_change {
        let by_lines = text.match_indices('\n').nth(CONTEXT_LINES).map(|(at, _)| at + 1);
        let by_length = text.char_indices().nth(CONTEXT_CHARACTERS).map(|(at, _)| at);
        head = by_lines.into_iter().chain(by_length).min().unwrap_or(text.len());
    }
    if leads_to_change {
        let by_lines = text.rmatch_indices('\n').nth(CONTEXT_LINES).map(|(at, _)| at + 1);
        let by_length = text.char_indices().nth_back(CONTEXT_CHARACTERS).map(|(at, _)| at);
        tail = by_lines.max(by_length).unwrap_or(0);
    }
    if head >= tail {
        return vec![(ChangeTag::Same, text)];
    }
    let gap = if text[head..tail].ends_with('\n') { "…\n" } else { "…" };
    vec![(ChangeTag::Same, &text[..head]), (ChangeTag::Gap, gap), (ChangeTag::Same, &text[tail..])]
}
