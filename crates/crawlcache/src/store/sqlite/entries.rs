//! The rows that name bodies: entries, their history, and the totals per site.

use std::time::{SystemTime, UNIX_EPOCH};

use crawlcache_core::{ContentDigest, Damage, Digest, Layer, Record};
use rusqlite::{Connection, OptionalExtension};

use super::{bodies, name_id};
use crate::Error;
use crate::store::{Damaged, Page, Scan, Site, Sites, hour_of};

const PAGE_LENGTH: usize = 500;
/// Many scans want no more than their start.
const FIRST_PAGE_LENGTH: usize = 50;

/// The value of `used`: Unix microseconds.
pub(super) fn use_stamp() -> i64 {
    SystemTime::now().duration_since(UNIX_EPOCH).unwrap_or_default().as_micros() as i64
}

/// The record in this row, and when it was last used.
pub(super) fn get(connection: &Connection, id: i64) -> Result<Option<(Record, i64)>, Error> {
    let mut select = connection.prepare_cached("SELECT record, used FROM entries WHERE id = ?")?;
    let mut rows = select.query([id])?;
    rows.next()?.map(|row| Ok((decode(row, 0)?, row.get(1)?))).transpose()
}

fn decode(row: &rusqlite::Row<'_>, column: usize) -> Result<Record, Damage> {
    Record::decode(row.get_ref_unwrap(column).as_blob().map_err(|_| Damage::Malformed)?)
}

/// Adds or replaces an entry, whose body the caller has already retained.
pub(super) fn put(
    connection: &Connection,
    record: &Record,
    encoded: &[u8],
    history: u32,
) -> Result<(), Error> {
    let (id, body) = (record.key.halves().0, record.body_digest.halves().0);
    if let Some((old_body, old_encoded)) = take(connection, id)? {
        // A redirect in between is no version of the page.
        let is_version = |old: Record| old.key == record.key && !old.head.is_redirect();
        if old_body != body && history > 0 && Record::decode(&old_encoded).is_ok_and(is_version) {
            let mut insert =
                connection.prepare_cached("INSERT INTO history (entry, body, record) VALUES (?, ?, ?)")?;
            insert.execute((id, old_body, old_encoded))?;
        } else {
            bodies::release(connection, old_body)?;
        }
        if old_body != body {
            trim_history(connection, id, history, Some(record))?;
        }
    }
    let (layer, size) = (record.layer as i64, record.body_size as i64);
    let site = first_site_id(record.layer, record.site()).wrapping_add(hour_of(record.checked_at));
    let mut insert = connection.prepare_cached("INSERT INTO entries VALUES (?, ?, ?, ?, ?, ?, ?, ?)")?;
    insert.execute((id, layer, site, body, size, use_stamp(), &record.url, encoded))?;
    // In a damaged tree a row can go where no search finds it, and would be a miss for ever.
    if !connection.prepare_cached("SELECT 1 FROM entries WHERE id = ?")?.exists([id])? {
        return Err(Error::DamagedStore("a new row cannot be found".into()));
    }
    let count = "INSERT INTO sites VALUES (?, ?, ?, 1, ?) ON CONFLICT DO UPDATE SET entries = entries + 1, size = size + excluded.size";
    connection.prepare_cached(count)?.execute((site, layer, record.site(), size))?;
    Ok(())
}

pub(super) fn delete(connection: &Connection, id: i64) -> Result<(), Error> {
    if let Some((body, _)) = take(connection, id)? {
        bodies::release(connection, body)?;
    }
    trim_history(connection, id, 0, None)
}

/// Removes a row, and returns its body and record.
fn take(connection: &Connection, id: i64) -> rusqlite::Result<Option<(i64, Vec<u8>)>> {
    let mut select =
        connection.prepare_cached("SELECT site, size, body, record FROM entries WHERE id = ?")?;
    let old: Option<(i64, i64, i64, Vec<u8>)> = select.query_row([id], |row| row.try_into()).optional()?;
    let Some((site, size, body, record)) = old else { return Ok(None) };
    connection.prepare_cached("DELETE FROM entries WHERE id = ?")?.execute([id])?;
    connection
        .prepare_cached("UPDATE sites SET entries = entries - 1, size = size - ? WHERE id = ?")?
        .execute((size, site))?;
    connection.prepare_cached("DELETE FROM sites WHERE id = ? AND entries <= 0")?.execute([site])?;
    Ok(Some((body, record)))
}

/// Keeps the newest `keep` versions, and if those read like `current`, the newest that does not. One that
/// has become `current` again at once was never replaced.
fn trim_history(connection: &Connection, id: i64, keep: u32, current: Option<&Record>) -> Result<(), Error> {
    let mut select =
        connection.prepare_cached("SELECT id, body FROM history WHERE entry = ? ORDER BY id DESC")?;
    let mut versions: Vec<(i64, i64)> =
        select.query_map([id], |row| row.try_into())?.collect::<Result<_, _>>()?;
    let current_body = current.map(|record| record.body_digest.halves().0);
    let restored = usize::from(versions.first().is_some_and(|(_, body)| Some(*body) == current_body));
    let end = versions.len().min(restored + keep as usize);
    if let Some(now) = current.filter(|_| keep > 0 && end < versions.len()).and_then(reading) {
        let mut select = connection.prepare_cached("SELECT record FROM history WHERE id = ?")?;
        for index in restored..versions.len() {
            let earlier = select.query_row([versions[index].0], |row| Ok(decode(row, 0).ok()))?;
            if earlier.is_some_and(|earlier| {
                reading(&earlier)
                    .is_none_or(|(status, content)| status != now.0 || content.differs_from(now.1))
            }) {
                if index >= end {
                    versions.remove(index);
                }
                break;
            }
        }
    }
    versions.drain(restored..end);
    for (version, body) in versions {
        connection.prepare_cached("DELETE FROM history WHERE id = ?")?.execute([version])?;
        bodies::release(connection, body)?;
    }
    Ok(())
}

/// Equal for versions that a crawl takes for the same; `None` if no crawl has read this one.
fn reading(record: &Record) -> Option<(u16, ContentDigest)> {
    Some((
        record.head.status,
        ContentDigest::noted(&record.notes).or((record.head.status >= 400).then(ContentDigest::default))?,
    ))
}

pub(super) fn history(connection: &Connection, id: i64) -> Result<Vec<Record>, Error> {
    let mut select =
        connection.prepare_cached("SELECT record FROM history WHERE entry = ? ORDER BY id DESC")?;
    let records = select.query_map([id], |row| Ok(decode(row, 0).ok()))?;
    Ok(records.filter_map(Result::transpose).collect::<Result<_, _>>()?)
}

pub(super) fn scan(connection: &Connection, scan: &Scan<'_>) -> Result<Page, Error> {
    let after = scan.after.as_deref().and_then(|after| after.split_once(' '));
    let (after_id, after_url) =
        after.map_or((i64::MIN, scan.prefix), |(id, url)| (id.parse().unwrap_or(i64::MAX), url));
    let mut select = connection.prepare_cached(
        "SELECT id, url, record FROM entries
         WHERE layer = ?1 AND url >= ?2 AND (url > ?2 OR id > ?3) AND url < ?4 ORDER BY url, id",
    )?;
    let mut rows =
        select.query((scan.layer as i64, after_url, after_id, format!("{}{}", scan.prefix, char::MAX)))?;
    let mut page = Page::default();
    while let Some(row) = rows.next()? {
        let id: i64 = row.get(0)?;
        let url = || row.get::<_, String>(1);
        page.listed.push(match decode(row, 2) {
            Ok(record) if record.key.halves().0 == id => Ok(record),
            other => Err(Damaged {
                key: Digest::from_halves(id, 0),
                url: url()?,
                damage: other.err().unwrap_or(Damage::Checksum),
            }),
        });
        if page.listed.len() == if scan.after.is_none() { FIRST_PAGE_LENGTH } else { PAGE_LENGTH } {
            page.next = Some(format!("{id} {}", url()?));
            break;
        }
    }
    Ok(page)
}

/// A site has a row for each hour in which entries were confirmed. Its id is this plus the hour.
fn first_site_id(layer: Layer, name: &str) -> i64 {
    name_id(&[layer.name(), name])
}

pub(super) fn sites(connection: &Connection) -> Result<Vec<Site>, Error> {
    let mut select = connection.prepare_cached("SELECT id, layer, name, entries, size FROM sites")?;
    let mut sites = Sites::default();
    for row in select.query_map([], |row| row.try_into())? {
        let (id, layer, name, entries, size): (i64, i64, String, i64, i64) = row?;
        if let Some(&layer) = Layer::ALL.get(layer as usize) {
            let hour = id.wrapping_sub(first_site_id(layer, &name));
            sites.add(layer, name, hour, entries as u64, size as u64);
        }
    }
    Ok(sites.finish())
}
