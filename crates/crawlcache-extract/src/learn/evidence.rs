//! The selectors that are still in the running for one field, and the choice among them.

use serde::{Deserialize, Serialize};

use super::candidate::{Candidate, Lesson, Lessons};
use super::paths::Family;
use super::{Cost, Example};
use crate::apply::{Field, FieldSelectors, NumberFormat, shown};
use crate::error::InputError;

const MOST_CANDIDATES: usize = 150;
const MOST_VOTERS: usize = 4;
const MOST_FALLBACKS: usize = 5;
const MOST_CHECKS: usize = 3;
/// How much more fragile than the best a selector may be, and still be a check.
const CHECK_MARGIN: Cost = 35;
/// The same for a vote from the best one's place.
const MARGIN: Cost = 22;
/// And for a vote from another place, which may have held the example's value by chance.
const RIVAL_MARGIN: Cost = 6;

#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub(super) struct FieldEvidence {
    candidates: Vec<Candidate>,
    /// The lessons without a value.
    without: Lessons,
    /// The shapes of its values, up to two; an empty one for a value that has no telling shape.
    shapes: Vec<String>,
    /// Whether an example's value was in what looks like a box of related items.
    pub(super) is_among_related: bool,
    /// The formats that no example's number had; `None` until one has been looked at.
    #[serde(rename = "unseen_guises")]
    pub(super) unseen_formats: Option<Vec<NumberFormat>>,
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
    ) -> Result<(), InputError> {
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
                return Err(InputError::Example(format!(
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

    /// Whether examples have put the value in different places of one page, and no place has a majority
    /// of two pages or more. `pages` counts those that gave some lessons.
    pub(super) fn is_disputed(&self, pages: impl Fn(Lessons) -> usize) -> bool {
        let in_order = self.in_order();
        in_order.split_first().is_some_and(|(best, others)| {
            let has_rival = best.wrong != 0 || others.iter().any(|other| other.wrong & best.right != 0);
            has_rival && pages(best.right) <= pages(best.wrong).max(1)
        })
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
            ..FieldSelectors::default()
        }
    }
}
