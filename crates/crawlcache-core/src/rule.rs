//! How long entries stay fresh, by default and by rule.

use std::fmt;
use std::str::FromStr;
use std::time::Duration;

use crate::pattern::Glob;
use crate::{Invalid, UrlPattern, units};

/// How long a stored reply is served without asking the origin.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Ttl {
    /// For this long after the origin last sent or confirmed it.
    For(Duration),
    /// It never expires.
    Forever,
}

impl Ttl {
    /// Zero means for ever, as it does in SiteOne Crawler and Scrapy.
    pub fn from_setting(duration: Duration) -> Self {
        if duration.is_zero() { Self::Forever } else { Self::For(duration) }
    }

    /// Parses the TTL of one request, for which zero means that no copy is young enough.
    pub fn of_request(text: &str) -> Result<Self, Invalid> {
        units::parse_duration(text).map(Self::For).or_else(|_| text.parse())
    }

    /// Whether something of this age is still fresh.
    pub fn covers(self, age: Duration) -> bool {
        match self {
            Self::For(ttl) => age < ttl,
            Self::Forever => true,
        }
    }
}

impl FromStr for Ttl {
    type Err = Invalid;

    fn from_str(text: &str) -> Result<Self, Invalid> {
        match text.trim().to_ascii_lowercase().as_str() {
            "" | "off" | "forever" => Ok(Self::Forever),
            _ => units::parse_duration(text).map(Self::from_setting),
        }
    }
}

impl fmt::Display for Ttl {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::For(duration) => formatter.write_str(&units::show_duration(*duration)),
            Self::Forever => formatter.write_str("forever"),
        }
    }
}

/// Gives some URLs or content types another TTL, or keeps them out of the cache.
///
/// As text: `/news/*=10m`, `type:image/*=forever`, `example.com/api/* type:*json=no-store`.
#[derive(Debug, Clone)]
pub struct Rule {
    url: Option<UrlPattern>,
    content_type: Option<Glob>,
    /// `None` means never store.
    pub(crate) ttl: Option<Ttl>,
}

impl Rule {
    /// Whether the rule applies; `None` if that hangs on a content type that is not known yet.
    pub(crate) fn applies(&self, url: &str, content_type: Option<&str>) -> Option<bool> {
        if self.url.as_ref().is_some_and(|pattern| !pattern.matches(url)) {
            return Some(false);
        }
        self.content_type.as_ref().map_or(Some(true), |glob| Some(glob.matches(content_type?)))
    }
}

impl FromStr for Rule {
    type Err = Invalid;

    fn from_str(text: &str) -> Result<Self, Invalid> {
        let invalid = || {
            Invalid::new(
                "rule",
                text,
                "write PATTERN=TTL or type:TYPE=TTL, where TTL is a duration, forever or no-store",
            )
        };
        let (subject, effect) = text.rsplit_once('=').ok_or_else(invalid)?;
        let ttl = match effect.trim() {
            "" => return Err(invalid()),
            effect if effect.eq_ignore_ascii_case("no-store") => None,
            effect => Some(effect.parse().map_err(|_| invalid())?),
        };
        let mut rule = Self { url: None, content_type: None, ttl };
        for word in subject.split_whitespace() {
            match word.strip_prefix("type:") {
                Some(glob) if rule.content_type.is_none() => {
                    rule.content_type = Some(Glob::new_case_insensitive(glob))
                }
                None if rule.url.is_none() => rule.url = Some(word.parse()?),
                _ => return Err(invalid()),
            }
        }
        if rule.url.is_none() && rule.content_type.is_none() { Err(invalid()) } else { Ok(rule) }
    }
}
