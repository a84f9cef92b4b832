//! The flags that become the cache's location and settings.

use std::path::Path;
use std::sync::Arc;

use clap::Args;
use crawlcache::{Cache, Effort, Invalid, KeyRules, Location, Mode, Policy, Rule, Settings, Ttl};
use crawlcache_core::units::parse_size;
use url::Url;

use super::{Output, checked};
use crate::terminal;

#[derive(Args)]
pub(crate) struct Common {
    /// A folder, redis://HOST, s3://BUCKET/PREFIX, apify://NAME, memory: or off [default: $CRAWLCACHE_DIR, else
    /// tmp/http-client-cache]
    #[arg(long = "http-cache-dir", visible_alias = "cache", value_name = "LOCATION", global = true)]
    location: Option<String>,
    /// The same as --http-cache-dir=off
    #[arg(long, global = true)]
    no_cache: bool,
    /// What to print
    #[arg(long, value_enum, default_value = "text", ignore_case = true, global = true)]
    output: Output,
}

impl Common {
    pub(crate) fn wants_json(&self) -> bool {
        self.output == Output::Json
    }

    /// `url` gives `%domain%` its value.
    pub(crate) fn open(&self, settings: Settings, url: Option<&Url>) -> anyhow::Result<Cache> {
        let location = self.location(url)?;
        let on_warning = Arc::new(|warning: &str| terminal::say(&format!("warning: {warning}")));
        Ok(Cache::open(&location, Settings { on_warning, ..settings })?)
    }

    /// Opens a cache that may have nothing yet: the default one, or an empty folder. Any other must exist.
    pub(crate) fn open_to_watch(&self) -> anyhow::Result<Cache> {
        let is_empty = |path: &Path| path.read_dir().is_ok_and(|mut files| files.next().is_none());
        let create = match self.location(None)? {
            Location::Folder(path) => is_empty(&path) || (self.location.is_none() && !path.exists()),
            _ => false,
        };
        self.open(Settings { create, ..Settings::default() }, None)
    }

    fn location(&self, url: Option<&Url>) -> Result<Location, Invalid> {
        match &self.location {
            _ if self.no_cache => Ok(Location::Off),
            Some(text) => expand_placeholders(text, url)?.parse(),
            None => Location::from_environment(),
        }
    }

    /// Opens a cache that must exist already, so that a mistyped folder is not taken for an empty one.
    pub(crate) fn open_existing(&self, settings: Settings, url: Option<&Url>) -> anyhow::Result<Cache> {
        self.open(Settings { create: false, ..settings }, url)
    }
}

/// Fills in `%domain%`, and `%date%` and `%datetime%` in UTC.
pub(crate) fn expand_placeholders(path: &str, url: Option<&Url>) -> Result<String, Invalid> {
    let domain = url.and_then(Url::host_str);
    if domain.is_none() && path.contains("%domain%") {
        return Err(Invalid::new("placeholder", "%domain%", "this command has no URL to take %domain% from"));
    }
    let now = jiff::Timestamp::now();
    let dated = path.replace("%date%", &now.strftime("%Y-%m-%d").to_string());
    Ok(dated
        .replace("%datetime%", &now.strftime("%Y%m%d-%H%M%S").to_string())
        .replace("%domain%", domain.unwrap_or_default()))
}

#[derive(Args)]
#[command(next_help_heading = "Cache")]
pub(crate) struct FreshnessArgs {
    /// How long a reply is served without asking the site, such as 90s, 12h or 7d; 0 is for ever
    #[arg(long = "http-cache-ttl", visible_alias = "ttl", value_name = "DURATION", default_value = "24h")]
    #[arg(value_parser = checked(str::parse::<Ttl>))]
    ttl: Ttl,
    /// Another TTL for some replies, such as '/news/*=10m', 'type:image/*=forever' or '/cart*=no-store'; the
    /// first that applies wins (repeatable)
    #[arg(long = "rule", value_name = "RULE", value_parser = checked(str::parse::<Rule>))]
    rules: Vec<Rule>,
}

impl FreshnessArgs {
    pub(crate) fn policy(&self) -> Policy {
        Policy { ttl: self.ttl, rules: self.rules.clone(), ..Policy::default() }
    }
}

#[derive(Args)]
#[command(next_help_heading = "Cache")]
pub(crate) struct PolicyArgs {
    /// replay serves what is fresh; offline never uses the network; refresh revalidates everything;
    /// rfc9111 and rfc9111-shared follow the standard
    #[arg(long, default_value = "replay", value_parser = checked(str::parse::<Mode>))]
    mode: Mode,
    #[command(flatten)]
    freshness: FreshnessArgs,
    /// A larger body, once decoded, is not stored
    #[arg(long, value_name = "SIZE", default_value = "256MiB", value_parser = checked(parse_size))]
    max_body_size: u64,
    /// Also store replies with status 200 that look like errors or bans
    #[arg(long)]
    no_detect_errors: bool,
    #[command(flatten)]
    key: KeyArgs,
}

impl PolicyArgs {
    pub(crate) fn settings(&self) -> Settings {
        let policy = Policy {
            mode: self.mode,
            max_body: self.max_body_size,
            detects_errors: !self.no_detect_errors,
            ..self.freshness.policy()
        };
        Settings { policy, key: self.key.rules(), ..Settings::default() }
    }
}

#[derive(Args)]
#[command(next_help_heading = "Key")]
pub(crate) struct KeyArgs {
    /// Leave a query parameter out of the key, such as 'utm_*' (repeatable)
    #[arg(long, value_name = "NAME", value_delimiter = ',')]
    ignore_param: Vec<String>,
    /// Leave a request header out of the key (repeatable)
    #[arg(long, value_name = "NAME", value_delimiter = ',')]
    ignore_header: Vec<String>,
    /// Leave a cookie out of the key (repeatable)
    #[arg(long, value_name = "NAME", value_delimiter = ',')]
    ignore_cookie: Vec<String>,
    /// Keep a query parameter's value off the disk, as is done for those named like tokens; '/v6/' does so for the
    /// path segment after it (repeatable)
    #[arg(long, value_name = "NAME", value_delimiter = ',')]
    secret_param: Vec<String>,
    /// Keep this user's pages apart, where the requests do not show who is asking
    #[arg(long, value_name = "NAME")]
    identity: Option<String>,
    /// Keep these pages apart; the name stands for a whole pool of proxies
    #[arg(long, value_name = "NAME")]
    partition: Option<String>,
}

impl KeyArgs {
    pub(crate) fn rules(&self) -> KeyRules {
        KeyRules {
            ignore_parameters: self.ignore_param.clone(),
            ignore_headers: self.ignore_header.clone(),
            ignore_cookies: self.ignore_cookie.clone(),
            secret_parameters: self.secret_param.clone(),
            identity: self.identity.clone(),
            partition: self.partition.clone(),
        }
    }
}

#[derive(Args)]
#[command(next_help_heading = "Storage")]
pub(crate) struct StorageArgs {
    /// Spend more CPU for the smallest cache (compression is always on)
    #[arg(long)]
    http_cache_compression: bool,
    /// The most that the cache may take, such as 2GB; the least recently used replies go first
    #[arg(long, value_name = "SIZE", value_parser = checked(parse_size))]
    max_size: Option<u64>,
    /// How many earlier bodies of each page to keep
    #[arg(long, value_name = "N", default_value_t = 1)]
    history: u32,
}

impl StorageArgs {
    pub(crate) fn apply(&self, settings: Settings) -> Settings {
        let effort = if self.http_cache_compression { Effort::Smallest } else { Effort::Balanced };
        Settings { effort, max_size: self.max_size, history: self.history, ..settings }
    }
}

#[derive(Args)]
pub(super) struct MethodArgs {
    /// The methods that are cached
    #[arg(
        long,
        value_name = "LIST",
        value_delimiter = ',',
        default_value = "GET,HEAD",
        help_heading = "Cache"
    )]
    methods: Vec<String>,
}

impl MethodArgs {
    pub(super) fn apply(&self, mut settings: Settings) -> Settings {
        settings.policy.methods.clone_from(&self.methods);
        settings
    }
}
