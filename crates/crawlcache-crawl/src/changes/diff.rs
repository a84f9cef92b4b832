//! Two versions of one entry.

use crawlcache::pages::Pages;
use crawlcache::{Cache, Error, Location};
use crawlcache_core::snapshot::Manifest;
use crawlcache_core::units::{show_size, show_time};
use crawlcache_core::{Entry, Invalid, Key, Record};
use serde_json::{Value, json};
use url::Url;

use super::reading::source;
use super::{ChangeTag, Piece, View, words};

/// How a page changed.
#[derive(Debug, Clone)]
pub struct Diff {
    /// The earlier version; `None` if there is none.
    pub before: Option<Record>,
    /// The version of today.
    pub after: Record,
    /// The changes, each with a little of the text round it. Empty if the two read the same.
    pub pieces: Vec<Piece>,
}

impl Diff {
    /// The pieces as text, with `[-removed-]` and `{+added+}` words. `show` gets each stretch of a line.
    pub fn render(&self, show: impl Fn(ChangeTag, &str) -> String) -> String {
        let mut rendered = String::new();
        for Piece { tag, text } in &self.pieces {
            let [open, close] = match tag {
                ChangeTag::Removed => ["[-", "-]"],
                ChangeTag::Added => ["{+", "+}"],
                ChangeTag::Same | ChangeTag::Gap => ["", ""],
            };
            let marked = |line: &str| match line.is_empty() && !text.trim_matches('\n').is_empty() {
                true => String::new(),
                false => show(*tag, &format!("{open}{line}{close}")),
            };
            let lines = text.split_inclusive('\n').map(|line| match line.strip_suffix('\n') {
                Some(line) => marked(line) + "\n",
                None => marked(line),
            });
            rendered.extend(lines);
        }
        rendered
    }

    /// As the command prints it.
    pub fn to_json(&self) -> Value {
        let pieces = self.pieces.iter().map(|piece| json!({ "mark": piece.tag.name(), "text": piece.text }));
        let version = |record: &Record| json!({ "stored_at": show_time(record.stored_at), "status": record.head.status, "size": record.body_size });
        json!({
            "url": self.after.url,
            "changed": !self.pieces.is_empty(),
            "before": self.before.as_ref().map(version),
            "after": version(&self.after),
            "pieces": pieces.collect::<Value>(),
        })
    }
}

/// How the page at `url` last changed: in what `view` shows, or without one in its source. Of
/// several entries for the URL it takes that of this cache's identity and partition which was
/// fetched last, or the page's snapshot if that is as new.
pub fn diff(cache: &Cache, url: &Url, view: Option<&View>) -> Result<Diff, Error> {
    require_history(cache, "diff")?;
    let own = cache.entries().keyer().address(&crawlcache_core::Request::new("GET", url.clone())).parts;
    let mut records = cache.entries().records_for(url)?;
    let is_own =
        |record: &Record| record.method != "HEAD" && own.iter().all(|part| record.parts.contains(part));
    records.retain(is_own);
    let record = records.into_iter().max_by_key(|it| (!it.private, it.method == "GET", it.checked_at));
    let snapshots = cache.pages().list_for(url)?.into_iter().map(|page| page.record);
    let snapshot = snapshots
        .filter(|it| view.is_some() && is_own(it) && Pages::has_fragment(it, url.fragment()))
        .filter(|it| {
            record
                .as_ref()
                .is_none_or(|reply| it.checked_at >= reply.checked_at && it.private <= reply.private)
        })
        .max_by_key(|it| (!it.private, it.checked_at));
    let record = snapshot.or(record);
    let absent = || Error::Absent(format!("nothing is stored for {}", cache.stored_url(url)));
    diff_entry(cache, &record.ok_or_else(absent)?.key, view)
}

/// [`diff`], for the entry with this key.
pub fn diff_entry(cache: &Cache, key: &Key, view: Option<&View>) -> Result<Diff, Error> {
    require_history(cache, "diff")?;
    let after = cache.entries().get(key)?.ok_or_else(|| Error::Absent("that entry is not stored".into()))?;
    let (after, history) = (as_page(after), cache.entries().history(key)?);
    let history: Vec<_> = history.into_iter().map(as_page).collect();
    let mut versions = std::iter::once(&after).chain(&history);
    if view
        .is_some_and(|view| view.selects() && !versions.any(|it| view.finds_part(&it.record.head, &it.body)))
    {
        return Err(Error::Absent(format!("the selector matches nothing in {}", after.record.url)));
    }
    let text = compared_text(cache, &after, view);
    let mut diff = Diff { before: None, after: after.record, pieces: Vec::new() };
    for earlier in history {
        diff.pieces = words::compare(&compared_text(cache, &earlier, view), &text);
        diff.before = Some(earlier.record);
        if !diff.pieces.is_empty() {
            break;
        }
    }
    Ok(diff)
}

/// Of a snapshot, only its DOM.
fn as_page(mut entry: Entry) -> Entry {
    if let Some(manifest) = Manifest::of(&entry.record) {
        entry.body.truncate(manifest.html_size);
        entry.record.head.headers.set("Content-Type", "text/html; charset=utf-8");
    }
    entry
}

pub(super) fn require_history(cache: &Cache, job: &str) -> Result<(), Invalid> {
    let why = format!("{job} needs a folder, since no other store keeps earlier versions");
    match cache.location() {
        Location::Folder(_) => Ok(()),
        other => Err(Invalid::new("location", &other.to_string(), why)),
    }
}

fn compared_text(cache: &Cache, Entry { record, body }: &Entry, view: Option<&View>) -> String {
    let head = &record.head;
    if head.is_redirect() {
        let headers = cache.entries().listed_headers(record);
        let target = String::from_utf8_lossy(headers.get("location").unwrap_or_default());
        return format!("(a redirect to {target})");
    }
    let text = view.map_or_else(|| source(head, body).map(Into::into), |view| view.read(head, body));
    let text = text.unwrap_or_else(|| {
        format!("({} of data, digest {})", show_size(record.body_size), record.body_digest)
    });
    if head.status < 300 { text } else { format!("(status {})\n{text}", head.status) }
}
