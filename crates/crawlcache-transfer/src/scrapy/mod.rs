//! The caches that Scrapy writes: its own two storages, and Apify's.

mod apify;
mod database;
mod dbm;
mod files;
mod fingerprint;
mod pickle;

use std::time::SystemTime;

use crawlcache_core::{Head, Headers, Refusal, Reply};

pub(super) use self::apify::{is_apify_store, read_apify};
pub(super) use self::database::read_database;
pub(super) use self::dbm::database_at;
pub(super) use self::files::{has_entries, read_files};
use self::pickle::Value;
use super::capture::{Capture, Scope};
use super::report::{Fault, Skip, damaged};

/// Scrapy's `DEFAULT_REQUEST_HEADERS`.
fn default_headers() -> Headers {
    let accept = "text/html,application/xhtml+xml,application/xml;q=0.9,*/*;q=0.8";
    Headers::from_iter([("Accept", accept), ("Accept-Language", "en")])
}

/// A response, from a storage that keeps nothing of its request but the fingerprint.
struct Response {
    url: String,
    reply: Reply,
}

impl Response {
    /// From a pickle of `Response.to_dict()`, or of the four fields that releases before 2.19 kept.
    fn from_pickle(pickled: Vec<u8>) -> Result<Self, Fault> {
        let pickle = pickle::Pickle::load(pickled.into())?;
        let missing = |name| move || damaged(format!("its pickle has no {name}"));
        let text = |name| pickle.field(name).and_then(Value::bytes).ok_or_else(missing(name));
        let status = pickle.field("status").and_then(Value::number).and_then(|status| status.try_into().ok());
        let mut head = Head::new(status.ok_or_else(missing("status"))?, Headers::default());
        let mut size = 0;
        for [name, values] in
            pickle.items(pickle.field("headers").ok_or_else(missing("headers"))?).as_chunks().0
        {
            for value in pickle.items(values) {
                let (name, value) = name.bytes().zip(value.bytes()).ok_or_else(missing("valid headers"))?;
                // One value can be named any number of times.
                size += name.len() + value.len() + 4;
                if size > super::wire::LONGEST_HEAD {
                    return Err(damaged("its headers are too long"));
                }
                head.headers.push(name, value);
            }
        }
        add_details(&pickle, &mut head)?;
        let url = String::from_utf8(text("url")?.to_vec()).map_err(damaged)?;
        Ok(Self { url, reply: Reply::new(head, text("body")?.clone()) })
    }

    /// The fingerprint tells whether the request was a plain one for the response's URL.
    fn capture(self, key: &str, time: SystemTime, scope: Scope) -> Result<Capture, Fault> {
        let method =
            ["GET", "HEAD"].into_iter().find(|method| fingerprint::is_default(key, method, &self.url, b""));
        let unknown = || Skip::UnknownRequest.because("it answers a POST, or has a custom fingerprint");
        let mut capture = Capture::new(method.ok_or_else(unknown)?, &self.url, self.reply, time)?;
        (capture.request.headers, capture.request.defaults) = (default_headers(), default_headers());
        Ok(Capture { scope, ..capture })
    }
}

/// Takes the protocol from a pickle of a response's attributes, and heeds its flags.
fn add_details(pickle: &pickle::Pickle, head: &mut Head) -> Result<(), Fault> {
    if let Some(protocol) = pickle.field("protocol").and_then(Value::bytes) {
        head.version = String::from_utf8_lossy(protocol).into_owned();
    }
    let flags = pickle.field("flags").map_or(&[][..], |flags| pickle.items(flags));
    flags.iter().filter_map(Value::bytes).try_for_each(|flag| match &flag[..] {
        b"dataloss" | b"download_stopped" => {
            Err(Skip::Refused(Refusal::CutShort).because("its download broke off"))
        }
        b"playwright" => Err(Skip::NotHttp.because("a browser rendered it")),
        _ => Ok(()),
    })
}
