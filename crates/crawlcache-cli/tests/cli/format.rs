//! A cache that the first release wrote. It is never made anew: users have such caches too.

use std::fs::{self, File};
use std::process::Stdio;

use crate::support::*;

const PROGRAM: &str = env!("CARGO_BIN_EXE_crawlcache");
const SITE: &str = "http://example.test";

fn with_format_1() -> User {
    let user = User::new();
    fs::create_dir_all(user.cache()).unwrap();
    let mut database = flate2::read::GzDecoder::new(&include_bytes!("format-1.db.gz")[..]);
    std::io::copy(&mut database, &mut File::create(user.cache().join("crawlcache.db")).unwrap()).unwrap();
    user
}

/// SQLite's `user_version`.
fn format(user: &User) -> u8 {
    fs::read(user.cache().join("crawlcache.db")).unwrap()[63]
}

fn packs(user: &User) -> usize {
    let files = user.cache().read_dir().unwrap().map(|file| file.unwrap().path());
    files.filter(|path| path.extension().is_some_and(|end| end == "pack")).count()
}

fn assert_whole(user: &User) {
    assert_eq!(user.run("verify").says(" 0 damaged").code, 0);
    // Twenty pages share a dictionary; the others are the start, a redirect and a style sheet.
    assert_eq!(user.crawl(SITE, "--mode offline").tally(), [23, 0, 0, 0]);
    for (request, body) in [
        ("/moved", "<p>Page 7, first edition</p>"),
        ("/private?b=2&a=1&token=0123456789 --http-auth ann:secret --device mobile", "<p>For Ann</p>"),
    ] {
        assert_eq!(user.run(&format!("get {SITE}{request} --mode offline")).says(body).code, 0);
    }
    user.run("changes").says(&format!("{SITE}/3"));
    user.run(&format!("diff {SITE}/3")).says("first").says("second");
    user.run("ls --rendered").says("/app");
    user.run(&format!("render {SITE}/app --mode offline")).says("built by script");
    user.write("schema.json", r#"{"text": "string"}"#);
    user.run(&format!("extract {SITE}/9 --schema schema.json --mode offline")).says("Page 9, first edition");
}

#[test]
fn a_cache_of_format_1_is_read_in_place_and_after_its_migration() {
    let user = with_format_1();
    let contents = || {
        let mut stats = user.run("stats -o json").json();
        (user.run("verify").out.clone(), ["entries", "hits", "misses"].map(|name| stats[name].take()))
    };
    assert_whole(&user);
    let before = contents();
    assert_eq!(format(&user), 1);
    assert_eq!(user.run("gc -o json").json()["damaged"], 0);
    assert_eq!((format(&user), contents()), (2, before));
    assert_whole(&user);
}

#[test]
fn a_migration_that_is_killed_at_any_moment_loses_nothing() {
    let sound = with_format_1().run("verify").out.clone();
    let started = std::time::Instant::now();
    with_format_1().run("gc");
    let whole_run = started.elapsed();
    let user = with_format_1();
    // Each run meets what the one before it left.
    for step in (0..60).take_while(|_| format(&user) == 1) {
        let mut gc = user.command(PROGRAM).arg("gc").stdout(Stdio::null()).spawn().unwrap();
        std::thread::sleep(whole_run * step / 40);
        gc.kill().and_then(|()| gc.wait()).unwrap();
        assert_eq!(user.run("verify").out, sound);
    }
    user.run("gc");
    assert_eq!((format(&user), packs(&user)), (2, 1));
    assert_whole(&user);
}

#[cfg(unix)]
#[test]
fn a_migration_without_room_leaves_format_1_as_it_was() {
    let user = with_format_1();
    // In blocks of 512 bytes: too little for the pack, then for the index.
    for blocks in [4, 80] {
        let script = format!("trap '' XFSZ; ulimit -f {blocks}; exec \"$0\" gc");
        assert!(!user.command("sh").args(["-c", &script, PROGRAM]).output().unwrap().status.success());
        assert_eq!((format(&user), packs(&user)), (1, 0));
    }
    assert_whole(&user);
}

#[test]
fn a_remote_value_of_format_1_is_read() {
    let entry = crawlcache::Entry::unpack(include_bytes!("format-1.value"), true).unwrap();
    assert_eq!(
        (&entry.record.url[..], &entry.body[..]),
        ("http://example.test/s.css", &b"p { color: red }"[..])
    );
}
