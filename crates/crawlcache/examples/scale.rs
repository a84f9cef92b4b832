//! Times a hit, and opening, at 10,000 entries and at a million. `bench/run scale` runs this.
//! Its argument is the folder for the two caches, which later runs use again.

use std::error::Error;
use std::fs::File;
use std::io;
use std::path::PathBuf;
use std::sync::LazyLock;
use std::time::Instant;

use crawlcache::{Cache, Head, Headers, Layer, Location, Lookup, Reply, Request, Settings, Ttl};

const SIZES: [u64; 2] = [10_000, 1_000_000];
const HITS: u32 = 20_000;
const ROUNDS: usize = 7;

fn request(number: u64) -> Request {
    Request::get(&format!("https://shop.example/products/{number}")).expect("the URL is valid")
}

/// About 14 kB, of which a quarter is the page's own: the proportions of a manual.
fn page(number: u64) -> String {
    static MENU: LazyLock<String> = LazyLock::new(|| words(0, 1300));
    format!("<nav>{}</nav><main>{}</main>", *MENU, words(number + 1, 450))
}

fn words(seed: u64, count: usize) -> String {
    let mut random = fastrand::Rng::with_seed(seed);
    (0..count).map(|_| format!("word{} ", random.u16(..500))).collect()
}

fn main() -> Result<(), Box<dyn Error>> {
    let home = PathBuf::from(std::env::args_os().nth(1).ok_or("usage: scale FOLDER")?);
    let open = |index: usize| {
        let mut settings = Settings::default();
        settings.policy.ttl = Ttl::Forever;
        Cache::open(&Location::Folder(home.join(SIZES[index].to_string())), settings)
    };
    let head = Head::new(200, Headers::from_iter([("Content-Type", "text/html"), ("Server", "nginx")]));
    for (index, size) in SIZES.into_iter().enumerate() {
        let cache = open(index)?;
        for number in cache.stats()?.total(Layer::Http).0..size {
            if let Lookup::Fetch(fetch) = cache.lookup(&request(number)) {
                fetch.store(Reply::new(head.clone(), page(number)));
            }
        }
    }
    // The sizes take turns, so that a busy moment hits both.
    let mut best = [(f64::MAX, f64::MAX); 2];
    for round in 0..ROUNDS * SIZES.len() {
        let (index, mut random) = (round % 2, fastrand::Rng::with_seed(round as u64));
        let requests: Vec<Request> = (0..HITS).map(|_| request(random.u64(..SIZES[index]))).collect();
        // Both caches are then in the system's page cache, so that the disk's speed plays no part.
        for file in home.join(SIZES[index].to_string()).read_dir()? {
            io::copy(&mut File::open(file?.path())?, &mut io::sink())?;
        }
        let started = Instant::now();
        let cache = open(index)?;
        let opening = started.elapsed();
        assert!(requests.iter().all(|request| matches!(cache.lookup(request), Lookup::Hit(_))));
        let hit = (started.elapsed() - opening) / HITS;
        best[index] = (best[index].0.min(hit.as_secs_f64()), best[index].1.min(opening.as_secs_f64()));
    }
    for (size, (hit, opening)) in SIZES.into_iter().zip(best) {
        println!("{size} {} {}", hit * 1e6, opening * 1e6);
    }
    Ok(())
}
