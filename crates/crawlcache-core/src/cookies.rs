//! Names and values in `Cookie` and `Set-Cookie`. Jars and their rules belong to the clients.

use crate::Headers;

/// A cookie's name and value.
pub type Cookie<'a> = (&'a [u8], &'a [u8]);

/// The cookies that a request carries.
pub fn sent(request: &Headers) -> impl Iterator<Item = Cookie<'_>> {
    request.all("cookie").flat_map(|line| line.split(|&byte| byte == b';')).filter_map(pair)
}

/// The value of a `Cookie` header with the request's cookies that `keep` accepts.
pub fn header_with(request: &Headers, keep: impl Fn(&[u8]) -> bool) -> Vec<u8> {
    let pairs = request.all("cookie").flat_map(|line| line.split(|&byte| byte == b';'));
    let kept = pairs.filter(|text| pair(text).is_some_and(|(name, _)| keep(name)));
    kept.map(<[u8]>::trim_ascii).collect::<Vec<_>>().join(&b"; "[..])
}

/// The cookies that a reply sets.
pub fn set(reply: &Headers) -> impl Iterator<Item = Cookie<'_>> {
    reply.all("set-cookie").filter_map(of_set_cookie)
}

/// The cookie of one `Set-Cookie` line.
pub fn of_set_cookie(line: &[u8]) -> Option<Cookie<'_>> {
    pair(line.split(|&byte| byte == b';').next()?)
}

fn pair(text: &[u8]) -> Option<Cookie<'_>> {
    match memchr::memchr(b'=', text) {
        Some(at) => Some((text[..at].trim_ascii(), text[at + 1..].trim_ascii())),
        None => Some((&b""[..], text.trim_ascii())).filter(|(_, value)| !value.is_empty()),
    }
}
