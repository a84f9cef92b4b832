//! Modes, TTLs and revalidation.

use std::time::Duration;

use crawlcache::Outcome::{Hit, Miss, Revalidated, Stale};
use crawlcache::{Cache, Control, Headers, Lookup, Mode, Reply, Request, Ttl};

use crate::support::*;

const MINUTE: Duration = Duration::from_secs(60);
const DATE: &str = "Wed, 21 Oct 2026 07:28:00 GMT";

fn tagged(body: &str) -> Reply {
    reply(200, &[("Cache-Control", "no-store"), ("ETag", "\"v1\""), ("Last-Modified", DATE)], body)
}

fn is_confirmed(cache: &Cache, request: &Request) -> bool {
    let origin = |conditions| {
        assert_eq!(
            conditions,
            Headers::from_iter([("If-None-Match", "\"v1\""), ("If-Modified-Since", DATE)])
        );
        Some(reply(304, &[], ""))
    };
    let got = exchange(cache, request, origin).unwrap();
    got.is(Revalidated, "body") && got.head.status == 200
}

#[test]
fn an_entry_is_fresh_for_a_day_after_each_confirmation() {
    let world = World::new();
    ask(&world.open(), &get("/"), tagged("body"));
    for _ in 0..2 {
        world.pass(24 * HOUR - MINUTE);
        assert!(ask(&world.open(), &get("/"), html("other")).is(Hit, "body"));
        world.pass(2 * MINUTE);
        assert!(is_confirmed(&world.open(), &get("/")));
    }
}

#[test]
fn freshness_is_judged_by_the_reader() {
    let world = World::new();
    ask(&world.open(), &get("/"), tagged("body"));
    world.pass(1000 * HOUR);
    assert!(cached(&world.open(), &get("/")).is_none());
    assert!(cached(&world.open_with(|settings| settings.policy.ttl = Ttl::Forever), &get("/")).is_some());
    assert!(
        cached(
            &world.open_with(|settings| settings.policy.rules.push("/*=1001h".parse().unwrap())),
            &get("/")
        )
        .is_some()
    );
    let patient = Request { control: Control { ttl: Some(Ttl::Forever), ..Control::default() }, ..get("/") };
    assert_eq!(world.open().hit(&patient, true).unwrap().age, 1000 * HOUR);
}

#[test]
fn an_entry_from_a_clock_far_ahead_is_not_fresh() {
    let world = World::new();
    let ahead = std::sync::Arc::new(|| std::time::SystemTime::now() + 1000 * HOUR);
    ask(&world.open_with(|settings| settings.clock = ahead), &get("/"), tagged("body"));
    assert!(is_confirmed(&world.open(), &get("/")));
}

#[test]
fn replay_serves_stale_when_the_origin_fails_and_refresh_does_not() {
    let world = World::new();
    ask(&world.open(), &get("/"), tagged("body"));
    world.pass(25 * HOUR);
    assert!(exchange(&world.open(), &get("/"), |_| None).unwrap().is(Stale, "body"));
    assert!(ask(&world.open(), &get("/"), reply(502, &[], "down")).is(Stale, "body"));
    assert!(ask(&world.open(), &get("/"), reply(401, &[], "who?")).is(Miss, "who?"));
    assert!(exchange(&world.open_in(Mode::Refresh), &get("/"), |_| None).is_none());
    assert!(ask(&world.open_in(Mode::Refresh), &get("/"), reply(502, &[], "down")).is(Miss, "down"));
}

#[test]
fn refresh_revalidates_once_per_run_or_per_request() {
    let world = World::new();
    ask(&world.open(), &get("/"), tagged("body"));
    world.pass(MINUTE);
    let cache = world.open_in(Mode::Refresh);
    assert!(is_confirmed(&cache, &get("/")));
    assert!(ask(&cache, &get("/"), html("other")).is(Hit, "body"));
    assert!(is_confirmed(
        &cache,
        &Request { control: Control { refresh: true, ..Control::default() }, ..get("/") }
    ));
}

#[test]
fn offline_serves_anything_stored_and_names_what_it_lacks() {
    let world = World::new();
    ask(&world.open(), &get("/expired").header("User-Agent", "client/1.0"), html("expired"));
    world.pass(25 * HOUR);
    ask(&world.open(), &get("/fresh").header("User-Agent", "client/1.0"), html("fresh"));
    let cache = world.open_in(Mode::Offline);
    for name in ["expired", "fresh"] {
        assert_eq!(
            cached(&cache, &get(&format!("/{name}")).header("User-Agent", "client/2.0")).unwrap(),
            name.as_bytes()
        );
    }
    let Lookup::Offline(miss) = cache.lookup(&get("/new?token=hunter2")) else { panic!("not a miss") };
    assert_eq!(
        miss.to_string(),
        "offline, and the cache has no reply for GET https://example.com/new?token=REDACTED (absent)"
    );
    let bypass = Request { control: Control { bypass: true, ..Control::default() }, ..get("/fresh") };
    assert!(matches!(cache.lookup(&bypass), Lookup::Offline(_)));
}

#[test]
fn earlier_bodies_are_kept_and_go_with_their_entry() {
    let world = World::new();
    let cache = world.open_with(|settings| settings.history = 2);
    for body in ["one", "two", "two", "three", "four"] {
        world.pass(25 * HOUR);
        ask(&cache, &get("/"), html(body));
    }
    let key = cache.stored(&get("/")).unwrap().record.key;
    assert_eq!(
        cache.entries().history(&key).unwrap().into_iter().map(|entry| entry.body).collect::<Vec<_>>(),
        ["three", "two"]
    );
    assert_eq!(cache.upkeep().remove(&Default::default()).unwrap(), 1);
    assert_eq!(cache.entries().history(&key).unwrap(), []);
}
