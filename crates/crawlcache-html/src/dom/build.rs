//! Tokens to a tree, mending bad markup as lxml does, and leaving out end tags as browsers allow.

use std::ops::Range;

use rustc_hash::FxHashMap;

use super::columns::Columns;
use super::tags::{
    FRAME, HEADING, IN_HEAD, LXML_ROWS, NEWLY_VOID, NO_MARKUP, SCOPE, SECTION, SPECIAL, TRAITS, Traits,
    VERBATIM, VOID,
};
use super::tokens::{Span, Token, Tokens};
use super::{Data, Document, Limits, Tag};
use crate::Error;

const A: Tag = Tag::of("a");
const P: Tag = Tag::of("p");
const DIV: Tag = Tag::of("div");
const ADDRESS: Tag = Tag::of("address");
const BUTTON: Tag = Tag::of("button");
const LI: Tag = Tag::of("li");
const DD: Tag = Tag::of("dd");
const DT: Tag = Tag::of("dt");
const TABLE: Tag = Tag::of("table");
const THEAD: Tag = Tag::of("thead");
const TFOOT: Tag = Tag::of("tfoot");
const TR: Tag = Tag::of("tr");
const TD: Tag = Tag::of("td");
const TH: Tag = Tag::of("th");

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Dialect {
    /// To the letter.
    Lxml,
    /// Also knows the newer elements, ends elements where a browser does, adds `<tbody>`, and keeps
    /// what follows `</body>` in the body.
    Current,
}

struct Open {
    id: u32,
    tag: Tag,
    traits: Traits,
    last_element: u32,
    /// It is a paragraph or is inside one, which spares most tags a search.
    in_paragraph: bool,
}

struct Builder {
    is_lxml: bool,
    traits: &'static FxHashMap<Tag, Traits>,
    nodes: Vec<Data>,
    /// The root, then the open elements.
    open: Vec<Open>,
    had_head: bool,
    had_body: bool,
    /// How many stray `<html>`, `<head>` and `<body>` tags still wait for their end tags.
    strays: usize,
}

pub(super) fn parse(source: &str, limits: Limits, dialect: Dialect) -> Result<Document<'_>, Error> {
    if source.len() > limits.size as usize {
        return Err(Error::TooLarge(limits.size));
    }
    let mut tree = Builder::new(dialect, source.len());
    let mut tokens = Tokens::new(source);
    loop {
        let first_attribute = tokens.attributes.len() as u32;
        match tokens.next() {
            None => break,
            Some(Token::Text(text)) => tree.text(text, source),
            Some(Token::End(tag)) => tree.end(tag),
            Some(Token::Start { tag, name, closes_itself }) => {
                let flags = tree.start(tag, name, first_attribute..tokens.attributes.len() as u32);
                if tree.open.len() - 1 > limits.depth {
                    return Err(Error::TooDeep(limits.depth));
                }
                let Some(flags) = flags else { continue };
                if closes_itself || flags & VOID != 0 || (flags & NEWLY_VOID != 0 && !tree.is_lxml) {
                    tree.close();
                } else if flags & NO_MARKUP != 0 {
                    let text = tokens.text_until_end_of(name.bytes(source));
                    tree.add(Tag::TEXT, text, 0..0, flags & VERBATIM);
                }
            }
        }
    }
    while !tree.open.is_empty() {
        tree.close();
    }
    Ok(Document { source, nodes: tree.nodes, attributes: tokens.attributes, columns: Columns::default() })
}

impl Builder {
    fn new(dialect: Dialect, size: usize) -> Self {
        let (tag, span) = (Tag::EMPTY, Span::default());
        let mut nodes = Vec::with_capacity(size / 40);
        nodes.push(Data { tag, span, attributes: 0..0, parent: 0, previous: 0, end: 1, flags: 0 });
        let open = vec![Open { id: 0, tag, traits: Traits::default(), last_element: 0, in_paragraph: false }];
        let is_lxml = dialect == Dialect::Lxml;
        Self { is_lxml, traits: &TRAITS, nodes, open, had_head: false, had_body: false, strays: 0 }
    }

    fn traits_of(&self, tag: Tag) -> Traits {
        self.traits.get(&tag).copied().unwrap_or_default()
    }

    fn current(&mut self) -> &mut Open {
        self.open.last_mut().expect("the root stays open")
    }

    fn is_open(&self, tag: Tag) -> bool {
        self.open.iter().any(|open| open.tag == tag)
    }

    fn add(&mut self, tag: Tag, span: Span, attributes: Range<u32>, flags: u8) -> u32 {
        let id = self.nodes.len() as u32;
        let Open { id: parent, last_element: previous, .. } = *self.current();
        self.nodes.push(Data { tag, span, attributes, parent, previous, end: id + 1, flags });
        id
    }

    fn open(&mut self, tag: Tag, traits: Traits, name: Span, attributes: Range<u32>) {
        let id = self.add(tag, name, attributes, traits.flags);
        self.current().last_element = id;
        let in_paragraph = tag == P || (self.current().in_paragraph && traits.categories & SCOPE == 0);
        self.open.push(Open { id, tag, traits, last_element: 0, in_paragraph });
        self.had_head |= tag == Tag::HEAD || tag == Tag::BODY;
        self.had_body |= tag == Tag::BODY;
    }

    fn close(&mut self) {
        if let Some(open) = self.open.pop() {
            self.nodes[open.id as usize].end = self.nodes.len() as u32;
        }
    }

    /// Closes the innermost element that `is_it`, with all inside it, unless one that `shields` it is open.
    fn close_through(&mut self, is_it: impl Fn(&Open) -> bool, shields: impl Fn(&Open) -> bool) {
        let reached = self.open.iter().rposition(|open| is_it(open) || shields(open));
        if let Some(level) = reached.filter(|level| is_it(&self.open[*level])) {
            (level..self.open.len()).for_each(|_| self.close());
        }
    }

    /// Ends what the standard says that this start tag ends, however much is open inside that.
    fn imply_ends(&mut self, tag: Tag, categories: u8) {
        let is_special = |open: &Open| open.traits.categories & SPECIAL != 0;
        let holds_items = |open: &Open| is_special(open) && !matches!(open.tag, DIV | P | ADDRESS);
        let is_table = |open: &Open| matches!(open.tag, TABLE | Tag::TEMPLATE);
        match tag {
            LI => self.close_through(|open| open.tag == LI, holds_items),
            DD | DT => self.close_through(|open| matches!(open.tag, DD | DT), holds_items),
            A | BUTTON => self.close_through(|open| open.tag == tag, is_special),
            TD | TH => self.close_through(|open| matches!(open.tag, TD | TH), is_table),
            TR => self.close_through(|open| open.tag == TR, is_table),
            THEAD | Tag::TBODY | TFOOT => {
                self.close_through(|open| matches!(open.tag, THEAD | Tag::TBODY | TFOOT), is_table);
            }
            _ => {}
        }
        if categories & SECTION != 0 && self.current().in_paragraph {
            self.close_through(|open| open.tag == P, |_| false);
        }
        if categories & self.current().traits.categories & HEADING != 0 {
            self.close();
        }
    }

    /// Opens the `<html>`, `<head>` or `<body>` that the page left out before `tag`.
    fn imply_parents(&mut self, tag: Tag, flags: u8) {
        let imply = |tree: &mut Self, tag| tree.open(tag, tree.traits_of(tag), Span::default(), 0..0);
        if self.open.len() == 1 && tag != Tag::HTML {
            imply(self, Tag::HTML);
        }
        if self.had_body || matches!(tag, Tag::HTML | Tag::HEAD | Tag::BODY) {
        } else if self.open.len() == 2 && flags & IN_HEAD != 0 {
            if !self.had_head {
                imply(self, Tag::HEAD);
            }
        } else if flags & FRAME == 0 && !self.is_open(Tag::HEAD) {
            imply(self, Tag::BODY);
        }
    }

    fn text(&mut self, text: Span, source: &str) {
        let tag = self.current().tag;
        if matches!(tag, Tag::EMPTY | Tag::HTML | Tag::HEAD) {
            if text.bytes(source).trim_ascii().is_empty() {
                return;
            }
            if tag == Tag::HEAD {
                self.close();
            }
            self.imply_parents(Tag::TEXT, 0);
        }
        self.add(Tag::TEXT, text, 0..0, 0);
    }

    /// Returns the element's flags, unless the tag is a stray one.
    fn start(&mut self, tag: Tag, name: Span, attributes: Range<u32>) -> Option<u8> {
        let traits = self.traits_of(tag);
        let ends_rows = if self.is_lxml { traits.ends_rows & LXML_ROWS } else { traits.ends_rows };
        if !self.is_lxml {
            self.imply_ends(tag, traits.categories);
        }
        while self.current().traits.rows & ends_rows != 0 {
            self.close();
        }
        if tag == TR && !self.is_lxml && self.current().tag == TABLE {
            self.open(Tag::TBODY, self.traits_of(Tag::TBODY), Span::default(), 0..0);
        }
        self.imply_parents(tag, traits.flags);
        let is_stray = match tag {
            Tag::HTML => self.open.len() > 1,
            Tag::HEAD => self.open.len() != 2,
            Tag::BODY => self.is_open(Tag::BODY),
            _ => false,
        };
        self.strays += usize::from(is_stray);
        (!is_stray).then(|| {
            self.open(tag, traits, name, attributes);
            traits.flags
        })
    }

    fn end(&mut self, tag: Tag) {
        if matches!(tag, Tag::HTML | Tag::HEAD | Tag::BODY) {
            if self.strays > 0 {
                return self.strays -= 1;
            } else if tag != Tag::HEAD && !self.is_lxml {
                return;
            }
        }
        if self.current().tag == tag {
            return self.close();
        }
        let Traits { rank, categories, .. } = self.traits_of(tag);
        if categories & SECTION != 0 && !self.is_lxml {
            let is_it = |open: &Open| open.tag == tag || categories & open.traits.categories & HEADING != 0;
            let is_list = |open: &Open| const { [Tag::of("ul"), Tag::of("ol")] }.contains(&open.tag);
            self.close_through(is_it, |open| {
                open.traits.categories & SCOPE != 0 || (tag == LI && is_list(open))
            });
        } else {
            self.close_through(|open| open.tag == tag, |open| open.traits.rank > rank);
        }
    }
}
