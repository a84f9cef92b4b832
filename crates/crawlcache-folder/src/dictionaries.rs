//! Compression with a dictionary for each family, and when to learn one.

use std::collections::{BTreeMap, HashSet};

use bytes::Bytes;
use crawlcache_core::codec::{self, Effort};
use crawlcache_core::{Digest, Layer, Media, Record};

use crate::error::{Result, if_sound};
use crate::frame::{Frame, Header, Kind};
use crate::handles::Writer;
use crate::index::Sql;
use crate::packs::Extent;
use crate::totals::{FIRST_DUE, Family, SECOND_DUE, next_due};
use crate::transaction::{Need, table_of};
use crate::view::{Decoded, Stored, View};

/// How many members a dictionary holds. Four have the template, and hundreds of such sites fit in memory.
const FIRST_SAMPLES: usize = 4;
const LATER_SAMPLES: usize = 128;
const SMALLEST_SAMPLES: usize = 512;
const RECORD_DICTIONARY_SIZE: usize = 60 << 10;
/// In a larger family, a new dictionary serves only its own samples and new members.
const MOST_RECOMPRESSED: i64 = 2000;
const RECOMPRESSED_AT_ONCE: usize = 64;

/// The family's dictionary, unless it has none that can be read.
fn dictionary_of(view: View<'_>, family: &Family) -> Result<Option<i64>> {
    let row =
        view.index.one::<(Option<i64>,)>("SELECT dictionary FROM families WHERE id = ?", [family.id])?;
    let sound = row.and_then(|(id,)| id).map(|id| if_sound(view.settled(|| view.dictionary(id).map(|_| id))));
    Ok(sound.transpose()?.flatten())
}

/// The id of the dictionary that was used, and the zstd frame; `None` if the family has no dictionary.
fn compress(
    view: View<'_>,
    family: Option<Family>,
    content: &[u8],
    effort: Effort,
) -> Result<Option<(i64, Vec<u8>)>> {
    let Some(family) = family else { return Ok(None) };
    let Some(id) = dictionary_of(view, &family)? else { return Ok(None) };
    Ok(if_sound(view.dictionary(id))?.map(|dictionary| {
        match view.prepared.encoder(family.id, id, dictionary.text(), effort) {
            Some(encoder) => (id, encoder.compress(content)),
            None => (id, codec::compress_once(content, &dictionary)),
        }
    }))
}

pub(crate) fn record_frame(view: View<'_>, record: &Record, content: &[u8], effort: Effort) -> Result<Frame> {
    Ok(match compress(view, Family::of_record(record), content, effort)? {
        Some((id, frame)) => {
            Frame { header: Header::new(Kind::Record, record.key, Some(id)), payload: frame.into() }
        }
        None => plain_record_frame(Kind::Record, record, content),
    })
}

pub(crate) fn plain_record_frame(kind: Kind, record: &Record, content: &[u8]) -> Frame {
    Frame { header: Header::new(kind, record.key, None), payload: Record::compress(content).into() }
}

pub(crate) fn body_frame(view: View<'_>, record: &Record, body: &Bytes, effort: Effort) -> Result<Frame> {
    Ok(match compress(view, Family::of_body(record), body, effort)? {
        Some((id, frame)) => {
            Frame { header: Header::new(Kind::Body, record.body_digest, Some(id)), payload: frame.into() }
        }
        None => plain_body_frame(record, body, effort),
    })
}

/// What hardly shrinks, such as an image, is kept as it is, so that a hit need not decode it.
pub(crate) fn plain_body_frame(record: &Record, body: &Bytes, effort: Effort) -> Frame {
    let frame = effort.compress(body, record.head.media_type().media());
    let is_raw = frame.len() >= body.len() - if effort == Effort::Balanced { body.len() / 16 } else { 0 };
    let header = Header { is_raw, ..Header::new(Kind::Body, record.body_digest, None) };
    Frame { header, payload: if is_raw { body.clone() } else { frame.into() } }
}

/// A frame to put in place of the one at `old`.
struct Replacement {
    old: Extent,
    frame: Frame,
}

impl Writer<'_> {
    /// Gives the family its first or next dictionary, if one is due.
    pub(crate) fn tend(&self, family: &Family) -> Result<()> {
        let query = "SELECT dictionary IS NOT NULL, members, added, due FROM families WHERE id = ?";
        let Some((had_one, members, added, due)) =
            self.view().index.one::<(bool, i64, i64, i64)>(query, [family.id])?
        else {
            return Ok(());
        };
        if members >= FIRST_DUE
            && (added >= due || (had_one && dictionary_of(self.view(), family)?.is_none()))
        {
            let samples = if members < SECOND_DUE { FIRST_SAMPLES } else { LATER_SAMPLES };
            self.learn(family, samples, Effort::Balanced, members <= MOST_RECOMPRESSED)?;
        }
        Ok(())
    }

    /// Compresses these entries as hard as can be. With `most_relearned`, a family of up to that many members,
    /// at least half of them among these, first gets a new dictionary.
    pub(crate) fn refine(&self, ids: &[i64], most_relearned: i64) -> Result<()> {
        let mut groups: BTreeMap<Option<i64>, (Option<Family>, bool, Vec<i64>)> = BTreeMap::new();
        for &id in ids {
            let Some(Some(Stored { record, .. })) = if_sound(self.view().current(id))? else { continue };
            for (family, is_record) in [(Family::of_body(&record), false), (Family::of_record(&record), true)]
            {
                if family.is_some() || !is_record {
                    groups
                        .entry(family.as_ref().map(|it| it.id))
                        .or_insert((family, is_record, Vec::new()))
                        .2
                        .push(id);
                }
            }
        }
        for (id, (family, are_records, ids)) in groups {
            let (members,) =
                self.view().index.one("SELECT members FROM families WHERE id = ?", [id])?.unwrap_or((0,));
            let is_due = (FIRST_DUE..=most_relearned.min(2 * ids.len() as i64)).contains(&members);
            match family.filter(|_| is_due) {
                Some(family) if self.learn(&family, SMALLEST_SAMPLES, Effort::Smallest, true)? => {}
                _ => self.recompress(&ids, are_records, Effort::Smallest)?,
            }
        }
        Ok(())
    }

    /// Every entry's id.
    pub(crate) fn all_ids(&self) -> Result<Vec<i64>> {
        let mut ids = Vec::new();
        for layer in Layer::ALL {
            ids.extend(self.ids_under(*layer, "")?);
        }
        Ok(ids)
    }

    /// In the order of the ids, which are hashes; so the first few are a fair sample.
    fn ids_under(&self, layer: Layer, prefix: &str) -> Result<Vec<i64>> {
        let query = "SELECT id FROM urls WHERE layer = ? AND url >= ? AND url < ?";
        let rows = self.view().index.all(query, (layer as i64, prefix, format!("{prefix}{}", char::MAX)))?;
        let mut ids: Vec<i64> = rows.into_iter().map(|(id,)| id).collect();
        ids.sort_unstable();
        Ok(ids)
    }

    /// Makes a dictionary of up to `count` anonymous members, end to end. Returns whether there were enough.
    fn learn(&self, family: &Family, count: usize, effort: Effort, recompresses_all: bool) -> Result<bool> {
        let view = self.view();
        let size = if family.is_of_records { RECORD_DICTIONARY_SIZE } else { effort.dictionary_size() };
        // No page can then pose as the header of a structured dictionary.
        let mut text = vec![b'\n'];
        let (mut members, mut sampled) = (Vec::new(), HashSet::new());
        for id in self.ids_under(family.layer, &family.origin)? {
            let is_full = sampled.len() >= count || text.len() >= size;
            if is_full && !recompresses_all {
                break;
            }
            let Some(Some(stored)) = if_sound(view.current(id))? else { continue };
            let record = &stored.record;
            if !family.has(record) {
                continue;
            }
            members.push(id);
            let name = if family.is_of_records { record.key } else { record.body_digest };
            if !is_full && !record.private && sampled.insert(name) {
                let sample = match family.is_of_records {
                    true => Stored::content(record, stored.stamp, stored.inline.as_deref()).into(),
                    false => if_sound(view.body(name, &Decoded::new()))?.unwrap_or_default(),
                };
                text.extend_from_slice(&sample[..sample.len().min(size - text.len())]);
            }
        }
        let is_enough = sampled.len() >= FIRST_SAMPLES || text.len() >= size;
        let header =
            Header::new(Kind::Dictionary, Digest::of_fields([&family.id.to_le_bytes()[..], &text]), None);
        let frame = is_enough.then(|| Frame { header, payload: effort.compress(&text, Media::Html).into() });
        self.step(|transaction| {
            let query = "SELECT dictionary, added FROM families WHERE id = ?";
            let Some((old, added)) = view.index.one(query, [family.id])? else { return Ok(()) };
            if let Some(frame) = &frame {
                transaction.save_body(frame)?;
                transaction.retain(header.id(), Need::Hold)?;
            }
            let update = "UPDATE families SET dictionary = ?, due = ? WHERE id = ?";
            view.index.run(update, (is_enough.then(|| header.id()), next_due(added), family.id))?;
            transaction.release(old, Need::Hold)
        })?;
        if is_enough {
            self.recompress(&members, family.is_of_records, effort)?;
        }
        Ok(is_enough)
    }

    /// Compresses outside the transactions, so that other writers are not kept waiting.
    fn recompress(&self, ids: &[i64], are_records: bool, effort: Effort) -> Result<()> {
        let (mut ready, mut bytes, mut seen) = (Vec::new(), 0, HashSet::new());
        for (number, &id) in ids.iter().enumerate() {
            if let Some(Some(replacement)) = if_sound(self.replacement(id, are_records, effort, &mut seen))? {
                bytes += replacement.frame.payload.len();
                ready.push(replacement);
            }
            if ready.len() < RECOMPRESSED_AT_ONCE && bytes < 4 << 20 && number + 1 < ids.len() {
                continue;
            }
            bytes = 0;
            self.in_steps(ready.drain(..), |transaction, Replacement { old, frame }| {
                match table_of(transaction.view.index, &frame.header, old.place)? {
                    Some(table) if transaction.has_base(&frame)? && are_records => {
                        let new = transaction.add(&frame)?;
                        transaction.note_move(table, frame.header.id(), old, new)?;
                        transaction.discard_record(frame.header.id(), old)
                    }
                    Some(_) if transaction.has_base(&frame)? => transaction.save_body(&frame),
                    _ => Ok(()),
                }
            })?;
        }
        Ok(())
    }

    /// An entry's record or body compressed anew, if that frees a dictionary or some bytes.
    fn replacement(
        &self,
        id: i64,
        is_record: bool,
        effort: Effort,
        seen: &mut HashSet<i64>,
    ) -> Result<Option<Replacement>> {
        let view = self.view();
        let Some(mut old) = view.record_extent(id)? else { return Ok(None) };
        let mut was = view.frame(id, old)?;
        let stored = view.stored(&was)?;
        let frame = if is_record {
            record_frame(view, &stored.record, &view.record_content(&was)?, effort)?
        } else {
            let Some(body) = stored.body_id().filter(|body| seen.insert(*body)) else { return Ok(None) };
            old = view.body_extent(body)?.unwrap_or_default();
            was = view.frame(body, old)?;
            body_frame(view, &stored.record, &view.content(was.clone(), &Decoded::new())?, effort)?
        };
        let is_better = frame.header.base != was.header.base || frame.payload.len() < was.payload.len();
        Ok((is_better && frame.header.name == was.header.name).then_some(Replacement { old, frame }))
    }
}
