//! The web page of `crawlcache ui`: static files, and JSON for them to show.

mod entry;
mod guard;
mod lists;
mod preview;
mod reply;
mod selectors;

use std::collections::HashMap;
use std::convert::Infallible;
use std::time::Duration;

use crawlcache::{Cache, Digest, Invalid, Key, Layer, UrlPattern};
use crawlcache_extract::remove_selector_set;
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper::{Method, Request, StatusCode};
use hyper_util::rt::{TokioIo, TokioTimer};
use serde_json::json;
use tokio::net::TcpListener;

pub(crate) use self::guard::Secret;
use self::reply::{Answer, Problem, Reply};

macro_rules! files {
    ($($name:literal),+) => { [$(($name, include_str!(concat!("assets/", $name)))),+] };
}

const FILES: [(&str, &str); 10] = files![
    "index.html",
    "icon.svg",
    "style.css",
    "views.css",
    "app.js",
    "common.js",
    "entries.js",
    "entry.js",
    "overview.js",
    "selectors.js"
];

/// Answers for ever, under `/SECRET/`. Nothing is encrypted, so listen on loopback.
pub(crate) async fn serve(cache: Cache, listener: TcpListener, secret: Secret) -> Infallible {
    loop {
        let Ok((stream, _)) = listener.accept().await else {
            // Out of descriptors, most likely.
            tokio::time::sleep(Duration::from_millis(100)).await;
            continue;
        };
        let _ = stream.set_nodelay(true);
        let cache = cache.clone();
        let service = service_fn(move |request: Request<_>| {
            let (cache, request) = (cache.clone(), request.map(drop));
            tokio::task::spawn_blocking(move || route(&cache, &request, secret).unwrap_or_else(Reply::from))
        });
        tokio::spawn(
            http1::Builder::new().timer(TokioTimer::new()).serve_connection(TokioIo::new(stream), service),
        );
    }
}

fn route(cache: &Cache, request: &Request<()>, secret: Secret) -> Answer {
    let (home, path) = guard::check(request, secret)?;
    let query = Query::of(request);
    let path: Vec<&str> = path.split('/').collect();
    match (request.method(), &path[..]) {
        (&Method::GET, ["api", "overview"]) => lists::overview(cache),
        (&Method::GET, ["api", "replies"]) => lists::records(cache, Layer::Http, &query),
        (&Method::GET, ["api", "snapshots"]) => lists::records(cache, Layer::Page, &query),
        (&Method::GET, ["api", "entry", key]) => entry::describe(cache, &parse_key(key)?),
        (&Method::GET, ["api", "diff", key]) => entry::diff(cache, &parse_key(key)?, &query),
        (&Method::GET, ["api", "selectors"]) => selectors::list(cache, &query),
        (&Method::GET, ["api", "samples"]) => selectors::samples(cache, &query),
        (&Method::GET, ["download", key]) => entry::download(cache, &parse_key(key)?),
        (&Method::GET, ["screenshot", key]) => entry::screenshot(cache, &parse_key(key)?),
        (&Method::GET, ["preview", key]) => preview::page(cache, &parse_key(key)?, &home),
        (&Method::GET, ["cached", scheme, rest @ ..]) => {
            preview::asset(cache, &format!("{scheme}://{}", rest.join("/")), request.uri().query())
        }
        (&Method::DELETE, ["api", "entry", key]) => {
            reply::json(&json!({ "removed": cache.upkeep().remove_entry(&parse_key(key)?)? }))
        }
        (&Method::DELETE, ["api", "site"]) => {
            let site = UrlPattern::for_host(query.get("site").unwrap_or_default())?;
            reply::json(&json!({ "removed": cache.upkeep().clear(Some(&site))? }))
        }
        (&Method::DELETE, ["api", "selectors"]) => {
            remove_selector_set(cache, query.get("id").unwrap_or_default())?;
            reply::json(&json!({ "removed": 1 }))
        }
        (&Method::GET | &Method::HEAD, [name]) => file(if name.is_empty() { "index.html" } else { name }),
        _ => Err(Problem::absent()),
    }
}

fn file(name: &str) -> Answer {
    let (_, content) = FILES.iter().find(|(each, _)| *each == name).ok_or_else(Problem::absent)?;
    let content_type = match name.rsplit('.').next() {
        Some("html") => "text/html; charset=utf-8",
        Some("css") => "text/css",
        Some("js") => "text/javascript",
        _ => "image/svg+xml",
    };
    Ok(reply::with(StatusCode::OK, content_type, reply::OWN_POLICY, *content))
}

fn parse_key(text: &str) -> Result<Key, Invalid> {
    let number = u128::from_str_radix(text, 16).map_err(|error| Invalid::new("key", text, error))?;
    Ok(Digest(number.to_be_bytes()))
}

struct Query(HashMap<String, String>);

impl Query {
    fn of(request: &Request<()>) -> Self {
        let pairs = url::form_urlencoded::parse(request.uri().query().unwrap_or_default().as_bytes());
        Self(pairs.into_owned().collect())
    }

    fn get(&self, name: &str) -> Option<&str> {
        self.0.get(name).map(String::as_str).filter(|value| !value.is_empty())
    }

    fn site(&self) -> Result<Option<UrlPattern>, Invalid> {
        self.get("site").map(UrlPattern::for_host).transpose()
    }
}
