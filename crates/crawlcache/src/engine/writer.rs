//! The write queue, and the thread that empties it in batches.

use std::collections::{HashMap, VecDeque};
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::atomic::Ordering;
use std::sync::{Arc, Condvar, Mutex, MutexGuard, OnceLock, PoisonError};
use std::time::{Duration, Instant};

use crawlcache_core::{Entry, Key, Refusal};

use crate::engine::Engine;
use crate::engine::flights::{self, Flight};
use crate::engine::shared::SharedStore;
use crate::store::Change;
use crate::{Error, lock, sigterm};

/// New downloads wait while this many bytes are queued, unless the writer is stalled.
const QUEUE_BYTES: usize = 16 << 20;
/// Past this, a stalled writer's queue takes no more replies. Each one that it refuses is counted.
const MOST_BYTES: usize = 256 << 20;
/// A writer that has finished nothing for this long is waiting for another process.
const STALLED_AFTER: Duration = Duration::from_millis(500);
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

/// A job, and the cache that prepares and counts it.
type Queued = (Arc<Job>, Arc<Engine>);

#[derive(Default)]
pub(crate) struct Queue {
    state: Mutex<State>,
    work: Condvar,
    progress: Condvar,
}

#[derive(Default)]
struct State {
    /// Jobs stay here until they are committed.
    jobs: VecDeque<Queued>,
    by_key: HashMap<Key, Vec<Queued>>,
    bytes: usize,
    /// The caches that are in use. The writer thread ends after the last.
    members: Vec<Arc<Engine>>,
    is_running: bool,
    /// There is work other than jobs.
    is_woken: bool,
    finished: u64,
    /// Someone waits for `finished` to get this far.
    awaited: u64,
    /// When the first job began to wait, or the last batch was committed.
    moved_at: Option<Instant>,
    /// How often the store gave up on another process's lock.
    timeouts: u64,
}

impl State {
    fn is_stalled(&self) -> bool {
        self.moved_at.is_some_and(|moved_at| moved_at.elapsed() > STALLED_AFTER)
    }
}

impl Queue {
    /// What the queued writes make of `key`; `None` if they leave it as the store has it.
    pub(crate) fn pending(&self, key: &Key) -> Option<Option<Entry>> {
        let jobs = lock(&self.state).by_key.get(key)?.clone();
        jobs.iter().rev().find_map(|(job, engine)| match job.prepared(engine).as_ref().ok()? {
            Change::Put(entry) => Some(Some(Entry::clone(entry))),
            Change::Delete(_) => Some(None),
        })
    }

    /// Waits for the jobs that are queued now. If the store stays locked it returns, and they stay queued.
    pub(crate) fn flush(&self) {
        let mut state = lock(&self.state);
        let (target, timeouts) = (state.finished + state.jobs.len() as u64, state.timeouts);
        state.awaited = target;
        self.work.notify_one();
        drop(self.wait_while(state, |state| state.finished < target && state.timeouts == timeouts));
    }

    /// Blocks until the queue is short.
    pub(crate) fn wait_for_room(&self) {
        drop(self.wait_while(lock(&self.state), |state| state.bytes >= QUEUE_BYTES));
    }

    /// Whether downloads outrun the writer, so that the next had better start a little later.
    pub(crate) fn is_behind(&self) -> bool {
        let state = lock(&self.state);
        state.bytes >= QUEUE_BYTES && !state.is_stalled()
    }

    /// Waits on the writer thread, for as long as there is one.
    fn wait_while<'a>(
        &self,
        state: MutexGuard<'a, State>,
        busy: impl Fn(&State) -> bool,
    ) -> MutexGuard<'a, State> {
        let waiting = |state: &mut State| busy(state) && state.is_running;
        self.progress.wait_while(state, waiting).unwrap_or_else(PoisonError::into_inner)
    }

    /// The jobs that are due, or none after a tick without any.
    fn next_batch(&self) -> Vec<Queued> {
        let wait = |state, time, idle: fn(&mut State) -> bool| {
            self.work.wait_timeout_while(state, time, idle).unwrap_or_else(PoisonError::into_inner).0
        };
        let state = wait(lock(&self.state), TICK, |state| {
            state.jobs.is_empty() && !state.members.is_empty() && !state.is_woken
        });
        let mut state = wait(state, LINGER, |state| {
            !state.jobs.is_empty()
                && !state.members.is_empty()
                && state.awaited <= state.finished
                && state.bytes < BATCH_BYTES
        });
        state.is_woken = false;
        state.jobs.iter().take(BATCH_BYTES / JOB_OVERHEAD).cloned().collect()
    }

    fn finish(&self, count: usize) {
        let mut state = lock(&self.state);
        let done: Vec<_> = state.jobs.drain(..count).collect();
        for (job, _) in &done {
            state.bytes -= job.weight;
            state.finished += 1;
            if let Some(later) = state.by_key.remove(&job.key).filter(|jobs| jobs.len() > 1) {
                state.by_key.insert(job.key, later[1..].to_vec());
            }
        }
        state.moved_at = Some(Instant::now());
        self.progress.notify_all();
        drop(state);
        sigterm::note_finished(count, false);
    }

    /// Returns how many jobs to give up on: all of them if every cache has closed, or else none.
    fn note_timeout(&self) -> usize {
        sigterm::note_finished(0, true);
        let mut state = lock(&self.state);
        state.timeouts += 1;
        self.progress.notify_all();
        if state.members.is_empty() { state.jobs.len() } else { 0 }
    }
}

impl Engine {
    /// Queues a write. Only one that follows no lookup can wait here, and only for a writer that is moving.
    pub(crate) fn submit(self: &Arc<Self>, job: Arc<Job>) {
        let queue = self.queue();
        let mut state = lock(&queue.state);
        let is_full = |state: &State| state.bytes >= MOST_BYTES && job.weight > JOB_OVERHEAD;
        while is_full(&state) && !job.is_paced && !state.is_stalled() {
            state = queue.progress.wait_timeout(state, LINGER).unwrap_or_else(PoisonError::into_inner).0;
        }
        if is_full(&state) && state.is_stalled() && !self.location.is_remote() {
            drop(state);
            job.land();
            let error = Error::Unavailable("it stays locked, and the queue is full".into());
            return self.lose(1, &error);
        }
        if !self.join(&mut state) {
            return;
        }
        sigterm::note_queued();
        if state.jobs.is_empty() {
            sigterm::arm();
            state.moved_at = Some(Instant::now());
        }
        state.bytes += job.weight;
        state.by_key.entry(job.key).or_default().push((Arc::clone(&job), Arc::clone(self)));
        state.jobs.push_back((job, Arc::clone(self)));
        if state.jobs.len() == 1 || state.bytes >= BATCH_BYTES {
            queue.work.notify_one();
        }
    }

    fn lose(&self, count: u64, error: &Error) {
        self.count("lost", "write", count);
        self.fault("write", error, "replies are not stored until it can be written again");
    }

    pub(crate) fn wake_writer(self: &Arc<Self>) {
        let mut state = lock(&self.queue().state);
        state.is_woken = true;
        if !state.is_running {
            self.join(&mut state);
        }
        self.queue().work.notify_one();
    }

    /// Makes sure that leases get renewed and counters saved.
    pub(crate) fn keep_ticking(self: &Arc<Self>) {
        if self.is_recording() && !self.process().is_member.load(Ordering::Acquire) {
            self.join(&mut lock(&self.queue().state));
        }
    }

    /// Returns whether there is a writer thread.
    fn join(self: &Arc<Self>, state: &mut State) -> bool {
        if !state.is_running {
            let shared = Arc::clone(&self.shared);
            let thread = std::thread::Builder::new().name("crawlcache-writer".into());
            if let Err(error) = thread.spawn(move || shared.run_writer()) {
                self.fault("write", &error.into(), "replies are not stored");
                return false;
            }
            state.is_running = true;
        }
        if !self.process().is_member.swap(true, Ordering::AcqRel) {
            state.members.push(Arc::clone(self));
            self.queue().progress.notify_all();
        }
        true
    }

    /// The last cache to close also stops the writer and closes the store.
    pub(crate) fn close(&self) {
        let queue = self.queue();
        let mut state = lock(&queue.state);
        let was_member = self.process().is_member.swap(false, Ordering::AcqRel);
        state.members.retain(|member| !std::ptr::eq(&**member, self));
        queue.work.notify_one();
        let is_last = queue.wait_while(state, |state| state.members.is_empty()).members.is_empty();
        if was_member {
            queue.flush();
            self.tick(is_last);
        }
        if is_last {
            let _ = self.with_store(|store| {
                store.finish();
                store.disconnect();
                Ok(())
            });
        }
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

impl SharedStore {
    fn run_writer(&self) {
        let queue = self.queue();
        let mut last_tick = Instant::now();
        loop {
            let batch = queue.next_batch();
            let is_idle = !flights::release_leases(self) && batch.is_empty();
            self.commit(&batch);
            if is_idle || last_tick.elapsed() >= TICK {
                last_tick = Instant::now();
                flights::renew_leases(self);
                self.tick_members(is_idle);
            }
            let mut state = lock(&queue.state);
            if state.members.is_empty() && state.jobs.is_empty() && !state.is_woken {
                state.is_running = false;
                return queue.progress.notify_all();
            }
        }
    }

    fn tick_members(&self, idle: bool) {
        let mut members = lock(&self.queue().state).members.clone();
        members.retain(|member| member.is_recording());
        if let Some(newest) = members.last() {
            self.send_warnings_to(&newest.settings);
            let mut counts = crate::Counts::default();
            members.iter().for_each(|member| counts.add(&member.process().counters.take_unsaved()));
            let _: Result<(), Error> = self.with_store(|store| store.tick(&counts, idle));
        }
    }

    /// Commits the first jobs of `batch`, as many as make `BATCH_BYTES` once decoded.
    fn commit(&self, batch: &[Queued]) {
        let Some((_, first)) = batch.first() else { return };
        self.send_warnings_to(&first.settings);
        sigterm::arm();
        let (mut changes, mut bytes, mut taken) = (Vec::new(), 0, 0);
        while let Some((job, engine)) = batch.get(taken).filter(|_| bytes < BATCH_BYTES) {
            if let Ok(change) = job.prepared(engine) {
                bytes += change.size();
                changes.push(change.clone());
            }
            taken += 1;
        }
        let queue = self.queue();
        if !changes.is_empty()
            && let Err(error) = self.with_store(|store| store.write(&changes))
        {
            if matches!(error, Error::Locked) {
                first
                    .warn(|| format!("the cache at {} stays locked; replies wait in memory", first.location));
                taken = queue.note_timeout();
            }
            let lost: Vec<_> = lock(&queue.state).jobs.iter().take(taken).cloned().collect();
            for (job, engine) in lost {
                job.land();
                engine.count("lost", "write", job.prepared.get().is_none_or(Result::is_ok).into());
            }
            if taken == 0 {
                return;
            }
            first.lose(0, &error);
        }
        batch.iter().take(taken).for_each(|(job, _)| job.land());
        lock(&queue.state).is_woken = false;
        flights::release_leases(self);
        queue.finish(taken);
    }
}
