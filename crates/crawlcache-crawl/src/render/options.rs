//! How a page is rendered.

use std::fmt;
use std::str::FromStr;
use std::time::Duration;

use crawlcache::{Invalid, UrlPattern};
use crawlcache_client::Device;
use serde_json::{Value, json};

/// When a page counts as ready.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub enum Wait {
    /// It has loaded, no request or short timer is pending, and its DOM is still.
    #[default]
    Settled,
    /// It has loaded, and made no request for half a second.
    NetworkIdle,
    /// Its `load` event has fired.
    Load,
    /// Its `DOMContentLoaded` event has fired.
    DomContentLoaded,
    /// It has an element that matches this CSS selector.
    Selector(String),
}

impl FromStr for Wait {
    type Err = Invalid;

    fn from_str(text: &str) -> Result<Self, Invalid> {
        match (text.to_ascii_lowercase().as_str(), text.strip_prefix("selector:")) {
            ("settled", _) => Ok(Self::Settled),
            ("networkidle", _) => Ok(Self::NetworkIdle),
            ("load", _) => Ok(Self::Load),
            ("domcontentloaded", _) => Ok(Self::DomContentLoaded),
            (_, Some(selector)) => Ok(Self::Selector(selector.into())),
            _ => Err(Invalid::new(
                "wait",
                text,
                "use settled, networkidle, load, domcontentloaded or selector:CSS",
            )),
        }
    }
}

impl fmt::Display for Wait {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Settled => formatter.write_str("settled"),
            Self::NetworkIdle => formatter.write_str("networkidle"),
            Self::Load => formatter.write_str("load"),
            Self::DomContentLoaded => formatter.write_str("domcontentloaded"),
            Self::Selector(selector) => write!(formatter, "selector:{selector}"),
        }
    }
}

/// How pages are rendered. All but the timeout is part of a snapshot's key.
#[derive(Debug, Clone)]
pub struct Options {
    /// When a page is ready.
    pub wait: Wait,
    /// How long a page may take to get there.
    pub timeout: Duration,
    /// Picks the size of the screen.
    pub device: Device,
    /// Whether to take a screenshot.
    pub screenshot: bool,
    /// CSS selectors. The first element that is shown of each is clicked, in this order.
    pub clicks: Vec<String>,
    /// Whether to scroll down, after the clicks, until nothing more comes.
    pub scroll: bool,
    pub(super) blocked: Vec<(String, UrlPattern)>,
}

impl Default for Options {
    fn default() -> Self {
        Self {
            wait: Wait::default(),
            timeout: Duration::from_secs(30),
            device: Device::default(),
            screenshot: false,
            clicks: Vec::new(),
            scroll: false,
            blocked: Vec::new(),
        }
    }
}

impl Options {
    /// Refuses the requests whose URL matches `pattern`. Those do not count as failures.
    pub fn block(&mut self, pattern: &str) -> Result<(), Invalid> {
        self.blocked.push((pattern.to_owned(), pattern.parse()?));
        Ok(())
    }

    pub(super) fn key(&self) -> String {
        let blocked: Vec<_> = self.blocked.iter().map(|(text, _)| text).collect();
        let key = json!([self.wait.to_string(), self.device.name(), self.screenshot, blocked]);
        if self.has_actions() { json!([key, self.clicks, self.scroll]) } else { key }.to_string()
    }

    pub(super) fn has_actions(&self) -> bool {
        self.scroll || !self.clicks.is_empty()
    }

    /// The parameters of `Emulation.setDeviceMetricsOverride`.
    pub(super) fn metrics(&self) -> Value {
        let (width, height) = match self.device {
            Device::Desktop => (1280, 720),
            Device::Tablet => (800, 1280),
            Device::Mobile => (412, 915),
        };
        json!({ "width": width, "height": height, "deviceScaleFactor": 1, "mobile": self.device != Device::Desktop })
    }
}
