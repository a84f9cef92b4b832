//! Snapshots, and the requests of a browser that Python drives.

use std::sync::{Mutex, PoisonError};
use std::time::{Duration, Instant};

use bytes::Bytes;
use crawlcache::pages::{self, Check, PageLookup, PageRequest, Purpose, Received, Recording, Sent};
use crawlcache::{Filter, Head, Layer, Outcome, Refusal, Request, UrlPattern};
use crawlcache_net::render::{Rendered, note_browser_defaults, revalidate};
use crawlcache_net::{Fetcher, Transport};
use pyo3::IntoPyObjectExt;
use pyo3::prelude::*;
use pyo3::types::{PyList, PyString};

use crate::cache::Cache;
use crate::convert::{self, Asked, text_pairs};
use crate::door::{Door, Wait};
use crate::errors::wrong;

pub(crate) fn register(module: &Bound<'_, PyModule>) -> PyResult<()> {
    module.add_class::<BrowserRequest>()?;
    module.add_class::<Pages>()?;
    module.add_class::<Render>()?;
    module.add_class::<Snapshot>()
}

#[pyclass(frozen, module = "crawlcache._native")]
struct Snapshot(Rendered);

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

/// The page layer, for the client behind one door.
#[pyclass(frozen, module = "crawlcache._native")]
struct Pages(Py<Door>);

impl Pages {
    fn cache(&self) -> &Cache {
        self.0.get().cache.get()
    }

    fn request(&self, asked: &Asked<'_>, resource_type: &str) -> PyResult<Request> {
        let mut request = crate::cache::request(asked)?;
        request.control.jar = self.0.get().jar.clone();
        note_browser_defaults(&mut request, resource_type);
        Ok(request)
    }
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
    fn new(door: Py<Door>) -> Self {
        Self(door)
    }

    /// A snapshot, a render, or the seconds to wait for another caller's. `waited` is `None` not to wait.
    #[pyo3(signature = (request, options, also_as=Vec::new(), waited=None))]
    fn look_up(
        &self,
        py: Python<'_>,
        request: Asked<'_>,
        options: String,
        also_as: Vec<Asked<'_>>,
        waited: Option<f64>,
    ) -> PyResult<Py<PyAny>> {
        let also_as = also_as.iter().map(|asked| self.request(asked, "")).collect::<PyResult<_>>()?;
        let page = PageRequest { request: self.request(&request, "")?, options, also_as };
        let since =
            waited.and_then(|waited| Instant::now().checked_sub(Duration::try_from_secs_f64(waited).ok()?));
        match self.cache().run(py, |cache| Ok(cache.page(&page, since)))? {
            PageLookup::Hit(hit) => Snapshot(hit.into()).into_py_any(py),
            PageLookup::Wait(pause) => pause.as_secs_f64().into_py_any(py),
            PageLookup::Render(mut render) => {
                let task =
                    Task { check: render.check(), recording: render.record(), render, has_screenshot: false };
                let cache = self.0.get().cache.clone_ref(py);
                Render { cache, page: page.request, task: Mutex::new(Some(task)) }.into_py_any(py)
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
        let sent = render.and_then(|render| {
            request.control =
                crawlcache::Control { jar: request.control.jar.clone(), ..render.page.control.clone() };
            render.with_task(|task| {
                Some(task.recording.sending(&mut request, Purpose::of(resource_type, task.has_screenshot)?))
            })?
        });
        Ok(BrowserRequest { request, sent })
    }

    fn poll(&self, py: Python<'_>, request: &BrowserRequest, waited: Option<&Wait>) -> PyResult<Py<PyAny>> {
        self.0.get().answer(py, Some(&request.request), waited)
    }

    /// Empties one layer, of one host or of all, and leaves the other layers alone.
    fn clear(&self, py: Python<'_>, layer: &str, host: Option<&str>) -> PyResult<u64> {
        let filter = layer_filter(layer, host)?;
        self.cache().run(py, |cache| cache.remove_from_layer(&filter))
    }
}

struct Task {
    render: Box<pages::Render>,
    check: Option<Check>,
    recording: Recording,
    has_screenshot: bool,
}

/// Once the page is stored or given up, every method but `store` does nothing.
#[pyclass(frozen, module = "crawlcache._native")]
struct Render {
    cache: Py<Cache>,
    page: Request,
    task: Mutex<Option<Task>>,
}

/// Status, headers, body and age.
#[derive(FromPyObject)]
struct Answer<'py>(u16, Bound<'py, PyAny>, Bound<'py, pyo3::types::PyBytes>, f64);

impl Answer<'_> {
    fn report(&self, to: impl FnOnce(Received<'_>)) -> PyResult<()> {
        let (head, body) =
            (Head::new(self.0, convert::headers(&self.1)?), Bytes::copy_from_slice(self.2.as_bytes()));
        to(Received {
            head: &head,
            body: &body,
            age: Duration::try_from_secs_f64(self.3).unwrap_or_default(),
        });
        Ok(())
    }
}

impl Render {
    fn with_task<T>(&self, work: impl FnOnce(&mut Task) -> T) -> Option<T> {
        self.task.lock().unwrap_or_else(PoisonError::into_inner).as_mut().map(work)
    }

    fn take_task(&self) -> Option<Task> {
        self.task.lock().unwrap_or_else(PoisonError::into_inner).take()
    }

    fn base(&self, url: &url::Url, headers: crawlcache::Headers) -> Request {
        Request { headers, control: self.page.control.clone(), ..Request::new("GET", url.clone()) }
    }
}

#[pymethods]
impl Render {
    /// Checks an expired snapshot with our own client.
    fn revalidate(
        &self,
        py: Python<'_>,
        headers: &Bound<'_, PyAny>,
        proxy: Option<&str>,
    ) -> PyResult<Option<Snapshot>> {
        let proxy = proxy.map(Transport::parse_proxy).transpose().map_err(|error| wrong("proxy", error))?;
        let (headers, cache) = (convert::headers(headers)?, self.cache.get());
        let fetcher = Fetcher::new(cache.inner.clone(), Transport { proxy, ..Transport::default() });
        py.detach(|| {
            let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
            let base = |url: &url::Url| self.base(url, headers.clone());
            let hit = self.with_task(|task| runtime.block_on(revalidate(&fetcher, &mut task.render, base)));
            runtime.shutdown_background();
            cache.flush_in_worker();
            Ok(hit.flatten().map(|hit| Snapshot(hit.into())))
        })
    }

    /// The next requests of a check that the caller makes. `own_headers` gives its headers for a URL.
    fn next_requests(&self, own_headers: &Bound<'_, PyAny>) -> Vec<BrowserRequest> {
        // Without its headers a request has another key, and the check fails.
        let headers =
            |url: &url::Url| own_headers.call1((url.as_str(),)).and_then(|it| convert::headers(&it));
        let base = |url: &url::Url| self.base(url, headers(url).unwrap_or_default());
        let requests = self.with_task(|task| Some(task.check.as_mut()?.next_requests(base))).flatten();
        requests.into_iter().flatten().map(|request| BrowserRequest { request, sent: None }).collect()
    }

    fn checked(&self, index: usize, answer: Answer<'_>, is_stale: bool) -> PyResult<()> {
        let outcome = if is_stale { Outcome::Stale } else { Outcome::Revalidated };
        answer.report(|reply| {
            self.with_task(|task| task.check.as_mut().map(|check| check.answered(index, reply, outcome)));
        })
    }

    fn confirm(&self, py: Python<'_>) -> Option<Snapshot> {
        let hit = py.detach(|| self.with_task(|task| task.render.confirm(task.check.take()?)));
        hit.flatten().map(|hit| Snapshot(hit.into()))
    }

    fn start(&self, has_screenshot: bool) {
        self.with_task(|task| (task.recording, task.has_screenshot) = (task.render.record(), has_screenshot));
    }

    fn answered(&self, request: &BrowserRequest, answer: Answer<'_>) -> PyResult<()> {
        let Some(sent) = request.sent.clone() else { return Ok(()) };
        answer.report(|reply| {
            self.with_task(|task| task.recording.answered(sent, reply));
        })
    }

    fn failed(&self, request: &BrowserRequest, why: &str) {
        request.sent.as_ref().and_then(|sent| self.with_task(|task| task.recording.failed(sent, why)));
    }

    fn spoil(&self, why: String) {
        self.with_task(|task| task.recording.spoil(why));
    }

    /// `is_blank` says that the browser had no credentials but those that the page's key holds.
    #[pyo3(signature = (url, status, html, *, screenshot=None, extra=None, is_blank=true))]
    fn store(
        &self,
        url: String,
        status: u16,
        html: &Bound<'_, PyString>,
        screenshot: Option<&[u8]>,
        extra: Option<&[u8]>,
        is_blank: bool,
    ) -> PyResult<Snapshot> {
        let Task { render, mut recording, .. } =
            self.take_task().ok_or_else(|| wrong("render", "it is over"))?;
        let snapshot = pages::Snapshot {
            url,
            status,
            html: html.to_string_lossy().into_owned().into(),
            replies: recording.replies(),
            screenshot: screenshot.map(Bytes::copy_from_slice),
            extra: extra.map(Bytes::copy_from_slice).unwrap_or_default(),
        };
        if !is_blank && render.has_unnamed_user(&recording) {
            recording
                .spoil("it sent credentials that its key does not hold; name the user with identity=".into());
        }
        let cache = self.cache.get();
        cache.run(html.py(), |_| {
            let rendered = Rendered::store(render, snapshot, recording);
            cache.flush_in_worker();
            Ok(Snapshot(rendered))
        })
    }

    fn abandon(&self, py: Python<'_>) {
        py.detach(|| drop(self.take_task()));
    }
}
