//! URL patterns, as rules and filters take them.

use std::str::FromStr;

use url::{Position, Url};
use wildmatch::WildMatchPattern;

use crate::normal_url::{normalise, settle_escapes};
use crate::{Invalid, KeyRules};

/// `*` is the only wildcard, since `?` is part of URLs.
pub(crate) type Glob = WildMatchPattern<'*', '\0'>;

/// A pattern for stored URLs, in which `*` stands for any text.
///
/// `https://example.com/docs/*` is matched against the whole URL, `example.com/docs/*` against
/// all but the scheme, and `/docs/*` against the path and query.
#[derive(Debug, Clone)]
pub struct UrlPattern {
    glob: Glob,
    start: Start,
    /// The text before the first wildcard.
    prefix: String,
}

#[derive(Debug, Clone, Copy, PartialEq)]
enum Start {
    Scheme,
    Host,
    Path,
    /// Only the host is matched, with or without its port.
    Site,
}

impl UrlPattern {
    /// Every URL of a host, such as `example.com`, `*.example.com` or `localhost:8080`.
    pub fn for_host(host: &str) -> Result<Self, Invalid> {
        let invalid =
            || Invalid::new("host", host, "use a name such as example.com, *.example.com or localhost:8080");
        let normal = match Url::parse(&format!("http://{}", host.trim())) {
            Ok(url) if url.path() == "/" && url.username().is_empty() => {
                url[Position::BeforeHost..Position::AfterPort].trim_end_matches(":443").to_owned()
            }
            _ if host.contains('*') && !host.contains('/') => host.trim().to_lowercase(),
            _ => return Err(invalid()),
        };
        Ok(Self::new(&normal, Start::Site))
    }

    fn new(normal: &str, start: Start) -> Self {
        Self {
            glob: Glob::new(normal),
            start,
            prefix: normal.split('*').next().unwrap_or_default().to_owned(),
        }
    }

    /// Whether a normalised URL matches.
    pub fn matches(&self, url: &str) -> bool {
        let from_host = url.split_once("://").map_or(url, |(_, rest)| rest);
        let (site, path) = from_host.split_at(from_host.find('/').unwrap_or(from_host.len()));
        match self.start {
            Start::Scheme => self.glob.matches(url),
            Start::Host => self.glob.matches(from_host),
            Start::Path => self.glob.matches(path),
            Start::Site => {
                self.glob.matches(site)
                    || site.rsplit_once(':').is_some_and(|(host, _)| self.glob.matches(host))
            }
        }
    }

    /// Whether this is the pattern `*`.
    pub fn matches_everything(&self) -> bool {
        self.glob.pattern_chars() == ['*']
    }

    /// Whether its [`Self::prefixes`] are all the URLs that it matches.
    pub fn is_exact(&self) -> bool {
        matches!(self.start, Start::Scheme | Start::Host) && !self.glob.pattern_chars().contains(&'*')
    }

    /// Every matching URL starts with one of these.
    pub fn prefixes(&self) -> Vec<String> {
        match self.start {
            Start::Scheme => vec![self.prefix.clone()],
            Start::Host | Start::Site => {
                ["http", "https"].map(|scheme| format!("{scheme}://{}", self.prefix)).into()
            }
            Start::Path => vec![String::new()],
        }
    }
}

impl FromStr for UrlPattern {
    type Err = Invalid;

    fn from_str(text: &str) -> Result<Self, Invalid> {
        let text = text.trim();
        let invalid = |why: &dyn std::fmt::Display| Invalid::new("URL pattern", text, why);
        let (scheme, rest) = match text.split_once("://") {
            Some((scheme, rest)) if !scheme.contains(['/', '?']) => (Some(scheme), rest),
            _ => (None, text),
        };
        let (start, normal) = if text.is_empty() {
            return Err(invalid(&"it is empty; * matches every URL"));
        } else if text.starts_with('/') {
            (Start::Path, settle_escapes(text))
        } else if scheme.is_none() && text.starts_with('*') && !text.starts_with("*.") {
            (Start::Scheme, settle_escapes(text))
        } else {
            let (host, path) = rest.split_at(rest.find(['/', '?']).unwrap_or(rest.len()));
            let parse = |rest: &str| {
                let scheme = scheme.filter(|scheme| !scheme.contains('*')).unwrap_or("http");
                Url::parse(&format!("{scheme}://{rest}")).map_err(|error| invalid(&error))
            };
            let from_host = if !rest.contains('*') {
                let url = normalise(&parse(rest)?, &KeyRules::default(), true).text;
                url.split_once("://").map_or(url.clone(), |(_, rest)| rest.to_owned())
            } else if host.contains('*') {
                // `*.PDF` is about the end of a path, where case counts.
                let host = if path.is_empty() { host.to_owned() } else { host.to_lowercase() };
                host + &settle_escapes(path)
            } else {
                let slash = if path.starts_with('?') { "/" } else { "" };
                format!(
                    "{}{slash}{}",
                    &parse(host)?[Position::BeforeHost..Position::AfterPort],
                    settle_escapes(path)
                )
            };
            match scheme {
                Some(scheme) => (Start::Scheme, format!("{}://{from_host}", scheme.to_ascii_lowercase())),
                None => (Start::Host, from_host),
            }
        };
        Ok(Self::new(&normal, start))
    }
}
