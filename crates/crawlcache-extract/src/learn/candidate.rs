//! A selector that may be a field's, and how it does on the examples.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};

use crawlcache_html::quoted;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::example::{Wanted, is_all_of};
use super::names::Subject;
use super::paths::{COUNTING, Family, Path};
use super::{Cost, Example};
use crate::apply::{
    Field, Found, Kind, Known, Scope, Selector, Spelling, among, is_currency, items, masked_word, shape,
};

/// A bit for each of the latest lessons.
pub(super) type Lessons = u128;

/// For each spot and family: how many proposals are tried, and how many kept.
const TRIED: usize = 30;
const KEPT: usize = 5;
const MOST_WORDS: usize = 100;

/// One record's value for the field; empty if it has none.
pub(super) struct Lesson<'p> {
    pub(super) scope: Scope<'p>,
    pub(super) wanted: &'p [Wanted],
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub(super) struct Candidate {
    pub(super) selector: String,
    spelling: Option<Spelling>,
    pub(super) cost: Cost,
    pub(super) family: Family,
    /// Where on which page it was found.
    pub(super) place: u32,
    pub(super) right: Lessons,
    pub(super) wrong: Lessons,
    /// The lessons from before it was proposed, on which it may be wrong for all that is known.
    #[serde(default)]
    pub(super) untried: Lessons,
    /// How many things it had to count where it was right.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    counts: Known,
    /// The words and signs round the value where it was right; `None` if that is not looked at.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(super) wording: Option<BTreeSet<String>>,
}

impl Candidate {
    /// Lower is better.
    pub(super) fn rank(&self, lessons: Lessons) -> impl Ord + use<> {
        (
            (self.wrong & lessons).count_ones(),
            Reverse((self.right & lessons).count_ones()),
            self.cost,
            self.selector.len(),
        )
    }

    fn new(path: Path, place: u32) -> Self {
        Self {
            selector: path.text,
            spelling: None,
            cost: path.cost,
            family: path.family,
            place,
            right: 0,
            wrong: 0,
            untried: 0,
            counts: Known::new(),
            wording: None,
        }
    }

    pub(super) fn compile(&self) -> Option<Selector> {
        let spelling = self.spelling.map_or(String::new(), |it| format!(" | {}", it.name()));
        let known =
            |known: &BTreeSet<String>| known.iter().fold("0".to_owned(), |all, word| all + " " + word);
        let wording =
            self.wording.as_ref().map_or_default(|it| format!(" | wording({})", quoted(&known(it))));
        format!("{}{spelling}{wording}{}", self.selector, among(&self.counts)).parse().ok()
    }

    /// Notes what stands round the value. Words that change from page to page will do so again.
    fn note_wording(&mut self, words: BTreeSet<String>, example: &Example<'_>) {
        let is_first = self.wording.is_none();
        let (known, mut new, mut has_value) = (self.wording.get_or_insert_default(), 0, false);
        for word in words {
            let (is_money, is_of_value) = (is_currency(&word), example.has_word(&word));
            let word = if Subject::default().knows(&word) { word } else { masked_word(&word) };
            let is_new = known.len() < MOST_WORDS && known.insert(word) && !is_money;
            (new, has_value) = (new + Cost::from(is_new), has_value || (is_new && is_of_value));
        }
        self.cost +=
            if is_first { 4 * (new - 2).max(0) + 40 * Cost::from(has_value) } else { 8 * new.min(3) };
    }

    /// With an `example`, the wording round the value is noted.
    pub(super) fn examine(&mut self, field: &Field, lessons: &[Lesson<'_>], example: Option<&Example<'_>>) {
        let Ok(selector) = self.selector.parse::<Selector>() else { return };
        let mut found: Vec<_> = lessons.iter().map(|lesson| selector.find(lesson.scope)).collect();
        self.spelling = self
            .spelling
            .or_else(|| lessons.iter().zip(&found).find_map(|(lesson, found)| lesson.spelling(field, found)));
        for (index, (lesson, found)) in lessons.iter().zip(&mut found).enumerate() {
            match lesson.read(field, found, self.spelling) {
                Ok(Some(value)) if is_all_of(&value, lesson.wanted) => {
                    self.right |= 1 << index;
                    if let Some(example) = example {
                        self.note_wording(field.wording_of(found, lesson.scope.page), example);
                    }
                }
                Ok(None) => {}
                // Another selector can still give the value.
                Err(_) if !lesson.wanted.is_empty() => {}
                _ => self.wrong |= 1 << index,
            }
        }
        let is_right = |(index, lesson): &(usize, &Lesson<'_>)| {
            (if lesson.wanted.is_empty() { !self.wrong } else { self.right }) >> index & 1 == 1
        };
        selector.learn_counts(
            lessons.iter().enumerate().filter(is_right).map(|(_, lesson)| lesson.scope),
            &mut self.counts,
        );
    }
}

impl Lesson<'_> {
    /// The shape of its value, if that is a short text with figures.
    pub(super) fn shape(&self, field: &Field) -> Option<String> {
        let mut shapes = self.wanted.iter().map(|wanted| wanted.value.as_str().map(shape));
        let first = shapes.next()??;
        let is_telling = field.kind == Kind::String
            && first.contains('0')
            && first.len() <= 16
            && first.matches('a').count() <= 2;
        (is_telling && shapes.all(|other| other.as_ref() == Some(&first))).then_some(first)
    }

    fn spelling(&self, field: &Field, found: &[Found<'_>]) -> Option<Spelling> {
        found.iter().zip(self.wanted).find_map(|(found, wanted)| {
            field.kind.spelling_shown(&found.text, &wanted.value, self.scope.page)
        })
    }

    fn read(
        &self,
        field: &Field,
        found: &mut [Found<'_>],
        spelling: Option<Spelling>,
    ) -> Result<Option<Value>, String> {
        found.iter_mut().for_each(|each| each.spelling = each.spelling.or(spelling));
        field.value_of(found, self.scope.page)
    }

    /// The proposal, and the same with a step that drops repeats or all but the first, each with
    /// what it gives here.
    fn try_out(&self, field: &Field, path: &Path) -> Vec<(Path, Value)> {
        let mut found = path.text.parse().map_or(Vec::new(), |selector: Selector| selector.find(self.scope));
        let spelling = self.spelling(field, &found);
        let mut tried = Vec::new();
        let mut add = |found: &mut [Found<'_>], step: &str, more: Cost, family| {
            let path = Path { text: format!("{}{step}", path.text), cost: path.cost + more, family };
            tried.extend(self.read(field, found, spelling).ok().flatten().map(|value| (path, value)));
        };
        let count = found.len();
        add(&mut found, "", 0, path.family);
        if let Some(model) = self.shape(field).filter(|_| count > 1 || path.family == Family::Counted) {
            let mut alike: Vec<_> = found.iter().filter(|each| shape(&each.text) == model).cloned().collect();
            // It stands in for a count, or stops one from picking up a neighbour.
            let more = if count > 1 { COUNTING / 2 } else { -3 };
            add(&mut alike, &format!(" | like({})", quoted(&model)), more, path.family);
        }
        let mut seen = std::collections::HashSet::new();
        found.retain(|each| seen.insert(each.text.clone()));
        if found.len() < count && field.is_list {
            add(&mut found, " | unique", 5, path.family);
        }
        if found.len() > 1 {
            let more = if path.family == Family::Labelled { COUNTING / 2 } else { COUNTING };
            add(&mut found[..1], " | first", more + (count as Cost).min(20), Family::Counted);
        }
        tried
    }
}

impl<'p> Example<'p> {
    /// Selectors that give exactly the lesson's value.
    pub(super) fn candidates(&self, field: &Field, lesson: &Lesson<'p>, page_id: u64) -> Vec<Candidate> {
        let mut candidates = Vec::new();
        for proposals in self.propose(field, lesson, &lesson.wanted[0]) {
            let mut counts = BTreeMap::<Family, (usize, usize)>::new();
            for path in &proposals.paths {
                let (tried, kept) = counts.entry(path.family).or_default();
                if *tried < TRIED && *kept < KEPT {
                    let mut right = lesson.try_out(field, path);
                    right.retain(|(_, value)| is_all_of(value, lesson.wanted));
                    *tried += 1;
                    *kept += usize::from(right.iter().any(|(it, _)| it.family == path.family));
                    let place = proposals.place ^ page_id as u32;
                    candidates.extend(right.into_iter().take(2).map(|(path, _)| Candidate::new(path, place)));
                }
            }
        }
        if candidates.is_empty() && field.is_list {
            candidates.extend(self.piece_together(field, lesson).map(|path| Candidate::new(path, 0)));
        }
        candidates
    }

    /// Several selectors that between them give a list whose items are in several places.
    fn piece_together(&self, field: &Field, lesson: &Lesson<'p>) -> Option<Path> {
        let (mut left, mut pieces) = (lesson.wanted.iter().collect::<Vec<_>>(), Vec::new());
        while let Some(next) = left.first().filter(|_| pieces.len() < 8) {
            let is_wanted = |value: &Value| {
                let covered = left.iter().filter(|wanted| items(value).contains(&wanted.value)).count();
                items(value).contains(&next.value) && covered == items(value).len()
            };
            let proposals = self.propose(field, lesson, next);
            let tried = proposals
                .iter()
                .flat_map(|each| each.paths.iter().take(2 * TRIED))
                .flat_map(|path| lesson.try_out(field, path));
            let (path, value) = tried
                .filter(|(_, value)| is_wanted(value))
                .min_by_key(|(path, value)| path.cost / items(value).len() as Cost)?;
            left.retain(|wanted| !items(&value).contains(&wanted.value));
            pieces.push(path.text);
        }
        left.is_empty().then(|| Path { text: pieces.join("; "), cost: 3 * COUNTING, family: Family::Counted })
    }
}
