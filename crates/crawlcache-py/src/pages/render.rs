//! A check or a render that Python carries out, and reports piece by piece.

use std::sync::{Mutex, PoisonError};
use std::time::Duration;

use bytes::Bytes;
use crawlcache::pages::{self, Check, Purpose, Received, Recording, Sent};
use crawlcache::{Control, Head, Headers, Outcome, Request};
use crawlcache_client::{Fetcher, Transport};
use crawlcache_crawl::render::{Rendered, revalidate};
use pyo3::prelude::*;
use pyo3::types::{IntoPyDict, PyBytes, PyDict, PyString};
use url::Url;

use super::{BrowserRequest, Snapshot, State, browser_state};
use crate::cache::Cache;
use crate::convert;
use crate::errors::wrong;

struct Task {
    render: Box<pages::Render>,
    check: Option<Check>,
    recording: Recording,
    has_screenshot: bool,
}

/// Once the page is stored or given up, every method but `store` does nothing.
#[pyclass(frozen, module = "crawlcache._native")]
pub(super) struct Render {
    cache: Py<Cache>,
    page: Request,
    task: Mutex<Option<Task>>,
}

/// Status, headers, body and age.
#[derive(FromPyObject)]
struct Answer<'py>(u16, Bound<'py, PyAny>, Bound<'py, PyBytes>, f64);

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
    pub(super) fn new(cache: Py<Cache>, page: Request, mut render: Box<pages::Render>) -> Self {
        let task = Task { check: render.check(), recording: render.record(), render, has_screenshot: false };
        Self { cache, page, task: Mutex::new(Some(task)) }
    }

    /// Gives a request the page's options, and notes it if the page depends on it.
    pub(super) fn sending(&self, request: &mut Request, resource_type: &str) -> Option<Sent> {
        let Control { jar, catches_up, is_unordered, .. } = std::mem::take(&mut request.control);
        request.control = Control { jar, catches_up, is_unordered, ..self.page.control.clone() };
        self.with_task(|task| {
            Some(task.recording.sending(request, Purpose::of(resource_type, task.has_screenshot)?))
        })?
    }

    fn with_task<T>(&self, work: impl FnOnce(&mut Task) -> T) -> Option<T> {
        self.task.lock().unwrap_or_else(PoisonError::into_inner).as_mut().map(work)
    }

    fn take_task(&self) -> Option<Task> {
        self.task.lock().unwrap_or_else(PoisonError::into_inner).take()
    }

    fn base(&self, url: &Url, headers: Headers) -> Request {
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
        // Playwright's client, which made the requests, reads no proxy variables.
        let transport = Transport { proxy, ignore_proxy_variables: true, ..Transport::default() };
        let fetcher = Fetcher::new(cache.inner.clone(), transport);
        py.detach(|| {
            let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
            let base = |url: &Url| self.base(url, headers.clone());
            let hit = self.with_task(|task| runtime.block_on(revalidate(&fetcher, &mut task.render, base)));
            runtime.shutdown_background();
            cache.flush_in_worker();
            Ok(hit.flatten().map(|hit| Snapshot(hit.into())))
        })
    }

    /// The next requests of a check that the caller makes, with its own headers and its context's cookies.
    fn next_requests(&self, headers: &Bound<'_, PyAny>, state: State<'_>) -> PyResult<Vec<BrowserRequest>> {
        let (headers, state) = (convert::headers(headers)?, browser_state(Some(state))?);
        let base = |url: &Url| {
            let mut request = self.base(url, headers.clone());
            state.add_cookies(&mut request);
            request
        };
        let requests = self.with_task(|task| Some(task.check.as_mut()?.next_requests(base))).flatten();
        Ok(requests.into_iter().flatten().map(|request| BrowserRequest { request, sent: None }).collect())
    }

    fn checked(&self, index: usize, answer: Answer<'_>, is_stale: bool) -> PyResult<()> {
        let outcome = if is_stale { Outcome::Stale } else { Outcome::Revalidated };
        answer.report(|reply| {
            self.with_task(|task| task.check.as_mut().map(|check| check.answered(index, reply, outcome)));
        })
    }

    /// The cookies that the check has got so far, as Playwright's `add_cookies` takes them.
    fn cookies<'py>(&self, py: Python<'py>) -> PyResult<Vec<Bound<'py, PyDict>>> {
        let cookies = self.with_task(|task| task.check.iter().flat_map(Check::cookies).cloned().collect());
        let cookies: Vec<_> = cookies.unwrap_or_default();
        let described = cookies.iter().map(|cookie| {
            let dot = if cookie.domain().is_some() { "." } else { "" };
            let domain = format!("{dot}{}", String::from(&cookie.domain));
            let (name, value) = cookie.name_value();
            let fields = [("name", name), ("value", value), ("domain", &domain), ("path", &cookie.path)];
            let fields = fields.into_py_dict(py)?;
            fields.set_item("secure", cookie.secure().unwrap_or_default())?;
            fields.set_item("httpOnly", cookie.http_only().unwrap_or_default())?;
            Ok(fields)
        });
        described.collect()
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

    #[getter]
    fn is_named(&self) -> bool {
        self.with_task(|task| task.render.is_named()).unwrap_or_default()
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
            missing: Vec::new(),
            extra: extra.map_or_default(Bytes::copy_from_slice),
        };
        recording.keeps_cookies = !is_blank;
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
