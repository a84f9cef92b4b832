//! Durations and sizes as users type them.

use std::time::{Duration, SystemTime};

use crate::Invalid;

/// Parses `90`, `90s`, `1.5h`, `7d` or `1d 12h`. A bare number is seconds.
pub fn parse_duration(text: &str) -> Result<Duration, Invalid> {
    let lower = text.trim().to_ascii_lowercase();
    // jiff takes no fractions of days.
    let (number, scale) = lower.strip_suffix('d').map_or((lower.as_str(), 1.0), |days| (days, 86_400.0));
    let duration = match number.trim().parse::<f64>() {
        Ok(number) => Duration::try_from_secs_f64(number * scale).ok(),
        Err(_) => (lower.parse::<jiff::Span>().ok())
            .and_then(|span| span.to_duration(jiff::SpanRelativeTo::days_are_24_hours()).ok())
            .and_then(|signed| signed.try_into().ok()),
    };
    duration.ok_or_else(|| {
        Invalid::new("duration", text, "use seconds, or a number with s, m, h, d or w, such as 7d")
    })
}

/// Parses `500000`, `10MB` (10⁶ each) or `2GiB` (2³⁰ each).
pub fn parse_size(text: &str) -> Result<u64, Invalid> {
    let size = text.trim().parse::<bytesize::ByteSize>();
    size.map(|size| size.as_u64())
        .map_err(|_| Invalid::new("size", text, "use bytes, or a number with KB, MB, GB, MiB or GiB"))
}

/// A size for people, such as `1.2 MB`.
pub fn show_size(bytes: u64) -> String {
    bytesize::ByteSize(bytes).display().si().to_string()
}

/// A duration for people, in its largest unit, such as `3.5h`.
pub fn show_duration(duration: Duration) -> String {
    let seconds = duration.as_secs_f64();
    let units = [(86_400.0, "d"), (3_600.0, "h"), (60.0, "m"), (1.0, "s")];
    match units.into_iter().find(|(length, _)| seconds >= *length) {
        Some((length, unit)) => format!("{}{unit}", (seconds / length * 10.0).floor() / 10.0),
        None => format!("{}ms", duration.as_millis()),
    }
}

/// A time in UTC, such as `2027-01-04T09:30:00Z`.
pub fn show_time(time: SystemTime) -> String {
    jiff::Timestamp::try_from(time).map_or_default(|time| format!("{time:.0}"))
}
