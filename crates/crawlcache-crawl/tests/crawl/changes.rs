use std::time::SystemTime;

use crawlcache::{Digest, Head, Headers, Notes};
use crawlcache_core::ContentDigest;
use crawlcache_crawl::changes::{View, changes, content_digest};
use crawlcache_crawl::history::{Check, Crawl, Seen, Visit, crawls, record_crawl};

use crate::world::{HOUR, World, get};

fn content(html: &str) -> ContentDigest {
    content_digest(&Head::new(200, Headers::from_iter([("Content-Type", "text/html")])), html.as_bytes())
        .unwrap()
}

#[test]
fn a_digest_of_the_text_alone_still_compares() {
    let page =
        "<title>Shop</title><p>Dune <x-a><template shadowrootmode=open>$9</template></x-a><a href=/a>now</a>";
    let mut notes = Notes::default();
    notes.set("gist", Digest::of(b"Shop\nDune now").halves().0.to_be_bytes().to_vec());
    for (later, changed) in [(page.to_owned(), 0), (page.replace("Dune", "Emma"), 1)] {
        let world = World::new();
        let cache = world.open();
        for (number, content) in (0..).zip([ContentDigest::noted(&notes).unwrap(), content(&later)]) {
            let seen = Some(Seen {
                key: Default::default(),
                status: 200,
                body: number.into(),
                content,
                is_rendered: false,
            });
            let visit = Visit {
                url: "https://example.com/".into(),
                is_seed: true,
                is_sitemap: false,
                check: Check::Done,
                seen,
            };
            let started_at = SystemTime::UNIX_EPOCH + HOUR * number;
            record_crawl(&cache, &get("/"), Crawl { started_at, complete: true, visits: vec![visit] });
        }
        assert_eq!(changes(&cache, &get("/"), &View::default()).unwrap().pages.len(), changed);
    }
}

#[test]
fn noise_is_told_from_news() {
    let differs = |page: &str, [one, other]: [&str; 2]| {
        content(&page.replace('#', one)).differs_from(content(&page.replace('#', other)))
    };
    let data = |name| format!(r#"<script type=application/json>{{"{name}": "#) + "\"#\"}</script>";
    let times = ["2027-01-04T10:00:00Z", "2027-01-04T11:30:07Z"];
    let uuids = ["0f8fad5b-d9cb-469f-a165-70867728950e", "7c9e6679-7425-40de-944b-e07fc1f90ae7"];
    let (epochs, small) = (["1799056800", "1799056801"], ["12", "9"]);
    let hashes = ["9e107d9d372bb6826bd81d3542a419d6", "e4d909c290d0fb1ca068ffaddf22cbd0"];
    let json = |text| format!("<script type=application/json>{text}</script>");
    let link = |target| format!("<a href={target}>a</a>");
    let noise = [
        (data("buildId"), ["a1", "b2"]),
        (data("servedAt"), times),
        (data("timestamp"), times),
        (data("now"), ["1799056800123", "1799056800456"]),
        (data("dataUpdatedAt"), ["1799056800123", "1799056800456"]),
        (data("pageViewId"), uuids),
        (data("form_key"), ["V1StGXR8_Z5jdHi6B-myT", "Uakgb_J5m9g-0JDMbcJqL"]),
        (json(r##"{"session": {"id": "#"}}"##), uuids),
        ("<img src=/a.PNG?v=#>".into(), small),
        ("<img src=/static/version#/a.png>".into(), epochs),
        ("<img src=/_next/static/#/a.png>".into(), hashes),
        ("<img src=blob:https://example.com/#>".into(), uuids),
        ("<a hidden href=/#>a</a>".into(), small),
        (link("/search?q=a&_=#"), ["1799056800123", "1799056800456"]),
        (link("/search?q=a&qid=#"), epochs),
        (link("/a.zip?Signature=#"), hashes),
        (link("/a?sid=#"), hashes),
    ];
    let mut news = vec![
        (data("dateModified"), ["2027-01-04", "2027-01-05"]),
        (data("timestamp"), ["2027-01-04", "2027-01-05"]),
        (data("updatedAt"), ["2027-01-04T10:00:00.123Z", "2027-01-05T10:00:00.456Z"]),
        (data("slug"), ["iphone-15-pro-max-256gb", "iphone-15-pro-max-512gb"]),
        (data("availability"), ["https://schema.org/InStock", "https://schema.org/OutOfStock"]),
        (json(r#"{"build": {"price": #}}"#), small),
        (json(r#"{"analytics": {"stock": #}}"#), small),
        (json(r##"{"slots": ["#"]}"##), times),
        (json(r##"{"variants": [{"id": "#"}]}"##), uuids),
        (link("/get?id=#"), uuids),
        (link("/job?job_did=#"), ["J8E0T169FVRNVLTK882", "J3H7K26QW1ZXB4M5N90"]),
        (link("/book?n=#"), ["1593275846", "1593279280"]),
        (link("/watch?v=#"), ["dQw4w9WgXcQ", "9bZkp7q19f0"]),
        (link("/setup.exe?v=#"), ["2.1", "2.2"]),
        (link("https://example.com?v=#"), small),
        (link("/commit?hash=#"), hashes),
        ("<img src=/static/#/a.png>".into(), hashes),
        ("<img src=/dot.gif data-src=/#.png>".into(), small),
    ];
    news.extend(["now", "priceNow", "revision", "seed", "uptime"].map(|name| (data(name), small)));
    news.extend(["id", "hash", "checksum", "sha256", "commit", "fileKey"].map(|name| (data(name), hashes)));
    news.extend(["date", "startDate", "dateModified", "showtime"].map(|name| (data(name), times)));
    news.extend(["id", "sku", "endsAt", "releaseTimestamp"].map(|name| (data(name), epochs)));
    news.extend(["/shop?sid=#", "/ask?qid=#", "/a.pdf?rev=#", "/legal?policy=#"].map(|it| (link(it), small)));
    for (cases, is_news) in [(&noise[..], false), (&news[..], true)] {
        for (page, values) in cases {
            assert_eq!(differs(page, *values), is_news, "{page}");
        }
    }
}

#[test]
fn the_last_ten_crawls_of_each_identity_are_kept() {
    let world = World::new();
    let cache = world.open();
    let crawl = |number: u8| Crawl {
        started_at: SystemTime::UNIX_EPOCH + HOUR * number.into(),
        complete: number.is_multiple_of(2),
        visits: vec![Visit {
            url: "https://example.com/".into(),
            is_seed: true,
            is_sitemap: false,
            check: Check::Done,
            seen: Some(Seen {
                key: Default::default(),
                status: 200,
                body: number.into(),
                content: Default::default(),
                is_rendered: false,
            }),
        }],
    };
    (0..12).for_each(|number| record_crawl(&cache, &get("/"), crawl(number)));
    record_crawl(&cache, &get("/").header("Authorization", "Bearer a"), crawl(99));
    assert_eq!(crawls(&cache, &get("/")).unwrap(), (2..12).rev().map(crawl).collect::<Vec<_>>());
    assert_eq!(cache.entries().records(&Default::default()).count(), 0);
}
