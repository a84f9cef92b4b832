//! CSS that may lead to one element.

use crawlcache_html::Node;
use serde::{Deserialize, Serialize};

use super::Cost;
use super::names::{NAMELESS, Name, Subject, tag_name};
use crate::apply::Scope;

/// What counting costs. A missing sibling makes it give a wrong value rather than none.
pub(super) const COUNTING: Cost = 30;
const MOST_ANCHORS: usize = 4;
const LONGEST_CHAIN: usize = 14;

/// Selectors of different families tend to fail on different pages.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub(super) enum Family {
    Named,
    Anchored,
    Labelled,
    Counted,
}

#[derive(Clone)]
pub(super) struct Path {
    pub(super) text: String,
    pub(super) cost: Cost,
    pub(super) family: Family,
}

/// By its own names, and by those of the elements round it. For `many`, counts leave out one level.
pub(super) fn paths(element: Node<'_>, scope: Scope<'_>, subject: &Subject, many: bool) -> Vec<Path> {
    if element == scope.node {
        return vec![Path { text: ":scope".into(), cost: 10, family: Family::Named }];
    }
    let own = subject.names(element);
    let mut paths = Vec::new();
    let mut add = |text, cost, family| paths.push(Path { text, cost, family });
    let top = element.lineage().find(|node| *node == scope.node || node.parent() == scope.node.parent());
    let top = top.unwrap_or(scope.node);
    // A record may go on in its siblings, which only a path from `:scope` reaches.
    let before: Vec<Node<'_>> =
        top.elements_before().take_while(|node| node.id > scope.node.id).take(8).collect();
    let steps: String =
        before.iter().rev().chain([&top]).map(|node| format!(" + {}", tag_name(*node))).collect();
    let (start, is_inside) =
        if top == scope.node { (":scope".to_owned(), true) } else { (format!(":scope{steps}"), false) };
    if is_inside {
        own.iter().for_each(|name| add(name.css.clone(), name.cost, Family::Named));
    } else if top == element {
        add(start.clone(), 30, Family::Anchored);
        own.iter().for_each(|name| add(format!(":scope ~ {}", name.css), name.cost, Family::Named));
    }

    let mut chain = vec![element];
    let mut anchors = 0;
    for ancestor in element
        .lineage()
        .skip(1)
        .take_while(|node| top.contains(*node) && node.is_element())
        .take(LONGEST_CHAIN)
    {
        let mut names = subject.names(ancestor);
        names.retain(|name| name.cost < NAMELESS && is_inside && anchors < MOST_ANCHORS);
        names.truncate(2);
        anchors += usize::from(names.first().is_some_and(|name| name.cost <= 25));
        if ancestor == top {
            names = vec![Name { css: start.clone(), cost: 25 }];
        } else if is_inside && matches!(&*ancestor.name(), "body" | "head") {
            names = vec![Name { css: tag_name(ancestor), cost: 35 }];
        }
        let distance = chain.len() as Cost;
        for anchor in &names {
            for name in &own {
                let cost = match name.cost < NAMELESS {
                    true => (anchor.cost.min(name.cost) * 2 + anchor.cost.max(name.cost)) / 3 + 5 + distance,
                    false => anchor.cost + 7 + 3 * distance,
                };
                add(format!("{} {}", anchor.css, name.css), cost, Family::Anchored);
                add(
                    format!("{}{}", anchor.css, descent(&chain, &name.css, |_| false)),
                    cost + distance - 1,
                    Family::Anchored,
                );
            }
            let counted: Vec<usize> = (0..chain.len()).filter(|level| has_twin(chain[*level])).collect();
            for left_out in counted.iter().copied().map(Some).filter(|_| many).chain([None]) {
                let counts = |level| counted.contains(&level) && Some(level) != left_out;
                let count = (0..chain.len()).filter(|level| counts(*level)).count() as Cost;
                if count > 0 {
                    let cost = anchor.cost + COUNTING + 2 * distance + 8 * count;
                    add(
                        format!("{}{}", anchor.css, descent(&chain, &tag_name(element), counts)),
                        cost,
                        Family::Counted,
                    );
                }
            }
        }
        chain.push(ancestor);
    }
    paths
}

/// ` > div > p > last`, for a chain that is listed innermost first.
pub(super) fn descent(chain: &[Node<'_>], last: &str, counts: impl Fn(usize) -> bool) -> String {
    let step = |(level, node): (usize, &Node<'_>)| {
        let name = if level == 0 { last.to_owned() } else { tag_name(*node) };
        let nth = || node.elements_before().filter(|other| other.tag() == node.tag()).count() + 1;
        if counts(level) { format!(" > {name}:nth-of-type({})", nth()) } else { format!(" > {name}") }
    };
    chain.iter().enumerate().rev().map(step).collect()
}

fn has_twin(node: Node<'_>) -> bool {
    node.elements_before().chain(node.elements_after()).any(|other| other.tag() == node.tag())
}
