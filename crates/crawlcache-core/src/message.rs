//! Requests and replies as every adapter hands them over.

use std::time::{Duration, SystemTime};

use bytes::Bytes;
use serde::{Deserialize, Serialize};
use url::Url;

use crate::headers::date;
use crate::{Headers, Invalid, Jar, MediaType, Notes, Ttl, UpstreamProxy};

/// Parses an absolute HTTP or HTTPS URL.
pub fn parse_url(text: &str) -> Result<Url, Invalid> {
    match Url::parse(text.trim()) {
        Ok(url) if matches!(url.scheme(), "http" | "https") => Ok(url),
        Ok(_) | Err(url::ParseError::RelativeUrlWithoutBase) => {
            Err(Invalid::new("URL", text, "it must start with http:// or https://"))
        }
        Err(error) => Err(Invalid::new("URL", text, error)),
    }
}

/// One request, as the origin would get it.
#[derive(Debug, Clone)]
pub struct Request {
    /// In upper case.
    pub method: String,
    /// As the caller wrote it.
    pub url: Url,
    /// All of them, cookies and credentials included.
    pub headers: Headers,
    /// The client's own `Accept`, `Accept-Language` and `Origin`. A header that equals its default
    /// counts as absent, which lets different libraries share entries.
    pub defaults: Headers,
    /// `None` for a stream that cannot be read ahead; such a request is never cached.
    pub body: Option<Bytes>,
    /// What the caller wants of the cache for this request alone.
    pub control: Control,
}

impl Request {
    /// A request without headers or body.
    pub fn new(method: &str, url: Url) -> Self {
        Self {
            method: method.to_ascii_uppercase(),
            url,
            headers: Headers::default(),
            defaults: Headers::default(),
            body: Some(Bytes::new()),
            control: Control::default(),
        }
    }

    /// A plain GET.
    pub fn get(url: &str) -> Result<Self, Invalid> {
        Ok(Self::new("GET", parse_url(url)?))
    }

    /// Adds a header line.
    #[must_use]
    pub fn header(mut self, name: &str, value: impl AsRef<[u8]>) -> Self {
        self.headers.push(name, value);
        self
    }

    /// The same caller's request for the same URL, by a method that has no body.
    #[must_use]
    pub fn without_body(&self, method: &str) -> Self {
        let mut request = Self { method: method.into(), body: Some(Bytes::new()), ..self.clone() };
        request
            .headers
            .retain(|name, _| !crate::headers::is_among(name, &["content-type", "content-length"]));
        request
    }

    /// Whether its method only asks (RFC 9110 §9.2.1).
    pub fn is_safe(&self) -> bool {
        matches!(self.method.as_str(), "GET" | "HEAD" | "OPTIONS")
    }

    /// Whether its method changes what is at its URL. A POST may only ask a question.
    pub fn edits_its_url(&self) -> bool {
        matches!(self.method.as_str(), "PUT" | "PATCH" | "DELETE")
    }

    /// Whether the caller validates a copy of its own.
    pub fn is_conditional(&self) -> bool {
        self.headers.get("if-none-match").or_else(|| self.headers.get("if-modified-since")).is_some()
    }
}

/// Settings for one request, which override the cache's.
#[derive(Debug, Clone, Default)]
pub struct Control {
    /// Neither read nor write the cache.
    pub bypass: bool,
    /// Ask the origin whether the stored copy is still right, however fresh it is.
    pub refresh: bool,
    /// The caller did not like the last reply: fetch anew, and never fall back on the stored copy.
    pub retry: bool,
    /// How old a stored copy may be.
    pub ttl: Option<Ttl>,
    /// Names the user, for state that the request does not show.
    pub identity: Option<String>,
    /// Keeps entries apart. It stands for a whole pool of proxies, so with it `proxy` does not count.
    pub partition: Option<String>,
    /// What the adapter adds to the partition, such as a spider's name. It stands for no proxy.
    pub subpartition: Option<String>,
    /// The proxy that the request leaves through.
    pub proxy: Option<UpstreamProxy>,
    /// The adapter can revalidate after it has answered, which `stale-while-revalidate` needs.
    pub revalidates_later: bool,
    /// Whose cookies the request carries.
    pub jar: Jar,
    /// Names code that runs after the cache and may change the request, such as an inner transport. An adapter
    /// that sets this reports what was really sent. Spaces divide its layers.
    pub sender: Option<String>,
    /// The adapter carries out catch-ups. Without that, a hit that would call for one is a miss.
    pub catches_up: bool,
    /// Its order and time among its client's requests mean nothing, as in a crawl or an import. So it is no step
    /// that could be relied on, and no poll.
    pub is_unordered: bool,
    /// The caller's own digest of the request, which stands for all of the key but the identity.
    pub fingerprint: Option<Bytes>,
    /// When the job began that this request is part of. What it fetches counts as being that old, and expires
    /// a little early, so that a job which runs once per TTL never gets the pages of its last run.
    pub job_started: Option<SystemTime>,
    /// The time by which freshness is judged, in place of the cache's clock.
    pub now: Option<SystemTime>,
}

/// A reply without its body.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Head {
    /// The status code.
    pub status: u16,
    /// The reason phrase; `None` where a client library does not pass it on.
    #[serde(with = "stored_reason")]
    pub reason: Option<Bytes>,
    /// Such as `HTTP/1.1`.
    pub version: String,
    /// The header lines.
    pub headers: Headers,
}

/// Format 1 writes a missing reason phrase as a line break, which no origin can send.
mod stored_reason {
    use bytes::Bytes;
    use serde::{Deserialize, Deserializer, Serializer};

    pub(super) fn serialize<S: Serializer>(reason: &Option<Bytes>, out: S) -> Result<S::Ok, S::Error> {
        out.serialize_bytes(reason.as_deref().unwrap_or(b"\n"))
    }

    pub(super) fn deserialize<'de, D: Deserializer<'de>>(input: D) -> Result<Option<Bytes>, D::Error> {
        Ok(Some(Bytes::deserialize(input)?).filter(|reason| reason != "\n"))
    }
}

impl Head {
    /// An HTTP/1.1 head without a reason phrase.
    pub fn new(status: u16, headers: Headers) -> Self {
        Self { status, reason: None, version: "HTTP/1.1".into(), headers }
    }

    /// The reason phrase, or the usual one if the adapter that stored it did not know it.
    pub fn reason_phrase(&self) -> &[u8] {
        let usual = || http::StatusCode::from_u16(self.status).ok()?.canonical_reason();
        self.reason.as_deref().unwrap_or_else(|| usual().unwrap_or_default().as_bytes())
    }

    /// The `Content-Type`.
    pub fn media_type(&self) -> MediaType<'_> {
        MediaType::of(&self.headers)
    }

    /// Whether clients follow this reply.
    pub fn is_redirect(&self) -> bool {
        matches!(self.status, 301 | 302 | 303 | 307 | 308) && self.headers.get("location").is_some()
    }

    /// Whether it is a redirect that says nothing of the next request.
    pub fn is_temporary_redirect(&self) -> bool {
        self.is_redirect() && !matches!(self.status, 301 | 308)
    }

    /// Whether the site did not accept who was asking, or their token.
    pub fn refuses_caller(&self) -> bool {
        matches!(self.status, 401 | 403 | 419)
    }

    /// Where a redirect from `from` leads.
    pub fn redirect_target(&self, from: &Url) -> Option<Url> {
        let location = self.headers.get("location").filter(|_| self.is_redirect())?;
        from.join(&percent_encoding::percent_encode(location, percent_encoding::CONTROLS).to_string()).ok()
    }

    /// Whether the copy that a conditional request names is this one (RFC 9110 §13.2.2).
    pub fn is_copy_of(&self, request: &Request) -> bool {
        let weak = |tag: &[u8]| tag.trim_prefix(b"W/").to_vec();
        if self.status != 200 || !request.is_conditional() {
            false
        } else if request.headers.get("if-none-match").is_some() {
            let own = self.headers.get("etag").map(weak);
            request.headers.list("if-none-match").any(|tag| tag == b"*" || Some(weak(tag)) == own)
        } else {
            let dates = date(&self.headers, "last-modified").zip(date(&request.headers, "if-modified-since"));
            dates.is_some_and(|(modified, since)| modified <= since)
        }
    }

    /// Makes the length and encoding headers describe a decoded body of `size` bytes.
    pub fn describe_decoded(&mut self, size: usize) {
        self.headers.remove("content-encoding");
        self.headers.remove("transfer-encoding");
        if self.headers.get("content-length").is_some() {
            self.headers.set("content-length", size.to_string());
        }
    }

    /// Takes the headers of a 304, except those that describe the body (RFC 9111 §3.2).
    pub fn confirm(&mut self, not_modified: &Head) {
        const OF_THE_BODY: [&str; 5] =
            ["content-length", "content-encoding", "content-type", "content-range", "transfer-encoding"];
        let mut newer = not_modified.headers.clone();
        newer.retain(|name, _| !crate::headers::is_among(name, &OF_THE_BODY));
        // An age or a date of the earlier reply would make this one look old.
        self.headers
            .retain(|name, _| !crate::headers::is_among(name, &["age", "date"]) || newer.get(name).is_some());
        self.headers.overlay(&newer);
    }
}

/// A whole body, before or after content decoding.
#[derive(Debug, Clone)]
pub enum Body {
    /// As sent, in the reply's `Content-Encoding`.
    Wire(Bytes),
    /// Decoded by the client, whatever the headers say.
    Decoded {
        /// The content.
        bytes: Bytes,
        /// How many bytes were downloaded.
        wire_size: u64,
    },
}

/// A whole reply from the origin.
#[derive(Debug, Clone)]
pub struct Reply {
    /// Status and headers.
    pub head: Head,
    /// The body.
    pub body: Body,
    /// How long the origin took, which is what each hit saves.
    pub elapsed: Duration,
    /// What the adapter wants kept with the entry.
    pub notes: Notes,
}

impl Reply {
    /// A reply whose body is as it was sent.
    pub fn new(head: Head, wire: impl Into<Bytes>) -> Self {
        Self { head, body: Body::Wire(wire.into()), elapsed: Duration::ZERO, notes: Notes::default() }
    }

    /// The bytes held in memory.
    pub fn held_size(&self) -> usize {
        let (Body::Wire(bytes) | Body::Decoded { bytes, .. }) = &self.body;
        bytes.len()
    }

    /// The bytes that were downloaded.
    pub fn wire_size(&self) -> u64 {
        match &self.body {
            Body::Wire(bytes) => bytes.len() as u64,
            Body::Decoded { wire_size, .. } => *wire_size,
        }
    }
}
