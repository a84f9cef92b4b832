//! One request through the cache.

use std::borrow::Cow;
use std::sync::OnceLock;
use std::time::Duration;

use bytes::Bytes;
use crawlcache::{
    Body, Cache, Digest, Head, Headers, Hit, Key, Lookup, Notes, OfflineMiss, Outcome, Reason, Refusal,
    Reply, Request,
};
use crawlcache_core::coding::{self, CodingError};
use crawlcache_core::soft_error::soft_error;
use crawlcache_core::{Mode, challenge_vendor, units};

use crate::catch_up;
use crate::names::{self, Names};
use crate::proxy_choice::ProxyChoice;
use crate::{AsyncCache, Oversize, Transport, read_up_to};

/// A whole reply, from the cache or from the origin.
#[derive(Debug, Clone)]
pub struct Fetched {
    /// Where it is stored, or would be.
    pub key: Key,
    /// Status and headers, which describe the decoded body.
    pub head: Head,
    /// The decoded body. It is empty in a hit that was asked for without one.
    pub body: Bytes,
    /// The length of the decoded body.
    pub size: u64,
    /// Its digest.
    pub digest: Digest,
    /// What is kept with the entry.
    pub notes: Notes,
    /// Where it came from.
    pub outcome: Outcome,
    /// Why.
    pub reason: Reason,
    /// The time since the origin last sent or confirmed it.
    pub age: Duration,
    /// How long the download took, now or when it was stored.
    pub elapsed: Duration,
    /// Why a reply from the origin was not stored.
    pub refusal: Option<Refusal>,
    /// The server error that a stale reply stands in for.
    pub masked: Option<Head>,
}

impl From<Box<Hit>> for Fetched {
    fn from(hit: Box<Hit>) -> Self {
        let Hit { entry, outcome, reason, age } = *hit;
        let record = entry.record;
        Self {
            key: record.key,
            head: record.head,
            body: entry.body,
            size: record.body_size,
            digest: record.body_digest,
            notes: record.notes,
            outcome,
            reason,
            age,
            elapsed: record.elapsed,
            refusal: None,
            masked: None,
        }
    }
}

impl Fetched {
    /// What makes this reply something other than the site's answer for its URL, if anything does.
    /// A 404 is an answer; a ban, a challenge and a server error are not.
    pub fn failure(&self) -> Option<String> {
        let status = self.head.status;
        if !matches!(self.outcome, Outcome::Miss | Outcome::Bypass) {
            None
        } else if let Some(vendor) = challenge_vendor(&self.head, &self.body) {
            Some(format!("status {status} with a bot challenge (vendor: {vendor})"))
        } else {
            match self.refusal {
                Some(Refusal::EmptyPage) => Some("an empty page".into()),
                Some(Refusal::ErrorPage) => {
                    soft_error(&self.head, &self.body).map(|sign| format!("status 200 with {sign}"))
                }
                Some(Refusal::Repeated) => Some("the same short message as for other URLs".into()),
                Some(Refusal::Shrunk) => {
                    Some("a far smaller page than before, until another run confirms it".into())
                }
                _ => (status >= 400 && !matches!(status, 404 | 410)).then(|| format!("status {status}")),
            }
        }
    }
}

/// Why there is no reply.
#[derive(Debug, thiserror::Error)]
pub enum FetchError {
    /// The cache is offline and lacks it.
    #[error(transparent)]
    Offline(#[from] OfflineMiss),
    /// No connection could be made.
    #[error("cannot connect: {0}")]
    Connect(String),
    /// The origin took too long.
    #[error("timed out after {}", units::show_duration(*.0))]
    Timeout(Duration),
    /// The request could not be sent, or the reply broke off or was malformed.
    #[error("{0}")]
    Broken(String),
    /// The body is over the limit, which is the second field.
    #[error("the body is larger than {}", units::show_size(*.1))]
    TooLarge(Box<Oversize>, u64),
}

/// An HTTP client behind a cache.
pub struct Fetcher {
    cache: AsyncCache,
    transport: Transport,
    proxies: ProxyChoice,
    names: Names,
    /// One for each overridden address, then the usual one. Making one reads the system's
    /// certificates, which a run that only hits never needs.
    clients: Vec<OnceLock<Result<reqwest::Client, String>>>,
}

impl Fetcher {
    /// A client that asks `cache` first.
    pub fn new(cache: Cache, transport: Transport) -> Self {
        let clients = (0..=transport.resolve.len()).map(|_| OnceLock::new()).collect();
        let proxies = transport.proxy_choice();
        Self { cache: AsyncCache::new(cache), transport, proxies, names: Names::default(), clients }
    }

    /// Its cache.
    pub fn cache(&self) -> &Cache {
        self.cache.inner()
    }

    /// The request as this client looks it up: with the proxy that it leaves through.
    pub fn routed(&self, mut request: Request) -> Request {
        request.control.proxy = self.proxies.for_url(&request.url);
        request
    }

    fn as_routed<'a>(&self, request: &'a Request) -> Cow<'a, Request> {
        let is_routed = request.control.proxy == self.proxies.for_url(&request.url);
        if is_routed { Cow::Borrowed(request) } else { Cow::Owned(self.routed(request.clone())) }
    }

    /// Does something with the cache about `request`: on another thread if the store is remote, so
    /// that the runtime goes on meanwhile, and otherwise at once.
    pub async fn with_cache<T: Send + 'static>(
        &self,
        request: &Request,
        work: impl FnOnce(&Cache, &Request) -> T + Send + 'static,
    ) -> T {
        self.cache.with(&self.as_routed(request), work).await
    }

    /// Whether a URL leads to this machine or a private network. Offline no name is looked up, nor behind
    /// a proxy, where that would tell others what is being fetched.
    pub async fn is_local(&self, url: &url::Url) -> bool {
        let Transport { resolve, proxy, .. } = &self.transport;
        let looks_up = proxy.is_none() && self.cache().settings().policy.mode != Mode::Offline;
        match (resolve.iter().find(|each| each.applies_to(url)), url.domain()) {
            _ if names::says_local(url) => true,
            (Some(given), _) => names::is_local_address(given.address.ip()),
            (None, Some(name)) if looks_up => self.names.is_local(name).await,
            _ => false,
        }
    }

    /// Answers one request; a redirect is an answer.
    pub async fn fetch(&self, request: &Request) -> Result<Fetched, FetchError> {
        self.fetch_noting(request, |_, _| Notes::default()).await
    }

    /// Like [`Self::fetch`]. What `notes` makes of a downloaded reply is stored with it.
    pub async fn fetch_noting(
        &self,
        request: &Request,
        notes: impl FnOnce(&Head, &[u8]) -> Notes,
    ) -> Result<Fetched, FetchError> {
        let mut fetch = match self.cache.lookup(&self.as_routed(request)).await {
            Lookup::Hit(hit) => return Ok(hit.into()),
            Lookup::Offline(miss) => return Err(miss.into()),
            Lookup::Fetch(fetch) => fetch,
        };
        match catch_up(&mut fetch, |earlier| self.download(earlier)).await {
            Ok(None) => {}
            Ok(Some(failure)) => return Ok(failure.into()),
            Err(error) => return fetch.failed().map(Fetched::from).ok_or(error),
        }
        let (url, body) = (fetch.url().unwrap_or(&request.url), fetch.body().or(request.body.as_ref()));
        let headers = request.headers.amended(&fetch.amendments());
        let (mut head, response) = match self.send(&request.method, url, &headers, body).await {
            Ok(answer) => answer,
            Err(error) => return fetch.failed().map(Fetched::from).ok_or(error),
        };
        if let Some(hit) = fetch.answered(&head) {
            return Ok(Fetched { masked: (hit.outcome == Outcome::Stale).then_some(head), ..hit.into() });
        }
        let (body, wire_size) = match self.read_body(&head, response, || fetch.progressed()).await {
            Ok(whole) => whole,
            // A refusal such as a 403 always reaches the caller, whatever became of its body.
            Err(error) if matches!(error, FetchError::TooLarge(..)) || !fetch.wants(&head, 0) => {
                return Err(error);
            }
            Err(error) => return fetch.failed().map(Fetched::from).ok_or(error),
        };
        if request.method != "HEAD" {
            head.describe_decoded(body.len());
        }
        let (outcome, reason, elapsed) = (fetch.outcome(), fetch.reason(), fetch.elapsed());
        let (key, notes) = (fetch.address().key, notes(&head, &body));
        let decoded = Body::Decoded { bytes: body.clone(), wire_size };
        let owed = fetch.owed_cookies();
        let verdict = fetch.store(Reply { head: head.clone(), body: decoded, elapsed, notes: notes.clone() });
        let digest = verdict.entry().map_or_else(|_| Digest::of(&body), |entry| entry.record.body_digest);
        owed.iter().for_each(|line| head.headers.push("Set-Cookie", line));
        let (size, refusal) = (body.len() as u64, verdict.get().err());
        Ok(Fetched {
            key,
            head,
            body,
            size,
            digest,
            notes,
            outcome,
            reason,
            age: Duration::ZERO,
            elapsed,
            refusal,
            masked: None,
        })
    }

    /// The whole reply to a request, with no part for the cache.
    async fn download(&self, request: Request) -> Result<Reply, FetchError> {
        let Request { method, url, headers, body, .. } = &request;
        let (head, response) = self.send(method, url, headers, body.as_ref()).await?;
        let (bytes, wire_size) = self.read_body(&head, response, || {}).await?;
        Ok(Reply { body: Body::Decoded { bytes, wire_size }, ..Reply::new(head, "") })
    }

    async fn send(
        &self,
        method: &str,
        url: &url::Url,
        headers: &Headers,
        body: Option<&Bytes>,
    ) -> Result<(Head, reqwest::Response), FetchError> {
        let resolve = &self.transport.resolve;
        let index = resolve.iter().position(|each| each.applies_to(url)).unwrap_or(resolve.len());
        let client = self.clients[index].get_or_init(|| {
            self.transport.client_for(resolve.get(index), &self.names).map_err(|error| root_cause(&error))
        });
        let client = client.as_ref().map_err(|why| FetchError::Connect(why.clone()))?;
        let method = method.parse().map_err(|_| FetchError::Broken(format!("invalid method {method}")))?;
        let mut builder = client.request(method, url.clone());
        for (name, value) in headers.iter() {
            builder = builder.header(name, value);
        }
        if let Some(body) = body.cloned().filter(|body| !body.is_empty()) {
            builder = builder.body(body);
        }
        let response = builder.send().await.map_err(|error| self.describe(&error))?;
        Ok((head_of(&response), response))
    }

    /// The decoded body, and the bytes that it took to send.
    async fn read_body(
        &self,
        head: &Head,
        mut response: reqwest::Response,
        on_progress: impl Fn(),
    ) -> Result<(Bytes, u64), FetchError> {
        let limit = self.cache().settings().policy.max_body;
        let read = read_up_to(&mut response, limit, on_progress).await;
        let (wire, is_whole) = read.map_err(|error| self.describe(&error))?;
        let wire = Bytes::from(wire);
        match is_whole.then(|| coding::decode(&head.headers, wire.clone(), limit)) {
            Some(Ok(body)) => Ok((body, wire.len() as u64)),
            Some(Err(error @ CodingError::Undecodable(_))) => Err(FetchError::Broken(error.to_string())),
            Some(Err(CodingError::TooLarge(_))) | None => Err(FetchError::TooLarge(
                Box::new(Oversize { head: head.clone(), received: wire, rest: response }),
                limit,
            )),
        }
    }

    fn describe(&self, error: &reqwest::Error) -> FetchError {
        match error {
            _ if error.is_timeout() => FetchError::Timeout(self.transport.timeout),
            _ if error.is_connect() => FetchError::Connect(root_cause(error)),
            _ => FetchError::Broken(root_cause(error)),
        }
    }
}

/// The innermost error, which says what happened; the outermost would show the URL's secrets.
pub fn root_cause(error: &reqwest::Error) -> String {
    let chain = std::iter::successors(std::error::Error::source(error), |error| error.source());
    chain.last().map_or_else(|| "the request failed".into(), ToString::to_string)
}

pub(crate) fn head_of(response: &reqwest::Response) -> Head {
    let status = response.status();
    let phrase =
        response.extensions().get::<hyper::ext::ReasonPhrase>().map(|phrase| Bytes::from(phrase.clone()));
    Head {
        status: status.as_u16(),
        reason: Some(phrase.unwrap_or_else(|| status.canonical_reason().unwrap_or_default().into())),
        version: format!("{:?}", response.version()).replace("HTTP/2.0", "HTTP/2"),
        headers: response.headers().iter().collect(),
    }
}
