//! `FilesystemCacheStorage`: `SPIDER/xx/FINGERPRINT/`, with a file for each part of the exchange.

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use crawlcache::Error;
use crawlcache_core::{Head, Media, Reply};
use data_encoding::HEXLOWER;
use flate2::bufread::MultiGzDecoder;

use super::pickle::Pickle;
use super::{add_details, default_headers, fingerprint};
use crate::capture::{Capture, Evidence, Scope};
use crate::importer::Importer;
use crate::input::{self, GZIP_MAGIC, children, is_hex, name_of};
use crate::report::{Fault, damaged};
use crate::times::time_of_seconds;
use crate::wire::{LONGEST_HEAD, parse_headers};

/// The default `HTTPCACHE_DIR`. Entries directly in it belong to no spider.
const SHARED: &str = "httpcache";

pub(crate) fn has_entries(folder: &Path) -> bool {
    entries(folder).any(|entry| entry.join("meta").exists())
}

fn entries(folder: &Path) -> impl Iterator<Item = PathBuf> {
    let groups = children(folder).filter(|group| is_hex(name_of(group), 2));
    groups.flat_map(|group| children(&group)).filter(|entry| entry.is_dir())
}

pub(crate) fn read_files(folder: &Path, importer: &mut Importer<'_>) -> Result<(), Error> {
    let (mut dated, mut has_cookies) = (Vec::new(), false);
    for path in entries(folder) {
        let entry = Entry::open(&path);
        let headers =
            entry.as_ref().ok().and_then(|entry| entry.read("request_headers", LONGEST_HEAD as u64).ok());
        has_cookies |= headers.is_some_and(|headers| parse_headers(&headers).get("cookie").is_some());
        dated.push((entry.and_then(|entry| entry.time()).ok(), path));
    }
    dated.sort_unstable();
    // Spiders mark their logins `dont_cache`, so a visitor's session may have become a user's unseen.
    let evidence = if has_cookies { Evidence::WithGaps } else { Evidence::Whole };
    let scope = if name_of(folder) == SHARED { Scope::Shared } else { Scope::Spider(name_of(folder).into()) };
    for (_, path) in dated {
        let capture = Entry::open(&path).and_then(|entry| entry.capture(importer.limit()));
        importer.take(
            path.display(),
            capture.map(|capture| Capture { evidence, scope: scope.clone(), ..capture }),
        )?;
    }
    Ok(())
}

struct Entry<'a> {
    path: &'a Path,
    /// Only `meta` can tell, since a body may be gzip in its own right.
    is_gzipped: bool,
    meta: HashMap<String, String>,
}

impl<'a> Entry<'a> {
    fn open(path: &'a Path) -> Result<Self, Fault> {
        let mut entry = Self { path, is_gzipped: false, meta: HashMap::new() };
        entry.is_gzipped = entry.read("meta", LONGEST_HEAD as u64)?.starts_with(GZIP_MAGIC);
        let text = entry.read("meta", LONGEST_HEAD as u64)?;
        let meta = str::from_utf8(&text).ok().and_then(parse_dict);
        Ok(Self { meta: meta.ok_or_else(|| damaged("meta is cut short or malformed"))?, ..entry })
    }

    fn read(&self, name: &str, limit: u64) -> Result<Vec<u8>, Fault> {
        let content =
            input::open(&self.path.join(name)).map_err(Fault::from).and_then(|file| match self.is_gzipped {
                true => input::read_all(MultiGzDecoder::new(file), limit),
                false => input::read_all(file, limit),
            });
        content.map_err(|fault| fault.skip.because(format!("{name}: {}", fault.detail)))
    }

    fn field(&self, name: &str) -> Result<&str, Fault> {
        self.meta.get(name).map(String::as_str).ok_or_else(|| damaged(format!("meta has no {name}")))
    }

    fn time(&self) -> Result<SystemTime, Fault> {
        time_of_seconds(self.field("timestamp")?)
    }

    fn capture(&self, limit: u64) -> Result<Capture, Fault> {
        let headers = |name| self.read(name, LONGEST_HEAD as u64).map(|text| parse_headers(&text));
        let mut head =
            Head::new(self.field("status")?.parse().map_err(damaged)?, headers("response_headers")?);
        if self.path.join("response_data").exists() {
            add_details(&Pickle::load(self.read("response_data", LONGEST_HEAD as u64)?.into())?, &mut head)?;
        }
        let (method, url, sent) =
            (self.field("method")?, self.field("url")?, self.read("request_body", limit)?);
        let body = self.read("response_body", limit)?;
        // Nothing marks the end of the headers, but no site means to send a page like this, and Scrapy
        // adds a date to every reply.
        if body.starts_with(GZIP_MAGIC)
            && head.headers.list("content-encoding").next().is_none()
            && (head.media_type().media() == Media::Html || head.headers.get("date").is_none())
        {
            return Err(damaged("its headers lack the Content-Encoding of its body"));
        }
        let mut reply = Reply::new(head, body);
        let own_url = self.field("response_url")?;
        if own_url != url && Some(own_url) != url.split('#').next() {
            reply.notes.set("scrapy", serde_json::json!({ "url": own_url }).to_string());
        }
        let mut capture = Capture::new(method, url, reply, self.time()?)?;
        let (request, key) = (&mut capture.request, name_of(self.path));
        (request.headers, request.defaults) = (headers("request_headers")?, default_headers());
        if !fingerprint::is_default(key, method, url, &sent) {
            let custom =
                HEXLOWER.decode(key.as_bytes()).map_err(|_| damaged("its name is no fingerprint"))?;
            request.control.fingerprint = Some(custom.into());
        }
        request.body = Some(sent.into());
        Ok(capture)
    }
}

/// Python's `repr` of a dictionary of numbers and printable strings.
fn parse_dict(text: &str) -> Option<HashMap<String, String>> {
    let mut rest = text.strip_circumfix('{', '}')?;
    let mut fields = HashMap::new();
    while !rest.is_empty() {
        let (name, after) = parse_literal(rest)?;
        let (value, after) = parse_literal(after.strip_prefix(": ")?)?;
        fields.insert(name, value);
        rest = if after.is_empty() { after } else { after.strip_prefix(", ")? };
    }
    Some(fields)
}

/// The value that `text` begins with, and what follows it.
fn parse_literal(text: &str) -> Option<(String, &str)> {
    let mut characters = text.chars();
    let Some(quote) = characters.next().filter(|first| matches!(first, '\'' | '"')) else {
        let (number, rest) = text.split_at(text.find(',').unwrap_or(text.len()));
        return Some((number.into(), rest));
    };
    let mut value = String::new();
    loop {
        match characters.next()? {
            '\\' => value.push(characters.next().filter(|escaped| matches!(escaped, '\\' | '\'' | '"'))?),
            last if last == quote => return Some((value, characters.as_str())),
            other => value.push(other),
        }
    }
}
