//! Makes a dead service cost one wait. After it, calls fail at once, until a thread that no request
//! waits for finds the service alive again.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::{Arc, Mutex, Weak};
use std::thread::{self, Thread};
use std::time::{Duration, Instant};

use super::backend::{Backend, Failure};
use crate::{fork, lock};

const FIRST_PAUSE: Duration = Duration::from_millis(250);
const USUAL_PAUSE: Duration = Duration::from_secs(1);
/// A service that passes the probe and fails again this soon is left alone twice as long each time.
const RELAPSE: Duration = Duration::from_secs(10);
const LONGEST_PAUSE: Duration = Duration::from_secs(30);

pub(super) struct Breaker {
    backend: Box<dyn Backend>,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    outage: Option<Failure>,
    prober: Option<Thread>,
    first_pause: Duration,
    recovered_at: Option<Instant>,
}

impl Breaker {
    pub(super) fn new(backend: Box<dyn Backend>) -> Arc<Self> {
        Arc::new(Self { backend, state: Mutex::default() })
    }

    pub(super) fn has_atomics(&self) -> bool {
        self.backend.atomics().is_some()
    }

    pub(super) fn call<T>(
        self: &Arc<Self>,
        work: impl FnOnce(&dyn Backend) -> Result<T, Failure>,
    ) -> Result<T, Failure> {
        if let Some(Failure::Down(why) | Failure::Denied(why)) = self.outage() {
            return Err(Failure::Down(why));
        }
        work(&*self.backend).inspect_err(|failure| self.trip(failure))
    }

    /// Like [`Self::call`], for a write: credentials that only allow reading still give hits.
    pub(super) fn change<T>(
        self: &Arc<Self>,
        work: impl FnOnce(&dyn Backend) -> Result<T, Failure>,
    ) -> Result<T, Failure> {
        self.call(|backend| match work(backend) {
            Err(Failure::Denied(why)) => Err(Failure::Refused(why)),
            other => other,
        })
    }

    /// Also ends the prober, which a forked child would lack. The next call starts another.
    pub(super) fn disconnect(&self) {
        lock(&self.state).prober.take().inspect(Thread::unpark);
        self.backend.disconnect();
    }

    fn outage(self: &Arc<Self>) -> Option<Failure> {
        let mut state = lock(&self.state);
        if state.outage.is_some() && state.prober.is_none() {
            let (breaker, pause) = (Arc::downgrade(self), state.first_pause);
            let prober = thread::Builder::new().name("crawlcache-probe".into());
            match prober.spawn(move || probe_until_alive(&breaker, pause)) {
                Ok(prober) => state.prober = Some(prober.thread().clone()),
                Err(_) => state.outage = None,
            }
        }
        state.outage.clone()
    }

    fn trip(self: &Arc<Self>, failure: &Failure) {
        let mut state = lock(&self.state);
        if matches!(failure, Failure::Refused(_)) || state.outage.is_some() {
            return;
        }
        let is_relapse = state.recovered_at.is_some_and(|time| time.elapsed() < RELAPSE);
        state.first_pause = if is_relapse { LONGEST_PAUSE.min(state.first_pause * 2) } else { FIRST_PAUSE };
        state.outage = Some(failure.clone());
        drop(state);
        self.outage();
    }

    /// Returns whether this thread should probe again.
    fn probe(&self) -> bool {
        let is_prober = |state: &State| state.prober.as_ref().map(Thread::id) == Some(thread::current().id());
        if !is_prober(&lock(&self.state)) {
            return false;
        }
        let failure = catch_unwind(AssertUnwindSafe(|| self.backend.probe())).map_or(None, Result::err);
        let mut state = lock(&self.state);
        if is_prober(&state) {
            state.outage = failure.filter(|failure| !matches!(failure, Failure::Refused(_)));
            if state.outage.is_none() {
                (state.prober, state.recovered_at) = (None, Some(Instant::now()));
            }
        }
        is_prober(&state)
    }
}

fn probe_until_alive(breaker: &Weak<Breaker>, mut pause: Duration) {
    loop {
        thread::park_timeout(pause);
        let _hold = fork::hold();
        if !breaker.upgrade().is_some_and(|breaker| breaker.probe()) {
            return;
        }
        pause = USUAL_PAUSE.min(pause * 2);
    }
}
