//! From rows of the index to records and bodies.

use std::collections::HashMap;
use std::sync::Arc;

use bytes::Bytes;
use crawlcache_core::codec::{self, Decoder};
use crawlcache_core::{Damage, Digest, Entry, Layer, Record};
use rusqlite::Connection;

use crate::error::{Error, Result};
use crate::frame::{Frame, Kind};
use crate::index::Sql;
use crate::packs::{Extent, Packs};
use crate::prepared::Prepared;

/// A body up to this size is kept in its record.
pub(crate) const LONGEST_INLINE: u64 = 256;
const STAMP_BYTES: usize = 7;
/// A frame may be replaced or moved between the reading of its row and of its bytes.
const ATTEMPTS: usize = 4;

/// One row of a listing.
pub struct Listed {
    /// The first half of its key.
    pub id: i64,
    /// Its URL, which the index has too.
    pub url: String,
    /// Its record, unless that is damaged.
    pub record: std::result::Result<Record, Damage>,
}

/// What a record's frame holds.
pub(crate) struct Stored {
    pub(crate) record: Record,
    /// Orders the versions of an entry.
    pub(crate) stamp: i64,
    pub(crate) inline: Option<Bytes>,
}

impl Stored {
    /// The frame's name is the key, so its content leaves that out.
    pub(crate) fn content(record: &Record, stamp: i64, inline: Option<&[u8]>) -> Vec<u8> {
        let key_length = size_of::<Digest>();
        [&record.to_bytes()[key_length..], &stamp.to_le_bytes()[..STAMP_BYTES], inline.unwrap_or_default()]
            .concat()
    }

    fn parse(key: Digest, content: &[u8]) -> Option<Self> {
        let whole = [&key.0, content].concat();
        let (record, rest) = Record::from_bytes(&whole).ok()?;
        let (stamp, body) = rest.split_first_chunk::<STAMP_BYTES>()?;
        let stamp = stamp.iter().rfold(0, |number, byte| number << 8 | i64::from(*byte));
        let inline = (body.len() as u64 == record.body_size).then(|| Bytes::copy_from_slice(body));
        Some(Self { record, stamp, inline })
    }

    /// The id of its row in `bodies`.
    pub(crate) fn body_id(&self) -> Option<i64> {
        self.inline.is_none().then(|| self.record.body_digest.halves().0)
    }
}

/// Bodies that are decoded already, by id. Each version of a page needs the one after it.
pub(crate) type Decoded = HashMap<i64, Bytes>;

#[derive(Clone, Copy)]
pub(crate) struct View<'a> {
    pub(crate) index: &'a Connection,
    pub(crate) packs: &'a Packs,
    pub(crate) prepared: &'a Prepared,
}

impl View<'_> {
    /// Damage is real only if it is still there when the row is read again.
    pub(crate) fn settled<T>(&self, work: impl Fn() -> Result<T>) -> Result<T> {
        for _ in 1..ATTEMPTS {
            match work() {
                Err(Error::Entry(_)) => self.packs.close(),
                other => return other,
            }
        }
        work()
    }

    pub(crate) fn frame(&self, id: i64, extent: Extent) -> Result<Frame> {
        self.packs.frame(self.index, id, extent)
    }

    pub(crate) fn record_extent(&self, id: i64) -> Result<Option<Extent>> {
        let row = self.index.one("SELECT place, span FROM entries WHERE id = ?", [id])?;
        Ok(row.map(|(place, span)| Extent { place, span }))
    }

    pub(crate) fn body_extent(&self, id: i64) -> Result<Option<Extent>> {
        let row = self.index.one("SELECT place, span FROM bodies WHERE id = ?", [id])?;
        Ok(row.map(|(place, span)| Extent { place, span }))
    }

    pub(crate) fn body_frame(&self, id: i64) -> Result<Frame> {
        self.frame(id, self.body_extent(id)?.ok_or(Damage::Incomplete)?)
    }

    pub(crate) fn dictionary(&self, id: i64) -> Result<Arc<Decoder>> {
        self.prepared.decoder(id, || Ok(codec::decompress(&self.body_frame(id)?.payload, None, u64::MAX)?))
    }

    pub(crate) fn record_content(&self, frame: &Frame) -> Result<Vec<u8>> {
        let dictionary = frame.header.base.map(|id| self.dictionary(id)).transpose()?;
        Ok(Record::decompress(&frame.payload, dictionary.as_deref())?)
    }

    pub(crate) fn stored(&self, frame: &Frame) -> Result<Stored> {
        Ok(Stored::parse(frame.header.name, &self.record_content(frame)?).ok_or(Damage::Malformed)?)
    }

    /// The record that an entry has now.
    pub(crate) fn current(&self, id: i64) -> Result<Option<Stored>> {
        self.settled(|| {
            self.record_extent(id)?.map(|extent| self.stored(&self.frame(id, extent)?)).transpose()
        })
    }

    /// Decodes a body, and any later versions that it is a delta of.
    pub(crate) fn content(&self, mut frame: Frame, known: &Decoded) -> Result<Bytes> {
        let mut deltas: Vec<Frame> = Vec::new();
        let mut content = loop {
            match frame.header.base {
                Some(base) if frame.header.kind == Kind::Delta => {
                    if deltas.iter().any(|delta| delta.header.id() == base) {
                        return Err(Damage::Malformed.into());
                    }
                    deltas.push(frame);
                    if let Some(content) = known.get(&base) {
                        break content.clone();
                    }
                    frame = self.body_frame(base)?;
                }
                _ if frame.header.is_raw => break frame.payload,
                base => {
                    let dictionary = base.map(|id| self.dictionary(id)).transpose()?;
                    break codec::decompress_body(&frame.payload, dictionary.as_deref(), u64::MAX)?;
                }
            }
        };
        for delta in deltas.iter().rev() {
            content = codec::apply_delta(&delta.payload, &content)?.into();
        }
        Ok(content)
    }

    pub(crate) fn body(&self, digest: Digest, known: &Decoded) -> Result<Bytes> {
        let frame = self.body_frame(digest.halves().0)?;
        if frame.header.name == digest { self.content(frame, known) } else { Err(Damage::Incomplete.into()) }
    }

    /// The entry with this id, and when it was last used. Its body is checked even if it is not decoded.
    pub(crate) fn entry(&self, id: i64, decode: bool) -> Result<Option<(Entry, i64)>> {
        let query = "SELECT entries.place, entries.span, used, bodies.place, bodies.span
                     FROM entries LEFT JOIN bodies ON bodies.id = body WHERE entries.id = ?";
        let Some((place, span, used, body_place, body_span)) =
            self.index.one::<(_, _, _, Option<i64>, Option<i64>)>(query, [id])?
        else {
            return Ok(None);
        };
        let Stored { record, inline, .. } = self.stored(&self.frame(id, Extent { place, span })?)?;
        if let Some(body) = inline {
            return Ok(Some((Entry { record, body: if decode { body } else { Bytes::new() } }, used)));
        }
        let (place, span) = body_place.zip(body_span).ok_or(Damage::Incomplete)?;
        let frame = self.frame(record.body_digest.halves().0, Extent { place, span })?;
        let body = match frame.header.base {
            _ if frame.header.name != record.body_digest => return Err(Damage::Incomplete.into()),
            _ if decode || frame.header.kind == Kind::Delta => self.content(frame, &Decoded::new())?,
            // A body is lost with its dictionary, however sound its own bytes are.
            base => base.map(|id| self.dictionary(id)).transpose().map(|_| Bytes::new())?,
        };
        Ok(Some((Entry { record, body }, used)))
    }

    /// Up to `limit` rows whose URLs start with `prefix`, after the one with this URL and id.
    pub(crate) fn list(
        &self,
        layer: Layer,
        prefix: &str,
        after: (&str, i64),
        limit: usize,
    ) -> Result<Vec<Listed>> {
        let query = "SELECT id, url, place, span FROM urls CROSS JOIN entries USING (id)
                     WHERE layer = ?1 AND url >= ?2 AND (url > ?2 OR id > ?3) AND url < ?4 ORDER BY url, id LIMIT ?5";
        let (end, mut after) = (format!("{prefix}{}", char::MAX), (after.0.to_owned(), after.1));
        let mut listed = Vec::with_capacity(limit);
        while listed.len() < limit {
            let wanted = limit - listed.len();
            let rows: Vec<(i64, String, i64, i64)> =
                self.index.all(query, (layer as i64, &after.0, after.1, &end, wanted as i64))?;
            let Some(last) = rows.last() else { break };
            let is_last_page = rows.len() < wanted;
            after = (last.1.clone(), last.0);
            for (id, url, place, span) in rows {
                let first_try = self.frame(id, Extent { place, span }).and_then(|frame| self.stored(&frame));
                match first_try.map(Some).or_else(|_| self.current(id)) {
                    Ok(stored) => {
                        listed.extend(stored.map(|stored| Listed { id, url, record: Ok(stored.record) }))
                    }
                    Err(Error::Entry(damage)) => listed.push(Listed { id, url, record: Err(damage) }),
                    Err(error) => return Err(error),
                }
            }
            if is_last_page {
                break;
            }
        }
        Ok(listed)
    }
}
