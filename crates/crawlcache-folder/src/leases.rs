//! Leases in a small hash table in a file of their own.
//!
//! In the database each would be a write transaction, which a request would have to queue for
//! behind the batches of every writer.

use std::fs::{File, TryLockError};
use std::io::{self, Read, Seek, SeekFrom, Write};
use std::sync::Mutex;
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use crawlcache_core::Key;

use crate::files::{Files, LEASES};
use crate::lock;

const BUCKETS: u64 = 32;
const SLOTS_PER_BUCKET: usize = 16;
/// Key, owner, and the expiry in Unix milliseconds.
type Slot = [u64; 3];
const BUCKET_BYTES: usize = SLOTS_PER_BUCKET * size_of::<Slot>();
/// A later expiry than this is damage, or the clock was set back.
const LONGEST_LEASE: Duration = Duration::from_secs(60);

pub(crate) struct Leases {
    files: Files,
    file: Mutex<Option<File>>,
}

impl Leases {
    pub(crate) fn new(files: Files) -> Self {
        Self { files, file: Mutex::new(None) }
    }

    /// Takes or renews a lease; a `time` of zero releases it. A full bucket grants one unrecorded.
    pub(crate) fn set(&self, key: &Key, owner: u64, time: Duration) -> io::Result<bool> {
        let mut file = lock(&self.file);
        let file = match &mut *file {
            Some(file) => file,
            None => file.insert(self.files.open(LEASES)?),
        };
        lock_briefly(file)?;
        let granted = update(file, key.halves().0 as u64, owner, time);
        file.unlock()?;
        granted
    }

    pub(crate) fn close(&self) {
        lock(&self.file).take();
    }
}

/// Others hold the lock for microseconds, unless they were suspended; so this gives up.
fn lock_briefly(file: &File) -> io::Result<()> {
    for _ in 0..200 {
        match file.try_lock() {
            Err(TryLockError::WouldBlock) => std::thread::sleep(Duration::from_micros(50)),
            other => return Ok(other?),
        }
    }
    Err(io::ErrorKind::WouldBlock.into())
}

fn update(file: &mut File, key: u64, owner: u64, time: Duration) -> io::Result<bool> {
    let now = SystemTime::now().duration_since(UNIX_EPOCH).unwrap_or_default();
    let after = |time: Duration| (now + time).as_millis() as u64;
    let start = key % BUCKETS * BUCKET_BYTES as u64;
    let mut bucket = Vec::with_capacity(BUCKET_BYTES);
    file.seek(SeekFrom::Start(start))?;
    Read::by_ref(file).take(BUCKET_BYTES as u64).read_to_end(&mut bucket)?;
    bucket.resize(BUCKET_BYTES, 0);

    let numbers: Vec<u64> = bucket.as_chunks().0.iter().map(|bytes| u64::from_le_bytes(*bytes)).collect();
    let slots: &[Slot] = numbers.as_chunks().0;
    let is_live = |[_, _, expiry]: &Slot| after(Duration::ZERO) < *expiry && *expiry <= after(LONGEST_LEASE);
    let index = match slots.iter().position(|slot| slot[0] == key && is_live(slot)) {
        Some(index) if slots[index][1] != owner => return Ok(false),
        Some(index) => Some(index),
        None => slots.iter().position(|slot| !is_live(slot)),
    };
    if let Some(index) = index {
        let expiry = if time.is_zero() { 0 } else { after(time) };
        file.seek(SeekFrom::Start(start + (index * size_of::<Slot>()) as u64))?;
        file.write_all([key, owner, expiry].map(u64::to_le_bytes).as_flattened())?;
    }
    Ok(true)
}
