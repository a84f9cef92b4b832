//! The contract that every store keeps. A new store adds one line at the end.

#[path = "../remote/testbed.rs"]
mod testbed;

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex};
use std::time::{Duration, SystemTime};

use crawlcache::store::{self, Change, Read, Scan, Store};
use crawlcache::{Counts, Entry, Layer, Location, Request, Settings};
use crawlcache_core::Keyer;

use self::testbed::{Access, Server};
use crate::support::*;

/// A place for one test's stores, which is cleaned up when dropped.
pub struct Place {
    pub location: Location,
    /// Whether two stores opened here are the same one, with leases between them.
    pub has_leases: bool,
    pub _guard: Box<dyn std::any::Any>,
}

impl Place {
    fn open(&self) -> Box<dyn Store> {
        store::open(&self.location, &Settings::default()).unwrap()
    }
}

fn entry(layer: Layer, url: &str, body: impl Into<Vec<u8>>) -> Entry {
    let mut address = Keyer::default().address(&Request::get(url).unwrap());
    if layer != Layer::Http {
        address = address.with_part("layer", layer.to_string());
    }
    Entry::new(layer, &address, reply(200, &[], "").head, body.into().into(), SystemTime::now())
}

fn put(entry: &Entry) -> Change {
    Change::Put(Arc::new(entry.clone()))
}

fn urls(store: &dyn Store, layer: Layer, prefix: &str) -> Vec<String> {
    let mut scan = Scan { layer, prefix, after: None };
    let mut urls = Vec::new();
    loop {
        let page = store.scan(&scan).unwrap();
        urls.extend(page.listed.into_iter().map(|listed| listed.unwrap().url));
        scan.after = page.next;
        if scan.after.is_none() {
            urls.sort();
            return urls;
        }
    }
}

fn entries_come_back_whole(place: Place) {
    let store = place.open();
    for size in [0, 1, 4055, 4056, 4057, 70_000, 3_000_000] {
        let entry = entry(Layer::Http, &format!("http://a.test/{size}"), noise(size, size));
        assert_eq!(store.get(&entry.record.key, Read::SERVE).unwrap(), None);
        store.write(&[put(&entry)]).unwrap();
        store.disconnect();
        assert!(store.get(&entry.record.key, Read::SERVE).unwrap().as_ref() == Some(&entry), "{size}");
        assert_eq!(store.get(&entry.record.key, Read::INSPECT_RECORD).unwrap().unwrap().record, entry.record);
    }
}

fn changes_apply_in_order(place: Place) {
    let store = place.open();
    let [old, new, other] = [("a", "old"), ("a", "new"), ("b", "old")]
        .map(|(path, body)| entry(Layer::Http, &format!("http://a.test/{path}"), body));
    let (key, other_key) = (old.record.key, other.record.key);
    store
        .write(&[Change::Delete(key), put(&old), put(&other), put(&new), Change::Delete(other_key)])
        .unwrap();
    assert_eq!([key, other_key].map(|key| store.get(&key, Read::SERVE).unwrap()), [Some(new), None]);
    store.write(&[Change::Delete(key), put(&old)]).unwrap();
    assert_eq!(store.get(&key, Read::SERVE).unwrap(), Some(old));
}

fn scans_see_each_entry_of_a_layer_and_prefix_once(place: Place) {
    let store = place.open();
    let mut expected: Vec<String> = (0..1100).map(|number| format!("http://a.test/x/{number}")).collect();
    let others = [
        (Layer::Http, "http://a.test/y"),
        (Layer::Http, "http://b.test/x/1"),
        (Layer::Crawl, "http://a.test/x/1"),
    ];
    let all = expected.iter().map(|url| (Layer::Http, url.as_str())).chain(others);
    store.write(&all.map(|(layer, url)| put(&entry(layer, url, "12"))).collect::<Vec<_>>()).unwrap();
    expected.sort();
    assert_eq!(urls(&*store, Layer::Http, "http://a.test/x/"), expected);
    assert_eq!(urls(&*store, Layer::Crawl, ""), ["http://a.test/x/1"]);
    let sites: Vec<_> = store
        .sites()
        .unwrap()
        .into_iter()
        .map(|site| (site.layer, site.name, site.entries, site.size))
        .collect();
    assert_eq!(
        sites,
        [
            (Layer::Http, "a.test".into(), 1101, 2202),
            (Layer::Http, "b.test".into(), 1, 2),
            (Layer::Crawl, "a.test".into(), 1, 2)
        ]
    );
}

fn counters_add_up(place: Place) {
    let store = place.open();
    let counts = Counts([("hit/fresh".into(), 2)].into());
    (0..2).for_each(|_| store.tick(&counts, true).unwrap());
    assert_eq!(store.counts().unwrap().get("hit"), 4);
}

fn the_cap_evicts_the_oldest(place: Place) {
    let store =
        store::open(&place.location, &Settings { max_size: Some(1_000_000), ..Settings::default() }).unwrap();
    let entries: Vec<Entry> = (0..60)
        .map(|number| entry(Layer::Http, &format!("http://a.test/{number}"), noise(number, 50_000)))
        .collect();
    entries.iter().for_each(|entry| store.write(&[put(entry)]).unwrap());
    store.compact().unwrap();
    let kept: Vec<bool> =
        entries.iter().map(|entry| store.get(&entry.record.key, Read::INSPECT).unwrap().is_some()).collect();
    assert!(kept.is_sorted() && kept[50] && store.size().unwrap() <= 1_000_000, "{kept:?}");
}

fn a_lease_has_one_owner_until_released_or_expired(place: Place) {
    let (one, other) = (place.open(), place.open());
    let (key, long) = (entry(Layer::Http, "http://a.test/", "").record.key, Duration::from_secs(30));
    assert!(one.lease(&key, 1, long).unwrap() && one.lease(&key, 1, long).unwrap());
    other.release(&key, 2).unwrap();
    assert_eq!(other.lease(&key, 2, long).unwrap(), !place.has_leases);
    one.release(&key, 1).unwrap();
    assert!(other.lease(&key, 2, Duration::from_millis(20)).unwrap());
    std::thread::sleep(Duration::from_millis(50));
    assert!(one.lease(&key, 1, long).unwrap());
}

fn age_survives_and_expires(place: Place) {
    let now = Arc::new(Mutex::new(SystemTime::now()));
    let clock = Arc::clone(&now);
    let cache = crawlcache::Cache::open(
        &place.location,
        Settings { clock: Arc::new(move || *clock.lock().unwrap()), ..Settings::default() },
    )
    .unwrap();
    ask(&cache, &get("/"), html("page"));
    cache.flush();
    *now.lock().unwrap() += 23 * HOUR;
    assert_eq!(cache.hit(&get("/"), true).unwrap().age, 23 * HOUR);
    *now.lock().unwrap() += HOUR;
    assert!(cached(&cache, &get("/")).is_none());
    assert_eq!(
        (
            cache.upkeep().collect_garbage(false).unwrap().expired,
            cache.upkeep().collect_garbage(true).unwrap().expired
        ),
        (0, 1)
    );
}

fn snapshots_are_confirmed_and_removed(place: Place) {
    let cache = crawlcache::Cache::open(&place.location, Settings::default()).unwrap();
    crate::pages::snapshot_is_confirmed_and_removed(&cache);
}

macro_rules! contract {
    ($store:ident, $place:expr) => {
        mod $store {
            use super::*;
            contract!(@tests $place; entries_come_back_whole changes_apply_in_order counters_add_up
                scans_see_each_entry_of_a_layer_and_prefix_once the_cap_evicts_the_oldest
                a_lease_has_one_owner_until_released_or_expired age_survives_and_expires
                snapshots_are_confirmed_and_removed);
        }
    };
    (@tests $place:expr; $($test:ident)*) => {
        $(#[test] fn $test() { super::$test($place) })*
    };
}

fn in_folder() -> Place {
    let folder = tempfile::tempdir().unwrap();
    Place { location: Location::Folder(folder.path().into()), has_leases: true, _guard: Box::new(folder) }
}

fn in_apify_folder() -> Place {
    let folder = tempfile::tempdir().unwrap();
    let variables = vec![("APIFY_LOCAL_STORAGE_DIR".into(), folder.path().display().to_string())];
    Place {
        location: Access("apify://a".into(), variables).location(),
        has_leases: false,
        _guard: Box::new(folder),
    }
}

/// A cache of its own, on a server that all tests share.
fn on_server(kind: &'static str, has_leases: bool) -> Place {
    static SERVERS: Mutex<BTreeMap<&str, Server>> = Mutex::new(BTreeMap::new());
    let mut servers = SERVERS.lock().unwrap_or_else(|poisoned| poisoned.into_inner());
    let access =
        servers.entry(kind).or_insert_with(|| Server::start(kind)).direct(&fastrand::u64(..).to_string());
    Place { location: access.with_option("timeout=30s").location(), has_leases, _guard: Box::new(()) }
}

contract!(memory, Place { location: Location::Memory, has_leases: false, _guard: Box::new(()) });
contract!(folder, in_folder());
contract!(redis, on_server("Redis", true));
contract!(redis_tls, on_server("RedisTls", true));
contract!(redis_cluster, on_server("Cluster", true));
contract!(s3, on_server("S3", false));
contract!(apify, on_server("Apify", false));
contract!(apify_folder, in_apify_folder());
