//! A download: the wait for a turn, and retries.

use std::time::Duration;

use crawlcache::{Mode, Outcome, Refusal, Request};
use crawlcache_client::{FetchError, Fetched};
use crawlcache_core::units::show_duration;
use crawlcache_html::LinkKind;
use tokio::time::Instant;
use url::Url;

use super::{Crawler, Host};
use crate::crawler::pace::Signal;
use crate::crawler::robots::Rules;

type Attempt = Result<Fetched, FetchError>;

impl Crawler<'_> {
    /// `request` is called for each attempt, when its turn has come.
    pub(super) async fn download(
        &self,
        host: &Host,
        url: &Url,
        kind: LinkKind,
        request: impl Fn() -> Request,
    ) -> Attempt {
        if self.fetcher.cache().settings().policy.mode == Mode::Offline {
            return Box::pin(self.fetch(&request(), kind)).await;
        }
        let (mut last, mut retries) = (None, 0);
        loop {
            let worker = self.worker_for(host).await;
            let Some((attempt, pause)) = Box::pin(self.attempt(host, url, kind, &request, retries)).await
            else {
                break;
            };
            drop(worker);
            let Some(pause) = pause.filter(|_| retries < self.plan.retries) else { return attempt };
            (last, retries) = (Some(Box::new(attempt)), retries + 1);
            tokio::time::sleep(pause).await;
        }
        let unasked =
            || Err(FetchError::Connect("not asked, because the site keeps refusing requests".into()));
        last.map_or_else(unasked, |attempt| *attempt)
    }

    async fn worker_for(&self, host: &Host) -> impl Sized {
        let _first_in_line = host.line.lock().await;
        if !host.throttle.has_given_up() {
            host.throttle.gate.open().await;
        }
        self.workers.acquire().await
    }

    /// One request, and the wait before another if that may do better. `None` if the host is given up.
    async fn attempt(
        &self,
        host: &Host,
        url: &Url,
        kind: LinkKind,
        request: impl Fn() -> Request,
        retries: u32,
    ) -> Option<(Attempt, Option<Duration>)> {
        let (delay, throttle) = (host.robots.get().map_or_default(Rules::delay), &host.throttle);
        if delay >= Duration::from_secs(5) && !host.has_been_asked.replace(true) {
            self.notice(url, &format!("asks for {} between requests (Crawl-delay)", show_duration(delay)));
        }
        let logged_out = || Some((Err(FetchError::Broken("the site has ended the login".into())), None));
        if self.login.as_ref().is_some_and(|login| login.has_ended.get()) {
            return logged_out();
        } else if !throttle.has_given_up() {
            let rate = async || self.rate.pass(self.plan.interval, async || ()).await;
            throttle.gate.pass(delay.max(throttle.penalty()), rate).await;
        }
        if throttle.has_given_up() {
            return None;
        }
        let (sent, request) = (Instant::now(), request());
        let attempt = self.fetch(&request, kind).await;
        if let (Some(login), Ok(reply)) = (&self.login, &attempt)
            && !self.is_still_logged_in(login, &request, reply).await
        {
            return logged_out();
        }
        let has_failed = may_pass(&attempt);
        if throttle.count(has_failed, matches!(attempt, Err(FetchError::Timeout(_)))) {
            self.notice(url, "has stopped answering; run again later to fetch the rest");
        }
        let head = attempt.as_ref().ok().map(|fetched| fetched.masked.as_ref().unwrap_or(&fetched.head));
        match head.map_or(Signal::Go, |head| throttle.observe(head, sent)) {
            Signal::Go => return Some((attempt, throttle.backoff(retries).filter(|_| has_failed))),
            Signal::Retry(None) => {}
            Signal::Retry(Some(pause)) => {
                self.notice(url, &format!("asks us to slow down; pausing for {}", show_duration(pause)))
            }
            Signal::GiveUp => self.notice(
                url,
                "keeps refusing, or asks for a pause of over 5 minutes; run again later to fetch the rest",
            ),
        }
        Some((attempt, Some(Duration::ZERO)))
    }

    pub(super) async fn fetch(&self, request: &Request, kind: LinkKind) -> Attempt {
        let reply = self.fetcher.fetch_noting(request, |head, body| self.notes(kind, head, body)).await;
        reply.inspect(|reply| self.keep_cookies(request, reply))
    }
}

/// Whether this is a failure that the next attempt need not have.
fn may_pass(attempt: &Attempt) -> bool {
    match attempt {
        Ok(fetched) => {
            fetched.outcome == Outcome::Stale
                || matches!(fetched.refusal, Some(Refusal::EmptyPage | Refusal::ErrorPage))
                || (matches!(fetched.head.status, 408 | 425 | 500 | 502..)
                    && fetched.refusal != Some(Refusal::Challenge))
        }
        Err(FetchError::Connect(_) | FetchError::Timeout(_) | FetchError::Broken(_)) => true,
        Err(FetchError::Offline(_) | FetchError::TooLarge(..)) => false,
    }
}
