//! What a page itself gives as a field's value, in JSON-LD, in microdata or after a label.

use crawlcache_html::{Node, Tag};

use super::Example;
use super::example::Wanted;
use super::names::words;
use super::page_texts::{PageText, Via};
use crate::apply::{Field, Kind, fold, has_content};
use crate::declared::{OF_THE_SITE, is_title};

struct Claim<'e> {
    text: &'e str,
    is_label: bool,
    /// It is about the page's subject for certain.
    is_firm: bool,
}

/// The words before the text at `start`, folded, if they are a heading cell or end in a colon.
pub(super) fn label(page_text: &PageText<'_>, start: usize) -> Option<String> {
    let before =
        page_text.text[..start].trim_end_matches(|each: char| !each.is_alphanumeric() && each != ':');
    if page_text.via != Via::Text || !before.is_empty() {
        return before.ends_with(':').then(|| fold(before));
    }
    let earlier = page_text.node.document().nodes(page_text.node.id.saturating_sub(8)..page_text.node.id);
    let text = earlier.filter(|node| node.is_text() && has_content(*node)).last()?;
    let is_label = text.text().ends_with(':')
        || (matches!(&*text.parent()?.name(), "th" | "dt")
            && page_text.node.lineage().all(|it| it.column_heading().is_none()));
    is_label.then(|| fold(&text.text()))
}

/// Whether what is here is shown, stands, and is neither a form's nor another item's.
fn is_in_force(node: Node<'_>) -> bool {
    let is_apart = |it: Node<'_>| {
        it.is_side() || it.is_hidden() || it.is_unseen() || matches!(&*it.name(), "form" | "select")
    };
    !node.lineage().any(is_apart) && !node.is_in_struck_out()
}

impl Example<'_> {
    /// The value that the page gives for the field, if all that it gives differs from what is wanted.
    pub(super) fn contradiction(&self, field: &Field, wanted: &[Wanted]) -> Option<&str> {
        // These are rarely written as they are shown.
        let is_link = |wanted: &Wanted| {
            wanted.value.as_str().is_some_and(|it| it.contains("://") || it.starts_with("www."))
        };
        if field.kind == Kind::Boolean || wanted.iter().any(is_link) {
            return None;
        }
        let name = fold(&field.name);
        let claims: Vec<Claim<'_>> = self
            .page_texts
            .all
            .iter()
            .filter_map(|page_text| claim(page_text, field, &name))
            .take(200)
            .collect();
        let agrees = |claim: &Claim<'_>| {
            wanted.iter().any(|wanted| match wanted.value.as_str().filter(|_| field.kind == Kind::String) {
                Some(text) => overlap(text, claim.text),
                None => field.kind.find(claim.text, &wanted.value, self.page).is_some(),
            })
        };
        // `Sale price:` is as good a label as `Price:`.
        let mut spots = wanted.iter().flat_map(|wanted| &wanted.spots);
        let has_label = spots.any(|spot| {
            label(&self.page_texts.all[spot.page_text], spot.range.start).is_some_and(|it| it.contains(&name))
        });
        // Metadata that no reader sees is often out of date, or in other terms.
        let is_shown = |claim: &Claim<'_>| {
            let value = field.kind.read(claim.text, None, self.page).ok().flatten();
            let spots = value.map_or_default(|value| self.page_texts.locate(field.kind, value).1);
            let mut page_texts = self.innermost(&spots).map(|spot| &self.page_texts.all[spot.page_text]);
            page_texts.any(|page_text| page_text.via == Via::Text && is_in_force(page_text.node))
        };
        let mut firm = claims.iter().filter(|claim| claim.is_firm && !(claim.is_label && has_label)).take(10);
        (!claims.iter().any(agrees)).then(|| firm.find(|claim| is_shown(claim)))?.map(|claim| claim.text)
    }
}

fn claim<'e>(page_text: &'e PageText<'_>, field: &Field, name: &str) -> Option<Claim<'e>> {
    let PageText { node, via, text } = page_text;
    let is_field = |key: &str| fold(key) == name || (matches!(key, "name" | "headline") && is_title(field));
    if let Via::Json(path) = via {
        let keys: Vec<&str> = path.split('.').filter(|key| key.parse::<u32>().is_err()).collect();
        let is_it = match keys[..] {
            [_, key] => is_field(key),
            [_, key, "name"] | [_, "offers", key] => fold(key) == name && !is_title(field),
            _ => false,
        };
        let is_firm = !OF_THE_SITE.split(' ').any(|kind| keys.first() == Some(&kind));
        return (is_it && path.starts_with('@')).then_some(Claim { text, is_label: false, is_firm });
    }
    let is_value = *via == Via::Text || matches!(via, Via::Attribute(name) if name == "content");
    if is_value && node.attribute("itemprop").is_some_and(|key| is_field(&key)) {
        // Authors, brands and breadcrumbs have names too.
        let is_firm = is_in_force(*node) && (!is_title(field) || node.tag() == Tag::of("h1"));
        return Some(Claim { text, is_label: false, is_firm });
    }
    let start = text.find(": ").filter(|at| *at < 2 * field.name.len()).map_or(0, |at| at + 2);
    let is_labelled =
        *via == Via::Text && text.len() < 300 && !text.ends_with(':') && label(page_text, start)? == name;
    is_labelled.then(|| Claim { text: &text[start..], is_label: true, is_firm: is_in_force(*node) })
}

/// Whether two texts may be forms of one value.
fn overlap(one: &str, other: &str) -> bool {
    let (own, others) = (words(one), words(other));
    let shared = own.iter().filter(|word| others.contains(word)).count();
    shared * 2 >= own.len().min(others.len())
        || fold(one).contains(&fold(other))
        || fold(other).contains(&fold(one))
}
