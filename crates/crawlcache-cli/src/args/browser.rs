//! The flags of rendering.

use std::path::PathBuf;
use std::time::Duration;

use clap::Args;
use crawlcache::{Invalid, Settings, Ttl};
use crawlcache_crawl::render::{Options, Wait};
use url::Url;

use super::request::parse_timeout;
use super::{RequestArgs, StorageArgs, checked};

#[derive(Args)]
#[command(next_help_heading = "Browser")]
pub(crate) struct BrowserArgs {
    /// When a page is ready: settled, networkidle, load, domcontentloaded or selector:CSS
    #[arg(long, value_name = "WAIT", default_value = "settled", value_parser = checked(str::parse::<Wait>))]
    browser_wait: Wait,
    /// How long a page may take to get ready
    #[arg(long, value_name = "SECONDS", default_value = "30", value_parser = checked(parse_timeout))]
    browser_timeout: Duration,
    /// Click the first element that matches and is shown, if there is one (repeatable)
    #[arg(long, value_name = "CSS")]
    browser_click: Vec<String>,
    /// Scroll down until nothing more comes
    #[arg(long)]
    browser_scroll: bool,
    /// Refuse the browser's requests for these URLs, such as '*.tracker.example/*' (repeatable)
    #[arg(long, value_name = "PATTERN")]
    browser_block: Vec<String>,
    /// How long a rendered page is served unchecked [default: as long as the replies that it was made from]
    #[arg(long, value_name = "DURATION", value_parser = checked(str::parse::<Ttl>))]
    page_ttl: Option<Ttl>,
}

impl BrowserArgs {
    pub(crate) fn options(&self, request: &RequestArgs) -> Result<Options, Invalid> {
        let mut options = Options::default();
        (options.wait, options.timeout) = (self.browser_wait.clone(), self.browser_timeout);
        (options.clicks, options.scroll) = (self.browser_click.clone(), self.browser_scroll);
        options.device = request.device;
        self.browser_block.iter().try_for_each(|pattern| options.block(pattern))?;
        Ok(options)
    }

    pub(crate) fn apply(&self, settings: Settings) -> Settings {
        Settings { page_ttl: self.page_ttl, ..settings }
    }
}

/// For the commands that render only when asked to.
#[derive(Args)]
#[command(next_help_heading = "Browser")]
pub(crate) struct OptionalBrowserArgs {
    /// Use each page as Chrome or Chromium renders it
    #[arg(long)]
    browser: bool,
    #[command(flatten)]
    pub(crate) settings: BrowserArgs,
}

impl OptionalBrowserArgs {
    pub(crate) fn options(&self, request: &RequestArgs) -> Result<Option<Options>, Invalid> {
        self.browser.then(|| self.settings.options(request)).transpose()
    }
}

#[derive(Args)]
pub(crate) struct RenderArgs {
    /// The URL
    #[arg(value_parser = checked(crawlcache_core::parse_url))]
    pub(crate) url: Url,
    /// Also write a PNG of the screen to this file
    #[arg(long, value_name = "FILE")]
    pub(crate) screenshot: Option<PathBuf>,
    #[command(flatten)]
    pub(crate) browser: BrowserArgs,
    #[command(flatten)]
    pub(crate) request: RequestArgs,
    #[command(flatten)]
    pub(crate) storage: StorageArgs,
}
