//! Committing queued writes before `SIGTERM` takes effect.
//!
//! Our handler goes in front of whatever the program has, waits for the writer threads, and passes the
//! signal on. It is put back in front before each batch, since a program may set its own at any time.

use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::{AtomicBool, AtomicU64};

static IS_WANTED: AtomicBool = AtomicBool::new(false);
/// Writes, in all of this process's queues.
static QUEUED: AtomicU64 = AtomicU64::new(0);
static FINISHED: AtomicU64 = AtomicU64::new(0);

/// Makes `SIGTERM` wait until every cache in this process has committed what it was given. The program's
/// own handler, or the default, then runs as before. It does nothing on Windows.
pub fn commit_on_sigterm() {
    IS_WANTED.store(true, SeqCst);
}

pub(crate) fn note_queued() {
    QUEUED.fetch_add(1, SeqCst);
}

/// `is_stuck` says that waiting for the rest is of no use.
#[cfg_attr(not(unix), allow(unused_variables))]
pub(crate) fn note_finished(count: usize, is_stuck: bool) {
    FINISHED.fetch_add(count as u64, SeqCst);
    #[cfg(unix)]
    handler::send_again_if_due(is_stuck);
}

pub(crate) fn arm() {
    #[cfg(unix)]
    if IS_WANTED.load(SeqCst) {
        handler::install();
    }
}

#[cfg(unix)]
pub(crate) use self::handler::forget_parent;

#[cfg(unix)]
#[allow(unsafe_code)]
mod handler {
    use std::ffi::{c_int, c_void};
    use std::sync::atomic::AtomicUsize;
    use std::time::Duration;
    use std::{mem, ptr};

    use libc::{SA_SIGINFO, SIG_DFL, SIG_IGN, SIGTERM, siginfo_t};

    use super::*;

    /// The interrupted thread may hold a lock that a writer needs. So the handler waits only this long,
    /// and then leaves it to the writer to send the signal again.
    const WAIT_MILLISECONDS: u32 = 500;

    static PREVIOUS: AtomicUsize = AtomicUsize::new(SIG_DFL);
    static PREVIOUS_TAKES_INFO: AtomicBool = AtomicBool::new(false);
    /// If not zero, the signal is to be sent again when this many writes have finished.
    static DEFERRED_UNTIL: AtomicU64 = AtomicU64::new(0);
    static IS_SENT_AGAIN: AtomicBool = AtomicBool::new(false);
    static IS_PASSING_ON: AtomicBool = AtomicBool::new(false);

    type WithInfo = extern "C" fn(c_int, *mut siginfo_t, *mut c_void);

    /// The writes that a forked child inherits are its parent's to finish.
    pub(crate) fn forget_parent() {
        [&QUEUED, &FINISHED, &DEFERRED_UNTIL].iter().for_each(|count| count.store(0, SeqCst));
    }

    fn ours() -> usize {
        on_sigterm as WithInfo as usize
    }

    fn current() -> libc::sigaction {
        // SAFETY: zeros are a valid `sigaction`, and the call only writes to it.
        unsafe {
            let mut action = mem::zeroed();
            libc::sigaction(SIGTERM, ptr::null(), &raw mut action);
            action
        }
    }

    pub(super) fn install() {
        let mut action = current();
        if ![ours(), SIG_IGN].contains(&action.sa_sigaction) {
            PREVIOUS_TAKES_INFO.store(action.sa_flags & SA_SIGINFO != 0, SeqCst);
            PREVIOUS.store(action.sa_sigaction, SeqCst);
            action.sa_sigaction = ours();
            action.sa_flags |= SA_SIGINFO;
            // SAFETY: the handler lives as long as the process, and makes only async-signal-safe calls.
            unsafe { libc::sigaction(SIGTERM, &raw const action, ptr::null_mut()) };
        }
    }

    pub(super) fn send_again_if_due(is_stuck: bool) {
        let target = DEFERRED_UNTIL.load(SeqCst);
        if target != 0 && (is_stuck || FINISHED.load(SeqCst) >= target) && DEFERRED_UNTIL.swap(0, SeqCst) != 0
        {
            IS_SENT_AGAIN.store(true, SeqCst);
            // SAFETY: neither call touches memory.
            unsafe { libc::kill(libc::getpid(), SIGTERM) };
        }
    }

    extern "C" fn on_sigterm(signal: c_int, info: *mut siginfo_t, context: *mut c_void) {
        // A handler that calls the one before it may be both before and after ours.
        if IS_PASSING_ON.load(SeqCst) {
            return;
        }
        let is_in_front = current().sa_sigaction == ours();
        let is_second = IS_SENT_AGAIN.swap(false, SeqCst) | (DEFERRED_UNTIL.swap(0, SeqCst) != 0);
        if is_in_front && !is_second {
            let target = QUEUED.load(SeqCst);
            let is_behind = || FINISHED.load(SeqCst) < target;
            for _ in (0..WAIT_MILLISECONDS).take_while(|_| is_behind()) {
                std::thread::sleep(Duration::from_millis(1));
            }
            DEFERRED_UNTIL.store(target, SeqCst);
            if is_behind() || (DEFERRED_UNTIL.swap(0, SeqCst) == 0 && target != 0) {
                return;
            }
        }
        IS_PASSING_ON.store(true, SeqCst);
        // SAFETY: `PREVIOUS` is what `sigaction` gave, and is called as its flags say.
        unsafe {
            match PREVIOUS.load(SeqCst) {
                SIG_DFL if is_in_front => {
                    libc::signal(SIGTERM, SIG_DFL);
                    libc::raise(SIGTERM);
                }
                SIG_DFL => {}
                previous if PREVIOUS_TAKES_INFO.load(SeqCst) => {
                    mem::transmute::<usize, WithInfo>(previous)(signal, info, context);
                }
                previous => mem::transmute::<usize, extern "C" fn(c_int)>(previous)(signal),
            }
        }
        IS_PASSING_ON.store(false, SeqCst);
    }
}
