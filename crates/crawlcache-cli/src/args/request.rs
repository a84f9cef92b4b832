//! The flags that shape requests.

use std::path::PathBuf;
use std::time::Duration;

use clap::Args;
use crawlcache::{Invalid, Request, Settings};
use crawlcache_client::{Device, Profile, Resolve, Transport};
use crawlcache_core::units::parse_duration;
use url::Url;

use super::cache::MethodArgs;
use super::text_file::read_text;
use super::{PolicyArgs, checked};
use crate::terminal;

#[derive(Args)]
#[command(next_help_heading = "Request")]
pub(crate) struct RequestArgs {
    /// 'Name: value'; one that may be a credential goes to the start host only (repeatable)
    #[arg(long, short = 'H', value_name = "LINE")]
    header: Vec<String>,
    /// Basic credentials, for the start host only
    #[arg(long, value_name = "USER:PASSWORD", env = "CRAWLCACHE_HTTP_AUTH", hide_env_values = true)]
    http_auth: Option<String>,
    /// A cookies.txt, as curl, wget and browser extensions write it
    #[arg(long, value_name = "FILE")]
    cookies: Option<PathBuf>,
    /// desktop, tablet or mobile: picks the User-Agent
    #[arg(long, default_value = "desktop", value_parser = checked(str::parse::<Device>))]
    pub(super) device: Device,
    /// The User-Agent; our name is added unless it ends in !
    #[arg(long, value_name = "TEXT")]
    user_agent: Option<String>,
    /// The Accept-Encoding header [default: gzip, deflate, br]
    #[arg(long, value_name = "TEXT")]
    accept_encoding: Option<String>,
    #[command(flatten)]
    transport: TransportArgs,
    #[command(flatten)]
    pub(crate) policy: PolicyArgs,
}

pub(super) fn parse_timeout(text: &str) -> Result<Duration, Invalid> {
    let is_sane =
        |timeout: &Duration| (Duration::from_millis(1)..=Duration::from_secs(86_400)).contains(timeout);
    Some(parse_duration(text)?)
        .filter(is_sane)
        .ok_or_else(|| Invalid::new("timeout", text, "it must be between 1ms and 1d"))
}

impl RequestArgs {
    pub(crate) fn profile(&self, start: &Url) -> Result<Profile, Invalid> {
        let mut profile = Profile::new(start, self.device, self.user_agent.as_deref())?;
        if let Some(codings) = &self.accept_encoding {
            profile.set_header("Accept-Encoding", codings)?;
        }
        if let Some(credentials) = self.http_auth.as_ref().filter(|it| !it.is_empty()) {
            profile.set_basic_auth(credentials)?;
        }
        if let Some(path) = &self.cookies {
            profile.set_cookies(&path.display().to_string(), &read_text(path, "cookie file")?)?;
            if profile.request(start).headers.get("cookie").is_none() {
                terminal::say(&format!(
                    "note: {} has no cookie for the first URL that is still valid",
                    path.display()
                ));
            }
        }
        profile.add_header_lines(&self.header)?;
        profile.resolve.clone_from(&self.transport.resolve);
        Ok(profile)
    }

    pub(crate) fn transport(&self, defaults: Transport) -> Transport {
        self.transport.over(defaults)
    }
}

#[derive(Args)]
#[command(next_help_heading = "Request")]
pub(super) struct TransportArgs {
    /// The longest silence [default: 30; for proxy, 120]. Given to a crawl, the time for a whole request
    #[arg(long, value_name = "SECONDS", value_parser = checked(parse_timeout))]
    timeout: Option<Duration>,
    /// Go through this proxy: host:port of an HTTP one, or an http, https, socks5 or socks5h URL
    #[arg(long, value_parser = checked(Transport::parse_proxy))]
    proxy: Option<Url>,
    /// Connect to this address for that host and port (repeatable)
    #[arg(long, value_name = "HOST:PORT:IP", value_delimiter = ',', value_parser = checked(str::parse::<Resolve>))]
    resolve: Vec<Resolve>,
    /// Do not check certificates
    #[arg(long)]
    accept_invalid_certs: bool,
}

impl TransportArgs {
    pub(super) fn over(&self, mut defaults: Transport) -> Transport {
        self.timeout.inspect(|timeout| defaults.set_timeout(*timeout));
        Transport {
            proxy: self.proxy.clone(),
            resolve: self.resolve.clone(),
            accept_invalid_certs: self.accept_invalid_certs,
            ..defaults
        }
    }
}

/// One request, for `get` and `explain`.
#[derive(Args)]
pub(crate) struct OneRequest {
    /// The URL
    #[arg(value_parser = checked(crawlcache_core::parse_url))]
    pub(crate) url: Url,
    /// The method [default: GET, or POST with --data]
    #[arg(long, short = 'X', help_heading = "Request")]
    method: Option<String>,
    /// A request body; a form, unless --header gives a Content-Type
    #[arg(long, value_name = "TEXT", help_heading = "Request")]
    data: Option<String>,
    #[command(flatten)]
    methods: MethodArgs,
    #[command(flatten)]
    pub(crate) shape: RequestArgs,
}

impl OneRequest {
    pub(crate) fn settings(&self) -> Settings {
        self.methods.apply(self.shape.policy.settings())
    }

    /// The request for `url`, with the method and body that were asked for.
    pub(crate) fn request(&self, profile: &Profile, url: &Url) -> Request {
        let mut request = profile.request(url);
        let usual = if self.data.is_some() { "POST" } else { "GET" };
        request.method = self.method.as_deref().unwrap_or(usual).to_ascii_uppercase();
        if let Some(data) = &self.data {
            request.body = Some(data.clone().into());
            if request.headers.get("content-type").is_none() {
                request.headers.push("Content-Type", "application/x-www-form-urlencoded");
            }
        }
        request
    }
}
