//! The unit of a pack: a record, body or dictionary with its name and checksum.

use std::ops::Range;

use bytes::Bytes;
use crawlcache_core::Digest;
use xxhash_rust::xxh3::xxh3_64_with_seed;

const MAGIC: u8 = 0xc7;
const TAG_MARK: u8 = 0x80;
const HAS_BASE: u8 = 0x08;
const IS_RAW: u8 = 0x10;
/// Magic, tag, length and checksum.
const SEAL: usize = 14;
const SHORT_HEADER: usize = SEAL + 16;
pub(crate) const LONG_HEADER: usize = SHORT_HEADER + 8;
/// A place in a pack has 32 bits, and a pack may have grown to its limit before this frame.
pub(crate) const LONGEST_PAYLOAD: usize = 3 << 30;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Kind {
    /// An entry's record, named by its key.
    Record,
    /// A record in an entry's history.
    Version,
    /// Named by its digest, like the next two.
    Body,
    /// A body whose base is a later version of the page.
    Delta,
    Dictionary,
}

const KINDS: [Kind; 5] = [Kind::Record, Kind::Version, Kind::Body, Kind::Delta, Kind::Dictionary];

#[derive(Debug, Clone, Copy)]
pub(crate) struct Header {
    pub(crate) kind: Kind,
    pub(crate) name: Digest,
    /// The id of the dictionary or body that it was compressed against.
    pub(crate) base: Option<i64>,
    /// The payload is the content itself, not a zstd frame.
    pub(crate) is_raw: bool,
}

#[derive(Clone)]
pub(crate) struct Frame {
    pub(crate) header: Header,
    pub(crate) payload: Bytes,
}

impl Header {
    pub(crate) fn new(kind: Kind, name: Digest, base: Option<i64>) -> Self {
        Self { kind, name, base, is_raw: false }
    }

    pub(crate) fn id(&self) -> i64 {
        self.name.halves().0
    }

    /// The header that `bytes` start with, unchecked, and where its payload is.
    pub(crate) fn parse(bytes: &[u8]) -> Option<(Self, Range<usize>)> {
        let &[MAGIC, tag, a, b, c, d, ..] = bytes else { return None };
        let kind = *KINDS.get(usize::from(tag & 7)).filter(|_| tag & 0xe0 == TAG_MARK)?;
        let name = Digest(*bytes.get(SEAL..)?.first_chunk()?);
        let (base, start) = match tag & HAS_BASE {
            0 => (None, SHORT_HEADER),
            _ => (Some(i64::from_le_bytes(*bytes[SHORT_HEADER..].first_chunk()?)), LONG_HEADER),
        };
        let header = Self { kind, name, base, is_raw: tag & IS_RAW != 0 };
        Some((header, start..start.checked_add(u32::from_le_bytes([a, b, c, d]) as usize)?))
    }
}

fn checksum(frame: &[u8], salt: i64) -> [u8; 8] {
    let start = frame[..SEAL - 8].iter().fold(0, |number, byte| number << 8 | u64::from(*byte));
    xxh3_64_with_seed(&frame[SEAL..], salt as u64 ^ start).to_le_bytes()
}

pub(crate) fn check(bytes: &[u8], salt: i64) -> Option<(Header, Range<usize>)> {
    let (header, payload) = Header::parse(bytes)?;
    (checksum(bytes.get(..payload.end)?, salt) == bytes[SEAL - 8..SEAL]).then_some((header, payload))
}

impl Frame {
    pub(crate) fn encode(&self, salt: i64) -> Vec<u8> {
        let Header { kind, name, base, is_raw } = self.header;
        let flags = (u8::from(base.is_some()) * HAS_BASE) | (u8::from(is_raw) * IS_RAW);
        let mut bytes = Vec::with_capacity(LONG_HEADER + self.payload.len());
        bytes.extend([MAGIC, TAG_MARK | kind as u8 | flags]);
        bytes.extend((self.payload.len() as u32).to_le_bytes());
        bytes.extend([0; 8]);
        bytes.extend(name.0);
        bytes.extend(base.into_iter().flat_map(i64::to_le_bytes));
        bytes.extend_from_slice(&self.payload);
        let sum = checksum(&bytes, salt);
        bytes[SEAL - 8..SEAL].copy_from_slice(&sum);
        bytes
    }

    /// The frame that `bytes` start with, and its span.
    pub(crate) fn decode(bytes: &Bytes, salt: i64) -> Option<(Self, usize)> {
        let (header, payload) = check(bytes, salt)?;
        Some((Self { header, payload: bytes.slice(payload.clone()) }, payload.end))
    }
}

/// What a whole pack holds.
#[derive(Default)]
pub(crate) struct Contents {
    /// In order, each with its span.
    pub(crate) frames: Vec<(Range<usize>, Frame)>,
    /// Stretches that are neither a sound frame nor wiped.
    pub(crate) damaged: Vec<Range<usize>>,
}

pub(crate) fn scan(pack: &Bytes, salt: i64) -> Contents {
    let mut found = Contents::default();
    let (mut at, mut sound_until) = (0, 0);
    let mut note_gap = |gap: Range<usize>| {
        if pack[gap.clone()].iter().any(|byte| *byte != 0) {
            found.damaged.push(gap);
        }
    };
    while let Some(skipped) = memchr::memchr(MAGIC, &pack[at..]) {
        at += skipped;
        if let Some((frame, span)) = Frame::decode(&pack.slice(at..), salt) {
            note_gap(sound_until..at);
            sound_until = at + span;
            found.frames.push((at..sound_until, frame));
        }
        at = sound_until.max(at + 1);
    }
    note_gap(sound_until..pack.len());
    found
}

#[cfg(test)]
mod tests {
    use super::*;

    fn frame(payload: Vec<u8>) -> Frame {
        Frame { header: Header::new(Kind::Body, Digest::of(&payload), None), payload: payload.into() }
    }

    #[test]
    fn a_body_that_holds_another_pack_gives_no_frames_when_damaged() {
        let mut pack = frame(frame(b"forged".into()).encode(1)).encode(2);
        pack[0] = 0;
        let found = scan(&pack.into(), 2);
        assert_eq!((found.frames.len(), found.damaged.len()), (0, 1));
    }
}
