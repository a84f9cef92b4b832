//! `ApifyCacheStorage` in Apify's local storage: a gzipped response under each fingerprint.

use std::io::BufRead;
use std::path::{Path, PathBuf};
use std::time::{Duration, UNIX_EPOCH};

use crawlcache::Error;
use crawlcache_core::{Head, Headers, Reply};
use flate2::bufread::GzDecoder;
use serde::{Deserialize, Deserializer, de};

use super::Response;
use crate::capture::{Capture, Scope};
use crate::importer::Importer;
use crate::input::{children, is_hex, name_of, oldest_first};
use crate::report::{Fault, damaged};
use crate::{input, json};

#[derive(Deserialize)]
struct Stored {
    status: u16,
    url: String,
    #[serde(deserialize_with = "headers_in_order")]
    headers: Headers,
    body: String,
}

fn headers_in_order<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Headers, D::Error> {
    struct Lines;

    impl<'de> de::Visitor<'de> for Lines {
        type Value = Headers;

        fn expecting(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
            formatter.write_str("headers")
        }

        fn visit_map<A: de::MapAccess<'de>>(self, mut map: A) -> Result<Headers, A::Error> {
            let mut headers = Headers::default();
            while let Some((name, values)) = map.next_entry::<String, Vec<String>>()? {
                for value in values {
                    let value = json::from_base64(&value).map_err(|fault| de::Error::custom(fault.detail))?;
                    headers.push(json::header_bytes(&name), value);
                }
            }
            Ok(headers)
        }
    }

    deserializer.deserialize_map(Lines)
}

pub(crate) fn is_apify_store(folder: &Path) -> bool {
    folder.join("__metadata__.json").exists() && records(folder).next().is_some()
}

fn records(folder: &Path) -> impl Iterator<Item = PathBuf> {
    children(folder).filter(|file| is_hex(name_of(file), 40))
}

pub(crate) fn read_apify(folder: &Path, importer: &mut Importer<'_>) -> Result<(), Error> {
    for (_, file) in oldest_first(records(folder)) {
        importer.take(file.display(), capture(&file, importer.limit()))?;
    }
    Ok(())
}

fn capture(path: &Path, limit: u64) -> Result<Capture, Fault> {
    let mut file = input::open(path)?;
    // The gzip header has the only timestamp.
    let seconds = file.fill_buf()?.get(4..).and_then(|rest| rest.first_chunk().copied());
    let seconds = u32::from_le_bytes(seconds.ok_or_else(|| damaged("it is cut short"))?);
    let content = input::read_all(GzDecoder::new(file), json::text_limit(limit))?;
    let response = if content.starts_with(b"{") {
        let Stored { status, url, headers, body } = json::parse(&content)?;
        Response { url, reply: Reply::new(Head::new(status, headers), json::from_base64(&body)?) }
    } else {
        // What releases up to 3 wrote.
        Response::from_pickle(content)?
    };
    response.capture(name_of(path), UNIX_EPOCH + Duration::from_secs(seconds.into()), Scope::Shared)
}
