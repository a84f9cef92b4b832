//! Keeping a copy of a body while it streams to its caller.

use std::sync::Arc;

use crawlcache::{Cache, Fetch, Head, Reply};
use tokio::sync::{OwnedSemaphorePermit, Semaphore};

const UNIT: usize = 16 << 10;
const LEAST_BUDGET: u64 = 64 << 20;

/// The memory that all recordings share: enough for one body of the largest size.
#[derive(Clone)]
pub(crate) struct Budget(Arc<Semaphore>);

impl Budget {
    pub(crate) fn of(cache: &Cache) -> Self {
        let units = cache.settings().policy.max_body.max(LEAST_BUDGET).div_ceil(UNIT as u64);
        Self(Arc::new(Semaphore::new(units.min(u64::from(u32::MAX >> 4)) as usize)))
    }
}

/// A reply on its way. One that is refused, or that outgrows the budget, passes unstored.
pub(crate) struct Recording(Option<Copy>);

struct Copy {
    fetch: Box<Fetch>,
    head: Head,
    body: Vec<u8>,
    share: OwnedSemaphorePermit,
}

impl Recording {
    pub(crate) fn begin(fetch: Box<Fetch>, head: &Head, budget: &Budget) -> Self {
        let promised = head.headers.text("content-length").and_then(|length| length.parse().ok());
        let promised = promised.filter(|_| fetch.address().method != "HEAD").unwrap_or_default();
        let share =
            Arc::clone(&budget.0).try_acquire_many_owned(0).ok().filter(|_| fetch.wants(head, promised));
        Self(share.map(|share| Copy { fetch, head: head.clone(), body: Vec::new(), share }))
    }

    pub(crate) fn add(&mut self, piece: &[u8]) {
        self.0 = self.0.take().and_then(|mut copy| {
            let size = copy.body.len() + piece.len();
            let more = size.div_ceil(UNIT) - copy.share.num_permits();
            let more = Arc::clone(copy.share.semaphore()).try_acquire_many_owned(more as u32).ok()?;
            copy.share.merge(more);
            copy.body.extend_from_slice(piece);
            copy.fetch.progressed();
            Some(copy)
        });
    }

    pub(crate) fn abandon(&mut self) {
        self.0 = None;
    }

    /// The body is whole.
    pub(crate) fn finish(&mut self) {
        if let Some(copy) = self.0.take() {
            copy.fetch.store(Reply::new(copy.head, copy.body));
        }
    }
}
