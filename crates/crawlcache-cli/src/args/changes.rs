//! The flags of `changes` and `diff`.

use std::path::PathBuf;

use clap::{Args, ValueEnum};
use crawlcache::Invalid;
use crawlcache_crawl::changes::View;

use super::extract::LlmArgs;
use super::{CrawlArgs, ShowArgs};

#[derive(Args)]
#[command(
    after_help = "Exits with 0 if nothing changed, 2 if pages or records are new, changed or gone, 4 if the crawl was incomplete, and 1 if nothing could be compared."
)]
pub(crate) struct ChangesArgs {
    #[command(flatten)]
    pub(crate) crawl: CrawlArgs,
    #[command(flatten)]
    pub(crate) view: ViewArgs,
    #[command(flatten)]
    pub(crate) records: RecordArgs,
}

#[derive(Args)]
#[command(next_help_heading = "Records")]
pub(crate) struct RecordArgs {
    /// Compare the records on the pages; JSON with each field's type, as for extract
    #[arg(long, value_name = "FILE", conflicts_with = "ViewArgs")]
    pub(crate) schema: Option<PathBuf>,
    /// Pages and their records to learn from, as JSON, JSON Lines or CSV
    #[arg(long, value_name = "FILE", requires = "schema")]
    pub(crate) examples: Option<PathBuf>,
    /// The field that tells one record from another (repeatable) [default: the page's URL; in a list an id, link or name]
    #[arg(long, value_name = "FIELD", value_delimiter = ',', requires = "schema")]
    pub(crate) key: Vec<String>,
    /// How the records that changed are printed [default: text]
    #[arg(long, value_enum, ignore_case = true, requires = "schema")]
    pub(crate) format: Option<ChangesFormat>,
    #[command(flatten)]
    pub(crate) llm: LlmArgs,
}

#[derive(Clone, Copy, PartialEq, Eq, ValueEnum)]
pub(crate) enum ChangesFormat {
    Text,
    Jsonl,
    Csv,
}

#[derive(Args)]
pub(crate) struct DiffArgs {
    /// Compare the source, not what a reader sees
    #[arg(long, conflicts_with = "ViewArgs")]
    pub(crate) source: bool,
    #[command(flatten)]
    pub(crate) page: ShowArgs,
    #[command(flatten)]
    pub(crate) view: ViewArgs,
}

#[derive(Args)]
#[command(next_help_heading = "Comparing")]
pub(crate) struct ViewArgs {
    /// Of HTML, compare only the elements that match, such as main or '.price' (repeatable)
    #[arg(long, value_name = "CSS")]
    selector: Vec<String>,
    /// Of HTML, leave out the elements that match, such as 'time, .ad' (repeatable)
    #[arg(long, value_name = "CSS")]
    exclude: Vec<String>,
    /// Leave out JSON fields and link parameters of this name; `href` is all links, `src` all images (repeatable)
    #[arg(long, value_name = "NAME", value_delimiter = ',')]
    ignore_field: Vec<String>,
}

impl ViewArgs {
    pub(crate) fn view(&self) -> Result<View, Invalid> {
        View::new(&self.selector, &self.exclude, &self.ignore_field)
    }
}
