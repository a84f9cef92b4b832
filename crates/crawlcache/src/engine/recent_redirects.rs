//! The redirects that this process saw lately, by where they lead.
//!
//! Adapters hand over one hop at a time, so only this can tell that a redirect, stored a moment ago,
//! was the first step of a ban, or that a new one leads to a ban that was seen before.

use std::collections::HashMap;

use crawlcache_core::{Digest, Entry, Key};
use url::Url;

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
pub(crate) struct RecentRedirects {
    generations: [HashMap<String, Hops>; 2],
    bytes: usize,
    /// The URLs whose last reply was, or led to, a block; and whether that spoils permanent redirects too.
    pub(crate) blocks: HashMap<Digest, bool>,
}

impl RecentRedirects {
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

    pub(crate) fn note_block(&mut self, url: &str, block: Option<bool>) {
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
    pub(crate) fn take_first(&mut self, url: &str, is_it: impl Fn(&Hop, &Url) -> bool) -> Option<Hop> {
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
