//! Content codings: the compression that origins apply.

use std::io::{self, BufRead, BufReader, Read};

use bytes::Bytes;
use flate2::bufread::{DeflateDecoder, GzDecoder, ZlibDecoder};

use crate::Headers;

/// Why a body could not be decoded.
#[derive(Debug, thiserror::Error)]
pub enum CodingError {
    /// It grew past this many bytes.
    #[error("the body is larger than {} when decoded", crate::units::show_size(*.0))]
    TooLarge(u64),
    /// It is damaged, cut short or in an unknown coding.
    #[error("the body cannot be decoded: {0}")]
    Undecodable(#[from] io::Error),
}

/// Values of `Content-Encoding` that misconfigured servers send for a plain body.
const NO_CODING: &[&str] = &["identity", "none", "utf-8", "utf8", "binary", "8bit", "aws-chunked"];
const MOST_CODINGS: usize = 4;

fn codings(headers: &Headers) -> Vec<Vec<u8>> {
    let named = headers.list("content-encoding").filter(|name| !crate::headers::is_among(name, NO_CODING));
    named.map(<[u8]>::to_ascii_lowercase).collect()
}

/// Whether the body is in a coding that we cannot undo.
pub fn is_foreign(headers: &Headers) -> bool {
    codings(headers)
        .iter()
        .any(|coding| !crate::headers::is_among(coding, &["gzip", "x-gzip", "deflate", "br", "zstd"]))
}

/// Compresses a body for a client that accepts gzip.
pub fn gzip(body: &[u8]) -> Vec<u8> {
    let mut wire = Vec::new();
    let mut encoder = flate2::bufread::GzEncoder::new(body, flate2::Compression::default());
    encoder.read_to_end(&mut wire).expect("memory can be read");
    wire
}

/// Undoes the `Content-Encoding` of a stream.
pub fn reader<'a>(headers: &Headers, wire: impl BufRead + 'a) -> io::Result<Box<dyn Read + 'a>> {
    let mut codings = codings(headers);
    if codings.len() > MOST_CODINGS {
        return Err(io::Error::other(format!("it has more than {MOST_CODINGS} content codings")));
    }
    let Some(outermost) = codings.pop() else { return Ok(Box::new(wire)) };
    codings
        .iter()
        .rev()
        .try_fold(undo(&outermost, wire)?, |inner, coding| undo(coding, BufReader::new(inner)))
}

fn undo<'a>(coding: &[u8], mut input: impl BufRead + 'a) -> io::Result<Box<dyn Read + 'a>> {
    Ok(match coding {
        b"gzip" | b"x-gzip" => Box::new(GzipMembers(Some(GzDecoder::new(input)))),
        // The standard says zlib, whose first four bits are 8; some servers send bare deflate.
        b"deflate" if input.fill_buf()?.first().is_some_and(|byte| byte & 0x0f == 8) => {
            Box::new(ZlibDecoder::new(input))
        }
        b"deflate" => Box::new(DeflateDecoder::new(input)),
        b"br" => Box::new(brotli_decompressor::Decompressor::new(input, 32 << 10)),
        b"zstd" => Box::new(zstd::Decoder::with_buffer(input)?),
        unknown => {
            return Err(io::Error::other(format!("unknown content coding {}", unknown.escape_ascii())));
        }
    })
}

/// Reads gzip members for as long as one follows. Browsers ignore whatever else a server appends.
struct GzipMembers<R>(Option<GzDecoder<R>>);

impl<R: BufRead> Read for GzipMembers<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        while let Some(member) = self.0.as_mut().filter(|_| !buffer.is_empty()) {
            if let count @ 1.. = member.read(buffer)? {
                return Ok(count);
            }
            let has_more = matches!(member.get_mut().fill_buf()?, [0x1f] | [0x1f, 0x8b, ..]);
            self.0 = self.0.take().filter(|_| has_more).map(|done| GzDecoder::new(done.into_inner()));
        }
        Ok(0)
    }
}

/// Undoes the `Content-Encoding` of a whole body, giving up past `limit` bytes.
pub fn decode(headers: &Headers, wire: Bytes, limit: u64) -> Result<Bytes, CodingError> {
    let body = if wire.is_empty() || codings(headers).is_empty() {
        wire
    } else {
        let mut body = Vec::with_capacity(wire.len().saturating_mul(6).min(1 << 20));
        reader(headers, &wire[..])?.take(limit.saturating_add(1)).read_to_end(&mut body)?;
        body.into()
    };
    if body.len() as u64 > limit { Err(CodingError::TooLarge(limit)) } else { Ok(body) }
}
