//! Lifetimes and ages (§4.2).

use std::time::{Duration, SystemTime};

use super::directives::{self, Directives};
use super::{CACHEABLE_BY_DEFAULT, Standard};
use crate::headers::date;
use crate::{Head, Record, Request, Ttl};

const LONGEST_HEURISTIC: Duration = Duration::from_hours(24);

fn since(later: SystemTime, earlier: SystemTime) -> Duration {
    later.duration_since(earlier).unwrap_or_default()
}

impl Standard {
    /// The time since the origin made or confirmed a reply, the caches before us included (§4.2.3).
    pub fn age(record: &Record, now: SystemTime) -> Duration {
        let headers = &record.head.headers;
        let apparent = date(headers, "date").map(|date| since(record.checked_at, date));
        let told = headers.list("age").next().and_then(directives::seconds).map(|age| age + record.elapsed);
        apparent.max(told).unwrap_or_default() + record.age(now)
    }

    pub(super) fn lifetime(self, request: &Request, record: &Record, told: &Directives) -> Duration {
        let head = &record.head;
        let heuristic = || {
            let made = date(&head.headers, "date").unwrap_or(record.checked_at);
            let modified = date(&head.headers, "last-modified")
                .filter(|_| CACHEABLE_BY_DEFAULT.contains(&head.status) || told.has("public"));
            modified.map_or(Duration::ZERO, |modified| (since(made, modified) / 10).min(LONGEST_HEURISTIC))
        };
        match request.control.ttl {
            Some(Ttl::For(ttl)) => ttl,
            Some(Ttl::Forever) => Duration::MAX,
            None => self.explicit_lifetime(head, told, record.checked_at).unwrap_or_else(heuristic),
        }
    }

    /// A lifetime that cannot be read is over (§4.2.1, §5.3).
    pub(super) fn explicit_lifetime(
        self,
        head: &Head,
        told: &Directives,
        received: SystemTime,
    ) -> Option<Duration> {
        let names: &[&str] = if self.is_shared { &["s-maxage", "max-age"] } else { &["max-age"] };
        if let Some(name) = names.iter().find(|name| told.has(name)) {
            return Some(told.seconds(name).unwrap_or_default());
        }
        head.headers.get("expires")?;
        let made = date(&head.headers, "date").unwrap_or(received);
        Some(date(&head.headers, "expires").map_or(Duration::ZERO, |expires| since(expires, made)))
    }
}
