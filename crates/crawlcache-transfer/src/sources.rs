//! Tells what a file or folder is, by its content, and hands it to the reader of that format.

use std::fs;
use std::io::{self, Read};
use std::path::{Path, PathBuf};

use crawlcache::{Cache, Error};
use crawlcache_core::Invalid;
use memchr::memmem;

use crate::importer::Importer;
use crate::input::{children, is_hex, name_of};
use crate::options::ImportOptions;
use crate::report::Report;
use crate::warc::Revisits;
use crate::{har, input, jsonl, scrapy, siteone, warc};

/// Enough to get from a project's folder to `storage/key_value_stores/NAME` or `.scrapy/httpcache/NAME`.
const DEEPEST: usize = 4;

crawlcache_core::named_enum! {
    /// The formats that are imported.
    pub enum Format {
        /// WARC, plain or gzipped.
        Warc = "warc",
        /// HTTP Archive.
        Har = "har",
        /// Our JSON Lines.
        JsonLines = "jsonl",
        /// Scrapy's `FilesystemCacheStorage`, plain or gzipped.
        ScrapyFiles = "scrapy",
        /// Scrapy's `DbmCacheStorage`.
        ScrapyDbm = "scrapy-dbm",
        /// `ApifyCacheStorage` in Apify's local storage.
        Apify = "apify",
        /// SiteOne Crawler's cache.
        SiteOne = "siteone",
    }
}

impl Format {
    /// Whether it can hold requests, which show whose pages these are.
    pub fn holds_requests(self) -> bool {
        !matches!(self, Self::ScrapyDbm | Self::Apify | Self::SiteOne)
    }
}

/// One archive, or one spider's or site's part of a cache. It is only ever read.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Source {
    /// What it is.
    pub format: Format,
    /// Where it is.
    pub path: PathBuf,
}

impl Source {
    /// The source at `path`, or those in that folder. Finding none is an error.
    pub fn find(path: &Path) -> Result<Vec<Self>, Invalid> {
        let invalid = |why: &dyn std::fmt::Display| Invalid::new("source", &path.to_string_lossy(), why);
        // Names carry meaning, and `.` has none.
        let path = &match path.file_name() {
            Some(_) => path.to_owned(),
            None => path.canonicalize().map_err(|error| invalid(&error))?,
        };
        let mut found = Vec::new();
        if path.is_dir() {
            fs::read_dir(path).map_err(|error| invalid(&error))?;
            search(path, DEEPEST, &mut found);
        } else if let Some(path) = scrapy::database_at(path) {
            found.push(Self { format: Format::ScrapyDbm, path });
        } else {
            let format = archive_format(path).map_err(|error| invalid(&error))?;
            found.extend(format.map(|format| Self { format, path: path.clone() }));
        }
        found.sort_by(|one, other| one.path.cmp(&other.path));
        found.dedup();
        match found.is_empty() {
            true => {
                Err(invalid(&"it is no WARC, HAR or JSON Lines, nor a cache of Scrapy, Apify or SiteOne"))
            }
            false => Ok(found),
        }
    }
}

/// Stores the replies in `sources` as if they had been fetched at the time. None replaces a newer one.
/// What is wrong with a source goes into the report; only a fault of this cache is an error.
pub fn import(cache: &Cache, sources: &[Source], options: &ImportOptions) -> Result<Report, Error> {
    let mut importer = Importer::new(cache, options)?;
    let archives = sources.iter().filter(|source| source.format == Format::Warc);
    let mut revisits = Revisits::new(archives.map(|it| it.path.clone()).collect(), importer.limit());
    for Source { format, path } in sources {
        let importer = importer.next_source();
        match format {
            Format::Warc => warc::read(path, importer, &mut revisits),
            Format::Har => har::read(path, importer),
            Format::JsonLines => jsonl::read(path, importer),
            Format::ScrapyFiles => scrapy::read_files(path, importer),
            Format::ScrapyDbm => scrapy::read_database(path, importer),
            Format::Apify => scrapy::read_apify(path, importer),
            Format::SiteOne => siteone::read(path, importer),
        }?;
    }
    importer.finish()
}

fn search(folder: &Path, depth: usize, found: &mut Vec<Source>) {
    let tests = [
        (Format::SiteOne, siteone::is_site(folder)),
        (Format::ScrapyFiles, scrapy::has_entries(folder)),
        (Format::Apify, scrapy::is_apify_store(folder)),
    ];
    let formats = tests.into_iter().filter(|(_, holds)| *holds);
    let before = found.len();
    found.extend(formats.map(|(format, _)| Source { format, path: folder.to_owned() }));
    let is_cache = found.len() > before;
    for path in children(folder)
        .filter(|path| !(is_cache && [2, 40].iter().any(|length| is_hex(name_of(path), *length))))
    {
        if path.is_dir() {
            if depth > 0 {
                search(&path, depth - 1, found);
            }
        } else if let Some(path) = scrapy::database_at(&path) {
            found.push(Source { format: Format::ScrapyDbm, path });
        } else if let Some(format) = format_by_name(&path).filter(|format| *format != Format::JsonLines) {
            found.push(Source { format, path });
        }
    }
}

fn format_by_name(path: &Path) -> Option<Format> {
    let name = name_of(path).to_ascii_lowercase();
    match name.trim_suffix(".gz").rsplit_once('.')?.1 {
        "warc" => Some(Format::Warc),
        "har" => Some(Format::Har),
        "jsonl" | "ndjson" => Some(Format::JsonLines),
        _ => None,
    }
}

/// By its first bytes, or by its name where damage has made those meaningless.
fn archive_format(path: &Path) -> io::Result<Option<Format>> {
    let mut start = Vec::new();
    let _ = input::text(path)?.take(4096).read_to_end(&mut start);
    let start = start.trim_ascii_start();
    let object = start.strip_prefix(b"{").map(<[u8]>::trim_ascii_start);
    Ok(match object {
        _ if start.starts_with(b"WARC/") => Some(Format::Warc),
        Some(fields) if fields.starts_with(b"\"log\"") => Some(Format::Har),
        Some(fields) if memmem::find(fields, b"\"fetched_at\"").is_some() => Some(Format::JsonLines),
        _ => format_by_name(path),
    })
}
