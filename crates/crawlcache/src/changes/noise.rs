//! What differs between two replies though nothing has changed: tokens, build ids and clocks.

use std::borrow::Cow;

use crawlcache_core::Digest;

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

/// Whether a JSON field or a query parameter is of the kind that differs in every reply.
pub(super) fn is_token(name: &str, value: &str) -> bool {
    const IDS: [&str; 5] = ["requestid", "traceid", "correlationid", "sessionid", "sessid"];
    let word = name.replace(['-', '_', '.'], "").to_ascii_lowercase();
    // A token may also be a word or a coin, and session 12 a talk at a conference.
    let is_token = word.ends_with("token") && value.len() >= 16 && !value.starts_with("0x");
    let is_id = IDS.iter().any(|id| word.ends_with(id)) && value.len() >= 8;
    let is_nonce = word.ends_with("nonce") && !word.ends_with("annonce");
    is_token || is_id || is_nonce || word.contains("csrf") || word.contains("xsrf")
}

/// A name for a URL that is the same whatever tokens it holds.
pub fn without_noise(url: &str) -> String {
    let (path, pairs) = split(url);
    std::iter::once(path).chain(pairs).collect::<Vec<_>>().join("&")
}

/// A URL's path and parameters, less its tokens.
fn split(url: &str) -> (&str, impl Iterator<Item = &str>) {
    let (path, query) = url.split_once('?').unwrap_or((url, ""));
    let counts = |pair: &&str| !pair.split_once('=').is_some_and(|(name, value)| is_token(name, value));
    // Java servers add `;jsessionid=…` to every link for a client that keeps no cookies.
    let session = path.rsplit_once(';').filter(|(_, pair)| !pair.contains('/') && !counts(pair));
    (session.map_or(path, |(rest, _)| rest), query.split('&').filter(|pair| !pair.is_empty()).filter(counts))
}

/// Where a link leads, less all that may differ while it leads to the same thing.
pub(super) fn target(link: &str) -> Cow<'_, str> {
    let link = link.trim();
    match link.split_once(':') {
        Some(("data", _)) => return format!("data:{}", Digest::of(link.as_bytes())).into(),
        Some((scheme @ ("blob" | "javascript"), _)) => return scheme.into(),
        _ => {}
    }
    // A fragment leads elsewhere only in an application that routes by it.
    let link =
        link.split_once('#').filter(|(_, it)| !it.starts_with(['/', '!'])).map_or(link, |(page, _)| page);
    if !link.contains(['?', ';']) && !link.contains("/static/") {
        return link.into();
    }
    let (path, pairs) = split(link);
    let extension = path.rsplit('/').next().and_then(|name| name.rsplit_once('.')).map(|(_, it)| it);
    let is_file = extension.is_some_and(|it| !has("asp aspx cgi do htm html jsp php", it));
    let counts = |pair: &&str| {
        let (name, value) = pair.split_once('=').unwrap_or(("v", pair));
        let lower = name.to_ascii_lowercase();
        let is_of_click =
            has(OF_THE_CLICK, &lower) || ["utm_", "x-amz-", "x-goog-"].iter().any(|it| lower.starts_with(it));
        let is_id = words(name).last().is_some_and(|word| word == "id") && !is_of_visit(name);
        !(is_of_click
            || (is_file && has(VERSIONS, &lower))
            || is_token(name, value)
            || (!is_id && is_passing(name, value)))
    };
    // Next.js and Magento keep each build's files in a folder of its own.
    let is_build = |folder: &str| is_random(folder) || is_epoch(folder.trim_start_matches("version"));
    let mut target =
        match path.split_once("/static/").and_then(|(start, rest)| Some((start, rest.split_once('/')?))) {
            Some((start, (folder, rest))) if is_build(folder) => format!("{start}/static/…/{rest}"),
            _ => path.to_owned(),
        };
    for (index, pair) in pairs.filter(counts).enumerate() {
        target.extend([if index == 0 { "?" } else { "&" }, pair]);
    }
    target.into()
}

/// Whether a value in a page's own data is a token, a build's id or the time of day. A reply that is
/// data alone is held to [`is_token`], since there a hash or a time may be all that is watched.
pub(super) fn is_passing(name: &str, value: &str) -> bool {
    let is_named = |list| words(name).iter().any(|word| has(list, word));
    is_token(name, value)
        || is_of_visit(name)
        || (is_random(value) && !is_named(CODES))
        || (is_epoch(value) && !is_named(CODES))
        || time_of_day(value).is_some_and(|is_to_the_second| !(is_to_the_second && is_named(APPOINTMENTS)))
}

/// Whether a field, with all that is in it, is about the reply or the visit.
pub(super) fn is_of_visit(name: &str) -> bool {
    let words = words(name);
    (1..=words.len().min(2)).any(|count| has(OF_THE_VISIT, &words[words.len() - count..].concat()))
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
    let whole = value.split('.').next().unwrap_or(value);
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
