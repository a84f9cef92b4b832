//! One HTTP/1.1 connection, to a client or to an origin.
//!
//! hyper cannot send 1xx replies, and loses the order and case of header lines, by which sites
//! judge a client. So the proxy frames its own messages, on httparse.

use std::io;
use std::pin::Pin;
use std::task::{Context, Poll};
use std::time::Duration;

use bytes::{Buf, BytesMut};
use crawlcache::{Head, Headers};
use crawlcache_client::{LONGEST_HEAD, MOST_HEADERS};
use futures_util::FutureExt;
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt, ReadBuf};

const HEAD_READ: usize = 4 << 10;
/// A large body is written in pieces, so that the timeout is for a silence and not for the whole.
const WRITE_PIECE: usize = 256 << 10;

pub(crate) trait Duplex: AsyncRead + AsyncWrite + Send + Sync + Unpin {}
impl<T: AsyncRead + AsyncWrite + Send + Sync + Unpin> Duplex for T {}

pub(crate) struct Wire {
    stream: Box<dyn Duplex>,
    /// Read, and not yet used.
    pub(crate) unread: BytesMut,
    pub(crate) timeout: Duration,
}

pub(crate) struct RequestHead {
    pub(crate) method: String,
    pub(crate) target: String,
    pub(crate) is_http11: bool,
    pub(crate) headers: Headers,
}

pub(crate) fn malformed(why: impl ToString) -> io::Error {
    io::Error::new(io::ErrorKind::InvalidData, why.to_string())
}

/// Bounds a wait, as an I/O error.
pub(crate) async fn within<T>(time: Duration, work: impl Future<Output = io::Result<T>>) -> io::Result<T> {
    tokio::time::timeout(time, work).await.unwrap_or_else(|_| {
        let why = format!("timed out after {}", crawlcache_core::units::show_duration(time));
        Err(io::Error::new(io::ErrorKind::TimedOut, why))
    })
}

impl Wire {
    pub(crate) fn new(stream: impl Duplex + 'static, timeout: Duration) -> Self {
        Self { stream: Box::new(stream), unread: BytesMut::new(), timeout }
    }

    /// Reads what has come, up to about `room` bytes. Returns whether the connection is still open.
    pub(crate) async fn fill(&mut self, room: usize) -> io::Result<bool> {
        self.unread.reserve(room);
        Ok(within(self.timeout, self.stream.read_buf(&mut self.unread)).await? > 0)
    }

    /// Waits for the start of a message. Returns whether there is one.
    pub(crate) async fn has_message(&mut self) -> io::Result<bool> {
        Ok(!self.unread.is_empty() || self.fill(HEAD_READ).await?)
    }

    /// Whether it is open and silent, as one that waits for a request is.
    pub(crate) fn is_idle(&mut self) -> bool {
        self.unread.is_empty() && self.stream.read(&mut [0]).now_or_never().is_none()
    }

    pub(crate) async fn send(&mut self, bytes: &[u8]) -> io::Result<()> {
        for piece in bytes.chunks(WRITE_PIECE) {
            within(self.timeout, async {
                self.stream.write_all(piece).await?;
                self.stream.flush().await
            })
            .await?;
        }
        Ok(())
    }

    /// Closing with input unread would reset the connection, and the peer might lose our last reply.
    pub(crate) async fn close(mut self) {
        let _ = within(Duration::from_secs(2), async {
            self.stream.shutdown().await?;
            tokio::io::copy(&mut self.stream, &mut tokio::io::sink()).await
        })
        .await;
    }

    pub(crate) async fn request_head(&mut self) -> io::Result<RequestHead> {
        self.take(|bytes| {
            let mut lines = [httparse::EMPTY_HEADER; MOST_HEADERS];
            let mut parsed = httparse::Request::new(&mut lines);
            let httparse::Status::Complete(length) = parsed.parse(bytes)? else { return Ok(None) };
            let head = RequestHead {
                method: parsed.method.unwrap_or_default().into(),
                target: parsed.path.unwrap_or_default().into(),
                is_http11: parsed.version == Some(1),
                headers: parsed.headers.iter().map(|line| (line.name, line.value)).collect(),
            };
            Ok(Some((length, head)))
        })
        .await
    }

    /// Origins are read as leniently as browsers read them.
    pub(crate) async fn reply_head(&mut self) -> io::Result<Head> {
        self.take(|bytes| {
            let mut lines = [httparse::EMPTY_HEADER; MOST_HEADERS];
            let mut parsed = httparse::Response::new(&mut lines);
            let status = httparse::ParserConfig::default()
                .allow_obsolete_multiline_headers_in_responses(true)
                .allow_spaces_after_header_name_in_responses(true)
                .allow_multiple_spaces_in_response_status_delimiters(true)
                .ignore_invalid_headers_in_responses(true)
                .parse_response(&mut parsed, bytes)?;
            let httparse::Status::Complete(length) = status else { return Ok(None) };
            let head = Head {
                status: parsed.code.unwrap_or_default(),
                reason: Some(parsed.reason.unwrap_or_default().to_owned().into()),
                version: format!("HTTP/1.{}", parsed.version.unwrap_or_default()),
                headers: parsed
                    .headers
                    .iter()
                    .map(|line| (line.name, one_line(line.value).collect::<Vec<_>>()))
                    .collect(),
            };
            Ok(Some((length, head)))
        })
        .await
    }

    /// Reads until `parse` finds something whole, and takes its length off the input. All of it
    /// must come within one timeout.
    pub(crate) async fn take<T>(
        &mut self,
        parse: impl Fn(&[u8]) -> Result<Option<(usize, T)>, httparse::Error>,
    ) -> io::Result<T> {
        let too_large = || {
            io::Error::new(
                io::ErrorKind::FileTooLarge,
                format!("its head is over 128 KiB or {MOST_HEADERS} lines"),
            )
        };
        within(self.timeout, async {
            let mut seen = 0;
            loop {
                // Only the end of a line can complete it, and a trickle must not cost a parse a byte.
                if seen == 0 || self.unread[seen..].contains(&b'\n') {
                    match parse(&self.unread[..self.unread.len().min(LONGEST_HEAD)]) {
                        Ok(Some((length, parsed))) => {
                            self.unread.advance(length);
                            return Ok(parsed);
                        }
                        Ok(None) => {}
                        Err(httparse::Error::TooManyHeaders) => return Err(too_large()),
                        Err(error) => return Err(malformed(error)),
                    }
                }
                seen = self.unread.len();
                if seen >= LONGEST_HEAD {
                    return Err(too_large());
                } else if !self.fill(HEAD_READ).await? {
                    return Err(broke_off());
                }
            }
        })
        .await
    }
}

pub(crate) fn broke_off() -> io::Error {
    io::Error::new(io::ErrorKind::UnexpectedEof, "the connection closed too soon")
}

/// Stored and imported values may hold line breaks, which would start a header of their own.
fn one_line(value: &[u8]) -> impl Iterator<Item = u8> {
    value.iter().map(|&byte| if matches!(byte, b'\r' | b'\n' | 0) { b' ' } else { byte })
}

/// A message's head, as it is sent.
pub(crate) fn head_bytes(first_line: &[&[u8]], headers: &Headers) -> Vec<u8> {
    let mut bytes = Vec::with_capacity(1024);
    bytes.extend(first_line.iter().flat_map(|part| one_line(part)));
    for (name, value) in headers.iter() {
        bytes.extend_from_slice(b"\r\n");
        bytes.extend(one_line(name));
        bytes.extend_from_slice(b": ");
        bytes.extend(one_line(value));
    }
    bytes.extend_from_slice(b"\r\n\r\n");
    bytes
}

/// What follows a `CONNECT` or an upgrade starts with the bytes that were read ahead.
impl AsyncRead for Wire {
    fn poll_read(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
        buffer: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        if self.unread.is_empty() {
            return Pin::new(&mut self.stream).poll_read(context, buffer);
        }
        let length = self.unread.len().min(buffer.remaining());
        buffer.put_slice(&self.unread.split_to(length));
        Poll::Ready(Ok(()))
    }
}

impl AsyncWrite for Wire {
    fn poll_write(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
        bytes: &[u8],
    ) -> Poll<io::Result<usize>> {
        Pin::new(&mut self.stream).poll_write(context, bytes)
    }

    fn poll_flush(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.stream).poll_flush(context)
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.stream).poll_shutdown(context)
    }
}
