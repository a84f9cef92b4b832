//! Stored selector sets: those that were learned, and those under Silkweb's keys.

use std::time::Duration;

use crawlcache::UrlPattern;
use crawlcache_extract::{
    KeyedSet, KeyedSets, Limits, Page, Selector, StoredSet, clear_selector_sets, edit_selector_set,
    remove_selector_set, selector_sets,
};
use pyo3::prelude::*;

use crate::cache::Cache;
use crate::errors::{refuse, wrong};
use crate::extractor::{page_text, page_url};

#[pyfunction]
pub(crate) fn dom_skeleton_hash(py: Python<'_>, html: &Bound<'_, PyAny>) -> PyResult<String> {
    let html = page_text(html)?;
    py.detach(|| crawlcache_html::dom_skeleton_hash(&html, Limits::default()))
        .map_err(|error| refuse(crawlcache_extract::InputError::from(error).into()))
}

fn host_pattern(host: Option<&str>) -> PyResult<Option<UrlPattern>> {
    host.map(UrlPattern::for_host).transpose().map_err(|error| wrong("host", error))
}

#[pyclass(frozen, module = "crawlcache._native")]
pub(crate) struct SelectorSets(Py<Cache>);

impl SelectorSets {
    fn keyed<T: Send>(
        &self,
        py: Python<'_>,
        work: impl FnOnce(KeyedSets) -> Result<T, crawlcache::Error> + Send,
    ) -> PyResult<T> {
        self.0.get().run(py, |cache| work(KeyedSets(cache.clone())))
    }
}

#[pymethods]
impl SelectorSets {
    #[new]
    fn new(cache: Py<Cache>) -> Self {
        Self(cache)
    }

    /// Each set as JSON.
    fn learned(&self, py: Python<'_>, host: Option<&str>) -> PyResult<Vec<String>> {
        let host = host_pattern(host)?;
        let sets = self.0.get().run(py, |cache| selector_sets(cache, host.as_ref()))?;
        Ok(sets.iter().map(StoredSet::to_json).map(|set| set.to_string()).collect())
    }

    fn edit(&self, py: Python<'_>, id: &str, json: &str) -> PyResult<()> {
        self.0.get().run(py, |cache| Ok(edit_selector_set(cache, id, json)))?.map_err(refuse)
    }

    fn remove(&self, py: Python<'_>, id: &str) -> PyResult<()> {
        self.0.get().run(py, |cache| Ok(remove_selector_set(cache, id)))?.map_err(refuse)
    }

    fn clear(&self, py: Python<'_>, host: Option<&str>) -> PyResult<usize> {
        let host = host_pattern(host)?;
        self.0.get().run(py, |cache| clear_selector_sets(cache, host.as_ref()))
    }

    fn get_keyed(
        &self,
        py: Python<'_>,
        domain: &str,
        key: &str,
        ttl: Option<f64>,
    ) -> PyResult<Option<KeyedSet>> {
        let ttl = ttl.and_then(|seconds| Duration::try_from_secs_f64(seconds.max(0.0)).ok());
        self.keyed(py, |sets| Ok(sets.get(domain, key, ttl)))
    }

    fn set_keyed(&self, py: Python<'_>, domain: &str, key: &str, set: KeyedSet) -> PyResult<()> {
        self.keyed(py, |sets| {
            sets.set(domain, key, &set);
            Ok(())
        })
    }

    fn remove_keyed(&self, py: Python<'_>, domain: &str, key: &str) -> PyResult<()> {
        self.keyed(py, |sets| {
            sets.remove(domain, key);
            Ok(())
        })
    }

    fn clear_keyed(&self, py: Python<'_>, domain: Option<&str>) -> PyResult<u64> {
        self.keyed(py, |sets| sets.clear(domain))
    }

    fn keyed_domains(&self, py: Python<'_>) -> PyResult<Vec<String>> {
        self.keyed(py, |sets| sets.domains())
    }
}

/// The rows that a set in Silkweb's form finds, as JSON.
#[pyfunction]
pub(crate) fn read_columns(
    py: Python<'_>,
    html: &Bound<'_, PyAny>,
    set: Vec<(String, Vec<String>)>,
    url: &str,
) -> PyResult<String> {
    let (html, url) = (page_text(html)?, page_url(url)?);
    let read = || {
        let compile = |(name, fallbacks): (String, Vec<String>)| {
            let fallbacks: Result<Vec<Selector>, _> =
                fallbacks.iter().map(|text| text.parse::<Selector>()).collect();
            fallbacks.map(|fallbacks| (name, fallbacks))
        };
        let set = set.into_iter().map(compile).collect::<Result<_, crawlcache_extract::InputError>>()?;
        let page = Page::parse(&url, &html, Limits::default())?;
        crawlcache_extract::read_columns(&set, &page)
    };
    let rows = py.detach(read).map_err(|error| refuse(error.into()))?;
    Ok(serde_json::to_string(&rows).expect("records are JSON values"))
}
