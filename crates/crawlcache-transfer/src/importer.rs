//! Plays captures to an engine of its own, whose clock shows the time of each.

use std::collections::VecDeque;
use std::fmt::Display;
use std::sync::{Arc, Mutex};
use std::time::{Duration, SystemTime};

use crawlcache::store::{Change, Read};
use crawlcache::{Cache, Error, Location, Lookup, Settings, lock};
use crawlcache_core::soft_error::soft_error;
use crawlcache_core::{
    Address, Body, Entry, Jar, Key, KeyRules, Mode, Policy, Refusal, Reply, Request, Role, cookies, session,
};

use crate::capture::{Capture, Evidence, Scope};
use crate::provenance::assign;
use crate::report::{Fault, Report, Skip, damaged};
use crate::target::Target;
use crate::{Identity, ImportOptions, wire};

/// How far ahead the clock of the machine that made a source may have been.
const CLOCK_SLACK: Duration = Duration::from_mins(5);
/// A redirect is taken back, if at all, before this many more have been stored.
const UNSETTLED_REDIRECTS: usize = 10_000;
/// Cookies are compared with each other, so many more would take minutes.
const MOST_HEADERS: usize = 5000;
/// A larger body is committed before the next is read, so that their copies are not in memory together.
const LARGE_BODY: usize = 8 << 20;

/// Whether a record was written, or was there already.
type Taken = Result<bool, Fault>;

pub(crate) struct Importer<'a> {
    pub(crate) options: &'a ImportOptions,
    pub(crate) report: Report,
    /// The user's.
    policy: Policy,
    player: Cache,
    /// Plays a spider's exchanges once more for its own entries, and so needs sessions of its own.
    spider_player: Cache,
    target: Target,
    now: SystemTime,
    clock: Arc<Mutex<SystemTime>>,
    jar: Jar,
    redirects: VecDeque<(Key, SystemTime, String)>,
}

impl<'a> Importer<'a> {
    pub(crate) fn new(cache: &Cache, options: &'a ImportOptions) -> Result<Self, Error> {
        if !cache.entries().is_writable() {
            return Err(Error::open(cache.location(), "nothing is stored in a cache that is off or offline"));
        }
        cache.flush();
        let (own, now, target) = (cache.settings(), cache.entries().now(), Target::new(cache));
        let clock = Arc::new(Mutex::new(now));
        let shown = Arc::clone(&clock);
        let identity = match &options.identity {
            Some(Identity::Named(name)) => Some(name.clone()),
            Some(Identity::Anonymous) => None,
            None => own.key.identity.clone(),
        };
        // That role takes every method and more statuses; `play` narrows it where it does not apply.
        let settings = Settings {
            // An archive's replies are not compared: it may hold any part of a crawl, in any order.
            policy: Policy {
                mode: Mode::Replay,
                role: Role::Storage,
                detects_errors: false,
                ..own.policy.clone()
            },
            key: KeyRules { identity, ..own.key.clone() },
            clock: Arc::new(move || *lock(&shown)),
            on_warning: Arc::new(|_| {}),
            ..own.clone()
        };
        Ok(Self {
            options,
            report: Report::default(),
            policy: Policy { mode: Mode::Replay, ..own.policy.clone() },
            spider_player: Cache::over(Location::Memory, Box::new(target.clone()), settings.clone()),
            player: Cache::over(Location::Memory, Box::new(target.clone()), settings),
            target,
            now,
            clock,
            jar: Jar::own(),
            redirects: VecDeque::new(),
        })
    }

    /// Each source was recorded by a client of its own, so it starts with no cookies.
    pub(crate) fn next_source(&mut self) -> &mut Self {
        self.jar = Jar::own();
        self
    }

    /// The most bytes that a reader may hold of one record, before any base64 or escapes.
    pub(crate) fn limit(&self) -> u64 {
        self.policy.max_body.saturating_add(wire::LONGEST_HEAD as u64)
    }

    /// Takes the next record of a source. Those of one session must come in the order they were fetched.
    pub(crate) fn take(&mut self, place: impl Display, record: Result<Capture, Fault>) -> Result<(), Error> {
        let taken = match record {
            Ok(capture) => self.import(capture)?,
            Err(fault) => Err(fault),
        };
        self.count(place, taken);
        self.settle_redirects(UNSETTLED_REDIRECTS)?;
        self.target.check()
    }

    pub(crate) fn count(&mut self, place: impl Display, taken: Taken) {
        match taken {
            Ok(true) => self.report.moved += 1,
            Ok(false) => self.report.present += 1,
            Err(fault) => self.report.skip(place, fault),
        }
    }

    pub(crate) fn finish(mut self) -> Result<Report, Error> {
        self.settle_redirects(0)?;
        self.player.close();
        self.spider_player.close();
        self.target.check().map(|()| self.report)
    }

    /// When the entry with this key was last confirmed.
    pub(crate) fn checked_at(&self, key: &Key) -> Result<Option<SystemTime>, Error> {
        let queued = self.spider_player.entries().queued(key);
        match queued.map_or_else(|| self.player.entries().read(key, Read::INSPECT_RECORD), Ok) {
            Ok(entry) => Ok(entry.map(|entry| entry.record.checked_at)),
            Err(Error::DamagedEntry(_) | Error::DamagedStore(_)) => Ok(None),
            Err(error) => Err(error),
        }
    }

    /// Queues an entry as it is.
    pub(crate) fn put(&self, entry: Entry) -> Result<(), Error> {
        let is_large = entry.body.len() > LARGE_BODY;
        self.player.entries().queue(Change::Put(Arc::new(entry)));
        if is_large {
            self.player.flush();
        }
        self.player.wait_for_room();
        self.target.check()
    }

    fn import(&mut self, mut capture: Capture) -> Result<Taken, Error> {
        if capture.fetched_at > self.now + CLOCK_SLACK {
            return Ok(Err(Skip::Future.because("it is dated in the future")));
        } else if capture.reply.head.status > 999 {
            return Ok(Err(damaged("its status is invalid")));
        } else if [&capture.request.headers, &capture.reply.head.headers]
            .iter()
            .any(|it| it.iter().count() > MOST_HEADERS)
        {
            return Ok(Err(damaged(format!("it has more than {MOST_HEADERS} header lines"))));
        }
        capture.reply.head = wire::clean(&capture.reply.head);
        if capture.provenance.is_some() {
            return self.restore(capture);
        }
        *lock(&self.clock) = capture.fetched_at;
        let Capture { request, reply, evidence, .. } = &mut capture;
        if *evidence == Evidence::None {
            request.headers.overlay(&self.options.headers);
        }
        // Decoded here, the queue knows its true weight. A refused reply is played too, for its
        // cookies and for the redirects that led to it.
        let address = Address::new(&request.method, self.player.stored_url(&request.url), Vec::new());
        if let Ok(bytes) = self.player.settings().policy.admit(request, &address, reply) {
            reply.body = Body::Decoded { bytes, wire_size: reply.wire_size() };
        }
        let Scope::Spider(name) = &capture.scope else { return self.play(&capture, None) };
        // The add-on and other adapters look among the shared entries, and the storage among the spider's.
        let shared = self.play(&capture, None)?;
        let own = self.play(&capture, Some(name))?;
        Ok(own.map(|is_new| is_new || matches!(shared, Ok(true))))
    }

    fn play(&mut self, capture: &Capture, spider: Option<&str>) -> Result<Taken, Error> {
        let (head, mut request) = (&capture.reply.head, capture.request.clone());
        request.control.retry = true;
        (request.control.jar, request.control.is_unordered) = (self.jar, true);
        if let Some(name) = spider {
            let own = self.player.settings().key.partition.iter().map(|own| format!("{own}, "));
            request.control.partition = Some(format!("{}spider {name}", own.collect::<String>()));
        }
        let player = if spider.is_some() { &self.spider_player } else { &self.player };
        let Lookup::Fetch(mut fetch) = player.lookup(&request) else {
            unreachable!("a retry is fetched unless the cache is offline")
        };
        fetch.report(&capture.reply);
        let address = fetch.address();
        let (key, url) = (address.key, address.url.clone());
        let skip = |skip: Skip, what: &dyn Display| Ok(Err(skip.because(format!("{what} {url}"))));
        let is_for_storage = spider.is_some() || matches!(capture.scope, Scope::Shared);
        if !is_for_storage
            && !self.policy.methods.iter().any(|each| each.eq_ignore_ascii_case(&request.method))
        {
            return skip(Skip::Method, &request.method);
        }
        let is_in_doubt = match capture.evidence {
            Evidence::Whole => false,
            Evidence::WithGaps => !address.private && self.has_session(&request, &capture.reply),
            Evidence::None => true,
        };
        let is_named = self.options.identity.is_some() || self.player.settings().key.identity.is_some();
        if is_in_doubt && !is_named {
            return skip(Skip::UnknownCaller, &request.method);
        } else if self.checked_at(&key)?.is_some_and(|stored| stored >= capture.fetched_at) {
            return Ok(Ok(false));
        }
        fetch.answered(head);
        if let Body::Decoded { bytes, .. } = &capture.reply.body
            && self.policy.looks_for_errors()
            && soft_error(head, bytes).is_some()
        {
            return skip(Skip::Refused(Refusal::ErrorPage), &head.status);
        }
        let admitted = if is_for_storage { Ok(()) } else { self.policy.admit_head(&request, &url, head) };
        if let Err(refusal) = admitted.and_then(|()| fetch.store(capture.reply.clone()).get()) {
            return skip(Skip::Refused(refusal), &head.status);
        }
        if capture.reply.held_size() > LARGE_BODY {
            player.flush();
        }
        player.wait_for_room();
        if head.is_redirect() && (spider.is_some() || !matches!(capture.scope, Scope::Spider(_))) {
            self.redirects.push_back((key, capture.fetched_at, url));
        }
        Ok(Ok(true))
    }

    /// Whether the exchange sends or hands out a cookie that a login could have made someone's own.
    fn has_session(&self, request: &Request, reply: &Reply) -> bool {
        let keyer = self.player.entries().keyer();
        cookies::sent(&request.headers).chain(cookies::set(&reply.head.headers)).any(|(name, value)| {
            let name = String::from_utf8_lossy(name);
            !keyer.ignores_cookie(&name) && session::is_opaque(&name, value)
        })
    }

    /// Puts an entry that we exported back under its key.
    fn restore(&mut self, capture: Capture) -> Result<Taken, Error> {
        let Capture { request, reply, fetched_at, provenance, .. } = capture;
        let address = Address::new(&request.method, request.url.to_string(), Vec::new());
        let policy = Policy { role: Role::StorageOfErrorsToo, ..self.policy.clone() };
        let admitted = policy.admit(&request, &address, &mut reply.clone());
        let (Body::Wire(body) | Body::Decoded { bytes: body, .. }) = reply.body;
        let provenance = provenance.expect("only such captures are restored");
        let mut entry = match (provenance.entry(address, reply.head, body, fetched_at), admitted) {
            (Err(fault), _) => return Ok(Err(fault)),
            (Ok(entry), Err(refusal)) => return Ok(Err(Skip::Refused(refusal).because(entry.record.url))),
            (Ok(entry), Ok(_)) => entry,
        };
        if let Some(identity) = &self.player.settings().key.identity
            && let Err(fault) = assign(&mut entry.record, identity)
        {
            return Ok(Err(fault));
        }
        let is_new = self.checked_at(&entry.record.key)?.is_none_or(|stored| stored < fetched_at);
        if is_new {
            self.put(entry)?;
        }
        Ok(Ok(is_new))
    }

    /// Counts the redirects that the engine took back, among all but the last `keep`.
    fn settle_redirects(&mut self, keep: usize) -> Result<(), Error> {
        while self.redirects.len() > keep
            && let Some((key, time, url)) = self.redirects.pop_front()
        {
            if self.checked_at(&key)?.is_none_or(|stored| stored < time) {
                self.report.moved -= 1;
                self.report
                    .skip(url, Skip::Refused(Refusal::Challenge).because("it redirects to a block page"));
            }
        }
        Ok(())
    }
}
