//! One version of a page, compressed against another.

use zstd::zstd_safe::{self, CCtx, CParameter, DCtx};

use crate::Damage;

const LEVEL: i32 = 7;
/// Both versions must fit in zstd's window.
const LONGEST_PAIR: usize = 1 << 27;
/// Past this, the level's own tables forget the start of the base.
const LONGEST_FOR_TABLES: usize = 256 << 10;

/// What [`apply_delta`] needs to make `content` from `base`; `None` if they are too long.
pub fn make_delta(content: &[u8], base: &[u8]) -> Option<Vec<u8>> {
    let length = Some(content.len() + base.len()).filter(|length| *length <= LONGEST_PAIR)?;
    let mut context = CCtx::create();
    for parameter in [
        CParameter::CompressionLevel(LEVEL),
        CParameter::WindowLog(length.next_power_of_two().ilog2().max(10)),
        CParameter::EnableLongDistanceMatching(base.len() > LONGEST_FOR_TABLES),
    ] {
        context.set_parameter(parameter).ok()?;
    }
    context.ref_prefix(base).ok()?;
    let mut frame = Vec::with_capacity(zstd_safe::compress_bound(content.len()));
    context.compress2(&mut frame, content).ok()?;
    frame.shrink_to_fit();
    Some(frame)
}

/// The inverse of [`make_delta`], for a delta whose checksum the caller has checked.
pub fn apply_delta(delta: &[u8], base: &[u8]) -> Result<Vec<u8>, Damage> {
    let size = zstd_safe::get_frame_content_size(delta).ok().flatten();
    let size = size.filter(|size| *size <= LONGEST_PAIR as u64).ok_or(Damage::Malformed)?;
    let (mut context, mut content) = (DCtx::create(), Vec::with_capacity(size as usize));
    context
        .ref_prefix(base)
        .and_then(|_| context.decompress(&mut content, delta))
        .map_err(|_| Damage::Malformed)?;
    Ok(content)
}
