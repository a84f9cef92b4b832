//! Who the client says it is, and to whom.

use base64::Engine;
use crawlcache::{Control, Headers, Invalid, Jar, Outcome, Request};
use crawlcache_core::session::is_opaque;
use crawlcache_core::{cookies, is_public_header};
use percent_encoding::percent_decode_str;
use reqwest::header::{HeaderName, HeaderValue};
use url::Url;

use crate::cookie_jar::CookieJar;
use crate::{Fetched, Resolve, cookie_file};

const SIGNATURE: &str = concat!("crawlcache/", env!("CARGO_PKG_VERSION"));

crawlcache_core::named_enum! {
    /// The kind of browser to look like.
    #[derive(Default)]
    pub enum Device {
        /// A desktop's.
        #[default]
        Desktop = "desktop",
        /// A tablet's.
        Tablet = "tablet",
        /// A phone's.
        Mobile = "mobile",
    }
}

impl Device {
    fn browser(self) -> &'static str {
        match self {
            Self::Desktop => {
                "Mozilla/5.0 (X11; Linux x86_64) AppleWebKit/537.36 (KHTML, like Gecko) Chrome/150.0.0.0 Safari/537.36"
            }
            Self::Tablet => {
                "Mozilla/5.0 (Linux; Android 10; K) AppleWebKit/537.36 (KHTML, like Gecko) Chrome/150.0.0.0 Safari/537.36"
            }
            Self::Mobile => {
                "Mozilla/5.0 (Linux; Android 10; K) AppleWebKit/537.36 (KHTML, like Gecko) Chrome/150.0.0.0 Mobile Safari/537.36"
            }
        }
    }
}

/// Makes the requests of one job, which all look alike but for credentials: those go to the start
/// host only.
#[derive(Debug, Clone)]
pub struct Profile {
    start: Url,
    headers: Headers,
    device: Device,
    cookies: CookieJar,
    has_session_in_file: bool,
    /// The addresses that [`crate::Transport`] overrides. A staging server's page is not the live one.
    pub resolve: Vec<Resolve>,
    /// Goes with every request.
    pub control: Control,
}

impl Profile {
    /// A profile for a job that starts at `start`. A user and password in that URL become Basic
    /// credentials. The user agent gets our name added unless it ends in `!`.
    pub fn new(start: &Url, device: Device, user_agent: Option<&str>) -> Result<Self, Invalid> {
        let agent = user_agent.unwrap_or(device.browser());
        let agent = agent.strip_suffix('!').map_or_else(|| format!("{agent} {SIGNATURE}"), str::to_owned);
        let headers = Headers::from_iter([("Accept", "*/*"), ("Accept-Encoding", "gzip, deflate, br")]);
        let device = if user_agent.is_some() { Device::Desktop } else { device };
        let mut profile = Self {
            start: without_user(start),
            headers,
            device,
            cookies: CookieJar::default(),
            has_session_in_file: false,
            resolve: Vec::new(),
            control: Control { jar: Jar::None, ..Control::default() },
        };
        profile.set_header("User-Agent", &agent)?;
        if let Some(credentials) = credentials_in(start) {
            profile.set_basic_auth(&credentials)?;
        }
        Ok(profile)
    }

    /// The start URL, without user or password.
    pub fn start(&self) -> &Url {
        &self.start
    }

    /// Sets a header, in place of any of that name.
    pub fn set_header(&mut self, name: &str, value: &str) -> Result<(), Invalid> {
        check_header(name, value)?;
        self.headers.remove(name);
        self.headers.push(name, value);
        Ok(())
    }

    /// Adds `Name: value` lines. They replace our own headers of those names.
    pub fn add_header_lines(&mut self, lines: &[String]) -> Result<(), Invalid> {
        let added = parse_header_lines(lines)?;
        self.headers.retain(|name, _| added.iter().all(|(other, _)| !other.eq_ignore_ascii_case(name)));
        added.iter().for_each(|(name, value)| self.headers.push(name, value));
        Ok(())
    }

    /// Sets `user:password` as Basic credentials.
    pub fn set_basic_auth(&mut self, credentials: &str) -> Result<(), Invalid> {
        if !credentials.contains(':') {
            return Err(Invalid::new("credentials", "…", "write them as user:password"));
        }
        self.set_header("Authorization", &basic(credentials))
    }

    /// Takes the cookies of a `cookies.txt` with this name and text. Each goes where a browser would send it.
    pub fn set_cookies(&mut self, name: &str, text: &str) -> Result<(), Invalid> {
        let store = cookie_file::parse(text).map_err(|why| Invalid::new("cookie file", name, why))?;
        let is_session = |it: &cookie_store::Cookie<'_>| is_opaque(it.name(), it.value().as_bytes());
        self.has_session_in_file =
            store.iter_any().any(|it| it.domain.matches(&self.start) && is_session(it));
        self.cookies = CookieJar::new(store);
        Ok(())
    }

    /// Whether the user has given a cookie that may stand for a login on the start host.
    pub fn has_login(&self) -> bool {
        self.has_session_in_file
            || cookies::sent(&self.headers)
                .any(|(name, value)| is_opaque(&String::from_utf8_lossy(name), value))
    }

    /// One that keeps the cookies which sites set, as a browser does. Others keep only the user's up to date.
    #[must_use]
    pub fn new_session(&self) -> Self {
        let control = Control { jar: Jar::own(), catches_up: true, ..self.control.clone() };
        Self { cookies: self.cookies.for_new_session(), control, ..self.clone() }
    }

    /// Takes the cookies of the reply for `url`, also if that is a hit.
    pub fn keep_cookies(&self, url: &Url, reply: &Fetched) {
        let is_live = !matches!(reply.outcome, Outcome::Hit | Outcome::Stale);
        self.cookies.keep(url, &reply.head, &self.headers, is_live);
    }

    /// The request for the start URL as it is before any site has changed a cookie.
    pub fn first_request(&self) -> Request {
        Self { cookies: self.cookies.as_given(), ..self.clone() }.request(&self.start)
    }

    /// The GET request for `url`.
    pub fn request(&self, url: &Url) -> Request {
        let mut request = Request::new("GET", without_user(url));
        request.headers = self.headers.clone();
        request.control = self.control.clone();
        if !self.is_start_host(url) {
            // Any header that we do not know may be a credential.
            request.headers.retain(|name, _| is_public_header(name));
        }
        self.cookies.add_to(&mut request);
        if let Some(credentials) = credentials_in(url) {
            request.headers.set("Authorization", basic(&credentials));
        }
        // The key counts tablets as mobile, and sites may not.
        let tablet = (self.device == Device::Tablet).then(|| "tablet".to_owned());
        let address =
            self.resolve.iter().find(|each| each.applies_to(url)).map(|each| format!("at {}", each.address));
        let names = [request.control.subpartition.take(), tablet, address].into_iter().flatten();
        request.control.subpartition = names.reduce(|all, next| format!("{all}, {next}"));
        request
    }

    /// The start's own origin, or its upgrade to HTTPS; never a downgrade.
    fn is_start_host(&self, url: &Url) -> bool {
        url.host() == self.start.host()
            && url.port() == self.start.port()
            && (url.scheme() == self.start.scheme() || url.scheme() == "https")
    }
}

/// Parses `Name: value` lines, as users type them.
pub fn parse_header_lines(lines: &[String]) -> Result<Headers, Invalid> {
    let pairs = lines.iter().map(|line| {
        // The value may be a secret, so the message shows the first word alone.
        let first_word = line.split([' ', '=']).next().unwrap_or_default();
        let (name, value) = line
            .split_once(':')
            .ok_or_else(|| Invalid::new("header", first_word, "write it as 'Name: value'"))?;
        check_header(name.trim(), value.trim()).map(|()| (name.trim(), value.trim()))
    });
    pairs.collect()
}

fn check_header(name: &str, value: &str) -> Result<(), Invalid> {
    let invalid = |why| Invalid::new("header", name, why);
    HeaderName::from_bytes(name.as_bytes()).map_err(|_| invalid("that is not a header name"))?;
    HeaderValue::from_bytes(value.as_bytes())
        .map(drop)
        .map_err(|_| invalid("its value has a control character"))
}

fn basic(credentials: &str) -> String {
    format!("Basic {}", base64::engine::general_purpose::STANDARD.encode(credentials))
}

fn credentials_in(url: &Url) -> Option<String> {
    let plain = |text| percent_decode_str(text).decode_utf8_lossy();
    let has_any = !url.username().is_empty() || url.password().is_some();
    has_any.then(|| format!("{}:{}", plain(url.username()), plain(url.password().unwrap_or_default())))
}

/// A URL as it is sent: without user, password and fragment.
pub fn without_user(url: &Url) -> Url {
    let mut url = url.clone();
    let _ = (url.set_username(""), url.set_password(None));
    url.set_fragment(None);
    url
}
