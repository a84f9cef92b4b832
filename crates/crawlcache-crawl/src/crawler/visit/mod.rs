//! One URL of a crawl: robots.txt, the cache, the wait for a turn, the download, the links.

mod notes;
mod rendering;

use std::cell::{Cell, RefCell};
use std::collections::HashMap;
use std::rc::Rc;
use std::time::Duration;

use crawlcache::{Cache, Hit, Mode, Outcome, Request};
use crawlcache_client::{FetchError, Fetched, Fetcher, without_user};
use crawlcache_core::{LINKS_NOTE, Media, units};
use crawlcache_html::{LinkKind, Links};
use tokio::sync::{Mutex, OnceCell, Semaphore};
use tokio::time::Instant;
use url::{Position, Url};

use self::notes::seen;
use super::pace::{Gate, Signal, Throttle};
use super::robots::Rules;
use super::{Answer, Event, FailureKind, Page, Plan, Task};
use crate::render::Renderer;

const MOST_ATTEMPTS: usize = 4;

pub(super) struct Visited {
    pub(super) task: Task,
    /// `None` if robots.txt disallows the URL.
    pub(super) page: Option<Page>,
    pub(super) links: Links,
}

pub(super) struct Crawler<'a> {
    pub(super) fetcher: &'a Fetcher,
    pub(super) plan: &'a Plan,
    pub(super) renderer: Option<Renderer<'a>>,
    on_event: &'a dyn Fn(Event<'_>),
    hosts: RefCell<HashMap<String, Rc<Host>>>,
    workers: Semaphore,
    rate: Gate,
}

struct Host {
    robots: OnceCell<Rules>,
    throttle: Throttle,
    /// Only the first in line asks for a worker, so a slow host never holds them all.
    line: Mutex<()>,
    has_been_asked: Cell<bool>,
}

impl<'a> Crawler<'a> {
    pub(super) fn new(fetcher: &'a Fetcher, plan: &'a Plan, on_event: &'a dyn Fn(Event<'_>)) -> Self {
        let workers = Semaphore::new(plan.workers.clamp(1, Semaphore::MAX_PERMITS));
        let renderer = plan.browser.clone().map(|options| Renderer::new(fetcher, &plan.profile, options));
        Self { fetcher, plan, renderer, on_event, hosts: RefCell::default(), workers, rate: Gate::new() }
    }

    pub(super) fn sitemaps(&self, url: &Url) -> Vec<Url> {
        self.host(url).robots.get().map_or_default(Rules::sitemaps)
    }

    // The slow paths are boxed, since thousands of these futures wait at once.
    pub(super) async fn visit(&self, mut task: Task) -> Visited {
        let host = self.host(&task.url);
        let robots = host.robots.get_or_init(|| Box::pin(self.load_robots(&task.url))).await;
        if robots.disallows(&task.url) {
            return Visited { task, page: None, links: Links::default() };
        }
        let hit = self.hit(&task.url, false).await;
        let fetched = match (hit, robots) {
            (Some(hit), _) => Ok(hit.into()),
            (None, Rules::Unreachable(why)) => Err(FetchError::Connect(format!(
                "{why}, for robots.txt (--ignore-robots-txt goes on without it)"
            ))),
            (None, _) => self.download(&host, &task.url, task.kind).await,
        };
        let (answer, failure, links) = match fetched {
            Ok(mut fetched) => {
                if task.may_be_page && fetched.head.media_type().media() == Media::Html {
                    task.kind = LinkKind::Page;
                }
                let mut failure = fetched.failure();
                if failure.is_none() && self.lacks_notes(&task, &fetched) {
                    Box::pin(self.add_notes(&task, &mut fetched)).await;
                }
                if let Some(renderer) = self.renderer.as_ref().filter(|_| fetched.head.status != 200) {
                    Box::pin(renderer.pass_over(&self.request(&task.url).url, &fetched.head)).await;
                }
                let mut seen = seen(&task.url, &fetched);
                let links = match (self.renderer_for(&task, &fetched), fetched.notes.get(LINKS_NOTE)) {
                    _ if failure.is_some() => Links::default(),
                    (Some(renderer), _) => {
                        let turn = || self.turn_to_render(&host, fetched.outcome);
                        Box::pin(self.rendered_links(renderer, &task.url, turn, &mut failure, &mut seen))
                            .await
                    }
                    (None, note) => note.map_or_default(|note| Links::from_stored(note)),
                };
                let Fetched { head, size, outcome, elapsed, .. } = fetched;
                (Ok(Answer { head, size, seen, outcome, elapsed }), failure, links)
            }
            Err(error) => (Err(failure_kind(&error)), Some(error.to_string()), Links::default()),
        };
        Visited { page: Some(Page { url: without_user(&task.url), answer, failure }), task, links }
    }

    fn host(&self, url: &Url) -> Rc<Host> {
        let origin = format!("{}://{}", url.scheme(), &url[Position::BeforeHost..Position::AfterPort]);
        let new = || Host {
            robots: OnceCell::new(),
            throttle: Throttle::new(),
            line: Mutex::new(()),
            has_been_asked: Cell::new(false),
        };
        Rc::clone(self.hosts.borrow_mut().entry(origin).or_insert_with(|| Rc::new(new())))
    }

    pub(super) fn request(&self, url: &Url) -> Request {
        self.fetcher.routed(self.plan.profile.request(url))
    }

    async fn hit(&self, url: &Url, with_body: bool) -> Option<Box<Hit>> {
        let hit = move |cache: &Cache, request: &Request| cache.hit(request, with_body);
        if self.fetcher.cache().location().is_remote() {
            Box::pin(async { self.fetcher.with_cache(&self.request(url), hit).await }).await
        } else {
            hit(self.fetcher.cache(), &self.request(url))
        }
    }

    pub(super) fn notice(&self, url: &Url, text: &str) {
        (self.on_event)(Event::Notice(format!("{} {text}", &url[Position::BeforeHost..Position::AfterPort])));
    }

    async fn load_robots(&self, url: &Url) -> Rules {
        if !self.plan.obey_robots {
            return Rules::None;
        }
        let rules = Rules::load(url, async |url| match self.hit(url, true).await {
            Some(hit) => Ok(hit.into()),
            None => self.download(&self.host(url), url, LinkKind::File).await,
        });
        rules.await
    }

    async fn download(&self, host: &Host, url: &Url, kind: LinkKind) -> Result<Fetched, FetchError> {
        if self.fetcher.cache().settings().policy.mode == Mode::Offline {
            return Box::pin(self.fetch(url, kind)).await;
        }
        let first_in_line = host.line.lock().await;
        if !host.throttle.has_given_up() {
            host.throttle.gate.open().await;
        }
        let _worker = self.workers.acquire().await;
        drop(first_in_line);
        Box::pin(self.fetch_politely(host, url, kind)).await
    }

    /// A render takes a worker, and counts as one request unless its document has just been one.
    async fn turn_to_render(&self, host: &Host, document: Outcome) -> impl Sized {
        let worker = self.workers.acquire().await;
        if document == Outcome::Hit && self.fetcher.cache().settings().policy.mode != Mode::Offline {
            let delay = host.robots.get().map_or_default(Rules::delay);
            host.throttle
                .gate
                .pass(delay, async || self.rate.pass(self.plan.interval, async || ()).await)
                .await;
        }
        worker
    }

    async fn fetch_politely(&self, host: &Host, url: &Url, kind: LinkKind) -> Result<Fetched, FetchError> {
        let delay = host.robots.get().map_or_default(Rules::delay);
        if delay >= Duration::from_secs(5) && !host.has_been_asked.replace(true) {
            self.notice(
                url,
                &format!("asks for {} between requests (Crawl-delay)", units::show_duration(delay)),
            );
        }
        let mut last = Err(FetchError::Connect("not asked, because the site keeps refusing requests".into()));
        for _ in 0..MOST_ATTEMPTS {
            if !host.throttle.has_given_up() {
                let rate = async || self.rate.pass(self.plan.interval, async || ()).await;
                host.throttle.gate.pass(delay.max(host.throttle.penalty()), rate).await;
            }
            if host.throttle.has_given_up() {
                break;
            }
            let sent = Instant::now();
            let fetched = self.fetch(url, kind).await?;
            match host.throttle.observe(fetched.masked.as_ref().unwrap_or(&fetched.head), sent) {
                Signal::Go => return Ok(fetched),
                Signal::Retry(None) => {}
                Signal::Retry(Some(pause)) => self.notice(url, &format!("asks us to slow down; pausing for {}", units::show_duration(pause))),
                Signal::GiveUp => self.notice(url, "keeps refusing, or asks for a pause of over 5 minutes; run again later to fetch the rest"),
            }
            if fetched.outcome == Outcome::Stale {
                return Ok(fetched);
            }
            last = Ok(fetched);
        }
        last
    }

    async fn fetch(&self, url: &Url, kind: LinkKind) -> Result<Fetched, FetchError> {
        self.fetcher.fetch_noting(&self.request(url), |head, body| self.notes(url, kind, head, body)).await
    }
}

fn failure_kind(error: &FetchError) -> FailureKind {
    match error {
        FetchError::Offline(_) | FetchError::Connect(_) => FailureKind::Connect,
        FetchError::Timeout(_) => FailureKind::Timeout,
        FetchError::Broken(_) | FetchError::TooLarge(..) => FailureKind::Broken,
    }
}
