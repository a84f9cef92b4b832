//! From one location to another, with nothing lost on the way.

use crawlcache::{Cache, Error, Filter};
use crawlcache_core::{Layer, Record};

use crate::ImportOptions;
use crate::importer::Importer;
use crate::report::{Report, damaged};

/// Copies the entries of every layer, or the replies that `filter` selects, into `other`, with their
/// ages, cookies, identities and earlier versions. None replaces a newer one.
pub fn copy(cache: &Cache, other: &Cache, filter: Option<&Filter>) -> Result<Report, Error> {
    let options = ImportOptions::default();
    let mut importer = Importer::new(other, &options)?;
    let layers = filter.map_or(Layer::ALL.to_vec(), |filter| vec![filter.layer]);
    let (prefixes, now) = (filter.map_or(vec![String::new()], Filter::prefixes), cache.entries().now());
    for listed in cache.entries().list(&layers, &prefixes) {
        match listed? {
            Ok(record) if filter.is_none_or(|it| it.matches(&record, now)) => {
                copy_entry(cache, &record, &mut importer)?
            }
            Ok(_) => {}
            Err(bad) => importer.count(bad.url, Err(damaged(bad.damage))),
        }
    }
    importer.finish()
}

fn copy_entry(cache: &Cache, record: &Record, importer: &mut Importer<'_>) -> Result<(), Error> {
    let theirs = importer.checked_at(&record.key)?;
    let is_newer = |ours: &Record| theirs.is_none_or(|theirs| theirs < ours.checked_at);
    let taken = match is_newer(record).then(|| cache.entries().get(&record.key)) {
        None => Ok(false),
        Some(Ok(Some(entry))) => {
            let earlier = cache.entries().history(&record.key).unwrap_or_default();
            let versions = earlier.into_iter().rev().filter(|version| is_newer(&version.record));
            versions.chain([entry]).try_for_each(|version| importer.put(version))?;
            Ok(true)
        }
        // Another process removed it meanwhile.
        Some(Ok(None)) => return Ok(()),
        Some(Err(Error::DamagedEntry(damage))) => Err(damaged(damage)),
        Some(Err(error)) => return Err(error),
    };
    if taken.is_err() || !matches!(record.layer, Layer::Session | Layer::Crawl) {
        importer.count(&record.url, taken);
    }
    Ok(())
}
