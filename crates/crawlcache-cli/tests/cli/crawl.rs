//! What a crawl follows, and what it reports.

use std::io::Write;
use std::time::Duration;

use crate::origin::*;
use crate::support::*;

fn small_site() -> Origin {
    Origin::of_pages(&[
        (
            "/",
            "<link rel=stylesheet href=s.css><script src=j.js></script><img src=i.png><a href=a>a</a><a href=d.pdf>d</a>",
        ),
        ("/s.css", "@font-face { src: url(f.woff2) }"),
        ("/a", "<a href='/a/b?x=1&y=2#top'>b</a><a href=/>home</a><a href=http://localhost:1/>elsewhere</a>"),
        ("/a/b?x=1&y=2", "<a href=c>c</a>"),
    ])
}

#[test]
fn the_second_run_asks_for_nothing() {
    let (user, site) = (User::new(), small_site());
    assert_eq!(user.crawl(&site.url("/"), "").tally(), [0, 0, 9, 0]);
    assert_eq!(site.take_paths(), "/ /a /a/b?x=1&y=2 /a/c /d.pdf /f.woff2 /i.png /j.js /s.css");
    for flags in ["", "--mode offline", "-hct=0"] {
        assert_eq!(user.crawl(&site.url("/"), flags).tally(), [9, 0, 0, 0]);
    }
    user.run(&format!("crawl {}", site.url("/")))
        .says("9 hits, 0 revalidations, 0 misses, 0 failures")
        .says("Saved ");
    assert!(site.take_log().is_empty());
}

#[test]
fn flags_narrow_the_crawl() {
    let site = small_site();
    for (flags, paths) in [
        ("--single-page", "/ /f.woff2 /i.png /j.js /s.css"),
        ("-das", "/ /a /a/b?x=1&y=2 /a/c"),
        ("-dj -di -df -dfo -md 1", "/ /a /s.css"),
        ("-ds -sp", "/ /i.png /j.js"),
        ("-das -rqp -kqp=x", "/ /a /a/b"),
        ("-das -kqp=y", "/ /a /a/b?y=2"),
        ("--include-regex=/\\/A{1,3}$/i,/css$/", "/ /a /s.css"),
        ("--include-regex=/a --ignore-regexp=b\\?", "/ /a"),
        ("--ignore-regex=. --regex-filtering-only-for-pages -df -dfo", "/ /i.png /j.js /s.css"),
    ] {
        assert_eq!(User::new().crawl(&site.url("/"), flags).code, 0);
        assert_eq!(site.take_paths(), paths, "{flags}");
    }
}

#[test]
fn other_hosts_need_permission() {
    let other = Origin::of_pages(&[("/page", "page")]);
    let site = Origin::of_pages(&[(
        "/",
        &format!("<a href={}>x</a><img src={}>", other.url("/page"), other.url("/i.png")),
    )]);
    for (flags, paths) in
        [("", ""), ("-adf=127.0.0.*", "/i.png"), ("-adc example.com,127.0.0.1", "/i.png /page")]
    {
        User::new().crawl(&site.url("/"), flags);
        assert_eq!(other.take_paths(), paths, "{flags}");
    }
}

#[test]
fn sitemaps_are_followed_from_the_start_url_and_from_robots() {
    let site = Origin::start(|seen, stream| {
        let base = format!("http://{}", stream.local_addr().unwrap());
        match seen.path.as_str() {
            "/robots.txt" => reply(200, "", format!("Sitemap: {base}/index.xml")),
            "/index.xml" => reply(
                200,
                "Content-Type: text/xml\r\n",
                format!("<sitemapindex><sitemap><loc>{base}/1.xml.gz</loc></sitemap></sitemapindex>"),
            ),
            "/1.xml.gz" => reply(
                200,
                "Content-Type: application/gzip\r\n",
                gzip(format!("<urlset><url><loc>{base}/hidden</loc></url></urlset>").as_bytes()),
            ),
            _ => html("page"),
        }
    });
    let user = User::new();
    user.crawl(&site.url("/index.xml"), "");
    assert_eq!(site.take_paths(), "/1.xml.gz /hidden /index.xml");
    assert_eq!(user.crawl(&site.url("/"), "").tally(), [3, 0, 1, 0]);
}

#[test]
fn a_sitemap_may_be_served_as_html() {
    let site = Origin::start(|seen, stream| match seen.path.as_str() {
        "/map.xml" => {
            html(format!("<urlset><url><loc>http://{}/a</loc></url>", stream.local_addr().unwrap()))
        }
        "/page.xml" => html(links(["/b"])),
        _ => html("page"),
    });
    User::new().crawl(&site.url("/map.xml"), &site.url("/page.xml"));
    assert_eq!(site.take_paths(), "/a /b /map.xml /page.xml");
}

#[test]
fn a_page_named_like_a_file_is_a_page_where_pages_are_in_scope() {
    let other = Origin::of_pages(&[("/File:a.png", &links(["/File:b.png"]))]);
    let site = Origin::of_pages(&[
        ("/", &(links(["/wiki/Node.js", &other.url("/File:a.png")]) + "<img src=lost.png>")),
        ("/wiki/Node.js", &links(["Deno"])),
        ("/lost.png", &links(["/trap"])),
    ]);
    let user = User::new();
    user.crawl(&site.url("/"), "-adf=127.0.0.1");
    assert_eq!(site.take_paths(), "/ /lost.png /wiki/Deno /wiki/Node.js");
    assert_eq!(other.take_paths(), "/File:a.png");
    assert_eq!(user.crawl(&site.url("/"), "-adf=127.0.0.1").tally(), [5, 0, 0, 0]);
}

#[test]
fn a_second_column_in_a_url_list_is_not_taken_for_part_of_the_url() {
    let (user, site) = (User::new(), small_site());
    let url = site.url("/a");
    for (name, table) in [
        ("urls.CSV", format!("{url},Home")),
        ("urls.CSV", format!("{url};")),
        ("urls.CSV", format!("\"{url}\",\"Home\"")),
        ("urls.txt", format!("URL\n{url}")),
        ("urls.txt", format!("Name;Adresse\nStart;{url}\n;\n")),
        ("urls.txt", format!("{url}\tHome")),
    ] {
        user.write(name, &table);
        user.run(&format!("--url-list {name} --no-cache --single-page --ignore-robots-txt"));
        assert_eq!(site.take_paths().split(' ').find(|path| path.starts_with("/a")), Some("/a"), "{table}");
    }
    user.write("urls.CSV", format!("{url},{url}"));
    assert_eq!(user.run("--url-list urls.CSV").says("line 1 has more than one URL").code, 101);
    for (name, line) in [("urls.csv", format!("\"{url},b\"")), ("urls.txt", format!("{url},b"))] {
        user.write(name, line);
        user.run(&format!("--url-list {name} --no-cache"));
        assert_eq!(site.take_paths(), "/a,b");
    }
}

#[test]
fn a_url_list_is_read_as_people_save_it() {
    let site = small_site();
    let text = format!("\u{feff}# mine\r\n\r\n  {}  # first\r\n\"{}\"", site.url("/a#top"), site.url("/x"));
    for bytes in [text.clone().into_bytes(), text.encode_utf16().flat_map(u16::to_le_bytes).collect()] {
        let user = User::new();
        user.write("urls.txt", bytes);
        assert_eq!(user.run("--url-list urls.txt -sp -rps 1000").code, 0);
        assert_eq!(site.take_paths(), "/a /x");
    }
}

#[test]
fn a_limit_is_reported_and_cuts_at_the_same_place_each_time() {
    // Later pages answer sooner, so the order of the downloads is not that of the queue.
    let site = Origin::start(|seen, _| {
        std::thread::sleep(Duration::from_millis(if seen.path.ends_with('0') { 60 } else { 0 }));
        html(links((0..6).map(|number| format!("{}/{number}", seen.path.trim_end_matches('/')))))
    });
    for (flags, limit) in
        [("-mvu=20", "max-visited-urls"), ("-mql=8 -md=3", "max-queue-length"), ("-mul=25", "max-url-length")]
    {
        let user = User::new();
        let first = user.crawl(&site.url("/"), &format!("-w 8 {flags}"));
        assert_eq!(first.code, 4);
        assert_eq!(first.says(&format!("Cut short by --{limit}")).json()["stats"]["complete"], false);
        assert_eq!(user.crawl(&site.url("/"), flags).tally(), [first.tally()[2], 0, 0, 0], "{flags}");
    }
}

#[test]
fn a_page_stored_by_get_is_a_hit_whose_links_are_followed() {
    let (user, site) = (User::new(), small_site());
    user.run(&format!("get {}", site.url("/")));
    assert_eq!(user.crawl(&site.url("/"), "-das").tally(), [1, 0, 3, 0]);
    assert_eq!(user.crawl(&site.url("/"), "-das").tally(), [4, 0, 0, 0]);
}

#[test]
fn each_bad_reply_costs_one_url() {
    let bad = [
        "loop",
        "endless-redirects/",
        "endless",
        "stalled",
        "bomb",
        "cut",
        "garbage",
        "not-gzip",
        "challenge",
        "error",
    ];
    let site = Origin::start(move |seen, stream| match &seen.path[1..] {
        "" => html(links(bad) + "<p <<a href=broken-html '><a href=/huge>"),
        "loop" => redirect(302, "/loop"),
        path if path.starts_with("endless-redirects") => redirect(302, "x/"),
        "endless" | "stalled" => {
            let _ = stream.write_all(b"HTTP/1.1 200 OK\r\n\r\n");
            for _ in 0..100 {
                std::thread::sleep(Duration::from_millis(50));
                let _ = stream.write_all(if seen.path == "/endless" { b"more" } else { b"" });
            }
            Vec::new()
        }
        "bomb" => reply(200, "Content-Encoding: gzip\r\n", gzip(&[0; 2_000_000])),
        "cut" => b"HTTP/1.1 200 OK\r\nContent-Length: 99\r\n\r\nshort".to_vec(),
        "garbage" => b"\x00\x01 nonsense".to_vec(),
        "not-gzip" => reply(200, "Content-Encoding: gzip\r\n", "plain"),
        "challenge" => html("<title>Just a moment...</title><a href=/trap>x</a>"),
        "error" => reply(500, "", "oops"),
        "huge" => html("<a href=/unseen>x</a>".repeat(1000)),
        _ => not_found(),
    });
    let user = User::new();
    let ran = user.crawl(&site.url("/"), "-t 1 --max-body-size 1MB --max-html-size 10kB");
    assert_eq!((ran.code, ran.tally()[3]), (4, bad.len() as u64), "{}", ran.err);
    for message in [
        "a redirect loop",
        "more than 20 redirects",
        "timed out after 1s",
        "larger than 1.0 MB",
        "cannot be decoded",
        "Cloudflare",
        "--max-html-size",
    ] {
        ran.says(message);
    }
    assert!(!["/trap", "/unseen"].iter().any(|path| ran.out.contains(path)));
    assert_eq!(user.run("ls --status 200").out.lines().count(), 2);
}

#[test]
fn an_expired_site_that_is_down_is_served_stale_and_reported() {
    let calls = std::sync::atomic::AtomicUsize::new(0);
    let site = Origin::start(move |_, _| {
        if calls.fetch_add(1, std::sync::atomic::Ordering::SeqCst) < 2 { html("up") } else { Vec::new() }
    });
    let user = User::new();
    user.crawl(&site.url("/"), "");
    let stale = user.crawl(&site.url("/"), "-hct 1ms");
    assert_eq!((stale.code, &stale.says("stale: http").json()["stats"]["stale"]), (4, &1.into()));
    let refreshed = user.crawl(&site.url("/"), "--mode=refresh");
    assert_eq!((refreshed.code, refreshed.tally()), (3, [0, 0, 0, 1]));
}

#[test]
fn the_demo_needs_nothing_and_leaves_nothing() {
    let user = User::new();
    let crawls = user.run("demo -o json").json()["crawls"].take();
    assert_eq!((&crawls[0]["requests"], &crawls[1]["requests"]), (&103.into(), &0.into()));
    assert!(!user.cache().exists());
}

#[test]
fn a_report_holds_no_secret_and_credentials_can_come_from_the_environment() {
    let (user, site) =
        (User::new(), Origin::of_pages(&[("/?api_key=hunter2x", "<a href='/a?b=1&a=2'>a</a>")]));
    let mut command = user.command(env!("CARGO_BIN_EXE_crawlcache"));
    command.env("CRAWLCACHE_HTTP_AUTH", "ann:secret").args(["crawl", &site.url("/?api_key=hunter2x")]);
    let ran = Ran::from(command.args(["--output=json", "--output-json-file=r.json"]).output().unwrap());
    let report = user.0.path().join("r.json");
    let shown = [&*ran.out, &ran.err, &std::fs::read_to_string(&report).unwrap()].concat();
    assert!(!shown.contains("hunter2x"), "{shown}");
    ran.says("/?api_key=REDACTED").says("/a?b=1&a=2");
    assert!(site.take_log().iter().all(|seen| seen.head.contains("authorization: basic yw5uonnly3jlda==")));
    #[cfg(unix)]
    assert_eq!(std::os::unix::fs::MetadataExt::mode(&report.metadata().unwrap()) & 0o777, 0o600);
}

#[test]
fn a_ban_with_status_200_is_a_failure_and_a_redirect_to_the_same_key_is_not() {
    let site = Origin::start(|seen, _| match &*seen.path {
        "/" => html("<a href=/ban>a</a><a href='/p?b=2&a=1'>b</a>"),
        "/ban" => html("Votre adresse IP a été bloquée"),
        "/p?b=2&a=1" => reply(301, "Location: /p?a=1&b=2\r\n", ""),
        "/p?a=1&b=2" => html("page"),
        _ => not_found(),
    });
    let user = User::new();
    assert_eq!(user.crawl(&site.url("/"), "").says("status 200 with").tally(), [0, 0, 3, 1]);
    assert_eq!(user.crawl(&site.url("/"), "").tally(), [2, 0, 0, 1]);
}
