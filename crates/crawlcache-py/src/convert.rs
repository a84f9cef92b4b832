//! Headers and requests, to and from the shapes that the client libraries have.

use std::borrow::Cow;

use bytes::Bytes;
use crawlcache::{Headers, Request};
use pyo3::prelude::*;
use pyo3::types::{PyBytes, PyDict, PyList, PyString};

use crate::options;

/// Libraries that hold header bytes as text hold them as Latin-1.
pub(crate) fn octets<'a>(value: &'a Bound<'_, PyAny>) -> PyResult<Cow<'a, [u8]>> {
    if let Ok(bytes) = value.cast::<PyBytes>() {
        return Ok(bytes.as_bytes().into());
    }
    let Ok(text) = value.cast::<PyString>() else {
        return Ok(value.str()?.to_string_lossy().into_owned().into_bytes().into());
    };
    Ok(match text.to_string_lossy() {
        Cow::Borrowed(text) if text.is_ascii() => text.as_bytes().into(),
        text => (text.chars().map(u8::try_from).collect::<Result<Vec<u8>, _>>())
            .unwrap_or_else(|_| text.as_bytes().into())
            .into(),
    })
}

pub(crate) fn latin1<'py>(py: Python<'py>, bytes: &[u8]) -> Bound<'py, PyString> {
    match str::from_utf8(bytes) {
        Ok(text) if text.is_ascii() => PyString::new(py, text),
        _ => PyString::new(py, &bytes.iter().copied().map(char::from).collect::<String>()),
    }
}

/// Pairs, or a dict whose values may be lists.
pub(crate) fn headers(source: &Bound<'_, PyAny>) -> PyResult<Headers> {
    let mut headers = Headers::default();
    let mut add = |name: Bound<'_, PyAny>, value: Bound<'_, PyAny>| -> PyResult<()> {
        if let Ok(values) = value.cast::<PyList>() {
            for value in values {
                headers.push(octets(&name)?, octets(&value)?);
            }
        } else if !value.is_none() {
            headers.push(octets(&name)?, octets(&value)?);
        }
        Ok(())
    };
    if let Ok(dict) = source.cast::<PyDict>() {
        dict.iter().try_for_each(|(name, value)| add(name, value))?;
    } else {
        for pair in source.try_iter()? {
            let (name, value) = pair?.extract()?;
            add(name, value)?;
        }
    }
    Ok(headers)
}

pub(crate) fn text_pairs<'py>(py: Python<'py>, headers: &Headers) -> PyResult<Bound<'py, PyList>> {
    PyList::new(py, headers.iter().map(|(name, value)| (latin1(py, name), latin1(py, value))))
}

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
