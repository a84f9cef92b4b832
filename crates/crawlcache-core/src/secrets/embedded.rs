//! Secrets that a parameter's name alone does not give away: in a path, in a URL or JSON inside a parameter, or
//! known by their shape.

use std::borrow::Cow;

use percent_encoding::percent_decode_str;
use serde_json::Value;

use super::{Echoes, MASK, has_any, is_password_name, is_token, spelling, squeeze};
use crate::KeyRules;

/// How many URLs may be inside each other.
const DEEPEST: u8 = 3;
/// Each is looked for in the whole URL, whose length a site chooses.
const MOST_SECRETS: usize = 32;
/// What issuers put before their keys, so that scanners can find them.
const ISSUERS: &[&str] = &[
    "AIza",
    "AKIA",
    "apify_api_",
    "ghp_",
    "github_pat_",
    "glpat-",
    "rk_live_",
    "sk-ant-",
    "sk-proj-",
    "sk_live_",
    "sk_test_",
    "xoxb-",
    "xoxp-",
    "ya29.",
];
/// A key of one of these names a record or an order, and opens nothing.
const NOT_ACCESS: &[&str] = &[
    "cache",
    "category",
    "cursor",
    "doc",
    "entity",
    "event",
    "filter",
    "foreign",
    "group",
    "issue",
    "item",
    "listing",
    "object",
    "order",
    "page",
    "partition",
    "primary",
    "product",
    "project",
    "public",
    "query",
    "record",
    "row",
    "search",
    "sort",
    "start",
];

/// One secret in a URL.
pub(crate) struct Embedded {
    /// Such as `path` or `parameter url`.
    pub(crate) place: String,
    /// Decoded.
    pub(crate) value: String,
    pub(crate) is_password: bool,
}

/// The secrets in a normalised URL, and the URL with them masked; `None` if it has none.
pub(crate) fn mask_embedded(url: &str, rules: &KeyRules) -> Option<(String, Vec<Embedded>)> {
    let start = url.match_indices('/').nth(2)?.0;
    let mut search = Search { rules, found: Vec::new() };
    let (path, query) = url[start..].split_once('?').unwrap_or((&url[start..], ""));
    search.in_path("path", &url[..start], path);
    for (name, value) in query.split('&').filter_map(|parameter| parameter.split_once('=')) {
        search.in_field(name, name, value, 0);
    }
    (!search.found.is_empty()).then_some(())?;
    let mut rest = url.as_bytes()[start..].to_vec();
    for secret in &search.found {
        rest = spelling::replace(&rest, spelling::find(&rest, secret.value.as_bytes()), |_| MASK.into());
    }
    Some((format!("{}{}", &url[..start], String::from_utf8_lossy(&rest)), search.found))
}

struct Search<'a> {
    rules: &'a KeyRules,
    found: Vec<Embedded>,
}

impl Search<'_> {
    fn add(&mut self, place: &str, value: &str, is_password: bool) {
        let value = decode(value).into_owned();
        if value.len() >= Echoes::SHORTEST && value != MASK && self.found.len() < MOST_SECRETS {
            let place = if place == "path" { place.into() } else { format!("parameter {place}") };
            self.found.push(Embedded { place, value, is_password });
        }
    }

    fn in_path(&mut self, place: &str, origin: &str, path: &str) {
        let (mut before, mut end) = ("", 0);
        for segment in path.split('/') {
            let prefix = &path[..end];
            end += segment.len() + 1;
            if self.rules.secret_parameters.iter().any(|named| named == prefix && named.starts_with('/')) {
                self.add(place, segment, false);
            } else if let Some(token) = bot_token(segment) {
                self.add(place, token, false);
            } else if segment.len() >= 16 {
                let is_named =
                    before.eq_ignore_ascii_case("key") || before.len() < 16 && is_token(before, "x");
                // A webhook's address is all that it takes to post to it.
                let is_hook = segment.len() >= 24
                    && end > path.len()
                    && (origin.contains("//hooks.") || prefix.contains("/webhooks/"));
                match segment.split_once('=') {
                    Some((name, value)) if is_token(name, value) => self.add(place, value, false),
                    _ if has_shape(segment) || ((is_named || is_hook) && looks_random(segment)) => {
                        self.add(place, segment, false)
                    }
                    _ => {}
                }
            }
            before = segment;
        }
    }

    /// At depth 0, the parameters that are named like tokens are masked already.
    fn in_field(&mut self, place: &str, name: &str, value: &str, depth: u8) {
        if value.len() < Echoes::SHORTEST {
            return;
        }
        let is_named = depth > 0 && (is_token(name, value) || self.rules.is_secret_parameter(name));
        if is_named || is_access_key(name, value) || has_shape(value) {
            self.add(place, value, is_password_name(name));
        } else if depth < DEEPEST && value.contains(['%', '=', '/']) {
            self.in_text(place, &decode(value), depth + 1);
        }
    }

    fn in_text(&mut self, place: &str, text: &str, depth: u8) {
        if text.starts_with(['{', '['])
            && let Ok(json) = serde_json::from_str(text)
        {
            return self.in_json(place, "", &json, depth);
        }
        let (address, query) = text.split_once(['?', '#']).unwrap_or((text, text));
        if !address.contains(['/', '=']) && address.contains('%') {
            return self.in_field(place, "", text, depth);
        }
        let start = address.find("://").map_or(0, |at| at + 3);
        let (origin, path) =
            address.split_at(address[start..].find('/').map_or(address.len(), |at| start + at));
        if let Some((_, password)) =
            origin[start..].rsplit_once('@').and_then(|(user, _)| user.split_once(':'))
        {
            self.add(place, password, true);
        }
        self.in_path(place, origin, path);
        for (name, value) in query.split(['&', '#']).filter_map(|parameter| parameter.split_once('=')) {
            self.in_field(place, &decode(name), value, depth);
        }
    }

    fn in_json(&mut self, place: &str, name: &str, json: &Value, depth: u8) {
        match json {
            Value::String(text) => self.in_field(place, name, text, depth),
            Value::Array(items) => items.iter().for_each(|item| self.in_json(place, name, item, depth)),
            Value::Object(fields) => {
                fields.iter().for_each(|(name, it)| self.in_json(place, name, it, depth))
            }
            _ => {}
        }
    }
}

fn decode(text: &str) -> Cow<'_, str> {
    percent_decode_str(text).decode_utf8_lossy()
}

/// `bot123:TOKEN`, as Telegram and its imitators write it.
fn bot_token(segment: &str) -> Option<&str> {
    let rest = segment.strip_prefix("bot")?;
    let after_id = rest.trim_start_matches(|each: char| each.is_ascii_digit());
    after_id.strip_prefix(':').or_else(|| after_id.strip_prefix("%3A")).filter(|_| after_id != rest)
}

/// Any `…key`, such as `consumer_key` or `serviceKey`, unless it names a record or holds a plain word or number.
fn is_access_key(name: &str, value: &str) -> bool {
    let ending = name.len().checked_sub(3).filter(|at| *at > 0).and_then(|at| name.get(at..));
    let is_plain = value.len() < 16
        && (value.bytes().all(|byte| byte.is_ascii_digit())
            || value.bytes().all(|byte| byte.is_ascii_lowercase() || byte == b'_'));
    ending.is_some_and(|it| it.eq_ignore_ascii_case("key"))
        && !is_plain
        && !has_any(&squeeze(name), NOT_ACCESS)
}

/// A JSON Web Token, or a key that names its issuer.
fn has_shape(value: &str) -> bool {
    value.len() >= 20
        && ((value.starts_with("eyJ") && value.contains(".eyJ"))
            || ISSUERS.iter().any(|issuer| value.starts_with(issuer)))
}

/// Not a slug, a file's name or a blockchain's address.
fn looks_random(value: &str) -> bool {
    let is_slug = value.split('-').count() > 2 && value.split('-').any(|word| word.len() < 4);
    value.bytes().any(|byte| byte.is_ascii_digit())
        && value.bytes().any(|byte| byte.is_ascii_alphabetic())
        && !(is_slug || value.contains('.') || value.starts_with("0x"))
}
