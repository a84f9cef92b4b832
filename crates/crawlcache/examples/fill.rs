//! Fills a folder with many small pages: `fill FOLDER COUNT`. They are of 20 sites, and were fetched
//! in 60 daily runs. `bench/run views` runs this.

use std::error::Error;
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use crawlcache::store::{self, Change};
use crawlcache::{Entry, Head, Headers, KeyRules, Layer, Location, Request, Settings};
use crawlcache_core::Keyer;

const SITES: u64 = 20;
const DAYS: u64 = 60;

fn main() -> Result<(), Box<dyn Error>> {
    let [_, folder, count] = &std::env::args().collect::<Vec<_>>()[..] else {
        return Err("usage: fill FOLDER COUNT".into());
    };
    let count: u64 = count.parse()?;
    let head = Head::new(200, Headers::from_iter([("Content-Type", "text/html"), ("Server", "nginx")]));
    // Straight into the store, since one batch for each day is several times as quick as requests.
    let store = store::open(&Location::Folder(folder.into()), &Settings::default())?;
    let keyer = Keyer::new(KeyRules::default());
    for day in 0..DAYS {
        let then = SystemTime::now() - Duration::from_secs(day * 86_400);
        let mut batch = Vec::new();
        for number in count * day / DAYS..count * (day + 1) / DAYS {
            let request = Request::get(&format!("https://shop{}.example/products/{number}", number % SITES))?;
            let body = format!("<h1>Product {number}</h1><p class=price>$9.99").into();
            batch.push(Change::Put(Arc::new(Entry::new(
                Layer::Http,
                &keyer.address(&request),
                head.clone(),
                body,
                then,
            ))));
        }
        store.write(&batch)?;
    }
    Ok(())
}
