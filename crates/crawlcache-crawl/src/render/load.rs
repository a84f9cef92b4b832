//! One page in one tab: answering its requests until it is ready.

use std::collections::{HashMap, HashSet};
use std::rc::Rc;
use std::time::Duration;

use base64::Engine;
use bytes::Bytes;
use crawlcache::pages::{Purpose, Received, Recording, Sent, Snapshot};
use crawlcache::{Jar, Mode};
use crawlcache_client::{FetchError, Fetched};
use crawlcache_core::{Media, units};
use futures_util::future::{LocalBoxFuture, OptionFuture};
use futures_util::stream::FuturesUnordered;
use futures_util::{FutureExt, StreamExt};
use serde_json::{Value, json};
use tokio::sync::Semaphore;
use tokio::time::{Instant, sleep_until, timeout};
use url::Url;

use super::devtools::{Event, text};
use super::tab::Tab;
use super::{RenderError, Renderer, Wait, requests};

/// How long the network must be silent to count as idle, as in Playwright and Puppeteer.
pub(super) const QUIET: Duration = Duration::from_millis(500);
/// How long the network may be silent while a page waits for a timer.
const LONGEST_SILENCE: Duration = Duration::from_millis(2500);
const POLL: Duration = Duration::from_millis(20);
/// How long a page that ran out of time gets to hand over what it has.
const LAST_CHANCE: Duration = Duration::from_secs(2);

/// A request that the browser waits on.
struct Paused {
    session: String,
    id: Value,
    sent: Option<Sent>,
    is_page: bool,
    is_script: bool,
}

pub(super) struct Load<'a> {
    renderer: &'a Renderer<'a>,
    tab: &'a mut Tab,
    recording: &'a mut Recording,
    jar: Jar,
    downloads: FuturesUnordered<LocalBoxFuture<'a, (Paused, Download)>>,
    connections: HashMap<String, Rc<Semaphore>>,
    /// That of the main frame's last document.
    status: u16,
    is_local: bool,
    has_committed: bool,
    has_loaded: bool,
    active_at: Instant,
    /// The requests that the page has begun and not yet read to their end.
    unfinished: HashSet<String>,
    /// It has a frame or a worker, whose timers we do not see.
    has_helpers: bool,
    /// The last reply was a late script, which may still be compiling.
    may_be_compiling: bool,
}

impl<'a> Load<'a> {
    pub(super) fn new(renderer: &'a Renderer<'a>, tab: &'a mut Tab, recording: &'a mut Recording) -> Self {
        Self {
            renderer,
            tab,
            recording,
            jar: Jar::own(),
            downloads: FuturesUnordered::new(),
            connections: HashMap::new(),
            status: 0,
            is_local: false,
            has_committed: false,
            has_loaded: false,
            active_at: Instant::now(),
            unfinished: HashSet::new(),
            has_helpers: false,
            may_be_compiling: false,
        }
    }

    pub(super) async fn run(mut self, url: &Url) -> Result<Snapshot, RenderError> {
        let options = &self.renderer.options;
        self.is_local = self.renderer.fetcher.is_local(url).await;
        self.emulate(&self.tab.session);
        self.tab.send("Emulation.setDeviceMetricsOverride", options.metrics());
        if options.wait == Wait::Settled || options.has_actions() {
            self.tab.watch_activity();
        }
        self.tab.send("Page.navigate", json!({ "url": url.as_str() }));
        let mut snapshot = match timeout(options.timeout, self.act_and_read()).await {
            Ok(ready) => ready?,
            Err(_) => {
                let late = format!("timed out after {}", units::show_duration(options.timeout));
                self.recording.spoil(format!("{late}, waiting for {}", options.wait));
                let read =
                    timeout(LAST_CHANCE, self.read(None, None)).await.ok().and_then(Result::ok).flatten();
                read.filter(|_| self.has_committed).ok_or(RenderError::Timeout(late))?
            }
        };
        snapshot.replies = self.recording.replies();
        if options.screenshot {
            let late = RenderError::Timeout("timed out taking the screenshot".into());
            snapshot.screenshot = Some(timeout(options.timeout, self.screenshot()).await.or(Err(late))??);
        }
        Ok(snapshot)
    }

    fn emulate(&self, session: &str) {
        let profile = self.renderer.profile;
        let own = profile.request(profile.start()).headers;
        let language = own.text("accept-language").unwrap_or(super::LANGUAGE);
        let languages: Vec<_> = language.split(',').filter_map(|each| each.split(';').next()).collect();
        let params = json!({ "userAgent": own.text("user-agent"), "acceptLanguage": languages.join(",") });
        self.tab.devtools.send(session, "Network.setUserAgentOverride", params);
    }

    async fn act_and_read(&mut self) -> Result<Snapshot, RenderError> {
        let options = &self.renderer.options;
        if options.has_actions() {
            let mut page = self.wait_until(&Wait::Settled).await?;
            for selector in &options.clicks {
                match self.act(format!("({})({})", include_str!("click.js"), json!(selector))).await? {
                    Value::Bool(false) => {}
                    Value::String(_) => return Err(not_css(selector)),
                    _ => page = self.wait_until(&Wait::Settled).await?,
                }
            }
            let elements = |page: &Snapshot| page.html.iter().filter(|byte| **byte == b'<').count();
            let mut goes_on = options.scroll;
            while goes_on {
                let (before, has_moved) =
                    (elements(&page), self.act(include_str!("scroll.js").into()).await?);
                page = self.wait_until(&Wait::Settled).await?;
                goes_on = has_moved == true || elements(&page) > before;
            }
        }
        self.wait_until(&options.wait).await
    }

    /// The value of a script that does what a visitor would; null if that took the page elsewhere.
    async fn act(&mut self, script: String) -> Result<Value, RenderError> {
        let value = self.during(self.tab.evaluate(script)).await?;
        self.active_at = Instant::now();
        Ok(value.unwrap_or_default())
    }

    /// What `read.js` has to find before a page counts as settled. The longer the silence, the less.
    fn need(&self) -> Option<&'static str> {
        let silence = self.active_at.elapsed();
        (silence < LONGEST_SILENCE).then_some(if silence < QUIET { "still" } else { "not waiting" })
    }

    async fn wait_until(&mut self, wait: &Wait) -> Result<Snapshot, RenderError> {
        let selector = if let Wait::Selector(selector) = wait { Some(selector.as_str()) } else { None };
        let mut not_before = Instant::now();
        loop {
            let ready_at = match wait {
                Wait::Settled | Wait::NetworkIdle => {
                    let is_in_sight =
                        !self.has_helpers && !self.may_be_compiling && self.unfinished.is_empty();
                    let silence = if *wait == Wait::Settled && is_in_sight { Duration::ZERO } else { QUIET };
                    (self.has_loaded && self.downloads.is_empty()).then(|| self.active_at + silence)
                }
                Wait::Load | Wait::DomContentLoaded => self.has_loaded.then_some(not_before),
                Wait::Selector(_) => self.has_committed.then_some(not_before),
            };
            let due = OptionFuture::from(ready_at.map(|time| sleep_until(time.max(not_before))));
            if self.step(due).await?.is_none() {
                continue;
            }
            let need = self.need().filter(|_| *wait == Wait::Settled);
            let (active_at, read) = (self.active_at, self.read(selector, need));
            match self.during(read).await? {
                // A script that was busy meanwhile may have asked for more.
                Ok(Some(page))
                    if !matches!(wait, Wait::Settled | Wait::NetworkIdle) || self.active_at == active_at =>
                {
                    return Ok(page);
                }
                Err(error @ RenderError::Invalid(_)) => return Err(error),
                _ => not_before = Instant::now() + POLL,
            }
        }
    }

    /// Handles one event or reply, unless `other` gives a value first.
    async fn step<T>(&mut self, other: impl Future<Output = Option<T>>) -> Result<Option<T>, RenderError> {
        tokio::select! {
            biased;
            event = self.tab.event() => self.on_event(event.ok_or(RenderError::BrowserDied)?)?,
            Some((paused, fetched)) = self.downloads.next() => self.answer(&paused, fetched)?,
            Some(value) = other => return Ok(Some(value)),
        }
        Ok(None)
    }

    /// Goes on serving the page until `work` is done.
    async fn during<T>(&mut self, work: impl Future<Output = T>) -> Result<T, RenderError> {
        let mut work = std::pin::pin!(work);
        loop {
            if let Some(done) = self.step((&mut work).map(Some)).await? {
                return Ok(done);
            }
        }
    }

    /// The page as it is now; `None` if it has nothing that matches `selector`.
    fn read(
        &self,
        selector: Option<&str>,
        need: Option<&str>,
    ) -> impl Future<Output = Result<Option<Snapshot>, RenderError>> + use<> {
        let value =
            self.tab.evaluate(format!("({})({}, {})", include_str!("read.js"), json!(selector), json!(need)));
        let (status, selector) = (self.status, selector.unwrap_or_default().to_owned());
        async move {
            let mut value = value.await?;
            match value.get_mut("html").map(Value::take) {
                Some(Value::String(html)) => {
                    let url = text(&value["url"]).to_owned();
                    Ok(Some(Snapshot { url, status, html: html.into(), ..Snapshot::default() }))
                }
                _ if value == "invalid" => Err(not_css(&selector)),
                _ => Ok(None),
            }
        }
    }

    async fn screenshot(&mut self) -> Result<Bytes, RenderError> {
        let shot = self.tab.call("Page.captureScreenshot", json!({ "format": "png" }));
        let png = base64::engine::general_purpose::STANDARD.decode(text(&self.during(shot).await??["data"]));
        png.map(Bytes::from).map_err(|error| RenderError::Page(format!("no screenshot: {error}")))
    }

    fn on_event(&mut self, Event { session, method, params }: Event) -> Result<(), RenderError> {
        let is_main = session == self.tab.session;
        let wants_load = self.renderer.options.wait != Wait::DomContentLoaded;
        match method.as_str() {
            "Fetch.requestPaused" => self.on_request(session, &params),
            "Network.requestWillBeSent" if !self.is_blocked(&params["request"]["url"]) => {
                self.unfinished.insert(text(&params["requestId"]).into());
                self.active_at = Instant::now();
            }
            "Network.loadingFinished" | "Network.loadingFailed" => {
                if self.unfinished.remove(text(&params["requestId"])) {
                    self.active_at = Instant::now();
                }
            }
            "Page.frameAttached" => self.has_helpers = true,
            "Network.webSocketCreated" if !self.is_blocked(&params["url"]) => {
                self.recording.spoil("it opens a WebSocket, which cannot go through the cache".into());
            }
            "Page.frameNavigated" if params["frame"]["id"] == self.tab.frame && self.status != 0 => {
                if params["frame"]["unreachableUrl"].is_string() {
                    return Err(RenderError::Page(format!(
                        "the browser cannot show it (status {})",
                        self.status
                    )));
                }
                (self.has_committed, self.has_loaded) = (true, false);
            }
            "Page.loadEventFired" if is_main => self.has_loaded = self.has_committed,
            "Page.domContentEventFired" if is_main && !wants_load => self.has_loaded = self.has_committed,
            "Page.javascriptDialogOpening" => {
                let leaves = params["type"] == "beforeunload";
                self.tab.devtools.send(&session, "Page.handleJavaScriptDialog", json!({ "accept": leaves }));
            }
            "Target.attachedToTarget" => {
                let child = text(&params["sessionId"]);
                self.has_helpers = true;
                self.tab.intercept(child);
                self.emulate(child);
                self.tab.devtools.send(child, "Runtime.runIfWaitingForDebugger", json!({}));
            }
            "Inspector.targetCrashed" | "Inspector.detached" if is_main => {
                return Err(RenderError::Page("the page crashed its tab".into()));
            }
            _ => {}
        }
        Ok(())
    }

    fn is_blocked(&self, url: &Value) -> bool {
        let url = text(url).replacen("ws", "http", usize::from(text(url).starts_with("ws")));
        self.renderer.options.blocked.iter().any(|(_, pattern)| pattern.matches(&url))
    }

    fn on_request(&mut self, session: String, event: &Value) {
        let (fetcher, options) = (self.renderer.fetcher, &self.renderer.options);
        let kind = text(&event["resourceType"]);
        let is_page = kind == "Document" && event["frameId"] == self.tab.frame;
        let mut paused = Paused {
            session,
            id: event["requestId"].clone(),
            sent: None,
            is_page,
            is_script: kind == "Script",
        };
        let is_icon = kind == "Other" && text(&event["request"]["headers"]["Accept"]).starts_with("image/");
        if !is_page
            && (is_icon || matches!(kind, "Media" | "Ping") || self.is_blocked(&event["request"]["url"]))
        {
            return self.refuse(&paused);
        }
        let request = requests::request(event, self.renderer.profile, self.jar);
        let Some(mut request) = request.map(|request| fetcher.routed(request)) else {
            self.recording.spoil("it makes a request that cannot go through the cache".into());
            return self.refuse(&paused);
        };
        self.active_at = Instant::now();
        if requests::is_preflight(&request) {
            if fetcher.cache().settings().policy.mode == Mode::Offline {
                let allowed = requests::fulfilment(&paused.id, &requests::permission(&request), &[]);
                return self.tab.devtools.send(&paused.session, "Fetch.fulfillRequest", allowed);
            }
        } else if let Some(purpose) = Purpose::of(kind, options.screenshot) {
            paused.sent = Some(self.recording.sending(&mut request, purpose));
        }
        let host = self.connections.entry(request.url.authority().to_owned());
        let connections = Rc::clone(host.or_insert_with(|| Rc::new(Semaphore::new(super::CONNECTIONS))));
        let (is_local, profile) = (self.is_local, self.renderer.profile);
        let download = async move {
            if !is_local && fetcher.is_local(&request.url).await {
                return (paused, Download::Local(request.url.origin().ascii_serialization()));
            }
            let _connection = connections.acquire().await;
            let reply = requests::download(fetcher, &request).await;
            reply.iter().for_each(|reply| profile.keep_cookies(&request.url, reply));
            (paused, Download::Made(reply))
        };
        self.downloads.push(download.boxed_local());
    }

    fn refuse(&self, paused: &Paused) {
        let params = json!({ "requestId": paused.id, "errorReason": "Failed" });
        self.tab.devtools.send(&paused.session, "Fetch.failRequest", params);
    }

    fn answer(&mut self, paused: &Paused, download: Download) -> Result<(), RenderError> {
        self.active_at = Instant::now();
        self.may_be_compiling = paused.is_script && self.has_loaded;
        let Fetched { head, body, age, .. } = match download {
            Download::Made(Ok(fetched)) => fetched,
            Download::Local(origin) => {
                self.recording.spoil(format!("it asks for a local address, {origin}"));
                self.refuse(paused);
                return Ok(());
            }
            Download::Made(Err(error)) if paused.is_page => return Err(error.into()),
            Download::Made(Err(error)) => {
                paused.sent.iter().for_each(|sent| self.recording.failed(sent, &error.to_string()));
                self.refuse(paused);
                return Ok(());
            }
        };
        if let Some(sent) = paused.sent.clone() {
            self.recording.answered(sent, Received { head: &head, body: &body, age });
        }
        if paused.is_page {
            let media = head.media_type();
            if !head.is_redirect()
                && (body.is_empty() || !(media.media() == Media::Html || media.0.is_empty()))
            {
                let what = if body.is_empty() { "empty".into() } else { media.essence() };
                return Err(RenderError::Page(format!("not an HTML page (status {}, {what})", head.status)));
            }
            (self.status, self.has_committed, self.has_loaded) = (head.status, false, false);
        }
        self.tab.devtools.send(
            &paused.session,
            "Fetch.fulfillRequest",
            requests::fulfilment(&paused.id, &head, &body),
        );
        Ok(())
    }
}

fn not_css(selector: &str) -> RenderError {
    crawlcache::Invalid::new("selector", selector, "it is not CSS").into()
}

#[allow(clippy::large_enum_variant, reason = "the small one is rare")]
enum Download {
    Made(Result<Fetched, FetchError>),
    /// A public page may not call this origin.
    Local(String),
}
