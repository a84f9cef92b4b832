//! Bad replies stay out, and never replace good ones.

use std::sync::Arc;
use std::time::Duration;

use crawlcache::Outcome::{Bypass, Hit, Miss};
use crawlcache::{Control, Mode, Refusal, Reply, Request};

use crate::support::*;

fn redirect(to: &str) -> Reply {
    reply(302, &[("Location", to)], "")
}

#[test]
fn errors_reach_the_caller_and_the_retry_reaches_the_origin() {
    let world = World::new();
    let cache = world.open();
    let bad = [401, 403, 407, 408, 429, 500, 502, 503, 504]
        .map(|status| (reply(status, &[], "bad"), Refusal::Status));
    let worse = [
        (html(CHALLENGE), Refusal::Challenge),
        (reply(200, &[("Content-Length", "99")], "cut"), Refusal::CutShort),
        (reply(200, &[("Content-Encoding", "gzip")], "plain"), Refusal::Undecodable),
    ];
    for (index, (reply, refusal)) in bad.into_iter().chain(worse).enumerate() {
        let request = get(&format!("/{index}"));
        assert_eq!(ask(&cache, &request, reply).refusal, Some(refusal));
        assert!(ask(&cache, &request, html("good")).is(Miss, "good"));
        assert!(ask(&cache, &request, html("other")).is(Hit, "good"));
    }
    assert_eq!((cache.counts().get("refused"), cache.counts().get("refused/challenge")), (12, 1));
}

#[test]
fn a_failed_refresh_leaves_the_good_entry() {
    let world = World::new();
    let cache = world.open();
    ask(&cache, &get("/"), html("good"));
    world.pass(25 * HOUR);
    for (bad, shown) in [
        (reply(403, &[], "no"), "no"),
        (reply(429, &[], "no"), "no"),
        (reply(503, &[], "no"), "good"),
        (html(CHALLENGE), CHALLENGE),
    ] {
        assert_eq!(ask(&cache, &get("/"), bad).body, shown.as_bytes());
        cache.flush();
        assert_eq!(cached(&world.open_in(Mode::Offline), &get("/")).unwrap(), b"good");
    }
}

#[test]
fn redirects_that_led_to_a_challenge_or_ban_are_taken_back() {
    for ending in [html(CHALLENGE), reply(429, &[], "slow down")] {
        let world = World::new();
        let cache = world.open();
        ask(&cache, &get("/old"), html("good"));
        world.pass(25 * HOUR);
        for (path, target) in
            [("/old", "/check"), ("/new", "/check"), ("/check", "/sorry"), ("/fine", "/elsewhere")]
        {
            ask(&cache, &get(path), redirect(target));
        }
        cache.flush();
        ask(&cache, &get("/sorry"), ending);
        cache.flush();
        let offline = world.open_in(Mode::Offline);
        let stored = ["/old", "/new", "/check", "/fine"].map(|path| cached(&offline, &get(path)));
        assert_eq!(stored, [Some(b"good".to_vec()), None, None, Some(vec![])]);
        assert_eq!(offline.entries().history(&offline.stored(&get("/old")).unwrap().record.key).unwrap(), []);
    }
}

#[test]
fn a_redirect_to_a_known_block_is_refused_until_that_ends() {
    for ending in [html(CHALLENGE), reply(429, &[], "slow down")] {
        let world = World::new();
        let cache = world.open();
        ask(&cache, &get("/old"), html("good"));
        world.pass(25 * HOUR);
        ask(&cache, &get("/sorry"), ending);
        for (path, target) in [("/check", "/sorry"), ("/old", "/check")] {
            assert_eq!(ask(&cache, &get(path), redirect(target)).refusal, Some(Refusal::Challenge));
        }
        cache.flush();
        assert_eq!(cached(&world.open_in(Mode::Offline), &get("/old")).unwrap(), b"good");
        ask(&cache, &get("/sorry"), html("welcome back"));
        assert_eq!(ask(&cache, &get("/check"), redirect("/sorry")).refusal, None);
    }
}

#[test]
fn a_range_is_neither_stored_nor_answered_with_the_whole() {
    let world = World::new();
    let cache = world.open();
    let range = get("/").header("Range", "bytes=0-1");
    assert!(ask(&cache, &range, reply(206, &[], "wh")).is(Bypass, "wh"));
    assert!(ask(&cache, &get("/"), html("whole")).is(Miss, "whole"));
    assert!(ask(&cache, &range, reply(206, &[], "wh")).is(Bypass, "wh"));
}

#[test]
fn a_rejected_page_and_a_retry_go_to_the_origin() {
    let world = World::new();
    let cache = world.open();
    ask(&cache, &get("/"), html("sold out?"));
    assert!(cache.reject(&get("/")) && !cache.reject(&get("/")));
    assert!(ask(&cache, &get("/"), html("still odd")).is(Miss, "still odd"));
    let retry = Request { control: Control { retry: true, ..Control::default() }, ..get("/") };
    assert!(exchange(&cache, &retry, |_| None).is_none());
    assert!(ask(&cache, &retry, html("good")).is(Miss, "good"));
    assert_eq!(cached(&cache, &get("/")).unwrap(), b"good");
}

#[test]
fn a_body_over_the_limit_passes_unstored() {
    let world = World::new();
    let cache = world.open_with(|settings| settings.policy.max_body = 4);
    assert_eq!(ask(&cache, &get("/"), html("12345")).refusal, Some(Refusal::TooLarge));
    assert_eq!(ask(&cache, &get("/"), html("1234")).refusal, None);
}

#[test]
fn a_smaller_reply_is_confirmed_by_time_or_a_refresh_but_not_by_a_retry() {
    let with = |control| Request { control, ..get("/") };
    let (retry, refresh) = (
        with(Control { retry: true, ..Control::default() }),
        with(Control { refresh: true, ..Control::default() }),
    );
    for (wait, confirming) in [(HOUR, get("/")), (Duration::ZERO, refresh)] {
        let world = World::new();
        let cache = world.open();
        ask(&cache, &get("/"), html(templated(1)));
        world.pass(25 * HOUR);
        for request in [&get("/"), &get("/"), &retry] {
            assert_eq!(ask(&cache, request, html("gone")).refusal, Some(Refusal::Shrunk));
        }
        world.pass(wait);
        assert_eq!(ask(&cache, &confirming, html("gone")).refusal, None);
        assert_eq!(cached(&cache, &get("/")).unwrap(), b"gone");
    }
}

#[test]
fn a_page_that_the_origin_confirms_forgets_its_doubt() {
    let world = World::new();
    let cache = world.open();
    let tagged = |status, body| reply(status, &[("ETag", "\"1\"")], body);
    ask(&cache, &get("/"), tagged(200, templated(1)));
    for (answer, refusal) in [(html("no"), true), (tagged(304, String::new()), false), (html("no"), true)] {
        world.pass(25 * HOUR);
        assert_eq!(ask(&cache, &get("/"), answer).refusal, refusal.then_some(Refusal::Shrunk));
    }
}

#[test]
fn a_ban_that_is_taken_back_leaves_what_it_replaced() {
    for flushes in [false, true] {
        let world = World::new();
        let cache = world.open();
        ask(&cache, &get("/0"), html("a small page"));
        world.pass(25 * HOUR);
        for number in 0..5 {
            if flushes {
                cache.flush();
            }
            ask(&cache, &get(&format!("/{number}")), html("Kérjük, próbálja újra később"));
        }
        cache.flush();
        let offline = world.open_in(Mode::Offline);
        let stored = ["/0", "/1", "/4"].map(|path| cached(&offline, &get(path)));
        assert_eq!(stored, [Some(b"a small page".to_vec()), None, None]);
    }
}

#[test]
fn a_session_may_get_one_message_for_many_urls() {
    let world = World::new();
    let cache = world.open();
    for number in 0..20 {
        let request = get(&format!("/inside/{number}")).header("Cookie", "store=none");
        assert_eq!(ask(&cache, &request, html("<p>start at the home page")).refusal, None);
    }
}

#[test]
fn store_if_turns_a_reply_down() {
    let world = World::new();
    let cache =
        world.open_with(|settings| settings.store_if = Some(Arc::new(|entry| entry.body.ends_with(b"."))));
    assert_eq!(ask(&cache, &get("/"), html("half")).refusal, Some(Refusal::StoreIf));
    assert_eq!(ask(&cache, &get("/"), html("whole.")).refusal, None);
    assert_eq!(cache.counts().get("refused/store-if"), 1);
}
