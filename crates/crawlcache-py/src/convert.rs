//! Headers, to and from the shapes that the client libraries have.

use std::borrow::Cow;

use crawlcache::Headers;
use pyo3::prelude::*;
use pyo3::types::{PyBytes, PyDict, PyList, PyString};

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
