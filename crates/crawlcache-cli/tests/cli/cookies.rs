//! The cookie jar, `--cookies`, and staying logged in.

use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::SeqCst};

use crate::origin::*;
use crate::support::*;

const SESSION: &str = "8c1f0e97d3a64b25cc02";
const FORM: &str = "<h1>Anmelden</h1><input name=p type=password>";

#[test]
fn a_redirect_that_sets_a_cookie_is_followed_with_it() {
    let site = Origin::start(|seen, _| match (seen.path.as_str(), seen.head.contains(SESSION)) {
        ("/robots.txt", _) => not_found(),
        ("/loop", _) => reply(302, "Location: /loop\r\nSet-Cookie: a=1\r\n", ""),
        ("/round", false) => redirect(302, "/gate"),
        (path, false) => {
            let back = if path == "/gate" { "/round" } else { path };
            reply(302, &format!("Location: {back}\r\nSet-Cookie: k={SESSION}; Path=/\r\n"), "")
        }
        (path, true) => html(format!("inside {path}") + &links(["/a"])),
    });
    for path in ["/", "/round"] {
        User::new().run(&format!("get {}", site.url(path))).says("inside");
        let user = User::new();
        for _ in 0..2 {
            let ran = user.crawl(&site.url(path), "");
            assert_eq!(ran.says("/a\"").code, 0, "{}", ran.err);
        }
        assert_eq!(user.run(&format!("changes {}", site.url(path))).says("2 the same").code, 0);
    }
    User::new().crawl(&site.url("/loop"), "").says("a redirect loop");
}

#[test]
fn a_cookie_file_is_read_as_programs_write_it() {
    let site = Origin::start(|seen, _| {
        html(seen.head.lines().find(|it| it.starts_with("cookie")).unwrap_or("none"))
    });
    let (user, get) = (User::new(), format!("get {} --cookies c.txt --no-cache", site.url("/a/b")));
    let lines = [
        "# Netscape HTTP Cookie File\r\n".to_owned(),
        "#HttpOnly_127.0.0.1\tFALSE\t/\tFALSE\t0\tcurl\t1".into(),
        format!("127.0.0.1:{}\tFALSE\t/a\tFALSE\t9999999999.5\twget\t2", site.port),
        "127.0.0.1  false  /  false  0  empty".into(),
        "127.0.0.1\tFALSE\t/\tFALSE\t1000\texpired\tx".into(),
        "127.0.0.1\tFALSE\t/other\tFALSE\t0\tpath\tx".into(),
        ".example.com\tTRUE\t/\tTRUE\t0\tforeign\tx".into(),
    ];
    user.write("c.txt", lines.join("\r\n"));
    assert_eq!(user.run(&format!("{get} -H Cookie:own=3")).out, "cookie: own=3; wget=2; curl=1; empty=");
    user.write("c.txt", &lines[4]);
    assert_eq!(user.run(&get).says("has no cookie for").out, "none");
    for (text, why) in [
        ("\nsid=hunter2", "line 2: it needs seven fields"),
        ("a\tJA\t/\tFALSE\t0\tsid\thunter2", "line 1: its second field"),
        ("a\tTRUE\t/\tFALSE\tsoon\tsid\thunter2", "line 1: its fifth field"),
        ("[{\"value\": \"hunter2\"}]", "Netscape format"),
    ] {
        user.write("c.txt", text);
        let ran = user.run(&get);
        assert!(ran.says(why).code == 101 && !ran.err.contains("hunter2"), "{}", ran.err);
    }
}

/// Members' pages, and a link at `exit` that ends the session on the server. `barred` is what others get.
fn club(exit: &'static str, is_home_public: bool, barred: Vec<u8>) -> Origin {
    let has_ended = AtomicBool::new(false);
    Origin::start(move |seen, _| match seen.path.as_str() {
        "/robots.txt" => not_found(),
        "/login" => html(FORM),
        path if path == exit => {
            has_ended.store(true, SeqCst);
            html("<h1>Tschüss</h1>")
        }
        path if (has_ended.load(SeqCst) || !seen.head.contains(SESSION))
            && !(is_home_public && path == "/") =>
        {
            barred.clone()
        }
        path => html(format!(
            "<h1>Mitglied</h1>{path}{}{}",
            links([exit]),
            links((0..8).map(|it| format!("/{it}")))
        )),
    })
}

#[test]
fn a_crawl_stays_logged_in_or_fails_loudly() {
    let flags = format!("-w=1 -H Cookie:sid={SESSION}");
    let site = club("/user/sign_out", false, html(FORM));
    assert_eq!(User::new().crawl(&site.url("/"), &flags).says("would log out").code, 0);
    assert_eq!(site.take_paths(), "/ /0 /1 /2 /3 /4 /5 /6 /7");

    for barred in [html(FORM), redirect(302, "/login")] {
        for (is_home_public, says) in [(false, "ended the login"), (true, "asks for a password")] {
            let (user, site) = (User::new(), club("/kijelentkezes", is_home_public, barred.clone()));
            assert_eq!(user.crawl(&site.url("/"), &flags).says(says).code, 4);
            assert_eq!(user.run("ls --status=200").out.lines().count(), 2, "{says}");
        }
    }
    let site = club("/logout", false, redirect(302, "/login"));
    assert_eq!(
        User::new().crawl(&site.url("/"), "-H Cookie:sid=expired").says("asks for a password").code,
        3
    );
}

#[test]
fn a_session_that_rotates_is_kept_up_with() {
    let turn = AtomicU64::new(10);
    let site = Origin::start(move |seen, _| {
        if !seen.head.contains(&format!("sid={SESSION}{}", turn.load(SeqCst))) {
            return reply(403, "", "no");
        }
        let next = format!("Set-Cookie: sid={SESSION}{}; Path=/\r\n", turn.fetch_add(1, SeqCst) + 1);
        reply(
            200,
            &format!("Content-Type: text/html\r\n{next}"),
            format!("<h1>Page</h1>{}{}", seen.path, links(0..5)),
        )
    });
    let user = User::new();
    user.write("c.txt", format!("127.0.0.1\tFALSE\t/\tFALSE\t0\tsid\t{SESSION}10"));
    assert_eq!(user.crawl(&site.url("/"), "-w=1 -irt --cookies c.txt").tally(), [0, 0, 6, 0]);
}

#[test]
fn a_site_that_gives_every_visitor_a_session_is_fetched_once() {
    let visitors = AtomicU64::new(10);
    let site = Origin::start(move |seen, _| {
        let cookie = format!("Set-Cookie: PHPSESSID={SESSION}{}; Path=/\r\n", visitors.fetch_add(1, SeqCst));
        let cookie = if seen.head.contains(SESSION) { "" } else { &cookie };
        let page = format!("<h1>Page</h1>{}{}", seen.path, links((0..20).map(|it| format!("/p?n={it}"))));
        reply(200, &format!("Content-Type: text/html\r\n{cookie}"), page)
    });
    let user = User::new();
    assert_eq!([(); 2].map(|()| user.crawl(&site.url("/"), "-irt").tally()), [[0, 0, 21, 0], [21, 0, 0, 0]]);
}
