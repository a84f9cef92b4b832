//! A tab with cookies and storage of its own, so that a page never depends on those before it.

use crawlcache::{Head, Headers};
use serde_json::{Value, json};
use tokio::sync::mpsc;

use super::RenderError;
use super::devtools::{DevTools, Event, text};
use super::requests::fulfilment;

/// A tab's process grows with each page.
const MOST_PAGES: u32 = 50;

pub(super) struct Tab {
    pub(super) devtools: DevTools,
    pub(super) session: String,
    /// The id of the main frame.
    pub(super) frame: String,
    events: mpsc::UnboundedReceiver<Event>,
    context: Value,
    /// That of its page.
    origin: Option<String>,
    pages: u32,
    is_washable: bool,
    is_watched: bool,
}

impl Tab {
    pub(super) async fn open(devtools: DevTools) -> Result<Self, RenderError> {
        let created = devtools.call("", "Target.createBrowserContext", json!({})).await?;
        let (listener, events) = mpsc::unbounded_channel();
        let context = created["browserContextId"].clone();
        let mut tab = Self {
            devtools,
            session: String::new(),
            frame: String::new(),
            events,
            context,
            origin: None,
            pages: 0,
            is_washable: true,
            is_watched: false,
        };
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

    /// The next event; `None` once the browser has gone.
    pub(super) async fn event(&mut self) -> Option<Event> {
        let event = self.events.recv().await?;
        match event.method.as_str() {
            "Page.frameAttached"
            | "Page.windowOpen"
            | "Target.attachedToTarget"
            | "Inspector.targetCrashed" => {
                self.is_washable = false;
            }
            "Page.frameNavigated" if event.params["frame"]["url"] != "about:blank" => {
                let origin = text(&event.params["frame"]["securityOrigin"]);
                self.is_washable &= self.origin.get_or_insert_with(|| origin.to_owned()) == origin;
            }
            _ => {}
        }
        Some(event)
    }

    /// Makes the tab as new, which costs far less than a new one. That is sure only after a page that
    /// kept to one origin, and had no frame or worker.
    pub(super) async fn wash(mut self) -> Option<Self> {
        self.pages += 1;
        let origin = self.origin.clone().filter(|_| self.is_washable && self.pages < MOST_PAGES)?;
        // The page may write until it is unloaded, and only its own origin reaches its session storage.
        let blank = format!("{origin}/.crawlcache-blank");
        self.send("Page.navigate", json!({ "url": blank }));
        loop {
            let Event { method, params, .. } = self.event().await?;
            let id = &params["requestId"];
            match method.as_str() {
                "Fetch.requestPaused" if params["request"]["url"] == blank => {
                    let head = Head::new(200, Headers::from_iter([("Content-Type", "text/html")]));
                    self.send("Fetch.fulfillRequest", fulfilment(id, &head, b"<link rel=icon href=data:,>"));
                }
                "Fetch.requestPaused" => {
                    self.send("Fetch.failRequest", json!({ "requestId": id, "errorReason": "Aborted" }))
                }
                "Page.frameNavigated" if params["frame"]["url"] == blank => break,
                _ => {}
            }
        }
        let is_cleared = self.evaluate("sessionStorage.clear(); name = ''; true".into()).await.ok()? == true;
        self.call("Storage.clearDataForOrigin", json!({ "origin": origin, "storageTypes": "all" }))
            .await
            .ok()?;
        self.devtools
            .call("", "Storage.clearCookies", json!({ "browserContextId": self.context }))
            .await
            .ok()?;
        self.call("Page.resetNavigationHistory", json!({})).await.ok()?;
        self.origin = None;
        (is_cleared && self.is_washable).then_some(self)
    }

    /// Has each page from now on keep track of its timers and the like.
    pub(super) fn watch_activity(&mut self) {
        if !std::mem::replace(&mut self.is_watched, true) {
            self.send(
                "Page.addScriptToEvaluateOnNewDocument",
                json!({ "source": include_str!("activity.js") }),
            );
        }
    }

    /// Whether nothing has happened since the wash that the next page could take for its own.
    pub(super) fn is_at_rest(&mut self) -> bool {
        let mut events = std::iter::from_fn(|| self.events.try_recv().ok());
        events.all(|event| !event.method.starts_with("Fetch.") && !event.method.starts_with("Inspector."))
    }

    /// Has every request of the page, or of a frame or worker in another process, wait for our answer.
    pub(super) fn intercept(&self, session: &str) {
        for (method, params) in [
            ("Fetch.enable", json!({})),
            ("Network.enable", json!({ "maxTotalBufferSize": 0, "maxResourceBufferSize": 0 })),
            // A script that the tab remembers from an earlier page would not be asked for, nor noted.
            ("Network.setCacheDisabled", json!({ "cacheDisabled": true })),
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
            let params = json!({ "expression": expression, "contextId": context, "returnByValue": true, "awaitPromise": true });
            Ok(devtools.call(&session, "Runtime.evaluate", params).await?["result"]["value"].take())
        }
    }
}

impl Drop for Tab {
    fn drop(&mut self) {
        self.devtools.send("", "Target.disposeBrowserContext", json!({ "browserContextId": self.context }));
    }
}
