//! Who a browser context is: its cookies, its storage and its own scripts.

use cookie_store::CookieDomain;
use crawlcache_core::{KeyRules, Request};
use url::Url;

use super::PageRequest;

/// The name under which a context's storage is hashed into the key, as a credential header would be.
const STORAGE_PART: &str = "context-session";

/// What a context holds before it opens a page. Any of it may say who the user is.
#[derive(Debug, Clone, Default)]
pub struct BrowserState {
    /// Each cookie's domain, name and value. A domain that starts with a dot includes its subdomains.
    cookies: Vec<(String, Vec<u8>, Vec<u8>)>,
    storage: Option<Vec<u8>>,
    has_own_scripts: bool,
}

impl BrowserState {
    /// `cookies` are domain, name and value. `storage` is any stable form of local storage and IndexedDB.
    pub fn new(
        mut cookies: Vec<(String, Vec<u8>, Vec<u8>)>,
        storage: Option<Vec<u8>>,
        has_own_scripts: bool,
    ) -> Self {
        cookies.sort_by(|one, other| (&one.0, &one.1).cmp(&(&other.0, &other.1)));
        Self { cookies, storage, has_own_scripts }
    }

    /// Gives a request the cookies of its host, on every path, since its page may call any of them.
    pub fn add_cookies(&self, request: &mut Request) {
        let url = request.url.clone();
        self.set_cookies(request, |domain| match domain.strip_prefix('.') {
            Some(parent) => CookieDomain::Suffix(parent.into()).matches(&url),
            None => CookieDomain::HostOnly(domain.into()).matches(&url),
        });
    }

    /// Puts all of it into a page's key. The cookies of other hosts count, since the page may call those.
    pub fn identify(&self, page: &mut PageRequest, rules: &KeyRules) {
        for group in self.cookies.chunk_by(|one, other| one.0 == other.0) {
            let domain = &group[0].0;
            let host = Url::parse(&format!("https://{}/", domain.trim_start_matches('.')));
            let url = host.unwrap_or_else(|_| page.request.url.clone());
            let mut request = Request { control: page.request.control.clone(), ..Request::new("GET", url) };
            self.set_cookies(&mut request, |each| each == domain);
            page.also_as.push(request);
        }
        self.add_cookies(&mut page.request);
        self.storage.iter().for_each(|storage| page.request.headers.set(STORAGE_PART, storage));
        if self.has_own_scripts && page.request.control.identity.is_none() && rules.identity.is_none() {
            // Such a page is never stored, so this keeps it from hitting another context's snapshot.
            page.options += " with scripts";
        }
    }

    fn set_cookies(&self, request: &mut Request, is_chosen: impl Fn(&str) -> bool) {
        let chosen = self.cookies.iter().filter(|(domain, ..)| is_chosen(domain));
        let pairs: Vec<_> = chosen.map(|(_, name, value)| [&name[..], value].join(&b'=')).collect();
        if !pairs.is_empty() {
            request.headers.set("cookie", pairs.join(&b"; "[..]));
        }
    }
}
