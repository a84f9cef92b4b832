//! Header lines as they were sent.

use std::time::SystemTime;

use bytes::Bytes;
use serde::{Deserialize, Serialize};

/// Header lines in order, with their case, duplicates and odd bytes. Names compare without case.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Headers(Vec<(Bytes, Bytes)>);

impl Headers {
    /// A list of pairs of name and value.
    pub fn to_json(&self) -> serde_json::Value {
        let text = String::from_utf8_lossy;
        self.iter().map(|(name, value)| serde_json::json!([text(name), text(value)])).collect()
    }

    /// Every line, as name and value.
    pub fn iter(&self) -> impl ExactSizeIterator<Item = (&[u8], &[u8])> {
        self.0.iter().map(|(name, value)| (&name[..], &value[..]))
    }

    /// Whether there are no lines.
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// The value of each line with this name.
    pub fn all(&self, name: impl AsRef<[u8]>) -> impl Iterator<Item = &[u8]> {
        self.iter().filter(move |(each, _)| each.eq_ignore_ascii_case(name.as_ref())).map(|(_, value)| value)
    }

    /// The value of the first line with this name.
    pub fn get(&self, name: impl AsRef<[u8]>) -> Option<&[u8]> {
        self.all(name).next()
    }

    /// The first value, trimmed, if it is UTF-8.
    pub fn text(&self, name: &str) -> Option<&str> {
        str::from_utf8(self.get(name)?.trim_ascii()).ok()
    }

    /// The items of a comma-separated header, over all of its lines.
    pub fn list(&self, name: &str) -> impl Iterator<Item = &[u8]> {
        let items = self.all(name).flat_map(|value| value.split(|&byte| byte == b','));
        items.map(<[u8]>::trim_ascii).filter(|item| !item.is_empty())
    }

    /// Adds a line at the end.
    pub fn push(&mut self, name: impl AsRef<[u8]>, value: impl AsRef<[u8]>) {
        self.0.push((Bytes::copy_from_slice(name.as_ref()), Bytes::copy_from_slice(value.as_ref())));
    }

    /// Makes this the only line of its name, in the place of the first.
    pub fn set(&mut self, name: impl AsRef<[u8]>, value: impl AsRef<[u8]>) {
        let mut found = false;
        self.0.retain_mut(|(each, old)| {
            if !each.eq_ignore_ascii_case(name.as_ref()) {
                return true;
            }
            *old = Bytes::copy_from_slice(value.as_ref());
            !std::mem::replace(&mut found, true)
        });
        if !found {
            self.push(name, value);
        }
    }

    /// Removes every line with this name.
    pub fn remove(&mut self, name: impl AsRef<[u8]>) {
        self.retain(|each, _| !each.eq_ignore_ascii_case(name.as_ref()));
    }

    /// Keeps the lines that `keep` accepts.
    pub fn retain(&mut self, mut keep: impl FnMut(&[u8], &[u8]) -> bool) {
        self.0.retain(|(name, value)| keep(name, value));
    }

    /// Replaces the lines of each name that `newer` has, keeping their place.
    pub fn overlay(&mut self, newer: &Headers) {
        for (name, value) in newer.iter() {
            self.set(name, value);
        }
        for (index, line) in newer.0.iter().enumerate() {
            if newer.0[index + 1..].iter().any(|later| later.0.eq_ignore_ascii_case(&line.0)) {
                let last = self.0.iter().rposition(|each| each.0.eq_ignore_ascii_case(&line.0));
                self.0.insert(last.unwrap_or_default(), line.clone());
            }
        }
    }

    /// These lines with `amendments` in place of those of their names. An empty one only removes.
    #[must_use]
    pub fn amended(&self, amendments: &Headers) -> Self {
        let mut amended = self.clone();
        for (name, value) in amendments.iter() {
            if value.is_empty() { amended.remove(name) } else { amended.set(name, value) }
        }
        amended
    }

    pub(crate) fn values_mut(&mut self) -> impl Iterator<Item = &mut Bytes> {
        self.0.iter_mut().map(|(_, value)| value)
    }
}

impl<N: AsRef<[u8]>, V: AsRef<[u8]>> FromIterator<(N, V)> for Headers {
    fn from_iter<I: IntoIterator<Item = (N, V)>>(lines: I) -> Self {
        let mut headers = Self::default();
        lines.into_iter().for_each(|(name, value)| headers.push(name, value));
        headers
    }
}

/// Whether `name` is one of `names`, whatever its case.
pub(crate) fn is_among(name: &[u8], names: &[impl AsRef<[u8]>]) -> bool {
    names.iter().any(|each| name.eq_ignore_ascii_case(each.as_ref()))
}

/// A date header. Its letters count in any case (RFC 9111 §4.2).
pub(crate) fn date(headers: &Headers, name: &str) -> Option<SystemTime> {
    let mut follows_letter = false;
    let in_title_case =
        |letter: char| match std::mem::replace(&mut follows_letter, letter.is_ascii_alphabetic()) {
            true => letter.to_ascii_lowercase(),
            false => letter.to_ascii_uppercase(),
        };
    let text: String = headers.text(name)?.chars().map(in_title_case).collect();
    httpdate::parse_http_date(&text.replace("Gmt", "GMT")).ok()
}
