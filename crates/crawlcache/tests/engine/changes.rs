use std::time::SystemTime;

use crawlcache::changes::{Gist, View};
use crawlcache::{Check, Crawl, Digest, Head, Headers, Notes, Seen, Visit};

use crate::support::{HOUR, World, get};

fn gist(html: &str) -> Gist {
    Gist::of(&Head::new(200, Headers::from_iter([("Content-Type", "text/html")])), html.as_bytes()).unwrap()
}

#[test]
fn a_gist_of_the_text_alone_still_compares() {
    let page =
        "<title>Shop</title><p>Dune <x-a><template shadowrootmode=open>$9</template></x-a><a href=/a>now</a>";
    let mut notes = Notes::default();
    notes.set("gist", Digest::of(b"Shop\nDune now").halves().0.to_be_bytes().to_vec());
    for (later, changed) in [(page.to_owned(), 0), (page.replace("Dune", "Emma"), 1)] {
        let world = World::new();
        let cache = world.open();
        for (number, gist) in (0..).zip([Gist::noted(&notes).unwrap(), gist(&later)]) {
            let seen = Some(Seen {
                key: Default::default(),
                status: 200,
                body: number.into(),
                gist,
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
            cache.record_crawl(&get("/"), Crawl { started_at, complete: true, visits: vec![visit] });
        }
        assert_eq!(cache.changes(&get("/"), &View::default()).unwrap().pages.len(), changed);
    }
}

#[test]
fn noise_is_told_from_news() {
    let differs = |page: &str, [one, other]: [&str; 2]| {
        gist(&page.replace('#', one)).differs_from(gist(&page.replace('#', other)))
    };
    let data = |name| format!(r#"<script type=application/json>{{"{name}": "#) + "\"#\"}</script>";
    let times = ["2027-01-04T10:00:00Z", "2027-01-04T11:30:07Z"];
    let uuids = ["0f8fad5b-d9cb-469f-a165-70867728950e", "7c9e6679-7425-40de-944b-e07fc1f90ae7"];
    let cases = [
        (data("buildId"), ["a1", "b2"], false),
        (data("servedAt"), times, false),
        (data("date"), ["Mon, 04 Jan 2027 10:00:00 GMT", "Mon, 04 Jan 2027 10:00:09 GMT"], false),
        (data("at"), ["1799056800123", "1799056800456"], false),
        (data("view"), uuids, false),
        (data("key"), ["V1StGXR8_Z5jdHi6B-myT", "Uakgb_J5m9g-0JDMbcJqL"], false),
        (data("startDate"), times, true),
        (data("dateModified"), ["2027-01-04", "2027-01-05"], true),
        (data("sku"), ["1799056800", "1799056801"], true),
        (data("slug"), ["iphone-15-pro-max-256gb", "iphone-15-pro-max-512gb"], true),
        (data("availability"), ["https://schema.org/InStock", "https://schema.org/OutOfStock"], true),
        ("<img src=/a.png?v=#>".into(), ["1", "2"], false),
        ("<img src=/static/version#/a.png>".into(), ["1799056800", "1799056900"], false),
        ("<img src=blob:https://example.com/#>".into(), uuids, false),
        ("<a href=/search?q=a&_=#>a</a>".into(), ["1799056800123", "1799056800456"], false),
        ("<a hidden href=/#>a</a>".into(), ["1", "2"], false),
        ("<a href=/get?id=#>a</a>".into(), uuids, true),
        ("<a href=/watch?v=#>a</a>".into(), ["dQw4w9WgXcQ", "9bZkp7q19f0"], true),
        ("<img src=/dot.gif data-src=/#.png>".into(), ["a", "b"], true),
    ];
    for (page, values, is_news) in cases {
        assert_eq!(differs(&page, values), is_news, "{page}");
    }
}
