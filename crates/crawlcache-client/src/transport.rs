//! How connections are made.

use std::net::{IpAddr, SocketAddr};
use std::str::FromStr;
use std::sync::Arc;
use std::time::Duration;

use crawlcache::{Invalid, UpstreamProxy};
use rustls::crypto::CryptoProvider;
use url::Url;

use crate::names::Names;
use crate::proxy_choice::ProxyChoice;

/// The most header lines in a message. Sites send more than hyper's default of 100.
pub const MOST_HEADERS: usize = 256;
/// The most bytes in a message's head. Sites send more than hyper's default of 16 KiB in HTTP/2.
pub const LONGEST_HEAD: usize = 128 << 10;

/// Settings of the HTTP client.
#[derive(Debug, Clone)]
pub struct Transport {
    /// The longest wait for a connection, a reply or the next piece of a body.
    pub timeout: Duration,
    /// Whether `timeout` also bounds each request as a whole, which ends a body that never does.
    pub timeout_is_total: bool,
    /// A bound on each request as a whole, if `timeout` is not that.
    pub longest_request: Option<Duration>,
    /// An HTTP or SOCKS proxy. Without one, the usual environment variables apply.
    pub proxy: Option<Url>,
    /// Connect directly, whatever those variables say.
    pub ignore_proxy_variables: bool,
    /// Addresses to use in place of DNS.
    pub resolve: Vec<Resolve>,
    /// Skip certificate checks.
    pub accept_invalid_certs: bool,
}

impl Default for Transport {
    fn default() -> Self {
        Self {
            timeout: Duration::from_secs(30),
            timeout_is_total: false,
            longest_request: None,
            proxy: None,
            ignore_proxy_variables: false,
            resolve: Vec::new(),
            accept_invalid_certs: false,
        }
    }
}

impl Transport {
    /// A crawl's defaults: no body may go on for ever.
    pub fn for_crawl() -> Self {
        Self { longest_request: Some(Duration::from_mins(10)), ..Self::default() }
    }

    /// Sets the user's timeout. In a crawl that is for the whole request, as it is in SiteOne Crawler.
    pub fn set_timeout(&mut self, timeout: Duration) {
        self.timeout = timeout;
        self.timeout_is_total |= self.longest_request.take().is_some();
    }

    /// Parses `host:port`, or a URL with the scheme http, https, socks5 or socks5h.
    pub fn parse_proxy(text: &str) -> Result<Url, Invalid> {
        let url = if text.contains("://") { Url::parse(text) } else { Url::parse(&format!("http://{text}")) };
        let is_proxy =
            |url: &Url| url.has_host() && matches!(url.scheme(), "http" | "https" | "socks5" | "socks5h");
        url.ok().filter(is_proxy).ok_or_else(|| {
            Invalid::new("proxy", text, "use host:port, or an http, https, socks5 or socks5h URL")
        })
    }

    /// A client with these settings but for `resolve`, and with no cache. It follows no redirects.
    pub fn client(&self) -> reqwest::Result<reqwest::Client> {
        self.client_for(None, &Names::default())
    }

    pub(crate) fn proxy_choice(&self) -> ProxyChoice {
        match &self.proxy {
            None if !self.ignore_proxy_variables => ProxyChoice::from_variables(),
            given => ProxyChoice::Fixed(given.as_ref().map(|url| UpstreamProxy::new(url.as_str()))),
        }
    }

    /// A client, for everything or for the one host and port that `resolve` names.
    pub(crate) fn client_for(
        &self,
        resolve: Option<&Resolve>,
        names: &Names,
    ) -> reqwest::Result<reqwest::Client> {
        crypto_provider();
        let mut builder = reqwest::Client::builder()
            .redirect(reqwest::redirect::Policy::none())
            .dns_resolver(names.clone())
            .connect_timeout(self.timeout)
            .read_timeout(self.timeout)
            .tls_danger_accept_invalid_certs(self.accept_invalid_certs)
            .http1_max_headers(MOST_HEADERS)
            .http2_max_header_list_size(LONGEST_HEAD as u32)
            .http1_title_case_headers()
            .http1_allow_obsolete_multiline_headers_in_responses(true)
            .http1_allow_spaces_after_header_name_in_responses(true)
            .http1_ignore_invalid_headers_in_responses(true);
        if let Some(total) = self.timeout_is_total.then_some(self.timeout).or(self.longest_request) {
            builder = builder.timeout(total);
        }
        if self.ignore_proxy_variables {
            builder = builder.no_proxy();
        }
        if let Some(proxy) = &self.proxy {
            builder = builder.proxy(reqwest::Proxy::all(proxy.clone())?);
        }
        if let Some(resolve) = resolve {
            builder = builder.resolve(&resolve.host, resolve.address);
        }
        builder.build()
    }
}

/// The program's TLS provider, which becomes ring unless it has chosen another.
pub fn crypto_provider() -> Arc<CryptoProvider> {
    #[allow(deprecated, reason = "ring lacks post-quantum key exchange, but needs no large C build")]
    let ring = rustls::crypto::ring::default_provider();
    let _ = ring.clone().install_default();
    CryptoProvider::get_default().cloned().unwrap_or_else(|| Arc::new(ring))
}

/// `host:port:ip`: connect to this address for that host and port.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Resolve {
    host: String,
    /// Where to connect.
    pub address: SocketAddr,
}

impl Resolve {
    /// Whether `url` has that host and port.
    pub fn applies_to(&self, url: &Url) -> bool {
        url.host_str() == Some(&self.host) && url.port_or_known_default() == Some(self.address.port())
    }
}

impl FromStr for Resolve {
    type Err = Invalid;

    fn from_str(text: &str) -> Result<Self, Invalid> {
        let parse = || {
            let (host, rest) = text.split_once(':')?;
            let (port, ip) = rest.split_once(':')?;
            let ip: IpAddr = ip.trim_matches(['[', ']']).parse().ok()?;
            Some(Self {
                host: url::Host::parse(host).ok()?.to_string(),
                address: SocketAddr::new(ip, port.parse().ok()?),
            })
        };
        parse().ok_or_else(|| {
            Invalid::new("address", text, "use host:port:ip, such as example.com:443:127.0.0.1")
        })
    }
}
