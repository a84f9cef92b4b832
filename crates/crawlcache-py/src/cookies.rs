//! Cookie rules, for an adapter whose library applies them only on the network.

use cookie_store::{Cookie, CookieDomain, CookiePath, RawCookie};
use pyo3::prelude::*;
use url::Url;

/// Domain, whether its subdomains count too, path, and whether it needs a secure connection.
type Scope = (String, bool, String, bool);

/// For each scope, whether its cookie is sent to `url`.
#[pyfunction]
pub(crate) fn cookies_match(scopes: Vec<Scope>, url: &str) -> Vec<bool> {
    let url = Url::parse(url).ok();
    let matches = |(domain, has_subdomains, path, is_secure): Scope| {
        let url = url.as_ref()?;
        let mut cookie =
            Cookie::try_from_raw_cookie(&RawCookie::build(("", "")).secure(is_secure).build(), url).ok()?;
        // Python's jars leave the brackets off an IPv6 address.
        let domain =
            if domain.contains(':') && !domain.starts_with('[') { format!("[{domain}]") } else { domain };
        cookie.domain =
            if has_subdomains { CookieDomain::Suffix(domain) } else { CookieDomain::HostOnly(domain) };
        cookie.path = CookiePath::parse(&path).or_else(|| CookiePath::parse("/"))?;
        Some(cookie.matches(url))
    };
    scopes.into_iter().map(|scope| matches(scope) == Some(true)).collect()
}
