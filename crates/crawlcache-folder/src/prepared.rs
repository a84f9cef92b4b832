//! Dictionaries in memory, ready for use, within a budget.

use std::collections::HashMap;
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use crawlcache_core::codec::{Decoder, Effort, Encoder};
use quick_cache::Weighter;
use quick_cache::sync::Cache;

use crate::error::Error;
use crate::lock;

const DECODER_BYTES: u64 = 128 << 20;
const ENCODER_BYTES: usize = 32 << 20;
/// A family that has stored nothing for this long gives up its encoder to another.
const IDLE: Duration = Duration::from_secs(2);

#[derive(Clone)]
struct BySize;

impl Weighter<i64, Arc<Decoder>> for BySize {
    fn weight(&self, _: &i64, decoder: &Arc<Decoder>) -> u64 {
        decoder.text().len() as u64
    }
}

struct Held {
    dictionary: i64,
    encoder: Arc<Encoder>,
    used: Instant,
}

/// Preparing an encoder costs as much as dozens of pages. So the families that have one keep it while
/// they use it, and any others go without.
pub(crate) struct Prepared {
    decoders: Cache<i64, Arc<Decoder>, BySize>,
    encoders: Mutex<HashMap<i64, Held>>,
    /// The hardest compression goes family by family, and one encoder for it takes tens of megabytes.
    hardest: Mutex<Vec<(i64, Arc<Encoder>)>>,
}

impl Prepared {
    pub(crate) fn new() -> Self {
        // One shard, since each shard must be able to hold the largest item.
        let options = quick_cache::OptionsBuilder::new()
            .shards(1)
            .estimated_items_capacity(128)
            .weight_capacity(DECODER_BYTES)
            .build()
            .expect("both capacities are set");
        let decoders = Cache::with_options(options, BySize, Default::default(), Default::default());
        Self { decoders, encoders: Mutex::default(), hardest: Mutex::default() }
    }

    pub(crate) fn decoder(
        &self,
        dictionary: i64,
        content: impl FnOnce() -> Result<Vec<u8>, Error>,
    ) -> Result<Arc<Decoder>, Error> {
        self.decoders.get_or_insert_with(&dictionary, || Ok(Arc::new(Decoder::new(content()?))))
    }

    /// The family's encoder for a dictionary with this text, if there is room for one.
    pub(crate) fn encoder(
        &self,
        family: i64,
        dictionary: i64,
        text: &[u8],
        effort: Effort,
    ) -> Option<Arc<Encoder>> {
        if effort == Effort::Smallest {
            return Some(self.hardest_encoder(dictionary, text));
        }
        let mut held = lock(&self.encoders);
        if let Some(own) = held.get_mut(&family).filter(|own| own.dictionary == dictionary) {
            own.used = Instant::now();
            return Some(Arc::clone(&own.encoder));
        }
        held.remove(&family);
        let has_room = |held: &HashMap<i64, Held>| {
            held.values().map(|each| each.encoder.size()).sum::<usize>() < ENCODER_BYTES
        };
        if !has_room(&held) {
            held.retain(|_, each| each.used.elapsed() < IDLE);
        }
        has_room(&held).then(|| {
            let encoder = Arc::new(Encoder::new(text, effort.text_level()));
            held.insert(family, Held { dictionary, encoder: Arc::clone(&encoder), used: Instant::now() });
            encoder
        })
    }

    /// It keeps the last two: one for a site's bodies and one for its records.
    fn hardest_encoder(&self, dictionary: i64, text: &[u8]) -> Arc<Encoder> {
        let mut held = lock(&self.hardest);
        if let Some((_, encoder)) = held.iter().find(|(each, _)| *each == dictionary) {
            return Arc::clone(encoder);
        }
        held.truncate(1);
        held.insert(0, (dictionary, Arc::new(Encoder::new(text, Effort::Smallest.text_level()))));
        Arc::clone(&held[0].1)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The family then counts as busy, however slow the machine.
    fn ask(prepared: &Prepared, family: i64, dictionary: i64) -> Option<Arc<Encoder>> {
        let encoder = prepared.encoder(
            family,
            dictionary,
            &vec![0; Effort::Balanced.dictionary_size()],
            Effort::Balanced,
        )?;
        set_used(prepared, family, Instant::now() + Duration::from_hours(1));
        Some(encoder)
    }

    fn set_used(prepared: &Prepared, family: i64, time: Instant) {
        lock(&prepared.encoders).get_mut(&family).unwrap().used = time;
    }

    /// Fills the budget. The next family is the first that is left without.
    fn fill(prepared: &Prepared) -> Vec<Arc<Encoder>> {
        let encoders: Vec<_> = (0..64).map_while(|family| ask(prepared, family, family)).collect();
        assert!((2..64).contains(&encoders.len()));
        encoders
    }

    #[test]
    fn families_that_take_turns_prepare_each_dictionary_once() {
        let prepared = Prepared::new();
        let (first, again) = (fill(&prepared), fill(&prepared));
        assert!(first.iter().map(Arc::as_ptr).eq(again.iter().map(Arc::as_ptr)));
    }

    #[test]
    fn an_encoder_is_given_up_when_replaced_or_idle() {
        let prepared = Prepared::new();
        let first = fill(&prepared);
        let (late, has) = (first.len() as i64, |family, id| ask(&prepared, family, id).is_some());
        assert!(!Arc::ptr_eq(&ask(&prepared, 0, 100).unwrap(), &first[0]));
        lock(&prepared.encoders).remove(&0);
        assert!(has(late, late) && !has(0, 100));
        set_used(&prepared, 1, Instant::now() - IDLE);
        assert!(has(0, 100) && !has(1, 1));
    }
}
