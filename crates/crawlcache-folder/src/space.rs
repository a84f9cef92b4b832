//! Giving space back: emptying packs, and keeping under the size cap.

use std::sync::Arc;
use std::time::Duration;

use crate::batch::delete;
use crate::error::{Error, Result, if_sound};
use crate::files::{COMPACTION_LOCK, PackName};
use crate::frame::Frame;
use crate::handles::Writer;
use crate::index::Sql;
use crate::packs::{Extent, Pack};
use crate::parity::Parity;
use crate::transaction::table_of;

/// The journal's index, the leases and the two tags.
const SIDE_FILES: u64 = 56 << 10;

/// How much of a pack is in use.
#[derive(Clone, Copy)]
pub(crate) struct Usage {
    name: PackName,
    pub(crate) size: i64,
    pub(crate) dead: i64,
}

impl Writer<'_> {
    /// The emptiest first.
    fn usage(&self) -> Result<Vec<Usage>> {
        let query =
            "SELECT id, salt, size, size - live FROM packs WHERE live < size ORDER BY 1.0 * live / size, id";
        let rows = self.view().index.all(query, [])?;
        Ok(rows
            .into_iter()
            .map(|(id, salt, size, dead)| Usage { name: PackName { id, salt }, size, dead })
            .collect())
    }

    /// Empties the packs for which it `pays`. If another process is at it for longer than `patience`, it
    /// leaves the job to that one.
    pub(crate) fn compact(&self, patience: Duration, mut pays: impl FnMut(Usage) -> bool) -> Result<()> {
        if self.usage()?.is_empty() {
            return Ok(());
        }
        let _alone = match self.files().lock(COMPACTION_LOCK, patience) {
            Err(Error::Locked) => return Ok(()),
            other => other?,
        };
        let mut chosen: Vec<Usage> = self.usage()?.into_iter().filter(|usage| pays(*usage)).collect();
        // The newest pack takes the others' frames, which would then be moved twice.
        let newest = self.view().index.number("SELECT max(id) FROM packs")?;
        chosen.sort_by_key(|usage| usage.name.id != newest);
        chosen.into_iter().try_for_each(|usage| self.empty(usage.name))
    }

    /// Moves a pack's live frames to the newest, and deletes it.
    fn empty(&self, name: PackName) -> Result<()> {
        let files = self.files();
        self.step(|transaction| match transaction.tail().is_some_and(|tail| tail.name == name) {
            true => transaction.start_pack(),
            false => Ok(()),
        })?;
        let pack = Pack { name, file: files.open(name.to_string())? };
        let (bytes, contents) = pack.contents()?;
        let mut filled = Vec::new();
        let frames = contents.frames.into_iter().map(|(span, frame)| (Extent::new(name.id, span), frame));
        self.move_to_tail(frames, &mut filled)?;
        let live = self.view().index.one::<(i64,)>("SELECT live FROM packs WHERE id = ?", [name.id])?;
        if live.is_some_and(|(live,)| live != 0) {
            contents
                .damaged
                .into_iter()
                .for_each(|stretch| pack.keep_damaged(files, stretch.start, &bytes[stretch]));
            self.move_to_tail(self.mended_frames(name.id)?, &mut filled)?;
        }
        // A power cut must not take old entries along with the new.
        if !filled.is_empty() {
            filled.iter().try_for_each(|pack| pack.file.sync_data())?;
            files.sync_names();
        }
        self.step(|transaction| {
            files.remove(name.to_string())?;
            transaction.view.index.run("DELETE FROM parities WHERE id = ?", [name.id])?;
            transaction.view.index.run("DELETE FROM packs WHERE id = ?", [name.id])
        })?;
        self.handles.packs.close();
        // Other processes may have it open, which would keep its blocks.
        Ok(pack.file.set_len(0)?)
    }

    /// Moves those of the frames that are live, and notes the packs that they go to.
    fn move_to_tail(
        &self,
        frames: impl IntoIterator<Item = (Extent, Frame)>,
        filled: &mut Vec<Arc<Pack>>,
    ) -> Result<()> {
        self.in_steps(frames, |transaction, (from, frame)| {
            if let Some(table) = table_of(transaction.view.index, &frame.header, from.place)? {
                let to = transaction.append(&frame)?;
                transaction.note_move(table, frame.header.id(), from, to)?;
                transaction.abandon(from);
                let is_new = |tail: &&Arc<Pack>| filled.last().is_none_or(|last| last.name != tail.name);
                filled.extend(transaction.tail().filter(is_new).cloned());
            }
            Ok(())
        })
    }

    /// What the index still has in a pack whose sound frames have been moved, as far as parity restores it.
    fn mended_frames(&self, pack: i64) -> Result<Vec<(Extent, Frame)>> {
        let query =
            "SELECT * FROM (SELECT id, place, span FROM entries UNION ALL SELECT id, place, span FROM history
                     UNION ALL SELECT id, place, span FROM bodies) WHERE place >> 32 = ?";
        let mut frames = Vec::new();
        for (id, place, span) in self.view().index.all(query, [pack])? {
            let extent = Extent { place, span };
            frames.extend(if_sound(self.view().frame(id, extent))?.map(|frame| (extent, frame)));
        }
        Ok(frames)
    }

    /// Frees a pack's dead space with no room to spare, by moving its frames towards its start. The index in
    /// the folder is wrong from then on, and the caller must hold the write lock until it is replaced.
    pub(crate) fn squeeze_all(&self) -> Result<()> {
        for Usage { name, .. } in self.usage()? {
            let pack = Pack::open(self.files(), name)?;
            let frames = pack.contents()?.1.frames;
            let (mut end, mut parity) = (0, Parity::default());
            self.step(|transaction| {
                for (span, frame) in frames {
                    let from = Extent::new(name.id, span.clone());
                    if let Some(table) = table_of(transaction.view.index, &frame.header, from.place)? {
                        let to = pack.put(end, &frame, &mut parity)?;
                        transaction.note_move(table, frame.header.id(), from, to)?;
                        end += to.span as usize;
                    }
                }
                Ok(())
            })?;
            pack.file.set_len(end as u64)?;
            parity.save(self.view().index, name.id)?;
            self.view()
                .index
                .run("UPDATE packs SET size = ?1, live = ?1 WHERE id = ?2", (end as i64, name.id))?;
        }
        Ok(())
    }

    /// The folder's size, and what it would be without dead space.
    fn sizes(&self) -> Result<(i64, i64)> {
        let index = self.view().index;
        let own = index.number("PRAGMA page_count")? * index.number("PRAGMA page_size")?;
        let query = "SELECT coalesce(sum(size), 0), coalesce(sum(live), 0) FROM packs";
        let (size, live): (i64, i64) = index.one(query, [])?.unwrap_or_default();
        Ok((own + size, own + live))
    }

    /// If the folder is over its cap, removes the least recently used entries, and counts them in `evicted`.
    /// It goes a tenth further, since finding them reads the whole table. Returns the bytes left to free.
    pub(crate) fn evict(&self, evicted: &mut u64) -> Result<i64> {
        let Some(cap) = self.options.max_size else { return Ok(0) };
        let limit = cap.saturating_sub(SIDE_FILES).min(i64::MAX as u64) as i64;
        if self.sizes()?.0 <= limit {
            return Ok(0);
        }
        let (index, target) = (self.view().index, limit - limit / 10);
        while self.sizes()?.1 > target {
            let oldest =
                "SELECT id, used FROM entries ORDER BY used LIMIT (SELECT count(*) / 4 + 16 FROM entries)";
            let mut oldest = index.all::<(i64, i64)>(oldest, [])?.into_iter();
            if oldest.len() == 0 {
                break;
            }
            while oldest.len() > 0 && self.sizes()?.1 > target {
                *evicted += self.step(|transaction| {
                    let (excess, mut count) = (self.sizes()?.1 - target, 0);
                    while transaction.freed() < excess
                        && (count == 0 || !transaction.is_spent())
                        && let Some((id, used)) = oldest.next()
                    {
                        if index
                            .one::<(i64,)>("SELECT 1 FROM entries WHERE id = ? AND used = ?", (id, used))?
                            .is_some()
                        {
                            delete(transaction, id)?;
                            count += 1;
                        }
                    }
                    Ok(count)
                })?;
                self.pause();
            }
        }
        Ok(self.sizes()?.0 - (limit - limit / 20))
    }

    /// [`Self::evict`], and then frees enough.
    pub(crate) fn enforce_cap(&self, patience: Duration, evicted: &mut u64) -> Result<()> {
        let mut excess = self.evict(evicted)?;
        if excess <= 0 {
            return Ok(());
        }
        self.compact(patience, |usage| {
            excess -= usage.dead;
            excess + usage.dead > 0
        })
    }
}
