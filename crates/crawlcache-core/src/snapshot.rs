//! How a rendered page and the replies that it was made from name each other. See `docs/format.md`.
//!
//! A snapshot's [`Manifest`] lists its replies. No store indexes that list, so each document and data
//! reply also has a note with the keys of its snapshots.

use std::time::SystemTime;

use serde::{Deserialize, Serialize};

use crate::{Digest, Head, Headers, Key, Layer, Notes, Policy, Record, Ttl};

const MANIFEST_NOTE: &str = "page";
const SNAPSHOTS_NOTE: &str = "snapshots";

/// What a request is for.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub enum Purpose {
    /// The page or one of its frames.
    Document,
    /// A script.
    Script,
    /// What a script asked for.
    Data,
    /// What a page can do without, such as a picture in a screenshot.
    Other,
}

impl Purpose {
    /// By a browser's name for a type of resource. `None` for what no snapshot depends on.
    pub fn of(resource_type: &str, has_screenshot: bool) -> Option<Self> {
        match resource_type.to_ascii_lowercase().as_str() {
            "document" => Some(Self::Document),
            "script" => Some(Self::Script),
            "xhr" | "fetch" | "eventsource" | "websocket" => Some(Self::Data),
            // The script of a worker is among these.
            "other" => Some(Self::Other),
            "stylesheet" | "image" | "font" if has_screenshot => Some(Self::Other),
            _ => None,
        }
    }
}

/// One reply that a page was made from, and as much of its request as may be stored. The order of the
/// fields is part of the format.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Dependency {
    /// What the page used it for.
    pub purpose: Purpose,
    /// A repeated request is the same one only if it has this key.
    pub key: Key,
    /// As it was sent, unless it holds a secret.
    pub url: String,
    /// The request's public headers.
    pub headers: Headers,
    /// Those that the browser sent unasked.
    pub defaults: Headers,
    /// The names of the request's cookies.
    pub cookie_names: Vec<String>,
    /// The reply's type, by which a rule may set its TTL.
    pub content_type: String,
    /// The digest of what a page can read of the reply; all zeros if the request failed.
    pub fingerprint: Digest,
    /// When the origin last sent or confirmed it.
    pub checked_at: SystemTime,
}

impl Dependency {
    /// Whether the page was made without it. No failure is cached, so each use of the page asks again.
    pub fn has_failed(&self) -> bool {
        self.fingerprint == Digest::default()
    }

    /// `None` if a rule says never to store it.
    pub fn ttl(&self, policy: &Policy) -> Option<Ttl> {
        if policy.rules.is_empty() {
            return Some(policy.ttl);
        }
        let head = Head::new(200, Headers::from_iter([("Content-Type", &self.content_type)]));
        policy.ttl_of(&self.url, Some(&head))
    }
}

/// How a snapshot's body divides, and what the page was made from. The order of the fields is part of
/// the format.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub struct Manifest {
    /// The length of the DOM, which comes first.
    pub html_size: usize,
    /// The URL, status and length of each JSON reply.
    pub replies: Vec<(String, u16, usize)>,
    /// The length of the PNG.
    pub screenshot_size: Option<usize>,
    /// The final URL has the request's fragment, which may be a secret and is not stored.
    pub keeps_fragment: bool,
    /// The replies that the page was made from.
    pub dependencies: Vec<Dependency>,
    /// Repeating their requests shows whether the page has changed.
    pub is_checkable: bool,
}

impl Manifest {
    /// The one in a snapshot's notes.
    pub fn of(record: &Record) -> Option<Self> {
        postcard::from_bytes(record.notes.get(MANIFEST_NOTE)?).ok()
    }

    /// Adds it to a snapshot's notes.
    pub fn save_in(&self, record: &mut Record) {
        record.notes.set(MANIFEST_NOTE, postcard::to_stdvec(self).expect("a manifest holds plain data"));
    }

    /// Whether the snapshot and all its replies are fresh, each by its own TTL unless there is a `page_ttl`.
    pub fn is_fresh(
        &self,
        record: &Record,
        policy: &Policy,
        page_ttl: Option<Ttl>,
        is_job: bool,
        now: SystemTime,
    ) -> bool {
        let ttl = |own: Option<Ttl>| own.map(|own| page_ttl.unwrap_or(own).for_job(is_job));
        ttl(policy.ttl_of(&record.url, Some(&record.head))).is_some_and(|ttl| record.is_fresh(ttl, now))
            && self.dependencies.iter().all(|it| {
                !it.has_failed() && ttl(it.ttl(policy)).is_some_and(|ttl| ttl.lasts(it.checked_at, now))
            })
    }
}

/// The keys of the documents and data among `dependencies`.
pub fn content_of(dependencies: &[Dependency]) -> impl Iterator<Item = Key> {
    dependencies.iter().filter(|it| matches!(it.purpose, Purpose::Document | Purpose::Data)).map(|it| it.key)
}

/// The snapshots that a reply's note names; `None` if it has no such note.
pub fn snapshots_of(reply: &Record) -> Option<Vec<Key>> {
    Some(reply.notes.get(SNAPSHOTS_NOTE)?.as_chunks().0.iter().copied().map(Digest).collect())
}

/// Writes that note.
pub fn note_snapshots(notes: &mut Notes, snapshots: &[Key]) {
    notes.set(SNAPSHOTS_NOTE, snapshots.iter().flat_map(|key| key.0).collect::<Vec<_>>());
}

/// Keeps that note when a reply is fetched anew.
pub fn carry_snapshots(earlier: &Record, notes: &mut Notes) {
    snapshots_of(earlier).inspect(|snapshots| note_snapshots(notes, snapshots));
}

/// What is removed with a rejected entry: a snapshot's documents and data, or a reply's snapshots.
pub fn rejected_with(record: &Record) -> Vec<Key> {
    match Manifest::of(record).filter(|_| record.layer == Layer::Page) {
        Some(manifest) => content_of(&manifest.dependencies).collect(),
        None => snapshots_of(record).unwrap_or_default(),
    }
}
