//! The compression that the stores apply: zstd, with a dictionary where there is one.

mod decode;
mod delta;

use std::cell::RefCell;

use zstd::zstd_safe::{self, CCtx, CDict};

pub use self::decode::{Decoder, decompress, decompress_body};
pub use self::delta::{apply_delta, make_delta};
use crate::Media;

// A context costs more to make than a page does to encode.
thread_local! {
    static ENCODER: RefCell<CCtx<'static>> = RefCell::new(CCtx::create());
}

const DICTIONARY_MAGIC: [u8; 4] = zstd_safe::MAGIC_DICTIONARY.to_le_bytes();
/// A body past this size gains nothing from a dictionary.
pub const LONG_BODY: u64 = 4 << 20;

/// How much CPU to spend on a smaller cache.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub enum Effort {
    /// About what gzip costs the origin.
    #[default]
    Balanced,
    /// Some fifty times that.
    Smallest,
}

impl Effort {
    /// The zstd level for text that has a dictionary.
    pub fn text_level(self) -> i32 {
        match self {
            Self::Balanced => 6,
            Self::Smallest => 19,
        }
    }

    /// Compresses a body without a dictionary. Images and archives are compressed already, and a long
    /// text at the usual level would hold up the writes behind it.
    pub fn compress(self, body: &[u8], media: Media) -> Vec<u8> {
        let level = match (self, media) {
            (Self::Balanced, Media::Binary) => 1,
            (Self::Smallest, Media::Binary) => 6,
            _ if body.len() as u64 <= LONG_BODY => self.text_level(),
            (Self::Balanced, _) => 3,
            (Self::Smallest, _) => 12,
        };
        encode(body, |context, frame| context.compress(frame, body, level))
    }

    /// The most bytes in a dictionary.
    pub fn dictionary_size(self) -> usize {
        match self {
            Self::Balanced => 2 << 20,
            Self::Smallest => 4 << 20,
        }
    }
}

/// Compresses with a dictionary that has no [`Encoder`]. Reading it costs as much as compressing a body of
/// its size, so only its end is read, in proportion to the body.
pub fn compress_once(body: &[u8], dictionary: &Decoder) -> Vec<u8> {
    let end = &dictionary.text()[dictionary.text().len().saturating_sub((4 * body.len()).max(64 << 10))..];
    // zstd would take an end that starts with its magic number for a structured dictionary.
    let end = end.strip_prefix(&DICTIONARY_MAGIC).map_or(end, |_| &end[1..]);
    encode(body, |context, frame| context.compress_using_dict(frame, body, end, 3))
}

/// A dictionary, ready for compressing.
pub struct Encoder(CDict<'static>);

impl Encoder {
    /// Prepares `dictionary` for this zstd level.
    pub fn new(dictionary: &[u8], level: i32) -> Self {
        Self(CDict::create(dictionary, level))
    }

    /// The memory held.
    pub fn size(&self) -> usize {
        self.0.sizeof()
    }

    /// Compresses with the dictionary.
    pub fn compress(&self, content: &[u8]) -> Vec<u8> {
        encode(content, |context, frame| context.compress_using_cdict(frame, content, &self.0))
    }
}

fn encode(
    content: &[u8],
    run: impl FnOnce(&mut CCtx<'static>, &mut Vec<u8>) -> zstd_safe::SafeResult,
) -> Vec<u8> {
    let mut frame = Vec::with_capacity(zstd_safe::compress_bound(content.len()));
    ENCODER.with_borrow_mut(|context| run(context, &mut frame)).expect("the buffer fits any frame");
    frame
}
