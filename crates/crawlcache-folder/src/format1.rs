//! Reading a folder of format 1, whose database holds everything. It is read in place until the first
//! write migrates it, so it also opens on a full or read-only disk.

use bytes::Bytes;
use crawlcache_core::{Damage, Digest, Entry, Layer, Record, codec};
use rusqlite::Connection;
use xxhash_rust::xxh3::{xxh3_64, xxh3_64_with_seed};

use crate::error::{Result, if_sound};
use crate::frame::{Frame, Header, Kind};
use crate::index::Sql;
use crate::view::{Listed, View};

/// A body's zstd frame, joined from its pieces and checked.
pub(crate) fn body_frame(database: &Connection, id: i64) -> Result<Frame> {
    let query = "SELECT tail, dictionary, size, start, span, checksum FROM bodies WHERE id = ?";
    let (tail, dictionary, size, start, span, checksum): (i64, Option<i64>, i64, i64, i64, i64) =
        database.one(query, [id])?.ok_or(Damage::Incomplete)?;
    // A damaged span must not reach far into other bodies.
    let span = span.min(size.saturating_add(size / 32 + 256));
    let pieces = database
        .all::<(Vec<u8>,)>("SELECT data FROM pieces WHERE id >= ?1 AND id < ?1 + ?2", (start, span))?;
    let payload = pieces.into_iter().map(|(piece,)| piece).collect::<Vec<_>>().concat();
    let context = [id, tail, size, dictionary.unwrap_or_default()].map(i64::to_le_bytes);
    if xxh3_64_with_seed(&payload, xxh3_64(context.as_flattened())) as i64 != checksum {
        return Err(Damage::Checksum.into());
    }
    Ok(Frame {
        header: Header::new(Kind::Body, Digest::from_halves(id, tail), dictionary),
        payload: payload.into(),
    })
}

fn with_body(view: View<'_>, record: &[u8]) -> Result<Entry> {
    let record = Record::decode(record)?;
    let frame = body_frame(view.index, record.body_digest.halves().0)?;
    if frame.header.name != record.body_digest {
        return Err(Damage::Incomplete.into());
    }
    let text = |id| Ok(codec::decompress(&body_frame(view.index, id)?.payload, None, u64::MAX)?);
    let dictionary = frame.header.base.map(|id| view.prepared.decoder(id, || text(id))).transpose()?;
    let body = Bytes::from(codec::decompress(&frame.payload, dictionary.as_deref(), record.body_size)?);
    Ok(Entry { record, body })
}

pub(crate) fn entry(view: View<'_>, id: i64) -> Result<Option<Entry>> {
    let row = view.index.one::<(Vec<u8>,)>("SELECT record FROM entries WHERE id = ?", [id])?;
    row.map(|(record,)| with_body(view, &record)).transpose()
}

pub(crate) fn history(view: View<'_>, id: i64) -> Result<Vec<Entry>> {
    let rows =
        view.index.all::<(Vec<u8>,)>("SELECT record FROM history WHERE entry = ? ORDER BY id DESC", [id])?;
    rows.into_iter().filter_map(|(record,)| if_sound(with_body(view, &record)).transpose()).collect()
}

pub(crate) fn list(
    view: View<'_>,
    layer: Layer,
    prefix: &str,
    after: (&str, i64),
    limit: usize,
) -> Result<Vec<Listed>> {
    let query = "SELECT id, url, record FROM entries
                 WHERE layer = ?1 AND url >= ?2 AND (url > ?2 OR id > ?3) AND url < ?4 ORDER BY url, id LIMIT ?5";
    let parameters = (layer as i64, after.0, after.1, format!("{prefix}{}", char::MAX), limit as i64);
    let rows = view.index.all::<(i64, String, Vec<u8>)>(query, parameters)?;
    Ok(rows
        .into_iter()
        .map(|(id, url, record)| Listed { id, url, record: Record::decode(&record) })
        .collect())
}
