//! A good entry is not replaced by a far smaller, different reply until a later fetch confirms it.

use std::collections::HashSet;
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use serde::{Deserialize, Serialize};

use super::words;
use crate::short_page::{LONGEST_TEXT, ShortPage};
use crate::{Control, Entry, Head, Media, Record};

const DOUBT_NOTE: &str = "doubt";
/// A reply is far smaller than one of this many times its size.
pub(super) const FAR: usize = 4;
/// Shorter entries are notices themselves.
pub(super) const SMALLEST_PAGE: usize = 200;
/// A ban outlasts the retries that come at once.
const RETRIES_END: Duration = Duration::from_mins(10);

/// Word that a smaller reply came for an entry. It is kept with the entry, so that another run can confirm it.
#[derive(Debug, Clone, Copy, Serialize, Deserialize)]
pub struct Doubt {
    since_epoch: Duration,
    size: usize,
}

impl Doubt {
    /// Keeps it with the entry's record.
    pub fn save_in(self, record: &mut Record) {
        record.notes.set(DOUBT_NOTE, postcard::to_stdvec(&self).expect("it holds plain data"));
    }

    /// None counts once the origin has confirmed the entry itself.
    fn of(record: &Record) -> Option<Self> {
        let doubt: Self = postcard::from_bytes(record.notes.get(DOUBT_NOTE)?).ok()?;
        (doubt.time()? >= record.checked_at).then_some(doubt)
    }

    fn time(self) -> Option<SystemTime> {
        UNIX_EPOCH.checked_add(self.since_epoch)
    }
}

/// Whether a reply may take the place of `stored`; if not, the doubt to keep. `run_started` is when the cache
/// was opened.
pub fn may_replace(
    stored: &Entry,
    (head, body): (&Head, &[u8]),
    control: &Control,
    now: SystemTime,
    run_started: SystemTime,
) -> Result<(), Doubt> {
    let are_pages = head.status == 200 && stored.record.head.status == 200;
    if !are_pages || !is_far_smaller(body, stored) || is_part_of(body, &stored.body) {
        return Ok(());
    }
    // Its clock or its token may differ, so its size stands for it.
    let earlier = Doubt::of(&stored.record).filter(|it| it.size.abs_diff(body.len()) <= body.len() / 8);
    let is_later = |time: SystemTime| {
        now.duration_since(time).is_ok_and(|passed| passed >= RETRIES_END)
            || (!control.retry && (control.refresh || time < run_started))
    };
    match earlier {
        Some(doubt) if doubt.time().is_some_and(is_later) => Ok(()),
        Some(doubt) => Err(doubt),
        None => {
            Err(Doubt { since_epoch: now.duration_since(UNIX_EPOCH).unwrap_or_default(), size: body.len() })
        }
    }
}

/// By its bytes, or by its text: a block page may carry a large style sheet or picture.
fn is_far_smaller(body: &[u8], stored: &Entry) -> bool {
    let has_far_less_text = || {
        stored.record.head.media_type().media() == Media::Html
            && ShortPage::read(body).is_some_and(|page| page.text.len() * FAR < LONGEST_TEXT)
            && ShortPage::read(&stored.body).is_none()
    };
    stored.body.len() >= SMALLEST_PAGE && (body.len() * FAR < stored.body.len() || has_far_less_text())
}

/// A list that has lost most of its rows says almost nothing that it did not say before.
fn is_part_of(body: &[u8], stored: &[u8]) -> bool {
    let text = String::from_utf8_lossy(body);
    let mut new: HashSet<&str> = words(&text).collect();
    let count = new.len();
    for word in words(&String::from_utf8_lossy(stored)) {
        new.remove(word);
    }
    count >= 20 && new.len() * 50 < count
}
