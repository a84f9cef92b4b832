//! Secrets that a site repeats in its headers.

use bytes::Bytes;
use memchr::{memchr, memmem};
use percent_encoding::percent_decode;

use super::{MASK, spelling};
use crate::Headers;

/// The secrets of one request.
///
/// Origins echo them in headers, as when a redirect repeats the query. Such an echo is stored as a
/// placeholder and filled in again on a hit, which only a request with the same secrets can be.
/// `{REDACTED name 0}` stands for a secret as it was sent, and `{REDACTED name 0 22}` for another spelling.
#[derive(Clone, Default)]
pub struct Echoes(Vec<(String, Bytes)>);

impl Echoes {
    /// Shorter values turn up in headers by chance.
    pub(super) const SHORTEST: usize = 6;

    pub(crate) fn add(&mut self, name: &str, secret: &[u8]) {
        if secret.len() >= Self::SHORTEST {
            let opening =
                format!("{{{MASK} {name} {}", self.0.iter().filter(|each| each.0.contains(name)).count());
            self.0.push((opening, Bytes::copy_from_slice(secret)));
        }
    }

    /// Replaces each secret by its placeholder.
    pub fn hide(&self, headers: &mut Headers) {
        for (opening, secret) in &self.0 {
            let decoded: Vec<u8> = percent_decode(secret).collect();
            for value in headers.values_mut() {
                let as_sent =
                    memmem::find_iter(value, secret).map(|at| (at..at + secret.len(), String::new()));
                let hidden = spelling::replace(value, as_sent.collect(), |_| format!("{opening}}}"));
                let others = spelling::find(&hidden, &decoded);
                *value = spelling::replace(&hidden, others, |how| format!("{opening} {how}}}")).into();
            }
        }
    }

    /// The inverse of [`Self::hide`].
    pub fn restore(&self, headers: &mut Headers) {
        for (opening, secret) in self.0.iter().rev() {
            headers.values_mut().for_each(|value| fill_in(value, opening.as_bytes(), secret));
        }
    }
}

impl std::fmt::Debug for Echoes {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        formatter.debug_list().entries(self.0.iter().map(|(opening, _)| format!("{opening}}}"))).finish()
    }
}

fn fill_in(value: &mut Bytes, opening: &[u8], secret: &[u8]) {
    let (mut filled, mut done) = (Vec::new(), 0);
    for at in memmem::find_iter(value, opening) {
        let rest = &value[at + opening.len()..];
        let Some(end) = memchr(b'}', rest).filter(|_| at >= done) else { continue };
        let spelled = match &rest[..end] {
            [] => secret.to_vec(),
            [b' ', how @ ..] => spelling::spell(&percent_decode(secret).collect::<Vec<_>>(), how),
            _ => continue,
        };
        filled.extend_from_slice(&value[done..at]);
        filled.extend(spelled);
        done = at + opening.len() + end + 1;
    }
    if done > 0 {
        filled.extend_from_slice(&value[done..]);
        *value = filled.into();
    }
}
