//! Records as JSON Lines, CSV or one JSON document.

use std::borrow::Cow;
use std::io::{self, Write};

use crawlcache_extract::{Record, Schema, Tally};
use serde_json::Value;

use crate::args::Format;
use crate::terminal;

/// The column that says which page a record is from.
pub(super) const PAGE_COLUMN: &str = "_url";
/// A spreadsheet takes a cell that starts with one of these for a formula.
pub(super) const FORMULA_STARTS: [char; 8] = ['=', '+', '-', '@', '＝', '＋', '－', '＠'];

pub(super) enum Printer<'a> {
    Lines(&'a mut dyn Write),
    Document { out: &'a mut dyn Write, is_empty: bool },
    Csv(Box<csv::Writer<&'a mut dyn Write>>),
}

impl<'a> Printer<'a> {
    pub(super) fn start(
        out: &'a mut dyn Write,
        schema: &Schema,
        format: Format,
        as_document: bool,
    ) -> io::Result<Self> {
        if format == Format::Csv {
            // Quoted, so that a spreadsheet that splits at semicolons finds no formula inside a text.
            let mut printer = Self::Csv(
                csv::WriterBuilder::new().quote_style(csv::QuoteStyle::NonNumeric).from_writer(out).into(),
            );
            let names = schema.fields().iter().map(|field| (field.name.clone(), field.name.clone().into()));
            printer.record(PAGE_COLUMN, &names.collect())?;
            Ok(printer)
        } else if as_document {
            write!(out, "{{\"records\": [").map(|()| Self::Document { out, is_empty: true })
        } else {
            Ok(Self::Lines(out))
        }
    }

    pub(super) fn record(&mut self, page: &str, record: &Record) -> io::Result<()> {
        let page = Value::from(page);
        let json = || {
            let fields =
                record.iter().map(|(name, value)| (&**name, value)).filter(|(name, _)| *name != PAGE_COLUMN);
            let pairs = fields
                .chain([(PAGE_COLUMN, &page)])
                .map(|(name, value)| format!("{}:{value}", Value::from(name)));
            format!("{{{}}}", pairs.collect::<Vec<_>>().join(","))
        };
        match self {
            Self::Lines(out) => writeln!(out, "{}", printable_json(&json())),
            Self::Document { out, is_empty } => {
                write!(
                    out,
                    "{}\n{}",
                    if std::mem::take(is_empty) { "" } else { "," },
                    printable_json(&json())
                )
            }
            Self::Csv(table) => {
                table.write_record(record.values().chain([&page]).map(cell)).map_err(|error| {
                    match error.into_kind() {
                        csv::ErrorKind::Io(error) => error,
                        other => io::Error::other(format!("{other:?}")),
                    }
                })
            }
        }
    }

    pub(super) fn finish(self, tally: Tally, unloaded: u64) -> io::Result<()> {
        match self {
            Self::Lines(out) => out.flush(),
            Self::Document { out, .. } => {
                let mut stats = serde_json::json!(tally);
                (stats["pages"], stats["not_loaded"]) = ((tally.pages + unloaded).into(), unloaded.into());
                writeln!(out, "\n], \"stats\": {stats}}}")
            }
            Self::Csv(mut table) => table.flush(),
        }
    }
}

fn cell(value: &Value) -> String {
    let plain = |value: &Value| value.as_str().map_or_else(|| value.to_string(), str::to_owned);
    let text = match value {
        Value::Null => return String::new(),
        Value::Number(_) | Value::Bool(_) => return value.to_string(),
        Value::Array(items) if items.iter().all(|item| !plain(item).contains([';', '['])) => {
            items.iter().map(plain).collect::<Vec<_>>().join("; ")
        }
        _ => plain(value),
    };
    format!(
        "{}{}",
        if text.trim_start().starts_with(FORMULA_STARTS) { "'" } else { "" },
        terminal::line(&text)
    )
}

/// JSON with the characters that would steer a terminal escaped, which leaves its meaning alone.
pub(in crate::commands) fn printable_json(json: &str) -> Cow<'_, str> {
    let is_unsafe =
        |each: char| each > '~' && terminal::line(each.encode_utf8(&mut [0; 4])).starts_with('\\');
    if !json.contains(is_unsafe) {
        return json.into();
    }
    json.chars()
        .map(|each| if is_unsafe(each) { format!("\\u{:04x}", each as u32) } else { each.into() })
        .collect()
}
