//! What a page says.

use std::borrow::Cow;

use super::masks::{may_start_with, starts_masked, strip_masked};
use super::shadow::Slots;
use super::tags::{BLOCK, UNSEEN, VERBATIM};
use super::{Css, Document, Node};

/// Text being gathered, with each run of white space made one space or one line end.
pub struct Lines {
    /// The text so far.
    pub text: String,
    line_end: char,
    gap: Option<char>,
}

impl Lines {
    /// An empty text, whose lines will be joined by `line_end`.
    pub fn new(line_end: char) -> Self {
        Self { text: String::new(), line_end, gap: None }
    }

    /// Adds text, without its invisible characters.
    pub fn push(&mut self, text: &str) {
        let mut rest = text;
        while let Some(character) = rest.chars().next() {
            let mut length = character.len_utf8();
            match character {
                // Soft hyphens, zero-width spaces and marks of direction.
                '\0' | '\u{ad}' | '\u{200b}' | '\u{200e}' | '\u{200f}' | '\u{feff}' => {}
                _ if character.is_whitespace() => {
                    self.gap = self.gap.or(Some(' '));
                    length = length.max(rest.len() - rest.trim_ascii_start().len());
                }
                _ => {
                    length += plain_length(&rest.as_bytes()[length..]);
                    if let Some(gap) = self.gap.take().filter(|_| !self.text.is_empty()) {
                        self.text.push(gap);
                    }
                    self.text.push_str(&rest[..length]);
                }
            }
            rest = &rest[length..];
        }
    }

    /// Makes the next text start a line.
    pub fn end_line(&mut self) {
        self.gap = Some(self.line_end);
    }
}

/// How much at the start is ASCII words with single spaces between, which can be copied in one go.
fn plain_length(bytes: &[u8]) -> usize {
    let is_plain = |at: usize| {
        bytes[at].is_ascii_graphic()
            || (bytes[at] == b' ' && bytes.get(at + 1).is_some_and(u8::is_ascii_graphic))
    };
    (0..bytes.len()).find(|at| !is_plain(*at)).unwrap_or(bytes.len())
}

/// Text on one line, with single spaces.
pub fn tidy(text: &str) -> String {
    let mut line = Lines::new(' ');
    line.push(text);
    line.text
}

impl Document<'_> {
    /// The text that a reader sees, with a line for each block: of the elements that match `only`
    /// or of the whole page, less those that match `except`. Style sheets are not read, so an
    /// element counts as hidden by its `hidden` or `style` attribute alone.
    pub fn visible_text(&self, only: Option<&Css>, except: Option<&Css>) -> String {
        let ((parts, is_left_out), mut lines) = (self.parts(only, except), Lines::new('\n'));
        for part in parts.into_iter().filter(|part| !part.has_json()) {
            part.write_caption(&mut lines);
            part.write(&mut lines, |node, lines| {
                let is_shown = !is_left_out(node) && !node.is_hidden();
                if is_shown {
                    node.write_caption(lines);
                }
                is_shown
            });
            lines.end_line();
        }
        lines.text
    }

    /// Whether any of it is in a declarative shadow root.
    pub fn has_shadow_roots(&self) -> bool {
        self.tagged(super::Tag::TEMPLATE, self.root().ids()).any(Node::is_shadow_root)
    }

    /// The outermost elements that match `only` and are in none that matches `except`, and a test for those.
    pub(super) fn parts(
        &self,
        only: Option<&Css>,
        except: Option<&Css>,
    ) -> (Vec<Node<'_>>, impl Fn(Node<'_>) -> bool + use<>) {
        let left_out: Vec<u32> =
            except.iter().flat_map(|css| css.select(self.root())).map(|node| node.id).collect();
        let is_left_out = move |node: Node<'_>| left_out.binary_search(&node.id).is_ok();
        let mut parts = only.map_or_else(|| vec![self.root()], |css| css.select(self.root()).collect());
        parts.dedup_by(|later, earlier| earlier.contains(*later));
        parts.retain(|part| !part.lineage().any(&is_left_out));
        (parts, is_left_out)
    }
}

impl<'d> Node<'d> {
    /// All the text in it but scripts and styles, on one line with single spaces.
    pub fn text(self) -> String {
        let mut line = Lines::new(' ');
        self.write(&mut line, |node, _| !node.is_decoration());
        line.text
    }

    /// The texts in it as they were written, scripts too, with character references resolved.
    pub fn content(self) -> Cow<'d, str> {
        let source = self.data().span.of(self.document.source);
        match self.is_text() {
            true if self.data().flags & VERBATIM != 0 => source.into(),
            true if source.starts_with("[email")
                && let Some(address) = self.protected_email() =>
            {
                address.into()
            }
            true if memchr::memchr(b'&', source.as_bytes()).is_none() => source.into(),
            true => htmlize::unescape(source),
            false => self
                .document
                .tagged(super::Tag::TEXT, self.ids())
                .map(Node::content)
                .collect::<String>()
                .into(),
        }
    }

    /// Whether this is a text node that reads as `label`, which is tidy. `Author:` and `Authors:` are
    /// one label.
    pub fn is_label(self, label: &str) -> bool {
        let source = self.data().span.bytes(self.document.source).trim_ascii_start();
        // Most texts are told apart by their first letter, with nothing decoded.
        let may_be = |first: &u8| match starts_masked(label) {
            _ if !first.is_ascii_alphanumeric() => true,
            true => may_start_with(source, label),
            false => label.as_bytes().first() == Some(first),
        };
        let singular = |text: &str| match text.strip_suffix("s:") {
            Some(stem) => format!("{stem}:"),
            None => text.strip_suffix('s').filter(|stem| stem.len() > 3).unwrap_or(text).to_owned(),
        };
        self.is_text()
            && source.len() < label.len() + 1000
            && source.first().is_some_and(may_be)
            && strip_masked(&singular(&self.text()), &singular(label)) == Some("")
    }

    /// Whether it is an element whose content is never shown, such as a script.
    pub fn is_unseen(self) -> bool {
        self.data().flags & UNSEEN != 0 && !self.is_shadow_root()
    }

    /// Whether it is shown on lines of its own.
    pub fn is_block(self) -> bool {
        self.data().flags & BLOCK != 0
    }

    /// Whether its own `hidden` or `style` attribute hides it.
    pub fn is_hidden(self) -> bool {
        let hides =
            |style: Cow<'_, str>| style.to_ascii_lowercase().replace(' ', "").contains("display:none");
        self.attribute("hidden").is_some() || self.attribute("style").is_some_and(hides)
    }

    /// Adds the words on an `<input>` button, which are in an attribute.
    fn write_caption(self, lines: &mut Lines) {
        let is_button =
            |kind: Cow<'_, str>| ["submit", "button", "reset"].iter().any(|it| kind.eq_ignore_ascii_case(it));
        if self.tag() == const { super::Tag::of("input") } && self.attribute("type").is_some_and(is_button) {
            lines.push(&format!(" {} ", self.attribute("value").unwrap_or_default()));
        }
    }

    /// Adds its text to `lines`. `enter` is asked about each element inside it, and may add more.
    pub fn write(self, lines: &mut Lines, mut enter: impl FnMut(Self, &mut Lines) -> bool) {
        // What comes after the present nodes, and whether a line ends before it.
        let (mut ids, mut later, mut slots) = (self.ids(), Vec::new(), Slots::default());
        loop {
            let Some(node) = ids.next().map(|id| self.document.node(id)) else {
                let Some((next, ends_line)) = later.pop() else { return };
                if ends_line {
                    lines.end_line();
                }
                ids = next;
                continue;
            };
            let end = node.ids().end;
            if node.is_text() {
                lines.push(&node.content());
            } else if node != self && (node.is_unseen() || !enter(node, lines)) {
                ids.start = end;
            } else if node.is_block() {
                lines.end_line();
                later.extend((node != self).then_some((end..ids.end, true)));
                ids.end = end;
            } else if let Some(host) = node.parent().filter(|_| node.is_shadow_root()) {
                later.push((host.ids().end..ids.end, false));
                ids.end = end;
            } else if let Some(assigned) = slots.take(node) {
                later.push((end..ids.end, false));
                later.extend(assigned.into_iter().rev().map(|child| (child.ids(), false)));
                ids = 0..0;
            }
        }
    }
}
