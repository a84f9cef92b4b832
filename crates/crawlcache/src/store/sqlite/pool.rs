//! Connections to the database: made when needed, kept for reuse, closed before a fork.

use std::path::Path;
use std::sync::Mutex;
use std::time::{Duration, Instant};

use rusqlite::{Connection, ErrorCode, OpenFlags};

use super::folder::{DATABASE, Folder, JOURNAL};
use super::transactions::{BUSY_TIMEOUT, begin, snapshot};
use crate::{Error, lock};

pub(super) const PAGE_SIZE: i64 = 4096;
pub(super) const SCHEMA: &str = include_str!("schema.sql");
const FORMAT_VERSION: i64 = 1;
const APPLICATION_ID: i64 = i32::from_be_bytes(*b"crwl") as i64;
const IDLE_CONNECTIONS: usize = 16;

pub(super) struct Pool {
    folder: Folder,
    may_create: bool,
    journal_pages: i64,
    idle: Mutex<Vec<Pooled>>,
}

struct Pooled {
    connection: Connection,
    writable: bool,
}

impl Pool {
    pub(super) fn new(folder: Folder, may_create: bool, max_size: Option<u64>) -> Self {
        let journal_pages = max_size.map_or(2000, |size| (size as i64 / 16 / PAGE_SIZE).clamp(8, 2000));
        Self { folder, may_create, journal_pages, idle: Mutex::default() }
    }

    /// Reads, from a read-only folder or a full disk too.
    pub(super) fn read<T>(&self, work: impl FnOnce(&Connection) -> Result<T, Error>) -> Result<T, Error> {
        let idle = lock(&self.idle).pop();
        let pooled = match idle.map_or_else(|| self.connect(), Ok) {
            Err(Error::Unavailable(why)) => self.connect_read_only().map_err(|error| match error {
                Error::Open { .. } => error,
                _ => Error::Unavailable(why),
            })?,
            other => other?,
        };
        self.run(pooled, work)
    }

    pub(super) fn write<T>(&self, work: impl FnOnce(&Connection) -> Result<T, Error>) -> Result<T, Error> {
        let idle = lock(&self.idle).pop_if(|pooled| pooled.writable);
        let pooled = idle.map_or_else(|| self.connect(), Ok)?;
        // What a read-only connection has cached would not show this write.
        lock(&self.idle).retain(|other| other.writable || !pooled.writable);
        self.run(pooled, work)
    }

    pub(super) fn close(&self) {
        lock(&self.idle).clear();
    }

    fn run<T>(&self, pooled: Pooled, work: impl FnOnce(&Connection) -> Result<T, Error>) -> Result<T, Error> {
        let result = work(&pooled.connection);
        let mut idle = lock(&self.idle);
        if matches!(result, Ok(_) | Err(Error::DamagedEntry(_))) && idle.len() < IDLE_CONNECTIONS {
            idle.push(pooled);
        }
        result
    }

    fn connect(&self) -> Result<Pooled, Error> {
        if self.may_create {
            self.folder.create()?;
        }
        let connection = open(&self.folder.file(DATABASE))?;
        if !self.has_schema(&connection)? {
            // SQLite's busy timeout does not cover two processes that both switch to WAL.
            let deadline = Instant::now() + BUSY_TIMEOUT;
            while let Err(error) = self.set_up(&connection) {
                if error.sqlite_error_code() != Some(ErrorCode::DatabaseBusy) || Instant::now() > deadline {
                    return Err(error.into());
                }
                std::thread::sleep(Duration::from_millis(fastrand::u64(1..10)));
            }
        }
        let pages = self.journal_pages;
        connection.execute_batch(&format!(
            "PRAGMA synchronous = NORMAL; PRAGMA secure_delete = FAST; PRAGMA cache_size = -4096;
             PRAGMA wal_autocheckpoint = {pages}; PRAGMA journal_size_limit = {};",
            pages * PAGE_SIZE * 2
        ))?;
        Ok(Pooled { writable: !connection.is_readonly(rusqlite::MAIN_DB)?, connection })
    }

    fn set_up(&self, connection: &Connection) -> rusqlite::Result<()> {
        lay_out(connection)?;
        connection.execute_batch("PRAGMA journal_mode = WAL")?;
        create_schema(connection)
    }

    /// WAL mode needs a side file even to read. Where none can be made, the database is read as it
    /// stands, and the checksums catch anything that a writer changes underneath.
    fn connect_read_only(&self) -> Result<Pooled, Error> {
        let mut uri = url::Url::from_file_path(self.folder.file(DATABASE))
            .map_err(|()| Error::Unavailable("the path is not absolute".into()))?;
        let flags =
            OpenFlags::SQLITE_OPEN_READ_ONLY | OpenFlags::SQLITE_OPEN_URI | OpenFlags::SQLITE_OPEN_NO_MUTEX;
        let mut attempt = |query: &str| {
            uri.set_query(Some(query));
            let connection = Connection::open_with_flags(uri.as_str(), flags)?;
            match self.has_schema(&connection)? {
                true => Ok(Pooled { connection, writable: false }),
                false => Err(Error::Unavailable("the database is empty".into())),
            }
        };
        if self.folder.file_size(JOURNAL) > 0
            && let Ok(pooled) = attempt("readonly_shm=1")
        {
            return Ok(pooled);
        }
        attempt("immutable=1")
    }

    fn has_schema(&self, connection: &Connection) -> Result<bool, Error> {
        let refuse = |why: String| Err(Error::open(self.folder.file(DATABASE).display(), why));
        // Another process may be making the schema right now.
        let _view = snapshot(connection)?;
        let number = |name| connection.pragma_query_value(None, name, |row| row.get::<_, i64>(0));
        // A newer release's schema may be more than this SQLite can parse.
        let version = number("user_version")?;
        if version > FORMAT_VERSION && number("application_id")? == APPLICATION_ID {
            return refuse(format!(
                "it has format {version}, and this release reads format {FORMAT_VERSION}; upgrade crawlcache"
            ));
        }
        let tables: i64 = connection.query_row("SELECT count(*) FROM sqlite_schema", [], |row| row.get(0))?;
        match (number("application_id")?, version, tables) {
            (_, _, 0) => Ok(false),
            (APPLICATION_ID, FORMAT_VERSION, _) => Ok(true),
            (APPLICATION_ID, ..) => Err(Error::DamagedStore("it has no format version".into())),
            _ if connection.prepare("SELECT tail FROM bodies, pieces").is_ok() => {
                Err(Error::DamagedStore("its header is not as it was written".into()))
            }
            _ => refuse("it is another program's database".into()),
        }
    }
}

pub(super) fn open(path: &Path) -> rusqlite::Result<Connection> {
    let connection = Connection::open_with_flags(
        path,
        OpenFlags::SQLITE_OPEN_READ_WRITE | OpenFlags::SQLITE_OPEN_NO_MUTEX,
    )?;
    connection.busy_timeout(BUSY_TIMEOUT)?;
    connection.set_prepared_statement_cache_capacity(48);
    Ok(connection)
}

/// Must precede the first write. With `auto_vacuum`, the file shrinks whenever entries go.
pub(super) fn lay_out(connection: &Connection) -> rusqlite::Result<()> {
    connection.execute_batch(&format!("PRAGMA page_size = {PAGE_SIZE}; PRAGMA auto_vacuum = FULL"))
}

pub(super) fn create_schema(connection: &Connection) -> rusqlite::Result<()> {
    let transaction = begin(connection)?;
    if !transaction.table_exists(None, "entries")? {
        transaction.execute_batch(SCHEMA)?;
        transaction.pragma_update(None, "application_id", APPLICATION_ID)?;
        transaction.pragma_update(None, "user_version", FORMAT_VERSION)?;
    }
    transaction.commit()
}

impl From<rusqlite::Error> for Error {
    fn from(error: rusqlite::Error) -> Self {
        use ErrorCode::{ConstraintViolation, DatabaseCorrupt, NotADatabase, TypeMismatch, Unknown};
        match error.sqlite_error_code() {
            // Our statements are fixed, so one that does not fit the schema or the values means damage too.
            None | Some(DatabaseCorrupt | NotADatabase | ConstraintViolation | TypeMismatch | Unknown) => {
                Self::DamagedStore(error.to_string())
            }
            Some(ErrorCode::DatabaseBusy) => Self::Locked,
            Some(_) => Self::Unavailable(error.to_string()),
        }
    }
}
