//! A download that a client library makes, and reports piece by piece.

use std::sync::{Mutex, PoisonError};
use std::thread::{self, ThreadId};

use crawlcache::{Head, Notes, Outcome, Reason};
use crawlcache_client::{Budget, Recording};
use pyo3::prelude::*;
use pyo3::types::{PyBytes, PyDict, PyList};

use crate::cache::Cache;
use crate::convert::{self, octets, text_pairs};
use crate::errors::guarded;
use crate::hit::{Hit, Info};

/// Once the download is stored or given up, every method does nothing.
#[pyclass(frozen, module = "crawlcache._native")]
pub(crate) struct Fetch {
    cache: Py<Cache>,
    info: Info,
    /// The thread that looked it up, unless that runs an event loop in a worker process.
    may_wait_on: Option<ThreadId>,
    amendments: crawlcache::Headers,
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
        let amendments = fetch.as_ref().map_or_default(|fetch| fetch.amendments());
        let download = Mutex::new(fetch.map(Download::AwaitingHead));
        let is_in_loop = cache.get().is_worker() && Python::attach(runs_event_loop).unwrap_or(false);
        Self { cache, info, may_wait_on: (!is_in_loop).then(|| thread::current().id()), amendments, download }
    }

    /// A caller that left the lookup to another thread is an event loop, and must not wait here either.
    fn flush_in_worker(&self) {
        if self.may_wait_on == Some(thread::current().id()) {
            self.cache.get().flush_in_worker();
        }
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
        text_pairs(py, &self.amendments)
    }

    #[getter]
    fn wants_body(&self) -> bool {
        self.download.try_lock().is_ok_and(|download| download.is_some())
    }

    #[pyo3(signature = (status, reason, version, headers, sent=None))]
    fn answered(
        &self,
        status: u16,
        reason: &Bound<'_, PyAny>,
        version: String,
        headers: &Bound<'_, PyAny>,
        sent: Option<&Bound<'_, PyAny>>,
    ) -> PyResult<Option<Hit>> {
        let phrase = if reason.is_none() { None } else { Some(octets(reason)?.into_owned().into()) };
        let head = Head { status, reason: phrase, version, headers: convert::headers(headers)? };
        let sent = sent.map(convert::headers).transpose()?;
        let mut after_panic = None;
        let hit = self.advance(reason.py(), |download| {
            let Some(mut fetch) = download.into_fetch() else { return (None, None) };
            after_panic = fetch.bare_confirmation(&head);
            sent.into_iter().for_each(|sent| fetch.sent(sent));
            let hit = fetch.answered(&head);
            if hit.is_some() {
                self.flush_in_worker();
                return (None, hit);
            }
            (Download::reading(Box::new(Recording::begin(fetch, &head, &Budget::unlimited()))), None)
        });
        Ok(hit.unwrap_or(after_panic).map(Hit))
    }

    fn observe(&self, status: u16, headers: &Bound<'_, PyAny>) -> PyResult<()> {
        let head = Head::new(status, convert::headers(headers)?);
        self.advance(headers.py(), |mut download| {
            if let Download::AwaitingHead(fetch) = &mut download {
                fetch.observe(&head);
            }
            (Some(download), ())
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
