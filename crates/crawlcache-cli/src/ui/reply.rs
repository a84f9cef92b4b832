//! Replies, each with the headers that tell a browser what it may do with them.

use bytes::Bytes;
use crawlcache::{Error, Invalid};
use crawlcache_extract::ExtractError;
use http_body_util::Full;
use hyper::{Response, StatusCode};

pub(super) type Reply = Response<Full<Bytes>>;
pub(super) type Answer = Result<Reply, Problem>;

pub(super) const OWN_POLICY: &str =
    "default-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'";
/// For what comes from the cache. An SVG image that is opened by itself could run scripts.
pub(super) const INERT_POLICY: &str = "sandbox; default-src 'none'; style-src 'unsafe-inline'";

pub(super) fn with(status: StatusCode, content_type: &str, policy: &str, body: impl Into<Bytes>) -> Reply {
    let is_plain = content_type.bytes().all(|byte| (b' '..=b'~').contains(&byte));
    let reply = Response::builder()
        .status(status)
        .header("content-type", if is_plain { content_type } else { "application/octet-stream" })
        .header("content-security-policy", policy)
        .header("cache-control", "no-store")
        .header("cross-origin-resource-policy", "same-origin")
        .header("referrer-policy", "same-origin")
        .header("x-content-type-options", "nosniff")
        .header("x-dns-prefetch-control", "off");
    reply.body(Full::new(body.into())).expect("the headers are ASCII")
}

pub(super) fn inert(content_type: &str, body: impl Into<Bytes>) -> Answer {
    Ok(with(StatusCode::OK, content_type, INERT_POLICY, body))
}

pub(super) fn json(value: &serde_json::Value) -> Answer {
    inert("application/json", value.to_string())
}

/// A status, and a message for the user.
pub(super) struct Problem(pub(super) StatusCode, pub(super) String);

impl Problem {
    pub(super) fn absent() -> Self {
        Self(StatusCode::NOT_FOUND, "That is not in the cache.".into())
    }
}

impl From<Problem> for Reply {
    fn from(Problem(status, message): Problem) -> Self {
        with(status, "text/plain; charset=utf-8", INERT_POLICY, message)
    }
}

impl From<Error> for Problem {
    fn from(error: Error) -> Self {
        let status = match error {
            Error::Invalid(_) => StatusCode::BAD_REQUEST,
            Error::Absent(_) => StatusCode::NOT_FOUND,
            _ => StatusCode::INTERNAL_SERVER_ERROR,
        };
        Self(status, error.to_string())
    }
}

impl From<Invalid> for Problem {
    fn from(invalid: Invalid) -> Self {
        Error::from(invalid).into()
    }
}

impl From<ExtractError> for Problem {
    fn from(error: ExtractError) -> Self {
        match error {
            ExtractError::Cache(error) => error.into(),
            other => Self(StatusCode::BAD_REQUEST, other.to_string()),
        }
    }
}
