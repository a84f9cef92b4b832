//! Dictionaries in memory, ready for use, within a budget.

use std::collections::HashMap;
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use crawlcache_core::Media;
use crawlcache_core::codec::{Decoder, Effort, Encoder};
use quick_cache::Weighter;
use quick_cache::sync::Cache;

use crate::{Error, lock};

const DECODER_BYTES: u64 = 64 << 20;
const STRONG_ENCODER_BYTES: usize = 32 << 20;
const LIGHT_ENCODER_BYTES: u64 = 16 << 20;
const LIGHT_LEVEL: i32 = 3;
/// A family that has stored nothing for this long gives up its strong encoder to another.
const IDLE: Duration = Duration::from_secs(2);

#[derive(Clone)]
struct BySize;

impl Weighter<i64, Arc<Decoder>> for BySize {
    fn weight(&self, _: &i64, decoder: &Arc<Decoder>) -> u64 {
        decoder.size() as u64
    }
}

impl Weighter<i64, Arc<Encoder>> for BySize {
    fn weight(&self, _: &i64, encoder: &Arc<Encoder>) -> u64 {
        encoder.size() as u64
    }
}

/// One shard, since each shard must be able to hold the largest item.
fn bounded<V: Clone>(bytes: u64) -> Cache<i64, V, BySize>
where
    BySize: Weighter<i64, V>,
{
    let options = quick_cache::OptionsBuilder::new()
        .shards(1)
        .estimated_items_capacity(128)
        .weight_capacity(bytes)
        .build();
    Cache::with_options(
        options.expect("both capacities are set"),
        BySize,
        Default::default(),
        Default::default(),
    )
}

struct Strong {
    dictionary: i64,
    encoder: Arc<Encoder>,
    used: Instant,
}

/// Preparing a strong encoder costs as much as hundreds of pages. So the families that have one keep
/// it while they use it, and any others get a light one, which is cheap to make again.
pub(super) struct Prepared {
    effort: Effort,
    decoders: Cache<i64, Arc<Decoder>, BySize>,
    strong: Mutex<HashMap<i64, Strong>>,
    light: Cache<i64, Arc<Encoder>, BySize>,
}

type Content<'a> = &'a dyn Fn() -> Result<Vec<u8>, Error>;

impl Prepared {
    pub(super) fn new(effort: Effort) -> Self {
        Self {
            effort,
            decoders: bounded(DECODER_BYTES),
            strong: Mutex::default(),
            light: bounded(LIGHT_ENCODER_BYTES),
        }
    }

    pub(super) fn decoder(&self, dictionary: i64, content: Content<'_>) -> Result<Arc<Decoder>, Error> {
        self.decoders.get_or_insert_with(&dictionary, || Ok(Arc::new(Decoder::new(&content()?))))
    }

    pub(super) fn encoder(
        &self,
        family: i64,
        dictionary: i64,
        content: Content<'_>,
    ) -> Result<Arc<Encoder>, Error> {
        let mut strong = lock(&self.strong);
        if let Some(own) = strong.get_mut(&family).filter(|own| own.dictionary == dictionary) {
            own.used = Instant::now();
            return Ok(Arc::clone(&own.encoder));
        }
        strong.remove(&family);
        let is_full = |strong: &HashMap<i64, Strong>| {
            strong.values().map(|each| each.encoder.size()).sum::<usize>() >= STRONG_ENCODER_BYTES
        };
        if is_full(&strong) {
            strong.retain(|_, each| each.used.elapsed() < IDLE);
        }
        if is_full(&strong) {
            // Asking for the smallest cache must never give a larger one than the default.
            let level = match self.effort {
                Effort::Balanced => LIGHT_LEVEL,
                Effort::Smallest => Effort::Balanced.level(Media::Html),
            };
            return self
                .light
                .get_or_insert_with(&dictionary, || Ok(Arc::new(Encoder::new(&content()?, level))));
        }
        let encoder = Arc::new(Encoder::new(&content()?, self.effort.level(Media::Html)));
        strong.insert(family, Strong { dictionary, encoder: Arc::clone(&encoder), used: Instant::now() });
        Ok(encoder)
    }

    /// Frees a family's strong encoder for the next.
    pub(super) fn retire(&self, family: i64) {
        lock(&self.strong).remove(&family);
    }
}

#[cfg(test)]
mod tests {
    use std::cell::Cell;

    use super::*;

    /// Counts how often a dictionary is prepared.
    struct Counted(Prepared, Cell<usize>);

    impl Counted {
        fn new() -> Self {
            Self(Prepared::new(Effort::Smallest), Cell::new(0))
        }

        /// Whether the family gets a strong encoder. It then counts as busy, however slow the machine.
        fn ask(&self, family: i64, dictionary: i64) -> bool {
            let content = || {
                self.1.update(|count| count + 1);
                let mut bytes = vec![0; Effort::Smallest.dictionary_size()];
                fastrand::Rng::with_seed(dictionary as u64).fill(&mut bytes);
                Ok(bytes)
            };
            self.0.encoder(family, dictionary, &content).unwrap();
            self.set_used(family, Instant::now() + Duration::from_secs(3600))
        }

        fn set_used(&self, family: i64, time: Instant) -> bool {
            lock(&self.0.strong).get_mut(&family).map(|own| own.used = time).is_some()
        }

        /// Fills the budget, and returns the first family that is left without.
        fn fill(&self) -> i64 {
            (0..64)
                .find(|family| !self.ask(*family, *family))
                .filter(|late| *late > 0)
                .expect("some fit, not all")
        }
    }

    #[test]
    fn families_that_take_turns_prepare_each_dictionary_once() {
        let counted = Counted::new();
        let late = counted.fill();
        for _ in 0..3 {
            (0..=late + 1).for_each(|family| assert_eq!(counted.ask(family, family), family < late));
        }
        assert_eq!(counted.1.get(), late as usize + 2);
    }

    #[test]
    fn a_family_without_a_strong_encoder_does_no_worse_than_by_default() {
        let counted = Counted::new();
        counted.fill();
        let text = |seed| {
            let mut random = fastrand::Rng::with_seed(seed);
            (0..5000).flat_map(|_| format!("word{} ", random.u8(..)).into_bytes()).collect::<Vec<_>>()
        };
        let size = |prepared: &Prepared| {
            prepared.encoder(100, 100, &|| Ok(text(0))).unwrap().compress(&text(1)).len()
        };
        assert_eq!(size(&counted.0), size(&Prepared::new(Effort::Balanced)));
    }

    #[test]
    fn a_strong_encoder_is_given_up_when_replaced_retired_or_idle() {
        let counted = Counted::new();
        let late = counted.fill();
        let before = counted.1.get();
        assert!(counted.ask(0, 100) && counted.1.get() == before + 1);
        counted.0.retire(0);
        assert!(counted.ask(late, late) && !counted.ask(0, 100));
        counted.set_used(1, Instant::now() - IDLE);
        assert!(counted.ask(0, 100) && !counted.ask(1, 1));
    }
}
