//! The flags of `proxy`.

use std::net::SocketAddr;
use std::num::NonZeroUsize;
use std::path::PathBuf;
use std::time::Duration;

use clap::Args;
use crawlcache::{Invalid, Settings};
use crawlcache_client::Transport;
use crawlcache_proxy::Options;

use super::cache::MethodArgs;
use super::request::TransportArgs;
use super::{PolicyArgs, StorageArgs, checked, parse_address};

#[derive(Args)]
pub(crate) struct ProxyArgs {
    /// The address and port to listen on; any but loopback needs --password
    #[arg(long, value_name = "ADDRESS", default_value = "127.0.0.1:8080", value_parser = checked(parse_address))]
    listen: SocketAddr,
    /// What clients must give as their proxy password, with any user name
    #[arg(long, env = "CRAWLCACHE_PROXY_PASSWORD", hide_env_values = true)]
    password: Option<String>,
    /// Neither decrypt nor cache this host, such as '*.bank.example' (repeatable)
    #[arg(long, value_name = "HOST", value_delimiter = ',', value_parser = checked(parse_host))]
    pass_through: Vec<String>,
    /// The folder of the certificate authority [default: .crawlcache in your home folder]
    #[arg(long, value_name = "FOLDER", env = "CRAWLCACHE_CA_DIR")]
    ca_dir: Option<PathBuf>,
    /// Threads that serve clients [default: one for each core]
    #[arg(long, value_name = "N")]
    pub(crate) workers: Option<NonZeroUsize>,
    #[command(flatten)]
    methods: MethodArgs,
    #[command(flatten)]
    transport: TransportArgs,
    #[command(flatten)]
    policy: PolicyArgs,
    #[command(flatten)]
    storage: StorageArgs,
}

/// A URL or a port would match nothing, and the host would be decrypted after all.
fn parse_host(text: &str) -> Result<String, Invalid> {
    let host = text.trim().trim_matches(['[', ']']);
    let is_name =
        host.is_ascii() && !host.is_empty() && !host.contains([':', '/', ' ']) && !host.starts_with('.');
    (is_name || host.parse::<std::net::Ipv6Addr>().is_ok()).then(|| host.to_owned()).ok_or_else(|| {
        Invalid::new("host", text, "use an ASCII name without scheme or port, such as *.example.com")
    })
}

impl ProxyArgs {
    pub(crate) fn settings(&self) -> Settings {
        self.methods.apply(self.storage.apply(self.policy.settings()))
    }

    pub(crate) fn options(&self) -> Result<Options, Invalid> {
        let transport =
            self.transport.over(Transport { timeout: Duration::from_secs(120), ..Transport::default() });
        let options = Options {
            listen: self.listen,
            password: self.password.clone(),
            pass_through: self.pass_through.clone(),
            transport,
        };
        options.check().map(|()| options)
    }

    /// Not in the cache's folder, which users copy and share; and trusting it is done once for all caches.
    pub(crate) fn authority_folder(&self) -> Result<PathBuf, Invalid> {
        let usual = || Some(std::env::home_dir()?.join(".crawlcache"));
        self.ca_dir
            .clone()
            .or_else(usual)
            .ok_or_else(|| Invalid::new("folder", "~", "there is no home folder, so give --ca-dir"))
    }
}
