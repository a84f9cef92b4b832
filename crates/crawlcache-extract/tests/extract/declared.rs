//! Records with no example, from a page's own data.

use crawlcache::{Cache, Settings};
use crawlcache_extract::{Extractor, Options};
use serde_json::{Value, json};

use crate::layouts::framed;

fn extractor(schema: Value) -> Extractor {
    let cache = Cache::open(&"memory:".parse().unwrap(), Settings::default()).unwrap();
    Extractor::new(&cache, schema.to_string().parse().unwrap(), Options::default())
}

fn read(extractor: &Extractor, html: &str) -> Value {
    let url = format!("https://shop.example/{}", html.len()).parse().unwrap();
    extractor.extract(&url, html).map_or_else(|why| json!(why.to_string()), |records| json!(records))
}

fn linked(data: Value) -> String {
    format!("<script type=application/ld+json>{data}</script>")
}

fn product(name: &str, price: f64) -> String {
    linked(
        json!({"@graph": [{"@type": "WebSite", "name": "Shop"}, {"@type": "Product", "name": name, "offers": {"price": price}}]}),
    )
}

fn shown(name: &str, price: &str) -> String {
    framed(name, &format!("<p class=cena>{price}</p><div class=related><b>5 zł</b></div>"))
}

fn schema() -> Value {
    json!({"title": "string", "price": "number"})
}

#[test]
fn every_format_is_read() {
    let page = shown("Lampa", "1 299,50 zł");
    for html in [
        product("Lampa", 1299.5) + &page,
        format!(
            "<div itemscope itemtype=https://schema.org/Product><meta itemprop=name content=Lampa><p itemprop=offers itemscope><meta itemprop=price content=1299.50></p>{page}"
        ),
        format!(
            "<div vocab=https://schema.org/ typeof=Product><meta property=name content=Lampa><p property=offers typeof=Offer><meta property=price content=1299.50></p>{page}"
        ),
        format!(
            "<meta property=og:title content='Lampa | Sklep'><meta property=product:price:amount content=1299,50>{page}"
        ),
        format!(
            r#"<script id=__NEXT_DATA__ type=application/json>{{"props":{{"item":{{"title":"Lampa","price":129950}},"other":{{"title":"Kosz","price":5}}}}}}</script>{page}"#
        ),
    ] {
        assert_eq!(read(&extractor(schema()), &html), json!([{"title": "Lampa", "price": 1299.5}]), "{html}");
    }
}

#[test]
fn data_is_held_to_what_the_page_shows() {
    for (data, price) in [(20.0, "15 zł"), (20.0, "<s>20 zł</s> 15 zł"), (5.0, "15 zł")] {
        let refusal = read(&extractor(schema()), &(product("Lampa", data) + &shown("Lampa", price)));
        assert!(
            refusal.as_str().is_some_and(|why| why.contains("which the page does not show")),
            "{refusal}"
        );
    }
    let stock = linked(
        json!({"@type": "Product", "name": "Lampa", "offers": {"availability": "https://schema.org/InStock"}}),
    );
    let schema = json!({"name": "string", "in_stock": "boolean?", "sku": "string?"});
    let read =
        |status| read(&extractor(schema.clone()), &(stock.clone() + &shown("Lampa", status)))[0].clone();
    assert_eq!([&read("In stock")["in_stock"], &read("Sold out")["in_stock"]], [&json!(true), &Value::Null]);
    assert_eq!(read("In stock")["_unclear"], json!({"sku": "the page's data does not give it"}));
}

#[test]
fn data_teaches_the_pages_that_lack_it() {
    let extractor = extractor(schema());
    assert!(read(&extractor, &shown("Kosz", "7 zł")).is_string());
    let marked = shown("Lampa", "<span itemprop=price>15,50</span> zł");
    assert_eq!(read(&extractor, &(product("Lampa", 15.5) + &marked))[0]["price"], 15.5);
    assert_eq!(
        read(&extractor, &shown("Kosz", "<span>7,20</span> zł")),
        json!([{"title": "Kosz", "price": 7.2}])
    );
    assert_eq!(
        read(&extractor, &(product("Stół", 99.0) + &shown("Stół", "<span>80</span> zł")))[0]["price"],
        80.0
    );
}

#[test]
fn data_stands_in_after_a_redesign_only_if_it_agreed_with_the_examples() {
    let redesigned =
        product("Kosz", 7.0) + "<main><section><h1>Kosz</h1><dl><dt>Brutto<dd>7 zł</dl></section></main>";
    for (example, is_read) in [(15, true), (12, false)] {
        let extractor = extractor(schema());
        let html = product("Lampa", 15.0) + &shown("Lampa", "<b>15 zł</b><i class=netto>12 zł</i>");
        extractor
            .learn(
                &"https://shop.example/".parse().unwrap(),
                &html,
                &json!({"title": "Lampa", "price": example}),
            )
            .unwrap();
        assert_eq!(read(&extractor, &redesigned) == json!([{"title": "Kosz", "price": 7.0}]), is_read);
    }
}

#[test]
fn variants_and_lists() {
    let variant = |size, price, stock| json!({"size": size, "offers": {"price": price, "availability": format!("https://schema.org/{stock}")}});
    let group = linked(
        json!({"@type": "ProductGroup", "name": "Bluza", "hasVariant": [variant("S", 10, "InStock"), variant("M", 12, "SoldOut")]}),
    );
    let nested = extractor(
        json!({"name": "string", "variants": [{"size": "string", "price": "number", "in_stock": "boolean"}]}),
    );
    let variants = json!([{"size": "S", "price": 10.0, "in_stock": true}, {"size": "M", "price": 12.0, "in_stock": false}]);
    assert_eq!(
        read(&nested, &(group + &shown("Bluza", "10 zł"))),
        json!([{"name": "Bluza", "variants": variants}])
    );

    let list = product("Kosz", 7.0)
        + &product("Stół", 9.0)
        + &framed("Meble", "<ul><li><a>Kosz</a> <b>7 zł</b><li><a>Stół</a> <b>9 zł</b></ul>");
    assert_eq!(
        read(&extractor(schema()), &list),
        json!([{"title": "Kosz", "price": 7.0}, {"title": "Stół", "price": 9.0}])
    );
}
