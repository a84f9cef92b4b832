//! Repeating a page's requests without a browser.

use std::ops::Range;

use cookie_store::{Cookie, CookieStore};
use crawlcache_core::snapshot::{Dependency, Purpose};
use crawlcache_core::{Headers, Jar, Request, cookies};
use url::Url;

use super::recording::{Received, Recording};
use crate::{Cache, Outcome};

/// Finds out whether a snapshot is still right. Send each [`Self::next_requests`] through the cache
/// and report the replies, until there are none; then call [`Render::confirm`](super::Render::confirm).
#[derive(Debug)]
pub struct Check {
    cache: Cache,
    pub(super) dependencies: Vec<Dependency>,
    recording: Recording,
    jar: Jar,
    /// Those that the replies of this check have set.
    cookies: CookieStore,
    under_way: Range<usize>,
    urls: Vec<Url>,
    confirmed: usize,
    pub(super) is_stale: bool,
}

impl Check {
    pub(super) fn new(cache: &Cache, page: &Request, dependencies: Vec<Dependency>) -> Self {
        Self {
            cache: cache.clone(),
            dependencies,
            recording: Recording::new(cache, page, false),
            jar: if let Jar::Own(_) = page.control.jar { page.control.jar } else { Jar::own() },
            cookies: CookieStore::default(),
            under_way: 0..0,
            urls: Vec::new(),
            confirmed: 0,
            is_stale: false,
        }
    }

    /// The requests that may go out together now; none once the check is over, either way. `base`
    /// makes the caller's own request for a URL, with its credentials.
    pub fn next_requests(&mut self, base: impl Fn(&Url) -> Request) -> Vec<Request> {
        let start = self.under_way.end;
        let mut requests = Vec::new();
        for dependency in self.dependencies.iter().skip(start).take_while(|_| self.confirmed == start) {
            // A document may start a session, which what follows it relies on.
            let follows_document =
                !requests.is_empty() && self.dependencies[start].purpose == Purpose::Document;
            match self.repeat(dependency, &base).filter(|_| !follows_document) {
                Some(request) => requests.push(request),
                None => break,
            }
        }
        self.under_way = start..start + requests.len();
        self.urls = requests.iter().map(|request| request.url.clone()).collect();
        requests
    }

    /// Reports the reply to the request at `index` of the last batch.
    pub fn answered(&mut self, index: usize, reply: Received<'_>, outcome: Outcome) {
        let dependency = &mut self.dependencies[self.under_way.start + index];
        for line in reply.head.headers.all("set-cookie") {
            // A browser also ignores a cookie that is malformed, or is for another site.
            let _ = self.cookies.parse(&String::from_utf8_lossy(line), &self.urls[index]);
        }
        let still_fails = dependency.has_failed() && reply.head.status >= 400;
        if still_fails || reply.fingerprint() == dependency.fingerprint {
            dependency.checked_at = self.recording.checked_at(reply);
            self.confirmed += 1;
            self.is_stale |= outcome == Outcome::Stale;
        }
    }

    /// The cookies that its replies have set, for a browser that goes on to other pages.
    pub fn cookies(&self) -> impl Iterator<Item = &Cookie<'static>> {
        self.cookies.iter_unexpired()
    }

    /// Reports that it got none. Returns whether that is as it was, so that the check can go on.
    pub fn failed(&mut self, index: usize) -> bool {
        let is_as_before = self.dependencies[self.under_way.start + index].has_failed();
        self.confirmed += usize::from(is_as_before);
        is_as_before
    }

    pub(super) fn is_unchanged(&self) -> bool {
        self.confirmed == self.dependencies.len()
    }

    /// `None` if the request cannot be made again as it was: a script gave it a token or a cookie.
    fn repeat(&self, dependency: &Dependency, base: impl Fn(&Url) -> Request) -> Option<Request> {
        let mut request = base(&dependency.url.parse().ok()?);
        request.headers.overlay(&dependency.headers);
        (request.defaults, request.control.jar) = (dependency.defaults.clone(), self.jar);
        request.control.catches_up = true;
        let (mut pairs, set) = (Vec::new(), self.cookies.matches(&request.url));
        for name in &dependency.cookie_names {
            match set.iter().filter(|cookie| cookie.name() == name).max_by_key(|cookie| cookie.path.len()) {
                Some(cookie) => pairs.push(format!("{name}={}", cookie.value()).into_bytes()),
                None => match cookies::header_with(&request.headers, |each| each == name.as_bytes()) {
                    own if !own.is_empty() => pairs.push(own),
                    _ if self.cache.engine.keyer.ignores_cookie(name) => {}
                    _ => return None,
                },
            }
        }
        request.headers = request.headers.amended(&Headers::from_iter([("Cookie", pairs.join(&b"; "[..]))]));
        let sent = self.recording.sending(&mut request, dependency.purpose);
        (sent.key() == dependency.key).then_some(request)
    }
}
