use crawlcache_extract::{Schema, Selector, SelectorSet, read_columns};
use serde_json::json;

use crate::support::{Learner, with_page};

const PAGE: &str = r#"<base href=/b/><h1>Dune | Shop</h1><p>By: <a href=x>Frank</a><br>ISBN: 123<br>(02) 555-1</p>
    <table><tr><th>Empty<td><tr><th>Tags<td>a, b, a</table>
    <script type=application/ld+json>{"@graph": [{"@type": "Org", "name": "S"}, {"@type": ["Book"], "name": "D &amp; E", "offers": [{"price": 1.299}, {"price": 2}]}]}</script>"#;

#[test]
fn every_way_to_read() {
    for (selector, expected) in [
        ("h1 | before(' | ')", json!(["Dune"])),
        ("h1 | after-last(\"|\") | until(',')", json!(["Shop"])),
        ("p::text | after('ISBN:')", json!(["123"])),
        ("p::text(2)", json!(["ISBN: 123"])),
        ("p::text | like('(12) 345-678')", json!(["(02) 555-1"])),
        ("p::after-label('By:'); tr::after-label('Empty')", json!(["Frank"])),
        ("p:contains(ISBN) > a::attr(href)", json!(["https://shop.example/b/x"])),
        ("th:text-is('Tags') + td | split(',') | unique", json!(["a", "b"])),
        ("th | first", json!(["Empty"])),
        ("script::json('@Book.name')", json!(["D & E"])),
        ("script::json('@Book.offers.price')", json!(["1.299", "2"])),
        ("script::json('@graph.0.name')", json!(["S"])),
        ("//th[.='Tags']/following-sibling::td | //p/a/@href | until(',')", json!(["x", "a"])),
        ("(//th)[last()]/text()", json!(["Tags"])),
    ] {
        Learner::written("list[string]", selector).reads(PAGE, json!([{ "it": expected }]));
    }
    Learner::written("string", "th").refuses(PAGE, r#"finds both "Empty" and "Tags""#);
}

#[test]
fn a_bad_selector_or_set_names_its_fault() {
    let deep = format!("{}a{}", ":not(".repeat(300), ")".repeat(300));
    for (selector, why) in [
        ("p >", "not valid CSS"),
        ("", "not valid CSS"),
        ("p:hover", "unknown pseudo-class"),
        ("p::html", "after :: use"),
        ("p | trim", "after | use"),
        ("//p[", "invalid selector"),
        ("(nonsense(1))", "invalid selector"),
        (&deep, "64 brackets"),
    ] {
        let error = selector.parse::<Selector>().unwrap_err().to_string();
        assert!(error.contains(why), "{error}");
    }
    let schema: Schema = r#"{"a": "string"}"#.parse().unwrap();
    for (set, why) in [
        (r#"{"fields": {}}"#, r#"no selector for the field "a""#),
        (r#"{"fields": {"a": "p", "b": "p"}}"#, r#"no field "b""#),
        (r#"{"fields": {"a": {"selectors": ["p >"]}}}"#, r#"invalid selector "p >""#),
        (r#"{"field": {}}"#, "unknown field `field`"),
    ] {
        let error = SelectorSet::parse(set, &schema).unwrap_err().to_string();
        assert!(error.contains(why), "{error}");
    }
}

#[test]
fn columns_of_fallbacks() {
    let read = |set| {
        with_page(PAGE, |page| {
            read_columns(&serde_json::from_value(set).unwrap(), page).map(|rows| json!(rows))
        })
    };
    assert_eq!(
        read(json!({"a": [".no", "//th"], "b": ["i"]})).unwrap(),
        json!([{"a": "Empty", "b": null}, {"a": "Tags", "b": null}])
    );
    assert!(read(json!({"a": ["th"], "b": ["h1"]})).unwrap_err().to_string().contains("1 values for 2 rows"));
}

#[test]
fn an_outline_leaves_out_code_and_form_values() {
    let html = format!(
        "{PAGE}<meta name=csrf-token content=SECRET><input value=SECRET><script>SECRET</script><nav>SECRET</nav>"
    );
    let outline = |schema: &str, most| with_page(&html, |page| page.outline(&schema.parse().unwrap(), most));
    let text = outline(r#"{"title": "string"}"#, 2000);
    assert!(
        text.contains("Dune | Shop\nBy: Frank\nISBN: 123")
            && text.contains("\"price\":1.299")
            && !text.contains("SECRET"),
        "{text}"
    );
    assert!(outline(r#"{"author_link": "string"}"#, 2000).contains("[x] Frank"));
    assert!(outline(r#"{"title": "string"}"#, 40).len() <= 42);
}
