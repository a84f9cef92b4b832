//! Which links a crawl follows.

use crawlcache::{Invalid, UrlPattern};
use crawlcache_html::LinkKind;
use regex::{Regex, RegexBuilder};
use url::Url;

/// Which links a crawl follows. The default is every page and asset of the start host.
#[derive(Debug, Clone)]
pub struct Scope {
    /// More hosts whose pages are crawled; see [`UrlPattern::for_host`].
    pub page_hosts: Vec<UrlPattern>,
    /// More hosts whose assets are fetched.
    pub asset_hosts: Vec<UrlPattern>,
    /// If there are any, a URL must match one.
    pub include: Vec<Regex>,
    /// A URL must match none.
    pub ignore: Vec<Regex>,
    /// Whether those two leave assets alone.
    pub filter_pages_only: bool,
    /// Follow no links to other pages.
    pub single_page: bool,
    /// Follow links to pages only in the folders of the start URLs, and below.
    pub no_parent: bool,
    /// Follow links even where they look like a trap.
    pub follow_traps: bool,
    /// The most path segments that a page may have.
    pub max_depth: Option<usize>,
    /// The longest URL.
    pub max_url_length: usize,
    /// The kinds of asset that are not fetched.
    pub disabled: Vec<LinkKind>,
    /// If set, the only query parameters that found URLs keep.
    pub kept_parameters: Option<Vec<String>>,
}

impl Default for Scope {
    fn default() -> Self {
        Self {
            page_hosts: Vec::new(),
            asset_hosts: Vec::new(),
            include: Vec::new(),
            ignore: Vec::new(),
            filter_pages_only: false,
            single_page: false,
            no_parent: false,
            follow_traps: false,
            max_depth: None,
            max_url_length: 8000,
            disabled: Vec::new(),
            kept_parameters: None,
        }
    }
}

impl Scope {
    /// `own` are the sites of the start URL, as [`site_of`] names them.
    pub(super) fn allows_host(&self, url: &Url, kind: LinkKind, own: &[String]) -> bool {
        let listed = |hosts: &[UrlPattern]| hosts.iter().any(|host| host.matches(url.as_str()));
        own.iter().any(|site| site == site_of(url))
            || listed(&self.page_hosts)
            || (is_asset(kind) && listed(&self.asset_hosts))
    }

    pub(super) fn allows(&self, url: &Url, kind: LinkKind) -> bool {
        let matches = |filters: &[Regex]| filters.iter().any(|filter| filter.is_match(url.as_str()));
        // A sitemap is the way to the pages that `include` asks for.
        let is_included = self.include.is_empty() || kind == LinkKind::Sitemap || matches(&self.include);
        !self.disabled.contains(&kind)
            && ((is_asset(kind) && self.filter_pages_only) || (is_included && !matches(&self.ignore)))
    }

    pub(super) fn is_too_deep(&self, url: &Url, kind: LinkKind) -> bool {
        let depth = || url.path().split('/').filter(|segment| !segment.is_empty()).count();
        kind == LinkKind::Page && self.max_depth.is_some_and(|most| depth() > most)
    }

    pub(super) fn trim_query(&self, url: &mut Url) {
        let (Some(kept), Some(query)) = (&self.kept_parameters, url.query()) else { return };
        let is_kept = |parameter: &&str| {
            url::form_urlencoded::parse(parameter.as_bytes())
                .next()
                .is_some_and(|(name, _)| kept.iter().any(|each| *each == name))
        };
        let query = query.split('&').filter(is_kept).collect::<Vec<_>>().join("&");
        url.set_query(Some(query.as_str()).filter(|query| !query.is_empty()));
    }
}

fn is_asset(kind: LinkKind) -> bool {
    !matches!(kind, LinkKind::Page | LinkKind::Sitemap)
}

/// A URL's site and its path up to the last slash.
pub(super) fn folder_of(url: &Url) -> (&str, &str) {
    (site_of(url), url.path().trim_end_matches(|each| each != '/'))
}

/// Host and port. HTTP and HTTPS are one site, and so are `www.` and the bare name.
pub(super) fn site_of(url: &Url) -> &str {
    let site = &url[url::Position::BeforeHost..url::Position::AfterPort];
    site.trim_prefix("www.")
}

/// Parses a regular expression, bare or between `/`, `#`, `~` or `%` with flags after it.
pub fn parse_filter(text: &str) -> Result<Regex, Invalid> {
    let delimited = text
        .chars()
        .next()
        .filter(|first| "/#~%".contains(*first))
        .and_then(|first| text[1..].rsplit_once(first));
    // `/docs/api` is a bare path, not the pattern `docs` with the flags `api`.
    let (pattern, flags) = delimited
        .filter(|(_, flags)| flags.chars().all(|flag| "imsuxU".contains(flag)))
        .unwrap_or((text, ""));
    RegexBuilder::new(pattern).case_insensitive(flags.contains('i')).build().map_err(|error| {
        let why = error.to_string();
        Invalid::new(
            "regular expression",
            text,
            why.lines().last().unwrap_or_default().trim_start_matches("error: "),
        )
    })
}
