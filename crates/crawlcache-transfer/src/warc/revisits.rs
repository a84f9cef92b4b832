//! Gives `revisit` records the payloads that they refer to (WARC 1.1 §6.7).
//!
//! The original may be anywhere in any of the archives. So at the first revisit all are read twice:
//! for what is referred to, and then to copy that to temporary files.

use std::fs::File;
use std::io::{Read, Seek, SeekFrom, Write};
use std::path::PathBuf;

use crawlcache::Error;
use crawlcache_core::{Digest, Head, Reply};
use rusqlite::{Connection, OptionalExtension};

use super::records::{Record, Records};
use crate::report::{Fault, Skip};
use crate::times::time_of_date;

/// Headers that describe the payload's bytes, and so come with them.
const OF_THE_PAYLOAD: [&str; 3] = ["content-encoding", "content-length", "transfer-encoding"];

#[derive(Default)]
pub(crate) struct Revisits {
    archives: Vec<PathBuf>,
    limit: u64,
    originals: Option<Originals>,
}

/// On disk, since an archive may have millions.
struct Originals {
    index: Connection,
    payloads: File,
}

type Scratch<T> = Result<T, Box<dyn std::error::Error>>;

fn failed(error: Box<dyn std::error::Error>) -> Error {
    Error::Unavailable(format!("cannot use a temporary file: {error}"))
}

#[derive(PartialEq)]
enum Profile {
    IdenticalPayload,
    NotModified,
}

impl Revisits {
    pub(crate) fn new(archives: Vec<PathBuf>, limit: u64) -> Self {
        Self { archives, limit, originals: None }
    }

    /// The reply that a revisit stands for. The outer error is that of the temporary files.
    pub(super) fn reply(&mut self, revisit: &Record) -> Result<Result<Reply, Fault>, Error> {
        let Some(profile) = profile(revisit) else {
            return Ok(Err(Skip::NoBody.because("it is a revisit of an unknown profile")));
        };
        let originals = match &mut self.originals {
            Some(originals) => originals,
            none => none.insert(Originals::gather(&self.archives, self.limit).map_err(failed)?),
        };
        let Some((url, mut original)) = originals.find(&references(revisit)).map_err(failed)? else {
            let why = "it refers to a capture that is not there; import both archives in one command";
            return Ok(Err(Skip::NoBody.because(why)));
        };
        // Those cookies were for whoever asked the first time.
        original.head.headers.remove("set-cookie");
        // Redirects, 304s and replies to HEAD all have this payload, so the original may be any of them.
        let is_bodiless = profile == Profile::IdenticalPayload && original.wire_size() == 0;
        match revisit.head() {
            Some(own) if is_bodiless => original.head = own,
            Some(own) if own.status == 304 || profile == Profile::NotModified => original.head.confirm(&own),
            Some(mut own) => {
                for name in OF_THE_PAYLOAD {
                    own.headers.remove(name);
                    original.head.headers.all(name).for_each(|value| own.headers.push(name, value));
                }
                original.head = own;
            }
            // Redirects and errors of different URLs have the same payload.
            None if is_bodiless || (url != revisit.url() && original.head.status != 200) => {
                return Ok(Err(Skip::NoBody.because("it is a revisit that does not show its status")));
            }
            None => {}
        }
        Ok(Ok(original))
    }
}

impl Originals {
    fn gather(archives: &[PathBuf], limit: u64) -> Scratch<Self> {
        // Without a name, SQLite makes a private file and deletes it.
        let (index, mut payloads) = (Connection::open("")?, tempfile::tempfile()?);
        index.execute_batch(
            "CREATE TABLE originals (name INTEGER PRIMARY KEY, tail, reply, start, length); BEGIN",
        )?;
        // The import itself reports what cannot be read.
        let records =
            |limit| archives.iter().flat_map(move |path| Records::open(path, limit)).flatten().flatten();
        for name in records(limit).filter(|record| record.is("revisit")).flat_map(|it| references(&it)) {
            index
                .prepare_cached("INSERT OR IGNORE INTO originals (name, tail) VALUES (?, ?)")?
                .execute(name.halves())?;
        }
        for record in records(limit).filter(|record| record.is("response") && !record.is_partial()) {
            let (Some(head), Some(Ok(message))) = (record.head(), &record.message) else { continue };
            let reply = postcard::to_stdvec(&(record.url(), &head)).expect("heads hold plain data");
            let (start, length) = (payloads.stream_position()? as i64, message.body.len() as i64);
            let mut fill = index.prepare_cached(
                "UPDATE originals SET reply = ?, start = ?, length = ? WHERE name = ? AND tail = ? AND reply IS NULL",
            )?;
            let mut is_wanted = false;
            for (name, tail) in names(&record, &head).map(Digest::halves) {
                is_wanted |= fill.execute((&reply, start, length, name, tail))? > 0;
            }
            if is_wanted {
                payloads.write_all(&message.body)?;
            }
        }
        Ok(Self { index, payloads })
    }

    /// The URL and reply of the first of these that there is.
    fn find(&mut self, names: &[Digest]) -> Scratch<Option<(String, Reply)>> {
        let mut select = self.index.prepare_cached(
            "SELECT reply, start, length FROM originals WHERE name = ? AND tail = ? AND reply NOT NULL",
        )?;
        for name in names {
            let row: Option<(Vec<u8>, i64, i64)> =
                select.query_row(name.halves(), |row| row.try_into()).optional()?;
            let Some((reply, start, length)) = row else { continue };
            let (url, head) = postcard::from_bytes(&reply).map_err(std::io::Error::other)?;
            let mut payload = vec![0; length as usize];
            self.payloads.seek(SeekFrom::Start(start as u64))?;
            self.payloads.read_exact(&mut payload)?;
            return Ok(Some((url, Reply::new(head, payload))));
        }
        Ok(None)
    }
}

/// The URI differs between versions of the standard, and Heritrix has a `uri-agnostic-` one.
fn profile(revisit: &Record) -> Option<Profile> {
    match revisit.uri("warc-profile")? {
        uri if uri.ends_with("identical-payload-digest") => Some(Profile::IdenticalPayload),
        uri if uri.ends_with("server-not-modified") => Some(Profile::NotModified),
        _ => None,
    }
}

/// A way to tell one response from all others.
enum Name<'a> {
    Id(&'a str),
    Dated { url: &'a str, date: &'a str },
    Payload(&'a str),
    Tagged { url: &'a str, etag: &'a str },
}

impl Name<'_> {
    fn digest(self) -> Option<Digest> {
        Some(match self {
            Self::Id(id) => Digest::of_fields(["id", id]),
            Self::Dated { url, date } => {
                Digest::of_fields(["date", url, &format!("{:?}", time_of_date(date).ok()?)])
            }
            Self::Payload(digest) => Digest::of_fields(["payload", &digest.to_ascii_lowercase()]),
            Self::Tagged { url, etag } => Digest::of_fields(["etag", url, etag]),
        })
    }
}

/// All that a revisit may call this response.
fn names(response: &Record, head: &Head) -> impl Iterator<Item = Digest> {
    let (url, fields) = (response.url(), &response.fields);
    let names = [
        response.uri("warc-record-id").map(Name::Id),
        fields.text("warc-date").map(|date| Name::Dated { url, date }),
        fields.text("warc-payload-digest").map(Name::Payload),
        head.headers.text("etag").filter(|_| head.status == 200).map(|etag| Name::Tagged { url, etag }),
    ];
    names.map(|name| name?.digest()).into_iter().flatten()
}

/// What a revisit calls its original, the surest first.
fn references(revisit: &Record) -> Vec<Digest> {
    let (fields, head) = (&revisit.fields, revisit.head());
    let url = revisit.uri("warc-refers-to-target-uri").unwrap_or(revisit.url());
    let id = revisit.uri("warc-refers-to").map(Name::Id);
    let dated = fields.text("warc-refers-to-date").map(|date| Name::Dated { url, date });
    let names = match profile(revisit) {
        // Two users may fetch one URL within a second, so a date does not stand in for the digest.
        Some(Profile::IdenticalPayload) => [id, fields.text("warc-payload-digest").map(Name::Payload), None],
        // Here some writers give the digest of the 304's own empty body.
        Some(Profile::NotModified) => {
            let etag = head.as_ref().and_then(|head| head.headers.text("etag"));
            [id, etag.map(|etag| Name::Tagged { url, etag }), dated]
        }
        None => [None, None, None],
    };
    names.into_iter().flatten().filter_map(Name::digest).collect()
}
