//! Recognises the pages that bot managers send in place of the content.
//!
//! Ordinary pages load the same vendors' sensor scripts, embed their captchas and write about
//! them. So a page counts only if it says almost nothing, and bears a mark that just the
//! interstitial has.

use memchr::memmem;

use crate::short_page::ShortPage;
use crate::{Head, Media};

const LARGEST_CHALLENGE: usize = 1 << 20;

/// Vendor, header, and what its value starts with.
const HEADERS: &[(&str, &str, &str)] = &[
    ("Cloudflare", "cf-mitigated", "challenge"),
    ("AWS WAF", "x-amzn-waf-action", "c"),
    ("Vercel", "x-vercel-mitigated", "challenge"),
    ("SiteGround", "sg-captcha", "challenge"),
];

/// Marks in tags and scripts; all of a row must be there.
const MARKUP: &[(&str, &[&str])] = &[
    ("Cloudflare", &["_cf_chl_opt"]),
    ("Cloudflare", &["cf-browser-verification"]),
    ("Cloudflare", &["cf-error-details"]),
    ("Cloudflare", &["/cdn-cgi/challenge-platform/", "/orchestrate/"]),
    ("DataDome", &["captcha-delivery.com/c.js"]),
    ("DataDome", &["captcha-delivery.com/i.js"]),
    ("DataDome", &["captcha-delivery.com/captcha"]),
    ("DataDome", &["captcha-delivery.com", "var dd="]),
    ("HUMAN", &["px-captcha"]),
    ("HUMAN", &["captcha.px-cdn.net"]),
    ("Imperva", &["_incapsula_resource?", "wudnsai="]),
    ("Imperva", &["_incapsula_resource?", "noindex,nofollow"]),
    ("Akamai", &["sec-if-cpt-container"]),
    ("Akamai", &["/_sec/cp_challenge/"]),
    ("Akamai", &["bm-verify"]),
    ("AWS WAF", &["gokuprops"]),
    ("AWS WAF", &["awswaf.com", "challenge-container"]),
    ("Kasada", &["kpsdk", "/ips.js"]),
    ("Sucuri", &["sucuri_cloudproxy_js"]),
    ("DDoS-Guard", &["/ddos-guard/js-challenge"]),
    ("SiteGround", &["/.well-known/sgcaptcha/"]),
    ("Anubis", &["anubis_challenge"]),
    ("Radware", &["captcha.perfdrive.com"]),
    ("Amazon", &["/errors/validatecaptcha"]),
];

const TEXT: &[(&str, &[&str])] = &[
    ("Imperva", &["incapsula incident id"]),
    ("Akamai", &["access denied", "permission to access", "reference"]),
    ("F5", &["the requested url was rejected", "support id"]),
    ("Google", &["unusual traffic from your computer network"]),
];

/// Whole titles, without closing punctuation.
const TITLES: &[(&str, &str)] = &[
    ("Cloudflare", "just a moment"),
    ("Cloudflare", "attention required! | cloudflare"),
    ("HUMAN", "access to this page has been denied"),
    ("HUMAN", "robot or human"),
    ("Imperva", "pardon our interruption"),
    ("AWS WAF", "human verification"),
    ("Vercel", "vercel security checkpoint"),
    ("Fastly", "client challenge"),
    ("DDoS-Guard", "ddos-guard"),
    ("Radware", "radware bot manager captcha"),
    ("Amazon", "robot check"),
    ("unknown", "are you a robot"),
    ("unknown", "are you a human"),
    ("unknown", "are you human"),
    ("unknown", "bot verification"),
    ("unknown", "checking your browser"),
];

const CAPTCHAS: &[&str] = &["g-recaptcha", "h-captcha", "cf-turnstile", "funcaptcha", "geetest"];
const DEMANDS: &[&str] = &[
    "are human",
    "are a human",
    "re human",
    "not a robot",
    "not a bot",
    "unusual traffic",
    "security check",
];
/// A form that asks for more than the captcha is a page in its own right.
const FIELDS: &[&str] = &["password", "email", "textarea", "type=\"text\"", "type=text", "type='text'"];

/// Who sent this reply, if it is a challenge or block page. `body` is decoded.
pub fn challenge_vendor(head: &Head, body: &[u8]) -> Option<&'static str> {
    let announces = |name, start| head.headers.text(name).is_some_and(|value| value.starts_with(start));
    if let Some((vendor, ..)) = HEADERS.iter().find(|(_, name, start)| announces(name, *start)) {
        return Some(vendor);
    }
    let media_type = head.media_type();
    if media_type.media() == Media::Json {
        return is_rate_limit(body).then_some("unknown");
    }
    if body.is_empty()
        || body.len() > LARGEST_CHALLENGE
        || !(media_type.0.is_empty() || media_type.media() == Media::Html)
    {
        return None;
    }
    let page = ShortPage::read(body)?;
    let has = |text: &[u8], mark: &str| memmem::find(text, mark.as_bytes()).is_some();
    let has_any = |text: &[u8], marks: &[&str]| marks.iter().any(|mark| has(text, mark));
    let by_marks = |rows: &[(&'static str, &[&str])], text: &[u8]| {
        rows.iter().find(|(_, marks)| marks.iter().all(|mark| has(text, mark))).map(|(vendor, _)| *vendor)
    };
    let title = String::from_utf8_lossy(&page.title);
    let title = title.trim().trim_end_matches(['.', '…', '?', '!']);
    by_marks(MARKUP, &page.markup)
        .or_else(|| by_marks(TEXT, &page.text))
        .or_else(|| TITLES.iter().find(|(_, each)| *each == title).map(|(vendor, _)| *vendor))
        .or_else(|| {
            let only_captcha = has_any(&page.markup, CAPTCHAS) && !has_any(&page.markup, FIELDS);
            (only_captcha && has_any(&page.text, DEMANDS)).then_some("unknown")
        })
}

/// Some APIs say that with status 200, in a short object that has an error and no data.
fn is_rate_limit(body: &[u8]) -> bool {
    const WORDS: &[&str] = &["ratelimit", "toomanyrequests", "quotaexceeded", "overquerylimit", "throttled"];
    let says_so = || crate::secrets::has_any(&crate::secrets::squeeze(&String::from_utf8_lossy(body)), WORDS);
    let is_error = |reply: serde_json::Value| {
        let has = |name: &str| {
            reply[name].is_object()
                || reply[name].is_string()
                || reply[name] == true
                || !reply[name][0].is_null()
        };
        ["error", "errors", "error_message"].into_iter().any(has) && !has("data")
    };
    body.len() <= 1024
        && memmem::find(body, b"\"error").is_some()
        && says_so()
        && serde_json::from_slice(body).is_ok_and(is_error)
}
