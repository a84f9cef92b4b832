//! Values that are on the page, but that the page itself says are something else. Small models give them.

use crawlcache_html::excerpt;

use super::Example;
use super::claims::label;
use super::example::Wanted;
use super::names::words;
use super::page_texts::{PageText, Spot, Via};
use crate::apply::{Field, Kind, fold, shown};
use crate::declared::is_title;

/// A field, and a model's value for it or the first of its items.
type Given<'e> = (&'e Field, &'e Wanted);

impl Example<'_> {
    /// What speaks against a model's record, if anything.
    pub(super) fn suspicion(&self, record: &[Vec<Wanted>], is_alone: bool) -> Option<String> {
        let fields = || self.schema.fields().iter().zip(record);
        let given: Vec<Given<'_>> = fields().filter_map(|(field, all)| Some((field, all.first()?))).collect();
        fields().find_map(|(field, all)| {
            let own = (field, all.first()?);
            let contradiction = || {
                Some(format!(
                    "is not what the page gives, which is {:?}",
                    excerpt(self.contradiction(field, all)?)
                ))
            };
            let why = self
                .misreading(own, &given)
                .or_else(|| is_alone.then(|| self.stray(own, &given).or_else(contradiction))?)?;
            Some(format!("field {:?}: {} {why}", field.name, shown(&own.1.value)))
        })
    }

    /// The spots less those of an element round another, which says nothing about the value.
    pub(super) fn innermost<'s>(&'s self, spots: &'s [Spot]) -> impl Iterator<Item = &'s Spot> {
        spots.iter().filter(|spot| {
            let PageText { node, via, .. } = &self.page_texts.all[spot.page_text];
            *via != Via::Text || self.spots_within(spots, node.id + 1..node.ids().end).is_empty()
        })
    }

    fn is_always(&self, wanted: &Wanted, test: impl Fn(&PageText<'_>, &Spot) -> bool) -> bool {
        self.innermost(&wanted.spots).all(|spot| test(&self.page_texts.all[spot.page_text], spot))
    }

    /// How the value is something else of its record.
    fn misreading(&self, (field, wanted): Given<'_>, given: &[Given<'_>]) -> Option<String> {
        let is_label = |spot: &Spot| {
            let PageText { node, text, .. } = &self.page_texts.all[spot.page_text];
            text[spot.range.start..].contains(':') || matches!(&*node.name(), "th" | "dt" | "label")
        };
        let is_labelled_as = |(other, its): &&Given<'_>| {
            its.value != wanted.value
                && self.is_always(wanted, |page_text, spot| {
                    label(page_text, spot.range.start) == Some(fold(&other.name))
                })
        };
        // A `price` and a `list_price` may well be one number, and a text of several parts may hold both.
        let is_twin = |(other, its): &&Given<'_>| {
            let may_be_both = || {
                field.is_list
                    || other.is_list
                    || (is_title(field) && is_title(other))
                    || words(&other.name).iter().any(|word| words(&field.name).contains(word))
                    || wanted.value.as_str().is_some_and(|text| text.contains(['(', ';', '|']))
            };
            its.value == wanted.value && !may_be_both() && self.innermost(&wanted.spots).count() == 1
        };
        let is_name = wanted.value.as_str().is_some_and(|text| fold(text) == fold(&field.name));
        if is_name && wanted.spots.iter().any(is_label) {
            Some("is its label".to_owned())
        } else if let Some((other, _)) = given.iter().find(is_labelled_as) {
            Some(format!("is labelled as the {:?}", other.name))
        } else if let Some((other, _)) = given.iter().find(is_twin) {
            Some(format!("is on the page once, and is also given as the {:?}", other.name))
        } else {
            let is_struck_out = |page_text: &PageText<'_>, _: &Spot| page_text.node.is_in_struck_out();
            (is_price(field) && self.is_always(wanted, is_struck_out)).then(|| "is struck out".to_owned())
        }
    }

    /// How the value is not about the page's subject.
    fn stray(&self, (field, wanted): Given<'_>, given: &[Given<'_>]) -> Option<String> {
        let is_own =
            |(_, other): &Given<'_>| self.is_always(other, |page_text, _| !page_text.node.is_among_related());
        let is_related = is_price(field)
            && self.is_always(wanted, |page_text, _| page_text.node.is_among_related())
            && given.iter().any(is_own);
        // On a site's page about itself, the frame is the subject.
        let path = self.page.url().path().to_lowercase();
        let is_about_site =
            path == "/" || ["about", "contact", "impressum", "index."].iter().any(|it| path.contains(it));
        let has_subject = !is_about_site && self.first("h1").is_some_and(|heading| !heading.is_in_frame());
        let is_furniture = |page_text: &PageText<'_>, spot: &Spot| {
            let is_title_suffix = page_text.node.name() == "title" && spot.range.start > 0;
            page_text.node.is_in_frame()
                || is_title_suffix
                || page_text.node.attribute("property").is_some_and(|it| it == "og:site_name")
        };
        match () {
            () if is_related => Some("belongs to a related item".to_owned()),
            () if has_subject && self.is_always(wanted, is_furniture) => {
                Some("is only in the site's header, menu or footer".to_owned())
            }
            () => None,
        }
    }
}

fn is_price(field: &Field) -> bool {
    field.kind == Kind::Number && fold(&field.name) == "price"
}
