//! Reads the entries of a HAR. Browsers leave out and alter much, and such entries are skipped.

use std::path::Path;
use std::time::Duration;

use crawlcache::Error;
use crawlcache_core::{Head, Headers, Refusal};
use serde::Deserialize;
use serde::de::IgnoredAny;
use serde_json::Value;

use super::split::{Piece, Splitter};
use crate::capture::{Capture, Evidence, decoded_reply, promised_length};
use crate::importer::Importer;
use crate::input;
use crate::json::{self, header_bytes};
use crate::provenance::Provenance;
use crate::report::{Fault, Skip, damaged};
use crate::times::time_of_date;

const BYTE_ORDER_MARK: &[u8] = b"\xef\xbb\xbf";

#[derive(Default, Deserialize)]
struct Creator {
    name: String,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Entry {
    started_date_time: String,
    time: Option<f64>,
    request: Request,
    response: Response,
    #[serde(rename = "_crawlcache")]
    provenance: Option<Provenance>,
    /// Chrome's developer tools write these two.
    #[serde(rename = "_initiator")]
    initiator: Option<IgnoredAny>,
    #[serde(rename = "_fromCache")]
    from_cache: Option<IgnoredAny>,
    /// Playwright's mark on a reply that a script made up.
    #[serde(default, rename = "_wasFulfilled")]
    was_fulfilled: bool,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Request {
    method: String,
    url: String,
    headers: Option<Vec<Pair>>,
    cookies: Option<Vec<Pair>>,
    post_data: Option<Content>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Response {
    status: i32,
    status_text: Option<String>,
    http_version: Option<String>,
    headers: Vec<Pair>,
    content: Content,
    #[serde(rename = "_error", alias = "_failureText")]
    failure: Option<String>,
    #[serde(default, rename = "_fetchedViaServiceWorker")]
    is_from_worker: bool,
}

#[derive(Deserialize)]
struct Pair {
    name: String,
    value: String,
}

#[derive(Deserialize)]
struct Content {
    size: Option<Value>,
    text: Option<String>,
    encoding: Option<String>,
}

pub(crate) fn read(path: &Path, importer: &mut Importer<'_>) -> Result<(), Error> {
    let pieces = match input::text(path) {
        Ok(input) => Splitter::new(input, json::text_limit(importer.limit())),
        Err(error) => return importer.take(path.display(), Err(error.into())),
    };
    let (mut creator, mut number) = (Creator::default(), 0);
    for piece in pieces {
        let entry = match piece {
            Ok(Piece::Creator(text)) => {
                creator = json::parse(&text).unwrap_or_default();
                continue;
            }
            Ok(Piece::Entry(text)) => json::parse(&text),
            Err(fault) => Err(fault),
        };
        number += 1;
        let place = format!("{}, entry {number}", path.display());
        importer.take(place, entry.and_then(|entry| capture(entry, &creator.name)))?;
    }
    Ok(())
}

fn headers_of(pairs: &[Pair]) -> Result<Headers, Fault> {
    json::split_headers(pairs.iter().map(|pair| (&pair.name, &pair.value)))
}

fn capture(entry: Entry, creator: &str) -> Result<Capture, Fault> {
    let Entry { request, response, .. } = entry;
    let failure = response.failure.filter(|failure| !failure.is_empty());
    let status = match u16::try_from(response.status) {
        Ok(status) if status > 0 && failure.is_none() => status,
        _ => {
            return Err(
                Skip::Refused(Refusal::CutShort).because(failure.unwrap_or("the request failed".into()))
            );
        }
    };
    if entry.from_cache.is_some() || entry.was_fulfilled || response.is_from_worker {
        return Err(Skip::NotHttp.because("the browser did not get it from the site"));
    }
    let mut head = Head::new(status, headers_of(&response.headers)?);
    head.version = response.http_version.unwrap_or(head.version);
    head.reason = response.status_text.map(|text| header_bytes(&text).into_owned().into());
    let body = match entry.provenance.is_some() {
        true => bytes_of(response.content)?,
        false if creator == "crawlcache" => return Err(damaged("it has lost its field _crawlcache")),
        false => body_of(response.content, &request.method, &head)?,
    };
    let mut reply = decoded_reply(head, body.into());
    reply.elapsed =
        entry.time.and_then(|time| Duration::try_from_secs_f64(time / 1e3).ok()).unwrap_or_default();
    let mut capture =
        Capture::new(&request.method, &request.url, reply, time_of_date(&entry.started_date_time)?)?;
    capture.provenance = entry.provenance;

    let mut headers = headers_of(request.headers.as_deref().unwrap_or_default())?;
    let has = |headers: &Headers, names: [&str; 2]| names.iter().any(|name| headers.get(name).is_some());
    if !has(&headers, ["cookie"; 2]) {
        for Pair { name, value } in request.cookies.iter().flatten() {
            headers.push("Cookie", header_bytes(&format!("{name}={value}")));
        }
    }
    // Chrome's tools strip credentials unless told not to. Playwright at times has only the headers
    // from before the cookies and the host are added.
    let may_hide = match creator {
        _ if creator == "WebInspector" || entry.initiator.is_some() => true,
        "Playwright" => !has(&headers, ["host", ":authority"]),
        _ => request.headers.is_none(),
    };
    let is_shown = !may_hide || has(&headers, ["cookie", "authorization"]);
    headers.retain(|name, _| !name.starts_with(b":"));
    let announces_body = headers.text("content-length").is_some_and(|length| length != "0");
    capture.show_request(headers);
    if !is_shown {
        capture.evidence = Evidence::None;
    }
    let sent = request.post_data.map(bytes_of).transpose()?.unwrap_or_default();
    capture.request.body = (!sent.is_empty() || !announces_body).then(|| sent.into());
    Ok(capture)
}

fn bytes_of(content: Content) -> Result<Vec<u8>, Fault> {
    let text = content.text.unwrap_or_default();
    match content.encoding.is_some_and(|encoding| encoding.eq_ignore_ascii_case("base64")) {
        true => json::from_base64(&text),
        false => Ok(text.into()),
    }
}

/// The body as the site sent it, less its content coding.
fn body_of(content: Content, method: &str, head: &Head) -> Result<Vec<u8>, Fault> {
    let no_body = |why| Err(Skip::NoBody.because(why));
    let promised = promised_length(method, head);
    let size = content.size.as_ref().and_then(Value::as_u64).and_then(|size| usize::try_from(size).ok());
    let text = content.text.as_deref().unwrap_or_default();
    let mut body = if text.is_empty() {
        let is_empty =
            promised.or(content.text.as_ref().and(size)) == Some(0) || matches!(head.status, 204 | 304);
        let needs_none = head.is_redirect() || method.eq_ignore_ascii_case("HEAD") || head.status > 410;
        return if is_empty || needs_none {
            Ok(Vec::new())
        } else {
            no_body("the file does not hold its body")
        };
    } else if content.encoding.as_deref().is_some_and(|encoding| !encoding.is_empty()) {
        bytes_of(content)?
    } else {
        match json::bytes_of_text(text, head) {
            Some(body) if !text.contains('\u{fffd}') || promised == Some(body.len()) => body,
            _ => return no_body("the browser decoded its text with a loss"),
        }
    };
    if promised == Some(body.len() + BYTE_ORDER_MARK.len())
        && str::from_utf8(&body).is_ok()
        && size != promised
    {
        body.splice(..0, BYTE_ORDER_MARK.iter().copied());
    }
    // Firefox keeps only the start of a long body; and a size may count characters.
    let is_whole = match promised {
        Some(length) => length == body.len(),
        None => {
            size.is_none_or(|size| size <= body.len().max(utf8_length(&body, head)) + BYTE_ORDER_MARK.len())
        }
    };
    if is_whole { Ok(body) } else { no_body("its body is not of the length that the site sent") }
}

fn utf8_length(body: &[u8], head: &Head) -> usize {
    match head.media_type().media() {
        crawlcache_core::Media::Binary => 0,
        _ => crawlcache_html::decode_text(body, head.media_type().parameter("charset")).len(),
    }
}
