//! Which request headers count, and as what.

use std::borrow::Cow;

use url::Url;

use super::Keyer;
use super::negotiation::rank_weights;
use super::parts::Parts;
use crate::headers::is_among;
use crate::key_rules::matches_any;
use crate::standard::Standard;
use crate::{Digest, Head, MediaType, Request, coding, secrets};

/// About the connection or the transfer, so never about the content.
const TRANSPORT_HEADERS: &[&str] = &[
    "accept-encoding",
    "cache-control",
    "connection",
    "content-length",
    "expect",
    "if-match",
    "if-modified-since",
    "if-none-match",
    "if-range",
    "if-unmodified-since",
    "keep-alive",
    "pragma",
    "priority",
    "proxy-authorization",
    "proxy-connection",
    "te",
    "trailer",
    "transfer-encoding",
    "upgrade",
];

/// These differ from request to request, and count only when a reply's `Vary` names them.
const INCIDENTAL_HEADERS: &[&str] = &[
    "b3",
    "baggage",
    "dnt",
    "newrelic",
    "referer",
    "request-id",
    "sentry-trace",
    "traceparent",
    "tracestate",
    "uber-trace-id",
    "upgrade-insecure-requests",
    "x-amzn-trace-id",
    "x-cloud-trace-context",
    "x-correlation-id",
    "x-request-id",
];
const INCIDENTAL_PREFIXES: &[&str] = &["sec-", "x-b3-", "x-datadog-"];

/// Whether a request header is known to hold no secret. Any other is stored as a digest only.
pub fn is_public_header(name: &[u8]) -> bool {
    const PUBLIC: &[&str] = &[
        "accept",
        "accept-charset",
        "accept-encoding",
        "accept-language",
        "cache-control",
        "content-type",
        "dnt",
        "origin",
        "pragma",
        "user-agent",
        "x-requested-with",
    ];
    is_among(name, PUBLIC)
}

impl Keyer {
    /// What `request` says in the headers that `reply` varies on and the key leaves out. A stored
    /// reply fits only requests for which this is the same.
    pub fn variance(&self, request: &Request, reply: &Head) -> Option<Digest> {
        let value = |name: &str| match self.standard {
            // Bodies are stored decoded, and so suit any `Accept-Encoding`.
            Some(_) if name == "accept-encoding" && !coding::is_foreign(&reply.headers) => None,
            Some(_) => Standard::varied_value(request, reply, name),
            None => {
                let mut values = request.headers.all(name).filter(|value| value != b"*/*").peekable();
                let counts = is_incidental(name)
                    || name == "accept"
                    || name == "accept-language"
                    || request.defaults.get(name).is_some();
                (counts && values.peek().is_some())
                    .then(|| Digest::of_fields(values.map(|value| settled(name, value))))
            }
        };
        let names = reply.headers.list("vary").chain((reply.status == 206).then_some(&b"range"[..]));
        let mut varied: Vec<[Digest; 2]> = (names
            .map(|name| String::from_utf8_lossy(name).to_ascii_lowercase()))
        .filter(|name| !matches_any(&self.rules.ignore_headers, name))
        .filter_map(|name| Some([Digest::of(name.as_bytes()), value(&name)?]))
        .collect();
        varied.sort_unstable();
        (!varied.is_empty()).then(|| Digest::of_fields(varied.as_flattened()))
    }

    pub(super) fn add_header(&self, request: &Request, name: &str, value: &[u8], parts: &mut Parts) {
        let value = value.trim_ascii();
        let is_absent = match name {
            "cookie" => true,
            "host" => names_own_host(&request.url, value),
            "accept" if value == b"*/*" => true,
            "accept" | "accept-language" | "origin" => request.defaults.get(name) == Some(value),
            _ => TRANSPORT_HEADERS.contains(&name) || is_incidental(name),
        };
        if is_absent || matches_any(&self.rules.ignore_headers, name) {
            return;
        }
        let value = &*settled(name, value);
        let part = format!("header {name}");
        if name == "user-agent" {
            device_class(value).into_iter().for_each(|class| parts.add("device".into(), class));
        } else if name == "content-type" && MediaType::of(&request.headers).parameter("boundary").is_some() {
            parts.add(part, &MediaType::of(&request.headers).essence());
        } else if is_public_header(name.as_bytes()) {
            parts.add(part, &value.escape_ascii().to_string());
        } else if secrets::is_credential_header(name) {
            let is_basic = value.get(..6).is_some_and(|scheme| scheme.eq_ignore_ascii_case(b"basic "));
            let digest = if is_basic || secrets::is_password_name(name) {
                self.slow_hash.digest(request.url.host_str().unwrap_or_default(), value)
            } else {
                Digest::of(value)
            };
            parts.add_secret(part, value.rsplit(|&byte| byte == b' ').next().unwrap_or(value), digest);
        } else {
            parts.add_digest(part, Digest::of(value));
        }
    }
}

fn settled<'a>(name: &str, value: &'a [u8]) -> Cow<'a, [u8]> {
    if matches!(name, "accept" | "accept-charset" | "accept-language") {
        rank_weights(value)
    } else {
        value.into()
    }
}

fn is_incidental(name: &str) -> bool {
    INCIDENTAL_HEADERS.contains(&name) || INCIDENTAL_PREFIXES.iter().any(|prefix| name.starts_with(prefix))
}

fn names_own_host(url: &Url, header: &[u8]) -> bool {
    let own = &url[url::Position::BeforeHost..url::Position::AfterPort];
    header.eq_ignore_ascii_case(own.as_bytes())
        || url
            .port_or_known_default()
            .is_some_and(|port| header.eq_ignore_ascii_case(format!("{own}:{port}").as_bytes()))
}

/// Sites tell three kinds of client apart. A desktop is the usual one and adds nothing to the key.
fn device_class(user_agent: &[u8]) -> Option<&'static str> {
    const SEARCH_BOTS: &[&str] =
        &["googlebot", "bingbot", "yandexbot", "baiduspider", "duckduckbot", "applebot", "yahoo! slurp"];
    const MOBILE: &[&str] = &["mobi", "android", "iphone", "ipad"];
    let agent = String::from_utf8_lossy(user_agent).to_ascii_lowercase();
    let names = |words: &[&str]| words.iter().any(|word| agent.contains(word));
    match (names(SEARCH_BOTS), names(MOBILE)) {
        (true, _) => Some("search bot"),
        (false, true) => Some("mobile"),
        (false, false) => None,
    }
}
