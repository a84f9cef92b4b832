//! What names suggest. A match only ever makes the cache more careful.

use url::Url;

use crate::secrets::{self, has_any, squeeze};

pub(super) fn is_session_cookie(name: &str) -> bool {
    let word = squeeze(name);
    has_any(&word, &["sess", "auth", "token", "login", "jwt", "remember"]) || word.ends_with("sid")
}

/// Whether a field is named like one that changes with each showing of its form.
pub(super) fn is_form_token(name: &str) -> bool {
    const WORDS: &[&str] = &[
        "csrf",
        "xsrf",
        "forgery",
        "authenticity",
        "verification",
        "nonce",
        "viewstate",
        "validation",
        "captcha",
        "turnstile",
        "formkey",
        "formbuildid",
    ];
    has_any(&squeeze(name), WORDS) || name == "_token"
}

/// Whether a form that is posted here, with these fields, looks like a login without a password.
pub(super) fn is_login_form(url: &Url, fields: &[(String, Vec<u8>)]) -> bool {
    const PROOFS: &[&str] =
        &["otp", "idtoken", "samlresponse", "wresult", "credential", "assertion", "granttype"];
    has_any(&squeeze(url.path()), &["login", "logon", "signin", "oauth", "saml"])
        || fields.iter().any(|(name, value)| !value.is_empty() && has_any(&squeeze(name), PROOFS))
}

/// Whether a query has a password, or is an OAuth server's answer.
pub(super) fn is_login_link(url: &Url) -> bool {
    let has = |wanted: &str, shortest: usize| {
        url.query_pairs().any(|(name, value)| name == wanted && value.len() >= shortest)
    };
    url.query_pairs().any(|(name, value)| !value.is_empty() && secrets::says_password(&name))
        || (has("code", 16) && has("state", 1))
}

pub(super) fn is_logout(url: &Url) -> bool {
    let last = url.path().trim_end_matches('/').rsplit('/').next().unwrap_or_default();
    matches!(squeeze(last.split('.').next().unwrap_or_default()).as_str(), "logout" | "logoff" | "signout")
}
