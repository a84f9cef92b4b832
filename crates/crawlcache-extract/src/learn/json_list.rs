//! Records that are the items of a list in a script's JSON.

use std::ops::Range;

use crawlcache_html::{Node, Tag, quoted};
use serde_json::Value;

use super::Example;
use super::example::Wanted;
use super::names::{Subject, has_long_number, identifier, tag_name};
use super::page_texts::{Via, add_json};
use super::paths::{Family, Path};
use crate::apply::Selector;
use crate::declared::data_attribute;

const SPOTS_TRIED: usize = 20;

/// CSS for the scripts of the same kind as this one, or for the elements with the same attribute of JSON.
pub(super) fn script_path(script: Node<'_>) -> Path {
    if let Some(name) = data_attribute(script).filter(|_| script.tag() != Tag::SCRIPT) {
        return Path {
            text: format!("{}[{}]", tag_name(script), identifier(&name)),
            cost: 12,
            family: Family::Named,
        };
    }
    let kind = script.attribute("type").map_or(String::new(), |kind| format!("[type={}]", quoted(&kind)));
    Path { text: format!("script{kind}"), cost: 12, family: Family::Named }
}

/// The paths of the lists that the value at `path` may be an item of, innermost first.
fn lists_round(path: &str) -> Vec<String> {
    let keys: Vec<&str> = path.split('.').collect();
    let list = |at: usize| {
        let outer =
            keys[..at].iter().copied().filter(|key| key.parse::<u32>().is_err() || has_long_number(key));
        // An object may hold its items by their ids, as `Product:17`.
        let last = match keys[at].split_once(':') {
            _ if keys[at].starts_with('@') => keys[at].to_owned(),
            Some((kind, _)) => format!("{kind}:*"),
            None => keys[at].contains(char::is_numeric).then(|| "*".to_owned())?,
        };
        Some(outer.chain([&*last]).collect::<Vec<_>>().join(".")).filter(|list| !has_long_number(list))
    };
    (0..keys.len()).rev().filter_map(list).collect()
}

impl Example<'_> {
    /// A selector for the items of the list that the records are from.
    pub(super) fn json_list(&self) -> Option<Selector> {
        let rarest = self.records[0].iter().flatten().min_by_key(|wanted| wanted.spots.len())?;
        if let Some(item) = self.scope.item {
            let lists = self.in_item(rarest, item).into_iter().flat_map(|(path, ..)| lists_round(&path));
            return self.first_fitting(lists.map(|list| format!(":scope::json({})", quoted(&list))));
        }
        let page_texts = rarest.spots.iter().map(|spot| &self.page_texts.all[spot.page_text]);
        let paths = page_texts.filter_map(|page_text| match &page_text.via {
            Via::Json(path) => Some((script_path(page_text.node).text, lists_round(path))),
            _ => None,
        });
        let texts = paths.take(SPOTS_TRIED).flat_map(|(script, lists)| {
            lists.into_iter().map(move |list| format!("{script}::json({})", quoted(&list)))
        });
        self.first_fitting(texts)
    }

    fn first_fitting(&self, texts: impl Iterator<Item = String>) -> Option<Selector> {
        let mut selectors =
            texts.filter(|text| !self.is_given_away_by(text)).filter_map(|text| text.parse().ok());
        selectors.find(|selector: &Selector| {
            let scopes = selector.scopes(self.scope);
            scopes.len() > 1 && self.match_up(&scopes).is_some()
        })
    }

    /// The path and text of each value in `item` that says what is wanted, and where in the text.
    pub(super) fn in_item(&self, wanted: &Wanted, item: &Value) -> Vec<(String, String, Range<usize>)> {
        let mut found = Vec::new();
        add_json(item, "", &mut |path, text| {
            found.extend(
                self.page_texts.find(&text, wanted.kind, &wanted.value).map(|range| (path, text, range)),
            );
        });
        found
    }
}

/// The ways to read the value at `path` from what `start` selects.
pub(super) fn json_paths(start: &Path, path: &str, subject: &Subject) -> Vec<Path> {
    let keys: Vec<&str> = path.split('.').filter(|key| key.parse::<u32>().is_err()).collect();
    let cost = start.cost + keys.len() as super::Cost - subject.hint(path.rsplit('.').next().unwrap_or(path));
    let read = |path: &str, more, family| Path {
        text: format!("{}::json({})", start.text, quoted(path)),
        cost: cost + more,
        family,
    };
    // A key with a long number is some item's or user's id.
    match path.split('.').any(has_long_number) {
        true => Vec::new(),
        false => {
            vec![read(&keys.join("."), 0, start.family), read(path, super::paths::COUNTING, Family::Counted)]
        }
    }
}
