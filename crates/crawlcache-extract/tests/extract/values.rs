use crawlcache_extract::Schema;
use serde_json::{Value, json};

use crate::support::Learner;

fn read(kind: &str, steps: &str, text: &str) -> Value {
    let read = Learner::written(kind, &format!("p{steps}")).read(&format!("<p>{text}"));
    read.get(0).map_or(read.clone(), |record| record["it"].clone())
}

#[test]
fn prices_in_any_spelling() {
    for text in [
        "$1,299.50",
        "1.299,50 €",
        "1 299,50 zł",
        "1&nbsp;299,5",
        "CHF 1'299.50",
        "R$ 1.299,50",
        "1299.5",
        "١٬٢٩٩٫٥",
        "１２９９．５円",
    ] {
        assert_eq!(read("number", "", text), 1299.5, "{text}");
    }
    for (text, value) in [
        ("₹1,23,456", 123456.0),
        ("12,-", 12.0),
        ("Rs.99", 99.0),
        ("$.99", 0.99),
        ("-$5", -5.0),
        ("−0,125", -0.125),
        ("A-4", 4.0),
        ("1.234.567", 1234567.0),
    ] {
        assert_eq!(read("number", "", text), value, "{text}");
    }
    assert_eq!(read("integer", "", "1,299 reviews"), 1299);
    assert_eq!(read("integer", "", "12.00"), 12);
}

#[test]
fn what_could_be_two_values_is_never_guessed() {
    for (kind, text) in [
        ("number", "1,299"),
        ("number", "1.299 €"),
        ("number", "$10 – $20"),
        ("number", "1.2k"),
        ("number", "3 million"),
        ("number", "1.2.3"),
        ("integer", "4.5"),
        ("integer", "99999999999999999999"),
        ("date", "03/04/2024"),
        ("date", "31 February 2024"),
        ("boolean", "maybe"),
    ] {
        assert!(read(kind, "", text).as_str().is_some_and(|why| why.contains("unclear")), "{text}");
    }
    assert_eq!(read("number", " | decimal-comma", "1.299 €"), 1299.0);
    assert_eq!(read("number", " | decimal-comma", "1,299"), 1.299);
    assert_eq!(read("date", " | day-first", "03/04/2024"), "2024-04-03");
}

#[test]
fn dates_booleans_and_urls() {
    for text in [
        "2010-05-25T10:00:00Z",
        "May 25th, 2010",
        "Tue, 25 MAY 2010",
        "25. Mai 2010",
        "25 de mayo de 2010",
        "25/05/2010 10:30",
        "5/25/2010",
        "2010年5月25日",
    ] {
        assert_eq!(read("date", "", text), "2010-05-25", "{text}");
    }
    assert_eq!(read("boolean", "", "https://schema.org/InStock"), true);
    assert_eq!(read("boolean", "", "Out of stock"), false);
    assert_eq!(read("url", "", "../a?b"), "https://shop.example/a?b");
    assert_eq!(read("url", "", "www.example.org"), "https://www.example.org/");
}

#[test]
fn a_signature_has_full_types_in_any_order() {
    let signature = |text: &str| text.parse::<Schema>().unwrap().signature();
    let short = signature(r#"{"a": "list[str]", "b": "Float?", "c": "url"}"#);
    assert_eq!(short, signature(r#"{"c": "URL", "b": {"type": ["number", "null"]}, "a": ["string"]}"#));
    let json_schema = json!({"title": "T", "type": "object", "required": ["a", "b", "c"], "$defs": {"E": {"type": "string", "enum": ["x"]}}, "properties": {
        "a": {"type": "array", "items": {"$ref": "#/$defs/E"}},
        "b": {"anyOf": [{"type": "number"}, {"type": "string"}, {"type": "null"}]},
        "c": {"type": "string", "format": "uri"},
    }});
    assert_eq!(short, signature(&json_schema.to_string()));
    assert_eq!(short, signature(&short));
    assert_ne!(signature(r#"{"a": "list[str]"}"#), signature(r#"{"a": "list[int]"}"#));
}

#[test]
fn a_bad_schema_names_its_fault() {
    for (text, why) in [
        (r#"{"a": "strnig"}"#, r#"field "a" has the type "strnig""#),
        (r#"{"a": [["str"]]}"#, r#"field "a""#),
        (r#"{"a": {"type": "object"}}"#, r#"field "a""#),
        (r#"{"a": {"type": "string", "anyOf": 1}, "b": 7}"#, r#"field "b""#),
        ("{}", "between 1 and 200 fields"),
        ("{\n\"a\": str}", "line 2"),
    ] {
        let error = text.parse::<Schema>().unwrap_err().to_string();
        assert!(error.contains(why), "{error}");
    }
}
