//! `extract`: pages in, records out.

mod examples;
mod pages;
mod print;
mod watch;

use std::io::Write;
use std::path::Path;
use std::sync::{Mutex, mpsc};

use crawlcache::Invalid;
use crawlcache_extract::{ExtractError, Extractor, InputError, Schema, SynthesisError, UNCLEAR};

use self::pages::{Loader, Wanted};
use self::print::Printer;
pub(super) use self::print::printable_json;
pub(super) use self::watch::changed_records;
use crate::args::{Common, ExtractArgs, read_text};
use crate::terminal::counted;
use crate::{exit, terminal};

/// How many finished pages may wait for a slow one before them.
const BACKLOG: usize = 256;

fn read_schema(path: &Path) -> Result<Schema, Invalid> {
    read_text(path, "schema")?.parse().map_err(|error| match error {
        InputError::Schema(why) => Invalid::new("schema", &path.display().to_string(), why),
        other => Invalid::new("schema", &path.display().to_string(), other),
    })
}

pub(crate) fn run(common: &Common, args: &ExtractArgs, out: &mut dyn Write) -> anyhow::Result<u8> {
    let schema = read_schema(&args.schema)?;
    let examples =
        args.examples.as_ref().map(|path| examples::read(path, &schema)).transpose()?.unwrap_or_default();
    let wanted: Vec<Wanted> =
        args.pages.iter().map(|page| Wanted::parse(page, None)).collect::<Result<_, _>>()?;
    let options = args.options()?;

    let first_url = wanted.iter().chain(examples.iter().map(|example| &example.page)).find_map(Wanted::url);
    let settings = args.browser.settings.apply(args.storage.apply(args.request.policy.settings()));
    let cache = common.open(settings, first_url)?;
    let first_url = first_url.cloned().or_else(|| pages::first_match(&cache, &wanted));
    let mut loader =
        Loader::new(&cache, (&args.request, &args.browser), first_url.as_ref(), options.limits.size)?;
    (loader.base_url, loader.include_private) = (args.base_url.clone(), args.include_private);
    let renderer = loader.renderer();
    let extractor = Extractor::new(&cache, schema, options);
    let learned = examples::teach(&examples, &extractor, &loader, renderer.as_ref())?;
    if wanted.is_empty() {
        let known = examples.len() as u64 - learned;
        let known = if known > 0 { format!("; {known} had been learned from before") } else { String::new() };
        terminal::say(&format!("Learned from {}{known}.", counted(learned, "page", "pages")));
        return Ok(exit::FINE);
    }

    let mut printer = Printer::start(out, extractor.schema(), args.format, common.wants_json())?;
    let (mut unloaded, mut has_failed) = (0, false);
    let extract = |page: anyhow::Result<Wanted>| match page {
        Ok(page) => {
            let loaded = loader.load(&page, renderer.as_ref());
            (
                loader.name(&page),
                loaded.map(|page| Ok((extractor.extract(&page.url, &page.html)?, page.fetched_at))),
            )
        }
        Err(error) => ("error".to_owned(), Err(error)),
    };
    let jobs = args.jobs.map_or_else(
        || std::thread::available_parallelism().map_or(1, usize::from),
        |jobs| jobs.get().into(),
    );
    in_order(loader.expand(wanted), jobs, extract, |(name, outcome)| {
        match outcome {
            Ok(Ok((records, fetched_at))) => {
                for (field, why) in records.iter().filter_map(|it| it.get(UNCLEAR)?.as_object()).flatten() {
                    terminal::say(&format!(
                        "{name}: the field {field:?} is unclear: {}",
                        why.as_str().unwrap_or_default()
                    ));
                }
                return records.iter().try_for_each(|record| printer.record(&name, fetched_at, record));
            }
            Ok(Err(error)) => {
                has_failed |= matches!(error, ExtractError::Synthesis(SynthesisError::Unavailable(_)));
                terminal::say(&format!("{name}: {error}"));
            }
            Err(error) => {
                unloaded += 1;
                terminal::say(&format!("{name}: {error:#}"));
            }
        }
        Ok(())
    })?;

    let (tally, gone) = (extractor.tally(), loader.gone());
    if gone > 0 {
        terminal::say(&format!(
            "Left out {} that the last crawl no longer found.",
            counted(gone, "cached page", "cached pages")
        ));
    }
    printer.finish(tally, unloaded)?;
    terminal::say(&format!(
        "{}, {}, {} refused{}{}; {} made, {} saved",
        counted(tally.pages + unloaded, "page", "pages"),
        counted(tally.records, "record", "records"),
        tally.refusals,
        if tally.unclear > 0 {
            format!(", {} unclear", counted(tally.unclear, "value", "values"))
        } else {
            String::new()
        },
        if unloaded > 0 { format!(", {unloaded} not loaded") } else { String::new() },
        counted(tally.llm_calls, "LLM call", "LLM calls"),
        tally.llm_calls_saved,
    ));
    Ok(match () {
        () if has_failed || unloaded > 0 => exit::FAILED,
        () if tally.records == 0 => exit::NO_PAGE,
        () if tally.refusals + tally.unclear > 0 => exit::PARTIAL,
        () => exit::FINE,
    })
}

/// Does `work` on several threads, and gives the results to `take` in the order of the items.
fn in_order<T, R: Send>(
    items: impl Iterator<Item = T> + Send,
    threads: usize,
    work: impl Fn(T) -> R + Sync,
    take: impl FnMut(R) -> std::io::Result<()>,
) -> std::io::Result<()> {
    let (items, work) = (&Mutex::new(items), &work);
    let (queue, results) = mpsc::sync_channel::<mpsc::Receiver<R>>(BACKLOG);
    std::thread::scope(|scope| {
        for queue in vec![queue; threads] {
            let next = move || {
                let mut items = items.lock().ok()?;
                let (item, (done, result)) = (items.next()?, mpsc::sync_channel(1));
                queue.send(result).ok().map(|()| (item, done))
            };
            scope
                .spawn(move || std::iter::from_fn(next).for_each(|(item, done)| drop(done.send(work(item)))));
        }
        results.into_iter().flat_map(|result| result.recv()).try_for_each(take)
    })
}
