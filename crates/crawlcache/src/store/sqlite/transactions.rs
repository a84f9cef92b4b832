//! Transactions, and moving their journal into the database.

use std::time::{Duration, Instant};

use rusqlite::{Connection, Transaction, TransactionBehavior};

pub(super) const BUSY_TIMEOUT: Duration = Duration::from_secs(20);

/// A write transaction.
pub(super) fn begin(connection: &Connection) -> rusqlite::Result<Transaction<'_>> {
    Transaction::new_unchecked(connection, TransactionBehavior::Immediate)
}

/// A read transaction, so that several statements see one state.
pub(super) struct Snapshot<'a>(&'a Connection);

pub(super) fn snapshot(connection: &Connection) -> rusqlite::Result<Snapshot<'_>> {
    connection.prepare_cached("BEGIN")?.execute([])?;
    Ok(Snapshot(connection))
}

impl std::ops::Deref for Snapshot<'_> {
    type Target = Connection;

    fn deref(&self) -> &Connection {
        self.0
    }
}

impl Drop for Snapshot<'_> {
    fn drop(&mut self) {
        let _ = self.0.prepare_cached("ROLLBACK").and_then(|mut end| end.execute([]));
    }
}

/// Moves the journal into the database and empties it, which is when both files shrink. Returns
/// whether it could: that takes a moment in which no other process reads or writes.
pub(super) fn checkpoint(connection: &Connection, patience: Duration) -> rusqlite::Result<bool> {
    connection.busy_timeout(patience)?;
    let deadline = Instant::now() + patience;
    let busy = loop {
        match connection.query_row("PRAGMA wal_checkpoint(TRUNCATE)", [], |row| row.get::<_, bool>(0)) {
            // The busy timeout does not cover another process's checkpoint.
            Ok(true) if Instant::now() < deadline => std::thread::sleep(Duration::from_millis(10)),
            other => break other,
        }
    };
    connection.busy_timeout(BUSY_TIMEOUT)?;
    Ok(!busy?)
}

/// Writes the database again without gaps. Returns whether the file could shrink.
pub(super) fn pack_pages(connection: &Connection, patience: Duration) -> rusqlite::Result<bool> {
    connection.execute_batch("VACUUM")?;
    checkpoint(connection, patience)
}
