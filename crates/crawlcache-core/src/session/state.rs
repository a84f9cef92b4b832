//! All that is known of one session.

use std::sync::Arc;
use std::time::SystemTime;

use cookie_store::Cookie;
use serde::{Deserialize, Serialize};

use super::held::Held;
use super::steps::{Id, Step, mix};
use super::tokens::Swap;
use crate::{Digest, Key, Request};

const MOST_STEPS: usize = 16;
pub(super) const MOST_COOKIES: usize = 180;
const MOST_UNSENT: usize = 256;
/// Of queries that differ only in the data of their paths, as `/item/1?from=list` and `/item/2?from=list` do.
const MOST_UNSENT_ALIKE: usize = 8;
/// The first pages of a session often hold its tokens, so they are kept beside the last.
const FIRST_PAGES: usize = 4;
const MOST_PAGES: usize = 24;

/// A hit, which the site has not seen.
#[derive(Debug, Clone)]
pub(super) struct Replayed {
    pub(super) request: Arc<Request>,
    pub(super) key: Key,
    pub(super) status: u16,
    /// It was a redirect to its own URL.
    pub(super) is_loop: bool,
    /// Its place among the session's requests.
    pub(super) serial: u64,
    /// Among the unsent, a later hit of this kind takes its place. Among the pages, the pattern of a plain one
    /// that the site has not seen.
    pub(super) kind: Option<Id>,
}

/// A cookie as the site has set it.
#[derive(Debug, Clone)]
pub(super) struct LiveCookie {
    pub(super) cookie: Cookie<'static>,
    /// Its `Set-Cookie` line, until the client has been given that.
    pub(super) owed: Option<Vec<u8>>,
}

/// What outlasts the process, for a cookie jar that is saved. The order of the fields is part of the format.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub(super) struct History {
    /// The requests among its steps, the oldest first.
    pub(super) steps: Vec<Step>,
    pub(super) cookies: Vec<Held>,
    /// Its logins, which are part of the key and so are never relaxed.
    pub(super) login: Option<Digest>,
    /// Credentials that it has been used with, and that the site may have tied it to.
    pub(super) credentials: Vec<Digest>,
    /// It may be somebody's own.
    pub(super) is_private: bool,
}

/// A session; or a client's requests without cookies, which have no history.
#[derive(Debug, Clone, Default)]
pub(super) struct Session {
    pub(super) jar: u64,
    pub(super) history: History,
    /// The digest of every step so far, overwritten ones included.
    pub(super) trace: Id,
    /// Names the saved cookie that it was restored from.
    pub(super) restored_from: Option<Key>,
    pub(super) site: String,
    /// How many requests it has made.
    pub(super) serial: u64,
    /// The serial and start of each request in flight.
    pub(super) flights: Vec<(u64, SystemTime)>,
    /// The serial of the last step that the site has seen.
    pub(super) sent_step: u64,
    pub(super) has_overlapped: bool,
    /// It has sent requests at once, and not only beside a download in the background.
    pub(super) is_crowded: bool,
    pub(super) has_missed: bool,
    /// The hits that the site must see before the next miss, the oldest first.
    pub(super) unsent: Vec<Replayed>,
    /// The hits that a token may be taken from.
    pub(super) pages: Vec<Replayed>,
    /// The request that is catching up, and since when.
    pub(super) catching_up: Option<(Id, SystemTime)>,
    pub(super) failed_catch_ups: u8,
    pub(super) live_cookies: Vec<LiveCookie>,
    pub(super) swaps: Vec<Swap>,
    /// The tokens among those that it has posted to as part of a path.
    pub(super) path_swaps: Vec<Swap>,
}

impl History {
    pub(super) fn held(&self, name: Id) -> Option<&Held> {
        self.cookies.iter().find(|held| held.name == name)
    }

    pub(super) fn held_mut(&mut self, name: Id) -> &mut Held {
        let index = self.cookies.iter().position(|held| held.name == name).unwrap_or_else(|| {
            self.cookies.truncate(MOST_COOKIES);
            self.cookies.push(Held { name, ..Held::default() });
            self.cookies.len() - 1
        });
        &mut self.cookies[index]
    }
}

impl Session {
    /// Adds a step in place of the last of its kind. Beyond the limit the oldest two become one.
    pub(super) fn take_step(&mut self, step: Step) {
        let steps = &mut self.history.steps;
        steps.retain(|old| old.kind != step.kind);
        self.trace = if step.is_raced { self.trace } else { mix([self.trace, step.digest()]) };
        steps.push(step);
        if steps.len() > MOST_STEPS {
            match steps.iter().position(|step| step.is_raced) {
                Some(raced) => drop(steps.remove(raced)),
                None => {
                    let (oldest, next) = (steps.remove(0), steps.remove(0));
                    steps.insert(
                        0,
                        Step::new(1, super::steps::Class::Post, mix([oldest.digest(), next.digest()])),
                    );
                }
            }
        }
    }

    pub(super) fn owe(&mut self, hit: Replayed) {
        let is_alike = |old: &Replayed| hit.kind.is_some() && old.kind == hit.kind;
        self.unsent.retain(|old| !is_alike(old) || old.request.url.path() != hit.request.url.path());
        if self.unsent.iter().filter(|old| is_alike(old)).count() >= MOST_UNSENT_ALIKE {
            self.unsent.extract_if(.., |old| is_alike(old)).next();
        }
        // Offline, and for pages that are no steps, hits go on beyond the limit.
        if self.unsent.len() < 2 * MOST_UNSENT {
            self.unsent.push(hit);
        }
    }

    /// Whether the next step has to be sent, and all before it.
    pub(super) fn is_far_behind(&self) -> bool {
        self.unsent.len() >= MOST_UNSENT
    }

    pub(super) fn remember(&mut self, hit: Replayed) {
        self.pages.retain(|old| old.key != hit.key);
        self.pages.push(hit);
        if self.pages.len() > MOST_PAGES {
            self.pages.remove(FIRST_PAGES);
        }
    }

    /// Takes over another session, whose cookies have come to be sent with this one's.
    pub(super) fn absorb(&mut self, other: Self) {
        let (own, theirs) = (&mut self.history, other.history);
        let cookies: Vec<Held> =
            theirs.cookies.into_iter().filter(|it| own.held(it.name).is_none()).collect();
        own.cookies.extend(cookies);
        own.login =
            own.login.into_iter().chain(theirs.login).reduce(|one, next| Digest::of_fields([one, next]));
        own.credentials.extend(theirs.credentials);
        own.is_private |= theirs.is_private;
        theirs.steps.into_iter().for_each(|step| self.take_step(step));
        other.unsent.into_iter().for_each(|hit| self.owe(Replayed { serial: self.serial, ..hit }));
        other.pages.into_iter().for_each(|hit| self.remember(hit));
        self.live_cookies.extend(other.live_cookies);
        self.swaps.extend(other.swaps);
    }
}
