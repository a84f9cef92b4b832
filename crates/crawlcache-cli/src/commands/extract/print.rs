//! Records as JSON Lines, CSV or one JSON document.

use std::borrow::Cow;
use std::io::{self, Write};
use std::time::SystemTime;

use crawlcache_core::units::show_time;
use crawlcache_extract::{Record, Schema, Tally, UNCLEAR};
use serde_json::Value;

use crate::args::Format;
use crate::terminal;

/// The column that says which page a record is from.
pub(super) const PAGE_COLUMN: &str = "_url";
/// And when that was last fetched or confirmed.
pub(super) const TIME_COLUMN: &str = "_fetched_at";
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
            let names =
                schema.fields().iter().map(|field| &*field.name).chain([PAGE_COLUMN, TIME_COLUMN, UNCLEAR]);
            let mut table = table(out);
            write_row(&mut table, &names.map(Value::from).collect::<Vec<_>>())?;
            Ok(Self::Csv(table.into()))
        } else if as_document {
            write!(out, "{{\"records\": [").map(|()| Self::Document { out, is_empty: true })
        } else {
            Ok(Self::Lines(out))
        }
    }

    pub(super) fn record(
        &mut self,
        page: &str,
        fetched_at: Option<SystemTime>,
        record: &Record,
    ) -> io::Result<()> {
        let (page, time) = (Value::from(page), Value::from(fetched_at.map(show_time)));
        let json = || {
            let fields = record.iter().map(|(name, value)| (&**name, value));
            let pairs = fields
                .filter(|(name, _)| ![PAGE_COLUMN, TIME_COLUMN].contains(name))
                .chain([(PAGE_COLUMN, &page)])
                .chain(fetched_at.map(|_| (TIME_COLUMN, &time)))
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
                let values =
                    record.iter().filter(|(name, _)| *name != UNCLEAR).map(|(_, value)| value.clone());
                let unclear = record
                    .get(UNCLEAR)
                    .and_then(Value::as_object)
                    .map(|it| Value::from_iter(it.keys().cloned()));
                write_row(
                    table,
                    &values.chain([page.clone(), time.clone(), unclear.into()]).collect::<Vec<_>>(),
                )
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

/// Texts are quoted, so that a spreadsheet that splits at semicolons finds no formula inside one.
pub(super) fn table(out: &mut dyn Write) -> csv::Writer<&mut dyn Write> {
    csv::WriterBuilder::new().quote_style(csv::QuoteStyle::NonNumeric).from_writer(out)
}

pub(super) fn write_row(table: &mut csv::Writer<&mut dyn Write>, values: &[Value]) -> io::Result<()> {
    table.write_record(values.iter().map(cell)).map_err(|error| match error.into_kind() {
        csv::ErrorKind::Io(error) => error,
        other => io::Error::other(format!("{other:?}")),
    })
}

fn cell(value: &Value) -> String {
    let plain = |value: &Value| value.as_str().map_or_else(|| value.to_string(), str::to_owned);
    let text = match value {
        Value::Null => return String::new(),
        Value::Number(_) | Value::Bool(_) => return value.to_string(),
        Value::Array(items)
            if items.iter().all(|item| !item.is_object() && !plain(item).contains([';', '['])) =>
        {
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
