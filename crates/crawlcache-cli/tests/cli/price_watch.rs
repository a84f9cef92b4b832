//! A Polish shop, watched for days: sales, sold-out sizes, removed products and a redesign.

use std::sync::{Arc, Mutex};

use serde_json::{Value, json};

use crate::extract::lines;
use crate::origin::{Origin, html, not_found};
use crate::support::{Ran, User};

const SCHEMA: &str = r#"{"name": "string", "price": "number", "in_stock": "boolean?", "sizes": [{"size": "string", "available": "boolean"}]}"#;
const NAMES: [&str; 9] = [
    "Koszula lniana",
    "Sweter wełniany",
    "Żakiet",
    "Spódnica",
    "Płaszcz",
    "Kurtka",
    "Bluza",
    "Czapka",
    "Szalik",
];

#[derive(Clone)]
struct Product {
    grosze: u32,
    before: Option<u32>,
    prefix: &'static str,
    status: &'static str,
    sizes: Vec<(&'static str, bool)>,
    is_listed: bool,
    is_deleted: bool,
}

struct Shop {
    products: Vec<Product>,
    is_redesigned: bool,
}

fn amount(grosze: u32) -> String {
    format!("{},{:02} zł", grosze / 100, grosze % 100)
}

impl Shop {
    fn new() -> Self {
        let product = |at: u32| Product {
            grosze: 4999 + at * 1000,
            before: (at == 2).then_some(9999),
            prefix: "",
            status: if at % 3 == 1 { "Niedostępny" } else { "Dostępny" },
            sizes: vec![("S", at.is_multiple_of(2)), ("M", true), ("L", at != 2)],
            is_listed: at < 8,
            is_deleted: false,
        };
        Self { products: (0..9).map(product).collect(), is_redesigned: false }
    }

    fn page(&self, at: usize) -> String {
        let Product { grosze, before, prefix, status, sizes, .. } = &self.products[at];
        let (name, price) = (NAMES[at], amount(*grosze));
        let before = before.map_or_default(|it| format!("<del>{}</del> ", amount(it)));
        let each = |write: fn(&str, bool) -> String| {
            sizes.iter().map(|(size, it)| write(size, *it)).collect::<String>()
        };
        let content = if self.is_redesigned {
            let sizes = each(|size, it| format!("<option{}>{size}", if it { "" } else { " disabled" }));
            format!(
                "<main><article><h1>{name}</h1><dl><dt>Cena<dd>{before}{prefix}{price}<dt>Stan<dd>{status}</dl><select>{sizes}</select></article></main>"
            )
        } else {
            let sizes =
                each(|size, it| format!("<li class='rozmiar{}'>{size}", if it { "" } else { " brak" }));
            format!(
                "<div id=produkt><h1>{name}</h1><p class=cena>{before}{prefix}<b>{price}</b></p><p class=stan><i aria-hidden=true></i>{status}</p>\
                 <ul class=rozmiary>{sizes}</ul><p class=dostawa>Darmowa dostawa od 200 zł</p></div>"
            )
        };
        format!("<html lang=pl><title>{name} – Sklep</title><nav><a href=/>Sklep</a></nav>{content}")
    }

    fn record(&self, at: usize) -> Value {
        let it = &self.products[at];
        let sizes: Value = it.sizes.iter().map(|(size, it)| json!({"size": size, "available": it})).collect();
        json!({"name": NAMES[at], "price": f64::from(it.grosze) / 100.0, "in_stock": it.status == "Dostępny", "sizes": sizes})
    }
}

struct Watcher {
    shop: Arc<Mutex<Shop>>,
    site: Origin,
    user: User,
}

impl Watcher {
    fn new() -> Self {
        let shop = Arc::new(Mutex::new(Shop::new()));
        let served = Arc::clone(&shop);
        let site = Origin::start(move |seen, _| {
            let shop = served.lock().unwrap();
            let listed = shop.products.iter().enumerate().filter(|(_, it)| it.is_listed);
            let card = |(at, it): (usize, &Product)| {
                format!("<li class=karta><a href=/p/{at}>{}</a> <b>{}</b>", NAMES[at], amount(it.grosze))
            };
            match seen.path.strip_prefix("/p/").map(|at| at.parse::<usize>().unwrap()) {
                Some(at) if !shop.products[at].is_deleted => html(shop.page(at)),
                None if seen.path == "/" => {
                    html(format!("<h1>Sklep</h1><ul id=lista>{}</ul>", listed.map(card).collect::<String>()))
                }
                _ => not_found(),
            }
        });
        let watcher = Self { shop, site, user: User::new() };
        watcher.user.write("schema.json", SCHEMA);
        watcher.write_examples(&[0, 1, 2]);
        watcher
    }

    fn write_examples(&self, products: &[usize]) {
        let example = |at: &usize| json!({"url": self.site.url(&format!("/p/{at}")), "record": self.shop.lock().unwrap().record(*at)});
        self.user.write("examples.json", products.iter().map(example).collect::<Value>().to_string());
    }

    fn run(&self, flags: &str) -> Ran {
        let line = "--schema schema.json --examples examples.json --max-reqs-per-sec 1000";
        self.user.run(&format!("changes {} {line} {flags}", self.site.url("/")))
    }

    /// What is reported after a change, in brief. Each record in it must be what the shop has.
    fn day(&self, change: impl FnOnce(&mut Shop)) -> (Vec<String>, i32) {
        change(&mut self.shop.lock().unwrap());
        let ran = self.run("--format jsonl");
        let brief = |line: Value| {
            let at: usize = line["url"].as_str().unwrap().rsplit('/').next().unwrap().parse().unwrap();
            if matches!(line["change"].as_str(), Some("new" | "changed")) {
                assert_eq!(line["record"], self.shop.lock().unwrap().record(at));
            }
            let fields = line["fields"].as_array().unwrap().iter();
            let fields: String = fields
                .map(|it| format!(" {} {} {}", it["field"].as_str().unwrap(), it["old"], it["new"]))
                .collect();
            format!("{} {at}{fields}", line["change"].as_str().unwrap())
        };
        (lines(&ran).into_iter().map(brief).collect(), ran.code)
    }
}

#[track_caller]
fn assert_day((reported, code): (Vec<String>, i32), expected: &[&str], expected_code: i32) {
    assert_eq!(
        (reported.iter().map(|it| &**it).collect::<Vec<_>>(), code),
        (expected.to_vec(), expected_code)
    );
}

#[test]
fn every_reported_record_is_right_or_flagged() {
    let watcher = Watcher::new();
    assert_eq!(watcher.run("").says("8 records to compare the next one with.").code, 0);
    assert_day(watcher.day(|_| {}), &[], 0);

    let second = watcher.day(|Shop { products, .. }| {
        (products[0].before, products[0].grosze) = (Some(products[0].grosze), 3999);
        (products[1].is_deleted, products[4].is_listed, products[8].is_listed) = (true, false, true);
        (products[3].sizes[1].1, products[3].status) = (false, "Niedostępny");
        (products[5].status, products[6].prefix, products[6].grosze) = ("Zapowiedź", "od ", 8999);
    });
    let sold_out = "changed 3 in_stock true false sizes[M].available true false";
    assert_day(
        second,
        &["new 8", "changed 0 price 49.99 39.99", sold_out, "gone 1", "gone 4", "unclear 5", "failed 6"],
        2,
    );
    let again = watcher.run("--mode offline");
    again
        .says("/p/0  Koszula lniana\n           price: 49.99 -> 39.99\n")
        .says("1 new, 2 changed, 2 gone, 1 unclear, 1 failed, 3 the same.");
    let row = format!(r#""changed","{}","Koszula lniana","price",49.99,39.99,"""#, watcher.site.url("/p/0"));
    watcher.run("--mode offline --format csv").says(&row);

    let third = watcher.day(|shop| {
        (shop.is_redesigned, shop.products[7].grosze) = (true, 5000);
        (shop.products[5].status, shop.products[6].prefix) = ("Dostępny", "");
    });
    assert_day(
        third,
        &["failed 0", "failed 2", "failed 3", "failed 5", "failed 6", "failed 7", "failed 8"],
        1,
    );
    watcher.write_examples(&[3, 5, 8]);
    assert_day(watcher.day(|_| {}), &["changed 6 price 109.99 89.99", "changed 7 price 119.99 50.0"], 2);
}

#[test]
fn a_list_is_watched_by_its_records_names() {
    let watcher = Watcher::new();
    watcher.user.write("schema.json", r#"{"name": "string", "price": "number"}"#);
    watcher.user.write(
        "examples.json",
        json!({"_url": watcher.site.url("/"), "name": NAMES[0], "price": 49.99}).to_string(),
    );
    // The crawl before may be a plain one.
    watcher.user.crawl(&watcher.site.url("/"), "--single-page");
    {
        let products = &mut watcher.shop.lock().unwrap().products;
        (products[1].is_listed, products[8].is_listed, products[3].grosze) = (false, true, 1000);
    }
    let ran = watcher.run("--single-page --format jsonl");
    let brief: Vec<_> =
        lines(&ran).iter().map(|it| json!([it["change"], it["key"], it["fields"][0]["new"]])).collect();
    assert_eq!(
        json!(brief),
        json!([["new", "Szalik", null], ["changed", "Spódnica", 10.0], ["gone", "Sweter wełniany", null]]),
        "{}",
        ran.err
    );
    assert_eq!(watcher.run("--key sku").says(r#"the schema has no field "sku""#).code, 101);
}

#[test]
fn a_pattern_has_the_pages_of_the_last_crawl_and_obeys_the_mode() {
    let watcher = Watcher::new();
    let extract = |flags| {
        watcher.user.run(&format!("extract {} --schema schema.json {flags}", watcher.site.url("/p/*")))
    };
    watcher.run("");
    watcher.shop.lock().unwrap().products[4].is_listed = false;
    for _ in 0..3 {
        watcher.run("");
        assert_eq!(lines(extract("").says("Left out 1 cached page")).len(), 7);
    }
    watcher.shop.lock().unwrap().products[7].grosze = 100;
    let prices = |flags| {
        lines(&extract(flags)).iter().filter(|it| it["price"] == 1.0 && it["_fetched_at"].is_string()).count()
    };
    assert_eq!([prices(""), prices("--mode refresh")], [0, 1]);
}
