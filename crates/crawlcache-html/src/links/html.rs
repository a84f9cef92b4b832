//! The links in a page's tags.

use super::{Collector, LinkKind, css};
use crate::dom::{StartTag, Tag, for_each_start_tag};

/// The attributes that hold a link, by element.
const REFERENCES: [(Tag, &str, LinkKind); 15] = [
    (Tag::of("a"), "href", LinkKind::Page),
    (Tag::of("area"), "href", LinkKind::Page),
    (Tag::of("iframe"), "src", LinkKind::Page),
    (Tag::of("frame"), "src", LinkKind::Page),
    (Tag::of("base"), "href", LinkKind::Base),
    (Tag::SCRIPT, "src", LinkKind::Script),
    (Tag::of("img"), "src", LinkKind::Image),
    (Tag::of("input"), "src", LinkKind::Image),
    (Tag::of("object"), "data", LinkKind::File),
    (Tag::of("video"), "src", LinkKind::File),
    (Tag::of("video"), "poster", LinkKind::Image),
    (Tag::of("audio"), "src", LinkKind::File),
    (Tag::of("source"), "src", LinkKind::File),
    (Tag::of("track"), "src", LinkKind::File),
    (Tag::of("embed"), "src", LinkKind::File),
];
const LINK: Tag = Tag::of("link");
const META: Tag = Tag::of("meta");
const STYLE: Tag = Tag::of("style");
const NOFRAMES: Tag = Tag::of("noframes");

pub(super) fn collect(html: &str, links: &mut Collector) {
    for_each_start_tag(html, |outer| {
        add_links(&outer, links);
        // A browser skips these, and a crawler is what they are for.
        if matches!(outer.tag, Tag::NOSCRIPT | NOFRAMES) {
            for_each_start_tag(outer.text, |inner| add_links(&inner, links));
        }
    });
}

fn add_links(tag: &StartTag<'_>, links: &mut Collector) {
    let mut add = |kind, attribute| tag.attribute(attribute).inspect(|reference| links.add(kind, reference));
    for (_, attribute, kind) in REFERENCES.iter().filter(|(element, ..)| *element == tag.tag) {
        add(*kind, attribute);
    }
    match tag.tag {
        LINK => drop(link_kind(tag).map(|kind| add(kind, "href"))),
        META => refresh_target(tag).into_iter().for_each(|target| links.add(LinkKind::Page, &target)),
        _ => {}
    }
    candidates(&tag.attribute("srcset").unwrap_or_default())
        .for_each(|each| links.add(LinkKind::Image, each));
    tag.attribute("style").into_iter().for_each(|style| css::collect(&style, links));
    if tag.tag == STYLE {
        css::collect(tag.text, links);
    }
}

fn link_kind(tag: &StartTag<'_>) -> Option<LinkKind> {
    let words = [tag.attribute("rel"), tag.attribute("as")]
        .map(Option::unwrap_or_default)
        .join(" ")
        .to_ascii_lowercase();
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
fn refresh_target(tag: &StartTag<'_>) -> Option<String> {
    tag.attribute("http-equiv").filter(|name| name.eq_ignore_ascii_case("refresh"))?;
    let content = tag.attribute("content")?;
    let target = content.split_once([';', ','])?.1.trim();
    let named = target.split_once('=').filter(|(name, _)| name.trim().eq_ignore_ascii_case("url"));
    Some(named.map_or(target, |(_, target)| target).trim().trim_matches(['"', '\'']).into())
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
