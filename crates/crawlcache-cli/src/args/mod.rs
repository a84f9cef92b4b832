//! The command line.

mod browser;
mod cache;
mod changes;
mod crawl;
mod extract;
mod filter;
mod proxy;
mod request;
pub(crate) mod siteone;
mod text_file;
mod transfer;

use std::ffi::OsStr;
use std::net::{SocketAddr, ToSocketAddrs};

use clap::builder::TypedValueParser;
use clap::{Args, Parser, Subcommand, ValueEnum};
use crawlcache::Invalid;
use url::Url;

pub(crate) use self::browser::{OptionalBrowserArgs, RenderArgs};
pub(crate) use self::cache::{Common, KeyArgs, PolicyArgs, StorageArgs, expand_placeholders};
pub(crate) use self::changes::{ChangesArgs, ChangesFormat, DiffArgs};
pub(crate) use self::crawl::CrawlArgs;
pub(crate) use self::extract::{ExtractArgs, Format, SelectorsCommand};
pub(crate) use self::filter::FilterArgs;
pub(crate) use self::proxy::ProxyArgs;
pub(crate) use self::request::{OneRequest, RequestArgs};
pub(crate) use self::text_file::read_text;
pub(crate) use self::transfer::{CopyArgs, ExportArgs, ImportArgs};

/// A cache for crawlers and scrapers: fetch every page once.
#[derive(Parser)]
#[command(
    name = "crawlcache",
    version,
    args_override_self = true,
    propagate_version = true,
    max_term_width = 110
)]
#[command(
    after_help = "Without a command, the flags are those of crawl: crawlcache --url=https://example.com/"
)]
pub(crate) struct Cli {
    #[command(subcommand)]
    pub(crate) command: Command,
    #[command(flatten)]
    pub(crate) common: Common,
}

#[derive(Subcommand)]
pub(crate) enum Command {
    /// Crawl a site into the cache
    Crawl(Box<CrawlArgs>),
    /// Fetch one URL through the cache, and print its body
    Get(Box<GetArgs>),
    /// Extract records from pages, with selectors learned from examples or an LLM
    Extract(Box<ExtractArgs>),
    /// List, read, edit or remove the selector sets
    Selectors {
        #[command(subcommand)]
        command: Option<SelectorsCommand>,
    },
    /// Give any tool the cache, as an HTTP and HTTPS proxy
    Proxy(Box<ProxyArgs>),
    /// Print a page as a browser renders it, starting one only if the page has changed
    Render(Box<RenderArgs>),
    /// List the stored replies
    Ls(LsArgs),
    /// Show what is stored for a URL
    Show(ShowArgs),
    /// Say why a request would hit or miss
    Explain(Box<OneRequest>),
    /// List the pages that are new, changed and gone since the crawl before
    Changes(Box<ChangesArgs>),
    /// Show how a page changed, word by word
    Diff(Box<DiffArgs>),
    /// Show what the cache holds and what it has saved
    Stats,
    /// Look into the cache in a browser
    Ui(UiArgs),
    /// Remove stored replies
    Rm(RmArgs),
    /// Drop damaged entries, apply the size cap and free unused space
    Gc(GcArgs),
    /// Check every entry against its checksums
    Verify,
    /// Bring in a WARC, HAR or JSON Lines file, or the cache of Scrapy, Apify or SiteOne
    Import(Box<ImportArgs>),
    /// Write the stored replies as WARC, HAR or JSON Lines
    Export(Box<ExportArgs>),
    /// Copy one cache into another
    Copy(Box<CopyArgs>),
    /// Serve a small site on this machine, crawl it twice and show what was saved
    Demo,
    /// Print the script that lets your shell complete these commands
    Completions {
        /// The shell
        shell: clap_complete::Shell,
    },
}

#[derive(Clone, Copy, PartialEq, Eq, ValueEnum)]
pub(crate) enum Output {
    Text,
    Json,
}

#[derive(Args)]
pub(crate) struct GetArgs {
    #[command(flatten)]
    pub(crate) request: OneRequest,
    /// Follow at most this many redirects; with 0 the redirect is the reply
    #[arg(long, value_name = "N", default_value_t = 20, help_heading = "Request")]
    pub(crate) max_redirects: usize,
    #[command(flatten)]
    pub(crate) storage: StorageArgs,
}

#[derive(Args)]
pub(crate) struct LsArgs {
    #[command(flatten)]
    pub(crate) filter: FilterArgs,
    /// List rendered pages instead of replies
    #[arg(long)]
    pub(crate) rendered: bool,
    /// List at most this many [default: 1000 in a terminal, else all]
    #[arg(long, value_name = "N")]
    pub(crate) limit: Option<usize>,
}

#[derive(Args)]
pub(crate) struct ShowArgs {
    /// The URL
    #[arg(value_parser = checked(crawlcache_core::parse_url))]
    pub(crate) url: Url,
    #[command(flatten)]
    pub(crate) key: KeyArgs,
}

#[derive(Args)]
pub(crate) struct UiArgs {
    /// A port, or a loopback address and port
    #[arg(long, value_name = "ADDRESS", default_value = "127.0.0.1:8081", value_parser = checked(parse_address))]
    pub(crate) listen: SocketAddr,
}

#[derive(Args)]
pub(crate) struct RmArgs {
    #[command(flatten)]
    pub(crate) filter: FilterArgs,
    /// Remove everything
    #[arg(long, conflicts_with = "FilterArgs")]
    pub(crate) all: bool,
}

#[derive(Args)]
pub(crate) struct GcArgs {
    /// Also remove the replies that are past their TTL
    #[arg(long)]
    pub(crate) expired: bool,
    #[command(flatten)]
    pub(crate) freshness: cache::FreshnessArgs,
    #[command(flatten)]
    pub(crate) storage: StorageArgs,
}

/// Where a server listens: `host:port`, or a port on loopback.
fn parse_address(text: &str) -> Result<SocketAddr, Invalid> {
    let whole = if text.parse::<u16>().is_ok() { format!("127.0.0.1:{text}") } else { text.into() };
    let address = whole.to_socket_addrs().ok().and_then(|all| all.min_by_key(SocketAddr::is_ipv6));
    address.ok_or_else(|| Invalid::new("address", text, "use host:port, such as 127.0.0.1:8080"))
}

/// A value parser whose error does not repeat the raw value, which may hold a password.
#[derive(Clone)]
struct Checked<T>(fn(&str) -> Result<T, Invalid>);

fn checked<T>(parse: fn(&str) -> Result<T, Invalid>) -> Checked<T> {
    Checked(parse)
}

impl<T: Clone + Send + Sync + 'static> TypedValueParser for Checked<T> {
    type Value = T;

    fn parse_ref(&self, _: &clap::Command, arg: Option<&clap::Arg>, value: &OsStr) -> Result<T, clap::Error> {
        self.0(&value.to_string_lossy()).map_err(|error| {
            let flag = arg.and_then(clap::Arg::get_long).map_or_default(|long| format!("--{long}: "));
            clap::Error::raw(clap::error::ErrorKind::ValueValidation, format!("{flag}{error}\n"))
        })
    }
}
