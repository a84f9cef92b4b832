use quick_xml::Reader;
use quick_xml::escape::unescape;
use quick_xml::events::Event;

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
    let mut kind = None;
    loop {
        match reader.read_event() {
            Ok(Event::Start(tag)) => match tag.local_name().as_ref() {
                "url" => kind = Some(LinkKind::Page),
                "sitemap" => kind = Some(LinkKind::Sitemap),
                // The entry's own comes first; a later one is an image's or a video's.
                "loc" => {
                    let (Some(kind), Ok(span)) = (kind.take(), reader.read_to_end(tag.name())) else {
                        continue;
                    };
                    let raw = text.get(span.start as usize..span.end as usize).unwrap_or_default().trim();
                    match raw.strip_circumfix("<![CDATA[", "]]>") {
                        Some(literal) => links.add(kind, literal),
                        None => links.add(kind, &unescape(raw).unwrap_or(raw.into())),
                    }
                }
                _ => {}
            },
            Ok(Event::Eof) | Err(_) => return,
            Ok(_) => {}
        }
    }
}
