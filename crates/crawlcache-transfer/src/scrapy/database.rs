//! `DbmCacheStorage`: `SPIDER.db`, with `FINGERPRINT_data` and `FINGERPRINT_time` for each response.

use std::path::Path;

use crawlcache::Error;

use super::Response;
use super::dbm::Database;
use crate::capture::Scope;
use crate::importer::Importer;
use crate::input::name_of;
use crate::report::damaged;
use crate::times::time_of_seconds;

pub(crate) fn read_database(path: &Path, importer: &mut Importer<'_>) -> Result<(), Error> {
    let mut database = match Database::open(path) {
        Ok(database) => database,
        Err(fault) => return importer.take(path.display(), Err(fault)),
    };
    // The flavours add their own endings.
    let name = name_of(path);
    let name = [".db.db", ".db.dir", ".db"].iter().find_map(|end| name.strip_suffix(end)).unwrap_or(name);
    let scope = if name == "httpcache" { Scope::Shared } else { Scope::Spider(name.into()) };

    for fault in std::mem::take(&mut database.faults) {
        importer.take(path.display(), Err(fault))?;
    }
    let fingerprint =
        |key: &String| key.strip_suffix("_data").or(key.strip_suffix("_time")).unwrap_or(key).to_owned();
    let mut fingerprints: Vec<String> = database.keys().map(fingerprint).collect();
    fingerprints.dedup();
    let mut dated = Vec::new();
    for key in fingerprints {
        let time = database.get(&format!("{key}_time"), 64).map_err(|fault| damaged(fault.detail));
        match time.and_then(|text| time_of_seconds(&String::from_utf8_lossy(&text))) {
            Ok(time) => dated.push((time, key)),
            Err(fault) => importer.take(format_args!("{}, {key}", path.display()), Err(fault))?,
        }
    }
    dated.sort_unstable();
    for (time, key) in dated {
        let response = database.get(&format!("{key}_data"), importer.limit());
        let capture =
            response.and_then(Response::from_pickle).and_then(|it| it.capture(&key, time, scope.clone()));
        importer.take(format_args!("{}, {key}", path.display()), capture)?;
    }
    Ok(())
}
