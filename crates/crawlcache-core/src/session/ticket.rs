//! A request on its way to the site.

use bytes::Bytes;

use super::state::Replayed;
use super::steps::{Context, Id};
use super::visit::Effect;
use crate::Digest;

/// A request on its way to the site.
#[derive(Debug, Default)]
pub struct Ticket {
    pub(super) id: Id,
    /// The session in which it counts as in flight, and its serial there.
    pub(super) flight: (Id, u64),
    /// The same among all of its jar's requests to the site.
    pub(super) site_flight: (Id, u64),
    /// Neither it nor its session has a step so far.
    pub(super) is_plain: bool,
    pub(super) session: Option<Id>,
    pub(super) started_alone: bool,
    /// The one request that was in flight when it started. If that outlasts it, it is a download in the
    /// background, and the client still knows the order of its other requests.
    pub(super) company: Option<u64>,
    pub(super) sources: Vec<TokenSource>,
    /// The hit that it is catching up on.
    pub(super) sending: Option<Replayed>,
    /// The site was not in the state that the request was looked up in.
    pub(super) is_spoiled: bool,
    pub(super) has_chosen_pages: bool,
    pub(super) has_departed: bool,
    /// Its effect, and the part of that which is known before the reply. The rest stands open as `id`.
    pub(super) pending: Option<(Effect, Digest)>,
    pub(crate) context: Context,
}

impl Ticket {
    /// Whether the reply may be stored as the answer to the request that was looked up.
    pub fn is_sound(&self) -> bool {
        !self.is_spoiled
    }

    /// Whether the reply's body has to be [reported](Sessions::finished), even if it is not stored.
    pub fn awaits_body(&self) -> bool {
        self.pending.is_some()
    }
}

/// A hit that a request has taken values from.
#[derive(Debug)]
pub struct TokenSource {
    pub(super) hit: Replayed,
    pub(super) body: Bytes,
    pub(super) values: Vec<Bytes>,
}
