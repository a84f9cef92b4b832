//! Opening and closing.

use std::sync::Arc;

use url::Url;

use crate::engine::Engine;
use crate::engine::shared::SharedStore;
use crate::store::Store;
use crate::{Counts, Error, Location, Settings};

/// A handle on one cache. Clones share it, across threads too; the last one saves what is queued.
///
/// Caches that a process opens at one location share their files, connections and writer thread. Each has
/// its own settings, sessions and counters.
#[derive(Clone)]
pub struct Cache {
    pub(crate) engine: Arc<Engine>,
    _closer: Arc<Closer>,
}

/// The writer thread keeps the engine alive, so it is this that tells when the users are gone.
struct Closer(Arc<Engine>);

impl Drop for Closer {
    fn drop(&mut self) {
        self.0.save_sessions();
        self.0.close();
    }
}

impl Cache {
    /// Opens the cache at `location`.
    ///
    /// A wrong setting, a folder that cannot be made and a cache from a newer release are errors.
    /// A damaged or full one is not: it misses until it can be written again.
    pub fn open(location: &Location, settings: Settings) -> Result<Self, Error> {
        settings.check()?;
        Ok(Self::new(location.clone(), SharedStore::open(location, &settings)?, settings))
    }

    /// A cache over a store of your own. `location` names it in messages.
    pub fn over(location: Location, store: Box<dyn Store>, settings: Settings) -> Self {
        Self::new(location, SharedStore::over(store, &settings), settings)
    }

    fn new(location: Location, shared: Arc<SharedStore>, settings: Settings) -> Self {
        let engine = Arc::new(Engine::new(location, shared, settings));
        Self { _closer: Arc::new(Closer(Arc::clone(&engine))), engine }
    }

    /// Where it is kept.
    pub fn location(&self) -> &Location {
        &self.engine.location
    }

    /// What it was opened with.
    pub fn settings(&self) -> &Settings {
        &self.engine.settings
    }

    /// A URL as it is stored and shown: normalised, with secrets masked.
    pub fn stored_url(&self, url: &Url) -> String {
        self.engine.keyer.stored_url(url)
    }

    /// What this handle did in this process.
    pub fn counts(&self) -> Counts {
        self.engine.process().counters.snapshot()
    }

    /// Waits until everything stored so far is committed, which otherwise takes some milliseconds.
    pub fn flush(&self) {
        self.engine.save_sessions();
        self.engine.queue().flush();
    }

    /// Waits until few writes are queued. Storing never waits, so call this in a loop that stores without
    /// downloading.
    pub fn wait_for_room(&self) {
        self.engine.queue().wait_for_room();
    }

    /// Commits, and closes the files unless another cache is using them. Any later use opens them again.
    pub fn close(&self) {
        self.engine.save_sessions();
        self.engine.close();
    }
}

impl std::fmt::Debug for Cache {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(formatter, "Cache({})", self.location())
    }
}
