//! The redirects that this process saw lately, by where they lead.
//!
//! Doors hand over one hop at a time, so only this can tell that a redirect, stored a moment ago,
//! was the first step of a ban, or that a new one leads to a ban that was seen before.

use std::collections::HashMap;
use std::sync::Arc;

use crawlcache_core::{Digest, Entry, Head, Key, Request};
use url::{Position, Url};

use crate::engine::Engine;
use crate::store::Change;
use crate::writer::Job;
use crate::{fork, lock};

/// Clients give up on longer chains.
const LONGEST_CHAIN: usize = 30;
const GENERATION_BYTES: usize = 8 << 20;
const HOP_OVERHEAD: usize = 400;
const REMEMBERED_BLOCKS: usize = 50_000;

pub(crate) struct Hop {
    /// The stored URL that redirected.
    pub(crate) from: String,
    pub(crate) key: Key,
    pub(crate) is_permanent: bool,
    /// The entry that the redirect replaced.
    pub(crate) displaced: Option<Entry>,
}

/// The hops to one URL, each with its own URL as it was spelled.
type Hops = HashMap<Key, (Hop, Url)>;

/// Two generations, of which the older is forgotten when the newer is full.
#[derive(Default)]
pub(crate) struct Trail {
    generations: [HashMap<String, Hops>; 2],
    bytes: usize,
    /// The URLs whose last reply was, or led to, a block; and whether that spoils permanent redirects too.
    blocks: HashMap<Digest, bool>,
}

impl Trail {
    pub(crate) fn add(&mut self, to: String, hop: Hop, spelled: Url) {
        if self.bytes > GENERATION_BYTES {
            self.generations.swap(0, 1);
            self.generations[0].clear();
            self.bytes = 0;
        }
        let hops = self.generations[0].entry(to).or_default();
        if hop.displaced.is_some() || !hops.contains_key(&hop.key) {
            self.bytes += HOP_OVERHEAD + hop.displaced.as_ref().map_or(0, |entry| entry.body.len());
            hops.insert(hop.key, (hop, spelled));
        }
    }

    fn note_block(&mut self, url: &str, block: Option<bool>) {
        if self.blocks.len() >= REMEMBERED_BLOCKS {
            self.blocks.clear();
        }
        match block {
            Some(permanent_too) => self.blocks.insert(Digest::of(url.as_bytes()), permanent_too),
            None if self.blocks.is_empty() => None,
            None => self.blocks.remove(&Digest::of(url.as_bytes())),
        };
    }

    pub(crate) fn leads_to(&self, url: &str) -> bool {
        self.generations.iter().any(|hops| hops.contains_key(url))
    }

    /// Takes out the redirect that `is_it` picks among those that lead to `url`, directly or not.
    fn take_first(&mut self, url: &str, is_it: impl Fn(&Hop, &Url) -> bool) -> Option<Hop> {
        let mut targets = vec![url.to_owned()];
        for index in 0..LONGEST_CHAIN {
            let target = targets.get(index)?.clone();
            for hops in self.generations.iter_mut().filter_map(|generation| generation.get_mut(&target)) {
                // A ban's page may have thousands.
                let nearest = || hops.values().take(LONGEST_CHAIN);
                if let Some(key) =
                    nearest().find(|(hop, spelled)| is_it(hop, spelled)).map(|(hop, _)| hop.key)
                {
                    return hops.remove(&key).map(|(hop, _)| hop);
                }
                targets.extend(nearest().map(|(hop, _)| hop.from.clone()));
            }
        }
        None
    }

    /// Takes out every redirect that leads to `url`, directly or not.
    pub(crate) fn take_leading_to(&mut self, url: &str) -> Vec<Hop> {
        let mut taken: Vec<Hop> = Vec::new();
        let mut targets = vec![url.to_owned()];
        for _ in 0..LONGEST_CHAIN {
            let start = taken.len();
            for generation in &mut self.generations {
                taken.extend(
                    targets
                        .iter()
                        .filter_map(|to| generation.remove(to))
                        .flat_map(HashMap::into_values)
                        .map(|(hop, _)| hop),
                );
            }
            targets = taken[start..].iter().map(|hop| hop.from.clone()).collect();
        }
        taken
    }
}

impl Engine {
    /// Adds a reply to the trail, if it is a redirect. If the chain began at another spelling of its target, the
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
            let mut trail = lock(&self.trail);
            trail.add(to.clone(), hop, request.url.clone());
            trail.take_first(&to, |hop, spelled| hop.from == to && self.is_respelled(spelled, &target))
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
        lock(&self.trail).note_block(url, block);
    }

    /// The block that a redirect leads to. A crawler asks for a ban's page once, however many lead there.
    pub(super) fn block_behind(&self, request: &Request, head: &Head) -> Option<bool> {
        // A redirect to its own URL is that URL's news, and would otherwise keep its own block alive.
        let target =
            self.keyer.stored_url(&head.redirect_target(&request.url).filter(|to| *to != request.url)?);
        let _hold = fork::hold();
        let permanent_too = *lock(&self.trail).blocks.get(&Digest::of(target.as_bytes()))?;
        (permanent_too || !matches!(head.status, 301 | 308)).then_some(permanent_too)
    }

    pub(super) fn is_redirect_target(&self, url: &str) -> bool {
        let _hold = fork::hold();
        lock(&self.trail).leads_to(url)
    }

    /// Takes back the redirects that led to `url`, and puts back what they replaced.
    pub(super) fn withdraw_redirects(self: &Arc<Self>, url: &str, permanent_too: bool) {
        let hops = {
            let _hold = fork::hold();
            lock(&self.trail).take_leading_to(url)
        };
        let mut hops: Vec<Hop> = hops.into_iter().filter(|hop| permanent_too || !hop.is_permanent).collect();
        for blocked in hops.iter().map(|hop| hop.from.as_str()).chain([url]) {
            self.note_block(blocked, Some(permanent_too));
        }
        // One hop can be on the trail twice, and its restoring must come last.
        hops.sort_by_key(|hop| hop.displaced.is_some());
        hops.into_iter().for_each(|hop| self.undo(hop));
    }
}

/// Whether clients follow this redirect with the request's own method.
fn is_followed_as_sent(request: &Request, head: &Head) -> bool {
    matches!(request.method.as_str(), "GET" | "HEAD") || matches!(head.status, 307 | 308)
}
