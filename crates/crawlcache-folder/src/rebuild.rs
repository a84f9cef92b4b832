//! Making an index from the packs alone.

use std::collections::HashMap;

use rusqlite::Connection;

use crate::error::{Result, if_sound};
use crate::files::Files;
use crate::frame::{Header, Kind};
use crate::index::{Index, Sql};
use crate::packs::{Extent, Pack, Packs};
use crate::prepared::Prepared;
use crate::totals::{self, Family, Totals, next_due};
use crate::view::View;

pub(crate) struct Rebuilt {
    /// In memory.
    pub(crate) index: Index,
    /// Entries and versions that are known to be gone.
    pub(crate) lost: u64,
}

#[derive(Default)]
struct Body {
    extent: Extent,
    header: Option<Header>,
    users: i64,
    holders: i64,
}

/// Every body and dictionary that the packs have, and what needs it.
#[derive(Default)]
struct Bodies(HashMap<i64, Body>);

impl Bodies {
    /// The first need of a body is a need of its base too. One that is missing gets a row, to be counted in.
    fn need(&mut self, mut body: Option<i64>, mut is_use: bool) {
        while let Some(found) = body.map(|id| self.0.entry(id).or_default()) {
            body = found.header.and_then(|header| header.base).filter(|_| found.users + found.holders == 0);
            *(if is_use { &mut found.users } else { &mut found.holders }) += 1;
            is_use = false;
        }
    }

    fn is_whole(&self, mut body: Option<i64>) -> bool {
        for _ in 0..=self.0.len() {
            match body.map(|id| self.0.get(&id).and_then(|found| found.header)) {
                Some(Some(header)) => body = header.base,
                other => return other.is_none(),
            }
        }
        false
    }

    fn dictionary_of(&self, body: Option<i64>) -> Option<i64> {
        self.0.get(&body?)?.header.filter(|header| header.kind == Kind::Body)?.base
    }
}

/// Reads every pack. With `may_write`, the caller holds the write lock; damage is then
/// copied aside, and records that a killed writer failed to wipe are wiped.
pub(crate) fn rebuild(files: &Files, prepared: &Prepared, may_write: bool) -> Result<Rebuilt> {
    let (index, packs) = (Index::in_memory()?, Packs::new(files.clone()));
    let view = View { index: &index.connection, packs: &packs, prepared };
    let sql = view.index.unchecked_transaction()?;
    let (mut bodies, mut records) = read_packs(view, may_write)?;

    // Entries come before versions, and of two frames for one of them the later comes first.
    records.sort_by_key(|(header, extent)| (header.kind == Kind::Version, std::cmp::Reverse(*extent)));
    let (mut totals, mut dictionaries, mut lost, mut last_stamp) = (Totals::default(), HashMap::new(), 0, 0);
    let mut newest = HashMap::new();
    let read = |header: &Header, extent| {
        if_sound(view.frame(header.id(), extent).and_then(|frame| view.stored(&frame)))
    };
    for (header, extent) in records.iter().filter(|(header, _)| header.kind == Kind::Record) {
        if let Some(stored) = read(header, *extent)? {
            let best = newest.entry(header.id()).or_insert((stored.stamp, *extent));
            *best = (stored.stamp, *extent).max(*best);
        }
    }
    for (header, extent) in records {
        let (id, Extent { place, span }) = (header.id(), extent);
        let Some(stored) = read(&header, extent)? else {
            lost += u64::from(header.kind == Kind::Version);
            continue;
        };
        let (record, body) = (&stored.record, stored.body_id());
        let is_kept = match newest.get(&id) {
            Some((_, best)) if header.kind == Kind::Record => *best == extent,
            Some((stamp, _)) if bodies.is_whole(body) => {
                let insert = "INSERT OR IGNORE INTO history VALUES (?, ?, ?, ?, ?)";
                stored.stamp < *stamp && view.index.run(insert, (id, stored.stamp, place, span, body))? > 0
            }
            _ => {
                lost += 1;
                false
            }
        };
        if !is_kept {
            may_write
                .then(|| Ok::<_, crate::Error>(packs.get(view.index, extent.pack())?.wipe(extent)?))
                .transpose()?;
            continue;
        }
        bodies.need(header.base, false);
        bodies.need(body, header.kind == Kind::Record);
        last_stamp = last_stamp.max(stored.stamp);
        if header.kind == Kind::Record {
            view.index
                .run("INSERT INTO entries VALUES (?, ?, ?, ?, ?)", (id, place, span, body, stored.stamp))?;
            view.index.run("INSERT INTO urls VALUES (?, ?, ?)", (record.layer as i64, &record.url, id))?;
            totals.count(record, 1);
            let used = [
                Family::of_record(record).zip(header.base),
                Family::of_body(record).zip(bodies.dictionary_of(body)),
            ];
            for (family, dictionary) in used.into_iter().flatten() {
                dictionaries.entry(family.id).or_insert(dictionary);
            }
        }
    }
    totals.save(view.index)?;
    for (family, dictionary) in dictionaries {
        if let Some((added,)) = view.index.one("SELECT added FROM families WHERE id = ?", [family])? {
            let update = "UPDATE families SET dictionary = ?, due = ? WHERE id = ?";
            view.index.run(update, (dictionary, next_due(added), family))?;
            bodies.need(Some(dictionary), false);
        }
    }
    view.index.run("DELETE FROM bodies", [])?;
    for (id, Body { extent, users, holders, .. }) in
        bodies.0.into_iter().filter(|(_, it)| it.users + it.holders > 0)
    {
        view.index.run(
            "INSERT INTO bodies VALUES (?, ?, ?, ?, ?)",
            (id, extent.place, extent.span, users, holders),
        )?;
    }
    view.index.run("UPDATE packs SET stamp = ?", [last_stamp])?;
    let count_live =
        "UPDATE packs SET live = bytes FROM (SELECT place >> 32 AS pack, sum(span) AS bytes FROM (
            SELECT place, span FROM entries UNION ALL SELECT place, span FROM history
            UNION ALL SELECT place, span FROM bodies
        ) GROUP BY pack) WHERE pack = id";
    view.index.run(count_live, [])?;
    for (id,) in view.index.all("SELECT id FROM packs WHERE ?", [may_write])? {
        // With no parity yet, the difference is all of it.
        packs.get(view.index, id)?.difference(view.index)?.save(view.index, id)?;
    }
    sql.commit()?;
    view.index.execute_batch("VACUUM")?;
    Ok(Rebuilt { index, lost })
}

/// Lists the packs and their dictionaries in the index, so that records can be read.
fn read_packs(view: View<'_>, may_write: bool) -> Result<(Bodies, Vec<(Header, Extent)>)> {
    let (files, mut bodies, mut records) = (&view.packs.files, Bodies::default(), Vec::new());
    for name in files.packs()? {
        let pack = match Pack::open(files, name) {
            Err(error) if error.kind() == std::io::ErrorKind::NotFound && !may_write => continue,
            opened => opened?,
        };
        let (bytes, contents) = pack.contents()?;
        view.index
            .run("INSERT INTO packs VALUES (?, ?, ?, 0, 0)", (name.id, name.salt, bytes.len() as i64))?;
        if may_write {
            contents
                .damaged
                .into_iter()
                .for_each(|stretch| pack.keep_damaged(files, stretch.start, &bytes[stretch]));
        }
        for (span, frame) in contents.frames {
            let (header, extent) = (frame.header, Extent::new(name.id, span));
            if matches!(header.kind, Kind::Record | Kind::Version) {
                records.push((header, extent));
                continue;
            }
            bodies.0.insert(header.id(), Body { extent, header: Some(header), ..Body::default() });
            if header.kind == Kind::Dictionary {
                let insert = "INSERT OR REPLACE INTO bodies VALUES (?, ?, ?, 0, 0)";
                view.index.run(insert, (header.id(), extent.place, extent.span))?;
            }
        }
    }
    Ok((bodies, records))
}

impl Rebuilt {
    /// Takes what the packs lack from the old index, as far as that can be read: the counters and the order of
    /// use. An entry that only the old one has is lost.
    pub(crate) fn inherit(&mut self, old: &Index) -> Result<()> {
        let index = &self.index.connection;
        let sql = index.unchecked_transaction()?;
        for (name, count) in totals::counters(&old.connection).unwrap_or_default() {
            totals::add_to_counter(index, &name, count)?;
        }
        if !old.is_format_1 && old.check(false).is_ok() {
            for (id, used) in uses(&old.connection) {
                self.lost +=
                    u64::from(index.run("UPDATE entries SET used = ? WHERE id = ?", (used, id))? == 0);
            }
        }
        index.run("UPDATE packs SET stamp = max(stamp, (SELECT coalesce(max(used), 0) FROM entries))", [])?;
        Ok(sql.commit()?)
    }
}

fn uses(index: &Connection) -> Vec<(i64, i64)> {
    index.all("SELECT id, used FROM entries", []).unwrap_or_default()
}
