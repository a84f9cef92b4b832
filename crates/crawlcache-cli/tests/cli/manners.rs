//! robots.txt, pace and credentials.

use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use std::time::Duration;

use crate::origin::*;
use crate::support::*;

fn site_with_robots(robots: Vec<u8>) -> Origin {
    Origin::start(move |seen, _| {
        if seen.path == "/robots.txt" { robots.clone() } else { html(links(["/a", "/b", "/private/x"])) }
    })
}

/// Timers never fire early, so a least duration holds on any machine.
fn span(log: &[Seen]) -> Duration {
    log.last().unwrap().at - log[0].at
}

#[test]
fn robots_and_its_delay_are_obeyed_unless_ignored() {
    let site = site_with_robots(reply(200, "", "User-agent: *\nDisallow: /private\nCrawl-delay: 0.3\n"));
    User::new().crawl(&site.url("/"), "").says("Left out 1 URL that robots.txt disallows");
    let log = site.take_log();
    assert!(log.len() == 4 && span(&log) > Duration::from_millis(550), "{log:?}");
    User::new().crawl(&site.url("/"), "-irt");
    assert_eq!(site.take_log().len(), 4);
    assert_eq!(User::new().crawl(&site.url("/private/x"), "").code, 3);
}

#[test]
fn nothing_is_fetched_while_robots_is_unreachable() {
    let site = site_with_robots(reply(500, "", ""));
    assert_eq!(User::new().crawl(&site.url("/"), "").says("status 500, for robots.txt").code, 3);
    assert_eq!(site.take_paths(), "");
}

#[test]
fn requests_keep_to_the_rate_and_hits_do_not() {
    let (user, site) = (User::new(), site_with_robots(not_found()));
    user.crawl(&site.url("/"), "-rps 5");
    assert!(span(&site.take_log()) > Duration::from_millis(600));
    // Hits that waited would take more than an hour.
    assert_eq!(user.crawl(&site.url("/"), "-rps 0.001").tally(), [4, 0, 0, 0]);
}

#[test]
fn a_429_pauses_the_host_and_is_retried() {
    let refusals = AtomicUsize::new(0);
    let site = Origin::start(move |seen, _| match seen.path.as_str() {
        "/a" if refusals.fetch_add(1, SeqCst) == 0 => reply(429, "Retry-After: 1\r\n", ""),
        _ => html(links(["/a", "/b"])),
    });
    assert_eq!(
        User::new().crawl(&site.url("/"), "-w 1 -irt --retries=3").says("pausing for 1s").tally(),
        [0, 0, 3, 0]
    );
    let log = site.take_log();
    assert!(log[1].path == "/a" && span(&log[1..3]) > Duration::from_millis(990), "{log:?}");
}

#[test]
fn a_site_that_asks_for_hours_is_left_alone() {
    let site = Origin::start(|seen, _| {
        if seen.path == "/" { html(links(1..20)) } else { reply(503, "Retry-After: 7200\r\n", "") }
    });
    assert_eq!(User::new().crawl(&site.url("/"), "-w 1 -irt").says("run again later").tally(), [0, 0, 1, 19]);
    assert_eq!(site.take_paths(), "/ /1");
}

#[test]
fn credentials_go_to_the_start_host_only_and_never_to_disk() {
    let other = Origin::of_pages(&[("/page", "page")]);
    let away = other.url("/page");
    let site = Origin::start(
        move |seen, _| if seen.path == "/" { html(links(["/away"])) } else { redirect(302, &away) },
    );
    let user = User::new();
    let flags =
        "-ha ann:hunter2 --header X-Thing:hunter2 -H Cookie:sid=hunter2 -H Accept-Language:de -adc 127.0.0.1";
    let outputs = [
        user.crawl(&site.url("/"), &format!("{flags} -irt")),
        user.run(&format!("get {} {}", site.url("/get"), flags.replace("-adc 127.0.0.1", ""))),
        user.run("ls -o json"),
    ];
    assert!(
        site.take_log()
            .iter()
            .all(|seen| seen.head.contains("authorization: basic")
                && seen.head.matches("hunter2").count() == 2)
    );
    let log = other.take_log();
    assert!(
        log.len() == 1
            && log[0].head.contains("accept-language: de")
            && !log[0].head.contains("hunter2")
            && !log[0].head.contains("authorization")
    );
    assert!(
        outputs.iter().all(|ran| ran.code == 0 && !ran.out.contains("hunter2") && !ran.out.contains("YW5u"))
    );
    assert_eq!(user.crawl(&site.url("/"), "-irt -sp -ha bob:x").tally(), [0, 0, 1, 0]);
}

#[test]
fn devices_and_overridden_addresses_have_their_own_pages() {
    let (user, site) = (User::new(), Origin::of_pages(&[("/", "page")]));
    let url = format!("http://localhost:{}/", site.port);
    for flags in ["", "-d mobile", "-d tablet", &format!("-res localhost:{}:127.0.0.1", site.port)] {
        assert_eq!(user.crawl(&url, flags).tally(), [0, 0, 1, 0], "{flags}");
    }
    site.take_log();
    for (agent, sent) in [("mine", "user-agent: mine crawlcache/"), ("mine!", "user-agent: mine\n")] {
        user.run(&format!("get {url} --no-cache -ua {agent}"));
        assert!(site.take_log()[0].head.contains(sent));
    }
}

#[test]
fn a_proxy_is_used() {
    let proxy = Origin::start(|seen, _| html(&seen.path));
    let mut command = User::new().command(env!("CARGO_BIN_EXE_crawlcache"));
    let arguments = ["get", "http://localhost:1/x", "--no-cache", "-p", &format!("127.0.0.1:{}", proxy.port)];
    assert_eq!(
        Ran::from(command.current_dir(".").args(arguments).output().unwrap()).out,
        "http://localhost:1/x"
    );
}
