//! Keeps out a reply that only its neighbours, the entry that it would replace or the user show to be bad.

use std::sync::Arc;

use bytes::Bytes;
use crawlcache_core::soft_error::{LARGEST_NOTICE, Notices, Repetition, may_replace};
use crawlcache_core::{Address, Body, Digest, Entry, Head, Key, Layer, Refusal, Reply, Request};

use crate::engine::Engine;
use crate::engine::writer::Job;
use crate::store::{Change, Read};
use crate::{fork, lock};

impl Engine {
    /// Judges a whole reply whose head was admitted. `stored` is the entry at its address. This runs on the
    /// caller's thread, since a retry must not find what it takes back; so it decodes only what it has to.
    pub(super) fn screen_reply(
        self: &Arc<Self>,
        request: &Request,
        address: &Address,
        reply: &mut Reply,
        stored: Option<&Entry>,
    ) -> Result<(), Refusal> {
        let screened = self.refusal_of(request, address, reply, stored);
        if let Err(refusal) = screened {
            self.count("refused", refusal.name(), 1);
            if matches!(refusal, Refusal::ErrorPage | Refusal::Repeated) {
                self.withdraw_redirects(&address.url, false);
            }
        }
        screened
    }

    /// What the user's `store_if` says.
    pub(crate) fn ask_user(&self, address: &Address, head: &Head, body: &Bytes) -> Result<(), Refusal> {
        let Some(store_if) = &self.settings.store_if else { return Ok(()) };
        store_if(&Entry::new(Layer::Http, address, head.clone(), body.clone(), self.now()))
            .ok_or(Refusal::StoreIf)
    }

    fn refusal_of(
        self: &Arc<Self>,
        request: &Request,
        address: &Address,
        reply: &mut Reply,
        stored: Option<&Entry>,
    ) -> Result<(), Refusal> {
        let policy = &self.settings.policy;
        if self.redirects_to_own_key(request, &reply.head) {
            if stored.is_some_and(|entry| entry.record.head.is_redirect()) {
                self.submit(Job::ready(Change::Delete(address.key), None));
            }
            return Err(Refusal::OwnKey);
        }
        let compares = policy.looks_for_errors() && reply.head.status == 200 && request.method != "HEAD";
        let is_needed = reply.held_size() <= LARGEST_NOTICE || stored.is_some();
        if !(compares && is_needed) && self.settings.store_if.is_none() {
            self.with_notices(|notices| notices.note_size(&address.url, &reply.head, reply.held_size()));
            return Ok(());
        }
        let mut decoded = reply.clone();
        let body = match policy.admit_body(address, &mut decoded) {
            Ok(body) => body,
            Err(Refusal::ErrorPage) => return Err(Refusal::ErrorPage),
            // The writer refuses it again, and counts that.
            Err(_) => return Ok(()),
        };
        self.ask_user(address, &decoded.head, &body)?;
        if compares {
            reply.body = Body::Decoded { bytes: body.clone(), wire_size: reply.wire_size() };
            self.compare(request, address, &decoded.head, &body, stored)?;
        }
        Ok(())
    }

    fn compare(
        self: &Arc<Self>,
        request: &Request,
        address: &Address,
        head: &Head,
        body: &[u8],
        stored: Option<&Entry>,
    ) -> Result<(), Refusal> {
        let has_session = request.headers.get("cookie").or(head.headers.get("set-cookie")).is_some();
        let repetition = self.with_notices(|notices| {
            notices.note_size(&address.url, head, body.len().max(stored.map_or(0, |it| it.body.len())));
            notices.judge((address.key, &address.url), head, body, has_session)
        });
        if let Repetition::Ban(earlier) = repetition {
            for (key, digest) in earlier {
                self.take_back(key, digest);
            }
            return Err(Refusal::Repeated);
        }
        let Some(stored) = stored else { return Ok(()) };
        may_replace(stored, (head, body), &request.control, self.now(), self.opened_at).map_err(|doubt| {
            let mut kept = stored.clone();
            doubt.save_in(&mut kept.record);
            address.echoes.hide(&mut kept.record.head.headers);
            self.submit(Job::ready(Change::Put(Arc::new(kept)), None));
            Refusal::Shrunk
        })
    }

    /// Drops an entry if it still has this body, and puts back the one that it replaced if the store has that.
    fn take_back(self: &Arc<Self>, key: Key, body: Digest) {
        let is_it = |entry: &Entry| entry.record.body_digest == body;
        if !self.read(&key, Read::INSPECT_RECORD).is_ok_and(|entry| entry.as_ref().is_some_and(is_it)) {
            return;
        }
        // While the entry is only queued, the store's current one is the one before it.
        let versions = self
            .with_store(|store| Ok(store.get(&key, Read::INSPECT)?.into_iter().chain(store.history(&key)?)));
        let earlier = versions.into_iter().flatten().find(|entry| !is_it(entry));
        self.submit(Job::ready(Change::Delete(key), None));
        earlier.into_iter().for_each(|entry| self.submit(Job::ready(Change::Put(Arc::new(entry)), None)));
    }

    fn with_notices<T>(&self, work: impl FnOnce(&mut Notices) -> T) -> T {
        let _hold = fork::hold();
        work(&mut lock(&self.notices))
    }
}
