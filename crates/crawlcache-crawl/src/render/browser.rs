//! A browser, and the tabs that it keeps ready.

use std::sync::Arc;
use std::time::Duration;

use serde_json::json;
use tokio::sync::Mutex;
use tokio::time::timeout;

use super::RenderError;
use super::devtools::DevTools;
use super::process::Process;
use super::tab::Tab;

/// How long a browser may take to start, or to open a tab, on a busy machine.
const PATIENCE: Duration = Duration::from_secs(60);
/// How long a page may take to let go of its tab.
const WASHING_TIME: Duration = Duration::from_secs(3);

pub(super) struct Browser {
    pub(super) devtools: DevTools,
    spare_tabs: Arc<Mutex<Vec<Tab>>>,
    _process: Process,
}

impl Browser {
    pub(super) async fn start() -> Result<Self, RenderError> {
        let (process, input, output) = Process::start()?;
        let devtools = DevTools::new(input, output);
        match timeout(PATIENCE, devtools.call("", "Browser.getVersion", json!({}))).await {
            Ok(Ok(_)) => Ok(Self { devtools, spare_tabs: Arc::default(), _process: process }),
            _ => Err(process.failure_to_start()),
        }
    }

    /// Does `work` in a blank tab. Afterwards another is made ready, while the caller goes on. That starts
    /// after `pause`, so that it need not compete with the next page's load.
    pub(super) async fn in_tab<T>(
        &self,
        pause: Duration,
        work: impl AsyncFnOnce(&mut Tab) -> Result<T, RenderError>,
    ) -> Result<T, RenderError> {
        let spare = self.spare_tabs.lock().await.pop();
        let mut tab = match spare.and_then(|mut tab| tab.is_at_rest().then_some(tab)) {
            Some(tab) => tab,
            None => open_tab(self.devtools.clone()).await?,
        };
        let done = work(&mut tab).await?;
        let (devtools, spare_tabs) = (self.devtools.clone(), Arc::clone(&self.spare_tabs));
        tokio::spawn(async move {
            tokio::time::sleep(pause).await;
            let next = match timeout(WASHING_TIME, tab.wash()).await {
                Ok(Some(washed)) => Ok(washed),
                _ => open_tab(devtools).await,
            };
            spare_tabs.lock().await.extend(next);
        });
        Ok(done)
    }
}

async fn open_tab(devtools: DevTools) -> Result<Tab, RenderError> {
    timeout(PATIENCE, Tab::open(devtools)).await.unwrap_or(Err(RenderError::BrowserDied))
}
