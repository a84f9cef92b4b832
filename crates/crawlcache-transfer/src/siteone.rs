//! SiteOne Crawler's cache: `HOST-PORT/xx/MD5.cache`, or `.cache.gz`, each a JSON object.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use crawlcache::Error;
use crawlcache_core::{Head, Refusal};
use serde::Deserialize;

use crate::capture::{Capture, decoded_reply, promised_length};
use crate::importer::Importer;
use crate::input::{children, is_hex, name_of, oldest_first};
use crate::report::{Fault, Skip, damaged};
use crate::{input, json};

#[derive(Deserialize)]
struct Stored {
    /// The path and query alone.
    url: String,
    status_code: i32,
    body: Option<String>,
    headers: BTreeMap<String, String>,
    exec_time: f64,
}

/// Whether SiteOne Crawler has kept replies in this folder.
pub fn has_siteone_files(folder: &Path) -> bool {
    children(folder).any(|site| is_site(&site))
}

pub(crate) fn is_site(folder: &Path) -> bool {
    host_and_port(folder).is_some() && files(folder).next().is_some()
}

fn host_and_port(folder: &Path) -> Option<(&str, u16)> {
    let (host, port) = name_of(folder).rsplit_once('-')?;
    Some((host, port.parse().ok()?))
}

fn files(site: &Path) -> impl Iterator<Item = PathBuf> {
    let is_entry = |file: &PathBuf| {
        name_of(file)
            .split_once('.')
            .is_some_and(|(key, end)| is_hex(key, 32) && matches!(end, "cache" | "cache.gz"))
    };
    children(site)
        .filter(|group| is_hex(name_of(group), 2))
        .flat_map(|group| children(&group))
        .filter(is_entry)
}

pub(crate) fn read(site: &Path, importer: &mut Importer<'_>) -> Result<(), Error> {
    let (host, port) = host_and_port(site).unwrap_or_default();
    let scheme = importer.options.scheme.as_deref().unwrap_or(if port == 443 { "https" } else { "http" });
    let origin = format!("{scheme}://{host}:{port}");
    for (modified, file) in oldest_first(files(site)) {
        importer.take(file.display(), capture(&file, &origin, modified, importer.limit()))?;
    }
    Ok(())
}

fn capture(file: &Path, origin: &str, modified: SystemTime, limit: u64) -> Result<Capture, Fault> {
    let stored: Stored = json::parse(&input::read_all(input::unzipped(file)?, json::text_limit(limit))?)?;
    let status = u16::try_from(stored.status_code);
    let status = status.map_err(|_| Skip::Refused(Refusal::Status).because("the request failed"))?;
    if !stored.url.starts_with('/') {
        return Err(damaged("its path is invalid"));
    }
    let head = Head::new(status, json::split_headers(stored.headers.iter())?);
    let promised = promised_length("GET", &head);
    // It makes up a body for each redirect, and stores none if reading the real one failed.
    let body = match stored.body {
        _ if head.is_redirect() => Vec::new(),
        None if status != 204 && promised != Some(0) => return Err(Skip::NoBody.because("it has no body")),
        body => bytes_of(body.unwrap_or_default())?,
    };
    if !head.is_redirect() && promised.is_some_and(|length| length != body.len()) {
        return Err(
            Skip::Refused(Refusal::CutShort).because("its body is not of the length that the site sent")
        );
    }
    let mut reply = decoded_reply(head, body.into());
    reply.elapsed = Duration::try_from_secs_f64(stored.exec_time).unwrap_or_default();
    Capture::new("GET", &format!("{origin}{}", stored.url), reply, modified)
}

/// Early releases wrote text as it is. That has far more signs outside base64 than damage leaves.
fn bytes_of(body: String) -> Result<Vec<u8>, Fault> {
    let strangers =
        body.bytes().filter(|byte| !(byte.is_ascii_alphanumeric() || b"+/=".contains(byte))).count();
    if strangers >= 4 && strangers * 20 > body.len() { Ok(body.into()) } else { json::from_base64(&body) }
}
