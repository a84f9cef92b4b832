use serde_json::json;

use crate::support::noise;
use crate::testbed::Server;
use crate::*;

const PASSWORD: &str = ":hunter2%2F%40%3A%23%3F%25@";

#[test]
fn logins_and_database_numbers_are_obeyed() {
    let server = Server::start("Redis");
    let access = server.direct("a");
    assert!(refusal(&access.replace(PASSWORD, "")).contains("needs a password"));
    assert!(refusal(&access.replace("?", "/99?")).contains("refused the database number"));
    visit(&open(&access.replace("?", "/3?")), 0..2);
    assert_eq!(visit(&open(&access.replace("?", "/3?").replace(":hunter2", "hunter2")), 0..2), 2);
    assert_eq!(visit(&open(&access), 0..1), 0);

    server.ask(0, "ACL SETUSER reader on >pw ~a:* +@read");
    let (reader, warnings) = open_with_warnings(&access.replace(PASSWORD, "reader:pw@"));
    assert_eq!([visit(&reader, 0..2), visit(&reader, 0..2)], [1, 1]);
    assert!(warnings.lock().unwrap()[0].contains("NOPERM"));
    assert!(refusal(&server.direct("b").replace(PASSWORD, "reader:pw@")).contains("NOPERM"));
}

#[test]
fn a_certificate_that_is_not_trusted_is_an_error() {
    let server = Server::start("RedisTls");
    let access = server.direct("a");
    let untrusting = Access(access.0.split("&ssl_ca_certs").next().unwrap().into(), Vec::new());
    assert!(refusal(&untrusting).contains("invalid peer certificate"));
    assert!(refusal(&access.replace("key.pem", "typo.pem")).contains("cannot read"));
}

#[test]
fn a_restart_between_two_requests_is_not_even_a_fault() {
    let server = Server::start("Redis");
    let cache = open(&server.direct("a"));
    visit(&cache, 0..5);
    server.ask(0, "SAVE");
    server.call(json!(["kill"]));
    server.call(json!(["start"]));
    // A tick may have met the closed port.
    eventually(|| visit(&cache, 0..5) == 5);
    server.ask(0, "CLIENT KILL TYPE normal");
    let faults = cache.counts().get("fault");
    assert_eq!((visit(&cache, 0..5), cache.counts().get("fault")), (5, faults));
}

#[test]
fn a_full_server_still_gives_hits_or_evicts() {
    let server = Server::start("Redis");
    let (cache, warnings) = open_with_warnings(&server.direct("a"));
    visit(&cache, 0..2);

    server.ask(0, "CONFIG SET maxmemory 1");
    assert_eq!([visit(&cache, 0..4), visit(&cache, 0..4)], [2, 2]);
    assert!(warnings.lock().unwrap()[0].contains("OOM"));
    server.ask(0, "CONFIG SET maxmemory-policy volatile-lru");
    assert_eq!(visit(&cache, 0..4), 0);
    server.ask(0, "CONFIG SET maxmemory 4mb");
    for page in 0..100 {
        assert!(
            ask(&cache, &get(&format!("/big/{page}")), html(noise(page, 60_000))).body == noise(page, 60_000)
        );
        cache.flush();
    }
    assert!((1..70).contains(&cache.upkeep().verify().unwrap().sound));
}

#[test]
fn a_lost_node_costs_one_wait_and_only_its_own_keys() {
    let server = Server::start("Cluster");
    let cache = open(&server.direct("a").with_option("timeout=500ms"));
    visit(&cache, 0..150);
    for (lose, regain) in [("freeze", "thaw"), ("kill", "start")] {
        let on_node = server.ask(1, "KEYS a:crawlcache:????????????????????????????????").lines().count();
        server.call(json!([lose, 1]));
        let start = Instant::now();
        assert_eq!(visit(&cache, 0..150), 150 - on_node);
        assert!(on_node > 30 && start.elapsed() < Duration::from_secs(5), "a wait for each would take 15 s");
        server.call(json!([regain, 1]));
        eventually(|| visit(&cache, 0..150) == 150);
    }
}

#[test]
fn a_replica_takes_over_even_from_the_node_that_the_location_names() {
    let server = Server::start("ClusterWithReplica");
    let cache = open(&server.direct("a"));
    visit(&cache, 0..60);
    eventually(|| server.ask(3, "DBSIZE") == server.ask(0, "DBSIZE"));
    server.call(json!(["kill", 0]));
    let is_cached = |page| {
        let mut request = get(&format!("/{page}"));
        // Or asking again and again would be a poll.
        request.control.is_unordered = true;
        support::cached(&cache, &request).is_some()
    };
    eventually(|| (0..60).all(is_cached));

    let spare = format!("node=127.0.0.1:{}", server.ask(2, "CONFIG GET port").lines().last().unwrap());
    eventually(|| visit(&open(&server.direct("a").with_option(&spare)), 0..60) == 60);
}

#[test]
fn a_key_is_followed_while_its_slot_moves() {
    let server = Server::start("Cluster");
    let cache = open(&server.direct("a"));
    visit(&cache, 0..30);
    let key = server.ask(0, "KEYS a:crawlcache:????????????????????????????????");
    let key = key.lines().next().unwrap();
    let slot = server.ask(0, &format!("CLUSTER KEYSLOT {key}"));
    let [from, to] = [0, 1].map(|node| server.ask(node, "CLUSTER MYID"));
    let port = server.ask(1, "CONFIG GET port").lines().last().unwrap().to_owned();
    let ok = |node, command: String| assert_eq!(server.ask(node, &command), "OK");
    ok(1, format!("CLUSTER SETSLOT {slot} IMPORTING {from}"));
    ok(0, format!("CLUSTER SETSLOT {slot} MIGRATING {to}"));
    ok(0, format!("MIGRATE 127.0.0.1 {port} {key} 0 5000 AUTH hunter2/@:#?%"));
    assert_eq!(visit(&cache, 0..30), 30);
    [1, 0].into_iter().for_each(|node| ok(node, format!("CLUSTER SETSLOT {slot} NODE {to}")));
    assert_eq!([visit(&cache, 0..30), visit(&cache, 0..30)], [30, 30]);
    assert!(
        server.ask(0, "INFO errorstats").contains("errorstat_MOVED:count=1"),
        "the new place is remembered"
    );
}
