//! The requests that a browser makes for one page.

use std::collections::HashMap;
use std::time::{Duration, SystemTime};

use bytes::Bytes;
use crawlcache_core::session::{Exchange, Visit};
use crawlcache_core::snapshot::{Dependency, Purpose};
use crawlcache_core::soft_error::soft_error;
use crawlcache_core::{
    Digest, Head, Key, Media, Mode, Request, Ttl, challenge_vendor, cookies, is_public_header,
};
use url::Url;

use super::DataReply;
use crate::Cache;

/// A page that makes more requests than this is rendered again rather than checked.
const MOST_DEPENDENCIES: usize = 1000;

/// The last words of addresses at which pages ask about their visitor.
const VISITOR: &[&str] = &[
    "account",
    "auth",
    "bag",
    "basket",
    "cart",
    "current",
    "currentuser",
    "customer",
    "favorites",
    "favourites",
    "me",
    "mine",
    "minicart",
    "profile",
    "session",
    "user",
    "userinfo",
    "whoami",
    "wishlist",
];

/// Whether a URL ends as `/api/cart`, `/cart.json` or `/current_user` do.
fn is_about_visitor(url: &Url) -> bool {
    let name = url.path().trim_end_matches('/').rsplit('/').next().unwrap_or_default();
    let stem = name.split('.').next().unwrap_or_default().to_ascii_lowercase().replace(['-', '_'], "");
    VISITOR.contains(&stem.as_str())
}

/// A reply as the browser got it.
#[derive(Debug, Clone, Copy)]
pub struct Received<'a> {
    /// Status and headers.
    pub head: &'a Head,
    /// The decoded body.
    pub body: &'a Bytes,
    /// The time since the origin last sent or confirmed it.
    pub age: Duration,
}

impl Received<'_> {
    /// The digest of all that a page is likely to read: the body, and the headers that lead on or count.
    pub(super) fn fingerprint(&self) -> Digest {
        let is_read = |name: &str| {
            ["content-type", "link", "location", "refresh"].contains(&name)
                || ["total", "next", "cursor"].iter().any(|word| name.contains(word))
        };
        let headers = self.head.headers.iter();
        let read = headers.filter(|(name, _)| is_read(&String::from_utf8_lossy(name).to_ascii_lowercase()));
        let body: &[u8] = if self.head.is_redirect() { &[] } else { self.body };
        let status = self.head.status.to_le_bytes();
        Digest::of_fields([&status[..], body].into_iter().chain(read.map(|(_, value)| value)))
    }
}

/// A request that is under way.
#[derive(Debug, Clone)]
pub struct Sent {
    dependency: Dependency,
    is_repeatable: bool,
    is_about_visitor: bool,
    is_foreign_script: bool,
    request: Request,
    visit: Visit,
}

/// What a render has asked for so far.
#[derive(Debug)]
pub struct Recording {
    cache: Cache,
    page: Request,
    /// How old the page may be, if pages have a TTL of their own.
    ttl: Option<Ttl>,
    fingerprints: HashMap<Key, Digest>,
    pub(super) dependencies: Vec<Dependency>,
    pub(super) is_checkable: bool,
    /// The credentials and logins that its requests showed.
    pub(super) marks: Vec<Digest>,
    replies: Vec<DataReply>,
    flaw: Option<String>,
    /// The failures that a page may be whole without.
    missing: Vec<String>,
    /// The page was asked for with credentials, so a 401 means that they failed.
    has_user: bool,
    /// The site says that a document, or data that the page needs, does not exist.
    pub(super) is_gone: bool,
    /// The browser's session had steps before the page.
    pub(super) follows_steps: bool,
    /// One of its requests is a step.
    pub(super) has_step: bool,
    /// The browser goes on to other pages with the cookies of this one.
    pub keeps_cookies: bool,
}

impl Recording {
    pub(super) fn new(cache: &Cache, page: &Request, has_user: bool) -> Self {
        Self {
            cache: cache.clone(),
            page: page.clone(),
            ttl: page.control.ttl.or(cache.settings().page_ttl),
            fingerprints: HashMap::new(),
            dependencies: Vec::new(),
            is_checkable: true,
            marks: Vec::new(),
            replies: Vec::new(),
            flaw: None,
            missing: Vec::new(),
            has_user,
            is_gone: false,
            follows_steps: false,
            has_step: false,
            keeps_cookies: false,
        }
    }

    /// Notes a request before it is looked up. It is told to accept no reply older than the page may be.
    pub fn sending(&self, request: &mut Request, purpose: Purpose) -> Sent {
        let engine = &self.cache.engine;
        let visit = engine.visit(request);
        let address = &visit.address;
        let own_ttl = engine.settings.policy.ttl_of(&address.url, None);
        if let Some(Ttl::For(ttl)) = self.ttl.filter(|_| request.control.ttl.is_none())
            && own_ttl.is_some_and(|own| own.covers(ttl))
        {
            request.control.ttl = self.ttl;
        }
        let is_public_url = |url: &[u8]| {
            let url = str::from_utf8(url).ok().and_then(|url| url.parse().ok());
            url.is_some_and(|url| !engine.keyer.has_secrets(&url))
        };
        let mut headers = request.headers.clone();
        headers.retain(|name, value| {
            is_public_header(name) || (name.eq_ignore_ascii_case(b"referer") && is_public_url(value))
        });
        let has_secrets = engine.keyer.has_secrets(&request.url);
        let names = cookies::sent(&request.headers).map(|(name, _)| String::from_utf8_lossy(name).into());
        let dependency = Dependency {
            purpose,
            key: address.key,
            url: if has_secrets { address.url.clone() } else { request.url.to_string() },
            headers,
            defaults: request.defaults.clone(),
            cookie_names: names.collect(),
            content_type: String::new(),
            fingerprint: Digest::default(),
            checked_at: engine.now(),
        };
        let is_repeatable = request.method == "GET" && !has_secrets && request.headers.get("range").is_none();
        let is_about_visitor =
            purpose == Purpose::Data && request.method == "GET" && is_about_visitor(&request.url);
        let is_foreign_script = purpose == Purpose::Script && request.url.origin() != self.page.url.origin();
        Sent {
            dependency,
            is_repeatable,
            is_about_visitor,
            is_foreign_script,
            request: request.clone(),
            visit,
        }
    }

    /// Notes its reply.
    pub fn answered(&mut self, sent: Sent, reply: Received<'_>) {
        let (head, purpose) = (reply.head, sent.dependency.purpose);
        let is_missing = matches!(head.status, 404 | 410);
        // "You have no cart" and "you are not logged in" are answers.
        let is_answer = match head.status {
            404 | 410 => sent.is_about_visitor || matches!(purpose, Purpose::Document | Purpose::Other),
            401 => sent.is_about_visitor && !self.has_user,
            status => status < 400,
        };
        self.is_gone |=
            is_missing && (purpose == Purpose::Document || (purpose == Purpose::Data && !is_answer));
        if is_missing && !is_answer {
            self.missing.push(format!("{}: status {}", sent.visit.address.url, head.status));
        } else if sent.is_foreign_script && !is_answer {
            return self.failed(&sent, &format!("status {}", head.status));
        } else if let Some(vendor) = challenge_vendor(head, reply.body) {
            self.failed(&sent, &format!("a bot challenge (vendor: {vendor})"));
        } else if !is_answer {
            self.failed(&sent, &format!("status {}", head.status));
        } else if self.cache.settings().policy.looks_for_errors()
            && purpose == Purpose::Data
            && !sent.is_about_visitor
            && let Some(sign) = soft_error(head, reply.body)
        {
            self.failed(&sent, &format!("status 200 with {sign}"));
        }
        let Sent { mut dependency, is_repeatable, request, visit, .. } = sent;
        let (keyer, policy) = (&self.cache.engine.keyer, &self.cache.settings().policy);
        self.has_step |= Exchange { keyer, policy, request: &request, visit: &visit }.is_step(head);
        dependency.fingerprint = reply.fingerprint();
        let earlier = self.fingerprints.insert(dependency.key, dependency.fingerprint);
        self.is_checkable &= is_repeatable;
        if earlier == Some(dependency.fingerprint) {
            return;
        }
        self.is_checkable &= earlier.is_none() && self.dependencies.len() < MOST_DEPENDENCIES;
        self.marks.extend(visit.address.marks);
        if purpose == Purpose::Data && head.media_type().media() == Media::Json {
            self.replies.push(DataReply {
                url: visit.address.url,
                status: head.status,
                body: reply.body.clone(),
            });
        }
        dependency.content_type = head.media_type().essence();
        dependency.checked_at = self.checked_at(reply);
        self.dependencies.push(dependency);
    }

    /// The time from which a reply's age counts.
    pub(super) fn checked_at(&self, reply: Received<'_>) -> SystemTime {
        let now = self.cache.engine.now();
        self.cache.settings().policy.checked_at(&self.page, now.checked_sub(reply.age).unwrap_or(now))
    }

    /// Notes that it got none.
    pub fn failed(&mut self, sent: &Sent, why: &str) {
        let failure = format!("{}: {why}", sent.visit.address.url);
        if !sent.is_foreign_script || self.cache.settings().policy.mode == Mode::Offline {
            return self.spoil(failure);
        }
        self.missing.push(failure);
        self.is_checkable &= sent.is_repeatable;
        self.dependencies.push(sent.dependency.clone());
    }

    /// Whether a script or data was not found, or another site's script failed.
    pub fn lacks_anything(&self) -> bool {
        !self.missing.is_empty()
    }

    /// Lets the page be stored without those. Returns them, for [`Snapshot::missing`](super::Snapshot::missing).
    pub fn excuse_missing(&mut self) -> Vec<String> {
        self.missing.sort_unstable();
        self.missing.dedup();
        std::mem::take(&mut self.missing)
    }

    /// Notes anything else that keeps the result from being the whole page.
    pub fn spoil(&mut self, why: String) {
        self.flaw.get_or_insert(why);
    }

    /// The first thing that went wrong. Such a page is not stored.
    pub fn flaw(&self) -> Option<&str> {
        self.flaw.as_ref().or(self.missing.first()).map(String::as_str)
    }

    /// The JSON replies so far, by URL, since the order in which they arrive is chance.
    pub fn replies(&self) -> Vec<DataReply> {
        let mut replies = self.replies.clone();
        replies.sort_by(|one, other| one.url.cmp(&other.url));
        replies
    }
}

impl Sent {
    pub(super) fn key(&self) -> Key {
        self.dependency.key
    }
}
