//! The state behind a [`Cache`](crate::Cache), shared with its writer thread.

pub(crate) mod flights;
pub(crate) mod recent_redirects;
pub(crate) mod shared;
pub(crate) mod writer;

use std::collections::HashMap;
use std::sync::atomic::AtomicBool;
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant, SystemTime};

use crawlcache_core::session::Sessions;
use crawlcache_core::soft_error::Notices;
use crawlcache_core::{Digest, Entry, Key, Keyer, Mode};

use self::recent_redirects::RecentRedirects;
use crate::counters::Counters;
use crate::engine::shared::SharedStore;
use crate::engine::writer::Queue;
use crate::fork::PerProcess;
use crate::store::{Read, Store};
use crate::{Error, Location, Settings, is_due};

const WARNING_INTERVAL: Duration = Duration::from_hours(1);

pub(crate) struct Engine {
    pub(crate) location: Location,
    pub(crate) settings: Settings,
    pub(crate) keyer: Keyer,
    pub(crate) redirects: Mutex<RecentRedirects>,
    pub(crate) notices: Mutex<Notices>,
    /// For each sender and site, whether every request went out unchanged. A site alone has connections
    /// that are logged in.
    pub(crate) senders: Mutex<HashMap<Digest, bool>>,
    pub(crate) sessions: Mutex<Sessions>,
    pub(crate) opened_at: SystemTime,
    pub(crate) shared: Arc<SharedStore>,
    process: PerProcess<Process>,
}

/// What a forked child must not share with its parent.
#[derive(Default)]
pub(crate) struct Process {
    /// The writer thread knows of it.
    pub(crate) is_member: AtomicBool,
    pub(crate) counters: Counters,
    /// Held while evidence is read and written back.
    pub(crate) evidence: Mutex<()>,
    warned_at: Mutex<Option<Instant>>,
}

impl Engine {
    pub(crate) fn new(location: Location, shared: Arc<SharedStore>, settings: Settings) -> Self {
        Self {
            location,
            keyer: Keyer::new(settings.key.clone()).in_mode(settings.policy.mode),
            redirects: Mutex::default(),
            notices: Mutex::default(),
            senders: Mutex::default(),
            sessions: Mutex::new(Sessions::new(fastrand::u64(..))),
            opened_at: (settings.clock)(),
            settings,
            shared,
            process: PerProcess::default(),
        }
    }

    pub(crate) fn process(&self) -> &Process {
        self.process.get()
    }

    pub(crate) fn queue(&self) -> &Queue {
        self.shared.queue()
    }

    pub(crate) fn now(&self) -> SystemTime {
        (self.settings.clock)()
    }

    pub(crate) fn count(&self, group: &'static str, detail: &'static str, count: u64) {
        self.process().counters.add(group, detail, count);
    }

    /// Whether requests may change the store.
    pub(crate) fn is_recording(&self) -> bool {
        self.settings.policy.mode != Mode::Offline && self.location != Location::Off
    }

    pub(crate) fn with_store<T>(
        &self,
        work: impl FnOnce(&dyn Store) -> Result<T, Error>,
    ) -> Result<T, Error> {
        self.shared.with_store(work)
    }

    /// Reads an entry, queued or committed.
    pub(crate) fn read(&self, key: &Key, read: Read) -> Result<Option<Entry>, Error> {
        match self.queue().pending(key) {
            Some(pending) => Ok(pending),
            None => self.with_store(|store| store.get(key, read)),
        }
    }

    /// Counts a fault, and warns of it unless there has been a warning lately.
    pub(crate) fn fault(&self, kind: &'static str, error: &Error, consequence: &str) {
        self.count("fault", kind, 1);
        self.warn(|| format!("cannot {kind} the cache at {} ({error}); {consequence}", self.location));
    }

    /// Warns, unless there has been a warning lately.
    pub(crate) fn warn(&self, message: impl FnOnce() -> String) {
        if is_due(&self.process().warned_at, WARNING_INTERVAL) {
            (self.settings.on_warning)(&message());
        }
    }
}
