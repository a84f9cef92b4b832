//! The XOR of all of a pack's blocks, which the index keeps. It restores any one damaged block.

use std::ops::Range;

use rusqlite::Connection;

use crate::error::Result;
use crate::index::Sql;

const BLOCK: usize = 4096;

#[derive(Clone, PartialEq, Eq)]
pub(crate) struct Parity(Box<[u8; BLOCK]>);

impl Default for Parity {
    fn default() -> Self {
        Self(Box::new([0; BLOCK]))
    }
}

fn xor(target: &mut [u8], source: &[u8]) {
    let ((words, _), (others, _)) = (target.as_chunks_mut::<16>(), source.as_chunks::<16>());
    let done = 16 * words.len().min(others.len());
    for (word, other) in words.iter_mut().zip(others) {
        *word = (u128::from_ne_bytes(*word) ^ u128::from_ne_bytes(*other)).to_ne_bytes();
    }
    target[done..].iter_mut().zip(&source[done..]).for_each(|(byte, other)| *byte ^= other);
}

impl Parity {
    /// Adds the bytes that are at `offset` in the pack. Adding them again takes them out.
    pub(crate) fn add(&mut self, offset: usize, bytes: &[u8]) {
        let (first, rest) = bytes.split_at(bytes.len().min(BLOCK - offset % BLOCK));
        xor(&mut self.0[offset % BLOCK..], first);
        rest.chunks(BLOCK).for_each(|block| xor(&mut self.0[..], block));
    }

    /// A pack's committed length, and the parity of those bytes.
    pub(crate) fn load(index: &Connection, pack: i64) -> Result<(usize, Self)> {
        let query = "SELECT size, block FROM packs LEFT JOIN parities USING (id) WHERE id = ?";
        let (size, block): (i64, Option<Vec<u8>>) = index.one(query, [pack])?.unwrap_or_default();
        let mut parity = Self::default();
        parity.add(0, &block.unwrap_or_default());
        Ok((size as usize, parity))
    }

    pub(crate) fn save(&self, index: &Connection, pack: i64) -> Result<()> {
        index.run("INSERT OR REPLACE INTO parities VALUES (?, ?)", (pack, &self.0[..])).map(drop)
    }

    /// Adds these changes to what the index has.
    pub(crate) fn update(mut self, index: &Connection, pack: i64) -> Result<()> {
        self.add(0, &Self::load(index, pack)?.1.0[..]);
        self.save(index, pack)
    }

    /// Taken as the difference between a pack and its parity, it is what one block lacks. Only a checksum
    /// tells which, so each block that `bytes` touch is tried. Returns the one that has made them sound.
    pub(crate) fn mend(
        &self,
        bytes: &mut [u8],
        offset: usize,
        is_sound: impl Fn(&[u8]) -> bool,
    ) -> Option<Range<usize>> {
        let starts = (offset - offset % BLOCK..offset + bytes.len()).step_by(BLOCK);
        starts.map(|start| start..start + BLOCK).find(|block| {
            let (from, to) = (block.start.max(offset), block.end.min(offset + bytes.len()));
            let toggle =
                |bytes: &mut [u8]| xor(&mut bytes[from - offset..to - offset], &self.0[from % BLOCK..]);
            toggle(bytes);
            let is_it = is_sound(bytes);
            if !is_it {
                toggle(bytes);
            }
            is_it
        })
    }

    /// Applies such a difference to a whole block.
    pub(crate) fn apply(&self, block: &mut [u8]) {
        xor(block, &self.0[..]);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn any_stretch_is_restored_after_the_loss_of_any_block() {
        let pack: Vec<u8> = (0..20_000).map(|_| fastrand::u8(1..)).collect();
        let mut parity = Parity::default();
        pack.chunks(777).enumerate().for_each(|(number, piece)| parity.add(number * 777, piece));
        for block in 0..5 {
            let (mut damaged, mut difference) = (pack.clone(), parity.clone());
            damaged.chunks_mut(BLOCK).nth(block).unwrap().fill(0);
            difference.add(0, &damaged);
            for part in [0..20_000, 123..19_999, block * BLOCK + 5..block * BLOCK + 50] {
                let mut bytes = damaged[part.clone()].to_vec();
                let found = difference.mend(&mut bytes, part.start, |bytes| bytes == &pack[part.clone()]);
                assert_eq!(found.map(|found| found.start), Some(block * BLOCK));
            }
        }
    }
}
