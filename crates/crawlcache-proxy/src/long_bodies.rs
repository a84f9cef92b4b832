//! One copy of a long body, however many clients are reading it.

use std::sync::{Arc, Mutex, Weak};

use bytes::Bytes;
use crawlcache::{Entry, lock};

const SHORTEST_SHARED: usize = 256 << 10;

/// The long bodies that are being sent.
#[derive(Default)]
pub(crate) struct LongBodies(Mutex<Vec<Weak<Bytes>>>);

struct Reading(Arc<Bytes>);

impl AsRef<[u8]> for Reading {
    fn as_ref(&self) -> &[u8] {
        &self.0
    }
}

impl LongBodies {
    /// Swaps the entry's body for an equal one that another client holds.
    pub(crate) fn share(&self, entry: &mut Entry) {
        if entry.record.body_size < SHORTEST_SHARED as u64 {
            return;
        }
        let mut held = lock(&self.0);
        held.retain(|body| body.strong_count() > 0);
        let equal = held.iter().filter_map(Weak::upgrade).find(|body| **body == entry.body);
        let body = equal.unwrap_or_else(|| {
            // A range would keep the whole body alive.
            let is_part = (entry.body.len() as u64) < entry.record.body_size;
            let body =
                Arc::new(if is_part { Bytes::copy_from_slice(&entry.body) } else { entry.body.clone() });
            held.push(Arc::downgrade(&body));
            body
        });
        entry.body = Bytes::from_owner(Reading(body));
    }
}
