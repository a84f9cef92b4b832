//! Bytes in the formats that are JSON.

use std::borrow::Cow;

use base64::display::Base64Display;
use base64::engine::{DecodePaddingMode, GeneralPurpose, GeneralPurposeConfig};
use base64::{Engine, alphabet};
use crawlcache_core::{Head, Headers, Media};
use memchr::memchr2;
use serde::de::DeserializeOwned;
use serde::{Serialize, Serializer};

use crate::exported::Exported;
use crate::report::{Fault, damaged};
use crate::wire::LONGEST_HEAD;

const MOST_VALUES: usize = 200_000;
const BASE64: GeneralPurpose = GeneralPurpose::new(
    &alphabet::STANDARD,
    GeneralPurposeConfig::new().with_decode_padding_mode(DecodePaddingMode::Indifferent),
);

/// The most JSON that one record may take, given the most bytes that it may hold.
pub(crate) fn text_limit(limit: u64) -> u64 {
    limit.saturating_mul(2)
}

/// Whether the text has so many values that they would take many times its size in memory.
fn is_crowded(mut text: &[u8]) -> bool {
    let (mut values, mut is_in_string) = (0, false);
    while values <= MOST_VALUES
        && let Some(at) = if is_in_string { memchr2(b'"', b'\\', text) } else { memchr2(b'"', b',', text) }
    {
        is_in_string ^= text[at] == b'"';
        values += usize::from(text[at] == b',');
        text = text.get(at + 1 + usize::from(text[at] == b'\\')..).unwrap_or_default();
    }
    values > MOST_VALUES
}

/// Header lines, some of which are joined by newlines.
pub(crate) fn split_headers<'a>(
    joined: impl Iterator<Item = (&'a String, &'a String)>,
) -> Result<Headers, Fault> {
    let lines = joined.flat_map(|(name, value)| value.split('\n').map(move |line| (name, line)));
    let (mut headers, mut size) = (Headers::default(), 0);
    for (name, line) in lines {
        size += name.len() + line.len() + 4;
        if size > LONGEST_HEAD {
            return Err(damaged("its headers are too long"));
        }
        headers.push(name, header_bytes(line));
    }
    Ok(headers)
}

pub(crate) fn parse<T: DeserializeOwned>(text: &[u8]) -> Result<T, Fault> {
    if is_crowded(text) {
        return Err(damaged(format!("it has more than {MOST_VALUES} values")));
    }
    serde_json::from_slice(text).map_err(|error| {
        // Its message may quote a value, which may be a secret.
        let message = error.to_string();
        match message.split_once('"') {
            Some((start, _)) => damaged(format!("{start}at column {}", error.column())),
            None => damaged(message.replace(" at line 1 ", " at ")),
        }
    })
}

pub(crate) fn from_base64(text: &str) -> Result<Vec<u8>, Fault> {
    BASE64.decode(text).map_err(|_| damaged("its base64 is invalid"))
}

/// A header's name or value, with a character for each byte.
pub(crate) fn latin1(bytes: &[u8]) -> Cow<'_, str> {
    encoding_rs::mem::decode_latin1(bytes)
}

/// The inverse of [`latin1`]; text with other characters is UTF-8.
pub(crate) fn header_bytes(text: &str) -> Cow<'_, [u8]> {
    match encoding_rs::mem::is_str_latin1(text) {
        true => encoding_rs::mem::encode_latin1_lossy(text),
        false => text.as_bytes().into(),
    }
}

/// A body, serialised as a string.
#[derive(Clone, Copy)]
pub(crate) enum Content<'a> {
    Text(&'a str),
    Base64(&'a [u8]),
}

impl<'a> Content<'a> {
    /// Text, if readers take the body for UTF-8 and its escapes keep it within [`text_limit`].
    pub(crate) fn of(reply: &'a Exported) -> Self {
        let media_type = reply.head.media_type();
        let is_faithful = |text: &&str| {
            (media_type.media() != Media::Binary || text.is_empty())
                && !text.bytes().any(|byte| byte < b' ' && !byte.is_ascii_whitespace())
                && crawlcache_html::decode_text(text.as_bytes(), media_type.parameter("charset")) == *text
        };
        str::from_utf8(&reply.body).ok().filter(is_faithful).map_or(Self::Base64(&reply.body), Self::Text)
    }

    pub(crate) fn is_text(&self) -> bool {
        matches!(self, Self::Text(_))
    }
}

impl Serialize for Content<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        match self {
            Self::Text(text) => serializer.serialize_str(text),
            Self::Base64(bytes) => serializer.collect_str(&Base64Display::new(bytes, &BASE64)),
        }
    }
}

/// The bytes that a site sent for this text, which a browser or a script has decoded.
pub(crate) fn bytes_of_text(text: &str, head: &Head) -> Option<Vec<u8>> {
    crawlcache_html::encode_text(text, head.media_type().parameter("charset"))
}
