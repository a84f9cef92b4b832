//! Decompressing, which is most of what a hit costs.

use std::cell::RefCell;
use std::ops::Range;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Mutex, MutexGuard};

use bytes::Bytes;
use zstd::zstd_safe::{self, DCtx};

use crate::Damage;

/// Smaller dictionaries, such as the records', are read where they are.
const SMALLEST_ADJOINED: usize = 64 << 10;
const LONGEST_ADJOINED_BODY: usize = 1 << 20;
/// Copying a dictionary costs what this many pages gain by it.
const USES_BEFORE_ADJOINING: u32 = 8;

const REUSED_SIZES: Range<u64> = 2 << 20..32 << 20;

/// Never waited for, since a fork may have left it locked.
static SPARE: Mutex<Vec<u8>> = Mutex::new(Vec::new());

thread_local! {
    static WORKPLACE: RefCell<(DCtx<'static>, Adjoined)> = RefCell::default();
}

/// A dictionary, ready for decompressing.
pub struct Decoder {
    id: u64,
    dictionary: Box<[u8]>,
}

impl Decoder {
    /// Takes a dictionary that is plain text, which must not start as a structured one does.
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

/// A long body's buffer, which becomes the spare one when it is dropped.
struct Reused(Vec<u8>);

impl AsRef<[u8]> for Reused {
    fn as_ref(&self) -> &[u8] {
        &self.0
    }
}

impl Drop for Reused {
    fn drop(&mut self) {
        if let Ok(mut spare) = SPARE.try_lock() {
            std::mem::swap(&mut *spare, &mut self.0);
        }
    }
}

/// [`decompress`] for a body. Fresh memory for a long one costs as much as decoding it, so that is reused.
pub fn decompress_body(frame: &[u8], decoder: Option<&Decoder>, limit: u64) -> Result<Bytes, Damage> {
    let size = zstd_safe::get_frame_content_size(frame).ok().flatten().unwrap_or(0);
    if !REUSED_SIZES.contains(&size) {
        return decompress(frame, decoder, limit).map(Bytes::from);
    }
    let fits = |spare: &MutexGuard<'_, Vec<u8>>| (size..2 * size).contains(&(spare.capacity() as u64));
    let mut buffer =
        SPARE.try_lock().ok().filter(fits).map_or_default(|mut spare| std::mem::take(&mut *spare));
    buffer.clear();
    Ok(Bytes::from_owner(Reused(decompress_into(buffer, frame, decoder, limit)?)))
}

/// Decompresses one frame, whose checksum the caller has checked, of at most `limit` bytes.
pub fn decompress(frame: &[u8], decoder: Option<&Decoder>, limit: u64) -> Result<Vec<u8>, Damage> {
    decompress_into(Vec::new(), frame, decoder, limit)
}

fn decompress_into(
    mut content: Vec<u8>,
    frame: &[u8],
    decoder: Option<&Decoder>,
    limit: u64,
) -> Result<Vec<u8>, Damage> {
    let size = zstd_safe::get_frame_content_size(frame).ok().flatten().filter(|size| *size <= limit);
    let size = size.and_then(|size| usize::try_from(size).ok()).ok_or(Damage::Malformed)?;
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
    use crate::codec::{DICTIONARY_MAGIC, Encoder, compress_once};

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
                for frame in [encoder.compress(&body), compress_once(&body, decoder)] {
                    assert!(decompress(&frame, Some(decoder), u64::MAX).as_ref() == Ok(&body));
                }
            }
        }
    }

    #[test]
    fn long_bodies_decode_alike_in_a_reused_buffer() {
        for (text, length) in [("abc", 1_100_000), ("de", 1_200_000), ("f", 4_000_000)] {
            let body = text.repeat(length);
            let frame = Encoder::new(b"\n", 1).compress(body.as_bytes());
            assert!(decompress_body(&frame, None, u64::MAX).unwrap() == body);
        }
    }

    #[test]
    fn no_page_can_make_the_end_of_a_dictionary_pose_as_a_structured_one() {
        let decoder = Decoder::new([&b"\n123"[..], &DICTIONARY_MAGIC.repeat(20_000)].concat());
        let frame = compress_once(b"a page", &decoder);
        assert_eq!(decompress(&frame, Some(&decoder), 6).unwrap(), b"a page");
    }
}
