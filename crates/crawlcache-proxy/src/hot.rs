//! Replies kept ready to send, by the very bytes of their requests.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::{Duration, Instant};

use bytes::Bytes;
use crawlcache::{Cache, Control, Hit, Request};
use crawlcache_client::AsyncCache;
use crawlcache_core::coding;

use crate::framing::has_body;
use crate::incoming::Incoming;
use crate::replies::hit_bytes;

/// With the 100 ms in which a write reaches other processes, a change is seen within a second.
const LIFETIME: Duration = Duration::from_millis(900);
const CAPACITY: u64 = 64 << 20;
/// So few that each can hold the longest reply.
const SHARDS: usize = 4;
const LONGEST_KEPT: usize = 8 << 20;
/// Compressing a page costs as much as sending it many times, so only one in demand is.
const USES_BEFORE_GZIP: u64 = 8;
/// A reply that is used more often than this in one life is in demand, and not being polled.
const MOST_POLLS: u64 = 30;
const SHORTEST_GZIPPED: usize = 1024;
const LONGEST_GZIPPED: usize = 32 << 20;

struct Ready {
    /// `None` while it is too long to keep, which compressing it may change.
    bytes: Option<[Bytes; 2]>,
    /// Its body is the end of `bytes`.
    hit: Hit,
    is_gzipped: bool,
    since: Moment,
    uses: AtomicU64,
    /// How many of those came before this life.
    earlier_uses: u64,
}

/// When a lookup began.
#[derive(Clone, Copy)]
pub(crate) struct Moment {
    time: Instant,
    changes: u64,
}

#[derive(Clone)]
struct BySize;

impl quick_cache::Weighter<Vec<u8>, Arc<Ready>> for BySize {
    fn weight(&self, request: &Vec<u8>, ready: &Arc<Ready>) -> u64 {
        (request.len() + ready.bytes.as_ref().map_or(0, |[head, body]| head.len() + body.len()) + 2048) as u64
    }
}

pub(crate) struct Hot {
    ready: quick_cache::sync::Cache<Vec<u8>, Arc<Ready>, BySize>,
    changes: AtomicU64,
}

impl Hot {
    pub(crate) fn new() -> Self {
        let options = quick_cache::OptionsBuilder::new()
            .shards(SHARDS)
            .estimated_items_capacity(4096)
            .weight_capacity(CAPACITY)
            .build()
            .expect("both capacities are set");
        let ready =
            quick_cache::sync::Cache::with_options(options, BySize, Default::default(), Default::default());
        Self { ready, changes: AtomicU64::new(0) }
    }

    pub(crate) fn now(&self) -> Moment {
        Moment { time: Instant::now(), changes: self.changes.load(Ordering::Acquire) }
    }

    /// Ends every reply's life, after this proxy has replaced or dropped an entry.
    pub(crate) fn expire_all(&self) {
        self.changes.fetch_add(1, Ordering::Release);
    }

    pub(crate) fn get(&self, cache: &Cache, request: &[u8]) -> Option<[Bytes; 2]> {
        let (ready, now) = (self.ready.get(request)?, self.now());
        let is_current = now.changes == ready.since.changes && now.time < ready.since.time + LIFETIME;
        let bytes = ready.bytes.as_ref().filter(|_| is_current)?;
        ready.uses.fetch_add(1, Ordering::Relaxed);
        cache.count_again(&ready.hit);
        Some(bytes.clone())
    }

    /// The reply for `key` after its life has ended, if the store still has it. This decodes nothing.
    pub(crate) async fn renew(
        &self,
        cache: &AsyncCache,
        key: &[u8],
        incoming: &Incoming,
    ) -> Option<[Bytes; 2]> {
        let (earlier, since) = (self.ready.get(key).filter(|ready| ready.bytes.is_some())?, self.now());
        let is_gzipped = earlier.is_gzipped;
        let is_unordered = earlier.uses.load(Ordering::Relaxed) > earlier.earlier_uses + MOST_POLLS;
        let again = move |cache: &Cache, request: &Request| {
            let control = Control { is_unordered, ..request.control.clone() };
            cache.hit_again(&Request { control, ..request.clone() }, &earlier.hit)
        };
        let hit = cache.with(&incoming.request, again).await?;
        Some(self.keep(cache.inner(), key, incoming, *hit, is_gzipped, since))
    }

    /// A hit as it is sent. It is kept for `key`, if the cache would repeat it.
    pub(crate) fn keep(
        &self,
        cache: &Cache,
        key: &[u8],
        incoming: &Incoming,
        mut hit: Hit,
        mut is_gzipped: bool,
        since: Moment,
    ) -> [Bytes; 2] {
        if !incoming.keeps_alive() || !cache.would_repeat(&incoming.request, &hit, LIFETIME) {
            return hit_bytes(incoming, &hit, None, is_gzipped);
        }
        let digest = hit.entry.record.body_digest;
        let earlier = self.ready.get(key).filter(|ready| ready.hit.entry.record.body_digest == digest);
        let mut uses = earlier.map_or(0, |earlier| earlier.uses.load(Ordering::Relaxed)) + 1;
        if !is_gzipped && uses >= USES_BEFORE_GZIP && suits_gzip(incoming, &hit) {
            (hit.entry.body, is_gzipped, uses) = (coding::gzip(&hit.entry.body).into(), true, 0);
        }
        let parts = hit_bytes(incoming, &hit, None, is_gzipped);
        let bytes = (parts[1].len() <= LONGEST_KEPT).then(|| parts.clone());
        let sent =
            if has_body(&incoming.request.method, &hit.entry.record.head) { hit.entry.body.len() } else { 0 };
        hit.entry.body = match &bytes {
            Some([whole, rest]) if rest.is_empty() => whole.slice(whole.len() - sent..),
            Some([_, body]) => body.clone(),
            None => Bytes::new(),
        };
        self.ready.insert(
            key.to_vec(),
            Arc::new(Ready { bytes, hit, is_gzipped, since, uses: uses.into(), earlier_uses: uses }),
        );
        parts
    }
}

/// Only what the origin itself compressed is compressed again.
fn suits_gzip(incoming: &Incoming, hit: &Hit) -> bool {
    let record = &hit.entry.record;
    record.head.status == 200
        && (SHORTEST_GZIPPED..=LONGEST_GZIPPED).contains(&hit.entry.body.len())
        && record.wire_size < record.body_size.min(LONGEST_KEPT as u64 / 2)
        && record.head.headers.get("content-encoding").is_none()
        && incoming.request.headers.list("accept-encoding").any(|coding| coding.eq_ignore_ascii_case(b"gzip"))
}
