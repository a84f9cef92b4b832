//! Bodies: stored once per digest, counted by their users, checked on every read.

use crawlcache_core::{Damage, Digest};
use rusqlite::{Connection, OptionalExtension};
use xxhash_rust::xxh3::{xxh3_64, xxh3_64_with_seed};

use super::pieces::{self, Extent};
use crate::Error;

/// A compressed body, and what it takes to restore it.
pub(super) struct Packed {
    pub(super) digest: Digest,
    pub(super) size: i64,
    pub(super) dictionary: Option<i64>,
    pub(super) frame: Vec<u8>,
}

/// Which bodies share a dictionary, and whether one may be learned from this body.
#[derive(Debug, Clone, Copy, Default)]
pub(super) struct Kin {
    pub(super) family: Option<i64>,
    pub(super) public: bool,
}

impl Packed {
    fn checksum(&self) -> i64 {
        let (id, tail) = self.digest.halves();
        let context = [id, tail, self.size, self.dictionary.unwrap_or_default()].map(i64::to_le_bytes);
        xxh3_64_with_seed(&self.frame, xxh3_64(context.as_flattened())) as i64
    }
}

struct Row {
    tail: i64,
    refs: i64,
    family: Option<i64>,
    dictionary: Option<i64>,
    size: i64,
    extent: Extent,
    checksum: i64,
}

fn row(connection: &Connection, id: i64) -> rusqlite::Result<Option<Row>> {
    let query = "SELECT tail, refs, family, dictionary, size, start, span, checksum FROM bodies WHERE id = ?";
    let read = |row: &rusqlite::Row<'_>| {
        let (tail, refs, family, dictionary, size, start, span, checksum): (_, _, _, _, i64, _, i64, _) =
            row.try_into()?;
        // A damaged span must not reach far into other bodies.
        let span = span.min(size.saturating_add(size / 32 + 256));
        Ok(Row { tail, refs, family, dictionary, size, extent: Extent { start, span }, checksum })
    };
    connection.prepare_cached(query)?.query_row([id], read).optional()
}

/// The body with this id. Call it within a transaction, since it reads two tables.
pub(super) fn load(connection: &Connection, id: i64) -> Result<Packed, Error> {
    read(connection, id, &row(connection, id)?.ok_or(Damage::Incomplete)?)
}

fn read(connection: &Connection, id: i64, row: &Row) -> Result<Packed, Error> {
    let frame = pieces::read(connection, row.extent)?;
    let packed = Packed {
        digest: Digest::from_halves(id, row.tail),
        size: row.size,
        dictionary: row.dictionary,
        frame,
    };
    if packed.checksum() == row.checksum { Ok(packed) } else { Err(Damage::Checksum.into()) }
}

/// A damaged body's pieces are left to `gc`: its row may point at those of other bodies.
fn delete_pieces(connection: &Connection, id: i64, row: &Row) -> Result<(), Error> {
    match read(connection, id, row) {
        Ok(_) => Ok(pieces::delete(connection, row.extent)?),
        Err(Error::DamagedEntry(_)) => Ok(()),
        Err(error) => Err(error),
    }
}

/// Stores a body, in place of a damaged or less well compressed copy if there is one.
pub(super) fn save(connection: &Connection, packed: &Packed, kin: Kin) -> Result<(), Error> {
    let (id, tail) = packed.digest.halves();
    let old = row(connection, id)?;
    if let Some(old) = &old {
        delete_pieces(connection, id, old)?;
    }
    let Extent { start, span } = pieces::append(connection, &packed.frame)?;
    let refs = old.as_ref().map_or(0, |old| old.refs);
    let values = (
        id,
        tail,
        refs,
        kin.family,
        kin.public,
        packed.dictionary,
        packed.size,
        start,
        span,
        packed.checksum(),
    );
    connection
        .prepare_cached("INSERT OR REPLACE INTO bodies VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?)")?
        .execute(values)?;
    old.map_or(Ok(()), |old| release_dictionary(connection, &old))
}

/// Counts one more user. Returns whether the body exists.
pub(super) fn retain(connection: &Connection, id: i64) -> rusqlite::Result<bool> {
    Ok(connection.prepare_cached("UPDATE bodies SET refs = refs + 1 WHERE id = ?")?.execute([id])? > 0)
}

/// Counts one user less, and deletes the body after its last.
pub(super) fn release(connection: &Connection, id: i64) -> Result<(), Error> {
    match row(connection, id)? {
        Some(row) if row.refs > 1 => {
            connection.prepare_cached("UPDATE bodies SET refs = refs - 1 WHERE id = ?")?.execute([id])?;
            Ok(())
        }
        Some(row) => {
            delete_pieces(connection, id, &row)?;
            connection.prepare_cached("DELETE FROM bodies WHERE id = ?")?.execute([id])?;
            release_dictionary(connection, &row)
        }
        None => Ok(()),
    }
}

/// A dictionary holds pieces of pages, so it goes with the last body that needs it.
fn release_dictionary(connection: &Connection, former_user: &Row) -> Result<(), Error> {
    let (Some(family), Some(dictionary)) = (former_user.family, former_user.dictionary) else {
        return Ok(());
    };
    let unused = "DELETE FROM dictionaries WHERE id = ?2
                  AND NOT EXISTS (SELECT 1 FROM bodies WHERE family = ?1 AND dictionary = ?2)";
    match connection.prepare_cached(unused)?.execute((family, dictionary))? {
        0 => Ok(()),
        _ => release(connection, dictionary),
    }
}
