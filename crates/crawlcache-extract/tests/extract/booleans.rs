//! Booleans, which are learned from what tells true examples from false ones.

use serde_json::{Value, json};

use crate::layouts::framed;
use crate::support::Learner;

fn page(number: usize, status: &str) -> String {
    framed(
        &format!("Lamp no{number}"),
        &format!("<i class=icon aria-hidden=true></i><p class=cena>{number}0 zł</p>{status}<hr>"),
    )
}

fn taught(field: &str, kind: &str, examples: &[(&str, bool)]) -> Learner {
    let mut learner = Learner::new(json!({ "name": "string", "price": "number", field: kind }));
    for (number, (status, value)) in (1..).zip(examples) {
        learner = learner.learn(
            &page(number, status),
            json!({ "name": format!("Lamp no{number}"), "price": number * 10, field: value }),
        );
    }
    learner
}

#[track_caller]
fn says(learner: &Learner, field: &str, status: &str) -> Value {
    let read = learner.read(&page(9, status));
    assert_eq!(read[0]["price"], 90.0, "{read}");
    assert_eq!(
        read[0][field].is_null(),
        read[0]["_unclear"][field].is_string(),
        "{read} by {}",
        json!(learner.set)
    );
    read[0][field].clone()
}

#[test]
fn one_value_teaches_nothing_by_coincidence() {
    for status in [
        "<p class=stan>Dostępny</p>",
        "<div data-lazy=true>Yes</div>",
        r#"<script type=application/json>{"showStock": true}</script>"#,
    ] {
        let examples = [(status, true); 3];
        assert_eq!(says(&taught("in_stock", "boolean?", &examples), "in_stock", status), Value::Null);
        taught("in_stock", "boolean", &examples).refuses(&page(9, status), "add one in which it is false");
    }
    assert_eq!(
        says(&taught("free_shipping", "boolean?", &[("<p>In stock", true)]), "free_shipping", "<p>In stock"),
        Value::Null
    );
}

#[test]
fn plain_words_need_one_example() {
    let learner = taught("in_stock", "boolean?", &[("<p class=s>In stock</p>", true)]);
    for (status, value) in
        [("Sold out", json!(false)), ("Only 3 left", json!(true)), ("Back in May", Value::Null)]
    {
        assert_eq!(says(&learner, "in_stock", &format!("<p class=s>{status}</p>")), value);
    }
    let row = |answer| format!("<table><tr><th>Garden<td>{answer}<tr><th>Garage<td>Yes</table>");
    assert_eq!(says(&taught("garden", "boolean?", &[(&row("Yes"), true)]), "garden", &row("No")), false);
}

#[test]
fn data_that_always_says_in_stock_does_not_outlast_the_page() {
    let status = |text| {
        format!("<link itemprop=availability href=https://schema.org/InStock><p class=stock>{text}</p>")
    };
    let learner = taught("in_stock", "boolean?", &[(&status("Dostępny"), true)]);
    assert_eq!(says(&learner, "in_stock", &status("Dostępny")), true);
    assert_eq!(says(&learner, "in_stock", &status("Wyprzedany")), Value::Null);
}

#[test]
fn examples_teach_any_wording_or_markup() {
    for field in ["in_stock", "dostepny"] {
        for (yes, no) in [
            ("<p class=stan>Dostępny</p>", "<p class=stan>Niedostępny</p>"),
            ("<p>在庫あり</p>", "<p>在庫なし</p>"),
            ("<button>Add to cart</button>", "<a class=notify>Notify me</a>"),
            ("<button class=b>Kup</button>", "<button class=b disabled>Kup</button>"),
            ("", "<div class=brak>Brak w magazynie</div>"),
            ("<span class='dot green'></span>", "<span class='dot red'></span>"),
            ("<p class=x>Zostało 3 szt.</p>", "<p class=x>Zostało 0 szt.</p>"),
            ("<p class=x hidden>Brak</p>", "<p class=x>Brak</p>"),
            ("<p class=s>Out of stock</p>", "<p class=s>In stock</p>"),
        ] {
            for examples in [[(yes, true), (no, false)], [(no, false), (yes, true)]] {
                let learner = taught(field, "boolean?", &examples);
                assert_eq!(
                    [says(&learner, field, &yes.replace('3', "12")), says(&learner, field, no)],
                    [true, false],
                    "{yes} {}",
                    json!(learner.set)
                );
            }
        }
    }
}

#[test]
fn wording_that_no_example_had_is_unclear_whatever_else_fits() {
    let status = |text, badge| {
        format!("<p class=stan>{text}</p>{}", if badge { "<b class=promo>Hit</b>" } else { "" })
    };
    let learner =
        taught("in_stock", "boolean?", &[(&status("Dostępny", true), true), (&status("Brak", false), false)]);
    assert_eq!(says(&learner, "in_stock", &status("Wycofany", true)), Value::Null);
    assert_eq!(says(&learner, "in_stock", &status("Brak", true)), Value::Null);
    let learner = learner.learn(
        &page(3, &status("Tylko 3 szt.", false)),
        json!({"name": "Lamp no3", "price": 30, "in_stock": true}),
    );
    assert_eq!(says(&learner, "in_stock", &status("Brak", true)), false);
    assert_eq!(says(&learner, "in_stock", &status("Tylko 12 szt.", false)), true);
}
