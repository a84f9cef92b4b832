//! Keeping a copy of a body while it streams to its caller.

use std::io::{self, Read, Seek, Write};
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use crawlcache::{Body, Fetch, Head, Notes, Reply};
use tempfile::{SpooledData, SpooledTempFile};
use tokio::sync::{OwnedSemaphorePermit, Semaphore};

const UNIT: usize = 16 << 10;
const BUDGET: usize = 64 << 20;

/// The memory that all recordings share. One that finds none left goes on in a temporary file.
pub struct Budget(Arc<Semaphore>);

impl Budget {
    /// For a recording that is never to use a temporary file.
    pub fn unlimited() -> Self {
        Self(Arc::new(Semaphore::new(Semaphore::MAX_PERMITS)))
    }
}

impl Default for Budget {
    fn default() -> Self {
        Self(Arc::new(Semaphore::new(BUDGET / UNIT)))
    }
}

/// A reply on its way. One that is refused, or that outgrows the limit, passes unstored.
pub struct Recording(Option<Copy>);

struct Copy {
    fetch: Box<Fetch>,
    head: Head,
    body: SpooledTempFile,
    size: usize,
    share: OwnedSemaphorePermit,
}

impl Recording {
    /// Starts a copy, if the cache wants a reply with this head.
    pub fn begin(fetch: Box<Fetch>, head: &Head, budget: &Budget) -> Self {
        let share = Arc::clone(&budget.0).try_acquire_many_owned(0).ok().filter(|_| fetch.wants(head, 0));
        Self(share.map(|share| Copy {
            fetch,
            head: head.clone(),
            body: SpooledTempFile::new(usize::MAX),
            size: 0,
            share,
        }))
    }

    /// Adds the next piece of the body.
    pub fn add(&mut self, piece: &[u8]) {
        self.0.take_if(|copy| !copy.fetch.has_room(copy.size + piece.len()) || copy.add(piece).is_err());
    }

    /// The body broke off, so nothing is stored.
    pub fn abandon(&mut self) {
        self.0 = None;
    }

    /// Whether a copy is still being kept.
    pub fn is_active(&self) -> bool {
        self.0.is_some()
    }

    /// Gives up the copy, and returns the fetch, to which the caller can report a failure.
    pub fn into_fetch(self) -> Option<Box<Fetch>> {
        self.0.map(|copy| copy.fetch)
    }

    /// The body is whole, and as the origin sent it.
    pub fn finish(&mut self) {
        self.finish_with(None, Notes::default());
    }

    /// The body is whole. If the client has decoded it, `wire_size` is the length that was sent.
    pub fn finish_with(&mut self, wire_size: Option<u64>, notes: Notes) {
        if let Some(copy) = self.0.take()
            && let Ok(bytes) = whole(copy.body).map(Bytes::from)
        {
            let body = match wire_size {
                Some(wire_size) => Body::Decoded { bytes, wire_size },
                None => Body::Wire(bytes),
            };
            copy.fetch.store(Reply { head: copy.head, body, elapsed: Duration::ZERO, notes });
        }
    }
}

impl Copy {
    fn add(&mut self, piece: &[u8]) -> io::Result<()> {
        self.size += piece.len();
        self.fetch.progressed();
        if !self.body.is_rolled() {
            let more = self.size.div_ceil(UNIT) - self.share.num_permits();
            match Arc::clone(self.share.semaphore()).try_acquire_many_owned(more as u32) {
                Ok(more) => self.share.merge(more),
                Err(_) => {
                    self.body.roll()?;
                    drop(self.share.split(self.share.num_permits()));
                }
            }
        }
        self.body.write_all(piece)
    }
}

fn whole(body: SpooledTempFile) -> io::Result<Vec<u8>> {
    match body.into_inner() {
        SpooledData::InMemory(cursor) => Ok(cursor.into_inner()),
        SpooledData::OnDisk(mut file) => {
            let mut bytes = Vec::new();
            file.rewind()?;
            file.read_to_end(&mut bytes).map(|_| bytes)
        }
    }
}
