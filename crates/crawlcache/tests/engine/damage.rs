//! Damage costs misses, never a wrong body, and heals.

use std::fs;

use crawlcache::{Cache, Location, Settings};

use crate::support::*;

const PAGES: usize = 40;

fn fill(cache: &Cache) {
    for number in 0..PAGES {
        assert_eq!(
            ask(cache, &get(&format!("/{number}")), html(templated(number))).body,
            templated(number).as_bytes()
        );
    }
    cache.flush();
}

fn hits(cache: &Cache) -> usize {
    let is_hit = |number: &usize| {
        cached(cache, &get(&format!("/{number}")))
            .inspect(|body| assert_eq!(body, templated(*number).as_bytes()))
            .is_some()
    };
    (0..PAGES).filter(is_hit).count()
}

fn sound_database() -> Vec<u8> {
    let world = World::new();
    fill(&world.open());
    fs::read(world.database()).unwrap()
}

/// Crawls over this database file, and checks that it comes to give only hits.
fn assert_heals(database: &[u8], label: &str) {
    let world = World::new();
    fs::write(world.database(), database).unwrap();
    fill(&world.open());
    let warnings = world.warnings.lock().unwrap().clone();
    assert!(warnings.len() <= 1, "{label}: {warnings:?}");
    // A repair may drop an entry that was served just before it.
    (0..2).for_each(|_| fill(&world.open()));
    assert_eq!(hits(&world.open()), PAGES, "{label}");
}

#[test]
fn a_flipped_byte_anywhere() {
    let sound = sound_database();
    let page_headers = (0..sound.len()).step_by(4096).flat_map(|page| [page, page + 4, page + 9]);
    for index in (0..sound.len()).step_by(1499).chain(page_headers).chain([16, 19, 31, 47, 69, 100, 3900]) {
        let mut database = sound.clone();
        database[index] ^= 0x55;
        assert_heals(&database, &format!("byte {index}"));
    }
}

#[test]
fn a_cut_file() {
    let sound = sound_database();
    for length in [0, 50, 4096, sound.len() / 2, sound.len() - 4096, sound.len() - 1] {
        assert_heals(&sound[..length], &format!("length {length}"));
    }
}

#[test]
fn repair_keeps_what_can_be_read() {
    let world = World::new();
    let cache = world.open();
    (0..300).for_each(|number| {
        drop(ask(&cache, &get(&format!("/{number}")), reply(200, &[], noise(number, 5000))))
    });
    drop(cache);
    let mut database = fs::read(world.database()).unwrap();
    let middle = database.len() / 4096 / 2 * 4096;
    database[middle..middle + 4096].fill(0);
    fs::write(world.database(), database).unwrap();

    let cache = world.open();
    assert!(cache.upkeep().verify().unwrap().store_damage.is_some());
    cache.upkeep().collect_garbage(false).unwrap();
    let found = cache.upkeep().verify().unwrap();
    assert!(found.store_damage.is_none() && found.damaged.is_empty() && found.sound > 250, "{found:?}");
}

fn execute(world: &World, statement: &str) {
    rusqlite::Connection::open(world.database()).unwrap().execute_batch(statement).unwrap();
}

#[test]
fn a_reader_that_skips_bodies_notices_a_damaged_dictionary() {
    let world = World::new();
    fill(&world.open());
    execute(&world, "UPDATE bodies SET checksum = 0 WHERE id IN (SELECT id FROM dictionaries)");
    let cache = world.open();
    assert!((0..PAGES).all(|number| cache.hit(&get(&format!("/{number}")), false).is_none()));
    fill(&cache);
    assert_eq!(hits(&world.open()), PAGES);
}

#[test]
fn replacing_a_damaged_body_spares_those_that_took_its_place() {
    let world = World::new();
    let page = |number: usize| get(&format!("/{number}"));
    let store = |number| drop(ask(&world.open(), &page(number), reply(200, &[], noise(number, 5000))));
    (0..6).for_each(store);
    // What is left of a cut file. The next bodies go where the lost ones were.
    execute(&world, "DELETE FROM pieces WHERE id > 7000");
    (0..6).rev().for_each(store);
    assert!((0..6).all(|number| cached(&world.open(), &page(number)) == Some(noise(number, 5000))));
}

#[test]
fn an_entry_of_an_unknown_version_is_a_counted_miss_and_is_replaced() {
    let world = World::new();
    fill(&world.open());
    execute(
        &world,
        "UPDATE entries SET record = CAST(x'07' || substr(record, 2) AS BLOB) WHERE url LIKE '%/1_'",
    );
    let cache = world.open();
    assert_eq!(cache.upkeep().verify().unwrap().damaged.len(), 10);
    fill(&cache);
    assert_eq!((cache.counts().get("miss/unreadable"), hits(&cache)), (10, PAGES));
    assert_eq!(world.warnings.lock().unwrap().len(), 1);
}

#[test]
fn a_newer_format_or_a_foreign_database_is_refused_and_left_alone() {
    for (statement, message) in [
        ("PRAGMA user_version = 2", "it has format 2"),
        ("DROP TABLE pieces; PRAGMA application_id = 0", "another program's database"),
    ] {
        let world = World::new();
        fill(&world.open());
        execute(&world, statement);
        let before = fs::read(world.database()).unwrap();
        let error =
            Cache::open(&Location::Folder(world.folder.path().into()), Settings::default()).unwrap_err();
        assert!(error.to_string().contains(message), "{error}");
        assert!(before == fs::read(world.database()).unwrap());
    }
}
