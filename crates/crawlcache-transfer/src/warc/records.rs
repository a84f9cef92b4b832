//! The records of a WARC file, each checked against its digest. After damage the next is searched for.

use std::io::{self, BufRead, Read};
use std::path::Path;

use crawlcache_core::{Head, Headers};
use data_encoding::{BASE32_NOPAD, HEXLOWER_PERMISSIVE};
use sha1::{Digest, Sha1};
use sha2::Sha256;

use crate::input::{Members, Passed, skip_past};
use crate::report::{Fault, damaged, too_large};
use crate::wire::{LONGEST_HEAD, Message, body_start, parse_headers};

const BEGINNING: &[u8] = b"WARC/";
const END: &[u8] = b"\r\n\r\n";

pub(super) struct Record {
    pub(super) fields: Headers,
    /// Only requests, responses and revisits of HTTP have one.
    pub(super) message: Option<Result<Message, Fault>>,
}

impl Record {
    pub(super) fn is(&self, kind: &str) -> bool {
        self.fields.text("warc-type").is_some_and(|own| own.eq_ignore_ascii_case(kind))
    }

    /// WARC 1.0's grammar puts every URI in angle brackets, and so does wget.
    pub(super) fn uri(&self, field: &str) -> Option<&str> {
        Some(self.fields.text(field)?.trim_matches(['<', '>']))
    }

    pub(super) fn url(&self) -> &str {
        self.uri("warc-target-uri").unwrap_or_default()
    }

    pub(super) fn is_partial(&self) -> bool {
        self.fields.get("warc-truncated").or(self.fields.get("warc-segment-number")).is_some()
    }

    /// That of its reply, if it has one that can be read.
    pub(super) fn head(&self) -> Option<Head> {
        self.message.as_ref()?.as_ref().ok()?.head().ok()
    }

    pub(super) fn is_http(&self) -> bool {
        self.url().get(..4).is_some_and(|start| start.eq_ignore_ascii_case("http"))
    }
}

pub(super) struct Records {
    input: Members,
    limit: u64,
    /// What follows a damaged record, up to the next one, is part of the same damage.
    is_lost: bool,
    /// The beginning of the next record has been read.
    has_begun: bool,
}

impl Records {
    pub(super) fn open(path: &Path, limit: u64) -> io::Result<Self> {
        Ok(Self { input: Members::open(path)?, limit, is_lost: false, has_begun: false })
    }

    /// Finds the next record. Returns whether there is one.
    fn begin(&mut self) -> Result<bool, Fault> {
        while !self.has_begun {
            match skip_past(&mut self.input, BEGINNING) {
                Ok(Passed { is_found, has_junk }) => {
                    self.has_begun = is_found;
                    if has_junk && !self.is_lost {
                        return Err(damaged("it does not begin as a WARC record does"));
                    } else if !is_found {
                        return Ok(false);
                    }
                }
                // The file itself cannot be read, which no search mends.
                Err(error) if error.raw_os_error().is_some() && self.is_lost => return Ok(false),
                Err(_) if self.is_lost => {}
                Err(error) => return Err(error.into()),
            }
        }
        self.has_begun = false;
        Ok(true)
    }

    fn read_fields(&mut self) -> Result<Headers, Fault> {
        let mut text = Vec::new();
        while !(text.ends_with(b"\n\r\n") || text.ends_with(b"\n\n")) {
            let room = (LONGEST_HEAD - text.len()) as u64;
            if self.input.by_ref().take(room).read_until(b'\n', &mut text)? == 0 {
                return Err(damaged("its header has no end"));
            }
        }
        let fields = parse_headers(&text);
        // Two would be the start of a record that was cut off, and the whole of the next.
        match (fields.all("warc-type").count(), fields.all("warc-record-id").count()) {
            (1, 0 | 1) => Ok(fields),
            _ => Err(damaged("its header is malformed")),
        }
    }

    /// The fields, and the block if it is wanted and within the limit.
    fn read_frame(&mut self) -> Result<(Record, Option<Vec<u8>>), Fault> {
        let record = Record { fields: self.read_fields()?, message: None };
        let length = record.fields.text("content-length").and_then(|length| length.parse::<u64>().ok());
        let length = length.ok_or_else(|| damaged("it has no valid Content-Length"))?;
        let mut rest = self.input.by_ref().take(length);
        let mut block = None;
        if has_message(&record) && length <= self.limit {
            rest.read_to_end(block.insert(Vec::with_capacity(length.min(1 << 20) as usize)))?;
        } else {
            io::copy(&mut rest, &mut io::sink())?;
        }
        let mut end = [0; END.len()];
        self.input.read_exact(&mut end)?;
        if end != END {
            return Err(damaged("it does not end where its Content-Length says"));
        }
        self.input.check_end()?;
        Ok((record, block))
    }

    fn read(&mut self) -> Result<Option<Record>, Fault> {
        if !self.begin()? {
            return Ok(None);
        }
        let start = self.input.position();
        let frame = self.read_frame();
        if let (Err(_), Some(start)) = (&frame, start) {
            // A wrong length may have swallowed whole records.
            self.input.rewind(start)?;
        }
        let (mut record, block) = frame?;
        // A revisit need not have a block.
        if has_message(&record) && !(record.is("revisit") && block.as_ref().is_some_and(Vec::is_empty)) {
            record.message = Some(block.ok_or_else(too_large).and_then(|block| checked(&record, block)));
        }
        Ok(Some(record))
    }
}

impl Iterator for Records {
    type Item = Result<Record, Fault>;

    fn next(&mut self) -> Option<Self::Item> {
        let record = self.read();
        self.is_lost = record.is_err();
        record.transpose()
    }
}

fn has_message(record: &Record) -> bool {
    record.is_http() && ["request", "response", "revisit"].iter().any(|kind| record.is(kind))
}

fn checked(record: &Record, block: Vec<u8>) -> Result<Message, Fault> {
    let (fields, is_revisit) = (&record.fields, record.is("revisit"));
    let mismatch = || damaged("it does not match its digest");
    let parse = if is_revisit { Message::parse_head } else { Message::parse };
    // wget gives a revisit the digest of an empty block.
    let digest =
        fields.text("warc-block-digest").filter(|it| !is_revisit || fits(Some(it), b"") != Some(true));
    match fits(digest, &block) {
        Some(false) => return Err(mismatch()),
        None if !is_revisit => {}
        _ => return parse(block),
    }
    // Writers differ over whether a payload includes its chunks.
    let digest = fields.text("warc-payload-digest");
    let fits_as_sent = fits(digest, &block[body_start(&block).unwrap_or_default()..]);
    let message = Message::parse(block)?;
    if fits_as_sent == Some(false) && fits(digest, &message.body) == Some(false) {
        Err(mismatch())
    } else {
        Ok(message)
    }
}

/// `None` unless there is a digest of a kind that we know.
fn fits(labelled: Option<&str>, content: &[u8]) -> Option<bool> {
    let (algorithm, text) = labelled?.split_once(':')?;
    let digest = match algorithm.to_ascii_lowercase().as_str() {
        "sha1" | "sha-1" => Sha1::digest(content).to_vec(),
        "sha256" | "sha-256" => Sha256::digest(content).to_vec(),
        _ => return None,
    };
    let is_spelled = |encoding: &data_encoding::Encoding| {
        encoding.encode(&digest).eq_ignore_ascii_case(text.trim_end_matches('='))
    };
    Some([BASE32_NOPAD, HEXLOWER_PERMISSIVE, data_encoding::BASE64_NOPAD].iter().any(is_spelled))
}
