use crawlcache_html::{Base, Css, Document, Fact, Node};
use serde_json::{Value, json};

fn first<T>(html: &str, selector: &str, read: impl FnOnce(Node<'_>) -> T) -> T {
    let document = Document::parse(html).unwrap();
    read(selector.parse::<Css>().unwrap().select(document.root()).next().unwrap())
}

#[test]
fn what_next_streams_is_one_list_without_its_code() {
    let stream = concat!(
        "1:I[123,[\"static/chunks/a1.js\"],\"\"]\n2:T5,a:\nżb",
        r#"0:{"b":"build-1","f":[["$","link","0",{"href":"/b2.css"}]]}"#,
        "\n",
        r#"5:["$","div",null,{"children":[["$","$L1",null,{"product":{"price":9.5,"note":"$undefined"}}],"#,
        r#"["$","b",null,{"className":"old","children":["$$",12]}]]}]"#,
        "\n"
    )
    .replace("T5", "T6");
    let (start, end) = stream.split_at(stream.find("duct").unwrap());
    let html: String =
        [start, end].map(|it| format!("<script>self.__next_f.push([1,{}])</script>", json!(it))).concat();
    let document = Document::parse(&html).unwrap();
    let [Fact::Json(data)] = &document.facts(None, None)[..] else { panic!("one fact") };
    assert_eq!(
        serde_json::from_str::<Value>(data).unwrap(),
        json!([{"product": {"price": 9.5}}, {"b old": "$12"}])
    );
}

#[test]
fn data_within_code_and_attributes_goes_by_its_name() {
    let html = r#"<p data-item='{"a":1}' title={x><script>if (a) { var item = {"a":2}; } layer.push({"b":3});
        window.state = JSON.parse('{"c":"it\'s"}'); x = {d: 4}; y = JSON.parse("{\"e\":5}")</script>"#;
    assert_eq!(first(html, "p", |it| json!(it.named_json())), json!({"data-item": {"a": 1}}));
    assert_eq!(
        first(html, "script", |it| json!(it.named_json())),
        json!({"item": [{"a": 2}], "push": [{"b": 3}], "state": [{"c": "it's"}], "y": [{"e": 5}]})
    );
}

#[test]
fn an_address_that_cloudflare_hides_is_read() {
    let html = r#"<p>Write to <a href="/cdn-cgi/l/email-protection#422302206c212d"><span class="__cf_email__"
        data-cfemail="422302206c212d">[email&#160;protected]</span></a>"#;
    assert_eq!(first(html, "p", |it| it.text()), "Write to a@b.co");
    let link = first(html, "a", |it| it.attribute("href").unwrap().into_owned());
    assert_eq!(Base::new("https://b.co/".parse().unwrap()).resolve(&link).unwrap().as_str(), "mailto:a@b.co");
}

#[test]
fn a_quote_that_was_not_escaped_does_not_cut_a_value() {
    for (written, meant) in [
        (r#""She said "no" to it""#, r#"She said "no" to it"#),
        (r#""A 5" screen" id="x""#, r#"A 5" screen"#),
        (r#""She said "no"" /"#, r#"She said "no""#),
        (r#""Plain" hidden id="x""#, "Plain"),
        (r#""Doubled"""#, "Doubled"),
        ("'It's here'", "It's here"),
    ] {
        let html = format!("<meta content={written}>");
        assert_eq!(first(&html, "meta", |it| it.attribute_in_full("content").unwrap().into_owned()), meant);
    }
}
