//! The URLs that a crawl has seen, and the limits on taking more.

use std::collections::{BTreeMap, HashMap, HashSet, VecDeque};

use crawlcache_html::{LinkKind, Links, is_route};
use url::{Position, Url};
use xxhash_rust::xxh3::{xxh3_64, xxh3_64_with_seed, xxh3_128};

use super::login::looks_like_logout;
use super::outline::Outline;
use super::scope::{folder_of, site_of};
use super::traps::{Repetition, SessionIds, Trap};
use super::{Page, Plan, Skip, Task};
use crate::history::Seen;

const MOST_REDIRECTS: usize = 20;
/// How often a redirect may lead back to a URL, now with a cookie.
const MOST_COOKIE_ROUNDS: usize = 2;
/// A page with more new links is a list and no trap, so they are queued without being held in memory.
const MOST_LINKS_AT_ONCE: usize = 10_000;
const MOST_REMEMBERED_LINKS: usize = 1 << 20;

pub(super) struct Frontier<'a> {
    plan: &'a Plan,
    own_sites: Vec<String>,
    /// The site and folder of each start URL, if the crawl has to stay in those.
    folders: Vec<(String, String)>,
    seen: HashSet<u128>,
    /// Links that are dealt with, by directory and reference. Most links are on many pages, and
    /// this spares resolving them again.
    settled_links: foldhash::HashSet<u64>,
    skipped: HashMap<u128, Skip>,
    /// Skips for which `skipped` had no room. A URL may be among them twice.
    unlisted: BTreeMap<Skip, usize>,
    disallowed: usize,
    /// URLs that were queued again.
    repeats: usize,
    has_login: bool,
    errors_by_basename: HashMap<String, usize>,
    repetition: Repetition,
    session_ids: SessionIds,
    trapped: HashMap<u128, Trap>,
    /// The first URL of each kind of trap.
    first_trapped: BTreeMap<Trap, Url>,
    new: VecDeque<Task>,
    done: usize,
}

/// A fragment that is still on a URL is a route.
pub(super) fn id(url: &Url) -> u128 {
    xxh3_128(url.as_str().as_bytes())
}

/// The last segment, unless it is one that many good pages share.
fn basename(url: &Url) -> Option<&str> {
    url.path()
        .rsplit('/')
        .find(|segment| !segment.is_empty())
        .filter(|name| name.split('.').next() != Some("index"))
}

impl<'a> Frontier<'a> {
    pub(super) fn new(plan: &'a Plan) -> Self {
        let start = plan.profile.start();
        let mut frontier = Self {
            plan,
            own_sites: vec![site_of(start).to_owned()],
            folders: Vec::new(),
            seen: HashSet::new(),
            settled_links: HashSet::default(),
            skipped: HashMap::new(),
            unlisted: BTreeMap::new(),
            disallowed: 0,
            repeats: 0,
            has_login: plan.profile.has_login(),
            errors_by_basename: HashMap::new(),
            repetition: Repetition::default(),
            session_ids: SessionIds::default(),
            trapped: HashMap::new(),
            first_trapped: BTreeMap::new(),
            new: VecDeque::new(),
            done: 0,
        };
        for (index, url) in std::iter::once(start).chain(&plan.seeds).enumerate() {
            let ends = [".xml", ".xml.gz", ".rss", ".atom", "sitemap.txt"];
            let is_sitemap = ends.iter().any(|end| url.path().to_ascii_lowercase().ends_with(end));
            let kind = if is_sitemap { LinkKind::Sitemap } else { LinkKind::Page };
            frontier.add_folder(url);
            let url = frontier.without_anchor(url.clone());
            frontier.admit(Task { is_seed: true, is_start: index == 0, ..Task::found(url, kind) });
        }
        frontier
    }

    /// At most `room` of the queue. URLs that may only differ by a session id wait until the crawl `is_idle`.
    pub(super) fn take_new(&mut self, room: usize, is_idle: bool) -> impl Iterator<Item = Task> {
        while is_idle && self.new.is_empty() {
            let released = self.session_ids.release();
            if released.is_empty() {
                break;
            }
            released.into_iter().for_each(|task| self.admit(task));
        }
        self.new.drain(..room.min(self.new.len()))
    }

    /// Each kind of trap, with the number of links into it and the first of them.
    pub(super) fn traps(&self) -> impl Iterator<Item = (Trap, usize, &Url)> {
        let count = |trap| self.trapped.values().filter(|each| **each == trap).count();
        let traps = self.first_trapped.iter().map(move |(trap, url)| (*trap, count(*trap), url));
        let sessions = self.session_ids.left_out().map(|(count, url)| (Trap::SessionId, count, url));
        traps.chain(sessions).filter(|(_, count, _)| *count > 0)
    }

    /// Notes a page that is too large to be searched for links.
    pub(super) fn skip_links_of(&mut self, url: &Url) {
        self.skip(id(url), Skip::MaxHtmlSize);
    }

    /// Whether a page is one that the crawl already has under another session id.
    pub(super) fn is_duplicate(&mut self, task: &Task, page: &Page, outline: Option<Outline>) -> bool {
        let seen = page.answer.as_ref().ok().filter(|_| page.failure.is_none()).map(|answer| answer.seen);
        let is_duplicate = self.session_ids.visited(&task.url, seen, outline);
        self.done += usize::from(is_duplicate);
        is_duplicate
    }

    pub(super) fn known(&self) -> usize {
        self.seen.len() + self.repeats - self.disallowed
    }

    pub(super) fn skipped(&self) -> BTreeMap<Skip, usize> {
        let mut counts = self.unlisted.clone();
        counts.extend((self.disallowed > 0).then_some((Skip::Robots, self.disallowed)));
        self.skipped.values().for_each(|skip| *counts.entry(*skip).or_default() += 1);
        counts
    }

    /// Notes that robots.txt ruled out a queued URL.
    pub(super) fn disallowed(&mut self) {
        self.disallowed += 1;
    }

    /// Queues what a visited page leads to. A redirect that goes nowhere becomes the page's
    /// failure. Returns what the user should be told.
    pub(super) fn follow(
        &mut self,
        task: &Task,
        page: &mut Page,
        links: &Links,
        outline: Option<Outline>,
    ) -> Option<String> {
        self.done += 1;
        let answer = page.answer.as_ref().ok()?;
        let head = &answer.head;
        if let Some(name) = basename(&task.url).filter(|_| head.status >= 400 && page.failure.is_none()) {
            *self.errors_by_basename.entry(name.to_owned()).or_default() += 1;
        }
        if !head.is_redirect() {
            let found = self.new_links(task, links);
            let in_headers = head.headers.iter().filter_map(|(name, value)| Links::in_header(name, value));
            let in_headers = in_headers.filter(|_| task.kind == LinkKind::Page && head.status < 300);
            let found = in_headers.fold(found, |mut all, links| {
                all.extend(self.new_links(task, &links));
                all
            });
            self.follow_links(task, outline.map(|outline| (answer.seen, outline)), found);
            return None;
        }
        let target =
            head.redirect_target(&task.url).filter(|target| matches!(target.scheme(), "http" | "https"))?;
        let mut target = self.without_anchor(target);
        if target.fragment().is_none() {
            target.set_fragment(task.url.fragment());
        }
        let chain = [&task.chain[..], &[id(&task.url)]].concat();
        let got_cookie = task.got_cookie || head.headers.get("set-cookie").is_some();
        let rounds = chain.iter().filter(|each| **each == id(&target)).count();
        if rounds > if got_cookie { MOST_COOKIE_ROUNDS } else { 0 } {
            page.failure = Some("a redirect loop".into());
        } else if rounds > 0 {
            self.repeats += 1;
            self.new.push_front(Task { url: target, chain, got_cookie, ..*task });
        } else if chain.len() > MOST_REDIRECTS {
            page.failure = Some(format!("more than {MOST_REDIRECTS} redirects in a row"));
        } else {
            return self.follow_redirect(Task { url: target, chain, got_cookie, ..*task }, &task.url);
        }
        None
    }

    /// Queues the sitemaps that robots.txt names, unless the user chose the pages.
    pub(super) fn add_sitemaps(&mut self, start: &Task, sitemaps: Vec<Url>) {
        if !self.plan.scope.single_page && self.plan.seeds.is_empty() && start.kind != LinkKind::Sitemap {
            for url in sitemaps {
                self.offer(Task::found(self.without_anchor(url), LinkKind::Sitemap));
            }
        }
    }

    /// Only a browser makes a page of a route.
    fn without_anchor(&self, mut url: Url) -> Url {
        if !(self.plan.browser.is_some() && url.fragment().is_some_and(is_route)) {
            url.set_fragment(None);
        }
        url
    }

    fn add_folder(&mut self, url: &Url) {
        let (site, folder) = folder_of(url);
        if self.plan.scope.no_parent && !self.folders.iter().any(|it| it.0 == site && it.1 == folder) {
            self.folders.push((site.to_owned(), folder.to_owned()));
        }
    }

    fn follow_redirect(&mut self, next: Task, from: &Url) -> Option<String> {
        let (here, there) = (site_of(from), site_of(&next.url));
        let is_related =
            here == there || there.ends_with(&format!(".{here}")) || here.ends_with(&format!(".{there}"));
        if next.is_start && is_related && here != there {
            self.own_sites.push(there.to_owned());
        }
        if next.is_seed && is_related {
            // `/docs` turns out to be a folder, and not a page at the root.
            if self.plan.seeds.is_empty() && next.url.path().strip_suffix('/') == Some(from.path()) {
                self.folders.clear();
            }
            self.add_folder(&next.url);
        }
        if !next.is_seed {
            self.offer(next);
        } else if is_related || self.plan.scope.allows_host(&next.url, next.kind, &self.own_sites) {
            self.admit(next);
        } else {
            return Some(format!(
                "{here} redirects to {there}; to crawl that too, add --allowed-domain-for-crawling={there}"
            ));
        }
        None
    }

    /// Queues a page's new links, but for those into a trap.
    fn follow_links(&mut self, task: &Task, reading: Option<(Seen, Outline)>, found: Vec<(u64, Task)>) {
        let heeds_traps = !self.plan.scope.follow_traps;
        let reading = reading.filter(|_| heeds_traps && task.kind == LinkKind::Page);
        let page = reading.map(|(seen, outline)| self.repetition.read(task, seen, outline, &found));
        self.session_ids.linked(found.iter().map(|(_, next)| &next.url));
        for (link, mut next) in found {
            let is_page = next.kind == LinkKind::Page;
            match page.as_ref().filter(|_| is_page).map(|page| page.lineage_of(&next.url)) {
                Some(Err(trap)) => {
                    if self.trapped.len() < MOST_REMEMBERED_LINKS {
                        self.trapped.insert(id(&next.url), trap);
                    }
                    self.first_trapped.entry(trap).or_insert(next.url);
                    continue;
                }
                Some(Ok(lineage)) => next.lineage = lineage,
                None => {}
            }
            if self.queue(next) {
                self.settled_links.insert(link);
            }
        }
    }

    /// The links that are in scope and not yet queued, each with its name in `settled_links`.
    fn new_links(&mut self, task: &Task, links: &Links) -> Vec<(u64, Task)> {
        let mut found = Vec::new();
        if self.settled_links.len() > MOST_REMEMBERED_LINKS {
            self.settled_links.clear();
        }
        let base = links.base(&task.url);
        let page = &base[..Position::AfterPath];
        let (page, directory) =
            (xxh3_64(page.as_bytes()), xxh3_64(page.trim_end_matches(|each| each != '/').as_bytes()));
        let root = xxh3_64(base[..Position::BeforePath].as_bytes());
        // Resolving a link copies the base, whose length the page chooses.
        let is_too_long = base.as_str().len() > self.plan.scope.max_url_length.max(task.url.as_str().len());
        if is_too_long {
            self.skip(id(&base), Skip::MaxUrlLength);
        }
        let resolver = Url::options().base_url((!is_too_long).then_some(&base));
        let follows_pages = !self.plan.scope.single_page || task.kind == LinkKind::Sitemap;

        for (kind, reference) in links.iter() {
            let is_navigation = matches!(kind, LinkKind::Page | LinkKind::Sitemap);
            if kind == LinkKind::Base || (is_navigation && !follows_pages) {
                continue;
            }
            let context = match reference.as_bytes() {
                [b'#', ..] => xxh3_64(base[..Position::AfterQuery].as_bytes()),
                [b'?', ..] => page,
                [b'/', ..] | [b'h', b't', b't', b'p', b's', b':', b'/', b'/', ..] => root,
                _ => directory,
            };
            let link = xxh3_64_with_seed(reference.as_bytes(), context ^ kind as u64);
            if self.settled_links.contains(&link) {
                continue;
            }
            let Ok(url) = resolver.parse(reference) else {
                self.settled_links.extend((!is_too_long).then_some(link));
                continue;
            };
            let mut url = self.without_anchor(url);
            self.plan.scope.trim_query(&mut url);
            let guess = (kind == LinkKind::Page).then(|| LinkKind::by_extension(url.path())).flatten();
            let next = Task { may_be_page: guess.is_some(), ..Task::found(url, guess.unwrap_or(kind)) };
            if self.is_wanted(&next) {
                found.push((link, next));
            } else {
                self.settled_links.insert(link);
            }
            if found.len() == MOST_LINKS_AT_ONCE {
                self.follow_links(task, None, std::mem::take(&mut found));
            }
        }
        found
    }

    fn offer(&mut self, task: Task) {
        if self.is_wanted(&task) {
            self.queue(task);
        }
    }

    /// Whether a found URL is new and in scope.
    fn is_wanted(&self, task @ Task { url, kind, .. }: &Task) -> bool {
        let is_in_folder =
            |(site, folder): &(String, String)| site == site_of(url) && url.path().starts_with(folder);
        // A host that the user has added has no start folder.
        let is_free = || self.folders.iter().all(|(site, _)| site != site_of(url));
        let is_navigation = *kind == LinkKind::Page || task.may_be_page;
        matches!(url.scheme(), "http" | "https")
            && !self.seen.contains(&id(url))
            && self.plan.scope.allows_host(url, *kind, &self.own_sites)
            && self.plan.scope.allows(url, *kind)
            && (!is_navigation || is_free() || self.folders.iter().any(is_in_folder))
    }

    /// Queues a wanted URL within the limits. Returns false if it may have better luck later.
    fn queue(&mut self, mut task: Task) -> bool {
        let (scope, url) = (&self.plan.scope, &task.url);
        task.may_be_page = task.may_be_page
            && scope.allows_host(url, LinkKind::Page, &self.own_sites)
            && scope.allows(url, LinkKind::Page)
            && !scope.is_too_deep(url, LinkKind::Page);
        let errors = basename(url).and_then(|name| self.errors_by_basename.get(name));
        let skip = if self.has_login && looks_like_logout(url) {
            Skip::Logout
        } else if scope.is_too_deep(url, task.kind) {
            Skip::MaxDepth
        } else if url.as_str().len() > scope.max_url_length {
            Skip::MaxUrlLength
        } else if errors.is_some_and(|errors| *errors >= self.plan.max_errors_per_basename) {
            Skip::Basename
        } else if self.known() - self.done >= self.plan.max_queue && self.known() < self.plan.max_visited {
            Skip::MaxQueue
        } else {
            let may_wait = task.kind == LinkKind::Page && !scope.follow_traps && task.chain.is_empty();
            let task = if may_wait { self.session_ids.hold_back(task) } else { Some(task) };
            task.into_iter().for_each(|task| self.admit(task));
            return true;
        };
        self.skip(id(url), skip);
        skip != Skip::MaxQueue
    }

    fn skip(&mut self, id: u128, skip: Skip) {
        if self.skipped.len() < MOST_REMEMBERED_LINKS || self.skipped.contains_key(&id) {
            self.skipped.insert(id, skip);
        } else {
            *self.unlisted.entry(skip).or_default() += 1;
        }
    }

    fn admit(&mut self, task: Task) {
        let id = id(&task.url);
        if self.seen.contains(&id) {
            return;
        }
        if self.known() >= self.plan.max_visited {
            return self.skip(id, Skip::MaxVisited);
        }
        self.seen.insert(id);
        self.skipped.remove(&id);
        self.trapped.remove(&id);
        self.new.push_back(task);
    }
}
