//! Traps in which each page leads to another that says nothing new.

use crawlcache_html::LinkKind;
use url::{Position, Url};

use super::Trap;
use super::dates::month_in;
use crate::crawler::Task;
use crate::crawler::outline::Outline;
use crate::history::Seen;

/// How far a calendar is followed past the last page that said something new.
const MOST_IDLE_MONTHS: i64 = 12;
const MOST_COPIES: u16 = 2;
const MOST_EMPTY_PAGES: u16 = 100;
const LONGEST_CHAIN: u16 = 1000;

/// What the pages that led to a URL had in common. Each count is of those just before it.
#[derive(Debug, Clone, Copy, Default)]
pub(in crate::crawler) struct Lineage {
    /// Copies of other pages, each of which linked to a longer URL.
    copies: u16,
    /// Pages with another's text, which led to nothing but more of their kind.
    empty_pages: u16,
    /// Likewise, with another's wording.
    chain: u16,
    /// The date at which dated pages stopped saying anything new.
    idle_since: Option<i64>,
}

/// What the crawl has read so far.
#[derive(Default)]
pub(in crate::crawler) struct Repetition {
    wholes: foldhash::HashSet<i64>,
    texts: foldhash::HashSet<i64>,
    wordings: foldhash::HashSet<u64>,
}

/// A page, beside those before it.
pub(in crate::crawler) struct Reading<'a> {
    task: &'a Task,
    is_copy: bool,
    repeats_text: bool,
    repeats_wording: bool,
    leads_only_to_its_kind: bool,
    month: Option<i64>,
}

impl Repetition {
    /// `found` are the page's links that are new to the crawl.
    pub(in crate::crawler) fn read<'a>(
        &mut self,
        task: &'a Task,
        seen: Seen,
        outline: Outline,
        found: &[(u64, Task)],
    ) -> Reading<'a> {
        let repeats_wording = !self.wordings.insert(outline.wording);
        let is_judged = repeats_wording && !found.is_empty();
        let is_alike = |(_, next): &(u64, Task)| {
            next.kind == LinkKind::Page && without_numbers(&next.url).eq(without_numbers(&task.url))
        };
        Reading {
            task,
            is_copy: seen.content.whole.is_some_and(|whole| !self.wholes.insert(whole)),
            repeats_text: !self.texts.insert(seen.content.text),
            repeats_wording,
            leads_only_to_its_kind: is_judged && found.iter().all(is_alike),
            month: is_judged.then(|| month_in(&task.url)).flatten(),
        }
    }
}

impl Reading<'_> {
    /// The lineage of a link on this page, or the trap that it leads into.
    pub(in crate::crawler) fn lineage_of(&self, link: &Url) -> Result<Lineage, Trap> {
        if !self.repeats_wording {
            return Ok(Lineage::default());
        }
        let (own, url) = (self.task.lineage, &self.task.url);
        let grows = parts(link).count() > parts(url).count() || link.as_str().len() > url.as_str().len() + 8;
        let count = |holds: bool, before: u16| if holds { before.saturating_add(1) } else { 0 };
        let month = self.month.and_then(|_| month_in(link));
        let next = Lineage {
            copies: count(self.is_copy && grows, own.copies),
            empty_pages: count(self.leads_only_to_its_kind && self.repeats_text, own.empty_pages),
            chain: count(self.leads_only_to_its_kind, own.chain),
            idle_since: month.and(own.idle_since.or(self.month)),
        };
        if own.idle_since.zip(month).is_some_and(|(since, month)| (month - since).abs() > MOST_IDLE_MONTHS) {
            Err(Trap::Calendar)
        } else if next.copies > MOST_COPIES || (grows && goes_in_circles(link)) {
            Err(Trap::EndlessPath)
        } else if next.empty_pages > MOST_EMPTY_PAGES {
            Err(Trap::EndlessList)
        } else if next.chain > LONGEST_CHAIN {
            Err(Trap::LongChain)
        } else {
            Ok(next)
        }
    }
}

/// Segments and parameters.
fn parts(url: &Url) -> impl Iterator<Item = &str> {
    url[Position::BeforePath..].split(['/', '?', '&'])
}

fn without_numbers(url: &Url) -> impl Iterator<Item = u8> {
    url.as_str().bytes().filter(|byte| !byte.is_ascii_digit() && *byte != b'-')
}

/// Whether a word comes four times in a URL. Folders named by a digit or a letter or two do that on real sites.
fn goes_in_circles(url: &Url) -> bool {
    let is_word = |part: &&str| part.len() > 2 && !part.bytes().all(|byte| byte.is_ascii_digit());
    let mut words: Vec<_> = parts(url).filter(is_word).collect();
    words.sort_unstable();
    words.array_windows().any(|[first, _, _, fourth]| first == fourth)
}
