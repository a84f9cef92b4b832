//! A cache that the first release wrote. It is never made anew: users have such caches too.

use std::fs::{self, File};

use crate::support::*;

const SITE: &str = "http://example.test";

#[test]
fn a_cache_of_format_1_is_read() {
    let user = User::new();
    fs::create_dir_all(user.cache()).unwrap();
    let mut database = flate2::read::GzDecoder::new(&include_bytes!("format-1.db.gz")[..]);
    std::io::copy(&mut database, &mut File::create(user.cache().join("crawlcache.db")).unwrap()).unwrap();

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
fn a_remote_value_of_format_1_is_read() {
    let entry = crawlcache::Entry::unpack(include_bytes!("format-1.value"), true).unwrap();
    assert_eq!(
        (&entry.record.url[..], &entry.body[..]),
        ("http://example.test/s.css", &b"p { color: red }"[..])
    );
}
