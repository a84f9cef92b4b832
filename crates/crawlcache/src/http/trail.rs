//! The redirects that this process saw lately, by where they lead.
//!
//! Doors hand over one hop at a time, so only this can tell that a redirect, stored a moment ago,
//! was the first step of a ban, or that a new one leads to a ban that was seen before.

use std::collections::HashMap;
use std::sync::Arc;

use crawlcache_core::{Digest, Entry, Head, Key, Request};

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

/// Two generations, of which the older is forgotten when the newer is full.
#[derive(Default)]
pub(crate) struct Trail {
    generations: [HashMap<String, HashMap<Key, Hop>>; 2],
    bytes: usize,
    /// The URLs whose last reply was, or led to, a block; and whether that spoils permanent redirects too.
    blocks: HashMap<Digest, bool>,
}

impl Trail {
    pub(crate) fn add(&mut self, to: String, hop: Hop) {
        if self.bytes > GENERATION_BYTES {
            self.generations.swap(0, 1);
            self.generations[0].clear();
            self.bytes = 0;
        }
        let hops = self.generations[0].entry(to).or_default();
        if hop.displaced.is_some() || !hops.contains_key(&hop.key) {
            self.bytes += HOP_OVERHEAD + hop.displaced.as_ref().map_or(0, |entry| entry.body.len());
            hops.insert(hop.key, hop);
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

    /// Takes out every redirect that leads to `url`, directly or not.
    pub(crate) fn take_leading_to(&mut self, url: &str) -> Vec<Hop> {
        let mut taken: Vec<Hop> = Vec::new();
        let mut targets = vec![url.to_owned()];
        for _ in 0..LONGEST_CHAIN {
            let start = taken.len();
            for generation in &mut self.generations {
                taken.extend(
                    targets.iter().filter_map(|to| generation.remove(to)).flat_map(HashMap::into_values),
                );
            }
            targets = taken[start..].iter().map(|hop| hop.from.clone()).collect();
        }
        taken
    }
}

impl Engine {
    /// Adds a reply to the trail, if it is a redirect.
    pub(super) fn follow_redirect(&self, request: &Request, head: &Head, hop: impl FnOnce() -> Hop) {
        if let Some(target) = head.redirect_target(&request.url) {
            let _hold = fork::hold();
            let hop = Hop { is_permanent: matches!(head.status, 301 | 308), ..hop() };
            lock(&self.trail).add(self.keyer.stored_url(&target), hop);
        }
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
        for hop in hops {
            let change = hop.displaced.map_or(Change::Delete(hop.key), |entry| Change::Put(Arc::new(entry)));
            self.submit(Job::ready(change, None));
        }
    }
}
