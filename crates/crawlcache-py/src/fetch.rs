//! A download that a client library makes, and reports piece by piece.

use std::sync::{Mutex, PoisonError};
use std::thread::{self, ThreadId};
use std::time::Duration;

use crawlcache::{Body, Head, Notes, Outcome, Reason, Reply};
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
    looked_up_on: ThreadId,
    amendments: crawlcache::Headers,
    download: Mutex<Option<Download>>,
}

struct Download {
    fetch: Box<crawlcache::Fetch>,
    head: Option<Head>,
    body: Vec<u8>,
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
        let download = Mutex::new(fetch.map(|fetch| Download { fetch, head: None, body: Vec::new() }));
        Self { cache, info, looked_up_on: thread::current().id(), amendments, download }
    }

    /// A caller that left the lookup to another thread is an event loop, and must not wait here either.
    fn flush_in_worker(&self) {
        if self.looked_up_on == thread::current().id() {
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
        let phrase =
            if reason.is_none() { Head::UNKNOWN_REASON.into() } else { octets(reason)?.into_owned().into() };
        let head = Head { status, reason: phrase, version, headers: convert::headers(headers)? };
        let sent = sent.map(convert::headers).transpose()?;
        let mut after_panic = None;
        let hit = self.advance(reason.py(), |Download { mut fetch, body, .. }| {
            after_panic = fetch.bare_confirmation(&head);
            sent.into_iter().for_each(|sent| fetch.sent(sent));
            let hit = fetch.answered(&head);
            if hit.is_some() {
                self.flush_in_worker();
            }
            (
                (hit.is_none() && fetch.wants(&head, 0)).then_some(Download {
                    fetch,
                    head: Some(head),
                    body,
                }),
                hit,
            )
        });
        Ok(hit.unwrap_or(after_panic).map(Hit))
    }

    fn observe(&self, status: u16, headers: &Bound<'_, PyAny>) -> PyResult<()> {
        let head = Head::new(status, convert::headers(headers)?);
        self.advance(headers.py(), |mut download| {
            download.fetch.observe(&head);
            (Some(download), ())
        });
        Ok(())
    }

    fn failed(&self, py: Python<'_>) -> Option<Hit> {
        self.advance(py, |mut download| (None, download.fetch.failed())).flatten().map(Hit)
    }

    fn feed(&self, py: Python<'_>, chunk: &[u8]) {
        self.advance(py, |mut download| {
            let size = download.body.len() + chunk.len();
            let is_wanted = download.head.is_some() && download.fetch.has_room(size);
            download.fetch.progressed();
            download.body.extend_from_slice(if is_wanted { chunk } else { &[] });
            (is_wanted.then_some(download), ())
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
        self.advance(py, |Download { fetch, head, mut body }| {
            let last = last.unwrap_or_default();
            if let Some(head) = head.filter(|head| fetch.wants(head, body.len() + last.len())) {
                body.extend_from_slice(last);
                let body = match wire_size {
                    Some(wire_size) => Body::Decoded { bytes: body.into(), wire_size },
                    None => Body::Wire(body.into()),
                };
                fetch.store(Reply { head, body, elapsed: Duration::ZERO, notes: kept });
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
