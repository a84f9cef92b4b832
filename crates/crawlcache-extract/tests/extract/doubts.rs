//! What is refused because it would be a guess.

use crawlcache_extract::Schema;
use crawlcache_extract::learn::{Example, Trust};
use serde_json::json;

use crate::layouts::framed;
use crate::support::{Learner, with_page};

#[test]
fn a_count_holds_only_among_as_many_as_the_examples_had() {
    type Layout = fn(&[&str]) -> String;
    let layouts: [Layout; 5] = [
        |rows| format!("<p class=facts>{}</p>", rows.join(" · ")),
        |rows| format!("<ul class=facts><li>{}</ul>", rows.join("<li>")),
        |rows| format!("<p class=facts>{}</p>", rows.join("<br>")),
        |rows| format!("<div class=facts><p class=fact>{}</div>", rows.join("<p class=fact>")),
        |rows| format!("<p></p><script type=application/json>{}</script>", json!({ "facts": rows })),
    ];
    for (layout, at) in layouts.into_iter().flat_map(|layout| [(layout, 0), (layout, 1)]) {
        let page = |rows: &[&str]| framed("T", &layout(rows));
        let (first, second) = (["Oak", "Red", "Tall"], ["Ash", "Blue", "Low"]);
        let learner = Learner::new(json!({"it": "string?"})).learn(&page(&first), json!({"it": first[at]}));
        learner.reads(&page(&second), json!([{"it": second[at]}]));
        learner.refuses(&page(&["Blue", "Low"]), "no example had it among 2");
        learner.refuses(&page(&["New", "Ash", "Blue", "Low"]), "no example had it among 4");
        learner
            .learn(&page(&first[..2]), json!({"it": first[at]}))
            .reads(&page(&second[..2]), json!([{"it": second[at]}]));
    }
}

#[test]
fn a_row_that_looks_like_no_other_may_have_more_after_it() {
    let page = |rows: &[&str]| framed("T", &format!("<ul class=facts><li>{}</ul>", rows.join("<li>")));
    let learner = Learner::new(json!({"it": "string"})).learn(&page(&["Oak", "12 kg"]), json!({"it": "Oak"}));
    learner.reads(&page(&["Ash", "9 kg", "2 m"]), json!([{"it": "Ash"}]));
    learner.refuses(&page(&["9 kg"]), "by counting");
    learner.refuses(&page(&["New", "Ash", "9 kg"]), "by counting");
}

#[test]
fn a_count_does_not_shift_within_a_record() {
    let page =
        |rows: &[&str]| framed("T", &format!("<table id=all><tr><td>{}</table>", rows.join("<tr><td>")));
    let learner = Learner::new(json!({"wood": "string", "colour": "string"})).learn(
        &page(&["Oak<td>Red", "Ash<td>Blue"]),
        json!([{"wood": "Oak", "colour": "Red"}, {"wood": "Ash", "colour": "Blue"}]),
    );
    learner.reads(&page(&["Elm<td>Grey"]), json!([{"wood": "Elm", "colour": "Grey"}]));
    learner.refuses(&page(&["Elm<td>Grey", "New<td>Fir<td>Pink"]), "in record 2, it is found by counting");
}

#[test]
fn a_model_is_not_believed_against_the_page() {
    let schema: Schema = r#"{"author": "string", "publisher": "string", "price": "number"}"#.parse().unwrap();
    let html = framed(
        "Dune",
        "<p><s>$12</s> <b>$9</b><table><tr><th>Author<td>Frank<tr><th>Publisher<td>Ace</table><ul id=related><li>$3</ul>",
    );
    let fault = |author, publisher, price| {
        let record = json!({"author": author, "publisher": publisher, "price": price});
        with_page(&html, |page| {
            Example::new(&schema, page, &record, Trust::Partial).err().map(|it| it.to_string())
        })
    };
    assert_eq!(fault("Frank", "Ace", 9), None);
    for (fault, why) in [
        (fault("Author", "Ace", 9), "is its label"),
        (fault("Ace", "Frank", 9), r#"is labelled as the "publisher""#),
        (fault("Frank", "Ace", 12), "is struck out"),
        (fault("Frank", "Ace", 3), "belongs to a related item"),
    ] {
        assert!(fault.as_ref().is_some_and(|fault| fault.contains(why)), "{fault:?}");
    }
}

#[test]
fn a_model_is_held_to_what_the_page_declares() {
    let schema: Schema = r#"{"title": "string", "author": "string", "editor": "string", "phone": "string", "price": "number"}"#.parse().unwrap();
    let data = r#"<script type=application/ld+json>{"@type": "Book", "name": "Dune", "offers": {"price": 9}}</script>"#;
    let rest = "<p>Paperback<p>Bob Ray<p><i>$9</i><p>Shipping <i>$4</i><p>555-1";
    for (markup, given, why) in [
        (data, json!({"title": "Dune", "price": 9}), None),
        (data, json!({"price": 4}), Some(r#"the page gives, which is "9""#)),
        (data, json!({"title": "Paperback"}), Some(r#"which is "Dune""#)),
        (&data.replace('9', "11"), json!({"price": 9}), None),
        ("<b itemprop=author>Ann Lee</b>", json!({"author": "Bob Ray"}), Some(r#"which is "Ann Lee""#)),
        ("<p>Author: Ann Lee", json!({"author": "Bob Ray"}), Some(r#"which is "Ann Lee""#)),
        ("<p><b>Author:</b> Ray, Bob", json!({"author": "Bob Ray"}), None),
        ("<p>Price: $12<p>Sale price: $8", json!({"price": 8}), None),
        ("", json!({"author": "Bob Ray", "editor": "Bob Ray"}), Some("is also given as")),
        ("<p>Bob Ray", json!({"author": "Bob Ray", "editor": "Bob Ray"}), None),
        ("<footer>Call 555-9</footer>", json!({"phone": "555-9"}), Some("header, menu or footer")),
        ("<footer>Call 555-1</footer>", json!({"phone": "555-1"}), None),
    ] {
        let html = framed("Dune", &format!("{rest}<hr>{markup}"));
        let fault = with_page(&html, |page| {
            Example::new(&schema, page, &given, Trust::Partial).err().map(|it| it.to_string())
        });
        assert!(
            fault
                .as_ref()
                .zip(why)
                .map_or(fault.is_none() && why.is_none(), |(fault, why)| fault.contains(why)),
            "{given}: {fault:?}"
        );
    }
}
