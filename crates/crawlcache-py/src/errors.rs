//! The engine's errors as the exceptions of `crawlcache.errors`.

use std::panic::{AssertUnwindSafe, catch_unwind};

use crawlcache_extract::ExtractError;
use pyo3::prelude::*;

pyo3::import_exception!(crawlcache.errors, Error);
pyo3::import_exception!(crawlcache.errors, SettingError);
pyo3::import_exception!(crawlcache.errors, OpenError);
pyo3::import_exception!(crawlcache.errors, OfflineMiss);
pyo3::import_exception!(crawlcache.errors, InputError);
pyo3::import_exception!(crawlcache.errors, NoSelectors);
pyo3::import_exception!(crawlcache.errors, LlmError);

pub(crate) fn raise(error: crawlcache::Error) -> PyErr {
    match error {
        crawlcache::Error::Invalid(_) => SettingError::new_err(error.to_string()),
        crawlcache::Error::Open { .. } => OpenError::new_err(error.to_string()),
        _ => Error::new_err(error.to_string()),
    }
}

pub(crate) fn refuse(error: ExtractError) -> PyErr {
    match error {
        ExtractError::NoSelectors(_) => NoSelectors::new_err(error.to_string()),
        ExtractError::Synthesis(_) => LlmError::new_err(error.to_string()),
        ExtractError::Cache(error) => raise(error),
        _ => InputError::new_err(error.to_string()),
    }
}

pub(crate) fn wrong(option: &str, why: impl std::fmt::Display) -> PyErr {
    SettingError::new_err(format!("{option}: {why}"))
}

/// Does the engine's work without the GIL. A panic gives `None` and a warning: PyO3 would raise an
/// exception that `except Exception` does not catch.
pub(crate) fn guarded<T: Send>(py: Python<'_>, work: impl FnOnce() -> T + Send) -> Option<T> {
    let done = py.detach(|| catch_unwind(AssertUnwindSafe(work)).ok());
    if done.is_none() {
        warn(py, "the cache failed unexpectedly; going on without it");
    }
    done
}

pub(crate) fn warn(py: Python<'_>, warning: &str) {
    let logger = py.import("logging").and_then(|logging| logging.call_method1("getLogger", ("crawlcache",)));
    let _ = logger.and_then(|logger| logger.call_method1("warning", ("%s", warning)));
}
