//! A rendered page.

use crawlcache::{Outcome, Refusal};
use crawlcache_crawl::render::Rendered;
use pyo3::prelude::*;
use pyo3::types::PyString;

use crate::hit::Info;

#[pyclass(frozen, module = "crawlcache._native")]
pub(super) struct Snapshot(pub(super) Rendered);

#[pymethods]
impl Snapshot {
    #[getter]
    fn url(&self) -> &str {
        &self.0.snapshot.url
    }

    #[getter]
    fn status(&self) -> u16 {
        self.0.snapshot.status
    }

    #[getter]
    fn html<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyString>> {
        PyString::from_bytes(py, &self.0.snapshot.html)
    }

    #[getter]
    fn replies(&self) -> Vec<(&str, u16, &[u8])> {
        self.0.snapshot.replies.iter().map(|reply| (&*reply.url, reply.status, &reply.body[..])).collect()
    }

    #[getter]
    fn screenshot(&self) -> Option<&[u8]> {
        self.0.snapshot.screenshot.as_deref()
    }

    #[getter]
    fn extra(&self) -> &[u8] {
        &self.0.snapshot.extra
    }

    #[getter]
    fn outcome(&self) -> &str {
        self.0.outcome.name()
    }

    #[getter(from_cache)]
    fn is_from_cache(&self) -> bool {
        !matches!(self.0.outcome, Outcome::Miss | Outcome::Bypass)
    }

    #[getter]
    fn info(&self) -> Info {
        (self.0.outcome.name(), self.0.reason.name(), self.age(), self.key(), self.url().to_owned())
    }

    #[getter]
    fn key(&self) -> String {
        self.0.key.to_string()
    }

    #[getter]
    fn age(&self) -> f64 {
        self.0.age.as_secs_f64()
    }

    #[getter]
    fn refusal(&self) -> Option<&str> {
        self.0.refusal.map(Refusal::name)
    }

    #[getter]
    fn flaw(&self) -> Option<&str> {
        self.0.flaw.as_deref()
    }
}
