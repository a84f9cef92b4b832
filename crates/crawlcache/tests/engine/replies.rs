//! A hit equals the miss, and goes to the right caller.

use std::io::Read;

use crawlcache::Outcome::{Bypass, Hit, Miss};
use crawlcache::{Headers, Refusal, Request};

use crate::support::*;

#[test]
fn a_hit_has_the_head_and_decoded_body_of_the_miss() {
    let mut wire = Vec::new();
    flate2::read::GzEncoder::new(&b"<p>text</p>"[..], Default::default()).read_to_end(&mut wire).unwrap();
    let lines = |length: &str, encoding: Option<&'static [u8]>| -> Headers {
        let lines: [(&str, Option<&[u8]>); 5] = [
            ("Set-Cookie", Some(b"a=1; Expires=Wed, 21 Oct 2099 07:28:00 GMT")),
            ("content-LENGTH", Some(length.as_bytes())),
            ("Content-Encoding", encoding),
            ("X-Odd", Some(b"caf\xe9 \xff")),
            ("Set-Cookie", Some(b"b=2")),
        ];
        lines.into_iter().filter_map(|(name, value)| Some((name, value?))).collect()
    };
    let world = World::new();
    let mut sent = reply(200, &[], &wire);
    (sent.head.headers, sent.head.reason) =
        (lines(&wire.len().to_string(), Some(b"gzip")), Some("Fine by me".into()));
    ask(&world.open(), &get("/"), sent);
    let got = ask(&world.open(), &get("/"), html("other"));
    assert!(got.is(Hit, "<p>text</p>"));
    assert_eq!((got.head.headers, got.head.reason), (lines("11", None), Some("Fine by me".into())));
}

#[test]
fn post_is_cached_only_when_asked_for() {
    let post = Request { method: "POST".into(), body: Some("q=1".into()), ..get("/") };
    let world = World::new();
    let cache = world.open();
    assert!(ask(&cache, &post, html("1")).is(Bypass, "1") && ask(&cache, &post, html("2")).is(Bypass, "2"));
    assert_eq!(cache.stats().unwrap().sites, []);
    let cache = world.open_with(|settings| settings.policy.methods.push("post".into()));
    assert!(ask(&cache, &post, html("3")).is(Miss, "3") && ask(&cache, &post, html("4")).is(Hit, "3"));
}

#[test]
fn each_variant_has_its_own_entry() {
    let world = World::new();
    let cache = world.open();
    let varying = |body: &str| reply(200, &[("Vary", "Accept")], body);
    let mut by_default = get("/").header("Accept", "text/html");
    by_default.defaults = by_default.headers.clone();
    let requests =
        [(get("/").header("Accept", "application/json"), "json"), (by_default, "html"), (get("/"), "any")];
    for outcome in [Miss, Hit] {
        for (request, body) in &requests {
            assert!(ask(&cache, request, varying(body)).is(outcome, body), "{outcome} {body}");
        }
    }
}

#[test]
fn nobody_gets_the_page_of_another() {
    for header in ["Authorization", "X-Api-Key", "Cookie"] {
        let world = World::new();
        let cache = world.open();
        assert!(ask(&cache, &get("/").header(header, "user=a"), html("a")).is(Miss, "a"));
        assert!(ask(&cache, &get("/").header(header, "user=b"), html("b")).is(Miss, "b"));
        assert!(ask(&cache, &get("/"), html("guest")).is(Miss, "guest"));
        assert!(ask(&cache, &get("/").header(header, "user=a"), html("new")).is(Hit, "a"));
    }
}

#[test]
fn an_echoed_secret_is_not_stored_and_comes_back_on_a_hit() {
    let world = World::new();
    let cache = world.open_with(|settings| settings.key.secret_parameters.push("client".into()));
    let request = get("/a?client=hunter2x").header("Cookie", "sid=hunter2y").header("X-Token", "hunter2z");
    let echoes = reply(
        301,
        &[("Location", "/a/?client=hunter2x"), ("Set-Cookie", "sid=hunter2y"), ("X-Seen", "hunter2z")],
        "",
    );
    ask(&cache, &request, echoes.clone());
    let records: Vec<_> = cache.entries().records(&Default::default()).map(Result::unwrap).collect();
    assert!(records.len() == 1 && !format!("{records:?}").contains("hunter2"), "{records:?}");
    let got = ask(&cache, &request, html("other"));
    assert_eq!((got.outcome, got.head), (Hit, echoes.head));
}

#[test]
fn head_and_get_do_not_stand_in_for_each_other() {
    let world = World::new();
    let cache = world.open();
    let head = Request { method: "HEAD".into(), ..get("/") };
    let headers = [("Content-Type", "text/html"), ("Content-Length", "4")];
    assert!(ask(&cache, &head, reply(200, &headers, "")).is(Miss, ""));
    assert!(ask(&cache, &get("/"), reply(200, &headers, "body")).is(Miss, "body"));
    let got = ask(&cache, &head, html("other"));
    assert!(got.is(Hit, "") && got.head.headers.text("content-length") == Some("4"));
    assert!(ask(&cache, &get("/"), html("other")).is(Hit, "body"));
}

#[test]
fn empty_replies_are_stored_unless_they_are_pages() {
    let world = World::new();
    let cache = world.open();
    ask(&cache, &get("/none"), reply(204, &[], ""));
    ask(&cache, &get("/text"), reply(200, &[("Content-Type", "text/plain")], ""));
    assert_eq!(ask(&cache, &get("/page"), html("\n")).refusal, Some(Refusal::EmptyPage));
    assert_eq!(
        ["/none", "/text", "/page"].map(|path| cached(&cache, &get(path))),
        [Some(vec![]), Some(vec![]), None]
    );
}

#[test]
fn a_caller_that_validates_its_own_copy_gets_a_true_answer() {
    let world = World::new();
    let cache = world.open();
    ask(&cache, &get("/"), reply(200, &[("ETag", "\"v1\"")], "body"));
    let conditional = |tag| ask(&cache, &get("/").header("If-None-Match", tag), reply(304, &[], ""));
    assert_eq!((conditional("W/\"v1\"").head.status, conditional("\"v0\"").head.status), (304, 200));
    world.pass(25 * HOUR);
    assert!(conditional("\"v2\"").is(Miss, ""), "the origin confirmed the caller's copy, not ours");
    assert_eq!(cached(&cache, &get("/")), None);
}

#[test]
fn rules_keep_replies_out() {
    let world = World::new();
    let rules = ["/cart*=no-store", "type:image/*=no-store"].map(|rule| rule.parse().unwrap());
    let cache = world.open_with(|settings| settings.policy.rules = rules.into());
    assert_eq!(ask(&cache, &get("/cart"), html("cart")).refusal, Some(Refusal::Rule));
    assert_eq!(
        ask(&cache, &get("/logo"), reply(200, &[("Content-Type", "image/png")], "png")).refusal,
        Some(Refusal::Rule)
    );
    assert_eq!(ask(&cache, &get("/"), html("home")).refusal, None);
    assert_eq!(cache.entries().records(&Default::default()).count(), 1);
}
