//! Declarative shadow roots: a `<template shadowrootmode>` is shown in place of its host's children,
//! which appear where it has a `<slot>` for them.

use std::borrow::Cow;

use rustc_hash::FxHashMap;

use super::{Node, Tag};

/// How many nodes after a shadow root are searched for its host's own text.
const REACH: u32 = 200;

impl Node<'_> {
    pub(super) fn is_shadow_root(self) -> bool {
        self.tag() == Tag::TEMPLATE && self.attribute("shadowrootmode").is_some()
    }

    /// Whether it is a shadow root whose host has a text of its own, which is then the host's value.
    pub fn is_decoration(self) -> bool {
        let after = || self.ids().end..self.parent().unwrap_or(self).ids().end.min(self.ids().end + REACH);
        self.is_shadow_root()
            && self.document.tagged(Tag::TEXT, after()).any(|text| !text.content().trim().is_empty())
    }
}

/// For each shadow root, the children of its host that no slot has shown yet.
#[derive(Default)]
pub(super) struct Slots<'d>(FxHashMap<u32, FxHashMap<Cow<'d, str>, Vec<Node<'d>>>>);

impl<'d> Slots<'d> {
    /// What `node` shows in place of its own content, if it is the first slot of its name.
    pub(super) fn take(&mut self, node: Node<'d>) -> Option<Vec<Node<'d>>> {
        if node.tag() != Tag::SLOT {
            return None;
        }
        let root = node.lineage().find(|each| each.is_shadow_root())?;
        let by_name = self.0.entry(root.id).or_insert_with(|| {
            let mut by_name = FxHashMap::<_, Vec<_>>::default();
            for child in root.parent().into_iter().flat_map(Node::children).filter(|it| !it.is_shadow_root())
            {
                by_name.entry(child.attribute("slot").unwrap_or_default()).or_default().push(child);
            }
            by_name
        });
        by_name.remove(&node.attribute("name").unwrap_or_default())
    }
}
