//! An open cache, and the ways to look into it.

use std::collections::BTreeMap;
use std::sync::mpsc::{Receiver, channel};
use std::sync::{Arc, Mutex};
use std::time::{Duration, UNIX_EPOCH};

use crawlcache::{Digest, Layer, Location, Outcome, Request, UrlPattern};
use pyo3::prelude::*;
use pyo3::types::PyDict;

use crate::entry::{Entries, Entry};
use crate::errors::{Error, guarded, raise, warn, wrong};
use crate::options;
use crate::request::Asked;

#[pyclass(frozen, module = "crawlcache._native")]
pub(crate) struct Cache {
    pub(crate) inner: crawlcache::Cache,
    /// The writer thread never takes the GIL, so its warnings wait here for the next call.
    warnings: Mutex<Receiver<String>>,
    /// The process that will get to close it. A worker may be killed at any moment.
    closer: Option<u32>,
}

impl Cache {
    pub(crate) fn log_warnings(&self, py: Python<'_>) {
        while let Some(warning) = self.warnings.try_lock().ok().and_then(|warnings| warnings.try_recv().ok())
        {
            warn(py, &warning);
        }
    }

    pub(crate) fn is_worker(&self) -> bool {
        self.closer != Some(std::process::id())
    }

    /// Commits at once, unless this process is sure to do so on its way out.
    pub(crate) fn flush_in_worker(&self) {
        if self.is_worker() {
            self.inner.flush();
        }
    }

    /// Does some work without the GIL.
    pub(crate) fn run<T: Send>(
        &self,
        py: Python<'_>,
        work: impl FnOnce(&crawlcache::Cache) -> Result<T, crawlcache::Error> + Send,
    ) -> PyResult<T> {
        let done = guarded(py, || work(&self.inner));
        self.log_warnings(py);
        done.ok_or_else(|| Error::new_err("the cache failed unexpectedly"))?.map_err(raise)
    }
}

impl Drop for Cache {
    /// Closing may wait for a remote store, which other threads need not do too.
    fn drop(&mut self) {
        Python::try_attach(|py| guarded(py, || self.inner.close()));
    }
}

pub(crate) fn request(asked: &Asked<'_>) -> PyResult<Request> {
    crawlcache_core::parse_url(&asked.1.to_string_lossy()).map_err(|error| wrong("url", error))?;
    asked.request()?.map_err(|error| wrong("url", error))
}

#[pymethods]
impl Cache {
    #[new]
    fn new(
        py: Python<'_>,
        location: Option<&str>,
        options: &Bound<'_, PyDict>,
        is_worker: bool,
    ) -> PyResult<Self> {
        let location = location
            .map_or_else(Location::from_environment, str::parse)
            .map_err(|error| wrong("location", error))?;
        let (sender, warnings) = channel();
        let mut settings = options::settings(options)?;
        settings.on_warning = Arc::new(move |warning| drop(sender.send(warning.to_owned())));
        let inner =
            py.detach(|| crawlcache::Cache::open(&location, settings)).map_err(|error| match error {
                crawlcache::Error::Invalid(invalid) => wrong(&invalid.kind().replace(' ', "_"), invalid),
                other => raise(other),
            })?;
        Ok(Self { inner, warnings: Mutex::new(warnings), closer: (!is_worker).then(std::process::id) })
    }

    #[getter]
    fn location(&self) -> String {
        self.inner.location().to_string()
    }

    #[getter]
    fn is_folder(&self) -> bool {
        matches!(self.inner.location(), Location::Folder(_))
    }

    #[getter]
    fn is_remote(&self) -> bool {
        self.inner.location().is_remote()
    }

    fn entries(&self, py: Python<'_>, filter: &Bound<'_, PyDict>) -> PyResult<Entries> {
        let filter = options::filter(filter)?;
        self.run(py, |cache| Ok(Entries::new(cache, &filter)))
    }

    fn stored(&self, py: Python<'_>, request: Asked<'_>) -> PyResult<Option<Entry>> {
        let request = self::request(&request)?;
        self.run(py, |cache| Ok(cache.stored(&request).map(|entry| Entry::new(cache, entry))))
    }

    /// Verdict, reason, differences from the nearest entry, and all of it as text.
    #[allow(clippy::type_complexity)]
    fn explain(
        &self,
        py: Python<'_>,
        request: Asked<'_>,
    ) -> PyResult<(&str, &str, BTreeMap<String, [Option<String>; 2]>, String)> {
        let request = self::request(&request)?;
        let explanation = self.run(py, |cache| cache.explain(&request))?;
        let differences = explanation.nearest.iter().flat_map(|(_, differences)| differences.clone());
        let differences = differences.map(|each| (each.part, [each.requested, each.stored])).collect();
        Ok((explanation.verdict(), explanation.decision.reason.name(), differences, explanation.to_string()))
    }

    fn reject(&self, py: Python<'_>, request: Asked<'_>) -> PyResult<bool> {
        let request = self::request(&request)?;
        self.run(py, |cache| Ok(cache.reject(&request)))
    }

    fn reject_entry(&self, py: Python<'_>, key: &str, url: &str) -> PyResult<bool> {
        let Ok(key) = u128::from_str_radix(key, 16) else { return Ok(false) };
        self.run(py, |cache| Ok(cache.reject_entry(Digest(key.to_be_bytes()), url)))
    }

    fn remove(&self, py: Python<'_>, filter: &Bound<'_, PyDict>) -> PyResult<u64> {
        let filter = options::filter(filter)?;
        self.run(py, |cache| cache.upkeep().remove(&filter))
    }

    fn clear(&self, py: Python<'_>, host: Option<&str>) -> PyResult<u64> {
        let host = host.map(UrlPattern::for_host).transpose().map_err(|error| wrong("host", error))?;
        self.run(py, |cache| cache.upkeep().clear(host.as_ref()))
    }

    fn stats<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyDict>> {
        let stats = self.run(py, crawlcache::Cache::stats)?;
        let (report, counts, (entries, size)) = (PyDict::new(py), &stats.counts, stats.total(Layer::Http));
        let outcomes = [
            ("hits", Outcome::Hit),
            ("revalidations", Outcome::Revalidated),
            ("stale", Outcome::Stale),
            ("misses", Outcome::Miss),
        ];
        let totals = [
            ("entries", entries),
            ("size", size),
            ("stored_size", stats.stored_size),
            ("bytes_saved", counts.bytes_saved()),
            ("snapshots", stats.total(Layer::Page).0),
            ("renders", counts.renders()),
            ("renders_saved", counts.renders_saved()),
        ];
        for (name, number) in
            totals.into_iter().chain(outcomes.map(|(name, outcome)| (name, counts.get(outcome.name()))))
        {
            report.set_item(name, number)?;
        }
        report.set_item("time_saved", counts.time_saved().as_secs_f64())?;
        report.set_item("counters", &counts.0)?;
        let sites = stats.sites.iter().filter(|site| site.layer == Layer::Http);
        report.set_item("sites", sites.map(|site| (&site.name, site.entries)).collect::<BTreeMap<_, _>>())?;
        Ok(report)
    }

    fn counts(&self) -> BTreeMap<String, u64> {
        self.inner.counts().0
    }

    fn gc(&self, py: Python<'_>, expired: bool) -> PyResult<u64> {
        self.run(py, |cache| cache.upkeep().collect_garbage(expired))
            .map(|done| done.damaged + done.expired + done.evicted)
    }

    /// `cutoff` is in seconds since the epoch.
    fn sweep(&self, py: Python<'_>, cutoff: f64, budget: usize) -> PyResult<u64> {
        let cutoff = UNIX_EPOCH + Duration::try_from_secs_f64(cutoff).unwrap_or_default();
        self.run(py, |cache| cache.upkeep().sweep(cutoff, budget))
    }

    fn flush(&self, py: Python<'_>) {
        guarded(py, || self.inner.flush());
        self.log_warnings(py);
    }

    fn close(&self, py: Python<'_>) {
        guarded(py, || self.inner.close());
        self.log_warnings(py);
    }
}
