//! What a page says besides its text.

use std::borrow::Cow;

use serde_json::value::RawValue;

use super::{Css, Document, Node, Tag};

/// Something that a page says in an attribute or a script.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Fact<'d> {
    /// Where a link or a frame that is shown leads, as written.
    Link(Cow<'d, str>),
    /// Where an image, a video or a sound that is shown comes from, as written.
    Media(Cow<'d, str>),
    /// A name and a value, from microdata or a product's meta tag.
    Property(Cow<'d, str>, Cow<'d, str>),
    /// The data in a script or in a `data-` attribute. It may be malformed.
    Json(Cow<'d, str>),
    /// How something is shown, such as `disabled`, and its text.
    State(&'static str, String),
}

impl Document<'_> {
    /// The facts of the same parts as [`Self::visible_text`] reads, in document order.
    pub fn facts(&self, only: Option<&Css>, except: Option<&Css>) -> Vec<Fact<'_>> {
        let (parts, is_left_out) = self.parts(only, except);
        let mut facts = Vec::new();
        for part in parts {
            let (mut ids, mut hidden_until) = (part.ids(), 0);
            while let Some(node) = ids.next().map(|id| self.node(id)) {
                if is_left_out(node) {
                    ids.start = node.ids().end;
                } else if node.is_element() {
                    facts.extend(node.json().map(Fact::Json).or_else(|| node.property()));
                    let state = node.read_attributes(&mut facts);
                    if node.id >= hidden_until && node != part && node.is_hidden() {
                        hidden_until = node.ids().end;
                    } else if node.id >= hidden_until {
                        facts.extend(node.reference());
                        facts.extend(state.map(|state| Fact::State(state, node.label())));
                        hidden_until = if node.is_unseen() { node.ids().end } else { 0 };
                    }
                }
            }
        }
        facts
    }
}

impl<'d> Node<'d> {
    /// Adds the JSON in its attributes, and returns its state if a reader would see one.
    fn read_attributes(self, facts: &mut Vec<Fact<'d>>) -> Option<&'static str> {
        const STRUCK: [Tag; 3] = [Tag::of("s"), Tag::of("del"), Tag::of("strike")];
        let mut state = STRUCK.contains(&self.tag()).then_some("struck out");
        for (name, value) in self.attributes() {
            match &*name {
                "disabled" => state = Some("disabled"),
                "aria-disabled" if value == "true" => state = Some("disabled"),
                "checked" | "selected" => state = state.or(Some("chosen")),
                "style" if value.contains("line-through") => state = Some("struck out"),
                name if name.starts_with("data-")
                    && value.trim_start().starts_with(['{', '['])
                    && serde_json::from_str::<&RawValue>(&value).is_ok() =>
                {
                    facts.push(Fact::Json(value))
                }
                _ => {}
            }
        }
        state
    }

    /// The start of its text. An `<input>` has none, and goes by its name.
    fn label(self) -> String {
        const LONGEST: usize = 80;
        let texts = self.document.tagged(Tag::TEXT, self.ids()).take(LONGEST).map(Node::content);
        let mut label = super::text::tidy(&texts.collect::<String>());
        label.truncate(label.floor_char_boundary(LONGEST));
        self.attribute("name").filter(|_| label.is_empty()).map_or(label, String::from)
    }

    /// A name and a value that only attributes hold.
    fn property(self) -> Option<Fact<'d>> {
        let is_of_product =
            |name: &Cow<'_, str>| name.starts_with("product:") || name.starts_with("og:price");
        let value = self
            .attribute("content")
            .or_else(|| self.attribute("href").filter(|_| self.tag() == const { Tag::of("link") }))?;
        let name = self.attribute("itemprop").or_else(|| self.attribute("property").filter(is_of_product))?;
        Some(Fact::Property(name, value))
    }

    fn reference(self) -> Option<Fact<'d>> {
        const LINKS: [Tag; 2] = [Tag::of("a"), Tag::of("area")];
        const FRAMES: [Tag; 2] = [Tag::of("iframe"), Tag::of("embed")];
        const MEDIA: [Tag; 4] = [Tag::of("img"), Tag::of("source"), Tag::of("video"), Tag::of("audio")];
        // A lazy image's `src` is a stand-in until it is scrolled to, and a dot only counts visitors.
        let is_dot = || self.attribute("width").is_some_and(|it| matches!(&*it, "0" | "1"));
        let source = || {
            ["data-src", "src", "srcset"].iter().find_map(|name| self.attribute(name)).filter(|_| !is_dot())
        };
        match self.tag() {
            tag if LINKS.contains(&tag) => self.attribute("href").map(Fact::Link),
            tag if FRAMES.contains(&tag) => source().map(Fact::Link),
            tag if MEDIA.contains(&tag) => source().map(Fact::Media),
            _ => None,
        }
    }
}
