//! The flags of `changes` and `diff`.

use clap::Args;
use crawlcache::Invalid;
use crawlcache_crawl::changes::View;

use super::{CrawlArgs, ShowArgs};

#[derive(Args)]
#[command(
    after_help = "Exits with 2 if pages are new, changed or gone, else with 1 if any failed, else with 0."
)]
pub(crate) struct ChangesArgs {
    #[command(flatten)]
    pub(crate) crawl: CrawlArgs,
    #[command(flatten)]
    pub(crate) view: ViewArgs,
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
