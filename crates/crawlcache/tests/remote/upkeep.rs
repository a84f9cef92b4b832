//! Commands that go through a whole store.

use std::time::SystemTime;

use crawlcache::{Filter, UrlPattern};
use serde_json::json;

use crate::support::HOUR;
use crate::testbed::Server;
use crate::*;

fn commands_see_and_remove_only_their_own_cache(kind: &str) {
    let server = Server::start(kind);
    let inner = match kind {
        "Redis" => "a:crawlcache",
        "S3" => "a/crawlcache-",
        _ => "a-b",
    };
    let [cache, neighbour] = ["a", inner].map(|name| open(&server.direct(name)));
    assert_eq!([visit(&cache, 0..12), visit(&neighbour, 0..5)], [0, 0]);

    assert_eq!(cache.upkeep().verify().unwrap().sound, 12);
    let found =
        cache.entries().search(&crawlcache::Search { text: "/1".into(), ..Default::default() }).unwrap();
    assert_eq!((found.records.len(), found.next), (3, None));
    assert!(cache.explain(&get("/3?page=2")).unwrap().nearest.unwrap().0.url.ends_with("/3"));
    assert_eq!(
        cache.upkeep().remove(&Filter { url: "example.com/1*".parse().ok(), ..Filter::default() }).unwrap(),
        3
    );
    assert_eq!(cache.upkeep().clear(UrlPattern::for_host("other.example").ok().as_ref()).unwrap(), 0);
    assert_eq!(cache.upkeep().collect_garbage(true).unwrap().damaged, 0);
    assert_eq!(cache.upkeep().clear(None).unwrap(), 9);
    assert_eq!((cache.stats().unwrap().stored_size, visit(&neighbour, 0..5)), (0, 5));
}

fn the_counts_of_all_runs_add_up(kind: &str) {
    let server = Server::start(kind);
    let access = server.direct("a");
    assert_eq!((0..20).map(|_| visit(&open(&access), 0..2)).sum::<usize>(), 38);
    let cache = open(&access);
    for _ in 0..2 {
        let counts = cache.stats().unwrap().counts;
        assert_eq!((counts.get("miss"), counts.get("hit")), (2, 38));
        cache.upkeep().collect_garbage(false).unwrap();
    }
    if kind == "Apify" {
        assert_eq!(server.call(json!(["keys", "a"])).as_array().unwrap().len(), 3);
    }
}

fn sweeps_go_on_where_the_last_one_stopped(kind: &str) {
    let server = Server::start(kind);
    let cache = open(&server.direct("a"));
    visit(&cache, 0..20);
    let cutoff = SystemTime::now();
    visit(&cache, 20..60);
    assert_eq!(cache.upkeep().sweep(cutoff - HOUR, 100).unwrap(), 0);
    let removed: Vec<u64> =
        (0..7).map(|_| open(&server.direct("a")).upkeep().sweep(cutoff, 10).unwrap()).collect();
    assert!(removed.iter().sum::<u64>() == 20 && removed[0] < 20, "{removed:?}");
    assert_eq!(visit(&cache, 20..60), 40);
}

#[test]
fn a_newer_releases_entry_is_a_miss_that_upkeep_leaves_alone() {
    let server = Server::start("Redis");
    let cache = open(&server.direct("a"));
    visit(&cache, 0..1);
    let name = format!("a:crawlcache:{}", cache.stored(&get("/0")).unwrap().record.key);
    server.ask(0, &format!("SETRANGE {name} 0 Z"));
    assert!(cache.stored(&get("/0")).is_none());
    assert_eq!(cache.upkeep().collect_garbage(true).unwrap().damaged, 0);
    assert_eq!(cache.upkeep().sweep(SystemTime::now(), 100).unwrap(), 0);
    assert!(server.ask(0, &format!("GETRANGE {name} 0 0")).contains('Z'));
}

on_every_service! {
    commands_see_and_remove_only_their_own_cache
    the_counts_of_all_runs_add_up
    sweeps_go_on_where_the_last_one_stopped
}
