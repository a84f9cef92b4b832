//! A request, from the tuple that an adapter gives.

use std::borrow::Cow;

use bytes::Bytes;
use crawlcache::Request;
use pyo3::prelude::*;
use pyo3::types::{PyBytes, PyDict, PyString};

use crate::convert::headers;
use crate::options;

/// A browser, and our parser, take a backslash in a path for a slash. Libraries send it as it is.
fn as_sent(url: &str) -> Cow<'_, str> {
    let (path, rest) = url.split_at(url.find(['?', '#']).unwrap_or(url.len()));
    if path.contains('\\') { (path.replace('\\', "%5C") + rest).into() } else { url.into() }
}

/// Method, URL, headers, body (`None` for a stream) and control.
#[derive(FromPyObject)]
pub(crate) struct Asked<'py>(
    String,
    pub(crate) Bound<'py, PyString>,
    Bound<'py, PyAny>,
    Option<Bound<'py, PyBytes>>,
    Option<Bound<'py, PyDict>>,
);

impl Asked<'_> {
    /// The request, or why its URL is not one.
    pub(crate) fn request(&self) -> PyResult<Result<Request, url::ParseError>> {
        let Self(method, url, lines, body, control) = self;
        let (headers, control) =
            (headers(lines)?, control.as_ref().map(options::control).transpose()?.unwrap_or_default());
        let body = body.as_ref().map(|body| Bytes::copy_from_slice(body.as_bytes()));
        Ok(as_sent(&url.to_string_lossy()).parse().map(|url| Request {
            headers,
            body,
            control,
            ..Request::new(method, url)
        }))
    }
}
