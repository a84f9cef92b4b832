//! One fetcher per key: in this process by a table, across processes by the store's leases.

use std::collections::HashMap;
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use crawlcache_core::Key;

use crate::engine::Engine;
use crate::lock;

/// How long others wait for an origin that has not answered.
pub(crate) const PATIENCE: Duration = Duration::from_secs(30);
/// How long they wait for the next piece of a body. A caller may never read its stream, and may
/// itself be the one who asks again.
const STREAM_PATIENCE: Duration = Duration::from_secs(1);
/// A lease is renewed while its fetch lasts, so it can be short, and a killed holder stalls nobody.
const LEASE: Duration = Duration::from_secs(3);

pub(crate) struct Flights {
    /// Names this process in leases.
    owner: u64,
    active: Mutex<HashMap<Key, Active>>,
}

struct Active {
    id: u64,
    /// False while the lease is still being asked for.
    is_fetching: bool,
    awaited_until: Instant,
}

impl Default for Flights {
    fn default() -> Self {
        Self { owner: unique_id(), active: Mutex::default() }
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
}

/// Someone else is fetching. The number names the caller, or is zero for another process.
pub(crate) struct Taken(pub(crate) u64);

impl Flight {
    pub(crate) fn start(engine: &Arc<Engine>, key: Key) -> Result<Self, Taken> {
        let flights = &engine.process().flights;
        let (id, now) = (fastrand::u64(1..), Instant::now());
        {
            let mut active = lock(&flights.active);
            if let Some(other) = active.get(&key).filter(|other| other.awaited_until > now) {
                return Err(Taken(if other.is_fetching { other.id } else { 0 }));
            }
            active.insert(key, Active { id, is_fetching: false, awaited_until: now + PATIENCE });
        }
        // A store that cannot lease only costs a second download.
        if engine.with_store(|store| store.lease(&key, flights.owner, LEASE)).unwrap_or(true) {
            lock(&flights.active).entry(key).and_modify(|active| active.is_fetching = true);
            Ok(Self { engine: Arc::clone(engine), key, id })
        } else {
            lock(&flights.active).remove(&key);
            Err(Taken(0))
        }
    }

    pub(crate) fn progressed(&self) {
        if let Some(active) = lock(&self.engine.process().flights.active).get_mut(&self.key) {
            active.awaited_until = Instant::now() + STREAM_PATIENCE;
        }
    }
}

impl Drop for Flight {
    fn drop(&mut self) {
        let flights = &self.engine.process().flights;
        let mut active = lock(&flights.active);
        if active.get(&self.key).is_some_and(|current| current.id == self.id) {
            active.remove(&self.key);
            drop(active);
            let _ = self.engine.with_store(|store| store.release(&self.key, flights.owner));
        }
    }
}

pub(crate) fn renew_leases(engine: &Engine) {
    let flights = &engine.process().flights;
    let now = Instant::now();
    let awaited =
        |(key, active): (&Key, &Active)| (active.is_fetching && active.awaited_until > now).then_some(*key);
    let keys: Vec<Key> = lock(&flights.active).iter().filter_map(awaited).collect();
    for key in keys {
        let _ = engine.with_store(|store| store.lease(&key, flights.owner, LEASE));
    }
}
