//! How far a set that a model taught can be believed. A model errs now and then, and a set would repeat
//! that error on every page, so each field needs several answers that agree.

use crawlcache_html::split_outside_brackets;

use super::names::{HINT, Subject, words};
use super::{Evidence, Lessons};
use crate::apply::{Field, Schema, SelectorSet};
use crate::declared::is_title;

/// By how many pages a place must lead. With one answer in five wrong, and
/// always in the same way, the wrong place gets that far ahead first in one set of 250.
pub(super) const LEAD: usize = 4;
/// A field that few pages have is not worth more calls than this.
const ENOUGH_PAGES: usize = 6;

/// From the weakest up.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Confidence {
    /// Answers put some field in different places.
    Disputed,
    /// One answer says where some field is, and nothing on the page backs it.
    Unproven,
    /// Worth one more answer.
    Likely,
    Confirmed,
}

/// The names and labels in a selector, from the last element that has a name on.
fn names(selector: &str) -> impl Iterator<Item = &str> {
    let css = split_outside_brackets(selector, "|")[0].trim();
    let compounds = split_outside_brackets(css, " ");
    let last = compounds.into_iter().rfind(|it| it.contains(['.', '#', '['])).unwrap_or(css);
    selector
        .split('"')
        .skip(1)
        .step_by(2)
        .flat_map(|quoted| quoted.rsplit('.').next())
        .chain(last.split(['.', '#', ':']))
}

/// Whether the markup calls the place just what the schema calls the field, and not `old-price`.
fn is_named(field: &Field, schema: &Schema, set: &SelectorSet) -> bool {
    set.fields[&field.name].selectors.first().is_some_and(|selector| {
        names(selector.as_str()).any(|name| Subject::new(field, schema, "").hint(name) == HINT)
            || (is_title(field) && words(selector.as_str()).iter().any(|it| it == "h1" || it == "name"))
    })
}

impl Evidence {
    pub(crate) fn confidence(&self, schema: &Schema, set: &SelectorSet) -> Confidence {
        let pages = |some: Lessons| self.pages.iter().filter(|(_, lessons)| lessons & some != 0).count();
        let of_field = |field: &Field| {
            let own = self.fields.get(&field.name)?;
            if let Some(schema) = &field.nested {
                return Some(
                    own.nested.as_ref()?.confidence(schema, set.fields[&field.name].nested.as_ref()?),
                );
            }
            let support = own.support(pages)?;
            Some(
                match support.lead
                    + if support.is_declared { 3 } else { 2 * usize::from(is_named(field, schema, set)) }
                {
                    _ if support.has_rival && support.lead < LEAD => Confidence::Disputed,
                    LEAD.. => Confidence::Confirmed,
                    _ if self.pages() >= ENOUGH_PAGES => Confidence::Confirmed,
                    0 | 1 if self.pages() == 1 => Confidence::Unproven,
                    _ => Confidence::Likely,
                },
            )
        };
        schema.fields().iter().filter_map(of_field).min().unwrap_or(Confidence::Confirmed)
    }
}
