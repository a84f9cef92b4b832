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
        ("Tea....1.50", 1.5),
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
        ("number", "2 Md de vues"),
        ("number", "850 tys. sztuk"),
        ("date", "3 listopada 2024"),
        ("date", "19/03/24"),
        ("number", "1.2.3"),
        ("number", "$..75"),
        ("number", "$..75,333"),
        ("number", ".,75 €"),
        ("integer", "$...75"),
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

fn read_in(language: &str, kind: &str, text: &str) -> Value {
    let read = Learner::written(kind, "p").read(&format!("<html lang='{language}'><p>{text}"));
    read.get(0).map_or(read.clone(), |record| record["it"].clone())
}

#[test]
fn compact_numbers_in_any_language() {
    for (language, text, value) in [
        ("", "$1.2M", 1.2e6),
        ("", "1.2k", 1200.0),
        ("", "3 million", 3e6),
        ("", "850 tys. zł", 850e3),
        ("", "₹ 1.2 Cr", 1.2e7),
        ("en", "₹ 45 lakh", 45e5),
        ("en", "₹ 2 crore", 2e7),
        ("en", "£1.2bn", 1.2e9),
        ("", "3,980万円", 3.98e7),
        ("", "1,5 млн ₽", 1.5e6),
        ("", "18€ 40", 18.4),
        ("", "1 299€99", 1299.99),
        ("", ",45 €", 0.45),
        ("ja", "1億2,000万円", 1.2e8),
        ("fr-FR", "2 Md de vues", 2e9),
        ("fr", "1,2 M €", 1.2e6),
        ("de", "2,5 Mio. Aufrufe", 2.5e6),
        ("pt-BR", "R$ 850 mil", 850e3),
        ("cs", "8,5 mil. Kč", 8.5e6),
        ("es", "3 mil millones", 3e9),
        ("id", "Rp 12 jt", 12e6),
        ("ko", "3만원", 3e4),
        // These are units.
        ("en", "5 min", 5.0),
        ("en", "5m", 5.0),
        ("", "1.5L", 1.5),
        ("ca", "12 mm", 12.0),
        ("sv", "12 kr", 12.0),
    ] {
        assert_eq!(read_in(language, "number", text), value, "{text}");
    }
    assert_eq!(read_in("", "integer", "1.2K reviews"), 1200);
}

#[test]
fn month_names_in_any_language() {
    for (language, text) in [
        ("", "3 marca 2024"),
        ("", "3 марта 2024 г."),
        ("", "3 Μαρτίου 2024"),
        ("", "3. maaliskuuta 2024"),
        ("", "3 मार्च 2024"),
        ("", "2024. március 3."),
        ("", "2024년 3월 3일"),
        ("ca", "3 de març de 2024"),
        ("tr", "3 Mart 2024"),
        ("", "3-Mar-24"),
        ("", "3/3/24"),
    ] {
        assert_eq!(read_in(language, "date", text), "2024-03-03", "{text}");
    }
    assert_eq!(read_in("", "date", "19/3/24"), "2024-03-19");
    assert_eq!(read_in("pl", "date", "3 listopada 2024"), "2024-11-03");
    assert_eq!(read_in("hr", "date", "3. listopada 2024."), "2024-10-03");
    assert_eq!(read("date", " | year-first", "19/03/24"), "2019-03-24");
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
        (r#"{"a": [{"b": "txet"}]}"#, r#"field "a.b" has the type "txet""#),
        (
            r##"{"properties": {"a": {"$ref": "#/$defs/A"}}, "$defs": {"A": {"properties": {"a": {"$ref": "#/$defs/A"}}}}}"##,
            "nested too deeply",
        ),
        (r#"{"a": {"type": "string", "anyOf": 1}, "b": 7}"#, r#"field "b""#),
        ("{}", "between 1 and 200 fields"),
        ("{\n\"a\": str}", "line 2"),
    ] {
        let error = text.parse::<Schema>().unwrap_err().to_string();
        assert!(error.contains(why), "{error}");
    }
}
