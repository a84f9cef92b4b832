//! A reply from the cache, in the shapes that the client libraries take.

use pyo3::prelude::*;
use pyo3::types::{PyDict, PyList, PyString};

use crate::convert::{latin1, text_pairs};
use crate::entry::seconds;

/// Outcome, reason, age, key and stored URL: the fields of `crawlcache.CacheInfo`.
pub(crate) type Info = (&'static str, &'static str, f64, String, String);

#[pyclass(frozen, module = "crawlcache._native")]
pub(crate) struct Hit(pub(crate) Box<crawlcache::Hit>);

impl Hit {
    fn head(&self) -> &crawlcache::Head {
        &self.0.entry.record.head
    }

    fn groups(&self) -> impl Iterator<Item = (&[u8], Vec<&[u8]>)> {
        let headers = &self.head().headers;
        let is_first =
            |index, name| !headers.iter().take(index).any(|(earlier, _)| earlier.eq_ignore_ascii_case(name));
        let firsts = headers.iter().enumerate().filter(move |(index, (name, _))| is_first(*index, name));
        firsts.map(|(_, (name, _))| (name, headers.all(name).collect()))
    }
}

#[pymethods]
impl Hit {
    #[getter]
    fn status(&self) -> u16 {
        self.head().status
    }

    #[getter]
    fn reason<'py>(&self, py: Python<'py>) -> Bound<'py, PyString> {
        latin1(py, self.head().reason_phrase())
    }

    #[getter]
    fn version(&self) -> &str {
        &self.head().version
    }

    #[getter]
    fn body(&self) -> &[u8] {
        &self.0.entry.body
    }

    #[getter]
    fn headers<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyList>> {
        PyList::new(py, self.head().headers.iter())
    }

    #[getter]
    fn text_headers<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyList>> {
        text_pairs(py, &self.head().headers)
    }

    #[getter]
    fn sets_cookies(&self) -> bool {
        self.head().headers.get("set-cookie").is_some()
    }

    #[getter]
    fn checked_at(&self) -> f64 {
        seconds(self.0.entry.record.checked_at)
    }

    #[getter]
    fn info(&self) -> Info {
        let crawlcache::Hit { entry, outcome, reason, age } = &*self.0;
        (
            outcome.name(),
            reason.name(),
            age.as_secs_f64(),
            entry.record.key.to_string(),
            entry.record.url.clone(),
        )
    }

    fn header(&self, name: &str) -> Option<&[u8]> {
        self.head().headers.all(name).last()
    }

    fn note(&self, name: &str) -> Option<&[u8]> {
        self.0.entry.record.notes.get(name).map(|note| &note[..])
    }

    /// Puts each name, as it was first spelled, into a dict with the list of its values.
    fn group_headers(&self, into: &Bound<'_, PyDict>) -> PyResult<()> {
        self.groups().try_for_each(|(name, values)| into.set_item(name, PyList::new(into.py(), values)?))
    }

    /// By lower-case name: the name as it was first spelled, and its values joined by commas.
    #[getter]
    fn joined_headers<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyDict>> {
        let joined = PyDict::new(py);
        for (name, values) in self.groups() {
            let line = (latin1(py, name), latin1(py, &values.join(&b", "[..])));
            joined.set_item(latin1(py, &name.to_ascii_lowercase()), line)?;
        }
        Ok(joined)
    }
}
