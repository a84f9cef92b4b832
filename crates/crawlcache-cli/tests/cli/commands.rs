//! The commands other than `crawl`.

use crate::origin::*;
use crate::support::*;

fn site() -> Origin {
    Origin::start(|seen, _| match seen.path.as_str() {
        "/a" => redirect(301, "/b"),
        "/b" => redirect(302, "/c"),
        "/c" => reply(
            200,
            "Content-Type: text/html\r\nSet-Cookie: sid=hunter2\r\nContent-Encoding: gzip\r\n",
            gzip(b"<p>c</p>"),
        ),
        "/logo.png" => reply(200, "Content-Type: image/png\r\n", "png"),
        "/large" => reply(200, "Content-Encoding: gzip\r\n", gzip("0123456789".repeat(100_000).as_bytes())),
        "/echo" => html(format!("{} {}", seen.method, seen.body)),
        _ => not_found(),
    })
}

fn filled() -> (User, Origin) {
    let (user, site) = (User::new(), site());
    ["/a", "/logo.png", "/gone"].iter().for_each(|path| drop(user.run(&format!("get {}", site.url(path)))));
    site.take_log();
    (user, site)
}

#[test]
fn get_follows_redirects_with_an_entry_for_each_hop() {
    let (user, site) = filled();
    let again = user.run(&format!("get {} -o json", site.url("/a"))).json();
    assert_eq!(
        (&again["url"], &again["body"], again["redirects"].as_array().unwrap().len()),
        (&site.url("/c").into(), &"<p>c</p>".into(), 2)
    );
    assert_eq!(user.run(&format!("get {}", site.url("/c"))).says("hit").out, "<p>c</p>");
    assert_eq!(user.run(&format!("get {} --max-redirects 0 -o json", site.url("/a"))).json()["status"], 301);
    assert_eq!(user.run(&format!("get {}", site.url("/gone"))).code, 1);
    assert_eq!(
        user.run(&format!("get {} --mode offline", site.url("/new"))).says("no reply for GET").code,
        1
    );
    assert!(site.take_log().is_empty());
}

#[test]
fn get_posts_and_passes_on_what_is_too_large() {
    let (user, site) = filled();
    for (flags, outcome) in [("", "bypass"), ("--methods GET,POST", "miss"), ("--methods POST", "hit")] {
        assert_eq!(
            user.run(&format!("get {} --data q=1 {flags}", site.url("/echo"))).says(outcome).out,
            "POST q=1"
        );
    }
    for limit in ["100", "100kB"] {
        assert!(
            user.run(&format!("get {} --max-body-size {limit}", site.url("/large"))).says("not stored").out
                == "0123456789".repeat(100_000)
        );
    }
    assert_eq!(user.run("ls /large").out, "");
}

#[test]
fn ls_and_rm_filter_alike() {
    for (filter, count) in [
        ("*", 5),
        ("*.png", 1),
        ("/c", 1),
        ("--host 127.0.0.1", 5),
        ("--host example.com", 0),
        ("--status 3xx,404", 3),
        ("--content-type image/*", 1),
        ("--older-than 1h", 0),
        ("--newer-than 1h --status 200", 2),
    ] {
        let (user, _) = filled();
        assert_eq!(user.run(&format!("ls {filter}")).out.lines().count(), count, "{filter}");
        assert_eq!(user.run(&format!("rm {filter} -o json")).json()["removed"], count, "{filter}");
        assert_eq!(user.run("ls -o json").json().as_array().unwrap().len(), 5 - count, "{filter}");
    }
}

#[test]
fn show_explain_and_stats() {
    let (user, site) = filled();
    for format in ["text", "json"] {
        assert!(
            !user
                .run(&format!("show {} -o {format}", site.url("/c")))
                .says("text/html")
                .out
                .contains("hunter2")
        );
    }
    assert_eq!(user.run(&format!("show {}", site.url("/new"))).says("nothing is stored").code, 1);
    user.run(&format!("explain {}", site.url("/c"))).says("hit: ");
    user.run(&format!("explain {} -H Accept-Language:de", site.url("/c")))
        .says("miss: ")
        .says("header accept-language: de in the request, (none) in the entry");
    user.run(&format!("get {}", site.url("/logo.png")));
    let stats = user.run("stats -o json").json();
    assert_eq!(
        ["entries", "hits", "misses", "bytes_saved"].map(|name| stats[name].as_u64().unwrap()),
        [5, 1, 5, 3]
    );
    assert!(site.take_log().is_empty());
}

#[test]
fn verify_finds_damage_and_gc_mends_it_touching_nothing_else() {
    let (user, _) = filled();
    let foreign = ["notes.txt", "crawlcache.db.bak", "old.cache"].map(|name| user.cache().join(name));
    foreign.iter().for_each(|path| std::fs::write(path, "mine").unwrap());
    // Five replies, and the session that one of them began.
    assert_eq!(user.run("verify").says("6 entries sound, 0 damaged").code, 0);

    let mut files = user.cache().read_dir().unwrap().map(|file| file.unwrap().path());
    let path = files.find(|path| path.extension().is_some_and(|end| end == "pack")).unwrap();
    let mut pack = std::fs::read(&path).unwrap();
    let at = pack.windows(8).position(|bytes| bytes == b"<p>c</p>").unwrap();
    pack[at + 3] = b'x';
    std::fs::write(&path, pack).unwrap();
    assert_eq!(user.run("verify").says("is not as it was written").says("6 entries sound").code, 1);
    assert_eq!(user.run("gc -o json").json()["damaged"], 0);
    assert_eq!(user.run("verify").code, 0);

    // Without parity the entry is lost.
    let mut pack = std::fs::read(&path).unwrap();
    pack[at + 3] = b'x';
    std::fs::write(&path, pack).unwrap();
    rusqlite::Connection::open(user.cache().join("crawlcache.db"))
        .unwrap()
        .execute_batch("DELETE FROM parities")
        .unwrap();
    assert_eq!(user.run("verify").says("/c: its checksum does not match").code, 1);
    assert_eq!(user.run("gc -o json").json()["damaged"], 1);
    assert_eq!(user.run("verify").says("5 entries sound").code, 0);
    assert_eq!(user.run("gc --expired -hct 1ms --rule type:image/*=forever -o json").json()["expired"], 3);
    user.run("rm --all").says("Removed 1 reply");
    assert!(foreign.iter().all(|path| std::fs::read(path).unwrap() == b"mine"));
}

#[cfg(unix)]
#[test]
fn bash_completes_commands_and_flags() {
    let user = User::new();
    user.write("completions", user.run("completions bash").out);
    let script = "source completions; COMP_WORDS=(crawlcache proxy --pass-t); COMP_CWORD=2
        _crawlcache crawlcache --pass-t proxy; echo $COMPREPLY";
    assert_eq!(user.command("bash").args(["-c", script]).output().unwrap().stdout, b"--pass-through\n");
}
