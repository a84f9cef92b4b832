//! When a rendered page is done, and what is done to it first.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU32, Ordering::SeqCst};

use crate::origin::*;
use crate::support::*;

#[test]
fn timers_polls_and_sliced_work_are_waited_for_and_a_clock_is_not() {
    const PAGES: [&str; 5] = [
        "setTimeout(() => fetch('/data').then(() => setTimeout(done, 700)), 100)",
        "const poll = () => fetch('/job').then(it => it.text()).then(it => it == 'done' ? done() : setTimeout(poll, 600)); poll()",
        "const {port1, port2} = new MessageChannel(), end = Date.now() + 250;
            port1.onmessage = () => Date.now() < end ? port2.postMessage(0) : done(); port2.postMessage(0)",
        "new IntersectionObserver(() => requestIdleCallback(done, {timeout: 100})).observe(document.body)",
        "setInterval(() => document.title = Date.now(), 30); done()",
    ];
    let polls = AtomicU32::new(0);
    let site = Origin::start(move |seen, _| match (&seen.path[1..], seen.path[1..].parse::<usize>()) {
        (_, Ok(page)) => html(format!(
            "<body><script>const done = () => document.body.append('[' + 'done]'); {}</script>",
            PAGES[page]
        )),
        ("job", _) => reply(200, "", if polls.fetch_add(1, SeqCst) < 2 { "running" } else { "done" }),
        _ => reply(200, "", "data"),
    });
    let (user, urls) = (User::new(), [0, 1, 2, 3, 4].map(|page| site.url(&format!("/{page}"))));
    assert_eq!(user.crawl(&urls.join(" "), "--browser -irt -w=2").code, 0);
    for url in urls {
        user.run(&format!("render {url} --mode=offline")).says("hit").says("[done]");
    }
}

#[test]
fn a_banner_is_clicked_and_a_list_is_scrolled() {
    let site = Origin::start(|seen, _| {
        match seen.path.as_str() {
        "/" => html(
            "<!doctype html><button hidden></button><button>OK</button><ul></ul><footer>end</footer><script>
            let page = 0;
            const more = () => page < 3 && fetch('/' + page++).then(it => it.text())
                .then(items => document.querySelector('ul').innerHTML += items);
            document.querySelectorAll('button')[1].onclick = () =>
                new IntersectionObserver(([it]) => it.isIntersecting && more()).observe(document.querySelector('footer'));
            </script>",
        ),
        _ => html("<li style='height: 700px'>item".repeat(3)),
    }
    });
    let (user, render) = (User::new(), format!("render {} --browser-click", site.url("/")));
    let items = |flags| user.run(&format!("{render} {flags}")).out.matches("<li").count();
    assert_eq!(["button", "button --browser-click=.absent --browser-scroll"].map(items), [3, 9]);
    assert_eq!(user.run(&format!("{render} <")).says("invalid selector").code, 101);
}

#[test]
fn a_snapshot_knows_what_was_missing_and_is_made_again_when_that_is_back() {
    let is_up = Arc::new(AtomicBool::new(false));
    let state = Arc::clone(&is_up);
    let other = Origin::start(move |_, _| match state.load(SeqCst) {
        true => reply(200, "Content-Type: text/javascript\r\n", "document.body.append('[' + 'chat]')"),
        false => Vec::new(),
    });
    let page = format!(
        "<h1>Dune</h1><script src={}></script><script>fetch('/reviews')</script>",
        other.url("/chat.js")
    );
    let site = Origin::of_pages(&[("/", &page)]);
    let (user, render) = (User::new(), format!("render {}", site.url("/")));
    for says in ["rendered (absent)", "without a browser"] {
        assert_eq!(user.run(&render).says(says).says("/chat.js: ").says("/reviews: status 404").code, 0);
    }
    is_up.store(true, SeqCst);
    user.run(&render).says("[chat]");
    user.run(&render).says("hit");
}

#[test]
fn a_long_temporary_path_and_a_missing_sandbox_are_dealt_with() {
    let (user, site) = (User::new(), Origin::of_pages(&[("/", "page")]));
    let render = |variable, value: std::path::PathBuf| {
        let mut command = user.command(env!("CARGO_BIN_EXE_crawlcache"));
        Ran::from(command.env(variable, value).args(["render", &site.url("/")]).output().unwrap())
    };
    let [browser, folder] = ["browser", &"t".repeat(80)].map(|name| user.0.path().join(name));
    user.write("browser", "#!/bin/sh\necho 'FATAL:zygote_host_impl_linux.cc No usable sandbox!' >&2");
    std::fs::set_permissions(&browser, std::os::unix::fs::PermissionsExt::from_mode(0o700)).unwrap();
    render("CRAWLCACHE_BROWSER", browser).says("CRAWLCACHE_NO_SANDBOX=1");
    std::fs::create_dir(&folder).unwrap();
    assert_eq!(render("TMPDIR", folder).code, 0);
}
