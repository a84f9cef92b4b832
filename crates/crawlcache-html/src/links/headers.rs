//! The links in a reply's headers.

use super::html::{kind_by_relation, refresh_target};
use super::{Collector, LinkKind};

/// A `Link` header (RFC 8288): `</2>; rel="next", </a.css>; rel=preload; as=style`.
pub(super) fn collect_link(value: &str, links: &mut Collector) {
    for (target, parameters) in value.split('<').filter_map(|link| link.split_once('>')) {
        let named = parameters.split(';').filter_map(|parameter| parameter.split_once('='));
        let words = named
            .filter(|(name, _)| ["rel", "as"].iter().any(|it| name.trim().eq_ignore_ascii_case(it)))
            .map(|(_, value)| value.trim_matches([' ', ',', '"']));
        let words = words.collect::<Vec<_>>().join(" ");
        // Such a relation is private to some program, as WordPress's API is.
        if let Some(kind) = kind_by_relation(&words).filter(|_| !words.contains(':')) {
            links.add(kind, target);
        }
    }
}

pub(super) fn collect_refresh(value: &str, links: &mut Collector) {
    refresh_target(value).into_iter().for_each(|target| links.add(LinkKind::Page, target));
}
