//! From what a field's selectors find to its one value.

use serde_json::Value;

use super::{Field, FieldSelectors, Found, Kind, Page, Scope, Selector, fold, shape, shown};
use crate::Node;

/// A value, and the places that gave it.
struct Opinion<'p> {
    value: Value,
    places: Vec<Node<'p>>,
}

/// An element and a text in it are one place.
fn overlap(one: Node<'_>, other: Node<'_>) -> bool {
    one.contains(other) || other.contains(one)
}

struct Vote<'p> {
    field: &'p Field,
    scope: Scope<'p>,
    opinions: Vec<Opinion<'p>>,
    unclear: Option<String>,
}

impl Vote<'_> {
    /// Returns whether the selector had an opinion.
    fn hear(&mut self, selector: &Selector) -> bool {
        let found = selector.find(self.scope);
        let read = self.field.value_of(&found, self.scope.page);
        let Some(value) = read.map_err(|why| _ = self.unclear.get_or_insert(why)).ok().flatten() else {
            return false;
        };
        let place = found[0].node;
        match self.opinions.iter_mut().find(|opinion| are_alike(self.field, &opinion.value, &value)) {
            Some(opinion) if opinion.places.iter().any(|known| overlap(*known, place)) => {}
            Some(opinion) => opinion.places.push(place),
            None => self.opinions.push(Opinion { value, places: vec![place] }),
        }
        true
    }

    fn is_cut_short(&self, opinion: &Opinion<'_>) -> bool {
        self.opinions.iter().any(|other| is_start_of(&opinion.value, &other.value))
    }

    /// The value with the most places behind it, of those that look right. Of two readings of one
    /// place the earlier selector's wins; any other tie is an error.
    fn winner(&self, looks_right: impl Fn(&Value) -> bool) -> Result<Option<&Value>, String> {
        let strength = |opinion: &Opinion<'_>| {
            (!self.is_cut_short(opinion), looks_right(&opinion.value), opinion.places.len())
        };
        let Some(best) = self.opinions.iter().rev().max_by_key(|opinion| strength(opinion)) else {
            return self.unclear.clone().map_or(Ok(None), Err);
        };
        let is_rival = |other: &&Opinion<'_>| {
            strength(other) == strength(best) && !overlap(other.places[0], best.places[0])
        };
        match self.opinions.iter().find(is_rival) {
            Some(rival) => {
                Err(format!("its selectors give both {} and {}", shown(&best.value), shown(&rival.value)))
            }
            None => Ok(Some(&best.value)),
        }
    }
}

impl FieldSelectors {
    /// The value, and whether anything speaks against it. An error says why it is unclear.
    pub(super) fn read(
        &self,
        field: &Field,
        scope: Scope<'_>,
        careful: bool,
    ) -> Result<(Option<Value>, bool), String> {
        let mut vote = Vote { field, scope, opinions: Vec::new(), unclear: None };
        let heard: Vec<bool> = self.selectors.iter().map(|selector| vote.hear(selector)).collect();
        let mut fallbacks = self.fallbacks.iter();
        if vote.opinions.is_empty() && !fallbacks.any(|selector| vote.hear(selector)) {
            return vote.winner(|_| true).map(|_| (None, false));
        }
        let looks_right = |value: &Value| {
            let mut texts = super::items(value).iter().filter_map(Value::as_str);
            self.shape.as_ref().is_none_or(|usual| texts.all(|text| shape(text) == *usual))
        };
        let mut checks = self.checks.iter();
        let value = match vote.winner(looks_right) {
            Ok(value) => value.cloned(),
            Err(_) => {
                checks.by_ref().for_each(|selector| _ = vote.hear(selector));
                vote.winner(looks_right)?.cloned()
            }
        };
        checks.chain(fallbacks).filter(|_| careful).for_each(|selector| _ = vote.hear(selector));
        let lacks_best = heard.first() == Some(&false) && heard.contains(&true);
        let mut support =
            vote.opinions.iter().filter(|opinion| !vote.is_cut_short(opinion)).map(|it| it.places.len());
        let is_contested = support.next().unwrap_or(0) <= support.sum();
        let is_doubtful = lacks_best || is_contested || !value.iter().all(looks_right);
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

impl Field {
    /// What one selector's finds make of this field. An error says why that is unclear.
    pub(crate) fn value_of(&self, found: &[Found<'_>], page: &Page<'_>) -> Result<Option<Value>, String> {
        let values =
            found.iter().filter_map(|each| self.kind.read(&each.text, each.spelling, page).transpose());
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
