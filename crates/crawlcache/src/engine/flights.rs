//! One fetcher per key: in this process by a table, across processes by the store's leases.

use std::collections::HashMap;
use std::sync::{Arc, Mutex};
use std::thread::{self, ThreadId};
use std::time::{Duration, Instant};

use crawlcache_core::Key;

use crate::engine::Engine;
use crate::engine::shared::SharedStore;
use crate::lock;
use crate::store::Grant;

/// How long others wait for an origin that has not answered.
pub(crate) const PATIENCE: Duration = Duration::from_secs(30);
/// How long they wait for the next piece of a body.
const STREAM_PATIENCE: Duration = Duration::from_secs(10);
/// A caller may leave its stream unread, and itself be the one who asks again. So a pause is awaited for
/// only this long for each caller that waits.
const PATIENCE_PER_WAITER: Duration = Duration::from_secs(1);
/// A waiter on another thread than the stream's is hardly its reader, and counts as this many.
const OTHER_THREAD_WEIGHT: u32 = 5;
/// A lease is renewed while its fetch lasts, so it can be short, and a killed holder stalls nobody.
const LEASE: Duration = Duration::from_secs(3);

pub(crate) struct Flights {
    /// Names this process in leases.
    owner: u64,
    active: Mutex<HashMap<Key, Active>>,
    /// Leases on a remote store, which the writer thread gives up so that no caller waits for that.
    landed: Mutex<Vec<Key>>,
}

struct Active {
    id: u64,
    /// False while the lease is still being asked for.
    is_fetching: bool,
    heard_at: Instant,
    /// The thread that got the last piece of the reply; `None` before its head.
    reader: Option<ThreadId>,
    waiters: u32,
}

impl Active {
    fn is_awaited(&self, waiters: u32) -> bool {
        let while_paused = PATIENCE_PER_WAITER.saturating_mul(waiters.max(1)).min(STREAM_PATIENCE);
        self.heard_at.elapsed() < if self.reader.is_some() { while_paused } else { PATIENCE }
    }
}

impl Default for Flights {
    fn default() -> Self {
        Self { owner: unique_id(), active: Mutex::default(), landed: Mutex::default() }
    }
}

/// A forked child repeats its parent's random numbers, but not its process id.
fn unique_id() -> u64 {
    fastrand::u64(..) ^ u64::from(std::process::id())
}

/// The right to fetch one key. Dropping it lets the next caller in.
pub(crate) struct Flight {
    engine: Arc<Engine>,
    key: Key,
    id: u64,
    /// An earlier holder may have stored the entry since the caller last read it.
    pub(crate) follows_another: bool,
}

/// Someone else is fetching. The number names the caller, or is zero for another process.
pub(crate) struct Taken(pub(crate) u64);

impl Flight {
    /// `is_new` says that the caller has not been waiting already.
    pub(crate) fn start(engine: &Arc<Engine>, key: Key, is_new: bool) -> Result<Self, Taken> {
        // Event loops look up a remote store on other threads, which may block. Any other is told to wait.
        if engine.location.is_remote() {
            engine.queue().wait_for_room();
        } else if engine.queue().is_behind() {
            return Err(Taken(0));
        }
        let (flights, id) = (engine.shared.flights(), fastrand::u64(1..));
        {
            let mut active = lock(&flights.active);
            if let Some(other) = active.get_mut(&key) {
                other.waiters = other.waiters.saturating_add(is_new.into());
                let is_elsewhere = other.reader != Some(thread::current().id());
                if other.is_awaited(other.waiters.max(u32::from(is_elsewhere) * OTHER_THREAD_WEIGHT)) {
                    return Err(Taken(if other.is_fetching { other.id } else { 0 }));
                }
            }
            let heard_at = Instant::now();
            active.insert(key, Active { id, is_fetching: false, heard_at, reader: None, waiters: 0 });
        }
        // A store that cannot lease only costs a second download.
        let grant =
            engine.with_store(|store| store.take_lease(&key, flights.owner, LEASE)).unwrap_or(Grant::Next);
        if grant != Grant::Refused {
            lock(&flights.active).entry(key).and_modify(|active| active.is_fetching = true);
            Ok(Self { engine: Arc::clone(engine), key, id, follows_another: grant == Grant::Next })
        } else {
            lock(&flights.active).remove(&key);
            Err(Taken(0))
        }
    }

    pub(crate) fn progressed(&self) {
        if let Some(active) = lock(&self.engine.shared.flights().active).get_mut(&self.key) {
            (active.heard_at, active.reader) = (Instant::now(), Some(thread::current().id()));
        }
    }
}

impl Drop for Flight {
    fn drop(&mut self) {
        let flights = self.engine.shared.flights();
        let mut active = lock(&flights.active);
        if active.get(&self.key).is_some_and(|current| current.id == self.id) {
            active.remove(&self.key);
            drop(active);
            if self.engine.location.is_remote() {
                lock(&flights.landed).push(self.key);
                self.engine.wake_writer();
            } else {
                let _ = self.engine.with_store(|store| store.release(&self.key, flights.owner));
            }
        }
    }
}

pub(crate) fn renew_leases(shared: &SharedStore) {
    let flights = shared.flights();
    let awaited = |(key, active): (&Key, &Active)| {
        (active.is_fetching && active.is_awaited(OTHER_THREAD_WEIGHT)).then_some(*key)
    };
    let keys: Vec<Key> = lock(&flights.active).iter().filter_map(awaited).collect();
    set_leases(shared, &keys, LEASE);
}

/// Returns whether any flight had landed.
pub(crate) fn release_leases(shared: &SharedStore) -> bool {
    let flights = shared.flights();
    let mut keys = std::mem::take(&mut *lock(&flights.landed));
    let any_landed = !keys.is_empty();
    keys.retain(|key| !lock(&flights.active).contains_key(key));
    set_leases(shared, &keys, Duration::ZERO);
    any_landed
}

fn set_leases(shared: &SharedStore, keys: &[Key], time: Duration) {
    if !keys.is_empty() {
        let _ = shared.with_store(|store| store.set_leases(keys, shared.flights().owner, time));
    }
}
