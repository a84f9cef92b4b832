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
            return self
                .light
                .get_or_insert_with(&dictionary, || Ok(Arc::new(Encoder::new(&content()?, LIGHT_LEVEL))));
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
