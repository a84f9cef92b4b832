//! `changes` and `diff`.

use std::collections::HashMap;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Mutex};

use crawlcache::Digest;

use crate::origin::{Origin, html, links, not_found, redirect, reply};
use crate::support::{Ran, User};

/// A site whose replies can be changed. Each `TOKEN` in them is 16 new digits on every request;
/// replies without one have an `ETag`.
struct Site {
    origin: Origin,
    replies: Arc<Mutex<HashMap<String, Vec<u8>>>>,
    user: User,
}

impl Site {
    fn new(pages: &[(&str, &str)]) -> Self {
        let replies = pages.iter().map(|(path, body)| (path.to_string(), html(body))).collect();
        let replies: Arc<Mutex<HashMap<_, _>>> = Arc::new(Mutex::new(replies));
        let (served, requests) = (Arc::clone(&replies), AtomicU64::new(0));
        let origin = Origin::start(move |seen, _| {
            let path = seen.path.split(['?', ';']).next().unwrap();
            let Some(whole) = served.lock().unwrap().get(path).cloned() else { return not_found() };
            let (whole, tag) = (String::from_utf8(whole.clone()).unwrap(), Digest::of(&whole));
            let Some((head, body)) = whole.split_once("Content-Length: ") else { return Vec::new() };
            let token = format!("{:016}", requests.fetch_add(1, Ordering::Relaxed));
            let body = body.split_once("\r\n\r\n").unwrap().1.replace("TOKEN", &token);
            let headers = head.split_once("\r\n").unwrap().1.replace("TOKEN", &token);
            match head[9..12].parse().unwrap() {
                200 if seen.head.contains(&tag.to_string()) => reply(304, "", ""),
                200 if !whole.contains("TOKEN") => reply(200, &format!("{headers}ETag: \"{tag}\"\r\n"), body),
                status => reply(status, &headers, body),
            }
        });
        Self { origin, replies, user: User::new() }
    }

    fn set(&self, path: &str, reply: Vec<u8>) {
        self.replies.lock().unwrap().insert(path.into(), reply);
    }

    fn run(&self, line: &str) -> Ran {
        self.user.run(&line.replace("SITE", &self.origin.url("")))
    }

    /// The exit code, then each page that is listed.
    fn changes(&self, flags: &str) -> String {
        self.listed(&format!("changes SITE/ -rps=100000 --retries=0 {flags}"))
    }

    fn listed(&self, line: &str) -> String {
        let ran = self.run(&format!("{line} -o=json"));
        let mut listed = ran.code.to_string();
        for kind in ["new", "changed", "gone", "failed"] {
            for page in ran.json()[kind].as_array().unwrap() {
                listed +=
                    &format!(", {kind} {}", page["url"].as_str().unwrap().replace(&self.origin.url(""), ""));
            }
        }
        listed
    }
}

fn json(body: &str) -> Vec<u8> {
    reply(200, "Content-Type: application/json\r\n", body)
}

#[test]
fn new_changed_and_gone_pages_are_listed_once() {
    let home = |paths: [&str; 5]| links(paths);
    let site = Site::new(&[
        ("/", &home(["/same", "/edited", "/deleted", "/unlinked", "/moved"])),
        ("/same", "same"),
        ("/edited", "<h1>Dune</h1><p>Now only 12 euros"),
        ("/deleted", "soon gone"),
        ("/unlinked", "still here"),
        ("/moved", "moving"),
        ("/added", "hello"),
    ]);
    site.run("changes SITE/ -rps=100000").says("First crawl").says("6 pages");
    site.set("/", html(home(["/same", "/edited", "/deleted", "/added", "/moved"])));
    site.set("/edited", html("<h1>Dune</h1><p>Now only 9 euros"));
    site.set("/deleted", not_found());
    site.set("/moved", redirect(301, "/same"));
    let expected = "2, new /added, changed /, changed /edited, changed /moved, gone /deleted, gone /unlinked";
    assert_eq!(site.changes(""), expected);

    site.origin.take_log();
    assert_eq!(site.listed("changes"), expected);
    assert_eq!(site.changes("--mode offline"), expected);
    site.run("changes")
        .says("(status 404)")
        .says("(no longer linked)")
        .says("1 new, 3 changed, 2 gone, 1 the same.");
    site.run("diff SITE/edited").says("Dune\nNow only [-12-]{+9+} euros");
    site.run("diff SITE/moved").says("{+(a redirect to /same)+}");
    site.run("diff SITE/same").says("No earlier version");
    assert_eq!(site.origin.take_paths(), "");
    assert_eq!(site.changes(""), "0");
}

#[test]
fn an_unchanged_site_gets_only_conditional_requests() {
    let site = Site::new(&[
        ("/", "<a href=/a>a</a><img src=/i.png>"),
        ("/a", "a"),
        ("/i.png", "i"),
        ("/robots.txt", "#"),
    ]);
    site.run("crawl SITE/ -rps=100000");
    site.origin.take_log();
    assert_eq!(site.changes(""), "0");
    let log = site.origin.take_log();
    assert_eq!((log.len(), log.iter().filter(|seen| seen.head.contains("if-none-match")).count()), (4, 4));
}

#[test]
fn rotating_tokens_are_no_change_even_without_history() {
    let page = "<title>Shop</title><meta name=csrf content=TOKEN><script nonce=TOKEN src=/app.js?v=TOKEN></script>\
        <script>t = TOKEN</script><style>.cTOKEN {}</style><!-- TOKEN --><form><input type=hidden value=TOKEN></form>\
        <p id=pTOKEN>Hello<span hidden>TOKEN</span> <a href='/cart?_wpnonce=TOKEN'>Cart</a> <a href=/api>API</a>\
        <a href='/help?r=TOKEN'>Help</a> <a href='/me?token=TOKEN'>Me</a> <a href=/login>In</a>";
    for flags in ["", "--history=0", "--exclude=time"] {
        let site =
            Site::new(&[("/", page), ("/cart", "empty"), ("/help", "help"), ("/me", "me"), ("/sso", "who?")]);
        site.set("/api", json(r#"{"price": 5, "request_id": "TOKEN", "meta": {"csrfToken": "TOKEN"}}"#));
        site.set("/login", redirect(302, "/sso?state=TOKEN"));
        for _ in 0..3 {
            assert_eq!(site.changes(flags), "0");
        }
        site.set("/", html(page.replace("Shop", "Sale")));
        site.set("/cart", html("full"));
        assert!(site.changes(flags).starts_with("2, changed /, changed /cart?_wpnonce="));
    }
}

#[test]
fn data_links_images_and_shadow_roots_are_compared() {
    let next = r#"<script id=__NEXT_DATA__ type=application/json>{"buildId": "bTOKEN", "props": {"price": #,
        "fetchedAt": "2027-01-04T10:00:00.TOKENZ", "visitor": "TOKEN", "photo": "/p.jpg?v=TOKEN"}}</script>"#;
    let parts = [
        (r#"<script type=application/ld+json>{"offers": {"price": #}}</script>"#, "\"price\": [-5-]{+6+}"),
        (next, "\"price\": [-5-]{+6+}"),
        ("<script>window.__INITIAL_STATE__ = {\"stock\": #, \"csrf\": \"TOKEN\"};</script>", "[-5-]{+6+}"),
        ("<meta itemprop=price content=#>", "price: [-5-]{+6+}"),
        (
            "<a href='https://cdn.example/app-#.zip?Expires=TOKEN'>Get</a>",
            "{+https://cdn.example/app-6.zip+}",
        ),
        ("<a href='https://cdn.example/get?v=#&utm_id=TOKEN'>Get</a>", "{+https://cdn.example/get?v=6+}"),
        ("<img src='/cover-#.png?TOKEN'><img width=1 src=/dot/TOKEN>", "media: [-/cover-5.png-]"),
        (
            "<x-a><template shadowrootmode=open><p>Only # <slot></slot>!</template>left</x-a>",
            "Only [-5-]{+6+} left!",
        ),
    ];
    for (part, diff) in parts {
        let page = |number| html(format!("<h1>Dune</h1>{}", part.replace('#', number)));
        let site = Site::new(&[]);
        site.set("/", page("5"));
        assert_eq!([(); 2].map(|()| site.changes("")), ["0"; 2], "{part}");
        site.set("/", page("6"));
        assert_eq!([(); 2].map(|()| site.changes("")), ["2, changed /", "0"], "{part}");
        site.run("diff SITE/").says(diff);
        site.run("diff SITE/ --selector=h1").says("reads as it did");
    }
}

#[test]
fn what_a_page_shows_without_words_is_compared() {
    let pairs = [
        ("<button>Kup</button>", "<button disabled>Kup</button>", "{+disabled: Kup"),
        ("<select><option>M<option disabled>L", "<select><option disabled>M<option>L", "[-L-]{+M+}"),
        ("<b>9 zł</b>", "<del>9 zł</del>", "{+struck out: 9 zł"),
        ("<b>9 zł</b>", "<b style='text-decoration: line-through'>9 zł</b>", "{+struck out: 9 zł"),
        (r#"<p data-x='{"a":5,"csrf":"TOKEN"}'>"#, r#"<p data-x='{"a":6,"csrf":"TOKEN"}'>"#, "[-5-]{+6+}"),
    ];
    for (before, after, diff) in pairs {
        let site = Site::new(&[("/", &format!("<h1>Diuna</h1>{before}"))]);
        assert_eq!([(); 2].map(|()| site.changes("")), ["0"; 2], "{before}");
        site.set("/", html(format!("<h1>Diuna</h1>{after}")));
        assert_eq!(site.changes(""), "2, changed /", "{after}");
        site.run("diff SITE/").says(diff);
    }
}

#[test]
fn a_parameter_or_all_links_can_be_ignored() {
    let page =
        "<a href='https://ads.example/?zz=TOKEN&to=1'>Buy</a><img src='https://ads.example/i?zz=TOKEN'>";
    let site = Site::new(&[("/", page)]);
    let (parameter, all) = ("--ignore-field=zz", "--ignore-field=href --ignore-field=src");
    assert_eq!(["", "", parameter, all].map(|flags| site.changes(flags)), ["0", "2, changed /", "0", "0"]);
    site.set("/", html(page.replace("to=1", "to=2")));
    assert_eq!(site.changes(parameter), "2, changed /");
    site.set("/", html(page.replace("Buy", "Sold")));
    assert_eq!(site.changes(all), "2, changed /");
}

#[test]
fn a_redirect_is_compared_with_its_query() {
    let site = Site::new(&[("/", &links(["/latest"]))]);
    site.set("/latest", redirect(302, "https://cdn.example/get?release=1&state=TOKEN"));
    assert_eq!([(); 2].map(|()| site.changes("")), ["0"; 2]);
    site.set("/latest", redirect(302, "https://cdn.example/get?release=2&state=TOKEN"));
    assert_eq!(site.changes(""), "2, changed /latest");
}

#[test]
fn a_session_in_the_path_is_no_change() {
    let site = Site::new(&[("/home", "<a href=/a;jsessionid=TOKEN>a</a>"), ("/a", "one")]);
    site.set("/", redirect(302, "/home;jsessionid=TOKEN"));
    assert_eq!([site.changes(""), site.changes("")], ["0"; 2]);
    site.set("/a", html("two"));
    let listed = site.changes("");
    assert!(listed.starts_with("2, changed /a;") && listed.matches(',').count() == 1, "{listed}");
}

#[test]
fn a_rotating_token_does_not_push_out_the_old_text() {
    let page = |label| format!("<input type=hidden value=TOKEN><input type=SUBMIT value='{label}'>");
    let site = Site::new(&[("/", &page("Buy"))]);
    site.changes("");
    for (label, diff) in [("Sold out", "[-Buy-]{+Sold out+}"), ("Order", "[-Sold out-]{+Order+}")] {
        site.set("/", html(page(label)));
        assert_eq!([(); 3].map(|()| site.changes("")), ["2, changed /", "0", "0"]);
        site.run("diff SITE/").says(diff);
        site.run("diff SITE/ --selector=[type=submit]").says(diff);
        assert_eq!(site.run("show SITE/ -o=json").json()[0]["history"].as_array().unwrap().len(), 2);
    }
    site.changes("--history=0");
    site.run("diff SITE/").says("No earlier version");
}

#[test]
fn a_failure_is_neither_gone_nor_new_however_long_it_lasts() {
    let site = Site::new(&[
        ("/", &links(["/hub", "/old"])),
        ("/hub", &links(["/a"])),
        ("/a", &links(["/b"])),
        ("/b", "b"),
        ("/old", "old"),
    ]);
    site.changes("");
    site.set("/hub", reply(500, "", "oops"));
    site.set("/", html(links(["/hub", "/"])));
    assert_eq!(site.changes(""), "4, changed /, failed /hub");
    site.run("changes").says("(status 500)").says("3 not checked");
    for round in 0..11 {
        site.set("/", if round % 2 == 0 { Vec::new() } else { reply(403, "", "no") });
        assert_eq!(site.changes(""), "1, failed /");
    }
    site.set("/", html(links(["/hub", "/"])));
    site.set("/hub", html(links(["/a"])));
    site.set("/b", html("edited meanwhile"));
    assert_eq!(site.changes(""), "2, changed /b, gone /old");
}

#[test]
fn a_narrower_crawl_loses_no_page() {
    let site =
        Site::new(&[("/", &links(["/a", "/b"])), ("/a", &links(["/deep"])), ("/b", "b"), ("/deep", "deep")]);
    for flags in ["", "--single-page", "--single-page", "--ignore-regex=/a", "", "--max-visited-urls=2", ""] {
        assert_eq!(site.changes(flags), if flags.contains("max-") { "4" } else { "0" }, "{flags}");
    }
    site.set("/robots.txt", reply(200, "", "User-agent: *\nDisallow: /a"));
    site.set("/extra", html("not linked"));
    assert_eq!(site.changes("SITE/extra"), "2, new /extra");
    assert_eq!(site.changes(""), "0");
    site.set("/robots.txt", reply(200, "", "User-agent: *\nDisallow: /"));
    assert_eq!(site.changes(""), "1, failed /");
}

#[test]
fn a_page_goes_with_the_sitemap_that_listed_it() {
    let site = Site::new(&[("/", "home"), ("/a", "a"), ("/b", "b")]);
    let list = |tag: &str, paths: &[&str]| {
        let entries = paths.iter().map(|path| format!("<{tag}><loc>{}</loc></{tag}>", site.origin.url(path)));
        reply(200, "Content-Type: text/xml\r\n", format!("<all>{}</all>", entries.collect::<String>()))
    };
    site.set("/robots.txt", reply(200, "", format!("Sitemap: {}", site.origin.url("/all.xml"))));
    site.set("/all.xml", list("sitemap", &["/a.xml", "/b.xml"]));
    site.set("/a.xml", list("url", &["/a"]));
    site.set("/b.xml", list("url", &["/b"]));
    site.changes("");
    assert_eq!(site.changes("--single-page"), "0");
    site.set("/a.xml", reply(500, "", "oops"));
    site.set("/all.xml", list("sitemap", &["/a.xml"]));
    assert_eq!(site.changes(""), "4, failed /a.xml");
    site.set("/a.xml", list("url", &["/a"]));
    assert_eq!(site.changes(""), "2, gone /b");
}

#[test]
fn data_that_only_looks_like_noise_is_compared() {
    let text = |body| reply(200, "Content-Type: text/plain\r\n", body);
    let pairs = [
        (text("1.1"), text("1.10")),
        (json(r#"{"token": "cat"}"#), json(r#"{"token": "dog"}"#)),
        (json(r#"{"session_id": 12}"#), json(r#"{"session_id": 13}"#)),
    ];
    for (before, after) in pairs {
        let site = Site::new(&[]);
        site.set("/", before);
        site.changes("");
        site.set("/", after);
        assert_eq!(site.changes(""), "2, changed /");
    }
}

#[test]
fn a_browser_compares_what_scripts_wrote() {
    let shell =
        "<body><script>fetch('/data').then(r => r.text()).then(t => document.body.innerHTML = t)</script>";
    let site = Site::new(&[("/", shell), ("/data", "5 euros <a href=/more>more</a>"), ("/more", "more")]);
    assert_eq!([site.changes("--browser"), site.changes(""), site.changes("--browser")], ["0"; 3]);
    site.set("/data", html("6 euros <a href=/more>more</a>"));
    assert_eq!(site.changes("--browser"), "2, changed /");
    assert_eq!(site.changes("--browser --ignore-regex=/more"), "0");
    site.set("/", reply(500, "", "oops"));
    assert_eq!(site.changes("--browser"), "1, failed /");
    site.run("changes SITE/ --browser --selector=p").says("compared whole");
}

#[test]
fn selectors_narrow_what_is_compared() {
    let page = |price| {
        html(format!("<p class=ad>TOKEN<main><b class=price>{price}</b> at <time>TOKEN</time></main>"))
    };
    let site = Site::new(&[]);
    site.set("/", page(5));
    site.changes("");
    assert_eq!(site.changes(""), "2, changed /");
    assert_eq!(site.changes("--selector=.price"), "0");
    assert_eq!(site.changes("--exclude=.ad --exclude=time"), "0");
    assert_eq!(site.changes("--selector=.prize"), "1, failed /");
    site.set("/", page(6));
    assert_eq!(site.changes("--selector=main --exclude=time"), "2, changed /");
    assert!(site.run("diff SITE/ --selector=.price").out.ends_with("\n\n[-5-]{+6+}\n"));
    site.run("diff SITE/ --source").says("class=price>[-5-]{+6+}</b>");
}

#[test]
fn json_is_compared_as_data() {
    let site = Site::new(&[]);
    let steps = [
        (r#"{"a": 1.0, "b": ["é", 2], "id": 123456789012345678901, "at": 1}"#, "0"),
        (r#"{"at":2,"id":123456789012345678901,"b":["\u00e9",2e0],"a":1}"#, "0"),
        (r#"{"at":3,"id":123456789012345678902,"b":["é",2],"a":1}"#, "2, changed /"),
        (r#"{"at":4,"id":123456789012345678902,"b":["é","2"],"a":1}"#, "2, changed /"),
        (r#"{"at":5,"id":123456789012345678902,"b":["é","2"],"a":7}"#, "2, changed /"),
    ];
    for (body, expected) in steps {
        site.set("/", json(body));
        assert_eq!(site.changes("--ignore-field=at"), expected, "{body}");
    }
    site.run("diff SITE/").says("\"a\": [-1-]{+7+}");
}

#[test]
fn a_diff_shows_only_what_is_near_a_change() {
    let page = |word| {
        (0..50)
            .map(|line| format!("<p>line {line} {}", if line == 20 { word } else { "" }))
            .collect::<String>()
    };
    let site = Site::new(&[("/", &page("was red once"))]);
    site.run("get SITE/");
    site.set("/", html(page("is blue once")));
    site.run("get SITE/ --mode refresh");
    assert!(
        site.run("diff SITE/")
            .out
            .ends_with("\n\n…\nline 19\nline 20 [-was red-]{+is blue+} once\nline 21\n…\n")
    );
    assert!(site.run("diff SITE/ --source").out.len() < 500);
}

#[test]
fn cached_text_cannot_steer_the_terminal() {
    let odd = "\x1b[2J\x1b]0;title\x07\u{9b}31m\u{202e}\x08\x7f";
    let page = |word| {
        reply(
            200,
            "Content-Type: text/plain; a=\u{9b}1m\r\nX-Odd: \u{9b}2J\r\n",
            format!("{odd}\r{word}{odd}"),
        )
    };
    let site = Site::new(&[]);
    site.set("/odd", reply(200, "Content-Type: x/\u{9b}2J\u{202e}\r\n", "x"));
    site.run("get SITE/odd");
    for word in ["one", "two"] {
        site.set("/", page(word));
        site.changes("");
    }
    for line in ["ls", "show SITE/", "show SITE/odd", "diff SITE/", "diff SITE/ --source"] {
        for output in ["text", "json"] {
            let ran = site.run(&format!("{line} --output={output}"));
            assert!(ran.out.contains("9b"), "{line}: {}{}", ran.out, ran.err);
            assert!(
                !ran.out.contains(|it: char| (it.is_control() && it != '\n') || it == '\u{202e}'),
                "{line} {output}"
            );
        }
    }
    assert!(site.run("diff SITE/ -o=json").json()["pieces"][0]["text"].as_str().unwrap().starts_with(odd));
}

#[test]
fn what_cannot_be_compared_is_an_error_that_says_why() {
    let site = Site::new(&[("/", "home")]);
    site.set("/down", Vec::new());
    site.run("get SITE/");
    let errors = [
        ("changes", 1, "no crawl is recorded"),
        ("changes --cache=nowhere", 101, "no cache there"),
        ("changes SITE/down --retries=0", 1, "no page answered"),
        ("changes SITE/typo", 1, "no page could be checked"),
        ("changes SITE/ --no-cache", 1, "cannot be written"),
        ("changes SITE/ --selector=p[", 101, "selector"),
        ("changes SITE/ --selector=p --cache=memory:", 101, "needs a folder"),
        ("diff SITE/other", 1, "nothing is stored"),
        ("diff SITE/ --selector=table", 1, "matches nothing"),
        ("diff SITE/ --cache=memory:", 101, "needs a folder"),
    ];
    for (line, code, message) in errors {
        assert_eq!(site.run(line).says(message).code, code, "{line}");
    }
}
