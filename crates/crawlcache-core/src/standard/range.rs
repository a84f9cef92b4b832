//! Answering a `Range` from a whole body (RFC 9110 §14).

use crate::{Entry, Request};

/// Turns a whole reply into the part that `request` asks for. Anything but one range that the body
/// has gets the whole reply, as it may from any server.
pub fn cut_to_range(request: &Request, entry: &mut Entry) {
    let (head, size) = (&mut entry.record.head, entry.body.len());
    let range = || {
        let (first, last) = request.headers.text("range")?.strip_prefix("bytes=")?.split_once('-')?;
        Some(match (first, last) {
            ("", length) => size.saturating_sub(length.parse().ok()?)..size,
            (first, "") => first.parse().ok()?..size,
            (first, last) => first.parse().ok()?..size.min(last.parse::<usize>().ok()?.saturating_add(1)),
        })
    };
    if let Some(range) = range().filter(|range| head.status == 200 && !range.is_empty()) {
        (head.status, head.reason) = (206, Some("Partial Content".into()));
        head.headers.set("Content-Range", format!("bytes {}-{}/{size}", range.start, range.end - 1));
        head.headers.set("Content-Length", range.len().to_string());
        entry.body = entry.body.slice(range);
    }
}
