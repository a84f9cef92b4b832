//! The address of a store that a fleet shares, and the credentials that go with it.
#![cfg_attr(not(all(feature = "redis", feature = "s3", feature = "apify")), allow(dead_code))]

use std::collections::BTreeMap;
use std::fmt;
use std::path::PathBuf;
use std::time::Duration;

use crawlcache_core::secrets::MASK;
use crawlcache_core::{Digest, Invalid, units};
use url::Url;

const STATE_HOME: &str = "XDG_STATE_HOME";
const LONGEST_TIMEOUT: Duration = Duration::from_hours(1);

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Service {
    Redis,
    S3,
    Apify,
}

impl Service {
    pub(super) fn of_scheme(scheme: &str) -> Option<Self> {
        match scheme {
            "redis" | "rediss" | "valkey" | "valkeys" => Some(Self::Redis),
            "s3" => Some(Self::S3),
            "apify" => Some(Self::Apify),
            _ => None,
        }
    }

    /// The cargo feature that brings it.
    pub(crate) fn feature(self) -> &'static str {
        match self {
            Self::Redis => "redis",
            Self::S3 => "s3",
            Self::Apify => "apify",
        }
    }

    fn form(self) -> &'static str {
        match self {
            Self::Redis => "use redis://[USER:PASSWORD@]HOST[:PORT][/DB], with the password percent-encoded",
            Self::S3 => {
                "use s3://BUCKET/PREFIX, with the keys in AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY"
            }
            Self::Apify => {
                "use apify://NAME, with up to 63 letters, digits and inner hyphens, and the token in APIFY_TOKEN"
            }
        }
    }

    fn options(self) -> &'static [&'static str] {
        match self {
            Self::Redis => &["timeout", "prefix", "node", "ssl_ca_certs", "ssl_certfile", "ssl_keyfile"],
            Self::S3 | Self::Apify => &["timeout"],
        }
    }

    fn reads(self, variable: &str) -> bool {
        match self {
            _ if variable == STATE_HOME => true,
            Self::Redis => false,
            Self::S3 => variable.starts_with("AWS_"),
            Self::Apify => variable.starts_with("APIFY_") || variable.starts_with("CRAWLEE_"),
        }
    }
}

/// A Redis, S3 or Apify store. It prints without its secrets.
#[derive(Clone, PartialEq, Eq)]
pub struct Remote {
    pub(crate) service: Service,
    pub(crate) url: Url,
    /// The longest wait for a connection, a reply or the next piece of one.
    pub(crate) timeout: Duration,
    /// The environment variables that the service's own tools read.
    pub(crate) variables: BTreeMap<String, String>,
}

impl Remote {
    pub(super) fn parse(
        service: Service,
        text: &str,
        variables: impl Iterator<Item = (String, String)>,
    ) -> Result<Self, Invalid> {
        let url = Url::parse(text).ok().filter(|url| is_well_formed(service, url));
        let mut remote = Self {
            service,
            url: url.ok_or_else(|| invalid(text, service.form()))?,
            timeout: Duration::from_secs(if service == Service::Redis { 2 } else { 5 }),
            variables: variables.filter(|(name, value)| service.reads(name) && !value.is_empty()).collect(),
        };
        for (name, value) in remote.url.query_pairs() {
            let why = match &*name {
                _ if !service.options().contains(&&*name) => {
                    &format!("its only options are {}", service.options().join(", "))
                }
                "timeout" => match units::parse_duration(&value) {
                    Ok(time) if (Duration::from_millis(1)..=LONGEST_TIMEOUT).contains(&time) => {
                        remote.timeout = time;
                        continue;
                    }
                    _ => "the timeout is a duration such as 500ms or 10s, of at most 1h",
                },
                "prefix" if !consists_of(&value, "-_.:") => "a prefix has letters, digits and - _ . : only",
                _ if name.starts_with("ssl_") && !remote.has_tls() => "the ssl_ options need rediss://",
                _ => continue,
            };
            return Err(invalid(text, why));
        }
        // As redis-cli has it, a lone word before the `@` is the password.
        if remote.url.password().is_none() && !remote.url.username().is_empty() {
            let password = remote.url.username().to_owned();
            let _ = remote.url.set_password(Some(&password)).and(remote.url.set_username(""));
        }
        Ok(remote)
    }

    /// The host, bucket or store.
    pub(crate) fn name(&self) -> &str {
        self.url.host_str().unwrap_or_default()
    }

    pub(crate) fn has_tls(&self) -> bool {
        matches!(self.url.scheme(), "rediss" | "valkeys")
    }

    /// The values of an option in the query.
    pub(crate) fn option(&self, name: &str) -> impl Iterator<Item = String> {
        self.url.query_pairs().filter(move |(each, _)| each == name).map(|(_, value)| value.into_owned())
    }

    pub(crate) fn variable(&self, name: &str) -> Option<&str> {
        self.variables.get(name).map(String::as_str)
    }

    /// Whether a variable is set to what Apify's and Amazon's tools take for true.
    pub(crate) fn is_on(&self, name: &str) -> bool {
        let is_true =
            |value: &str| matches!(&*value.to_ascii_lowercase(), "1" | "true" | "t" | "yes" | "y" | "on");
        self.variable(name).is_some_and(is_true)
    }

    /// Where this machine keeps what it could not write to the store. It is the same whatever the password.
    /// Without a home there is none, since other users could write to a shared folder.
    pub(crate) fn backlog_folder(&self) -> Option<PathBuf> {
        let given = self.variable(STATE_HOME).map(PathBuf::from);
        let usual = std::env::home_dir().map(|home| home.join(".local").join("state"));
        let state = given.into_iter().chain(usual).find(|folder| folder.is_absolute())?;
        let names_server = |name: &str| {
            ["_URL", "_PROFILE", "_STORAGE_DIR", "APIFY_TOKEN"].iter().any(|it| name.contains(it))
        };
        let servers =
            self.variables.iter().filter(|(name, _)| names_server(name)).map(|(_, value)| value.clone());
        let place = self.url[url::Position::BeforeHost..url::Position::AfterPath].trim_end_matches('/');
        let name = Digest::of_fields([place.into()].into_iter().chain(self.option("prefix")).chain(servers));
        Some(state.join("crawlcache").join(name.to_string()))
    }

    /// Off Apify's platform its stores are folders.
    pub(crate) fn is_on_network(&self) -> bool {
        self.service != Service::Apify || self.is_on("APIFY_IS_AT_HOME")
    }
}

fn consists_of(text: &str, punctuation: &str) -> bool {
    !text.is_empty() && text.chars().all(|each| each.is_ascii_alphanumeric() || punctuation.contains(each))
}

fn is_well_formed(service: Service, url: &Url) -> bool {
    let (name, path) = (url.host_str().unwrap_or_default(), url.path().trim_matches('/'));
    url.fragment().is_none()
        && match service {
            Service::Redis => !name.is_empty() && (path.is_empty() || path.parse::<u32>().is_ok()),
            // An `@` in the path is a secret key that holds a slash.
            Service::S3 => consists_of(url.authority(), "-._") && !path.contains('@'),
            Service::Apify => {
                consists_of(url.authority(), "-")
                    && name.len() <= 63
                    && name.trim_matches('-') == name
                    && path.is_empty()
            }
        }
}

/// Refuses a location, showing none of the places where a mistyped one may hold a secret.
pub(super) fn invalid(text: &str, why: &str) -> Invalid {
    let (scheme, rest) = text.split_at(text.find("://").map_or(0, |at| at + 3));
    let (place, query) = rest.split_at(rest.find(['?', '#']).unwrap_or(rest.len()));
    let shown = match place.rsplit_once('@') {
        _ if query.contains('@') => format!("{scheme}…"),
        Some((_, host)) => format!("{scheme}{MASK}@{host}"),
        None => format!("{scheme}{place}"),
    };
    Invalid::new("cache location", &shown, why)
}

impl fmt::Display for Remote {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut url = self.url.clone();
        if url.password().is_some() {
            let _ = url.set_password(Some(MASK));
        }
        url.fmt(formatter)
    }
}

impl fmt::Debug for Remote {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, formatter)
    }
}
