//! `Cache-Control` (§5.2).

use std::time::Duration;

use crate::Headers;

/// Larger numbers of seconds count as this one (§1.2.2).
const LONGEST: u64 = 1 << 31;

/// Names in lower case, with their arguments unquoted.
pub(super) struct Directives(Vec<(String, Option<String>)>);

impl Directives {
    pub(super) fn of(headers: &Headers) -> Self {
        let mut directives = Vec::new();
        for line in headers.all("cache-control") {
            let (mut is_quoted, mut is_escaped) = (false, false);
            let ends_item = |byte: &u8| {
                is_quoted ^= *byte == b'"' && !is_escaped;
                is_escaped = is_quoted && *byte == b'\\' && !is_escaped;
                *byte == b',' && !is_quoted
            };
            for item in line.split(ends_item).map(|item| String::from_utf8_lossy(item.trim_ascii())) {
                let (name, argument) =
                    item.split_once('=').map_or((&*item, None), |(name, argument)| (name, Some(argument)));
                directives.push((
                    name.to_ascii_lowercase(),
                    argument.map(|argument| argument.trim_matches('"').to_owned()),
                ));
            }
        }
        Self(directives)
    }

    pub(super) fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// One that names fields, such as `private="x"`, counts for the whole reply, which is the safe reading.
    pub(super) fn has(&self, name: &str) -> bool {
        self.0.iter().any(|(each, _)| each == name)
    }

    pub(super) fn has_any(&self, names: &[&str]) -> bool {
        names.iter().any(|name| self.has(name))
    }

    pub(super) fn is_bare(&self, name: &str) -> bool {
        self.0.iter().any(|(each, argument)| each == name && argument.is_none())
    }

    /// The first argument of this name, if it is a number.
    pub(super) fn seconds(&self, name: &str) -> Option<Duration> {
        seconds(self.0.iter().find(|(each, _)| each == name)?.1.as_ref()?.as_bytes())
    }
}

pub(super) fn seconds(text: &[u8]) -> Option<Duration> {
    let is_number = !text.is_empty() && text.iter().all(u8::is_ascii_digit);
    let number = || text.iter().fold(0, |number, digit| (number * 10 + u64::from(digit - b'0')).min(LONGEST));
    is_number.then(|| Duration::from_secs(number()))
}
