//! Elements by which to know a template. A site's templates share their header and footer, so these
//! are taken from round the values.

use crawlcache_html::{Node, Tag};

use super::names::{NAMELESS, Name, Subject, words};
use super::page_texts::Via;
use super::{Cost, Example};
use crate::apply::{Scope, Selector, SelectorSet};

const MOST_LANDMARKS: usize = 11;
const LEVELS: usize = 5;
/// A name that costs no more says what an element is, not how it looks.
const TELLING: Cost = 25;

impl<'p> Example<'p> {
    /// The set's landmarks that this page has too, and as many more as there is room for.
    pub(super) fn landmarks(&self, set: &SelectorSet, scopes: &[Scope<'p>]) -> Vec<Selector> {
        let scope = scopes[0];
        let (mut landmarks, lost): (Vec<_>, Vec<_>) = set
            .landmarks
            .iter()
            .cloned()
            .partition(|landmark| !landmark.elements(self.page.whole(), 1).is_empty());
        let is_in_body =
            |node: &Node<'_>| !node.is_unseen() && node.lineage().any(|each| each.tag() == Tag::BODY);
        let (mut values, mut may_go) = (Vec::new(), Vec::new());
        for ((field, selectors), wanted) in
            self.schema.fields().iter().zip(set.fields.values()).zip(&self.records[0])
        {
            let read =
                selectors.selectors.iter().flat_map(|selector| selector.find(scope)).map(|found| found.node);
            let page_texts = wanted
                .iter()
                .flat_map(|wanted| &wanted.spots)
                .map(|spot| &self.page_texts.all[spot.page_text]);
            let shown = page_texts
                .rev()
                .filter(|page_text| page_text.via == Via::Text)
                .map(|page_text| page_text.node);
            let node = read
                .chain(shown)
                .find(is_in_body)
                .and_then(|node| node.lineage().find(|each| each.is_element()));
            if field.is_optional || !selectors.required { &mut may_go } else { &mut values }.extend(node);
        }
        let heading = self.first("h1");
        let starts: Vec<Node<'_>> =
            match scope.node.lineage().skip(1).find(|list| scopes.iter().all(|it| list.contains(it.node))) {
                // A list's cards come again on other templates, as related items.
                Some(list) => vec![list],
                None => values
                    .iter()
                    .chain(&may_go)
                    .copied()
                    .chain(heading.filter(|_| values.is_empty()))
                    .collect(),
            };

        let at_level = |level| starts.iter().filter_map(move |start| start.lineage().nth(level));
        let with_neighbours = |level| {
            let neighbours = at_level(level)
                .flat_map(|node| node.elements_after().take(1).chain(node.elements_before().take(1)));
            at_level(level).chain(at_level(level + 1)).chain(neighbours)
        };
        let is_of_template =
            |node: &Node<'_>| is_in_body(node) && node.tag() != Tag::BODY && !may_go.contains(node);
        let topic = self.topic();
        let describe = |element| describe(element, &topic);
        let mut described: Vec<(bool, String)> =
            (0..LEVELS).flat_map(with_neighbours).filter(is_of_template).map(describe).collect();
        described.sort_by_key(|(is_named, _)| !is_named);
        for (_, css) in described {
            if landmarks.len() < MOST_LANDMARKS
                && !self.is_given_away_by(&css)
                && landmarks.iter().chain(&lost).all(|known| known.as_str() != css)
            {
                landmarks.extend(css.parse().ok());
            }
        }
        landmarks
    }

    pub(super) fn first(&self, tag: &str) -> Option<Node<'p>> {
        self.page.document().tagged(Tag::of(tag), self.page.whole().node.ids()).next()
    }

    /// The words that this page's heading and title have of their own.
    pub(super) fn topic(&self) -> Vec<String> {
        let titles = ["h1", "title"].into_iter().filter_map(|tag| self.first(tag));
        let own = |word: &String| word.len() > 2 && !Subject::default().knows(word);
        titles.flat_map(|title| words(&title.text())).filter(own).collect()
    }
}

/// `parent > element`, with one more level if neither has a name; and whether one has.
pub(super) fn describe(element: Node<'_>, topic: &[String]) -> (bool, String) {
    let mut names: Vec<_> =
        element.lineage().take(3).filter(|it| it.is_element()).map(|it| lasting_name(it, topic)).collect();
    let is_named = names.iter().take(2).any(|name| name.cost < NAMELESS);
    names.truncate(if is_named { 2 } else { 3 });
    (is_named, names.into_iter().rev().map(|name| name.css).collect::<Vec<_>>().join(" > "))
}

/// An id is often the page's own, above all one with a word of its title, so a class is the better sign.
pub(super) fn lasting_name(element: Node<'_>, topic: &[String]) -> Name {
    let mut names = Subject::default().names(element);
    let is_id = |name: &Name| name.css.contains('#');
    let has_better = names.iter().any(|name| !is_id(name) && name.cost <= TELLING);
    // Numbered ids, and those that links into the text lead to, change from page to page too.
    let id = element.attribute("id").unwrap_or_default();
    let is_topical = id.contains(char::is_numeric)
        || matches!(&*element.name(), "section" | "a" | "dt" | "h2" | "h3" | "h4")
        || words(&id).iter().any(|word| topic.contains(word));
    let index = names.iter().position(|name| !(is_id(name) && (has_better || is_topical)));
    names.swap_remove(index.unwrap_or(0))
}
