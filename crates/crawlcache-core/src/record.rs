//! What is stored about a reply, and its bytes on disk. See `docs/format.md`.

use std::sync::LazyLock;
use std::time::{Duration, SystemTime};

use bytes::Bytes;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use xxhash_rust::xxh3::xxh3_64;

use crate::codec::{self, Decoder, Effort, Encoder};
use crate::units::show_time;
use crate::{Address, Damage, Digest, Head, Key, KeyPart, Notes, Ttl};

const VERSION: u8 = 1;
/// Its note of links can be three times as long as the page.
const LARGEST_RECORD: u64 = 1 << 30;
/// How far ahead another machine's clock may be.
const CLOCK_SLACK: Duration = Duration::from_mins(5);

/// Text that most records hold. It is part of the format: changing it needs a new `VERSION`.
const COMMON_TEXT: &[u8] = b"\n\
    \x17content-security-policy default-src 'self' 'unsafe-inline' 'unsafe-eval' data: script-src frame-ancestors \
    \x1baccess-control-allow-origin\x01*\x0freferrer-policy\x1fstrict-origin-when-cross-origin\
    \x19strict-transport-security#max-age=31536000; includeSubDomains; preload\x07alt-svc\x13h3=\":443\"; ma=86400\
    \x16x-content-type-options\x07nosniff\x0fx-frame-options\nSAMEORIGIN\x10x-xss-protection\r1; mode=block\
    \x0fcf-cache-status\x07DYNAMIC\x06cf-ray\ncloudflare\x07x-cache\x06Apache\x08location\x08Location\
    \nset-cookie\nSet-Cookie; Path=/; Domain=; Expires=; Max-Age=; HttpOnly; Secure; SameSite=Lax\
    \x10application/json\x16application/javascript\x08text/css\x06image/jpeg\x06image/png\
    \x06Server\x04Date\x0cContent-Type\x0eContent-Length\rLast-Modified\nConnection\x04ETag\x07Expires\
    \rCache-Control\x04Vary\rAccept-Rangesprivate, no-cache, no-store, must-revalidate, public, \
    Mon, Tue, Wed, Thu, Fri, Sat, Sun, Jan Feb Mar Apr May Jun Jul Aug Sep Oct Nov Dec header cookie \
    \x03GET\x08https://www.index.html\xc8\x01\x02OK\x08HTTP/2.0\x08HTTP/1.1\x06server\x05nginx/1.\x04date\x1d\
    \x0ccontent-type\x18text/html; charset=utf-8\x0econtent-length\rlast-modified\x1d GMT\nconnection\nkeep-alive\
    \x04vary\x0fAccept-Encoding\x04etag\x07expires\x1d\rcache-controlmax-age=\raccept-ranges\x05bytes\x05links";

static ENCODER: LazyLock<Encoder> = LazyLock::new(|| Encoder::new(COMMON_TEXT, 6));
static DECODER: LazyLock<Decoder> = LazyLock::new(|| Decoder::new(COMMON_TEXT));

crate::named_enum! {
    /// What an entry is. The order is part of the format.
    #[derive(Default, Serialize, Deserialize)]
    pub enum Layer {
        /// An HTTP reply.
        #[default]
        Http = "http",
        /// The list of URLs that one crawl visited.
        Crawl = "crawl",
        /// Evidence about a site's sessions, or a session that is saved.
        Session = "session",
        /// Selectors that extract records from a site's pages.
        Selectors = "selectors",
        /// A page as a browser rendered it.
        Page = "page",
    }
}

/// Everything about an entry but its body. The order of the fields is part of the format.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Record {
    /// Where it is stored.
    pub key: Key,
    /// What it is.
    pub layer: Layer,
    /// The request's method.
    pub method: String,
    /// The request's URL, normalised and with secrets masked.
    pub url: String,
    /// Status and headers.
    pub head: Head,
    /// The rest of the key.
    pub parts: Vec<KeyPart>,
    /// It belongs to an identity.
    pub private: bool,
    /// See [`crate::Keyer::variance`].
    pub variance: Option<Digest>,
    /// The digest of the decoded body.
    pub body_digest: Digest,
    /// The length of the decoded body.
    pub body_size: u64,
    /// How many bytes the download took.
    pub wire_size: u64,
    /// How long the download took.
    pub elapsed: Duration,
    /// When the origin sent this body.
    pub stored_at: SystemTime,
    /// When the origin last sent or confirmed it.
    pub checked_at: SystemTime,
    /// What adapters keep with it.
    pub notes: Notes,
}

impl Record {
    /// The time since the origin last sent or confirmed it.
    pub fn age(&self, now: SystemTime) -> Duration {
        now.duration_since(self.checked_at).unwrap_or_default()
    }

    /// Whether it is within `ttl`. One written by a clock that was far ahead is of unknown age.
    pub fn is_fresh(&self, ttl: Ttl, now: SystemTime) -> bool {
        ttl.lasts(self.checked_at, now) && (ttl == Ttl::Forever || !self.is_from_future(now))
    }

    pub(crate) fn is_from_future(&self, now: SystemTime) -> bool {
        self.checked_at > now + CLOCK_SLACK
    }

    /// The host, with its port unless that is the default.
    pub fn site(&self) -> &str {
        self.url.split_once("://").and_then(|(_, rest)| rest.split('/').next()).unwrap_or_default()
    }

    /// As listings show it.
    pub fn to_json(&self, now: SystemTime) -> Value {
        json!({
            "url": self.url,
            "method": self.method,
            "status": self.head.status,
            "content_type": self.head.media_type().essence(),
            "size": self.body_size,
            "age": self.age(now).as_secs_f64(),
            "stored_at": show_time(self.stored_at),
            "checked_at": show_time(self.checked_at),
            "private": self.private,
            "key": self.key.to_string(),
            "key_parts": self.parts.iter().map(|part| (part.name.clone(), part.value.clone())).collect::<Value>(),
        })
    }

    /// The stored form: version, checksum, compressed fields.
    pub fn encode(&self) -> Vec<u8> {
        seal(&[&Self::compress(&self.to_bytes())])
    }

    /// Its fields, uncompressed. They start with the bytes of the key.
    pub fn to_bytes(&self) -> Vec<u8> {
        postcard::to_stdvec(self).expect("records hold plain data")
    }

    /// The inverse of [`Self::to_bytes`], and the bytes that follow.
    pub fn from_bytes(bytes: &[u8]) -> Result<(Self, &[u8]), Damage> {
        postcard::take_from_bytes(bytes).map_err(|_| Damage::Malformed)
    }

    /// Compresses a record's bytes against the text that most records hold.
    pub fn compress(bytes: &[u8]) -> Vec<u8> {
        ENCODER.compress(bytes)
    }

    /// The inverse of [`Self::compress`], or of compressing with `dictionary`.
    pub fn decompress(frame: &[u8], dictionary: Option<&Decoder>) -> Result<Vec<u8>, Damage> {
        codec::decompress(frame, Some(dictionary.unwrap_or_else(|| &DECODER)), LARGEST_RECORD)
    }

    /// The inverse of [`Self::encode`].
    pub fn decode(stored: &[u8]) -> Result<Self, Damage> {
        Self::from_frame(unseal(stored)?)
    }

    fn from_frame(frame: &[u8]) -> Result<Self, Damage> {
        Ok(Self::from_bytes(&Self::decompress(frame, None)?)?.0)
    }
}

/// A record with its decoded body.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Entry {
    /// Everything but the body.
    pub record: Record,
    /// Empty if the reader asked for the record alone.
    pub body: Bytes,
}

impl Entry {
    /// An entry made at `now`, with the request's secrets taken out of its headers.
    pub fn new(layer: Layer, address: &Address, mut head: Head, body: Bytes, now: SystemTime) -> Self {
        address.echoes.hide(&mut head.headers);
        let record = Record {
            key: address.key,
            layer,
            method: address.method.clone(),
            url: address.url.clone(),
            head,
            parts: address.parts.clone(),
            private: address.private,
            variance: None,
            body_digest: Digest::of(&body),
            body_size: body.len() as u64,
            wire_size: body.len() as u64,
            elapsed: Duration::ZERO,
            stored_at: now,
            checked_at: now,
            notes: Notes::default(),
        };
        Self { record, body }
    }

    /// One self-contained value, for stores that share nothing between entries.
    pub fn pack(&self, effort: Effort) -> Vec<u8> {
        let record = &self.record.encode()[SEAL_SIZE..];
        let body = effort.compress(&self.body, self.record.head.media_type().media());
        seal(&[&(record.len() as u32).to_le_bytes(), record, &body])
    }

    /// The inverse of [`Self::pack`]. The body is checked even where it is not wanted.
    pub fn unpack(packed: &[u8], with_body: bool) -> Result<Self, Damage> {
        let (length, rest) = unseal(packed)?.split_first_chunk().ok_or(Damage::Malformed)?;
        let (record, body) =
            rest.split_at_checked(u32::from_le_bytes(*length) as usize).ok_or(Damage::Malformed)?;
        let record = Record::from_frame(record)?;
        let body =
            if with_body { codec::decompress_body(body, None, record.body_size)? } else { Bytes::new() };
        Ok(Self { record, body })
    }
}

const SEAL_SIZE: usize = 9;

fn seal(pieces: &[&[u8]]) -> Vec<u8> {
    let mut sealed = [&[&[VERSION; SEAL_SIZE][..]], pieces].concat().concat();
    let checksum = xxh3_64(&sealed[SEAL_SIZE..]);
    sealed[1..SEAL_SIZE].copy_from_slice(&checksum.to_le_bytes());
    sealed
}

fn unseal(sealed: &[u8]) -> Result<&[u8], Damage> {
    match sealed.split_first_chunk::<SEAL_SIZE>() {
        None => Err(Damage::Malformed),
        Some(([_, checksum @ ..], content)) if *checksum != xxh3_64(content).to_le_bytes() => {
            Err(Damage::Checksum)
        }
        Some(([VERSION, ..], content)) => Ok(content),
        Some(([version, ..], _)) => Err(Damage::Version(*version)),
    }
}
