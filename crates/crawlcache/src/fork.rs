//! Surviving `fork`.
//!
//! A child gets the parent's memory with one thread, so it must inherit no held lock and no open
//! SQLite connection (whose file locks it would wrongly believe its own). Work that takes shared
//! locks runs under a [`hold`]; a fork waits for those to end and closes the connections first.
//! What belongs to one process, such as its writer thread, lives in a [`PerProcess`].

use std::cell::Cell;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Mutex, OnceLock, PoisonError, RwLock, RwLockReadGuard, Weak};

use crate::lock;

static GATE: RwLock<()> = RwLock::new(());
static GENERATION: AtomicU64 = AtomicU64::new(0);
static WATCHERS: Mutex<Vec<Weak<dyn Watcher>>> = Mutex::new(Vec::new());

thread_local! {
    static HOLDING: Cell<bool> = const { Cell::new(false) };
}

/// Something that has to prepare for a fork.
#[cfg_attr(not(unix), allow(dead_code))]
pub(crate) trait Watcher: Send + Sync {
    /// Commits queued writes, so that the child sees them.
    fn drain(&self);
    /// Closes files and sockets, to be opened again on their next use. Nothing else is running.
    fn disconnect(&self);
}

pub(crate) fn watch(watcher: Weak<dyn Watcher>) {
    #[cfg(unix)]
    handlers::install();
    let _hold = hold();
    let mut watchers = lock(&WATCHERS);
    watchers.retain(|each| each.strong_count() > 0);
    watchers.push(watcher);
}

/// Keeps forks waiting while it lives. Never wait for the writer thread under one.
pub(crate) struct Hold(Option<RwLockReadGuard<'static, ()>>);

pub(crate) fn hold() -> Hold {
    Hold((!HOLDING.replace(true)).then(|| GATE.read().unwrap_or_else(PoisonError::into_inner)))
}

impl Drop for Hold {
    fn drop(&mut self) {
        if self.0.is_some() {
            HOLDING.set(false);
        }
    }
}

/// A value that each process makes anew, leaving its parent's untouched.
pub struct PerProcess<T> {
    generation: u64,
    value: T,
    of_child: OnceLock<Box<Self>>,
}

impl<T: Default> Default for PerProcess<T> {
    fn default() -> Self {
        Self {
            generation: GENERATION.load(Ordering::Relaxed),
            value: T::default(),
            of_child: OnceLock::new(),
        }
    }
}

impl<T: Default> PerProcess<T> {
    /// The value of this process.
    pub fn get(&self) -> &T {
        if self.generation == GENERATION.load(Ordering::Relaxed) {
            &self.value
        } else {
            self.of_child.get_or_init(Box::default).get()
        }
    }
}

#[cfg(unix)]
mod handlers {
    use std::cell::RefCell;
    use std::sync::{Arc, Once, RwLockWriteGuard};

    use super::*;

    thread_local! {
        static CLOSED_GATE: RefCell<Option<RwLockWriteGuard<'static, ()>>> = const { RefCell::new(None) };
    }

    #[allow(unsafe_code)]
    pub(super) fn install() {
        static INSTALLED: Once = Once::new();
        // SAFETY: the handlers are plain functions that live as long as the process.
        INSTALLED.call_once(|| unsafe {
            libc::pthread_atfork(Some(before), Some(after), Some(after_in_child));
        });
    }

    fn watchers() -> Vec<Arc<dyn Watcher>> {
        let _hold = hold();
        lock(&WATCHERS).iter().filter_map(Weak::upgrade).collect()
    }

    extern "C" fn before() {
        watchers().iter().for_each(|watcher| watcher.drain());
        CLOSED_GATE.set(Some(GATE.write().unwrap_or_else(PoisonError::into_inner)));
        HOLDING.set(true);
        watchers().iter().for_each(|watcher| watcher.disconnect());
    }

    extern "C" fn after() {
        HOLDING.set(false);
        CLOSED_GATE.take();
    }

    extern "C" fn after_in_child() {
        GENERATION.fetch_add(1, Ordering::Relaxed);
        crate::sigterm::forget_parent();
        after();
    }
}
