use std::fmt;
use std::path::PathBuf;
use std::str::FromStr;

use crawlcache_core::Invalid;

/// Where a cache is kept.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub enum Location {
    /// A folder with one SQLite database.
    Folder(PathBuf),
    /// This process's memory: `memory:`.
    Memory,
    /// No cache, so every request passes through: `off`.
    Off,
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
}

impl FromStr for Location {
    type Err = Invalid;

    fn from_str(text: &str) -> Result<Self, Invalid> {
        match text.to_ascii_lowercase().as_str() {
            "" | "off" => Ok(Self::Off),
            "memory:" | "memory://" | ":memory:" => Ok(Self::Memory),
            lower if lower.contains("://") => {
                Err(Invalid::new("cache location", text, "use a folder, memory: or off"))
            }
            // Shells leave the tilde of `--cache=~/x` alone.
            _ => Ok(Self::Folder(match text.strip_prefix("~/").zip(std::env::home_dir()) {
                Some((rest, home)) => home.join(rest),
                None => text.into(),
            })),
        }
    }
}

impl fmt::Display for Location {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Folder(path) => path.display().fmt(formatter),
            Self::Memory => formatter.write_str("memory:"),
            Self::Off => formatter.write_str("off"),
        }
    }
}
