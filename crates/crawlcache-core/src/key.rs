//! The key: everything about a request that can change its reply, and nothing else.

use std::collections::BTreeMap;

use url::Url;
use wildmatch::WildMatch;

use crate::body_digest::ParsedBody;
use crate::digest::SlowHash;
use crate::headers::is_among;
use crate::identity::{self, Caller, Cookie, Label};
use crate::normal_url::{normalise, settle_escapes};
use crate::secrets::{self, Echoes};
use crate::standard::Standard;
use crate::{Address, Digest, Head, KeyPart, MediaType, Mode, Request, coding};

/// The passwords in a URL after this many share one slow hash.
const MOST_PASSWORDS: usize = 8;

/// About the connection or the transfer, so never about the content.
const TRANSPORT_HEADERS: &[&str] = &[
    "accept-encoding",
    "cache-control",
    "connection",
    "content-length",
    "expect",
    "if-match",
    "if-modified-since",
    "if-none-match",
    "if-range",
    "if-unmodified-since",
    "keep-alive",
    "pragma",
    "priority",
    "proxy-authorization",
    "proxy-connection",
    "te",
    "trailer",
    "transfer-encoding",
    "upgrade",
];

/// These differ from request to request, and count only when a reply's `Vary` names them.
const INCIDENTAL_HEADERS: &[&str] = &[
    "b3",
    "baggage",
    "newrelic",
    "referer",
    "request-id",
    "sentry-trace",
    "traceparent",
    "tracestate",
    "uber-trace-id",
    "upgrade-insecure-requests",
    "x-amzn-trace-id",
    "x-cloud-trace-context",
    "x-correlation-id",
    "x-request-id",
];
const INCIDENTAL_PREFIXES: &[&str] = &["sec-", "x-b3-", "x-datadog-"];

/// Whether a request header is known to hold no secret. Any other is stored as a digest only.
pub fn is_public_header(name: &[u8]) -> bool {
    const PUBLIC: &[&str] = &[
        "accept",
        "accept-charset",
        "accept-encoding",
        "accept-language",
        "cache-control",
        "content-type",
        "dnt",
        "origin",
        "pragma",
        "user-agent",
        "x-requested-with",
    ];
    is_among(name, PUBLIC)
}

/// What users add to, or take from, the key. Names may hold `*` and compare without case.
#[derive(Debug, Clone, Default)]
pub struct KeyRules {
    /// Query parameters that do not change the page, such as `utm_*`.
    pub ignore_parameters: Vec<String>,
    /// Request headers that do not change the page.
    pub ignore_headers: Vec<String>,
    /// Cookies that do not change the page.
    pub ignore_cookies: Vec<String>,
    /// Query parameters to keep off the disk, besides those that look like tokens.
    pub secret_parameters: Vec<String>,
    /// Names the user, for state that no request shows.
    pub identity: Option<String>,
    /// Keeps entries apart, say per proxy country.
    pub partition: Option<String>,
}

impl KeyRules {
    pub(crate) fn ignores_parameter(&self, name: &str) -> bool {
        matches_any(&self.ignore_parameters, name)
    }

    pub(crate) fn is_secret_parameter(&self, name: &str) -> bool {
        matches_any(&self.secret_parameters, name)
    }
}

fn matches_any(patterns: &[String], name: &str) -> bool {
    patterns.iter().any(|pattern| WildMatch::new_case_insensitive(pattern).matches(name))
}

/// Gathers the parts of one key. Parts of one name keep their order; names are sorted.
#[derive(Default)]
struct Parts {
    values: BTreeMap<String, String>,
    marks: Vec<Digest>,
    echoes: Echoes,
}

impl Parts {
    fn add(&mut self, name: String, value: &str) {
        self.values
            .entry(name)
            .and_modify(|all| *all += &format!(", {value}"))
            .or_insert_with(|| value.into());
    }

    fn add_digest(&mut self, name: String, digest: Digest) {
        self.add(name, &format!("#{digest}"));
    }

    fn add_secret(&mut self, name: String, secret: &[u8], digest: Digest) {
        self.marks.push(digest);
        self.echoes.add(&name, secret);
        self.add_digest(name, digest);
    }

    /// Followers come last, since they add nothing to a request that shows whom they follow.
    fn add_cookies(&mut self, caller: &Caller) {
        // A cookie that is set without a path piles up, once for each folder.
        let is_repeat = |index: usize, cookie: &Cookie| {
            cookie.label != Label::Value
                && caller.cookies[..index]
                    .iter()
                    .any(|each| (&each.name, &each.label) == (&cookie.name, &cookie.label))
        };
        let cookies =
            || caller.cookies.iter().enumerate().filter(|(index, cookie)| !is_repeat(*index, cookie));
        for (_, cookie) in cookies() {
            let name = || format!("cookie {}", cookie.name);
            match cookie.label {
                Label::Value if identity::is_preference(&cookie.name) => {
                    self.add_digest(name(), Digest::of(&cookie.value))
                }
                Label::Value => self.add_secret(name(), &cookie.value, Digest::of(&cookie.value)),
                Label::Successor(digest) | Label::Login(digest) => {
                    self.add_secret(name(), &cookie.value, digest)
                }
                Label::Anonymous | Label::Follower(_) | Label::Visitor(_) => {}
            }
        }
        let shown = self.marks.len();
        for (_, cookie) in cookies() {
            if let Label::Follower(marks) | Label::Visitor(marks) = &cookie.label
                && !marks.iter().all(|mark| self.marks[..shown].contains(mark))
            {
                self.add_digest(format!("cookie {}", cookie.name), Digest::of_fields(marks.iter()));
                self.marks.extend(marks.iter());
            }
        }
    }

    fn finish(mut self, method: &str, url: String) -> Address {
        self.marks.sort_unstable();
        self.marks.dedup();
        let parts = self.values.into_iter().map(|(name, value)| KeyPart { name, value }).collect();
        Address {
            private: !self.marks.is_empty(),
            marks: self.marks,
            echoes: self.echoes,
            ..Address::new(method, url, parts)
        }
    }
}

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
        normalise(url, &self.rules, self.standard.is_none()).text
    }

    /// Whether the URL holds a password or a token, and so must not be written down as it is.
    pub fn has_secrets(&self, url: &Url) -> bool {
        !url.username().is_empty()
            || url.password().is_some()
            || !normalise(url, &self.rules, false).secrets.is_empty()
    }

    /// Where the reply to `request` belongs, with each cookie counting by value.
    pub fn address(&self, request: &Request) -> Address {
        self.address_of(request, &self.caller(request))
    }

    /// Where the reply to `request` belongs, given the labels of its cookies.
    pub fn address_of(&self, request: &Request, caller: &Caller) -> Address {
        let (url, mut parts) = self.parts(request, caller, |_| true);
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
        address
    }

    /// The request's cookies, each counting by value.
    pub fn caller(&self, request: &Request) -> Caller {
        Caller::unlabelled(request, |name| self.ignores_cookie(name))
    }

    /// Whether a cookie of this name is left out of the key.
    pub fn ignores_cookie(&self, name: &str) -> bool {
        identity::is_ignored_cookie(name)
            || matches_any(&self.rules.ignore_cookies, name)
            || matches_any(&self.rules.ignore_headers, "cookie")
    }

    /// A login's URL, credentials and fields, less its form tokens; `None` if its body is a stream.
    pub(crate) fn login_digest(&self, request: &Request, caller: &Caller) -> Option<Digest> {
        let is_kept =
            |name: &str| secrets::is_credential_header(name) && !identity::is_form_token(name, false);
        let (url, parts) = self.parts(request, caller, is_kept);
        let address = parts.finish(&request.method, url);
        let body = ParsedBody::new(MediaType::of(&request.headers), request.body.as_ref()?);
        let body = body.digest_less_tokens(request.url.host_str().unwrap_or_default(), &self.slow_hash);
        Some(Digest::of_fields([Digest::of(address.url.as_bytes()), body].into_iter().chain(address.marks)))
    }

    /// The stored URL, and every part but the body.
    fn parts(
        &self,
        request: &Request,
        caller: &Caller,
        has_header: impl Fn(&str) -> bool,
    ) -> (String, Parts) {
        let mut parts = Parts::default();
        let url = self.add_url(&request.url, &mut parts);
        for (name, value) in request.headers.iter() {
            let name = String::from_utf8_lossy(name).to_ascii_lowercase();
            if has_header(&name) {
                self.add_header(request, &name, value, &mut parts);
            }
        }
        if let Some(identity) = request.control.identity.as_ref().or(self.rules.identity.as_ref()) {
            parts.marks.push(Digest::of_fields(["identity", identity]));
            parts.add("identity".into(), identity);
        }
        if let Some(partition) = request.control.partition.as_ref().or(self.rules.partition.as_ref()) {
            parts.add("partition".into(), partition);
        }
        parts.add_cookies(caller);
        (url, parts)
    }

    /// What `request` says in the headers that `reply` varies on and the key leaves out. A stored
    /// reply fits only requests for which this is the same.
    pub fn variance(&self, request: &Request, reply: &Head) -> Option<Digest> {
        let value = |name: &str| match self.standard {
            // Bodies are stored decoded, and so suit any `Accept-Encoding`.
            Some(_) if name == "accept-encoding" && !coding::is_foreign(&reply.headers) => None,
            Some(_) => Standard::varied_value(request, reply, name),
            None => {
                let mut values = request.headers.all(name).filter(|value| value != b"*/*").peekable();
                let counts = is_incidental(name)
                    || name == "accept"
                    || name == "accept-language"
                    || request.defaults.get(name).is_some();
                (counts && values.peek().is_some()).then(|| Digest::of_fields(values))
            }
        };
        let names = reply.headers.list("vary").chain((reply.status == 206).then_some(&b"range"[..]));
        let mut varied: Vec<[Digest; 2]> = (names
            .map(|name| String::from_utf8_lossy(name).to_ascii_lowercase()))
        .filter(|name| !matches_any(&self.rules.ignore_headers, name))
        .filter_map(|name| Some([Digest::of(name.as_bytes()), value(&name)?]))
        .collect();
        varied.sort_unstable();
        (!varied.is_empty()).then(|| Digest::of_fields(varied.as_flattened()))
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

    fn add_header(&self, request: &Request, name: &str, value: &[u8], parts: &mut Parts) {
        let value = value.trim_ascii();
        let is_absent = match name {
            "cookie" => true,
            "host" => names_own_host(&request.url, value),
            "accept" if value == b"*/*" => true,
            "accept" | "accept-language" | "origin" => request.defaults.get(name) == Some(value),
            _ => TRANSPORT_HEADERS.contains(&name) || is_incidental(name),
        };
        if is_absent || matches_any(&self.rules.ignore_headers, name) {
            return;
        }
        let part = format!("header {name}");
        if name == "user-agent" {
            device_class(value).into_iter().for_each(|class| parts.add("device".into(), class));
        } else if name == "content-type" && MediaType::of(&request.headers).parameter("boundary").is_some() {
            parts.add(part, &MediaType::of(&request.headers).essence());
        } else if is_public_header(name.as_bytes()) {
            parts.add(part, &value.escape_ascii().to_string());
        } else if secrets::is_credential_header(name) {
            let is_basic = value.get(..6).is_some_and(|scheme| scheme.eq_ignore_ascii_case(b"basic "));
            let digest = if is_basic || secrets::is_password_name(name) {
                self.slow_hash.digest(request.url.host_str().unwrap_or_default(), value)
            } else {
                Digest::of(value)
            };
            parts.add_secret(part, value.rsplit(|&byte| byte == b' ').next().unwrap_or(value), digest);
        } else {
            parts.add_digest(part, Digest::of(value));
        }
    }
}

fn names_caller(part: &KeyPart) -> bool {
    match part.name.split_once(' ') {
        Some(("header", header)) => secrets::is_credential_header(header),
        _ => !matches!(part.name.as_str(), "body" | "device"),
    }
}

fn is_incidental(name: &str) -> bool {
    INCIDENTAL_HEADERS.contains(&name) || INCIDENTAL_PREFIXES.iter().any(|prefix| name.starts_with(prefix))
}

fn names_own_host(url: &Url, header: &[u8]) -> bool {
    let own = &url[url::Position::BeforeHost..url::Position::AfterPort];
    header.eq_ignore_ascii_case(own.as_bytes())
        || url
            .port_or_known_default()
            .is_some_and(|port| header.eq_ignore_ascii_case(format!("{own}:{port}").as_bytes()))
}

/// Sites tell three kinds of client apart. A desktop is the usual one and adds nothing to the key.
fn device_class(user_agent: &[u8]) -> Option<&'static str> {
    const SEARCH_BOTS: &[&str] =
        &["googlebot", "bingbot", "yandexbot", "baiduspider", "duckduckbot", "applebot", "yahoo! slurp"];
    const MOBILE: &[&str] = &["mobi", "android", "iphone", "ipad"];
    let agent = String::from_utf8_lossy(user_agent).to_ascii_lowercase();
    let names = |words: &[&str]| words.iter().any(|word| agent.contains(word));
    match (names(SEARCH_BOTS), names(MOBILE)) {
        (true, _) => Some("search bot"),
        (false, true) => Some("mobile"),
        (false, false) => None,
    }
}
