//! A crawl is whole, or says that it is not.

use std::collections::HashMap;
use std::sync::Mutex;
use std::sync::atomic::{AtomicU64, Ordering::SeqCst};
use std::time::Duration;

use crate::origin::*;
use crate::support::*;

fn number(path: &str) -> i64 {
    path.rsplit(['/', '=']).next().unwrap().parse().unwrap()
}

#[test]
fn no_default_limit_leaves_a_url_out() {
    let site = Origin::start(|seen, _| match seen.path.as_str() {
        "/" => html(links((0..9_100).map(|number| format!("/p/{number}")))),
        "/shop" => html(links((0..8).map(|number| format!("/{number}/reviews"))) + &links(["/more"])),
        "/more" => html(links(["/9/reviews", &format!("/{}", "long".repeat(1000))])),
        _ => not_found(),
    });
    let user = User::new();
    assert_eq!(user.crawl(&site.url("/shop"), "").code, 0);
    assert_eq!(site.take_log().len(), 13);
    // Offline each link fails at once, which shows that all were queued.
    user.run(&format!("get {}", site.url("/")));
    let ran = user.crawl(&site.url("/"), "--mode=offline");
    assert_eq!((ran.says("Incomplete: 9100 URLs failed").code, ran.tally()[3]), (4, 9_100));
}

#[test]
fn passing_failures_are_retried_and_lasting_ones_change_the_exit_code() {
    let asked = Mutex::new(HashMap::<String, usize>::new());
    let site = Origin::start(move |seen, _| {
        let times = *asked.lock().unwrap().entry(seen.path.clone()).and_modify(|it| *it += 1).or_insert(1);
        match (seen.path.as_str(), times) {
            ("/", _) => html(links(["/502", "/reset", "/empty", "/later", "/broken", "/forbidden"])),
            ("/robots.txt", 1) | ("/502", 1) | ("/broken", _) => reply(502, "", "no"),
            ("/reset", 1) => Vec::new(),
            ("/empty", 1) => html(""),
            ("/later", 1) => reply(500, "Retry-After: 1\r\n", "no"),
            ("/forbidden", _) => reply(403, "", "no"),
            ("/502", _) => html(links(["/behind"])),
            (path, _) => html(format!("<h1>Page</h1>{path}")),
        }
    });
    let ran = User::new().crawl(&site.url("/"), "--retries=1");
    assert_eq!(
        (ran.code, ran.says("Incomplete: 2 URLs failed").says("pausing for 1s").tally()),
        (4, [0, 0, 6, 2])
    );
    let expected = "/ /502 /502 /behind /broken /broken /empty /empty /forbidden /later /later /reset /reset";
    assert_eq!(site.take_paths(), expected);
}

#[test]
fn a_slow_page_is_waited_for() {
    let site = Origin::start(|_, _| {
        std::thread::sleep(Duration::from_millis(5200));
        html("slow")
    });
    assert_eq!(User::new().crawl(&site.url("/"), "-irt").code, 0);
}

#[test]
fn a_sitemap_that_cannot_be_read_fails_every_run() {
    let site = Origin::start(|seen, _| match seen.path.as_str() {
        "/" => html("<link rel=sitemap href=map.gz>home"),
        "/map.gz" => reply(200, "Content-Type: application/gzip\r\n", &gzip(&[b'a'; 999])[..14]),
        _ => not_found(),
    });
    let user = User::new();
    assert_eq!([(); 2].map(|()| user.crawl(&site.url("/"), "").says("an unusable sitemap").code), [4; 2]);
}

#[test]
fn a_calendar_ends_and_an_archive_does_not() {
    let spellings: [fn(i64, i64) -> String; 3] = [
        |year, month| format!("/kalendarz/{year}/{month:02}"),
        |year, month| format!("/termine?monat={month}&jahr={year}"),
        |year, month| format!("/agenda?d={year}{month:02}01"),
    ];
    let path = move |site: usize, month: i64| spellings[site](month / 12, month % 12 + 1);
    for (spelling, is_archive) in [(0, false), (1, false), (2, false), (0, true)] {
        let months: HashMap<_, _> = (2000 * 12..2060 * 12).map(|it| (path(spelling, it), it)).collect();
        let site = Origin::start(move |seen, _| match months.get(&seen.path) {
            Some(&month) if is_archive => {
                let rates = format!("Kurs {0}.11 {0}.12 {0}.13", month % 1000);
                html(rates + &links((month < 2034 * 12).then(|| path(spelling, month + 1))))
            }
            Some(&month) => {
                let name = char::from(b'a' + (month % 12) as u8);
                html(
                    format!("{name} {}: brak", month / 12)
                        + &links([-1, 1].map(|it| path(spelling, month + it))),
                )
            }
            None => html(links([path(spelling, 2027 * 12)])),
        });
        let ran = User::new().crawl(&site.url("/"), "-irt");
        let (pages, traps) = (site.take_log().len(), &ran.json()["stats"]["traps"]);
        if is_archive {
            assert_eq!((ran.code, pages, traps), (0, 86, &serde_json::json!({})));
        } else {
            assert!(ran.says("of a calendar").code == 0 && (26..60).contains(&pages), "{pages}");
        }
    }
}

#[test]
fn session_ids_in_links_end_and_ids_of_pages_do_not() {
    let spellings: [fn(&str, u64) -> String; 3] = [
        |page, token| format!("/{page}?sitzung={token:016x}"),
        |page, token| format!("/{page};jsessionid={token:016X}"),
        |page, token| format!("/{token:016x}/{page}"),
    ];
    let token = |count: u64| count.wrapping_mul(0x9e37_79b9_7f4a_7c15);
    const PAGES: [&str; 6] = ["ox", "ink", "ruin", "plum", "wolf", "yurt"];
    for spell in spellings {
        let requests = AtomicU64::new(1);
        let site = Origin::start(move |seen, _| {
            let (page, own) =
                (PAGES.iter().find(|it| seen.path.contains(**it)), requests.fetch_add(1, SeqCst));
            html(format!("<h1>{page:?}</h1>{}", links(PAGES.map(|page| spell(page, token(own))))))
        });
        assert_eq!(User::new().crawl(&site.url("/"), "-irt").says("by a session id").code, 0);
        assert_eq!(site.take_log().len(), 1 + PAGES.len() + 5);
    }
    let site = Origin::start(move |seen, _| {
        let place = (1..=20).find(|it| seen.path.ends_with(&format!("{:016x}", token(*it)))).unwrap_or(0);
        html(format!("Item {place}") + &links([format!("/item?id={:016x}", token(place % 20 + 1))]))
    });
    assert_eq!(User::new().crawl(&site.url("/"), "-irt").tally(), [0, 0, 21, 0]);
}

#[test]
fn endless_paths_and_lists_end() {
    let site = Origin::start(|seen, _| match seen.path.as_str() {
        path if path.starts_with("/any/") => html(links(["a/", "b/"])),
        path if path.starts_with("/clock/") => html(format!("{}", path.len()) + &links(["seite/"])),
        path => html("Nichts".to_owned() + &links([format!("?page={}", number(path) + 1)])),
    });
    for (start, says, most) in [
        ("/any/", "grows without end", 16),
        ("/clock/", "grows without end", 5),
        ("/?page=1", "repeats itself", 103),
    ] {
        assert_eq!(User::new().crawl(&site.url(start), "-irt").says(says).code, 0);
        assert!(site.take_log().len() <= most, "{start}");
    }
    let ran = User::new().crawl(&site.url("/any/"), "-irt --follow-traps -mvu=40");
    assert_eq!((ran.code, ran.tally()[2]), (4, 40));
}

#[test]
fn no_parent_keeps_pages_to_the_folder() {
    let site = Origin::start(|seen, _| match seen.path.as_str() {
        "/docs" => redirect(301, "/docs/"),
        "/docs/out" => redirect(302, "/shop"),
        path if path.ends_with(".png") => not_found(),
        _ => html(links(["/", "/docs-old/", "/docs/a/b", "/docs/out", "/x.pdf"]) + "<img src=/logo.png>"),
    });
    for start in ["/docs/", "/docs", "/docs/index.html"] {
        assert_eq!(User::new().crawl(&site.url(start), "--no-parent").code, 0);
        let paths = site.take_paths();
        let others: Vec<_> = paths.split(' ').filter(|path| ![start, "/docs/"].contains(path)).collect();
        assert_eq!(others, ["/docs/a/b", "/docs/out", "/logo.png"], "{start}");
    }
}

#[test]
fn feeds_and_headers_lead_to_pages() {
    let site = Origin::start(|seen, stream| {
        let base = format!("http://{}", stream.local_addr().unwrap());
        match seen.path.as_str() {
            "/robots.txt" => reply(200, "", format!("Sitemap: {base}/atom\nSitemap: {base}/rss")),
            "/atom" => reply(200, "", format!("<feed><entry><link href='{base}/a'/></entry></feed>")),
            "/rss" => {
                reply(200, "", format!("<rss><channel><item><link>{base}/b</link></item></channel></rss>"))
            }
            "/" => reply(
                200,
                "Content-Type: text/html\r\nLink: </c>; rel=\"next\", </api>; rel=\"https://api.w.org/\"\r\nRefresh: 9; url=/d\r\n",
                "home",
            ),
            _ => not_found(),
        }
    });
    User::new().crawl(&site.url("/"), "");
    assert_eq!(site.take_paths(), "/ /a /atom /b /c /d /rss");
}

#[test]
fn text_after_the_gzip_stream_is_ignored() {
    let wire = [gzip(b"one "), gzip(b"two"), b"<!-- 0.02 s -->".to_vec()].concat();
    let site = Origin::start(move |_, _| reply(200, "Content-Encoding: gzip\r\n", &wire));
    let (user, get) = (User::new(), format!("get {}", site.url("/")));
    assert_eq!(user.run(&get).out, "one two");
    assert_eq!(user.run(&get).says("hit").out, "one two");
}

#[test]
fn robots_txt_is_asked_for_again_after_a_day_whatever_the_ttl() {
    let site = Origin::start(|seen, _| match seen.path.as_str() {
        "/robots.txt" => reply(200, "", "User-agent: *\nDisallow: /a"),
        _ => html(links(["/a"])),
    });
    let user = User::new();
    let old = serde_json::json!({
        "url": site.url("/robots.txt"), "status": 200, "fetched_at": "2020-01-01T00:00:00Z",
        "headers": [["Content-Type", "text/plain"]], "body": "User-agent: *\nDisallow:",
    });
    user.write("old.jsonl", old.to_string());
    user.run("import old.jsonl --identity=anonymous").says("Imported 1");
    user.crawl(&site.url("/"), "--ttl=0").says("Left out 1 URL that robots.txt disallows");
    assert_eq!(site.take_log().len(), 2);
    user.crawl(&site.url("/"), "--ttl=0");
    assert!(site.take_log().is_empty());
}
