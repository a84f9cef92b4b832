//! The proxy that a request leaves through, as far as it can change the page.

use std::collections::BTreeSet;
use std::fmt;
use std::net::IpAddr;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use percent_encoding::percent_decode_str;

use crate::digest::SlowHash;
use crate::{Digest, Headers};

/// The proxy that a request leaves through. Sites answer each country differently, and providers take
/// the country from the host, the user name, the password or a header. So all of those count, less what
/// only asks to keep one exit address: a session id, and a gateway's port.
#[derive(Clone, PartialEq, Eq)]
pub struct UpstreamProxy {
    host: String,
    port: Option<u16>,
    /// `user:password` and header lines, as their words.
    settings: BTreeSet<String>,
}

impl UpstreamProxy {
    /// Reads `scheme://user:password@host:port`, of which only the host is needed. Clients accept more than
    /// URL parsers do, such as a `#` in the password, so no text is refused.
    pub fn new(url: &str) -> Self {
        let rest = url.trim().split_once("://").map_or(url.trim(), |(_, rest)| rest);
        let (credentials, address) = rest.rsplit_once('@').unwrap_or(("", rest));
        let address = address.split('/').next().unwrap_or_default();
        let (host, port) = match address.strip_prefix('[').and_then(|rest| rest.split_once(']')) {
            Some((host, port)) => (host, port.trim_prefix(':')),
            None => address.split_once(':').unwrap_or((address, "")),
        };
        let mut proxy =
            Self { host: host.to_ascii_lowercase(), port: port.parse().ok(), settings: BTreeSet::new() };
        proxy.add_setting(&percent_decode_str(credentials).decode_utf8_lossy());
        proxy
    }

    /// Adds the headers that are sent to the proxy itself.
    #[must_use]
    pub fn with_headers(mut self, headers: &Headers) -> Self {
        for (name, value) in headers.iter() {
            self.add_header(&String::from_utf8_lossy(name).to_ascii_lowercase(), value);
        }
        self
    }

    /// Its part of the key: the host, and a digest of the rest. Some clients put the proxy's credentials
    /// among the headers of the `request`.
    pub(crate) fn key_part(&self, request: &Headers, slow_hash: &SlowHash) -> String {
        let mut proxy = self.clone();
        request.all(AUTHORIZATION).for_each(|value| proxy.add_header(AUTHORIZATION, value));
        let Self { host, port, settings } = proxy;
        match port {
            _ if !settings.is_empty() => {
                format!("{host} #{}", slow_hash.digest(&host, &Digest::of_fields(settings).0))
            }
            // Each port of a machine nearby is another program, such as a tunnel to another country.
            Some(port) if is_nearby(&host) => format!("{host} port {port}"),
            _ => host,
        }
    }

    fn add_header(&mut self, name: &str, value: &[u8]) {
        let encoded = value.trim_ascii().split_at_checked("basic ".len());
        let credentials = encoded
            .filter(|(scheme, _)| name == AUTHORIZATION && scheme.eq_ignore_ascii_case(b"basic "))
            .and_then(|(_, encoded)| BASE64_STANDARD.decode(encoded.trim_ascii()).ok());
        match credentials {
            Some(credentials) => self.add_setting(&String::from_utf8_lossy(&credentials)),
            None => self.add_setting(&format!("{name}: {}", String::from_utf8_lossy(value))),
        }
    }

    fn add_setting(&mut self, text: &str) {
        if text.chars().any(char::is_alphanumeric) {
            // A session id never runs from the user name into the password.
            let (user, password) = text.split_once(':').unwrap_or((text, ""));
            self.settings.insert([user, password].map(words_less_session).join(":"));
        }
    }
}

impl fmt::Debug for UpstreamProxy {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "UpstreamProxy({})", self.host)
    }
}

const AUTHORIZATION: &str = "proxy-authorization";

fn is_nearby(host: &str) -> bool {
    match host.parse() {
        Ok(IpAddr::V4(address)) => address.is_loopback() || address.is_private() || address.is_unspecified(),
        Ok(IpAddr::V6(address)) => address.is_loopback() || address.is_unique_local(),
        Err(_) => {
            !host.contains('.') || [".localhost", ".local", ".internal"].iter().any(|it| host.ends_with(it))
        }
    }
}

/// The words of `text`, without any `session-ID`. A word that is wrongly kept costs a miss, and one that is
/// wrongly dropped gives another country's page, so an id is one word unless its shape says otherwise.
fn words_less_session(text: &str) -> String {
    let words: Vec<&str> =
        text.split(|each: char| !each.is_alphanumeric()).filter(|it| !it.is_empty()).collect();
    let (mut kept, mut rest) = (Vec::new(), &words[..]);
    while let [first, tail @ ..] = rest {
        rest = match session_length(rest, kept.is_empty()) {
            Some(length) => &rest[length..],
            None => {
                kept.push(*first);
                tail
            }
        };
    }
    kept.join(" ")
}

/// How many words at the start name a session and give its id.
fn session_length(words: &[&str], may_be_account: bool) -> Option<usize> {
    let is_among = |word: &str, names: &[&str]| names.iter().any(|name| word.eq_ignore_ascii_case(name));
    let is_number = |word: &str| word.bytes().all(|byte| byte.is_ascii_digit());
    let name = words[0].trim_end_matches(|each: char| each.is_ascii_digit());
    if !is_among(name, &["session", "sessionid", "sessid", "sess", "sid", "ssid"])
        || (may_be_account && !is_among(name, &["session", "sessionid"]))
    {
        return None;
    } else if name != words[0] {
        return Some(1);
    }
    let start = 1 + usize::from(words.get(1).is_some_and(|word| is_among(word, &["id", "number"])));
    let id = words.get(start..)?;
    let is_uuid = id.iter().map(|word| word.len()).take(5).eq([8, 4, 4, 4, 12]);
    match id {
        _ if is_uuid => Some(start + 5),
        // As `random.random()` prints it.
        ["0", fraction, ..] if is_number(fraction) => Some(start + 2),
        // It may be a country's code.
        [word, ..] if word.len() == 2 && word.chars().all(char::is_alphabetic) => None,
        [_, ..] => Some(start + 1),
        [] => None,
    }
}
