//! A client that asks for one URL again.

use std::time::{Duration, SystemTime};

use super::steps::Id;
use crate::Key;

/// Asks that are further apart than this are no poll.
const LONGEST_PAUSE: Duration = Duration::from_secs(90);
const MOST_REQUESTS_BETWEEN: u64 = 32;
const SHORTEST_POLL: Duration = Duration::from_millis(400);
/// A client that makes requests faster than this is not waiting for anything, unless it loops on one URL.
const SHORTEST_PAUSE: Duration = Duration::from_millis(10);
const SHORTEST_LOOP: Duration = Duration::from_secs(5);

/// A client's requests for one URL so far.
#[derive(Debug, Clone, Copy)]
pub(super) struct Asks {
    pub(super) repeat: Repeat,
    last: SystemTime,
    last_serial: u64,
    /// When they began to follow each other closely, and how many have.
    since: SystemTime,
    first_serial: u64,
    streak: u32,
}

/// What a session's earlier requests for one URL mean for the next.
#[derive(Debug, Clone, Copy, Default)]
pub(crate) struct Repeat {
    pub(crate) count: u32,
    /// The entry that answered the last.
    pub(crate) entry: Key,
    /// Names the last among all the steps and asks so far; the first ask has 0.
    pub(super) place: Id,
    /// The session's trace after the last.
    pub(super) trace: Id,
}

impl Asks {
    pub(super) fn after(earlier: Option<Self>, repeat: Repeat, serial: u64, now: SystemTime) -> Self {
        let first =
            Self { repeat, last: now, last_serial: serial, since: now, first_serial: serial, streak: 0 };
        let earlier = earlier.filter(|it| it.goes_on(serial, now)).unwrap_or(first);
        Self { repeat, last: now, last_serial: serial, streak: earlier.streak.saturating_add(1), ..earlier }
    }

    fn goes_on(&self, serial: u64, now: SystemTime) -> bool {
        serial.wrapping_sub(self.last_serial) <= MOST_REQUESTS_BETWEEN
            && now.duration_since(self.last).is_ok_and(|pause| pause <= LONGEST_PAUSE)
    }

    /// For how long the client has been polling, if one more ask after `fewest` others makes that plain.
    pub(super) fn polled_for(&self, fewest: u32, serial: u64, now: SystemTime) -> Option<Duration> {
        let time = now.duration_since(self.since).ok().filter(|time| *time >= SHORTEST_POLL)?;
        let requests: u32 = serial.saturating_sub(self.first_serial).saturating_add(1).try_into().ok()?;
        let is_poll = time / requests >= SHORTEST_PAUSE || (time >= SHORTEST_LOOP && requests == self.streak);
        (is_poll && self.streak >= fewest && self.goes_on(serial, now)).then_some(time)
    }
}
