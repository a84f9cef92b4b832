//! The two decisions: what to do with a request, and whether to store its reply.

use std::time::{Duration, SystemTime};

use bytes::Bytes;

use crate::coding::{self, CodingError};
use crate::{Body, Head, Headers, Media, Record, Reply, Request, Rule, Ttl, challenge_vendor};

crate::named_enum! {
    /// When the origin is asked.
    #[derive(Default)]
    pub enum Mode {
        /// Serve for the TTL, whatever the origin's caching headers say; then revalidate.
        #[default]
        Replay = "replay",
        /// Serve any stored copy, and never touch the network.
        Offline = "offline",
        /// Revalidate every entry once in this run.
        Refresh = "refresh",
    }
}

crate::named_enum! {
    /// Why a request was treated as it was.
    pub enum Reason {
        /// The stored copy is within its TTL.
        Fresh = "fresh",
        /// Offline, any stored copy will do.
        Offline = "offline",
        /// The origin confirmed the stored copy.
        NotModified = "not-modified",
        /// The origin failed, so the expired copy was served.
        OriginFailed = "origin-failed",
        /// Nothing is stored under this key.
        Absent = "absent",
        /// The stored copy is past its TTL.
        Expired = "expired",
        /// The mode or the request asks for a refresh.
        Refresh = "refresh",
        /// A retry never gets the stored copy.
        Retry = "retry",
        /// The stored copy is damaged, or the store cannot be read.
        Unreadable = "unreadable",
        /// The request asks to bypass the cache, or the cache is off.
        Bypass = "bypass",
        /// This method is not cached.
        Method = "method",
        /// The request is for a range, has a precondition or a streamed body, or is not HTTP.
        Uncacheable = "uncacheable",
        /// A rule says never to store this.
        Rule = "rule",
        /// The request is a login or its form, which the site has to see.
        Login = "login",
    }
}

/// How much of the caching is ours to do.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub enum Role {
    /// All of it.
    #[default]
    Cache,
    /// A framework's own cache revalidates, merges requests and handles failures. We keep its
    /// replies, of any scheme and status, but for bans and server errors.
    Storage,
    /// Likewise, under a policy that knows which errors to keep.
    StorageOfErrorsToo,
}

crate::named_enum! {
    /// Why a reply was not stored.
    pub enum Refusal {
        /// Its status is an error that may pass, or is not a whole answer.
        Status = "status",
        /// Its body is shorter than its `Content-Length`.
        CutShort = "cut-short",
        /// Its body is not in the encoding that it names.
        Undecodable = "undecodable",
        /// Its body is over the limit.
        TooLarge = "too-large",
        /// It is an HTML page with nothing in it.
        EmptyPage = "empty-page",
        /// It is a bot challenge or block page.
        Challenge = "challenge",
        /// A rule says never to store it.
        Rule = "rule",
        /// The request was not one that is cached.
        Request = "request",
        /// Who was asking changed while the request was under way.
        Identity = "identity",
    }
}

crate::named_enum! {
    /// What to do with a request.
    pub enum Action {
        /// Answer with the stored copy.
        Serve = "serve",
        /// Ask the origin whether the stored copy is still right.
        Revalidate = "revalidate",
        /// Ask the origin, and offer the reply to the cache.
        Fetch = "fetch",
        /// Ask the origin, and leave the cache out of it.
        Pass = "pass",
        /// Offline with nothing to serve.
        Fail = "fail",
    }
}

/// An action and its reason.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Decision {
    /// What to do.
    pub action: Action,
    /// Why.
    pub reason: Reason,
}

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
    /// How much of the caching is ours to do.
    pub role: Role,
    /// Whether logins are served like any other reply, as they are offline.
    pub replays_logins: bool,
}

impl Default for Policy {
    fn default() -> Self {
        Self {
            mode: Mode::default(),
            ttl: Ttl::For(Duration::from_secs(24 * 60 * 60)),
            rules: Vec::new(),
            methods: vec!["GET".into(), "HEAD".into()],
            max_body: 256 << 20,
            role: Role::default(),
            replays_logins: false,
        }
    }
}

const STORED_STATUSES: [u16; 10] = [200, 203, 204, 301, 302, 303, 307, 308, 404, 410];

impl Policy {
    /// The decision for a request that the cache has no part in, which needs no key.
    pub fn screen(&self, request: &Request) -> Option<Decision> {
        let offline = self.mode == Mode::Offline;
        let has = |name: &str| request.headers.get(name).is_some();
        let reason = if request.control.bypass {
            Reason::Bypass
        } else if !offline
            && self.role == Role::Cache
            && !self.methods.iter().any(|method| method.eq_ignore_ascii_case(&request.method))
        {
            Reason::Method
        } else if request.body.is_none()
            || (self.role == Role::Cache && !matches!(request.url.scheme(), "http" | "https"))
            || ["range", "if-match", "if-unmodified-since", "upgrade"].into_iter().any(has)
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
        let stored = stored.filter(|record| self.keeps_status(record.head.status));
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
            (Mode::Refresh, Some(record), _)
                if record.checked_at < run_started || record.is_from_future(now) =>
            {
                (Action::Revalidate, Reason::Refresh)
            }
            (_, Some(record), Some(ttl)) if record.is_fresh(control.ttl.unwrap_or(ttl), now) => {
                (Action::Serve, Reason::Fresh)
            }
            (Mode::Refresh, Some(_), _) => (Action::Revalidate, Reason::Refresh),
            (Mode::Replay, Some(_), _) => (Action::Revalidate, Reason::Expired),
        };
        let is_left_to_host = action == Action::Revalidate && self.role != Role::Cache;
        Decision { action: if is_left_to_host { Action::Fetch } else { action }, reason }
    }

    /// Whether logins and their forms go to the origin, whatever is stored.
    pub fn fetches_logins(&self) -> bool {
        self.mode != Mode::Offline && !self.replays_logins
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
        if self.rules.is_empty() {
            return Some(self.ttl);
        }
        let content_type = reply.map(|head| head.media_type().essence());
        for rule in &self.rules {
            match rule.applies(url, content_type.as_deref()) {
                Some(true) => return rule.ttl,
                Some(false) => {}
                None => break,
            }
        }
        Some(self.ttl)
    }

    /// The part of [`Self::admit`] that needs no body, so that a refused one is never buffered.
    pub fn admit_head(&self, url: &str, head: &Head) -> Result<(), Refusal> {
        if challenge_vendor(head, &[]).is_some() {
            Err(Refusal::Challenge)
        } else if !self.keeps_status(head.status) {
            Err(Refusal::Status)
        } else if self.ttl_of(url, Some(head)).is_none() {
            Err(Refusal::Rule)
        } else {
            Ok(())
        }
    }

    /// Whether a reply is stored; if so, its decoded body.
    pub fn admit(&self, method: &str, url: &str, reply: &Reply) -> Result<Bytes, Refusal> {
        self.admit_head(url, &reply.head)?;
        if method == "HEAD" || reply.head.status == 204 {
            return Ok(Bytes::new());
        }
        let body = self.decode(reply)?;
        let is_page = reply.head.status == 200 && reply.head.media_type().media() == Media::Html;
        if is_page && body.trim_ascii_start().is_empty() {
            Err(Refusal::EmptyPage)
        } else if challenge_vendor(&reply.head, &body).is_some() {
            Err(Refusal::Challenge)
        } else {
            Ok(body)
        }
    }

    fn decode(&self, reply: &Reply) -> Result<Bytes, Refusal> {
        let headers = &reply.head.headers;
        match &reply.body {
            _ if reply.held_size() as u64 > self.max_body => Err(Refusal::TooLarge),
            Body::Decoded { bytes, .. } => Ok(bytes.clone()),
            Body::Wire(wire) => {
                let promised = headers.text("content-length").and_then(|length| length.parse::<usize>().ok());
                if headers.get("transfer-encoding").is_none()
                    && promised.is_some_and(|length| wire.len() < length)
                {
                    return Err(Refusal::CutShort);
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

    /// Whether the stored copy stands in for an origin that cannot be reached (`None`) or that
    /// answers with this status.
    pub fn serves_stale_on(self, status: Option<u16>) -> bool {
        (self.action, self.reason) == (Action::Revalidate, Reason::Expired)
            && status.is_none_or(|status| (500..600).contains(&status))
    }
}
