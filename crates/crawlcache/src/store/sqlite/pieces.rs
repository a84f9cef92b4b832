//! Compressed bodies as one long run of bytes, cut to fit SQLite's pages.
//!
//! A row of a few kilobytes leaves a third of its page empty. So each body is cut where the
//! current page ends, and a piece's id is its offset in the run.

use rusqlite::{Connection, OptionalExtension};

use super::pool::PAGE_SIZE;

/// A leaf page less its header, and no more than SQLite keeps in one row without an overflow page.
const PAGE_ROOM: i64 = PAGE_SIZE - 26;
/// The most that a row takes besides its data: pointer, lengths and id.
const ROW_OVERHEAD: i64 = 14;

/// Where a body's pieces are.
#[derive(Debug, Clone, Copy)]
pub(super) struct Extent {
    pub(super) start: i64,
    pub(super) span: i64,
}

pub(super) fn append(connection: &Connection, mut bytes: &[u8]) -> rusqlite::Result<Extent> {
    let mut last =
        connection.prepare_cached("SELECT id + length(data) FROM pieces ORDER BY id DESC LIMIT 1")?;
    let start =
        last.query_row([], |row| row.get::<_, i64>(0)).optional()?.map_or(0, |end| end + ROW_OVERHEAD);
    let mut insert = connection.prepare_cached("INSERT INTO pieces VALUES (?, ?)")?;
    let mut at = start;
    while !bytes.is_empty() {
        let room = PAGE_ROOM - at.rem_euclid(PAGE_ROOM);
        if room <= ROW_OVERHEAD {
            at += room;
            continue;
        }
        let piece;
        (piece, bytes) = bytes.split_at(bytes.len().min((room - ROW_OVERHEAD) as usize));
        insert.execute((at, piece))?;
        at += piece.len() as i64 + ROW_OVERHEAD;
    }
    Ok(Extent { start, span: at - start })
}

pub(super) fn read(connection: &Connection, extent: Extent) -> rusqlite::Result<Vec<u8>> {
    let mut select = connection.prepare_cached("SELECT data FROM pieces WHERE id >= ?1 AND id < ?1 + ?2")?;
    let mut rows = select.query((extent.start, extent.span))?;
    let mut bytes = Vec::with_capacity(extent.span.clamp(0, 1 << 24) as usize);
    while let Some(row) = rows.next()? {
        bytes.extend_from_slice(row.get_ref(0)?.as_blob()?);
    }
    Ok(bytes)
}

pub(super) fn delete(connection: &Connection, extent: Extent) -> rusqlite::Result<()> {
    let mut delete = connection.prepare_cached("DELETE FROM pieces WHERE id >= ?1 AND id < ?1 + ?2")?;
    delete.execute((extent.start, extent.span)).map(drop)
}
