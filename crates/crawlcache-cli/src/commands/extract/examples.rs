//! The examples file. What `extract` prints is one, so output can be corrected and fed back.

use std::path::Path;

use anyhow::Context;
use crawlcache::Invalid;
use crawlcache_core::parse_url;
use crawlcache_crawl::render::Renderer;
use crawlcache_extract::{Extractor, Schema, UNCLEAR};
use serde_json::{Map, Value};
use url::Url;

use super::pages::{Loader, Wanted};
use super::print::{FORMULA_STARTS, PAGE_COLUMN, TIME_COLUMN};
use crate::args::read_text;

const PAGE_KEYS: [&str; 4] = [PAGE_COLUMN, "file", "url", "page"];
const RECORD_KEYS: [&str; 4] = ["records", "record", "expected", "values"];

pub(super) struct Example {
    pub(super) page: Wanted,
    /// Where a file came from.
    pub(super) url: Option<Url>,
    pub(super) records: Value,
}

type Row = Map<String, Value>;

pub(super) fn read(path: &Path, schema: &Schema) -> Result<Vec<Example>, Invalid> {
    let invalid = |why: String| Invalid::new("examples", &path.display().to_string(), why);
    let text = read_text(path, "examples")?;
    let rows =
        if text.trim_start().starts_with(['{', '[']) { json_rows(&text) } else { csv_rows(&text, schema) };
    let mut examples: Vec<(String, Example)> = Vec::new();
    for (number, row) in (1..).zip(rows.map_err(invalid)?) {
        let (name, example) =
            example(row, path, schema).map_err(|why| invalid(format!("example {number}: {why}")))?;
        // The rows of one page are the records of its list.
        match examples
            .iter_mut()
            .find(|(earlier, _)| *earlier == name)
            .and_then(|(_, it)| it.records.as_array_mut())
        {
            Some(records) => records.extend(example.records.as_array().into_iter().flatten().cloned()),
            None => examples.push((name, example)),
        }
    }
    if examples.is_empty() {
        return Err(invalid("it has no examples".into()));
    }
    schema.settle_spellings(examples.iter_mut().filter_map(|(_, it)| it.records.as_array_mut()).flatten());
    Ok(examples.into_iter().map(|(_, example)| example).collect())
}

/// Learns from the examples that are new, and returns how many those were.
pub(super) fn teach(
    examples: &[Example],
    extractor: &Extractor,
    loader: &Loader,
    renderer: Option<&Renderer<'_>>,
) -> anyhow::Result<u64> {
    // The page of one that is not new may have changed or gone since.
    let is_new = |it: &&Example| {
        !it.page.url().is_some_and(|url| extractor.has_learned(it.url.as_ref().unwrap_or(url), &it.records))
    };
    let new: Vec<&Example> = examples.iter().filter(is_new).collect();
    for example in &new {
        let learn = || -> anyhow::Result<()> {
            let page = loader.load(&example.page, renderer)?;
            Ok(extractor.learn(example.url.as_ref().unwrap_or(&page.url), &page.html, &example.records)?)
        };
        learn().with_context(|| format!("cannot learn from {}", loader.name(&example.page)))?;
    }
    Ok(new.len() as u64)
}

/// A row as an example, and what tells its page from others.
fn example(row: Row, path: &Path, schema: &Schema) -> Result<(String, Example), String> {
    let mut row: Row = row.into_iter().map(|(key, value)| (proper_name(&key, schema), value)).collect();
    let is_field = |key: &str| schema.fields().iter().any(|field| field.name == key);
    row.retain(|key, _| is_field(key) || ![TIME_COLUMN, UNCLEAR].contains(&&**key));
    let nested = RECORD_KEYS.iter().filter(|key| !is_field(key)).find_map(|key| row.remove(*key));
    let mut take = |key: &str| {
        (nested.is_some() || !is_field(key)).then(|| row.remove(key))??.as_str().map(str::to_owned)
    };
    let (places, html) = (PAGE_KEYS.map(&mut take), take("html"));
    let mut places = places.iter().flatten().map(|place| place.trim()).filter(|place| !place.is_empty());
    let place =
        places.next().ok_or(format!("it names no page; add \"{PAGE_COLUMN}\" with a URL or a file"))?;
    let url = places.next().map(parse_url).transpose().map_err(|error| error.to_string())?;
    let name = format!("{place} {}", crawlcache::Digest::of(html.as_deref().unwrap_or_default().as_bytes()));
    let page = match html {
        Some(html) => parse_url(place).map(|url| Wanted::Given(url, html)),
        None => Wanted::parse(place, path.parent()),
    };
    // Beside every field, another column is a note. Otherwise it may be a field misspelt.
    if schema.fields().iter().all(|field| row.contains_key(&field.name)) {
        row.retain(|key, _| is_field(key));
    }
    let records = match nested.unwrap_or(row.into()) {
        list @ Value::Array(_) => list,
        one => vec![one].into(),
    };
    Ok((name, Example { page: page.map_err(|error| error.to_string())?, url, records }))
}

/// A key in the letter case of the field or column that it names.
fn proper_name(key: &str, schema: &Schema) -> String {
    let known = || schema.fields().iter().map(|field| &*field.name).chain(PAGE_KEYS).chain(RECORD_KEYS);
    let plain = |name: &str| name.trim().to_lowercase().replace([' ', '-'], "_");
    known()
        .find(|name| *name == key)
        .or_else(|| known().find(|name| plain(name) == plain(key)))
        .unwrap_or(key)
        .to_owned()
}

/// Objects, one after another or in a list, or one object with the records under each page's name.
fn json_rows(text: &str) -> Result<Vec<Row>, String> {
    let mut rows = Vec::new();
    for value in serde_json::Deserializer::from_str(text).into_iter() {
        let is_records = |value: &Value| value.is_object() || value[0].is_object();
        let is_by_page =
            |row: &Row| row.iter().all(|(key, value)| key.contains(['.', '/']) && is_records(value));
        match value.map_err(|error| format!("it is not valid JSON: {error}"))? {
            Value::Object(pages) if is_by_page(&pages) => {
                let row = |(page, records): (String, Value)| {
                    [(PAGE_COLUMN.into(), page.into()), ("records".into(), records)]
                };
                rows.extend(pages.into_iter().map(|page| Row::from_iter(row(page))));
            }
            Value::Object(row) => rows.push(row),
            list => rows.extend(
                serde_json::from_value::<Vec<Row>>(list).map_err(|_| "each example must be an object")?,
            ),
        }
    }
    Ok(rows)
}

/// The rows under the first one that names a page column and a field, whichever separator makes it so.
fn csv_rows(text: &str, schema: &Schema) -> Result<Vec<Row>, String> {
    let field = |name: &str| schema.fields().iter().find(|field| field.name == name);
    for separator in *b",;\t|" {
        let mut reader = csv::ReaderBuilder::new();
        let reader = reader
            .has_headers(false)
            .flexible(true)
            .delimiter(separator)
            .trim(csv::Trim::All)
            .from_reader(text.as_bytes());
        let mut lines =
            reader.into_records().flatten().filter(|line| line.iter().any(|cell| !cell.is_empty()));
        let is_header = |names: &Vec<String>| {
            names.iter().any(|name| PAGE_KEYS.contains(&&**name))
                && names.iter().any(|name| field(name).is_some())
        };
        let mut named =
            lines.by_ref().map(|line| line.iter().map(|cell| proper_name(cell, schema)).collect());
        let Some(header) = named.find(is_header) else { continue };
        let value = |name: &str, cell: &str| {
            let cell =
                cell.strip_prefix('\'').filter(|rest| rest.starts_with(FORMULA_STARTS)).unwrap_or(cell);
            match field(name).is_some_and(|field| field.is_list) {
                _ if field(name).is_some_and(|field| field.nested.is_some()) => {
                    serde_json::from_str(cell).unwrap_or(cell.into())
                }
                true => serde_json::from_str::<Vec<Value>>(cell)
                    .map_or_else(|_| cell.split(';').collect(), Value::from),
                false => cell.into(),
            }
        };
        let row = |line: csv::StringRecord| {
            if line.iter().skip(header.len()).any(|cell| !cell.is_empty()) {
                return Err(format!(
                    "line {} has more cells than the header",
                    line.position().map_or(0, csv::Position::line)
                ));
            }
            let cells = header.iter().zip(&line).filter(|(name, _)| !name.is_empty());
            Ok(cells.map(|(name, cell)| (name.clone(), value(name, cell))).collect())
        };
        return lines.map(row).collect();
    }
    Err(format!("it is neither JSON nor a CSV table with a column {PAGE_COLUMN} and one for each field"))
}
