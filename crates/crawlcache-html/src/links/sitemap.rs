//! Sitemaps in all the forms of sitemaps.org: XML, RSS, Atom and lines of text.

use quick_xml::Reader;
use quick_xml::escape::unescape;
use quick_xml::events::{BytesStart, Event};

use super::{Collector, LinkKind};

/// Takes the links up to the first error, so that a cut sitemap still gives most of its pages.
pub(super) fn collect(text: &str, links: &mut Collector) {
    if !text.trim_start().starts_with('<') {
        return text
            .lines()
            .filter(|line| line.trim().starts_with("http"))
            .for_each(|line| links.add(LinkKind::Page, line));
    }
    let mut reader = Reader::from_str(text);
    reader.config_mut().allow_dangling_amp = true;
    let (mut entry, mut is_feed) = (None, false);
    loop {
        let (tag, has_content) = match reader.read_event() {
            Ok(Event::Start(tag)) => (tag, true),
            Ok(Event::Empty(tag)) => (tag, false),
            Ok(Event::Eof) | Err(_) => return,
            Ok(_) => continue,
        };
        let mut kind_of_content = None;
        match tag.local_name().as_ref() {
            "url" if !is_feed => entry = Some(LinkKind::Page),
            "sitemap" => entry = Some(LinkKind::Sitemap),
            "image" if !is_feed => entry = Some(LinkKind::Image),
            "rss" | "RDF" | "feed" => is_feed = true,
            "loc" => kind_of_content = entry.take(),
            "link" => match (attribute(&tag, "href"), attribute(&tag, "rel").as_deref()) {
                (Some(target), None | Some("alternate")) => links.add(LinkKind::Page, &target),
                // A feed in several parts (RFC 5005).
                (Some(target), Some("next" | "prev-archive")) => links.add(LinkKind::Sitemap, &target),
                (Some(target), Some("enclosure")) => links.add(LinkKind::File, &target),
                (Some(_), _) => {}
                (None, _) => kind_of_content = is_feed.then_some(LinkKind::Page),
            },
            "enclosure" => attribute(&tag, "url").iter().for_each(|target| links.add(LinkKind::File, target)),
            "guid" if attribute(&tag, "isPermaLink").is_some_and(|it| it == "true") => {
                kind_of_content = Some(LinkKind::Page)
            }
            _ => {}
        }
        if let Some(kind) = kind_of_content.filter(|_| has_content)
            && let Ok(span) = reader.read_to_end(tag.name())
        {
            let raw = text.get(span.start as usize..span.end as usize).unwrap_or_default().trim();
            match raw.strip_circumfix("<![CDATA[", "]]>") {
                Some(literal) => links.add(kind, literal),
                None => links.add(kind, &unescape(raw).unwrap_or(raw.into())),
            }
        }
    }
}

fn attribute(tag: &BytesStart<'_>, name: &str) -> Option<String> {
    let raw = tag.try_get_attribute(name).ok()??.value;
    Some(unescape(&raw).map_or_else(|_| raw.to_string(), String::from))
}
