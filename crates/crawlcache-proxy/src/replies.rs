//! What the proxy says to its clients.

use std::io;

use bytes::Bytes;
use crawlcache::{Head, Headers, Hit, Outcome, Reason};
use crawlcache_core::standard::strip_hop_by_hop;

use crate::framing::has_body;
use crate::incoming::Incoming;
use crate::wire::{Wire, head_bytes};

/// A body up to this size goes out in one write with its head.
const LONGEST_JOINED: usize = 256 << 10;

pub(crate) fn reply_bytes(head: &Head) -> Vec<u8> {
    let status = format!("HTTP/1.1 {} ", head.status);
    head_bytes(&[status.as_bytes(), head.reason_phrase()], &head.headers)
}

/// `Cache-Status` for a request that went on to the origin (RFC 9211 §2.2).
pub(crate) fn forwarded(reason: Reason, status: Option<u16>) -> String {
    let why = match reason {
        Reason::Absent => "uri-miss",
        Reason::Unreadable => "miss",
        Reason::Method => "method",
        Reason::Refresh | Reason::Retry => "request",
        Reason::Expired => "stale",
        _ => "bypass",
    };
    format!("crawlcache; fwd={why}{}", status.map_or_default(|status| format!("; fwd-status={status}")))
}

/// Makes a head from the origin or the cache fit for this client.
pub(crate) fn address_to(incoming: &Incoming, head: &mut Head, cache_status: &str) {
    strip_hop_by_hop(&mut head.headers);
    head.headers.push("Cache-Status", cache_status);
    if !incoming.keeps_alive() {
        head.headers.push("Connection", "close");
    }
}

/// A stored reply as it is sent, in one or two parts. `forwarded` says how the origin was asked.
pub(crate) fn hit_bytes(
    incoming: &Incoming,
    hit: &Hit,
    forwarded: Option<String>,
    is_gzipped: bool,
) -> [Bytes; 2] {
    let mut head = hit.entry.record.head.clone();
    let start = forwarded.unwrap_or_else(|| "crawlcache; hit".into());
    let stale = if hit.outcome == Outcome::Stale { "; stale" } else { "" };
    address_to(
        incoming,
        &mut head,
        &format!("{start}; detail={}; age={}{stale}", hit.reason, hit.age.as_secs()),
    );
    if is_gzipped {
        head.headers.set("Content-Encoding", "gzip");
    }
    let mut body = Bytes::new();
    if has_body(&incoming.request.method, &head) {
        body = hit.entry.body.clone();
        head.headers.set("Content-Length", body.len().to_string());
    }
    let mut bytes = reply_bytes(&head);
    if body.len() <= LONGEST_JOINED {
        bytes.extend_from_slice(&std::mem::take(&mut body));
    }
    [bytes.into(), body]
}

pub(crate) fn rejection_bytes(incoming: &Incoming, was_stored: bool) -> Vec<u8> {
    let mut head = Head::new(204, Headers::default());
    address_to(
        incoming,
        &mut head,
        if was_stored { "crawlcache; detail=rejected" } else { "crawlcache; detail=absent" },
    );
    reply_bytes(&head)
}

pub(crate) async fn send_all(wire: &mut Wire, [first, second]: &[Bytes; 2]) -> io::Result<()> {
    wire.send(first).await?;
    wire.send(second).await
}

/// A reply of our own, after which the connection closes.
pub(crate) struct Fault {
    status: u16,
    message: String,
    cache_status: String,
}

impl Fault {
    pub(crate) fn new(status: u16, message: impl ToString) -> Self {
        Self { status, message: message.to_string(), cache_status: "crawlcache; detail=refused".into() }
    }

    pub(crate) fn of_client(error: &io::Error) -> Self {
        let status = match error.kind() {
            io::ErrorKind::TimedOut => 408,
            io::ErrorKind::FileTooLarge => 431,
            _ => 400,
        };
        Self::new(status, format!("bad request: {error}"))
    }

    pub(crate) fn of_origin(url: &str, reason: Reason, error: &io::Error) -> Self {
        let status = match error.kind() {
            io::ErrorKind::TimedOut => 504,
            io::ErrorKind::Deadlock => 508,
            _ => 502,
        };
        let cache_status = format!("{}; detail={}", forwarded(reason, None), Reason::OriginFailed);
        Self { status, message: format!("{url}: {error}"), cache_status }
    }

    pub(crate) fn offline(message: impl ToString) -> Self {
        Self { cache_status: "crawlcache; detail=offline-miss".into(), ..Self::new(504, message) }
    }

    pub(crate) async fn send(&self, wire: &mut Wire) -> io::Result<()> {
        let body = format!("crawlcache: {}\n", self.message);
        let mut headers = Headers::from_iter([
            ("Content-Type", "text/plain; charset=utf-8"),
            ("X-Content-Type-Options", "nosniff"),
            ("Cache-Control", "no-store"),
            ("Cache-Status", &self.cache_status),
            ("Content-Length", &body.len().to_string()),
            ("Connection", "close"),
        ]);
        if self.status == 407 {
            headers.push("Proxy-Authenticate", "Basic realm=\"crawlcache\"");
        }
        wire.send(&[reply_bytes(&Head::new(self.status, headers)), body.into_bytes()].concat()).await
    }
}
