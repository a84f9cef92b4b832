//! HTTP Archive 1.2, as browsers and their drivers write it.

mod read;
mod split;
mod write;

pub(super) use read::read;
pub(super) use write::Writer;
