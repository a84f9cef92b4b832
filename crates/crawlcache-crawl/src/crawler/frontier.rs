//! The URLs that a crawl has seen, and the limits on taking more.

use std::collections::{BTreeMap, HashMap, HashSet};

use crawlcache_html::{LinkKind, Links};
use url::{Position, Url};
use xxhash_rust::xxh3::{xxh3_64, xxh3_64_with_seed, xxh3_128};

use super::scope::site_of;
use super::{Page, Plan, Skip, Task};

const MOST_REDIRECTS: usize = 20;
const MOST_REMEMBERED_LINKS: usize = 1 << 20;

pub(super) struct Frontier<'a> {
    plan: &'a Plan,
    own_sites: Vec<String>,
    seen: HashSet<u128>,
    /// Links that are dealt with, by directory and reference. Most links are on many pages, and
    /// this spares resolving them again.
    settled_links: foldhash::HashSet<u64>,
    skipped: HashMap<u128, Skip>,
    /// Skips for which `skipped` had no room. A URL may be among them twice.
    unlisted: BTreeMap<Skip, usize>,
    disallowed: usize,
    errors_by_basename: HashMap<String, usize>,
    new: Vec<Task>,
    done: usize,
}

fn id(url: &Url) -> u128 {
    xxh3_128(url[..Position::AfterQuery].as_bytes())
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
            seen: HashSet::new(),
            settled_links: HashSet::default(),
            skipped: HashMap::new(),
            unlisted: BTreeMap::new(),
            disallowed: 0,
            errors_by_basename: HashMap::new(),
            new: Vec::new(),
            done: 0,
        };
        for (index, url) in std::iter::once(start).chain(&plan.seeds).enumerate() {
            let is_sitemap =
                [".xml", ".xml.gz"].iter().any(|end| url.path().to_ascii_lowercase().ends_with(end));
            let kind = if is_sitemap { LinkKind::Sitemap } else { LinkKind::Page };
            frontier.admit(Task {
                url: url.clone(),
                kind,
                may_be_page: false,
                is_seed: true,
                is_start: index == 0,
                chain: Vec::new(),
            });
        }
        frontier
    }

    pub(super) fn take_new(&mut self) -> impl Iterator<Item = Task> {
        self.new.drain(..)
    }

    pub(super) fn known(&self) -> usize {
        self.seen.len() - self.disallowed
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
    pub(super) fn follow(&mut self, task: &Task, page: &mut Page, links: &Links) -> Option<String> {
        self.done += 1;
        let head = &page.answer.as_ref().ok()?.head;
        if let Some(name) = basename(&task.url).filter(|_| head.status >= 400 && page.failure.is_none()) {
            *self.errors_by_basename.entry(name.to_owned()).or_default() += 1;
        }
        if !head.is_redirect() {
            self.follow_links(task, links);
            return None;
        }
        let target =
            head.redirect_target(&task.url).filter(|target| matches!(target.scheme(), "http" | "https"))?;
        let chain = [&task.chain[..], &[id(&task.url)]].concat();
        if chain.contains(&id(&target)) {
            page.failure = Some("a redirect loop".into());
        } else if chain.len() > MOST_REDIRECTS {
            page.failure = Some(format!("more than {MOST_REDIRECTS} redirects in a row"));
        } else {
            return self.follow_redirect(Task { url: target, chain, ..*task }, &task.url);
        }
        None
    }

    /// Queues the sitemaps that robots.txt names, unless the user chose the pages.
    pub(super) fn add_sitemaps(&mut self, start: &Url, sitemaps: Vec<Url>) {
        if !self.plan.scope.single_page && self.plan.seeds.is_empty() && !start.path().contains(".xml") {
            for url in sitemaps {
                self.offer(Task {
                    url,
                    kind: LinkKind::Sitemap,
                    may_be_page: false,
                    is_seed: false,
                    is_start: false,
                    chain: Vec::new(),
                });
            }
        }
    }

    fn follow_redirect(&mut self, next: Task, from: &Url) -> Option<String> {
        let (here, there) = (site_of(from), site_of(&next.url));
        let is_related =
            here == there || there.ends_with(&format!(".{here}")) || here.ends_with(&format!(".{there}"));
        if next.is_start && is_related && here != there {
            self.own_sites.push(there.to_owned());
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

    fn follow_links(&mut self, task: &Task, links: &Links) {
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
                [b'?', ..] => page,
                [b'/', ..] | [b'h', b't', b't', b'p', b's', b':', b'/', b'/', ..] => root,
                _ => directory,
            };
            let link = xxh3_64_with_seed(reference.as_bytes(), context ^ kind as u64);
            if self.settled_links.contains(&link) {
                continue;
            }
            let is_settled = resolver.parse(reference).map_or(!is_too_long, |mut url| {
                self.plan.scope.trim_query(&mut url);
                let guess = (kind == LinkKind::Page).then(|| LinkKind::by_extension(url.path())).flatten();
                let (kind, may_be_page) = (guess.unwrap_or(kind), guess.is_some());
                self.offer(Task {
                    url,
                    kind,
                    may_be_page,
                    is_seed: false,
                    is_start: false,
                    chain: Vec::new(),
                })
            });
            if is_settled {
                self.settled_links.insert(link);
            }
        }
    }

    /// Queues a found URL if it is in scope. Returns false if it may have better luck later.
    fn offer(&mut self, mut task: Task) -> bool {
        let (scope, url) = (&self.plan.scope, &task.url);
        if !matches!(url.scheme(), "http" | "https")
            || self.seen.contains(&id(url))
            || !scope.allows_host(url, task.kind, &self.own_sites)
            || !scope.allows(url, task.kind)
        {
            return true;
        }
        task.may_be_page = task.may_be_page
            && scope.allows_host(url, LinkKind::Page, &self.own_sites)
            && scope.allows(url, LinkKind::Page)
            && !scope.is_too_deep(url, LinkKind::Page);
        let errors = basename(url).and_then(|name| self.errors_by_basename.get(name));
        let skip = if scope.is_too_deep(url, task.kind) {
            Skip::MaxDepth
        } else if url.as_str().len() > scope.max_url_length {
            Skip::MaxUrlLength
        } else if errors.is_some_and(|errors| *errors >= self.plan.max_errors_per_basename) {
            Skip::Basename
        } else if self.known() - self.done >= self.plan.max_queue && self.known() < self.plan.max_visited {
            Skip::MaxQueue
        } else {
            self.admit(task);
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

    fn admit(&mut self, mut task: Task) {
        let id = id(&task.url);
        if self.seen.contains(&id) {
            return;
        }
        if self.known() >= self.plan.max_visited {
            return self.skip(id, Skip::MaxVisited);
        }
        self.seen.insert(id);
        self.skipped.remove(&id);
        task.url.set_fragment(None);
        self.new.push(task);
    }
}
