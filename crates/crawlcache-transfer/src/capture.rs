//! One exchange, as a reader found it.

use std::time::SystemTime;

use bytes::Bytes;
use crawlcache_core::{Body, Head, Headers, Reply, Request};
use url::Url;

use crate::provenance::Provenance;
use crate::report::{Fault, Skip, damaged};

/// As in the proxy.
const LONGEST_URL: usize = 128 << 10;

/// How much a source shows of who was asking.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Evidence {
    /// The request's headers, and every exchange before it.
    Whole,
    /// The request's headers, but a login may be missing.
    WithGaps,
    /// Nothing.
    None,
}

/// Where Scrapy's storage classes will look for a reply.
#[derive(Debug, Clone, Default)]
pub(crate) enum Scope {
    /// It is not from Scrapy.
    #[default]
    Foreign,
    /// Among the entries that all share.
    Shared,
    /// Among those of the spider of this name.
    Spider(String),
}

pub(crate) struct Capture {
    pub(crate) request: Request,
    pub(crate) reply: Reply,
    pub(crate) fetched_at: SystemTime,
    pub(crate) evidence: Evidence,
    pub(crate) scope: Scope,
    /// Present if we exported it.
    pub(crate) provenance: Option<Provenance>,
}

impl Capture {
    /// An exchange of whose request only the method and URL are known.
    pub(crate) fn new(method: &str, url: &str, reply: Reply, fetched_at: SystemTime) -> Result<Self, Fault> {
        let url = Url::parse(url).map_err(|error| damaged(format!("its URL is invalid ({error})")))?;
        if !matches!(url.scheme(), "http" | "https") {
            return Err(Skip::NotHttp.because(format!("its scheme is {}", url.scheme())));
        } else if url.as_str().len() > LONGEST_URL {
            return Err(damaged("its URL is over 128 KiB"));
        } else if !super::wire::is_token(method.as_bytes()) {
            return Err(damaged("its method is invalid"));
        }
        let (request, evidence) = (Request::new(method, url), Evidence::None);
        Ok(Self { request, reply, fetched_at, evidence, scope: Scope::Foreign, provenance: None })
    }

    /// Adds the headers that a browser or an archiving crawler sent. Its usual `Accept` and English
    /// `Accept-Language` count as a library's defaults do.
    pub(crate) fn show_request(&mut self, mut headers: Headers) {
        const USUAL_TYPES: [&str; 4] = ["text/html", "application/xhtml", "text/css", "image/"];
        headers.remove("dnt");
        let accept = headers.text("accept").filter(|accept| {
            accept.contains("*/*") && USUAL_TYPES.iter().any(|usual| accept.starts_with(usual))
        });
        let language = headers.text("accept-language").filter(|languages| {
            let first = languages.split([',', ';']).next().unwrap_or_default();
            ["en", "en-us"].iter().any(|usual| first.eq_ignore_ascii_case(usual))
        });
        let defaults = [("accept", accept), ("accept-language", language)];
        self.request.defaults =
            defaults.into_iter().filter_map(|(name, value)| Some((name, value?))).collect();
        self.request.headers = headers;
        self.evidence = Evidence::Whole;
    }
}

/// A reply whose body the source holds decoded, whatever its headers say.
pub(crate) fn decoded_reply(head: Head, bytes: Bytes) -> Reply {
    Reply { body: Body::Decoded { wire_size: bytes.len() as u64, bytes }, ..Reply::new(head, "") }
}

/// The length that the headers promise of the decoded body, if they do.
pub(crate) fn promised_length(method: &str, head: &Head) -> Option<usize> {
    let has = |name| head.headers.get(name).is_some();
    let says_nothing = method.eq_ignore_ascii_case("HEAD")
        || matches!(head.status, 204 | 304)
        || has("content-encoding")
        || has("transfer-encoding");
    head.headers.text("content-length").filter(|_| !says_nothing)?.parse().ok()
}
