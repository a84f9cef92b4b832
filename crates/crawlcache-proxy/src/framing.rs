//! Where a body ends (RFC 9112 §6).

use std::io;

use bytes::Bytes;
use crawlcache::{Head, Headers};

use crate::wire::{Wire, broke_off, malformed};

const BODY_READ: usize = 64 << 10;
const MOST_TRAILERS: usize = 64;

/// What is left of a body.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Framing {
    Length(u64),
    /// With what is left of the current chunk, once there is one.
    Chunked(Option<u64>),
    UntilClose,
}

fn declared_length(headers: &Headers) -> io::Result<Option<u64>> {
    let number = |text: &[u8]| str::from_utf8(text).ok().filter(|_| text[0].is_ascii_digit())?.parse().ok();
    let mut lengths = headers.list("content-length").map(number);
    match lengths.next() {
        None if headers.get("content-length").is_none() => Ok(None),
        Some(Some(length)) if lengths.all(|other| other == Some(length)) => Ok(Some(length)),
        _ => Err(malformed("its Content-Length is not one number")),
    }
}

impl Framing {
    pub(crate) const ENDED: Self = Self::Length(0);

    /// Any doubt is an error, since the origin might read it another way than we do.
    pub(crate) fn of_request(headers: &Headers) -> io::Result<Self> {
        let length = declared_length(headers)?;
        match headers.all("transfer-encoding").collect::<Vec<_>>()[..] {
            [] => Ok(Self::Length(length.unwrap_or_default())),
            _ if length.is_some() => Err(malformed("it has both Content-Length and Transfer-Encoding")),
            [coding] if coding.eq_ignore_ascii_case(b"chunked") => Ok(Self::Chunked(None)),
            _ => Err(malformed("its Transfer-Encoding is not chunked")),
        }
    }

    pub(crate) fn of_reply(method: &str, head: &Head) -> io::Result<Self> {
        let codings: Vec<_> =
            head.headers.list("transfer-encoding").map(<[u8]>::to_ascii_lowercase).collect();
        if !has_body(method, head) {
            Ok(Self::ENDED)
        } else if codings
            .iter()
            .any(|coding| matches!(&coding[..], b"gzip" | b"x-gzip" | b"deflate" | b"compress"))
        {
            Err(malformed("it has a transfer coding that was not asked for"))
        } else if let Some(last) = codings.last() {
            Ok(if last == b"chunked" { Self::Chunked(None) } else { Self::UntilClose })
        } else {
            Ok(declared_length(&head.headers)?.map_or(Self::UntilClose, Self::Length))
        }
    }

    /// The next piece of the body. Only the last may be empty, and after it this is [`Self::ENDED`].
    pub(crate) async fn read(&mut self, wire: &mut Wire) -> io::Result<Bytes> {
        if let Self::Chunked(left @ (None | Some(0))) = self {
            *self = next_chunk(wire, left.is_some()).await?;
        }
        if *self == Self::ENDED {
            return Ok(Bytes::new());
        }
        if wire.unread.is_empty() && !wire.fill(BODY_READ).await? {
            let was_open_ended = std::mem::replace(self, Self::ENDED) == Self::UntilClose;
            return if was_open_ended { Ok(Bytes::new()) } else { Err(broke_off()) };
        }
        let mut length = wire.unread.len() as u64;
        if let Self::Length(left) | Self::Chunked(Some(left)) = self {
            length = length.min(*left);
            *left -= length;
        }
        Ok(wire.unread.split_to(length as usize).freeze())
    }
}

pub(crate) fn has_body(method: &str, head: &Head) -> bool {
    method != "HEAD" && !matches!(head.status, 100..200 | 204 | 304)
}

/// Reads up to the data of the next chunk. Trailers are dropped (RFC 9112 §7.1.2).
async fn next_chunk(wire: &mut Wire, follows_one: bool) -> io::Result<Framing> {
    let before: &[u8] = if follows_one { b"\r\n" } else { b"" };
    wire.take(|bytes| {
        let Some((start, rest)) = bytes.split_at_checked(before.len()) else { return Ok(None) };
        let size = httparse::parse_chunk_size(rest).ok().filter(|_| start == before);
        let httparse::Status::Complete((length, size)) = size.ok_or(httparse::Error::Token)? else {
            return Ok(None);
        };
        if size > 0 {
            return Ok(Some((before.len() + length, Framing::Chunked(Some(size)))));
        }
        Ok(match httparse::parse_headers(&rest[length..], &mut [httparse::EMPTY_HEADER; MOST_TRAILERS])? {
            httparse::Status::Complete((more, _)) => Some((before.len() + length + more, Framing::ENDED)),
            httparse::Status::Partial => None,
        })
    })
    .await
}

/// Adds a piece of a body to what is about to be sent.
pub(crate) fn frame(out: &mut Vec<u8>, piece: &[u8], is_chunked: bool, is_last: bool) {
    if is_chunked && !piece.is_empty() {
        out.extend_from_slice(format!("{:x}\r\n", piece.len()).as_bytes());
        out.extend_from_slice(piece);
        out.extend_from_slice(b"\r\n");
    } else {
        out.extend_from_slice(piece);
    }
    if is_chunked && is_last {
        out.extend_from_slice(b"0\r\n\r\n");
    }
}

/// Whether the sender of these headers keeps the connection open (RFC 9112 §9.3).
pub(crate) fn persists(is_http11: bool, headers: &Headers) -> bool {
    is_http11 && !headers.list("connection").any(|option| option.eq_ignore_ascii_case(b"close"))
}
