mod remote;

use std::ffi::OsString;
use std::fmt;
use std::path::PathBuf;
use std::str::FromStr;

use crawlcache_core::Invalid;

pub use self::remote::Remote;
pub(crate) use self::remote::Service;

/// Where a cache is kept.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub enum Location {
    /// A folder on this machine.
    Folder(PathBuf),
    /// This process's memory: `memory:`.
    Memory,
    /// No cache, so every request passes through: `off`.
    Off,
    /// `redis://…`, `rediss://…`, `s3://BUCKET/PREFIX` or `apify://NAME`.
    Remote(Box<Remote>),
}

impl Location {
    /// `$CRAWLCACHE_DIR`, else `tmp/http-client-cache`.
    pub fn from_environment() -> Result<Self, Invalid> {
        match std::env::var_os("CRAWLCACHE_DIR")
            .filter(|value| !value.is_empty())
            .map(|value| value.into_string())
        {
            Some(Ok(text)) => text.parse(),
            Some(Err(path)) => Ok(Self::Folder(path.into())),
            None => Ok(Self::Folder(["tmp", "http-client-cache"].iter().collect())),
        }
    }

    /// Parses a location, with these variables (such as `AWS_REGION` or `APIFY_TOKEN`) in place of
    /// the environment's.
    pub fn with_variables(
        text: &str,
        variables: impl IntoIterator<Item = (String, String)>,
    ) -> Result<Self, Invalid> {
        let lower = text.to_ascii_lowercase();
        if let Some(service) = lower.trim().split_once(':').and_then(|(scheme, _)| Service::of_scheme(scheme))
        {
            return Ok(Self::Remote(Remote::parse(service, text.trim(), variables.into_iter())?.into()));
        }
        // A server's address without its scheme must not put the password in a folder's name.
        let has_password = text
            .split(['/', '\\'])
            .next()
            .and_then(|first| first.split_once('@'))
            .is_some_and(|(user, _)| user.contains(':'));
        match lower.as_str() {
            "" | "off" => Ok(Self::Off),
            "memory:" | "memory://" | ":memory:" => Ok(Self::Memory),
            _ if lower.contains("://") || has_password => Err(remote::invalid(
                text,
                "use a folder, redis://, rediss://, s3://, apify://, memory: or off",
            )),
            // Shells leave the tilde of `--cache=~/x` alone.
            _ => Ok(Self::Folder(match text.strip_prefix("~/").zip(std::env::home_dir()) {
                Some((rest, home)) => home.join(rest),
                None => text.into(),
            })),
        }
    }

    /// Whether reading it waits on the network, which an event loop should leave to another thread.
    pub fn is_remote(&self) -> bool {
        matches!(self, Self::Remote(remote) if remote.is_on_network())
    }
}

impl FromStr for Location {
    type Err = Invalid;

    fn from_str(text: &str) -> Result<Self, Invalid> {
        let readable =
            |(name, value): (OsString, OsString)| name.into_string().ok().zip(value.into_string().ok());
        Self::with_variables(text, std::env::vars_os().filter_map(readable))
    }
}

impl fmt::Display for Location {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Folder(path) => path.display().fmt(formatter),
            Self::Memory => formatter.write_str("memory:"),
            Self::Off => formatter.write_str("off"),
            Self::Remote(remote) => remote.fmt(formatter),
        }
    }
}
