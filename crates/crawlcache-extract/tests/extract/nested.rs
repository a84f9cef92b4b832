//! Records within records.

use crawlcache_extract::{Schema, SelectorSet};
use serde_json::{Value, json};

use crate::layouts::framed;
use crate::support::Learner;

type Variant = (&'static str, u32, bool);
type Layout = fn(&[Variant]) -> String;

fn schema() -> Value {
    json!({"name": "string", "variants": [{"size": "string", "price": "integer", "in_stock": "boolean"}]})
}

fn record(name: &str, variants: &[Variant]) -> Value {
    let variant = |(size, price, stock): &Variant| json!({"size": size, "price": price, "in_stock": stock});
    json!({"name": name, "variants": variants.iter().map(variant).collect::<Value>()})
}

fn each(variants: &[Variant], write: impl Fn(&Variant) -> String) -> String {
    variants.iter().map(write).collect()
}

const LAYOUTS: [Layout; 4] = [
    |all| {
        let row = |(size, price, stock): &Variant| {
            format!("<tr><td>{size}<td>{price} zł<td>{}", if *stock { "jest" } else { "brak" })
        };
        format!("<table class=sizes><tr><th>Rozmiar<th>Cena<th>Stan{}</table>", each(all, row))
    },
    |all| {
        let item = |(size, price, stock): &Variant| {
            format!("<li class={}><b>{size}</b> <i>{price} zł</i>", if *stock { "on" } else { "off" })
        };
        format!("<ul class=sizes>{}</ul>", each(all, item))
    },
    |all| {
        let option = |(size, price, stock): &Variant| {
            format!("<option{}>{size} - {price} zł", if *stock { "" } else { " disabled" })
        };
        format!("<select name=size>{}</select>", each(all, option))
    },
    |all| {
        let variant = |(size, price, stock): &Variant| json!({"label": size, "cost": price, "ok": stock});
        format!(
            "<script type=application/json>{}</script>",
            json!({"options": all.iter().map(variant).collect::<Value>()})
        )
    },
];
const FIRST: [Variant; 3] = [("S", 10, true), ("M", 12, true), ("L", 14, true)];
const SECOND: [Variant; 3] = [("M", 20, false), ("L", 22, true), ("XL", 24, false)];
const THIRD: [Variant; 4] = [("XS", 31, true), ("S", 31, false), ("M", 33, true), ("XXL", 35, false)];

#[test]
fn a_product_has_its_variants() {
    for layout in LAYOUTS {
        let page = |name, variants: &[Variant]| framed(name, &layout(variants));
        let learner = Learner::new(schema()).learn(&page("Bluza", &FIRST[..1]), record("Bluza", &FIRST[..1]));
        learner.refuses(&page("Czapka", &THIRD), "more than one");
        let learner = learner.learn(&page("Koszula", &FIRST), record("Koszula", &FIRST));
        learner.refuses(&page("Czapka", &THIRD), "add one in which it is false");
        let mut learner = learner.learn(&page("Sweter", &SECOND), record("Sweter", &SECOND));
        learner.set =
            SelectorSet::parse(&json!(learner.set).to_string(), &schema().to_string().parse().unwrap())
                .unwrap();
        for variants in [&THIRD[..], &THIRD[1..2]] {
            learner.reads(&page("Czapka", variants), json!([record("Czapka", variants)]));
        }
    }
}

#[test]
fn each_record_of_a_list_has_its_own() {
    let products = [("Koszula", &FIRST[..]), ("Sweter", &SECOND), ("Czapka", &THIRD)];
    let records = products.map(|(name, variants)| record(name, variants));
    let cards = products.map(|(name, variants)| {
        format!("<div class=card><header><h3>{name}</h3></header>{}</div>", LAYOUTS[1](variants))
    });
    let script = format!("<script type=application/json>{}</script>", json!({"items": records}));
    for html in [framed("All", &cards.concat()), script] {
        Learner::new(schema()).learn(&html, json!(records[..2])).reads(&html, json!(records));
    }
}

#[test]
fn one_nested_record_and_what_is_unclear_in_it() {
    let page = |name: &str, rating: &str| {
        framed("T", &format!("<div class=seller><a>{name}</a><b class=rating>{rating}</b></div>"))
    };
    let learner = Learner::new(json!({"seller": {"name": "string", "rating": "number?"}}))
        .learn(&page("Ann", "4.5"), json!({"seller": {"name": "Ann", "rating": 4.5}}));
    learner.reads(&page("Bob", "3.5"), json!([{"seller": {"name": "Bob", "rating": 3.5}}]));
    let read = learner.read(&page("Bob", "since 2020"));
    assert!(
        read[0]["seller"] == json!({"name": "Bob", "rating": null})
            && read[0]["_unclear"]["seller.rating"].is_string(),
        "{read}"
    );
}

#[test]
fn a_nested_fault_is_named() {
    let error = Learner::new(schema())
        .try_learn(&framed("Bluza", &LAYOUTS[0](&FIRST)), record("Bluza", &SECOND))
        .unwrap_err();
    assert!(
        error.to_string().starts_with(r#"field "variants": record 1: field "price": 20 is not on the page"#),
        "{error}"
    );
}

#[test]
fn a_nested_signature_is_a_schema() {
    let signature = |text: &str| text.parse::<Schema>().unwrap().signature();
    let short =
        signature(r#"{"a": [{"type": "string", "b": "int?"}], "c": {"anyOf": [{"d": "date"}, "null"]}}"#);
    let long = json!({"properties": {
        "a": {"type": "array", "items": {"$ref": "#/$defs/A"}},
        "c": {"type": ["object", "null"], "properties": {"d": {"type": "string", "format": "date"}}},
    }, "$defs": {"A": {"type": "object", "required": ["type"], "properties": {"type": {"type": "string"}, "b": {"type": "integer"}}}}});
    assert_eq!([signature(&long.to_string()), signature(&short)], [&*short; 2]);
}
