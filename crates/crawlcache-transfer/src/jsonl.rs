//! Our JSON Lines: one reply a line. `docs/moving.md` lists the fields.

use std::borrow::Cow;
use std::io::{self, BufRead, Read, Write};
use std::path::Path;

use crawlcache::Error;
use crawlcache_core::Head;
use serde::{Deserialize, Serialize};

use crate::capture::{Capture, decoded_reply};
use crate::exported::{self, Exported};
use crate::importer::Importer;
use crate::input;
use crate::json::{self, Content, header_bytes, latin1};
use crate::provenance::Provenance;
use crate::report::{Fault, damaged, too_large};
use crate::times::{time_of_date, timestamp};

/// Unknown fields are refused, or damage to the name `crawlcache` would take the checksum with it.
#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
struct Line<'a, Body> {
    url: Cow<'a, str>,
    method: Option<Cow<'a, str>>,
    status: u16,
    reason: Option<Cow<'a, str>>,
    version: Option<Cow<'a, str>>,
    fetched_at: String,
    headers: Vec<(Cow<'a, str>, Cow<'a, str>)>,
    #[serde(skip_serializing_if = "Option::is_none")]
    body: Option<Body>,
    #[serde(skip_serializing_if = "Option::is_none")]
    body_base64: Option<Body>,
    crawlcache: Option<Cow<'a, Provenance>>,
}

pub(crate) struct Writer;

impl exported::Writer for Writer {
    fn add(&mut self, reply: &Exported, out: &mut dyn Write) -> io::Result<()> {
        let (record, head, content) = (&reply.record, &reply.head, Content::of(reply));
        let line = Line {
            url: record.url.as_str().into(),
            method: Some(record.method.as_str().into()),
            status: head.status,
            reason: Some(latin1(head.reason_phrase())),
            version: Some(head.version.as_str().into()),
            fetched_at: timestamp(record.checked_at).to_string(),
            headers: head.headers.iter().map(|(name, value)| (latin1(name), latin1(value))).collect(),
            body: content.is_text().then_some(content),
            body_base64: (!content.is_text()).then_some(content),
            crawlcache: Some(Cow::Borrowed(&reply.provenance)),
        };
        serde_json::to_writer(&mut *out, &line)?;
        out.write_all(b"\n")
    }
}

pub(crate) fn read(path: &Path, importer: &mut Importer<'_>) -> Result<(), Error> {
    let mut input = match input::text(path) {
        Ok(input) => input,
        Err(error) => return importer.take(path.display(), Err(error.into())),
    };
    let limit = json::text_limit(importer.limit());
    for number in 1.. {
        let place = format!("{}, line {number}", path.display());
        let mut line = Vec::new();
        match input.by_ref().take(limit).read_until(b'\n', &mut line) {
            Ok(0) => break,
            Ok(_) if line.trim_ascii().is_empty() => {}
            Ok(length) if (length as u64) < limit || line.ends_with(b"\n") => {
                importer.take(place, capture(line))?
            }
            Ok(_) if input.skip_until(b'\n').is_ok() => importer.take(place, Err(too_large()))?,
            Ok(_) => return importer.take(place, Err(damaged("it is cut short"))),
            Err(error) => return importer.take(place, Err(error.into())),
        }
    }
    Ok(())
}

fn capture(text: Vec<u8>) -> Result<Capture, Fault> {
    let line: Line<'_, String> = json::parse(&text)?;
    drop(text);
    let headers = line.headers.iter().map(|(name, value)| (header_bytes(name), header_bytes(value)));
    let mut head = Head::new(line.status, headers.collect());
    head.reason = line.reason.map(|reason| header_bytes(&reason).into_owned().into());
    head.version = line.version.map_or(head.version, Cow::into_owned);
    let body = match (line.body, line.body_base64) {
        (Some(text), None) => json::bytes_of_text(&text, &head)
            .ok_or_else(|| damaged("its body has characters that its charset lacks"))?,
        (None, Some(text)) => json::from_base64(&text)?,
        _ => return Err(damaged("it needs one of the fields `body` and `body_base64`")),
    };
    let (method, time) = (line.method.as_deref().unwrap_or("GET"), time_of_date(&line.fetched_at)?);
    let capture = Capture::new(method, &line.url, decoded_reply(head, body.into()), time)?;
    Ok(Capture { provenance: line.crawlcache.map(Cow::into_owned), ..capture })
}
