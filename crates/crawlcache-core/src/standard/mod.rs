//! RFC 9111, for the strict modes. Section numbers are that document's.

mod directives;
mod freshness;
mod range;

use std::time::{Duration, SystemTime};

use url::Url;

use self::directives::Directives;
pub use self::range::cut_to_range;
use crate::headers::is_among;
use crate::{Action, Digest, Head, Headers, Mode, Reason, Record, Refusal, Request};

/// Statuses that may be stored without word from the origin (RFC 9110 §15.1).
const CACHEABLE_BY_DEFAULT: [u16; 12] = [200, 203, 204, 206, 300, 301, 308, 404, 405, 410, 414, 501];

/// A cache that follows the standard.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Standard {
    /// Whether it serves more than one user.
    pub is_shared: bool,
}

impl Mode {
    /// The standard's rules, if this mode follows them.
    pub fn standard(self) -> Option<Standard> {
        matches!(self, Self::Rfc9111 | Self::Rfc9111Shared)
            .then_some(Standard { is_shared: self == Self::Rfc9111Shared })
    }
}

impl Standard {
    /// Whether the reply to `request` may be stored (§3).
    pub(crate) fn admit(self, request: &Request, head: &Head) -> Result<(), Refusal> {
        let told = Directives::of(&head.headers);
        let is_authorised = request.headers.get("authorization").is_some();
        if head.status < 200
            || head.status == 304
            || (head.status == 206 && request.headers.get("range").is_none())
        {
            Err(Refusal::Status)
        } else if !self.may_keep(head)
            || (self.is_shared && is_authorised && !told.has_any(&["public", "must-revalidate", "s-maxage"]))
        {
            Err(Refusal::Standard)
        } else {
            Ok(())
        }
    }

    /// The part of [`Self::admit`] that also applies to what another mode has stored.
    pub(crate) fn may_keep(self, head: &Head) -> bool {
        let told = Directives::of(&head.headers);
        let is_understood =
            http::StatusCode::from_u16(head.status).is_ok_and(|status| status.canonical_reason().is_some());
        let is_forbidden = if told.has("must-understand") { !is_understood } else { told.has("no-store") };
        let is_allowed = CACHEABLE_BY_DEFAULT.contains(&head.status)
            || told.has_any(&["public", "private"])
            || self.explicit_lifetime(head, &told, SystemTime::UNIX_EPOCH).is_some();
        is_allowed
            && !is_forbidden
            && !(self.is_shared && told.has("private"))
            && head.headers.list("vary").all(|name| name != b"*")
    }

    /// What to do with a stored reply (§4, §5.2.1).
    pub(crate) fn judge(self, request: &Request, record: &Record, now: SystemTime) -> (Action, Reason) {
        let (asked, told) = (Directives::of(&request.headers), Directives::of(&record.head.headers));
        let (age, lifetime) = (Self::age(record, now), self.lifetime(request, record, &told));
        let is_fresh = age < lifetime && !record.is_from_future(now);
        let wants_check = asked.has("no-cache")
            || (asked.is_empty() && request.headers.list("pragma").any(|item| item.eq_ignore_ascii_case(b"no-cache")))
            || asked.seconds("min-fresh").is_some_and(|margin| age + margin > lifetime)
            // A reload leaves alone what is promised never to change (RFC 8246).
            || (asked.seconds("max-age").is_some_and(|most| age >= most) && !(is_fresh && told.has("immutable") && !self.is_shared));
        let is_within = |window: Option<Duration>| {
            self.may_serve_stale(&told) && window.is_some_and(|window| age < lifetime.saturating_add(window))
        };
        if wants_check {
            (Action::Revalidate, Reason::Refresh)
        } else if is_fresh && !told.has("no-cache") {
            (Action::Serve, Reason::Fresh)
        } else if is_within(
            asked.seconds("max-stale").or(asked.is_bare("max-stale").then_some(Duration::MAX)),
        ) {
            (Action::Serve, Reason::StaleAccepted)
        } else if request.control.revalidates_later && is_within(told.seconds("stale-while-revalidate")) {
            (Action::Serve, Reason::StaleWhileRevalidate)
        } else {
            (Action::Revalidate, Reason::Expired)
        }
    }

    /// Whether an expired reply stands in for an origin that cannot be reached (§4.2.4), or that
    /// answers with a server error (RFC 5861).
    pub(crate) fn serves_stale(
        self,
        request: &Request,
        record: &Record,
        status: Option<u16>,
        now: SystemTime,
    ) -> bool {
        let (asked, told) = (Directives::of(&request.headers), Directives::of(&record.head.headers));
        let window = asked.seconds("stale-if-error").or(told.seconds("stale-if-error"));
        let is_within =
            |window| Self::age(record, now) < self.lifetime(request, record, &told).saturating_add(window);
        self.may_serve_stale(&told)
            && status
                .is_none_or(|status| matches!(status, 500 | 502 | 503 | 504) && window.is_some_and(is_within))
    }

    /// Whether the request forbids storing (§5.2.1.5).
    pub(crate) fn is_bypassed_by(request: &Request) -> bool {
        Directives::of(&request.headers).has("no-store")
    }

    /// Whether the request forbids asking the origin (§5.2.1.7).
    pub(crate) fn is_kept_offline_by(request: &Request) -> bool {
        Directives::of(&request.headers).has("only-if-cached")
    }

    /// The URLs whose stored replies this exchange makes out of date (§4.4).
    pub fn invalidated(request: &Request, head: &Head) -> Vec<Url> {
        if matches!(request.method.as_str(), "GET" | "HEAD" | "OPTIONS" | "TRACE")
            || !(200..400).contains(&head.status)
        {
            return Vec::new();
        }
        let named =
            ["location", "content-location"].map(|name| request.url.join(head.headers.text(name)?).ok());
        let own = named.into_iter().flatten().filter(|url| url.origin() == request.url.origin());
        own.chain([request.url.clone()]).collect()
    }

    /// Whether the reply to a POST is also the reply to a GET of its URL (RFC 9110 §9.3.3).
    pub fn also_answers_get(self, request: &Request, head: &Head) -> bool {
        let location =
            head.headers.text("content-location").and_then(|location| request.url.join(location).ok());
        (request.method.as_str(), head.status) == ("POST", 200)
            && location.as_ref() == Some(&request.url)
            && self.explicit_lifetime(head, &Directives::of(&head.headers), SystemTime::UNIX_EPOCH).is_some()
    }

    /// What a request says in one header that a reply varies on, in one spelling (§4.1).
    pub(crate) fn varied_value(request: &Request, reply: &Head, name: &str) -> Option<Digest> {
        request.headers.get(name)?;
        let mut items: Vec<Vec<u8>> = request.headers.list(name).map(<[u8]>::to_vec).collect();
        if name == "accept-language" {
            items.iter_mut().for_each(|item| {
                *item = item.iter().filter(|byte| **byte != b' ').map(u8::to_ascii_lowercase).collect()
            });
            items.sort();
            // The stored language is right for anyone who ranks it first.
            let language = reply.headers.get("content-language").unwrap_or_default().to_ascii_lowercase();
            let is_first = |item: &Vec<u8>| {
                item.strip_prefix(&language[..]).is_some_and(|rest| is_among(rest, &["", ";q=1", ";q=1.0"]))
            };
            if !language.is_empty() && items.iter().any(is_first) {
                items = vec![language];
            }
        }
        Some(Digest::of_fields(items))
    }

    fn may_serve_stale(self, told: &Directives) -> bool {
        !(told.has_any(&["must-revalidate", "no-cache"])
            || (self.is_shared && told.has_any(&["proxy-revalidate", "s-maxage"])))
    }
}

/// Takes out the headers that are about one connection (RFC 9110 §7.6.1).
pub fn strip_hop_by_hop(headers: &mut Headers) {
    const FIXED: [&str; 10] = [
        "connection",
        "keep-alive",
        "proxy-authenticate",
        "proxy-authentication-info",
        "proxy-authorization",
        "proxy-connection",
        "te",
        "trailer",
        "transfer-encoding",
        "upgrade",
    ];
    let named: Vec<Vec<u8>> = headers.list("connection").map(<[u8]>::to_vec).collect();
    headers.retain(|name, _| !is_among(name, &FIXED) && !is_among(name, &named));
}
