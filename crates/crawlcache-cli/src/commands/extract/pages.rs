//! Getting the pages: from the web through the cache, from the cache alone, or from files.

use std::path::{Path, PathBuf};

use anyhow::{Context, anyhow, bail, ensure};
use crawlcache::pages::Snapshot;
use crawlcache::{Cache, Filter, Head, Invalid, Key, Layer, Record, UrlPattern};
use crawlcache_client::{Fetcher, Profile, Transport};
use crawlcache_core::{Media, parse_url};
use crawlcache_crawl::render::{self, Renderer};
use crawlcache_html::decode_text;
use tokio::sync::Semaphore;
use url::Url;

use crate::args::ExtractArgs;

/// As many as a crawl has by default, however many cores there are.
const DOWNLOADS: usize = 3;
const MOST_REDIRECTS: usize = 20;
const JUST_REMOVED: &str = "it has just been removed from the cache";

pub(super) enum Wanted {
    Url(Url),
    File(PathBuf),
    Pattern(UrlPattern, String),
    Cached(Key, String),
    /// An example that brings its own HTML.
    Given(Url, String),
}

pub(super) struct Loaded {
    pub(super) url: Url,
    pub(super) html: String,
}

impl Loaded {
    fn rendered(snapshot: &Snapshot) -> anyhow::Result<Self> {
        Ok(Self { url: snapshot.url.parse()?, html: String::from_utf8_lossy(&snapshot.html).into() })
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

pub(super) struct Loader {
    fetcher: Fetcher,
    profile: Option<Profile>,
    browser: Option<render::Options>,
    runtime: tokio::runtime::Runtime,
    downloads: Semaphore,
    base_url: Option<Url>,
    largest_file: u32,
    include_private: bool,
}

impl Loader {
    /// Credentials go to the host of `first_url` alone.
    pub(super) fn new(
        cache: &Cache,
        args: &ExtractArgs,
        first_url: Option<&Url>,
        largest_file: u32,
    ) -> anyhow::Result<Self> {
        Ok(Self {
            fetcher: Fetcher::new(cache.clone(), args.request.transport(Transport::default())),
            profile: first_url.map(|url| args.request.profile(url)).transpose()?,
            browser: args.browser.options(&args.request)?,
            runtime: crate::commands::runtime()?,
            downloads: Semaphore::new(DOWNLOADS),
            base_url: args.base_url.clone(),
            largest_file,
            include_private: args.include_private,
        })
    }

    pub(super) fn renderer(&self) -> Option<Renderer<'_>> {
        Some(Renderer::new(&self.fetcher, self.profile.as_ref()?, self.browser.clone()?))
    }

    /// The pages, with each pattern replaced by the cached HTML (with a browser, the latest snapshots) that matches it.
    pub(super) fn expand(&self, wanted: Vec<Wanted>) -> impl Iterator<Item = anyhow::Result<Wanted>> + Send {
        wanted.into_iter().flat_map(|wanted| -> Box<dyn Iterator<Item = _> + Send> {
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
            let (include_private, mut left_out) = (self.include_private, 0);
            let mut records = records.peekable();
            let is_barred = move |record: &Result<Record, _>| {
                !include_private && record.as_ref().is_ok_and(|it| it.private)
            };
            while records.next_if(is_barred).is_some() {
                left_out += 1;
            }
            let mut pages = records
                .filter(move |record| !is_barred(record))
                .map(|record| Ok(record.map(|record| Wanted::Cached(record.key, record.url))?));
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
            Wanted::Pattern(_, text) | Wanted::Cached(_, text) => text.clone(),
        }
    }

    pub(super) fn load(&self, wanted: &Wanted, renderer: Option<&Renderer<'_>>) -> anyhow::Result<Loaded> {
        let decode = |url, head: &Head, body: &[u8]| Loaded {
            url,
            html: decode_text(body, head.media_type().parameter("charset")).into(),
        };
        match wanted {
            Wanted::Given(url, html) => Ok(Loaded { url: url.clone(), html: html.clone() }),
            Wanted::File(path) => {
                ensure!(
                    path.metadata()?.len() <= self.largest_file.into(),
                    crawlcache_html::Error::TooLarge(self.largest_file)
                );
                let own_url = Url::from_file_path(std::path::absolute(path)?).ok();
                let url = self.base_url.clone().or(own_url).context("its path cannot be made a URL")?;
                Ok(Loaded { url, html: decode_text(&std::fs::read(path)?, None).into() })
            }
            Wanted::Cached(key, _) if self.browser.is_some() => {
                Loaded::rendered(&self.fetcher.cache().pages().snapshot(key)?.context(JUST_REMOVED)?)
            }
            Wanted::Url(url) if let Some(renderer) = renderer => self.runtime.block_on(async {
                let _permit = self.downloads.acquire().await?;
                let rendered = renderer.render(url).await?;
                rendered.flaw.map_or(Ok(()), |flaw| Err(anyhow!("rendered incompletely: {flaw}")))?;
                ensure!(rendered.snapshot.status < 300, "status {}", rendered.snapshot.status);
                Loaded::rendered(&rendered.snapshot)
            }),
            Wanted::Cached(key, url) => {
                let entry = self.fetcher.cache().entries().get(key)?.context(JUST_REMOVED)?;
                Ok(decode(url.parse()?, &entry.record.head, &entry.body))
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
                        (None, None) => return Ok(decode(url, &fetched.head, &fetched.body)),
                    }
                }
                bail!("more than {MOST_REDIRECTS} redirects in a row")
            }),
            Wanted::Pattern(..) => bail!("a pattern is not one page"),
        }
    }
}
