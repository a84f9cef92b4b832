//! A job that runs every day.

use std::sync::atomic::{AtomicU64, Ordering::SeqCst};
use std::sync::{Arc, Mutex};
use std::time::{Duration, SystemTime};

use crawlcache::{Cache, Location, Outcome, Settings};
use crawlcache_client::{Device, Fetcher, Profile, Transport};
use crawlcache_crawl::{Plan, crawl};

use crate::origin::*;
use crate::support::*;

#[test]
fn each_days_crawl_gets_that_days_pages_however_long_the_last_one_took() {
    let minutes = Arc::new(AtomicU64::new(0));
    let (passing, shown, first_day) = (Arc::clone(&minutes), Arc::clone(&minutes), SystemTime::now());
    let site = Origin::start(move |_, _| html(format!("{}{}", passing.fetch_add(60, SeqCst), links(0..5))));
    let clock = Arc::new(move || first_day + Duration::from_mins(shown.load(SeqCst)));
    let (user, profile) = (User::new(), Profile::new(&site.url("/").parse().unwrap(), Device::Desktop, None));
    let plan = Plan { interval: Duration::ZERO, obey_robots: false, ..Plan::new(profile.unwrap()) };
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap();
    // The third day is an hour short, as when clocks change.
    let hits = [0, 12, 24, 47, 60].map(|hour| {
        minutes.store(hour * 60, SeqCst);
        let settings = Settings { clock: clock.clone(), ..Settings::default() };
        let cache = Cache::open(&Location::Folder(user.cache()), settings).unwrap();
        let fetcher = Fetcher::new(cache, Transport { ignore_proxy_variables: true, ..Transport::default() });
        let report = runtime.block_on(crawl(&fetcher, &plan, &|_| {}, std::future::pending()));
        fetcher.cache().close();
        assert!(report.is_complete());
        report.count(Outcome::Hit)
    });
    assert_eq!(hits, [0, 6, 0, 0, 6]);
}

const SESSION: &str = "f3a9c1d07be24856aa01";
const APP: &str = "<body><script>fetch('/api' + location.hash.slice(1)).then(it => it.text())
    .then(text => document.body.innerHTML = text)</script>";

/// Members see the prices, every hundredth list fails once a day, and `/app` is built by a script.
fn shop(products: u64, day: Arc<AtomicU64>) -> Origin {
    let failed = Mutex::new(std::collections::HashSet::new());
    Origin::start(move |seen, _| {
        let (day, path) = (day.load(SeqCst), seen.path.as_str());
        let number = path.rsplit('/').next().unwrap().parse::<u64>().unwrap_or(0);
        let is_sold = |number: u64| number < products + u64::from(day > 1) && (number != 7 || day < 3);
        match path.split('/').nth(1).unwrap() {
            "robots.txt" => not_found(),
            "login" => html("<input type=password>"),
            _ if !seen.head.contains(SESSION) => redirect(302, "/login"),
            "" => html(
                links(["/logout", "/list/0"])
                    + &links((0..=products / 50).step_by(5).map(|it| format!("/list/{it}"))),
            ),
            "list" if number % 100 == 1 && failed.lock().unwrap().insert((day, number)) => {
                reply(502, "", "no")
            }
            "list" => {
                let items =
                    (number * 50..number * 50 + 50).filter(|it| is_sold(*it)).map(|it| format!("/p/{it}"));
                let next = (number < products / 50).then(|| format!("/list/{}", number + 1));
                html(format!("<h1>List {number}</h1>{}", links(items.chain(next))))
            }
            "p" if is_sold(number) => {
                let price = if number == products * 5 / 6 { day } else { 9 };
                let state = if number == 3 && day == 3 { "disabled" } else { "" };
                html(format!("<h1>Product {number}</h1><p>{price}.90 euros</p><button {state}>Buy</button>"))
            }
            "app" => html(APP),
            "api" if path == "/api" => html(links(["#/offers", "#/about"])),
            "api" => html(format!("{path} {}", if path == "/api/offers" { day.max(2) } else { 0 })),
            _ => not_found(),
        }
    })
}

/// `CRAWLCACHE_TEST_PRODUCTS=30000` runs it at full size.
#[test]
fn each_of_three_days_reports_exactly_what_changed() {
    let products = std::env::var("CRAWLCACHE_TEST_PRODUCTS").map_or(300, |count| count.parse().unwrap());
    let (user, day) = (User::new(), Arc::new(AtomicU64::new(1)));
    let site = shop(products, Arc::clone(&day));
    user.write("cookies.txt", format!("127.0.0.1\tFALSE\t/\tFALSE\t0\tsid\t{SESSION}\n"));
    let report = |start: &str, flags: &str| {
        let ran = user.run(&format!("changes {} --cookies cookies.txt -rps=100000 {flags}", site.url(start)));
        let pages =
            ran.out.lines().filter(|line| line.split_whitespace().nth(1).unwrap().starts_with("http"));
        let pages = pages.map(|line| line.split_whitespace().take(2).collect::<Vec<_>>().join(" "));
        (ran.code, pages.collect::<Vec<_>>().join(", ").replace(&site.url(""), ""))
    };
    let (dearer, last_list) = (products * 5 / 6, products / 50);
    let days = [
        [(0, String::new()), (0, String::new())],
        [
            (2, format!("new /p/{products}, changed /list/{last_list}, changed /p/{dearer}")),
            (0, String::new()),
        ],
        [
            (2, format!("changed /list/0, changed /p/{dearer}, changed /p/3, gone /p/7")),
            (2, "changed /app#/offers".into()),
        ],
    ];
    for expected in days {
        assert_eq!([report("/", ""), report("/app", "--browser")], expected);
        assert!(!site.take_paths().contains("/logout"));
        day.fetch_add(1, SeqCst);
    }
    user.run(&format!("diff {}", site.url("/app#/offers"))).says("[-2-]{+3+}");
}
