//! Replies kept ready to send, by the very bytes of their requests.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::{Duration, Instant};

use bytes::Bytes;
use crawlcache::{Cache, Hit};
use crawlcache_core::coding;

use super::incoming::Incoming;
use super::replies::{LONGEST_JOINED, hit_bytes};

/// With the 100 ms in which a write reaches other processes, a change is seen within a second.
const LIFETIME: Duration = Duration::from_millis(900);
const CAPACITY: u64 = 64 << 20;
/// Compressing a page costs as much as sending it many times, so only one in demand is.
const USES_BEFORE_GZIP: u64 = 8;
const SHORTEST_GZIPPED: usize = 1024;
const LONGEST_GZIPPED: usize = 8 << 20;

struct Ready {
    /// Empty while the reply is too large to keep, which compressing it may change.
    bytes: Bytes,
    /// Without its body.
    hit: Hit,
    gzipped: Option<Bytes>,
    since: Moment,
    uses: AtomicU64,
}

/// When a lookup began.
#[derive(Clone, Copy)]
pub(super) struct Moment {
    time: Instant,
    changes: u64,
}

#[derive(Clone)]
struct BySize;

impl quick_cache::Weighter<Vec<u8>, Arc<Ready>> for BySize {
    fn weight(&self, request: &Vec<u8>, ready: &Arc<Ready>) -> u64 {
        (request.len() + ready.bytes.len() + 2048) as u64
    }
}

pub(super) struct Hot {
    ready: quick_cache::sync::Cache<Vec<u8>, Arc<Ready>, BySize>,
    changes: AtomicU64,
}

impl Hot {
    pub(super) fn new() -> Self {
        Self {
            ready: quick_cache::sync::Cache::with_weighter(4096, CAPACITY, BySize),
            changes: AtomicU64::new(0),
        }
    }

    pub(super) fn now(&self) -> Moment {
        Moment { time: Instant::now(), changes: self.changes.load(Ordering::Acquire) }
    }

    /// Ends every reply's life, after this proxy has replaced or dropped an entry.
    pub(super) fn expire_all(&self) {
        self.changes.fetch_add(1, Ordering::Release);
    }

    pub(super) fn get(&self, cache: &Cache, request: &[u8]) -> Option<Bytes> {
        let (ready, now) = (self.ready.get(request)?, self.now());
        let is_current = now.changes == ready.since.changes && now.time < ready.since.time + LIFETIME;
        (is_current && !ready.bytes.is_empty()).then(|| {
            ready.uses.fetch_add(1, Ordering::Relaxed);
            cache.count_again(&ready.hit);
            ready.bytes.clone()
        })
    }

    /// A hit as it is sent. It is kept for `key`, if there is one and the cache would repeat it.
    pub(super) fn prepare(
        &self,
        cache: &Cache,
        key: Option<&[u8]>,
        incoming: &Incoming,
        mut hit: Hit,
        since: Moment,
    ) -> [Bytes; 2] {
        let is_kept = hit.entry.body.len() <= LONGEST_GZIPPED
            && incoming.keeps_alive()
            && cache.would_repeat(&incoming.request, &hit, LIFETIME);
        let Some(key) = key.filter(|_| is_kept) else { return hit_bytes(incoming, &hit, None, None) };
        let earlier = self
            .ready
            .get(key)
            .filter(|ready| ready.hit.entry.record.body_digest == hit.entry.record.body_digest);
        let uses = earlier.as_ref().map_or(0, |earlier| earlier.uses.load(Ordering::Relaxed)) + 1;
        let gzipped = (uses >= USES_BEFORE_GZIP && suits_gzip(incoming, &hit)).then(|| {
            earlier
                .and_then(|earlier| earlier.gzipped.clone())
                .unwrap_or_else(|| coding::gzip(&hit.entry.body).into())
        });
        let parts = hit_bytes(incoming, &hit, None, gzipped.as_ref());
        let bytes = if parts[1].is_empty() { parts[0].clone() } else { Bytes::new() };
        // One that is too large even so starts its count again, or each use would compress it.
        let uses = if gzipped.is_some() && bytes.is_empty() { 0 } else { uses };
        let gzipped = gzipped.and_then(|body| Some(bytes.slice(bytes.len().checked_sub(body.len())?..)));
        hit.entry.body = Bytes::new();
        self.ready.insert(key.to_vec(), Arc::new(Ready { bytes, hit, gzipped, since, uses: uses.into() }));
        parts
    }
}

/// Only what the origin itself compressed is compressed again.
fn suits_gzip(incoming: &Incoming, hit: &Hit) -> bool {
    let record = &hit.entry.record;
    record.head.status == 200
        && hit.entry.body.len() >= SHORTEST_GZIPPED
        && record.wire_size < record.body_size.min(LONGEST_JOINED as u64 / 2)
        && record.head.headers.get("content-encoding").is_none()
        && incoming.request.headers.list("accept-encoding").any(|coding| coding.eq_ignore_ascii_case(b"gzip"))
}
