//! One folder, as a process uses it: reading round damage, repairing, and upkeep.

use std::collections::HashMap;
use std::io::ErrorKind;
use std::mem::take;
use std::path::Path;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use crawlcache_core::codec::Effort;
use crawlcache_core::{Entry, Key, Layer};

use crate::batch::{Change, delete};
use crate::error::{Error, Result, if_sound};
use crate::files::{
    DAMAGED, Files, INDEX, INDEX_SIDE_FILES, Identity, JOURNAL, LOCK_PATIENCE, Lock, MIGRATING, WRITE_LOCK,
};
use crate::handles::{Handles, STEP_PAUSE, Writer};
use crate::index::{Index, Sql};
use crate::leases::Leases;
use crate::options::Options;
use crate::parity::Parity;
use crate::rebuild::{Rebuilt, rebuild};
use crate::totals::{self, SiteHour};
use crate::transaction::{STAMPS_PER_SECOND, check_tail, clock_stamp};
use crate::view::{Listed, View};
use crate::{format1, history, lock, migration};

/// How long a reader goes without looking whether the folder is still there.
const IDENTITY_INTERVAL: Duration = Duration::from_millis(50);
/// How long a repair or migration that failed is not tried again.
const RETRY_INTERVAL: Duration = Duration::from_secs(30);
/// Without a size cap the order of use matters only to a later `gc`, and is kept to the hour.
const USE_PRECISION: u64 = 3600 * STAMPS_PER_SECOND as u64;
/// An index of up to this size is checked at the first miss, and written without gaps on closing. Each takes
/// a few milliseconds, and only in a small index is one page a large share.
const SMALL_INDEX: u64 = 1 << 20;
const SHRINK_PATIENCE: Duration = Duration::from_secs(5);
/// How long an idle writer compresses before it looks for new work.
const IDLE_WORK: Duration = Duration::from_millis(200);
/// The largest family that gets a new dictionary on closing, with [`Effort::Smallest`].
const MOST_RELEARNED: i64 = 20_000;

/// A cache folder. Calls block, and may come from many threads and processes.
pub struct Folder {
    files: Files,
    options: Options,
    leases: Leases,
    /// And when their identity was last compared with the folder's.
    handles: Mutex<Option<(Arc<Handles>, Instant)>>,
    /// Entries that were read since the last write, each with its place in the order.
    uses: Mutex<HashMap<i64, u64>>,
    use_count: AtomicU64,
    /// With [`Effort::Smallest`]: the entries that were stored quickly, and how many of them are refined.
    drafts: Mutex<(Vec<i64>, usize)>,
    /// Bytes added since the last closing.
    written: AtomicU64,
    failed_repair: Mutex<Option<(Instant, Error)>>,
}

impl Folder {
    /// Opens a folder. Damage and a full disk are no errors here.
    pub fn open(path: &Path, options: Options) -> Result<Self> {
        let refuse = |why: std::io::Error| Error::Refused(why.to_string());
        let files = Files::new(path).map_err(refuse)?;
        if path.is_file() {
            return Err(Error::Refused("it is a file, not a folder".into()));
        }
        let is_new = !files.path(INDEX).try_exists().map_err(refuse)? && files.packs()?.is_empty();
        if is_new && !options.may_create {
            return Err(Error::Refused("there is no cache there".into()));
        }
        let folder = Self {
            leases: Leases::new(files.clone()),
            files,
            options,
            handles: Mutex::default(),
            uses: Mutex::default(),
            use_count: AtomicU64::new(0),
            drafts: Mutex::default(),
            written: AtomicU64::new(0),
            failed_repair: Mutex::default(),
        };
        if is_new {
            match folder.files.create_folder().and_then(|()| folder.files.open(WRITE_LOCK)) {
                Err(error) if !matches!(error.kind(), ErrorKind::StorageFull | ErrorKind::QuotaExceeded) => {
                    return Err(refuse(error));
                }
                _ => drop(folder.modify(|_| Ok(()))),
            }
        }
        match folder.handles(true).read(|_| Ok(())) {
            Err(error @ Error::Refused(_)) => Err(error),
            _ => Ok(folder),
        }
    }

    /// The open files, or new ones if the folder has been deleted or its index replaced.
    fn handles(&self, looks_now: bool) -> Arc<Handles> {
        let mut current = lock(&self.handles);
        if let Some((handles, _)) =
            current.as_ref().filter(|(_, at)| !looks_now && at.elapsed() < IDENTITY_INTERVAL)
        {
            return Arc::clone(handles);
        }
        let identity = self.files.identity();
        let old = current.take().map(|(handles, _)| handles);
        let handles = old.clone().filter(|handles| handles.identity == identity).unwrap_or_else(|| {
            self.leases.close();
            Arc::new(Handles::new(&self.files, identity))
        });
        *current = Some((Arc::clone(&handles), Instant::now()));
        drop(current);
        handles
    }

    /// Reads by the index, or if that is damaged by one that is made from the packs.
    fn read<T>(&self, work: impl Fn(&Index, View<'_>) -> Result<T>) -> Result<T> {
        let mut handles = self.handles(false);
        let mut why = String::new();
        if lock(&handles.stand_in).is_none() {
            let attempt = |handles: &Handles| handles.read(|index| work(index, handles.view(index)));
            let mut result = attempt(&handles);
            if result.is_err() && self.files.identity() != handles.identity {
                handles = self.handles(true);
                result = attempt(&handles);
            }
            match result {
                Err(Error::Index(reason)) if !self.is_format_1(&handles) => why = reason,
                other => return other,
            }
        }
        let mut stand_in = lock(&handles.stand_in);
        let (index, _) = match &mut *stand_in {
            Some(made) => made,
            none => {
                if !self.files.packs()?.is_empty() && self.files.identity() == handles.identity {
                    self.warn(&format!("has a damaged index ({why}); it is being made again from the packs"));
                }
                none.insert((rebuild(&self.files, &handles.prepared, false)?.index, why))
            }
        };
        work(index, handles.view(index))
    }

    fn warn(&self, news: &str) {
        (self.options.on_warning)(&format!("the cache at {} {news}", self.files.path("").display()));
    }

    fn is_format_1(&self, handles: &Handles) -> bool {
        handles.read(|index| Ok(index.is_format_1)).unwrap_or(false)
    }

    /// Writes, first making, migrating or repairing the index if need be.
    fn modify<T>(&self, mut work: impl FnMut(&Writer<'_>) -> Result<T>) -> Result<T> {
        let mut attempts = 0;
        loop {
            attempts += 1;
            let handles = self.handles(true);
            let known_damage = lock(&handles.stand_in).as_ref().map(|(_, why)| Error::Index(why.clone()));
            let result = known_damage.map_or_else(
                || {
                    handles.write(|index| match index.is_format_1 {
                        true => Err(Error::Index("it has format 1".into())),
                        false => work(&self.writer(&handles, index, None)),
                    })
                },
                Err,
            );
            match result {
                Err(_) if attempts < 4 && self.files.identity() != handles.identity => {}
                Err(Error::Index(why)) if attempts < 4 => self.repair_once(handles, &why)?,
                other => return other,
            }
        }
    }

    fn writer<'a>(&'a self, handles: &'a Handles, index: &'a Index, held: Option<&'a Lock>) -> Writer<'a> {
        Writer { handles, index, options: &self.options, held, written: &self.written }
    }

    /// Replaces the index that `handles` has open, unless another process has just done so.
    fn repair_once(&self, handles: Arc<Handles>, why: &str) -> Result<()> {
        if let Some((_, error)) =
            lock(&self.failed_repair).as_ref().filter(|(at, _)| at.elapsed() < RETRY_INTERVAL)
        {
            return Err(error.clone());
        }
        let identity = Some(handles.identity).filter(|it| !matches!(it, Identity::Missing(_)));
        let has_warned = lock(&handles.stand_in).is_some();
        drop(handles);
        if self.options.may_create {
            self.files.create_folder()?;
        }
        let held = self.files.lock(WRITE_LOCK, LOCK_PATIENCE)?;
        if Some(self.files.identity()).filter(|it| !matches!(it, Identity::Missing(_))) != identity {
            return Ok(());
        }
        let is_new = self.files.length(INDEX) == 0 && self.files.packs()?.is_empty();
        let was_format_1 = self.is_format_1(&self.handles(true));
        let lost = self.replace_index(&held, !was_format_1).inspect_err(|error| {
            *lock(&self.failed_repair) = (!is_new).then(|| (Instant::now(), error.clone()));
        })?;
        if lost > 0 || !(is_new || was_format_1 || has_warned) {
            let why = if was_format_1 { "some of format 1 cannot be read" } else { why };
            self.warn(&format!("was damaged ({why}) and has been repaired; entries lost: {lost}"));
        }
        Ok(())
    }

    /// An index in memory that is made from the packs, with what the old one can add. Also says whether the old
    /// one was damaged.
    fn rebuilt(&self, held: &Lock, handles: &Handles) -> Result<(Rebuilt, bool)> {
        let mut unreadable = 0;
        if self.is_format_1(handles) {
            unreadable = handles.read(|old| migration::write_packs(&self.files, old))?;
        } else if let Err(error @ Error::Refused(_)) = handles.read(|_| Ok(())) {
            return Err(error);
        }
        let _ = handles.read(|old| handles.packs.restore(&old.connection));
        let mut rebuilt = rebuild(&self.files, &handles.prepared, true)?;
        held.0.set_len(0)?;
        let is_sound = handles.read(|old| rebuilt.inherit(old).and_then(|()| old.check(true))).is_ok();
        rebuilt.lost += unreadable;
        if rebuilt.lost > 0 {
            totals::add_to_counter(&rebuilt.index.connection, "lost/damage", rebuilt.lost as i64)?;
        }
        Ok((rebuilt, !is_sound || unreadable > 0))
    }

    /// Returns how many entries and versions were lost.
    fn replace_index(&self, held: &Lock, is_damaged: bool) -> Result<u64> {
        let handles = self.handles(true);
        let is_local = handles.is_local;
        let replaced = self.rebuilt(held, &handles).and_then(|(rebuilt, has_damage)| {
            drop(handles);
            self.disconnect();
            rebuilt.index.install(&self.files, is_local, is_damaged || has_damage).map(|()| rebuilt.lost)
        });
        match replaced {
            Ok(_) => self.files.remove(MIGRATING)?,
            Err(_) if self.is_format_1(&self.handles(true)) => migration::remove_unfinished(&self.files)?,
            Err(_) => {}
        }
        self.disconnect();
        replaced
    }

    /// Removes entries and applies the cap on a disk with no room even for a journal. The work is done by an
    /// index in memory, and frames are moved within their own files.
    fn make_room(&self, doomed: &[i64], evicted: &mut u64) -> Result<()> {
        let held = self.files.lock(WRITE_LOCK, LOCK_PATIENCE)?;
        let handles = self.handles(true);
        let (Rebuilt { index, .. }, _) = self.rebuilt(&held, &handles)?;
        let is_local = handles.is_local;
        // From here on the packs alone are the cache. Programs that have the index open must not keep its room.
        self.disconnect();
        drop(handles);
        for name in INDEX_SIDE_FILES.into_iter().chain([INDEX, MIGRATING]) {
            let file = (name == INDEX || name == JOURNAL).then(|| self.files.open(name)).transpose()?;
            self.files.remove(name)?;
            file.map(|file| file.set_len(0)).transpose()?;
        }
        let handles = Handles::new(&self.files, self.files.identity());
        let writer = self.writer(&handles, &index, Some(&held));
        writer.in_steps(doomed, |transaction, id| delete(transaction, *id))?;
        writer.evict(evicted)?;
        writer.squeeze_all()?;
        index.connection.execute_batch("VACUUM")?;
        *lock(&self.failed_repair) = None;
        index.install(&self.files, is_local, false)
    }

    /// The entry under `key`. Without `decode` its body is checked but may be left out.
    pub fn get(&self, key: &Key, decode: bool, is_use: bool) -> Result<Option<Entry>> {
        let id = key.halves().0;
        let found = self.read(|index, view| {
            if index.is_format_1 {
                return Ok(format1::entry(view, id)?.map(|entry| (entry, 0)));
            }
            let found = view.settled(|| view.entry(id, decode));
            // Some damage to an index only hides rows.
            if matches!(found, Ok(None) | Err(Error::Entry(_)))
                && !view.packs.is_index_checked.swap(true, Relaxed)
                && self.files.length(INDEX) <= SMALL_INDEX
            {
                index.check(false)?;
            }
            found
        })?;
        let Some((entry, used)) = found.filter(|(entry, _)| entry.record.key == *key) else {
            return Ok(None);
        };
        if is_use
            && self.options.records_uses
            && (self.options.max_size.is_some() || clock_stamp().abs_diff(used) > USE_PRECISION)
        {
            lock(&self.uses).insert(id, self.use_count.fetch_add(1, Relaxed));
        }
        Ok(Some(entry))
    }

    /// Up to `limit` entries whose URLs start with `prefix`, in order, after the one with this URL and id.
    pub fn list(&self, layer: Layer, prefix: &str, after: (&str, i64), limit: usize) -> Result<Vec<Listed>> {
        self.read(|index, view| match index.is_format_1 {
            true => format1::list(view, layer, prefix, after, limit),
            false => view.list(layer, prefix, after, limit),
        })
    }

    /// The earlier versions of an entry that can be read, newest first.
    pub fn history(&self, key: &Key) -> Result<Vec<Entry>> {
        let id = key.halves().0;
        let mut versions = self.read(|index, view| match index.is_format_1 {
            true => format1::history(view, id),
            false => {
                view.settled(|| history::read(view, id, false)).or_else(|_| history::read(view, id, true))
            }
        })?;
        versions.retain(|version| version.record.key == *key);
        Ok(versions)
    }

    /// The totals of every site.
    pub fn sites(&self) -> Result<Vec<SiteHour>> {
        self.read(|_, view| totals::sites(view.index))
    }

    /// The sum of the counters that were saved.
    pub fn counters(&self) -> Result<Vec<(String, i64)>> {
        self.read(|_, view| totals::counters(view.index))
    }

    /// The bytes of its files.
    pub fn size(&self) -> Result<u64> {
        self.files.size()
    }

    /// Applies the changes in order. Removing works on a full disk too.
    pub fn write(&self, changes: &[Change<'_>]) -> Result<()> {
        let (mut doomed, mut stored) = (Vec::new(), Vec::new());
        changes.iter().for_each(|change| match change {
            Change::Put(entry) => stored.push(entry.record.key.halves().0),
            Change::Delete(key) => doomed.push(key.halves().0),
        });
        match self.modify(|writer| self.save_uses(writer).and_then(|()| writer.apply(changes))) {
            Err(Error::NoRoom(_)) if stored.is_empty() => return self.make_room(&doomed, &mut 0),
            other => other?,
        }
        if self.options.effort == Effort::Smallest {
            lock(&self.drafts).0.extend(stored);
        }
        // The changes are stored, and the next write tries this again.
        let _ = self.modify(|writer| writer.enforce_cap(Duration::ZERO, &mut 0));
        Ok(())
    }

    fn save_uses(&self, writer: &Writer<'_>) -> Result<()> {
        let mut uses: Vec<(i64, u64)> = take(&mut *lock(&self.uses)).into_iter().collect();
        uses.sort_unstable_by_key(|(_, order)| *order);
        writer.in_steps(uses, |transaction, (id, _)| {
            let used = transaction.next_stamp(0);
            transaction.view.index.run("UPDATE entries SET used = ? WHERE id = ?", (used, id)).map(drop)
        })
    }

    fn restore(&self, writer: &Writer<'_>) -> Result<()> {
        if writer.handles.packs.has_mended() {
            let restored = writer.step(|transaction| {
                let restored = transaction.view.packs.restore(transaction.view.index)?;
                totals::add_to_counter(transaction.view.index, "fault/mended", restored).map(|()| restored)
            })?;
            if restored > 0 {
                self.warn("had a damaged block, which is restored");
            }
        }
        Ok(())
    }

    /// Adds to the counters and does a little upkeep; more of it if no writes are waiting (`idle`).
    pub fn tick(&self, counts: &[(&str, u64)], idle: bool) -> Result<()> {
        let has_drafts = idle && matches!(&*lock(&self.drafts), (ids, refined) if ids.len() > *refined);
        if counts.is_empty()
            && lock(&self.uses).is_empty()
            && !has_drafts
            && !(idle && self.files.length(JOURNAL) > 0)
        {
            return Ok(());
        }
        let ticked = self.modify(|writer| {
            self.save_uses(writer)?;
            self.restore(writer)?;
            writer.in_steps(counts, |transaction, (name, count)| {
                totals::add_to_counter(transaction.view.index, name, *count as i64)
            })
        });
        // A read-only cache would gather them for ever.
        ticked.inspect_err(|_| lock(&self.uses).clear())?;
        self.modify(|writer| {
            let started = Instant::now();
            while has_drafts && started.elapsed() < IDLE_WORK {
                let mut drafts = lock(&self.drafts);
                let Some(&id) = drafts.0.get(drafts.1) else { break };
                drafts.1 += 1;
                drop(drafts);
                writer.refine(&[id], 0)?;
            }
            writer.enforce_cap(Duration::ZERO, &mut 0)?;
            let mut is_first = true;
            writer.compact(Duration::ZERO, |pack| {
                pack.dead > (4 << 20).max(pack.size / 3) && take(&mut is_first)
            })?;
            idle.then(|| writer.index.checkpoint()).transpose().map(drop)
        })
    }

    /// Gives back the space of entries that were removed.
    pub fn shrink(&self) -> Result<()> {
        let shrunk = self.modify(|writer| {
            writer.compact(LOCK_PATIENCE, |pack| pack.dead > pack.size / 16)?;
            writer.index.checkpoint().map(drop)
        });
        match shrunk {
            Err(Error::NoRoom(_)) => self.make_room(&[], &mut 0),
            other => other,
        }
    }

    /// Applies the size cap and the compression effort, and frees unused space. Returns how many entries were
    /// evicted.
    pub fn compact(&self) -> Result<u64> {
        let mut evicted = 0;
        let compacted = self.modify(|writer| {
            if self.options.effort == Effort::Smallest {
                writer.refine(&writer.all_ids()?, i64::MAX)?;
            }
            writer.evict(&mut evicted)?;
            writer.compact(LOCK_PATIENCE, |pack| pack.dead > pack.size / 64)?;
            writer.enforce_cap(LOCK_PATIENCE, &mut evicted)?;
            self.close_gaps(writer)?;
            let started = Instant::now();
            while !writer.index.checkpoint()? {
                if started.elapsed() > SHRINK_PATIENCE {
                    let why = "the file could not shrink, because another process keeps reading it";
                    return Err(Error::Unavailable(why.into()));
                }
                std::thread::sleep(Duration::from_millis(30));
            }
            Ok(())
        });
        match compacted {
            Err(Error::NoRoom(_)) => self.make_room(&[], &mut evicted)?,
            other => other?,
        }
        Ok(evicted)
    }

    /// Rows that come in random order leave part of their pages empty.
    fn close_gaps(&self, writer: &Writer<'_>) -> Result<()> {
        let index = &writer.index.connection;
        if (16..=SMALL_INDEX as i64 / 4096).contains(&index.number("PRAGMA page_count")?) {
            index.execute_batch("VACUUM")?;
        }
        Ok(())
    }

    /// Does what was put off, in proportion to what this process has written.
    pub fn finish(&self) {
        if self.written.load(Relaxed) == 0 {
            return;
        }
        let (mut ids, refined) = take(&mut *lock(&self.drafts));
        // If little is left, the dictionaries have served well enough.
        ids.drain(..if refined > ids.len() / 2 { refined } else { 0 });
        let _ = self.modify(|writer| {
            writer.refine(&ids, MOST_RELEARNED)?;
            let written = self.written.load(Relaxed) as i64;
            let mut budget = 4 * written + (4 << 20);
            writer.compact(Duration::ZERO, |pack| {
                let pays = pack.dead > (16 << 10).max(pack.size / 64) && pack.size - pack.dead <= budget;
                budget -= i64::from(pays) * (pack.size - pack.dead);
                pays
            })?;
            if self.options.max_size.is_none() && written as u64 > self.files.size()? / 2 {
                self.close_gaps(writer)?;
            }
            Ok(())
        });
        self.written.store(0, Relaxed);
    }

    /// Checks the index and the earlier versions. Entries are checked by reading them.
    pub fn check(&self) -> Result<()> {
        let handles = self.handles(true);
        handles.read(|index| {
            index.check(true)?;
            let view = handles.view(index);
            if index.is_format_1 {
                return Ok(());
            }
            self.check_packs(view)?;
            let mut broken = 0;
            for (id,) in view.index.all("SELECT DISTINCT id FROM history", [])? {
                broken += usize::from(if_sound(view.settled(|| history::read(view, id, false)))?.is_none());
            }
            if broken > 0 {
                return Err(Error::Index(format!(
                    "entries whose earlier versions cannot all be read: {broken}"
                )));
            }
            lock(&handles.stand_in).as_ref().map_or(Ok(()), |(_, why)| Err(Error::Index(why.clone())))
        })
    }

    /// Compares each pack with its parity, under the write lock unless the folder is read-only.
    fn check_packs(&self, view: View<'_>) -> Result<()> {
        for name in self.files.packs()? {
            let held = self.files.lock(WRITE_LOCK, LOCK_PATIENCE).ok();
            held.iter().try_for_each(|held| check_tail(view.index, &self.files, held))?;
            // A killed writer's wipes are in the parity already.
            if self.files.length(WRITE_LOCK) == 0
                && let Some(pack) = if_sound(view.packs.get(view.index, name.id))?
                && pack.difference(view.index)? != Parity::default()
            {
                return Err(Error::Index(format!("{name} is not as it was written")));
            }
            drop(held);
            std::thread::sleep(STEP_PAUSE);
        }
        Ok(())
    }

    /// Makes the index again from the packs. Returns how many entries and versions turned out to be lost.
    pub fn repair(&self) -> Result<u64> {
        let held = self.files.lock(WRITE_LOCK, LOCK_PATIENCE)?;
        *lock(&self.failed_repair) = None;
        match self.replace_index(&held, true) {
            Err(Error::NoRoom(_)) => {
                drop(held);
                self.make_room(&[], &mut 0).map(|()| 0)
            }
            other => other,
        }
    }

    /// Deletes the copies of damaged parts that repairs have kept.
    pub fn discard_damaged(&self) -> Result<()> {
        match std::fs::remove_dir_all(self.files.path(DAMAGED)) {
            Err(error) if error.kind() != ErrorKind::NotFound => Err(error.into()),
            _ => Ok(()),
        }
    }

    /// Takes or renews the right to fetch `key`, unless another owner has it. A `time` of zero gives it up.
    pub fn lease(&self, key: &Key, owner: u64, time: Duration) -> Result<bool> {
        Ok(self.leases.set(key, owner, time)?)
    }

    /// Closes its files; the next call opens them again.
    pub fn disconnect(&self) {
        let handles = lock(&self.handles).take();
        drop(handles);
        self.leases.close();
    }
}
