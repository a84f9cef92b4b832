//! One short write: frames are appended, the index is committed, and then dead records are wiped.

use std::collections::HashMap;
use std::io::{Read, Seek, Write};
use std::sync::Arc;
use std::time::{Duration, Instant, SystemTime, UNIX_EPOCH};

use rusqlite::TransactionBehavior;

use crate::error::{Error, Result, if_sound};
use crate::files::{Files, Lock, PackName};
use crate::frame::{Frame, Header, Kind};
use crate::index::{Index, Sql};
use crate::packs::{Extent, Pack};
use crate::parity::Parity;
use crate::totals::{self, Totals};
use crate::view::{Stored, View};

/// A transaction takes no more work after this long, or after this many bytes to wipe.
const STEP: Duration = Duration::from_millis(20);
const STEP_WIPES: i64 = 16 << 20;
pub(crate) const STAMPS_PER_SECOND: i64 = 10_000;

pub(crate) fn clock_stamp() -> i64 {
    SystemTime::now().duration_since(UNIX_EPOCH).unwrap_or_default().as_micros() as i64
        / (1_000_000 / STAMPS_PER_SECOND)
}

/// What needs a body.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Need {
    /// An entry, as its present body.
    Use,
    /// An earlier version, a family, or a frame that was compressed against it.
    Hold,
}

impl Need {
    fn counts(self) -> (i64, i64) {
        if self == Self::Use { (1, 0) } else { (0, 1) }
    }
}

pub(crate) struct Transaction<'a> {
    pub(crate) view: View<'a>,
    pub(crate) totals: Totals,
    /// Whether bodies that lose their last user are wiped, as records always are.
    pub(crate) wipes_bodies: bool,
    sql: rusqlite::Transaction<'a>,
    lock: &'a Lock,
    is_on_network: bool,
    is_in_memory: bool,
    pack_size: usize,
    /// The newest pack and its length.
    tail: Option<(Arc<Pack>, usize)>,
    has_appended: bool,
    appended: u64,
    stamp: i64,
    /// The change in each pack's live bytes.
    live: HashMap<i64, i64>,
    parities: HashMap<i64, Parity>,
    wipes: Vec<Extent>,
    wipe_bytes: i64,
    began: Instant,
}

/// The newest pack, the length that was committed, and the last stamp.
fn newest(index: &rusqlite::Connection) -> Result<Option<(PackName, usize, i64)>> {
    let row = index.one("SELECT id, salt, size, stamp FROM packs ORDER BY id DESC LIMIT 1", [])?;
    Ok(row.map(|(id, salt, size, stamp): (_, _, i64, _)| (PackName { id, salt }, size as usize, stamp)))
}

/// An error if the packs end elsewhere than the index says. The lock file is not empty while a writer
/// appends, so what a killed one left is told from what the index has lost.
pub(crate) fn check_tail(index: &rusqlite::Connection, files: &Files, lock: &Lock) -> Result<()> {
    let Some((name, size, _)) = newest(index)? else {
        let is_whole = lock.0.metadata()?.len() > 0 || files.packs()?.is_empty();
        return is_whole.ok_or_else(|| Error::Index("it lacks the packs".into()));
    };
    let length = Pack::open(files, name).and_then(|pack| pack.length()).ok();
    let is_whole = length == Some(size) || (length > Some(size) && lock.0.metadata()?.len() > 0);
    is_whole.ok_or_else(|| Error::Index(format!("it does not match {name}")))
}

/// The lock file lists what a writer is about to wipe. If that one was killed after its commit, this does it.
fn finish_wipes(view: View<'_>, lock: &Lock) -> Result<()> {
    let mut list = Vec::new();
    (&lock.0).rewind()?;
    (&lock.0).read_to_end(&mut list)?;
    let numbers: Vec<i64> = list.as_chunks().0.iter().map(|bytes| i64::from_le_bytes(*bytes)).collect();
    for &[place, span] in numbers.as_chunks().0 {
        let Some(pack) = if_sound(view.packs.get(view.index, place >> 32))? else { continue };
        let extent = Extent { place, span };
        if let Some(header) = pack.header(extent)?
            && table_of(view.index, &header, place)?.is_none()
        {
            pack.wipe(extent)?;
        }
    }
    Ok(lock.0.set_len(0)?)
}

/// The table that has a row for the frame at this place, if it is live.
pub(crate) fn table_of(
    index: &rusqlite::Connection,
    header: &Header,
    place: i64,
) -> Result<Option<&'static str>> {
    let table = match header.kind {
        Kind::Record => "entries",
        Kind::Version => "history",
        _ => "bodies",
    };
    let query = format!("SELECT 1 FROM {table} WHERE id = ? AND place = ?");
    Ok(index.one::<(i64,)>(&query, (header.id(), place))?.map(|_| table))
}

impl<'a> Transaction<'a> {
    pub(crate) fn begin(index: &'a Index, view: View<'a>, lock: &'a Lock, pack_size: u64) -> Result<Self> {
        let sql = rusqlite::Transaction::new_unchecked(view.index, TransactionBehavior::Immediate)?;
        let (files, newest) = (&view.packs.files, newest(view.index)?);
        check_tail(view.index, files, lock)?;
        let tail = newest
            .map(|(name, size, _)| Pack::open(files, name).map(|pack| (Arc::new(pack), size)))
            .transpose()?;
        if lock.0.metadata()?.len() > 0 {
            tail.iter().try_for_each(|(pack, size)| pack.file.set_len(*size as u64))?;
            let is_stray = |pack: &PackName| newest.is_none_or(|(name, ..)| pack.id > name.id);
            files
                .packs()?
                .into_iter()
                .filter(is_stray)
                .try_for_each(|pack| files.remove(pack.to_string()))?;
            view.packs.close();
            finish_wipes(view, lock)?;
        }
        Ok(Self {
            view,
            totals: Totals::default(),
            wipes_bodies: false,
            sql,
            lock,
            is_on_network: index.is_on_network,
            is_in_memory: index.connection.path().is_none_or(str::is_empty),
            pack_size: pack_size as usize,
            tail,
            has_appended: false,
            appended: 0,
            stamp: newest.map_or(0, |(.., stamp)| stamp).max(clock_stamp()),
            live: HashMap::new(),
            parities: HashMap::new(),
            wipes: Vec::new(),
            wipe_bytes: 0,
            began: Instant::now(),
        })
    }

    /// Whether other writers should now get their turn.
    pub(crate) fn is_spent(&self) -> bool {
        let is_full =
            self.has_appended && self.tail.as_ref().is_some_and(|(_, size)| *size >= self.pack_size);
        is_full || self.wipe_bytes > STEP_WIPES || self.began.elapsed() > STEP
    }

    /// Later than every stamp before it, whatever the clock has done.
    pub(crate) fn next_stamp(&mut self, at_least: i64) -> i64 {
        self.stamp = at_least.max(self.stamp + 1);
        self.stamp
    }

    /// The pack that takes new frames.
    pub(crate) fn tail(&self) -> Option<&Arc<Pack>> {
        self.tail.as_ref().map(|(pack, _)| pack)
    }

    /// Call it before any `append`: a transaction writes to one pack.
    pub(crate) fn start_pack(&mut self) -> Result<()> {
        self.mark_appending()?;
        let pack = Pack::create(&self.view.packs.files, self.tail().map_or(0, |pack| pack.name.id))?;
        self.view.index.run("INSERT INTO packs VALUES (?, ?, 0, 0, 0)", (pack.name.id, pack.name.salt))?;
        // An attempt that failed may have left another pack open under this number.
        self.view.packs.close();
        self.tail = Some((Arc::new(pack), 0));
        Ok(())
    }

    fn mark_appending(&mut self) -> Result<()> {
        if !std::mem::replace(&mut self.has_appended, true) {
            self.lock.0.set_len(1)?;
        }
        Ok(())
    }

    /// Appends a frame, with no thought for its base.
    pub(crate) fn append(&mut self, frame: &Frame) -> Result<Extent> {
        if !self.has_appended && self.tail.as_ref().is_none_or(|(_, size)| *size >= self.pack_size) {
            self.start_pack()?;
        }
        self.mark_appending()?;
        let (pack, size) = self.tail.as_mut().expect("a pack was started");
        let extent = pack.put(*size, frame, self.parities.entry(pack.name.id).or_default())?;
        *size += extent.span as usize;
        self.appended += extent.span as u64;
        *self.live.entry(extent.pack()).or_default() += extent.span;
        Ok(extent)
    }

    /// Counts a frame's bytes as free.
    pub(crate) fn abandon(&mut self, extent: Extent) {
        *self.live.entry(extent.pack()).or_default() -= extent.span;
    }

    /// Appends a frame, which then holds its base.
    pub(crate) fn add(&mut self, frame: &Frame) -> Result<Extent> {
        frame.header.base.map(|base| self.retain(base, Need::Hold)).transpose()?;
        self.append(frame)
    }

    /// The inverse of `add`. Returns the base, for the caller to release. A damaged frame stays as it is.
    fn discard(&mut self, id: i64, extent: Extent, wipes: bool) -> Result<Option<i64>> {
        self.abandon(extent);
        let (index, packs) = (self.view.index, self.view.packs);
        if !wipes {
            let header = if_sound(packs.header(index, id, extent))?;
            return Ok(header.and_then(|header| header.base));
        }
        let Some(frame) = if_sound(packs.frame(index, id, extent))? else { return Ok(None) };
        let bytes = frame.encode(packs.get(index, extent.pack())?.name.salt);
        self.parities.entry(extent.pack()).or_default().add(extent.offset(), &bytes);
        self.wipes.push(extent);
        self.wipe_bytes += extent.span;
        Ok(frame.header.base)
    }

    pub(crate) fn discard_record(&mut self, id: i64, extent: Extent) -> Result<()> {
        let base = self.discard(id, extent, true)?;
        self.release(base, Need::Hold)
    }

    /// Whether the frame's base is still there; another process may have removed it.
    pub(crate) fn has_base(&self, frame: &Frame) -> Result<bool> {
        frame.header.base.map_or(Ok(true), |base| Ok(self.view.body_extent(base)?.is_some()))
    }

    /// Stores a body or dictionary, in place of any other form of it.
    pub(crate) fn save_body(&mut self, frame: &Frame) -> Result<()> {
        let id = frame.header.id();
        let old = self.view.body_extent(id)?;
        let Extent { place, span } = self.add(frame)?;
        let save = "INSERT INTO bodies VALUES (?, ?, ?, 0, 0)
                    ON CONFLICT DO UPDATE SET place = excluded.place, span = excluded.span";
        self.view.index.run(save, (id, place, span))?;
        let base = old.map(|old| self.discard(id, old, false)).transpose()?;
        self.release(base.flatten(), Need::Hold)
    }

    /// Returns whether the body exists.
    pub(crate) fn retain(&mut self, id: i64, need: Need) -> Result<bool> {
        let (users, holders) = need.counts();
        let count = "UPDATE bodies SET users = users + ?, holders = holders + ? WHERE id = ?";
        Ok(self.view.index.run(count, (users, holders, id))? > 0)
    }

    /// Deletes a body once nothing needs it, and then releases its base in turn.
    pub(crate) fn release(&mut self, mut body: Option<i64>, mut need: Need) -> Result<()> {
        while let Some(id) = body.take() {
            let query = "SELECT place, span, users + holders FROM bodies WHERE id = ?";
            match self.view.index.one::<(_, _, i64)>(query, [id])? {
                Some((place, span, ..=1)) => {
                    self.view.index.run("DELETE FROM bodies WHERE id = ?", [id])?;
                    body = self.discard(id, Extent { place, span }, self.wipes_bodies)?;
                    need = Need::Hold;
                }
                _ => {
                    let (users, holders) = need.counts();
                    let count = "UPDATE bodies SET users = users - ?, holders = holders - ? WHERE id = ?";
                    self.view.index.run(count, (users, holders, id))?;
                }
            }
        }
        Ok(())
    }

    /// Takes an entry out of the index and the totals. Its frame and its use of its body are the caller's.
    pub(crate) fn unlink(&mut self, id: i64) -> Result<Option<Unlinked>> {
        let index = self.view.index;
        let Some((place, span, body)) =
            index.one("SELECT place, span, body FROM entries WHERE id = ?", [id])?
        else {
            return Ok(None);
        };
        index.run("DELETE FROM entries WHERE id = ?", [id])?;
        let extent = Extent { place, span };
        let read =
            if_sound(self.view.frame(id, extent).and_then(|frame| Ok((self.view.stored(&frame)?, frame))))?;
        if let Some((Stored { record, .. }, _)) = &read {
            index.run(
                "DELETE FROM urls WHERE layer = ? AND url = ? AND id = ?",
                (record.layer as i64, &record.url, id),
            )?;
            self.totals.count(record, -1);
        } else {
            for (layer, url) in
                index.all::<(i64, String)>("DELETE FROM urls WHERE id = ? RETURNING layer, url", [id])?
            {
                totals::forget_unreadable(index, layer, &url)?;
            }
        }
        Ok(Some(Unlinked { extent, body, read }))
    }

    pub(crate) fn note_move(&self, table: &str, id: i64, from: Extent, to: Extent) -> Result<()> {
        let update = format!("UPDATE {table} SET place = ?, span = ? WHERE id = ? AND place = ?");
        self.view.index.run(&update, (to.place, to.span, id, from.place)).map(drop)
    }

    /// The bytes of frames that it has dropped, less those that it has added.
    pub(crate) fn freed(&self) -> i64 {
        -self.live.values().sum::<i64>()
    }

    /// Returns how many bytes it has appended.
    pub(crate) fn commit(mut self) -> Result<u64> {
        let index = self.view.index;
        for dictionary in std::mem::take(&mut self.totals).save(index)? {
            self.release(Some(dictionary), Need::Hold)?;
        }
        for (pack, change) in &self.live {
            index.run("UPDATE packs SET live = live + ? WHERE id = ?", (change, pack))?;
        }
        if let Some((pack, size)) = &self.tail {
            // Another machine sees only what has reached the server.
            if self.is_on_network && self.has_appended {
                pack.file.sync_data()?;
            }
            index.run(
                "UPDATE packs SET size = ?, stamp = ? WHERE id = ?",
                (*size as i64, self.stamp, pack.name.id),
            )?;
        }
        self.parities.into_iter().try_for_each(|(pack, changes)| changes.update(index, pack))?;
        if !self.wipes.is_empty() && !self.is_in_memory {
            let list: Vec<_> =
                self.wipes.iter().flat_map(|it| [it.place, it.span]).map(i64::to_le_bytes).collect();
            (&self.lock.0).rewind()?;
            (&self.lock.0).write_all(list.as_flattened())?;
        }
        self.sql.commit()?;
        let is_marked = self.has_appended || !self.wipes.is_empty();
        for extent in self.wipes {
            // The change has been made, even if a file system that copies on write has no room for this.
            let _ = self.view.packs.get(index, extent.pack()).map(|pack| pack.wipe(extent));
        }
        if is_marked {
            self.lock.0.set_len(0)?;
        }
        Ok(self.appended)
    }
}

/// An entry that was taken out of the index.
pub(crate) struct Unlinked {
    pub(crate) extent: Extent,
    pub(crate) body: Option<i64>,
    /// `None` if it is damaged.
    pub(crate) read: Option<(Stored, Frame)>,
}
