//! The two decisions: what to do with a request, and whether to store its reply.

use std::time::{Duration, SystemTime};

use bytes::Bytes;

use crate::coding::{self, CodingError};
use crate::rule::{Effect, STORED_STATUSES, Statement};
use crate::soft_error::soft_error;
use crate::standard::Standard;
use crate::{
    Action, Address, Body, Decision, Head, Headers, Media, Mode, Reason, Record, Refusal, Reply, Request,
    Role, Rule, Ttl, challenge_vendor,
};

/// The settings that the decisions depend on. Freshness is judged when reading, so changing them
/// applies to what is already stored.
#[derive(Debug, Clone)]
pub struct Policy {
    /// When the origin is asked.
    pub mode: Mode,
    /// How long entries stay fresh where no rule applies.
    pub ttl: Ttl,
    /// The first that applies wins.
    pub rules: Vec<Rule>,
    /// The methods that are cached.
    pub methods: Vec<String>,
    /// A body larger than this, decoded, passes through unstored.
    pub max_body: u64,
    /// Whether errors and bans that come with status 200 are kept out.
    pub detects_errors: bool,
    /// How much of the caching is ours to do.
    pub role: Role,
    /// Whether logins are served like any other reply, as they are offline.
    pub replays_logins: bool,
}

impl Default for Policy {
    fn default() -> Self {
        Self {
            mode: Mode::default(),
            ttl: Ttl::For(Duration::from_hours(24)),
            rules: Vec::new(),
            methods: vec!["GET".into(), "HEAD".into()],
            max_body: 256 << 20,
            detects_errors: true,
            role: Role::default(),
            replays_logins: false,
        }
    }
}

/// A note that names the only mode which may serve an entry.
const ONLY_IN_MODE: &str = "mode";

impl Policy {
    /// The decision for a request that the cache has no part in, which needs no key. `url` is its stored URL.
    pub fn screen(&self, request: &Request, url: &str) -> Option<Decision> {
        let offline = self.mode == Mode::Offline;
        let has = |name: &str| request.headers.get(name).is_some();
        let is_strict = self.mode.standard().is_some();
        let reason = if request.control.bypass || (is_strict && Standard::is_bypassed_by(request)) {
            Reason::Bypass
        } else if !self.replays(request, url) {
            Reason::Method
        } else if request.body.is_none()
            || (self.role == Role::Cache && !matches!(request.url.scheme(), "http" | "https"))
            || (has("range") && !is_strict)
            || ["if-range", "if-match", "if-unmodified-since", "upgrade"].into_iter().any(has)
        {
            Reason::Uncacheable
        } else {
            return None;
        };
        Some(Decision { action: if offline { Action::Fail } else { Action::Pass }, reason })
    }

    /// Serve, revalidate or fetch. `url` is the request's stored URL, and `run_started` is when
    /// the cache was opened.
    pub fn decide(
        &self,
        request: &Request,
        url: &str,
        stored: Option<&Record>,
        now: SystemTime,
        run_started: SystemTime,
    ) -> Decision {
        let control = &request.control;
        let now = control.now.unwrap_or(now);
        let stored = stored.filter(|record| self.may_use(record));
        let ttl = self.ttl_of(url, stored.map(|record| &record.head));
        let (action, reason) = match (self.mode, stored, ttl) {
            (Mode::Offline, _, _) if control.retry => (Action::Fail, Reason::Retry),
            (Mode::Offline, Some(_), _) => (Action::Serve, Reason::Offline),
            (Mode::Offline, None, _) => (Action::Fail, Reason::Absent),
            (_, None, None) => (Action::Pass, Reason::Rule),
            // The new reply may have another content type, which the rule lets in.
            (_, Some(_), None) => (Action::Fetch, Reason::Rule),
            (_, None, Some(_)) => (Action::Fetch, Reason::Absent),
            (_, Some(_), _) if control.retry => (Action::Fetch, Reason::Retry),
            (_, Some(_), _) if control.refresh => (Action::Revalidate, Reason::Refresh),
            (mode, Some(record), _) if let Some(standard) = mode.standard() => {
                standard.judge(request, record, now)
            }
            (Mode::Refresh, Some(record), _)
                if record.checked_at < run_started || record.is_from_future(now) =>
            {
                (Action::Revalidate, Reason::Refresh)
            }
            (_, Some(record), Some(ttl))
                if record
                    .is_fresh(control.ttl.unwrap_or(ttl).for_job(control.job_started.is_some()), now) =>
            {
                (Action::Serve, Reason::Fresh)
            }
            (Mode::Refresh, Some(_), _) => (Action::Revalidate, Reason::Refresh),
            (_, Some(_), _) => (Action::Revalidate, Reason::Expired),
        };
        if action != Action::Serve && self.mode.standard().is_some() && Standard::is_kept_offline_by(request)
        {
            return Decision { action: Action::Fail, reason };
        }
        let is_left_to_host = action == Action::Revalidate && self.role != Role::Cache;
        Decision { action: if is_left_to_host { Action::Fetch } else { action }, reason }
    }

    /// Whether requests like this one are answered from the cache.
    pub fn replays(&self, request: &Request, url: &str) -> bool {
        self.mode == Mode::Offline
            || self.role != Role::Cache
            || self.names(&request.method)
            || (request.method == "POST" && self.statement_on(url) == Some(Statement::ReadOnly))
    }

    /// Whether this is among the methods that are cached.
    pub(crate) fn names(&self, method: &str) -> bool {
        self.methods.iter().any(|each| each.eq_ignore_ascii_case(method))
    }

    /// What the first rule that says so has stated about requests for a URL.
    pub(crate) fn statement_on(&self, url: &str) -> Option<Statement> {
        self.rules.iter().find_map(|rule| match rule.effect {
            Effect::States(statement) => (rule.applies(url, None) == Some(true)).then_some(statement),
            _ => None,
        })
    }

    /// Whether logins and their forms go to the origin, whatever is stored.
    pub fn fetches_logins(&self) -> bool {
        self.mode != Mode::Offline && !self.replays_logins
    }

    /// Whether the stored copy stands in for an origin that cannot be reached (`None`) or that
    /// answers with this status.
    pub fn serves_stale(
        &self,
        decision: Decision,
        request: &Request,
        stored: &Record,
        status: Option<u16>,
        now: SystemTime,
    ) -> bool {
        matches!((decision.action, decision.reason), (Action::Revalidate, Reason::Expired | Reason::Poll))
            && match self.mode.standard() {
                Some(standard) => standard.serves_stale(request, stored, status, now),
                None => status.is_none_or(|status| (500..600).contains(&status)),
            }
    }

    /// The time from which the age of a reply that arrives `now` is counted.
    pub fn checked_at(&self, request: &Request, now: SystemTime) -> SystemTime {
        let start = request.control.job_started.filter(|_| self.mode.standard().is_none());
        start.map_or(now, |start| start.min(now))
    }

    /// Whether a record is one that this mode could have stored.
    pub fn may_use(&self, record: &Record) -> bool {
        let head = &record.head;
        record.notes.get(ONLY_IN_MODE).is_none_or(|mode| mode == self.mode.name())
            && self
                .mode
                .standard()
                .map_or_else(|| self.keeps_status(head.status), |standard| standard.may_keep(head))
    }

    fn keeps_status(&self, status: u16) -> bool {
        let is_whole = status >= 200 && !matches!(status, 206 | 304);
        match self.role {
            Role::Cache => STORED_STATUSES.contains(&status),
            Role::Storage => is_whole && status < 500 && !matches!(status, 401 | 403 | 407 | 408 | 425 | 429),
            Role::StorageOfErrorsToo => is_whole,
        }
    }

    /// The TTL by the rules; `None` means never store.
    pub fn ttl_of(&self, url: &str, reply: Option<&Head>) -> Option<Ttl> {
        for rule in &self.rules {
            let Effect::Lasts(ttl) = rule.effect else { continue };
            match rule.applies(url, reply) {
                Some(true) => return ttl,
                Some(false) => {}
                None => break,
            }
        }
        Some(self.ttl)
    }

    /// The part of [`Self::admit`] that needs no body, so that a refused one is never buffered.
    pub fn admit_head(&self, request: &Request, url: &str, head: &Head) -> Result<(), Refusal> {
        if challenge_vendor(head, &[]).is_some() {
            return Err(Refusal::Challenge);
        }
        match self.mode.standard() {
            Some(standard) => standard.admit(request, head)?,
            None if !self.keeps_status(head.status) => return Err(Refusal::Status),
            None => {}
        }
        self.ttl_of(url, Some(head)).map(drop).ok_or(Refusal::Rule)
    }

    /// Whether a reply is stored; if so, its decoded body. The reply is changed to describe that.
    pub fn admit(&self, request: &Request, address: &Address, reply: &mut Reply) -> Result<Bytes, Refusal> {
        self.admit_head(request, &address.url, &reply.head)?;
        self.admit_body(address, reply)
    }

    /// The rest of [`Self::admit`], for a reply whose head was admitted.
    pub fn admit_body(&self, address: &Address, reply: &mut Reply) -> Result<Bytes, Refusal> {
        let is_strict = self.mode.standard().is_some();
        // The standard has a cache keep what it cannot read.
        let stays_encoded =
            is_strict && (reply.head.status == 206 || coding::is_foreign(&reply.head.headers));
        if stays_encoded || address.is_widened {
            reply.notes.set(ONLY_IN_MODE, self.mode.name());
        }
        if address.method == "HEAD" {
            return Ok(Bytes::new());
        }
        let body = if reply.head.status == 204 { Bytes::new() } else { self.decode(reply, stays_encoded)? };
        let is_page = reply.head.status == 200 && reply.head.media_type().media() == Media::Html;
        if is_page && body.trim_ascii_start().is_empty() {
            return Err(Refusal::EmptyPage);
        } else if challenge_vendor(&reply.head, &body).is_some() {
            return Err(Refusal::Challenge);
        } else if self.looks_for_errors() && soft_error(&reply.head, &body).is_some() {
            return Err(Refusal::ErrorPage);
        }
        if !stays_encoded {
            reply.head.describe_decoded(body.len());
        }
        Ok(body)
    }

    /// Whether a reply with status 200 may be taken for an error. Under the standard, or a framework's policy that
    /// follows it, the origin says what may be kept.
    pub fn looks_for_errors(&self) -> bool {
        self.detects_errors && self.mode.standard().is_none() && self.role != Role::StorageOfErrorsToo
    }

    /// The body of a reply that is not stored, if it can be read.
    pub fn decoded(&self, reply: &Reply) -> Option<Bytes> {
        self.decode(reply, false).ok()
    }

    fn decode(&self, reply: &Reply, stays_encoded: bool) -> Result<Bytes, Refusal> {
        let headers = &reply.head.headers;
        match &reply.body {
            _ if reply.held_size() as u64 > self.max_body => Err(Refusal::TooLarge),
            Body::Decoded { .. } if stays_encoded && headers.get("content-encoding").is_some() => {
                Err(Refusal::Undecodable)
            }
            Body::Decoded { bytes, .. } => Ok(bytes.clone()),
            Body::Wire(wire) => {
                let promised = headers.text("content-length").and_then(|length| length.parse::<usize>().ok());
                if headers.get("transfer-encoding").is_none()
                    && promised.is_some_and(|length| wire.len() < length)
                {
                    return Err(Refusal::CutShort);
                } else if stays_encoded {
                    return Ok(wire.clone());
                }
                coding::decode(headers, wire.clone(), self.max_body).map_err(|error| match error {
                    CodingError::TooLarge(_) => Refusal::TooLarge,
                    CodingError::Undecodable(_) => Refusal::Undecodable,
                })
            }
        }
    }
}

impl Decision {
    /// The headers that make the request a conditional one. A caller that validates a copy of its
    /// own gets the origin's answer to that.
    pub fn conditions(self, request: &Request, stored: &Head) -> Headers {
        if self.action != Action::Revalidate
            || stored.status != 200
            || request.is_conditional()
            || !matches!(request.method.as_str(), "GET" | "HEAD")
        {
            return Headers::default();
        }
        [("If-None-Match", "etag"), ("If-Modified-Since", "last-modified")]
            .into_iter()
            .filter_map(|(condition, validator)| Some((condition, stored.headers.get(validator)?)))
            // Clients refuse to send other bytes, which would fail the request.
            .filter(|(_, value)| !value.is_empty() && value.iter().all(|byte| matches!(byte, b' '..=b'~')))
            .collect()
    }
}
