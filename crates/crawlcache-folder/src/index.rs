//! The SQLite database that says where frames are: opening, checking and replacing it.

use std::fs;
use std::io::{Seek, SeekFrom, Write};
use std::path::Path;
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use rusqlite::{Connection, OpenFlags, OptionalExtension, Params, Row};

use crate::error::{Error, Result};
use crate::files::{DRAFT, Files, INDEX, INDEX_SIDE_FILES, JOURNAL, LOCK_PATIENCE};

const SCHEMA: &str = include_str!("schema.sql");
const FORMAT_VERSION: i64 = 2;
const APPLICATION_ID: i64 = i32::from_be_bytes(*b"crwl") as i64;
/// Where SQLite's header says which journal it uses, and the value for a write-ahead log.
const JOURNAL_VERSIONS: (u64, [u8; 2]) = (18, [2, 2]);

/// A row, as a tuple.
pub(crate) trait Columns: for<'r> TryFrom<&'r Row<'r>, Error = rusqlite::Error> {}
impl<T: for<'r> TryFrom<&'r Row<'r>, Error = rusqlite::Error>> Columns for T {}

/// Statements, each prepared once for a connection.
pub(crate) trait Sql {
    fn run(&self, sql: &str, parameters: impl Params) -> Result<usize>;
    fn one<T: Columns>(&self, sql: &str, parameters: impl Params) -> Result<Option<T>>;
    fn all<T: Columns>(&self, sql: &str, parameters: impl Params) -> Result<Vec<T>>;

    fn number(&self, sql: &str) -> Result<i64> {
        Ok(self.one::<(Option<i64>,)>(sql, [])?.and_then(|(number,)| number).unwrap_or(0))
    }
}

impl Sql for Connection {
    fn run(&self, sql: &str, parameters: impl Params) -> Result<usize> {
        Ok(self.prepare_cached(sql)?.execute(parameters)?)
    }

    fn one<T: Columns>(&self, sql: &str, parameters: impl Params) -> Result<Option<T>> {
        Ok(self.prepare_cached(sql)?.query_row(parameters, |row| T::try_from(row)).optional()?)
    }

    fn all<T: Columns>(&self, sql: &str, parameters: impl Params) -> Result<Vec<T>> {
        let mut select = self.prepare_cached(sql)?;
        let rows = select.query_map(parameters, |row| T::try_from(row))?;
        Ok(rows.collect::<rusqlite::Result<_>>()?)
    }
}

pub(crate) struct Index {
    pub(crate) connection: Connection,
    /// The database is a whole cache of format 1, not yet migrated.
    pub(crate) is_format_1: bool,
    pub(crate) is_writable: bool,
    /// It has a rollback journal, since other machines may be using it.
    pub(crate) is_on_network: bool,
}

impl Index {
    pub(crate) fn open(files: &Files, is_local: bool) -> Result<Self> {
        if !files.path(INDEX).try_exists()? {
            return Err(Error::Index("it is missing".into()));
        }
        let connection = connect(&files.path(INDEX))?;
        let is_format_1 = is_format_1(&connection, files)?;
        let is_writable = !connection.is_readonly(rusqlite::MAIN_DB)?;
        let is_wal = |pragma| {
            Ok::<_, Error>(connection.one::<(String,)>(pragma, [])?.is_some_and(|(mode,)| mode == "wal"))
        };
        if !is_local
            && is_writable
            && !is_format_1
            && !matches!(is_wal("PRAGMA journal_mode = DELETE"), Ok(false))
        {
            return Err(Error::Refused(
                "it is on a network or shared file system, where its write-ahead log is unsafe, and cannot \
                 change to another journal while other programs have it open; close them and try again"
                    .into(),
            ));
        }
        let is_on_network = !is_wal("PRAGMA journal_mode")?;
        // Writers make checkpoints themselves, once they have let go of the write lock.
        connection.execute_batch(
            "PRAGMA synchronous = NORMAL; PRAGMA secure_delete = FAST; PRAGMA cache_size = -8192;
             PRAGMA wal_autocheckpoint = 0; PRAGMA journal_size_limit = 0; PRAGMA temp_store = MEMORY",
        )?;
        Ok(Self { connection, is_format_1, is_writable, is_on_network })
    }

    /// A write-ahead log needs a side file even to read. Where none can be made, the database is read as it
    /// stands, and the checksums catch anything that a writer changes underneath.
    pub(crate) fn open_read_only(files: &Files) -> Result<Self> {
        let mut uri = url::Url::from_file_path(files.path(INDEX))
            .map_err(|()| Error::Unavailable("the path is not absolute".into()))?;
        let flags =
            OpenFlags::SQLITE_OPEN_READ_ONLY | OpenFlags::SQLITE_OPEN_URI | OpenFlags::SQLITE_OPEN_NO_MUTEX;
        let mut attempt = |query: &str| {
            uri.set_query(Some(query));
            let connection = Connection::open_with_flags(uri.as_str(), flags)?;
            let is_format_1 = is_format_1(&connection, files)?;
            Ok(Self { connection, is_format_1, is_writable: false, is_on_network: false })
        };
        if files.length(JOURNAL) > 0
            && let Ok(index) = attempt("readonly_shm=1")
        {
            return Ok(index);
        }
        attempt("immutable=1")
    }

    /// An empty one in memory. With `auto_vacuum`, its file will shrink whenever entries go.
    pub(crate) fn in_memory() -> Result<Self> {
        let connection = Connection::open_in_memory()?;
        connection.set_prepared_statement_cache_capacity(64);
        connection.execute_batch(&format!(
            "PRAGMA page_size = 4096; PRAGMA auto_vacuum = FULL; PRAGMA temp_store = MEMORY; {SCHEMA}
             PRAGMA application_id = {APPLICATION_ID}; PRAGMA user_version = {FORMAT_VERSION}"
        ))?;
        Ok(Self { connection, is_format_1: false, is_writable: true, is_on_network: false })
    }

    /// Makes this the folder's index, in one rename. The old one is kept if it `is_damaged`.
    pub(crate) fn install(mut self, files: &Files, is_local: bool, is_damaged: bool) -> Result<()> {
        let written = self.write_draft(files, is_local);
        if written.is_err() {
            files.remove(DRAFT)?;
            return written;
        }
        if is_damaged && files.length(INDEX) > 0 {
            let time = SystemTime::now().duration_since(UNIX_EPOCH).unwrap_or_default().as_millis();
            for name in [INDEX, JOURNAL].into_iter().filter(|name| files.length(name) > 0) {
                fs::rename(files.path(name), files.damaged_path(&format!("{time}-{name}"))?)?;
            }
        }
        // Whoever has the old ones open finds out before writing, and SQLite leaves the new ones alone.
        INDEX_SIDE_FILES.iter().try_for_each(|name| files.remove(name))?;
        Ok(fs::rename(files.path(DRAFT), files.path(INDEX))?)
    }

    fn write_draft(&mut self, files: &Files, is_local: bool) -> Result<()> {
        files.remove(DRAFT)?;
        let mut draft = files.open(DRAFT)?;
        draft.write_all(&self.connection.serialize(rusqlite::MAIN_DB)?)?;
        if is_local {
            draft.seek(SeekFrom::Start(JOURNAL_VERSIONS.0))?;
            draft.write_all(&JOURNAL_VERSIONS.1)?;
        }
        if self.connection.number("SELECT count(*) FROM packs")? > 0 {
            draft.sync_all()?;
        }
        Ok(())
    }

    /// Checks the database's own structure. Only a `thorough` check compares tables with each other.
    pub(crate) fn check(&self, thorough: bool) -> Result<()> {
        let index = &self.connection;
        // A checkout on Windows may have changed the line ends of the file.
        let words = |sql: &str| sql.split_whitespace().collect::<String>();
        let (definitions, expected) =
            (index.all::<(String,)>("SELECT sql FROM sqlite_schema", [])?, words(SCHEMA));
        if !self.is_format_1 && !definitions.iter().all(|(sql,)| expected.contains(&words(sql))) {
            return Err(Error::Index("its schema is not as it was written".into()));
        }
        let pragma = if thorough { "PRAGMA integrity_check(1)" } else { "PRAGMA quick_check(1)" };
        let (verdict,): (String,) = index.one(pragma, [])?.unwrap_or_default();
        if verdict != "ok" {
            return Err(Error::Index(verdict.lines().last().unwrap_or_default().to_owned()));
        }
        let totals =
            "SELECT (SELECT count(*) FROM entries), (SELECT count(*) FROM urls JOIN entries USING (id)),
            (SELECT count(*) FROM urls), (SELECT total(live) FROM packs), (SELECT total(span) FROM
            (SELECT span FROM entries UNION ALL SELECT span FROM history UNION ALL SELECT span FROM bodies))";
        if thorough
            && !self.is_format_1
            && let Some((entries, listed, urls, live, spans)) =
                index.one::<(i64, i64, i64, f64, f64)>(totals, [])?
            && (entries != listed || entries != urls || live != spans)
        {
            return Err(Error::Index("its tables disagree".into()));
        }
        Ok(())
    }

    /// Moves the journal into the database without holding anyone up. Returns whether it could then be
    /// emptied, which takes a moment in which no other process reads or writes.
    pub(crate) fn checkpoint(&self) -> Result<bool> {
        let connection = &self.connection;
        connection.number("PRAGMA wal_checkpoint(PASSIVE)")?;
        connection.busy_timeout(Duration::from_millis(20))?;
        let is_busy = connection.number("PRAGMA wal_checkpoint(TRUNCATE)");
        connection.busy_timeout(LOCK_PATIENCE)?;
        Ok(is_busy? == 0)
    }
}

pub(crate) fn connect(path: &Path) -> Result<Connection> {
    let flags = OpenFlags::SQLITE_OPEN_READ_WRITE | OpenFlags::SQLITE_OPEN_NO_MUTEX;
    let connection = Connection::open_with_flags(path, flags)?;
    connection.busy_timeout(LOCK_PATIENCE)?;
    connection.set_prepared_statement_cache_capacity(64);
    Ok(connection)
}

/// An error unless the database is of format 1 or 2.
fn is_format_1(connection: &Connection, files: &Files) -> Result<bool> {
    // A newer release's schema may be more than this SQLite can parse.
    let version = connection.number("PRAGMA user_version")?;
    let is_ours = connection.number("PRAGMA application_id")? == APPLICATION_ID;
    if is_ours && version > FORMAT_VERSION {
        return Err(Error::Refused(format!(
            "it has format {version}, and this release reads format {FORMAT_VERSION}; upgrade crawlcache"
        )));
    } else if is_ours && version == FORMAT_VERSION {
        return Ok(false);
    } else if connection.prepare("SELECT tail FROM bodies, pieces").is_ok() {
        return Ok(true);
    }
    match connection.number("SELECT count(*) FROM sqlite_schema")? {
        0 => Err(Error::Index("it is empty".into())),
        _ if is_ours
            || connection.prepare("SELECT holders FROM bodies, packs").is_ok()
            || !files.packs()?.is_empty() =>
        {
            Err(Error::Index("its header is not as it was written".into()))
        }
        _ => Err(Error::Refused("it is another program's database".into())),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn off_a_local_disk_the_journal_is_changed_for_good_or_the_folder_refused() {
        let folder = tempfile::tempdir().unwrap();
        let files = Files::new(folder.path()).unwrap();
        Index::in_memory().unwrap().install(&files, true, false).unwrap();
        let local = Index::open(&files, true).unwrap();
        assert!(!local.is_on_network && local.check(true).is_ok());
        assert!(matches!(Index::open(&files, false), Err(Error::Refused(why)) if why.contains("network")));
        drop(local);
        assert!([false, true].iter().all(|is_local| Index::open(&files, *is_local).unwrap().is_on_network));
        assert!(!files.path(JOURNAL).exists());
    }
}
