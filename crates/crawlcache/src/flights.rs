//! One fetcher per key: in this process by a table, across processes by the store's leases.

use std::collections::HashMap;
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use crawlcache_core::Key;

use crate::engine::Engine;
use crate::lock;
use crate::store::Grant;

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
    /// Leases on a remote store, which the writer thread gives up so that no caller waits for that.
    landed: Mutex<Vec<Key>>,
}

struct Active {
    id: u64,
    /// False while the lease is still being asked for.
    is_fetching: bool,
    awaited_until: Instant,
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
    pub(crate) fn start(engine: &Arc<Engine>, key: Key) -> Result<Self, Taken> {
        engine.pace();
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
            if self.engine.location.is_remote() {
                lock(&flights.landed).push(self.key);
                self.engine.wake_writer();
            } else {
                let _ = self.engine.with_store(|store| store.release(&self.key, flights.owner));
            }
        }
    }
}

pub(crate) fn renew_leases(engine: &Engine) {
    let flights = &engine.process().flights;
    let now = Instant::now();
    let awaited =
        |(key, active): (&Key, &Active)| (active.is_fetching && active.awaited_until > now).then_some(*key);
    let keys: Vec<Key> = lock(&flights.active).iter().filter_map(awaited).collect();
    set_leases(engine, &keys, LEASE);
}

/// Returns whether any flight had landed.
pub(crate) fn release_leases(engine: &Engine) -> bool {
    let flights = &engine.process().flights;
    let mut keys = std::mem::take(&mut *lock(&flights.landed));
    let any_landed = !keys.is_empty();
    keys.retain(|key| !lock(&flights.active).contains_key(key));
    set_leases(engine, &keys, Duration::ZERO);
    any_landed
}

fn set_leases(engine: &Engine, keys: &[Key], time: Duration) {
    if !keys.is_empty() {
        let _ = engine.with_store(|store| store.set_leases(keys, engine.process().flights.owner, time));
    }
}
