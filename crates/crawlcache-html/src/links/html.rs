use std::convert::Infallible;

use html5gum::{Emitter, State, Tokenizer, naive_next_state};

use super::{Collector, LinkKind, css};

/// The attributes that hold a link or say what kind it is.
const ATTRIBUTES: [&str; 10] =
    ["href", "src", "srcset", "poster", "data", "rel", "as", "http-equiv", "content", "style"];

/// The tag that is being read. Its buffers are reused, since most tags have no link.
#[derive(Default)]
struct Tag {
    name: Vec<u8>,
    is_end: bool,
    closes_itself: bool,
    values: [Vec<u8>; ATTRIBUTES.len()],
    /// A bit for each of `ATTRIBUTES`.
    present: u16,
    attribute_name: Vec<u8>,
    reading: Option<usize>,
}

impl Tag {
    fn get(&self, name: &str) -> Option<&str> {
        let index = ATTRIBUTES
            .iter()
            .position(|each| *each == name)
            .filter(|index| self.present & 1 << index != 0)?;
        str::from_utf8(&self.values[index]).ok()
    }

    fn start(&mut self, is_end: bool) {
        self.name.clear();
        (self.is_end, self.closes_itself, self.present) = (is_end, false, 0);
    }

    fn push_value(&mut self, piece: &[u8]) {
        if !self.attribute_name.is_empty() {
            let index = ATTRIBUTES.iter().position(|each| each.as_bytes() == self.attribute_name);
            // Of two attributes with one name, the first counts.
            self.reading = index.filter(|index| self.present & 1 << index == 0);
            self.attribute_name.clear();
            if let Some(index) = self.reading {
                self.present |= 1 << index;
                self.values[index].clear();
            }
        }
        if let Some(index) = self.reading {
            self.values[index].extend_from_slice(piece);
        }
    }
}

pub(super) fn collect(html: &str, links: &mut Collector) {
    tokenize(html, links, true);
}

fn tokenize(html: &str, links: &mut Collector, is_outermost: bool) {
    let finder = Finder { links, is_outermost, tag: Tag::default(), last_start: Vec::new(), raw_text: None };
    let Ok(()) = Tokenizer::new_with_emitter(html, finder).finish();
}

/// Takes the tokens as they come. The ready-made emitters copy all text and check every character,
/// which makes them much slower.
struct Finder<'a> {
    links: &'a mut Collector,
    is_outermost: bool,
    tag: Tag,
    last_start: Vec<u8>,
    /// The content of the open element, if that may hold links.
    raw_text: Option<Vec<u8>>,
}

impl Finder<'_> {
    fn end_raw_text(&mut self) {
        let Some(text) = self.raw_text.take().and_then(|text| String::from_utf8(text).ok()) else { return };
        match &self.last_start[..] {
            b"style" => css::collect(&text, self.links),
            // A browser skips `noscript` and `noframes`, and a crawler is what they are for.
            _ if self.is_outermost => tokenize(&text, self.links, false),
            _ => {}
        }
    }
}

impl Emitter for Finder<'_> {
    type Token = Infallible;

    fn emit_current_tag(&mut self) -> Option<State> {
        self.end_raw_text();
        if self.tag.is_end {
            return None;
        }
        if self.tag.present != 0 {
            add_links(&self.tag, self.links);
        }
        // In SVG and XHTML, `<title/>` and `<script/>` have no end tag to wait for.
        let state = naive_next_state(&self.tag.name).filter(|_| !self.tag.closes_itself)?;
        self.last_start.clone_from(&self.tag.name);
        self.raw_text = matches!(&self.tag.name[..], b"style" | b"noscript" | b"noframes").then(Vec::new);
        Some(state)
    }

    fn current_is_appropriate_end_tag_token(&mut self) -> bool {
        self.tag.is_end && self.tag.name == self.last_start
    }

    fn emit_string(&mut self, text: &[u8]) {
        self.raw_text.iter_mut().for_each(|all| all.extend_from_slice(text));
    }

    fn emit_eof(&mut self) {
        self.end_raw_text();
    }

    fn init_start_tag(&mut self) {
        self.tag.start(false);
    }

    fn init_end_tag(&mut self) {
        self.tag.start(true);
    }

    fn set_self_closing(&mut self) {
        self.tag.closes_itself = true;
    }

    fn push_tag_name(&mut self, piece: &[u8]) {
        self.tag.name.extend_from_slice(piece);
    }

    fn init_attribute(&mut self) {
        self.tag.attribute_name.clear();
    }

    fn push_attribute_name(&mut self, piece: &[u8]) {
        self.tag.attribute_name.extend_from_slice(piece);
    }

    fn push_attribute_value(&mut self, piece: &[u8]) {
        self.tag.push_value(piece);
    }

    fn should_emit_errors(&mut self) -> bool {
        false
    }

    fn pop_token(&mut self) -> Option<Infallible> {
        None
    }

    fn set_last_start_tag(&mut self, _: Option<&[u8]>) {}
    fn emit_error(&mut self, _: html5gum::Error) {}
    fn init_comment(&mut self) {}
    fn push_comment(&mut self, _: &[u8]) {}
    fn emit_current_comment(&mut self) {}
    fn init_doctype(&mut self) {}
    fn push_doctype_name(&mut self, _: &[u8]) {}
    fn set_force_quirks(&mut self) {}
    fn set_doctype_public_identifier(&mut self, _: &[u8]) {}
    fn set_doctype_system_identifier(&mut self, _: &[u8]) {}
    fn push_doctype_public_identifier(&mut self, _: &[u8]) {}
    fn push_doctype_system_identifier(&mut self, _: &[u8]) {}
    fn emit_current_doctype(&mut self) {}
    fn init_processing_instruction(&mut self) {}
    fn push_processing_instruction_target(&mut self, _: &[u8]) {}
    fn push_processing_instruction_data(&mut self, _: &[u8]) {}
    fn emit_current_processing_instruction(&mut self) {}
}

fn add_links(tag: &Tag, links: &mut Collector) {
    let mut add =
        |kind, attribute| tag.get(attribute).into_iter().for_each(|reference| links.add(kind, reference));
    match &tag.name[..] {
        b"a" | b"area" => add(LinkKind::Page, "href"),
        b"iframe" | b"frame" => add(LinkKind::Page, "src"),
        b"base" => add(LinkKind::Base, "href"),
        b"script" => add(LinkKind::Script, "src"),
        b"img" | b"input" => add(LinkKind::Image, "src"),
        b"object" => add(LinkKind::File, "data"),
        b"video" | b"audio" | b"source" | b"track" | b"embed" => {
            add(LinkKind::File, "src");
            add(LinkKind::Image, "poster");
        }
        b"link" => link_kind(tag).into_iter().for_each(|kind| add(kind, "href")),
        b"meta" => refresh_target(tag).into_iter().for_each(|target| links.add(LinkKind::Page, target)),
        _ => {}
    }
    tag.get("srcset")
        .into_iter()
        .flat_map(candidates)
        .for_each(|candidate| links.add(LinkKind::Image, candidate));
    tag.get("style").into_iter().for_each(|style| css::collect(style, links));
}

fn link_kind(tag: &Tag) -> Option<LinkKind> {
    let words = [tag.get("rel"), tag.get("as")].map(Option::unwrap_or_default).join(" ").to_ascii_lowercase();
    let has = |wanted: &[&str]| words.split_ascii_whitespace().any(|word| wanted.contains(&word));
    Some(match () {
        () if has(&["preconnect", "dns-prefetch", "pingback"]) => return None,
        () if has(&["stylesheet", "style"]) => LinkKind::Style,
        () if has(&["modulepreload", "script"]) => LinkKind::Script,
        () if has(&["font"]) => LinkKind::Font,
        () if has(&["image"]) || words.contains("icon") => LinkKind::Image,
        () if has(&["sitemap"]) => LinkKind::Sitemap,
        () if has(&["manifest", "preload"]) => LinkKind::File,
        () => LinkKind::Page,
    })
}

/// The URL in `<meta http-equiv=refresh content="5; url='/next'">`.
fn refresh_target(tag: &Tag) -> Option<&str> {
    tag.get("http-equiv").filter(|name| name.eq_ignore_ascii_case("refresh"))?;
    let target = tag.get("content")?.split_once([';', ','])?.1.trim();
    let named = target.split_once('=').filter(|(name, _)| name.trim().eq_ignore_ascii_case("url"));
    Some(named.map_or(target, |(_, target)| target).trim().trim_matches(['"', '\'']))
}

/// The URLs of a `srcset`. A URL may hold commas, so it ends only at white space.
fn candidates(mut rest: &str) -> impl Iterator<Item = &str> {
    std::iter::from_fn(move || {
        rest = rest.trim_start_matches(|each: char| each == ',' || each.is_ascii_whitespace());
        let (url, tail) =
            rest.split_at(rest.find(|each: char| each.is_ascii_whitespace()).unwrap_or(rest.len()));
        rest = if url.ends_with(',') { tail } else { tail.split_once(',').map_or("", |(_, next)| next) };
        Some(url.trim_end_matches(',')).filter(|url| !url.is_empty())
    })
}
