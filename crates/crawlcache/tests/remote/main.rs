//! What the remote stores do beyond the contract in `engine/stores.rs`. These tests count round trips
//! and waits, so they are kept apart from the engine's, whose forks close every connection.

mod apify;
mod faults;
mod locations;
mod redis;
mod selectors;
#[allow(dead_code)]
#[path = "../engine/support.rs"]
mod support;
mod testbed;
mod traffic;
mod upkeep;

use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use crawlcache::{Cache, Outcome, Settings};

use crate::support::{ask, get, html};
use crate::testbed::Access;

/// Runs each test, which takes the name of a server, on each service.
#[macro_export]
macro_rules! on_every_service {
    ($($test:ident)*) => {
        $(mod $test {
            #[test] fn redis() { super::$test("Redis") }
            #[test] fn s3() { super::$test("S3") }
            #[test] fn apify() { super::$test("Apify") }
        })*
    };
}

type Warnings = Arc<Mutex<Vec<String>>>;

fn open_with_warnings(access: &Access) -> (Cache, Warnings) {
    let warnings = Warnings::default();
    let heard = Arc::clone(&warnings);
    let on_warning = Arc::new(move |warning: &str| heard.lock().unwrap().push(warning.to_owned()));
    (Cache::open(&access.location(), Settings { on_warning, ..Settings::default() }).unwrap(), warnings)
}

fn open(access: &Access) -> Cache {
    open_with_warnings(access).0
}

fn refusal(access: &Access) -> String {
    Cache::open(&access.location(), Settings::default()).unwrap_err().to_string()
}

/// Asks for numbered pages, and commits what was fetched. Returns how many were hits.
fn visit(cache: &Cache, pages: std::ops::Range<usize>) -> usize {
    let is_hit = |page: &usize| {
        let got = ask(cache, &get(&format!("/{page}")), html(format!("page {page}")));
        assert_eq!(got.body, format!("page {page}").as_bytes());
        got.outcome == Outcome::Hit
    };
    let hits = pages.filter(is_hit).count();
    cache.flush();
    hits
}

#[track_caller]
fn eventually(mut is_so: impl FnMut() -> bool) {
    let start = Instant::now();
    while !is_so() {
        assert!(start.elapsed() < Duration::from_secs(30), "it never came to be");
        std::thread::sleep(Duration::from_millis(25));
    }
}
