//! From what a field's selectors find to its one value.

use crawlcache_html::{Node, Tag, excerpt};
use serde_json::Value;

use super::amount::as_amounts;
use super::wording::Strange;
use super::{Field, FieldSelectors, Found, Kind, Page, Scope, Selector, fold, shape, shown};

#[derive(Clone, Copy)]
pub(super) struct Manner {
    /// Every check and fallback is run, to raise doubts.
    pub(super) careful: bool,
    /// A field that takes several examples to learn may be unclear even if it is required, and an
    /// unconfirmed selector may give a value.
    pub(super) is_learning: bool,
}

/// A value, and the places that gave it.
struct Opinion<'p> {
    value: Value,
    places: Vec<Node<'p>>,
}

/// An element and a text in it are one place.
fn overlap(one: Node<'_>, other: Node<'_>) -> bool {
    one.contains(other) || other.contains(one)
}

fn is_metadata(node: &Node<'_>) -> bool {
    node.is_unseen() || node.tag() == const { Tag::of("meta") }
}

struct Vote<'p> {
    field: &'p Field,
    scope: Scope<'p>,
    rules: &'p FieldSelectors,
    opinions: Vec<Opinion<'p>>,
    unclear: Option<String>,
    /// What gave the last opinion. Most selectors of a field find the same.
    last: Vec<Found<'p>>,
    /// The places whose text no example had.
    strange: Vec<Strange<'p>>,
}

impl Vote<'_> {
    /// Returns whether the selector had an opinion.
    fn hear(&mut self, selector: &Selector) -> bool {
        if let Some(size) = selector.odd_size(self.scope) {
            self.unclear.get_or_insert_with(|| {
                format!("it is found by counting, and no example had it among {size}")
            });
            return false;
        }
        let mut found = selector.find(self.scope);
        if !found.is_empty() && found == self.last {
            return true;
        }
        found.retain(|each| !(self.rules.skip_related && each.node.is_among_related()));
        let read = match self.rules.refuse.iter().find(|format| format.fits(&found)) {
            Some(format) => Err(format!("it is {}, and in no example was it", format.describe())),
            None => self.field.value_of(&found, self.scope.page),
        };
        let Some(value) = read.map_err(|why| _ = self.unclear.get_or_insert(why)).ok().flatten() else {
            return false;
        };
        if let Some(strange) = self.field.strange(&found, selector.wording.as_ref(), self.scope.page) {
            self.unclear.get_or_insert_with(|| strange.why.clone());
            self.strange.push(strange);
            return false;
        }
        let place = found[0].node;
        match self.opinions.iter_mut().find(|opinion| are_alike(self.field, &opinion.value, &value)) {
            Some(opinion) if opinion.places.iter().any(|known| overlap(*known, place)) => {}
            Some(opinion) => opinion.places.push(place),
            None => self.opinions.push(Opinion { value, places: vec![place] }),
        }
        self.last = found;
        true
    }

    /// Why the value cannot stand, whatever the majority: it is in another currency, it is only a part of a
    /// strange text, or it is only in metadata and the page shows another number.
    fn objection(&self, value: &Value) -> Option<String> {
        let own = self.opinions.iter().find(|opinion| opinion.value == *value)?;
        let is_inside =
            |it: &Strange<'_>| own.places.iter().all(|place| it.node != *place && it.node.contains(*place));
        if let Some(strange) = self.strange.iter().find(|it| it.is_currency || is_inside(it)) {
            return Some(strange.why.clone());
        }
        let is_shown = |opinion: &&Opinion<'_>| !opinion.places.iter().all(is_metadata);
        let other = self
            .opinions
            .iter()
            .find(is_shown)
            .filter(|_| self.field.kind == Kind::Number && !is_shown(&own))?;
        Some(format!("the page's data has {}, and the page shows {}", shown(value), shown(&other.value)))
    }

    /// A longer text that starts with `value`, if two places agree on it.
    fn completion(&self, value: &Value) -> Option<Value> {
        let goes_on = |it: &&Opinion<'_>| {
            it.value
                .as_str()
                .zip(value.as_str())
                .is_some_and(|(long, short)| long.len() > short.len() && long.starts_with(short))
        };
        self.opinions.iter().filter(goes_on).find(|it| it.places.len() > 1).map(|it| it.value.clone())
    }

    fn is_cut_short(&self, opinion: &Opinion<'_>) -> bool {
        self.opinions.iter().any(|other| is_start_of(&opinion.value, &other.value))
    }

    /// Whether the first opinion has no clear majority, or another says all that it says and more.
    fn is_contested(&self) -> bool {
        if self.opinions.len() < 2 {
            return false;
        }
        let whole: Vec<_> = self.opinions.iter().filter(|opinion| !self.is_cut_short(opinion)).collect();
        let Some((first, others)) = whole.split_first() else { return false };
        let says_more = |other: &&Opinion<'_>| {
            other.value.to_string().contains(first.value.to_string().trim_matches(['"', '[', ']']))
        };
        first.places.len() <= others.iter().map(|other| other.places.len()).sum()
            || others.iter().any(says_more)
    }

    /// The first opinion that looks right, if more places are behind it than behind any from
    /// another place. Otherwise a majority might only be a coincidence that the page repeats.
    fn winner(&self, looks_right: impl Fn(&Value) -> bool) -> Result<Option<Value>, String> {
        if let [only] = &self.opinions[..] {
            return Ok(Some(only.value.clone()));
        }
        let standing = |opinion: &Opinion<'_>| (!self.is_cut_short(opinion), looks_right(&opinion.value));
        let Some(best) = self.opinions.iter().rev().max_by_key(|opinion| standing(opinion)) else {
            return self.unclear.clone().map_or(Ok(None), Err);
        };
        let is_rival = |other: &&Opinion<'_>| {
            standing(other) == standing(best)
                && other.places.len() >= best.places.len()
                && !std::ptr::eq(*other, best)
                // Each key of a script's data is a place of its own.
                && (!overlap(other.places[0], best.places[0]) || best.places[0].tag() == Tag::SCRIPT)
        };
        match self.opinions.iter().find(is_rival) {
            Some(rival) => {
                Err(format!("its selectors give both {} and {}", shown(&best.value), shown(&rival.value)))
            }
            None => Ok(Some(best.value.clone())),
        }
    }
}

impl FieldSelectors {
    /// Whether a text is a value like the examples, which had figures and no words, and a phrase besides.
    fn has_extra_words(&self, text: &str) -> bool {
        let is_figures = |usual: &&String| usual.len() > 1 && !usual.contains('a');
        self.shape.as_ref().filter(is_figures).is_some_and(|usual| {
            let words = text.split(' ').filter(|word| word.starts_with(char::is_alphabetic));
            words.count() > 1 && shape(text).contains(usual)
        })
    }

    /// The value, and whether anything speaks against it. An error says why it is unclear.
    pub(super) fn read(
        &self,
        field: &Field,
        scope: Scope<'_>,
        Manner { careful, is_learning }: Manner,
    ) -> Result<(Option<Value>, bool), String> {
        let looks_right = |value: &Value| {
            let mut texts = super::items(value).iter().filter_map(Value::as_str);
            self.shape.as_ref().is_none_or(|usual| texts.all(|text| shape(text) == *usual))
        };
        let mut vote = Vote {
            field,
            scope,
            rules: self,
            opinions: Vec::new(),
            unclear: None,
            last: Vec::new(),
            strange: Vec::new(),
        };
        let heard: Vec<bool> = self.selectors.iter().map(|selector| vote.hear(selector)).collect();
        let (mut fallbacks, mut checks) = (self.fallbacks.iter(), self.checks.iter());
        let has_opinion = heard.contains(&true)
            || (vote.strange.is_empty() && fallbacks.any(|selector| vote.hear(selector)));
        let mut unconfirmed = self.unconfirmed.iter();
        let is_guess = !has_opinion && vote.strange.is_empty() && unconfirmed.any(|it| vote.hear(it));
        if is_guess && !is_learning {
            return Err("too few of the LLM's answers put it where this page has it".into());
        }
        let value = match vote.winner(looks_right) {
            Ok(None) => return Ok((None, false)),
            Ok(value) => value,
            Err(why) => {
                checks.by_ref().for_each(|selector| _ = vote.hear(selector));
                if let Some(whole) = vote.opinions.iter().find_map(|it| vote.completion(&it.value)) {
                    return Ok((Some(whole), true));
                }
                // If the best selector found several values, the checks may confirm its first.
                let first =
                    || field.value_of(self.selectors.first()?.find(scope).get(..1)?, scope.page).ok()?;
                let value = vote.winner(looks_right)?.filter(|value| {
                    has_opinion || (vote.strange.is_empty() && first().as_ref() == Some(value))
                });
                Some(value.ok_or(why)?)
            }
        };
        let is_hidden = vote.opinions.iter().flat_map(|opinion| &opinion.places).all(is_metadata);
        if is_hidden && field.kind == Kind::Number {
            checks.by_ref().for_each(|selector| _ = vote.hear(selector));
        }
        if let Some(why) = value.as_ref().and_then(|value| vote.objection(value)) {
            return Err(why);
        }
        // Metadata often has only the first of the items that the page shows, or the start of its text.
        let in_full = |check: &Selector| {
            let (start, shown) =
                (value.as_ref()?.as_str()?, field.value_of(&check.find(scope), scope.page).ok()??);
            match shown.as_str()?.strip_prefix(start)? {
                "" => None,
                rest if rest.starts_with(", ") => Some(shown),
                _ => {
                    checks.by_ref().for_each(|selector| _ = vote.hear(selector));
                    vote.completion(value.as_ref()?)
                }
            }
        };
        let may_be_partial = is_hidden && field.kind == Kind::String;
        let value = self.checks.first().filter(|_| may_be_partial).and_then(in_full).or(value);
        if let Some(text) = value.as_ref().and_then(Value::as_str).filter(|text| self.has_extra_words(text)) {
            return Err(format!("{:?} has words that no example had", excerpt(text)));
        }
        checks
            .chain(fallbacks)
            .chain(unconfirmed)
            .filter(|_| careful)
            .for_each(|selector| _ = vote.hear(selector));
        let lacks_best = heard.first() == Some(&false) && heard.contains(&true);
        let is_doubtful = lacks_best || vote.is_contested() || !value.iter().all(looks_right);
        Ok((value, is_doubtful))
    }
}

/// Whether one value is the other, shortened with an ellipsis.
fn is_start_of(short: &Value, long: &Value) -> bool {
    let stem = short.as_str().and_then(|text| text.strip_suffix("...").or(text.strip_suffix('…')));
    short != long && stem.zip(long.as_str()).is_some_and(|(stem, long)| long.starts_with(stem.trim_end()))
}

pub(crate) fn are_alike(field: &Field, one: &Value, other: &Value) -> bool {
    match (one, other) {
        _ if one == other => true,
        (Value::String(one), Value::String(other)) => field.kind == Kind::String && fold(one) == fold(other),
        (Value::Array(ones), Value::Array(others)) => {
            ones.len() == others.len()
                && ones.iter().zip(others).all(|(one, other)| are_alike(field, one, other))
        }
        _ => false,
    }
}

/// The items of the one element that was found, if it holds a bulleted list and nothing else.
fn bullets<'p>(found: &[Found<'p>]) -> Option<Vec<Found<'p>>> {
    let [only] = found else { return None };
    let items = only.node.document().tagged(Tag::of("li"), only.node.ids());
    let items: Vec<_> = items.map(|node| Found { node, ..only.with_text(node.text()) }).collect();
    let texts: Vec<&str> = items.iter().map(|item| &*item.text).collect();
    (texts.join(" ") == only.text).then_some(items)
}

impl Field {
    /// What one selector's finds make of this field. An error says why that is unclear.
    pub(crate) fn value_of(&self, found: &[Found<'_>], page: &Page<'_>) -> Result<Option<Value>, String> {
        let bullets = self.is_list.then(|| bullets(found)).flatten();
        let found = bullets.as_deref().unwrap_or(found);
        let amounts = self.kind.is_numeric().then(|| as_amounts(found, self));
        let values = amounts
            .as_deref()
            .unwrap_or(found)
            .iter()
            .filter_map(|each| self.kind.read(&each.text, each.spelling, page).transpose());
        let mut values: Vec<Value> = values.collect::<Result<_, _>>()?;
        if self.is_list {
            return Ok((!values.is_empty()).then(|| values.into()));
        }
        values.dedup();
        match &values[..] {
            [one, other, ..] => Err(format!("a selector finds both {} and {}", shown(one), shown(other))),
            _ => Ok(values.pop()),
        }
    }
}
