use std::time::{Duration, SystemTime};

use crawlcache_core::{Layer, Record, UrlPattern};

/// Selects entries. The default selects every HTTP reply; each field that is set narrows that.
#[derive(Debug, Clone, Default)]
pub struct Filter {
    /// The kind of entry.
    pub layer: Layer,
    /// A pattern for the URL.
    pub url: Option<UrlPattern>,
    /// A host, with or without a port; see [`UrlPattern::for_host`].
    pub host: Option<UrlPattern>,
    /// Any of these statuses.
    pub statuses: Vec<u16>,
    /// Text that the content type holds, such as `html` or `image/`.
    pub content_type: Option<String>,
    /// Last sent or confirmed by the origin at least this long ago.
    pub older_than: Option<Duration>,
    /// Last sent or confirmed by the origin less than this long ago.
    pub newer_than: Option<Duration>,
}

impl Filter {
    /// Whether it selects a record, whose layer is not looked at.
    pub fn matches(&self, record: &Record, now: SystemTime) -> bool {
        let has_type = |wanted: &String| {
            record.head.media_type().essence().contains(&wanted.trim_matches('*').to_ascii_lowercase())
        };
        [&self.url, &self.host].into_iter().flatten().all(|pattern| pattern.matches(&record.url))
            && (self.statuses.is_empty() || self.statuses.contains(&record.head.status))
            && self.content_type.as_ref().is_none_or(has_type)
            && self.older_than.is_none_or(|age| record.age(now) >= age)
            && self.newer_than.is_none_or(|age| record.age(now) < age)
    }

    /// Every selected URL starts with one of these, which spares a store most of its entries.
    pub fn prefixes(&self) -> Vec<String> {
        let each = [&self.url, &self.host].into_iter().flatten().map(UrlPattern::prefixes);
        each.max_by_key(|prefixes| prefixes[0].len()).unwrap_or_else(|| vec![String::new()])
    }
}
