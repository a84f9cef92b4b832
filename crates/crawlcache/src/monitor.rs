//! Counters and warnings, for the crates that keep entries of their own.

use crate::{Cache, Error};

/// Reports to a cache's statistics and to its [`on_warning`](crate::Settings::on_warning).
#[derive(Debug, Clone, Copy)]
pub struct Monitor<'a>(&'a Cache);

impl Cache {
    /// Where to count and to warn.
    pub fn monitor(&self) -> Monitor<'_> {
        Monitor(self)
    }
}

impl Monitor<'_> {
    /// Adds to the counter `group/detail`.
    pub fn count(&self, group: &'static str, detail: &'static str, count: u64) {
        self.0.engine.keep_ticking();
        self.0.engine.count(group, detail, count);
    }

    /// Warns, unless there has been a warning lately.
    pub fn warn(&self, message: impl FnOnce() -> String) {
        self.0.engine.warn(message);
    }

    /// Counts a read that failed, and warns of its `consequence`.
    pub fn read_failed(&self, error: &Error, consequence: &str) {
        self.0.engine.fault("read", error, consequence);
    }
}
