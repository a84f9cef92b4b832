//! JSON in one spelling, so that equal data is equal text.

use std::collections::BTreeMap;
use std::fmt::Write;

use serde_json::value::RawValue;

use super::reading::is_noise;

const DEEPEST: usize = 64;

/// With sorted keys, a value on each line, and no noise. `None` unless it is JSON or JSON Lines.
pub(super) fn normalise(text: &str, ignored: &[String]) -> Option<String> {
    let mut normal = String::new();
    for value in serde_json::Deserializer::from_str(text).into_iter::<&RawValue>() {
        write(&mut normal, value.ok()?.get(), ignored, 0)?;
        normal.push('\n');
    }
    Some(normal)
}

// Raw values, since a parsed number loses the end of a long id.
fn write(normal: &mut String, raw: &str, ignored: &[String], depth: usize) -> Option<()> {
    let (brackets, members): (_, Vec<(Option<String>, &RawValue)>) = match raw.as_bytes().first()? {
        _ if depth > DEEPEST => return None,
        b'{' => {
            let fields: BTreeMap<String, &RawValue> = serde_json::from_str(raw).ok()?;
            let counts = |(name, value): &(String, &RawValue)| {
                let is_scalar = !value.get().starts_with(['{', '[']);
                !(ignored.contains(name) || is_scalar && is_noise(name, value.get().trim_matches('"')))
            };
            (['{', '}'], fields.into_iter().filter(counts).map(|(name, value)| (Some(name), value)).collect())
        }
        b'[' => {
            let items: Vec<&RawValue> = serde_json::from_str(raw).ok()?;
            (['[', ']'], items.into_iter().map(|item| (None, item)).collect())
        }
        _ => return normal.write_str(scalar(raw).as_deref().unwrap_or(raw)).ok(),
    };
    normal.push(brackets[0]);
    for (name, value) in &members {
        write!(normal, "\n{:1$}", "", 2 * depth + 2).ok()?;
        if let Some(name) = name {
            write!(normal, "{}: ", serde_json::to_string(name).ok()?).ok()?;
        }
        write(normal, value.get(), ignored, depth + 1)?;
    }
    if !members.is_empty() {
        write!(normal, "\n{:1$}", "", 2 * depth).ok()?;
    }
    normal.write_char(brackets[1]).ok()
}

fn scalar(raw: &str) -> Option<String> {
    if raw.starts_with('"') {
        return serde_json::to_string(&serde_json::from_str::<String>(raw).ok()?).ok();
    }
    let is_exact = raw.trim_matches(['-', '0', '.']).len() <= f64::DIGITS as usize;
    raw.parse::<f64>().ok().filter(|number| is_exact && number.is_finite()).map(|number| number.to_string())
}
