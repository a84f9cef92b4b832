//! The selectors that are still in the running for one field, and the choice among them.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::example::{Wanted, is_all_of};
use super::paths::{COUNTING, Family, Path};
use super::{Cost, Example};
use crate::Error;
use crate::dom::quoted;
use crate::extract::{Field, FieldSelectors, Found, Kind, Scope, Selector, Spelling, items, shape, shown};

/// A bit for each of the latest lessons.
pub(super) type Lessons = u128;

const MOST_CANDIDATES: usize = 150;
/// For each spot and family: how many proposals are tried, and how many kept.
const TRIED: usize = 30;
const KEPT: usize = 5;
const MOST_VOTERS: usize = 4;
const MOST_FALLBACKS: usize = 5;
const MOST_CHECKS: usize = 3;
/// How much more fragile than the best a selector may be, and still be a check.
const CHECK_MARGIN: Cost = 35;
/// The same for a vote from the best one's place.
const MARGIN: Cost = 22;
/// And for a vote from another place, which may have held the example's value by chance.
const RIVAL_MARGIN: Cost = 6;

/// One record's value for the field; empty if it has none.
pub(super) struct Lesson<'p> {
    pub(super) scope: Scope<'p>,
    pub(super) wanted: &'p [Wanted],
}

#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub(super) struct FieldEvidence {
    candidates: Vec<Candidate>,
    /// The lessons without a value.
    without: Lessons,
    /// The shapes of its values, up to two; an empty one for a value that has no telling shape.
    shapes: Vec<String>,
    /// Whether an example's value was in what looks like a box of related items.
    pub(super) is_among_related: bool,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
struct Candidate {
    selector: String,
    spelling: Option<Spelling>,
    cost: Cost,
    family: Family,
    /// Where on which page it was found.
    place: u32,
    right: Lessons,
    wrong: Lessons,
}

impl Candidate {
    fn new(path: Path, place: u32) -> Self {
        Self {
            selector: path.text,
            spelling: None,
            cost: path.cost,
            family: path.family,
            place,
            right: 0,
            wrong: 0,
        }
    }

    fn compile(&self) -> Option<Selector> {
        self.spelling
            .map_or(self.selector.clone(), |it| format!("{} | {}", self.selector, it.name()))
            .parse()
            .ok()
    }

    fn examine(&mut self, field: &Field, lessons: &[Lesson<'_>]) {
        let Some(selector) = self.compile() else { return };
        let mut found: Vec<_> = lessons.iter().map(|lesson| selector.find(lesson.scope)).collect();
        self.spelling = self
            .spelling
            .or_else(|| lessons.iter().zip(&found).find_map(|(lesson, found)| lesson.spelling(field, found)));
        for (index, (lesson, found)) in lessons.iter().zip(&mut found).enumerate() {
            match lesson.read(field, found, self.spelling) {
                Ok(Some(value)) if is_all_of(&value, lesson.wanted) => self.right |= 1 << index,
                Ok(None) => {}
                // Another selector can still give the value.
                Err(_) if !lesson.wanted.is_empty() => {}
                _ => self.wrong |= 1 << index,
            }
        }
    }
}

impl Lesson<'_> {
    /// The shape of its value, if that is a short text with figures.
    fn shape(&self, field: &Field) -> Option<String> {
        let mut shapes = self.wanted.iter().map(|wanted| wanted.value.as_str().map(shape));
        let first = shapes.next()??;
        let is_telling = field.kind == Kind::String
            && first.contains('0')
            && first.len() <= 16
            && first.matches('a').count() <= 2;
        (is_telling && shapes.all(|other| other.as_ref() == Some(&first))).then_some(first)
    }

    fn spelling(&self, field: &Field, found: &[Found<'_>]) -> Option<Spelling> {
        found
            .iter()
            .zip(self.wanted)
            .find_map(|(found, wanted)| field.kind.spelling_shown(&found.text, &wanted.value))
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
    fn candidates(&self, field: &Field, lesson: &Lesson<'p>, page_id: u64) -> Vec<Candidate> {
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

impl FieldEvidence {
    pub(super) fn age(&mut self, age: impl Fn(&mut Lessons)) {
        let of_candidates = self.candidates.iter_mut().flat_map(|each| [&mut each.right, &mut each.wrong]);
        of_candidates.chain([&mut self.without]).for_each(age);
        self.candidates.retain(|candidate| candidate.right != 0);
    }

    /// Takes in one page's lessons, which get the lowest bits.
    pub(super) fn learn<'p>(
        &mut self,
        example: &Example<'p>,
        field: &Field,
        lessons: &[Lesson<'p>],
        page_id: u64,
    ) -> Result<(), Error> {
        self.candidates.iter_mut().for_each(|candidate| candidate.examine(field, lessons));
        for (index, lesson) in lessons.iter().enumerate() {
            let bit = 1 << index;
            let Some(first) = lesson.wanted.first() else {
                self.without |= bit;
                continue;
            };
            let shape = lesson.shape(field).unwrap_or_default();
            if self.shapes.len() < 2 && !self.shapes.contains(&shape) {
                self.shapes.push(shape);
            }
            if !self.candidates.iter().any(|each| each.right & bit != 0 && each.wrong == 0) {
                for mut candidate in example.candidates(field, lesson, page_id) {
                    if self.candidates.iter().all(|known| known.selector != candidate.selector) {
                        candidate.examine(field, lessons);
                        self.candidates.push(candidate);
                    }
                }
            }
            if self.candidates.iter().all(|candidate| candidate.right & bit == 0) {
                let why = if field.is_list { "gives just these items, starting with" } else { "singles out" };
                return Err(Error::Example(format!(
                    "field {:?}: no selector {why} {}",
                    field.name,
                    shown(&first.value)
                )));
            }
        }
        let chosen: Vec<String> = self.in_order().iter().map(|each| each.selector.clone()).collect();
        self.candidates.sort_by_key(|each| (!chosen.contains(&each.selector), each.rank(Lessons::MAX)));
        self.candidates.truncate(MOST_CANDIDATES);
        Ok(())
    }

    /// The best candidate, then the best for the lessons that it leaves, and so on. A later one may
    /// be wrong where an earlier one answers, as a list price is beside a sale price.
    fn in_order(&self) -> Vec<&Candidate> {
        let mut open = Lessons::MAX;
        let next = || {
            let best = self
                .candidates
                .iter()
                .filter(|each| each.right & open != 0)
                .min_by_key(|each| each.rank(open))?;
            open &= !best.right;
            Some(best)
        };
        std::iter::from_fn(next).take(1 + MOST_FALLBACKS).collect()
    }

    pub(super) fn choose(&self) -> FieldSelectors {
        let in_order = self.in_order();
        let Some((&best, fallbacks)) = in_order.split_first() else { return FieldSelectors::default() };
        let is_as_good = |each: &&Candidate| {
            each.right == best.right && each.wrong == best.wrong && each.cost <= best.cost + CHECK_MARGIN
        };
        let (mut voters, mut checks) = (vec![best], Vec::new());
        for candidate in self.candidates.iter().filter(is_as_good) {
            let is_alike = |other: &&&Candidate| other.place == candidate.place;
            let alike: Vec<_> = voters.iter().chain(&checks).filter(is_alike).collect();
            let may_vote = candidate.cost
                <= best.cost + if candidate.place == best.place { MARGIN } else { RIVAL_MARGIN };
            let is_new_view =
                candidate.place == best.place && alike.iter().all(|it| it.family != candidate.family);
            if !(alike.is_empty() || is_new_view) {
            } else if may_vote
                && voters.len() < MOST_VOTERS
                && (candidate.family != Family::Counted || best.family == Family::Counted)
            {
                voters.push(candidate);
            } else if checks.len() < MOST_CHECKS {
                checks.push(candidate);
            }
        }
        let compile = |chosen: &[&Candidate]| chosen.iter().filter_map(|each| each.compile()).collect();
        FieldSelectors {
            selectors: compile(&voters),
            fallbacks: compile(fallbacks),
            checks: compile(&checks),
            shape: self.shapes.first().filter(|shape| self.shapes.len() == 1 && !shape.is_empty()).cloned(),
            required: self.without == 0,
            skip_related: false,
        }
    }
}

impl Candidate {
    /// Lower is better.
    fn rank(&self, lessons: Lessons) -> impl Ord + use<> {
        (
            (self.wrong & lessons).count_ones(),
            Reverse((self.right & lessons).count_ones()),
            self.cost,
            self.selector.len(),
        )
    }
}
