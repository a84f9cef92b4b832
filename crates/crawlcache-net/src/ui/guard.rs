//! Keeping other sites out. A browser lets any of them send requests to a local port.

use hyper::{Request, StatusCode};
use url::{Host, Url};

use super::reply::Problem;

/// Returns the host and port by which the browser knows us.
pub(super) fn check(request: &Request<()>) -> Result<&str, Problem> {
    let header = |name| request.headers().get(name).map(|value| value.to_str().unwrap_or_default());
    let refuse = |why: &str| Err(Problem(StatusCode::FORBIDDEN, why.into()));
    // A site can point its own name at this machine, and is then its own origin.
    let Some(host) = header("host").filter(|host| is_loopback(host)) else {
        return refuse("open this page as localhost or 127.0.0.1");
    };
    let is_foreign = header("origin").is_some_and(|origin| origin.strip_prefix("http://") != Some(host))
        || header("sec-fetch-site").is_some_and(|site| !matches!(site, "same-origin" | "none"));
    // Following a link to the page itself does nothing.
    if is_foreign && request.uri().path() != "/" {
        refuse("other sites may not use this page")
    } else {
        Ok(host)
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
