//! One URL of a crawl: robots.txt, the cache, the wait for a turn, the download, the links.

mod download;
mod notes;
mod rendering;
mod staying_in;

use std::cell::{Cell, RefCell};
use std::collections::{HashMap, HashSet};
use std::rc::Rc;
use std::time::Duration;

use crawlcache::{Cache, Mode, Outcome, Request, Ttl};
use crawlcache_client::{FetchError, Fetched, Fetcher, Profile, without_user};
use crawlcache_core::{LINKS_NOTE, Media};
use crawlcache_html::{LinkKind, Links};
use tokio::sync::{Mutex, OnceCell, Semaphore};
use url::{Position, Url};

use self::notes::seen;
use super::login::Login;
use super::outline::Outline;
use super::pace::{Gate, Throttle};
use super::robots::Rules;
use super::{Answer, Event, FailureKind, Page, Plan, Task};
use crate::render::Renderer;

/// How long robots.txt may be relied on, whatever the TTL (RFC 9309 §2.4).
const LONGEST_ROBOTS_AGE: Duration = Duration::from_hours(24);

pub(super) struct Visited {
    pub(super) task: Task,
    /// `None` if robots.txt disallows the URL.
    pub(super) page: Option<Page>,
    pub(super) links: Links,
    pub(super) outline: Option<Outline>,
    /// It was not searched for links.
    pub(super) is_too_large: bool,
}

pub(super) struct Crawler<'a> {
    pub(super) fetcher: &'a Fetcher,
    pub(super) plan: &'a Plan,
    pub(super) renderer: Option<Renderer<'a>>,
    session: Profile,
    /// If the user has given one.
    login: Option<Login>,
    on_event: &'a dyn Fn(Event<'_>),
    hosts: RefCell<HashMap<String, Rc<Host>>>,
    /// The requests that rendered pages did without, and that the user has been told of.
    missing: RefCell<HashSet<String>>,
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
        let (mut session, login) =
            (plan.profile.new_session(), plan.profile.has_login().then(Login::default));
        session.control.is_unordered = true;
        Self {
            fetcher,
            plan,
            renderer,
            session,
            login,
            on_event,
            hosts: RefCell::default(),
            missing: RefCell::default(),
            workers,
            rate: Gate::new(),
        }
    }

    pub(super) fn sitemaps(&self, url: &Url) -> Vec<Url> {
        self.host(url).robots.get().map_or_default(Rules::sitemaps)
    }

    // The slow paths are boxed, since thousands of these futures wait at once.
    pub(super) async fn visit(&self, mut task: Task) -> Visited {
        let host = self.host(&task.url);
        let robots = host.robots.get_or_init(|| Box::pin(self.load_robots(&task.url))).await;
        if robots.disallows(&task.url) {
            return Visited { task, page: None, links: Links::default(), outline: None, is_too_large: false };
        }
        let hit = self.hit(self.request_for(&task), false).await;
        let fetched = match (hit, robots) {
            (Some(hit), _) => Ok(hit),
            (None, Rules::Unreachable(why)) => Err(FetchError::Connect(format!(
                "{why}, for robots.txt (--ignore-robots-txt goes on without it)"
            ))),
            (None, _) => self.download(&host, &task.url, task.kind, || self.request_for(&task)).await,
        };
        let (mut outline, mut is_too_large) = (None, false);
        let (answer, failure, links) = match fetched {
            Ok(mut fetched) => {
                if task.may_be_page && fetched.head.media_type().media() == Media::Html {
                    task.kind = LinkKind::Page;
                }
                let mut failure = fetched.failure();
                if failure.is_none() && self.lacks_notes(&task, &fetched) {
                    is_too_large = self.is_too_large(&task, &fetched);
                    if !is_too_large {
                        failure = Box::pin(self.add_notes(&task, &mut fetched)).await.err();
                    }
                }
                if let Some(renderer) = self.renderer.as_ref().filter(|_| fetched.head.status != 200) {
                    Box::pin(renderer.pass_over(&page_url(&task.url), &fetched.head)).await;
                }
                let mut seen = seen(&task.url, &fetched);
                outline = Outline::noted(&fetched.notes);
                let login = self.login.as_ref().filter(|_| task.kind == LinkKind::Page && failure.is_none());
                if let Some(stored) = login.and_then(|login| login.judge(&task, &fetched.head, seen, outline))
                {
                    self.forget(stored);
                    failure = Some("the site asks for a password, so the cookies no longer log in".into());
                }
                let links = match (self.renderer_for(&task, &fetched), fetched.notes.get(LINKS_NOTE)) {
                    _ if failure.is_some() => Links::default(),
                    (Some(renderer), _) => {
                        let turn = || self.turn_to_render(&host, fetched.outcome);
                        let rendered =
                            self.rendered_links(renderer, &task.url, turn, &mut failure, &mut seen);
                        let links;
                        (links, outline) = Box::pin(rendered).await;
                        links
                    }
                    (None, note) => note.map_or_default(|note| Links::from_stored(note)),
                };
                let Fetched { head, size, outcome, elapsed, .. } = fetched;
                (Ok(Answer { head, size, seen, outcome, elapsed }), failure, links)
            }
            Err(error) => (Err(failure_kind(&error)), Some(error.to_string()), Links::default()),
        };
        let page = Some(Page { url: page_url(&task.url), answer, failure });
        Visited { page, task, links, outline, is_too_large }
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
        self.fetcher.routed(self.session.request(url))
    }

    /// Each page in a browser starts with no cookies but the user's. So does its document here, or that would
    /// be downloaded twice.
    pub(super) fn request_for(&self, task: &Task) -> Request {
        let is_blank = self.renderer.is_some() && !task.got_cookie;
        self.fetcher.routed(if is_blank { &self.plan.profile } else { &self.session }.request(&task.url))
    }

    async fn hit(&self, request: Request, with_body: bool) -> Option<Fetched> {
        let hit = move |cache: &Cache, request: &Request| cache.hit(request, with_body);
        let hit = if self.fetcher.cache().location().is_remote() {
            Box::pin(async { self.fetcher.with_cache(&request, hit).await }).await
        } else {
            hit(self.fetcher.cache(), &request)
        };
        hit.map(Fetched::from).inspect(|hit| self.keep_cookies(&request, hit))
    }

    fn keep_cookies(&self, request: &Request, reply: &Fetched) {
        let is_robots = request.url.path() == "/robots.txt";
        let profile = if is_robots { &self.plan.profile } else { &self.session };
        profile.keep_cookies(&request.url, reply);
    }

    pub(super) fn notice(&self, url: &Url, text: &str) {
        (self.on_event)(Event::Notice(format!("{} {text}", &url[Position::BeforeHost..Position::AfterPort])));
    }

    async fn load_robots(&self, url: &Url) -> Rules {
        if !self.plan.obey_robots {
            return Rules::None;
        }
        let cache = self.fetcher.cache();
        let request = |url: &Url| {
            // It is the same for every visitor, so it starts no session.
            let mut request = self.fetcher.routed(self.plan.profile.request(url));
            let ttl = request.control.ttl.or(cache.settings().policy.ttl_of(&cache.stored_url(url), None));
            if ttl.is_some_and(|ttl| ttl.covers(LONGEST_ROBOTS_AGE)) {
                request.control.ttl = Some(Ttl::For(LONGEST_ROBOTS_AGE));
            }
            request
        };
        let rules = Rules::load(url, async |url| match self.hit(request(url), true).await {
            Some(hit) => Ok(hit),
            None => self.download(&self.host(url), url, LinkKind::File, || request(url)).await,
        });
        rules.await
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
}

/// As it is requested, but with its route.
fn page_url(url: &Url) -> Url {
    let mut page = without_user(url);
    page.set_fragment(url.fragment());
    page
}

fn failure_kind(error: &FetchError) -> FailureKind {
    match error {
        FetchError::Offline(_) | FetchError::Connect(_) => FailureKind::Connect,
        FetchError::Timeout(_) => FailureKind::Timeout,
        FetchError::Broken(_) | FetchError::TooLarge(..) => FailureKind::Broken,
    }
}
