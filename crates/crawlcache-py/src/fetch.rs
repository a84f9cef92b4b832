//! A download that a client library makes, and reports piece by piece.

use std::sync::{Mutex, PoisonError};
use std::thread::{self, ThreadId};

use crawlcache::{Body, CatchUp, Head, Notes, Outcome, Reason, Reply};
use crawlcache_client::{Budget, Recording};
use pyo3::IntoPyObjectExt;
use pyo3::prelude::*;
use pyo3::types::{PyBytes, PyDict, PyList, PyString};

use crate::cache::Cache;
use crate::convert::{self, latin1, octets, text_pairs};
use crate::errors::guarded;
use crate::hit::{Hit, Info};

/// Once the download is stored or given up, every method does nothing.
#[pyclass(frozen, module = "crawlcache._native")]
pub(crate) struct Fetch {
    cache: Py<Cache>,
    info: Info,
    /// The thread that looked it up, unless that runs an event loop in a worker process.
    may_wait_on: Option<ThreadId>,
    /// The `Set-Cookie` lines for the client to get with the reply.
    owed_cookies: Mutex<Vec<Vec<u8>>>,
    download: Mutex<Option<Download>>,
}

enum Download {
    AwaitingHead(Box<crawlcache::Fetch>),
    ReadingBody(Box<Recording>),
}

impl Download {
    fn into_fetch(self) -> Option<Box<crawlcache::Fetch>> {
        match self {
            Self::AwaitingHead(fetch) => Some(fetch),
            Self::ReadingBody(recording) => recording.into_fetch(),
        }
    }

    fn reading(recording: Box<Recording>) -> Option<Self> {
        recording.is_active().then_some(Self::ReadingBody(recording))
    }
}

fn runs_event_loop(py: Python<'_>) -> PyResult<bool> {
    let asyncio = py.import("sys")?.getattr("modules")?.get_item("asyncio")?;
    Ok(asyncio.call_method0("get_running_loop").is_ok())
}

impl Fetch {
    pub(crate) fn new(cache: Py<Cache>, fetch: Option<Box<crawlcache::Fetch>>) -> Self {
        let passed =
            || (Outcome::Bypass.name(), Reason::Uncacheable.name(), 0.0, String::new(), String::new());
        let info = fetch.as_ref().map_or_else(passed, |fetch| {
            let address = fetch.address();
            (fetch.outcome().name(), fetch.reason().name(), 0.0, address.key.to_string(), address.url.clone())
        });
        let download = Mutex::new(fetch.map(Download::AwaitingHead));
        let is_in_loop = cache.get().is_worker() && Python::attach(runs_event_loop).unwrap_or(false);
        Self {
            cache,
            info,
            may_wait_on: (!is_in_loop).then(|| thread::current().id()),
            owed_cookies: Mutex::default(),
            download,
        }
    }

    /// A caller that left the lookup to another thread is an event loop, and must not wait here either.
    fn flush_in_worker(&self) {
        if self.may_wait_on == Some(thread::current().id()) {
            self.cache.get().flush_in_worker();
        }
    }

    /// Does some work on a fetch whose reply has not begun.
    fn before_head<T: Send>(
        &self,
        py: Python<'_>,
        work: impl FnOnce(&mut crawlcache::Fetch) -> T + Send,
    ) -> Option<T> {
        let result = self.advance(py, |mut download| {
            let result =
                if let Download::AwaitingHead(fetch) = &mut download { Some(work(fetch)) } else { None };
            (Some(download), result)
        });
        result.flatten()
    }

    fn keep_owed_cookies(&self, fetch: &mut crawlcache::Fetch) {
        self.owed_cookies.lock().unwrap_or_else(PoisonError::into_inner).extend(fetch.owed_cookies());
    }

    /// Takes the download out for some work, which puts it back by returning it.
    fn advance<T: Send>(
        &self,
        py: Python<'_>,
        work: impl FnOnce(Download) -> (Option<Download>, T) + Send,
    ) -> Option<T> {
        let work = || {
            let mut download = self.download.lock().unwrap_or_else(PoisonError::into_inner);
            let (going_on, result) = work(download.take()?);
            *download = going_on;
            Some(result)
        };
        guarded(py, work).flatten()
    }
}

#[pymethods]
impl Fetch {
    #[getter]
    fn info(&self) -> Info {
        self.info.clone()
    }

    #[getter]
    fn amendments<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyList>> {
        text_pairs(py, &self.before_head(py, |fetch| fetch.amendments()).unwrap_or_default())
    }

    #[getter]
    fn url(&self, py: Python<'_>) -> Option<String> {
        self.before_head(py, |fetch| fetch.url().map(ToString::to_string))?
    }

    #[getter]
    fn body(&self, py: Python<'_>) -> Option<Vec<u8>> {
        self.before_head(py, |fetch| fetch.body().map(|body| body.to_vec()))?
    }

    #[getter]
    fn owed_cookies<'py>(&self, py: Python<'py>) -> Vec<Bound<'py, PyString>> {
        let owed = self.owed_cookies.lock().unwrap_or_else(PoisonError::into_inner);
        owed.iter().map(|line| latin1(py, line)).collect()
    }

    /// The next request of the catch-up, the seconds to wait for another caller's, or `None` once it is done.
    fn catch_up(&self, py: Python<'_>) -> PyResult<Py<PyAny>> {
        match self.before_head(py, crawlcache::Fetch::catch_up) {
            Some(CatchUp::Send(earlier)) => {
                let (headers, body) = (text_pairs(py, &earlier.headers)?, earlier.body.unwrap_or_default());
                (earlier.method, earlier.url.as_str(), headers, &body[..]).into_py_any(py)
            }
            Some(CatchUp::Wait) => 0.005.into_py_any(py),
            Some(CatchUp::Done) | None => Ok(py.None()),
        }
    }

    /// Takes the decoded reply to such a request. Returns it if it is a failure, which the caller is to get.
    fn caught_up(&self, status: u16, headers: &Bound<'_, PyAny>, body: &[u8]) -> PyResult<Option<Hit>> {
        let body = Body::Decoded { bytes: body.to_vec().into(), wire_size: 0 };
        let reply = Reply { body, ..Reply::new(Head::new(status, convert::headers(headers)?), "") };
        Ok(self.before_head(headers.py(), |fetch| fetch.caught_up(reply)).flatten().map(Hit))
    }

    #[getter]
    fn wants_body(&self) -> bool {
        self.download.try_lock().is_ok_and(|download| download.is_some())
    }

    #[pyo3(signature = (status, reason, version, headers, sent=None, is_same_url=true))]
    fn answered(
        &self,
        status: u16,
        reason: &Bound<'_, PyAny>,
        version: String,
        headers: &Bound<'_, PyAny>,
        sent: Option<&Bound<'_, PyAny>>,
        is_same_url: bool,
    ) -> PyResult<Option<Hit>> {
        let phrase = if reason.is_none() { None } else { Some(octets(reason)?.into_owned().into()) };
        let head = Head { status, reason: phrase, version, headers: convert::headers(headers)? };
        let sent = sent.map(convert::headers).transpose()?;
        let mut after_panic = None;
        let hit = self.advance(reason.py(), |download| {
            let Some(mut fetch) = download.into_fetch() else { return (None, None) };
            after_panic = fetch.bare_confirmation(&head);
            match sent {
                _ if !is_same_url => fetch.sent_elsewhere(),
                Some(sent) => fetch.sent(sent),
                None => {}
            }
            let hit = fetch.answered(&head);
            if hit.is_some() {
                self.flush_in_worker();
                return (None, hit);
            }
            self.keep_owed_cookies(&mut fetch);
            (Download::reading(Box::new(Recording::begin(fetch, &head, &Budget::unlimited()))), None)
        });
        Ok(hit.unwrap_or(after_panic).map(Hit))
    }

    /// Tells the session of a whole reply, as it was sent, before anybody knows whether that will be stored.
    fn report(&self, status: u16, headers: &Bound<'_, PyAny>, body: &[u8]) -> PyResult<()> {
        let head = Head::new(status, convert::headers(headers)?);
        self.before_head(headers.py(), |fetch| {
            fetch.observe(&head);
            if fetch.awaits_outcome() {
                fetch.report(&Reply::new(head, body.to_vec()));
            }
            self.keep_owed_cookies(fetch);
        });
        Ok(())
    }

    fn failed(&self, py: Python<'_>) -> Option<Hit> {
        self.advance(py, |download| (None, download.into_fetch().and_then(|mut fetch| fetch.failed())))
            .flatten()
            .map(Hit)
    }

    fn feed(&self, py: Python<'_>, chunk: &[u8]) {
        self.advance(py, |download| {
            let Download::ReadingBody(mut recording) = download else { return (None, ()) };
            recording.add(chunk);
            (Download::reading(recording), ())
        });
    }

    /// `wire_size` is given for a body that the client has decoded.
    #[pyo3(signature = (last=None, wire_size=None, notes=None))]
    fn finish(
        &self,
        py: Python<'_>,
        last: Option<&[u8]>,
        wire_size: Option<u64>,
        notes: Option<&Bound<'_, PyDict>>,
    ) -> PyResult<()> {
        let mut kept = Notes::default();
        for (name, note) in notes.into_iter().flatten() {
            kept.set(&name.to_string(), note.cast::<PyBytes>()?.as_bytes().to_vec());
        }
        self.advance(py, |download| {
            if let Download::ReadingBody(mut recording) = download {
                last.inspect(|last| recording.add(last));
                recording.finish_with(wire_size, kept);
                self.flush_in_worker();
            }
            (None, ())
        });
        self.cache.get().log_warnings(py);
        Ok(())
    }

    fn abandon(&self, py: Python<'_>) {
        self.advance(py, |_| (None, ()));
    }
}
