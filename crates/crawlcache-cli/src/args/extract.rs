//! The flags of `extract` and `selectors`.

use std::num::NonZero;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use clap::{Args, Subcommand, ValueEnum};
use crawlcache::{Invalid, Ttl, UrlPattern};
use crawlcache_core::units::{parse_duration, parse_size};
use crawlcache_extract::Llm;
use crawlcache_extract::{Limits, Options};
use url::Url;

use super::{OptionalBrowserArgs, RequestArgs, StorageArgs, checked};

#[derive(Args)]
#[command(
    after_help = "Exits with 1 if a page could not be loaded, 3 if there are no records, and 4 if a page was refused or a value unclear."
)]
pub(crate) struct ExtractArgs {
    /// URLs, HTML files, or patterns with * for the cached pages that match, such as 'example.com/item/*'
    #[arg(value_name = "PAGE", required_unless_present = "examples")]
    pub(crate) pages: Vec<String>,
    /// JSON with each field's type, such as {"title": "string", "price": "number?"}, or a JSON Schema
    #[arg(long, value_name = "FILE")]
    pub(crate) schema: PathBuf,
    /// Pages and their records to learn from, as JSON, JSON Lines or CSV
    #[arg(long, value_name = "FILE")]
    pub(crate) examples: Option<PathBuf>,
    /// How records are printed
    #[arg(long, value_enum, default_value = "jsonl", ignore_case = true)]
    pub(crate) format: Format,
    /// The URL that HTML files came from, which gives their site and resolves their links
    #[arg(long, value_name = "URL", value_parser = checked(crawlcache_core::parse_url))]
    pub(crate) base_url: Option<Url>,
    /// Let a pattern also match the pages of logins and other identities
    #[arg(long)]
    pub(crate) include_private: bool,
    /// How many pages to work on at once [default: one for each core]
    #[arg(long, value_name = "N")]
    pub(crate) jobs: Option<NonZero<u8>>,
    /// How long after it was learned a selector set is used
    #[arg(long, value_name = "DURATION", default_value = "forever", value_parser = checked(str::parse::<Ttl>))]
    selectors_ttl: Ttl,
    /// A larger page is refused
    #[arg(long, value_name = "SIZE", default_value = "32MiB", value_parser = checked(parse_size))]
    max_html_size: u64,
    /// A page with more levels of elements is refused
    #[arg(long, value_name = "N", default_value_t = Limits::default().depth)]
    max_html_depth: usize,
    #[command(flatten)]
    llm: LlmArgs,
    #[command(flatten)]
    pub(crate) browser: OptionalBrowserArgs,
    #[command(flatten)]
    pub(crate) request: RequestArgs,
    #[command(flatten)]
    pub(crate) storage: StorageArgs,
}

#[derive(Args)]
pub(crate) struct LlmArgs {
    /// An OpenAI-compatible API to get examples from; its key is taken from $CRAWLCACHE_LLM_KEY
    #[arg(long, value_name = "URL", requires = "llm_model", help_heading = "LLM")]
    llm_url: Option<String>,
    /// The model's name
    #[arg(long, value_name = "NAME", requires = "llm_url", help_heading = "LLM")]
    llm_model: Option<String>,
    /// The most calls in this run
    #[arg(long, value_name = "N", default_value_t = Options::default().budget, help_heading = "LLM")]
    llm_budget: u64,
    /// The longest wait for one reply [default: 120]
    #[arg(long, value_name = "SECONDS", value_parser = checked(parse_duration), help_heading = "LLM")]
    llm_timeout: Option<Duration>,
    /// How many tokens the model takes, with its reply; a page is cut to fit [default: 4096 on Ollama's port]
    #[arg(long, value_name = "TOKENS", value_parser = clap::value_parser!(u32).range(i64::from(Llm::SMALLEST_CONTEXT)..), help_heading = "LLM")]
    llm_context: Option<u32>,
}

#[derive(Clone, Copy, PartialEq, Eq, ValueEnum)]
pub(crate) enum Format {
    Jsonl,
    Csv,
}

impl ExtractArgs {
    pub(crate) fn options(&self) -> Result<Options, Invalid> {
        let limits =
            Limits { size: self.max_html_size.try_into().unwrap_or(u32::MAX), depth: self.max_html_depth };
        Ok(Options { ttl: self.selectors_ttl, limits, ..self.llm.options()? })
    }
}

impl LlmArgs {
    pub(crate) fn options(&self) -> Result<Options, Invalid> {
        let mut options = Options { budget: self.llm_budget, ..Options::default() };
        if let Some((url, model)) = self.llm_url.as_ref().zip(self.llm_model.as_ref()) {
            let mut llm = Llm::new(url, model, None)?;
            llm.timeout = self.llm_timeout.unwrap_or(llm.timeout);
            llm.context = self.llm_context.or(llm.context);
            options.synthesizer = Some(Arc::new(llm));
        }
        Ok(options)
    }
}

#[derive(Subcommand)]
pub(crate) enum SelectorsCommand {
    /// List the sets
    Ls {
        /// Only this host's
        #[arg(long, value_parser = checked(UrlPattern::for_host))]
        host: Option<UrlPattern>,
    },
    /// Print a set, in the form that edit takes
    Show {
        /// Its id
        id: String,
    },
    /// Replace a set's selectors; examples no longer change it
    Edit {
        /// Its id
        id: String,
        /// The new set
        file: PathBuf,
    },
    /// Remove sets
    #[group(required = true, multiple = false)]
    Rm {
        /// Their ids
        ids: Vec<String>,
        /// All of this host's, and the memory of pages that could not be learned
        #[arg(long, value_parser = checked(UrlPattern::for_host))]
        host: Option<UrlPattern>,
        /// The same for every host
        #[arg(long)]
        all: bool,
    },
}
