//! A crawler on top of the cache.
//!
//! Downloads finish in any order, but links are followed in the order their pages were queued. So
//! a crawl that a limit cuts short picks the same URLs every time, and its rerun is all hits.

mod frontier;
mod login;
mod outline;
mod pace;
mod robots;
mod scope;
mod traps;
mod visit;
mod watch;

use std::collections::{BTreeMap, HashSet};
use std::time::{Duration, Instant, SystemTime};

use crawlcache::{Head, Outcome};
use crawlcache_client::{Fetcher, Profile};
use crawlcache_html::LinkKind;
use futures_util::StreamExt;
use futures_util::stream::FuturesOrdered;
use url::Url;

use self::frontier::Frontier;
pub use self::pace::parse_rate;
pub use self::scope::{Scope, parse_filter};
use self::traps::Lineage;
pub use self::traps::Trap;
use self::visit::{Crawler, Visited};
pub use self::watch::{changes_since, record_changes_since, refreshing};
use crate::history::{Check, Crawl, Seen, Visit, name_of, record_crawl};
use crate::render;

/// How many URLs are looked up or waited for at once. The rest of the queue takes far less memory.
const MOST_RUNNING: usize = 8192;

/// What to crawl, and how hard.
#[derive(Debug, Clone)]
pub struct Plan {
    /// The start URL, headers and credentials.
    pub profile: Profile,
    /// More URLs to start from, on any host.
    pub seeds: Vec<Url>,
    /// Which links to follow.
    pub scope: Scope,
    /// Requests at once.
    pub workers: usize,
    /// The least time between two requests. Hits are not requests.
    pub interval: Duration,
    /// Whether robots.txt and its `Crawl-delay` are obeyed.
    pub obey_robots: bool,
    /// How often a URL is asked for again after a failure that may pass.
    pub retries: u32,
    /// The most URLs to visit.
    pub max_visited: usize,
    /// The most URLs to keep waiting.
    pub max_queue: usize,
    /// After this many errors for URLs with one last segment, no more of those are queued.
    pub max_errors_per_basename: usize,
    /// A larger document is stored, but not searched for links.
    pub max_html_size: u64,
    /// Renders each page, and follows the links of the result.
    pub browser: Option<render::Options>,
}

impl Plan {
    /// A polite crawl of the start host, at SiteOne Crawler's pace.
    pub fn new(profile: Profile) -> Self {
        Self {
            profile,
            seeds: Vec::new(),
            scope: Scope::default(),
            workers: 3,
            interval: Duration::from_millis(100),
            obey_robots: true,
            retries: 3,
            max_visited: 1_000_000,
            max_queue: usize::MAX,
            max_errors_per_basename: usize::MAX,
            max_html_size: 32 << 20,
            browser: None,
        }
    }

    /// Names the records of its crawls. Those in a browser see other text and links, and are kept apart.
    fn series(&self) -> crawlcache::Request {
        let start = self.profile.first_request();
        if self.browser.is_some() { start.header("Crawl", "in a browser") } else { start }
    }
}

crawlcache_core::named_enum! {
    /// Why a URL that is in scope was left out. A limit is named after its setting.
    pub enum Skip {
        /// robots.txt disallows it.
        Robots = "robots.txt",
        /// The crawl is logged in, and it is named like a link that logs out.
        Logout = "logout",
        /// Enough URLs were visited.
        MaxVisited = "max-visited-urls",
        /// The queue was full.
        MaxQueue = "max-queue-length",
        /// Its path is too deep.
        MaxDepth = "max-depth",
        /// It is too long.
        MaxUrlLength = "max-url-length",
        /// Others with its last segment kept failing.
        Basename = "max-non200-responses-per-basename",
        /// The page is too large to be searched for links. Such pages are counted, not their links.
        MaxHtmlSize = "max-html-size",
    }
}

/// Why a URL gave no answer.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum FailureKind {
    /// No connection, or the cache is offline.
    Connect,
    /// The origin took too long.
    Timeout,
    /// The reply broke off, or could not be used.
    Broken,
}

/// The origin's answer for a URL.
#[derive(Debug, Clone)]
pub struct Answer {
    /// Status and headers.
    pub head: Head,
    /// The length of the decoded body.
    pub size: u64,
    /// What the record of the crawl keeps of it.
    pub seen: Seen,
    /// Where it came from.
    pub outcome: Outcome,
    /// How long the download took, now or when it was stored.
    pub elapsed: Duration,
}

/// One visited URL.
#[derive(Debug, Clone)]
pub struct Page {
    /// As it was requested.
    pub url: Url,
    /// The reply, if there was one.
    pub answer: Result<Answer, FailureKind>,
    /// Why this counts as a failure: no reply, a ban, a challenge, a server error.
    pub failure: Option<String>,
}

/// What a crawl tells its caller as it goes.
#[derive(Debug)]
pub enum Event<'a> {
    /// A URL is done, and `known` have been queued in all.
    Page {
        /// The result.
        page: &'a Page,
        /// How many URLs have been queued, done or not.
        known: usize,
    },
    /// Something that the user should know, such as a pause that the site asked for.
    Notice(String),
}

/// How a crawl went.
#[derive(Debug, Clone, Default)]
pub struct Report {
    /// The URLs that were answered, by where the answer came from.
    pub outcomes: BTreeMap<Outcome, usize>,
    /// The URLs that failed.
    pub failures: usize,
    /// The URLs that were left out, by reason.
    pub skipped: BTreeMap<Skip, usize>,
    /// The links that were not followed since they look like a trap: how many, and the first.
    pub traps: BTreeMap<Trap, (usize, String)>,
    /// Whether it was stopped before the end.
    pub interrupted: bool,
    /// How long it took.
    pub elapsed: Duration,
}

impl Report {
    /// How many URLs had this outcome.
    pub fn count(&self, outcome: Outcome) -> usize {
        self.outcomes.get(&outcome).copied().unwrap_or_default()
    }

    /// Whether the site answered for every URL that the crawl was allowed and asked to visit.
    pub fn is_complete(&self) -> bool {
        self.reached_all() && self.failures + self.count(Outcome::Stale) == 0
    }

    fn reached_all(&self) -> bool {
        !self.interrupted
            && self.skipped.keys().all(|skip| matches!(skip, Skip::Robots | Skip::Logout | Skip::MaxDepth))
            && self.traps.keys().all(|trap| trap.is_certain())
    }
}

/// Crawls until there is nothing left or `stop` completes, and records the crawl in the cache.
pub async fn crawl(
    fetcher: &Fetcher,
    plan: &Plan,
    on_event: &dyn Fn(Event<'_>),
    stop: impl Future<Output = ()>,
) -> Report {
    let (started, started_at) = (Instant::now(), SystemTime::now());
    let plan = &mut plan.clone();
    plan.profile.control.job_started = Some((fetcher.cache().settings().clock)());
    let start = plan.series();
    let crawler = Crawler::new(fetcher, plan, on_event);
    let mut frontier = Frontier::new(plan);
    let mut report = Report::default();
    let (mut visits, mut linked_by_scripts) = (Vec::new(), HashSet::new());

    let work = async {
        let (mut running, mut done) = (FuturesOrdered::new(), 0_u64);
        loop {
            let room = MOST_RUNNING - running.len();
            running.extend(frontier.take_new(room, running.is_empty()).map(|task| crawler.visit(task)));
            let Some(Visited { task, page, links, outline, is_too_large }) = running.next().await else {
                break;
            };
            let Some(mut page) = page else {
                frontier.disallowed();
                continue;
            };
            if is_too_large {
                frontier.skip_links_of(&task.url);
            }
            let is_duplicate = frontier.is_duplicate(&task, &page, outline);
            if !is_duplicate && let Some(notice) = frontier.follow(&task, &mut page, &links, outline) {
                on_event(Event::Notice(notice));
            }
            if task.is_start {
                frontier.add_sitemaps(&task, crawler.sitemaps(&task.url));
            }
            let answer = page.answer.as_ref().ok().filter(|_| page.failure.is_none());
            match answer {
                Some(answer) => *report.outcomes.entry(answer.outcome).or_default() += 1,
                None => report.failures += 1,
            }
            if answer.is_some_and(|answer| answer.seen.is_rendered) {
                linked_by_scripts.extend(links.resolve(&task.url).map(|url| name_of(fetcher.cache(), &url)));
            }
            if task.is_compared() && !is_duplicate {
                let stale = answer.filter(|answer| answer.outcome == Outcome::Stale);
                let failure = page.failure.clone().or(stale.map(|_| "the site failed".into()));
                let url = name_of(fetcher.cache(), &page.url);
                // A redirect has led back to it, so the record has to forget that.
                let earlier = task.is_repeat().then(|| visits.iter().rposition(|it: &Visit| it.url == url));
                let was_seed = earlier.flatten().is_some_and(|place| visits.remove(place).is_seed);
                visits.push(Visit {
                    url,
                    is_seed: was_seed || (task.is_seed && task.chain.is_empty()),
                    is_sitemap: task.kind == LinkKind::Sitemap,
                    seen: answer.filter(|_| failure.is_none()).map(|answer| answer.seen),
                    check: failure.map_or(Check::Done, Check::Failed),
                });
            }
            on_event(Event::Page { page: &page, known: frontier.known() });
            // Hits never wait, and `stop` would never be looked at.
            done += 1;
            if done % 256 == 0 {
                tokio::task::yield_now().await;
            }
        }
    };
    let interrupted = tokio::select! { biased; () = stop => true, () = work => false };

    let traps = frontier.traps().map(|(trap, count, url)| (trap, (count, name_of(fetcher.cache(), url))));
    let report = Report {
        skipped: frontier.skipped(),
        traps: traps.collect(),
        interrupted,
        elapsed: started.elapsed(),
        ..report
    };
    // No stored reply shows that these are still linked.
    visits.iter().for_each(|visit| _ = linked_by_scripts.remove(&visit.url));
    let skipped = |url| Visit { url, is_seed: false, is_sitemap: false, check: Check::Skipped, seen: None };
    visits.extend(linked_by_scripts.into_iter().map(skipped));
    // A page that failed may be the one that now links to those which seem gone.
    let complete = report.reached_all() && !visits.iter().any(|it| matches!(it.check, Check::Failed(_)));
    let crawl = Crawl { started_at, complete, visits };
    fetcher.with_cache(&start, |cache, start| record_crawl(cache, start, crawl)).await;
    report
}

/// One URL to visit.
#[derive(Debug)]
struct Task {
    url: Url,
    kind: LinkKind,
    /// Only its extension says that it is no page, which is wrong for `/wiki/Node.js`.
    may_be_page: bool,
    /// The user named it, or it is where such a URL redirects to.
    is_seed: bool,
    /// Likewise, for the start URL.
    is_start: bool,
    /// The redirects that led here.
    chain: Vec<u128>,
    /// One of those set a cookie, with which a URL may answer otherwise.
    got_cookie: bool,
    lineage: Lineage,
}

impl Task {
    /// One for a URL that the crawl has found.
    fn found(url: Url, kind: LinkKind) -> Self {
        let (chain, lineage) = (Vec::new(), Lineage::default());
        Self {
            url,
            kind,
            may_be_page: false,
            is_seed: false,
            is_start: false,
            chain,
            got_cookie: false,
            lineage,
        }
    }

    fn is_repeat(&self) -> bool {
        self.got_cookie && self.chain.contains(&frontier::id(&self.url))
    }

    /// Scripts, styles, fonts and images are no pages, and their URLs change with every release.
    fn is_compared(&self) -> bool {
        matches!(self.kind, LinkKind::Page | LinkKind::File | LinkKind::Sitemap)
    }
}
