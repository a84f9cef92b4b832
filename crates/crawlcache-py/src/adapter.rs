//! One client's way into a cache.

use crawlcache::{Headers, Jar, Lookup, Mode, Request, Step};
use pyo3::IntoPyObjectExt;
use pyo3::prelude::*;

use crate::cache::Cache;
use crate::convert::{self};
use crate::errors::{OfflineMiss, guarded};
use crate::fetch::Fetch;
use crate::hit::Hit;
use crate::request::Asked;

#[pyclass(frozen, module = "crawlcache._native")]
pub(crate) struct Adapter {
    pub(crate) cache: Py<Cache>,
    defaults: Headers,
    pub(crate) jar: Jar,
}

#[pyclass(frozen, module = "crawlcache._native")]
pub(crate) struct Wait(crawlcache::Wait);

#[pymethods]
impl Wait {
    #[getter]
    fn pause(&self) -> f64 {
        self.0.pause().as_secs_f64()
    }
}

#[pymethods]
impl Adapter {
    #[new]
    fn new(cache: Py<Cache>, defaults: &Bound<'_, PyAny>) -> PyResult<Self> {
        Ok(Self { cache, defaults: convert::headers(defaults)?, jar: Jar::own() })
    }

    #[pyo3(signature = (request, waited=None))]
    fn poll(&self, py: Python<'_>, request: Asked<'_>, waited: Option<&Wait>) -> PyResult<Py<PyAny>> {
        let request = request.request()?.ok().map(|mut request| {
            (request.defaults, request.control.jar) = (self.defaults.clone(), self.jar);
            request.control.catches_up = true;
            request
        });
        self.answer(py, request.as_ref(), waited)
    }
}

impl Adapter {
    /// A hit, a fetch or a wait. `None` stands for a request that the cache cannot read.
    pub(crate) fn answer(
        &self,
        py: Python<'_>,
        request: Option<&Request>,
        waited: Option<&Wait>,
    ) -> PyResult<Py<PyAny>> {
        let cache = self.cache.get();
        let step =
            request.and_then(|request| guarded(py, || cache.inner.poll(request, waited.map(|wait| wait.0))));
        cache.log_warnings(py);
        match step {
            Some(Step::Wait(wait)) => Wait(wait).into_py_any(py),
            Some(Step::Done(Lookup::Hit(hit))) => Hit(hit).into_py_any(py),
            Some(Step::Done(Lookup::Fetch(fetch))) => {
                Fetch::new(self.cache.clone_ref(py), Some(fetch)).into_py_any(py)
            }
            Some(Step::Done(Lookup::Offline(miss))) => Err(OfflineMiss::new_err(miss.to_string())),
            None if cache.inner.settings().policy.mode == Mode::Offline => {
                Err(OfflineMiss::new_err("offline, and the cache cannot look this request up"))
            }
            None => Fetch::new(self.cache.clone_ref(py), None).into_py_any(py),
        }
    }
}
