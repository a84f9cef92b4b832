//! An API's reply that says it failed. Messages come in any language, so only the fields count.

use memchr::memmem;
use serde_json::{Map, Value};

use super::is_passing_error;
use crate::secrets::squeeze;

/// A longer reply has data, unless it wraps the error page of another site.
const LARGEST_ENVELOPE: usize = 16 << 10;
const LARGEST_WRAPPER: usize = 2 << 20;
/// An object with more fields is a record, which may well be about a failure.
const MOST_FIELDS: usize = 8;

const ERRORS: &[&str] = &[
    "err",
    "errcode",
    "errmsg",
    "errno",
    "error",
    "errorcode",
    "errormessage",
    "errormessages",
    "errormsg",
    "errors",
    "exception",
    "fault",
];
const SUCCESSES: &[&str] = &["issuccess", "ok", "succeeded", "success"];
const STATUSES: &[&str] = &["code", "result", "stat", "status"];
const HTTP_STATUSES: &[&str] = &["httpcode", "httpstatus", "statuscode"];
/// These describe the request, and come with errors as with data.
const METADATA: &[&str] = &["details", "extensions", "meta", "metadata"];

pub(super) fn in_json(body: &[u8]) -> Option<&'static str> {
    let is_short = body.len() <= LARGEST_ENVELOPE;
    if !is_short && !may_wrap_error(body) {
        return None;
    }
    let reply: Value = serde_json::from_slice(body).ok()?;
    // GraphQL and JSON-RPC answer a batch with a list.
    let is_failed_call = |each: &Value| {
        each.get("data").or(each.get("errors")).or(each.get("jsonrpc")).is_some() && says_error(each)
    };
    match reply.as_array() {
        Some(calls) => (!calls.is_empty() && calls.iter().all(is_failed_call)).then_some("an error envelope"),
        None if wraps_error(&reply, 2) => Some("another site's error status"),
        None => (is_short && says_error(&reply)).then_some("an error envelope"),
    }
}

/// A SOAP fault, or a document that is nothing but an error.
pub(super) fn in_xml(body: &[u8]) -> Option<&'static str> {
    let text = str::from_utf8(body).ok().filter(|_| body.len() <= LARGEST_ENVELOPE)?;
    let tags = text.split('<').skip(1).filter(|tag| tag.starts_with(char::is_alphabetic));
    let mut names = tags.filter_map(|tag| tag.split([' ', '\n', '>', '/']).next()?.rsplit(':').next());
    let first = names.find(|name| !["Envelope", "Header", "Body"].contains(name))?;
    ERRORS.contains(&&*squeeze(first)).then_some("an error envelope")
}

/// Spares nearly every long reply its parsing.
fn may_wrap_error(body: &[u8]) -> bool {
    let has_error_after = |end: &str| {
        let mut values = memmem::find_iter(body, end).map(|at| body[at + end.len()..].trim_ascii_start());
        values.any(|value| matches!(value, [b'4' | b'5', ..]))
    };
    body.len() <= LARGEST_WRAPPER && ["ode\":", "tatus\":"].into_iter().any(has_error_after)
}

/// A scraping API puts the site's status beside its page: at the top, in `result`, or in a list of one.
fn wraps_error(reply: &Value, depth: u8) -> bool {
    match reply {
        Value::Object(fields) => fields.iter().any(|(name, value)| match &*squeeze(name) {
            name if HTTP_STATUSES.contains(&name) => number(value).is_some_and(is_passing_error),
            "data" | "info" | "metadata" | "response" | "result" | "results" | "solution" => {
                depth > 0 && wraps_error(value, depth - 1)
            }
            "status" => number(value).is_some_and(is_passing_error) && holds_page(fields),
            _ => false,
        }),
        Value::Array(items) => matches!(&items[..], [only] if wraps_error(only, depth)),
        _ => false,
    }
}

fn holds_page(fields: &Map<String, Value>) -> bool {
    fields.values().filter_map(Value::as_str).any(|text| text.trim_start().starts_with('<'))
}

fn says_error(reply: &Value) -> bool {
    let Some(fields) = reply.as_object().filter(|fields| fields.len() <= MOST_FIELDS) else { return false };
    let (mut fails, mut succeeds) = (false, false);
    for (name, value) in fields {
        let name = &*squeeze(name);
        if ERRORS.contains(&name) {
            fails |= is_filled(value);
            succeeds |= number(value) == Some(0);
        } else if SUCCESSES.contains(&name) && !value.is_object() && !value.is_array() {
            fails |= *value == false || *value == "false" || number(value) == Some(0);
            succeeds |= *value == true;
        } else if STATUSES.contains(&name) && !value.is_object() && !value.is_array() {
            let word = squeeze(value.as_str().unwrap_or_default());
            fails |= number(value).is_some_and(is_passing_error)
                || ["error", "fail", "failure"].contains(&&*word)
                || value.as_i64().is_some_and(i64::is_negative);
        } else if is_data(name, value) && !fields.contains_key("jsonrpc") {
            return false;
        }
    }
    fails && !succeeds
}

/// An error has a message, a code and a time. Anything with parts, or with a name of its own, is data.
fn is_data(name: &str, value: &Value) -> bool {
    let has_parts = (value.is_object() || value.is_array()) && !METADATA.contains(&name);
    (has_parts || matches!(name, "data" | "id" | "name")) && is_filled(value)
}

fn is_filled(value: &Value) -> bool {
    match value {
        Value::Null => false,
        Value::Bool(is_set) => *is_set,
        Value::Number(_) => number(value) != Some(0),
        Value::String(text) => !["", "0", "false", "none", "null", "ok"].contains(&&*text.to_lowercase()),
        Value::Array(items) => items.iter().any(is_filled),
        Value::Object(fields) => fields.values().any(is_filled),
    }
}

fn number(value: &Value) -> Option<u64> {
    value.as_u64().or_else(|| value.as_str()?.parse().ok())
}
