//! What this process has learned about cookies.

use std::collections::{HashMap, VecDeque};
use std::hash::Hash;
use std::sync::{Arc, Weak};

use super::caller::{Caller, Cookie, Jar, JarId, Label, site_of};
use crate::{Digest, Key, Keyer, Request};

/// A cookie that is forgotten counts by value, which costs misses and nothing else.
const GENERATION_LENGTH: usize = 50_000;
const REMEMBERED_PAGES: usize = 64;

/// A map that forgets what has not been used lately.
struct Recent<K, V>([HashMap<K, V>; 2]);

impl<K, V> Default for Recent<K, V> {
    fn default() -> Self {
        Self([HashMap::new(), HashMap::new()])
    }
}

impl<K: Hash + Eq + Copy, V> Recent<K, V> {
    fn get(&mut self, key: K) -> Option<&mut V> {
        if let Some(value) = self.0[1].remove(&key) {
            self.insert(key, value);
        }
        self.0[0].get_mut(&key)
    }

    fn insert(&mut self, key: K, value: V) {
        if self.0[0].len() >= GENERATION_LENGTH {
            self.0.swap(0, 1);
            self.0[0].clear();
        }
        self.0[1].remove(&key);
        self.0[0].insert(key, value);
    }

    fn get_or_default(&mut self, key: K) -> &mut V
    where
        V: Default,
    {
        if self.get(key).is_none() {
            self.insert(key, V::default());
        }
        self.0[0].entry(key).or_default()
    }
}

/// What holds for a cookie in whichever jar.
#[derive(Default)]
struct Spread {
    /// It was handed out from the cache.
    is_replayed: bool,
    /// The last two jars that it was handed to.
    holders: [Weak<JarId>; 2],
    /// Its last label that names somebody.
    owner: Option<Label>,
    /// It has been through a login.
    is_claimed: bool,
    /// It fetched a login form for a client that cannot be told from the others.
    is_reserved: bool,
}

/// How a site treats a cookie on ordinary pages.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Habit {
    Rotates,
    Keeps,
}

/// One jar's request for one entry.
#[derive(Debug, Clone, Copy)]
pub struct Visit {
    pub(super) jar: u64,
    pub(super) key: Key,
    /// A checksum of the cookies that it carried.
    pub(super) cookies: i64,
}

/// For a visitor's session, when it is not known whom it was handed out for.
fn visitor_by_value(id: Digest) -> Label {
    Label::Visitor(Arc::new([id]))
}

/// The labels of the cookies that this process saw set.
#[derive(Default)]
pub struct Labels {
    labels: Recent<(Digest, u64), Label>,
    spreads: Recent<Digest, Spread>,
    habits: Recent<Digest, Habit>,
    /// The newest first.
    visits: VecDeque<Visit>,
    logins: u64,
}

impl Labels {
    /// The request's cookies, with their labels.
    pub fn caller(&mut self, keyer: &Keyer, request: &Request) -> Caller {
        let mut caller = keyer.caller(request);
        if !matches!(request.control.jar, Jar::None) {
            for cookie in &mut caller.cookies {
                cookie.label = self.label_of(cookie, &request.control.jar);
            }
        }
        caller
    }

    /// How many logins there have been. While this stays the same, no label of a request changes hands.
    pub fn logins(&self) -> u64 {
        self.logins
    }

    /// Notes that a jar got a page.
    pub fn visited(&mut self, visit: Visit) {
        self.visits.truncate(REMEMBERED_PAGES);
        self.visits.push_front(visit);
    }

    /// The pages that a jar got lately, the newest first.
    pub fn pages(&self, jar: &Jar) -> Vec<Key> {
        self.visits.iter().filter(|visit| visit.jar == jar.number()).map(|visit| visit.key).collect()
    }

    pub(super) fn came_with_other_cookies(&self, now: Visit) -> bool {
        self.visits
            .iter()
            .any(|then| (then.jar, then.key) == (now.jar, now.key) && then.cookies != now.cookies)
    }

    /// Whether a login in this process has made the cookie its own.
    pub fn is_claimed(&mut self, cookie: &Cookie) -> bool {
        self.spreads.get(cookie.id).is_some_and(|spread| spread.is_claimed)
    }

    /// Whether another jar that is still in use holds the cookie.
    pub fn is_shared(&mut self, cookie: &Cookie, jar: &Jar) -> bool {
        let is_other = |holder: &Weak<JarId>| holder.upgrade().is_some_and(|id| id.0 != jar.number());
        self.spreads.get(cookie.id).is_some_and(|spread| spread.holders.iter().any(is_other))
    }

    /// Whether the cookie was handed out from the cache, so that anyone may hold it.
    pub fn is_replayed(&mut self, cookie: &Cookie) -> bool {
        self.spreads.get(cookie.id).is_some_and(|spread| spread.is_replayed)
    }

    /// Keeps a session from being handed out, unless it has been already. Returns whether it is kept.
    pub fn reserve(&mut self, cookie: &Cookie) -> bool {
        let spread = self.spreads.get_or_default(cookie.id);
        spread.is_reserved = !spread.is_replayed;
        spread.is_reserved
    }

    /// Whether a session is [kept](Self::reserve) for the client that has it.
    pub fn is_reserved(&mut self, cookie: &Cookie) -> bool {
        self.spreads.get(cookie.id).is_some_and(|spread| spread.is_reserved)
    }

    /// Whether this process has neither seen the cookie set nor [recalled](Self::recall) it.
    pub fn is_unknown(&mut self, cookie: &Cookie) -> bool {
        self.spreads.get(cookie.id).is_none()
    }

    /// Notes whether an earlier process replayed the cookie to visitors that it could not tell apart.
    pub fn recall(&mut self, cookie: Cookie, was_replayed: bool) {
        self.spreads.get_or_default(cookie.id);
        if was_replayed {
            self.hand(Cookie { label: visitor_by_value(cookie.id), ..cookie }, &Jar::Common, true);
        }
    }

    /// A jar that was never handed a session has copied it from one that was.
    fn label_of(&mut self, cookie: &Cookie, jar: &Jar) -> Label {
        let own = self.labels.get((cookie.id, jar.number())).cloned();
        let spread = self.spreads.get(cookie.id);
        match (own, spread.filter(|spread| spread.owner.is_some() && cookie.is_identifier())) {
            (
                Some(Label::Anonymous | Label::Visitor(_)),
                Some(Spread { is_replayed: false, is_claimed: true, owner: Some(owner), .. }),
            ) => owner.clone(),
            (Some(label), _) => label,
            (None, spread) => spread.and_then(|spread| spread.owner.clone()).unwrap_or(Label::Value),
        }
    }

    /// Notes a cookie that a reply set. A value that turns up for two identities names neither.
    pub(super) fn hand(&mut self, mut cookie: Cookie, jar: &Jar, is_replayed: bool) {
        let spread = self.spreads.get_or_default(cookie.id);
        spread.is_replayed |= is_replayed;
        if let Jar::Own(id) = jar
            && !Weak::ptr_eq(&spread.holders[0], &Arc::downgrade(id))
        {
            if spread.holders[0].strong_count() > 0 {
                spread.holders.swap(0, 1);
            }
            spread.holders[0] = Arc::downgrade(id);
        }
        cookie.label = match (self.labels.get((cookie.id, jar.number())), cookie.label) {
            (None | Some(Label::Anonymous), new) | (_, new @ Label::Login(_)) => new,
            (Some(old), new) if *old == new || new == Label::Anonymous => old.clone(),
            (Some(Label::Visitor(_)), Label::Visitor(_)) => visitor_by_value(cookie.id),
            _ => Label::Value,
        };
        self.relabel(&cookie, cookie.label.clone(), jar);
    }

    /// Notes a cookie that was sent with a login.
    pub(super) fn claim(&mut self, cookie: &Cookie, label: Label, jar: &Jar) {
        self.spreads.get_or_default(cookie.id).is_claimed = true;
        self.relabel(cookie, label, jar);
    }

    fn relabel(&mut self, cookie: &Cookie, label: Label, jar: &Jar) {
        if !matches!(label, Label::Anonymous | Label::Value) {
            self.spreads.get_or_default(cookie.id).owner = Some(label.clone());
        }
        self.labels.insert((cookie.id, jar.number()), label);
    }

    pub(super) fn count_login(&mut self) {
        self.logins += 1;
    }

    pub(super) fn habit(&mut self, request: &Request, name: &str) -> Option<Habit> {
        self.habits.get(Digest::of_fields([site_of(&request.url), name])).copied()
    }

    /// One page that keeps a cookie shows that it is not rotated on every reply.
    pub(super) fn learn_habit(&mut self, request: &Request, name: &str, habit: Habit) {
        let id = Digest::of_fields([site_of(&request.url), name]);
        if self.habits.get(id).is_none_or(|old| *old == Habit::Rotates) {
            self.habits.insert(id, habit);
        }
    }
}
