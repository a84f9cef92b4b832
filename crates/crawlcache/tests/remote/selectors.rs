use crawlcache_extract::{Extractor, KeyedSets, Options, remove_selector_set, selector_sets};
use serde_json::json;

use crate::testbed::Server;
use crate::{on_every_service, open};

on_every_service!(a_set_serves_other_machines_without_a_read_for_each_page);

fn a_set_serves_other_machines_without_a_read_for_each_page(kind: &str) {
    let server = Server::start(kind);
    let (one, other) = (open(&server.direct("sets")), open(&server.relayed("sets")));
    let extractor = |cache| Extractor::new(cache, r#"{"price": "int"}"#.parse().unwrap(), Options::default());
    let url = "https://shop.example/".parse().unwrap();
    let page = |price| format!("<div id=item><h1>Book</h1><p class=price>${price}</div>");
    extractor(&one).learn(&url, &page(7), &json!({ "price": 7 })).unwrap();

    let reader = extractor(&other);
    server.round_trips();
    (0..100).for_each(|price| assert_eq!(reader.extract(&url, &page(price)).unwrap()[0]["price"], price));
    assert!(server.round_trips() < 20);

    let sets = selector_sets(&other, None).unwrap();
    remove_selector_set(&other, &sets[0].id).unwrap();
    assert!(extractor(&one).extract(&url, &page(1)).is_err());

    let set = [("price".to_owned(), vec!["p".to_owned()])].into();
    KeyedSets(one).set("shop.example", "key", &set);
    assert_eq!(KeyedSets(other).get("shop.example", "key", None), Some(set));
}
