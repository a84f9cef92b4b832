//! Snapshots, and the requests of a browser that Python drives.

mod render;
mod snapshot;

use std::time::{Duration, Instant};

use crawlcache::pages::{BrowserState, PageLookup, PageRequest, Sent};
use crawlcache::{Filter, Layer, Request, UrlPattern};
use crawlcache_crawl::render::note_browser_defaults;
use pyo3::IntoPyObjectExt;
use pyo3::prelude::*;
use pyo3::types::PyList;

use self::render::Render;
use self::snapshot::Snapshot;
use crate::adapter::{Adapter, Wait};
use crate::cache::Cache;
use crate::convert::{octets, text_pairs};
use crate::errors::wrong;
use crate::request::Asked;

pub(crate) fn register(module: &Bound<'_, PyModule>) -> PyResult<()> {
    module.add_class::<BrowserRequest>()?;
    module.add_class::<Pages>()?;
    module.add_class::<Render>()?;
    module.add_class::<Snapshot>()
}

/// A request that is ready to be looked up.
#[pyclass(frozen, module = "crawlcache._native")]
struct BrowserRequest {
    request: Request,
    sent: Option<Sent>,
}

#[pymethods]
impl BrowserRequest {
    #[getter]
    fn url(&self) -> &str {
        self.request.url.as_str()
    }

    #[getter]
    fn headers<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyList>> {
        text_pairs(py, &self.request.headers)
    }
}

/// The page layer, for the client behind one adapter.
#[pyclass(frozen, module = "crawlcache._native")]
struct Pages(Py<Adapter>);

impl Pages {
    fn cache(&self) -> &Cache {
        self.0.get().cache.get()
    }

    fn request(&self, asked: &Asked<'_>, resource_type: &str) -> PyResult<Request> {
        let mut request = crate::cache::request(asked)?;
        (request.control.jar, request.control.catches_up) = (self.0.get().jar, true);
        note_browser_defaults(&mut request, resource_type);
        Ok(request)
    }
}

/// A context's cookies as domain, name and value; its storage; and whether it has scripts of its own.
type State<'py> = (Vec<(String, Bound<'py, PyAny>, Bound<'py, PyAny>)>, Option<Bound<'py, PyAny>>, bool);

fn browser_state(state: Option<State<'_>>) -> PyResult<BrowserState> {
    let (cookies, storage, has_own_scripts) = state.unwrap_or_default();
    let bytes = |text: Bound<'_, PyAny>| octets(&text).map(Vec::from);
    let cookies = cookies.into_iter().map(|(domain, name, value)| Ok((domain, bytes(name)?, bytes(value)?)));
    Ok(BrowserState::new(cookies.collect::<PyResult<_>>()?, storage.map(bytes).transpose()?, has_own_scripts))
}

fn layer_filter(layer: &str, host: Option<&str>) -> PyResult<Filter> {
    let host = host.map(UrlPattern::for_host).transpose().map_err(|error| wrong("domain", error))?;
    Ok(Filter {
        layer: layer.parse::<Layer>().map_err(|error| wrong("layer", error))?,
        host,
        ..Filter::default()
    })
}

#[pymethods]
impl Pages {
    #[new]
    fn new(adapter: Py<Adapter>) -> Self {
        Self(adapter)
    }

    /// A snapshot, a render, or the seconds to wait for another caller's. `waited` is `None` not to wait.
    #[pyo3(signature = (request, options, state=None, waited=None))]
    fn look_up(
        &self,
        py: Python<'_>,
        request: Asked<'_>,
        options: String,
        state: Option<State<'_>>,
        waited: Option<f64>,
    ) -> PyResult<Py<PyAny>> {
        let (mut page, state) =
            (PageRequest::new(self.request(&request, "")?, options), browser_state(state)?);
        state.identify(&mut page, &self.cache().inner.settings().key);
        let since =
            waited.and_then(|waited| Instant::now().checked_sub(Duration::try_from_secs_f64(waited).ok()?));
        match self.cache().run(py, |cache| Ok(cache.pages().lookup(&page, since)))? {
            PageLookup::Hit(hit) => Snapshot(hit.into()).into_py_any(py),
            PageLookup::Wait(pause) => pause.as_secs_f64().into_py_any(py),
            PageLookup::Render(render) => {
                Render::new(self.0.get().cache.clone_ref(py), page.request, render).into_py_any(py)
            }
        }
    }

    /// Makes a browser's request ready, as part of `render` if there is one.
    fn prepare(
        &self,
        request: Asked<'_>,
        resource_type: &str,
        render: Option<&Render>,
    ) -> PyResult<BrowserRequest> {
        let mut request = self.request(&request, resource_type)?;
        let sent = render.and_then(|render| render.sending(&mut request, resource_type));
        Ok(BrowserRequest { request, sent })
    }

    fn poll(&self, py: Python<'_>, request: &BrowserRequest, waited: Option<&Wait>) -> PyResult<Py<PyAny>> {
        self.0.get().answer(py, Some(&request.request), waited)
    }

    /// Empties one layer, of one host or of all, and leaves the other layers alone.
    fn clear(&self, py: Python<'_>, layer: &str, host: Option<&str>) -> PyResult<u64> {
        let filter = layer_filter(layer, host)?;
        self.cache().run(py, |cache| cache.upkeep().remove_from_layer(&filter))
    }
}
