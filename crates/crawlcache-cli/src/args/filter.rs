//! The flags that select entries.

use std::time::Duration;

use clap::Args;
use crawlcache::{Filter, Invalid, UrlPattern};
use crawlcache_core::units::parse_duration;

use super::checked;

#[derive(Args)]
pub(crate) struct FilterArgs {
    /// A URL, in which * is any text: 'https://example.com/docs/*', 'example.com/*', '/docs/*', '*.pdf'
    #[arg(value_parser = checked(str::parse::<UrlPattern>))]
    pattern: Option<UrlPattern>,
    /// Only this host, such as example.com, '*.example.com' or localhost:8080
    #[arg(long, value_parser = checked(UrlPattern::for_host))]
    host: Option<UrlPattern>,
    /// Only these statuses, such as 404 or 3xx,410
    #[arg(long, value_name = "LIST", value_parser = checked(parse_statuses))]
    status: Vec<Vec<u16>>,
    /// Only content types that hold this text, such as html or image/
    #[arg(long, visible_alias = "type", value_name = "TEXT")]
    content_type: Option<String>,
    /// Only replies that the site last sent or confirmed at least this long ago
    #[arg(long, value_name = "DURATION", value_parser = checked(parse_duration))]
    older_than: Option<Duration>,
    /// Only replies that the site last sent or confirmed less than this long ago
    #[arg(long, value_name = "DURATION", value_parser = checked(parse_duration))]
    newer_than: Option<Duration>,
}

fn parse_statuses(text: &str) -> Result<Vec<u16>, Invalid> {
    let range = |item: &str| match item.trim().to_ascii_lowercase().strip_suffix("xx") {
        Some(class) => class
            .parse::<u16>()
            .ok()
            .filter(|class| (1..6).contains(class))
            .map(|class| class * 100..class * 100 + 100),
        None => item
            .trim()
            .parse::<u16>()
            .ok()
            .filter(|status| (100..1000).contains(status))
            .map(|status| status..status + 1),
    };
    let ranges: Option<Vec<_>> = text.split(',').map(range).collect();
    Ok(ranges
        .ok_or_else(|| Invalid::new("status", text, "use numbers such as 404, or classes such as 4xx"))?
        .into_iter()
        .flatten()
        .collect())
}

impl FilterArgs {
    pub(crate) fn filter(&self) -> Filter {
        Filter {
            url: self.pattern.clone(),
            host: self.host.clone(),
            statuses: self.status.concat(),
            content_type: self.content_type.clone(),
            older_than: self.older_than,
            newer_than: self.newer_than,
            ..Filter::default()
        }
    }

    /// Whether anything but the host narrows the selection.
    pub(crate) fn is_narrower_than_host(&self) -> bool {
        self.pattern.as_ref().is_some_and(|pattern| !pattern.matches_everything())
            || !self.status.is_empty()
            || self.content_type.is_some()
            || self.older_than.or(self.newer_than).is_some()
    }
}
