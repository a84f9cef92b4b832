//! `ls` and `show`.

use std::io::{IsTerminal, Write};
use std::time::SystemTime;

use anyhow::bail;
use crawlcache::pages::PageRecord;
use crawlcache::{Cache, Filter, Layer, Record, Settings};
use crawlcache_core::Media;
use crawlcache_core::units::{show_duration, show_size, show_time};
use crawlcache_html::decode_text;
use serde_json::{Value, json};

use crate::args::{Common, LsArgs, ShowArgs};
use crate::{exit, terminal};

const PREVIEW_CHARACTERS: usize = 1000;
const MOST_LINES_IN_TERMINAL: usize = 1000;

pub(crate) fn ls(common: &Common, args: &LsArgs, out: &mut dyn Write) -> anyhow::Result<u8> {
    let cache = common.open_existing(Settings::default(), None)?;
    let layer = if args.rendered { Layer::Page } else { Layer::Http };
    let records = cache
        .entries()
        .records(&Filter { layer, ..args.filter.filter() })
        .take(args.limit.unwrap_or(usize::MAX));
    let now = SystemTime::now();
    if common.wants_json() {
        write!(out, "[")?;
        for (index, record) in records.enumerate() {
            let record = record?.to_json(now).to_string();
            write!(out, "{}\n{}", if index == 0 { "" } else { "," }, terminal::json(&record))?;
        }
        writeln!(out, "\n]")?;
        return Ok(exit::FINE);
    }
    let is_watched = args.limit.is_none() && std::io::stdout().is_terminal();
    for (index, record) in records.enumerate() {
        if is_watched && index == MOST_LINES_IN_TERMINAL {
            writeln!(out, "… and more. Give a pattern or --limit; a pipe or a file gets them all.")?;
            break;
        }
        let record = record?;
        let (size, age) = (show_size(record.body_size), show_duration(record.age(now)));
        let content_type = record.head.media_type().essence();
        let method = (record.method != "GET").then(|| record.method.clone());
        let labels: Vec<String> =
            method.into_iter().chain(record.parts.iter().map(|part| part.name.clone())).collect();
        let labels = if labels.is_empty() { String::new() } else { format!("  [{}]", labels.join(", ")) };
        let line =
            format!("{} {size:>9} {age:>6}  {content_type:<24} {}{labels}", record.head.status, record.url);
        writeln!(out, "{}", terminal::line(&line))?;
    }
    Ok(exit::FINE)
}

pub(crate) fn show(common: &Common, args: &ShowArgs, out: &mut dyn Write) -> anyhow::Result<u8> {
    let cache =
        common.open_existing(Settings { key: args.key.rules(), ..Settings::default() }, Some(&args.url))?;
    let (url, records) = (cache.stored_url(&args.url), cache.entries().records_for(&args.url)?);
    let pages = cache.pages().list_for(&args.url)?;
    if records.is_empty() && pages.is_empty() {
        bail!("nothing is stored for {url}; `crawlcache explain` looks for the nearest entry");
    }
    if common.wants_json() {
        let mut entries: Vec<Value> =
            records.iter().map(|record| detail_json(&cache, record)).collect::<Result<_, _>>()?;
        entries.extend(pages.iter().map(page_json));
        terminal::print_json(out, &entries.into())?;
    } else {
        let mut entries: Vec<String> =
            records.iter().map(|record| detail_text(&cache, record)).collect::<Result<_, _>>()?;
        entries.extend(pages.iter().map(page_text));
        write!(out, "{}", entries.join("\n"))?;
    }
    Ok(exit::FINE)
}

fn detail_json(cache: &Cache, record: &Record) -> Result<Value, crawlcache::Error> {
    let now = SystemTime::now();
    let mut detail = record.to_json(now);
    detail["headers"] = cache.entries().listed_headers(record).to_json();
    detail["history"] =
        cache.entries().history(&record.key)?.iter().map(|earlier| earlier.record.to_json(now)).collect();
    Ok(detail)
}

fn page_json(page: &PageRecord) -> Value {
    let mut detail = page.record.to_json(SystemTime::now());
    detail["snapshot"] = json!({
        "final_url": page.final_url, "html_size": page.html_size, "screenshot": page.has_screenshot,
        "sources": page.sources, "checkable": page.is_checkable,
    });
    detail
}

fn page_text(page: &PageRecord) -> String {
    let mut lines = key_and_times("Snapshot of", &page.record);
    let (size, time) = (show_size(page.html_size), show_duration(page.record.elapsed));
    let picture = if page.has_screenshot { " and a screenshot" } else { "" };
    lines.push(format!("page      {size}{picture}, rendered in {time}"));
    lines.push(format!("ended at  {} (status {})", page.final_url, page.record.head.status));
    lines.extend(page.sources.iter().map(|url| format!("made from {url}")));
    lines.iter().map(|line| format!("{}\n", terminal::line(line))).collect()
}

fn key_and_times(title: &str, record: &Record) -> Vec<String> {
    let mut lines = vec![format!("{title} {}", record.url), format!("key       {}", record.key)];
    lines.extend(record.parts.iter().map(|part| format!("          {}: {}", part.name, part.value)));
    lines.push(format!("stored    {}", show_time(record.stored_at)));
    lines.push(format!(
        "checked   {} ({} ago)",
        show_time(record.checked_at),
        show_duration(record.age(SystemTime::now()))
    ));
    lines
}

fn detail_text(cache: &Cache, record: &Record) -> Result<String, crawlcache::Error> {
    let head = &record.head;
    let mut lines = key_and_times(&record.method, record);
    let (size, wire_size) = (show_size(record.body_size), show_size(record.wire_size));
    lines.push(format!("body      {size} ({wire_size} downloaded in {})", show_duration(record.elapsed)));
    for earlier in cache.entries().history(&record.key)? {
        lines.push(format!(
            "earlier   {}, {}",
            show_time(earlier.record.stored_at),
            show_size(earlier.record.body_size)
        ));
    }
    lines.extend([
        String::new(),
        format!("{} {} {}", head.version, head.status, head.reason_phrase().escape_ascii()),
    ]);
    let text = String::from_utf8_lossy;
    lines.extend(
        cache
            .entries()
            .listed_headers(record)
            .iter()
            .map(|(name, value)| format!("{}: {}", text(name), text(value))),
    );
    let mut detail: String = lines.iter().map(|line| format!("{}\n", terminal::line(line))).collect();

    if let Some(entry) = cache
        .entries()
        .get(&record.key)?
        .filter(|entry| !entry.body.is_empty() && head.media_type().media() != Media::Binary)
    {
        let body = decode_text(&entry.body, head.media_type().parameter("charset"));
        let preview: String = body.chars().take(PREVIEW_CHARACTERS).collect();
        let more = if preview.len() < body.len() {
            "\n… (`crawlcache get --mode offline URL` prints all of it)"
        } else {
            ""
        };
        detail += &format!("\n{}{more}\n", terminal::block(preview.trim_end()));
    }
    Ok(detail)
}
