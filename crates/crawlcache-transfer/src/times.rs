//! Times as archives write them.

use std::time::{Duration, SystemTime, UNIX_EPOCH};

use crate::report::{Fault, damaged};

pub(crate) fn time_of_seconds(text: &str) -> Result<SystemTime, Fault> {
    let since = text.trim().parse().ok().and_then(|seconds| Duration::try_from_secs_f64(seconds).ok());
    since.and_then(|since| UNIX_EPOCH.checked_add(since)).ok_or_else(|| damaged("its timestamp is invalid"))
}

pub(crate) fn time_of_date(text: &str) -> Result<SystemTime, Fault> {
    let time = text.trim().parse::<jiff::Timestamp>().ok().filter(|time| time.as_second() >= 0);
    let invalid = || damaged(format!("its date {text:?} is not like 2026-12-31T23:59:59Z"));
    time.and_then(|time| time.try_into().ok()).ok_or_else(invalid)
}

pub(crate) fn timestamp(time: SystemTime) -> jiff::Timestamp {
    time.try_into().unwrap_or(jiff::Timestamp::MAX)
}
