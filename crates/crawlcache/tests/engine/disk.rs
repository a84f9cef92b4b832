//! What a folder takes, and what it holds.

use std::sync::Arc;

use crawlcache::store::{self, Change};
use crawlcache::{Effort, Entry, Filter, Layer, Location, Request, Settings};
use crawlcache_core::{Keyer, Media};

use crate::support::*;

#[test]
fn many_small_replies_make_few_files() {
    let world = World::new();
    let store = store::open(&Location::Folder(world.folder.path().into()), &Settings::default()).unwrap();
    let put = |number: usize| {
        let address = Keyer::default().address(&get(&format!("/{number}")));
        Change::Put(Arc::new(Entry::new(
            Layer::Http,
            &address,
            reply(200, &[], "").head,
            "small".into(),
            std::time::SystemTime::now(),
        )))
    };
    (0..20).for_each(|batch| {
        store.write(&(batch * 5000..(batch + 1) * 5000).map(put).collect::<Vec<_>>()).unwrap()
    });
    assert_eq!(world.open().stats().unwrap().total(Layer::Http), (100_000, 500_000));
    assert!(world.files().len() <= 8);
}

#[test]
fn the_cap_holds_journal_included_and_spares_what_is_in_use() {
    let world = World::new();
    let cache = world.open_with(|settings| settings.max_size = Some(10_000_000));
    for number in 0..500 {
        ask(&cache, &get(&format!("/{number}")), reply(200, &[], noise(number, 100_000)));
        if number % 10 == 0 {
            cache.flush();
            assert!(cached(&cache, &get("/0")).is_some(), "{number}");
        }
    }
    let settles = |_| {
        std::thread::sleep(std::time::Duration::from_millis(100));
        world.disk_size() <= 10_000_000
    };
    cache.flush();
    assert!((0..100).any(settles) && world.disk_size() > 8_000_000, "{}", world.disk_size());
    assert!(
        (450..500).all(|number| cached(&cache, &get(&format!("/{number}"))) == Some(noise(number, 100_000)))
    );
    assert!(cached(&cache, &get("/1")).is_none());
}

#[test]
fn removing_really_shrinks_the_file() {
    let world = World::new();
    let cache = world.open();
    for number in 0..200 {
        ask(&cache, &get(&format!("/{}/{number}", number % 10 == 0)), reply(200, &[], noise(number, 50_000)));
    }
    assert_eq!(
        cache
            .upkeep()
            .remove(&Filter { url: Some("/false/*".parse().unwrap()), ..Filter::default() })
            .unwrap(),
        180
    );
    assert!(world.disk_size() < 1_400_000, "{}", world.disk_size());
    assert_eq!(cache.upkeep().clear(None).unwrap(), 20);
    assert!(world.disk_size() < 120_000, "{}", world.disk_size());
}

#[test]
fn a_file_that_cannot_shrink_is_reported() {
    let world = World::new();
    let cache = world.open();
    ask(&cache, &get("/"), html("page"));
    cache.flush();
    let reader = rusqlite::Connection::open(world.database()).unwrap();
    reader.execute_batch("BEGIN").unwrap();
    reader.query_row("SELECT count(*) FROM entries", [], |_| Ok(())).unwrap();
    assert!(cache.upkeep().collect_garbage(false).unwrap_err().to_string().contains("could not shrink"));
}

/// The bytes of the stored bodies, and how many dictionaries there are: a site has one for its records too.
fn packed(world: &World) -> (i64, i64) {
    let query = "SELECT coalesce(sum(span), 0), count(*) FILTER (WHERE users = 0) FROM bodies";
    rusqlite::Connection::open(world.database()).unwrap().query_row(query, [], |row| row.try_into()).unwrap()
}

#[test]
fn pages_from_before_the_dictionary_are_recompressed_even_across_runs() {
    let world = World::new();
    let run = |numbers: std::ops::Range<usize>| {
        let cache = world.open();
        numbers.for_each(|number| drop(ask(&cache, &get(&format!("/{number}")), html(templated(number)))));
    };
    run(0..10);
    let (without, none) = packed(&world);
    run(10..20);
    let (with, one) = packed(&world);
    assert!((none, one) == (0, 2) && with < without / 3, "{without} {with}");
    run(20..200);
    let (default, still_one) = packed(&world);
    assert_eq!(still_one, 2);

    let cache = world.open_with(|settings| settings.effort = Effort::Smallest);
    cache.upkeep().collect_garbage(false).unwrap();
    assert!(packed(&world).0 < default);
    assert!(
        (0..200).all(|number| cached(&cache, &get(&format!("/{number}"))) == Some(templated(number).into()))
    );
    cache.upkeep().remove(&Filter::default()).unwrap();
    assert_eq!(packed(&world), (0, 0));
}

#[test]
fn more_sites_than_have_encoders_still_gain_by_their_dictionaries() {
    let world = World::new();
    let (cache, pages) = (world.open(), 60 * 20);
    let request = |number| Request::get(&format!("https://site{}.example/{number}", number % 60)).unwrap();
    let page = |number| templated(number).repeat(4);
    (0..pages).for_each(|number| drop(ask(&cache, &request(number), html(page(number)))));
    cache.close();
    assert!((0..pages).all(|number| cached(&cache, &request(number)) == Some(page(number).into())));
    let (bytes, dictionaries) = packed(&world);
    let alone = Effort::Balanced.compress(page(0).as_bytes(), Media::Html).len() * pages;
    assert!(dictionaries == 120 && (bytes as usize) < alone / 4, "{dictionaries} {bytes} {alone}");
}

#[test]
fn a_run_that_fills_a_cache_leaves_no_gaps_in_it() {
    let world = World::new();
    let cache = world.open();
    for number in 0..2000 {
        let padding = format!("{:?}", noise(number, 500));
        ask(&cache, &get(&format!("/{number}")), reply(200, &[("X-Padding", &padding)], "page"));
    }
    cache.close();
    let closed = world.disk_size();
    cache.upkeep().collect_garbage(false).unwrap();
    cache.close();
    assert!(closed > 1 << 20 && closed <= world.disk_size(), "{closed} {}", world.disk_size());
}

#[test]
fn no_dictionary_is_learned_from_private_pages() {
    let world = World::new();
    let cache = world.open();
    (0..40).for_each(|number| {
        drop(ask(&cache, &get(&format!("/{number}")).header("X-Api-Key", "a"), html(templated(number))))
    });
    cache.flush();
    assert_eq!(packed(&world).1, 0);
}

#[test]
fn a_body_is_stored_once_and_outlives_its_first_entry() {
    let world = World::new();
    let cache = world.open();
    (0..20).for_each(|number| {
        drop(ask(&cache, &get(&format!("/{number}")), reply(200, &[], noise(0, 100_000))))
    });
    assert!(cache.reject(&get("/0")) && packed(&world).0 < 101_000);
    assert_eq!(cached(&cache, &get("/1")), Some(noise(0, 100_000)));
}

#[cfg(unix)]
#[test]
fn files_are_private_and_tags_go_only_into_a_folder_of_our_own() {
    use std::os::unix::fs::PermissionsExt;
    let (own, shared) = (World::new(), World::new());
    let cache = own.open();
    ask(&cache, &get("/"), html("page"));
    cache.flush();
    assert_eq!(own.files().len(), 8);
    assert!(own.files().iter().all(|file| file.metadata().unwrap().permissions().mode() & 0o077 == 0));
    std::fs::write(shared.folder.path().join("thesis.txt"), "mine").unwrap();
    drop(shared.open());
    assert!(
        !shared.folder.path().join("CACHEDIR.TAG").exists()
            && !shared.folder.path().join(".gitignore").exists()
    );
}

#[test]
fn versions_of_a_page_take_little_more_than_their_differences() {
    let world = World::new();
    let cache = world.open_with(|settings| settings.history = 100);
    let version = |number: usize| format!("{}<p>{:?}", templated(0), noise(number % 40, 5));
    // The last ten are pages that it has been before.
    for number in 0..50 {
        world.pass(25 * HOUR);
        ask(&cache, &get("/"), html(version(number)));
        cache.flush();
    }
    cache.close();
    let history = cache.entries().history(&cache.address(&get("/")).key).unwrap();
    assert!(
        history.iter().map(|earlier| &earlier.body[..]).eq((0..49).rev().map(|it| version(it).into_bytes()))
    );
    let alone = Effort::Balanced.compress(version(0).as_bytes(), Media::Html).len() as u64;
    let packs: u64 = world.packs().iter().map(|pack| pack.metadata().unwrap().len()).sum();
    assert!(packs < 4 * alone, "{packs} {alone}");
    assert!(cache.upkeep().verify().unwrap().store_damage.is_none());
    cache.upkeep().clear(None).unwrap();
    assert_eq!(packed(&world), (0, 0));
}

#[test]
fn entries_stored_while_the_clock_was_ahead_are_evicted_first() {
    let world = World::new();
    let store = |numbers: std::ops::Range<usize>| {
        let cache = world.open_with(|settings| settings.max_size = Some(1_000_000));
        numbers.for_each(|number| {
            drop(ask(&cache, &get(&format!("/{number}")), reply(200, &[], noise(number, 50_000))))
        });
    };
    store(0..15);
    let a_day_ahead =
        "UPDATE entries SET used = used + 864000000; UPDATE packs SET stamp = stamp + 864000000";
    rusqlite::Connection::open(world.database()).unwrap().execute_batch(a_day_ahead).unwrap();
    store(15..25);
    let kept: Vec<bool> =
        (0..25).map(|number| cached(&world.open(), &get(&format!("/{number}"))).is_some()).collect();
    assert!(kept.is_sorted() && kept[15] && !kept[0], "{kept:?}");
}

#[test]
fn gc_with_nothing_to_free_copies_nothing() {
    let world = World::new();
    let cache = world.open();
    (0..10).for_each(|number| {
        drop(ask(&cache, &get(&format!("/{number}")), reply(200, &[], noise(number, 50_000))))
    });
    cache.close();
    let packs = || {
        world
            .packs()
            .into_iter()
            .map(|pack| (pack.metadata().unwrap().modified().unwrap(), pack))
            .collect::<Vec<_>>()
    };
    let before = packs();
    cache.upkeep().collect_garbage(false).unwrap();
    assert_eq!(packs(), before);
}
