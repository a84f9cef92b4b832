//! One spelling for every URL that names the same resource.

use std::borrow::Cow;
use std::fmt::Write;

use percent_encoding::percent_decode_str;
use url::{Position, Url};

use crate::KeyRules;
use crate::secrets::{self, MASK};

/// A normalised URL with its secrets taken out.
pub(crate) struct NormalUrl<'a> {
    pub(crate) text: String,
    pub(crate) secrets: Vec<Secret<'a>>,
}

pub(crate) struct Secret<'a> {
    pub(crate) name: Cow<'a, str>,
    /// As the caller spelled it.
    pub(crate) value: &'a str,
    /// The user asked to leave this parameter out of the key.
    pub(crate) ignored: bool,
}

/// `url` has already normalised the host, the port and dot segments. This drops the user and the
/// fragment, settles percent-encoding, and `sorts` parameters by name.
pub(crate) fn normalise<'a>(url: &'a Url, rules: &KeyRules, sorts: bool) -> NormalUrl<'a> {
    let mut text = String::with_capacity(url.as_str().len());
    text.push_str(&url[..Position::BeforeUsername]);
    text.push_str(&url[Position::BeforeHost..Position::AfterPort]);
    let mut secrets = Vec::new();
    let mut spell = |parameter: &'a str| {
        let (name, value) = parameter.split_once('=').unwrap_or((parameter, ""));
        let plain_name = percent_decode_str(name).decode_utf8_lossy();
        let ignored = rules.ignores_parameter(&plain_name);
        if rules.is_secret_parameter(&plain_name) || secrets::is_token(&plain_name, value) {
            secrets.push(Secret { name: plain_name, value, ignored });
            return (!ignored).then(|| format!("{}={MASK}", settle_escapes(name)));
        }
        (!ignored).then(|| settle_escapes(parameter))
    };

    // Java sites put `;jsessionid=…` in the path.
    let (path, path_parameter) = match url.path().rsplit_once(';') {
        Some((path, last)) if last.contains('=') && !last.contains('/') => (path, Some(last)),
        _ => (url.path(), None),
    };
    text.push_str(&settle_escapes(path));
    if let Some(parameter) = path_parameter.and_then(&mut spell) {
        text.push(';');
        text.push_str(&parameter);
    }

    let query = url.query().into_iter().flat_map(|query| query.split('&'));
    let mut parameters: Vec<String> = query.filter_map(&mut spell).collect();
    // Stable, because the order of repeated names has meaning; so has that of `a[]`, `a[0]`, `a[x]`.
    if sorts {
        parameters.sort_by(|one, other| sort_name(one).cmp(sort_name(other)));
    }
    for (index, parameter) in parameters.iter().enumerate() {
        text.push(if index == 0 { '?' } else { '&' });
        text.push_str(parameter);
    }
    secrets.sort_by(|one, other| one.name.cmp(&other.name));
    NormalUrl { text, secrets }
}

fn sort_name(parameter: &str) -> &str {
    let name = parameter.split('=').next().unwrap_or_default();
    name.split("%5B").next().unwrap_or_default()
}

/// Unescapes what never needs it and escapes what always does (RFC 3986 §6.2.2). Delimiters stay
/// as they are, since `%26` and `&` mean different things.
pub(crate) fn settle_escapes(text: &str) -> String {
    let is_unreserved = |byte: u8| byte.is_ascii_alphanumeric() || b"-._~".contains(&byte);
    let hex = |byte: &u8| char::from(*byte).to_digit(16);
    let mut settled = String::with_capacity(text.len());
    let mut rest = text.as_bytes();
    while let [first, tail @ ..] = rest {
        let (byte, was_escaped) = match (first, tail.first().and_then(hex), tail.get(1).and_then(hex)) {
            (b'%', Some(high), Some(low)) => ((high * 16 + low) as u8, true),
            _ => (*first, false),
        };
        if is_unreserved(byte) || (!was_escaped && b":/?@!$&'()*+,;=".contains(&byte)) {
            settled.push(char::from(byte));
        } else {
            let _ = write!(settled, "%{byte:02X}");
        }
        rest = &rest[if was_escaped { 3 } else { 1 }..];
    }
    settled
}
