//! Keeping out other users of the machine, and other sites: a browser lets any of them send requests
//! to a local port.

use std::fmt;

use crawlcache::Digest;
use hyper::{Request, StatusCode};
use url::{Host, Url};

use super::reply::Problem;

/// The first segment of every path. A cookie would also be sent to every other port of the machine.
#[derive(Clone, Copy)]
pub(crate) struct Secret(u128);

impl Secret {
    /// A new one, from the system's generator.
    pub(crate) fn random() -> Self {
        let bytes = ring::rand::generate(&ring::rand::SystemRandom::new());
        Self(u128::from_be_bytes(bytes.expect("the system gives random numbers").expose()))
    }

    // By digests, so that the time taken does not tell how much of a guess is right.
    fn is(self, guess: &str) -> bool {
        Digest::of(guess.as_bytes()) == Digest::of(self.to_string().as_bytes())
    }
}

impl fmt::Display for Secret {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "{:032x}", self.0)
    }
}

/// Returns the address by which the browser knows the page, and the path below that.
pub(super) fn check(request: &Request<()>, secret: Secret) -> Result<(String, &str), Problem> {
    let header = |name| request.headers().get(name).map(|value| value.to_str().unwrap_or_default());
    let refuse = |why: &str| Err(Problem(StatusCode::FORBIDDEN, why.into()));
    // A site can point its own name at this machine, and is then its own origin.
    let Some(host) = header("host").filter(|host| is_loopback(host)) else {
        return refuse("open this page as localhost or 127.0.0.1");
    };
    let segments = request.uri().path().strip_prefix('/').and_then(|path| path.split_once('/'));
    let Some((_, path)) = segments.filter(|(first, _)| secret.is(first)) else {
        return refuse("open the whole address that crawlcache ui printed; it is new at each start");
    };
    let is_foreign = header("origin").is_some_and(|origin| origin.strip_prefix("http://") != Some(host))
        || header("sec-fetch-site").is_some_and(|site| !matches!(site, "same-origin" | "none"));
    // Following a link to the page itself does nothing.
    if is_foreign && !path.is_empty() {
        refuse("other sites may not use this page")
    } else {
        Ok((format!("http://{host}/{secret}/"), path))
    }
}

fn is_loopback(host: &str) -> bool {
    let is_plain = host.chars().all(|each| each.is_ascii_alphanumeric() || ".:[]".contains(each));
    is_plain
        && Url::parse(&format!("http://{host}")).is_ok_and(|url| match url.host() {
            Some(Host::Ipv4(address)) => address.is_loopback(),
            Some(Host::Ipv6(address)) => address.is_loopback(),
            name => name == Some(Host::Domain("localhost")),
        })
}
