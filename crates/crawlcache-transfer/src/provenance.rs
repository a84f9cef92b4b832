//! What our exports say about an entry besides its reply, so that it comes back under the same key.

use std::collections::BTreeMap;
use std::time::{Duration, SystemTime};

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use bytes::Bytes;
use crawlcache_core::{Address, Digest, Entry, Head, KeyPart, LINKS_NOTE, Layer, Notes, Record};
use serde::{Deserialize, Serialize};

use crate::report::{Fault, Skip, damaged};
use crate::times::{time_of_date, timestamp};

#[derive(Debug, Clone, Serialize, Deserialize)]
pub(crate) struct Provenance {
    key: String,
    pub(crate) key_parts: Vec<(String, String)>,
    private: bool,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    variance: Option<String>,
    /// It is a redirect that lost a cookie or a secret, so replaying it would lead astray.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    redacted: bool,
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    notes: BTreeMap<String, String>,
    stored_at: String,
    wire_size: u64,
    microseconds: u64,
    /// Ties the key to the request and reply that stand beside it.
    check: String,
}

impl Provenance {
    /// `head` is the record's, as it is exported.
    pub(crate) fn of(record: &Record, head: &Head) -> Self {
        let own = &record.head.headers;
        let is_redacted =
            own.get("set-cookie").is_some() || own.get("location") != head.headers.get("location");
        // The crawler finds the links again in the body, and they are many.
        let notes = record.notes.iter().filter(|(name, _)| *name != LINKS_NOTE);
        let mut provenance = Self {
            key: record.key.to_string(),
            key_parts: record.parts.iter().map(|part| (part.name.clone(), part.value.clone())).collect(),
            private: record.private,
            variance: record.variance.map(|digest| digest.to_string()),
            redacted: is_redacted && (head.is_redirect() || own.get("refresh").is_some()),
            notes: notes.map(|(name, value)| (name.to_owned(), BASE64_STANDARD.encode(value))).collect(),
            stored_at: timestamp(record.stored_at).to_string(),
            wire_size: record.wire_size,
            microseconds: record.elapsed.as_micros() as u64,
            check: String::new(),
        };
        provenance.check = provenance.check_of(&record.method, &record.url, head, record.body_digest);
        provenance
    }

    fn check_of(&self, method: &str, url: &str, head: &Head, body: Digest) -> String {
        let pairs = self.key_parts.iter().map(|(name, value)| (name, value)).chain(&self.notes);
        let pairs = Digest::of_fields(pairs.flat_map(|(name, value)| [name, value]));
        let headers = Digest::of_fields(head.headers.iter().flat_map(|(name, value)| [name, value]));
        let facts = format!("{} {} {}", head.status, self.private, self.redacted);
        let texts = [&self.key, method, url, &facts, self.variance.as_deref().unwrap_or_default()];
        Digest::of_fields([Digest::of_fields(texts), pairs, headers, body]).to_string()
    }

    /// The entry that was exported.
    pub(crate) fn entry(
        self,
        Address { method, url, .. }: Address,
        head: Head,
        body: Bytes,
        checked_at: SystemTime,
    ) -> Result<Entry, Fault> {
        let body_digest = Digest::of(&body);
        if self.check != self.check_of(&method, &url, &head, body_digest) {
            return Err(damaged("it has changed since it was exported"));
        } else if self.redacted {
            return Err(Skip::Redacted.because("it is a redirect that lost a cookie or a secret"));
        }
        let digest = |text: &str| {
            let number = u128::from_str_radix(text, 16).map_err(|_| damaged("its key is invalid"));
            number.map(|number| Digest(number.to_be_bytes()))
        };
        let mut notes = Notes::default();
        for (name, value) in self.notes.iter().filter(|(name, _)| *name != LINKS_NOTE) {
            notes.set(name, BASE64_STANDARD.decode(value).map_err(damaged)?);
        }
        let record = Record {
            key: digest(&self.key)?,
            layer: Layer::Http,
            method,
            url,
            head,
            private: self.private,
            variance: self.variance.as_deref().map(digest).transpose()?,
            body_digest,
            body_size: body.len() as u64,
            wire_size: self.wire_size,
            elapsed: Duration::from_micros(self.microseconds),
            stored_at: time_of_date(&self.stored_at)?.min(checked_at),
            checked_at,
            parts: self.key_parts.into_iter().map(|(name, value)| KeyPart { name, value }).collect(),
            notes,
        };
        Ok(Entry { record, body })
    }
}

/// Moves an entry to the key that its request has under `identity`, unless it has one already.
pub(crate) fn assign(record: &mut Record, identity: &str) -> Result<(), Fault> {
    let Record { key, method, url, parts, private, .. } = record;
    if parts.iter().any(|part| part.name == "identity") {
        return Ok(());
    }
    // Parts are sorted, but a fingerprint comes last, and stands for the method and URL.
    let has_fingerprint = parts.last().is_some_and(|part| part.name == "fingerprint");
    let (method, url) = if has_fingerprint { ("", "") } else { (&**method, &**url) };
    let key_of = |parts: &[KeyPart]| Address::new(method, url.into(), parts.to_vec()).key;
    if key_of(parts) != *key {
        return Err(Skip::UnknownRequest.because("its key cannot be given an identity"));
    }
    let sorted = &parts[..parts.len() - usize::from(has_fingerprint)];
    let place = sorted.partition_point(|part| *part.name < *"identity");
    parts.insert(place, KeyPart { name: "identity".into(), value: identity.into() });
    (*key, *private) = (key_of(parts), true);
    Ok(())
}
