//! What the web page is built on.

use std::time::Duration;

use crawlcache::{Cache, Filter, Layer, Search, Settings};

use crate::support::*;

#[test]
fn a_search_reads_a_bounded_stretch_and_misses_nothing() {
    let world = World::new();
    for cache in [world.open(), Cache::open(&"memory:".parse().unwrap(), Settings::default()).unwrap()] {
        (0..5600).for_each(|number| drop(ask(&cache, &get(&format!("/item/{number}")), html("page"))));
        let find = |text: &str, pattern: &str| {
            let filter = Filter { url: pattern.parse().ok(), ..Filter::default() };
            let (mut search, mut found) = (Search { filter, text: text.into(), after: None }, 0);
            loop {
                let stretch = cache.entries().search(&search).unwrap();
                assert!(stretch.read < 5600);
                (found, search.after) = (found + stretch.records.len(), stretch.next);
                if search.after.is_none() {
                    return found;
                }
            }
        };
        assert_eq!([find("", ""), find("", "example.com/*"), find("/999 ITEM", "")], [5600, 5600, 1]);
        assert_eq!([find("https://example.com/item/55", ""), find("nothing", "")], [111, 0]);
    }
}

#[test]
fn the_ages_of_a_site_follow_its_entries() {
    let world = World::new();
    ["/a", "/b", "/c"].iter().for_each(|path| drop(ask(&world.open(), &get(path), html(path))));
    world.pass(48 * HOUR);
    let cache = world.open();
    ask(&cache, &get("/a"), html("fetched again"));
    let ages = || {
        let site = cache.stats().unwrap().sites.into_iter().find(|site| site.layer == Layer::Http).unwrap();
        site.ages((cache.settings().clock)()).collect::<Vec<_>>()
    };
    assert_eq!(ages(), [(48 * HOUR, 2), (Duration::ZERO, 1)]);
    assert_eq!(cache.upkeep().remove_entry(&cache.stored(&get("/b")).unwrap().record.key).unwrap(), 1);
    cache.upkeep().collect_garbage(false).unwrap();
    assert_eq!(ages(), [(48 * HOUR, 1), (Duration::ZERO, 1)]);
}
