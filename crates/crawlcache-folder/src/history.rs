//! Earlier versions of entries. Each body is a delta of the one that replaced it.

use crawlcache_core::{ContentDigest, Entry, Record, codec};

use crate::error::{Result, if_sound};
use crate::frame::{Frame, Header, Kind};
use crate::index::Sql;
use crate::packs::Extent;
use crate::transaction::{Need, Transaction, Unlinked};
use crate::view::{Decoded, View};

/// Stamp, place, span and body.
type Row = (i64, i64, i64, Option<i64>);

/// Newest first.
fn rows(view: View<'_>, id: i64) -> Result<Vec<Row>> {
    view.index.all("SELECT stamp, place, span, body FROM history WHERE id = ? ORDER BY stamp DESC", [id])
}

/// An entry's earlier versions, newest first. With `skips_damaged`, only those that can be read.
pub(crate) fn read(view: View<'_>, id: i64, skips_damaged: bool) -> Result<Vec<Entry>> {
    let (mut known, mut versions) = (Decoded::new(), Vec::new());
    for (_, place, span, _) in rows(view, id)? {
        let version = view.frame(id, Extent { place, span }).and_then(|frame| {
            let stored = view.stored(&frame)?;
            let body = stored.inline.map_or_else(|| view.body(stored.record.body_digest, &known), Ok)?;
            known.insert(stored.record.body_digest.halves().0, body.clone());
            Ok(Entry { record: stored.record, body })
        });
        versions.extend(if skips_damaged { if_sound(version)? } else { Some(version?) });
    }
    Ok(versions)
}

/// Makes what `new` has replaced a version, or drops it. Returns its body if it was kept.
pub(crate) fn retire(
    transaction: &mut Transaction<'_>,
    old: Unlinked,
    new: &Record,
    keep: u32,
) -> Result<Option<i64>> {
    let id = new.key.halves().0;
    let has_changed =
        old.read.as_ref().is_none_or(|(stored, _)| stored.record.body_digest != new.body_digest);
    // A redirect in between is no version of the page.
    let version = old.read.filter(|(stored, _)| {
        has_changed && keep > 0 && stored.record.key == new.key && !stored.record.head.is_redirect()
    });
    if let Some((_, frame)) = &version {
        let header = Header { kind: Kind::Version, ..frame.header };
        let Extent { place, span } = transaction.add(&Frame { header, payload: frame.payload.clone() })?;
        old.body.map(|body| transaction.retain(body, Need::Hold)).transpose()?;
        let stamp = version.as_ref().map(|(stored, _)| stored.stamp);
        transaction
            .view
            .index
            .run("INSERT INTO history VALUES (?, ?, ?, ?, ?)", (id, stamp, place, span, old.body))?;
    }
    transaction.discard_record(id, old.extent)?;
    transaction.release(old.body, Need::Use)?;
    if has_changed {
        trim(transaction, id, keep, Some(new))?;
    }
    Ok(version.and(old.body))
}

/// Keeps the newest `keep` versions, and if those read like `current`, the newest that does not. One that
/// has become `current` again at once was never replaced.
pub(crate) fn trim(
    transaction: &mut Transaction<'_>,
    id: i64,
    keep: u32,
    current: Option<&Record>,
) -> Result<()> {
    let view = transaction.view;
    let mut versions = rows(view, id)?;
    let record = |&(_, place, span, _): &Row| {
        if_sound(view.frame(id, Extent { place, span }).and_then(|frame| Ok(view.stored(&frame)?.record)))
    };
    let newest = versions.first().filter(|_| current.is_some()).map(record).transpose()?.flatten();
    let restored =
        usize::from(newest.zip(current).is_some_and(|(old, new)| old.body_digest == new.body_digest));
    let end = versions.len().min(restored + keep as usize);
    if let Some(now) = current.filter(|_| keep > 0 && end < versions.len()).and_then(reading) {
        let differs =
            |(status, content): (u16, ContentDigest)| status != now.0 || content.differs_from(now.1);
        for index in restored..versions.len() {
            if record(&versions[index])?.is_some_and(|earlier| reading(&earlier).is_none_or(differs)) {
                if index >= end {
                    versions.remove(index);
                }
                break;
            }
        }
    }
    versions.drain(restored..end);
    for (stamp, place, span, body) in versions {
        view.index.run("DELETE FROM history WHERE id = ? AND stamp = ?", (id, stamp))?;
        transaction.discard_record(id, Extent { place, span })?;
        transaction.release(body, Need::Hold)?;
    }
    Ok(())
}

/// Equal for versions that a crawl takes for the same; `None` if no crawl has read this one.
fn reading(record: &Record) -> Option<(u16, ContentDigest)> {
    let content =
        ContentDigest::noted(&record.notes).or((record.head.status >= 400).then(ContentDigest::default));
    Some((record.head.status, content?))
}

fn is_unused(view: View<'_>, body: i64) -> Result<bool> {
    Ok(view.index.one::<(i64,)>("SELECT 1 FROM bodies WHERE id = ? AND users = 0", [body])?.is_some())
}

/// The body `old` as a delta of `new`'s, if no entry has it now and that is clearly smaller.
pub(crate) fn delta(view: View<'_>, old: i64, new: &Entry) -> Result<Option<Frame>> {
    if !is_unused(view, old)? {
        return Ok(None);
    }
    let frame = view.body_frame(old)?;
    let (name, size) = (frame.header.name, frame.payload.len());
    let delta = codec::make_delta(&view.content(frame, &Decoded::new())?, &new.body);
    let header = Header::new(Kind::Delta, name, Some(new.record.body_digest.halves().0));
    Ok(delta
        .filter(|delta| delta.len() < size - size / 8)
        .map(|delta| Frame { header, payload: delta.into() }))
}

/// A base that is itself a delta could close a circle, so then the body stays whole.
pub(crate) fn save_delta(transaction: &mut Transaction<'_>, delta: &Frame) -> Result<()> {
    let view = transaction.view;
    let base = delta.header.base.unwrap_or_default();
    let header = view.body_extent(base)?.map(|extent| if_sound(view.packs.header(view.index, base, extent)));
    if header.transpose()?.flatten().is_some_and(|base| base.kind == Kind::Body)
        && is_unused(view, delta.header.id())?
    {
        transaction.save_body(delta)?;
    }
    Ok(())
}
