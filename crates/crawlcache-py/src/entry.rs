//! Stored replies, for reading without a crawler.

use std::borrow::Cow;
use std::sync::{Mutex, PoisonError};
use std::time::{SystemTime, UNIX_EPOCH};

use crawlcache::{Cache, Error, Filter, Record};
use pyo3::prelude::*;
use pyo3::types::PyList;

use crate::convert::text_pairs;
use crate::errors::raise;

#[pyclass(frozen, module = "crawlcache")]
pub(crate) struct Entry {
    cache: Cache,
    entry: crawlcache::Entry,
}

impl Entry {
    pub(crate) fn new(cache: &Cache, entry: crawlcache::Entry) -> Self {
        Self { cache: cache.clone(), entry }
    }
}

pub(crate) fn seconds(time: SystemTime) -> f64 {
    time.duration_since(UNIX_EPOCH).unwrap_or_default().as_secs_f64()
}

#[pymethods]
impl Entry {
    #[getter]
    fn url(&self) -> &str {
        &self.entry.record.url
    }

    #[getter]
    fn method(&self) -> &str {
        &self.entry.record.method
    }

    #[getter]
    fn status(&self) -> u16 {
        self.entry.record.head.status
    }

    #[getter]
    fn headers<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyList>> {
        text_pairs(py, &self.cache.entries().listed_headers(&self.entry.record))
    }

    #[getter]
    fn content_type(&self) -> String {
        self.entry.record.head.media_type().essence()
    }

    #[getter]
    fn body(&self) -> &[u8] {
        &self.entry.body
    }

    #[getter]
    fn text(&self) -> Cow<'_, str> {
        crawlcache_html::decode_text(
            &self.entry.body,
            self.entry.record.head.media_type().parameter("charset"),
        )
    }

    #[getter]
    fn age(&self) -> f64 {
        self.entry.record.age(SystemTime::now()).as_secs_f64()
    }

    #[getter]
    fn stored_at(&self) -> f64 {
        seconds(self.entry.record.stored_at)
    }

    #[getter]
    fn private(&self) -> bool {
        self.entry.record.private
    }

    #[getter]
    fn key(&self) -> String {
        self.entry.record.key.to_string()
    }

    fn history(&self, py: Python<'_>) -> PyResult<Vec<Self>> {
        let earlier = py.detach(|| self.cache.entries().history(&self.entry.record.key)).map_err(raise)?;
        Ok(earlier.into_iter().map(|entry| Self::new(&self.cache, entry)).collect())
    }

    fn __repr__(&self) -> String {
        format!("<Entry {} {} {}>", self.status(), self.method(), self.url())
    }
}

#[pyclass(frozen, module = "crawlcache._native")]
pub(crate) struct Entries {
    cache: Cache,
    records: Mutex<Box<dyn Iterator<Item = Result<Record, Error>> + Send>>,
}

impl Entries {
    pub(crate) fn new(cache: &Cache, filter: &Filter) -> Self {
        Self { cache: cache.clone(), records: Mutex::new(Box::new(cache.entries().records(filter))) }
    }
}

#[pymethods]
impl Entries {
    fn __iter__(this: Py<Self>) -> Py<Self> {
        this
    }

    /// Passes over entries that are damaged, or gone since they were listed.
    fn __next__(&self, py: Python<'_>) -> PyResult<Option<Entry>> {
        let read = |record: Result<Record, Error>| match self.cache.entries().get(&record?.key) {
            Err(Error::DamagedEntry(_)) => Ok(None),
            other => other,
        };
        let next = py.detach(|| {
            self.records
                .lock()
                .unwrap_or_else(PoisonError::into_inner)
                .find_map(|record| read(record).transpose())
        });
        Ok(next.transpose().map_err(raise)?.map(|entry| Entry::new(&self.cache, entry)))
    }
}
