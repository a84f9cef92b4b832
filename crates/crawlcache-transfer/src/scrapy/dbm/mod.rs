//! Reads the files of Python's `dbm` modules, which no one library does: `dumb`, `gnu`, `sqlite3`, and
//! `ndbm` over Berkeley DB. Little-endian 64-bit files only.

mod berkeley;

use std::collections::{BTreeMap, BTreeSet};
use std::fs::File;
use std::io::{self, BufRead, Read, Seek, SeekFrom};
use std::path::{Path, PathBuf};

use rusqlite::{Connection, OpenFlags};

use crate::input;
use crate::input::name_of;
use crate::report::{Fault, damaged, too_large};

/// No key of Scrapy's, nor a line that names one, is longer.
pub(super) const LONGEST_KEY: u64 = 512;

#[derive(Clone, Copy, PartialEq, Eq)]
enum Flavour {
    Dumb,
    Gnu,
    Berkeley,
    Sqlite,
    Unreadable,
}

/// The file to open for the database that `path` is part of, if it is.
pub(crate) fn database_at(path: &Path) -> Option<PathBuf> {
    let name = name_of(path);
    let base = [".dat", ".dir", ".bak"].iter().find_map(|end| name.strip_suffix(end)).unwrap_or(name);
    let files = ["", ".dir", ".db"].map(|end| path.with_file_name(format!("{base}{end}")));
    files.into_iter().find(|file| base.ends_with(".db") && flavour_of(file).is_some())
}

fn flavour_of(path: &Path) -> Option<Flavour> {
    let mut file = input::open(path).ok()?;
    let start = file.fill_buf().ok()?;
    match (number::<4>(start, 0), number::<4>(start, 12)) {
        _ if name_of(path).ends_with(".dir") => path.with_extension("dat").exists().then_some(Flavour::Dumb),
        (Ok(0x1357_9acf | 0x1357_9ad1), _) => Some(Flavour::Gnu),
        (_, Ok(berkeley::MAGIC)) => Some(Flavour::Berkeley),
        // gdbm of 32 bits, and the Berkeley DB 1.85 of macOS.
        (Ok(0x1357_9acd | 0x1357_9ace | 0x1357_9ad0 | 0x6115_0600), _) => Some(Flavour::Unreadable),
        _ if start.starts_with(b"SQLite format 3") => {
            memchr::memmem::find(start, b"CREATE TABLE Dict").map(|_| Flavour::Sqlite)
        }
        _ => None,
    }
}

/// The little-endian number at `at`.
pub(super) fn number<const WIDTH: usize>(bytes: &[u8], at: usize) -> Result<u64, Fault> {
    let digits = bytes.get(at..).and_then(<[u8]>::first_chunk::<WIDTH>).ok_or_else(malformed)?;
    Ok(digits.iter().rev().fold(0, |number, byte| number << 8 | u64::from(*byte)))
}

pub(super) fn malformed() -> Fault {
    damaged("part of the database is malformed")
}

pub(super) fn read_at(mut file: &File, offset: u64, length: u64) -> Result<Vec<u8>, Fault> {
    file.seek(SeekFrom::Start(offset))?;
    let content = input::read_all(file.take(length), length)?;
    if content.len() as u64 == length { Ok(content) } else { Err(damaged("the database is cut short")) }
}

/// Where a value is.
#[derive(Clone, Copy)]
pub(super) enum Place {
    Bytes { offset: u64, length: u64 },
    Pages { first: u64, page_size: u64, length: u64 },
    Row { id: i64, length: u64 },
}

pub(super) struct Database {
    pub(super) file: File,
    connection: Option<Connection>,
    pub(super) index: BTreeMap<String, Place>,
    /// What kept keys out of the index.
    pub(super) faults: Vec<Fault>,
}

impl Database {
    pub(super) fn open(path: &Path) -> Result<Self, Fault> {
        let flavour = flavour_of(path).unwrap_or(Flavour::Unreadable);
        let values = if flavour == Flavour::Dumb { path.with_extension("dat") } else { path.to_owned() };
        let file = input::open(&values)?.into_inner();
        let mut database = Self { file, connection: None, index: BTreeMap::new(), faults: Vec::new() };
        let indexed = match flavour {
            Flavour::Dumb => database.index_dumb(path),
            Flavour::Gnu => database.index_gnu(),
            Flavour::Berkeley => berkeley::index(&mut database),
            Flavour::Sqlite => database.index_sqlite(path).map_err(damaged),
            Flavour::Unreadable => {
                Err(damaged("this kind of DBM file cannot be read; copy it into a dbm.dumb"))
            }
        };
        database.note(indexed);
        Ok(database)
    }

    pub(super) fn note(&mut self, outcome: Result<(), Fault>) {
        const MOST_FAULTS: usize = 10_000;
        self.faults.extend(outcome.err().filter(|_| self.faults.len() < MOST_FAULTS));
    }

    /// In order.
    pub(super) fn keys(&self) -> impl Iterator<Item = &String> {
        self.index.keys()
    }

    pub(super) fn get(&self, key: &str, limit: u64) -> Result<Vec<u8>, Fault> {
        self.read(*self.index.get(key).ok_or_else(|| damaged("half of it is missing"))?, limit)
    }

    pub(super) fn read(&self, place: Place, limit: u64) -> Result<Vec<u8>, Fault> {
        let (Place::Bytes { length, .. } | Place::Pages { length, .. } | Place::Row { length, .. }) = place;
        match place {
            _ if length > limit && length <= self.file.metadata()?.len() => Err(too_large()),
            _ if length > limit => Err(malformed()),
            Place::Bytes { offset, .. } => read_at(&self.file, offset, length),
            Place::Pages { first, page_size, .. } => {
                berkeley::read_pages(&self.file, first, page_size, length)
            }
            Place::Row { id, .. } => {
                let select = "SELECT CAST(value AS BLOB) FROM Dict WHERE rowid = ?";
                self.connection
                    .as_ref()
                    .ok_or_else(malformed)?
                    .query_row(select, [id], |row| row.get(0))
                    .map_err(damaged)
            }
        }
    }

    pub(super) fn add(&mut self, key: Place, value: Place) -> Result<(), Fault> {
        let key = self.read(key, LONGEST_KEY).map_err(|_| malformed())?;
        self.index.insert(String::from_utf8(key).map_err(|_| malformed())?, value);
        Ok(())
    }

    /// Each line is `'KEY', (OFFSET, LENGTH)`.
    fn index_dumb(&mut self, path: &Path) -> Result<(), Fault> {
        let parse = |line: &[u8]| {
            let (key, place) = str::from_utf8(line).ok()?.trim().strip_prefix('\'')?.split_once("', (")?;
            let (offset, length) = place.strip_suffix(')')?.split_once(", ")?;
            Some((
                key.to_owned(),
                Place::Bytes { offset: offset.parse().ok()?, length: length.parse().ok()? },
            ))
        };
        let (mut lines, mut line) = (input::open(path)?, Vec::new());
        while lines.by_ref().take(LONGEST_KEY).read_until(b'\n', &mut line)? > 0 {
            let added = parse(&line).map(|entry| self.index.extend([entry]));
            self.note(added.ok_or_else(malformed));
            line.clear();
        }
        Ok(())
    }

    /// The header points to a directory of buckets, and each slot of those to a key with its value behind it.
    fn index_gnu(&mut self) -> Result<(), Fault> {
        const FIRST_SLOT: usize = 112;
        const SLOT_SIZE: usize = 24;
        const EMPTY: u64 = 0xffff_ffff;
        const LARGEST_BUCKET: u64 = 1 << 20;
        let header = read_at(&self.file, 0, 32)?;
        let directory =
            read_at(&self.file, number::<8>(&header, 8)?, number::<4>(&header, 16)?.min(32 << 20))?;
        let (size, slots) =
            (number::<4>(&header, 24)?.min(LARGEST_BUCKET), number::<4>(&header, 28)? as usize);
        let buckets: BTreeSet<u64> =
            directory.as_chunks().0.iter().copied().map(u64::from_le_bytes).collect();
        let mut end_of_last = 0;
        for offset in buckets {
            let bucket =
                if offset < end_of_last { Err(malformed()) } else { read_at(&self.file, offset, size) };
            let added = bucket.and_then(|bucket| {
                end_of_last = offset + size;
                for slot in
                    bucket.get(FIRST_SLOT..).unwrap_or_default().as_chunks::<SLOT_SIZE>().0.iter().take(slots)
                {
                    let (offset, length) = (number::<8>(slot, 8)?, number::<4>(slot, 16)?);
                    let value = Place::Bytes {
                        offset: offset.saturating_add(length),
                        length: number::<4>(slot, 20)?,
                    };
                    if number::<4>(slot, 0)? != EMPTY {
                        let added = self.add(Place::Bytes { offset, length }, value);
                        self.note(added);
                    }
                }
                Ok(())
            });
            self.note(added);
        }
        Ok(())
    }

    fn index_sqlite(&mut self, path: &Path) -> Result<(), Box<dyn std::error::Error>> {
        // Opened in any other way, SQLite would make files beside it.
        let mut uri = url::Url::from_file_path(std::path::absolute(path)?)
            .map_err(|()| io::Error::other("bad path"))?;
        uri.set_query(Some("immutable=1"));
        let flags = OpenFlags::SQLITE_OPEN_READ_ONLY | OpenFlags::SQLITE_OPEN_URI;
        let connection = self.connection.insert(Connection::open_with_flags(uri.as_str(), flags)?);
        let mut select = connection.prepare("SELECT CAST(key AS TEXT), rowid, length(value) FROM Dict")?;
        let mut rows = select.query([])?;
        while let Some(row) = rows.next()? {
            self.index
                .insert(row.get(0)?, Place::Row { id: row.get(1)?, length: row.get::<_, i64>(2)? as u64 });
        }
        match path.with_file_name(format!("{}-wal", name_of(path))).metadata().is_ok_and(|log| log.len() > 0)
        {
            true => {
                Err("its latest entries are in a journal, which Scrapy merges when it closes the file".into())
            }
            false => Ok(()),
        }
    }
}
