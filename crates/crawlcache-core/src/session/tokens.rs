//! Tokens: the random text that a site hands out and wants back.

use std::ops::Range;

use bytes::Bytes;
use memchr::memmem;
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, percent_encode};

use crate::body_digest::ParsedBody;
use crate::{MediaType, Request, is_public_header, secrets};

pub(super) const SHORTEST: usize = 16;
/// Of one request, and of one page.
pub(super) const MOST: usize = 64;
const ESCAPED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'_').remove(b'.');

/// Text, and what is sent or keyed in its place.
pub(super) type Swap = (Bytes, Bytes);

fn is_token_byte(byte: &u8) -> bool {
    byte.is_ascii_alphanumeric() || b"_-+/".contains(byte)
}

fn looks_random(run: &[u8]) -> bool {
    let has = |text: &[u8], test: fn(&u8) -> bool| text.iter().any(test);
    let is_mixed = |text: &[u8]| {
        has(text, u8::is_ascii_digit)
            || (has(text, u8::is_ascii_uppercase) && has(text, u8::is_ascii_lowercase))
    };
    let class = |byte: &u8| (byte.is_ascii_digit(), byte.is_ascii_uppercase());
    run.split(|byte| !byte.is_ascii_alphanumeric()).any(|word| word.len() >= SHORTEST && is_mixed(word))
        || (run.len() >= 32 && run.iter().all(|byte| byte.is_ascii_hexdigit() || *byte == b'-'))
        || 3 * run.array_windows().filter(|[one, next]| class(one) != class(next)).count() >= run.len()
}

/// Where the tokens in a text are.
pub(super) fn find(text: &[u8]) -> impl Iterator<Item = Range<usize>> {
    let runs = text.split(|byte| !is_token_byte(byte)).scan(0, |start, run| {
        let at = std::mem::replace(start, *start + run.len() + 1);
        Some(at..at + run.len())
    });
    runs.filter(|run| run.len() >= SHORTEST && looks_random(&text[run.clone()]))
}

/// The values in a page that have a token, with the other parts that a signed one has.
pub(super) fn values_in(page: &[u8]) -> impl Iterator<Item = &[u8]> {
    page.split(|byte| !is_token_byte(byte) && !b".:".contains(byte)).filter(|value| is_in(value))
}

pub(super) fn is_in(text: &[u8]) -> bool {
    find(text).next().is_some()
}

pub(super) fn body_of(request: &Request) -> ParsedBody {
    ParsedBody::new(MediaType::of(&request.headers), request.body.as_deref().unwrap_or_default())
}

/// The values in a request that an earlier reply may have handed out. In a form that is any value that is
/// not tiny, since some tokens are short.
pub(super) fn sent_by(request: &Request) -> Vec<Bytes> {
    let is_own = |name: &[u8]| {
        !is_public_header(name)
            && !crate::headers::is_among(name, &["cookie", "referer", "host", "content-length"])
    };
    let headers = request.headers.iter().filter(|(name, _)| is_own(name));
    let headers =
        headers.map(|(_, value)| value.rsplit(|&byte| byte == b' ').next().unwrap_or(value).to_vec());
    let query = request.url.query_pairs().map(|(_, value)| value.into_owned().into_bytes());
    let (names, fields): (Vec<_>, Vec<_>) = body_of(request).fields.into_iter().unzip();
    let names = names.into_iter().map(String::into_bytes).filter(|name| is_in(name));
    let is_wanted = |value: &Vec<u8>| if request.is_safe() { is_in(value) } else { value.len() >= 6 };
    let values = headers.chain(query).chain(fields).filter(is_wanted).chain(names);
    let values = values.chain(in_path(request).map(<[u8]>::to_vec));
    values.take(MOST).map(Bytes::from).collect()
}

/// The tokens in the path of an unsafe request. Those of any other name the thing that is asked for.
pub(super) fn in_path(request: &Request) -> impl Iterator<Item = &[u8]> {
    request.url.path().split('/').map(str::as_bytes).filter(|segment| !request.is_safe() && is_in(segment))
}

/// A page with its character references decoded, as a script reads the values in it.
pub(super) fn unescaped(page: &[u8]) -> Bytes {
    htmlize::unescape_bytes_in(page, htmlize::Context::Attribute).into_owned().into()
}

/// The values that a request shows as credentials.
pub(super) fn credentials_of(request: &Request) -> Vec<Bytes> {
    let is_credential =
        |name: &[u8]| secrets::is_credential_header(&String::from_utf8_lossy(name).to_lowercase());
    let headers = request.headers.iter().filter(|(name, _)| is_credential(name));
    let headers =
        headers.map(|(_, value)| value.rsplit(|&byte| byte == b' ').next().unwrap_or(value).to_vec());
    let query =
        request.url.query_pairs().map(|(name, value)| (name.into_owned(), value.into_owned().into_bytes()));
    let fields = query.chain(body_of(request).fields);
    let fields = fields.filter(|(name, value)| secrets::is_token(name, &String::from_utf8_lossy(value)));
    headers.chain(fields.map(|(_, value)| value)).take(MOST).map(Bytes::from).collect()
}

/// Where `value` stands whole in `text`.
fn places(text: &[u8], value: &[u8]) -> impl Iterator<Item = usize> {
    let is_edge = |byte: Option<&u8>| !byte.is_some_and(u8::is_ascii_alphanumeric);
    memmem::find_iter(text, value)
        .filter(move |&at| is_edge(text[..at].last()) && is_edge(text.get(at + value.len())))
}

/// Where a page hands out this value: anywhere if it is a token, and else only as a whole string or attribute.
pub(super) fn place_in(page: &[u8], value: &[u8]) -> Option<usize> {
    let is_token = is_in(value);
    places(page, value).find(|&at| is_token || matches!(page[..at].last(), Some(b'"' | b'\'' | b'=')))
}

/// Whether two values that are too short to tell by themselves are as two draws of a short token are.
fn are_draws(one: &[u8], other: &[u8]) -> bool {
    one.len() == other.len()
        && one.iter().chain(other).all(u8::is_ascii_alphanumeric)
        && 2 * one.iter().zip(other).filter(|(a, b)| a != b).count() > one.len()
}

/// What stands in `live` where `token` stood in `old`. There is none if the token is still there, or if its
/// place is one of several alike and another of their values is, as in a list whose items have moved.
pub(super) fn successor(old: &[u8], live: &[u8], token: &[u8]) -> Option<Bytes> {
    let at = place_in(old, token).filter(|_| place_in(live, token).is_none())?;
    let end = at + token.len();
    let found = [(48, 24), (48, 1), (16, 16), (16, 1), (6, 1)].into_iter().find_map(|(before, after)| {
        let (before, after) = (&old[at.saturating_sub(before)..at], &old[end..old.len().min(end + after)]);
        let values = |page: &[u8]| -> Vec<Bytes> {
            let starts = memmem::find_iter(page, before).take(if before.is_empty() { 1 } else { MOST });
            let values = starts.filter_map(|start| {
                let rest = &page[start + before.len()..];
                let rest = &rest[..rest.len().min(2 * token.len() + 64 + after.len())];
                let value = &rest[..if after.is_empty() { rest.len() } else { memmem::find(rest, after)? }];
                (!value.is_empty() && !value.iter().any(|byte| b"\"'<> \n".contains(byte))).then_some(value)
            });
            values.map(Bytes::copy_from_slice).collect()
        };
        let (then, now) = (values(old), values(live));
        let is_one = |values: &[Bytes]| values.array_windows().all(|[one, next]| one == next);
        let index = then.iter().position(|value| value == token)?;
        match is_one(&then) && is_one(&now) {
            true => now.first().cloned(),
            false => (then.len() == now.len() && !then.iter().any(|value| now.contains(value)))
                .then(|| now[index].clone()),
        }
    });
    found.filter(|new| is_in(token) || is_in(new) || are_draws(token, new))
}

pub(super) fn replace(text: &[u8], swaps: &[Swap], is_escaped: bool) -> Option<Vec<u8>> {
    let mut replaced: Option<Vec<u8>> = None;
    // A token may be part of a longer one.
    let mut swaps: Vec<&Swap> = swaps.iter().collect();
    swaps.sort_by_key(|(old, _)| std::cmp::Reverse(old.len()));
    for (old, new) in swaps {
        let [old_escaped, new_escaped] = [old, new].map(|it| percent_encode(it, ESCAPED).to_string());
        let escaped = is_escaped.then_some((old_escaped.as_bytes(), new_escaped.as_bytes()));
        for (old, new) in escaped.into_iter().chain([(&old[..], &new[..])]) {
            let now = replaced.as_deref().unwrap_or(text);
            let (mut next, mut done) = (Vec::new(), 0);
            for at in places(now, old) {
                next.extend([&now[done..at], new].concat());
                done = at + old.len();
            }
            if done > 0 {
                replaced = Some([&next, &now[done..]].concat());
                break;
            }
        }
    }
    replaced
}

/// The request with the swaps made in its query, its body and all headers but `Cookie`; `None` if it has
/// none of their texts.
pub(super) fn swapped(request: &Request, swaps: &[Swap]) -> Option<Request> {
    let mut changed: Option<Request> = None;
    if swaps.is_empty() {
        return None;
    }
    if let Some(query) = request.url.query().and_then(|query| replace(query.as_bytes(), swaps, true)) {
        changed.get_or_insert_with(|| request.clone()).url.set_query(Some(&String::from_utf8_lossy(&query)));
    }
    for (name, value) in request.headers.iter().filter(|(name, _)| !name.eq_ignore_ascii_case(b"cookie")) {
        if let Some(value) = replace(value, swaps, false) {
            changed.get_or_insert_with(|| request.clone()).headers.set(name, value);
        }
    }
    let is_form = MediaType::of(&request.headers).essence().ends_with("urlencoded");
    if let Some(body) = request.body.as_ref().and_then(|body| replace(body, swaps, is_form)) {
        let changed = changed.get_or_insert_with(|| request.clone());
        if changed.headers.get("content-length").is_some() {
            changed.headers.set("Content-Length", body.len().to_string());
        }
        changed.body = Some(body.into());
    }
    changed
}
