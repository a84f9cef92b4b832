use crawlcache::Request;

use crate::support::*;

#[test]
fn a_miss_names_the_part_of_the_key_that_differs() {
    let world = World::new();
    let cache = world.open();
    for path in ["/shoes?page=1", "/shoes?page=2&size=9", "/shoes-and-more", "/hats/"] {
        ask(&cache, &get(path), html("page"));
    }
    for (request, part) in [
        (get("/shoes?page=1&utm_source=x"), "parameter utm_source"),
        (get("/shoes?page=1").header("Accept-Language", "de"), "header accept-language"),
        (get("/shoes?page=1").header("Cookie", "sid=1"), "cookie sid"),
        (get("/shoes?page=1").header("User-Agent", "iPhone"), "device"),
        (get("/hats"), "path"),
        (Request::get("http://example.com/hats/").unwrap(), "scheme"),
        (Request::get("https://www.example.com/hats/").unwrap(), "host"),
    ] {
        let explanation = cache.explain(&request).unwrap();
        let parts: Vec<&str> =
            explanation.nearest.iter().flat_map(|(_, all)| all).map(|each| each.part.as_str()).collect();
        assert_eq!((explanation.verdict(), parts), ("miss", vec![part]));
    }
    assert!(cache.explain(&get("/unknown")).unwrap().nearest.is_none());
    assert!(
        cache
            .explain(&get("/hats/"))
            .unwrap()
            .to_string()
            .starts_with("hit: the stored copy is 0ms old, within the TTL (1d)")
    );
    world.pass(48 * HOUR);
    assert!(
        cache
            .explain(&get("/hats/"))
            .unwrap()
            .to_string()
            .starts_with("revalidate: the stored copy is 2d old")
    );
    assert_eq!(cache.counts().get("hit"), 0);
}
