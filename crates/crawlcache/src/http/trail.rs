//! The redirects that this process saw lately, by where they lead.
//!
//! Doors hand over one hop at a time, so only this can tell that a redirect, stored a moment ago,
//! was the first step of a ban.

use std::collections::HashMap;

use crawlcache_core::{Entry, Key};

/// Clients give up on longer chains.
const LONGEST_CHAIN: usize = 30;
const GENERATION_BYTES: usize = 8 << 20;
const HOP_OVERHEAD: usize = 400;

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
