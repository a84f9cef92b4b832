//! `render` and `--browser`, in a real Chromium.

use std::sync::Arc;
use std::sync::atomic::{AtomicU32, Ordering};

use crate::origin::*;
use crate::support::*;

const APP: &str = "fetch('api' + location.search).then(reply => reply.json()).then(data => {
    document.body.innerHTML = `<h1>${data.price}${location.hash}</h1><a href='/shop/?${data.next}'>next</a>` })";

fn json(body: String) -> Vec<u8> {
    reply(200, "Content-Type: application/json\r\n", body)
}

/// A page that builds itself from a reply, which takes the session that the page hands out.
fn shop() -> (Origin, Arc<AtomicU32>) {
    let price = Arc::new(AtomicU32::new(10));
    let current = Arc::clone(&price);
    let origin = Origin::start(move |seen, _| match seen.path.split('?').next().unwrap() {
        "/old" => redirect(302, "/shop/"),
        "/shop/" => reply(
            200,
            "Content-Type: text/html\r\nSet-Cookie: sessionid=f3a9c1d07be24856aa01\r\nSet-Cookie: b=8c1f0e97d3a64b25cc02\r\n",
            "<!doctype html><body><script src='app.js'></script>",
        ),
        "/shop/app.js" => reply(200, "Content-Type: text/javascript\r\n", APP),
        "/shop/api" if seen.head.contains("sessionid=f3a9") && seen.head.contains("b=8c1f") => {
            let price =
                current.load(Ordering::SeqCst) + if seen.head.contains("bearer ann") { 1000 } else { 0 };
            json(format!(r#"{{"price": {price}, "next": "second"}}"#))
        }
        "/shop/api" => json(r#"{"price": "no session"}"#.into()),
        _ => not_found(),
    });
    (origin, price)
}

impl User {
    fn run_without_browser(&self, line: &str) -> Ran {
        let mut command = self.command(env!("CARGO_BIN_EXE_crawlcache"));
        command.env("CRAWLCACHE_BROWSER", "/no/such/browser").args(line.split(' ')).output().unwrap().into()
    }
}

#[test]
fn a_browser_starts_only_when_the_page_has_changed() {
    let (user, (origin, price)) = (User::new(), shop());
    let render = format!("render {} -o=json", origin.url("/old#top"));
    user.run_without_browser(&render).says("set it to Chrome or Chromium");

    let first = user.run(&render).json();
    assert!(
        first["html"].as_str().unwrap().starts_with("<!DOCTYPE html><html><head></head><body><h1>10#top<"),
        "{first}"
    );
    assert_eq!(
        (&first["final_url"], &first["replies"][0]["body"]["price"]),
        (&origin.url("/shop/").into(), &10.into())
    );
    assert_eq!(origin.take_paths(), "/old /shop/ /shop/api /shop/app.js");

    for (flags, outcome) in
        [("--mode=replay", "hit"), ("--page-ttl=1ms", "revalidated"), ("--mode=refresh", "revalidated")]
    {
        let again = user.run_without_browser(&format!("{render} {flags}")).json();
        assert_eq!(
            (&again["cache"], &again["html"], &again["replies"]),
            (&outcome.into(), &first["html"], &first["replies"])
        );
        assert_eq!(origin.take_log().len(), if outcome == "hit" { 0 } else { 4 });
    }
    price.store(11, Ordering::SeqCst);
    user.run(&format!("{render} --page-ttl=1ms")).says("<h1>11#top");
    user.run("stats").says("Rendered  1 page; 2 renders made, 3 saved");

    // Other options are another snapshot, for which the HTTP layer has everything.
    origin.take_log();
    user.run(&format!("{render} --mode=offline --browser-wait=selector:h1 --screenshot=shot.png"))
        .says("<h1>11#top");
    assert!(std::fs::read(user.0.path().join("shot.png")).unwrap().starts_with(b"\x89PNG"));
    assert_eq!(origin.take_paths(), "");
    user.run_args(&["render", &origin.url("/old#top"), "-H", "Authorization: Bearer ann"])
        .says("<h1>1011#top");
    user.run_without_browser(&render).says("<h1>11#top");
    user.run("rm /old");
    user.run_without_browser(&render).says("no browser");
}

#[test]
fn a_crawl_follows_rendered_links_and_extract_reads_the_snapshots() {
    let (user, (origin, _)) = (User::new(), shop());
    let crawl = format!("--url={} --browser -rps=1000", origin.url("/shop/"));
    user.run(&crawl).says("Rendered 2 pages").says("0 failures");
    // Each tab starts a session of its own.
    let twice =
        "/shop/ /shop/ /shop/?second /shop/?second /shop/api /shop/api?second /shop/app.js /shop/app.js";
    assert_eq!(origin.take_paths(), twice);
    user.run_without_browser(&crawl).says("saved 2 renders").says("0 failures");

    user.write("schema.json", r#"{"price": "number"}"#);
    user.write("examples.csv", format!("_url,price\n{},10\n", origin.url("/shop/")));
    let extracted =
        user.run_without_browser("extract /shop/* --browser --schema schema.json --examples examples.csv");
    extracted.says("2 pages, 2 records");
    assert_eq!(origin.take_paths(), "");
}

#[test]
fn records_follow_the_shop_as_items_change_and_go() {
    let day = Arc::new(AtomicU32::new(1));
    let today = Arc::clone(&day);
    let origin = Origin::start(move |seen, _| match (seen.path.as_str(), today.load(Ordering::SeqCst)) {
        ("/app.js", _) => reply(200, "Content-Type: text/javascript\r\n", APP),
        ("/api?1" | "/api?2" | "/api?3", day) => json(format!(r#"{{"price": {day}0, "next": ""}}"#)),
        ("/item?1", _) | ("/item?2" | "/item?3", 1) => html("<body><script type=module src=app.js></script>"),
        ("/item?2", _) => redirect(301, "/item?1"),
        _ => not_found(),
    });
    let (user, urls) = (User::new(), ["/item?1", "/item?2", "/item?3"].map(|path| origin.url(path)));
    let site = format!("{} --browser -rps=1000 --ignore-regex=shop", urls.join(" "));
    user.run(&format!("crawl {site}")).says("Rendered 3 pages");
    assert_eq!(origin.take_paths().matches("/app.js").count(), 1);
    user.run(&format!("render {} --browser-wait=selector:h1", urls[0]));
    assert_eq!(user.run("ls --rendered").out.lines().count(), 4);
    user.run(&format!("show {}", urls[0])).says(&format!("made from {}", origin.url("/api?1")));

    day.store(2, Ordering::SeqCst);
    user.run(&format!("crawl {site} --mode=refresh"));
    user.write("schema.json", r#"{"price": "integer"}"#);
    user.write("examples.csv", format!("_url,price\n{},20\n", urls[0]));
    let ran =
        user.run_without_browser("extract /item* --browser --schema schema.json --examples examples.csv");
    ran.says("1 page, 1 record").says(r#""price":20"#);
}

#[test]
fn a_bad_page_costs_that_page_only() {
    let pages = [
        ("/hangs", "<script>for (;;);</script>", "timed out"),
        ("/restless", "<script>setInterval(() => fetch('/dialogs'), 50)</script>", "waiting for settled"),
        ("/no-script", "<script src='/gone.js'></script>", "gone.js: status 404"),
        ("/no-data", "<script>fetch('/down')</script>", "down: status 500"),
        ("/socket", "<script>new WebSocket(`ws://${location.host}/live`)</script>", "WebSocket"),
        (
            "/challenge",
            "<script>document.title = ['Just a', 'moment...'].join(' ')</script>",
            "bot challenge",
        ),
        (
            "/dialogs",
            "<script>alert(1); confirm(2); prompt(3); onbeforeunload = () => 'no'; open('/popup')</script>",
            "",
        ),
    ];
    let origin = Origin::start(move |seen, _| match pages.iter().find(|(path, ..)| *path == seen.path) {
        Some((_, page, _)) => html(page),
        None if seen.path == "/" => html(links(pages.map(|(path, ..)| path))),
        None if seen.path == "/down" => reply(500, "", "down"),
        None => not_found(),
    });
    let user = User::new();
    let ran = user.run(&format!("--url={} --browser --browser-timeout=8 -w=4 -rps=1000", origin.url("/")));
    for (path, _, why) in pages {
        let line = ran.err.lines().find(|line| line.contains(&format!("{path}: "))).unwrap_or_default();
        assert!(line.contains(why) && line.is_empty() == why.is_empty(), "{path}: {}", ran.err);
    }
    assert!(!origin.take_paths().contains("/live"));
    user.run("stats").says("Rendered  2 pages");
    let blocked = user.run(&format!("render {} --browser-block=/down", origin.url("/no-data")));
    assert_eq!(blocked.says("rendered (absent)").code, 0);
}

#[test]
fn frames_workers_and_other_hosts_go_through_the_cache() {
    let origin = Origin::start(|seen, _| {
        match seen.path.as_str() {
        "/" => html(
            "<body><script>
            const show = text => document.body.append(`[${text}]`), other = `http://localhost:${location.port}`;
            onmessage = new Worker('/worker.js').onmessage = event => show(event.data);
            document.body.appendChild(document.createElement('iframe')).src = other + '/frame';
            fetch(other + '/post', {method: 'POST', body: 'ab', headers: {'X-App': '1'}}).then(it => it.text()).then(show);
            </script>",
        ),
        "/worker.js" => reply(200, "Content-Type: text/javascript\r\n", "fetch('/worker').then(it => it.text()).then(postMessage)"),
        "/frame" => html("<script>fetch('/framed').then(it => it.text()).then(it => parent.postMessage(it, '*'))</script>"),
        path => {
            let leak = if seen.head.contains("host: localhost") && seen.head.contains("authorization") { "leak" } else { "" };
            reply(200, "Access-Control-Allow-Origin: *\r\nAccess-Control-Allow-Headers: *\r\n", format!("{path}{}{leak}", seen.body.len()))
        }
    }
    });
    let ran = User::new().run(&format!("render {} --http-auth=ann:secret", origin.url("/")));
    ran.says("[/worker0]").says("[/framed0]").says("[/post2]").says("rendered (absent)");
}

#[test]
fn open_shadow_roots_are_kept() {
    let origin = Origin::start(|_, _| {
        html(
            "<html lang=en><body><div></div><script>
            const fill = (host, inside) => Object.assign(host.attachShadow({mode: 'open'}), {innerHTML: inside});
            fill(fill(document.querySelector('div'), '<p></p>').firstChild, '$' + '&amp;7')</script>",
        )
    });
    User::new().run(&format!("render {}", origin.url("/"))).says(r#"<html lang="en"><head>"#).says(
        r#"<div><template shadowrootmode="open"><p><template shadowrootmode="open">$&amp;7</template></p></template></div>"#,
    );
}

#[test]
fn a_public_page_cannot_call_a_local_address() {
    let local = Origin::start(|_, _| html("<p>mine"));
    let page = format!("<script>fetch('{}', {{mode: 'no-cors'}})</script>", local.url("/secret"));
    let proxy = Origin::start(move |_, _| html(&page));
    let ran = User::new().run(&format!("render http://shop.example/ --proxy={}", proxy.url("")));
    assert_eq!(ran.says("it asks for a local address").code, 1);
    assert!(!(local.take_paths() + &proxy.take_paths()).contains("secret"));
}

#[test]
fn a_name_that_leads_to_a_local_address_is_one() {
    let local = Origin::start(|_, _| html("<p>mine"));
    let port = local.url("").rsplit(':').next().unwrap().to_owned();
    let page = format!("<script>fetch('http://inner.example:{port}/secret', {{mode: 'no-cors'}})</script>");
    let proxy = Origin::start(move |_, _| html(&page));
    let flags = format!("--proxy={} --resolve=inner.example:{port}:127.0.0.1", proxy.url(""));
    let ran = User::new().run(&format!("render http://shop.example/ {flags}"));
    assert_eq!(ran.says("it asks for a local address, http://inner.example").code, 1);
    assert!(!(local.take_paths() + &proxy.take_paths()).contains("secret"));
}

#[test]
fn no_page_sees_what_an_earlier_one_left() {
    let script = "
        const left = [document.cookie, localStorage.length, sessionStorage.length, name, history.length, document.referrer];
        indexedDB.databases().then(all => {
            document.body.append(JSON.stringify([...left, all.length]));
            indexedDB.open('mine');
            history.pushState(1, '');
            (onpagehide = () => document.cookie = localStorage.a = sessionStorage.a = name = 'a=1')();
        })";
    let version = Arc::new(AtomicU32::new(0));
    let current = Arc::clone(&version);
    let origin = Origin::start(move |seen, _| match seen.path.as_str() {
        "/app.js" => {
            let body = format!("{script} // {}", current.load(Ordering::SeqCst));
            reply(200, "Content-Type: text/javascript\r\nCache-Control: max-age=3600\r\n", body)
        }
        _ => html("<body><script src='/app.js'></script>"),
    });
    let (user, urls) = (User::new(), ["/1", "/2", "/3", "/4", "/5"].map(|path| origin.url(path)));
    let crawl = format!("crawl {} --browser -w=1 -irt", urls.join(" "));
    user.run(&crawl).says("Rendered 5 pages");
    for url in &urls {
        user.run_without_browser(&format!("render {url}")).says(r#"["",0,0,"",2,"",0]"#);
    }
    assert!(!origin.take_paths().contains("blank"));
    version.store(1, Ordering::SeqCst);
    user.run_without_browser(&format!("{crawl} --mode=refresh")).says("5 failures");
}

#[test]
fn what_is_no_page_gets_a_clear_error() {
    let (user, (origin, _)) = (User::new(), shop());
    assert_eq!(user.run(&format!("render {}", origin.url("/shop/app.js"))).says("not an HTML page").code, 1);
    let ran = user.run(&format!("render {} --browser-wait=selector:<", origin.url("/shop/")));
    assert_eq!(ran.says("invalid selector").code, 101);
    let mut command = user.command(env!("CARGO_BIN_EXE_crawlcache"));
    Ran::from(
        command.env("CRAWLCACHE_BROWSER", "false").args(["render", &origin.url("/shop/")]).output().unwrap(),
    )
    .says("did not start");
}

#[cfg(target_os = "linux")]
mod processes {
    use std::process::{Command, Stdio};
    use std::time::{Duration, Instant};

    use super::*;

    /// The ids and command lines of the processes whose profile is in the user's folder.
    fn browsers(user: &User) -> Vec<(String, String)> {
        let folder = user.0.path().to_str().unwrap();
        let each = std::fs::read_dir("/proc").unwrap().flatten().filter_map(|entry| {
            let line =
                String::from_utf8_lossy(&std::fs::read(entry.path().join("cmdline")).ok()?).into_owned();
            line.contains(folder).then(|| (entry.file_name().into_string().unwrap(), line))
        });
        each.collect()
    }

    #[track_caller]
    fn eventually(mut is_so: impl FnMut() -> bool) {
        let start = Instant::now();
        while !is_so() {
            assert!(start.elapsed() < Duration::from_secs(60), "it never came to be");
            std::thread::sleep(Duration::from_millis(50));
        }
    }

    /// Starts a render of a page that waits for `/ready` to say so, and returns once it does wait.
    fn start(user: &User) -> (std::process::Child, Arc<AtomicU32>) {
        let ready = Arc::new(AtomicU32::new(0));
        let state = Arc::clone(&ready);
        let origin = Origin::start(move |seen, _| match seen.path.as_str() {
            "/" => {
                html("<body><script>fetch('/ready').then(() => document.body.append('[' + 'done]'))</script>")
            }
            _ => {
                eventually(|| state.load(Ordering::SeqCst) > 0);
                json("1".into())
            }
        });
        let mut command = user.command(env!("CARGO_BIN_EXE_crawlcache"));
        command.env("TMPDIR", user.0.path()).args(["render", &origin.url("/")]);
        let child = command.stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
        eventually(|| origin.take_paths().contains("/ready"));
        (child, ready)
    }

    fn leaves_nothing(user: &User) -> bool {
        browsers(user).is_empty() && std::fs::read_dir(user.0.path()).unwrap().count() == 1
    }

    #[test]
    fn the_browser_ends_with_us_even_when_we_are_killed() {
        let user = User::new();
        let (mut child, ready) = start(&user);
        assert!(browsers(&user).len() > 2);
        child.kill().unwrap();
        child.wait().unwrap();
        ready.store(1, Ordering::SeqCst);
        eventually(|| leaves_nothing(&user));
    }

    #[test]
    fn a_crashed_browser_is_replaced_and_a_crashed_tab_is_reported() {
        let is_browser = |line: &str| {
            !line.contains("--type=") && !line.starts_with("/bin/sh") && line.contains("--headless")
        };
        let is_tab = |line: &str| line.contains("--type=renderer");
        for (is_victim, expected) in [(is_browser as fn(&str) -> bool, "[done]"), (is_tab, "crashed its tab")]
        {
            let user = User::new();
            let (child, ready) = start(&user);
            let victims = browsers(&user).into_iter().filter(|(_, line)| is_victim(line)).map(|(id, _)| id);
            Command::new("sh").args(["-c", "kill -9 \"$@\"", "kill"]).args(victims).status().unwrap();
            ready.store(1, Ordering::SeqCst);
            Ran::from(child.wait_with_output().unwrap()).says(expected);
            eventually(|| leaves_nothing(&user));
        }
    }
}
