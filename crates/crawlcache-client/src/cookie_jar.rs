//! The cookies that the user gave, and those that sites have set since.

use std::cmp::Reverse;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use cookie_store::CookieStore;
use crawlcache::{Head, Headers, Request};
use crawlcache_core::cookies;
use url::Url;

/// A clone shares its cookies with the original.
#[derive(Debug, Clone, Default)]
pub(crate) struct CookieJar {
    /// The user's, as they were given.
    original: Arc<CookieStore>,
    /// The user's, with the values that the site last gave them. All sessions of a job share these.
    given: Arc<Mutex<CookieStore>>,
    /// What one session has been sent; `None` outside a session.
    received: Option<Arc<Mutex<CookieStore>>>,
}

fn lock(store: &Mutex<CookieStore>) -> MutexGuard<'_, CookieStore> {
    store.lock().unwrap_or_else(PoisonError::into_inner)
}

impl CookieJar {
    pub(crate) fn new(given: CookieStore) -> Self {
        Self { given: Arc::new(Mutex::new(given.clone())), original: Arc::new(given), received: None }
    }

    pub(crate) fn as_given(&self) -> Self {
        Self::new(CookieStore::clone(&self.original))
    }

    pub(crate) fn for_new_session(&self) -> Self {
        Self { received: Some(Arc::default()), ..self.clone() }
    }

    /// Adds the cookies for a request's URL, in place of any with their names in its `Cookie` header.
    pub(crate) fn add_to(&self, request: &mut Request) {
        let mut found: Vec<(Reverse<usize>, String, String)> = Vec::new();
        for store in self.received.iter().chain([&self.given]).map(|store| lock(store)) {
            let mut matches = store.matches(&request.url);
            matches.retain(|cookie| found.iter().all(|(_, name, _)| name != cookie.name()));
            found.extend(
                matches.iter().map(|it| (Reverse(it.path.len()), it.name().into(), it.value().into())),
            );
        }
        if found.is_empty() {
            return;
        }
        // Longer paths go first (RFC 6265 §5.4).
        found.sort_unstable();
        let is_kept = |own: &[u8]| found.iter().all(|(_, name, _)| name.as_bytes() != own);
        let kept = Some(cookies::header_with(&request.headers, is_kept)).filter(|kept| !kept.is_empty());
        let pairs = found.iter().map(|(_, name, value)| format!("{name}={value}").into_bytes());
        request.headers.set("Cookie", kept.into_iter().chain(pairs).collect::<Vec<_>>().join(&b"; "[..]));
    }

    /// Takes a reply's cookies. `own` are the user's headers. Only a reply that `is_live` changes the user's
    /// cookies, since those of a hit belong to the session that got it.
    pub(crate) fn keep(&self, url: &Url, head: &Head, own: &Headers, is_live: bool) {
        for line in head.headers.all("set-cookie") {
            let (name, text) =
                (cookies::of_set_cookie(line).unwrap_or_default().0, String::from_utf8_lossy(line));
            // As a browser does, this ignores a cookie that is malformed or is for another site.
            self.received.iter().for_each(|received| drop(lock(received).parse(&text, url)));
            let mut given = lock(&self.given);
            let is_given = || {
                cookies::sent(own).any(|(each, _)| each == name)
                    || given.iter_any().any(|cookie| cookie.name().as_bytes() == name)
            };
            if is_live && is_given() {
                let _ = given.parse(&text, url);
            }
        }
    }
}
