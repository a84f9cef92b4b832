//! Code that runs between the cache and the network, and may add credentials that no key has seen.
//!
//! Such a [sender](crawlcache_core::Control::sender) gets stored replies only from a site to which it
//! was seen to send a request unchanged: in this process, or when the reply was stored.

use std::collections::HashMap;

use crawlcache_core::{Digest, Headers, Notes, Record, Request};

use crate::engine::Engine;
use crate::{fork, lock};

/// A note with the digest of the sender, and the site, of a request that went out unchanged. It is
/// empty if there was no sender.
const SENT_BY: &str = "sender";
/// One that is forgotten costs a download.
const REMEMBERED: usize = 100_000;

/// Whether a record says who sent its request, if only that nobody did.
pub(crate) fn names_sender(record: &Record) -> bool {
    record.notes.get(SENT_BY).is_some()
}

impl Engine {
    /// Whether the caller has said who is asking, whatever is added later.
    pub(super) fn names_user(&self, request: &Request) -> bool {
        request.control.identity.is_some() || self.settings.key.identity.is_some()
    }

    /// Whether the request's sender, if it has one, may be given `stored`.
    pub(super) fn trusts_sender(&self, request: &Request, stored: &Record) -> bool {
        let Some(sender) = self.sender_of(request) else { return true };
        let note = stored.notes.get(SENT_BY);
        let seen = self.with_senders(|known| match note {
            Some(note) if note[..] == sender.0 => Some(*known.entry(sender).or_insert(true)),
            _ => known.get(&sender).copied(),
        });
        seen.unwrap_or(false)
    }

    /// Whether a request that went out with these headers is the one that was looked up.
    /// `None` is one that went to another URL.
    pub(super) fn learn_sender(&self, request: &Request, sent: Option<Headers>) -> bool {
        let key = |headers: &Headers| {
            let address = self.keyer.address(&Request { headers: headers.clone(), ..request.clone() });
            (address.key, address.marks)
        };
        let is_same = |sent: &Headers| *sent == request.headers || key(sent) == key(&request.headers);
        let is_unchanged = sent.as_ref().is_some_and(is_same);
        // A phone among its user agents spoils that reply, and says nothing of the next.
        let is_other_device = !is_unchanged
            && sent.is_some_and(|mut sent| {
                sent.remove("user-agent");
                request.headers.all("user-agent").for_each(|own| sent.push("User-Agent", own));
                is_same(&sent)
            });
        if let Some(sender) = self.sender_of(request).filter(|_| !is_other_device) {
            self.with_senders(|known| *known.entry(sender).or_insert(true) &= is_unchanged);
        }
        if !is_unchanged {
            self.warn(|| {
                let host = request.url.host_str().unwrap_or_default();
                format!(
                    "requests to {host} are not cached, because they are changed after the cache has seen \
                     them; make the change before the cache, or name the user with identity="
                )
            });
        }
        is_unchanged
    }

    /// Whether the request may have gone out on a connection that is somebody's. NTLM and Negotiate log
    /// a connection in, after which its requests show no credentials.
    pub(super) fn may_share_login(&self, request: &Request) -> bool {
        let site = || Digest::of(request.url.origin().ascii_serialization().as_bytes());
        match request.headers.text("authorization").and_then(|value| value.split(' ').next()) {
            Some(scheme) if ["ntlm", "negotiate"].iter().any(|it| scheme.eq_ignore_ascii_case(it)) => {
                self.with_senders(|known| known.insert(site(), false));
                false
            }
            Some(_) => false,
            None => {
                !self.names_user(request)
                    && self.with_senders(|known| !known.is_empty() && known.contains_key(&site()))
            }
        }
    }

    pub(super) fn note_sender(&self, request: &Request, notes: &mut Notes) {
        notes.set(SENT_BY, self.sender_of(request).map_or_default(|sender| sender.0.to_vec()));
    }

    fn sender_of(&self, request: &Request) -> Option<Digest> {
        let name = request.control.sender.as_ref().filter(|_| !self.names_user(request))?;
        Some(Digest::of_fields([name, &request.url.origin().ascii_serialization()]))
    }

    fn with_senders<T>(&self, work: impl FnOnce(&mut HashMap<Digest, bool>) -> T) -> T {
        let _hold = fork::hold();
        let known = &mut lock(&self.senders);
        if known.len() >= REMEMBERED {
            known.clear();
        }
        work(known)
    }
}
