//! From what a client sent to a request of the cache's.

use std::io;

use bytes::Bytes;
use crawlcache::{Control, Headers, Request};
use crawlcache_core::standard::strip_hop_by_hop;
use crawlcache_core::{browser_defaults, parse_url};
use percent_encoding::percent_decode_str;
use url::Url;

use crate::framing::{Framing, persists};
use crate::wire::{RequestHead, Wire, malformed};

/// A longer request body is streamed to the origin, and its reply is not cached.
const LONGEST_HELD_BODY: usize = 4 << 20;
const CONTROL_PREFIX: &str = "crawlcache-";
const REJECT: &str = "crawlcache-reject";

/// Where the requests of one connection go.
#[derive(Clone, Default)]
pub(crate) struct Route {
    /// The scheme, host and port of a `CONNECT`; empty where requests name their own.
    pub(crate) origin: String,
    /// What the `CONNECT` asked of the cache.
    pub(crate) control: Control,
}

#[derive(Clone)]
pub(crate) struct Incoming {
    pub(crate) request: Request,
    /// The path and query as the client wrote them, which a signature may cover.
    pub(crate) path: String,
    /// The body, or as much of it as has been read.
    pub(crate) held: Bytes,
    pub(crate) rest: Framing,
    pub(crate) is_chunked: bool,
    pub(crate) is_http11: bool,
    pub(crate) persists: bool,
    /// The client found the stored reply bad, and only wants it dropped.
    pub(crate) rejects: bool,
}

impl Incoming {
    pub(crate) async fn read(head: RequestHead, route: &Route, wire: &mut Wire) -> io::Result<Self> {
        let RequestHead { method, target, is_http11, mut headers } = head;
        let (url, path) = locate(&target, &route.origin)?;
        let mut rest = Framing::of_request(&headers)?;
        if headers.all("host").count() > 1 {
            return Err(malformed("it has more than one Host"));
        }
        let (persists, is_chunked) = (persists(is_http11, &headers), matches!(rest, Framing::Chunked(_)));
        let length = headers.get("content-length").and(Some(rest));
        let is_websocket = headers.list("upgrade").any(|name| name.eq_ignore_ascii_case(b"websocket"));
        strip_hop_by_hop(&mut headers);
        // `Connection` may have named it, and the origin must see the body end where we do.
        if let Some(Framing::Length(length)) = length {
            headers.set("Content-Length", length.to_string());
        }
        if is_websocket {
            headers.push("Connection", "Upgrade");
            headers.push("Upgrade", "websocket");
        }
        let rejects = headers.get(REJECT).map(|value| switch(REJECT, value)).transpose()?.unwrap_or_default();
        headers.remove(REJECT);
        let mut control = take_control(&mut headers, route.control.clone())?;
        // The origin may not read `/a/../b` as `/b`, which is what the key says.
        let own_path = path.split('?').next().unwrap_or_default();
        control.bypass |= !percent_decode_str(own_path).eq(percent_decode_str(url.path()));
        (control.revalidates_later, control.catches_up) = (true, true);

        if headers.get("expect").is_some() && is_http11 {
            headers.remove("expect");
            wire.send(b"HTTP/1.1 100 Continue\r\n\r\n").await?;
        }
        let mut held = Vec::new();
        while rest != Framing::ENDED && held.len() <= LONGEST_HELD_BODY {
            held.extend_from_slice(&rest.read(wire).await?);
        }
        let held = Bytes::from(held);
        // Node's fetch sends this unasked.
        let defaults = Headers::from_iter([("Accept-Language", "*")]);
        let body = (rest == Framing::ENDED).then(|| held.clone());
        let mut request = Request { method, url, headers, defaults, body, control };
        let agent = request.headers.text("user-agent").unwrap_or_default();
        if agent.contains("Chrome/") || agent.contains("Firefox/") {
            let own = browser_defaults(&request, request.headers.text("sec-fetch-dest") == Some("empty"));
            request.defaults.overlay(&own);
            let purpose = request.headers.text("sec-fetch-dest");
            request.control.is_unordered = matches!(purpose, Some("image" | "font" | "style" | "script"));
        }
        Ok(Self { request, path, held, rest, is_chunked, is_http11, persists, rejects })
    }

    /// Whether another request can follow on the connection.
    pub(crate) fn keeps_alive(&self) -> bool {
        self.persists && self.rest == Framing::ENDED
    }
}

/// The URL of a request, and its path and query as written.
fn locate(target: &str, origin: &str) -> io::Result<(Url, String)> {
    if target.starts_with('/') && origin.is_empty() {
        return Err(malformed("this is a proxy, so name it in your client's proxy setting"));
    }
    let whole = if target.starts_with('/') { format!("{origin}{target}") } else { target.to_owned() };
    let url = parse_url(&whole).map_err(malformed)?;
    let (_, after_scheme) = whole.split_once("://").ok_or_else(|| malformed("its URL has no host"))?;
    let path = after_scheme.find(['/', '?']).map_or("", |at| &after_scheme[at..]);
    Ok((url, format!("{}{path}", if path.starts_with('/') { "" } else { "/" })))
}

/// Takes our own headers out, and applies them to `control`.
pub(crate) fn take_control(headers: &mut Headers, mut control: Control) -> io::Result<Control> {
    let option = |name: &[u8]| {
        String::from_utf8_lossy(name).to_ascii_lowercase().strip_prefix(CONTROL_PREFIX).map(str::to_owned)
    };
    for (name, value) in headers.iter().filter_map(|(name, value)| Some((option(name)?, value))) {
        let switch = || switch(&format!("{CONTROL_PREFIX}{name}"), value);
        let value = str::from_utf8(value).map_err(malformed)?;
        match name.as_str() {
            "bypass" => control.bypass = switch()?,
            "refresh" => control.refresh = switch()?,
            "retry" => control.retry = switch()?,
            "ttl" => control.ttl = Some(crawlcache::Ttl::of_request(value).map_err(malformed)?),
            "identity" => control.identity = Some(value.into()),
            "partition" => control.partition = Some(value.into()),
            _ => {
                let known = "Bypass, Refresh, Retry, Reject, Ttl, Identity and Partition";
                return Err(malformed(format!("{CONTROL_PREFIX}{name} is unknown; there are {known}")));
            }
        }
    }
    headers.retain(|name, _| option(name).is_none());
    Ok(control)
}

fn switch(name: &str, value: &[u8]) -> io::Result<bool> {
    match &value.to_ascii_lowercase()[..] {
        b"1" | b"true" | b"yes" => Ok(true),
        b"0" | b"false" | b"no" => Ok(false),
        _ => Err(malformed(format!("{name} takes 1 or 0"))),
    }
}
