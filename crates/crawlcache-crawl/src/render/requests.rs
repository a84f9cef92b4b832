//! A browser's requests as ours, and our replies as a browser's.

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use crawlcache::{Head, Headers, Jar, Request};
use crawlcache_client::{FetchError, Fetched, Fetcher, Profile};
use crawlcache_core::{cookies, parse_url, units};
use serde_json::{Value, json};

use super::devtools::text;

/// A larger message makes the browser close the connection.
const LARGEST_BODY: usize = 64 << 20;

/// The request of a `Fetch.requestPaused` event, with the profile's credentials if it goes to their host.
pub(super) fn request(paused: &Value, profile: &Profile, jar: Jar) -> Option<Request> {
    let asked = &paused["request"];
    let mut request = profile.request(&parse_url(text(&asked["url"])).ok()?);
    request.method = text(&asked["method"]).to_ascii_uppercase();
    (request.control.jar, request.control.catches_up) = (jar, true);
    let is_scripted = is_scripted(text(&paused["resourceType"]));
    for (name, value) in asked["headers"].as_object()? {
        let (value, own) = (text(value), request.headers.get(name).filter(|own| own != b"*/*"));
        match name.to_ascii_lowercase().as_str() {
            "cookie" => request.headers.set("Cookie", merge_cookies(&request.headers, value)),
            "user-agent" | "accept-encoding" | "accept-language" if own.is_some() => {}
            "accept" if own.is_some() && (!is_scripted || value == "*/*") => {}
            _ => request.headers.set(name, value),
        }
    }
    note_browser_defaults(&mut request, text(&paused["resourceType"]));
    let pieces = asked["postDataEntries"].as_array().into_iter().flatten();
    let pieces: Option<Vec<_>> = pieces.map(|piece| STANDARD.decode(piece["bytes"].as_str()?).ok()).collect();
    request.body = Some(pieces?.concat().into());
    Some(request)
}

fn is_scripted(resource_type: &str) -> bool {
    ["xhr", "fetch"].iter().any(|each| resource_type.eq_ignore_ascii_case(each))
}

/// Marks the headers that a browser sends unasked, so that it shares entries
/// with other clients.
pub fn note_browser_defaults(request: &mut Request, resource_type: &str) {
    request.defaults = crawlcache_core::browser_defaults(request, is_scripted(resource_type));
    // A page's pictures, styles and scripts come in whatever order the browser likes.
    let is_asked_for = resource_type.is_empty()
        || is_scripted(resource_type)
        || resource_type.eq_ignore_ascii_case("document");
    request.control.is_unordered = !is_asked_for && request.is_safe();
}

/// The user's cookies, less those that the site has replaced, and then the browser's.
fn merge_cookies(own: &Headers, browsers: &str) -> Vec<u8> {
    let set = Headers::from_iter([("Cookie", browsers)]);
    let kept = cookies::header_with(own, |name| cookies::sent(&set).all(|(each, _)| each != name));
    [&kept[..], if kept.is_empty() { b"" } else { b"; " }, browsers.as_bytes()].concat()
}

/// The parameters of `Fetch.fulfillRequest`.
pub(super) fn fulfilment(id: &Value, head: &Head, body: &[u8]) -> Value {
    let lines: Vec<_> = head.headers.iter().map(|(name, value)| [name, b": ", value].concat()).collect();
    let mut params = json!({
        "requestId": id, "responseCode": head.status, "responsePhrase": "Answered",
        "binaryResponseHeaders": STANDARD.encode(lines.join(&0)),
    });
    if let Some(usual) = reqwest::StatusCode::from_u16(head.status).ok().and_then(|it| it.canonical_reason())
    {
        params["responsePhrase"] = usual.into();
    }
    params["body"] = STANDARD.encode(body).into();
    params
}

pub(super) fn is_preflight(request: &Request) -> bool {
    request.method == "OPTIONS" && request.headers.get("access-control-request-method").is_some()
}

/// Allows what a CORS preflight asks for. Offline nothing is sent, and the browser still checks the reply.
pub(super) fn permission(preflight: &Request) -> Head {
    let echoes = [
        ("Access-Control-Allow-Origin", "origin"),
        ("Access-Control-Allow-Methods", "access-control-request-method"),
        ("Access-Control-Allow-Headers", "access-control-request-headers"),
    ];
    let allowed = echoes.into_iter().filter_map(|(name, asked)| Some((name, preflight.headers.get(asked)?)));
    Head::new(204, allowed.chain([("Access-Control-Allow-Credentials", &b"true"[..])]).collect())
}

pub(super) async fn download(fetcher: &Fetcher, request: &Request) -> Result<Fetched, FetchError> {
    if request.headers.text("accept") == Some("text/event-stream") {
        return Err(FetchError::Broken("an event stream cannot go through the cache".into()));
    }
    let fetched = fetcher.fetch(request).await?;
    if fetched.body.len() > LARGEST_BODY {
        let limit = units::show_size(LARGEST_BODY as u64);
        return Err(FetchError::Broken(format!("the body is larger than {limit}, the most for a browser")));
    }
    Ok(fetched)
}
