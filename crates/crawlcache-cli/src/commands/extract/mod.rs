//! `extract`: pages in, records out.

mod examples;
mod pages;
mod print;

use std::io::Write;
use std::sync::{Mutex, mpsc};

use anyhow::Context;
use crawlcache::Invalid;
use crawlcache_extract::{ExtractError, Extractor, Schema, SynthesisError};

use self::pages::{Loader, Wanted};
use self::print::Printer;
pub(super) use self::print::printable_json;
use crate::args::{Common, ExtractArgs, read_text};
use crate::terminal::counted;
use crate::{exit, terminal};

/// How many finished pages may wait for a slow one before them.
const BACKLOG: usize = 256;

pub(crate) fn run(common: &Common, args: &ExtractArgs, out: &mut dyn Write) -> anyhow::Result<u8> {
    let invalid = |error| match error {
        crawlcache_extract::InputError::Schema(why) => {
            Invalid::new("schema", &args.schema.display().to_string(), why)
        }
        other => Invalid::new("schema", &args.schema.display().to_string(), other),
    };
    let schema: Schema = read_text(&args.schema, "schema")?.parse().map_err(invalid)?;
    let examples =
        args.examples.as_ref().map(|path| examples::read(path, &schema)).transpose()?.unwrap_or_default();
    let wanted: Vec<Wanted> =
        args.pages.iter().map(|page| Wanted::parse(page, None)).collect::<Result<_, _>>()?;
    let options = args.options()?;

    let first_url = wanted.iter().chain(examples.iter().map(|example| &example.page)).find_map(Wanted::url);
    let settings = args.browser.settings.apply(args.storage.apply(args.request.policy.settings()));
    let cache = common.open(settings, first_url)?;
    let loader = Loader::new(&cache, args, first_url, options.limits.size)?;
    let renderer = loader.renderer();
    let load = |page: &Wanted| loader.load(page, renderer.as_ref());
    let extractor = Extractor::new(&cache, schema, options);
    for example in &examples {
        let learn = || -> anyhow::Result<()> {
            let page = load(&example.page)?;
            Ok(extractor.learn(example.url.as_ref().unwrap_or(&page.url), &page.html, &example.records)?)
        };
        learn().with_context(|| format!("cannot learn from {}", loader.name(&example.page)))?;
    }
    if wanted.is_empty() {
        terminal::say(&format!("Learned from {}.", counted(examples.len() as u64, "page", "pages")));
        return Ok(exit::FINE);
    }

    let mut printer = Printer::start(out, extractor.schema(), args.format, common.wants_json())?;
    let (mut unloaded, mut has_failed) = (0, false);
    let extract = |page: anyhow::Result<Wanted>| match page {
        Ok(page) => (loader.name(&page), load(&page).map(|page| extractor.extract(&page.url, &page.html))),
        Err(error) => ("error".to_owned(), Err(error)),
    };
    let jobs = args.jobs.map_or_else(
        || std::thread::available_parallelism().map_or(1, usize::from),
        |jobs| jobs.get().into(),
    );
    in_order(loader.expand(wanted), jobs, extract, |(name, outcome)| {
        match outcome {
            Ok(Ok(records)) => return records.iter().try_for_each(|record| printer.record(&name, record)),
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

    let tally = extractor.tally();
    printer.finish(tally, unloaded)?;
    terminal::say(&format!(
        "{}, {}, {} refused{}; {} made, {} saved",
        counted(tally.pages + unloaded, "page", "pages"),
        counted(tally.records, "record", "records"),
        tally.refusals,
        if unloaded > 0 { format!(", {unloaded} not loaded") } else { String::new() },
        counted(tally.llm_calls, "LLM call", "LLM calls"),
        tally.llm_calls_saved,
    ));
    Ok(match () {
        () if has_failed || unloaded > 0 => exit::FAILED,
        () if tally.records == 0 => exit::NO_PAGE,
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
