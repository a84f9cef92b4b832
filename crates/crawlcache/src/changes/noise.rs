//! What differs between two replies though nothing has changed: tokens, build ids and clocks.

use std::borrow::Cow;
use std::collections::HashMap;

use crawlcache_core::Digest;

const MOST_NAMES: usize = 10_000;
/// Names, or their last words, for what describes the reply or the visit and not the subject.
const OF_THE_VISIT: &str = "analytics baggage build buildid buildnumber buildversion cachebuster checksum commit \
    deploymentid elapsed etag experiment experiments expiresin generated hash latency ms now rand random \
    rendertime responsetime revision seed servertime signature telemetry timestamp timing timings took trace tracedata \
    traceparent ttl uptime";
/// Parameters that sign a link, or count its clicks.
const OF_THE_CLICK: &str = "_ _ga _gl cb dpl exp expires fbclid gclid nocache policy qid rnd sid sig ts";
/// Parameters that only make a browser fetch a file again. To a program they may say which file.
const VERSIONS: &str = "h m r rev t v ver version";
/// Words for a moment that someone chose, as against the one at which the page was made.
const APPOINTMENTS: &str = "arrival closes deadline delivery departure due end ends from opens published release \
    start starts through until";
/// Words for a code that names the subject, however random it looks.
const CODES: &str = "asin doc ean file gtin gtin13 isbn item mpn phone price product sku telephone vin";

/// What the name of a JSON field or a query parameter says about its value.
#[derive(Clone, Copy)]
pub(super) struct Name {
    /// See [`token_length`].
    token: (usize, bool),
    /// The field, with all that is in it, is about the reply or the visit.
    pub(super) is_of_visit: bool,
    is_of_click: bool,
    is_version: bool,
    is_appointment: bool,
    is_code: bool,
    is_id: bool,
}

impl Name {
    fn of(name: &str) -> Self {
        let (words, lower) = (words(name), name.to_ascii_lowercase());
        let is_named = |list| words.iter().any(|word| has(list, word));
        Self {
            token: token_length(name),
            is_of_visit: (1..=words.len().min(2))
                .any(|count| has(OF_THE_VISIT, &words[words.len() - count..].concat())),
            is_of_click: has(OF_THE_CLICK, &lower)
                || ["utm_", "x-amz-", "x-goog-"].iter().any(|it| lower.starts_with(it)),
            is_version: has(VERSIONS, &lower),
            is_appointment: is_named(APPOINTMENTS),
            is_code: is_named(CODES),
            is_id: words.last().is_some_and(|word| word == "id"),
        }
    }

    /// Whether the value is of the kind that differs in every reply.
    pub(super) fn has_token(self, value: &str) -> bool {
        is_token(self.token, value)
    }

    /// Whether a value in a page's own data is a token, a build's id or the time of day. A reply that is
    /// data alone is held to [`Self::has_token`], since there a hash or a time may be all that is watched.
    pub(super) fn has_noise(self, value: &str) -> bool {
        self.has_token(value)
            || self.is_of_visit
            || (!self.is_code && (is_random(value) || is_epoch(value)))
            || time_of_day(value).is_some_and(|is_to_the_second| !(is_to_the_second && self.is_appointment))
    }
}

/// How long a value of this name must be to be a token, and whether it may be a coin's address instead.
fn token_length(name: &str) -> (usize, bool) {
    const IDS: [&str; 5] = ["requestid", "traceid", "correlationid", "sessionid", "sessid"];
    let word = name.replace(['-', '_', '.'], "").to_ascii_lowercase();
    let is_nonce = word.ends_with("nonce") && !word.ends_with("annonce");
    // A token may also be a word, and session 12 a talk at a conference.
    match () {
        () if is_nonce || word.contains("csrf") || word.contains("xsrf") => (0, false),
        () if IDS.iter().any(|id| word.ends_with(id)) => (8, false),
        () if word.ends_with("token") => (16, true),
        () => (usize::MAX, false),
    }
}

fn is_token((length, may_be_coin): (usize, bool), value: &str) -> bool {
    value.len() >= length && !(may_be_coin && value.starts_with("0x"))
}

/// A name for a URL that is the same whatever tokens it holds.
pub fn without_noise(url: &str) -> String {
    let (path, pairs) = split(url);
    std::iter::once(path).chain(pairs.filter(|pair| !holds_token(pair))).collect::<Vec<_>>().join("&")
}

fn holds_token(pair: &str) -> bool {
    pair.split_once('=').is_some_and(|(name, value)| is_token(token_length(name), value))
}

/// A URL's path and parameters.
fn split(url: &str) -> (&str, impl Iterator<Item = &str>) {
    let (path, query) = url.split_once('?').unwrap_or((url, ""));
    // Java servers add `;jsessionid=…` to every link for a client that keeps no cookies.
    let session = path.rsplit_once(';').filter(|(_, pair)| !pair.contains('/') && holds_token(pair));
    (session.map_or(path, |(rest, _)| rest), query.split('&').filter(|pair| !pair.is_empty()))
}

/// The names of one reply. Each is judged once, since most come again and again.
#[derive(Default)]
pub(super) struct Names(HashMap<String, Name>);

impl Names {
    pub(super) fn get(&mut self, name: &str) -> Name {
        if self.0.len() > MOST_NAMES {
            self.0.clear();
        }
        self.0.get(name).copied().unwrap_or_else(|| *self.0.entry(name.to_owned()).or_insert(Name::of(name)))
    }

    /// A text of a page's data, less its noise if it is a link.
    pub(super) fn lasting<'a>(&mut self, text: &'a str) -> Cow<'a, str> {
        let is_link =
            ["/", "http://", "https://"].iter().any(|start| text.starts_with(start)) && !text.contains(' ');
        if is_link { self.target(text) } else { text.into() }
    }

    /// Where a link leads, less all that may differ while it leads to the same thing.
    pub(super) fn target<'a>(&mut self, link: &'a str) -> Cow<'a, str> {
        let link = link.trim();
        if link.starts_with("data:") {
            return format!("data:{}", Digest::of(link.as_bytes())).into();
        } else if let Some(scheme) = ["blob:", "javascript:"].into_iter().find(|it| link.starts_with(it)) {
            return scheme.into();
        }
        // A fragment leads elsewhere only in an application that routes by it.
        let link =
            link.split_once('#').filter(|(_, it)| !it.starts_with(['/', '!'])).map_or(link, |(page, _)| page);
        let is_static = link.contains("/static/");
        if !is_static && !link.bytes().any(|byte| matches!(byte, b'?' | b';')) {
            return link.into();
        }
        let (path, pairs) = split(link);
        let extension = path.rsplit('/').next().and_then(|name| name.rsplit_once('.')).map(|(_, it)| it);
        let is_file = extension.is_some_and(|it| !has("asp aspx cgi do htm html jsp php", it));
        let counts = |pair: &&str| {
            let (name, value) = pair.split_once('=').unwrap_or(("v", pair));
            let name = self.get(name);
            let is_noise =
                if name.is_id && !name.is_of_visit { name.has_token(value) } else { name.has_noise(value) };
            !(is_noise || name.is_of_click || (is_file && name.is_version))
        };
        // Next.js and Magento keep each build's files in a folder of its own.
        let is_build = |folder: &str| is_random(folder) || is_epoch(folder.trim_start_matches("version"));
        let parts = is_static.then(|| path.split_once("/static/")).flatten();
        let mut target = match parts.and_then(|(start, rest)| Some((start, rest.split_once('/')?))) {
            Some((start, (folder, rest))) if is_build(folder) => format!("{start}/static/…/{rest}"),
            _ => path.to_owned(),
        };
        for (index, pair) in pairs.filter(counts).enumerate() {
            target.extend([if index == 0 { "?" } else { "&" }, pair]);
        }
        target.into()
    }
}

fn has(list: &str, word: &str) -> bool {
    list.split(' ').any(|each| each == word)
}

/// `buildId` and `build_id` as `build` and `id`.
fn words(name: &str) -> Vec<String> {
    let starts_word = |one: &u8, next: &u8| one.is_ascii_lowercase() && next.is_ascii_uppercase();
    let humps = name.as_bytes().chunk_by(|one, next| !starts_word(one, next));
    let words = humps.flat_map(|hump| hump.split(|byte| !byte.is_ascii_alphanumeric()));
    words
        .filter(|word| !word.is_empty())
        .map(|word| String::from_utf8_lossy(word).to_ascii_lowercase())
        .collect()
}

/// Whether it is hex, a UUID or base 64, and not words joined by dashes.
fn is_random(value: &str) -> bool {
    let bytes = value.as_bytes();
    if bytes.len() < 16 || !bytes.iter().all(|byte| byte.is_ascii_alphanumeric() || b"-_+/=%.".contains(byte))
    {
        return false;
    }
    let class = |byte: u8| (byte.is_ascii_digit(), byte.is_ascii_uppercase());
    let runs = || bytes.split(|byte| !byte.is_ascii_alphanumeric());
    let turns = runs().flat_map(|run| run.windows(2)).filter(|pair| class(pair[0]) != class(pair[1])).count();
    bytes.iter().all(|byte| byte.is_ascii_hexdigit() || *byte == b'-')
        || runs().any(|run| run.len() >= 16 && run.iter().any(u8::is_ascii_digit))
            && !value.contains(['/', '.'])
        || turns * 4 >= bytes.len() && !(value.starts_with('/') || value.contains('.') && bytes.len() < 100)
}

/// Whether it counts the seconds or milliseconds from 1970 to some time between 2017 and 2039.
fn is_epoch(value: &str) -> bool {
    let whole = if value.len() < 10 { value } else { value.split('.').next().unwrap_or(value) };
    matches!(whole.len(), 10 | 13)
        && whole.bytes().all(|byte| byte.is_ascii_digit())
        && ("15".."22").contains(&whole)
}

/// For a date with a time of day, whether that has no fraction of a second.
fn time_of_day(value: &str) -> Option<bool> {
    let is_time = |it: &[u8]| {
        matches!(it, [b'0'..=b'9', b':', b'0'..=b'9', b'0'..=b'9', b':', b'0'..=b'9', b'0'..=b'9'])
    };
    let at = (16..=40).contains(&value.len()).then(|| value.as_bytes().windows(7).position(is_time))??;
    let fraction = value[at + 7..].strip_prefix('.').unwrap_or_default();
    let is_whole = fraction.bytes().take_while(u8::is_ascii_digit).all(|digit| digit == b'0');
    value.contains("20").then_some(is_whole)
}
