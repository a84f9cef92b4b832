//! Reading and writing the files that hold frames.

use std::collections::BTreeSet;
use std::fs::File;
use std::hash::{BuildHasher, RandomState};
use std::io::{self, Write};
use std::ops::Range;
use std::sync::atomic::AtomicBool;
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use bytes::Bytes;
use crawlcache_core::Damage;
use rusqlite::Connection;

use crate::error::{Result, if_sound};
use crate::files::{Files, PackName};
use crate::frame::{self, Contents, Frame, Header, LONG_HEADER};
use crate::index::Sql;
use crate::parity::Parity;
use crate::{lock, private};

/// A pack takes no more frames once it is this long. Freeing space copies at most one pack at a time.
pub(crate) const PACK_SIZE: u64 = 32 << 20;
const MOST_OPEN: usize = 32;
const PIECE: usize = 256 << 10;
/// Mending tries each of a frame's blocks in turn. Any dictionary is shorter than this.
const LONGEST_MENDED: usize = 5 << 20;
/// Finding a pack's difference reads all of it, so the frames that fail together share one.
const DIFFERENCE_LIFETIME: Duration = Duration::from_secs(1);
/// A damaged index may name any length, so longer reads are first compared with the file's.
const TRUSTED_SPAN: usize = 4 << 20;

/// Where a frame is. `place` is the pack's number, and the offset in its low 32 bits.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Extent {
    pub(crate) place: i64,
    pub(crate) span: i64,
}

impl Extent {
    pub(crate) fn new(pack: i64, range: Range<usize>) -> Self {
        Self { place: pack << 32 | range.start as i64, span: range.len() as i64 }
    }

    pub(crate) fn pack(self) -> i64 {
        self.place >> 32
    }

    pub(crate) fn offset(self) -> usize {
        self.place as u32 as usize
    }
}

pub(crate) struct Pack {
    pub(crate) name: PackName,
    pub(crate) file: File,
}

impl Pack {
    pub(crate) fn open(files: &Files, name: PackName) -> io::Result<Self> {
        let path = files.path(name.to_string());
        Ok(Self { name, file: private::file_options().open(&path).or_else(|_| File::open(&path))? })
    }

    /// Makes a pack with a higher number than `after` and than any in the folder.
    pub(crate) fn create(files: &Files, after: i64) -> Result<Self> {
        let id = files.packs()?.last().map_or(0, |last| last.id).max(after) + 1;
        // The standard library's hash keys come from the system's random source.
        let name = PackName { id, salt: RandomState::new().hash_one(std::process::id()) as i64 };
        Ok(Self { name, file: files.open(name.to_string())? })
    }

    pub(crate) fn length(&self) -> io::Result<usize> {
        Ok(self.file.metadata()?.len() as usize)
    }

    pub(crate) fn contents(&self) -> Result<(Bytes, Contents)> {
        let bytes = self.read(0, self.length()?)?;
        Ok((bytes.clone(), frame::scan(&bytes, self.name.salt)))
    }

    /// How the pack differs from its parity; all zeros if it is sound and nobody is wiping.
    pub(crate) fn difference(&self, index: &Connection) -> Result<Parity> {
        let (size, mut parity) = Parity::load(index, self.name.id)?;
        let size = size.min(self.length()?);
        for start in (0..size).step_by(PIECE) {
            parity.add(start, &self.read(start, PIECE.min(size - start))?);
        }
        Ok(parity)
    }

    /// Copies damaged bytes aside, since they are about to be overwritten or dropped.
    pub(crate) fn keep_damaged(&self, files: &Files, offset: usize, bytes: &[u8]) {
        let path = files.damaged_path(&format!("{}@{offset}", self.name));
        let _ = path.and_then(|path| private::file_options().create_new(true).open(path)?.write_all(bytes));
    }

    pub(crate) fn put(&self, offset: usize, frame: &Frame, parity: &mut Parity) -> io::Result<Extent> {
        let bytes = frame.encode(self.name.salt);
        parity.add(offset, &bytes);
        self.write(offset, &bytes).map(|()| Extent::new(self.name.id, offset..offset + bytes.len()))
    }

    /// The header at an extent, if it has that length. Its checksum is not checked.
    pub(crate) fn header(&self, extent: Extent) -> io::Result<Option<Header>> {
        let parsed = Header::parse(&self.read(extent.offset(), LONG_HEADER)?);
        Ok(parsed.filter(|(_, payload)| payload.end as i64 == extent.span).map(|(header, _)| header))
    }

    fn read_extent(&self, extent: Extent) -> io::Result<Bytes> {
        let span = extent.span as usize;
        self.read(extent.offset(), if span > TRUSTED_SPAN { span.min(self.length()?) } else { span })
    }

    /// Overwrites a frame, so that neither a rebuild nor anyone else finds it. The header goes last, so
    /// that a wipe that was cut short can be finished.
    pub(crate) fn wipe(&self, extent: Extent) -> io::Result<()> {
        static ZEROS: [u8; 64 << 10] = [0; _];
        let end = extent.offset() + extent.span as usize;
        let mut starts = (extent.offset()..end).step_by(ZEROS.len()).rev();
        starts.try_for_each(|start| self.write(start, &ZEROS[..ZEROS.len().min(end - start)]))
    }

    /// Fewer bytes at the end of the file.
    fn read(&self, offset: usize, length: usize) -> io::Result<Bytes> {
        let mut bytes = Vec::with_capacity(length);
        while bytes.len() < length {
            match self.read_more(offset + bytes.len(), &mut bytes) {
                Ok(0) => break,
                Err(error) if error.kind() != io::ErrorKind::Interrupted => return Err(error),
                _ => {}
            }
        }
        bytes.truncate(length);
        Ok(bytes.into())
    }

    #[cfg(unix)]
    fn read_more(&self, offset: usize, bytes: &mut Vec<u8>) -> io::Result<usize> {
        Ok(rustix::io::pread(&self.file, rustix::buffer::spare_capacity(bytes), offset as u64)?)
    }

    #[cfg(unix)]
    fn write(&self, offset: usize, bytes: &[u8]) -> io::Result<()> {
        std::os::unix::fs::FileExt::write_all_at(&self.file, bytes, offset as u64)
    }

    #[cfg(windows)]
    fn read_more(&self, offset: usize, bytes: &mut Vec<u8>) -> io::Result<usize> {
        let start = bytes.len();
        bytes.resize(bytes.capacity(), 0);
        let read = std::os::windows::fs::FileExt::seek_read(&self.file, &mut bytes[start..], offset as u64);
        bytes.truncate(start + *read.as_ref().unwrap_or(&0));
        read
    }

    #[cfg(windows)]
    fn write(&self, offset: usize, bytes: &[u8]) -> io::Result<()> {
        let written = std::os::windows::fs::FileExt::seek_write(&self.file, bytes, offset as u64)?;
        (written == bytes.len()).ok_or_else(|| io::ErrorKind::StorageFull.into())
    }
}

/// The packs that were read lately, kept open.
pub(crate) struct Packs {
    pub(crate) files: Files,
    open: Mutex<Vec<Arc<Pack>>>,
    differences: Mutex<Vec<(PackName, Instant, Parity)>>,
    /// The frames that were read by their pack's parity.
    mended: Mutex<BTreeSet<Extent>>,
    pub(crate) is_index_checked: AtomicBool,
}

impl Packs {
    pub(crate) fn new(files: Files) -> Self {
        Self {
            files,
            open: Mutex::default(),
            differences: Mutex::default(),
            mended: Mutex::default(),
            is_index_checked: false.into(),
        }
    }

    pub(crate) fn close(&self) {
        lock(&self.open).clear();
    }

    pub(crate) fn get(&self, index: &Connection, id: i64) -> Result<Arc<Pack>> {
        if let Some(pack) = lock(&self.open).iter().find(|pack| pack.name.id == id) {
            return Ok(Arc::clone(pack));
        }
        let (salt,) = index.one("SELECT salt FROM packs WHERE id = ?", [id])?.ok_or(Damage::Incomplete)?;
        let pack = match Pack::open(&self.files, PackName { id, salt }) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => return Err(Damage::Incomplete.into()),
            opened => Arc::new(opened?),
        };
        let mut open = lock(&self.open);
        if open.len() >= MOST_OPEN {
            open.swap_remove(fastrand::usize(..MOST_OPEN));
        }
        open.push(Arc::clone(&pack));
        Ok(pack)
    }

    /// The frame with this id, checked.
    pub(crate) fn frame(&self, index: &Connection, id: i64, extent: Extent) -> Result<Frame> {
        let pack = self.get(index, extent.pack())?;
        let bytes = pack.read_extent(extent)?;
        let decoded = match Frame::decode(&bytes, pack.name.salt) {
            None => self.mend(index, &pack, extent, bytes.into())?.and_then(|(bytes, _)| {
                lock(&self.mended).insert(extent);
                Frame::decode(&bytes.into(), pack.name.salt)
            }),
            sound => sound,
        };
        let is_it = |(frame, span): &(Frame, usize)| frame.header.id() == id && *span as i64 == extent.span;
        Ok(decoded.filter(is_it).ok_or(Damage::Checksum)?.0)
    }

    /// A damaged frame's true bytes, and the block that was wrong.
    fn mend(
        &self,
        index: &Connection,
        pack: &Pack,
        extent: Extent,
        mut bytes: Vec<u8>,
    ) -> Result<Option<(Vec<u8>, Range<usize>)>> {
        if bytes.len() as i64 != extent.span || bytes.len() > LONGEST_MENDED {
            return Ok(None);
        }
        let mut known = lock(&self.differences);
        known.retain(|(_, found_at, _)| found_at.elapsed() < DIFFERENCE_LIFETIME);
        if !known.iter().any(|(name, ..)| *name == pack.name) {
            known.push((pack.name, Instant::now(), pack.difference(index)?));
        }
        let is_sound = |bytes: &[u8]| frame::check(bytes, pack.name.salt).is_some();
        let difference = known.iter().find(|(name, _, it)| *name == pack.name && *it != Parity::default());
        let block =
            difference.and_then(|(.., difference)| difference.mend(&mut bytes, extent.offset(), is_sound));
        Ok(block.map(|block| (bytes, block)))
    }

    /// Writes back the blocks that reads have had to mend, and keeps what was there. The caller holds the
    /// write lock. Returns how many blocks.
    pub(crate) fn restore(&self, index: &Connection) -> Result<i64> {
        let mut restored = 0;
        let mended = std::mem::take(&mut *lock(&self.mended));
        for extent in mended {
            let Some(pack) = if_sound(self.get(index, extent.pack()))? else { continue };
            let bytes = pack.read_extent(extent)?;
            lock(&self.differences).clear();
            if Frame::decode(&bytes, pack.name.salt).is_none()
                && let Some((_, block)) = self.mend(index, &pack, extent, bytes.into())?
            {
                let mut bytes = Vec::from(pack.read(block.start, block.len())?);
                pack.keep_damaged(&self.files, block.start, &bytes);
                pack.difference(index)?.apply(&mut bytes);
                pack.write(block.start, &bytes)?;
                restored += 1;
            }
        }
        Ok(restored)
    }

    pub(crate) fn has_mended(&self) -> bool {
        !lock(&self.mended).is_empty()
    }

    /// The header alone, if it fits the id and the extent.
    pub(crate) fn header(&self, index: &Connection, id: i64, extent: Extent) -> Result<Header> {
        let header = self.get(index, extent.pack())?.header(extent)?.filter(|header| header.id() == id);
        header.map_or_else(|| Ok(self.frame(index, id, extent)?.header), Ok)
    }
}
