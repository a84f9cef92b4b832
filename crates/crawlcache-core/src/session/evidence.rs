//! What comparisons have shown about the steps that one pattern of pages depends on.

use std::time::SystemTime;

use serde::{Deserialize, Serialize};

use super::steps::{Class, Id, Step, mix};
use crate::{Address, Digest, Entry, Head, Headers, Layer};

/// How many different pages must agree before a difference stops counting.
const AGREEMENTS: usize = 3;
/// After this many values of a field have made no difference, no value does.
const VALUES: usize = 4;
const MOST_FACTS: usize = 256;
/// The kind of the step that stands for the order of the others.
const ORDER: Id = 0;

/// How the steps of a stored page differ from those of a client.
#[derive(Debug, Clone, Default)]
pub(crate) struct Contrast {
    /// The steps that are equal. One of them may hide what another does, so evidence holds only beside them.
    setting: Id,
    /// For each kind that differs: the stored step, and the client's.
    pairs: Vec<[Option<Step>; 2]>,
}

/// One field of a step, or with `field` of `None` its history, with its two values.
struct Fact {
    id: Id,
    values: [Id; 2],
}

impl Contrast {
    pub(super) fn between(then: &[Step], now: &[Step]) -> Self {
        let find = |steps: &[Step], step: &Step| steps.iter().find(|it| it.slot() == step.slot()).cloned();
        let changed = then.iter().map(|step| [Some(step.clone()), find(now, step)]);
        let added =
            now.iter().filter(|step| find(then, step).is_none()).map(|step| [None, Some(step.clone())]);
        let mut pairs: Vec<_> = changed.chain(added).filter(|[then, now]| then != now).collect();
        let order = |steps: &[Step], others: &[Step]| {
            let common =
                steps.iter().filter(|it| it.is_request() && !it.is_raced && find(others, it).is_some());
            Some(Step::new(ORDER, Class::Query, mix(common.map(|step| step.kind))))
        };
        pairs.extend(Some([order(then, now), order(now, then)]).filter(|[then, now]| then != now));
        if pairs.is_empty() {
            return Self::default();
        }
        let outline = |steps: &[Step], others: &[Step]| {
            let mut ids: Vec<Id> =
                steps.iter().map(|it| if others.contains(it) { it.digest() } else { 0 }).collect();
            ids.dedup();
            mix(ids)
        };
        Self { setting: mix([outline(then, now), outline(now, then)]), pairs }
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.pairs.is_empty()
    }

    /// Whether a step differs that may have logged somebody in, under any names. Pages that read the same for
    /// two people say nothing of the next page. No login races others of its kind.
    fn is_binding(&self) -> bool {
        self.pairs.iter().any(|pair| {
            let mut steps = pair.iter().flatten();
            steps.clone().any(|step| (step.is_binding || step.class == Class::Post) && !step.is_raced)
                && !steps.any(|step| step.is_contested)
        })
    }

    fn steps(&self) -> impl Iterator<Item = &Step> {
        self.pairs.iter().filter_map(|[then, now]| then.as_ref().or(now.as_ref()))
    }

    /// The facts of one pair: each field's, and last that of its history.
    fn facts(&self, pair: &[Option<Step>; 2]) -> Vec<Fact> {
        let Some(step) = pair.iter().flatten().next() else { return Vec::new() };
        let fact = |index: usize| Fact {
            id: mix([self.setting, step.kind, step.is_raced.into(), index as Id]),
            values: pair
                .each_ref()
                .map(|it| it.as_ref().map_or(0, |it| *it.fields.get(index).unwrap_or(&it.history))),
        };
        (0..=step.fields.len()).map(fact).collect()
    }

    /// What differs, in a user's words.
    pub(crate) fn describe(&self) -> Vec<&'static str> {
        let mut words: Vec<_> = (self.steps())
            .map(|step| match step.class {
                _ if step.kind == ORDER => "the order of earlier requests",
                Class::Cookie | Class::Choice => "a cookie that the site set",
                Class::Query => "an earlier request with a query",
                Class::Move => "an earlier request that redirected or moved on",
                Class::Post => "an earlier POST",
            })
            .collect();
        words.sort_unstable();
        words.dedup();
        words
    }
}

/// The values of one fact across which pages have read the same.
#[derive(Debug, Clone, Serialize, Deserialize)]
struct Agreement {
    fact: Id,
    /// The first few that have.
    pages: Vec<Id>,
    values: Vec<Id>,
}

/// What is known of one pattern of pages. The order of the fields is part of the format.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub struct Evidence {
    /// The kinds across which a page has differed. That is final.
    mattering: Vec<Id>,
    /// The newest last.
    agreements: Vec<Agreement>,
}

impl Evidence {
    /// What this entry holds. Without one, nothing is known.
    pub fn of(entry: Option<Entry>) -> Self {
        entry.and_then(|entry| postcard::from_bytes(&entry.body).ok()).unwrap_or_default()
    }

    pub(crate) fn entry(&self, address: &Address, now: SystemTime) -> Entry {
        let body = postcard::to_stdvec(self).expect("it is plain data");
        Entry::new(Layer::Session, address, Head::new(200, Headers::default()), body.into(), now)
    }

    /// Whether one of these steps is known to change the pages.
    pub(crate) fn condemns(&self, contrast: &Contrast) -> bool {
        self.mattering.len() >= MOST_FACTS || contrast.steps().any(|step| self.mattering.contains(&step.kind))
    }

    /// Whether a page may stand in where nothing can be fetched. Another person's or language's never does.
    pub(crate) fn allows_offline(&self, contrast: &Contrast, is_private: bool) -> bool {
        let is_barred = |[then, now]: &[Option<Step>; 2]| match then.as_ref().map(|step| step.class) {
            Some(Class::Choice) => now.is_some(),
            class => is_private && class.is_some_and(|class| class != Class::Query),
        };
        !self.condemns(contrast) && !contrast.pairs.iter().any(is_barred)
    }

    /// Whether each of these differences has been shown not to change the pages.
    pub(crate) fn excuses(&self, contrast: &Contrast) -> bool {
        let agreed = |fact: &Fact| {
            self.agreements.iter().find(|it| it.fact == fact.id && it.pages.len() >= AGREEMENTS)
        };
        let holds_for_any = |fact: &Fact| agreed(fact).is_some_and(|it| it.values.len() >= VALUES);
        let holds_for_these = |fact: &Fact| {
            let [then, now] = fact.values;
            then == now
                || agreed(fact).is_some_and(|it| it.values.contains(&then) && it.values.contains(&now))
        };
        let is_excused = |pair| match &contrast.facts(pair)[..] {
            // A history takes many values through noise alone, so those prove nothing. A field's do.
            [fields @ .., history] => {
                fields.iter().all(|field| holds_for_these(field) || holds_for_any(field))
                    && (holds_for_these(history) || fields.iter().any(holds_for_any))
            }
            [] => true,
        };
        !self.condemns(contrast) && !contrast.is_binding() && contrast.pairs.iter().all(is_excused)
    }

    /// Notes that a page read the same across these differences.
    pub(crate) fn agree(&mut self, contrast: &Contrast, page: Digest) {
        let page = page.halves().0 as Id;
        let facts = contrast.pairs.iter().flat_map(|pair| {
            let is_contested = pair.iter().flatten().any(|step| step.is_contested);
            let differing = contrast.facts(pair).into_iter().filter(|fact| fact.values[0] != fact.values[1]);
            // Where nobody knows which value the site had, each page stands for another.
            differing.map(move |Fact { id, values: [then, now] }| Fact {
                id,
                values: [if is_contested { mix([then, page]) } else { then }, now],
            })
        });
        for Fact { id, values } in facts {
            let mut agreement = (self.agreements.extract_if(.., |it| it.fact == id).next())
                .unwrap_or(Agreement { fact: id, pages: Vec::new(), values: Vec::new() });
            if agreement.pages.len() < AGREEMENTS && !agreement.pages.contains(&page) {
                agreement.pages.push(page);
            }
            // Two pairs that share no value are enough to open a field, and never to link a history.
            let is_linked = values.iter().any(|value| agreement.values.contains(value));
            if agreement.values.len() < VALUES || is_linked {
                agreement.values.retain(|value| !values.contains(value));
            } else {
                agreement.values.drain(..2);
            }
            agreement.values.extend(values);
            agreement.values.drain(..agreement.values.len().saturating_sub(VALUES));
            self.agreements.push(agreement);
        }
        self.agreements.drain(..self.agreements.len().saturating_sub(MOST_FACTS));
    }

    /// Notes that a page differed. If the stored one had expired, time alone may have changed it.
    pub(crate) fn differ(&mut self, contrast: &Contrast, was_fresh: bool) {
        let facts: Vec<Id> =
            contrast.pairs.iter().flat_map(|pair| contrast.facts(pair)).map(|it| it.id).collect();
        self.agreements.retain(|it| !facts.contains(&it.fact));
        self.mattering.extend(contrast.steps().filter(|_| was_fresh).map(|step| step.kind));
    }
}
