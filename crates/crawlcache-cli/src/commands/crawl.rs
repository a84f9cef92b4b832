use std::cell::RefCell;
use std::fs;
use std::io::Write;
use std::path::PathBuf;
use std::time::Duration;

use anyhow::Context;
use crawlcache::{Cache, Counts, Invalid, Outcome};
use crawlcache_client::{Fetcher, Transport};
use crawlcache_core::units::{show_duration, show_size};
use crawlcache_crawl::{Event, Page, Plan, Report, Skip, Trap, crawl};
use indicatif::{ProgressBar, ProgressStyle};
use url::Url;

use super::crawl_json::JsonReport;
use crate::args::{Common, CrawlArgs, expand_placeholders};
use crate::exit;
use crate::terminal::{self, counted};

/// More than this many lines of problems help nobody; the JSON output has them all.
const MOST_PROBLEMS_SHOWN: usize = 100;

pub(crate) fn run(common: &Common, args: &CrawlArgs, out: &mut dyn Write) -> anyhow::Result<u8> {
    let plan = args.plan()?;
    let start = plan.profile.start();
    let files = OutputFiles::new(args, Some(start))?;
    let settings = args.browser.settings.apply(args.storage.apply(args.request.policy.settings()));
    let cache = common.open(settings, Some(start))?;
    super::transfer::mention_import(&cache);
    let fetcher = Fetcher::new(cache.clone(), args.request.transport(Transport::for_crawl()));

    let mut json = (common.wants_json() || files.json.is_some()).then(JsonReport::default);
    let mut pages_found = 0;
    let report = crawl_showing_progress(&fetcher, &plan, args.hide_progress_bar, |page| {
        pages_found += usize::from(
            page.failure.is_none() && page.answer.as_ref().is_ok_and(|answer| answer.head.status < 300),
        );
        json.iter_mut().for_each(|json| json.add(&cache, page));
    })?;
    cache.close();

    let counts = cache.counts();
    let text = summary(&report, &counts);
    let json = json.map_or_default(|json| json.finish(&report, &counts));
    files.write(&json, &text)?;
    if common.wants_json() {
        text.lines().for_each(terminal::say);
    }
    out.write_all(if common.wants_json() { terminal::json(&json) } else { text.into() }.as_bytes())?;
    Ok(match pages_found {
        _ if report.interrupted => exit::INTERRUPTED,
        0 => exit::NO_PAGE,
        _ if !report.is_complete() => exit::PARTIAL,
        _ => exit::FINE,
    })
}

/// Where the output goes besides standard output.
pub(super) struct OutputFiles {
    json: Option<PathBuf>,
    text: Option<PathBuf>,
}

impl OutputFiles {
    pub(super) fn new(args: &CrawlArgs, start: Option<&Url>) -> Result<Self, Invalid> {
        let json = output_path(args.output_json_file.as_deref(), start)?;
        Ok(Self { json, text: output_path(args.output_text_file.as_deref(), start)? })
    }

    pub(super) fn write(&self, json: &str, text: &str) -> anyhow::Result<()> {
        for (path, content) in [(&self.json, json), (&self.text, text)] {
            let Some(path) = path else { continue };
            terminal::write_private(path, content.as_bytes())
                .with_context(|| format!("cannot write {}", path.display()))?;
        }
        Ok(())
    }
}

/// Makes sure now that the file can be written later, without emptying it.
fn output_path(path: Option<&str>, start: Option<&Url>) -> Result<Option<PathBuf>, Invalid> {
    let Some(text) = path.filter(|path| !path.is_empty()) else { return Ok(None) };
    let path = PathBuf::from(expand_placeholders(text, start)?);
    let opened = path
        .parent()
        .map_or(Ok(()), fs::create_dir_all)
        .and_then(|()| terminal::private_file().append(true).open(&path));
    opened.map(|_| Some(path)).map_err(|error| Invalid::new("output file", text, error))
}

/// Crawls until done or Ctrl-C, with a progress bar and each problem on standard error.
pub(super) fn crawl_showing_progress(
    fetcher: &Fetcher,
    plan: &Plan,
    hide_bar: bool,
    on_page: impl FnMut(&Page),
) -> anyhow::Result<Report> {
    let bar = if hide_bar { ProgressBar::hidden() } else { ProgressBar::new(1) };
    bar.set_style(ProgressStyle::with_template("{bar:30} {pos}/{len} URLs  {elapsed}  {wide_msg}")?);
    if !bar.is_hidden() {
        bar.enable_steady_tick(Duration::from_millis(250));
    }
    let state = RefCell::new((on_page, 0));
    let say = |message: &str| bar.suspend(|| terminal::say(message));
    let on_event = |event: Event<'_>| match event {
        Event::Notice(notice) => say(&format!("note: {notice}")),
        Event::Page { page, known } => {
            let (on_page, problems) = &mut *state.borrow_mut();
            on_page(page);
            if let Some(problem) = problem(fetcher.cache(), page) {
                *problems += 1;
                match (*problems).cmp(&(MOST_PROBLEMS_SHOWN + 1)) {
                    std::cmp::Ordering::Less => say(&problem),
                    std::cmp::Ordering::Equal => {
                        say("note: further problems are not shown; --output=json lists every URL")
                    }
                    std::cmp::Ordering::Greater => {}
                }
            }
            if !bar.is_hidden() {
                bar.set_length(known as u64);
                bar.inc(1);
                bar.set_message(page.url.path().to_owned());
            }
        }
    };
    let ctrl_c = async {
        if tokio::signal::ctrl_c().await.is_err() {
            std::future::pending().await
        }
    };
    let runtime = super::runtime()?;
    let report = runtime.block_on(crawl(fetcher, plan, &on_event, ctrl_c));
    // A name look-up that hangs must not keep us from ending.
    runtime.shutdown_background();
    bar.finish_and_clear();
    Ok(report)
}

fn problem(cache: &Cache, page: &Page) -> Option<String> {
    let (label, detail) = match (&page.failure, &page.answer) {
        (Some(why), _) => ("failed", why.clone()),
        (_, Ok(answer)) if answer.outcome == Outcome::Stale => {
            ("stale", "the site failed, so the expired copy was used".into())
        }
        (_, Ok(answer)) if answer.head.status >= 400 => {
            ("broken link", format!("status {}", answer.head.status))
        }
        _ => return None,
    };
    Some(format!("{label}: {}: {detail}", cache.stored_url(&page.url)))
}

pub(super) fn summary(report: &Report, counts: &Counts) -> String {
    let count = |outcome| report.count(outcome) as u64;
    let total = report.outcomes.values().sum::<usize>() + report.failures;
    let mut tallies = vec![
        counted(count(Outcome::Hit), "hit", "hits"),
        counted(count(Outcome::Revalidated), "revalidation", "revalidations"),
        counted(count(Outcome::Miss), "miss", "misses"),
        counted(report.failures as u64, "failure", "failures"),
    ];
    for (outcome, label) in [(Outcome::Stale, "stale"), (Outcome::Bypass, "uncached")] {
        tallies.extend((count(outcome) > 0).then(|| format!("{} {label}", count(outcome))));
    }
    let mut lines = vec![
        format!(
            "Crawled {} in {}: {}.",
            counted(total as u64, "URL", "URLs"),
            show_duration(report.elapsed),
            tallies.join(", ")
        ),
        format!(
            "Saved {} of downloads and {} of request time.",
            show_size(counts.bytes_saved()),
            show_duration(counts.time_saved())
        ),
    ];
    if counts.renders() + counts.renders_saved() > 0 {
        lines.push(format!(
            "Rendered {}; snapshots saved {} and {} of browser time.",
            counted(counts.renders(), "page", "pages"),
            counted(counts.renders_saved(), "render", "renders"),
            show_duration(counts.render_time_saved())
        ));
    }
    lines.extend(omissions(report));
    lines.join("\n") + "\n"
}

/// A line for each reason that URLs were left out.
pub(super) fn omissions(report: &Report) -> Vec<String> {
    let urls = |count: usize| counted(count as u64, "URL", "URLs");
    let skipped = report.skipped.iter().map(|(skip, &count)| match skip {
        Skip::Robots => format!("Left out {} that robots.txt disallows.", urls(count)),
        Skip::Logout => format!("Left out {} that would log out.", urls(count)),
        Skip::MaxHtmlSize => format!("Cut short by --{skip}: left out the links of {}.", urls(count)),
        limit => format!("Cut short by --{limit}: left out {}.", urls(count)),
    });
    let trapped = report.traps.iter().map(|(trap, (count, first))| {
        let what = match trap {
            Trap::Calendar => "of a calendar that had nothing more to say",
            Trap::SessionId => "that differ from others by a session id",
            Trap::EndlessPath => "on a path that grows without end",
            Trap::EndlessList => "of a list that only repeats itself",
            Trap::LongChain => "after a very long chain of pages that differ only in numbers",
        };
        format!("Left out {} {what}, such as {first} (--follow-traps goes on).", urls(*count))
    });
    let mut lines: Vec<_> = skipped.chain(trapped).collect();
    let unanswered = report.failures + report.count(Outcome::Stale);
    if unanswered > 0 {
        lines.push(format!(
            "Incomplete: {} failed, and what only those link to may be missing.",
            urls(unanswered)
        ));
    }
    if report.interrupted {
        lines.push("Interrupted. The next run goes on from the cache.".into());
    }
    lines
}
