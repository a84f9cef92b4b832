//! The sessions of one process, which are found by their cookies, as a site finds them.

use std::collections::HashMap;
use std::hash::Hash;
use std::sync::Arc;
use std::time::{SystemTime, UNIX_EPOCH};

use bytes::Bytes;
use url::{Position, Url};
use xxhash_rust::xxh3::xxh3_64_with_seed;

use super::asks::Asks;
use super::held::{is_opaque, may_be_id, unquoted};
use super::state::Session;
use super::steps::{Id, id, mix, pattern};
use super::tokens;
use super::visit::{Caller, SentCookie};
use crate::{Address, Digest, Jar, Keyer, Request, cookies};

/// What is forgotten counts by value, which costs misses and nothing else.
const GENERATION_LENGTH: usize = 20_000;

/// A map that forgets what has not been used lately.
#[derive(Debug)]
pub(super) struct Recent<K, V>([HashMap<K, V>; 2]);

impl<K, V> Default for Recent<K, V> {
    fn default() -> Self {
        Self([HashMap::new(), HashMap::new()])
    }
}

impl<K: Hash + Eq + Copy, V> Recent<K, V> {
    pub(super) fn peek(&self, key: K) -> Option<&V> {
        self.0.iter().find_map(|generation| generation.get(&key))
    }

    pub(super) fn insert(&mut self, key: K, value: V) {
        if self.0[0].len() >= GENERATION_LENGTH {
            self.0.swap(0, 1);
            self.0[0].clear();
        }
        self.0[0].insert(key, value);
    }

    pub(super) fn get(&mut self, key: K) -> Option<&mut V> {
        if let Some(value) = self.0[1].remove(&key).filter(|_| !self.0[0].contains_key(&key)) {
            self.insert(key, value);
        }
        self.0[0].get_mut(&key)
    }
}

/// Whose a cookie or a token is.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Owner {
    /// The site gave it to this session alone.
    Session(Id),
    /// This session has it, and others may.
    Among(Id),
    /// The site has given it to several sessions.
    Several,
    /// The reply to a login held it. The second field stands for it in keys.
    Login(Id, Id),
}

/// The sessions of one process. Nothing here reads a store or a clock.
#[derive(Debug, Default)]
pub struct Sessions {
    pub(super) sessions: Recent<Id, Session>,
    pub(super) owners: Recent<Id, Owner>,
    pub(super) asks: Recent<Id, Asks>,
    /// The tokens that a site has refused lately.
    pub(super) refused: Option<Arc<[Bytes]>>,
    pub(super) has_login_tokens: bool,
    pub(super) has_bare_sessions: bool,
    /// The sessions that have changed since they were last saved, the newest last.
    pub(super) unsaved: Vec<Id>,
    seed: Id,
}

/// The last two labels of the host: cookies reach no further.
pub(super) fn site_of(url: &Url) -> &str {
    let Some(domain) = url.domain() else { return url.host_str().unwrap_or_default() };
    domain.rmatch_indices('.').nth(1).map_or(domain, |(at, _)| &domain[at + 1..])
}

/// Names one session's requests for one URL.
pub(super) fn asks_of(request: &Request, session: Id) -> Id {
    let seed = xxh3_64_with_seed(request.method.as_bytes(), session);
    xxh3_64_with_seed(request.url[..Position::AfterQuery].as_bytes(), seed)
}

/// The session that a client without cookies has with a site, once one of its requests has been a step.
pub(super) fn bare_session(request: &Request) -> Id {
    mix([id([site_of(&request.url)]), request.control.jar.number()])
}

impl SentCookie {
    pub(super) fn new(request: &Request, (name, value): cookies::Cookie<'_>) -> Self {
        let (text, value) = (String::from_utf8_lossy(name).into_owned(), unquoted(value));
        let (name, value_id) = (id([name]), id([value]));
        Self {
            id: mix([id([site_of(&request.url)]), name, value_id]),
            is_opaque: is_opaque(&text, value) || (request.control.jar == Jar::Common && may_be_id(value)),
            value: Bytes::copy_from_slice(value),
            keyed_as: Some(Digest::of(value)),
            text,
            name,
            value_id,
        }
    }

    /// Its name among the cookies that do not name a session by themselves.
    pub(super) fn id_in(&self, jar: Jar) -> Id {
        mix([self.id, jar.number()])
    }
}

impl Keyer {
    /// Where the reply to `request` belongs, with each cookie counting by value.
    pub fn address(&self, request: &Request) -> Address {
        self.address_of(request, &Caller::by_value(self, request).keyed())
    }
}

impl Caller {
    /// A request's cookies, each counting by value.
    fn by_value(keyer: &Keyer, request: &Request) -> Self {
        let sent = cookies::sent(&request.headers).map(|pair| SentCookie::new(request, pair));
        Self { cookies: sent.filter(|it| !it.is_ignored(keyer)).collect(), ..Self::default() }
    }
}

impl Sessions {
    /// No sessions yet. `seed` must differ from process to process.
    pub fn new(seed: u64) -> Self {
        Self { seed, ..Self::default() }
    }

    /// A number that nothing else is equal to.
    pub(super) fn unique(&mut self, now: SystemTime) -> Id {
        self.seed = mix([self.seed, now.duration_since(UNIX_EPOCH).map_or(0, |time| time.as_nanos() as Id)]);
        self.seed
    }

    pub(super) fn session(&mut self, number: Id) -> &mut Session {
        if self.sessions.get(number).is_none() {
            self.sessions.insert(number, Session::default());
        }
        self.sessions.get(number).expect("it was just put there")
    }

    /// Who makes a request. Pass the result to [`Visit::new`](super::Visit::new).
    pub fn identify(&mut self, keyer: &Keyer, request: &Request, now: SystemTime) -> Caller {
        let (mut caller, jar) = (Caller::by_value(keyer, request), request.control.jar);
        if jar == Jar::None {
            return caller;
        }
        caller.session = self.find(&mut caller, request, keyer.is_strict());
        let number = caller.number(jar);
        caller.refused = self.refused.clone();
        let Some(session) = self.sessions.peek(number) else { return caller };
        if let Some(asks) = self.asks.peek(asks_of(request, number)) {
            // The clients of a common jar may each ask once.
            let fewest = if jar == Jar::Common && caller.session.is_none() { 4 } else { 2 };
            caller.polled_for =
                asks.polled_for(fewest, session.serial, now).filter(|_| !request.control.is_unordered);
            caller.repeat = asks.repeat;
        }
        if caller.session.is_some() {
            let (history, pattern) = (&session.history, id([pattern(&request.url)]));
            for cookie in &mut caller.cookies {
                let owner = [cookie.id, cookie.id_in(jar)].map(|id| self.owners.peek(id).copied());
                let is_sites =
                    owner[0] == Some(Owner::Session(number)) || matches!(owner[1], Some(Owner::Among(_)));
                if let Some(held) = history.held(cookie.name).filter(|it| {
                    is_sites
                        || it.value == cookie.value_id
                        || (session.restored_from.is_some() && it.rotates())
                }) {
                    cookie.keyed_as = held.callers;
                    caller.steps.extend(held.steps(pattern));
                    caller.aliases.extend(held.stand_in.clone());
                }
            }
            caller.steps.sort_by_key(super::steps::Step::slot);
            caller.steps.dedup_by_key(|step| step.slot());
            caller.steps.extend(history.steps.iter().cloned());
            (caller.login, caller.credentials) = (history.login, history.credentials.clone());
            (caller.is_private, caller.trace) = (history.is_private, session.trace);
            caller.is_far_behind = session.is_far_behind();
            caller.restored_from = session.restored_from;
        }
        caller
    }

    /// The session that a request's cookies or tokens belong to.
    fn find(&mut self, caller: &mut Caller, request: &Request, is_strict: bool) -> Option<Id> {
        let jar = request.control.jar;
        let mut named = Vec::new();
        for token in self.has_login_tokens.then(|| tokens::credentials_of(request)).into_iter().flatten() {
            if let Some(&mut Owner::Login(number, meaning)) = self.owners.get(id([&token])) {
                caller.aliases.push((token, format!("{meaning:016x}").into()));
                named.push(number);
            }
        }
        for cookie in &caller.cookies {
            if let Some(&mut Owner::Session(number)) = self.owners.get(cookie.id)
                && let Some(session) = self.sessions.get(number)
            {
                // Another jar is that session only if it has been given all of its cookies.
                let is_sent = |name| caller.cookies.iter().any(|cookie| cookie.name == name);
                let is_copy = || session.history.cookies.iter().all(|it| !it.is_opaque || is_sent(it.name));
                named.extend((session.jar == jar.number() || is_copy()).then_some(number));
            }
        }
        if let Some(&first) =
            named.iter().max_by_key(|number| self.sessions.peek(**number).map(|it| it.serial))
        {
            named.sort_unstable();
            named.dedup();
            for other in named.into_iter().filter(|number| *number != first) {
                self.join(first, other, caller);
            }
            return Some(first);
        } else if is_strict {
            // Under the standard the site says what may be reused, and other cookies count by value.
            return None;
        }
        // A cookie that others may have too leads to a session only if that has nothing better to go by.
        let is_like = |session: &Session| {
            let fits = |cookie: &SentCookie| match session.history.held(cookie.name) {
                Some(held) => held.value == cookie.value_id || jar != Jar::Common,
                None => !cookie.is_opaque,
            };
            let is_sent = |value| caller.cookies.iter().any(|cookie| cookie.value_id == value);
            caller.cookies.iter().all(fits)
                && session.history.cookies.iter().all(|it| !it.is_opaque || is_sent(it.value))
        };
        let shared = caller.cookies.iter().find_map(|cookie| match self.owners.peek(cookie.id_in(jar))? {
            Owner::Among(number) => self.sessions.peek(*number).is_some_and(is_like).then_some(*number),
            _ => None,
        });
        let bare = self.has_bare_sessions.then(|| bare_session(request));
        let bare = bare.filter(|number| self.sessions.peek(*number).is_some_and(|it| !it.site.is_empty()));
        shared.or(bare).or_else(|| {
            let own = caller
                .cookies
                .iter()
                .filter(|it| it.is_opaque || caller.cookies.iter().all(|it| !it.is_opaque));
            let own = own.map(|cookie| cookie.id).reduce(Id::wrapping_add)?;
            // The caller's own cookies name a session, until the site gives that a token.
            Some(mix([own, jar.number()]))
        })
    }

    fn join(&mut self, kept: Id, other: Id, caller: &Caller) {
        let absorbed = std::mem::take(self.session(other));
        self.session(kept).absorb(absorbed);
        let tokens = caller.aliases.iter().map(|(token, _)| id([token]));
        for id in caller.cookies.iter().map(|cookie| cookie.id).chain(tokens) {
            if let Some(Owner::Session(number) | Owner::Login(number, _)) = self.owners.get(id)
                && *number == other
            {
                *number = kept;
            }
        }
    }
}
