//! Which proxy a client takes for a URL, which the key has to hold.

use std::env;

use crawlcache::UpstreamProxy;
use hyper_util::client::proxy::matcher::Matcher;
use url::{Position, Url};

/// The proxy that a reqwest client takes for each URL.
pub(crate) enum ProxyChoice {
    Fixed(Option<UpstreamProxy>),
    /// By the environment's variables, which reqwest reads with the same matcher.
    Variables(Box<Matcher>),
}

impl ProxyChoice {
    pub(crate) fn from_variables() -> Self {
        let is_set = env::vars_os().any(|(name, _)| {
            ["http_proxy", "https_proxy", "all_proxy"].iter().any(|it| name.eq_ignore_ascii_case(it))
        });
        if is_set { Self::Variables(Box::new(Matcher::from_env())) } else { Self::Fixed(None) }
    }

    pub(crate) fn for_url(&self, url: &Url) -> Option<UpstreamProxy> {
        let chosen = match self {
            Self::Fixed(proxy) => return proxy.clone(),
            Self::Variables(matcher) => matcher.intercept(&origin(url)?)?,
        };
        let user = chosen.raw_auth().map_or_default(|(user, password)| format!("{user}:{password}@"));
        let header = chosen.basic_auth().map(|value| ("proxy-authorization", value));
        let proxy = UpstreamProxy::new(&format!("{user}{}", chosen.uri().authority()?));
        Some(proxy.with_headers(&header.into_iter().collect()))
    }
}

/// The proxy that libcurl takes for `url`, given its `CURLOPT_PROXY` and `CURLOPT_NOPROXY`. It has its own
/// order of variables, and ignores `HTTP_PROXY` in upper case (libcurl-env(3)).
pub fn curl_proxy(url: &Url, proxy: Option<String>, exempt: Option<String>) -> Option<String> {
    let first =
        |names: &[&str]| names.iter().find_map(|name| env::var(name).ok().filter(|it| !it.is_empty()));
    let proxy = proxy.or_else(|| match url.scheme() {
        "https" => first(&["https_proxy", "HTTPS_PROXY", "all_proxy", "ALL_PROXY"]),
        _ => first(&["http_proxy", "all_proxy", "ALL_PROXY"]),
    });
    let proxy = proxy.filter(|proxy| !proxy.is_empty())?;
    let exempt = exempt.or_else(|| first(&["no_proxy", "NO_PROXY"])).unwrap_or_default();
    let matcher = Matcher::builder().all("http://proxy").no(exempt.clone()).build_lossy();
    (exempt != "*" && matcher.intercept(&origin(url)?).is_some()).then_some(proxy)
}

fn origin(url: &Url) -> Option<hyper::Uri> {
    format!("{}://{}", url.scheme(), &url[Position::BeforeHost..Position::AfterPort]).parse().ok()
}
