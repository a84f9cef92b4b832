//! Writes a request and a response record for each reply.

use std::fmt::Write as _;
use std::io::{self, Write};
use std::time::SystemTime;

use crawlcache_core::Headers;
use data_encoding::BASE32;
use flate2::{Compress, Compression, FlushCompress, Status};
use sha1::{Digest, Sha1};
use url::{Position, Url};

use super::PROVENANCE;
use crate::exported::{self, Exported};
use crate::times::timestamp;

/// Marks a request as made up from its key.
pub(super) const AGENT: &str = "crawlcache export";
/// For records with a body, and for those without, which gain nothing from a code table of their own.
const LEVELS: [u32; 2] = [3, 1];

pub(crate) struct Writer {
    /// One for each level, kept since setting one up takes longer than compressing a small page.
    gzip: Option<[Compress; 2]>,
    buffer: Box<[u8]>,
}

impl Writer {
    pub(crate) fn new(is_gzipped: bool) -> Self {
        let gzip = is_gzipped.then(|| LEVELS.map(|level| Compress::new_gzip(Compression::new(level), 15)));
        Self { gzip, buffer: vec![0; 64 << 10].into() }
    }

    /// `block` is a head and a body.
    fn write(&mut self, fields: &[(&str, &str)], block: [&[u8]; 2], out: &mut dyn Write) -> io::Result<()> {
        let (length, digest) = ((block[0].len() + block[1].len()).to_string(), digest_of(&block));
        let mut header = String::from("WARC/1.1\r\n");
        for (name, value) in
            fields.iter().chain(&[("WARC-Block-Digest", &*digest), ("Content-Length", &length)])
        {
            let _ = write!(header, "{name}: {value}\r\n");
        }
        let pieces = [header.as_bytes(), b"\r\n", block[0], block[1], b"\r\n\r\n"];
        let Some(gzip) = &mut self.gzip else {
            return pieces.iter().try_for_each(|piece| out.write_all(piece));
        };
        let gzip = &mut gzip[usize::from(block[1].is_empty())];
        let mut step = |input: &mut &[u8], flush| {
            let (read, written) = (gzip.total_in(), gzip.total_out());
            let status = gzip.compress(input, &mut self.buffer, flush)?;
            *input = &input[(gzip.total_in() - read) as usize..];
            out.write_all(&self.buffer[..(gzip.total_out() - written) as usize]).map(|()| status)
        };
        for mut piece in pieces {
            while !piece.is_empty() {
                step(&mut piece, FlushCompress::None)?;
            }
        }
        while step(&mut &[][..], FlushCompress::Finish)? != Status::StreamEnd {}
        gzip.reset();
        Ok(())
    }
}

impl exported::Writer for Writer {
    fn begin(&mut self, out: &mut dyn Write) -> io::Result<()> {
        let info = concat!(
            "software: crawlcache/",
            env!("CARGO_PKG_VERSION"),
            "\r\nformat: WARC File Format 1.1\r\n"
        );
        let fields = [
            ("WARC-Type", "warcinfo"),
            ("WARC-Record-ID", &new_id()),
            ("WARC-Date", &date(SystemTime::now())),
            ("Content-Type", "application/warc-fields"),
        ];
        self.write(&fields, [info.as_bytes(), b""], out)
    }

    fn add(&mut self, reply: &Exported, out: &mut dyn Write) -> io::Result<()> {
        let Exported { record, head, body, provenance } = reply;
        let url = Url::parse(&record.url).map_err(io::Error::other)?;
        let (id, date) = (new_id(), date(record.checked_at));
        // Readers know no status line of a later version.
        let version = if head.version == "HTTP/1.0" { "HTTP/1.0" } else { "HTTP/1.1" };
        let status_line = [format!("{version} {} ", head.status).as_bytes(), head.reason_phrase()].concat();
        let fields = [
            ("WARC-Type", "response"),
            ("WARC-Record-ID", &id),
            ("WARC-Date", &date),
            ("WARC-Target-URI", url.as_str()),
            ("WARC-Payload-Digest", &digest_of(&[body])),
            (PROVENANCE, &serde_json::to_string(provenance)?),
            ("Content-Type", "application/http; msgtype=response"),
        ];
        self.write(&fields, [&http_head(status_line, &head.headers), body], out)?;

        let mut headers = reply.request_headers();
        headers.set("Host", &url[Position::BeforeHost..Position::AfterPort]);
        headers.set("User-Agent", AGENT);
        let line = format!("{} {} HTTP/1.1", record.method.escape_default(), &url[Position::BeforePath..]);
        let fields = [
            ("WARC-Type", "request"),
            ("WARC-Record-ID", &new_id()),
            ("WARC-Concurrent-To", &id),
            ("WARC-Date", &date),
            ("WARC-Target-URI", url.as_str()),
            ("Content-Type", "application/http; msgtype=request"),
        ];
        self.write(&fields, [&http_head(line.into(), &headers), b""], out)
    }
}

fn http_head(mut text: Vec<u8>, headers: &Headers) -> Vec<u8> {
    for (name, value) in headers.iter() {
        [b"\r\n", name, b": ", value].iter().for_each(|piece| text.extend_from_slice(piece));
    }
    text.extend_from_slice(b"\r\n\r\n");
    text
}

fn digest_of(pieces: &[&[u8]]) -> String {
    let hasher = pieces.iter().fold(Sha1::new(), |hasher, piece| hasher.chain_update(piece));
    format!("sha1:{}", BASE32.encode(&hasher.finalize()))
}

fn date(time: SystemTime) -> String {
    format!("{:.6}", timestamp(time))
}

/// A UUID of version 4.
fn new_id() -> String {
    let hex = format!("{:032x}", fastrand::u128(..));
    format!("<urn:uuid:{}-{}-4{}-a{}-{}>", &hex[..8], &hex[8..12], &hex[13..16], &hex[17..20], &hex[20..])
}
