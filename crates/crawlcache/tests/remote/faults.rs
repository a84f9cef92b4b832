//! Stores that refuse, hang or turn us away.

use std::time::{Duration, Instant};

use crawlcache::pages::{PageLookup, PageRequest, Purpose, Received, Snapshot};
use crawlcache::store;
use crawlcache::{Cache, Counts, Filter, Settings};
use serde_json::json;

use crate::testbed::Server;
use crate::*;

fn an_outage_costs_one_wait_and_ends_by_itself(kind: &str) {
    let server = Server::start(kind);
    let access = server.relayed("a").with_option("timeout=500ms");
    visit(&open(&server.direct("a")), 0..1);
    let mut pages = (1..).map(|batch| batch * 100..batch * 100 + 100);
    for (state, from_the_start) in
        [("hanging", true), ("hanging", false), ("refusing", true), ("refusing", false)]
    {
        let early = (!from_the_start).then(|| open_with_warnings(&access));
        server.call(json!(["set_state", state]));
        let start = Instant::now();
        let (cache, warnings) = early.unwrap_or_else(|| open_with_warnings(&access));
        assert_eq!(visit(&cache, pages.next().unwrap()), 0);
        assert!(start.elapsed() < Duration::from_secs(5), "a wait for each would take 50 s");
        assert_eq!(cache.counts().get("miss/unreadable"), 100);
        assert!(cache.entries().records(&Filter::default()).next().unwrap().is_err());

        server.call(json!(["set_state", "up"]));
        eventually(|| support::cached(&cache, &get("/0")).is_some());
        let few = pages.next().map(|pages| pages.start..pages.start + 3).unwrap();
        assert_eq!([visit(&cache, few.clone()), visit(&cache, few)], [0, 3]);
        let warnings = warnings.lock().unwrap();
        assert!(warnings.len() == 1 && !warnings[0].contains("hunter2"), "{warnings:?}");
    }
}

fn rejections_outlast_an_outage(kind: &str) {
    let server = Server::start(kind);
    let [cache, other] = [server.relayed("a"), server.direct("a")].map(|access| open(&access));
    let store = store::open(cache.location(), &Settings::default()).unwrap();
    visit(&cache, 0..1);
    server.call(json!(["set_state", "refusing"]));
    cache.reject(&get("/0"));
    server.call(json!(["set_state", "up"]));
    eventually(|| {
        assert!(support::cached(&cache, &get("/0")).is_none());
        let _ = store.tick(&Counts::default(), true);
        support::cached(&other, &get("/0")).is_none()
    });
}

fn rejections_outlast_their_process(kind: &str) {
    let server = Server::start(kind);
    let state = tempfile::tempdir().unwrap();
    let mut access = server.relayed("a");
    access.1.push(("XDG_STATE_HOME".into(), state.path().to_str().unwrap().into()));
    let (cache, other) = (open(&access), open(&server.direct("a")));
    visit(&cache, 0..2);
    let PageLookup::Render(mut render) = cache.pages().lookup(&PageRequest::new(get("/0"), ""), None) else {
        panic!()
    };
    let (mut recording, page, key) = (render.record(), html("page 0"), render.key());
    let sent = recording.sending(&mut get("/0"), Purpose::Document);
    recording.answered(sent, Received { head: &page.head, body: &"page 0".into(), age: Duration::ZERO });
    render.store(&Snapshot { status: 200, html: "page 0".into(), ..Snapshot::default() }, recording).unwrap();
    cache.flush();
    server.call(json!(["set_state", "refusing"]));
    cache.reject(&get("/0"));
    drop(cache);

    server.call(json!(["set_state", "up"]));
    assert!(other.entries().get(&key).unwrap().is_some());
    drop(open(&access));
    assert_eq!(["/0", "/1"].map(|path| support::cached(&other, &get(path)).is_some()), [false, true]);
    assert!(other.entries().get(&key).unwrap().is_none());
    assert_eq!(state.path().join("crawlcache").read_dir().unwrap().count(), 0);
}

fn looking_at_a_dead_store_is_an_error(kind: &str) {
    let server = Server::start(kind);
    let location = server.relayed("a").location();
    server.call(json!(["set_state", "refusing"]));
    let error = Cache::open(&location, Settings { create: false, ..Settings::default() }).unwrap_err();
    assert!(error.to_string().contains("refused"), "{error}");
}

fn wrong_credentials_are_an_error_that_hides_them(kind: &str) {
    let server = Server::start(kind);
    let wrong = server.direct("a").replace("hunter2", "hunter3").replace("5ec2e7", "5ec2e8");
    let error = format!("{} {:?}", refusal(&wrong), wrong.location());
    let advice = ["refused the password", "check the credentials", "check APIFY_TOKEN"];
    assert!(advice.iter().any(|advice| error.contains(advice)), "{error}");
    assert!(!error.contains("hunter") && !error.contains("5ec2"), "{error}");
}

on_every_service! {
    an_outage_costs_one_wait_and_ends_by_itself
    rejections_outlast_an_outage
    rejections_outlast_their_process
    looking_at_a_dead_store_is_an_error
    wrong_credentials_are_an_error_that_hides_them
}

#[test]
fn a_wrong_bucket_or_region_is_named() {
    let server = Server::start("S3");
    assert!(refusal(&server.direct("a").replace("crawls", "typo")).contains("NoSuchBucket"));
    assert!(refusal(&server.direct("a").replace("us-east-1", "eu-west-1")).contains("AWS_REGION"));
}

#[test]
fn a_store_can_be_used_and_dropped_on_a_runtime() {
    let server = Server::start("Apify");
    tokio::runtime::Builder::new_current_thread().build().unwrap().block_on(async {
        let cache = open(&server.direct("a"));
        assert_eq!([visit(&cache, 0..2), visit(&cache, 0..2)], [0, 2]);
    });
}
