//! Values that are on the page, but that the page itself says are something else. Small models give them.

use super::Example;
use super::example::Wanted;
use super::sources::{Source, Spot, Via};
use crate::Node;
use crate::extract::{Field, Kind, fold, has_content, shown};

impl Example<'_> {
    /// What speaks against a model's record, if anything.
    pub(super) fn suspicion(&self, record: &[Vec<Wanted>], is_alone: bool) -> Option<String> {
        let values =
            || self.schema.fields().iter().zip(record).filter_map(|(field, all)| Some((field, all.first()?)));
        values().find_map(|(field, wanted)| {
            let source = |spot: &Spot| &self.sources.all[spot.source];
            // An element round the value says nothing about it.
            let is_innermost = |spot: &&Spot| {
                let node = source(spot).node;
                source(spot).via != Via::Text
                    || self.spots_within(wanted, node.id + 1..node.ids().end).is_empty()
            };
            let always = |test: &dyn Fn(&Source<'_>, &Spot) -> bool| {
                wanted.spots.iter().filter(is_innermost).all(|spot| test(source(spot), spot))
            };
            let is_labelled_as = |(other, its): &(&Field, &Wanted)| {
                its.value != wanted.value
                    && always(&|source, spot| label(source, spot) == Some(fold(&other.name)))
            };
            let is_struck_out =
                |source: &Source<'_>, _: &Spot| source.node.lineage().take(4).any(Node::is_struck_out);
            let is_price = field.kind == Kind::Number && fold(&field.name) == "price";
            let is_own = |(_, other): (&Field, &Wanted)| {
                other.spots.iter().all(|spot| !source(spot).node.is_among_related())
            };
            let is_label = |spot: &Spot| {
                let Source { node, text, .. } = source(spot);
                text[spot.range.start..].contains(':') || matches!(&*node.name(), "th" | "dt" | "label")
            };
            let is_name = wanted.value.as_str().is_some_and(|text| fold(text) == fold(&field.name));
            let why = if is_name && wanted.spots.iter().any(is_label) {
                "is its label".to_owned()
            } else if let Some((other, _)) = values().find(is_labelled_as) {
                format!("is labelled as the {:?}", other.name)
            } else if is_price && always(&is_struck_out) {
                "is struck out".to_owned()
            } else if is_alone
                && is_price
                && always(&|source, _| source.node.is_among_related())
                && values().any(is_own)
            {
                "belongs to a related item".to_owned()
            } else {
                return None;
            };
            Some(format!("field {:?}: {} {why}", field.name, shown(&wanted.value)))
        })
    }
}

/// The words before a value, folded, if they are a heading cell or end in a colon.
fn label(source: &Source<'_>, spot: &Spot) -> Option<String> {
    let before =
        source.text[..spot.range.start].trim_end_matches(|each: char| !each.is_alphanumeric() && each != ':');
    if source.via != Via::Text || !before.is_empty() {
        return before.ends_with(':').then(|| fold(before));
    }
    let earlier = source.node.document().nodes(source.node.id.saturating_sub(8)..source.node.id);
    let text = earlier.filter(|node| node.is_text() && has_content(*node)).last()?;
    let is_label = text.text().ends_with(':')
        || (matches!(&*text.parent()?.name(), "th" | "dt")
            && source.node.lineage().all(|it| it.column_heading().is_none()));
    is_label.then(|| fold(&text.text()))
}
