//! `changes` and `diff`.

use std::io::{IsTerminal, Write};
use std::time::SystemTime;

use crawlcache::{Invalid, Settings};
use crawlcache_client::{Fetcher, Transport};
use crawlcache_core::units::show_time;
use crawlcache_crawl::changes::{ChangeTag, Changes, Kind, all_changes, check_view};
use crawlcache_crawl::{changes_since, refreshing};

use super::crawl::{OutputFiles, crawl_showing_progress, omissions};
use crate::args::{ChangesArgs, Common, DiffArgs};
use crate::exit;
use crate::terminal::{self, counted};

pub(crate) fn changes(common: &Common, args: &ChangesArgs, out: &mut dyn Write) -> anyhow::Result<u8> {
    if let Some(schema) = &args.records.schema {
        return super::extract::changed_records(common, args, schema, out);
    }
    let (view, args) = (args.view.view()?, &args.crawl);
    let plan = args.has_start().then(|| args.plan()).transpose()?;
    if plan.as_ref().is_some_and(|plan| plan.browser.is_some()) && !view.is_whole() {
        let why = "rendered pages are compared whole";
        return Err(Invalid::new("flag", "--browser", why).into());
    }
    let start = plan.as_ref().map(|plan| plan.profile.start());
    let files = OutputFiles::new(args, start)?;
    let settings = args.browser.settings.apply(args.storage.apply(args.request.policy.settings()));
    let cache = common.open(Settings { create: plan.is_some(), ..settings }, start)?;
    check_view(&cache, &view)?;

    let fetcher = Fetcher::new(cache.clone(), args.request.transport(Transport::for_crawl()));
    let (mut began, mut interrupted, mut left_out) = (None, false, Vec::new());
    if let Some(plan) = plan.as_ref().and_then(|plan| refreshing(&cache, plan)) {
        began = Some(SystemTime::now());
        let report = crawl_showing_progress(&fetcher, &plan, args.hide_progress_bar, |_| {})?;
        left_out = omissions(&report);
        if common.wants_json() {
            left_out.iter().for_each(|line| terminal::say(line));
        }
        interrupted = report.interrupted;
    }
    let all = match &plan {
        Some(plan) => vec![changes_since(&fetcher, plan, &view, began)?],
        None => all_changes(&cache, &view)?,
    };

    if plan.as_ref().is_some_and(|plan| plan.profile.has_login()) && all.iter().any(|it| it.since.is_none()) {
        terminal::say(
            "note: only crawls with the same cookies are compared; if you log in anew each time, add \
             --identity USER --ignore-cookie NAME",
        );
    }
    let json = format!("{}\n", terminal::json(&format!("{:#}", Changes::all_to_json(&all))));
    let text: String = all
        .iter()
        .flat_map(lines)
        .chain(left_out)
        .map(|line| format!("{}\n", terminal::line(&line)))
        .collect();
    files.write(&json, &text)?;
    out.write_all(if common.wants_json() { json.as_bytes() } else { text.as_bytes() })?;
    Ok(match all.iter().flat_map(|changes| &changes.pages).map(|page| page.kind).min() {
        _ if interrupted => exit::INTERRUPTED,
        Some(Kind::Failed) if all.iter().all(|each| each.unchanged == 0 || each.is_complete) => exit::FAILED,
        _ if all.iter().any(|each| !each.is_complete) => exit::PARTIAL,
        None => exit::FINE,
        Some(_) => exit::CHANGED,
    })
}

fn lines(changes: &Changes) -> impl Iterator<Item = String> {
    let pages = changes.pages.iter().map(|page| match page.detail.as_str() {
        "" => format!("{:<8} {}", page.kind, page.url),
        detail => format!("{:<8} {}  ({detail})", page.kind, page.url),
    });
    let kinds = Kind::ALL.iter().map(|kind| (changes.of(*kind).count() as u64, kind.name()));
    let counts = kinds.chain([(changes.unchanged, "the same"), (changes.unchecked, "not checked")]);
    let counts: Vec<String> =
        counts.filter(|(count, _)| *count > 0).map(|(count, name)| format!("{count} {name}")).collect();
    let start = &changes.start;
    pages.chain([match changes.since.map(show_time) {
        None => format!(
            "First crawl of {start}: {} to compare the next one with.",
            counted(changes.unchanged, "page", "pages")
        ),
        Some(since) => format!("{start} since {since}: {}.", counts.join(", ")),
    }])
}

pub(crate) fn diff(common: &Common, args: &DiffArgs, out: &mut dyn Write) -> anyhow::Result<u8> {
    let (view, url) = (args.view.view()?, &args.page.url);
    let cache =
        common.open_existing(Settings { key: args.page.key.rules(), ..Settings::default() }, Some(url))?;
    let diff = crawlcache_crawl::changes::diff(&cache, url, (!args.source).then_some(&view))?;
    let (url, after) = (terminal::line(&diff.after.url), show_time(diff.after.stored_at));
    match diff.before.as_ref().map(|before| show_time(before.stored_at)) {
        _ if common.wants_json() => terminal::print_json(out, &diff.to_json())?,
        None => writeln!(out, "No earlier version of {url} is stored.")?,
        Some(before) if diff.pieces.is_empty() => {
            writeln!(out, "{url} reads as it did at {before}; --source shows what differs.")?;
        }
        Some(before) => {
            let has_colour = std::io::stdout().is_terminal() && std::env::var_os("NO_COLOR").is_none();
            let text = diff.render(|tag, text| match (tag, terminal::block(text)) {
                (ChangeTag::Removed, text) if has_colour => format!("\x1b[31m{text}\x1b[0m"),
                (ChangeTag::Added, text) if has_colour => format!("\x1b[32m{text}\x1b[0m"),
                (_, text) => text,
            });
            writeln!(out, "{url}, from {before} to {after}\n\n{}", text.trim_end())?;
        }
    }
    Ok(exit::FINE)
}
