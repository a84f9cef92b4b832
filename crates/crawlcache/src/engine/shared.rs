//! One store, queue and writer thread for all of a process's caches at one location.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::{Arc, Mutex, Weak};

use crawlcache_core::Mode;
use crawlcache_core::codec::Effort;

use crate::engine::flights::Flights;
use crate::engine::writer::Queue;
use crate::fork::{self, PerProcess};
use crate::store::{self, Store};
use crate::{Error, Location, Settings, lock};

static OPEN: Mutex<Vec<(StoreKey, Weak<SharedStore>)>> = Mutex::new(Vec::new());

type Warn = Arc<dyn Fn(&str) + Send + Sync>;

/// The location, and every setting that a store reads.
#[derive(PartialEq)]
struct StoreKey {
    location: Location,
    max_size: Option<u64>,
    history: u32,
    effort: Effort,
    create: bool,
    is_offline: bool,
}

impl StoreKey {
    /// `None` for a store that belongs to one cache.
    fn of(location: &Location, settings: &Settings) -> Option<Self> {
        let location = match location {
            Location::Folder(path) => Location::Folder(path.canonicalize().ok()?),
            Location::Remote(_) => location.clone(),
            Location::Memory | Location::Off => return None,
        };
        let Settings { max_size, history, effort, create, .. } = *settings;
        let is_offline = settings.policy.mode == Mode::Offline;
        Some(Self { location, max_size, history, effort, create, is_offline })
    }
}

pub(crate) struct SharedStore {
    store: Box<dyn Store>,
    /// Where the store's own warnings go: to the cache that last began to write.
    on_warning: Arc<Mutex<Warn>>,
    process: PerProcess<(Queue, Flights)>,
}

impl SharedStore {
    pub(crate) fn open(location: &Location, settings: &Settings) -> Result<Arc<Self>, Error> {
        let _hold = fork::hold();
        let find = |open: &[(StoreKey, Weak<Self>)], key: &StoreKey| {
            open.iter().filter(|(each, _)| each == key).find_map(|(_, shared)| shared.upgrade())
        };
        let on_warning = Arc::new(Mutex::new(Arc::clone(&settings.on_warning)));
        let current = Arc::clone(&on_warning);
        let forward = Arc::new(move |warning: &str| Arc::clone(&*lock(&current))(warning));
        // Opened even if it will be shared, since that is what finds a wrong location or password.
        let store = store::open(location, &Settings { on_warning: forward, ..settings.clone() })?;
        let Some(key) = StoreKey::of(location, settings) else { return Ok(Self::new(store, on_warning)) };
        let mut open = lock(&OPEN);
        open.retain(|(_, shared)| shared.strong_count() > 0);
        Ok(find(&open, &key).unwrap_or_else(|| {
            let shared = Self::new(store, on_warning);
            open.push((key, Arc::downgrade(&shared)));
            shared
        }))
    }

    pub(crate) fn over(store: Box<dyn Store>, settings: &Settings) -> Arc<Self> {
        Self::new(store, Arc::new(Mutex::new(Arc::clone(&settings.on_warning))))
    }

    fn new(store: Box<dyn Store>, on_warning: Arc<Mutex<Warn>>) -> Arc<Self> {
        let shared = Arc::new(Self { store, on_warning, process: PerProcess::default() });
        fork::watch(Arc::downgrade(&shared) as _);
        shared
    }

    pub(crate) fn queue(&self) -> &Queue {
        &self.process.get().0
    }

    pub(crate) fn flights(&self) -> &Flights {
        &self.process.get().1
    }

    pub(crate) fn send_warnings_to(&self, settings: &Settings) {
        let _hold = fork::hold();
        *lock(&self.on_warning) = Arc::clone(&settings.on_warning);
    }

    /// The only way to the store, which keeps it safe from forks and its callers from its panics.
    pub(crate) fn with_store<T>(
        &self,
        work: impl FnOnce(&dyn Store) -> Result<T, Error>,
    ) -> Result<T, Error> {
        let _hold = fork::hold();
        catch_unwind(AssertUnwindSafe(|| work(&*self.store)))
            .unwrap_or_else(|_| Err(Error::Unavailable("the store failed unexpectedly".into())))
    }
}

impl fork::Watcher for SharedStore {
    fn drain(&self) {
        self.queue().flush();
    }

    fn disconnect(&self) {
        self.store.disconnect();
    }
}

impl Drop for SharedStore {
    fn drop(&mut self) {
        let _hold = fork::hold();
        self.store.disconnect();
    }
}
