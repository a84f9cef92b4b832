//! `import`, `export` and `copy`.

use std::io::Write;
use std::path::Path;

use crawlcache::{Cache, Invalid, Layer, Location, Mode, Policy, Refusal, Settings};
use crawlcache_transfer::{Archive, ExportOptions, Report, Skip, Source, has_siteone_files};
use serde_json::{Value, json};

use crate::args::{Common, CopyArgs, ExportArgs, ImportArgs};
use crate::exit;
use crate::terminal::{self, counted};

const ASK_FOR_IDENTITY: &str =
    "add --identity anonymous if nobody was logged in, or --identity NAME to keep the pages for that user";

pub(crate) fn import(common: &Common, args: &ImportArgs, out: &mut dyn Write) -> anyhow::Result<u8> {
    let options = args.options()?;
    let sources = args.paths.iter().map(|path| find(path)).collect::<Result<Vec<_>, _>>()?.concat();
    if let Some(Source { format, path }) = sources.iter().find(|source| !source.format.holds_requests())
        && options.identity.is_none()
    {
        let why =
            format!("a cache of the kind {format} does not show who fetched its pages; {ASK_FOR_IDENTITY}");
        return Err(Invalid::new("source", &path.to_string_lossy(), why).into());
    }
    let report = crawlcache_transfer::import(&common.open(args.settings(), None)?, &sources, &options)?;
    Ok(print(common, ("imported", "reply", "replies"), &report, out)?)
}

fn find(path: &Path) -> Result<Vec<Source>, Invalid> {
    let text = path.to_string_lossy();
    Source::find(path).map_err(|error| match text.contains("://") || path.join("crawlcache.db").exists() {
        true => Invalid::new("source", &text, "to read another crawlcache, use `crawlcache copy FROM TO`"),
        false => error,
    })
}

pub(crate) fn export(common: &Common, args: &ExportArgs, out: &mut dyn Write) -> anyhow::Result<u8> {
    let archive = args.format.or_else(|| Archive::of_name(&args.file)).ok_or_else(|| {
        let why =
            "end its name in .warc.gz, .warc, .har or .jsonl, or give --format; `copy` writes another cache";
        Invalid::new("file", &args.file.to_string_lossy(), why)
    })?;
    let cache = common.open(read_only(), None)?;
    let options = ExportOptions { filter: args.filter.filter(), with_private: args.include_private };
    let words = ("exported", "reply", "replies");
    Ok(match args.file == Path::new("-") {
        true => print(
            common,
            words,
            &crawlcache_transfer::export(&cache, archive, &options, out)??,
            &mut std::io::stderr(),
        )?,
        false => print(
            common,
            words,
            &crawlcache_transfer::export_file(&cache, archive, &options, &args.file)?,
            out,
        )?,
    })
}

pub(crate) fn copy(common: &Common, args: &CopyArgs, out: &mut dyn Write) -> anyhow::Result<u8> {
    let from = Cache::open(&args.from.parse()?, read_only())?;
    let to = Cache::open(&args.to.parse()?, args.storage.apply(Settings::default()))?;
    let filter = args.filter.filter();
    let is_partial = args.filter.is_narrower_than_host() || filter.host.is_some();
    let report = crawlcache_transfer::copy(&from, &to, is_partial.then_some(&filter))?;
    Ok(print(common, ("copied", "entry", "entries"), &report, out)?)
}

/// Points out SiteOne's files to one who begins to crawl into their folder.
pub(crate) fn mention_import(cache: &Cache) {
    if let Location::Folder(folder) = cache.location()
        && has_siteone_files(folder)
        && cache.stats().is_ok_and(|stats| stats.total(Layer::Http).0 == 0)
    {
        let folder = folder.display();
        terminal::say(&format!(
            "note: {folder} holds SiteOne Crawler's cache. To use its pages: \
             crawlcache import {folder} --cache {folder} --identity anonymous (or NAME, if it crawled with a login)"
        ));
    }
}

fn read_only() -> Settings {
    Settings { policy: Policy { mode: Mode::Offline, ..Policy::default() }, ..Settings::default() }
}

fn meaning(skip: Skip) -> String {
    let text = match skip {
        Skip::Damaged => "damaged",
        Skip::UnknownCaller => {
            return format!("the source does not show who fetched them; {ASK_FOR_IDENTITY}");
        }
        Skip::UnknownRequest => "the source does not show their requests",
        Skip::NoBody => "the source lacks their bodies",
        Skip::Redacted => "redirects that were exported without their cookie or secret",
        Skip::NotHttp => "not a site's own HTTP replies",
        Skip::Method => "their method is not among --methods",
        Skip::Future => "dated in the future",
        Skip::Private => "they belong to an identity; --include-private exports them",
        Skip::Refused(Refusal::TooLarge) => "over --max-body-size",
        other => return format!("refused as {}", other.name()),
    };
    text.into()
}

/// Returns the exit code: what the cache chose to leave out is no failure, and what was lost is one.
fn print(
    common: &Common,
    (verb, one, many): (&str, &str, &str),
    report: &Report,
    out: &mut dyn Write,
) -> std::io::Result<u8> {
    let Report { moved, present, skipped } = report;
    if common.wants_json() {
        let reasons = skipped.iter().map(|(skip, it)| {
            (skip.name(), json!({ "count": it.count, "why": meaning(*skip), "first": it.first }))
        });
        terminal::print_json(
            out,
            &json!({ verb: moved, "present": present, "skipped": reasons.collect::<Value>() }),
        )?;
    } else {
        let present = if *present > 0 { format!("; {present} already there") } else { String::new() };
        writeln!(out, "{}{} {}{present}.", verb[..1].to_uppercase(), &verb[1..], counted(*moved, one, many))?;
        for (skip, it) in skipped {
            writeln!(
                out,
                "Skipped {}: {}.\n  First: {}",
                it.count,
                meaning(*skip),
                terminal::line(&it.first)
            )?;
        }
    }
    Ok(match skipped {
        _ if skipped.contains_key(&Skip::Damaged) => exit::FAILED,
        _ if skipped.contains_key(&Skip::UnknownCaller) => exit::BAD_SETTING,
        _ => exit::FINE,
    })
}
