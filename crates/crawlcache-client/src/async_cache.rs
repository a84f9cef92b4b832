//! Asking the cache without holding up the runtime.

use std::sync::Arc;

use crawlcache::{Cache, Lookup, Request, Step};
use tokio::sync::Semaphore;

/// How many calls wait on a remote store at once, each on a thread and a connection of its own.
const MOST_LOOKUPS: usize = 32;

/// A [`Cache`] for tokio tasks.
#[derive(Clone)]
pub struct AsyncCache {
    cache: Cache,
    turns: Arc<Semaphore>,
}

impl AsyncCache {
    /// Wraps a cache.
    pub fn new(cache: Cache) -> Self {
        Self { cache, turns: Arc::new(Semaphore::new(MOST_LOOKUPS)) }
    }

    /// The cache itself, whose calls may block.
    pub fn inner(&self) -> &Cache {
        &self.cache
    }

    /// Does the work on another thread if the store is remote, and otherwise at once.
    pub async fn with<T: Send + 'static>(
        &self,
        request: &Request,
        work: impl FnOnce(&Cache, &Request) -> T + Send + 'static,
    ) -> T {
        if !self.cache.location().is_remote() {
            return work(&self.cache, request);
        }
        self.apart(request, work).await
    }

    /// Does the work on another thread. This is for calls that wait for the writer.
    pub async fn apart<T: Send + 'static>(
        &self,
        request: &Request,
        work: impl FnOnce(&Cache, &Request) -> T + Send + 'static,
    ) -> T {
        let turn = Arc::clone(&self.turns).acquire_owned().await;
        let (cache, request) = (self.cache.clone(), request.clone());
        let task = tokio::task::spawn_blocking(move || (work(&cache, &request), turn).0);
        match task.await.map_err(|error| error.try_into_panic()) {
            Ok(done) => done,
            Err(Ok(panic)) => std::panic::resume_unwind(panic),
            // The runtime is shutting down, and is about to drop this future.
            Err(Err(_)) => std::future::pending().await,
        }
    }

    /// [`Cache::lookup`], without blocking while another caller fetches the same key.
    pub async fn lookup(&self, request: &Request) -> Lookup {
        let mut waited = None;
        loop {
            match self.with(request, move |cache, request| cache.poll(request, waited)).await {
                Step::Done(lookup) => return lookup,
                Step::Wait(wait) => tokio::time::sleep(waited.insert(wait).pause()).await,
            }
        }
    }
}
