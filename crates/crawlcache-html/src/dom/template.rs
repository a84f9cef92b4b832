//! Hashes of a page's structure.

use rustc_hash::FxHashSet;
use xxhash_rust::xxh64::xxh64;

use super::build::{Dialect, parse};
use super::{Document, Limits, Node, Tag};
use crate::Error;

const FINGERPRINT_DEPTH: usize = 8;

/// The elements that make lxml wrap a fragment in a `<div>` rather than a `<span>`.
const LXML_BLOCKS: &str = "address blockquote caption center col colgroup dd del dir div dl dt fieldset form h1 \
    h2 h3 h4 h5 h6 hr ins isindex legend li menu noscript ol optgroup option p pre table tbody td tfoot th thead tr ul";

impl Document<'_> {
    /// A hash of the set of paths to block elements, down to eight levels. Text, inline markup and
    /// the length of lists do not change it, so most pages of one template share it.
    pub fn template_fingerprint(&self) -> u64 {
        let (mut paths, mut waiting) = (FxHashSet::default(), vec![(self.root(), 0_u64, 0)]);
        while let Some((parent, path, depth)) = waiting.pop() {
            for child in parent.children().filter(|child| child.is_element()) {
                if !child.is_block() || child.is_implied() {
                    waiting.push((child, path, depth));
                } else if depth < FINGERPRINT_DEPTH && child.ids().len() > 1 {
                    let path = xxh64(&child.tag().0.to_le_bytes(), path);
                    paths.insert(path);
                    waiting.push((child, path, depth + 1));
                }
            }
        }
        paths.into_iter().fold(0, u64::wrapping_add)
    }
}

/// Silkweb's hash of a page: XXH64 of `<tag>` and `</tag>` for each element that
/// `lxml.html.fromstring` finds, as 16 hex digits. A page without elements counts as `<html/>`.
pub fn dom_skeleton_hash(html: &str, limits: Limits) -> Result<String, Error> {
    let document = parse(html, limits, Dialect::Lxml)?;
    let start = html.trim_start().as_bytes();
    let starts_with =
        |tag: &[u8]| start.get(..tag.len()).is_some_and(|start| start.eq_ignore_ascii_case(tag));
    let is_whole = starts_with(b"<html") || starts_with(b"<!doctype");
    let page = document.root().children().next();
    let parts = |tag| page.into_iter().flat_map(Node::children).filter(move |child| child.tag() == tag);

    let (name, content): (_, Vec<Node<'_>>) =
        if is_whole || parts(Tag::HEAD).count() > 0 || parts(Tag::BODY).count() == 0 {
            ("html".into(), page.into_iter().collect())
        } else {
            let is_blank = |node: &Node<'_>| node.is_text() && node.content().trim().is_empty();
            let is_block = |node: Node<'_>| LXML_BLOCKS.split(' ').any(|name| Tag::of(name) == node.tag());
            let has_block = parts(Tag::BODY).flat_map(|body| document.nodes(body.ids())).any(is_block);
            match parts(Tag::BODY).flat_map(Node::children).filter(|node| !is_blank(node)).collect::<Vec<_>>()
                [..]
            {
                [only] if only.is_element() => (only.name(), vec![only]),
                _ => (if has_block { "div" } else { "span" }.into(), parts(Tag::BODY).collect()),
            }
        };
    let mut skeleton = String::with_capacity(document.nodes.len() * 8);
    skeleton.extend(["<", &name, ">"]);
    content.into_iter().for_each(|parent| write_inside(parent, &mut skeleton));
    skeleton.extend(["</", &name, ">"]);
    Ok(format!("{:016x}", xxh64(skeleton.as_bytes(), 0)))
}

fn write_inside(parent: Node<'_>, skeleton: &mut String) {
    let mut open = Vec::new();
    let mut ids = parent.ids();
    ids.next();
    let elements = parent.document.nodes(ids).filter(|node| node.is_element());
    for next in elements.map(Some).chain([None]) {
        while let Some((_, name)) = open.pop_if(|(end, _)| next.is_none_or(|next| *end <= next.id)) {
            let name: std::borrow::Cow<'_, str> = name;
            skeleton.extend(["</", &name, ">"]);
        }
        if let Some(element) = next {
            let name = element.name();
            skeleton.extend(["<", &name, ">"]);
            open.push((element.ids().end, name));
        }
    }
}
