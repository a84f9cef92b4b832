//! Rebuilding a damaged database around what can still be read.

use std::time::Duration;

use rusqlite::backup::Backup;
use rusqlite::config::DbConfig;
use rusqlite::types::Value;
use rusqlite::{Connection, params_from_iter};

use super::folder::{DATABASE, Folder, LEASES, SALVAGE};
use super::pool;
use super::transactions::begin;
use crate::Error;

const TABLES: [&str; 7] = ["entries", "history", "bodies", "pieces", "dictionaries", "sites", "counters"];

/// Drops whatever refers to something missing or is referred to by nothing, and counts anew.
const TIDY: &str = "
    DELETE FROM dictionaries WHERE id NOT IN (SELECT id FROM bodies);
    DELETE FROM bodies WHERE dictionary NOT IN (SELECT id FROM dictionaries) AND dictionary IS NOT NULL;
    DELETE FROM entries WHERE body NOT IN (SELECT id FROM bodies);
    DELETE FROM history WHERE body NOT IN (SELECT id FROM bodies) OR entry NOT IN (SELECT id FROM entries);
    DELETE FROM bodies WHERE id NOT IN
        (SELECT body FROM entries UNION ALL SELECT body FROM history UNION ALL SELECT id FROM dictionaries);
    DELETE FROM bodies WHERE id IN
        (SELECT id FROM dictionaries EXCEPT SELECT dictionary FROM bodies WHERE dictionary IS NOT NULL);
    DELETE FROM dictionaries WHERE id NOT IN (SELECT id FROM bodies);
    UPDATE bodies SET refs = users.count FROM (
        SELECT body, count(*) AS count FROM
            (SELECT body FROM entries UNION ALL SELECT body FROM history UNION ALL SELECT id FROM dictionaries)
        GROUP BY body
    ) AS users WHERE users.body = bodies.id AND refs != users.count;
    DELETE FROM pieces WHERE id NOT IN
        (SELECT pieces.id FROM bodies CROSS JOIN pieces ON pieces.id >= start AND pieces.id < start + span);
    DELETE FROM sites;
    INSERT INTO sites SELECT site, layer, substr(rest, 1, instr(rest, '/') - 1), count(*), CAST(total(size) AS INTEGER)
        FROM (SELECT *, substr(url, instr(url, '://') + 3) || '/' AS rest FROM entries) GROUP BY site;";

pub(super) fn tidy(connection: &Connection) -> rusqlite::Result<()> {
    let transaction = begin(connection)?;
    transaction.execute_batch(TIDY)?;
    transaction.commit()
}

pub(super) fn check(connection: &Connection) -> Result<(), Error> {
    let mut definitions = connection.prepare("SELECT sql FROM sqlite_schema")?;
    for definition in definitions.query_map([], |row| row.get::<_, String>(0))? {
        // A checkout on Windows may have changed the line ends of the file.
        let words = |sql: &str| sql.split_whitespace().collect::<String>();
        if !words(pool::SCHEMA).contains(&words(&definition?)) {
            return Err(Error::DamagedStore("its schema is not as it was written".into()));
        }
    }
    match connection.query_row("PRAGMA integrity_check(1)", [], |row| row.get::<_, String>(0))? {
        verdict if verdict == "ok" => Ok(()),
        verdict => Err(Error::DamagedStore(verdict.lines().last().unwrap_or_default().to_owned())),
    }
}

/// Copies the readable rows to a new database, then that over the old one. The copy goes through
/// SQLite and its locks, because other processes may have the file open.
pub(super) fn rebuild(folder: &Folder) -> Result<(), Error> {
    let exclusive = folder.open_private(LEASES)?;
    exclusive.lock()?;
    let rebuilt = salvage(folder).and_then(|salvaged| Ok(overwrite(folder, &salvaged)?));
    std::fs::remove_file(folder.file(SALVAGE))?;
    rebuilt
}

fn salvage(folder: &Folder) -> Result<Connection, Error> {
    folder.open_private(SALVAGE)?.set_len(0)?;
    let salvaged = pool::open(&folder.file(SALVAGE))?;
    pool::lay_out(&salvaged)?;
    salvaged.execute_batch("PRAGMA journal_mode = OFF; PRAGMA synchronous = OFF")?;
    pool::create_schema(&salvaged)?;

    let damaged = pool::open(&folder.file(DATABASE))?;
    // This lets SQLite read a file that is shorter than its header says.
    damaged.set_db_config(DbConfig::SQLITE_DBCONFIG_WRITABLE_SCHEMA, true)?;
    let transaction = begin(&salvaged)?;
    for table in TABLES {
        copy_table(&damaged, &transaction, table)?;
    }
    transaction.commit()?;
    tidy(&salvaged)?;
    Ok(salvaged)
}

/// Reads in the order of the ids. After an unreadable page it resumes ever further ahead.
fn copy_table(from: &Connection, to: &Connection, table: &str) -> Result<(), Error> {
    let columns = to.prepare(&format!("SELECT * FROM {table}"))?.column_count();
    let mut insert =
        to.prepare(&format!("INSERT INTO {table} VALUES ({})", vec!["?"; columns].join(", ")))?;
    let mut copy_from = |next: &mut i128| -> Result<(), Error> {
        let mut select = from.prepare_cached(&format!("SELECT * FROM {table} WHERE id >= ? ORDER BY id"))?;
        let mut rows = select.query([*next as i64])?;
        while let Some(row) = rows.next()? {
            let values =
                (0..columns).map(|column| row.get::<_, Value>(column)).collect::<Result<Vec<_>, _>>();
            match values.and_then(|values| insert.execute(params_from_iter(values))).map_err(Error::from) {
                Ok(_) | Err(Error::DamagedStore(_)) => *next = i128::from(row.get::<_, i64>(0)?) + 1,
                Err(error) => return Err(error),
            }
        }
        Ok(())
    };
    let first = if matches!(table, "pieces" | "history") { 0 } else { i64::MIN.into() };
    let (mut next, mut leap) = (first, 1);
    while next <= i64::MAX.into() {
        let mut reached = next;
        match copy_from(&mut reached) {
            Err(Error::DamagedStore(_)) => {
                leap = if reached > next { 1 } else { leap + leap / 8 + 1 };
                next = reached.max(next) + leap;
            }
            other => return other,
        }
    }
    Ok(())
}

fn overwrite(folder: &Folder, salvaged: &Connection) -> rusqlite::Result<()> {
    let mut database = pool::open(&folder.file(DATABASE))?;
    database.set_db_config(DbConfig::SQLITE_DBCONFIG_WRITABLE_SCHEMA, true)?;
    let copy = |database: &mut Connection| {
        Backup::new(salvaged, database)?.run_to_completion(i32::MAX, Duration::from_millis(10), None)
    };
    if copy(&mut database).is_err() {
        // Its header is beyond reading; SQLite's documented way out is a reset.
        database.set_db_config(DbConfig::SQLITE_DBCONFIG_RESET_DATABASE, true)?;
        database.execute_batch("VACUUM")?;
        database.set_db_config(DbConfig::SQLITE_DBCONFIG_RESET_DATABASE, false)?;
        copy(&mut database)?;
    }
    pool::open(&folder.file(DATABASE))?.execute_batch("PRAGMA journal_mode = WAL")
}
