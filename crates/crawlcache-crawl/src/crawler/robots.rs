//! What a host's robots.txt lets us do (RFC 9309).

use std::time::Duration;

use crawlcache_client::{FetchError, Fetched};
use robotxt::Robots;
use url::Url;

const AGENT: &str = "crawlcache";
const MOST_REDIRECTS: usize = 5;
/// Keeps a nonsensical delay within what timers can hold.
const LONGEST_DELAY: Duration = Duration::from_hours(24);

pub(super) enum Rules {
    /// There is no file, or it is ignored.
    None,
    Known(Box<Robots>),
    /// The file cannot be read just now, so nothing may be downloaded. This says why.
    Unreachable(String),
}

impl Rules {
    pub(super) async fn load(site: &Url, fetch: impl AsyncFn(&Url) -> Result<Fetched, FetchError>) -> Self {
        let Ok(mut url) = site.join("/robots.txt") else { return Self::None };
        for _ in 0..=MOST_REDIRECTS {
            let fetched = match fetch(&url).await {
                Ok(fetched) => fetched,
                Err(FetchError::Offline(_)) => return Self::None,
                Err(FetchError::Connect(why)) => return Self::Unreachable(why),
                Err(error) => return Self::Unreachable(error.to_string()),
            };
            match (fetched.head.status, fetched.head.redirect_target(&url)) {
                (_, Some(target)) => url = target,
                (200..300, _) => return Self::Known(Box::new(Robots::parse(&fetched.body, AGENT))),
                (status @ (429 | 500..), _) => return Self::Unreachable(format!("status {status}")),
                _ => return Self::None,
            }
        }
        Self::None
    }

    fn known(&self) -> Option<&Robots> {
        if let Self::Known(robots) = self { Some(robots) } else { None }
    }

    pub(super) fn disallows(&self, url: &Url) -> bool {
        self.known().is_some_and(|robots| !robots.is_url_allowed(url))
    }

    pub(super) fn delay(&self) -> Duration {
        self.known().and_then(Robots::crawl_delay).unwrap_or_default().min(LONGEST_DELAY)
    }

    pub(super) fn sitemaps(&self) -> Vec<Url> {
        self.known().map_or_default(|robots| robots.sitemaps().to_vec())
    }
}
