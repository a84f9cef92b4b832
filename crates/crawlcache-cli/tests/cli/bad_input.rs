use crate::origin::*;
use crate::support::*;

#[test]
fn a_bad_setting_is_named_before_any_request() {
    let (user, site) = (User::new(), Origin::of_pages(&[("/", "page")]));
    user.write("file", "");
    user.write("mixed.txt", format!("{}\nMy pages", site.url("/")));
    for (flags, named) in [
        ("--url=example.com", "\"example.com\""),
        ("--url=ftp://ann:hunter2@example.com/", "ftp://ann:REDACTED@example.com/"),
        ("--wrokers=2", "--wrokers"),
        ("-w 0", "--workers"),
        ("-rps 0", "rate \"0\""),
        ("-sp=maybe", "--single-page=maybe"),
        ("--ignore-regex=(?!a)", "look-around"),
        ("--include-regex=/(/", "unclosed group"),
        ("-hct=abc", "duration \"abc\""),
        ("-t=0", "timeout \"0\""),
        ("--max-size=big", "size \"big\""),
        ("--max-size=10", "the least is"),
        ("--mode=fast", "replay, offline, refresh"),
        ("--rule=/a", "rule \"/a\""),
        ("--header=X-Token=hunter2", "header \"X-Token\""),
        ("-ha hunter2", "user:password"),
        ("-res nonsense", "host:port:ip"),
        ("--cache=gopher://x", "gopher://x"),
        ("--cache=file", "not a folder"),
        ("--cache=file/below", "file/below"),
        ("--mode=offline", "there is no cache there"),
        ("--url-list=absent.txt", "absent.txt"),
        ("--url-list=mixed.txt", "line 2"),
        ("--output-json-file=file/x.json", "file/x.json"),
    ] {
        let ran = user.crawl(&site.url("/"), flags);
        assert!(ran.says(named).code == 101 && !ran.err.contains("hunter2"), "{flags}: {}", ran.err);
    }
    assert!(site.take_log().is_empty() && !user.cache().exists());
    for (line, named) in [
        ("crawl", "--url"),
        ("lss", "'ls'"),
        ("ls", "there is no cache there"),
        ("rm", "--all"),
        ("ls --status 9", "\"9\""),
    ] {
        assert_eq!(user.run(line).says(named).code, 101, "{line}");
    }
}

#[test]
fn a_site_cannot_steer_the_terminal() {
    let site = Origin::start(|_, _| {
        reply(200, "Content-Type: text/x\u{9b}31m\r\nX-Note: a\u{202e}b\r\n", "\x1b[2Jbody")
    });
    let user = User::new();
    assert_eq!(user.run(&format!("get {}", site.url("/"))).out, "\x1b[2Jbody");
    for line in ["ls".to_owned(), format!("show {}", site.url("/"))] {
        let ran = user.run(&line);
        assert!(ran.code == 0 && !ran.out.contains(['\x1b', '\u{9b}', '\u{202e}']), "{}", ran.out);
    }
}

#[test]
fn an_export_never_replaces_the_cache() {
    let (user, origin) = (User::new(), crate::origin::Origin::of_pages(&[("/", "page")]));
    user.run(&format!("get {}", origin.url("/")));
    user.run("export tmp/http-client-cache/crawlcache.db --format jsonl").says("a cache's own file");
    user.run(&format!("get {} --mode offline", origin.url("/"))).says("page");
}
