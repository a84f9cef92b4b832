//! The cache as a `reqwest-middleware` layer.
//!
//! ```no_run
//! use crawlcache::{Cache, Settings};
//! use crawlcache_client::middleware::{CacheInfo, CacheMiddleware};
//!
//! # async fn example() -> Result<(), Box<dyn std::error::Error>> {
//! let cache = Cache::open(&"tmp/http-client-cache".parse()?, Settings::default())?;
//! let client = CacheMiddleware::builder(cache).build(reqwest::Client::builder())?;
//! let response = client.get("https://example.com/").send().await?;
//! println!("{:?}", response.extensions().get::<CacheInfo>());
//! # Ok(())
//! # }
//! ```

mod hop;

use std::hash::{BuildHasher, RandomState};
use std::sync::Arc;
use std::time::Duration;

use crawlcache::{Cache, Control, Jar, Outcome, Reason, UpstreamProxy};
use http::{Extensions, HeaderMap, Method, header};
use reqwest::cookie::CookieStore;
use reqwest::{Request, Response};
use reqwest_middleware::{ClientWithMiddleware, Error, Middleware, Next};
use url::Url;

use crate::AsyncCache;
use crate::proxy_choice::ProxyChoice;
use crate::recording::Budget;

/// Where a response came from. Every response has one among its extensions.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct CacheInfo {
    /// The cache or the origin.
    pub outcome: Outcome,
    /// Why.
    pub reason: Reason,
    /// The time since the origin last sent or confirmed it.
    pub age: Duration,
}

/// Why there is no client, or no response.
#[derive(Debug, thiserror::Error)]
pub enum MiddlewareError {
    /// The client has a setting that would act where the cache cannot see it.
    #[error("set {0} on the cache's builder, not on reqwest's, where the cache cannot see it")]
    Hidden(&'static str),
    /// The client could not be made.
    #[error(transparent)]
    Client(#[from] reqwest::Error),
    /// There were more redirects in a row than this.
    #[error("more than {0} redirects in a row")]
    Redirects(usize),
}

/// The innermost layer of a client. reqwest adds default headers and cookies, and follows redirects,
/// beneath all layers; this one does those jobs instead, since the cache must see them.
pub struct CacheMiddleware {
    cache: AsyncCache,
    budget: Budget,
    headers: HeaderMap,
    cookies: Option<Arc<dyn CookieStore>>,
    jar: Jar,
    most_redirects: usize,
    proxies: ProxyChoice,
    identity: Option<String>,
    partition: Option<String>,
}

/// Makes a client with the cache in it.
pub struct Builder {
    cache: CacheMiddleware,
    outer: Vec<Arc<dyn Middleware>>,
    proxy: Option<Url>,
}

impl Builder {
    /// Headers for every request that lacks them, `User-Agent` included.
    #[must_use]
    pub fn default_headers(mut self, headers: HeaderMap) -> Self {
        self.cache.headers.extend(headers);
        self
    }

    /// Keeps cookies in this store, such as a [`reqwest::cookie::Jar`].
    #[must_use]
    pub fn cookie_provider(mut self, cookies: Arc<dyn CookieStore>) -> Self {
        self.cache.cookies = Some(cookies);
        self
    }

    /// Follows at most this many redirects, 10 by default; with 0 a redirect is the response.
    #[must_use]
    pub fn max_redirects(mut self, most: usize) -> Self {
        self.cache.most_redirects = most;
        self
    }

    /// Sends every request through this proxy, whose URL may hold a user and password.
    #[must_use]
    pub fn proxy(mut self, url: Url) -> Self {
        self.proxy = Some(url);
        self
    }

    /// Names this client's user, in place of the cache's `identity`.
    #[must_use]
    pub fn identity(mut self, name: impl Into<String>) -> Self {
        self.cache.identity = Some(name.into());
        self
    }

    /// Keeps this client's entries apart, in place of the cache's `partition` and of its proxies.
    #[must_use]
    pub fn partition(mut self, name: impl Into<String>) -> Self {
        self.cache.partition = Some(name.into());
        self
    }

    /// Adds a layer of your own, which sees each request before the cache does.
    #[must_use]
    pub fn with(mut self, layer: impl Middleware) -> Self {
        self.outer.push(Arc::new(layer));
        self
    }

    /// The client, with the proxies, timeouts and TLS settings of `client`.
    pub fn build(
        mut self,
        mut client: reqwest::ClientBuilder,
    ) -> Result<ClientWithMiddleware, MiddlewareError> {
        // A builder shows its settings in no other way.
        let settings = format!("{client:?}");
        if !settings.contains(r#"default_headers: {"accept": "*/*"}"#) {
            return Err(MiddlewareError::Hidden("default_headers (and the User-Agent)"));
        } else if settings.contains("cookie_store:") {
            return Err(MiddlewareError::Hidden("cookie_provider"));
        } else if settings.contains("redirect_policy:") {
            return Err(MiddlewareError::Hidden("max_redirects"));
        }
        crate::transport::crypto_provider();
        if let Some(url) = &self.proxy {
            client = client.no_proxy().proxy(reqwest::Proxy::all(url.clone())?);
        }
        let client = client.redirect(reqwest::redirect::Policy::none()).build()?;
        self.cache.proxies = match &self.proxy {
            Some(url) => ProxyChoice::Fixed(Some(UpstreamProxy::new(url.as_str()))),
            None if settings.contains("proxies: [") => ProxyChoice::Fixed(Some(self.unseen_proxy())),
            None if format!("{client:?}").contains("proxies: [") => ProxyChoice::from_variables(),
            None => ProxyChoice::Fixed(None),
        };
        self.outer.push(Arc::new(self.cache));
        Ok(ClientWithMiddleware::new(client, self.outer))
    }

    /// reqwest hides a proxy's credentials, which may pick its country. So it is like no other proxy.
    fn unseen_proxy(&self) -> UpstreamProxy {
        let settings = self.cache.cache.inner().settings();
        if self.cache.partition.is_none() && settings.key.partition.is_none() {
            (settings.on_warning)(
                "no other client or run gets this client's pages, because its proxy is hidden from the cache; \
                 set proxy or partition on the cache's builder",
            );
        }
        UpstreamProxy::new(&format!("hidden-{:x}.invalid", RandomState::new().hash_one(())))
    }
}

impl CacheMiddleware {
    /// Starts a client that asks `cache` first. A request's [`Control`] goes among its extensions.
    pub fn builder(cache: Cache) -> Builder {
        let (budget, headers) = (Budget::default(), HeaderMap::new());
        let cache = Self {
            cache: AsyncCache::new(cache),
            budget,
            headers,
            cookies: None,
            jar: Jar::own(),
            most_redirects: 10,
            proxies: ProxyChoice::Fixed(None),
            identity: None,
            partition: None,
        };
        Builder { cache, outer: Vec::new(), proxy: None }
    }
}

#[async_trait::async_trait]
impl Middleware for CacheMiddleware {
    async fn handle(
        &self,
        mut request: Request,
        extensions: &mut Extensions,
        next: Next<'_>,
    ) -> Result<Response, Error> {
        let mut headers = self.headers.clone();
        headers.extend(std::mem::take(request.headers_mut()));
        *request.headers_mut() = headers;
        let own = extensions.get::<Control>().cloned().unwrap_or_default();
        let control = Control {
            jar: self.jar,
            catches_up: true,
            identity: own.identity.or_else(|| self.identity.clone()),
            partition: own.partition.or_else(|| self.partition.clone()),
            ..own
        };
        for _ in 0..=self.most_redirects {
            let (url, is_streamed) =
                (request.url().clone(), request.body().is_some_and(|body| body.as_bytes().is_none()));
            let stream = if is_streamed { request.body_mut().take() } else { None };
            let Some(again) = request.try_clone() else { break };
            if is_streamed {
                *request.body_mut() = stream;
            }
            if let Some(cookies) = self.cookies.as_ref().and_then(|store| store.cookies(&url)) {
                request.headers_mut().entry(header::COOKIE).or_insert(cookies);
            }
            let response = self.hop(request, &control, extensions, next.clone()).await?;
            if let Some(store) = &self.cookies {
                store.set_cookies(&mut response.headers().get_all(header::SET_COOKIE).iter(), &url);
            }
            let head = crate::fetch::head_of(&response);
            let keeps_body =
                matches!(head.status, 307 | 308) || (head.status != 303 && again.method() != Method::POST);
            match head
                .redirect_target(&url)
                .filter(|_| self.most_redirects > 0 && !(keeps_body && is_streamed))
            {
                Some(target) => request = redirected(again, target, keeps_body),
                None => return Ok(response),
            }
            // The cache stores a reply once its body has been read.
            hop::drain(response).await;
        }
        Err(Error::middleware(MiddlewareError::Redirects(self.most_redirects)))
    }
}

/// The next request of a chain, by reqwest's own rules.
fn redirected(mut request: Request, target: Url, keeps_body: bool) -> Request {
    let mut from = std::mem::replace(request.url_mut(), target);
    let (leaves_origin, is_downgrade) = (
        from.origin() != request.url().origin(),
        from.scheme() == "https" && request.url().scheme() == "http",
    );
    if !keeps_body {
        *request.body_mut() = None;
        if request.method() != Method::HEAD {
            *request.method_mut() = Method::GET;
        }
    }
    let headers = request.headers_mut();
    let of_body =
        [header::CONTENT_TYPE, header::CONTENT_LENGTH, header::CONTENT_ENCODING, header::TRANSFER_ENCODING];
    let of_origin = [header::AUTHORIZATION, header::COOKIE, header::PROXY_AUTHORIZATION, header::HOST];
    for name in of_body.iter().filter(|_| !keeps_body).chain(of_origin.iter().filter(|_| leaves_origin)) {
        headers.remove(name);
    }
    from.set_fragment(None);
    match from.as_str().parse().ok().filter(|_| !is_downgrade) {
        Some(referer) => headers.insert(header::REFERER, referer),
        None => headers.remove(header::REFERER),
    };
    request
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn a_client_gets_only_the_pages_of_its_own_proxy() {
        use std::io::{BufRead, BufReader, Write};

        let listener = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
        let address = listener.local_addr().unwrap();
        std::thread::spawn(move || {
            for mut stream in listener.incoming().flatten() {
                BufReader::new(&stream).lines().map_while(Result::ok).find(String::is_empty);
                stream.write_all(b"HTTP/1.1 204 No Content\r\nConnection: close\r\n\r\n").unwrap();
            }
        });
        let cache = Cache::open(&crawlcache::Location::Memory, Default::default()).unwrap();
        let url = |user: &str| format!("http://{user}:pw@{address}").parse::<Url>().unwrap();
        let ours = || CacheMiddleware::builder(cache.clone());
        let shown = |user| ours().proxy(url(user)).build(reqwest::Client::builder());
        let hidden = |builder: Builder| {
            builder.build(reqwest::Client::builder().proxy(reqwest::Proxy::all(url("de")).unwrap()))
        };
        for (client, expected) in [
            (shown("de-session-1"), Outcome::Miss),
            (shown("us-session-1"), Outcome::Miss),
            (shown("de-session-2"), Outcome::Hit),
            (hidden(ours()), Outcome::Miss),
            (hidden(ours()), Outcome::Miss),
            (hidden(ours().partition("de")), Outcome::Miss),
            (hidden(ours().partition("de")), Outcome::Hit),
        ] {
            let response = client.unwrap().get(format!("http://{address}/")).send().await.unwrap();
            assert_eq!(response.extensions().get::<CacheInfo>().unwrap().outcome, expected);
        }
    }

    #[test]
    fn settings_that_the_cache_cannot_see_are_refused() {
        let cache = Cache::open(&crawlcache::Location::Memory, Default::default()).unwrap();
        let build =
            |client| CacheMiddleware::builder(cache.clone()).build(client).map_err(|error| error.to_string());
        let plain = reqwest::Client::builder;
        let secret = HeaderMap::from_iter([(header::AUTHORIZATION, "Bearer x".parse().unwrap())]);
        assert!(build(plain().timeout(Duration::from_secs(1))).is_ok());
        assert!(build(plain().default_headers(secret)).unwrap_err().contains("default_headers"));
        assert!(build(plain().cookie_store(true)).unwrap_err().contains("cookie_provider"));
        assert!(
            build(plain().redirect(reqwest::redirect::Policy::none())).unwrap_err().contains("max_redirects")
        );
    }
}
