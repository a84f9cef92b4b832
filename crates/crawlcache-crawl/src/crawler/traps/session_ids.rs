//! Sites that put a new token in every link.
//!
//! A URL that differs from a queued one only in its tokens waits until the rest is crawled. Then a few such
//! URLs are fetched. If they read as their twins do the others are left out, and if not, all are fetched.

use std::collections::hash_map::Entry;
use std::collections::{BTreeMap, HashMap, VecDeque};

use url::{Position, Url};
use xxhash_rust::xxh3::xxh3_128;

use crate::changes::{is_random, names_visit};
use crate::crawler::Task;
use crate::crawler::outline::Outline;
use crate::history::Seen;

/// How many twins have to read alike.
const AGREEMENTS: usize = 5;
/// A page with this many twins among its links is a list, and their tokens are ids.
const LIST_LENGTH: usize = 4;

/// The names of the parameters, or the numbers of the segments, that hold a URL's tokens.
type Place = String;

#[derive(Default)]
struct Evidence {
    agreements: usize,
    /// The tokens there tell pages apart.
    matters: bool,
    waiting: VecDeque<Task>,
}

#[derive(Default)]
pub(in crate::crawler) struct SessionIds {
    places: BTreeMap<Place, Evidence>,
    /// By URL without its tokens: the text and wording of the first that was visited.
    firsts: HashMap<u128, Option<(i64, u64)>>,
    /// The URLs that were queued or held back.
    known: foldhash::HashSet<u128>,
}

struct Tokens {
    /// The digest of the URL without them.
    rest: u128,
    place: Place,
    /// Their names say that they belong to the visit.
    are_named: bool,
}

impl Tokens {
    fn of(url: &Url) -> Option<Self> {
        let parts = || url[Position::BeforePath..].split_inclusive(['/', '?', '&', ';']).enumerate();
        let token_name = |part| {
            let part = str::trim_end_matches(part, ['/', '?', '&', ';']);
            let (name, value) = part.split_once('=').unwrap_or(("", part));
            let has_digit = || value.len() >= 6 && value.bytes().any(|byte| byte.is_ascii_digit());
            let is_hex = || value.len() >= 8 && value.bytes().all(|byte| byte.is_ascii_hexdigit());
            // ASP.NET writes `/(S(…))/`.
            let is_token = is_random(value.strip_circumfix("(S(", "))").unwrap_or(value))
                || (!name.is_empty() && has_digit() && (is_hex() || names_visit(name)));
            is_token.then_some(name)
        };
        parts().find_map(|(_, part)| token_name(part))?;
        let mut rest = url[..Position::BeforePath].to_owned();
        let (mut place, mut are_named) = (rest.clone(), true);
        for (number, part) in parts() {
            match token_name(part) {
                None => rest.push_str(part),
                Some(name) => {
                    rest.extend([name, "\n"]);
                    place += &if name.is_empty() { format!("/{number}") } else { format!("&{name}") };
                    are_named &= names_visit(name);
                }
            }
        }
        Some(Self { rest: xxh3_128(rest.as_bytes()), place, are_named })
    }
}

impl SessionIds {
    /// Notes the new links of one page.
    pub(in crate::crawler) fn linked<'a>(&mut self, links: impl Iterator<Item = &'a Url>) {
        let mut twins = HashMap::<u128, usize>::new();
        for tokens in links.filter_map(Tokens::of).filter(|tokens| !tokens.are_named) {
            let count = twins.entry(tokens.rest).or_default();
            *count += 1;
            if *count == LIST_LENGTH {
                self.places.entry(tokens.place).or_default().matters = true;
            }
        }
    }

    /// Gives the task back unless it has to wait.
    pub(in crate::crawler) fn hold_back(&mut self, task: Task) -> Option<Task> {
        let Some(Tokens { rest, place, .. }) = Tokens::of(&task.url) else { return Some(task) };
        let evidence = self.places.entry(place).or_default();
        if evidence.matters {
            return Some(task);
        } else if !self.known.insert(xxh3_128(task.url.as_str().as_bytes())) {
            return None;
        } else if let Entry::Vacant(first) = self.firsts.entry(rest) {
            first.insert(None);
            return Some(task);
        }
        evidence.waiting.push_back(task);
        None
    }

    /// The waiting URLs that are to be fetched now.
    pub(in crate::crawler) fn release(&mut self) -> Vec<Task> {
        let released = self.places.values_mut().flat_map(|Evidence { agreements, matters, waiting }| {
            let count = if *matters { usize::MAX } else { AGREEMENTS.saturating_sub(*agreements) };
            waiting.drain(..count.min(waiting.len()))
        });
        released.collect()
    }

    /// Notes what a URL gave. Returns whether that is what its twin gave.
    pub(in crate::crawler) fn visited(
        &mut self,
        url: &Url,
        seen: Option<Seen>,
        outline: Option<Outline>,
    ) -> bool {
        if !self.known.contains(&xxh3_128(url.as_str().as_bytes())) {
            return false;
        }
        let (Some(tokens), Some(seen)) = (Tokens::of(url), seen) else { return false };
        let own = (seen.content.text, outline.map_or(seen.content.text as u64, |it| it.wording));
        let first = self.firsts.entry(tokens.rest).or_default();
        let Some((text, wording)) = *first else {
            *first = Some(own);
            return false;
        };
        let evidence = self.places.entry(tokens.place).or_default();
        // The page may show its session id, or a clock.
        let agrees = text == own.0 || (tokens.are_named && wording == own.1);
        evidence.agreements += usize::from(agrees);
        // What else differs under a session's own name is chance, such as an advertisement.
        evidence.matters |= !agrees && !(tokens.are_named && evidence.agreements > 0);
        agrees && !evidence.matters
    }

    /// How many URLs were left waiting, and the first.
    pub(in crate::crawler) fn left_out(&self) -> Option<(usize, &Url)> {
        let left = || self.places.values().flat_map(|evidence| &evidence.waiting);
        Some((left().count(), &left().next()?.url))
    }
}
