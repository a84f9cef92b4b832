//! Writing a batch of changes.

use std::collections::{BTreeMap, HashMap};

use crawlcache_core::codec::Effort;
use crawlcache_core::{Digest, Entry, Key};

use crate::dictionaries::{body_frame, plain_body_frame, plain_record_frame, record_frame};
use crate::error::{Result, if_sound};
use crate::frame::{Frame, Kind, LONGEST_PAYLOAD};
use crate::handles::Writer;
use crate::history;
use crate::index::Sql;
use crate::packs::Extent;
use crate::totals::Family;
use crate::transaction::{Need, Transaction, clock_stamp};
use crate::view::{Decoded, LONGEST_INLINE, Stored};

/// One write.
#[derive(Clone, Copy)]
pub enum Change<'a> {
    /// Adds or replaces an entry.
    Put(&'a Entry),
    /// Removes an entry and its history. The first half of its key is enough.
    Delete(Key),
}

/// A change whose slow part is done.
enum Ready<'a> {
    Put { entry: &'a Entry, record: Frame, stamp: i64 },
    Delete(i64),
}

fn inline(entry: &Entry) -> Option<&[u8]> {
    (entry.body.len() as u64 <= LONGEST_INLINE).then_some(&entry.body)
}

pub(crate) fn delete(transaction: &mut Transaction<'_>, id: i64) -> Result<()> {
    if let Some(old) = transaction.unlink(id)? {
        transaction.discard_record(id, old.extent)?;
        transaction.release(old.body, Need::Use)?;
    }
    history::trim(transaction, id, 0, None)
}

impl Writer<'_> {
    /// Commits the changes, and then makes them smaller.
    pub(crate) fn apply(&self, changes: &[Change<'_>]) -> Result<()> {
        let mut bodies = HashMap::new();
        let mut stamp =
            clock_stamp().max(self.view().index.number("SELECT stamp FROM packs ORDER BY id DESC")?);
        let mut ready = Vec::with_capacity(changes.len());
        for change in changes {
            stamp += 1;
            ready.push(self.prepare(*change, stamp, &mut bodies)?);
        }
        let mut replaced = Vec::new();
        self.in_steps(ready, |transaction, change| match change {
            Ready::Put { entry, record, stamp } => {
                let body = bodies.remove(&entry.record.body_digest).flatten();
                replaced.extend(self.put(transaction, entry, record, stamp, body)?.map(|old| (old, entry)));
                Ok(())
            }
            Ready::Delete(id) => {
                transaction.wipes_bodies = true;
                delete(transaction, id)
            }
        })?;
        // The entries are stored, whatever comes of this. Damage that it meets is found again by a read.
        let _ = self.shrink_new(changes, replaced);
        Ok(())
    }

    /// Compresses before the index is locked. `bodies` gets `None` for a body that is stored already.
    fn prepare<'a>(
        &self,
        change: Change<'a>,
        stamp: i64,
        bodies: &mut HashMap<Digest, Option<Frame>>,
    ) -> Result<Ready<'a>> {
        let entry = match change {
            Change::Put(entry) => entry,
            Change::Delete(key) => return Ok(Ready::Delete(key.halves().0)),
        };
        let (view, record) = (self.view(), &entry.record);
        if inline(entry).is_none() && !bodies.contains_key(&record.body_digest) {
            let is_stored = if_sound(self.is_intact(record.body_digest))? == Some(true);
            let frame =
                (!is_stored).then(|| body_frame(view, record, &entry.body, Effort::Balanced)).transpose()?;
            // A body that would push out everything else is not worth keeping.
            let limit = self.options.max_size.map_or(u64::MAX, |cap| cap / 2).min(LONGEST_PAYLOAD as u64);
            if frame.as_ref().is_some_and(|frame| frame.payload.len() as u64 > limit) {
                return Ok(Ready::Delete(record.key.halves().0));
            }
            bodies.insert(record.body_digest, frame);
        }
        let content = Stored::content(record, stamp, inline(entry));
        Ok(Ready::Put { entry, record: record_frame(view, record, &content, Effort::Balanced)?, stamp })
    }

    /// Whether the body is stored, and not as a delta.
    fn is_intact(&self, digest: Digest) -> Result<bool> {
        let view = self.view();
        let frame = view.body_frame(digest.halves().0)?;
        let is_whole = frame.header.name == digest && frame.header.kind == Kind::Body;
        Ok(is_whole && view.content(frame, &Decoded::new()).map(|_| true)?)
    }

    /// Returns the body that it has moved into the history, if any.
    fn put(
        &self,
        transaction: &mut Transaction<'_>,
        entry: &Entry,
        mut frame: Frame,
        stamp: i64,
        body: Option<Frame>,
    ) -> Result<Option<i64>> {
        let (record, index) = (&entry.record, transaction.view.index);
        let (id, body_id) =
            (record.key.halves().0, inline(entry).is_none().then(|| record.body_digest.halves().0));
        if let Some(body_id) = body_id
            && (body.is_some() || !transaction.retain(body_id, Need::Use)?)
        {
            match body {
                Some(body) if transaction.has_base(&body)? => transaction.save_body(&body)?,
                _ => transaction.save_body(&plain_body_frame(record, &entry.body, Effort::Balanced))?,
            }
            transaction.retain(body_id, Need::Use)?;
        }
        let old = transaction.unlink(id)?;
        let old_stamp = old.as_ref().and_then(|old| Some(old.read.as_ref()?.0.stamp)).unwrap_or(0);
        // Another process may have written this entry since the stamp was chosen.
        let final_stamp = stamp.max(old_stamp + 1);
        if final_stamp != stamp || !transaction.has_base(&frame)? {
            frame = plain_record_frame(
                Kind::Record,
                record,
                &Stored::content(record, final_stamp, inline(entry)),
            );
        }
        let Extent { place, span } = transaction.add(&frame)?;
        let used = transaction.next_stamp(final_stamp);
        index.run("INSERT INTO entries VALUES (?, ?, ?, ?, ?)", (id, place, span, body_id, used))?;
        index.run("INSERT OR IGNORE INTO urls VALUES (?, ?, ?)", (record.layer as i64, &record.url, id))?;
        transaction.totals.count(record, 1);
        Ok(old
            .map(|old| history::retire(transaction, old, record, self.options.history))
            .transpose()?
            .flatten())
    }

    /// Turns replaced bodies into deltas, and learns the dictionaries that are due.
    fn shrink_new(&self, changes: &[Change<'_>], replaced: Vec<(i64, &Entry)>) -> Result<()> {
        let mut deltas = Vec::new();
        for (old, new) in replaced {
            deltas.extend(if_sound(history::delta(self.view(), old, new))?.flatten());
        }
        self.in_steps(&deltas, history::save_delta)?;
        let mut families = BTreeMap::new();
        for change in changes {
            if let Change::Put(Entry { record, .. }) = change {
                let own = [Family::of_body(record), Family::of_record(record)];
                families.extend(own.into_iter().flatten().map(|family| (family.id, family)));
            }
        }
        families.values().try_for_each(|family| self.tend(family))
    }
}
