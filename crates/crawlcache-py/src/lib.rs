//! `crawlcache._native`: converts arguments and errors, and nothing else. `python/crawlcache` is its
//! only user, and `_native.pyi` describes it.

mod adapter;
mod cache;
mod changes;
mod convert;
mod cookies;
mod entry;
mod errors;
mod extractor;
mod fetch;
mod hit;
mod options;
mod pages;
mod request;
mod selector_sets;
mod sender;
mod store_if;

use std::ffi::OsString;

use pyo3::prelude::*;

/// Runs the `crawlcache` command, and returns its exit code.
#[pyfunction]
fn run_command(py: Python<'_>, arguments: Vec<OsString>) -> u8 {
    py.detach(|| crawlcache_cli::run(arguments))
}

/// The proxy that libcurl takes for a URL, given its options for the proxy and for the hosts that go round it.
#[pyfunction]
fn curl_proxy(url: &str, proxy: Option<String>, exempt: Option<String>) -> Option<String> {
    crawlcache_client::curl_proxy(&url.parse().ok()?, proxy, exempt)
}

#[pymodule]
fn _native(module: &Bound<'_, PyModule>) -> PyResult<()> {
    crawlcache::commit_on_sigterm();
    module.add("__version__", env!("CARGO_PKG_VERSION"))?;
    module.add_function(wrap_pyfunction!(run_command, module)?)?;
    module.add_function(wrap_pyfunction!(curl_proxy, module)?)?;
    module.add_function(wrap_pyfunction!(cookies::cookies_match, module)?)?;
    module.add_function(wrap_pyfunction!(changes::changes, module)?)?;
    module.add_function(wrap_pyfunction!(changes::diff, module)?)?;
    module.add_function(wrap_pyfunction!(selector_sets::dom_skeleton_hash, module)?)?;
    module.add_function(wrap_pyfunction!(selector_sets::read_columns, module)?)?;
    module.add_class::<cache::Cache>()?;
    module.add_class::<adapter::Adapter>()?;
    module.add_class::<adapter::Wait>()?;
    module.add_class::<entry::Entries>()?;
    module.add_class::<entry::Entry>()?;
    module.add_class::<extractor::Extractor>()?;
    module.add_class::<extractor::Llm>()?;
    module.add_class::<selector_sets::SelectorSets>()?;
    module.add_class::<fetch::Fetch>()?;
    module.add_class::<hit::Hit>()?;
    module.add_class::<store_if::Reply>()?;
    pages::register(module)?;
    Ok(())
}
