//! What a process has open of a folder, and taking turns to write.

use std::sync::Mutex;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use crate::error::{Error, Result};
use crate::files::{Files, Identity, JOURNAL, LOCK_PATIENCE, Lock, WRITE_LOCK};
use crate::index::Index;
use crate::lock;
use crate::options::Options;
use crate::packs::{PACK_SIZE, Packs};
use crate::prepared::Prepared;
use crate::transaction::Transaction;
use crate::view::View;

const IDLE_CONNECTIONS: usize = 8;
const JOURNAL_SIZE: u64 = 16 << 20;
/// Between the steps of a long job, so that a writer who polls for the lock finds it free.
pub(crate) const STEP_PAUSE: Duration = Duration::from_millis(2);

/// Connections and open packs. All of it is dropped when the index is replaced or deleted.
pub(crate) struct Handles {
    pub(crate) identity: Identity,
    pub(crate) is_local: bool,
    pub(crate) packs: Packs,
    pub(crate) prepared: Prepared,
    /// Made from the packs, to read by until a damaged index is replaced, and what was wrong with that.
    pub(crate) stand_in: Mutex<Option<(Index, String)>>,
    idle: Mutex<Vec<Index>>,
}

impl Handles {
    pub(crate) fn new(files: &Files, identity: Identity) -> Self {
        Self {
            identity,
            is_local: files.is_local(),
            packs: Packs::new(files.clone()),
            prepared: Prepared::new(),
            stand_in: Mutex::default(),
            idle: Mutex::default(),
        }
    }

    pub(crate) fn view<'a>(&'a self, index: &'a Index) -> View<'a> {
        View { index: &index.connection, packs: &self.packs, prepared: &self.prepared }
    }

    /// Reads, from a read-only folder or a full disk too.
    pub(crate) fn read<T>(&self, work: impl FnOnce(&Index) -> Result<T>) -> Result<T> {
        let idle = lock(&self.idle).pop();
        let index = match idle.map_or_else(|| Index::open(&self.packs.files, self.is_local), Ok) {
            Err(first @ (Error::Unavailable(_) | Error::NoRoom(_))) => {
                Index::open_read_only(&self.packs.files).map_err(|error| {
                    if matches!(error, Error::Refused(_) | Error::Index(_)) { error } else { first }
                })?
            }
            other => other?,
        };
        self.run(index, work)
    }

    pub(crate) fn write<T>(&self, work: impl FnOnce(&Index) -> Result<T>) -> Result<T> {
        let idle = lock(&self.idle).pop_if(|index| index.is_writable);
        let index = idle.map_or_else(|| Index::open(&self.packs.files, self.is_local), Ok)?;
        // What a read-only connection has cached would not show this write.
        lock(&self.idle).retain(|other| other.is_writable || !index.is_writable);
        self.run(index, work)
    }

    fn run<T>(&self, index: Index, work: impl FnOnce(&Index) -> Result<T>) -> Result<T> {
        let result = work(&index);
        let mut idle = lock(&self.idle);
        if matches!(result, Ok(_) | Err(Error::Entry(_))) && idle.len() < IDLE_CONNECTIONS {
            idle.push(index);
        }
        result
    }
}

/// A connection that may write. It holds the write lock only within [`Self::step`].
pub(crate) struct Writer<'a> {
    pub(crate) handles: &'a Handles,
    pub(crate) index: &'a Index,
    pub(crate) options: &'a Options,
    /// The write lock, if the caller keeps it throughout.
    pub(crate) held: Option<&'a Lock>,
    /// The bytes of frames that this process has added.
    pub(crate) written: &'a AtomicU64,
}

impl<'a> Writer<'a> {
    pub(crate) fn view(&self) -> View<'a> {
        self.handles.view(self.index)
    }

    pub(crate) fn files(&self) -> &'a Files {
        &self.handles.packs.files
    }

    /// One transaction.
    pub(crate) fn step<T>(&self, work: impl FnOnce(&mut Transaction<'_>) -> Result<T>) -> Result<T> {
        let mut own = None;
        let lock = match self.held {
            Some(held) => held,
            None => own.insert(self.files().lock(WRITE_LOCK, LOCK_PATIENCE)?),
        };
        if self.held.is_none() && self.files().identity() != self.handles.identity {
            return Err(Error::Unavailable("the folder was replaced".into()));
        }
        let share = |most: u64| self.options.max_size.map_or(most, |cap| (cap / 16).clamp(32 << 10, most));
        let mut transaction = Transaction::begin(self.index, self.view(), lock, share(PACK_SIZE))?;
        let done = work(&mut transaction)?;
        self.written.fetch_add(transaction.commit()?, Ordering::Relaxed);
        drop(own);
        if self.held.is_none() && self.files().length(JOURNAL) > share(JOURNAL_SIZE) {
            self.index.checkpoint()?;
        }
        Ok(done)
    }

    /// Does `work` for each item, in as many transactions as it takes to keep each one short.
    pub(crate) fn in_steps<I>(
        &self,
        items: impl IntoIterator<Item = I>,
        mut work: impl FnMut(&mut Transaction<'_>, I) -> Result<()>,
    ) -> Result<()> {
        let mut items = items.into_iter().peekable();
        while items.peek().is_some() {
            self.step(|transaction| {
                for item in items.by_ref() {
                    work(transaction, item)?;
                    if transaction.is_spent() {
                        break;
                    }
                }
                Ok(())
            })?;
            if items.peek().is_some() {
                self.pause();
            }
        }
        Ok(())
    }

    pub(crate) fn pause(&self) {
        if self.held.is_none() {
            std::thread::sleep(STEP_PAUSE);
        }
    }
}
