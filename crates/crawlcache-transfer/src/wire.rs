//! HTTP/1 as archives and caches hold it. Servers send much that a strict parser refuses.

use bytes::Bytes;
use crawlcache_core::{Head, Headers, Refusal};
use memchr::{memchr, memchr_iter};

use crate::report::{Fault, Skip, damaged};

/// No head of a message or a record is longer.
pub(crate) const LONGEST_HEAD: usize = 1 << 20;

pub(crate) fn is_token(text: &[u8]) -> bool {
    !text.is_empty()
        && text.iter().all(|byte| byte.is_ascii_alphanumeric() || b"!#$%&'*+-.^_`|~".contains(byte))
}

/// `Name: value` lines. Folded ones are joined, and others dropped as browsers drop them.
pub(crate) fn parse_headers(text: &[u8]) -> Headers {
    let mut lines: Vec<(&[u8], Vec<u8>)> = Vec::new();
    for line in text.split(|&byte| byte == b'\n') {
        if let ([b' ' | b'\t', ..], Some((_, value))) = (line, lines.last_mut()) {
            value.push(b' ');
            value.extend_from_slice(line.trim_ascii());
        } else if let Some(colon) = memchr(b':', line) {
            lines.push((line[..colon].trim_ascii(), line[colon + 1..].trim_ascii().to_vec()));
        }
    }
    lines.into_iter().collect()
}

/// Leaves nothing in a head that could end a line or begin a message when it is written out.
pub(crate) fn clean(head: &Head) -> Head {
    let text = |bytes: &[u8]| {
        let spaced = bytes.iter().map(|&byte| if matches!(byte, b'\r' | b'\n' | 0) { b' ' } else { byte });
        spaced.collect::<Vec<_>>().trim_ascii().to_vec()
    };
    let lines = head.headers.iter().filter(|(name, _)| is_token(name));
    let version = match head.version.to_ascii_uppercase().as_str() {
        "HTTP/1.0" => "HTTP/1.0",
        "H2" | "HTTP/2" | "HTTP/2.0" => "HTTP/2.0",
        "H3" | "HTTP/3" | "HTTP/3.0" => "HTTP/3.0",
        _ => "HTTP/1.1",
    };
    Head {
        status: head.status,
        reason: Some(text(head.reason_phrase()).into()),
        version: version.into(),
        headers: lines.map(|(name, value)| (name, text(value))).collect(),
    }
}

/// A request or a reply.
pub(crate) struct Message {
    first_line: Bytes,
    pub(crate) headers: Headers,
    /// Without any chunks.
    pub(crate) body: Bytes,
    /// The bytes that it holds in memory.
    pub(crate) size: usize,
}

/// Where the body begins.
pub(crate) fn body_start(block: &[u8]) -> Option<usize> {
    memchr_iter(b'\n', &block[..block.len().min(LONGEST_HEAD)]).find_map(|at| match &block[at + 1..] {
        [b'\n', ..] => Some(at + 2),
        [b'\r', b'\n', ..] => Some(at + 3),
        _ => None,
    })
}

impl Message {
    pub(crate) fn parse(mut block: Vec<u8>) -> Result<Self, Fault> {
        let (message, start) = Self::begin(&block)?;
        // Some writers take the chunks apart and keep the header.
        if message.headers.list("transfer-encoding").any(|coding| coding.eq_ignore_ascii_case(b"chunked"))
            && chunk_at(&block, start).is_some()
        {
            let cut = || Skip::Refused(Refusal::CutShort).because("its last chunk is missing");
            let end = join_chunks(&mut block, start).ok_or_else(cut)?;
            block.truncate(end);
        }
        Ok(Self { size: block.capacity(), body: Bytes::from(block).slice(start..), ..message })
    }

    /// For a block that is cut after its head, or later.
    pub(crate) fn parse_head(mut block: Vec<u8>) -> Result<Self, Fault> {
        block.extend(b"\r\n");
        Ok(Self::begin(&block)?.0)
    }

    /// The message without its body, and where that begins.
    fn begin(block: &[u8]) -> Result<(Self, usize), Fault> {
        let mut first = 0;
        let start = loop {
            let end =
                first + body_start(&block[first..]).ok_or_else(|| damaged("its HTTP head has no end"))?;
            let is_interim = block[first..].starts_with(b"HTTP/1.1 1") && block[end..].starts_with(b"HTTP/");
            if !is_interim {
                break end;
            }
            first = end;
        };
        let head = &block[first..start];
        let (line, rest) = head.split_at(memchr(b'\n', head).unwrap_or_default());
        let (first_line, headers) = (Bytes::copy_from_slice(line.trim_ascii()), parse_headers(rest));
        Ok((Self { first_line, headers, size: head.len(), body: Bytes::new() }, start))
    }

    fn words(&self) -> impl Iterator<Item = &[u8]> {
        self.first_line.splitn(3, |&byte| byte == b' ')
    }

    pub(crate) fn method(&self) -> String {
        String::from_utf8_lossy(self.words().next().unwrap_or_default()).into_owned()
    }

    pub(crate) fn head(&self) -> Result<Head, Fault> {
        let version = self.method();
        let status = self.words().nth(1).and_then(|word| str::from_utf8(word).ok()?.parse().ok());
        let status = status.filter(|_| version.starts_with("HTTP/"));
        Ok(Head {
            status: status.ok_or_else(|| damaged("its status line is invalid"))?,
            reason: Some(Bytes::copy_from_slice(self.words().nth(2).unwrap_or_default())),
            version,
            headers: self.headers.clone(),
        })
    }
}

/// Where the data of the chunk at `at` begins, and its length.
fn chunk_at(block: &[u8], at: usize) -> Option<(usize, usize)> {
    let rest = block.get(at..)?;
    let line = &rest[..memchr(b'\n', rest)?];
    let digits = line.strip_suffix(b"\r")?.split(|&byte| byte == b';').next()?.trim_ascii_end();
    Some((at + line.len() + 1, usize::from_str_radix(str::from_utf8(digits).ok()?, 16).ok()?))
}

/// Moves the chunks from `start` on together, and returns where they then end.
fn join_chunks(block: &mut [u8], start: usize) -> Option<usize> {
    let (mut read, mut written) = (start, start);
    loop {
        let (data, length) = chunk_at(block, read)?;
        if length == 0 {
            return Some(written);
        }
        read = data
            .checked_add(length)
            .filter(|&end| block.get(end..).is_some_and(|rest| rest.starts_with(b"\r\n")))?;
        block.copy_within(data..read, written);
        (read, written) = (read + 2, written + length);
    }
}
