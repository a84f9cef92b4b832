use std::collections::BTreeSet;

use crawlcache_html::{LinkKind, Links};

fn stored(links: &Links) -> String {
    String::from_utf8(links.to_stored()).unwrap().trim_end().replace('\n', " ")
}

#[test]
fn pages_and_assets() {
    let html = r##"<link rel="Shortcut Icon" href=f.ico><link rel=stylesheet href=s.css><link rel=preconnect href=//cdn>
        <BASE HREF="/b/"><base href=/ignored><meta http-equiv=Refresh content="5; URL='next'"><link rel=preload as=font href=f>
        <style>p { background: url("bg.png") }</style><script src=j.js>"<a href=no>"</script><!-- <a href=no> -->
        <a href=" a?x=1&amp;y=2#top " href=second><a href="a?x=1&y=2"><a href="#"><a href="mailto:a@b"><a href="JavaScript:x()">
        <img src="data:image/png;base64,AA" srcset="w,1.png 1x,w2.png, w3.png 3x"><noscript><img src=n.png></noscript>
        <p style="background:url(i.png)"><iframe src=frame></iframe><video src=v poster=p></video><a href="unclosed"##;
    let expected = "B/b/ If.ico Cs.css Pnext Ff Ibg.png Jj.js Pa?x=1&y=2 Iw,1.png Iw2.png Iw3.png In.png Ii.png Pframe Dv Ip";
    let links = Links::in_html(html.as_bytes(), None);
    assert_eq!(stored(&links), expected);
    assert_eq!(Links::from_stored(&links.to_stored()), links);
}

#[test]
fn lazy_images_inner_documents_svg_and_routes() {
    let html = r##"<img data-src=a data-lazy-srcset="b 1x, c 2x" data-zoom=/d.jpg data-name=no.jpg><iframe data-src=e></iframe>
        <div data-bg="url(f)" data-src=no data-x='{"a":"/no.png"}'><link rel=preload as=image imagesrcset="g 9w">
        <iframe srcdoc="<a href=h>"></iframe><svg><a xlink:href=i><image href=j /><use href="k#icon"/></svg><td background=l>
        <meta property=og:image content=m><p style='background: image-set("n" type("image/avif"), "o" 2x); content: "no"'>
        <a href="#/p"><a href="q#!/r"><a href="#!"><a href="#no">"##;
    let expected = "Ia Ib Ic I/d.jpg Pe If Ig Ph Pi Ij Ik Il Im In Io P#/p Pq#!/r";
    assert_eq!(stored(&Links::in_html(html.as_bytes(), None)), expected);
}

#[test]
fn feeds() {
    let atom = br#"<feed><link rel="self" href="no"/><link rel="next" href="2"/><entry><link href="a?b&amp;c"/></entry></feed>"#;
    assert_eq!(stored(&Links::in_sitemap(atom, None)), "S2 Pa?b&c");
    let rss = br#"<rss><image><url>no</url></image><item><link> a </link><guid>no</guid><enclosure url="b"/></item></rss>"#;
    assert_eq!(stored(&Links::in_sitemap(rss, None)), "Pa Db");
}

#[test]
fn an_element_that_closes_itself_hides_nothing() {
    let html = b"<svg><title/><style /></svg><a href=a><script src='j.js'/><textarea/><a href=b><title><a href=no></title>";
    assert_eq!(stored(&Links::in_html(html, None)), "Pa Jj.js Pb");
}

#[test]
fn neither_depth_nor_a_broken_noscript_hides_a_link() {
    let html = format!("<noscript><iframe src=a></noscript>{}<a href=b>", "<div>".repeat(2000));
    assert_eq!(stored(&Links::in_html(html.as_bytes(), None)), "Pa Pb");
}

#[test]
fn any_character_set() {
    let html = "<a href='/привет?q=да'>";
    let cyrillic = encoding_rs::WINDOWS_1251.encode(html).0;
    let with_meta = [&b"<meta charset=windows-1251>"[..], &cyrillic].concat();
    assert_eq!(stored(&Links::in_html(&cyrillic, Some("windows-1251"))), "P/привет?q=%E4%E0");
    assert_eq!(stored(&Links::in_html(&with_meta, Some("nonsense"))), "P/привет?q=%E4%E0");
    let utf16: Vec<u8> = format!("\u{feff}{html}").encode_utf16().flat_map(u16::to_le_bytes).collect();
    assert_eq!(stored(&Links::in_html(&utf16, None)), "P/привет?q=%D0%B4%D0%B0");
    assert_eq!(stored(&Links::in_html(b"\xff\x00<a href=ok>\xc3", None)), "Pok");
}

#[test]
fn style_sheets() {
    let css = r#"@import "a.css"; @IMPORT url(b.css) print; /* url(no.png) */ p::after { content: "url(no.png)" }
        @font-face { src: URL( 'f.woff2?v=1#x' ) } .é { background: url(data:image/png;base64,AA), url(a\(1\).png) } url("#;
    assert_eq!(stored(&Links::in_css(css.as_bytes(), None)), "Ca.css Cb.css Ff.woff2?v=1 Ia(1).png");
}

#[test]
fn sitemaps() {
    let pages = "\u{feff}<?xml version='1.0'?><urlset><url><loc> http://a/?x=1&amp;y=2 </loc><image:image><image:loc>http://a/i</image:loc>\
        </image:image></url><url><loc><![CDATA[http://a/b&c]]></loc></url><url><loc>http://a/?raw&amp</loc></url><url><loc>http://cut";
    assert_eq!(
        stored(&Links::in_sitemap(pages.as_bytes(), None)),
        "Phttp://a/?x=1&y=2 Ihttp://a/i Phttp://a/b&c Phttp://a/?raw&amp"
    );
    let index = b"<s:sitemapindex><s:sitemap><s:loc>http://a/1.xml.gz</s:loc></s:sitemap></s:sitemapindex>";
    assert_eq!(stored(&Links::in_sitemap(index, None)), "Shttp://a/1.xml.gz");
    assert_eq!(stored(&Links::in_sitemap(b"http://a/1\r\n\r\nhttp://a/2", None)), "Phttp://a/1 Phttp://a/2");
}

#[test]
fn real_pages_give_the_links_that_a_full_parser_finds() {
    let manual = std::fs::read_dir("/usr/share/doc/postgresql-doc-15/html")
        .expect("scripts/test installs postgresql-doc-15");
    let pages: Vec<_> = manual
        .map(|file| file.unwrap().path())
        .filter(|path| path.to_string_lossy().contains("/sql-c"))
        .collect();
    assert!(pages.len() > 30);
    for path in pages {
        let html = std::fs::read_to_string(&path).unwrap();
        let document = dom_query::Document::from(html.as_str());
        let hrefs = document
            .select("a[href], link[href]:not([rel=stylesheet])")
            .iter()
            .map(|node| node.attr("href").unwrap().to_string());
        let expected: BTreeSet<String> = hrefs
            .map(|href| href.split('#').next().unwrap().to_owned())
            .filter(|href| !href.is_empty())
            .collect();
        let links = Links::in_html(html.as_bytes(), None);
        let found = links.iter().filter(|(kind, _)| *kind == LinkKind::Page).map(|(_, href)| href.to_owned());
        assert_eq!(found.collect::<BTreeSet<_>>(), expected, "{path:?}");
    }
}

#[test]
fn a_huge_base_is_not_copied_into_every_link() {
    let resolve = |base: &str| {
        let html = format!("<base href=/{base}/><a href=near><a href=http://far.test/>");
        let page = "http://site.test/".parse().unwrap();
        Links::in_html(html.as_bytes(), None).resolve(&page).map(String::from).collect::<Vec<_>>()
    };
    assert_eq!(resolve("a"), ["http://site.test/a/", "http://site.test/a/near", "http://far.test/"]);
    assert!(resolve(&"a".repeat(10_000)) == ["http://far.test/"]);
}
