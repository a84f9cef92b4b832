//! One URL of a crawl: robots.txt, the cache, the wait for a turn, the download, the links.

use std::cell::{Cell, RefCell};
use std::collections::HashMap;
use std::rc::Rc;
use std::time::Duration;

use bytes::Bytes;
use crawlcache::{
    Cache, Digest, GIST_NOTE, Head, Headers, Hit, LINKS_NOTE, Mode, Notes, Outcome, Request, Seen, changes,
};
use crawlcache_core::{Media, coding, units};
use crawlcache_html::{LinkKind, Links};
use tokio::sync::{Mutex, OnceCell, Semaphore};
use tokio::time::Instant;
use url::{Position, Url};

use super::pace::{Gate, Signal, Throttle};
use super::robots::Rules;
use super::{Answer, Event, FailureKind, Page, Plan, Task};
use crate::profile::without_user;
use crate::render::Renderer;
use crate::{FetchError, Fetched, Fetcher};

/// With the note of its links, this spares a warm crawl from decoding and parsing a page.
const MOST_ATTEMPTS: usize = 4;
/// The limit of the sitemap protocol.
const LARGEST_SITEMAP: u64 = 50 << 20;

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

type Parser = fn(&[u8], Option<&str>) -> Links;

impl<'a> Crawler<'a> {
    pub(super) fn new(fetcher: &'a Fetcher, plan: &'a Plan, on_event: &'a dyn Fn(Event<'_>)) -> Self {
        let workers = Semaphore::new(plan.workers.clamp(1, Semaphore::MAX_PERMITS));
        let renderer = plan.browser.clone().map(|options| Renderer::new(fetcher, &plan.profile, options));
        Self { fetcher, plan, renderer, on_event, hosts: RefCell::default(), workers, rate: Gate::new() }
    }

    pub(super) fn sitemaps(&self, url: &Url) -> Vec<Url> {
        self.host(url).robots.get().map(Rules::sitemaps).unwrap_or_default()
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
                    (None, note) => note.map(|note| Links::from_stored(note)).unwrap_or_default(),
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

    fn request(&self, url: &Url) -> Request {
        self.plan.profile.request(url)
    }

    async fn hit(&self, url: &Url, with_body: bool) -> Option<Box<Hit>> {
        let hit = move |cache: &Cache, request: &Request| cache.hit(request, with_body);
        if self.fetcher.cache().location().is_remote() {
            Box::pin(async { self.fetcher.with_cache(&self.request(url), hit).await }).await
        } else {
            hit(self.fetcher.cache(), &self.request(url))
        }
    }

    fn notice(&self, url: &Url, text: &str) {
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
            let delay = host.robots.get().map(Rules::delay).unwrap_or_default();
            host.throttle
                .gate
                .pass(delay, async || self.rate.pass(self.plan.interval, async || ()).await)
                .await;
        }
        worker
    }

    async fn fetch_politely(&self, host: &Host, url: &Url, kind: LinkKind) -> Result<Fetched, FetchError> {
        let delay = host.robots.get().map(Rules::delay).unwrap_or_default();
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

    fn notes(&self, url: &Url, kind: LinkKind, head: &Head, body: &[u8]) -> Notes {
        let mut notes = Notes::default();
        if let Some(links) = self.parse(url, kind, head, body) {
            notes.set(LINKS_NOTE, links.to_stored());
        }
        if let Some(gist) = has_gist(kind, head).then(|| changes::gist(head, body)).flatten() {
            notes.set(GIST_NOTE, gist.to_be_bytes().to_vec());
        }
        notes
    }

    fn lacks_notes(&self, task: &Task, Fetched { head, notes, .. }: &Fetched) -> bool {
        (notes.get(LINKS_NOTE).is_none() && parser(task.kind, head).is_some())
            || (notes.get(GIST_NOTE).is_none() && has_gist(task.kind, head))
    }

    /// For a page that another door stored.
    async fn add_notes(&self, task: &Task, fetched: &mut Fetched) {
        if fetched.size > self.largest(task.kind) && parser(task.kind, &fetched.head).is_some() {
            let limit = units::show_size(self.largest(task.kind));
            return self.notice(
                &task.url,
                &format!(
                    "has a page of over {limit}, whose links are not followed (--max-html-size): {}",
                    task.url.path()
                ),
            );
        }
        let request = self.request(&task.url);
        let body = match fetched.body.is_empty() {
            true => self.fetcher.with_cache(&request, |cache, it| Some(cache.stored(it)?.body)).await,
            false => Some(fetched.body.clone()),
        };
        let notes =
            body.map(|body| self.notes(&task.url, task.kind, &fetched.head, &body)).unwrap_or_default();
        for name in [LINKS_NOTE, GIST_NOTE] {
            let (digest, Some(note)) = (fetched.digest, notes.get(name).cloned()) else { continue };
            fetched.notes.set(name, note.clone());
            self.fetcher.with_cache(&request, move |cache, it| cache.annotate(it, digest, name, note)).await;
        }
    }

    fn largest(&self, kind: LinkKind) -> u64 {
        if kind == LinkKind::Sitemap {
            LARGEST_SITEMAP.max(self.plan.max_html_size)
        } else {
            self.plan.max_html_size
        }
    }

    fn parse(&self, url: &Url, kind: LinkKind, head: &Head, body: &[u8]) -> Option<Links> {
        let parse = parser(kind, head).filter(|_| body.len() as u64 <= self.largest(kind))?;
        if kind == LinkKind::Sitemap && body.starts_with(b"\x1f\x8b") {
            let gzip = Headers::from_iter([("content-encoding", "gzip")]);
            let xml = coding::decode(&gzip, Bytes::copy_from_slice(body), self.largest(kind));
            let xml = xml.inspect_err(|error| {
                self.notice(url, &format!("has an unusable sitemap, {}: {error}", url.path()))
            });
            return Some(parse(&xml.unwrap_or_default(), None));
        }
        Some(parse(body, head.media_type().parameter("charset")))
    }
}

fn parser(kind: LinkKind, head: &Head) -> Option<Parser> {
    let media_type = head.media_type();
    match (media_type.media(), kind) {
        _ if !(200..300).contains(&head.status) => None,
        (Media::Html, LinkKind::Page) => Some(Links::in_html),
        // Scripts that write sitemaps often leave the content type at its default.
        (Media::Html, LinkKind::Sitemap) => Some(|body, charset| match Links::in_sitemap(body, charset) {
            none if none == Links::default() => Links::in_html(body, charset),
            links => links,
        }),
        (Media::Style, _) => Some(Links::in_css),
        (_, LinkKind::Sitemap) | (Media::Xml, LinkKind::Page) => Some(Links::in_sitemap),
        (_, LinkKind::Page) if media_type.0.is_empty() => Some(Links::in_html),
        _ => None,
    }
}

fn has_gist(kind: LinkKind, head: &Head) -> bool {
    matches!(kind, LinkKind::Page | LinkKind::File)
        && head.status < 300
        && head.media_type().media() != Media::Binary
}

fn seen(url: &Url, Fetched { key, head, digest, notes, .. }: &Fetched) -> Seen {
    let noted = notes.get(GIST_NOTE).and_then(|note| Some(i64::from_be_bytes(note[..].try_into().ok()?)));
    // The query of a redirect often holds a token.
    let place = |it: Url| Digest::of(changes::without_noise(&it[..Position::AfterPath]).as_bytes());
    let target = head.redirect_target(url).map(place);
    let gist = noted.unwrap_or(target.unwrap_or(*digest).halves().0);
    Seen { key: *key, status: head.status, body: digest.halves().0, gist, is_rendered: false }
}

fn failure_kind(error: &FetchError) -> FailureKind {
    match error {
        FetchError::Offline(_) | FetchError::Connect(_) => FailureKind::Connect,
        FetchError::Timeout(_) => FailureKind::Timeout,
        FetchError::Broken(_) | FetchError::TooLarge(..) => FailureKind::Broken,
    }
}
