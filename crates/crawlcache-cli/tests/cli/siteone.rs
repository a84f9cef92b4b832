//! SiteOne Crawler's command lines and output.

use crate::origin::*;
use crate::support::*;

#[test]
fn both_spellings_quotes_switches_and_repeats() {
    let site = Origin::of_pages(&[("/", "<a href=a>a</a><img src=i.png>")]);
    let url = site.url("/");
    for (line, paths) in [
        (format!("-u {url} --disable-images"), "/ /a"),
        (format!("--url='{url}' --disable-images=yes -di=0"), "/ /a /i.png"),
        (format!("--url=http://localhost:1/ --url {url} -sp=TRUE --workers 1 -w=2"), "/ /i.png"),
        (format!("--http-cache-ttl 7d -hcc {url} -sp=no -das"), "/ /a"),
    ] {
        assert_eq!(User::new().run(&format!("{line} -rps 1000")).code, 0, "{line}");
        assert_eq!(site.take_paths(), paths, "{line}");
    }
}

#[test]
fn the_cache_can_be_off_or_placed_by_domain() {
    let (user, site) = (User::new(), Origin::of_pages(&[("/", "page")]));
    for flags in ["--http-cache-dir=off", "-hcd=", "--no-cache"] {
        assert_eq!(user.crawl(&site.url("/"), flags).json()["stats"]["uncached"], 1);
    }
    assert_eq!(std::fs::read_dir(user.0.path()).unwrap().count(), 0);
    user.write(
        "flags.conf",
        "# mine\r\n--http-cache-dir = c/%domain%\r\n--output-json-file out/%domain%.json\r\n--workers=2\r\n",
    );
    user.run(&format!("--config-file=flags.conf -u {}", site.url("/")));
    assert!(
        ["c/127.0.0.1/crawlcache.db", "out/127.0.0.1.json"].iter().all(|path| user
            .0
            .path()
            .join(path)
            .metadata()
            .unwrap()
            .len()
            > 0)
    );
}

#[test]
fn audit_flags_get_a_message_and_gates_an_error() {
    let (user, site) = (User::new(), Origin::of_pages(&[("/", "page")]));
    let ran = user.crawl(
        &site.url("/"),
        "--output-html-report report.html -oed=site --analyzer-filter-regex=/x/ --memory-limit=2G",
    );
    assert_eq!(ran.says("does not do audits, reports or site exports; ignoring --output-html-report, -oed, --analyzer-filter-regex\n").code, 0);
    assert_eq!(user.crawl(&site.url("/"), "--ci").says("does not do that").code, 101);
}

#[test]
fn json_has_siteones_results_and_stats() {
    let site = Origin::start(|seen, _| match seen.path.as_str() {
        "/" => reply(
            200,
            "Content-Type: text/html\r\nCache-Control: public, max-age=60\r\nETag: x\r\n",
            links(["/gone", "/dead"]),
        ),
        "/dead" => Vec::new(),
        _ => not_found(),
    });
    let json = User::new().crawl(&site.url("/"), "").json();
    let fields = ["url", "status", "size", "type", "cacheTypeFlags", "cacheLifetime", "extras"]
        .map(|name| json["results"][0][name].clone());
    assert_eq!(
        serde_json::json!(fields),
        serde_json::json!([site.url("/"), "200", 48, 1, 1 + 4 + 16 + 256, 60, []])
    );
    assert_eq!(json["stats"]["countByStatus"], serde_json::json!({ "-3": 1, "200": 1, "404": 1 }));
    assert_eq!((&json["stats"]["totalUrls"], &json["stats"]["totalSize"]), (&3.into(), &50.into()));
}
