//! The user's own test of a reply.

use std::borrow::Cow;
use std::sync::Arc;

use crawlcache::{Entry, StoreIf};
use pyo3::prelude::*;
use pyo3::types::PyList;

use crate::convert::{latin1, text_pairs};
use crate::errors::warn;

/// A reply that is about to be stored.
#[pyclass(frozen, module = "crawlcache")]
pub(crate) struct Reply(Entry);

#[pymethods]
impl Reply {
    #[getter]
    fn url(&self) -> &str {
        &self.0.record.url
    }

    #[getter]
    fn method(&self) -> &str {
        &self.0.record.method
    }

    #[getter]
    fn status(&self) -> u16 {
        self.0.record.head.status
    }

    #[getter]
    fn headers<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyList>> {
        text_pairs(py, &self.0.record.head.headers)
    }

    fn header<'py>(&self, py: Python<'py>, name: &str) -> Option<Bound<'py, pyo3::types::PyString>> {
        self.0.record.head.headers.get(name).map(|value| latin1(py, value))
    }

    #[getter]
    fn content_type(&self) -> String {
        self.0.record.head.media_type().essence()
    }

    #[getter]
    fn body(&self) -> &[u8] {
        &self.0.body
    }

    #[getter]
    fn text(&self) -> Cow<'_, str> {
        crawlcache_html::decode_text(&self.0.body, self.0.record.head.media_type().parameter("charset"))
    }

    fn json<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyAny>> {
        py.import("json")?.call_method1("loads", (self.text(),))
    }
}

/// A test that raises has not vouched for the reply, and must not fail the request.
pub(crate) fn calling(test: Py<PyAny>) -> StoreIf {
    Arc::new(move |entry| {
        let ask = |py: Python<'_>| {
            let answer = test.bind(py).call1((Reply(entry.clone()),)).and_then(|answer| answer.is_truthy());
            answer.unwrap_or_else(|error| {
                if error.is_instance_of::<pyo3::exceptions::PyKeyboardInterrupt>(py) {
                    let _ = py.import("_thread").and_then(|thread| thread.call_method0("interrupt_main"));
                } else {
                    warn(py, &format!("store_if raised {error}; {} is not stored", entry.record.url));
                }
                false
            })
        };
        Python::try_attach(ask).unwrap_or_default()
    })
}
