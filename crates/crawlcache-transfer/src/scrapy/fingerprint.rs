//! Scrapy's default request fingerprint, to tell which request an entry answers.

use data_encoding::HEXLOWER;
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, percent_decode_str, percent_encode};
use sha1::{Digest, Sha1};

const IN_QUERY: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'.').remove(b'_').remove(b'~');
const SAFE_IN_PATH: &[u8] = b":/?[]@!$&'()*+,;=|%";
/// The escapes that stay in a path: in today's w3lib, and in earlier releases.
const KEPT_ESCAPES: [&[u8]; 2] = [b"%/;?", b"/?"];

/// Whether `key` is what some release of Scrapy makes of this request.
pub(super) fn is_default(key: &str, method: &str, url: &str, body: &[u8]) -> bool {
    let is_key = |pieces: &[&[u8]]| HEXLOWER.encode(&Sha1::digest(pieces.concat())) == key;
    let is_of = |url: &str| {
        let (hex, quoted) = (HEXLOWER.encode(body), serde_json::Value::from(url));
        let json = format!(r#"{{"body": "{hex}", "headers": {{}}, "method": "{method}", "url": {quoted}}}"#);
        // The second is the algorithm named 2.6.
        is_key(&[json.as_bytes()]) || is_key(&[method.as_bytes(), url.as_bytes(), body])
    };
    is_of(url) || KEPT_ESCAPES.iter().any(|kept| is_of(&canonical(url, kept)))
}

/// w3lib's `canonicalize_url`, for a URL that a `Request` has already made safe.
fn canonical(url: &str, kept_escapes: &[u8]) -> String {
    let url = url.split('#').next().unwrap_or_default();
    let (url, query) = url.split_once('?').unwrap_or((url, ""));
    let (scheme, rest) = url.split_once("://").unwrap_or_default();
    let (authority, path) = rest.find('/').map_or((rest, "/"), |at| rest.split_at(at));
    let (user, host) = authority.split_at(authority.rfind('@').map_or(0, |at| at + 1));
    let last_segment = path.rfind('/').unwrap_or_default();
    let (path, parameters) =
        path[last_segment..].find(';').map_or((path, ""), |at| path.split_at(last_segment + at));

    let mut canonical = format!("{scheme}://{user}{}", host.to_ascii_lowercase().trim_end_matches(':'));
    for (index, piece) in path.split('%').enumerate() {
        let piece = if index == 0 { piece.to_owned() } else { format!("%{piece}") };
        let bytes: Vec<u8> = percent_decode_str(&piece).collect();
        let was_escaped = bytes.len() < piece.len();
        for (at, byte) in bytes.iter().enumerate() {
            let is_kept = at == 0 && was_escaped && kept_escapes.contains(byte);
            match SAFE_IN_PATH.contains(byte) && !is_kept {
                true => canonical.push(char::from(*byte)),
                false => canonical.extend(percent_encode(&[*byte], IN_QUERY)),
            }
        }
    }
    canonical += if parameters == ";" { "" } else { parameters };

    let plain = |text: &str| percent_decode_str(&text.replace('+', " ")).collect::<Vec<u8>>();
    let pairs = query
        .split('&')
        .filter(|pair| !pair.is_empty())
        .map(|pair| pair.split_once('=').unwrap_or((pair, "")));
    let mut pairs: Vec<_> = pairs.map(|(name, value)| (plain(name), plain(value))).collect();
    pairs.sort();
    let escaped = |bytes: &[u8]| percent_encode(bytes, IN_QUERY).to_string().replace("%20", "+");
    for (index, (name, value)) in pairs.iter().enumerate() {
        canonical += &format!("{}{}={}", if index == 0 { '?' } else { '&' }, escaped(name), escaped(value));
    }
    canonical
}
