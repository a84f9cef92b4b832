//! When the next request may start.

use std::cell::Cell;
use std::time::{Duration, SystemTime};

use crawlcache::Head;
use tokio::sync::Mutex;
use tokio::time::{Instant, sleep_until};

/// Timers are no finer than this, so shorter waits add up until they are worth a sleep.
const TIMER_STEP: Duration = Duration::from_millis(1);
/// A site that asks for a longer pause is left alone for the rest of the crawl.
const LONGEST_PAUSE: Duration = Duration::from_mins(5);
/// So is one that refuses after this many pauses in a row.
const MOST_PAUSES: u32 = 7;
/// And one that lets this many requests in a row time out.
const MOST_TIMEOUTS: u32 = 30;
/// After this many failures in a row the site is down, and each URL is retried only once.
const OUTAGE: u32 = 100;
const FIRST_BACKOFF: Duration = Duration::from_millis(500);
const LONGEST_BACKOFF: Duration = Duration::from_mins(1);
const FIRST_PENALTY: Duration = Duration::from_millis(100);
const LARGEST_PENALTY: Duration = Duration::from_secs(10);

/// Lets callers through in order, at least an interval apart.
pub(super) struct Gate {
    line: Mutex<()>,
    opens_at: Cell<Instant>,
}

impl Gate {
    pub(super) fn new() -> Self {
        Self { line: Mutex::new(()), opens_at: Cell::new(Instant::now()) }
    }

    /// Waits for this gate, and then for `next`; the interval starts when both are passed.
    pub(super) async fn pass(&self, interval: Duration, next: impl AsyncFn()) {
        let _turn = self.line.lock().await;
        // It may be shut again while we wait for the next one.
        loop {
            self.open().await;
            next().await;
            if self.is_open() {
                break;
            }
        }
        self.opens_at.set(self.opens_at.get().max(Instant::now()) + interval);
    }

    pub(super) async fn open(&self) {
        while !self.is_open() {
            sleep_until(self.opens_at.get()).await;
        }
    }

    fn is_open(&self) -> bool {
        self.opens_at.get() <= Instant::now() + TIMER_STEP
    }

    fn shut_until(&self, time: Instant) {
        self.opens_at.set(self.opens_at.get().max(time));
    }
}

/// One host's gate, which its 429s and `Retry-After`s slow down.
pub(super) struct Throttle {
    pub(super) gate: Gate,
    /// Added to the interval: doubled by each pause, worn down by each success.
    penalty: Cell<Duration>,
    pauses_in_a_row: Cell<u32>,
    paused_at: Cell<Option<Instant>>,
    failures_in_a_row: Cell<u32>,
    timeouts_in_a_row: Cell<u32>,
    given_up: Cell<bool>,
}

/// What a reply means for the pace.
pub(super) enum Signal {
    /// Nothing.
    Go,
    /// Try again when the gate opens. The duration is that of a pause that begins now, if one does.
    Retry(Option<Duration>),
    /// Leave the host alone from now on.
    GiveUp,
}

impl Throttle {
    pub(super) fn new() -> Self {
        Self {
            gate: Gate::new(),
            penalty: Cell::default(),
            pauses_in_a_row: Cell::new(0),
            paused_at: Cell::new(None),
            failures_in_a_row: Cell::new(0),
            timeouts_in_a_row: Cell::new(0),
            given_up: Cell::new(false),
        }
    }

    pub(super) fn penalty(&self) -> Duration {
        self.penalty.get()
    }

    pub(super) fn has_given_up(&self) -> bool {
        self.given_up.get()
    }

    /// Takes note of how a request ended. Returns whether the host is given up because of it.
    pub(super) fn count(&self, has_failed: bool, has_timed_out: bool) -> bool {
        self.failures_in_a_row.update(|count| if has_failed { count + 1 } else { 0 });
        self.timeouts_in_a_row.update(|count| if has_timed_out { count + 1 } else { 0 });
        self.timeouts_in_a_row.get() >= MOST_TIMEOUTS && !self.given_up.replace(true)
    }

    /// The wait before a URL is tried again after `retries` retries; `None` if that is of no use.
    pub(super) fn backoff(&self, retries: u32) -> Option<Duration> {
        (retries == 0 || self.failures_in_a_row.get() < OUTAGE)
            .then(|| FIRST_BACKOFF.saturating_mul(3_u32.saturating_pow(retries)).min(LONGEST_BACKOFF))
    }

    /// Takes note of the origin's reply to a request that began at `sent`.
    pub(super) fn observe(&self, head: &Head, sent: Instant) -> Signal {
        let asked = retry_after(head);
        if head.status != 429 && !(head.status >= 500 && asked.is_some()) {
            self.pauses_in_a_row.set(0);
            self.penalty.set(self.penalty.get().mul_f32(0.98));
            return Signal::Go;
        }
        // Requests that were under way when a pause began tell us nothing new.
        let is_news = self.paused_at.get().is_none_or(|paused| sent >= paused);
        let pause = asked.unwrap_or(Duration::from_secs(
            1 << self.pauses_in_a_row.get().saturating_sub(u32::from(!is_news)),
        ));
        if pause > LONGEST_PAUSE || (is_news && self.pauses_in_a_row.get() >= MOST_PAUSES) {
            return if self.given_up.replace(true) { Signal::Retry(None) } else { Signal::GiveUp };
        }
        self.gate.shut_until(Instant::now() + pause);
        if is_news {
            self.paused_at.set(Some(Instant::now()));
            self.pauses_in_a_row.update(|pauses| pauses + 1);
            self.penalty.update(|penalty| (penalty * 2).clamp(FIRST_PENALTY, LARGEST_PENALTY));
        }
        Signal::Retry(is_news.then_some(pause))
    }
}

/// Seconds, or a date by the origin's own clock (RFC 9110 §10.2.3).
fn retry_after(head: &Head) -> Option<Duration> {
    let date = |name| httpdate::parse_http_date(head.headers.text(name)?).ok();
    let seconds = head.headers.text("retry-after")?.parse().ok().map(Duration::from_secs);
    seconds.or_else(|| {
        Some(
            date("retry-after")?
                .duration_since(date("date").unwrap_or_else(SystemTime::now))
                .unwrap_or_default(),
        )
    })
}

/// The time between requests, from their number in a second.
pub fn parse_rate(text: &str) -> Result<Duration, crawlcache::Invalid> {
    let rate = text.trim().parse::<f64>().ok().filter(|rate| *rate >= 0.000_01);
    rate.map(|rate| Duration::from_secs_f64(1.0 / rate))
        .ok_or_else(|| crawlcache::Invalid::new("rate", text, "use a number above 0, such as 10 or 0.5"))
}
