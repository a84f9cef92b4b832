//! The key: everything about a request that can change its reply, and nothing else.

mod headers;
mod negotiation;
mod parts;

use url::Url;

pub use self::headers::is_public_header;
pub use self::negotiation::browser_defaults;
pub(crate) use self::parts::KeyedSession;
use self::parts::Parts;
use crate::body_digest::ParsedBody;
use crate::digest::SlowHash;
use crate::key_rules::{KeyRules, matches_any};
use crate::normal_url::{normalise, settle_escapes};
use crate::standard::Standard;
use crate::{Address, Digest, KeyPart, MediaType, Mode, Request, secrets};

/// The passwords in a URL after this many share one slow hash.
const MOST_PASSWORDS: usize = 8;

/// Computes keys.
#[derive(Debug, Default)]
pub struct Keyer {
    rules: KeyRules,
    standard: Option<Standard>,
    slow_hash: SlowHash,
}

impl Keyer {
    /// A keyer that follows the user's rules.
    pub fn new(rules: KeyRules) -> Self {
        Self { rules, ..Self::default() }
    }

    /// Makes the keys of this mode, which in a strict one are the standard's.
    #[must_use]
    pub fn in_mode(self, mode: Mode) -> Self {
        Self { standard: mode.standard(), ..self }
    }

    /// The URL as it is stored and shown: normalised, with secrets masked.
    pub fn stored_url(&self, url: &Url) -> String {
        let normal = normalise(url, &self.rules, self.standard.is_none()).text;
        secrets::mask_embedded(&normal, &self.rules).map_or(normal, |(masked, _)| masked)
    }

    /// Whether the URL holds a password or a token, and so must not be written down as it is.
    pub fn has_secrets(&self, url: &Url) -> bool {
        let normal = normalise(url, &self.rules, false);
        !url.username().is_empty()
            || url.password().is_some()
            || !normal.secrets.is_empty()
            || secrets::mask_embedded(&normal.text, &self.rules).is_some()
    }

    /// Where the reply to `request` belongs, given who makes it.
    pub(crate) fn address_of(&self, request: &Request, caller: &KeyedSession<'_>) -> Address {
        let (url, mut parts) = self.parts(request, caller);
        let mut sends_token = false;
        if let Some(body) = request.body.as_ref().filter(|body| !body.is_empty()) {
            let body = ParsedBody::new(MediaType::of(&request.headers), body);
            sends_token = (body.fields.iter())
                .any(|(name, value)| secrets::is_token(name, &String::from_utf8_lossy(value)));
            parts.add_digest(
                "body".into(),
                body.digest(request.url.host_str().unwrap_or_default(), &self.slow_hash),
            );
        }
        let mut address = parts.finish(&request.method, url);
        address.private |= sends_token;
        if let Some(standard) = self.standard {
            let count = address.parts.len();
            address.parts.retain(|part| match part.name.split_once(' ') {
                Some(("header", "host")) => true,
                Some(("header" | "cookie", _)) if standard.is_shared => false,
                _ => part.name == "body" || names_caller(part),
            });
            address.is_widened = address.parts.len() != count;
            address.key = Address::new(&address.method, address.url.clone(), address.parts.clone()).key;
        }
        if let Some(fingerprint) = &request.control.fingerprint {
            address.parts.retain(names_caller);
            address
                .parts
                .push(KeyPart { name: "fingerprint".into(), value: format!("#{}", Digest::of(fingerprint)) });
            address.key = Address::new("", String::new(), address.parts.clone()).key;
        }
        self.hide_embedded_secrets(request, &mut address);
        address
    }

    /// The key has digested these with the URL, as it should a token. A password must not be left to so quick a hash.
    fn hide_embedded_secrets(&self, request: &Request, address: &mut Address) {
        let Some((masked, found)) = secrets::mask_embedded(&address.url, &self.rules) else { return };
        let mut digest = Digest::of(std::mem::replace(&mut address.url, masked).as_bytes());
        let has_password = found.iter().any(|secret| secret.is_password);
        if has_password {
            digest = self.slow_hash.digest(request.url.host_str().unwrap_or_default(), &digest.0);
        }
        found.iter().for_each(|secret| address.echoes.add(&secret.place, secret.value.as_bytes()));
        address.parts.push(KeyPart { name: "secrets in the URL".into(), value: format!("#{digest}") });
        address.private = true;
        if has_password {
            address.key = Address::new(&address.method, address.url.clone(), address.parts.clone()).key;
        }
    }

    /// Whether a cookie of this name is left out of the key.
    pub fn ignores_cookie(&self, name: &str) -> bool {
        is_vendors_cookie(name)
            || matches_any(&self.rules.ignore_cookies, name)
            || matches_any(&self.rules.ignore_headers, "cookie")
    }

    pub(crate) fn is_strict(&self) -> bool {
        self.standard.is_some()
    }

    pub(crate) fn ignores_parameter(&self, name: &str) -> bool {
        self.rules.ignores_parameter(name)
    }

    /// The slow hash of the passwords in a request's body.
    pub(crate) fn password_digest(&self, request: &Request) -> Option<Digest> {
        let passwords =
            ParsedBody::new(MediaType::of(&request.headers), request.body.as_ref()?).passwords()?;
        Some(self.slow_hash.digest(request.url.host_str().unwrap_or_default(), &passwords.0))
    }

    /// The stored URL, and every part but the body.
    fn parts(&self, request: &Request, caller: &KeyedSession<'_>) -> (String, Parts) {
        let mut parts = Parts::default();
        let url = self.add_url(&request.url, &mut parts);
        for (name, value) in request.headers.iter() {
            let name = String::from_utf8_lossy(name).to_ascii_lowercase();
            self.add_header(request, &name, value, &mut parts);
        }
        if let Some(identity) = request.control.identity.as_ref().or(self.rules.identity.as_ref()) {
            parts.marks.push(Digest::of_fields(["identity", identity]));
            parts.add("identity".into(), identity);
        }
        let partition = request.control.partition.as_ref().or(self.rules.partition.as_ref());
        for name in partition.into_iter().chain(&request.control.subpartition) {
            parts.add("partition".into(), name);
        }
        if let (None, Some(proxy)) = (partition, &request.control.proxy) {
            parts.add("proxy".into(), &proxy.key_part(&request.headers, &self.slow_hash));
        }
        parts.add_session(caller);
        (url, parts)
    }

    fn add_url(&self, url: &Url, parts: &mut Parts) -> String {
        let host = url.host_str().unwrap_or_default();
        if !url.username().is_empty() || url.password().is_some() {
            let userinfo = &url[url::Position::BeforeUsername..url::Position::AfterPassword];
            parts.add_secret(
                "user".into(),
                userinfo.as_bytes(),
                self.slow_hash.digest(host, userinfo.as_bytes()),
            );
        }
        let normal = normalise(url, &self.rules, self.standard.is_none());
        // A site chooses the URLs that it links to, and each slow hash takes some 20 ms.
        let mut own_hashes = 0..MOST_PASSWORDS;
        let shared_hash = std::cell::LazyCell::new(|| {
            let secrets = normal.secrets.iter().filter(|secret| !secret.ignored);
            let all = Digest::of_fields(secrets.flat_map(|secret| [&*secret.name, secret.value]));
            self.slow_hash.digest(host, &all.0)
        });
        for secret in &normal.secrets {
            let name = format!("parameter {}", secret.name);
            let settled = settle_escapes(secret.value);
            if secret.ignored {
                parts.echoes.add(&name, secret.value.as_bytes());
            } else if secrets::is_password_name(&secret.name) {
                let own = own_hashes.next().map(|_| self.slow_hash.digest(host, settled.as_bytes()));
                parts.add_secret(name, secret.value.as_bytes(), own.unwrap_or_else(|| *shared_hash));
            } else {
                parts.add_secret(name, secret.value.as_bytes(), Digest::of(settled.as_bytes()));
            }
        }
        normal.text
    }
}

/// Analytics, load balancers and bot managers set these, and no page depends on them.
fn is_vendors_cookie(name: &str) -> bool {
    const NAMES: &str = "_ga _gid _fbp _fbc _clck _clsk _uetsid _uetvid _ttp __gads __gpi __cf_bm _cfuvid __cflb \
        cf_clearance ak_bmsc bm_sv bm_sz bm_mi _abck datadome awselb gclb";
    const PREFIXES: &str =
        "_ga_ _gat _gcl_ __utm _hj _pk_ _ym_ ajs_ awsalb bigipserver arraffinity incap_ses_ visid_incap_";
    let name = name.to_ascii_lowercase();
    NAMES.split(' ').any(|each| each == name) || PREFIXES.split(' ').any(|prefix| name.starts_with(prefix))
}

fn names_caller(part: &KeyPart) -> bool {
    match part.name.split_once(' ') {
        Some(("header", header)) => secrets::is_credential_header(header),
        _ => !matches!(part.name.as_str(), "body" | "device"),
    }
}
