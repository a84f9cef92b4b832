//! Decompressing, which is most of what a hit costs.

use std::cell::RefCell;
use std::sync::atomic::{AtomicU64, Ordering};

use zstd::zstd_safe::{self, DCtx};

use crate::Damage;

/// Smaller dictionaries, such as the records', are read where they are.
const SMALLEST_ADJOINED: usize = 64 << 10;
const LONGEST_ADJOINED_BODY: usize = 1 << 20;
/// Copying a dictionary costs what this many pages gain by it.
const USES_BEFORE_ADJOINING: u32 = 8;

thread_local! {
    static WORKPLACE: RefCell<(DCtx<'static>, Adjoined)> = RefCell::default();
}

/// A dictionary, ready for decompressing.
pub struct Decoder {
    id: u64,
    dictionary: Box<[u8]>,
}

impl Decoder {
    /// Takes a dictionary that is plain text, as [`learn_dictionary`](super::learn_dictionary) makes.
    pub fn new(dictionary: impl Into<Box<[u8]>>) -> Self {
        static NEXT_ID: AtomicU64 = AtomicU64::new(1);
        Self { id: NEXT_ID.fetch_add(1, Ordering::Relaxed), dictionary: dictionary.into() }
    }

    /// The dictionary itself.
    pub fn text(&self) -> &[u8] {
        &self.dictionary
    }
}

/// A copy of the dictionary that this thread keeps using, with room for a body after it. zstd is a
/// quarter faster when its output adjoins the dictionary.
#[derive(Default)]
struct Adjoined {
    held: u64,
    buffer: Vec<u8>,
    /// The last dictionary, and how often in a row it was used.
    streak: (u64, u32),
}

impl Adjoined {
    /// The dictionary and the room for `size` bytes, if that pays.
    fn room(&mut self, decoder: &Decoder, size: usize) -> Option<(&mut [u8], &mut [u8])> {
        let length = decoder.dictionary.len();
        if length < SMALLEST_ADJOINED || size > LONGEST_ADJOINED_BODY {
            return None;
        }
        let uses = if self.streak.0 == decoder.id { self.streak.1.saturating_add(1) } else { 1 };
        self.streak = (decoder.id, uses);
        if self.held != decoder.id {
            (uses >= USES_BEFORE_ADJOINING).then_some(())?;
            self.held = decoder.id;
            self.buffer.clear();
            self.buffer.extend_from_slice(&decoder.dictionary);
        }
        self.buffer.resize(self.buffer.len().max(length + size), 0);
        Some(self.buffer.split_at_mut(length))
    }
}

/// Decompresses one frame, whose checksum the caller has checked, of at most `limit` bytes.
pub fn decompress(frame: &[u8], decoder: Option<&Decoder>, limit: u64) -> Result<Vec<u8>, Damage> {
    let size = zstd_safe::get_frame_content_size(frame).ok().flatten().filter(|size| *size <= limit);
    let size = size.and_then(|size| usize::try_from(size).ok()).ok_or(Damage::Malformed)?;
    let mut content = Vec::new();
    content.try_reserve_exact(size).map_err(|_| Damage::Malformed)?;
    let outcome = WORKPLACE.with_borrow_mut(|(context, adjoined)| {
        if let Some((dictionary, room)) = decoder.and_then(|decoder| adjoined.room(decoder, size)) {
            let written = context.decompress_using_dict(&mut room[..size], frame, dictionary)?;
            content.extend_from_slice(&room[..written]);
            return Ok(written);
        }
        context.decompress_using_dict(&mut content, frame, decoder.map_or(&[], Decoder::text))
    });
    outcome.map(|_| content).map_err(|_| Damage::Malformed)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::codec::{DICTIONARY_MAGIC, Effort, Encoder};

    #[test]
    fn bodies_decode_alike_in_any_order_of_dictionaries() {
        let mut random = fastrand::Rng::with_seed(7);
        let sites = [100, 70_000, 90_000, 300_000].map(|length| {
            let text: Vec<u8> = (0..length).map(|_| random.alphabetic() as u8).collect();
            (Encoder::new(&text, 3), Decoder::new(&text[..]), text)
        });
        for _ in 0..40 {
            let (encoder, decoder, text) = &sites[random.usize(..sites.len())];
            for _ in 0..random.u32(1..2 * USES_BEFORE_ADJOINING) {
                let body = text[random.usize(..=text.len())..].repeat(random.usize(..6));
                for frame in [encoder.compress(&body), Effort::Balanced.compress_once(&body, decoder)] {
                    assert!(decompress(&frame, Some(decoder), u64::MAX).as_ref() == Ok(&body));
                }
            }
        }
    }

    #[test]
    fn no_page_can_make_the_end_of_a_dictionary_pose_as_a_structured_one() {
        let decoder = Decoder::new([&b"\n123"[..], &DICTIONARY_MAGIC.repeat(20_000)].concat());
        let frame = Effort::Balanced.compress_once(b"a page", &decoder);
        assert_eq!(decompress(&frame, Some(&decoder), 6).unwrap(), b"a page");
    }
}
