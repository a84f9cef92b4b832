//! A browser, and its tabs.

use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Duration;

use serde_json::{Value, json};
use tokio::sync::{Mutex, mpsc};
use tokio::time::timeout;

use super::RenderError;
use super::devtools::{DevTools, Event, text};
use super::process::Process;

/// How long a browser may take to start, or to open a tab, on a busy machine.
const PATIENCE: Duration = Duration::from_secs(60);
/// A page has the processor to itself for this long. After that it is mostly waited for.
const HEAD_START: Duration = Duration::from_millis(100);

pub(super) struct Browser {
    pub(super) devtools: DevTools,
    spare_tabs: Mutex<Vec<Tab>>,
    pages: AtomicUsize,
    _process: Process,
}

/// A tab with cookies and storage of its own, so that a page never depends on those before it.
pub(super) struct Tab {
    pub(super) devtools: DevTools,
    pub(super) session: String,
    /// The id of the main frame.
    pub(super) frame: String,
    pub(super) events: mpsc::UnboundedReceiver<Event>,
    context: Value,
}

impl Browser {
    pub(super) async fn start() -> Result<Self, RenderError> {
        let (process, input, output) = Process::start()?;
        let devtools = DevTools::new(input, output);
        match timeout(PATIENCE, devtools.call("", "Browser.getVersion", json!({}))).await {
            Ok(Ok(_)) => Ok(Self {
                devtools,
                spare_tabs: Mutex::default(),
                pages: AtomicUsize::new(0),
                _process: process,
            }),
            _ => Err(process.failure_to_start()),
        }
    }

    /// Does `work` in a new tab. From the second page on, the next one's tab is opened meanwhile.
    pub(super) async fn in_tab<T>(
        &self,
        work: impl AsyncFnOnce(Tab) -> Result<T, RenderError>,
    ) -> Result<T, RenderError> {
        let spare = self.spare_tabs.lock().await.pop();
        let tab = match spare {
            Some(tab) => tab,
            None => self.open_tab().await?,
        };
        let prepare = async {
            if self.pages.fetch_add(1, Ordering::Relaxed) > 0 {
                tokio::time::sleep(HEAD_START).await;
                let next = self.open_tab().await;
                self.spare_tabs.lock().await.extend(next);
            }
        };
        tokio::join!(work(tab), prepare).0
    }

    async fn open_tab(&self) -> Result<Tab, RenderError> {
        timeout(PATIENCE, Tab::open(self.devtools.clone())).await.unwrap_or(Err(RenderError::BrowserDied))
    }
}

impl Tab {
    async fn open(devtools: DevTools) -> Result<Self, RenderError> {
        let created = devtools.call("", "Target.createBrowserContext", json!({})).await?;
        let (listener, events) = mpsc::unbounded_channel();
        let context = created["browserContextId"].clone();
        let mut tab = Self { devtools, session: String::new(), frame: String::new(), events, context };
        let (devtools, context) = (&tab.devtools, &tab.context);
        devtools.send(
            "",
            "Browser.setDownloadBehavior",
            json!({ "behavior": "deny", "browserContextId": context }),
        );
        let blank = json!({ "url": "about:blank", "browserContextId": context });
        tab.frame = text(&devtools.call("", "Target.createTarget", blank).await?["targetId"]).into();
        let attach = json!({ "targetId": tab.frame, "flatten": true });
        tab.session = text(&devtools.call("", "Target.attachToTarget", attach).await?["sessionId"]).into();
        devtools.listen(&tab.session, listener);
        tab.intercept(&tab.session);
        tab.send("Inspector.enable", json!({}));
        tab.call("Page.enable", json!({})).await?;
        Ok(tab)
    }

    /// Has every request of the page, or of a frame or worker in another process, wait for our answer.
    pub(super) fn intercept(&self, session: &str) {
        for (method, params) in [
            ("Fetch.enable", json!({})),
            ("Network.enable", json!({ "maxTotalBufferSize": 0, "maxResourceBufferSize": 0 })),
            ("Network.setBypassServiceWorker", json!({ "bypass": true })),
            (
                "Target.setAutoAttach",
                json!({ "autoAttach": true, "waitForDebuggerOnStart": true, "flatten": true }),
            ),
        ] {
            self.devtools.send(session, method, params);
        }
    }

    pub(super) fn send(&self, method: &str, params: Value) {
        self.devtools.send(&self.session, method, params);
    }

    pub(super) fn call(
        &self,
        method: &str,
        params: Value,
    ) -> impl Future<Output = Result<Value, RenderError>> + use<> {
        self.devtools.call(&self.session, method, params)
    }

    /// The value of an expression, evaluated where the page's scripts cannot redefine what it uses.
    pub(super) fn evaluate(
        &self,
        expression: String,
    ) -> impl Future<Output = Result<Value, RenderError>> + use<> {
        let world = self
            .call("Page.createIsolatedWorld", json!({ "frameId": self.frame, "worldName": "crawlcache" }));
        let (devtools, session) = (self.devtools.clone(), self.session.clone());
        async move {
            let context = world.await?["executionContextId"].take();
            let params = json!({ "expression": expression, "contextId": context, "returnByValue": true });
            Ok(devtools.call(&session, "Runtime.evaluate", params).await?["result"]["value"].take())
        }
    }
}

impl Drop for Tab {
    fn drop(&mut self) {
        self.devtools.send("", "Target.disposeBrowserContext", json!({ "browserContextId": self.context }));
    }
}
