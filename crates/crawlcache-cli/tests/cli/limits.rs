//! Input whose size a site chooses. `bench/run limits` measures the same at full size.

use crate::origin::*;
use crate::support::*;

#[test]
fn a_reply_may_have_as_many_header_lines_as_through_the_proxy() {
    let site =
        Origin::start(|seen, _| reply(200, &"X-Line: 1\r\n".repeat(seen.path[1..].parse().unwrap()), "page"));
    let user = User::new();
    assert_eq!(user.run(&format!("get {}", site.url("/250"))).out, "page");
    assert_eq!(user.run(&format!("get {}", site.url("/300"))).says("head is too large").code, 1);
}

#[test]
fn no_link_is_resolved_against_a_base_that_is_too_long() {
    let site = Origin::start(|seen, stream| match &*seen.path {
        "/" => {
            let absolute = format!("http://{}/absolute", stream.local_addr().unwrap());
            html(format!("<base href=/{}/>{}{}", "a".repeat(100_000), links(0..1000), links([absolute])))
        }
        _ => html("page"),
    });
    User::new().run(&format!("crawl {}", site.url("/"))).says("--max-url-length: left out 1 URL");
    assert_eq!(site.take_paths(), "/ /absolute");
}

#[test]
fn json_past_a_limit_is_compared_as_source() {
    let head = crawlcache::Head::new(200, [("Content-Type", "application/json")].into_iter().collect());
    let ignores_spaces = |depth: usize, item: &str| {
        let json = format!("{}{item}{}", "[".repeat(depth), "]".repeat(depth));
        let content = |json: &str| crawlcache_crawl::changes::content_digest(&head, json.as_bytes());
        content(&json) == content(&format!(" {json}"))
    };
    assert!(ignores_spaces(64, r#""\"[[""#));
    assert!(!ignores_spaces(65, "1"));
    assert!(!ignores_spaces(1, &format!("\"{}\"", "a".repeat(32 << 20))));
}

#[test]
fn millions_of_lines_are_not_aligned_one_by_one() {
    let (user, filler) = (User::new(), "\n".repeat(2_100_000));
    for (month, words) in [(1, "é1\nsame\nold"), (2, "è1\nsame\nnew")] {
        let line = serde_json::json!({
            "url": "http://site.test/", "status": 200, "fetched_at": format!("2020-0{month}-01T00:00:00Z"),
            "headers": [["Content-Type", "text/plain; charset=utf-8"]], "body": format!("{filler}{words}\nend"),
        });
        user.write("page.jsonl", line.to_string());
        user.run("import page.jsonl --identity=anonymous").says("Imported 1");
    }
    assert!(user.run("diff http://site.test/").says("[-é1-]{+è1+}\nsame\n[-old-]{+new+}").out.len() < 500);
}
