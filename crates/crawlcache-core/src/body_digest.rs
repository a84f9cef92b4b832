//! What a request body says, whichever way the client happened to spell it.

use std::collections::BTreeMap;

use memchr::memmem;
use serde_json::value::RawValue;

use crate::digest::SlowHash;
use crate::secrets::is_password_name;
use crate::{Digest, Media, MediaType};

/// Deeper JSON counts byte for byte.
const DEEPEST_JSON: usize = 32;

/// A request body, split as far as its type allows.
pub(crate) struct ParsedBody {
    /// The same for every spelling of this body.
    canonical: Digest,
    /// Names and values. A body of an unknown type is one field without a name.
    pub(crate) fields: Vec<(String, Vec<u8>)>,
}

impl ParsedBody {
    pub(crate) fn new(media_type: MediaType<'_>, body: &[u8]) -> Self {
        let mut fields = Vec::new();
        let json = || serde_json::from_slice::<&RawValue>(body).ok();
        let canonical = if let Some(boundary) =
            media_type.parameter("boundary").filter(|text| !text.is_empty())
        {
            multipart(boundary, body, &mut fields)
        } else if let Some(value) = (media_type.media() == Media::Json).then(json).flatten() {
            walk_json("", value, 0, &mut fields)
        } else {
            if let Some(value) = json() {
                walk_json("", value, 0, &mut fields);
            } else if body.contains(&b'=') && !body.starts_with(b"<") {
                let pairs = url::form_urlencoded::parse(body);
                fields
                    .extend(pairs.map(|(name, value)| (name.into_owned(), value.into_owned().into_bytes())));
            } else if !body.is_empty() {
                fields.push((String::new(), body.to_vec()));
            }
            Digest::of_fields([b"bytes", body])
        };
        Self { canonical, fields }
    }

    /// The passwords in the body, run together. A body that cannot be split and mentions a
    /// password counts whole.
    pub(crate) fn passwords(&self) -> Option<Digest> {
        let mentions =
            |text: &[u8], word: &str| memmem::find(&text.to_ascii_lowercase(), word.as_bytes()).is_some();
        let mut passwords = (self.fields.iter())
            .filter(|(name, value)| match name.as_str() {
                "" => mentions(value, "password"),
                // GraphQL may have its arguments in line.
                "query" => mentions(value, "password:"),
                _ => is_password_name(name),
            })
            .map(|(_, value)| value)
            .filter(|value| !value.is_empty())
            .peekable();
        passwords.peek().is_some().then(|| Digest::of_fields(passwords))
    }

    pub(crate) fn digest(&self, host: &str, slow_hash: &SlowHash) -> Digest {
        match self.passwords() {
            Some(passwords) => Digest::of_fields([self.canonical, slow_hash.digest(host, &passwords.0)]),
            None => self.canonical,
        }
    }
}

/// Members count in any order. Numbers count as written, so that long ones are never rounded together.
fn walk_json(name: &str, value: &RawValue, depth: usize, fields: &mut Vec<(String, Vec<u8>)>) -> Digest {
    let text = value.get();
    if depth < DEEPEST_JSON && text.starts_with('{') {
        if let Ok(members) = serde_json::from_str::<BTreeMap<String, &RawValue>>(text) {
            let members = members.iter().flat_map(|(name, value)| {
                [Digest::of(name.as_bytes()), walk_json(name, value, depth + 1, fields)]
            });
            return Digest::of_fields([b"object", Digest::of_fields(members).as_ref()]);
        }
    } else if depth < DEEPEST_JSON && text.starts_with('[') {
        if let Ok(items) = serde_json::from_str::<Vec<&RawValue>>(text) {
            let items = items.iter().map(|item| walk_json(name, item, depth + 1, fields));
            return Digest::of_fields([b"array", Digest::of_fields(items).as_ref()]);
        }
    } else if let Ok(string) = serde_json::from_str::<String>(text) {
        let digest = Digest::of_fields(["string", &string]);
        fields.push((name.to_owned(), string.into_bytes()));
        return digest;
    }
    fields.push((name.to_owned(), text.into()));
    Digest::of_fields(["literal", text])
}

/// Everything counts but the boundary, which clients pick at random.
fn multipart(boundary: &str, body: &[u8], fields: &mut Vec<(String, Vec<u8>)>) -> Digest {
    let delimiter = format!("--{boundary}");
    let mut parts: Vec<&[u8]> = vec![b"multipart"];
    let mut start = 0;
    for end in memmem::find_iter(body, &delimiter).filter(|&at| at == 0 || body[at - 1] == b'\n') {
        parts.push(&body[start..end]);
        start = end + delimiter.len();
    }
    parts.push(&body[start..]);
    for part in &parts {
        let Some(blank_line) = memmem::find(part, b"\r\n\r\n") else { continue };
        let head = String::from_utf8_lossy(&part[..blank_line]);
        if let Some(name) = head.lines().find_map(|line| MediaType(line).parameter("name")) {
            fields.push((name.to_owned(), part[blank_line + 4..].trim_ascii_end().to_vec()));
        }
    }
    Digest::of_fields(parts)
}
