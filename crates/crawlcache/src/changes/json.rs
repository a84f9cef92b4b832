//! JSON in one spelling, so that equal data is equal text.

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::fmt::Write;

use serde_json::value::RawValue;

use super::noise::{is_of_visit, is_passing, is_token, target};

const DEEPEST: usize = 64;
const LARGEST: usize = 32 << 20;
/// Indentation can make deep JSON sixty times as long.
const LARGEST_NORMAL: usize = 4 * LARGEST;

/// Where JSON comes from, which says how much of it is noise.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Origin {
    Reply,
    Page,
}

/// With sorted keys, a value on each line, and no noise. `None` unless it is JSON or JSON Lines,
/// and within the limits.
pub(super) fn normalise(text: &str, origin: Origin, ignored: &[String]) -> Option<String> {
    if text.len() > LARGEST || is_too_deep(text) {
        return None;
    }
    let mut writer = Writer { normal: String::new(), origin, ignored };
    for value in serde_json::Deserializer::from_str(text).into_iter::<&RawValue>() {
        writer.write(value.ok()?.get(), 0)?;
        writer.normal.push('\n');
    }
    Some(writer.normal)
}

/// Asked first, since each level is parsed once more than the one round it.
fn is_too_deep(text: &str) -> bool {
    let (mut depth, mut is_in_string, mut is_escaped) = (0_usize, false, false);
    text.bytes().any(|byte| {
        match byte {
            _ if is_escaped => is_escaped = false,
            b'\\' => is_escaped = true,
            b'"' => is_in_string = !is_in_string,
            b'[' | b'{' if !is_in_string => depth += 1,
            b']' | b'}' if !is_in_string => depth = depth.saturating_sub(1),
            _ => {}
        }
        depth > DEEPEST
    })
}

/// A text of a page's data, less its noise if it is a link.
pub(super) fn lasting(text: &str) -> Cow<'_, str> {
    let is_link =
        ["/", "http://", "https://"].iter().any(|start| text.starts_with(start)) && !text.contains(' ');
    if is_link { target(text) } else { text.into() }
}

struct Writer<'a> {
    normal: String,
    origin: Origin,
    ignored: &'a [String],
}

impl Writer<'_> {
    // Raw values, since a parsed number loses the end of a long id.
    fn write(&mut self, raw: &str, depth: usize) -> Option<()> {
        let (close, fields, items): (_, BTreeMap<String, &RawValue>, Vec<&RawValue>) =
            match raw.as_bytes().first()? {
                _ if self.normal.len() > LARGEST_NORMAL => return None,
                b'{' => ('}', serde_json::from_str(raw).ok()?, Vec::new()),
                b'[' => (']', BTreeMap::new(), serde_json::from_str(raw).ok()?),
                _ => return self.normal.write_str(self.scalar(raw).as_deref().unwrap_or(raw)).ok(),
            };
        self.normal.push_str(&raw[..1]);
        let opened_at = self.normal.len();
        let named = fields.iter().map(|(name, value)| (Some(name), value));
        for (name, value) in named.chain(items.iter().map(|item| (None, item))) {
            if self.is_left_out(name, value.get()) {
                continue;
            }
            write!(self.normal, "\n{:1$}", "", 2 * depth + 2).ok()?;
            if let Some(name) = name {
                write!(self.normal, "{}: ", serde_json::to_string(name).ok()?).ok()?;
            }
            self.write(value.get(), depth + 1)?;
        }
        if self.normal.len() > opened_at {
            write!(self.normal, "\n{:1$}", "", 2 * depth).ok()?;
        }
        self.normal.write_char(close).ok()
    }

    fn is_left_out(&self, name: Option<&String>, raw: &str) -> bool {
        let scalar = (!raw.starts_with(['{', '['])).then(|| raw.trim_matches('"'));
        name.is_some_and(|name| self.ignored.contains(name))
            || match (self.origin, name.map_or("", String::as_str), scalar) {
                (Origin::Reply, name, value) => value.is_some_and(|value| is_token(name, value)),
                (Origin::Page, name, Some(value)) => is_passing(name, &value.replace("\\/", "/")),
                (Origin::Page, name, None) => is_of_visit(name),
            }
    }

    fn scalar(&self, raw: &str) -> Option<String> {
        if raw.starts_with('"') {
            let text = serde_json::from_str::<String>(raw).ok()?;
            return serde_json::to_string(&if self.origin == Origin::Page {
                lasting(&text)
            } else {
                (&text).into()
            })
            .ok();
        }
        let is_exact = raw.trim_matches(['-', '0', '.']).len() <= f64::DIGITS as usize;
        raw.parse::<f64>()
            .ok()
            .filter(|number| is_exact && number.is_finite())
            .map(|number| number.to_string())
    }
}
