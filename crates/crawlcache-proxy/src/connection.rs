//! One client's connection: its requests, and the tunnel that it may become.

use std::io;
use std::sync::Arc;

use base64::Engine;
use crawlcache::{Cache, Digest, Lookup, Mode, Reason};
use crawlcache_core::parse_url;

use crate::Shared;
use crate::forward::{forward, revalidate_later};
use crate::incoming::{Incoming, Route, take_control};
use crate::replies::{Fault, hit_bytes, rejection_bytes, send_all};
use crate::wire::{RequestHead, Wire, malformed, within};

const TLS_HANDSHAKE: u8 = 0x16;
const ESTABLISHED: &[u8] = b"HTTP/1.1 200 Connection established\r\n\r\n";

/// Why a connection takes no more requests.
enum End {
    Closed,
    Refused(Fault),
    Connect(RequestHead),
}

pub(crate) async fn serve(shared: Arc<Shared>, mut wire: Wire) -> io::Result<()> {
    let mut end = requests(&shared, &mut wire, &Route::default(), Vec::new()).await?;
    if let End::Connect(mut head) = end {
        end = match tunnel_route(&mut head) {
            Err(error) => End::Refused(Fault::of_client(&error)),
            Ok((url, _)) if shared.passes_through(&url) => pass_through(&shared, &mut wire, &url).await?,
            Ok((url, mut route)) => {
                wire.send(ESTABLISHED).await?;
                // Node tunnels plain HTTP too, and browsers do so with `ws:`.
                let is_tls = wire.has_message().await? && wire.unread[0] == TLS_HANDSHAKE;
                if is_tls {
                    let (acceptor, timeout) = (shared.authority.acceptor(&url)?, wire.timeout);
                    wire = Wire::new(within(timeout, acceptor.accept(wire)).await?, timeout);
                }
                route.origin = format!("{}://{}", if is_tls { "https" } else { "http" }, head.target);
                let context = format!("{} {:?}\n", route.origin, route.control);
                requests(&shared, &mut wire, &route, context.into_bytes()).await?
            }
        };
    }
    match end {
        End::Closed => {}
        End::Refused(fault) => fault.send(&mut wire).await?,
        End::Connect(_) => {
            Fault::of_client(&malformed("a tunnel cannot hold another")).send(&mut wire).await?
        }
    }
    wire.close().await;
    Ok(())
}

/// Answers requests in turn. `key` is what, besides its own bytes, decides the reply to one.
async fn requests(shared: &Arc<Shared>, wire: &mut Wire, route: &Route, mut key: Vec<u8>) -> io::Result<End> {
    // Its length comes first, so that no request can pose as part of it.
    key.splice(0..0, key.len().to_le_bytes());
    let (cache, context_length) = (shared.cache.inner(), key.len());
    while wire.has_message().await? {
        key.truncate(context_length);
        key.extend_from_slice(&wire.unread);
        if let Some(reply) = shared.hot.get(cache, &key) {
            wire.unread.clear();
            send_all(wire, &reply).await?;
            continue;
        }
        let head = match wire.request_head().await {
            Ok(head) => head,
            Err(error) => return Ok(End::Refused(Fault::of_client(&error))),
        };
        if route.origin.is_empty() && !is_authorised(shared, &head) {
            return Ok(End::Refused(Fault::new(407, "this proxy needs its password")));
        } else if head.method == "CONNECT" {
            return Ok(End::Connect(head));
        }
        // Empty lines may come before a request, and say nothing about it.
        let is_alone =
            wire.unread.is_empty() && key[context_length..].trim_ascii_start().ends_with(b"\r\n\r\n");
        let mut incoming = match Incoming::read(head, route, wire).await {
            Ok(incoming) => incoming,
            Err(error) => return Ok(End::Refused(Fault::of_client(&error))),
        };
        incoming.request.control.proxy = shared.upstream.proxy();
        incoming.request.control.bypass |= shared.passes_through(&incoming.request.url);
        let key = (is_alone && incoming.held.is_empty()).then_some(&key[..]);
        if let Some(fault) = answer(shared, wire, &mut incoming, key).await? {
            return Ok(End::Refused(fault));
        }
        if !incoming.keeps_alive() {
            break;
        }
    }
    Ok(End::Closed)
}

/// A hit is kept ready under `key`, if there is one.
async fn answer(
    shared: &Arc<Shared>,
    wire: &mut Wire,
    incoming: &mut Incoming,
    key: Option<&[u8]>,
) -> io::Result<Option<Fault>> {
    if incoming.rejects {
        let was_stored = shared.cache.apart(&incoming.request, Cache::reject).await;
        shared.hot.expire_all();
        return wire.send(&rejection_bytes(incoming, was_stored)).await.map(|()| None);
    }
    if let Some(key) = key
        && let Some(reply) = shared.hot.renew(&shared.cache, key, incoming).await
    {
        return send_all(wire, &reply).await.map(|()| None);
    }
    let since = shared.hot.now();
    match shared.cache.lookup(&incoming.request).await {
        Lookup::Hit(mut hit) => {
            shared.long_bodies.share(&mut hit.entry);
            if hit.reason == Reason::StaleWhileRevalidate {
                tokio::spawn(revalidate_later(Arc::clone(shared), incoming.clone()));
            }
            let reply = match key {
                Some(key) => shared.hot.keep(shared.cache.inner(), key, incoming, *hit, false, since),
                None => hit_bytes(incoming, &hit, None, false),
            };
            send_all(wire, &reply).await?;
        }
        Lookup::Offline(miss) => return Ok(Some(Fault::offline(miss))),
        // Boxed, or every idle connection would carry the room for it.
        Lookup::Fetch(fetch) => Box::pin(forward(shared, wire, incoming, fetch)).await?,
    }
    Ok(None)
}

fn is_authorised(shared: &Shared, head: &RequestHead) -> bool {
    let given = || {
        let (scheme, encoded) = head.headers.text("proxy-authorization")?.split_once(' ')?;
        let pair = base64::engine::general_purpose::STANDARD.decode(encoded.trim()).ok()?;
        let colon =
            pair.iter().position(|&byte| byte == b':').filter(|_| scheme.eq_ignore_ascii_case("basic"))?;
        Some(Digest::of(&pair[colon + 1..]))
    };
    // Comparing digests tells nothing by the time that it takes.
    shared.password.is_none() || shared.password == given()
}

fn tunnel_route(head: &mut RequestHead) -> io::Result<(url::Url, Route)> {
    let has_port = head.target.rsplit_once(':').is_some_and(|(_, port)| port.parse::<u16>().is_ok());
    if !has_port || head.target.contains(['/', '\\', '?', '#', '@']) {
        return Err(malformed("CONNECT takes host:port"));
    }
    let url = parse_url(&format!("https://{}", head.target)).map_err(malformed)?;
    Ok((url, Route { origin: String::new(), control: take_control(&mut head.headers, Default::default())? }))
}

async fn pass_through(shared: &Shared, wire: &mut Wire, url: &url::Url) -> io::Result<End> {
    if shared.cache.inner().settings().policy.mode == Mode::Offline {
        return Ok(End::Refused(Fault::offline(format!("offline, and {url} is passed through"))));
    }
    match shared.upstream.tunnel(url).await {
        Ok(mut origin) => {
            wire.send(ESTABLISHED).await?;
            tokio::io::copy_bidirectional(wire, &mut origin).await?;
            Ok(End::Closed)
        }
        Err(error) => Ok(End::Refused(Fault::of_origin(url.as_str(), Reason::Bypass, &error))),
    }
}
