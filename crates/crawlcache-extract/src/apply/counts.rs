//! What a selector counts its way through. With a neighbour more or less than the examples had, the
//! count may end at another value, so `among("4, any")` lists for each count what is known to be safe.

use std::collections::BTreeSet;

use crawlcache_html::{Node, mask, quoted, split_outside_brackets};

use super::Scope;
use super::part::Part;
use super::step::call;

/// What stands between the items of a row of facts. Other signs, such as a comma, are often within one.
const SEPARATORS: [&str; 4] = ["", "·", "•", "|"];
const NTH: &str = ":nth-of-type";
const ANY: &str = "any";

/// For each count of a selector: how many things the examples had there, and as a mask, the look of the
/// one that was picked if no other had it.
pub(crate) type Known = Vec<BTreeSet<String>>;

/// The things among which a selector picks one by its place.
#[derive(Debug, Clone)]
pub(super) struct Crowd {
    part: Part,
    members: Members,
    picked: usize,
}

#[derive(Debug, Clone)]
enum Members {
    Elements,
    Texts,
    Items,
    /// The finds that are in the same kind of place as the first.
    Peers,
    /// The pieces into which this separator cuts a text.
    Pieces(String),
}

impl Crowd {
    pub(super) fn all_in(selector: &str) -> Vec<Self> {
        split_outside_brackets(selector, ";").into_iter().flat_map(Self::all_in_part).collect()
    }

    fn all_in_part(part: &str) -> Vec<Self> {
        let steps = split_outside_brackets(part, "|");
        let source = split_outside_brackets(steps[0], "::");
        let (css, mut crowds) = (source[0], Vec::new());
        let mut add = |members, text: String, picked| {
            crowds.extend(Part::parse(&text).map(|part| Self { part, members, picked }))
        };
        let index = |nth: &str| {
            nth.trim_start_matches('(')
                .split(')')
                .next()
                .and_then(|it| it.parse::<usize>().ok())
                .map_or(usize::MAX, |it| it.wrapping_sub(1))
        };
        let levels = split_outside_brackets(css, NTH);
        (1..levels.len())
            .for_each(|level| add(Members::Elements, levels[..level].join(NTH), index(levels[level])));
        match source.get(1).and_then(|read| call(read)) {
            Some(("text", Some(nth))) => add(Members::Texts, format!("{css}::text"), index(&nth)),
            Some(("json", Some(path))) => {
                let keys: Vec<&str> = path.split('.').collect();
                for at in (0..keys.len()).filter(|at| keys[*at].parse::<usize>().is_ok()) {
                    add(
                        Members::Items,
                        format!("{css}::json({})", quoted(&(keys[..at].join(".") + "."))),
                        usize::MAX,
                    );
                }
            }
            _ => {}
        }
        for (at, step) in steps.iter().enumerate().skip(1) {
            match call(step) {
                Some(("first", None)) => add(Members::Peers, steps[..at].join("|"), 0),
                Some(("after" | "after-last" | "until" | "before-last", Some(delimiter)))
                    if SEPARATORS.contains(&delimiter.trim()) =>
                {
                    add(Members::Pieces(delimiter), steps[..at].join("|"), usize::MAX);
                }
                _ => {}
            }
        }
        crowds
    }

    /// Its members, in each place that has any.
    fn groups<'p>(&self, scope: Scope<'p>) -> Vec<Vec<Node<'p>>> {
        let found = || self.part.find(scope).into_iter();
        let mut members: Vec<Node<'p>> = match &self.members {
            Members::Elements => self.part.elements(scope, usize::MAX),
            Members::Texts => found().map(|found| found.node).collect(),
            Members::Items => self.part.items(scope).into_iter().map(|(script, _)| script).collect(),
            Members::Pieces(delimiter) => {
                return found().map(|it| vec![it.node; it.text.split(delimiter).count()]).collect();
            }
            Members::Peers => {
                let mut peers: Vec<_> = found().map(|found| found.node).collect();
                let Some(&first) = peers.first() else { return Vec::new() };
                peers.retain(|peer| peer.lineage().map(Node::tag).eq(first.lineage().map(Node::tag)));
                return vec![peers];
            }
        };
        let parent = |node: &Node<'_>| node.parent().map(|parent| parent.id);
        members.sort_by_key(parent);
        members.chunk_by(|one, other| parent(one) == parent(other)).map(<[_]>::to_vec).collect()
    }

    fn own_look(&self, group: &[Node<'_>]) -> Option<String> {
        let own = look(*group.get(self.picked)?);
        (group.iter().filter(|member| look(**member) == own).take(2).count() == 1).then(|| mask(&own))
    }

    /// Notes what an example has.
    pub(super) fn learn(&self, scope: Scope<'_>, known: &mut BTreeSet<String>) {
        for group in self.groups(scope) {
            known.extend([group.len().to_string()].into_iter().chain(self.own_look(&group)));
        }
    }

    /// A number of members that no example had, unless its look shows that the right one is picked.
    pub(super) fn odd_size(&self, scope: Scope<'_>, known: &BTreeSet<String>) -> Option<usize> {
        let is_safe = |group: &Vec<Node<'_>>| {
            known.contains(ANY)
                || known.contains(&group.len().to_string())
                || self.own_look(group).is_some_and(|look| known.contains(&look))
        };
        self.groups(scope).iter().find(|group| !is_safe(group)).map(Vec::len)
    }
}

/// What tells one kind of row from another, whatever its value: its first tags and classes, and where it has figures.
fn look(node: Node<'_>) -> String {
    let elements = node.document().nodes(node.ids()).filter(|it| it.is_element()).take(3);
    let markup: String =
        elements.map(|it| format!("<{} {}>", it.name(), it.attribute("class").unwrap_or_default())).collect();
    let mut texts = node.document().nodes(node.ids()).filter(|it| it.is_text()).map(Node::text);
    let text = texts.find(|text| !text.is_empty()).unwrap_or_default();
    format!(
        "{markup}{:?}",
        [
            text.is_empty(),
            text.starts_with(char::is_alphabetic),
            text.contains(char::is_numeric),
            text.contains(':')
        ]
    )
}

/// The step that holds a selector to what is known; empty if that says nothing.
pub(crate) fn among(known: &Known) -> String {
    // If the examples had different numbers, those that come and go are after the value.
    let is_fixed =
        |known: &BTreeSet<String>| known.iter().filter(|it| it.parse::<usize>().is_ok()).count() == 1;
    let written = |known: &BTreeSet<String>| {
        if is_fixed(known) { Vec::from_iter(known.iter().cloned()).join(" ") } else { ANY.to_owned() }
    };
    match known.iter().any(is_fixed) {
        true => format!(" | among({})", quoted(&known.iter().map(written).collect::<Vec<_>>().join(", "))),
        false => String::new(),
    }
}

/// The argument of `among`.
pub(super) fn parse_known(text: &str) -> Known {
    text.split(',').map(|known| known.split_whitespace().map(str::to_owned).collect()).collect()
}
