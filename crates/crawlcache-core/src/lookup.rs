//! The one decision: from a request, its session and what is stored, to an action and its reason.

use std::time::SystemTime;

use crate::session::{
    Context, Contrast, Evidence, Exchange, Repeats, Sessions, Ticket, Timing, is_asset, reads_same,
};
use crate::{Action, Address, Decision, Entry, Head, Mode, Reason, Record, Role, Ttl};

/// After this many repeats have read the same with steps between, such a repeat is a hit.
const AGREEMENTS: u8 = 3;
/// After this many requests for one URL, any reply may be one that a client waits to see change.
const LONGEST_ROUND: u32 = 8;
/// Nobody polls anything larger.
const LARGEST_POLLED: u64 = 256 << 10;

/// What is stored, as the decision sees it.
pub trait Stored {
    /// The entry at this address, if there is one that can be read.
    fn entry(&self, address: &Address) -> Option<Entry>;

    /// The evidence at this address.
    fn evidence(&self, address: &Address) -> Evidence;

    /// Whether an entry was there that could not be read.
    fn was_unreadable(&self) -> bool;

    /// Whether the code that sends the request after the cache may be given this reply.
    fn trusts_sender(&self, record: &Record) -> bool;
}

/// What to do with a request.
#[derive(Debug)]
pub struct Plan {
    /// Where its reply is, or belongs.
    pub address: Address,
    /// The entry there.
    pub stored: Option<Entry>,
    /// The action and its reason.
    pub decision: Decision,
    /// The first entry for the URL, if a download is to be compared with it, and how its steps differ.
    rival: Option<(Entry, Contrast)>,
    /// The session's last reply for the URL, likewise.
    previous: Option<Entry>,
    pub(crate) repeats: Repeats,
}

/// What a download has shown, apart from its own reply.
#[derive(Debug, Default)]
pub struct Findings {
    /// Entries to store.
    pub entries: Vec<Entry>,
    /// The request was a repeat that got something else, and so is a step.
    pub has_moved_on: bool,
}

impl Plan {
    /// For a request that the cache has no part in.
    pub fn without_cache(address: Address, decision: Decision) -> Self {
        Self { address, stored: None, decision, rival: None, previous: None, repeats: Repeats::default() }
    }

    /// If a copy is stored after other steps: how those differ, in a user's words.
    pub fn other_steps(&self) -> Vec<&'static str> {
        self.rival.as_ref().map_or_default(|(_, contrast)| contrast.describe())
    }

    /// For one who only looks: without a copy after the request's own steps, the one after others, unless
    /// that is somebody's own.
    #[must_use]
    pub fn or_rival(mut self) -> Self {
        if let Some((entry, _)) =
            self.rival.take().filter(|(entry, _)| self.stored.is_none() && !entry.record.private)
        {
            (self.address.key, self.address.parts) = (entry.record.key, entry.record.parts.clone());
            self.stored = Some(entry);
        }
        self
    }

    /// Notes that `entry` is served, and puts stand-ins in the place of its cookies.
    pub fn replay(
        &self,
        sessions: &mut Sessions,
        exchange: Exchange<'_>,
        entry: &mut Entry,
        now: SystemTime,
    ) {
        sessions.replayed(exchange, self.repeats, entry, now);
    }

    /// Whether a download has to be given to [`Self::compare`].
    pub fn compares(&self) -> bool {
        self.rival.is_some() || self.decision.reason == Reason::Poll
    }

    /// Notes in a download's entry how it came about.
    pub fn note(&self, ticket: &Ticket, notes: &mut crate::Notes) {
        let earlier = self.stored.as_ref().and_then(|entry| Context::of(&entry.record)).unwrap_or_default();
        Context { repeats: earlier.repeats, ..ticket.context.clone() }.save_in(notes);
    }

    /// Compares a download with what was stored, and notes in it what that shows.
    pub fn compare(
        &self,
        exchange: Exchange<'_>,
        new: &mut Entry,
        stored: &impl Stored,
        now: SystemTime,
    ) -> Findings {
        let (mut findings, mut context) = (Findings::default(), Context::of(&new.record).unwrap_or_default());
        match (&self.rival, &self.stored) {
            (Some((first, contrast)), _) => {
                findings.entries.extend(weigh(exchange, first, new, contrast, stored, now));
                if let Some(previous) = &self.previous {
                    let (mut first, mut repeats) = (first.clone(), Repeats { is_seen: true, ..self.repeats });
                    match (exchange.repeats_at_once(), reads_same(previous, new)) {
                        (true, is_same) => {
                            repeats.is_steady = Some(is_same && repeats.is_steady != Some(false));
                            (context.repeats, findings.has_moved_on) =
                                (repeats, repeats.is_steady == Some(false));
                        }
                        (false, is_same) => {
                            repeats.agreements = repeats.agreements.saturating_add(is_same.into())
                        }
                    }
                    if repeats != self.repeats {
                        Context { repeats, ..Context::of(&first.record).unwrap_or_default() }
                            .save_in(&mut first.record.notes);
                        self.address.echoes.hide(&mut first.record.head.headers);
                        findings.entries.push(first);
                    }
                }
            }
            (None, Some(old)) => {
                // What was changing stays suspect, until a client's first request finds it as it was left.
                let was_volatile = Context::of(&old.record).is_some_and(|it| it.is_volatile);
                let is_polling = exchange.visit.caller.repeat.count > 0;
                context.is_volatile = !reads_same(old, new) || (was_volatile && is_polling);
            }
            (None, None) => {}
        }
        context.save_in(&mut new.record.notes);
        findings
    }
}

/// The evidence, with what a download adds to it by reading as `old` does or not.
fn weigh(
    exchange: Exchange<'_>,
    old: &Entry,
    new: &Entry,
    contrast: &Contrast,
    stored: &impl Stored,
    now: SystemTime,
) -> Option<Entry> {
    // A newcomer needs the cookies that a page which was stored for a regular does not set.
    let sets_cookies = |entry: &Entry| entry.record.head.headers.get("set-cookie").is_some();
    let lacks_cookies = !exchange.visit.has_session() && sets_cookies(new) && !sets_cookies(old);
    let address = (!contrast.is_empty() && !lacks_cookies).then(|| exchange.evidence_address())?;
    let mut evidence = Some(stored.evidence(&address)).filter(|it| !it.condemns(contrast))?;
    let ttl = exchange.policy.ttl_of(&old.record.url, Some(&old.record.head));
    match reads_same(old, new) {
        true => evidence.agree(contrast, old.record.key),
        false => evidence.differ(contrast, old.record.is_fresh(ttl.unwrap_or(Ttl::Forever), now)),
    }
    Some(evidence.entry(&address, now))
}

/// A URL has one place for the last range of it that was fetched.
pub fn range_address(whole: &Address) -> Address {
    whole.with_part("range", "last".into())
}

impl Exchange<'_> {
    /// What to do with the request. `run_started` is when the cache was opened.
    pub fn plan(&self, stored: &impl Stored, now: SystemTime, run_started: SystemTime) -> Plan {
        let address = &self.visit.address;
        let mut plan = self.plan_at(address.clone(), stored, now, run_started);
        if plan.decision.action != Action::Serve {
            if self.request.headers.get("range").is_some() {
                plan = self.plan_at(range_address(address), stored, now, run_started);
            } else if let Some(saved) = self.visit.caller.restored_from {
                // A saved session may have run out, so what it downloads is not for one that logs in anew.
                plan = self.plan_at(
                    address.with_part("saved cookies", format!("#{saved}")),
                    stored,
                    now,
                    run_started,
                );
            }
        }
        if stored.was_unreadable() && plan.decision.reason == Reason::Absent {
            plan.decision.reason = Reason::Unreadable;
        }
        plan
    }

    fn plan_at(
        &self,
        address: Address,
        stored: &impl Stored,
        now: SystemTime,
        run_started: SystemTime,
    ) -> Plan {
        let (policy, request) = (self.policy, self.request);
        let (address, entry) = self.variant(address, stored);
        let mut plan = self.after_steps(address, entry, stored);
        let (absence, record) = (plan.decision.reason, plan.stored.as_ref().map(|entry| &entry.record));
        plan.decision = policy.decide(request, &plan.address.url, record, now, run_started);
        match &plan.stored {
            None if plan.decision.reason == Reason::Absent => plan.decision.reason = absence,
            Some(entry)
                if policy.fetches_logins()
                    && matches!(plan.decision.action, Action::Serve | Action::Revalidate) =>
            {
                plan.decision = self.objection(entry, &plan, stored, now).unwrap_or(plan.decision);
            }
            _ => {}
        }
        plan
    }

    fn read(&self, address: &Address, stored: &impl Stored) -> Option<Entry> {
        let mut entry = stored.entry(address)?;
        address.echoes.restore(&mut entry.record.head.headers);
        self.policy.may_use(&entry.record).then_some(entry)
    }

    fn fits_variance(&self, entry: &Entry) -> bool {
        self.keyer.variance(self.request, &entry.record.head) == entry.record.variance
    }

    /// The first variant of a page has the plain address, and each other one lives next to it.
    fn variant(&self, address: Address, stored: &impl Stored) -> (Address, Option<Entry>) {
        let mut entry = self.read(&address, stored);
        let Some(first) = entry.take_if(|entry| !self.fits_variance(entry)) else { return (address, entry) };
        let variance = self.keyer.variance(self.request, &first.record.head).unwrap_or_default();
        let address = address.with_part("vary", format!("#{variance}"));
        // In a strict mode, a variant must not outlive the invalidation of the first.
        let is_current = |entry: &Entry| {
            self.policy.mode.standard().is_none() || entry.record.checked_at >= first.record.stored_at
        };
        let entry =
            self.read(&address, stored).filter(|entry| self.fits_variance(entry) && is_current(entry));
        (address, entry)
    }

    /// Likewise for a page after other steps. The decision only has the reason for an absence so far.
    fn after_steps(&self, address: Address, first: Option<Entry>, stored: &impl Stored) -> Plan {
        let mut plan =
            Plan::without_cache(address, Decision { action: Action::Fetch, reason: Reason::Absent });
        let Some(first) = first else { return plan };
        let is_offline = !self.policy.fetches_logins();
        plan.decision.reason = Reason::Steps;
        let Some(context) = Context::of(&first.record) else {
            return Plan { stored: is_offline.then_some(first), ..plan };
        };
        plan.repeats = context.repeats;
        let (head, place) = (&first.record.head, self.place());
        let places = self.places(head, &context, place);
        let is_in_place = |it: &Context| places.is_none_or(|places| places.contains(&it.place));
        let (contrast, is_past) = (self.contrast(head, &context), self.is_past(&first, &context));
        if (contrast.is_empty() && !is_past && is_in_place(&context))
            || self.policy.mode == Mode::Rfc9111Shared
        {
            return Plan { stored: Some(first), ..plan };
        }
        let fits = |entry: &Entry| {
            let fits = |it| {
                self.contrast(&entry.record.head, &it).is_empty()
                    && !self.is_past(entry, &it)
                    && is_in_place(&it)
            };
            self.fits_variance(entry) && Context::of(&entry.record).is_some_and(fits)
        };
        // Where its place has stopped counting, a repeat is stored as a first request is.
        let own_place = places.map_or(0, |[_, own]| own);
        for place in [own_place].into_iter().chain((place != own_place).then_some(place)) {
            let address = self.beside(&plan.address, place);
            if let Some(entry) = self.read(&address, stored).filter(fits) {
                return Plan { address, stored: Some(entry), ..plan };
            }
        }
        let is_excused = || {
            let evidence = stored.evidence(&self.evidence_address());
            evidence.excuses(&contrast)
                || (is_offline && evidence.allows_offline(&contrast, first.record.private))
        };
        let stands_in = is_offline && context.repeats.is_steady != Some(false);
        if !is_past && (is_in_place(&context) || stands_in) && is_excused() {
            return Plan { stored: Some(first), ..plan };
        }
        plan.address = self.beside(&plan.address, own_place);
        if own_place != 0 && !self.request.control.retry && !self.request.control.refresh {
            plan.previous =
                stored.entry(&Address { key: self.visit.caller.repeat.entry, ..plan.address.clone() });
        }
        plan.decision.reason = if contrast.is_empty() && !is_past { Reason::Repeat } else { Reason::Steps };
        Plan { rival: (!is_past).then_some((first, contrast)), ..plan }
    }

    /// The places among a session's requests for the URL whose replies are good for this one; `None` for all.
    fn places(&self, first: &Head, context: &Context, place: u64) -> Option<[u64; 2]> {
        let is_loop = || first.redirect_target(&self.request.url).as_ref() == Some(&self.request.url);
        let Repeats { is_steady, agreements, .. } = context.repeats;
        if place == 0 && context.place == 0 && is_steady.is_none() {
            Some([0; 2])
        } else if is_steady == Some(true)
            || context.is_volatile
            || is_asset(first)
            || (context.timing == Timing::Concurrent && !is_loop())
        {
            None
        } else {
            let is_as_first = agreements >= AGREEMENTS && is_steady.is_none() && !self.repeats_at_once();
            Some([place, if is_as_first { 0 } else { place }])
        }
    }

    /// What to do in the place of the usual, if this entry cannot stand for the site's answer.
    fn objection(
        &self,
        entry: &Entry,
        plan: &Plan,
        stored: &impl Stored,
        now: SystemTime,
    ) -> Option<Decision> {
        let (record, fetch) = (&entry.record, |reason| Some(Decision { action: Action::Fetch, reason }));
        let context = Context::of(record).unwrap_or_default();
        // A poll is let through more seldom the longer it lasts, so it ends at most a quarter late.
        let is_due = |time| {
            record.age(now) * 4 >= time && record.body_size <= LARGEST_POLLED && !is_asset(&record.head)
        };
        // A client that gets another entry than last time is getting on, unless it goes round in circles.
        let caller = &self.visit.caller;
        let is_stuck = caller.repeat.entry == record.key || caller.repeat.count >= LONGEST_ROUND;
        let is_polled = context.is_volatile || (is_stuck && caller.polled_for.is_some_and(is_due));
        if let Some(reason) = self.needs_origin(entry, &context, plan.repeats) {
            fetch(reason)
        } else if !stored.trusts_sender(record) {
            fetch(Reason::Sender)
        } else if self.holds_refused_token(entry) {
            fetch(Reason::RefusedToken)
        } else if is_polled && plan.decision.action == Action::Serve && self.policy.mode.standard().is_none()
        {
            let action = if self.policy.role == Role::Cache { Action::Revalidate } else { Action::Fetch };
            Some(Decision { action, reason: Reason::Poll })
        } else {
            None
        }
    }
}
