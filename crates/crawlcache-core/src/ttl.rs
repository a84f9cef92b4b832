use std::fmt;
use std::str::FromStr;
use std::time::{Duration, SystemTime};

use crate::{Invalid, units};

/// How long a stored reply is served without asking the origin.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Ttl {
    /// For this long after the origin last sent or confirmed it.
    For(Duration),
    /// It never expires.
    Forever,
}

impl Ttl {
    /// Whether what was stored or confirmed at `since` is still fresh. Every layer's expiry is this.
    pub fn lasts(self, since: SystemTime, now: SystemTime) -> bool {
        self.covers(now.duration_since(since).unwrap_or_default())
    }

    /// Zero means for ever, as it does in SiteOne Crawler and Scrapy.
    pub fn from_setting(duration: Duration) -> Self {
        if duration.is_zero() { Self::Forever } else { Self::For(duration) }
    }

    /// Parses the TTL of one request, for which zero means that no copy is young enough.
    pub fn of_request(text: &str) -> Result<Self, Invalid> {
        units::parse_duration(text).map(Self::For).or_else(|_| text.parse())
    }

    /// As it is for a [job](crate::Control::job_started). A daily one may start over an hour early, as it
    /// does when clocks change.
    #[must_use]
    pub fn for_job(self, is_job: bool) -> Self {
        match self {
            Self::For(ttl) if is_job => Self::For(ttl - ttl / 20),
            other => other,
        }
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
