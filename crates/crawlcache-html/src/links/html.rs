use std::convert::Infallible;

use html5gum::emitters::callback::{CallbackEmitter, CallbackEvent};
use html5gum::{Span, Tokenizer};

use super::{Collector, LinkKind, css};

/// The attributes that hold a link or say what kind it is.
const ATTRIBUTES: [&str; 10] =
    ["href", "src", "srcset", "poster", "data", "rel", "as", "http-equiv", "content", "style"];

/// The start tag that is being read. Its buffers are reused, since most tags have no link.
#[derive(Default)]
struct Tag {
    name: Vec<u8>,
    values: [Vec<u8>; ATTRIBUTES.len()],
    /// A bit for each of `ATTRIBUTES`.
    present: u16,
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

    fn start_attribute(&mut self, name: &[u8]) {
        // Of two attributes with one name, the first counts.
        self.reading = ATTRIBUTES
            .iter()
            .position(|each| each.as_bytes() == name)
            .filter(|index| self.present & 1 << index == 0);
        if let Some(index) = self.reading {
            self.present |= 1 << index;
            self.values[index].clear();
        }
    }
}

pub(super) fn collect(html: &str, links: &mut Collector) {
    tokenize(html, links, true);
}

fn tokenize(html: &str, links: &mut Collector, is_outermost: bool) {
    let mut tag = Tag::default();
    let mut emitter = CallbackEmitter::new(|event: CallbackEvent<'_>, _: Span<()>| -> Option<Infallible> {
        match event {
            CallbackEvent::OpenStartTag { name } => {
                name.clone_into(&mut tag.name);
                (tag.present, tag.reading) = (0, None);
            }
            CallbackEvent::AttributeName { name } => tag.start_attribute(name),
            CallbackEvent::AttributeValue { value } => tag.values[tag.reading?].extend_from_slice(value),
            CallbackEvent::CloseStartTag { .. } if tag.present != 0 => add_links(&tag, links),
            CallbackEvent::EndTag { .. } => tag.name.clear(),
            CallbackEvent::String { value } => match &tag.name[..] {
                b"style" => css::collect(str::from_utf8(value).ok()?, links),
                // The tokenizer reads these as a browser does, and a crawler is what they are for.
                b"noscript" | b"noframes" if is_outermost => {
                    tokenize(str::from_utf8(value).ok()?, links, false)
                }
                _ => {}
            },
            _ => {}
        }
        None
    });
    emitter.naively_switch_states(true);
    let Ok(()) = Tokenizer::new_with_emitter(html, emitter).finish();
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
