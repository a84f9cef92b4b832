//! JSON in one spelling, so that equal data is equal text.

use std::borrow::Cow;
use std::collections::BTreeMap;

use serde_json::value::RawValue;

use super::noise::{Name, Names};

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
pub(super) fn normalise(text: &str, origin: Origin, names: &mut Names<'_>) -> Option<String> {
    if text.len() > LARGEST || is_too_deep(text) {
        return None;
    }
    let unnamed = names.get("");
    let mut writer = Writer { normal: String::new(), origin, names };
    for value in serde_json::Deserializer::from_str(text).into_iter::<&RawValue>() {
        writer.write(value.ok()?.get(), unnamed, 0)?;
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

struct Writer<'a, 'v> {
    normal: String,
    origin: Origin,
    names: &'a mut Names<'v>,
}

impl Writer<'_, '_> {
    // Raw values, since a parsed number loses the end of a long id.
    fn write(&mut self, raw: &str, own: Name, depth: usize) -> Option<()> {
        let (close, fields, items): (_, BTreeMap<String, &RawValue>, Vec<&RawValue>) =
            match raw.as_bytes().first()? {
                _ if self.normal.len() > LARGEST_NORMAL => return None,
                b'{' => ('}', serde_json::from_str(raw).ok()?, Vec::new()),
                b'[' => (']', BTreeMap::new(), serde_json::from_str(raw).ok()?),
                _ => {
                    let scalar = self.scalar(raw);
                    self.normal.push_str(scalar.as_deref().unwrap_or(raw));
                    return Some(());
                }
            };
        self.normal.push_str(&raw[..1]);
        let fields = fields.into_iter().map(|(name, value)| (Some(name), value));
        let start = self.normal.len();
        for (name, value) in fields.chain(items.into_iter().map(|item| (None, item))) {
            let judged = self.names.get(name.as_deref().unwrap_or_default());
            // An item or an `id` says nothing of itself: it is what its list or object is.
            let inherits = self.origin == Origin::Page && name.as_ref().is_none_or(|name| name == "id");
            let judged = if inherits && !judged.is_ignored { own } else { judged };
            if judged.is_ignored || self.is_noise(judged, value.get()) {
                continue;
            }
            self.start_line(depth + 1);
            if let Some(name) = name {
                self.normal.extend([&serde_json::to_string(&name).ok()?, ": "]);
            }
            self.write(value.get(), judged, depth + 1)?;
        }
        if self.normal.len() > start {
            self.start_line(depth);
        }
        self.normal.push(close);
        Some(())
    }

    fn start_line(&mut self, depth: usize) {
        self.normal.push('\n');
        self.normal.extend(std::iter::repeat_n("  ", depth));
    }

    fn is_noise(&self, name: Name, raw: &str) -> bool {
        match (self.origin, (!raw.starts_with(['{', '['])).then(|| raw.trim_matches('"'))) {
            (Origin::Reply, value) => value.is_some_and(|value| name.has_token(value)),
            (Origin::Page, Some(value)) if value.contains('\\') => name.has_noise(&value.replace("\\/", "/")),
            (Origin::Page, Some(value)) => name.has_noise(value),
            (Origin::Page, None) => name.is_of_reply,
        }
    }

    /// `None` if it is to stay as it is.
    fn scalar(&mut self, raw: &str) -> Option<String> {
        if let Some(inside) = raw.strip_circumfix('"', '"') {
            let text: Cow<'_, str> = if inside.contains('\\') {
                serde_json::from_str::<String>(raw).ok()?.into()
            } else {
                inside.into()
            };
            let lasting =
                if self.origin == Origin::Page { self.names.lasting(&text) } else { (&*text).into() };
            return (lasting != inside || inside.contains('\\'))
                .then(|| serde_json::to_string(&lasting).ok())?;
        }
        let is_exact = raw.trim_matches(['-', '0', '.']).len() <= f64::DIGITS as usize;
        let is_plain = raw.len() <= f64::DIGITS as usize && raw.bytes().all(|byte| byte.is_ascii_digit());
        let number = (is_exact && !is_plain).then(|| raw.parse::<f64>().ok())?;
        number.filter(|number| number.is_finite()).map(|number| number.to_string())
    }
}
