//! Fuzz targets for the proxy's own parsing. Where a message ends must not depend on how its bytes
//! arrive, or the proxy and an origin could read different requests.

use std::io;
use std::time::Duration;

use crawlcache::{Head, Headers};
use tokio::io::AsyncWriteExt;

use crate::framing::{Framing, frame};
use crate::incoming::{Incoming, Route};
use crate::wire::Wire;

/// Reads `input` as a client's requests. Returns how many are valid.
pub fn requests(input: &[u8]) -> usize {
    let read = async |mut wire: Wire| {
        let (route, mut all) =
            (Route { origin: "https://example.com".into(), ..Route::default() }, Vec::new());
        while let Ok(head) = wire.request_head().await
            && let Ok(Incoming { request, path, held, .. }) = Incoming::read(head, &route, &mut wire).await
        {
            all.push((request.method, request.url, path, request.headers, held));
        }
        all
    };
    let whole = over_wire(input, input.len() + 1, read);
    assert_eq!(over_wire(input, 1 + input.len() % 7, read), whole);
    whole.len()
}

/// Reads `input` as a chunked body, and as an origin's reply. Returns the body, if the chunks are valid.
pub fn chunks(input: &[u8]) -> Option<Vec<u8>> {
    let chunked = async |mut wire: Wire| body(Framing::Chunked(None), &mut wire).await.ok();
    let reply = async |mut wire: Wire| -> Option<(u16, Headers, Vec<u8>)> {
        let head = wire.reply_head().await.ok()?;
        let body = body(Framing::of_reply("GET", &head).ok()?, &mut wire).await.ok()?;
        let Head { status, headers, .. } = head;
        Some((status, headers, body))
    };
    let (all, few) = (input.len() + 1, 1 + input.len() % 7);
    assert_eq!(over_wire(input, few, reply), over_wire(input, all, reply));

    // Any bytes that we send in chunks must come back as they were.
    let mut framed = Vec::new();
    input.chunks(few * 9).for_each(|piece| frame(&mut framed, piece, true, false));
    frame(&mut framed, &[], true, true);
    assert_eq!(over_wire(&framed, all, chunked).as_deref(), Some(input));

    let whole = over_wire(input, all, chunked);
    assert_eq!(over_wire(input, few, chunked), whole);
    whole
}

async fn body(mut framing: Framing, wire: &mut Wire) -> io::Result<Vec<u8>> {
    let mut body = Vec::new();
    while framing != Framing::ENDED {
        body.extend(framing.read(wire).await?);
    }
    Ok(body)
}

/// Runs `read` on a connection that delivers `input`, at most `step` bytes at a time.
fn over_wire<T>(input: &[u8], step: usize, read: impl AsyncFn(Wire) -> T) -> T {
    let (mut sender, receiver) = tokio::io::duplex(step);
    let wire = Wire::new(tokio::io::join(receiver, tokio::io::sink()), Duration::from_secs(60));
    let send = async move { sender.write_all(input).await };
    let runtime = tokio::runtime::Builder::new_current_thread().enable_time().build();
    runtime.expect("a runtime needs only memory").block_on(async { tokio::join!(send, read(wire)).1 })
}

#[test]
fn the_targets_get_through_valid_messages() {
    let post = "POST /a HTTP/1.1\r\nTransfer-Encoding: chunked\r\n\r\n";
    let body = "2;x=y\r\nab\r\n1\r\nc\r\n0\r\nTrailer: 1\r\n\r\n";
    assert_eq!(requests(format!("{post}{body}GET /b HTTP/1.1\r\n\r\n{post}z\r\n").as_bytes()), 2);
    assert_eq!(chunks(body.as_bytes()), Some(b"abc".to_vec()));
    assert_eq!(chunks(b"2\r\nabc\r\n0\r\n\r\n"), None);
}
