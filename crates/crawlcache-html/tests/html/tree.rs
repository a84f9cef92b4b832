use crawlcache_html::{Css, Document, Error, Limits, XPath, dom_skeleton_hash};
use xxhash_rust::xxh64::xxh64;

fn css(text: &str) -> Css {
    text.parse().unwrap()
}

fn texts(html: &str, selector: &str) -> Vec<String> {
    let document = Document::parse(html).unwrap();
    css(selector).select(document.root()).map(|node| node.text()).collect()
}

#[test]
fn real_pages_give_the_values_that_a_full_parser_finds() {
    let manual = std::fs::read_dir("/usr/share/doc/postgresql-doc-15/html")
        .expect("scripts/test installs postgresql-doc-15");
    let pages =
        manual.map(|file| file.unwrap().path()).filter(|path| path.to_string_lossy().contains("/sql-cre"));
    let mut compared = 0;
    for path in pages {
        let html = std::fs::read_to_string(&path).unwrap();
        let (ours, theirs) = (Document::parse(&html).unwrap(), dom_query::Document::from(html.as_str()));
        for selector in [
            "title",
            "a[href$='.html']",
            "div.refsect1 > h2 + p",
            "dt:nth-of-type(2n) code",
            "td:has(> a):not(:first-child)",
        ] {
            let squeezed =
                |text: &str| text.replace(|each: char| each.is_whitespace() || each == '\u{200b}', "");
            let selected = theirs.select(selector);
            let expected: Vec<_> =
                selected.iter().map(|it| (squeezed(&it.text()), it.attr("href").map(String::from))).collect();
            let selector = css(selector);
            let found = selector
                .select(ours.root())
                .map(|it| (squeezed(&it.text()), it.attribute("href").map(String::from)));
            assert_eq!(found.collect::<Vec<_>>(), expected, "{path:?}");
            compared += expected.len();
        }
    }
    assert!(compared > 1000);
}

#[test]
fn markup_as_sites_write_it() {
    assert_eq!(texts("<UL><LI>a<LI CLASS=x>b &amp c&nbsp;&#x20AC;</UL>", "ul > li"), ["a", "b & c €"]);
    assert_eq!(
        texts("<dl><dt>a<dd>1<dd>2</dl><table><tr><td>3<td>4<tr><td>5", "dd, td"),
        ["1", "2", "3", "4", "5"]
    );
    assert_eq!(
        texts("<p>1 < 2<!-- <p>no --><br>3<wbr>4<script>'<p>'</script><p title='>'>5", "p"),
        ["1 < 2 34", "5"]
    );
    assert_eq!(
        texts("<script><!--<script></script><p>no--></script><p>yes</body></html><p>late", "body > p"),
        ["yes", "late"]
    );
    assert_eq!(
        texts("<title>a<b>&lt;</title><main>c</main><a href='", "head > title, body > main, a"),
        ["a<b><", "c"]
    );
}

#[test]
fn end_tags_that_are_left_out_are_where_a_browser_puts_them() {
    let many = format!("<ul>{}</ul>", "<li><span>a".repeat(300));
    for html in [
        "<ul><li><span>a<li><span>b</ul>",
        "<ul><li><div><span>a<li><p>b<ol><li><span>c<li>d</ol>e<li>f</ul>",
        "<dl><dt><span>a<dd><span>b<dd><div>c<dt>d</dl>",
        "<p><span>a<p><span>b<div>c</div><h2>d</h3><p>e",
        "<table><tr><td><div>a<td><p><span>b<tr><th><span>c<tbody><tr><td>d</table><p>e",
        "<table><thead><tr><th>a</thead><tr><td>b<table><tr><td>c</table>d<tr><td>e<tfoot><tr><td>f</table>",
        "<section><div><span>a</section><p>b<button><span>c<button>d</button>",
        "<div><a href=1><span>a<a href=2><span>b</a></div>",
        &many,
    ] {
        let browser = dom_query::Document::from(html);
        for selector in [
            "li",
            "dd",
            "dt",
            "p",
            "td",
            "th",
            "a",
            "h2",
            "button",
            "section",
            "table > tbody > tr",
            "tbody:nth-child(2) td",
        ] {
            let expected: Vec<_> = browser.select(selector).iter().map(|it| it.text().to_string()).collect();
            let found: Vec<_> = texts(html, selector).iter().map(|text| text.replace(' ', "")).collect();
            assert_eq!(found, expected, "{selector} in {html}");
        }
    }
}

#[test]
fn rows_are_found_with_and_without_tbody() {
    let html = "<table><caption>a</caption><tr><td>b<tr><td>c</table>";
    for selector in [
        "table > tr:nth-child(3)",
        "table > tbody > tr:nth-child(2)",
        "caption + tr + tr",
        "caption ~ tr:last-child",
    ] {
        assert_eq!(texts(html, selector), ["c"], "{selector}");
    }
    let document = Document::parse(html).unwrap();
    for path in ["//table/tr[2]", "/html/body/table/tbody/tr[2]/td", "//tr/../*[3]"] {
        let found = path.parse::<XPath>().unwrap().select(document.root());
        assert_eq!(found.iter().map(|(_, text)| text).collect::<Vec<_>>(), ["c"], "{path}");
    }
}

#[test]
fn visible_text_narrowed_and_excluded() {
    let html = "<title>T</title><style>p{}</style><h1>A <b>b</b></h1><div hidden>no</div><p style='display: none'>no
        <main><p>one<br>two <span class=ad>ad</span></p><main>three</main></main><aside class=ad><main>four</main>";
    let document = Document::parse(html).unwrap();
    assert_eq!(document.visible_text(None, None), "A b\none\ntwo ad\nthree\nfour");
    assert_eq!(document.visible_text(Some(&css("main")), Some(&css(".ad"))), "one\ntwo\nthree");
}

#[test]
fn the_skeleton_is_the_one_lxml_sees() {
    for (html, skeleton) in [
        ("", "<html></html>"),
        (
            "<!DOCTYPE html><title>x</title><P>a<!-- c --><br>",
            "<html><head><title></title></head><body><p><br></br></p></body></html>",
        ),
        (" <div>a</div> ", "<div></div>"),
        ("<p>a<p>b", "<div><p></p><p></p></div>"),
        ("a <b>b</b>", "<span><b></b></span>"),
        ("<table><tr><td>a</table>", "<table><tr><td></td></tr></table>"),
        ("<video><source><source></video>", "<video><source><source></source></source></video>"),
    ] {
        let expected = format!("{:016x}", xxh64(skeleton.as_bytes(), 0));
        assert_eq!(dom_skeleton_hash(html, Limits::default()).unwrap(), expected, "{html}");
    }
}

#[test]
fn the_fingerprint_ignores_content() {
    let of = |html| Document::parse(html).unwrap().template_fingerprint();
    assert_eq!(of("<h1>a</h1><ul><li>1</ul>"), of("<h1><b>b</b></h1><ul><li>1<li>2<br></ul>"));
    assert_ne!(of("<h1>a</h1><ul><li>1</ul>"), of("<h1>a</h1><ol><li>1</ol>"));
}

#[test]
fn pages_over_a_limit_are_refused() {
    assert_eq!(Document::parse(&"<div>".repeat(100_000)).err(), Some(Error::TooDeep(512)));
    assert_eq!(
        Document::parse_within("<p>abc", Limits { size: 5, depth: 9 }).err(),
        Some(Error::TooLarge(5))
    );
    assert!(Document::parse(&"<p>a<wbr>".repeat(2000)).is_ok());
}

#[test]
fn no_markup_panics() {
    let pieces = "< > </ <!-- --> <! /> = \" ' é & &# ; p a td table html head body script title <p> <div> </div> <script> \
        </script> <body> </html> <head> \u{feff}";
    let pieces: Vec<&str> = pieces.split(' ').chain([" "]).collect();
    let (mut random, selector) = (fastrand::Rng::with_seed(1), css("p[a], :has(> td) ~ *"));
    for _ in 0..5000 {
        let html: String = (0..random.usize(..30)).map(|_| pieces[random.usize(..pieces.len())]).collect();
        let document = Document::parse(&html).unwrap();
        assert!(document.visible_text(None, Some(&selector)).len() <= html.len() * 2);
        assert_eq!(dom_skeleton_hash(&html, Limits::default()).unwrap().len(), 16);
    }
}

#[test]
fn a_huge_base_is_not_copied_into_every_link() {
    let inert = |base: &str| {
        let html = format!("<base href=/{base}/><img src=a.png><img src=http://other.test/b.png>");
        Document::parse(&html)
            .unwrap()
            .to_inert_html(&"http://site.test/".parse().unwrap(), |url| Some(url.to_string()))
    };
    assert!(inert("short").contains(r#"<img src="http://site.test/short/a.png">"#));
    assert!(inert(&"a".repeat(10_000)).contains(r#"<img><img src="http://other.test/b.png">"#));
}
