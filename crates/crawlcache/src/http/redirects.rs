//! Noting redirects, and taking back those that lead to a ban.

use std::sync::Arc;

use crawlcache_core::{Digest, Head, Request};
use url::{Position, Url};

use crate::engine::Engine;
use crate::engine::recent_redirects::Hop;
use crate::engine::writer::Job;
use crate::store::Change;
use crate::{fork, lock};

impl Engine {
    /// Adds a reply to the recent redirects, if it is a redirect. If the chain began at another spelling of its target, the
    /// redirect that is stored there would send the client round for ever, so that one is taken back.
    pub(super) fn follow_redirect(
        self: &Arc<Self>,
        request: &Request,
        head: &Head,
        hop: impl FnOnce() -> Hop,
    ) {
        let Some(target) = head.redirect_target(&request.url) else { return };
        let hop = Hop { is_permanent: matches!(head.status, 301 | 308), ..hop() };
        let to = self.keyer.stored_url(&target);
        let start = {
            let _hold = fork::hold();
            let mut redirects = lock(&self.redirects);
            redirects.add(to.clone(), hop, request.url.clone());
            redirects.take_first(&to, |hop, spelled| hop.from == to && self.is_respelled(spelled, &target))
        };
        if let Some(hop) = start.filter(|_| self.is_recording() && is_followed_as_sent(request, head)) {
            self.undo(hop);
        }
    }

    /// Whether the request that follows this reply has the same key, though it is for another URL.
    pub(super) fn redirects_to_own_key(&self, request: &Request, head: &Head) -> bool {
        is_followed_as_sent(request, head)
            && head
                .redirect_target(&request.url)
                .is_some_and(|target| self.is_respelled(&request.url, &target))
    }

    fn is_respelled(&self, one: &Url, other: &Url) -> bool {
        let key = |url: &Url| self.keyer.address(&Request::new("GET", url.clone())).key;
        one[..Position::AfterQuery] != other[..Position::AfterQuery]
            && self.keyer.stored_url(one) == self.keyer.stored_url(other)
            && key(one) == key(other)
    }

    fn undo(self: &Arc<Self>, hop: Hop) {
        let change = hop.displaced.map_or(Change::Delete(hop.key), |entry| Change::Put(Arc::new(entry)));
        self.submit(Job::ready(change, None));
    }

    /// Notes that `url` gave a block, or with `None` a good reply.
    pub(super) fn note_block(&self, url: &str, block: Option<bool>) {
        let _hold = fork::hold();
        lock(&self.redirects).note_block(url, block);
    }

    /// The block that a redirect leads to. A crawler asks for a ban's page once, however many lead there.
    pub(super) fn block_behind(&self, request: &Request, head: &Head) -> Option<bool> {
        // A redirect to its own URL is that URL's news, and would otherwise keep its own block alive.
        let target =
            self.keyer.stored_url(&head.redirect_target(&request.url).filter(|to| *to != request.url)?);
        let _hold = fork::hold();
        let permanent_too = *lock(&self.redirects).blocks.get(&Digest::of(target.as_bytes()))?;
        (permanent_too || !matches!(head.status, 301 | 308)).then_some(permanent_too)
    }

    pub(super) fn is_redirect_target(&self, url: &str) -> bool {
        let _hold = fork::hold();
        lock(&self.redirects).leads_to(url)
    }

    /// Takes back the redirects that led to `url`, and puts back what they replaced.
    pub(super) fn withdraw_redirects(self: &Arc<Self>, url: &str, permanent_too: bool) {
        let hops = {
            let _hold = fork::hold();
            lock(&self.redirects).take_leading_to(url)
        };
        let mut hops: Vec<Hop> = hops.into_iter().filter(|hop| permanent_too || !hop.is_permanent).collect();
        for blocked in hops.iter().map(|hop| hop.from.as_str()).chain([url]) {
            self.note_block(blocked, Some(permanent_too));
        }
        // One hop can be recorded twice, and its restoring must come last.
        hops.sort_by_key(|hop| hop.displaced.is_some());
        hops.into_iter().for_each(|hop| self.undo(hop));
    }
}

/// Whether clients follow this redirect with the request's own method.
fn is_followed_as_sent(request: &Request, head: &Head) -> bool {
    matches!(request.method.as_str(), "GET" | "HEAD") || matches!(head.status, 307 | 308)
}
