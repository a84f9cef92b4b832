//! Pages as the user's Chrome or Chromium renders them, through the cache.
//!
//! The browser starts on the first miss. It has no network of its own: each of its requests is
//! answered by the [`Fetcher`], so assets are shared, and a render works offline.

mod browser;
mod devtools;
mod load;
mod options;
mod process;
mod requests;
mod tab;

use std::sync::Arc;
use std::time::{Duration, Instant};

use crawlcache::pages::{PageHit, PageLookup, PageRequest, Received, Recording, Render, Snapshot};
use crawlcache::{Head, Invalid, Key, Outcome, Reason, Refusal, Request};
use crawlcache_client::{FetchError, Fetcher, Profile};
use futures_util::{StreamExt, stream};
use tokio::sync::Mutex;
use url::Url;

use self::browser::Browser;
use self::load::Load;
pub use self::options::{Options, Wait};
pub use self::requests::note_browser_defaults;
use self::tab::Tab;

/// The browser's language unless the user sends one, so that no machine's locale gets into a page.
const LANGUAGE: &str = "en-US,en";
/// As many as a browser sends to one host.
const CONNECTIONS: usize = 6;

/// A page, from the cache or from the browser.
#[derive(Debug, Clone)]
pub struct Rendered {
    /// The page.
    pub snapshot: Snapshot,
    /// Where it is, or would be, stored.
    pub key: Key,
    /// Where it came from. A miss is a render.
    pub outcome: Outcome,
    /// Why.
    pub reason: Reason,
    /// The time since it was rendered or confirmed.
    pub age: Duration,
    /// Why a render was not stored.
    pub refusal: Option<Refusal>,
    /// Why it may not be the whole page: a timeout, a challenge, a script or data request that failed.
    pub flaw: Option<String>,
}

impl Rendered {
    /// Offers what a browser made to the cache.
    pub fn store(render: Box<Render>, mut snapshot: Snapshot, mut recording: Recording) -> Self {
        if recording.lacks_anything() && has_text(&snapshot) {
            snapshot.missing = recording.excuse_missing();
        }
        let (outcome, reason, flaw) =
            (render.outcome(), render.reason(), recording.flaw().map(str::to_owned));
        let key = render.key();
        let refusal = render.store(&snapshot, recording).err();
        let flaw = flaw.or_else(|| (refusal == Some(Refusal::Challenge)).then(|| "a bot challenge".into()));
        Self { snapshot, key, outcome, reason, age: Duration::ZERO, refusal, flaw }
    }
}

/// Whether a page shows anything. One that does not cannot do without what it failed to get.
fn has_text(page: &Snapshot) -> bool {
    let html = String::from_utf8_lossy(&page.html);
    crawlcache_html::Document::parse(&html).is_ok_and(|page| !page.visible_text(None, None).is_empty())
}

impl From<Box<PageHit>> for Rendered {
    fn from(hit: Box<PageHit>) -> Self {
        let PageHit { snapshot, key, outcome, reason, age } = *hit;
        Self { snapshot, key, outcome, reason, age, refusal: None, flaw: None }
    }
}

/// Why there is no page.
#[derive(Debug, thiserror::Error)]
pub enum RenderError {
    /// None was found, or it does not start.
    #[error("no browser to render with: {0}")]
    NoBrowser(String),
    /// It crashed, or stopped answering.
    #[error("the browser crashed")]
    BrowserDied,
    /// The document could not be fetched.
    #[error(transparent)]
    Fetch(#[from] FetchError),
    /// The page hangs.
    #[error("{0}")]
    Timeout(String),
    /// The page cannot be shown.
    #[error("{0}")]
    Page(String),
    /// The selector to wait for is not one.
    #[error(transparent)]
    Invalid(#[from] Invalid),
}

/// Renders pages for one job, any number at once, in one browser that ends when this is dropped.
pub struct Renderer<'a> {
    fetcher: &'a Fetcher,
    profile: &'a Profile,
    options: Options,
    browser: Mutex<Option<Arc<Browser>>>,
}

impl<'a> Renderer<'a> {
    /// A renderer whose requests are made as `profile` says. No browser is started, or looked for, yet.
    pub fn new(fetcher: &'a Fetcher, profile: &'a Profile, options: Options) -> Self {
        Self { fetcher, profile, options, browser: Mutex::default() }
    }

    /// The page at `url`, whose fragment counts.
    pub async fn render(&self, url: &Url) -> Result<Rendered, RenderError> {
        let page = self.page_request(url);
        let since = Instant::now();
        let mut render = loop {
            match self.look_up(&page, Some(since)).await {
                PageLookup::Hit(hit) => return Ok(hit.into()),
                PageLookup::Render(render) => break render,
                PageLookup::Wait(pause) => tokio::time::sleep(pause).await,
            }
        };
        if let Some(hit) = revalidate(self.fetcher, &mut render, |url| self.request(url)).await {
            return Ok(hit.into());
        }
        let mut is_retry = false;
        let (snapshot, recording) = loop {
            let browser = self.browser().await?;
            let mut recording = render.record();
            let load =
                async |tab: &mut Tab| Load::new(self, tab, &mut recording).run(&page.request.url).await;
            // The next page will then be waiting for the network to stay silent.
            let pause = if self.options.wait == Wait::NetworkIdle { load::QUIET / 3 } else { Duration::ZERO };
            match browser.in_tab(pause, load).await {
                Err(RenderError::BrowserDied) => {
                    self.browser.lock().await.take_if(|current| Arc::ptr_eq(current, &browser));
                    // Another tab's page may have been to blame.
                    if std::mem::replace(&mut is_retry, true) {
                        return Err(RenderError::BrowserDied);
                    }
                }
                Err(error) => {
                    render.fail(&recording);
                    return Err(error);
                }
                Ok(snapshot) => break (snapshot, recording),
            }
        };
        Ok(Rendered::store(render, snapshot, recording))
    }

    /// The page at `url` if it is a hit, which takes no request and no browser.
    pub async fn hit(&self, url: &Url) -> Option<Rendered> {
        match self.look_up(&self.page_request(url), None).await {
            PageLookup::Hit(hit) => Some(hit.into()),
            _ => None,
        }
    }

    /// Reports the reply to a URL that is not rendered, since an earlier snapshot may now be wrong.
    pub(crate) async fn pass_over(&self, url: &Url, head: &Head) {
        let (page, head) = (self.page_request(url), head.clone());
        self.fetcher
            .with_cache(&page.request.clone(), move |cache, _| cache.pages().answered(&page, &head))
            .await;
    }

    fn request(&self, url: &Url) -> Request {
        self.fetcher.routed(self.profile.request(url))
    }

    fn page_request(&self, url: &Url) -> PageRequest {
        let mut request = self.request(url);
        request.url.set_fragment(url.fragment());
        // A page on any host may call the start host, which gets the credentials.
        let start = self.profile.start().join("/").unwrap_or_else(|_| self.profile.start().clone());
        PageRequest { request, options: self.options.key(), also_as: vec![self.request(&start)] }
    }

    async fn look_up(&self, page: &PageRequest, since: Option<Instant>) -> PageLookup {
        let owned = page.clone();
        self.fetcher.with_cache(&page.request, move |cache, _| cache.pages().lookup(&owned, since)).await
    }

    async fn browser(&self) -> Result<Arc<Browser>, RenderError> {
        let mut current = self.browser.lock().await;
        if let Some(browser) = current.as_ref().filter(|browser| !browser.devtools.is_closed()) {
            return Ok(Arc::clone(browser));
        }
        Ok(Arc::clone(current.insert(Arc::new(Browser::start().await?))))
    }
}

/// Repeats the requests of an expired snapshot, and gives it if no reply has changed. `base` makes
/// the caller's own request for a URL.
pub async fn revalidate(
    fetcher: &Fetcher,
    render: &mut Render,
    base: impl Fn(&Url) -> Request,
) -> Option<Box<PageHit>> {
    let mut check = render.check()?;
    loop {
        let requests = check.next_requests(&base);
        if requests.is_empty() {
            return render.confirm(check);
        }
        let is_public = !fetcher.is_local(render.url()).await;
        for request in &requests {
            if is_public && fetcher.is_local(&request.url).await {
                return None;
            }
        }
        let replies = stream::iter(&requests).map(|request| fetcher.fetch(request)).buffered(CONNECTIONS);
        let mut replies = replies.enumerate();
        while let Some((index, reply)) = replies.next().await {
            let Ok(reply) = reply else {
                check.failed(index).then_some(())?;
                continue;
            };
            check.answered(
                index,
                Received { head: &reply.head, body: &reply.body, age: reply.age },
                reply.outcome,
            );
        }
    }
}
