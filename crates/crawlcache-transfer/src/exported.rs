//! What each format's writer is given.

use std::io::{self, Write};

use bytes::Bytes;
use crawlcache_core::{Head, Headers, Record, is_public_header};

use crate::provenance::Provenance;

/// A reply as it may be shown to others.
pub(crate) struct Exported {
    pub(crate) record: Record,
    pub(crate) head: Head,
    pub(crate) body: Bytes,
    pub(crate) provenance: Provenance,
}

impl Exported {
    /// The request headers that the key holds in clear.
    pub(crate) fn request_headers(&self) -> Headers {
        let lines = self
            .record
            .parts
            .iter()
            .filter_map(|part| Some((part.name.strip_prefix("header ")?, &part.value)));
        lines
            .filter(|(name, value)| is_public_header(name.as_bytes()) && !value.contains(char::is_control))
            .collect()
    }
}

/// Writes one format.
pub(crate) trait Writer {
    fn begin(&mut self, _out: &mut dyn Write) -> io::Result<()> {
        Ok(())
    }

    fn add(&mut self, reply: &Exported, out: &mut dyn Write) -> io::Result<()>;

    fn end(&mut self, _out: &mut dyn Write) -> io::Result<()> {
        Ok(())
    }
}
