//! The one hash that names keys, bodies and secrets.

use std::collections::HashMap;
use std::fmt;
use std::sync::{Mutex, PoisonError};

use serde::{Deserialize, Serialize};

/// The first 128 bits of a BLAKE3 hash.
#[derive(Clone, Copy, Default, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Digest(pub [u8; 16]);

impl Digest {
    /// The digest of some content.
    pub fn of(content: &[u8]) -> Self {
        Self::cut(blake3::hash(content))
    }

    /// The digest of a list. Lengths are hashed too, so no two lists run together.
    pub fn of_fields<F: AsRef<[u8]>>(fields: impl IntoIterator<Item = F>) -> Self {
        let mut hasher = blake3::Hasher::new();
        for field in fields {
            hasher.update(&(field.as_ref().len() as u64).to_le_bytes()).update(field.as_ref());
        }
        Self::cut(hasher.finalize())
    }

    /// The digest as two integers, for stores that index by number.
    pub fn halves(self) -> (i64, i64) {
        let number = i128::from_be_bytes(self.0);
        ((number >> 64) as i64, number as i64)
    }

    /// The inverse of [`Self::halves`].
    pub fn from_halves(high: i64, low: i64) -> Self {
        Self((i128::from(high) << 64 | i128::from(low as u64)).to_be_bytes())
    }

    fn cut(hash: blake3::Hash) -> Self {
        Self(std::array::from_fn(|index| hash.as_bytes()[index]))
    }
}

impl AsRef<[u8]> for Digest {
    fn as_ref(&self) -> &[u8] {
        &self.0
    }
}

impl fmt::Display for Digest {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "{:032x}", u128::from_be_bytes(self.0))
    }
}

impl fmt::Debug for Digest {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, formatter)
    }
}

/// Argon2id for passwords, so that a stolen cache is no quick way to guess them. Each password is
/// paid for once per process.
#[derive(Debug, Default)]
pub(crate) struct SlowHash(Mutex<HashMap<Digest, Digest>>);

impl SlowHash {
    /// The host is the salt: a random one would give each machine its own keys.
    pub(crate) fn digest(&self, host: &str, password: &[u8]) -> Digest {
        let known = || self.0.lock().unwrap_or_else(PoisonError::into_inner);
        let quick = Digest::of_fields([host.as_bytes(), password]);
        if let Some(slow) = known().get(&quick) {
            return *slow;
        }
        // Spelled out, since the crate's defaults may change and keys may not.
        #[allow(unexpected_cfgs, reason = "scripts/fuzz sets it")]
        let kilobytes = if cfg!(fuzzing) { argon2::Params::MIN_M_COST } else { 19 * 1024 };
        let cost = argon2::Params::new(kilobytes, 2, 1, None).expect("constant parameters are valid");
        let mut slow = Digest::default();
        argon2::Argon2::new(argon2::Algorithm::Argon2id, argon2::Version::V0x13, cost)
            .hash_password_into(&quick.0, &Digest::of_fields(["crawlcache", host]).0, &mut slow.0)
            .expect("fixed lengths are valid");
        known().insert(quick, slow);
        slow
    }
}
