//! What differs between two replies though nothing has changed: tokens, build ids and clocks.
//!
//! No value is noise by its look alone, since ids look random and dates look like clocks. A false alarm is seen
//! and can be silenced; a missed change is not.

use std::borrow::Cow;
use std::collections::HashMap;

use crawlcache_core::{Digest, words};

const MOST_NAMES: usize = 10_000;
/// Names, or their last words, that describe the reply whatever their value.
const OF_THE_REPLY: &str = "buildhash buildid buildnumber buildversion cachebuster deploymentid elapsedms \
    expiresin rendertime responsetime sentrybaggage servertime telemetry tracedata traceparent took";
/// Words that make a random value the visit's.
const OF_THE_VISIT: &str = "analytics anonymous build cache client correlation deployment device etag hmac \
    impression key pageview rand random ray request rid seed session sid sig signature span state trace view \
    visit visitor";
/// Words that make a time the one at which the page was made.
const OF_THE_CLOCK: &str = "build built cache cached current dehydrated fetch fetched generated iat \
    loaded now render rendered request requested served server stamp timestamp ts";
/// Words for the subject, or for a moment in its life. They outweigh those of the visit and the clock.
const OF_THE_SUBJECT: &str = "arrival closes created deadline delivery departure due end ends event file item \
    modified offer opens posted price product published release sale sku start starts until updated";
/// Parameters that count a link's clicks, or get it past a cache.
const OF_THE_CLICK: &str = "_ _ga _gl cb dpl fbclid gclid nocache rand rnd";
const OF_THE_CLICK_PREFIXES: [&str; 5] = ["pd_rd_", "pf_rd_", "utm_", "x-amz-", "x-goog-"];
/// Parameters that sign or date a link if their value is random or a time. Otherwise they say where it leads.
const STAMPS: &str = "exp expires policy qid r t";
/// Parameters that only make a browser fetch a page's own file again. Of a download they say which it is.
const VERSIONS: &str = "rev v ver version";
const PAGE_FILES: &str = "avif css gif ico jpeg jpg js mjs png svg webp woff woff2";

/// What the name of a JSON field or a query parameter says about its value.
#[derive(Clone, Copy)]
pub(super) struct Name {
    /// See [`token_length`].
    token: (usize, bool),
    /// The field, with all that is in it, is about the reply.
    pub(super) is_of_reply: bool,
    /// The user has asked to leave it out.
    pub(super) is_ignored: bool,
    is_of_visit: bool,
    is_of_clock: bool,
    is_of_click: bool,
    is_stamp: bool,
    is_version: bool,
}

impl Name {
    fn of(name: &str, ignored: &[String]) -> Self {
        // The words that mark noise are English, and may follow another script with no separator.
        let words = words(&name.replace(|each: char| !each.is_ascii(), " "));
        let lower = name.to_ascii_lowercase();
        let is_named = |list| words.iter().any(|word| has(list, word));
        let is_of_subject = is_named(OF_THE_SUBJECT);
        Self {
            token: token_length(name),
            is_of_reply: (1..=words.len().min(2))
                .any(|count| has(OF_THE_REPLY, &words[words.len() - count..].concat())),
            is_ignored: ignored.iter().any(|it| it == name),
            is_of_visit: is_named(OF_THE_VISIT) && !is_of_subject,
            // TanStack Query's name for when it fetched the data.
            is_of_clock: (is_named(OF_THE_CLOCK) && !is_of_subject) || name == "dataUpdatedAt",
            is_of_click: has(OF_THE_CLICK, &lower)
                || OF_THE_CLICK_PREFIXES.iter().any(|it| lower.starts_with(it)),
            is_stamp: has(STAMPS, &lower),
            is_version: has(VERSIONS, &lower),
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
            || self.is_of_reply
            || (self.is_of_visit && is_random(value))
            || (self.is_of_clock && is_time(value))
    }

    fn has_noise_in_link(self, value: &str) -> bool {
        self.has_noise(value) || self.is_of_click || (self.is_stamp && (is_random(value) || is_time(value)))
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

/// Whether a parameter's name says that a random value belongs to the visit.
pub(crate) fn names_visit(name: &str) -> bool {
    let name = Name::of(name, &[]);
    name.is_of_visit || name.token.0 != usize::MAX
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
pub(super) struct Names<'v> {
    judged: HashMap<String, Name>,
    ignored: &'v [String],
}

impl<'v> Names<'v> {
    pub(super) fn ignoring(ignored: &'v [String]) -> Self {
        Self { ignored, ..Self::default() }
    }

    pub(super) fn get(&mut self, name: &str) -> Name {
        if self.judged.len() > MOST_NAMES {
            self.judged.clear();
        }
        let known = self.judged.get(name).copied();
        known.unwrap_or_else(|| *self.judged.entry(name.to_owned()).or_insert(Name::of(name, self.ignored)))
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
        let is_page_file =
            path.rsplit_once('.').is_some_and(|(_, it)| has(PAGE_FILES, &it.to_ascii_lowercase()));
        let counts = |pair: &&str| {
            let (name, value) = pair.split_once('=').unwrap_or(("v", pair));
            let name = self.get(name);
            !(name.is_ignored || name.has_noise_in_link(value) || (is_page_file && name.is_version))
        };
        // Next.js and Magento keep each build's files in a folder of its own.
        let is_build = |start: &str, folder: &str| {
            (start.ends_with("/_next") && is_random(folder))
                || folder.strip_prefix("version").is_some_and(is_epoch)
        };
        let parts = is_static.then(|| path.split_once("/static/")).flatten();
        let mut target = match parts.and_then(|(start, rest)| Some((start, rest.split_once('/')?))) {
            Some((start, (folder, rest))) if is_build(start, folder) => format!("{start}/static/…/{rest}"),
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

/// Whether it is hex, a UUID or base 64, and not words joined by dashes.
pub(crate) fn is_random(value: &str) -> bool {
    let bytes = value.as_bytes();
    if bytes.len() < 16
        || !bytes.iter().all(|byte| byte.is_ascii_alphanumeric() || b"-_+/=%.~".contains(byte))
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

/// Whether it is a date with a time of day to the second, or such a count.
fn is_time(value: &str) -> bool {
    let is_clock = |it: &[u8]| {
        matches!(it, [b'0'..=b'9', b':', b'0'..=b'9', b'0'..=b'9', b':', b'0'..=b'9', b'0'..=b'9'])
    };
    is_epoch(value) || ((16..=64).contains(&value.len()) && value.as_bytes().windows(7).any(is_clock))
}
