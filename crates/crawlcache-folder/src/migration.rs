//! From format 1 to packs. The old database is only read, and stays the cache until one rename replaces it.

use std::collections::HashSet;

use crawlcache_core::Record;
use rusqlite::Connection;
use rusqlite::config::DbConfig;

use crate::dictionaries::plain_record_frame;
use crate::error::{Error, Result};
use crate::files::{Files, INDEX, JOURNAL, MIGRATING};
use crate::format1;
use crate::frame::{Frame, Header, Kind};
use crate::index::{Index, Sql};
use crate::packs::{PACK_SIZE, Pack};
use crate::parity::Parity;
use crate::transaction::STAMPS_PER_SECOND;
use crate::view::Stored;

/// Writes the old database's entries as packs, without decoding a body. Returns how many could not be read.
pub(crate) fn write_packs(files: &Files, old: &Index) -> Result<u64> {
    remove_unfinished(files)?;
    if files.free_space().is_some_and(|free| free < files.length(INDEX) + files.length(JOURNAL)) {
        return Err(Error::NoRoom("changing it from format 1 takes as much free space as it has".into()));
    }
    // Otherwise an earlier release made the database beside our packs, and the two are merged.
    if files.packs()?.is_empty() {
        files.open(MIGRATING)?;
    }
    // Its journal will be deleted a moment before the rename.
    if old.is_writable {
        old.checkpoint()?;
    }
    let mut copier = Copier { files, old: &old.connection, tail: None, bodies: HashSet::new() };
    let copied = copier.copy_all();
    if copied.is_err() {
        remove_unfinished(files)?;
    }
    copied
}

/// Removes the packs of a migration that did not end.
pub(crate) fn remove_unfinished(files: &Files) -> Result<()> {
    if files.path(MIGRATING).exists() {
        files.packs()?.iter().try_for_each(|pack| files.remove(pack.to_string()))?;
        files.remove(MIGRATING)?;
    }
    Ok(())
}

struct Copier<'a> {
    files: &'a Files,
    old: &'a Connection,
    tail: Option<(Pack, usize)>,
    bodies: HashSet<i64>,
}

impl Copier<'_> {
    fn copy_all(&mut self) -> Result<u64> {
        // This lets SQLite read a file that is shorter than its header says.
        self.old.set_db_config(DbConfig::SQLITE_DBCONFIG_WRITABLE_SCHEMA, true)?;
        let _one_state = self.old.unchecked_transaction()?;
        let used = format!("used / {}", 1_000_000 / STAMPS_PER_SECOND);
        let entries =
            self.copy_table(Kind::Record, &format!("SELECT id, {used}, record FROM entries"), i64::MIN)?;
        let versions = self.copy_table(Kind::Version, "SELECT id, id, record FROM history", 0)?;
        self.tail.iter().try_for_each(|(pack, _)| pack.file.sync_data())?;
        self.files.sync_names();
        let listed = self.old.number("SELECT sum(entries) FROM sites").unwrap_or(0) as u64;
        Ok(entries.1.max(listed.saturating_sub(entries.0)) + versions.1)
    }

    /// Returns how many rows were copied and how many were damaged. After an unreadable page it resumes ever
    /// further ahead.
    fn copy_table(&mut self, kind: Kind, select: &str, first: i64) -> Result<(u64, u64)> {
        let query = format!("{select} WHERE id >= ? ORDER BY id LIMIT 1");
        let (mut next, mut leap, mut copied, mut damaged) = (Some(first), 1_i64, 0, 0);
        while let Some(from) = next {
            match self.old.one::<(i64, i64, Vec<u8>)>(&query, [from]) {
                Ok(None) => break,
                Ok(Some((id, stamp, record))) => {
                    match Record::decode(&record)
                        .map_err(Error::from)
                        .and_then(|it| self.copy(kind, &it, stamp))
                    {
                        Ok(()) => copied += 1,
                        Err(Error::Entry(_) | Error::Index(_)) => damaged += 1,
                        Err(error) => return Err(error),
                    }
                    (next, leap) = (id.max(from).checked_add(1), 1);
                }
                Err(Error::Index(_)) => {
                    (next, leap) = (from.checked_add(leap), leap.saturating_add(leap / 8 + 1))
                }
                Err(error) => return Err(error),
            }
        }
        Ok((copied, damaged))
    }

    fn copy(&mut self, kind: Kind, record: &Record, stamp: i64) -> Result<()> {
        if record.body_size > 0 {
            self.copy_body(Kind::Body, record.body_digest.halves().0)?;
        }
        self.append(&plain_record_frame(kind, record, &Stored::content(record, stamp, None)))
    }

    fn copy_body(&mut self, kind: Kind, id: i64) -> Result<()> {
        if !self.bodies.contains(&id) {
            let Frame { header, payload } = format1::body_frame(self.old, id)?;
            header
                .base
                .filter(|_| kind == Kind::Body)
                .map(|base| self.copy_body(Kind::Dictionary, base))
                .transpose()?;
            self.append(&Frame { header: Header { kind, ..header }, payload })?;
            self.bodies.insert(id);
        }
        Ok(())
    }

    fn append(&mut self, frame: &Frame) -> Result<()> {
        if let Some((full, _)) = self.tail.take_if(|(_, size)| *size as u64 >= PACK_SIZE) {
            full.file.sync_data()?;
        }
        let (pack, size) = match &mut self.tail {
            Some(tail) => tail,
            none => none.insert((Pack::create(self.files, 0)?, 0)),
        };
        *size += pack.put(*size, frame, &mut Parity::default())?.span as usize;
        Ok(())
    }
}
