//! What requests cost, and who waits for it.

use std::time::{Duration, Instant, SystemTime};

use crawlcache::{Fetch, Lookup, Step};
use crawlcache_crawl::history::{Check, Crawl, Seen, Visit, crawls, record_crawl};
use serde_json::json;

use crate::support::{noise, reply};
use crate::testbed::Server;
use crate::*;

fn fetch(cache: &Cache, path: &str) -> Box<Fetch> {
    let Lookup::Fetch(fetch) = cache.lookup(&get(path)) else { panic!("{path} is stored") };
    fetch
}

/// The least of a few tries, since counters are saved and connections made now and then.
fn round_trips<T>(server: &Server, mut work: impl FnMut(usize) -> T) -> u64 {
    let count = |attempt| {
        server.round_trips();
        let _kept = work(attempt);
        (server.round_trips(), _kept)
    };
    let counts: Vec<_> = (0..5).map(count).collect();
    counts.iter().map(|(count, _)| *count).min().unwrap()
}

fn requests_and_crawls_cost_a_fixed_few_round_trips(kind: &str) {
    let server = Server::start(kind);
    visit(&open(&server.direct("a")), 0..30);
    let cache = open(&server.relayed("a"));
    assert_eq!(round_trips(&server, |page| assert_eq!(visit(&cache, page..page + 1), 1)), 1);
    let misses = round_trips(&server, |page| fetch(&cache, &format!("/new/{page}")));
    assert_eq!(misses, if kind == "Redis" { 2 } else { 1 });

    let seen = Some(Seen {
        key: Default::default(),
        status: 200,
        body: 0,
        content: Default::default(),
        is_rendered: false,
    });
    let visit = Visit { url: String::new(), is_seed: true, is_sitemap: false, check: Check::Done, seen };
    let record = |_| {
        record_crawl(
            &cache,
            &get("/0"),
            Crawl { started_at: SystemTime::now(), complete: true, visits: vec![visit.clone()] },
        );
        cache.flush();
    };
    record(0);
    assert_eq!(round_trips(&server, record), if kind == "Redis" { 4 } else { 5 });
    assert_eq!(crawls(&cache, &get("/0")).unwrap().len(), 6);
}

fn what_follows_a_lookup_never_waits_for_the_store(kind: &str) {
    let server = Server::start(kind);
    let cache = open(&server.relayed("a").with_option("timeout=60s"));
    let mut fetches: Vec<_> = (0..12).map(|page| fetch(&cache, &format!("/{page}"))).collect();
    // More than the queue holds.
    let download = reply(200, &[("Content-Type", "image/png")], vec![7; 3 << 20]);
    server.call(json!(["set_state", "hanging"]));
    let start = Instant::now();
    drop(fetches.pop());
    assert!(fetches.pop().unwrap().failed().is_none());
    assert!(fetches.pop().unwrap().answered(&reply(429, &[], "").head).is_none());
    for mut fetch in fetches {
        assert!(fetch.answered(&download.head).is_none());
        fetch.store(download.clone());
    }
    assert!(start.elapsed() < Duration::from_secs(20));
    server.call(json!(["set_state", "refusing"]));
}

fn callers_of_one_process_fetch_a_page_once(kind: &str) {
    let server = Server::start(kind);
    server.call(json!(["set_delay", 0.005]));
    let cache = open(&server.relayed("a"));
    std::thread::scope(|scope| (0..8).for_each(|_| drop(scope.spawn(|| visit(&cache, 0..20)))));
    assert_eq!((cache.counts().get("miss"), cache.counts().get("hit")), (20, 140));
}

on_every_service! {
    requests_and_crawls_cost_a_fixed_few_round_trips
    what_follows_a_lookup_never_waits_for_the_store
    callers_of_one_process_fetch_a_page_once
}

#[test]
fn a_slow_store_holds_back_downloads_and_loses_none() {
    let server = Server::start("Redis");
    server.call(json!(["set_delay", 0.02]));
    let cache = open(&server.relayed("a").with_option("timeout=20s"));
    let image = reply(200, &[("Content-Type", "image/png")], noise(1, 4 << 20));
    (0..10).for_each(|page| drop(ask(&cache, &get(&format!("/{page}")), image.clone())));
    let stored = || server.ask(0, "KEYS a:crawlcache:????????????????????????????????").lines().count();
    assert!(stored() >= 5, "no more than 16 MiB and one reply are ever queued");
    cache.flush();
    assert_eq!(stored(), 10);
}

#[test]
fn crawlers_that_share_a_redis_fetch_each_page_once() {
    for kind in ["Redis", "Cluster"] {
        let server = Server::start(kind);
        let caches = [(); 4].map(|()| open(&server.direct("a")));
        std::thread::scope(|scope| {
            caches.iter().for_each(|cache| drop(scope.spawn(|| visit(cache, 0..100))))
        });
        assert_eq!(caches.iter().map(|cache| cache.counts().get("miss")).sum::<u64>(), 100);
    }
}

#[test]
fn a_lease_lasts_as_long_as_its_download_and_no_longer() {
    let server = Server::start("Redis");
    let [holder, other] = [(); 2].map(|()| open(&server.direct("a")));
    let download = fetch(&holder, "/");
    std::thread::sleep(Duration::from_millis(3500));
    assert!(matches!(other.poll(&get("/"), None), Step::Wait(_)));
    drop(download);
    let start = Instant::now();
    fetch(&other, "/");
    assert!(start.elapsed() < Duration::from_millis(1500), "it was released, and did not just expire");
}
