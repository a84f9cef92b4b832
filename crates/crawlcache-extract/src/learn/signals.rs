//! Learning a boolean: every place that might say it is noted on each example, and those that tell the true
//! examples from the false ones are kept. One value alone tells nothing, since most of a page never changes.

use std::collections::{BTreeMap, BTreeSet};

use crawlcache_html::{Node, Tag, quoted};
use serde::{Deserialize, Serialize};

use super::candidate::Lessons;
use super::json_list::script_path;
use super::labels::Label;
use super::names::{HINT, NAMELESS, Subject, has_long_number, identifier, tag_name, words};
use super::page_texts::{Via, add_json};
use super::paths::descent;
use super::{Example, Trust};
use crate::apply::{
    Field, FieldSelectors, Observation, Scope, Selector, Signal, TOO_LONG, has_content, masked_phrase, truth,
};

/// Parts of the names that markup gives to whatever shows stock.
const OF_STOCK: [&str; 6] = ["stock", "avail", "sold", "cart", "basket", "buy"];
const STATES: [&str; 4] = ["disabled", "checked", "selected", "aria-disabled"];
/// How many nodes before and after a record's other values a place that has no telling name is looked for.
const REACH: u32 = 250;
const MOST_PLACES: usize = 1500;
/// With more that fit the examples, most fit by chance.
const MOST_SIGNALS: usize = 16;

/// How much a place's name suggests that it is the field's.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
enum Naming {
    Unnamed,
    Suggestive,
    /// It is called just what the field is.
    Exact,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
struct Place {
    naming: Naming,
    /// Each phrase that it had, masked, and where. In the other lessons it found nothing.
    phrases: BTreeMap<String, Lessons>,
    /// The lessons in which it plainly said true, and false.
    plainly: [Lessons; 2],
    /// It only had a bare `true` or `no`, which may answer any question.
    is_bare: bool,
}

#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub(super) struct SignalEvidence {
    /// The lessons in which the field was true, and false.
    answers: [Lessons; 2],
    /// By selector.
    places: BTreeMap<String, Place>,
}

/// One record's boolean, and its texts.
pub(super) struct Answer<'p, 't> {
    pub(super) scope: Scope<'p>,
    /// The elements of the records that are nested in it.
    pub(super) nested: Vec<Node<'p>>,
    pub(super) value: Option<bool>,
    pub(super) texts: Vec<&'t str>,
}

fn side(value: bool) -> usize {
    usize::from(!value)
}

impl Place {
    /// Its phrases, with the empty one for the `answered` lessons in which it found nothing.
    fn all_phrases(&self, answered: Lessons) -> Vec<(&str, Lessons)> {
        let absent = self.phrases.values().fold(answered, |left, lessons| left & !lessons);
        self.phrases
            .iter()
            .map(|(it, lessons)| (&**it, *lessons))
            .chain((absent != 0).then_some(("", absent)))
            .collect()
    }
}

impl SignalEvidence {
    pub(super) fn age(&mut self, age: impl Fn(&mut Lessons)) {
        let places = self.places.values_mut().flat_map(|it| it.phrases.values_mut().chain(&mut it.plainly));
        places.chain(&mut self.answers).for_each(age);
        self.places.retain(|_, place| {
            place.phrases.retain(|_, lessons| *lessons != 0);
            !place.phrases.is_empty()
        });
    }

    pub(super) fn has_seen(&self, value: bool) -> bool {
        self.answers[side(value)] != 0
    }

    /// Takes in one page's answers, which get the lowest bits.
    pub(super) fn learn<'p>(&mut self, example: &Example<'p>, field: &Field, answers: &[Answer<'p, '_>]) {
        let given = || answers.iter().enumerate().filter_map(|(at, it)| Some((1 << at, it, it.value?)));
        let mut proposed: Vec<_> = given().flat_map(|(_, it, _)| example.places(field, it)).collect();
        proposed.sort_by_key(|(_, naming)| std::cmp::Reverse(*naming));
        for (selector, naming) in proposed {
            if (self.places.len() < MOST_PLACES || naming > Naming::Unnamed)
                && !self.places.contains_key(&selector)
                && !example.is_given_away_by(&selector)
            {
                self.places.insert(
                    selector,
                    Place { naming, phrases: BTreeMap::new(), plainly: [0; 2], is_bare: true },
                );
            }
        }
        given().for_each(|(bit, _, value)| self.answers[side(value)] |= bit);
        self.places.retain(|text, place| {
            let Ok(selector) = text.parse::<Selector>() else { return false };
            for (bit, answer, _) in given() {
                let seen = Observation::of(&selector, answer.scope, &answer.texts);
                if let Some(said) = seen.truth.filter(|_| !text.ends_with("::exists")) {
                    place.plainly[side(said)] |= bit;
                    place.is_bare &= seen.phrase.len() <= "false".len();
                }
                if !seen.phrase.is_empty() {
                    *place.phrases.entry(masked_phrase(&seen.phrase)).or_default() |= bit;
                }
            }
            !place.phrases.is_empty()
        });
    }

    pub(super) fn choose(&self, field: &Field, trust: Trust) -> FieldSelectors {
        let [trues, falses] = self.answers;
        let (answered, has_both) = (trues | falses, trues != 0 && falses != 0);
        let is_plain = |place: &Place| {
            let [yes, no] = place.plainly;
            let (right, wrong) = ((yes & trues) | (no & falses), (yes & falses) | (no & trues));
            let is_meant = place.naming == Naming::Exact
                || (field.is_stock() && !place.is_bare)
                || (right & trues != 0 && right & falses != 0);
            // The page's plain words outweigh a model's slip.
            is_meant && right.count_ones() > wrong.count_ones() && (wrong == 0 || trust == Trust::Partial)
        };
        // The lessons that its plain words leave must each have a phrase that only one value has.
        let fits = |place: &Place| {
            let open = answered & !if is_plain(place) { place.plainly[0] | place.plainly[1] } else { 0 };
            let is_telling = |(phrase, lessons): &(&str, Lessons)| {
                *phrase != TOO_LONG && (lessons & open & trues == 0 || lessons & open & falses == 0)
            };
            place.all_phrases(answered).iter().all(is_telling)
        };
        let repeats = |place: &Place| place.all_phrases(answered).iter().any(|(_, it)| it.count_ones() > 1);
        let rank = |place: &Place| (is_plain(place), is_plain(place) || place.naming > Naming::Unnamed);
        let signal = |(text, place): &(&String, &Place), check: bool| {
            let open = !if is_plain(place) { place.plainly[0] | place.plainly[1] } else { 0 };
            let phrases = |lessons: Lessons| {
                let all = place.all_phrases(answered).into_iter();
                all.filter(|(_, its)| its & lessons & open != 0)
                    .map(|(it, _)| it.to_owned())
                    .collect::<Vec<_>>()
            };
            let (mut when_true, mut when_false) = (phrases(trues), phrases(falses));
            if !has_both && !check {
                (when_true, when_false) = (Vec::new(), Vec::new());
            }
            Some(Signal {
                selector: text.parse().ok()?,
                when_true,
                when_false,
                plain: is_plain(place),
                check,
            })
        };
        let mut fitting: Vec<(&String, &Place)> = self.places.iter().filter(|(_, it)| fits(it)).collect();
        fitting.sort_by_key(|(text, place)| (std::cmp::Reverse(place.naming), text.len()));
        let is_shown =
            |text: &str| !text.contains("::attr") && !text.contains("::json") && !text.ends_with("::exists");

        // One answer of a model for a value may be its slip.
        let is_taught =
            has_both && (trust != Trust::Partial || self.answers.iter().all(|it| it.count_ones() > 1));
        let best =
            fitting.iter().map(|(_, place)| rank(place)).max().filter(|(plain, _)| *plain || is_taught);
        let (mut voters, others): (Vec<_>, Vec<_>) =
            fitting.into_iter().partition(|(_, it)| Some(rank(it)) == best);
        let mut checks: Vec<_> =
            others.into_iter().filter(|(_, place)| place.naming > Naming::Unnamed).collect();
        // A text that was another on each page, as a name is, fits any examples.
        if best.is_some_and(|(plain, _)| !plain) && voters.iter().any(|(_, it)| repeats(it)) {
            checks.splice(0..0, voters.extract_if(.., |(_, it)| !repeats(it)));
        }
        if !has_both {
            // Data that is always `InStock` must not outlast a change in what the page shows.
            let is_needed = !voters.iter().any(|(text, _)| is_shown(text));
            checks.retain(|(text, place)| {
                is_needed && is_shown(text) && place.all_phrases(answered).len() == 1
            });
        }
        let unlearned = match best {
            _ if answered == 0 => None,
            None if !has_both => {
                Some(format!("it was {} in every example; add one in which it is {}", trues != 0, trues == 0))
            }
            None if !is_taught => Some("too few answers were true, or too few false".into()),
            None => Some("nothing on their pages tells its true examples from its false ones".into()),
            Some((_, false)) if voters.len() > MOST_SIGNALS => {
                Some("its examples differ in too many ways; add more".into())
            }
            Some(_) => None,
        };
        let voters = voters.iter().take(MOST_SIGNALS).filter_map(|it| signal(it, false));
        let signals = voters.chain(checks.iter().take(MOST_SIGNALS).filter_map(|it| signal(it, true)));
        FieldSelectors {
            signals: signals.filter(|_| unlearned.is_none()).collect(),
            unlearned,
            ..FieldSelectors::default()
        }
    }
}

impl<'p> Example<'p> {
    /// Selectors for all that might say the field in one record.
    fn places(&self, field: &Field, answer: &Answer<'p, '_>) -> BTreeSet<(String, Naming)> {
        let scope = answer.scope;
        let subject = Subject::new(field, self.schema, "");
        let naming = |name: &str| {
            let is_of_stock = |word: &String| field.is_stock() && OF_STOCK.iter().any(|it| word.contains(it));
            let own: Vec<String> = words(name)
                .into_iter()
                .filter(|word| !matches!(&**word, "data" | "is" | "in" | "has"))
                .collect();
            let is_synonym = field.is_stock()
                && matches!(&own[..], [only] if matches!(&**only, "available" | "availability"));
            match () {
                () if is_synonym || (!own.is_empty() && subject.hint(&own.join(" ")) == HINT) => {
                    Naming::Exact
                }
                () if subject.hint(name) > 0 || own.iter().any(is_of_stock) => Naming::Suggestive,
                () => Naming::Unnamed,
            }
        };
        let mut places = BTreeSet::new();
        let mut add_key = |start: &str, path: &str, text: &str| {
            let keys: Vec<&str> = path.split('.').filter(|key| key.parse::<u32>().is_err()).collect();
            let naming = naming(keys.last().unwrap_or(&""));
            if (naming > Naming::Unnamed || start == ":scope" || text.contains("schema.org/"))
                && !has_long_number(&keys.join("."))
            {
                places.insert((format!("{start}::json({})", quoted(&keys.join("."))), naming));
            }
        };
        if let Some(item) = scope.item {
            add_json(item, "", &mut |path, text| add_key(":scope", &path, &text));
            return places;
        }
        for text in self.page_texts.all.iter().filter(|it| scope.ids(false).contains(&it.node.id)) {
            if let Via::Json(path) = &text.via {
                add_key(&script_path(text.node).text, path, &text.text);
            }
        }

        let spots = self.records.iter().flatten().flatten().flat_map(|wanted| &wanted.spots);
        let shown = spots.map(|it| &self.page_texts.all[it.page_text]).filter(|it| it.via == Via::Text);
        let values: Vec<u32> =
            shown.map(|it| it.node).chain(self.first("h1")).map(|it| it.id).take(50).collect();
        let is_near = |node: Node<'_>| {
            values.is_empty() || scope.node.id != 0 || values.iter().any(|id| id.abs_diff(node.id) < REACH)
        };
        let is_own = |node: &Node<'_>| {
            node.is_element() && (scope.node.id != 0 || !(node.is_among_related() || node.is_in_frame()))
        };
        for element in self
            .page
            .document()
            .nodes(scope.ids(false))
            .filter(is_own)
            .filter(|it| !answer.nested.iter().any(|nested| nested.contains(*it)))
        {
            let called = |it: Node<'_>| {
                let names = ["id", "class", "itemprop", "property", "name", "data-testid"]
                    .map(|name| it.attribute(name).unwrap_or_default());
                names
                    .iter()
                    .flat_map(|all| all.split_whitespace())
                    .map(naming)
                    .max()
                    .unwrap_or(Naming::Unnamed)
            };
            let is_control = field.is_stock() && element.tag() == Tag::of("button") && is_near(element);
            let around = element
                .lineage()
                .take(3)
                .take_while(|it| it.is_element() && it.ids().len() < 40)
                .any(|it| called(it) > Naming::Unnamed);
            let own =
                called(element).max(if around || is_control { Naming::Suggestive } else { Naming::Unnamed });
            let has_text = !element.is_unseen()
                && element.children().any(|it| it.is_text() && !it.content().trim().is_empty());
            let label = self
                .page
                .document()
                .tagged(Tag::TEXT, element.ids())
                .find(|it| has_content(*it))
                .filter(|_| has_text);
            let mut found = Vec::new();
            if let Some(label) = label.and_then(|text| Label::before(text, scope, &subject, self)) {
                let named = naming(&label.text());
                found.extend(
                    label.to_next_text(scope, &subject).into_iter().take(1).map(|it| (it.text, named)),
                );
            }
            let tag = tag_name(element);
            for (name, value) in element.attributes().filter(|(name, _)| {
                !has_long_number(name) && name.bytes().all(|it| it.is_ascii_alphabetic() || it == b'-')
            }) {
                let is_state = STATES.contains(&&*name);
                let is_content =
                    matches!(&*name, "content" | "href" | "alt" | "title" | "value" | "aria-label")
                        && !value.contains("//")
                        || value.contains("schema.org/");
                let (start, named) = (handle(element, scope, &subject), naming(&name));
                if is_state && value != "false" {
                    let test = if name == "aria-disabled" {
                        "[aria-disabled=true]".to_owned()
                    } else {
                        format!("[{name}]")
                    };
                    found.push((format!("{start}{test}::exists"), own.min(Naming::Suggestive)));
                } else if named > Naming::Unnamed {
                    found.push((format!("{tag}::attr({name})"), named));
                } else if is_content
                    && (own > Naming::Unnamed || truth(&value).is_some() || name == "alt" || name == "value")
                {
                    found.push((format!("{start}::attr({name})"), own));
                }
            }
            if !element.is_unseen() {
                if has_text {
                    found.push((handle(element, scope, &subject), own));
                    found.extend(
                        subject
                            .names(element)
                            .into_iter()
                            .filter(|it| it.cost < NAMELESS)
                            .map(|it| (it.css, own)),
                    );
                }
                // A class may be a state, as in `size sold-out`.
                let classes = element.attribute("class").unwrap_or_default();
                for class in classes.split_ascii_whitespace().filter(|it| !has_long_number(it)).take(12) {
                    found.push((format!("{tag}.{}::exists", identifier(class)), own.min(Naming::Suggestive)));
                }
            }
            places.extend(found.into_iter().filter(|(_, naming)| {
                *naming > Naming::Unnamed || is_near(element) || truth(&element.text()).is_some()
            }));
        }
        places
    }
}

/// CSS for an element: its best name, or the way down to it from the nearest element that has one.
fn handle(element: Node<'_>, scope: Scope<'_>, subject: &Subject) -> String {
    let mut chain = Vec::new();
    for node in element.lineage().take_while(|it| it.is_element()) {
        let name = subject.names(node).remove(0);
        if node == scope.node || name.cost < NAMELESS || node.tag() == Tag::BODY || chain.len() == 6 {
            let start = if node == scope.node { ":scope" } else { &name.css };
            let has_twin = |level: usize| {
                let node: Node<'_> = chain[level];
                node.elements_before().chain(node.elements_after()).any(|it| it.tag() == node.tag())
            };
            return format!("{start}{}", descent(&chain, &tag_name(element), has_twin));
        }
        chain.push(node);
    }
    tag_name(element)
}
