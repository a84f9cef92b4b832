//! The compression that the stores apply: zstd, with a dictionary where there is one.

use std::cell::RefCell;

use zstd::zstd_safe::{self, CCtx, CDict, DCtx, DDict};

use crate::{Damage, Media};

// A context costs more to make than a page does to decode.
thread_local! {
    static ENCODER: RefCell<CCtx<'static>> = RefCell::new(CCtx::create());
    static DECODER: RefCell<DCtx<'static>> = RefCell::new(DCtx::create());
    // zstd takes a path that is a fifth slower after a change of dictionary, so records and bodies do
    // not take turns on one context.
    static SITE_DECODER: RefCell<DCtx<'static>> = RefCell::new(DCtx::create());
}

/// A decoder that takes more memory than this has a site's dictionary.
const SMALL_DECODER: usize = 64 << 10;

/// How much CPU to spend on a smaller cache.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub enum Effort {
    /// About what gzip costs the origin.
    #[default]
    Balanced,
    /// Some ten times that.
    Smallest,
}

impl Effort {
    /// The zstd level for a body. Images and archives are compressed already.
    pub fn level(self, media: Media) -> i32 {
        match (self, media) {
            (Self::Balanced, Media::Binary) => 1,
            (Self::Balanced, _) | (Self::Smallest, Media::Binary) => 6,
            (Self::Smallest, _) => 16,
        }
    }

    /// The most bytes in a dictionary.
    pub fn dictionary_size(self) -> usize {
        match self {
            Self::Balanced => 512 << 10,
            Self::Smallest => 1 << 20,
        }
    }
}

/// Makes a dictionary from a site's pages.
///
/// It is simply some of those pages, end to end. On shop pages that beats zstd's trainer, which
/// cuts long templates into pieces; on manuals it is as good; and it costs no CPU.
pub fn learn_dictionary(samples: &[impl AsRef<[u8]>], effort: Effort) -> Vec<u8> {
    let size = effort.dictionary_size();
    let total: usize = samples.iter().map(|sample| sample.as_ref().len()).sum();
    // No page can then pose as the header of a structured dictionary.
    let mut dictionary = vec![b'\n'];
    for sample in samples.iter().step_by((total / size).max(1)) {
        let room = size - dictionary.len();
        dictionary.extend_from_slice(&sample.as_ref()[..sample.as_ref().len().min(room)]);
    }
    dictionary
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

/// Compresses without a dictionary.
pub fn compress(content: &[u8], level: i32) -> Vec<u8> {
    encode(content, |context, frame| context.compress(frame, content, level))
}

fn encode(
    content: &[u8],
    run: impl FnOnce(&mut CCtx<'static>, &mut Vec<u8>) -> zstd_safe::SafeResult,
) -> Vec<u8> {
    let mut frame = Vec::with_capacity(zstd_safe::compress_bound(content.len()));
    ENCODER.with_borrow_mut(|context| run(context, &mut frame)).expect("the buffer fits any frame");
    frame
}

/// A dictionary, ready for decompressing.
pub struct Decoder(DDict<'static>);

impl Decoder {
    /// Prepares `dictionary`.
    pub fn new(dictionary: &[u8]) -> Self {
        Self(DDict::create(dictionary))
    }

    /// The memory held.
    pub fn size(&self) -> usize {
        self.0.sizeof()
    }
}

/// Decompresses one frame, whose checksum the caller has checked, of at most `limit` bytes.
pub fn decompress(frame: &[u8], dictionary: Option<&Decoder>, limit: u64) -> Result<Vec<u8>, Damage> {
    let size = zstd_safe::get_frame_content_size(frame).ok().flatten().filter(|size| *size <= limit);
    let mut content = Vec::new();
    size.and_then(|size| content.try_reserve_exact(size.try_into().ok()?).ok()).ok_or(Damage::Malformed)?;
    let is_of_site = dictionary.is_some_and(|dictionary| dictionary.size() > SMALL_DECODER);
    let context = if is_of_site { &SITE_DECODER } else { &DECODER };
    let outcome = context.with_borrow_mut(|context| match dictionary {
        Some(dictionary) => context.decompress_using_ddict(&mut content, frame, &dictionary.0),
        None => context.decompress(&mut content, frame),
    });
    outcome.map(|_| content).map_err(|_| Damage::Malformed)
}
