//! The cookies of one request, and what each stands for.

use std::hash::{BuildHasher, RandomState};
use std::sync::Arc;

use bytes::Bytes;
use url::Url;

use super::signs;
use crate::{Digest, Request, cookies};

/// Names one cookie jar for as long as it is in use.
#[derive(Debug)]
pub struct JarId(pub(super) u64);

/// Whose cookies a request carries. Two jars that were handed the same replayed cookie can only be
/// told apart by this.
#[derive(Debug, Clone, Default)]
pub enum Jar {
    /// The door cannot tell its clients apart.
    #[default]
    Common,
    /// The client keeps no cookies, so those that it sends count by value.
    None,
    /// One client's.
    Own(Arc<JarId>),
}

impl Jar {
    /// A jar unlike any other.
    pub fn own() -> Self {
        Self::Own(Arc::new(JarId(random())))
    }

    pub(super) fn number(&self) -> u64 {
        if let Self::Own(id) = self { id.0 } else { 0 }
    }
}

/// A forked child repeats its parent's random numbers, but not its process id.
pub(super) fn random() -> u64 {
    RandomState::new().hash_one(std::process::id())
}

/// What a cookie adds to a key.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Label {
    /// Nothing: any visitor gets one like it.
    Anonymous,
    /// Its value.
    Value,
    /// The value of the caller's own cookie, which the site replaced by this one.
    Successor(Digest),
    /// The login, or other change of state, that it has been through.
    Login(Digest),
    /// The credentials that it was handed out for, unless the request shows those too.
    Follower(Arc<[Digest]>),
    /// The same, for a session that anyone with those credentials may be handed before logging in.
    Visitor(Arc<[Digest]>),
}

/// A cookie that a request carries or a reply sets.
#[derive(Debug, Clone)]
pub struct Cookie {
    /// Its name.
    pub name: String,
    /// Its value.
    pub value: Bytes,
    /// The digest of its site, name and value.
    pub id: Digest,
    /// What it stands for.
    pub label: Label,
}

impl Cookie {
    pub(super) fn new(site: &str, (name, value): cookies::Cookie<'_>) -> Self {
        // Some jars add quotes, and some take them off.
        let value = value.strip_circumfix(b"\"", b"\"").unwrap_or(value);
        Self {
            id: Digest::of_fields([site.as_bytes(), name, value]),
            name: String::from_utf8_lossy(name).into_owned(),
            value: Bytes::copy_from_slice(value),
            label: Label::Value,
        }
    }

    /// Whether it could stand for a session on the server.
    pub fn is_identifier(&self) -> bool {
        signs::is_session_name(&self.name)
            || !(signs::is_plain(&self.value) || signs::is_preference(&self.name))
    }

    /// Whether it is a session that other visitors may be handed from the cache.
    pub fn is_anonymous_session(&self) -> bool {
        matches!(self.label, Label::Anonymous | Label::Visitor(_)) && self.is_identifier()
    }
}

/// The cookies of a request, labelled as they were when it was made.
#[derive(Debug, Clone, Default)]
pub struct Caller {
    /// Those that are not ignored.
    pub cookies: Vec<Cookie>,
    /// The names of those that are.
    pub(super) ignored: Vec<String>,
}

impl Caller {
    /// The request's cookies, each counting by value.
    pub(crate) fn unlabelled(request: &Request, is_ignored: impl Fn(&str) -> bool) -> Self {
        let sent = cookies::sent(&request.headers).map(|sent| Cookie::new(site_of(&request.url), sent));
        let (ignored, cookies): (Vec<_>, _) = sent.partition(|cookie| is_ignored(&cookie.name));
        Self { cookies, ignored: ignored.into_iter().map(|cookie| cookie.name).collect() }
    }

    pub(super) fn cookie(&self, name: &str) -> Option<&Cookie> {
        self.cookies.iter().find(|cookie| cookie.name == name)
    }

    /// Whether it has no session of its own.
    pub(super) fn is_visitor(&self) -> bool {
        self.cookies.iter().all(|cookie| !cookie.is_identifier() || cookie.is_anonymous_session())
    }

    pub(super) fn names(&self) -> impl Iterator<Item = &str> {
        self.cookies.iter().map(|cookie| cookie.name.as_str()).chain(self.ignored.iter().map(String::as_str))
    }
}

/// The last two labels of the host: cookies reach no further. Under a suffix such as `co.uk` that
/// is too wide, which matters only to equal cookies in one jar.
pub(super) fn site_of(url: &Url) -> &str {
    let Some(domain) = url.domain() else { return url.host_str().unwrap_or_default() };
    domain.rmatch_indices('.').nth(1).map_or(domain, |(at, _)| &domain[at + 1..])
}
