//! Steps, and the note in which an entry keeps those that came before it. Both hold digests only.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use url::{Position, Url};

use super::{names, tokens};
use crate::{Digest, Keyer, Notes, Record, Request};

/// The note that holds a [`Context`].
const NOTE: &str = "steps";
/// The note in which 0.2.0 named the cookies that a request carried.
const UNTRACKED_COOKIES: &str = "cookies";
const MOST_FIELDS: usize = 12;

/// Half a digest.
pub(super) type Id = u64;

pub(super) fn id<F: AsRef<[u8]>>(fields: impl IntoIterator<Item = F>) -> Id {
    Digest::of_fields(fields).halves().0 as Id
}

pub(super) fn mix(ids: impl IntoIterator<Item = Id>) -> Id {
    id(ids.into_iter().map(Id::to_le_bytes))
}

/// What made a step. The order is part of the format.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) enum Class {
    /// The site set a cookie with a token. It stands for the requests that set it.
    Cookie,
    /// The site set a readable cookie, which counts by value.
    Choice,
    /// A request with a query. Only the last to its path counts.
    Query,
    /// A safe request that adds to what came before: a temporary redirect, or a repeat that moved on.
    Move,
    /// An unsafe request.
    Post,
}

/// Something that may have changed what a site knows about a session.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Step {
    /// A request's method, pattern and field names; or a cookie's name.
    pub(super) kind: Id,
    pub(super) class: Class,
    /// Other requests of its session were in flight, so the client could not rely on it.
    pub(super) is_raced: bool,
    /// It is one of several unsafe requests of its kind with other values, of which any may have come last.
    pub(super) is_contested: bool,
    /// It may say who the visitor is, or the user has called it a step, so no evidence relaxes it.
    pub(super) is_binding: bool,
    /// It is a cookie that every page so far has changed.
    pub(super) is_rotating: bool,
    /// The path, then the value of each field.
    pub(super) fields: Vec<Id>,
    /// What came before it and how it turned out, for a step that adds up.
    pub(super) history: Id,
}

impl Step {
    pub(super) fn new(kind: Id, class: Class, value: Id) -> Self {
        Self {
            kind,
            class,
            is_raced: false,
            is_contested: false,
            is_binding: false,
            is_rotating: false,
            fields: vec![value],
            history: 0,
        }
    }

    pub(super) fn of_request(request: &Request, class: Class, keyer: &Keyer) -> Self {
        let query = request.url.query_pairs().filter(|(name, _)| !keyer.ignores_parameter(name));
        let query = query.map(|(name, value)| (name.into_owned(), value.into_owned().into_bytes()));
        let mut values = BTreeMap::<String, Id>::new();
        let body = tokens::body_of(request);
        // A token may be all that names the visitor, unless a password does.
        let (has_password, mut has_token) = (body.passwords().is_some(), false);
        for (name, value) in query.chain(body.fields) {
            let is_token = tokens::is_in(&value);
            has_token |= is_token;
            if !(has_password && is_token && names::is_form_token(&name)) {
                let all = values.entry(name).or_default();
                *all = id([&all.to_le_bytes(), &value[..]]);
            }
        }
        let kind = id([&request.method, &pattern(&request.url)].into_iter().chain(values.keys()));
        let mut fields: Vec<Id> =
            [id([request.url.path()])].into_iter().chain(values.into_values()).collect();
        if fields.len() > MOST_FIELDS {
            let rest = mix(fields.split_off(MOST_FIELDS));
            fields.push(rest);
        }
        let is_binding = match class {
            Class::Move => fields.len() > 1 || tokens::is_in(request.url.path().as_bytes()),
            _ => has_token,
        };
        Self { fields, is_binding, ..Self::new(mix([kind, class as Id]), class, 0) }
    }

    /// A session holds one step for each of these.
    pub(super) fn slot(&self) -> (Id, bool) {
        (self.kind, self.is_raced)
    }

    pub(super) fn is_request(&self) -> bool {
        !matches!(self.class, Class::Cookie | Class::Choice)
    }

    /// Whether both are requests of one kind to one path.
    pub(super) fn has_target_of(&self, other: &Self) -> bool {
        self.kind == other.kind && self.fields.first() == other.fields.first()
    }

    pub(super) fn digest(&self) -> Id {
        mix([self.kind, self.is_raced.into(), self.history].into_iter().chain(self.fields.iter().copied()))
    }
}

/// A URL without its query, and with `*` for each segment that is data: a number, a code or a slug. Words
/// stay, so that evidence from `/shop/about` says nothing of `/shop/cart`.
pub(super) fn pattern(url: &Url) -> String {
    let is_data = |segment: &str| {
        let text = percent_encoding::percent_decode_str(segment).collect::<Vec<_>>();
        text.iter().any(u8::is_ascii_digit) || text.iter().filter(|byte| b"-_".contains(byte)).count() >= 3
    };
    let segments = url.path().split('/').map(|segment| if is_data(segment) { "*" } else { segment });
    url[Position::BeforeHost..Position::AfterPort].to_owned() + &segments.collect::<Vec<_>>().join("/")
}

/// Whether other requests of its session were in flight. The order is part of the format.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) enum Timing {
    /// It was fetched without a session.
    #[default]
    Untracked,
    Alone,
    Concurrent,
}

/// What is known of a session's second and later requests for one URL. The order of the fields is part of the format.
#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Repeats {
    /// There has been one.
    pub(crate) is_seen: bool,
    /// Whether one that followed at once read the same, as most pages do, or moved on, as `/next` does.
    pub(crate) is_steady: Option<bool>,
    /// How many have read the same with steps between. That proves less, since a step may start a list anew.
    pub(crate) agreements: u8,
}

/// How a stored reply came about. The order of the fields is part of the format.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Context {
    pub(crate) steps: Vec<Step>,
    pub(crate) timing: Timing,
    pub(crate) had_cookies: bool,
    /// The cookies that the request carried and the reply set again.
    pub(crate) resent: Vec<Id>,
    /// Those of them that got another value.
    pub(crate) replaced: Vec<Id>,
    /// Those of them that may get another value with every reply.
    pub(crate) rotated: Vec<Id>,
    /// Which of its session's requests for the URL it answered; 0 for the first.
    pub(crate) place: Id,
    /// What repeats have shown. The first entry for a URL keeps that for all.
    pub(crate) repeats: Repeats,
    /// It changed while a client polled it.
    pub(crate) is_volatile: bool,
}

impl Context {
    /// `None` for an entry from a session whose steps are not known.
    pub(crate) fn of(record: &Record) -> Option<Self> {
        let is_named =
            || record.parts.iter().any(|it| matches!(&*it.name, "identity" | "header authorization"));
        match record.notes.get(NOTE) {
            Some(note) => postcard::from_bytes(note).ok(),
            None => (record.notes.get(UNTRACKED_COOKIES).is_none() || is_named()).then(Self::default),
        }
    }

    pub(crate) fn save_in(&self, notes: &mut Notes) {
        if *self != Self::default() || notes.get(NOTE).is_some() {
            notes.set(NOTE, postcard::to_stdvec(self).expect("it is plain data"));
        }
    }
}
