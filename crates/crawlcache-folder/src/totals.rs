//! Running totals: of each site, so that statistics read no entries, and of each family.

use std::collections::HashMap;
use std::time::UNIX_EPOCH;

use crawlcache_core::codec::LONG_BODY;
use crawlcache_core::{Digest, Layer, Media, Record};
use rusqlite::Connection;

use crate::error::Result;
use crate::index::Sql;
use crate::view::LONGEST_INLINE;

/// A family's first dictionary is learned when it has this many members.
pub(crate) const FIRST_DUE: i64 = 16;
/// A site's first pages are not typical of it, so that one is soon replaced.
pub(crate) const SECOND_DUE: i64 = 144;

/// One site's entries that were last confirmed in one hour.
pub struct SiteHour {
    /// The kind of entry.
    pub layer: Layer,
    /// The host, with its port unless that is the default.
    pub name: String,
    /// Hours since 1970.
    pub hour: i64,
    /// How many entries.
    pub entries: u64,
    /// The size of their decoded bodies.
    pub size: u64,
}

/// What shares a dictionary: one origin's records, or its bodies of one kind of text.
#[derive(Debug, Clone, PartialEq, Eq)]
pub(crate) struct Family {
    pub(crate) id: i64,
    pub(crate) layer: Layer,
    /// What its members' URLs start with.
    pub(crate) origin: String,
    pub(crate) is_of_records: bool,
}

impl Family {
    pub(crate) fn of_record(record: &Record) -> Option<Self> {
        Self::new(record, None).filter(|_| matches!(record.layer, Layer::Http | Layer::Page))
    }

    pub(crate) fn of_body(record: &Record) -> Option<Self> {
        let media = (LONGEST_INLINE + 1..=LONG_BODY)
            .contains(&record.body_size)
            .then(|| record.head.media_type().media());
        Self::new(record, Some(media.filter(|media| *media != Media::Binary)?))
    }

    fn new(record: &Record, media: Option<Media>) -> Option<Self> {
        let host = record.url.find("://")? + 3;
        let origin = &record.url[..=host + record.url[host..].find('/')?];
        let id = name_id(&[&(record.layer as u8).to_string(), origin, media.map_or("", Media::name)]);
        Some(Self { id, layer: record.layer, origin: origin.into(), is_of_records: media.is_none() })
    }

    pub(crate) fn has(&self, record: &Record) -> bool {
        let family = if self.is_of_records { Self::of_record(record) } else { Self::of_body(record) };
        family.as_ref() == Some(self)
    }
}

/// When the next dictionary is due, for a family that got one after this many members.
pub(crate) fn next_due(added: i64) -> i64 {
    if added < SECOND_DUE { SECOND_DUE } else { added.saturating_mul(16) }
}

fn name_id(name: &[&str]) -> i64 {
    Digest::of_fields(name).halves().0
}

/// A site has a row for each hour in which entries were confirmed. Its id is this plus the hour.
fn first_site_id(layer: Layer, name: &str) -> i64 {
    name_id(&[layer.name(), name])
}

/// Changes to the totals, gathered so that each row is written once.
#[derive(Default)]
pub(crate) struct Totals {
    /// Entries and their size.
    sites: HashMap<(Layer, String, i64), (i64, i64)>,
    /// The change in members, and how many were added. Only anonymous entries count.
    families: HashMap<i64, (i64, i64)>,
}

impl Totals {
    /// `sign` is 1 for an entry that comes and -1 for one that goes.
    pub(crate) fn count(&mut self, record: &Record, sign: i64) {
        let hour = (record.checked_at.duration_since(UNIX_EPOCH).unwrap_or_default().as_secs() / 3600) as i64;
        let (entries, size) = self.sites.entry((record.layer, record.site().into(), hour)).or_default();
        *entries += sign;
        *size += sign * record.body_size as i64;
        for family in [Family::of_record(record), Family::of_body(record)].into_iter().flatten() {
            if !record.private {
                let (members, added) = self.families.entry(family.id).or_default();
                *members += sign;
                *added += sign.max(0);
            }
        }
    }

    /// Returns the dictionaries of the families that have lost their last member.
    pub(crate) fn save(self, index: &Connection) -> Result<Vec<i64>> {
        for ((layer, name, hour), (entries, size)) in self.sites {
            let id = first_site_id(layer, &name).wrapping_add(hour);
            let add = "INSERT INTO sites VALUES (?, ?, ?, ?, ?)
                       ON CONFLICT DO UPDATE SET entries = entries + excluded.entries, size = size + excluded.size";
            index.run(add, (id, layer as i64, name, entries, size))?;
            if entries <= 0 {
                index.run("DELETE FROM sites WHERE id = ? AND entries <= 0", [id])?;
            }
        }
        let mut unused = Vec::new();
        for (id, (members, added)) in self.families {
            let add = "INSERT INTO families VALUES (?, NULL, ?, ?, ?)
                       ON CONFLICT DO UPDATE SET members = members + excluded.members, added = added + excluded.added";
            index.run(add, (id, members, added, FIRST_DUE))?;
            if members <= 0 {
                let ended = "DELETE FROM families WHERE id = ? AND members <= 0 RETURNING dictionary";
                unused.extend(index.all::<(Option<i64>,)>(ended, [id])?.into_iter().filter_map(|(id,)| id));
            }
        }
        Ok(unused)
    }
}

/// Takes an entry whose record is damaged out of its site's count. Its hour and size are lost with it.
pub(crate) fn forget_unreadable(index: &Connection, layer: i64, url: &str) -> Result<()> {
    let name = url.split_once("://").and_then(|(_, rest)| rest.split('/').next()).unwrap_or_default();
    let lessen = "UPDATE sites SET size = size - size / entries, entries = entries - 1
                  WHERE id = (SELECT id FROM sites WHERE layer = ? AND name = ? ORDER BY entries DESC)";
    index.run(lessen, (layer, name))?;
    index.run("DELETE FROM sites WHERE entries <= 0", []).map(drop)
}

pub(crate) fn sites(index: &Connection) -> Result<Vec<SiteHour>> {
    let rows: Vec<(i64, i64, String, i64, i64)> =
        index.all("SELECT id, layer, name, entries, size FROM sites", [])?;
    let read = |(id, layer, name, entries, size): (i64, i64, String, i64, i64)| {
        let layer = *Layer::ALL.get(layer as usize)?;
        let hour = id.wrapping_sub(first_site_id(layer, &name));
        Some(SiteHour { layer, name, hour, entries: entries as u64, size: size.max(0) as u64 })
    };
    Ok(rows.into_iter().filter_map(read).collect())
}

pub(crate) fn counters(index: &Connection) -> Result<Vec<(String, i64)>> {
    index.all("SELECT name, count FROM counters", [])
}

pub(crate) fn add_to_counter(index: &Connection, name: &str, count: i64) -> Result<()> {
    let add =
        "INSERT INTO counters VALUES (?, ?, ?) ON CONFLICT DO UPDATE SET count = count + excluded.count";
    index.run(add, (name_id(&[name]), name, count)).map(drop)
}
