//! The cookies that a site has set in a session, and the stand-ins that hits hand out for them.

use bytes::Bytes;
use serde::{Deserialize, Serialize};

use super::steps::{Class, Id, Step, id, mix};
use super::{names, tokens};
use crate::{Headers, cookies};

/// A cookie that this many pages have changed, and none has kept, is changed by all.
const ROTATIONS: u8 = 3;
const SHORTEST_ID: usize = 6;
const RANDOM_DIGITS: usize = 10;
const CHECK_DIGITS: usize = 6;

/// Whether a cookie may name a session on the server. Any other says what it means, and counts by value.
pub fn is_opaque(name: &str, value: &[u8]) -> bool {
    tokens::is_in(value) || names::is_session_cookie(name)
}

/// Whether a value that is no token could still be a session's id. Where only cookies tell clients apart, it
/// has to be taken for one.
pub(super) fn may_be_id(value: &[u8]) -> bool {
    let is_code = value.iter().any(u8::is_ascii_digit) || value.iter().all(u8::is_ascii_hexdigit);
    value.len() >= if is_code { SHORTEST_ID } else { tokens::SHORTEST }
        && value.iter().all(|byte| byte.is_ascii_alphanumeric() || b"-_".contains(byte))
}

/// A cookie's value without the quotes that some jars add and some take off.
pub(super) fn unquoted(value: &[u8]) -> &[u8] {
    value.strip_circumfix(b"\"", b"\"").unwrap_or(value)
}

fn checked(random: &[u8]) -> Vec<u8> {
    [random, &format!("{:016x}", id([random])).as_bytes()[..CHECK_DIGITS]].concat()
}

/// A value like this one that no site knows and no other client has. Only the end of its last token changes,
/// so a script can still read the rest. `None` if all of it is for reading, as JSON in base64 is.
pub(super) fn stand_in(name: &str, value: &[u8], unique: Id) -> Option<Vec<u8>> {
    let mark = checked(&format!("{unique:016x}").as_bytes()[..RANDOM_DIGITS]);
    match tokens::find(value).filter(|run| !value[run.clone()].starts_with(b"eyJ")).last() {
        Some(run) => Some([&value[..run.end - mark.len()], &mark, &value[run.end..]].concat()),
        None => (names::is_session_cookie(name) || (may_be_id(value) && !tokens::is_in(value)))
            .then(|| [value, &mark].concat()),
    }
}

/// Whether this is a stand-in, whichever process made it.
pub(super) fn is_stand_in(value: &[u8]) -> bool {
    let ends = value.split(|byte| !byte.is_ascii_hexdigit());
    let mut marks = ends.filter_map(<[u8]>::last_chunk::<{ RANDOM_DIGITS + CHECK_DIGITS }>);
    marks.any(|mark| checked(&mark[..RANDOM_DIGITS]) == mark)
}

/// Takes out the cookies that may name a session, from a reply that the site has confirmed without them.
pub fn withhold_sessions(headers: &mut Headers) {
    let is_withheld = |line: &[u8]| {
        cookies::of_set_cookie(line)
            .is_some_and(|(name, value)| is_opaque(&String::from_utf8_lossy(name), value))
    };
    headers.retain(|name, line| !(name.eq_ignore_ascii_case(b"set-cookie") && is_withheld(line)));
}

/// One cookie of a session, by its name. The order of the fields is part of the format.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub(super) struct Held {
    pub(super) name: Id,
    /// Its value as the client has it.
    pub(super) value: Id,
    pub(super) is_opaque: bool,
    /// That value came from a hit, so the site has not set it for this client.
    pub(super) is_replayed: bool,
    /// The value that it replaced, if that was the caller's own.
    pub(super) callers: Option<crate::Digest>,
    /// What it stands for, by the requests that ran alone and by those that did not.
    pub(super) meaning: Option<Id>,
    pub(super) raced_meaning: Option<Id>,
    /// The pattern of the page that started the session with it, until it changes.
    pub(super) first_pattern: Option<Id>,
    pub(super) changes: u8,
    /// A page has left it as it was.
    pub(super) is_kept: bool,
    /// Its stand-in, and the stored value that this was made from.
    #[serde(skip)]
    pub(super) stand_in: Option<(Bytes, Bytes)>,
}

impl Held {
    pub(super) fn rotates(&self) -> bool {
        !self.is_kept && self.changes >= ROTATIONS
    }

    /// Notes a new value. An opaque one stands for all the requests that changed it, of which this is the last.
    pub(super) fn change(&mut self, request: Id, is_raced: bool) {
        let meaning =
            if self.is_opaque { mix([self.meaning.unwrap_or_default(), request]) } else { self.value };
        self.raced_meaning = is_raced.then_some(meaning);
        self.meaning = if is_raced { self.meaning } else { Some(meaning) };
    }

    /// What it adds to the steps of a page. Pages of one pattern all start a session alike.
    pub(super) fn steps(&self, pattern: Id) -> impl Iterator<Item = Step> {
        let class = if self.is_opaque { Class::Cookie } else { Class::Choice };
        let is_alike = self.is_opaque && self.first_pattern == Some(pattern);
        let step = move |(meaning, is_raced): (Option<Id>, bool)| {
            let meaning = meaning?;
            Some(Step {
                is_raced: is_raced || is_alike,
                is_rotating: self.rotates(),
                ..Step::new(self.name, class, if is_alike { 1 } else { meaning })
            })
        };
        [(self.meaning, false), (self.raced_meaning, true)].into_iter().filter_map(step)
    }
}
