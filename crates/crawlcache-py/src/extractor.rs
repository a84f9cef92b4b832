//! The selector layer's extractor, and its two sources of examples.

use std::borrow::Cow;
use std::cell::RefCell;
use std::sync::Arc;

use crawlcache_crawl::record_changes_since;
use crawlcache_extract::watch::Watch;
use crawlcache_extract::{Limits, Options, Question, SynthesisError};
use pyo3::prelude::*;
use pyo3::types::{PyBytes, PyDict, PyString};
use url::Url;

use crate::cache::Cache;
use crate::errors::{InputError, refuse, wrong};
use crate::options::given;

thread_local! {
    /// What the caller's function raised. It runs on the thread that asked for the page.
    static RAISED: RefCell<Option<PyErr>> = const { RefCell::new(None) };
}

/// A page as text, or as bytes in the encoding that it names.
pub(crate) fn page_text<'a>(html: &'a Bound<'_, PyAny>) -> PyResult<Cow<'a, str>> {
    match (html.cast::<PyString>(), html.cast::<PyBytes>()) {
        (Ok(text), _) => Ok(text.to_string_lossy()),
        (_, Ok(bytes)) => Ok(crawlcache_html::decode_text(bytes.as_bytes(), None)),
        _ => Err(InputError::new_err(format!(
            "html: it must be str or bytes, not {}",
            html.get_type().name()?
        ))),
    }
}

pub(crate) fn page_url(url: &str) -> PyResult<Url> {
    url.trim().parse().map_err(|error| InputError::new_err(format!("url: {error}")))
}

#[pyclass(frozen, module = "crawlcache._native")]
pub(crate) struct Llm(crawlcache_extract::Llm);

#[pymethods]
impl Llm {
    #[new]
    fn new(url: &str, model: &str, api_key: Option<String>, options: &Bound<'_, PyDict>) -> PyResult<Self> {
        let mut llm =
            crawlcache_extract::Llm::new(url, model, api_key).map_err(|error| wrong("llm", error))?;
        for option in given(options) {
            match option.name.as_str() {
                "context" => {
                    let tokens = option.take::<u32>("a number of tokens")?;
                    let smallest = crawlcache_extract::Llm::SMALLEST_CONTEXT;
                    llm.context = Some(
                        (tokens >= smallest)
                            .then_some(tokens)
                            .ok_or_else(|| wrong("context", format!("it must be at least {smallest}")))?,
                    );
                }
                "timeout" => llm.timeout = option.duration()?,
                _ => return Err(option.unknown()),
            }
        }
        Ok(Self(llm))
    }
}

/// Calls `function`, which gives its records as JSON.
fn ask(function: &Py<PyAny>, question: &Question<'_>) -> Result<serde_json::Value, SynthesisError> {
    let Question { url, html, text, .. } = question;
    let parts = (url, *html, text, question.instructions(), question.message());
    let reply = Python::attach(|py| {
        function.call1(py, parts).and_then(|reply| reply.extract::<String>(py)).map_err(|error| {
            let why = error.to_string();
            RAISED.set(Some(error));
            SynthesisError::Unavailable(why)
        })
    });
    serde_json::from_str(&reply?).map_err(|error| SynthesisError::BadReply(error.to_string()))
}

#[pyclass(frozen, module = "crawlcache._native")]
pub(crate) struct Extractor {
    inner: crawlcache_extract::Extractor,
    cache: Py<Cache>,
}

#[pymethods]
impl Extractor {
    #[new]
    fn new(cache: Py<Cache>, schema: &str, settings: &Bound<'_, PyDict>) -> PyResult<Self> {
        let schema = schema.parse().map_err(|error| InputError::new_err(format!("{error}")))?;
        let mut options = Options::default();
        let Limits { size, depth } = &mut options.limits;
        for option in given(settings) {
            match option.name.as_str() {
                "llm" => {
                    options.synthesizer = Some(Arc::new(option.take::<Py<Llm>>("an Llm")?.get().0.clone()))
                }
                "synthesize" => {
                    let function = option.value.unbind();
                    options.synthesizer =
                        Some(Arc::new(move |question: &Question<'_>| ask(&function, question)));
                }
                "budget" => options.budget = option.take("a whole number from 0")?,
                "ttl" => options.ttl = option.ttl()?,
                "max_html_size" => *size = option.size()?.try_into().unwrap_or(u32::MAX),
                "max_html_depth" => *depth = option.take("a whole number from 0")?,
                _ => return Err(option.unknown()),
            }
        }
        Ok(Self { inner: crawlcache_extract::Extractor::new(&cache.get().inner, schema, options), cache })
    }

    fn learn(&self, py: Python<'_>, url: &str, html: &Bound<'_, PyAny>, records: &str) -> PyResult<()> {
        let (url, html) = (page_url(url)?, page_text(html)?);
        let records = serde_json::from_str(records)
            .map_err(|error| InputError::new_err(format!("records: {error}")))?;
        self.cache.get().run(py, |_| Ok(self.inner.learn(&url, &html, &records)))?.map_err(refuse)
    }

    /// The records as JSON.
    fn extract(&self, py: Python<'_>, url: &str, html: &Bound<'_, PyAny>) -> PyResult<String> {
        let (url, html) = (page_url(url)?, page_text(html)?);
        let records = self.cache.get().run(py, |_| Ok(self.inner.extract(&url, &html)))?;
        RAISED.take().map_or(Ok(()), Err)?;
        Ok(serde_json::to_string(&records.map_err(refuse)?).expect("records are JSON values"))
    }

    /// The records that changed, as JSON.
    fn changes(
        &self,
        py: Python<'_>,
        url: &str,
        key: Vec<String>,
        crawl: &Bound<'_, PyDict>,
    ) -> PyResult<String> {
        let watch = Watch::new(&self.inner, &key).map_err(|error| wrong("key", error))?;
        let (fetcher, plan, began) = crate::changes::crawl_again(py, self.cache.get(), url, crawl)?;
        let changes = self.cache.get().run(py, |_| record_changes_since(&fetcher, &plan, &watch, began));
        RAISED.take().map_or(Ok(()), Err)?;
        Ok(changes?.to_json().to_string())
    }

    /// The tally as JSON.
    fn stats(&self) -> String {
        serde_json::json!(self.inner.tally()).to_string()
    }
}
