use crawlcache::Key;
use serde_json::json;

use crate::support::{cached, noise, reply};
use crate::testbed::Server;
use crate::*;

fn key(cache: &Cache, page: usize) -> Key {
    cache.explain(&get(&format!("/{page}"))).unwrap().key
}

#[test]
fn a_large_record_comes_from_signed_storage_which_never_sees_the_token() {
    let server = Server::start("Apify");
    let cache = open(&server.direct("a"));
    ask(&cache, &get("/"), html(noise(1, 100_000)));
    cache.flush();
    assert!(cached(&cache, &get("/")) == Some(noise(1, 100_000)));
    assert_eq!([302, 400].map(|status| server.call(json!(["count", status]))), [1, 0]);
}

#[test]
fn rate_limits_and_passing_errors_lose_nothing() {
    let server = Server::start("Apify");
    let cache = open(&server.direct("a"));
    server.call(json!(["limit_rate", 50]));
    assert_eq!(visit(&cache, 0..60), 0);
    assert!(server.call(json!(["count", 429])).as_u64() > Some(0));
    server.call(json!(["limit_rate", null]));
    server.call(json!(["fail_next", 502, 503]));
    assert_eq!((visit(&cache, 0..60), cache.counts().get("fault")), (60, 0));
}

#[test]
fn a_record_that_is_too_large_costs_no_other() {
    let server = Server::start("Apify");
    let (cache, warnings) = open_with_warnings(&server.direct("a"));
    ask(&cache, &get("/film"), reply(200, &[("Content-Type", "video/mp4")], noise(1, 10_000_000)));
    assert_eq!([visit(&cache, 0..5), visit(&cache, 0..5)], [0, 5]);
    assert!(warnings.lock().unwrap()[0].contains("413 request-too-large"));
}

#[test]
fn a_store_that_is_dropped_is_made_again() {
    let server = Server::start("Apify");
    let cache = open(&server.direct("a"));
    server.call(json!(["drop", "a"]));
    eventually(|| visit(&cache, 0..1) == 1);
}

#[test]
fn unusable_records_are_misses_and_only_ours_are_swept() {
    let server = Server::start("Apify");
    let cache = open(&server.direct("a"));
    let spoil =
        |page, text| server.call(json!(["put", "a", format!("crawlcache-{}", key(&cache, page)), text]));
    for (page, text) in ["null", "", "{\"status\": 200}", "null", ""].into_iter().enumerate() {
        spoil(page, text);
    }
    let foreign = ["INPUT".into(), "ab".repeat(16), "ab".repeat(20), "crawlcache-notes".into()];
    for name in foreign.iter().chain([&"crawlcache-sweep".to_owned()]) {
        server.call(json!(["put", "a", name, "null"]));
    }
    assert_eq!([visit(&cache, 0..3), visit(&cache, 0..3)], [0, 3]);
    assert_eq!(cache.counts().get("miss/unreadable"), 3);
    assert_eq!(cache.upkeep().sweep(std::time::UNIX_EPOCH, 100).unwrap(), 2);
    assert_eq!(cache.upkeep().clear(None).unwrap(), 3);
    let left: Vec<String> = serde_json::from_value(server.call(json!(["keys", "a"]))).unwrap();
    assert_eq!(left[..4], foreign);
}

#[test]
fn the_platform_needs_a_token_and_anywhere_else_is_a_folder() {
    let storage = tempfile::tempdir().unwrap();
    let variables = |pairs: &[(&str, &str)]| {
        Access(
            "apify://My-store".into(),
            pairs.iter().map(|(name, value)| (name.to_string(), value.to_string())).collect(),
        )
    };
    let nowhere = ("APIFY_API_BASE_URL", "http://127.0.0.1:9");
    assert!(refusal(&variables(&[("APIFY_IS_AT_HOME", "true"), nowhere])).contains("APIFY_TOKEN is not set"));

    let root = storage.path().to_str().unwrap();
    let local =
        variables(&[("APIFY_TOKEN", "t"), ("APIFY_IS_AT_HOME", "0"), nowhere, ("CRAWLEE_STORAGE_DIR", root)]);
    assert!(!local.location().is_remote());
    assert!(Cache::open(&local.location(), Settings { create: false, ..Settings::default() }).is_err());
    let cache = open(&local);
    visit(&cache, 0..2);
    let file =
        |page| storage.path().join(format!("key_value_stores/My-store/crawlcache-{}", key(&cache, page)));
    std::fs::copy(file(0), file(1)).unwrap();
    assert_eq!(visit(&cache, 0..2), 1, "a value under another's name is not served");
}
