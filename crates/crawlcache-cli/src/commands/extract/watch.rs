//! `changes --schema`: the records that are new, changed and gone.

use std::io::Write;
use std::path::Path;
use std::time::SystemTime;

use crawlcache::Invalid;
use crawlcache_client::{Fetcher, Transport};
use crawlcache_core::units::show_time;
use crawlcache_crawl::{record_changes_since, refreshing};
use crawlcache_extract::Extractor;
use crawlcache_extract::watch::{ChangeKind, RecordChange, RecordChanges, Watch};
use serde_json::Value;

use super::pages::Loader;
use super::print::{printable_json, table, write_row};
use super::{examples, read_schema};
use crate::args::{ChangesArgs, ChangesFormat, Common};
use crate::commands::crawl::{OutputFiles, crawl_showing_progress, summary};
use crate::exit;
use crate::terminal::{self, counted};

pub(crate) fn changed_records(
    common: &Common,
    args: &ChangesArgs,
    schema: &Path,
    out: &mut dyn Write,
) -> anyhow::Result<u8> {
    let (records, args, schema) = (&args.records, &args.crawl, read_schema(schema)?);
    if !args.has_start() {
        return Err(Invalid::new(
            "flag",
            "--schema",
            "it needs the URL to start from; --mode offline fetches nothing",
        )
        .into());
    }
    let examples = records.examples.as_ref().map(|path| examples::read(path, &schema)).transpose()?;
    let (plan, options) = (args.plan()?, records.llm.options()?);
    let start = plan.profile.start();
    let files = OutputFiles::new(args, Some(start))?;
    let settings = args.browser.settings.apply(args.storage.apply(args.request.policy.settings()));
    let cache = common.open(settings, Some(start))?;
    let loader = Loader::new(&cache, (&args.request, &args.browser), Some(start), options.limits.size)?;
    let extractor = Extractor::new(&cache, schema, options);
    let watch = Watch::new(&extractor, &records.key)?;

    let fetcher = Fetcher::new(cache.clone(), args.request.transport(Transport::for_crawl()));
    let (mut began, mut interrupted, mut is_complete) = (None, false, true);
    if let Some(plan) = refreshing(&cache, &plan) {
        began = Some(SystemTime::now());
        let report = crawl_showing_progress(&fetcher, &plan, args.hide_progress_bar, |_| {})?;
        if !report.is_complete() {
            summary(&report, &cache.counts()).lines().for_each(terminal::say);
        }
        (interrupted, is_complete) = (report.interrupted, report.is_complete());
    }
    // After the crawl, so that a new example meets its page as it is now.
    examples::teach(&examples.unwrap_or_default(), &extractor, &loader, loader.renderer().as_ref())?;
    let changes = record_changes_since(&fetcher, &plan, &watch, began)?;

    let json = format!("{}\n", terminal::json(&format!("{:#}", changes.to_json())));
    let totals = totals(&changes, &cache.stored_url(start));
    let lines = changes.records.iter().flat_map(lines).chain([totals.clone()]);
    let text: String = lines.map(|line| format!("{}\n", terminal::line(&line))).collect();
    files.write(&json, &text)?;
    match records.format {
        Some(ChangesFormat::Csv) => write_table(&changes, out).map(|()| terminal::say(&totals))?,
        Some(ChangesFormat::Jsonl) => {
            let mut lines = changes.records.iter().map(|change| change.to_json().to_string());
            lines.try_for_each(|line| writeln!(out, "{}", printable_json(&line)))?;
            terminal::say(&totals);
        }
        _ => out.write_all(if common.wants_json() { json.as_bytes() } else { text.as_bytes() })?,
    }
    Ok(match changes.records.first().map(|change| change.kind) {
        _ if interrupted => exit::INTERRUPTED,
        _ if !is_complete => exit::PARTIAL,
        Some(ChangeKind::New | ChangeKind::Changed | ChangeKind::Gone) => exit::CHANGED,
        None if changes.unchecked == 0 => exit::FINE,
        _ => exit::FAILED,
    })
}

fn lines(change: &RecordChange) -> Vec<String> {
    let RecordChange { kind, url, key, record, fields, detail } = change;
    let detail = if detail.is_empty() { String::new() } else { format!("  ({detail})") };
    let head = format!("{kind:<8} {url}{}{key}{detail}", if key.is_empty() { "" } else { "  " });
    let values = record.as_object().filter(|_| *kind == ChangeKind::New).into_iter().flatten();
    let values = values.map(|(name, value)| format!("{name}: {value}"));
    let changed = fields.iter().map(|it| format!("{}: {} -> {}", it.field, it.old, it.new));
    [head].into_iter().chain(values.chain(changed).map(|line| format!("{:11}{line}", ""))).collect()
}

fn totals(changes: &RecordChanges, start: &str) -> String {
    let count = |kind: &ChangeKind| {
        (changes.records.iter().filter(|it| it.kind == *kind).count() as u64, kind.name())
    };
    let same = (changes.since.map_or(0, |_| changes.unchanged), "the same");
    let counts = ChangeKind::ALL.iter().map(count).chain([same, (changes.unchecked, "not checked")]);
    let counts = counts.filter(|(count, _)| *count > 0).map(|(count, name)| format!("{count} {name}"));
    match changes.since {
        Some(since) => {
            format!("{start} since {}: {}.", show_time(since), counts.collect::<Vec<_>>().join(", "))
        }
        None => format!(
            "First crawl of {start}: {} to compare the next one with{}.",
            counted(changes.unchanged, "record", "records"),
            counts.map(|count| format!(", {count}")).collect::<String>()
        ),
    }
}

/// A row for each value that changed, came or went.
fn write_table(changes: &RecordChanges, out: &mut dyn Write) -> std::io::Result<()> {
    let mut table = table(out);
    write_row(&mut table, &["change", "url", "key", "field", "old", "new", "detail"].map(Value::from))?;
    for RecordChange { kind, url, key, record, fields, detail } in &changes.records {
        let values =
            record.as_object().into_iter().flatten().map(|(name, value)| (name.clone(), value.clone()));
        let rows: Vec<(String, Value, Value)> = match kind {
            ChangeKind::New => values.map(|(name, value)| (name, Value::Null, value)).collect(),
            ChangeKind::Gone => values.map(|(name, value)| (name, value, Value::Null)).collect(),
            ChangeKind::Changed => {
                fields.iter().map(|it| (it.field.clone(), it.old.clone(), it.new.clone())).collect()
            }
            ChangeKind::Unclear | ChangeKind::Failed => vec![Default::default()],
        };
        for (field, old, new) in rows {
            let [kind, url, key, field, detail] = [kind.name(), url, key, &field, detail].map(Value::from);
            write_row(&mut table, &[kind, url, key, field, old, new, detail])?;
        }
    }
    table.flush()
}
