//! What the site has to see before a request, since the client got those replies from the cache.

use std::time::Duration;

use bytes::Bytes;
use crawlcache_core::session::{CatchUp, CaughtUp};
use crawlcache_core::{Entry, Layer, Reason, Reply};
use url::Url;

use super::Fetch;
use crate::engine::writer::Job;
use crate::store::Change;
use crate::{Hit, Outcome};

impl Fetch {
    /// What comes before the request is sent. Ask until it says [`CatchUp::Done`]. If a request that it gives
    /// gets no reply, go on as if the request itself had failed.
    pub fn catch_up(&mut self) -> CatchUp {
        let (next, outgoing) = self.with_session(|sessions, exchange, ticket, now| {
            let next = sessions.catch_up(exchange, ticket, now);
            let outgoing = matches!(next, CatchUp::Done).then(|| sessions.outgoing(exchange, ticket));
            (next, outgoing.flatten())
        });
        (self.outgoing, self.started) = (outgoing, std::time::Instant::now());
        next
    }

    /// Reports the whole reply to what [`Self::catch_up`] gave. If the site failed, that comes back as the
    /// answer for the caller, and the request itself is not to be sent.
    pub fn caught_up(&mut self, mut reply: Reply) -> Option<Box<Hit>> {
        let body = self.cache.settings().policy.decoded(&reply).unwrap_or_default();
        self.cache.engine.count("session", "catch-ups", 1);
        match self.with_session(|sessions, exchange, ticket, now| {
            sessions.caught_up(exchange, ticket, &reply.head, &body, now)
        }) {
            CaughtUp::Done => None,
            CaughtUp::Outdated(key) => {
                self.cache.engine.submit(Job::ready(Change::Delete(key), None));
                None
            }
            CaughtUp::Failed => {
                reply.head.describe_decoded(body.len());
                reply.head.headers.remove("set-cookie");
                let entry =
                    Entry::new(Layer::Http, self.address(), reply.head, body, self.cache.engine.now());
                Some(Box::new(Hit {
                    entry,
                    outcome: Outcome::Miss,
                    reason: Reason::CatchUp,
                    age: Duration::ZERO,
                }))
            }
        }
    }

    /// The URL to ask for, if a token in it has been replaced.
    pub fn url(&self) -> Option<&Url> {
        self.outgoing.as_ref().map(|it| &it.url).filter(|url| **url != self.request.url)
    }

    /// The body to send, if a token in it has been replaced.
    pub fn body(&self) -> Option<&Bytes> {
        self.outgoing.as_ref().filter(|it| it.body != self.request.body)?.body.as_ref()
    }

    /// The `Set-Cookie` lines that a catch-up has brought, for the client to get with the origin's reply. Each
    /// is given once.
    pub fn owed_cookies(&mut self) -> Vec<Vec<u8>> {
        self.with_session(|sessions, exchange, ticket, _| sessions.take_owed_cookies(exchange, ticket))
    }
}
