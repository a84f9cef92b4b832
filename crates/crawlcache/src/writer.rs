//! The write queue, and the thread that empties it in batches.

use std::collections::{HashMap, VecDeque};
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Condvar, Mutex, MutexGuard, OnceLock, PoisonError};
use std::time::{Duration, Instant};

use crawlcache_core::{Entry, Key, Refusal};

use crate::engine::Engine;
use crate::flights::{self, Flight};
use crate::store::Change;
use crate::{Error, lock};

/// Callers wait while this many bytes are queued.
const QUEUE_BYTES: usize = 16 << 20;
/// On a remote store they wait when they look up, so that storing never holds up an event loop. Only
/// writes that follow no lookup wait in the queue, and only when there are this many bytes of them.
const UNPACED_BYTES: usize = 4 * QUEUE_BYTES;
/// What a job weighs besides its body.
const JOB_OVERHEAD: usize = 2 << 10;
const BATCH_BYTES: usize = 2 << 20;
/// How long a write waits for company.
const LINGER: Duration = Duration::from_millis(25);
/// How often leases are renewed and counters saved.
const TICK: Duration = Duration::from_secs(1);

type Prepare = Box<dyn FnOnce(&Engine) -> Result<Change, Refusal> + Send>;

/// One write. It is prepared by whoever needs it first, which is normally the writer thread, so
/// decoding and judging a reply cost its caller nothing.
pub(crate) struct Job {
    key: Key,
    weight: usize,
    /// It has a flight, which waited for room in the queue before it started.
    is_paced: bool,
    prepare: Mutex<Option<Prepare>>,
    prepared: OnceLock<Result<Change, Refusal>>,
    /// Kept until the commit, so that other processes wait for the entry rather than fetch it.
    flight: Mutex<Option<Flight>>,
}

impl Job {
    pub(crate) fn new(
        key: Key,
        size: usize,
        flight: Option<Flight>,
        prepare: impl FnOnce(&Engine) -> Result<Change, Refusal> + Send + 'static,
    ) -> Arc<Self> {
        let prepare = Mutex::new(Some(Box::new(prepare) as Prepare));
        Arc::new(Self {
            key,
            weight: size + JOB_OVERHEAD,
            is_paced: flight.is_some(),
            prepare,
            prepared: OnceLock::new(),
            flight: Mutex::new(flight),
        })
    }

    pub(crate) fn ready(change: Change, flight: Option<Flight>) -> Arc<Self> {
        Self::new(change.key(), change.size(), flight, |_| Ok(change))
    }

    pub(crate) fn prepared(&self, engine: &Engine) -> &Result<Change, Refusal> {
        let prepared = self.prepared.get_or_init(|| {
            let prepare = lock(&self.prepare).take().ok_or(Refusal::Undecodable)?;
            catch_unwind(AssertUnwindSafe(|| prepare(engine))).unwrap_or(Err(Refusal::Undecodable))
        });
        if prepared.is_err() {
            self.land();
        }
        prepared
    }

    fn land(&self) {
        let flight = lock(&self.flight).take();
        drop(flight);
    }
}

#[derive(Default)]
pub(crate) struct Queue {
    state: Mutex<State>,
    running: AtomicBool,
    work: Condvar,
    progress: Condvar,
}

#[derive(Default)]
struct State {
    /// Jobs stay here until they are committed.
    jobs: VecDeque<Arc<Job>>,
    by_key: HashMap<Key, Vec<Arc<Job>>>,
    bytes: usize,
    unpaced_bytes: usize,
    /// There is work other than jobs.
    is_woken: bool,
    finished: u64,
    /// Someone waits for `finished` to get this far.
    awaited: u64,
    stopping: bool,
}

impl Queue {
    /// What the queued writes make of `key`; `None` if they leave it as the store has it.
    pub(crate) fn pending(&self, key: &Key, engine: &Engine) -> Option<Option<Entry>> {
        let jobs = lock(&self.state).by_key.get(key)?.clone();
        jobs.iter().rev().find_map(|job| match job.prepared(engine).as_ref().ok()? {
            Change::Put(entry) => Some(Some(Entry::clone(entry))),
            Change::Delete(_) => Some(None),
        })
    }

    pub(crate) fn flush(&self) {
        let mut state = lock(&self.state);
        let target = state.finished + state.jobs.len() as u64;
        state.awaited = target;
        self.work.notify_one();
        drop(self.wait_while(state, |state| state.finished < target));
    }

    /// Waits on the writer thread, for as long as there is one.
    fn wait_while<'a>(
        &self,
        state: MutexGuard<'a, State>,
        busy: impl Fn(&State) -> bool,
    ) -> MutexGuard<'a, State> {
        let waiting = |state: &mut State| busy(state) && self.running.load(Ordering::Acquire);
        self.progress.wait_while(state, waiting).unwrap_or_else(PoisonError::into_inner)
    }

    /// The jobs that are due, or none after a tick without any.
    fn next_batch(&self) -> Vec<Arc<Job>> {
        let wait = |state, time, idle: fn(&mut State) -> bool| {
            self.work.wait_timeout_while(state, time, idle).unwrap_or_else(PoisonError::into_inner).0
        };
        let state = wait(lock(&self.state), TICK, |state| {
            state.jobs.is_empty() && !state.stopping && !state.is_woken
        });
        let mut state = wait(state, LINGER, |state| {
            !state.jobs.is_empty()
                && !state.stopping
                && state.awaited <= state.finished
                && state.bytes < BATCH_BYTES
        });
        state.is_woken = false;
        state.jobs.iter().take(BATCH_BYTES / JOB_OVERHEAD).cloned().collect()
    }

    fn finish(&self, count: usize) {
        let mut state = lock(&self.state);
        let done: Vec<_> = state.jobs.drain(..count).collect();
        for job in &done {
            state.bytes -= job.weight;
            state.unpaced_bytes -= if job.is_paced { 0 } else { job.weight };
            state.finished += 1;
            if let Some(later) = state.by_key.remove(&job.key).filter(|jobs| jobs.len() > 1) {
                state.by_key.insert(job.key, later[1..].to_vec());
            }
        }
        self.progress.notify_all();
    }
}

impl Engine {
    /// Queues a write, waiting if the queue is full.
    pub(crate) fn submit(self: &Arc<Self>, job: Arc<Job>) {
        let queue = &self.process().queue;
        let is_remote = self.location.is_remote();
        let mut state = queue.wait_while(lock(&queue.state), |state| match is_remote {
            true => !job.is_paced && state.unpaced_bytes >= UNPACED_BYTES,
            false => state.bytes >= QUEUE_BYTES,
        });
        if !self.start_writer(&mut state) {
            return;
        }
        state.bytes += job.weight;
        state.unpaced_bytes += if job.is_paced { 0 } else { job.weight };
        state.by_key.entry(job.key).or_default().push(Arc::clone(&job));
        state.jobs.push_back(job);
        if state.jobs.len() == 1 || state.bytes >= BATCH_BYTES {
            queue.work.notify_one();
        }
    }

    /// Holds back a download until the queue for a remote store has room.
    pub(crate) fn pace(&self) {
        if self.location.is_remote() {
            let queue = &self.process().queue;
            drop(queue.wait_while(lock(&queue.state), |state| state.bytes >= QUEUE_BYTES));
        }
    }

    pub(crate) fn wake_writer(self: &Arc<Self>) {
        let queue = &self.process().queue;
        let mut state = lock(&queue.state);
        state.is_woken = self.start_writer(&mut state);
        queue.work.notify_one();
    }

    /// Makes sure that leases get renewed and counters saved.
    pub(crate) fn keep_ticking(self: &Arc<Self>) {
        let queue = &self.process().queue;
        if self.is_recording() && !queue.running.load(Ordering::Acquire) {
            self.start_writer(&mut lock(&queue.state));
        }
    }

    fn start_writer(self: &Arc<Self>, state: &mut State) -> bool {
        let queue = &self.process().queue;
        if !queue.running.load(Ordering::Acquire) {
            state.stopping = false;
            let engine = Arc::clone(self);
            match std::thread::Builder::new()
                .name("crawlcache-writer".into())
                .spawn(move || engine.run_writer())
            {
                Ok(_) => queue.running.store(true, Ordering::Release),
                Err(error) => self.fault("write", &error.into(), "replies are not stored"),
            }
        }
        queue.running.load(Ordering::Acquire)
    }

    pub(crate) fn close(&self) {
        let queue = &self.process().queue;
        let mut state = lock(&queue.state);
        state.stopping = true;
        queue.work.notify_one();
        drop(queue.wait_while(state, |state| state.stopping));
        let _ = self.with_store(|store| {
            store.finish();
            store.disconnect();
            Ok(())
        });
    }

    fn run_writer(&self) {
        let queue = &self.process().queue;
        let mut last_tick = Instant::now();
        loop {
            let batch = queue.next_batch();
            let is_idle = !flights::release_leases(self) && batch.is_empty();
            self.commit(&batch);
            if is_idle || last_tick.elapsed() >= TICK {
                last_tick = Instant::now();
                flights::renew_leases(self);
                self.tick(is_idle);
            }
            let state = lock(&queue.state);
            if state.stopping && state.jobs.is_empty() && is_idle {
                queue.running.store(false, Ordering::Release);
                return queue.progress.notify_all();
            }
        }
    }

    /// Commits the first jobs of `batch`, as many as make `BATCH_BYTES` once decoded.
    fn commit(&self, batch: &[Arc<Job>]) {
        let (mut changes, mut bytes, mut taken) = (Vec::new(), 0, 0);
        while taken < batch.len() && bytes < BATCH_BYTES {
            if let Ok(change) = batch[taken].prepared(self) {
                bytes += change.size();
                changes.push(change.clone());
            }
            taken += 1;
        }
        if !changes.is_empty()
            && let Err(error) = self.with_store(|store| store.write(&changes))
        {
            self.fault("write", &error, "replies are not stored until it can be written again");
        }
        batch[..taken].iter().for_each(|job| job.land());
        lock(&self.process().queue.state).is_woken = false;
        flights::release_leases(self);
        self.process().queue.finish(taken);
    }

    /// Saves the counters and lets the store tidy up. Losing either costs no entry, so a read-only
    /// cache that only gives hits has nothing to warn of.
    pub(crate) fn tick(&self, idle: bool) {
        if self.is_recording() {
            let counts = self.process().counters.take_unsaved();
            let _: Result<(), Error> = self.with_store(|store| store.tick(&counts, idle));
        }
    }
}
