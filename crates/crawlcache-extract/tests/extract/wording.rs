//! Text round a value, and values that are cut or hidden.

use serde_json::{Value, json};

use crate::layouts::framed;
use crate::support::Learner;

fn page(price: &str) -> String {
    framed("T", &format!("<div class=gallery></div><p class=price>{price}</p><form class=buy></form>"))
}

fn taught(kind: &str, examples: &[(&str, Value)]) -> Learner {
    let learn = |learner: Learner, (text, value): &(&str, Value)| {
        learner.learn(&page(text), json!({ "price": value }))
    };
    examples.iter().fold(Learner::new(json!({ "price": kind })), learn)
}

#[test]
fn text_that_no_example_had_is_never_dropped() {
    for (example, strangers) in [
        (
            "12,50 zł",
            &[
                "1 299 €",
                "od 60 zł",
                "60 zł / mies.",
                "2 Md de vues",
                "60+ zł",
                "Darmowa dostawa od <b>60 zł</b>",
            ][..],
        ),
        ("$12.50", &["We deliver free above $60", "Save $60", "CA$60", "$60 off", "月々$60"]),
        ("<b>12,50</b> zł", &["<b>1 299</b> €", "<b>850</b> tys. sztuk", "od <b>60</b> zł"]),
        ("<span class=amount>12,50</span><i>zł</i>", &["<span class=amount>1 299</span><i>€</i>"]),
    ] {
        let learner = taught("number", &[(example, json!(12.5))]);
        learner.reads(&page(&example.replace("12", "7")), json!([{ "price": 7.5 }]));
        strangers.iter().for_each(|text| learner.refuses(&page(text), "which no example had"));
    }
}

#[test]
fn examples_teach_the_wording() {
    let learner = taught("number", &[("12,50 zł", json!(12.5)), ("Cena: od 8 zł brutto", json!(8))]);
    for (text, value) in
        [("od 60 zł", 60.0), ("Cena: 9,99 zł", 9.99), ("850 tys. zł", 850e3), ("Price: 3", 3.0)]
    {
        learner.reads(&page(text), json!([{ "price": value }]));
    }
    assert!(!json!(learner.set).to_string().contains("brutto"));
    taught("number", &[("12,50 zł", json!(12.5)), ("8 €", json!(8))])
        .reads(&page("£3"), json!([{ "price": 3.0 }]));
    taught("integer", &[("12 opinii", json!(12))]).reads(&page("2 opinie"), json!([{ "price": 2 }]));
    taught("number", &[("$1.2M", json!(1_200_000))]).reads(&page("$850,000"), json!([{ "price": 850e3 }]));
}

#[test]
fn a_date_may_have_a_weekday_and_a_time_but_no_other_words() {
    let learner = taught("date", &[("Dodano 3 marca 2024", json!("2024-03-03"))]);
    learner.reads(&page("Dodano wtorek, 9 lipca 2024, 10:30 CET"), json!([{ "price": "2024-07-09" }]));
    learner.refuses(&page("Wygasa 9 lipca 2024"), "wygasa");
}

#[test]
fn a_string_of_figures_gains_no_phrase() {
    for (example, other, longer) in [
        ("$299.99", "$5", "$299.99 Add to cart to see final price"),
        ("299 zł", "1 299,50 zł", "299 zł Dodaj do koszyka"),
        ("(555) 123-4567", "(212) 555-0100", "(212) 555-0100 Call us today"),
    ] {
        let learner = taught("string", &[(example, json!(example))]);
        learner.reads(&page(other), json!([{ "price": other }]));
        learner.refuses(&page(longer), "no example had");
    }
}

#[test]
fn an_unclear_optional_field_leaves_the_rest() {
    let learner = Learner::new(json!({"title": "string", "price": "number?"}))
        .learn(&page("$5"), json!({"title": "T", "price": 5}));
    let unclear = json!({"price": r#""from $6" comes with "from", which no example had"#});
    learner.reads(&page("from $6"), json!([{"title": "T", "price": null, "_unclear": unclear}]));
}

#[test]
fn a_title_is_not_cut_where_its_metadata_is() {
    let page = |meta: &str, title: &str| {
        format!(
            "<title>{title}</title><meta property=\"og:title\" content=\"{meta}\">{}",
            framed(title, "<p class=by>x")
        )
    };
    let learner =
        Learner::new(json!({"title": "string"})).learn(&page("Rain", "Rain"), json!({"title": "Rain"}));
    for (meta, title) in [
        (r#"She said "no" to it"#, r#"She said "no" to it"#),
        (r#"Why "x=1" fails"#, r#"Why "x=1" fails"#),
        ("A long", "A long day"),
    ] {
        learner.reads(&page(meta, title), json!([{"title": title}]));
    }
}

#[test]
fn a_price_in_metadata_does_not_outvote_the_one_shown() {
    let page = |data, shown| {
        let data = format!(
            r#"<meta itemprop=price content={data}><script type=application/ld+json>{{"@type":"Product","offers":{{"price":{data}}}}}</script>"#
        );
        data + &framed("T", &format!("<p class=box>${shown}"))
    };
    let learner = Learner::new(json!({"price": "number"})).learn(&page(5, 5), json!({"price": 5}));
    learner.reads(&page(7, 7), json!([{"price": 7.0}]));
    learner.refuses(&page(7, 6), "unclear");
}

#[test]
fn a_value_is_learned_from_any_data_that_a_page_embeds() {
    type Embed = fn(Value) -> String;
    let ways: [Embed; 3] = [
        |data| {
            format!(
                "<script>self.__next_f.push([1,{}])</script>",
                json!(format!("5:{}\n", json!(["$", "$L1", null, data])))
            )
        },
        |data| format!("<script>start(); var page = {data};</script>"),
        |data| format!("<div data-page='{data}'></div>"),
    ];
    for embed in ways {
        let page = |price| framed("T", &embed(json!({"product": {"price": price}})));
        Learner::new(json!({"price": "number"}))
            .learn(&page(12.5), json!({"price": 12.5}))
            .reads(&page(9.0), json!([{"price": 9.0}]));
    }
}

#[test]
fn one_row_stands_for_its_list() {
    type Card = fn(usize, &str) -> String;
    let cards: [Card; 4] = [
        |at, inside| format!("<li class='card n{at}'>{inside}</li>"),
        |at, inside| format!("<article><p class='stars s{}'></p>{inside}</article>", at.min(5)),
        |at, inside| format!("<div class=card>{}{inside}</div>", if at == 1 { "<em>New</em>" } else { "" }),
        |at, inside| {
            format!(
                "{}<div class=col>{inside}</div>{}",
                if at % 3 == 1 { "<div class=line>" } else { "" },
                if at % 3 == 0 { "</div>" } else { "" }
            )
        },
    ];
    for (card, (schema, example)) in cards.into_iter().flat_map(|card| {
        [
            (card, (json!({"name": "string", "price": "integer"}), json!({"name": "Lamp no1", "price": 27}))),
            (card, (json!({"name": "string"}), json!({"name": "Lamp no1"}))),
        ]
    }) {
        let inside =
            |at: usize| format!("<h3><a href=/p>Lamp no{at}</a></h3><b class=price>${}</b>", 26 + at);
        let list: String = (1..=27).map(|at| card(at, &inside(at))).collect();
        let html = format!(
            "<title>27 lamps</title>{}",
            framed("All 27 lamps", &format!("<section id=all>{list}</section>"))
        );
        let learner = Learner::new(schema).learn(&html, example);
        assert_eq!(learner.read(&html).as_array().map(Vec::len), Some(27), "{}", json!(learner.set));
    }
}
