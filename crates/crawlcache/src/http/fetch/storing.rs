//! From the origin's reply to a stored entry.

use std::sync::Arc;

use crawlcache_core::snapshot::carry_snapshots;
use crawlcache_core::{Entry, Head, Layer, Reason, Refusal, Reply};

use super::Fetch;
use crate::engine::Engine;
use crate::engine::recent_redirects::Hop;
use crate::engine::writer::Job;
use crate::store::{Change, Read};
use crate::{Cache, Outcome, lock};

/// A longer reply to a step is not kept to see how that turned out, so the pages after it are misses.
const LARGEST_OUTCOME: usize = 4 << 20;

type Admit = Box<dyn FnOnce(&Engine) -> Result<Entry, Refusal> + Send>;

/// Whether a reply was stored.
pub struct Verdict(Result<(Cache, Arc<Job>), Refusal>);

impl Verdict {
    /// Judges the reply now, unless the writer thread has already done so.
    pub fn get(&self) -> Result<(), Refusal> {
        self.entry().map(|_| ())
    }

    /// Like [`Self::get`], with the entry that was stored.
    pub fn entry(&self) -> Result<&Entry, Refusal> {
        let (cache, job) = self.0.as_ref().map_err(|refusal| *refusal)?;
        match job.prepared(&cache.engine) {
            Ok(Change::Put(entry)) => Ok(entry),
            Ok(Change::Delete(_)) => Err(Refusal::Request),
            Err(refusal) => Err(*refusal),
        }
    }
}

impl Fetch {
    /// Whether a reply with this head could be stored, or tells how a step of its session turned out, given how
    /// much of its body has arrived.
    pub fn wants(&self, head: &Head, received: usize) -> bool {
        let promised = head.headers.text("content-length").filter(|_| self.request.method != "HEAD");
        let size = promised.and_then(|length| length.parse().ok()).unwrap_or(0).max(received);
        (self.admit_head(head).is_ok() || self.ticket.awaits_body()) && self.has_room(size)
    }

    /// Whether a body that was [wanted](Self::wants) still is, now that it has grown to this size.
    pub fn has_room(&self, size: usize) -> bool {
        if self.outcome() == Outcome::Bypass {
            return size <= LARGEST_OUTCOME;
        }
        let fits = size as u64 <= self.cache.settings().policy.max_body;
        if !fits {
            self.oversize.call_once(|| self.cache.engine.count("refused", Refusal::TooLarge.name(), 1));
        }
        fits
    }

    /// Offers the whole reply. Decoding and judging it happen on the writer thread, unless the
    /// verdict or the entry is asked for first.
    pub fn store(mut self: Box<Self>, mut reply: Reply) -> Verdict {
        self.report(&reply);
        if let Err(refusal) = self.admit_head(&reply.head) {
            return Verdict(Err(refusal));
        }
        let (engine, address) = (&self.cache.engine, self.found.plan.address.clone());
        if reply.elapsed.is_zero() {
            reply.elapsed = self.elapsed();
        }
        let earlier = self.found.plan.stored.clone();
        self.found.plan.note(&self.ticket, &mut reply.notes);
        if let Err(refusal) = engine.screen_reply(&self.request, &address, &mut reply, earlier.as_ref()) {
            return Verdict(Err(refusal));
        }
        earlier.iter().for_each(|entry| carry_snapshots(&entry.record, &mut reply.notes));
        engine.note_sender(&self.request, &mut reply.notes);
        let displaced = earlier.filter(|entry| !entry.record.head.is_redirect());
        engine.follow_redirect(&self.request, &reply.head, || Hop {
            from: address.url.clone(),
            key: address.key,
            is_permanent: false,
            displaced: displaced.map(|mut entry| {
                address.echoes.hide(&mut entry.record.head.headers);
                entry
            }),
        });

        let redirected_here = engine.is_redirect_target(&address.url).then(|| address.url.clone());
        let variance = engine.keyer.variance(&self.request, &reply.head);
        let now = engine.now();
        let checked_at = engine.settings.policy.checked_at(&self.request, now);
        let (key, size) = (address.key, reply.held_size());
        let mut admit: Admit = Box::new(move |engine| {
            let admitted = engine.settings.policy.admit_body(&address, &mut reply);
            if matches!(admitted, Ok(_) | Err(Refusal::Challenge)) {
                engine.note_block(&address.url, admitted.is_err().then_some(true));
            }
            let body = admitted.inspect_err(|refusal| engine.count("refused", refusal.name(), 1))?;
            engine.count("stored", Layer::Http.name(), 1);
            let wire_size = reply.wire_size();
            let mut entry = Entry::new(Layer::Http, &address, reply.head, body, now);
            let record = &mut entry.record;
            record.checked_at = checked_at;
            (record.variance, record.wire_size) = (variance, wire_size);
            (record.elapsed, record.notes) = (reply.elapsed, reply.notes);
            Ok(entry)
        });
        if self.found.plan.compares() {
            let entry = admit(engine).map(|entry| self.compare(entry));
            admit = Box::new(|_| entry);
        }
        let engine = &self.cache.engine;
        let job = Job::new(key, size, self.flight.take(), |engine| Ok(Change::Put(Arc::new(admit(engine)?))));
        if let Some(url) = redirected_here
            && matches!(job.prepared(engine), Err(Refusal::Challenge))
        {
            engine.withdraw_redirects(&url, true);
        }
        engine.submit(Arc::clone(&job));
        Verdict(Ok((self.cache.clone(), job)))
    }

    /// Whether the session needs the reply's body, to know how a step turned out.
    pub fn awaits_outcome(&self) -> bool {
        self.ticket.awaits_body()
    }

    /// Tells the session of a whole reply, whether or not that is stored; [`Self::store`] does this.
    pub fn report(&mut self, reply: &Reply) {
        self.observe(&reply.head);
        if self.ticket.awaits_body()
            && let Some(body) = self.cache.settings().policy.decoded(reply)
        {
            self.with_session(|sessions, exchange, ticket, now| {
                sessions.finished(exchange, ticket, &reply.head, &body, now)
            });
        }
    }

    /// Compares a download with the copy that could not stand for it, and keeps what that shows.
    fn compare(&mut self, mut entry: Entry) -> Entry {
        let engine = Arc::clone(&self.cache.engine);
        let turn = lock(&engine.process().evidence);
        let (exchange, stored) =
            (engine.exchange(&self.request, &self.found.visit), engine.reader(&self.request, Read::INSPECT));
        let findings = self.found.plan.compare(exchange, &mut entry, &stored, engine.now());
        findings
            .entries
            .into_iter()
            .for_each(|it| engine.submit(Job::ready(Change::Put(Arc::new(it)), None)));
        drop(turn);
        if findings.has_moved_on {
            self.with_session(|sessions, exchange, ticket, _| sessions.moved_on(exchange, ticket));
        }
        entry
    }

    pub(super) fn admit_head(&self, head: &Head) -> Result<(), Refusal> {
        match self.outcome() {
            Outcome::Bypass if self.reason() == Reason::Rule => Err(Refusal::Rule),
            Outcome::Bypass => Err(Refusal::Request),
            _ if self.is_misaddressed => Err(Refusal::Identity),
            _ if self.cache.engine.block_behind(&self.request, head).is_some() => Err(Refusal::Challenge),
            _ => self.cache.settings().policy.admit_head(&self.request, &self.found.plan.address.url, head),
        }
    }
}
