//! A request that goes on to the origin, and its reply on the way back.

use std::io;
use std::sync::Arc;

use crawlcache::{Fetch, Head, Headers, Hit, Lookup, Reason, Reply, Request};
use crawlcache_client::{Recording, catch_up};
use crawlcache_core::standard::strip_hop_by_hop;
use futures_util::FutureExt;
use url::Position;

use crate::Shared;
use crate::framing::{Framing, frame, has_body, persists};
use crate::incoming::Incoming;
use crate::replies::{Fault, address_to, forwarded, hit_bytes, reply_bytes, send_all};
use crate::wire::{Wire, broke_off, malformed};

const MOST_INTERIM_REPLIES: usize = 16;
/// The body of a catch-up is only looked through for tokens.
const LONGEST_CAUGHT_UP: usize = 16 << 20;
const LONGEST_BATCH: usize = 64 << 10;

/// An error means that the client's connection is of no more use.
pub(crate) async fn forward(
    shared: &Shared,
    client: &mut Wire,
    incoming: &mut Incoming,
    mut fetch: Box<Fetch>,
) -> io::Result<()> {
    let reason = fetch.reason();
    // The client must not get its own change's old reply, so this comes before the last byte.
    let settle = |method: &str| {
        if reason != Reason::Absent && (reason != Reason::Bypass || method != "GET") {
            shared.hot.expire_all();
        }
    };
    let answer = async {
        match catch_up(&mut fetch, |earlier| download(shared, earlier)).await? {
            Some(failure) => Ok(Err(failure)),
            None => ask(shared, client, incoming, &fetch).await.map(Ok),
        }
    };
    let (mut origin, mut head, mut rest) = match answer.await {
        Ok(Ok(answer)) => answer,
        Ok(Err(failure)) => {
            let status = forwarded(failure.reason, Some(failure.entry.record.head.status));
            return send_stored(client, incoming, &failure, status).await;
        }
        Err(error) => {
            settle(&incoming.request.method);
            if let Some(hit) = fetch.failed() {
                return send_stored(client, incoming, &hit, forwarded(reason, None)).await;
            }
            incoming.persists = false;
            return Fault::of_origin(&fetch.address().url, reason, &error).send(client).await;
        }
    };
    if head.status == 101 {
        incoming.persists = false;
        client.send(&reply_bytes(&head)).await?;
        drop(fetch);
        return tokio::io::copy_bidirectional(client, &mut origin).await.map(drop);
    }
    let is_reusable = persists(head.version == "HTTP/1.1", &head.headers)
        && rest != Framing::UntilClose
        && incoming.rest == Framing::ENDED
        && !logs_connection_in(&incoming.request.headers);
    if head.headers.get("transfer-encoding").is_some() {
        head.headers.remove("content-length");
    }
    strip_hop_by_hop(&mut head.headers);
    let status = forwarded(reason, Some(head.status));
    if let Some(hit) = fetch.answered(&head) {
        settle(&incoming.request.method);
        if is_reusable && rest == Framing::ENDED {
            shared.upstream.keep(&incoming.request.url, origin);
        }
        return send_stored(client, incoming, &hit, status).await;
    }
    let owed = fetch.owed_cookies();
    let mut recording = Recording::begin(fetch, &head, &shared.budget);
    owed.iter().for_each(|line| head.headers.push("Set-Cookie", line));
    if head.refuses_caller() {
        // One of those replies may have handed out the token.
        shared.hot.expire_all();
    }

    let is_open_ended = !matches!(rest, Framing::Length(_));
    let is_chunked = is_open_ended && incoming.is_http11;
    address_to(incoming, &mut head, &format!("{status}; detail={reason}"));
    match rest {
        Framing::Length(length) if has_body(&incoming.request.method, &head) => {
            head.headers.set("Content-Length", length.to_string())
        }
        _ if is_chunked => head.headers.push("Transfer-Encoding", "chunked"),
        _ => {}
    }
    let mut out = reply_bytes(&head);
    while rest != Framing::ENDED {
        // Pieces that are here already go out together, but none waits for the next.
        let next = match (out.len() < LONGEST_BATCH).then(|| rest.read(&mut origin).now_or_never()).flatten()
        {
            Some(next) => next,
            None => {
                client.send(&out).await?;
                out.clear();
                rest.read(&mut origin).await
            }
        };
        let piece = match next {
            Ok(piece) => piece,
            // Many servers end TLS without notice. The body may be whole, but nothing says so.
            Err(error) if rest == Framing::UntilClose && error.kind() == io::ErrorKind::UnexpectedEof => {
                recording.abandon();
                rest = Framing::ENDED;
                Default::default()
            }
            Err(error) => return client.send(&out).await.and(Err(error)),
        };
        recording.add(&piece);
        frame(&mut out, &piece, is_chunked, rest == Framing::ENDED);
    }
    recording.finish();
    settle(&incoming.request.method);
    if is_reusable {
        shared.upstream.keep(&incoming.request.url, origin);
    }
    client.send(&out).await
}

/// The whole reply to a request of a catch-up.
async fn download(shared: &Shared, request: Request) -> io::Result<Reply> {
    let path = &request.url[Position::BeforePath..Position::AfterQuery];
    let mut headers = request.headers.clone();
    let body = request.body.as_deref().unwrap_or_default();
    if !body.is_empty() {
        headers.set("Content-Length", body.len().to_string());
    }
    let mut origin = shared.upstream.connect(&request.url).await?;
    origin.send(&[&shared.upstream.request_bytes(&request, path, headers), body].concat()).await?;
    let mut head = origin.reply_head().await?;
    for _ in 0..MOST_INTERIM_REPLIES {
        if head.status < 200 {
            head = origin.reply_head().await?;
        }
    }
    let (mut rest, mut body) = (Framing::of_reply(&request.method, &head)?, Vec::new());
    while rest != Framing::ENDED && body.len() <= LONGEST_CAUGHT_UP {
        body.extend_from_slice(&rest.read(&mut origin).await?);
    }
    Ok(Reply::new(head, body))
}

/// After these schemes the origin takes whoever uses the connection for that user (RFC 4559 §6).
fn logs_connection_in(request: &Headers) -> bool {
    let scheme = request.text("authorization").and_then(|value| value.split(' ').next()).unwrap_or_default();
    ["ntlm", "negotiate"].iter().any(|each| scheme.eq_ignore_ascii_case(each))
}

/// Refreshes an entry that was served stale, for nobody in particular.
pub(crate) async fn revalidate_later(shared: Arc<Shared>, mut incoming: Incoming) {
    incoming.request.control.revalidates_later = false;
    incoming.request.headers.remove("if-none-match");
    incoming.request.headers.remove("if-modified-since");
    if let Lookup::Fetch(fetch) = shared.cache.lookup(&incoming.request).await {
        let mut nobody = Wire::new(tokio::io::empty(), shared.upstream.timeout());
        let _ = forward(&shared, &mut nobody, &mut incoming, fetch).await;
    }
}

async fn send_stored(client: &mut Wire, incoming: &Incoming, hit: &Hit, status: String) -> io::Result<()> {
    send_all(client, &hit_bytes(incoming, hit, Some(status), false)).await
}

/// Sends the request, passes on interim replies, and returns the start of the final one.
async fn ask(
    shared: &Shared,
    client: &mut Wire,
    incoming: &mut Incoming,
    fetch: &Fetch,
) -> io::Result<(Wire, Head, Framing)> {
    let mut origin = send(shared, client, incoming, fetch).await?;
    for _ in 0..MOST_INTERIM_REPLIES {
        let mut head = origin.reply_head().await?;
        match head.status {
            101 if incoming.request.headers.get("upgrade").is_none() => {
                return Err(malformed("it switched protocols unasked"));
            }
            407 if shared.upstream.proxy().is_some() => {
                return Err(io::Error::other("the upstream proxy refused our credentials (407)"));
            }
            100 | 102..200 if incoming.is_http11 => {
                strip_hop_by_hop(&mut head.headers);
                client.send(&reply_bytes(&head)).await?;
            }
            100 | 102..200 => {}
            _ => return Framing::of_reply(&incoming.request.method, &head).map(|rest| (origin, head, rest)),
        }
    }
    Err(malformed(format!("it sent more than {MOST_INTERIM_REPLIES} interim replies")))
}

/// Returns the connection on which the origin has begun to answer.
async fn send(
    shared: &Shared,
    client: &mut Wire,
    incoming: &mut Incoming,
    fetch: &Fetch,
) -> io::Result<Wire> {
    let request = &incoming.request;
    let mut headers = request.headers.amended(&fetch.amendments());
    if incoming.is_chunked {
        headers.push("Transfer-Encoding", "chunked");
    }
    let path = fetch.url().map_or(&*incoming.path, |url| &url[Position::BeforePath..Position::AfterQuery]);
    let mut out = shared.upstream.request_bytes(request, path, headers);
    frame(
        &mut out,
        fetch.body().unwrap_or(&incoming.held),
        incoming.is_chunked,
        incoming.rest == Framing::ENDED,
    );

    // An idle connection may be closed as we use it, and only a safe request can be sent twice.
    let is_repeatable = matches!(request.method.as_str(), "GET" | "HEAD") && incoming.rest == Framing::ENDED;
    if is_repeatable && let Some(mut origin) = shared.upstream.idle(&request.url) {
        match async { origin.send(&out).await.and(origin.has_message().await) }.await {
            Ok(true) => return Ok(origin),
            Err(error) if error.kind() == io::ErrorKind::TimedOut => return Err(error),
            _ => {}
        }
    }
    let mut origin = shared.upstream.connect(&request.url).await?;
    // An origin that stops reading may still have something to say, such as 413.
    while origin.send(&out).await.is_ok() && incoming.rest != Framing::ENDED {
        out.clear();
        let piece = incoming.rest.read(client).await?;
        frame(&mut out, &piece, incoming.is_chunked, incoming.rest == Framing::ENDED);
    }
    if origin.has_message().await? { Ok(origin) } else { Err(broke_off()) }
}
