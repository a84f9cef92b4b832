//! Markup that real sites use, and that a plain selector reads wrongly.

use crawlcache_html::{Css, Document};
use serde_json::{Value, json};

use crate::support::{Learner, with_page};

pub fn framed(title: &str, content: &str) -> String {
    format!(
        "<nav class=top></nav><div class=container><div class=row><div class=sidebar></div><div id=content>\
         <h1>{title}</h1>{content}</div></div></div><footer class=end></footer>"
    )
}

/// Learns the field `it` from one content, and checks its value in others.
#[track_caller]
fn carries_over(kind: &str, example: (&str, Value), others: &[(&str, Value)]) {
    let page = |content| framed("T", &format!("<div class=gallery></div>{content}<form class=buy></form>"));
    let learner = Learner::new(json!({ "it": kind })).learn(&page(example.0), json!({ "it": example.1 }));
    for (content, value) in others {
        learner.reads(&page(content), json!([{ "it": value }]));
    }
}

#[test]
fn other_pages_in_the_same_frame_are_refused() {
    let product = "<div class=gallery></div><div class=buy><button></button></div><ul class=specs></ul>";
    let learner = Learner::new(json!({"title": "string"}))
        .learn(&framed("Dune", &format!("{product}<div class=reviews></div>")), json!({"title": "Dune"}));
    learner.reads(&framed("Emma", product), json!([{"title": "Emma"}]));
    for other in ["<div class=grid><div class=card></div></div>", "<p>Not found", "<form><input></form>", ""]
    {
        learner.refuses(&framed("Other", other), "another template");
    }
}

#[test]
fn a_related_item_never_stands_in_for_a_missing_value() {
    let related = "<div class=related-items><b class=price>$3</b></div>";
    let page = |price: &str, more: &str| framed("T", &format!("<div class=gallery></div>{price}{more}"));
    let learner = Learner::new(json!({"price": "number"}))
        .learn(&page("<b class=price>$9</b>", ""), json!({"price": 9}));
    learner.reads(&page("<b class=price>$7</b>", related), json!([{"price": 7.0}]));
    learner.refuses(&page("", related), "no records");
    carries_over("number", (related, json!(3)), &[(&related.replace('3', "4"), json!(4.0))]);
}

#[test]
fn cents_that_are_set_apart_are_read() {
    let price = |whole, cents| format!("<p class=price>$<b class=whole>{whole}</b><sup>{cents}</sup></p>");
    for (cents, value) in [("00", 12.0), ("50", 12.5)] {
        let others = [(&*price("7", "99"), json!(7.99)), (&*price("1,299", "05"), json!(1299.05))];
        carries_over("number", (&price("12", cents), json!(value)), &others);
    }
}

#[test]
fn a_number_keeps_to_its_unit() {
    let rooms = ("<ul><li>2 beds<li>3 baths</ul>", json!(3));
    carries_over("integer", rooms, &[("<ul><li>2 beds<li>1 bath</ul>", json!(1))]);
    carries_over(
        "integer",
        ("<p class=n>15</p>", json!(15)),
        &[("<p class=n>7<sup>[3]</sup></p>", json!(7))],
    );
    let page = |prices| framed("T", &format!("<div class=preis>{prices} inkl. 19% MwSt.</div>"));
    Learner::new(json!({"cost": "number"}))
        .learn(&page("9,50 € 7,50 €"), json!({"cost": 7.5}))
        .refuses(&page("8,50 €"), "");
}

#[test]
fn stock_is_read_past_a_count() {
    let stock = |text| format!("<p class=stock>{text}</p>");
    for (text, value) in [("Only 3 left in stock.", true), ("0 in stock", false), ("Nicht auf Lager", false)]
    {
        let page = |text| framed("T", &stock(text));
        Learner::new(json!({ "in_stock": "boolean" }))
            .learn(&page("In stock (22 available)"), json!({ "in_stock": true }))
            .reads(&page(text), json!([{ "in_stock": value }]));
    }
    Learner::written("boolean", "p").refuses(&stock("Back in stock soon"), "neither yes nor no");
}

#[test]
fn a_date_is_learned_from_a_timestamp() {
    let time = |stamp| format!("<time datetime='{stamp}'>Monday</time>");
    let later = time("2024-12-03T23:10:00-05:00");
    carries_over(
        "date",
        (&time("2021-02-01T09:00:00Z"), json!("2021-02-01")),
        &[(&later, json!("2024-12-03"))],
    );
}

#[test]
fn what_wraps_an_only_item_is_not_the_item() {
    let tags = "<div class=tags><a>x1</a><a>y2</a></div>";
    carries_over(
        "list[string]",
        ("<div class=tags><a>sf</a></div>", json!(["sf"])),
        &[(tags, json!(["x1", "y2"]))],
    );
    let jobs = "<dl><dt>Occupations<dd><ul><li>Film director<li>Actor</ul></dl>";
    let one = ("<dl><dt>Occupation<dd>Poet</dl>", json!(["Poet"]));
    carries_over("list[string]", one, &[(jobs, json!(["Film director", "Actor"]))]);
    let contact = |rows| format!("<ul class=contact>{rows}</ul>");
    let both = contact("<li><i class='fa fa-fax'></i> 555-3<li><i class='fa fa-phone'></i> 555-2");
    carries_over(
        "string",
        (&contact("<li><i class='fa fa-phone'></i> 555-1"), json!("555-1")),
        &[(&both, json!("555-2"))],
    );
}

#[test]
fn a_title_may_hold_the_mark_of_its_suffix() {
    let others = [("<h2>Up (Redux) (2009)</h2>", json!("Up (Redux)")), ("<h2>Emma</h2>", json!("Emma"))];
    carries_over("string", ("<h2>Dune (1984)</h2>", json!("Dune")), &others);
}

#[test]
fn a_column_is_known_by_its_heading() {
    let table = |rows| framed("League", &format!("<table class=league>{rows}</table>"));
    let first = table("<tr><th>Team<th>Won<tr><td><a>aa</a><td>11<tr><td><a>bb</a><td>12<tr><td>cc<td>13");
    let moved = table("<tr><th>Team<th>Played<th>Won<tr><td>dd<td>9<td>4<tr><td><a>ee</a><td>9<td>5");
    Learner::new(json!({"team": "string", "wins": "integer"}))
        .learn(&first, json!([{"team": "aa", "wins": 11}, {"team": "bb", "wins": 12}]))
        .reads(&moved, json!([{"team": "dd", "wins": 4}, {"team": "ee", "wins": 5}]));
    let spanned =
        table("<tr><th>Group<th>Won<th>Lost<tr><td rowspan=2>A<td>4<td>0<tr><td>5<td>1<tr><td>B<td>6<td>2");
    Learner::written("list[integer]", "td:under('Won')").reads(&spanned, json!([{"it": [4, 5, 6]}]));
}

#[test]
fn later_siblings_are_found_among_very_many() {
    let html = format!(
        "<div><p>0</p><h2></h2>{}<h3></h3><p title='a ~ b, c'>2</div><p>3",
        "<p>1</p>".repeat(50_000)
    );
    let document = Document::parse(&html).unwrap();
    let count = |css: &str| css.parse::<Css>().unwrap().select(document.root()).count();
    let selectors = ["h2 ~ p", "h4 ~ p", "div > h2~h3 ~ p", "h3 ~ p, div ~ p", "h2 ~ [title~='~']"];
    assert_eq!(selectors.map(count), [50_001, 0, 1, 2, 1]);
    assert!(["~ p", "p ~", "p ~ ~ p", "p > ~ p"].iter().all(|css| css.parse::<Css>().is_err()));
}

#[test]
fn values_in_shadow_roots_are_read() {
    let shadow = |inside| format!("<template shadowrootmode=open><style>b {{}}</style>{inside}</template>");
    let price = |text| format!("<p class=price><x-money>{}</x-money></p>", shadow(text));
    carries_over("number", ("<p class=price>$9</p>", json!(9)), &[(&price("$7"), json!(7.0))]);
    let row = |value| {
        format!("<x-row>{}<i slot=it>{value}</i></x-row>", shadow("<p>No. <slot name=it>none</slot></p>"))
    };
    carries_over("string", (&row("A1"), json!("No. A1")), &[(&row("B2"), json!("No. B2"))]);
    Learner::written("string", "x-row").reads(&row("B2"), json!([{"it": "B2"}]));
    let schema = r#"{"it": "string"}"#.parse().unwrap();
    assert_eq!(with_page(&(price("$7") + &row("A1")), |page| page.outline(&schema, 100)), "$7\nNo. A1");
}

#[test]
fn a_list_in_a_script_is_learned() {
    type Layout = fn(Vec<Value>) -> String;
    let layouts: [Layout; 5] = [
        |items| {
            format!(
                "<script id=__NEXT_DATA__ type=application/json>{}</script>",
                json!({"props": {"menu": [{"name": "x"}], "items": items}})
            )
        },
        |items| format!("<script type=application/json>{}</script>", json!(items)),
        |items| {
            format!("<script>window.__INITIAL_STATE__ = {};</script>", json!({"pages": [{"hits": items}]}))
        },
        |items| {
            let items: Vec<_> = items.iter().map(|item| json!({"@type": "ListItem", "item": item})).collect();
            format!(
                "<script type=application/ld+json>{}</script>",
                json!({"@type": "ItemList", "itemListElement": items})
            )
        },
        |items| {
            let mut all: Value = (1001..).zip(items).map(|(id, item)| (format!("Book:{id}"), item)).collect();
            all["User:7"] = json!({"name": "Ann"});
            format!("<script type=application/json>{}</script>", json!({"state": all}))
        },
    ];
    let item = |(name, price): &(&str, Option<f64>)| json!({"name": name, "offer": {"price": price}, "path": format!("/p/{name}"), "token": "hush"});
    let record = |(name, price): &(&str, Option<f64>)| json!({"title": name, "price": price, "link": format!("https://shop.example/p/{name}")});
    let (first, second) = (
        [("aa", Some(1.5)), ("bb", Some(1.5)), ("cc", Some(3.0))],
        [("dd", Some(4.0)), ("ee", None), ("ff", Some(1.299))],
    );
    let schema = json!({"title": "string", "price": "number", "link": "url"});
    for layout in layouts {
        let page = |rows: &[_]| format!("<div id=app></div>{}", layout(rows.iter().map(item).collect()));
        for count in [1, 2] {
            let learner = Learner::new(schema.clone())
                .learn(&page(&first), first[..count].iter().map(record).collect());
            learner.reads(&page(&second), second.iter().map(record).collect());
            learner.refuses("<div id=app></div><script type=application/json>{}</script>", "no records");
        }
        let outline =
            with_page(&page(&first), |page| page.outline(&schema.to_string().parse().unwrap(), 9000));
        assert!(
            outline.contains("/p/cc") && (outline.contains("JSON-LD") || !outline.contains("hush")),
            "{outline}"
        );
    }
}
