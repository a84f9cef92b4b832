//! The selectors that are still in the running for one field, and the choice among them.

use serde::{Deserialize, Serialize};

use super::candidate::{Candidate, Lesson, Lessons};
use super::confidence::LEAD;
use super::paths::Family;
use super::signals::SignalEvidence;
use super::{Cost, Evidence, Example, Trust};
use crate::apply::{Field, FieldSelectors, Kind, NumberFormat, is_amount, shown};
use crate::error::InputError;

const MOST_CANDIDATES: usize = 150;
const MOST_VOTERS: usize = 4;
const MOST_FALLBACKS: usize = 5;
const MOST_CHECKS: usize = 3;
/// How many answers of a model confirm a fallback that none contradicts.
const UNOPPOSED_LEAD: usize = 2;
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
    pub(super) without: Lessons,
    /// The shapes of its values, up to two; an empty one for a value that has no telling shape.
    shapes: Vec<String>,
    /// Whether an example's value was in what looks like a box of related items.
    pub(super) is_among_related: bool,
    /// The formats that no example's number had; `None` until one has been looked at.
    #[serde(rename = "unseen_guises")]
    pub(super) unseen_formats: Option<Vec<NumberFormat>>,
    /// Whether some example of a string was not just an amount of money.
    #[serde(default)]
    is_free_text: bool,
    /// The lessons that the page's own data agreed with.
    #[serde(default)]
    pub(super) declared: Lessons,
    /// The lessons of each answer that a model gave.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    answers: Vec<Lessons>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(super) signals: Option<SignalEvidence>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(super) nested: Option<Evidence>,
}

/// How far the examples agree on a field's best selector.
pub(super) struct Support {
    /// On how many more pages it was right than wrong.
    pub(super) lead: usize,
    /// Some example had the value in another place than it finds, or it is a guess and more bear out another.
    pub(super) has_rival: bool,
    /// It has given what a page's own data gives.
    pub(super) is_declared: bool,
}

impl FieldEvidence {
    pub(super) fn age(&mut self, age: impl Fn(&mut Lessons)) {
        let of_candidates =
            self.candidates.iter_mut().flat_map(|each| [&mut each.right, &mut each.wrong, &mut each.untried]);
        of_candidates.chain([&mut self.without, &mut self.declared]).for_each(&age);
        self.answers.iter_mut().for_each(&age);
        self.answers.retain(|lessons| *lessons != 0);
        self.signals.iter_mut().for_each(|signals| signals.age(&age));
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
        if example.trust == Trust::Partial {
            self.answers.push((1 << lessons.len()) - 1);
        }
        let mut texts = lessons.iter().flat_map(|lesson| lesson.wanted).filter_map(|it| it.value.as_str());
        self.is_free_text |= field.kind == Kind::String && !texts.all(|text| is_amount(text, example.page));
        let has_wording = !self.is_free_text && !matches!(field.kind, Kind::Url | Kind::Boolean);
        let earlier = self.candidates.iter().fold(0, |all, each| all | each.right);
        for candidate in &mut self.candidates {
            candidate.wording.take_if(|_| !has_wording);
            candidate.examine(field, lessons, has_wording.then_some(example));
        }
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
                        candidate.examine(field, lessons, has_wording.then_some(example));
                        candidate.untried = earlier;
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
        let chosen: Vec<String> = self.in_order().iter().map(|(each, _)| each.selector.clone()).collect();
        self.candidates.sort_by_key(|each| (!chosen.contains(&each.selector), each.rank(Lessons::MAX)));
        self.candidates.truncate(MOST_CANDIDATES);
        Ok(())
    }

    /// How many more answers of a model must bear a fallback out before it gives a value. Only its
    /// errors on the `open` lessons count against it, since it is not asked on the others.
    fn shortfall(&self, candidate: &Candidate, open: Lessons) -> usize {
        let guessed = self.answers.iter().fold(0, |all, lessons| all | lessons) & !self.declared;
        if candidate.right & !guessed != 0 {
            return 0;
        }
        let answers = |some: Lessons| self.answers.iter().filter(|lessons| *lessons & some != 0).count();
        let needed = if candidate.wrong == 0 { UNOPPOSED_LEAD } else { LEAD };
        (needed + answers(candidate.wrong & open)).saturating_sub(answers(candidate.right))
    }

    /// The best candidate, then the best for the lessons that it leaves, and so on. A later one may
    /// be wrong where an earlier one answers, as a list price is beside a sale price. Each comes with
    /// whether it is confirmed: one that a single answer proposed has had no time to be wrong.
    fn in_order(&self) -> Vec<(&Candidate, bool)> {
        let mut open = Lessons::MAX;
        let next = || {
            // The first is judged by the set's confidence, which has the model asked again.
            let shortfall =
                |each: &Candidate| if open == Lessons::MAX { 0 } else { self.shortfall(each, open) };
            // Among a model's answers, a newcomer does not displace one that has stood every test.
            let order = |each: &Candidate| {
                let Candidate { wrong, untried, .. } = *each;
                let is_proven = !self.answers.is_empty()
                    && (wrong | untried) & open == 0
                    && self.shortfall(each, open) == 0;
                (shortfall(each), !is_proven, each.rank(open))
            };
            let best = self
                .candidates
                .iter()
                .filter(|each| each.right & open != 0)
                .min_by_key(|each| order(each))?;
            let is_confirmed = shortfall(best) == 0;
            open &= !best.right;
            Some((best, is_confirmed))
        };
        std::iter::from_fn(next).take(1 + MOST_FALLBACKS).collect()
    }

    /// How well its examples agree; `None` if none had a value. `pages` counts those that gave some lessons.
    pub(super) fn support(&self, pages: impl Fn(Lessons) -> usize) -> Option<Support> {
        let in_order = self.in_order();
        let ((best, _), others) = in_order.split_first()?;
        let is_guess = self.shortfall(best, Lessons::MAX) > 0;
        let is_rival = |other: &Candidate| {
            other.wrong & best.right != 0 || (is_guess && pages(other.right) > pages(best.right))
        };
        Some(Support {
            lead: pages(best.right).saturating_sub(pages(best.wrong)),
            has_rival: best.wrong != 0 || others.iter().any(|(other, _)| is_rival(other)),
            is_declared: best.right & self.declared != 0,
        })
    }

    pub(super) fn choose(&self, trust: Trust) -> FieldSelectors {
        let in_order = self.in_order();
        let Some((&(best, _), later)) = in_order.split_first() else { return FieldSelectors::default() };
        // An example that was outvoted teaches no fallback.
        let is_outvoted = |each: &Candidate| {
            let is_slip =
                trust == Trust::Partial && each.right.count_ones() == 1 && each.wrong.count_ones() >= 3;
            // While it is close, the rival must be heard, so that the pages on which they differ are refused.
            let is_close =
                trust == Trust::Partial && best.right.count_ones() < best.wrong.count_ones() + LEAD as u32;
            !is_close && (is_slip || each.right & !(best.right | best.wrong) == 0)
        };
        let fallbacks = |confirmed: bool| {
            let kept =
                later.iter().filter(|(each, is_confirmed)| *is_confirmed == confirmed && !is_outvoted(each));
            kept.filter_map(|(each, _)| each.compile()).collect()
        };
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
            fallbacks: fallbacks(true),
            unconfirmed: fallbacks(false),
            checks: compile(&checks),
            shape: self.shapes.first().filter(|shape| self.shapes.len() == 1 && !shape.is_empty()).cloned(),
            required: self.without == 0,
            ..FieldSelectors::default()
        }
    }
}
