//! Keeping a copy of a body while it streams to its caller.

use std::io::{self, Read, Seek, Write};
use std::sync::Arc;

use crawlcache::{Fetch, Head, Reply};
use tempfile::{SpooledData, SpooledTempFile};
use tokio::sync::{OwnedSemaphorePermit, Semaphore};

const UNIT: usize = 16 << 10;
const BUDGET: usize = 64 << 20;

/// The memory that all recordings share. One that finds none left goes on in a temporary file.
pub struct Budget(Arc<Semaphore>);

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
            body: SpooledTempFile::new(BUDGET),
            size: 0,
            share,
        }))
    }

    /// Adds the next piece of the body.
    pub fn add(&mut self, piece: &[u8]) {
        self.0.take_if(|copy| copy.add(piece).is_err() || !copy.fetch.has_room(copy.size));
    }

    /// The body broke off, so nothing is stored.
    pub fn abandon(&mut self) {
        self.0 = None;
    }

    /// The body is whole.
    pub fn finish(&mut self) {
        if let Some(copy) = self.0.take()
            && let Ok(body) = whole(copy.body)
        {
            copy.fetch.store(Reply::new(copy.head, body));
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
