//! The hash files of Berkeley DB, which `dbm.ndbm` writes on Debian. The layout is that of its `db_page.h`.

use std::fs::File;

use super::{Database, Place, malformed, number, read_at};
use crate::report::{Fault, damaged};

pub(super) const MAGIC: u64 = 0x06_1561;

// Offsets in a page.
const NEXT_PAGE: usize = 16;
const ITEM_COUNT: usize = 20;
const OVERFLOW_LENGTH: usize = 22;
const PAGE_TYPE: usize = 25;
const CONTENT: usize = 26;

const HASH_PAGES: [u8; 2] = [2, 13];
const OVERFLOW_PAGE: u8 = 7;
const INLINE_ITEM: u8 = 1;
const OVERFLOW_ITEM: u8 = 3;

/// Looks at every page, which needs none of the structure that damage could break.
pub(super) fn index(database: &mut Database) -> Result<(), Fault> {
    let header = read_at(&database.file, 0, 36)?;
    let (page_size, last_page) = (number::<4>(&header, 20)?, number::<4>(&header, 32)?);
    if !(page_size.is_power_of_two() && (512..=65_536).contains(&page_size)) {
        return Err(malformed());
    }
    let pages = database.file.metadata()?.len() / page_size;
    for start in (1..pages).map(|page| page * page_size) {
        let page = read_at(&database.file, start, page_size)?;
        if HASH_PAGES.contains(&page[PAGE_TYPE]) {
            let added = index_page(database, &page, start);
            database.note(added);
        }
    }
    if pages > last_page { Ok(()) } else { Err(damaged("the database is cut short")) }
}

/// Keys and values take turns, and fill the page from its end.
fn index_page(database: &mut Database, page: &[u8], start: u64) -> Result<(), Fault> {
    let mut end = page.len();
    let mut item = |index: usize| {
        let at = number::<2>(page, CONTENT + 2 * index)? as usize;
        let item = page.get(at..std::mem::replace(&mut end, at)).ok_or_else(malformed)?;
        match item.first() {
            Some(&INLINE_ITEM) => {
                Ok(Place::Bytes { offset: start + at as u64 + 1, length: item.len() as u64 - 1 })
            }
            Some(&OVERFLOW_ITEM) => Ok(Place::Pages {
                first: number::<4>(item, 4)?,
                page_size: page.len() as u64,
                length: number::<4>(item, 8)?,
            }),
            _ => Err(malformed()),
        }
    };
    (0..number::<2>(page, ITEM_COUNT)? as usize / 2)
        .try_for_each(|pair| database.add(item(2 * pair)?, item(2 * pair + 1)?))
}

/// A value that is kept in a chain of pages.
pub(super) fn read_pages(file: &File, first: u64, page_size: u64, length: u64) -> Result<Vec<u8>, Fault> {
    let (mut value, mut next, mut previous) = (Vec::new(), first, 0);
    while (value.len() as u64) < length {
        let page = read_at(file, next * page_size, page_size)?;
        let piece = page[CONTENT..].get(..number::<2>(&page, OVERFLOW_LENGTH)? as usize).unwrap_or_default();
        // Each page names the one before it, which rules out loops and the pages of other values.
        if page[PAGE_TYPE] != OVERFLOW_PAGE || piece.is_empty() || number::<4>(&page, 12)? != previous {
            return Err(malformed());
        }
        value.extend_from_slice(piece);
        (previous, next) = (next, number::<4>(&page, NEXT_PAGE)?);
    }
    if value.len() as u64 == length { Ok(value) } else { Err(malformed()) }
}
