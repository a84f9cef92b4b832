//! Writing replies out for other tools.

use std::fs;
use std::io::{self, BufWriter, Write};
use std::path::Path;

use crawlcache::{Cache, Error, Filter};
use crawlcache_core::{Entry, Head, Layer};

use crate::draft::Draft;
use crate::exported::{Exported, Writer};
use crate::provenance::Provenance;
use crate::report::{Report, Skip, damaged};
use crate::{har, jsonl, warc, wire};

crawlcache_core::named_enum! {
    /// The formats that are exported, by the ends of their files' names.
    pub enum Archive {
        /// WARC 1.1, with each record in a gzip member of its own.
        WarcGz = "warc.gz",
        /// WARC 1.1.
        Warc = "warc",
        /// HTTP Archive 1.2.
        Har = "har",
        /// One JSON object a line.
        JsonLines = "jsonl",
    }
}

impl Archive {
    /// The format that a file's name asks for.
    pub fn of_name(path: &Path) -> Option<Self> {
        let name = path.file_name()?.to_string_lossy().to_ascii_lowercase();
        Self::ALL.iter().copied().find(|archive| name.ends_with(&format!(".{archive}")))
    }
}

/// Which replies to export.
#[derive(Debug, Clone, Default)]
pub struct ExportOptions {
    /// Its layer is ignored: only HTTP replies are exported.
    pub filter: Filter,
    /// Whether those that belong to an identity are among them.
    pub with_private: bool,
}

/// Writes replies to `out`, one at a time, with their headers as [listed](crawlcache::Entries::listed_headers).
/// The outer error is this cache's, and the inner one that of `out`.
pub fn export(
    cache: &Cache,
    archive: Archive,
    options: &ExportOptions,
    out: &mut dyn Write,
) -> Result<io::Result<Report>, Error> {
    let mut writer: Box<dyn Writer> = match archive {
        Archive::WarcGz | Archive::Warc => Box::new(warc::Writer::new(archive == Archive::WarcGz)),
        Archive::Har => Box::new(har::Writer::default()),
        Archive::JsonLines => Box::new(jsonl::Writer),
    };
    let (mut out, mut report) = (BufWriter::with_capacity(256 << 10, out), Report::default());
    let mut written = writer.begin(&mut out);
    let mut listing = cache.entries().list(&[Layer::Http], &options.filter.prefixes());
    let now = cache.entries().now();
    while written.is_ok()
        && let Some(listed) = listing.next()
    {
        match listed? {
            Err(bad) => report.skip(bad.url, damaged(bad.damage)),
            Ok(record) if !options.filter.matches(&record, now) => {}
            Ok(record) if record.private && !options.with_private => {
                report.skip(record.url, Skip::Private.because("it belongs to an identity"));
            }
            Ok(record) if !["http://", "https://"].iter().any(|start| record.url.starts_with(start)) => {
                report.skip(record.url, Skip::NotHttp.because("it has another scheme"));
            }
            Ok(record) => match cache.entries().get(&record.key) {
                Ok(Some(entry)) => {
                    written = writer.add(&exported(cache, entry), &mut out);
                    report.moved += 1;
                }
                // Another process removed it meanwhile.
                Ok(None) => {}
                Err(Error::DamagedEntry(damage)) => report.skip(record.url, damaged(damage)),
                Err(error) => return Err(error),
            },
        }
    }
    Ok(written.and_then(|()| writer.end(&mut out)).and_then(|()| out.flush()).map(|()| report))
}

fn is_cache_file(name: &str) -> bool {
    name.starts_with("crawlcache.db") || name.strip_circumfix("crawlcache-", ".pack").is_some()
}

/// [`export`] to a file, which is replaced only once the new one is whole and on disk.
pub fn export_file(
    cache: &Cache,
    archive: Archive,
    options: &ExportOptions,
    path: &Path,
) -> Result<Report, Error> {
    let failed = |error: io::Error| Error::Unavailable(format!("cannot write {}: {error}", path.display()));
    // A pipe or a device is written to, not replaced.
    if path.metadata().is_ok_and(|found| !found.is_file()) {
        return export(cache, archive, options, &mut fs::File::create(path).map_err(failed)?)?
            .map_err(failed);
    }
    let real = path.canonicalize().or_else(|_| std::path::absolute(path)).map_err(failed)?;
    if real.file_name().is_some_and(|name| is_cache_file(&name.to_string_lossy())) {
        return Err(failed(io::Error::other("that is the name of a cache's own file")));
    }
    let mut draft = Draft::beside(&real).map_err(failed)?;
    let report = export(cache, archive, options, &mut draft.file)?.map_err(failed)?;
    draft.publish(&real).map_err(failed)?;
    Ok(report)
}

fn exported(cache: &Cache, Entry { record, body }: Entry) -> Exported {
    let head = wire::clean(&Head { headers: cache.entries().listed_headers(&record), ..record.head.clone() });
    Exported { provenance: Provenance::of(&record, &head), record, head, body }
}
