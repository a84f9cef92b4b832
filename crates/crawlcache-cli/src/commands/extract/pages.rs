//! Getting the pages: from the web through the cache, from the cache alone, or from files.

use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::SystemTime;

use anyhow::{Context, anyhow, bail, ensure};
use crawlcache::pages::Snapshot;
use crawlcache::{Cache, Filter, Head, Invalid, Key, Layer, Mode, Record, UrlPattern};
use crawlcache_client::{Fetcher, Profile, Transport};
use crawlcache_core::{Media, parse_url};
use crawlcache_crawl::history::GonePages;
use crawlcache_crawl::render::{self, Renderer};
use crawlcache_html::decode_text;
use tokio::sync::Semaphore;
use url::Url;

use crate::args::{OptionalBrowserArgs, RequestArgs};

/// As many as a crawl has by default, however many cores there are.
const DOWNLOADS: usize = 3;
const MOST_REDIRECTS: usize = 20;
const JUST_REMOVED: &str = "it has just been removed from the cache";

pub(super) enum Wanted {
    Url(Url),
    File(PathBuf),
    Pattern(UrlPattern, String),
    Cached(Key, String, SystemTime),
    /// An example that brings its own HTML.
    Given(Url, String),
}

pub(super) struct Loaded {
    pub(super) url: Url,
    pub(super) html: String,
    /// When the site last sent or confirmed it.
    pub(super) fetched_at: Option<SystemTime>,
}

impl Loaded {
    fn rendered(snapshot: &Snapshot, fetched_at: Option<SystemTime>) -> anyhow::Result<Self> {
        Ok(Self {
            url: snapshot.url.parse()?,
            html: String::from_utf8_lossy(&snapshot.html).into(),
            fetched_at,
        })
    }
}

impl Wanted {
    /// A file is looked for in `folder` first.
    pub(super) fn parse(text: &str, folder: Option<&Path>) -> Result<Self, Invalid> {
        let paths = folder.map(|folder| folder.join(text)).into_iter().chain([PathBuf::from(text)]);
        match paths.into_iter().find(|path| path.exists()) {
            Some(path) if path.is_dir() => {
                Err(Invalid::new("page", text, "it is a folder; name the files in it"))
            }
            Some(path) => Ok(Self::File(path)),
            None if text.contains('*') && folder.is_none() => {
                Ok(Self::Pattern(text.parse()?, text.to_owned()))
            }
            None if text.contains("://") => parse_url(text).map(Self::Url),
            None => Err(Invalid::new(
                "page",
                text,
                "there is no such file, and it is neither a URL nor a pattern with *",
            )),
        }
    }

    pub(super) fn url(&self) -> Option<&Url> {
        if let Self::Url(url) = self { Some(url) } else { None }
    }
}

/// Whether the pages that a pattern matches are requested, and not just read from the cache.
fn asks_site(cache: &Cache) -> bool {
    !matches!(cache.settings().policy.mode, Mode::Replay | Mode::Offline)
}

/// A URL of the host that the first pattern names, if its pages are to be requested.
pub(super) fn first_match(cache: &Cache, wanted: &[Wanted]) -> Option<Url> {
    let named = |wanted: &Wanted| {
        let Wanted::Pattern(pattern, text) = wanted else { return None };
        let filter = Filter { url: Some(pattern.clone()), ..Filter::default() };
        let url: Url = cache.entries().records(&filter).next()?.ok()?.url.parse().ok()?;
        text.contains(url.host_str()?).then_some(url)
    };
    // Credentials are for no host that a pattern just happens to match.
    asks_site(cache)
        .then(|| wanted.iter().find_map(named).or_else(|| "http://unnamed.invalid/".parse().ok()))?
}

pub(super) struct Loader {
    fetcher: Fetcher,
    profile: Option<Profile>,
    browser: Option<render::Options>,
    runtime: tokio::runtime::Runtime,
    downloads: Semaphore,
    pub(super) base_url: Option<Url>,
    largest_file: u32,
    pub(super) include_private: bool,
    gone: AtomicU64,
}

impl Loader {
    /// Credentials go to the host of `first_url` alone.
    pub(super) fn new(
        cache: &Cache,
        (request, browser): (&RequestArgs, &OptionalBrowserArgs),
        first_url: Option<&Url>,
        largest_file: u32,
    ) -> anyhow::Result<Self> {
        Ok(Self {
            fetcher: Fetcher::new(cache.clone(), request.transport(Transport::default())),
            profile: first_url.map(|url| request.profile(url)).transpose()?,
            browser: browser.options(request)?,
            runtime: crate::commands::runtime()?,
            downloads: Semaphore::new(DOWNLOADS),
            base_url: None,
            largest_file,
            include_private: false,
            gone: AtomicU64::new(0),
        })
    }

    /// How many cached pages were left out of patterns because they are gone.
    pub(super) fn gone(&self) -> u64 {
        self.gone.load(Ordering::Relaxed)
    }

    pub(super) fn renderer(&self) -> Option<Renderer<'_>> {
        Some(Renderer::new(&self.fetcher, self.profile.as_ref()?, self.browser.clone()?))
    }

    /// The pages, with each pattern replaced by the cached HTML (with a browser, the latest snapshots) that matches it.
    pub(super) fn expand(&self, wanted: Vec<Wanted>) -> impl Iterator<Item = anyhow::Result<Wanted>> + Send {
        wanted.into_iter().flat_map(move |wanted| -> Box<dyn Iterator<Item = _> + Send> {
            let Wanted::Pattern(pattern, text) = wanted else { return Box::new([Ok(wanted)].into_iter()) };
            let layer = if self.browser.is_some() { Layer::Page } else { Layer::Http };
            let filter = Filter { layer, url: Some(pattern), statuses: vec![200], ..Filter::default() };
            let is_other =
                |record: &Record| record.method == "HEAD" || record.head.media_type().media() != Media::Html;
            let cache = self.fetcher.cache();
            let records: Box<dyn Iterator<Item = _> + Send> = if layer == Layer::Http {
                Box::new(
                    cache
                        .entries()
                        .records(&filter)
                        .filter(move |record| !record.as_ref().is_ok_and(is_other)),
                )
            } else {
                match cache.pages().latest(&filter) {
                    Ok(latest) => Box::new(latest.into_iter().map(Ok)),
                    Err(error) => return Box::new([Err(error.into())].into_iter()),
                }
            };
            let gone = match GonePages::of(cache) {
                Ok(gone) => gone,
                Err(error) => return Box::new([Err(error.into())].into_iter()),
            };
            let records = records.filter(move |record| {
                let is_gone = record.as_ref().is_ok_and(|record| gone.has(record));
                self.gone.fetch_add(is_gone.into(), Ordering::Relaxed);
                !is_gone
            });
            let page = move |record: Record| match record.url.parse() {
                Ok(url) if asks_site(cache) && record.method == "GET" => Wanted::Url(url),
                _ => Wanted::Cached(record.key, record.url, record.checked_at),
            };
            let (include_private, mut left_out) = (self.include_private, 0);
            let mut records = records.peekable();
            let is_barred = move |record: &Result<Record, _>| {
                !include_private && record.as_ref().is_ok_and(|it| it.private)
            };
            while records.next_if(is_barred).is_some() {
                left_out += 1;
            }
            let mut pages =
                records.filter(move |record| !is_barred(record)).map(move |record| Ok(page(record?)));
            let hint = if left_out > 0 { ", but for private ones, which need --include-private" } else { "" };
            let kind = if layer == Layer::Page { "rendered" } else { "cached" };
            let first = pages.next().unwrap_or_else(|| Err(anyhow!("no {kind} page matches {text:?}{hint}")));
            Box::new([first].into_iter().chain(pages))
        })
    }

    /// What output calls a page. It holds no secret.
    pub(super) fn name(&self, wanted: &Wanted) -> String {
        match wanted {
            Wanted::Url(url) | Wanted::Given(url, _) => self.fetcher.cache().stored_url(url),
            Wanted::File(path) => path.display().to_string(),
            Wanted::Pattern(_, text) | Wanted::Cached(_, text, _) => text.clone(),
        }
    }

    pub(super) fn load(&self, wanted: &Wanted, renderer: Option<&Renderer<'_>>) -> anyhow::Result<Loaded> {
        let decode = |url, head: &Head, body: &[u8], fetched_at| Loaded {
            url,
            fetched_at: Some(fetched_at),
            html: decode_text(body, head.media_type().parameter("charset")).into(),
        };
        match wanted {
            Wanted::Given(url, html) => Ok(Loaded { url: url.clone(), html: html.clone(), fetched_at: None }),
            Wanted::File(path) => {
                ensure!(
                    path.metadata()?.len() <= self.largest_file.into(),
                    crawlcache_html::Error::TooLarge(self.largest_file)
                );
                let own_url = Url::from_file_path(std::path::absolute(path)?).ok();
                let url = self.base_url.clone().or(own_url).context("its path cannot be made a URL")?;
                Ok(Loaded { url, html: decode_text(&std::fs::read(path)?, None).into(), fetched_at: None })
            }
            Wanted::Cached(key, _, at) if self.browser.is_some() => Loaded::rendered(
                &self.fetcher.cache().pages().snapshot(key)?.context(JUST_REMOVED)?,
                Some(*at),
            ),
            Wanted::Url(url) if let Some(renderer) = renderer => self.runtime.block_on(async {
                let _permit = self.downloads.acquire().await?;
                let rendered = renderer.render(url).await?;
                rendered.flaw.map_or(Ok(()), |flaw| Err(anyhow!("rendered incompletely: {flaw}")))?;
                ensure!(rendered.snapshot.status < 300, "status {}", rendered.snapshot.status);
                Loaded::rendered(&rendered.snapshot, Some(SystemTime::now() - rendered.age))
            }),
            Wanted::Cached(key, url, _) => {
                let entry = self.fetcher.cache().entries().get(key)?.context(JUST_REMOVED)?;
                Ok(decode(url.parse()?, &entry.record.head, &entry.body, entry.record.checked_at))
            }
            Wanted::Url(url) => self.runtime.block_on(async {
                let (_permit, mut url) = (self.downloads.acquire().await?, url.clone());
                for _ in 0..=MOST_REDIRECTS {
                    let request = self.profile.as_ref().context("no URL was given")?.request(&url);
                    let fetched = self.fetcher.fetch(&request).await?;
                    match (fetched.failure(), fetched.head.redirect_target(&url)) {
                        (Some(failure), _) => bail!(failure),
                        (None, Some(target)) => url = target,
                        (None, None) if fetched.head.status >= 300 => bail!("status {}", fetched.head.status),
                        (None, None) => {
                            return Ok(decode(
                                url,
                                &fetched.head,
                                &fetched.body,
                                SystemTime::now() - fetched.age,
                            ));
                        }
                    }
                }
                bail!("more than {MOST_REDIRECTS} redirects in a row")
            }),
            Wanted::Pattern(..) => bail!("a pattern is not one page"),
        }
    }
}
