//! The flags of `crawl`.

use std::path::{Path, PathBuf};
use std::time::Duration;

use clap::Args;
use crawlcache::{Invalid, UrlPattern};
use crawlcache_core::parse_url;
use crawlcache_core::units::parse_size;
use crawlcache_crawl::{Plan, Scope, parse_filter, parse_rate};
use crawlcache_html::LinkKind;
use url::Url;

use super::text_file::{read_lines, unquote};
use super::{OptionalBrowserArgs, RequestArgs, StorageArgs, checked};

#[derive(Args)]
#[command(after_help = "SiteOne Crawler's short flags work too, such as -u, -w, -rps and -hcd.")]
pub(crate) struct CrawlArgs {
    /// The page or sitemap to start from; more may follow
    #[arg(value_name = "URL", value_parser = checked(parse_url))]
    urls: Vec<Url>,
    /// The same, as a flag
    #[arg(long, value_parser = checked(parse_url))]
    url: Option<Url>,
    /// A file with a URL on each line; the first is the start unless one is given
    #[arg(long, value_name = "FILE")]
    url_list: Option<PathBuf>,
    /// A file with a flag on each line, which the command line overrides
    #[arg(long, value_name = "FILE")]
    config_file: Option<PathBuf>,
    /// Requests at once
    #[arg(long, value_name = "N", default_value_t = 3, value_parser = clap::value_parser!(u16).range(1..=1000))]
    workers: u16,
    /// Requests a second, for the whole crawl; hits do not count
    #[arg(long = "max-reqs-per-sec", value_name = "RATE", default_value = "10", value_parser = checked(parse_rate))]
    interval: Duration,
    /// How often a URL is asked for again after no reply or a server error
    #[arg(long, value_name = "N", default_value_t = 3, value_parser = clap::value_parser!(u32).range(..=100))]
    retries: u32,
    /// Obey neither robots.txt nor its Crawl-delay
    #[arg(long)]
    ignore_robots_txt: bool,
    /// Show no progress bar
    #[arg(long)]
    pub(crate) hide_progress_bar: bool,
    /// Also write the JSON output to this file
    #[arg(long, value_name = "FILE")]
    pub(crate) output_json_file: Option<String>,
    /// Also write the text output to this file
    #[arg(long, value_name = "FILE")]
    pub(crate) output_text_file: Option<String>,
    #[command(flatten)]
    scope: ScopeArgs,
    #[command(flatten)]
    limits: LimitArgs,
    #[command(flatten)]
    pub(crate) browser: OptionalBrowserArgs,
    #[command(flatten)]
    pub(crate) request: RequestArgs,
    #[command(flatten)]
    pub(crate) storage: StorageArgs,
}

#[derive(Args)]
#[command(next_help_heading = "Scope")]
struct ScopeArgs {
    /// Only the start pages and their assets
    #[arg(long)]
    single_page: bool,
    /// Only the pages in the start URL's folder and below
    #[arg(long)]
    no_parent: bool,
    /// Follow links that look like a calendar, a session id or an endless path
    #[arg(long)]
    follow_traps: bool,
    /// The most path segments of a page: /a/b has 2; 0 is no limit
    #[arg(long, value_name = "N", default_value_t = 0)]
    max_depth: usize,
    /// Only URLs in which this is found (repeatable)
    #[arg(long, alias = "include-regexp", value_name = "REGEX")]
    include_regex: Vec<String>,
    /// No URLs in which this is found (repeatable)
    #[arg(long, alias = "ignore-regexp", value_name = "REGEX")]
    ignore_regex: Vec<String>,
    /// Apply those two to pages, not to assets
    #[arg(long)]
    regex_filtering_only_for_pages: bool,
    /// Crawl this host too; * is any text (repeatable)
    #[arg(long, value_name = "HOST", value_delimiter = ',', value_parser = checked(UrlPattern::for_host))]
    allowed_domain_for_crawling: Vec<UrlPattern>,
    /// Fetch assets from this host too; * is any text (repeatable)
    #[arg(long, value_name = "HOST", value_delimiter = ',', value_parser = checked(UrlPattern::for_host))]
    allowed_domain_for_external_files: Vec<UrlPattern>,
    /// Drop the query of found URLs
    #[arg(long)]
    remove_query_params: bool,
    /// Keep only this parameter in found URLs (repeatable)
    #[arg(long, value_name = "NAME", value_delimiter = ',')]
    keep_query_param: Vec<String>,
    /// Fetch pages only
    #[arg(long)]
    disable_all_assets: bool,
    /// Fetch no scripts
    #[arg(long)]
    disable_javascript: bool,
    /// Fetch no style sheets
    #[arg(long)]
    disable_styles: bool,
    /// Fetch no fonts
    #[arg(long)]
    disable_fonts: bool,
    /// Fetch no images
    #[arg(long)]
    disable_images: bool,
    /// Fetch no documents, archives, audio or video
    #[arg(long)]
    disable_files: bool,
}

#[derive(Args)]
#[command(next_help_heading = "Limits")]
struct LimitArgs {
    /// The most URLs to visit
    #[arg(long, value_name = "N", default_value_t = 1_000_000, value_parser = clap::value_parser!(u32).range(1..))]
    max_visited_urls: u32,
    /// The most URLs to keep waiting
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u32).range(1..))]
    max_queue_length: Option<u32>,
    /// Skip longer URLs
    #[arg(long, value_name = "N", default_value_t = 8000)]
    max_url_length: usize,
    /// After this many 404s for URLs with one last segment, queue no more of those
    #[arg(long, value_name = "N")]
    max_non200_responses_per_basename: Option<usize>,
    /// A larger page is stored, but not searched for links
    #[arg(long, value_name = "SIZE", default_value = "32MiB", value_parser = checked(parse_size))]
    max_html_size: u64,
}

impl CrawlArgs {
    pub(crate) fn has_start(&self) -> bool {
        self.url.is_some() || !self.urls.is_empty() || self.url_list.is_some()
    }

    pub(crate) fn plan(&self) -> Result<Plan, Invalid> {
        let listed = self.url_list.as_deref().map(read_url_list).transpose()?.unwrap_or_default();
        let mut urls = self.url.iter().chain(&self.urls).cloned().chain(listed);
        let start = urls
            .next()
            .ok_or_else(|| Invalid::new("URL", "", "give one to start from, with --url or --url-list"))?;
        Ok(Plan {
            seeds: urls.collect(),
            scope: Scope { max_url_length: self.limits.max_url_length, ..self.scope.scope()? },
            workers: self.workers.into(),
            interval: self.interval,
            obey_robots: !self.ignore_robots_txt,
            max_visited: self.limits.max_visited_urls as usize,
            max_queue: self.limits.max_queue_length.map_or(usize::MAX, |length| length as usize),
            retries: self.retries,
            max_errors_per_basename: self.limits.max_non200_responses_per_basename.unwrap_or(usize::MAX),
            max_html_size: self.limits.max_html_size,
            browser: self.browser.options(&self.request)?,
            ..Plan::new(self.request.profile(&start)?)
        })
    }
}

impl ScopeArgs {
    fn scope(&self) -> Result<Scope, Invalid> {
        let filters = |lists: &[String]| {
            lists.iter().flat_map(|list| split_filters(list)).map(parse_filter).collect::<Result<_, _>>()
        };
        let assets = [
            (self.disable_javascript, LinkKind::Script),
            (self.disable_styles, LinkKind::Style),
            (self.disable_fonts, LinkKind::Font),
            (self.disable_images, LinkKind::Image),
            (self.disable_files, LinkKind::File),
        ];
        Ok(Scope {
            page_hosts: self.allowed_domain_for_crawling.clone(),
            asset_hosts: self.allowed_domain_for_external_files.clone(),
            include: filters(&self.include_regex)?,
            ignore: filters(&self.ignore_regex)?,
            filter_pages_only: self.regex_filtering_only_for_pages,
            single_page: self.single_page,
            no_parent: self.no_parent,
            follow_traps: self.follow_traps,
            max_depth: Some(self.max_depth).filter(|depth| *depth > 0),
            disabled: assets
                .into_iter()
                .filter(|(off, _)| *off || self.disable_all_assets)
                .map(|(_, kind)| kind)
                .collect(),
            kept_parameters: match self.remove_query_params {
                true => Some(Vec::new()),
                false => Some(self.keep_query_param.clone()).filter(|kept| !kept.is_empty()),
            },
            ..Scope::default()
        })
    }
}

/// Splits at commas, but not at those within brackets, as in `{1,3}`, nor at `\,`.
fn split_filters(list: &str) -> impl Iterator<Item = &str> {
    let (mut depth, mut escaped) = (0_u32, false);
    let separates = move |character: char| {
        match character {
            _ if std::mem::take(&mut escaped) => {}
            '\\' => escaped = true,
            '(' | '[' | '{' => depth += 1,
            ')' | ']' | '}' => depth = depth.saturating_sub(1),
            ',' => return depth == 0,
            _ => {}
        }
        false
    };
    list.split(separates).filter(|filter| !filter.is_empty())
}

/// A URL on each line, or a table with a column of them, which may have a heading.
fn read_url_list(path: &Path) -> Result<Vec<Url>, Invalid> {
    let invalid = |why: String| Invalid::new("URL list", &path.display().to_string(), why);
    let is_table = path.extension().is_some_and(|extension| extension.eq_ignore_ascii_case("csv"));
    let mut lines = read_lines(path, "URL list")?;
    let is_url = |cell: &str| cell.starts_with("http://") || cell.starts_with("https://");
    let is_heading = |line: &str| {
        !line.contains("://") && (line.contains([' ', '\t', ',', ';']) || !line.contains(['.', ':']))
    };
    let headings = if lines.iter().any(|(_, line)| line.contains("://")) {
        lines.iter().take_while(|(_, it)| is_heading(it)).count()
    } else {
        0
    };
    let heading: String = lines.drain(..headings).next_back().map_or_default(|(_, line)| line);
    let parse = |(number, line): (usize, String)| {
        // A URL may hold a comma or a semicolon, so those part cells only in what is plainly a table.
        let parts_cells = |separator: &char| {
            let starts_url =
                line.split('?').next().is_some_and(|path| path.contains(&format!("{separator}http")));
            line.contains(*separator)
                && (*separator == '\t'
                    || is_table
                    || heading.contains(*separator)
                    || line.contains('"')
                    || starts_url)
        };
        let cells: Vec<String> = match ['\t', ';', ','].into_iter().find(parts_cells) {
            Some(separator) => {
                let mut reader = csv::ReaderBuilder::new();
                let mut rows = reader
                    .has_headers(false)
                    .delimiter(separator as u8)
                    .from_reader(line.as_bytes())
                    .into_records();
                rows.next().and_then(Result::ok).iter().flatten().map(|cell| cell.trim().to_owned()).collect()
            }
            None => vec![unquote(&line).to_owned()],
        };
        match &cells.iter().filter(|cell| is_url(cell) || cells.len() == 1).collect::<Vec<_>>()[..] {
            [] if cells.iter().all(String::is_empty) => None,
            [] => Some(Err(invalid(format!("line {number} has no URL")))),
            [url] if !url.contains(" http://") && !url.contains(" https://") => {
                Some(parse_url(url).map_err(|error| invalid(format!("line {number}: {error}"))))
            }
            _ => Some(Err(invalid(format!("line {number} has more than one URL; put one on each line")))),
        }
    };
    let urls: Vec<Url> = lines.into_iter().filter_map(parse).collect::<Result<_, _>>()?;
    if urls.is_empty() { Err(invalid("it has no URL".into())) } else { Ok(urls) }
}
