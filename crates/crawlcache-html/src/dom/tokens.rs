//! The HTML standard's tokens, as positions in the source. A tokenizer that hands out bytes would
//! take most of an extraction's time.

use std::borrow::Cow;

use memchr::{memchr, memchr2};

use super::Tag;

#[derive(Clone, Copy, Default)]
pub(super) struct Span(u32, u32);

impl Span {
    fn new(start: usize, end: usize) -> Self {
        Self(start as u32, end as u32)
    }

    pub(super) fn of(self, source: &str) -> &str {
        &source[self.0 as usize..self.1 as usize]
    }

    pub(super) fn bytes(self, source: &str) -> &[u8] {
        &source.as_bytes()[self.0 as usize..self.1 as usize]
    }
}

pub(super) struct Attribute {
    pub(super) name: Span,
    value: Span,
}

impl Attribute {
    /// Of two attributes with one name, the first counts.
    pub(super) fn find<'a>(among: &[Self], name: &str, source: &'a str) -> Option<Cow<'a, str>> {
        let is_it = |each: &&Self| each.name.bytes(source).eq_ignore_ascii_case(name.as_bytes());
        among.iter().find(is_it).map(|each| each.value(source))
    }

    /// With the text up to a later quote that ends the name of an attribute, as in `title="a "b" c"`.
    pub(super) fn find_in_full<'a>(among: &[Self], name: &str, source: &'a str) -> Option<Cow<'a, str>> {
        let at =
            among.iter().position(|each| each.name.bytes(source).eq_ignore_ascii_case(name.as_bytes()))?;
        let Span(start, end) = among[at].value;
        let quote = source.as_bytes().get(end as usize).filter(|byte| start > 0 && b"\"'".contains(byte));
        let leftovers = among[at + 1..].iter().take_while(|each| each.value.0 == 0);
        // A quote that is merely doubled leaves no text.
        let last = leftovers
            .filter(|each| {
                quote.is_some() && each.name.bytes(source).last() == quote && each.name.1 > end + 2
            })
            .last();
        Some(
            Self { name: among[at].name, value: Span(start, last.map_or(end, |last| last.name.1 - 1)) }
                .value(source),
        )
    }

    pub(super) fn value<'a>(&self, source: &'a str) -> Cow<'a, str> {
        let value = self.value.of(source);
        if value.as_bytes().contains(&b'&') { htmlize::unescape_attribute(value) } else { value.into() }
    }
}

pub(super) enum Token {
    Text(Span),
    Start { tag: Tag, name: Span, closes_itself: bool },
    End(Tag),
}

pub(super) struct Tokens<'a> {
    bytes: &'a [u8],
    at: usize,
    /// Those of every tag so far.
    pub(super) attributes: Vec<Attribute>,
}

fn ends_name(byte: u8) -> bool {
    byte <= b'>' && (byte.is_ascii_whitespace() || byte == b'/' || byte == b'>')
}

impl<'a> Tokens<'a> {
    pub(super) fn new(source: &'a str) -> Self {
        let at = if source.starts_with('\u{feff}') { 3 } else { 0 };
        Self { bytes: source.as_bytes(), at, attributes: Vec::with_capacity(source.len() / 64) }
    }

    /// Comments and doctypes are skipped, and so is a tag that the page ends in.
    pub(super) fn next(&mut self) -> Option<Token> {
        loop {
            let start = self.at;
            match &self.bytes[start..] {
                [] => return None,
                [b'<', letter, ..] if letter.is_ascii_alphabetic() => {
                    let (tag, name) = self.name(start + 1);
                    return Some(Token::Start { tag, name, closes_itself: self.rest_of_tag()? });
                }
                [b'<', b'/', letter, ..] if letter.is_ascii_alphabetic() => {
                    let (tag, _) = self.name(start + 2);
                    return self.rest_of_tag().map(|_| Token::End(tag));
                }
                [b'<', b'!', b'-', b'-', ..] => self.at = self.end_of_comment(start)?,
                [b'<', b'!' | b'?', ..] | [b'<', b'/', _, ..] => self.at = self.find(b'>', start)? + 1,
                _ => {
                    self.at = self.end_of_text(start + 1).unwrap_or(self.bytes.len());
                    return Some(Token::Text(Span::new(start, self.at)));
                }
            }
        }
    }

    /// The content of an element such as `<script>`, whose start tag was the last token.
    pub(super) fn text_until_end_of(&mut self, name: &[u8]) -> Span {
        let start = self.at;
        self.at = self.find_end_tag(name).unwrap_or(self.bytes.len());
        Span::new(start, self.at)
    }

    fn find(&self, byte: u8, from: usize) -> Option<usize> {
        Some(from + memchr(byte, &self.bytes[from..])?)
    }

    fn skip(&mut self, is_skipped: impl Fn(u8) -> bool) -> Option<u8> {
        self.at += self.bytes[self.at..].iter().position(|byte| !is_skipped(*byte))?;
        Some(self.bytes[self.at])
    }

    fn end_of_text(&self, mut at: usize) -> Option<usize> {
        loop {
            at = self.find(b'<', at)? + 1;
            if matches!(self.bytes.get(at)?, b'a'..=b'z' | b'A'..=b'Z' | b'/' | b'!' | b'?') {
                return Some(at - 1);
            }
        }
    }

    fn end_of_comment(&self, start: usize) -> Option<usize> {
        let mut at = start + 4;
        loop {
            at = self.find(b'>', at)? + 1;
            if self.bytes[..at].ends_with(b"-->") || self.bytes[start + 4..at].ends_with(b"--!>") {
                return Some(at);
            }
        }
    }

    fn name(&mut self, start: usize) -> (Tag, Span) {
        let name = self.bytes[start..].iter().take_while(|byte| !ends_name(**byte));
        let (tag, length) = name.fold((Tag::EMPTY, 0), |(tag, length), byte| (tag.then(*byte), length + 1));
        self.at = start + length;
        (tag, Span::new(start, self.at))
    }

    /// Reads the attributes. Returns whether the tag ends in `/>`.
    fn rest_of_tag(&mut self) -> Option<bool> {
        loop {
            let gap = self.at;
            if self.skip(|byte| byte.is_ascii_whitespace() || byte == b'/')? == b'>' {
                self.at += 1;
                return Some(self.at - 1 > gap && self.bytes[self.at - 2] == b'/');
            }
            let start = self.at;
            self.at += 1;
            self.skip(|byte| !ends_name(byte) && byte != b'=')?;
            let name = Span::new(start, self.at);
            let has_value = self.skip(|byte| byte.is_ascii_whitespace())? == b'=';
            let value = if has_value { self.value()? } else { Span::default() };
            self.attributes.push(Attribute { name, value });
        }
    }

    fn value(&mut self) -> Option<Span> {
        self.at += 1;
        let first = self.skip(|byte| byte.is_ascii_whitespace())?;
        let start = self.at;
        if matches!(first, b'"' | b'\'') {
            self.at = self.find(first, start + 1)? + 1;
            return Some(Span::new(start + 1, self.at - 1));
        }
        self.skip(|byte| !byte.is_ascii_whitespace() && byte != b'>')?;
        Some(Span::new(start, self.at))
    }

    /// In a script, `<!-- <script>` makes the next `</script>` text, until `-->`.
    fn find_end_tag(&self, name: &[u8]) -> Option<usize> {
        let is_name = |rest: &[u8]| {
            rest.get(name.len()).is_some_and(|after| ends_name(*after))
                && rest[..name.len()].eq_ignore_ascii_case(name)
        };
        let (mut at, mut in_comment, mut in_inner_script) = (self.at, false, false);
        loop {
            at += memchr2(b'<', if in_comment { b'>' } else { b'<' }, &self.bytes[at..])?;
            match &self.bytes[at..] {
                [b'<', b'/', rest @ ..] if is_name(rest) && !in_inner_script => return Some(at),
                [b'<', b'/', rest @ ..] if is_name(rest) => in_inner_script = false,
                [b'<', b'!', b'-', b'-', ..] => in_comment = name.eq_ignore_ascii_case(b"script"),
                [b'<', rest @ ..] if in_comment && is_name(rest) => in_inner_script = true,
                [b'>', ..] if self.bytes[..at].ends_with(b"--") => {
                    (in_comment, in_inner_script) = (false, false)
                }
                _ => {}
            }
            at += 1;
        }
    }
}
