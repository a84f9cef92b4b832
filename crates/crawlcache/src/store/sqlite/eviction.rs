//! Keeping the folder under its size cap.

use rusqlite::Connection;

use super::entries;
use super::pool::PAGE_SIZE;
use super::transactions::begin;
use crate::Error;

/// The journal's index, the leases and the two tags.
const SIDE_FILES: u64 = 56 << 10;

/// If the database is over `max_size`, removes the least recently used entries. It goes a tenth
/// further, since finding them reads the whole table. Returns how many it removed.
pub(super) fn enforce(connection: &Connection, max_size: u64) -> Result<u64, Error> {
    let limit = max_size.saturating_sub(SIDE_FILES).min(i64::MAX as u64) as i64;
    if used_bytes(connection)? <= limit {
        return Ok(0);
    }
    let target = limit - limit / 10;
    let transaction = begin(connection)?;
    let mut evicted = 0;
    loop {
        let oldest = "SELECT id FROM entries ORDER BY used LIMIT (SELECT sum(entries) / 4 + 16 FROM sites)";
        let ids: Vec<i64> =
            transaction.prepare_cached(oldest)?.query_map([], |row| row.get(0))?.collect::<Result<_, _>>()?;
        let mut is_done = ids.is_empty();
        for id in ids {
            is_done = used_bytes(&transaction)? <= target;
            if is_done {
                break;
            }
            entries::delete(&transaction, id)?;
            evicted += 1;
        }
        if is_done || !transaction.prepare_cached("SELECT 1 FROM sites")?.exists([])? {
            transaction.commit()?;
            return Ok(evicted);
        }
    }
}

fn used_bytes(connection: &Connection) -> rusqlite::Result<i64> {
    let pages = |pragma| connection.prepare_cached(pragma)?.query_row([], |row| row.get::<_, i64>(0));
    Ok((pages("PRAGMA page_count")? - pages("PRAGMA freelist_count")?) * PAGE_SIZE)
}
