//! Keeps the sessions of this process, and saves them for the next.

use std::cell::Cell;
use std::sync::Arc;

use crawlcache_core::session::{Evidence, Exchange, Restored, Sessions, Visit};
use crawlcache_core::{Address, Entry, Key, Record, Request, Stored};

use crate::engine::Engine;
use crate::engine::writer::Job;
use crate::store::{Change, Read};
use crate::{fork, lock};

/// The store, as the decision on one request reads it.
pub(super) struct Reader<'a> {
    engine: &'a Engine,
    request: &'a Request,
    how: Read,
    was_unreadable: Cell<bool>,
}

impl Stored for Reader<'_> {
    fn entry(&self, address: &Address) -> Option<Entry> {
        let read = self.engine.read(&address.key, self.how).inspect_err(|error| {
            self.was_unreadable.set(true);
            self.engine.fault("read", error, "such requests are misses");
        });
        read.ok().flatten()
    }

    fn evidence(&self, address: &Address) -> Evidence {
        Evidence::of(self.engine.read(&address.key, Read { body: true, ..self.how }).ok().flatten())
    }

    fn was_unreadable(&self) -> bool {
        self.was_unreadable.get()
    }

    fn trusts_sender(&self, record: &Record) -> bool {
        self.engine.trusts_sender(self.request, record)
    }
}

impl Engine {
    /// Who makes a request. Cookies that are new to this process may be those of a saved session.
    pub(crate) fn visit(&self, request: &Request) -> Visit {
        let now = self.now();
        let (mut caller, strangers) = self.with_sessions(|sessions| {
            let caller = sessions.identify(&self.keyer, request, now);
            let strangers = sessions.strangers(&caller, request.control.jar);
            (caller, strangers)
        });
        if let Some(session) = Restored::read(&strangers, request, |key| self.peek(key)) {
            caller = self.with_sessions(|sessions| {
                sessions.restore(session, now);
                sessions.identify(&self.keyer, request, now)
            });
        }
        let _hold = fork::hold();
        Visit::new(&self.keyer, request, caller)
    }

    pub(super) fn exchange<'a>(&'a self, request: &'a Request, visit: &'a Visit) -> Exchange<'a> {
        Exchange { keyer: &self.keyer, policy: &self.settings.policy, request, visit }
    }

    pub(super) fn reader<'a>(&'a self, request: &'a Request, how: Read) -> Reader<'a> {
        Reader { engine: self, request, how, was_unreadable: Cell::new(false) }
    }

    /// An entry that a session refers to. One that cannot be read is as good as none.
    pub(super) fn peek(&self, key: &Key) -> Option<Entry> {
        self.read(key, Read::INSPECT).ok().flatten()
    }

    pub(super) fn with_sessions<T>(&self, work: impl FnOnce(&mut Sessions) -> T) -> T {
        let _hold = fork::hold();
        work(&mut lock(&self.sessions))
    }

    /// Queues the sessions that were used last, since their cookies may be saved and loaded again.
    pub(crate) fn save_sessions(self: &Arc<Self>) {
        if self.is_recording() && self.with_sessions(|sessions| sessions.has_unsaved()) {
            let now = self.now();
            for entry in self.with_sessions(|sessions| sessions.save(now)) {
                self.submit(Job::ready(Change::Put(Arc::new(entry)), None));
            }
        }
    }
}
