//! Damage costs a few misses, never a wrong body. It is found, counted and kept, and it heals.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::fs;
use std::time::Duration;

use crawlcache::{Cache, Filter, Layer, Location, Mode, Request, Settings};

use crate::support::*;

fn page(number: usize) -> String {
    format!("{}{:x?}", &templated(0)[..2000], noise(number, 100))
}

fn fill(cache: &Cache, pages: usize) {
    for number in 0..pages {
        assert_eq!(ask(cache, &get(&format!("/{number}")), html(page(number))).body, page(number).as_bytes());
    }
    cache.flush();
}

fn hits(cache: &Cache, pages: usize) -> usize {
    let is_hit = |number: &usize| {
        let body = cached(cache, &get(&format!("/{number}")));
        body.inspect(|body| assert_eq!(body, page(*number).as_bytes())).is_some()
    };
    (0..pages).filter(is_hit).count()
}

/// The index and the packs, by name.
type Files = BTreeMap<OsString, Vec<u8>>;

fn sound_files(pages: usize) -> Files {
    let world = World::new();
    fill(&world.open(), pages);
    let files = world.packs().into_iter().chain([world.database()]);
    files.map(|file| (file.file_name().unwrap().into(), fs::read(file).unwrap())).collect()
}

fn world_with(files: &Files, name: impl Into<OsString>, damage: impl FnOnce(&mut Vec<u8>)) -> World {
    let (world, mut files) = (World::new(), files.clone());
    damage(files.get_mut(&name.into()).unwrap());
    files.iter().for_each(|(name, bytes)| fs::write(world.folder.path().join(name), bytes).unwrap());
    world
}

fn zero(bytes: &mut [u8], block: usize) {
    bytes.chunks_mut(4096).nth(block).unwrap().fill(0);
}

#[test]
fn a_zeroed_block_anywhere_costs_nothing_and_is_found_and_kept() {
    const PAGES: usize = 40;
    let files = sound_files(PAGES);
    for (name, bytes) in &files {
        for block in 0..bytes.len().div_ceil(4096) {
            let label = format!("{name:?}, block {block}");
            let world = world_with(&files, name, |bytes| zero(bytes, block));
            assert_eq!(hits(&world.open_in(Mode::Offline), PAGES), PAGES, "{label}");
            let cache = world.open();
            assert!(cache.upkeep().verify().unwrap().store_damage.is_some(), "{label}");
            let removed = cache.upkeep().collect_garbage(false).unwrap().damaged;
            let after = cache.upkeep().verify().unwrap();
            assert_eq!((removed, after.sound as usize, after.store_damage), (0, PAGES, None), "{label}");
            assert!(world.folder.path().join("crawlcache.damaged").exists(), "{label}");
        }
    }
}

/// Each is of a site of its own, so that they share nothing.
fn image(number: usize) -> Request {
    Request::get(&format!("https://site{number}.example/{number}")).unwrap()
}

/// Thirty images of two blocks each, of which these blocks are zeroed.
fn images_without(blocks: &[usize]) -> World {
    let world = World::new();
    let cache = world.open();
    (0..30).for_each(|number| drop(ask(&cache, &image(number), reply(200, &[], noise(number, 8000)))));
    drop(cache);
    let [pack] = &world.packs()[..] else { panic!("not one pack") };
    let mut bytes = fs::read(pack).unwrap();
    blocks.iter().for_each(|block| zero(&mut bytes, *block));
    fs::write(pack, bytes).unwrap();
    world
}

fn images(cache: &Cache) -> usize {
    (0..30).filter(|number| cached(cache, &image(*number)) == Some(noise(*number, 8000))).count()
}

#[test]
fn damage_beyond_parity_costs_only_what_it_touches_and_every_loss_is_counted() {
    let world = images_without(&[10, 40]);
    let readable = images(&world.open_in(Mode::Offline));
    let cache = world.open();
    assert!((26..30).contains(&readable));
    assert_eq!(cache.upkeep().verify().unwrap().damaged.len(), 30 - readable);
    assert_eq!(cache.upkeep().collect_garbage(false).unwrap().damaged as usize, 30 - readable);
    let after = cache.upkeep().verify().unwrap();
    assert_eq!((after.sound as usize, after.damaged.len(), after.store_damage), (readable, 0, None));
    assert_eq!(cache.stats().unwrap().total(Layer::Http).0 as usize, readable);
}

#[test]
fn a_damaged_block_is_restored_by_a_crawl_and_survives_the_emptying_of_its_pack() {
    let world = images_without(&[10]);
    assert_eq!(images(&world.open()), 30);
    assert_eq!(world.open().upkeep().verify().unwrap().store_damage, None);
    assert_eq!(world.warnings.lock().unwrap().len(), 1);

    let world = images_without(&[10]);
    let (cache, before) = (world.open(), world.packs());
    cache.upkeep().remove(&Filter { url: Some("/2*".parse().unwrap()), ..Filter::default() }).unwrap();
    assert!(images(&cache) == 19 && world.packs() != before);
}

const FEW: usize = 20;

/// Crawls over the folder, and checks that it comes to give only hits.
fn assert_heals(world: &World, label: &str) {
    fill(&world.open(), FEW);
    let warnings = world.warnings.lock().unwrap().clone();
    assert!(warnings.len() <= 2, "{label}: {warnings:?}");
    // A repair may drop an entry that was served just before it.
    fill(&world.open(), FEW);
    assert_eq!(hits(&world.open(), FEW), FEW, "{label}");
}

#[test]
fn a_flipped_byte_anywhere() {
    let files = sound_files(FEW);
    for (name, bytes) in &files {
        let page_headers = (0..bytes.len()).step_by(4096).flat_map(|page| [page, page + 4, page + 9]);
        let file_header = [16, 18, 19, 31, 47, 69, 100, 3900];
        for index in (0..bytes.len()).step_by(4999).chain(page_headers).chain(file_header) {
            let world = world_with(&files, name, |bytes| bytes[index] ^= 0x55);
            let label = format!("{name:?}, byte {index}");
            assert!(hits(&world.open_in(Mode::Offline), FEW) >= FEW - 1, "{label}");
            assert_heals(&world, &label);
        }
    }
}

#[test]
fn a_cut_file() {
    let files = sound_files(FEW);
    for (name, bytes) in &files {
        for length in [0, 50, 4096, bytes.len() / 2, bytes.len() - 4096, bytes.len() - 1] {
            let world = world_with(&files, name, |bytes| bytes.truncate(length));
            assert_heals(&world, &format!("{name:?}, length {length}"));
        }
    }
}

#[test]
fn an_index_made_from_the_packs_has_the_history_and_nothing_that_was_removed() {
    let world = World::new();
    let cache = world.open_with(|settings| settings.history = 2);
    fill(&cache, FEW);
    for version in 100..104 {
        world.pass(25 * HOUR);
        ask(&cache, &get("/0"), html(page(version)));
    }
    assert!(cache.reject(&get("/1")));
    drop(cache);
    fs::remove_file(world.database()).unwrap();

    let cache = world.open();
    let key = cache.address(&get("/0")).key;
    let bodies: Vec<_> = cache.entries().history(&key).unwrap().into_iter().map(|it| it.body).collect();
    assert_eq!(bodies, [page(102), page(101)]);
    assert_eq!((cached(&cache, &get("/0")), cache.stored(&get("/1"))), (Some(page(103).into()), None));
    cache.upkeep().clear(None).unwrap();
    assert!(world.packs().iter().all(|pack| pack.metadata().unwrap().len() == 0));
}

#[test]
fn an_index_from_an_earlier_time_loses_nothing() {
    let world = World::new();
    fill(&world.open(), 5);
    let earlier = fs::read(world.database()).unwrap();
    fill(&world.open(), 10);
    fs::write(world.database(), earlier).unwrap();
    assert_eq!(world.open().upkeep().collect_garbage(false).unwrap().damaged, 0);
    assert_eq!(hits(&world.open(), 10), 10);
}

#[test]
fn a_deleted_folder_is_noticed_and_made_again() {
    let world = World::new();
    let (writer, reader) = (world.open(), world.open_in(Mode::Offline));
    fill(&writer, FEW);
    assert_eq!(hits(&reader, FEW), FEW);
    writer.stats().unwrap();
    fs::remove_dir_all(world.folder.path()).unwrap();
    std::thread::sleep(Duration::from_millis(100));
    assert_eq!((hits(&writer, FEW), hits(&reader, FEW)), (0, 0));
    fill(&writer, 3);
    std::thread::sleep(Duration::from_millis(100));
    assert_eq!((hits(&reader, FEW), world.warnings.lock().unwrap().len()), (3, 0));
}

fn execute(world: &World, statement: &str) {
    rusqlite::Connection::open(world.database()).unwrap().execute_batch(statement).unwrap();
}

#[test]
fn a_reader_that_skips_bodies_notices_a_lost_dictionary() {
    let world = World::new();
    fill(&world.open(), FEW);
    execute(
        &world,
        "UPDATE bodies SET place = place + 5000 WHERE id = (SELECT id FROM bodies ORDER BY span DESC)",
    );
    let cache = world.open();
    assert!((0..FEW).all(|number| cache.hit(&get(&format!("/{number}")), false).is_none()));
    fill(&cache, FEW);
    assert_eq!(hits(&world.open(), FEW), FEW);
}

#[test]
fn an_unreadable_entry_is_a_counted_miss_and_replacing_it_spares_its_neighbours() {
    let world = World::new();
    fill(&world.open(), FEW);
    let chosen = "SELECT id FROM urls WHERE url LIKE '%/1_'";
    execute(
        &world,
        &format!(
            "UPDATE entries SET place = (SELECT min(place) FROM entries WHERE id NOT IN ({chosen})) WHERE id IN ({chosen})"
        ),
    );
    let cache = world.open();
    assert_eq!(cache.upkeep().verify().unwrap().damaged.len(), 10);
    fill(&cache, FEW);
    assert_eq!((cache.counts().get("miss/unreadable"), hits(&cache, FEW)), (10, FEW));
    assert_eq!(world.warnings.lock().unwrap().len(), 1);
}

#[test]
fn a_newer_format_or_a_foreign_database_is_refused_and_left_alone() {
    for (statement, message) in [
        ("PRAGMA user_version = 3", "it has format 3"),
        ("DROP TABLE packs; PRAGMA application_id = 0", "another program's database"),
    ] {
        let world = World::new();
        drop(world.open());
        execute(&world, statement);
        let before = fs::read(world.database()).unwrap();
        let error =
            Cache::open(&Location::Folder(world.folder.path().into()), Settings::default()).unwrap_err();
        assert!(error.to_string().contains(message), "{error}");
        assert!(before == fs::read(world.database()).unwrap());
    }
}
