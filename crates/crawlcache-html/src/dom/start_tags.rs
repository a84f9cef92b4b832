//! A page's start tags with no tree built, so at any depth.

use std::borrow::Cow;

use super::Tag;
use super::tags::{NO_MARKUP, TRAITS};
use super::tokens::{Attribute, Token, Tokens};

pub(crate) struct StartTag<'a> {
    pub(crate) tag: Tag,
    /// The content of an element in which a browser reads no markup, such as `<style>` or `<noscript>`.
    pub(crate) text: &'a str,
    source: &'a str,
    attributes: &'a [Attribute],
}

impl<'a> StartTag<'a> {
    pub(crate) fn attribute(&self, name: &str) -> Option<Cow<'a, str>> {
        Attribute::find(self.attributes, name, self.source)
    }

    /// Each attribute's name as written, and a function for its value, which few callers need.
    pub(crate) fn attributes(&self) -> impl Iterator<Item = (&'a str, impl Fn() -> Cow<'a, str>)> {
        let source = self.source;
        self.attributes.iter().map(move |each| (each.name.of(source), move || each.value(source)))
    }
}

pub(crate) fn for_each_start_tag(source: &str, mut visit: impl FnMut(StartTag<'_>)) {
    let source = &source[..source.floor_char_boundary(u32::MAX as usize)];
    let mut tokens = Tokens::new(source);
    while let Some(token) = tokens.next() {
        if let Token::Start { tag, name, closes_itself } = token {
            let has_no_markup =
                tag == Tag::NOSCRIPT || TRAITS.get(&tag).is_some_and(|traits| traits.flags & NO_MARKUP != 0);
            // In SVG and XHTML, `<title/>` and `<script/>` have no end tag to wait for.
            let text =
                (has_no_markup && !closes_itself).then(|| tokens.text_until_end_of(name.bytes(source)));
            visit(StartTag {
                tag,
                text: text.unwrap_or_default().of(source),
                source,
                attributes: &tokens.attributes,
            });
        }
        tokens.attributes.clear();
    }
}
