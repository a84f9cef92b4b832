//! The links in a page's tags.

use super::{Collector, LinkKind, css};
use crate::dom::{StartTag, Tag, for_each_start_tag};

/// The attributes that hold a link, by element.
const REFERENCES: [(Tag, &str, LinkKind); 21] = [
    (Tag::of("a"), "href", LinkKind::Page),
    (Tag::of("a"), "xlink:href", LinkKind::Page),
    (Tag::of("area"), "href", LinkKind::Page),
    (IFRAME, "src", LinkKind::Page),
    (Tag::of("frame"), "src", LinkKind::Page),
    (Tag::of("base"), "href", LinkKind::Base),
    (Tag::SCRIPT, "src", LinkKind::Script),
    (Tag::of("img"), "src", LinkKind::Image),
    (Tag::of("input"), "src", LinkKind::Image),
    (Tag::of("image"), "href", LinkKind::Image),
    (Tag::of("image"), "xlink:href", LinkKind::Image),
    (Tag::of("image"), "src", LinkKind::Image),
    (Tag::of("use"), "href", LinkKind::Image),
    (Tag::of("use"), "xlink:href", LinkKind::Image),
    (Tag::of("object"), "data", LinkKind::File),
    (Tag::of("video"), "src", LinkKind::File),
    (Tag::of("video"), "poster", LinkKind::Image),
    (Tag::of("audio"), "src", LinkKind::File),
    (Tag::of("source"), "src", LinkKind::File),
    (Tag::of("track"), "src", LinkKind::File),
    (Tag::of("embed"), "src", LinkKind::File),
];
const IFRAME: Tag = Tag::of("iframe");
const LINK: Tag = Tag::of("link");
const META: Tag = Tag::of("meta");
const STYLE: Tag = Tag::of("style");
const NOFRAMES: Tag = Tag::of("noframes");

pub(super) fn collect(html: &str, links: &mut Collector) {
    for_each_start_tag(html, |outer| {
        add_links(&outer, links);
        let inside = match outer.tag {
            // A browser skips these, and a crawler is what they are for.
            Tag::NOSCRIPT | NOFRAMES => outer.text.into(),
            IFRAME => outer.attribute("srcdoc").unwrap_or_default(),
            _ => return,
        };
        for_each_start_tag(&inside, |inner| add_links(&inner, links));
    });
}

fn add_links(tag: &StartTag<'_>, links: &mut Collector) {
    let kind_of = |name: &str| {
        let mut all = REFERENCES.iter();
        all.find(|(element, own, _)| *element == tag.tag && own.eq_ignore_ascii_case(name)).map(|it| it.2)
    };
    for (name, value) in tag.attributes() {
        let is = |own: &str| name.eq_ignore_ascii_case(own);
        let ends_with = |end: &str| {
            name.get(name.len().saturating_sub(end.len())..).is_some_and(|it| it.eq_ignore_ascii_case(end))
        };
        if let Some(kind) = kind_of(name) {
            // Of two attributes with one name, the first counts.
            tag.attribute(name).inspect(|reference| links.add(kind, reference));
        } else if ends_with("srcset") {
            candidates(&value()).for_each(|each| links.add(LinkKind::Image, each));
        } else if is("style") {
            css::collect(&value(), links);
        } else if is("background") {
            links.add(LinkKind::Image, &value());
        } else if name.get(..5).is_some_and(|start| start.eq_ignore_ascii_case("data-")) {
            // Each lazy loader has its own name for the attribute that it will copy to `src`.
            let value = value();
            let is_picture = || LinkKind::by_extension(&value) == Some(LinkKind::Image);
            match kind_of("src").filter(|_| ends_with("-src")) {
                _ if value.contains(['{', '<']) => {}
                Some(kind) => links.add(kind, &value),
                None if value.contains("url(") => css::collect(&value, links),
                None if value.contains('/') && !value.contains(' ') && is_picture() => {
                    links.add(LinkKind::Image, &value)
                }
                None => {}
            }
        }
    }
    let attribute = |name| tag.attribute(name).unwrap_or_default();
    match tag.tag {
        LINK if let Some(kind) = kind_by_relation(&[attribute("rel"), attribute("as")].join(" ")) => {
            links.add(kind, &attribute("href"))
        }
        META if attribute("http-equiv").eq_ignore_ascii_case("refresh") => {
            links.add(LinkKind::Page, refresh_target(&attribute("content")).unwrap_or_default())
        }
        META if attribute("property") == "og:image" || attribute("name") == "twitter:image" => {
            links.add(LinkKind::Image, &attribute("content"))
        }
        STYLE => css::collect(tag.text, links),
        _ => {}
    }
}

/// By the words of a link's `rel` and `as`.
pub(super) fn kind_by_relation(words: &str) -> Option<LinkKind> {
    let words = words.to_ascii_lowercase();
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

/// The URL in `5; url='/next'`.
pub(super) fn refresh_target(content: &str) -> Option<&str> {
    let target = content.split_once([';', ','])?.1.trim();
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
