use serde_json::json;

use crate::support::Learner;

fn in_site(content: &str) -> String {
    format!(
        "<title>Shop</title><header class=top><a href=/>Home</a></header><div id=page>{content}</div><footer><p>© Shop</footer>"
    )
}

fn product(title: &str, rest: &str) -> String {
    in_site(&format!("<div class=product><h1>{title}</h1><div class=gallery></div>{rest}</div>"))
}

fn cards(cards: &[(&str, &str)]) -> String {
    let card = |(name, price): &(&str, &str)| {
        format!("<li class=card><a href='/p/{name}'>{name}</a><div>{price}</div></li>")
    };
    in_site(&format!(
        "<h1>All</h1><ul class=results>{}</ul><ul class=pager><li><a href=/2>Next</a></ul>",
        cards.iter().map(card).collect::<String>()
    ))
}

#[test]
fn labels_hold_when_rows_move() {
    let table = |rows: &str| product("T", &format!("<table>{rows}</table>"));
    let learner = Learner::new(json!({"isbn": "string", "pages": "integer?"})).learn(
        &table("<tr><td>ISBN<td>111<tr><td>Pages<td>412<tr><td>Year<td>1965"),
        json!({"isbn": "111", "pages": 412}),
    );
    learner.reads(
        &table("<tr><td>Year<td>1815<tr><td>Pages<td>1,024<tr><td>ISBN<td>222"),
        json!([{"isbn": "222", "pages": 1024}]),
    );
    learner.reads(&table("<tr><td>ISBN<td>333<tr><td>Year<td>1900"), json!([{"isbn": "333", "pages": null}]));
    learner.reads(
        &table("<tr><td>ISBN<td>333<tr><td>Pages<td><tr><td>1900<td>x"),
        json!([{"isbn": "333", "pages": null}]),
    );
    learner.refuses(&table("<tr><td>Year<td>1900<tr><td>Pages<td>7"), r#"lacks the field "isbn""#);
}

#[test]
fn values_inside_a_text() {
    let page = |text| product("T", &format!("<p>{text}</p>"));
    let learner =
        Learner::new(json!({"author": "string", "year": "integer", "tags": ["string"], "rating": "number"}))
            .learn(
                &page("by Frank Herbert (1965)<br>Tags: sf, desert<br><i>4.5 out of 5</i>"),
                json!({"author": "Frank Herbert", "year": 1965, "tags": ["sf", "desert"], "rating": 4.5}),
            );
    learner.reads(
        &page("by Jane Austen (1815)<br>Tags: love, wit, village life<br><i>3 out of 5</i>"),
        json!([{"author": "Jane Austen", "year": 1815, "tags": ["love", "wit", "village life"], "rating": 3.0}]),
    );
}

#[test]
fn attributes_meta_tags_and_json_ld() {
    let page = |id: u32, stars| {
        let data = json!([{"@type": "Organization", "sku": "org"}, {"@type": "Product", "sku": format!("S{id}"), "offers": {"price": format!("{id}.50")}}]);
        let head = format!(
            "<meta property=og:brand content='Brand {id}'><script type=application/ld+json>{data}</script>"
        );
        head + &product("T", &format!("<img class=cover src='../i/{id}.png'><p class='stars {stars}'></p>"))
    };
    let schema =
        json!({"sku": "string", "price": "number", "brand": "string", "image": "string", "stars": "string"});
    Learner::new(schema).learn(&page(7, "Two"), json!({"sku": "S7", "price": 7.5, "brand": "Brand 7", "image": "../i/7.png", "stars": "Two"})).reads(
        &page(8, "Five"),
        json!([{"sku": "S8", "price": 8.5, "brand": "Brand 8", "image": "https://shop.example/i/8.png", "stars": "Five"}]),
    );
}

#[test]
fn a_list_of_one_grows() {
    let page = |tags: &[&str]| {
        product(
            "T",
            &format!(
                "<p><b>Genres:</b> {}<p><b>Also:</b> <a>no</a>",
                tags.iter().map(|tag| format!("<a>{tag}</a> ")).collect::<String>()
            ),
        )
    };
    Learner::new(json!({"kinds": ["string"]}))
        .learn(&page(&["sf"]), json!({"kinds": ["sf"]}))
        .reads(&page(&["a", "b", "c"]), json!([{"kinds": ["a", "b", "c"]}]));
}

#[test]
fn an_example_shows_how_the_site_spells_numbers() {
    let page = |price| product("T", &format!("<b class=price>{price} €</b>"));
    let learner = Learner::new(json!({"price": "number"})).learn(&page("15"), json!({"price": 15}));
    learner.refuses(&page("1.299"), "may mean 1.299 or 1299");
    learner.learn(&page("9,95"), json!({"price": 9.95})).reads(&page("1.299"), json!([{"price": 1299.0}]));
}

#[test]
fn a_coincidence_is_refused_until_an_example_settles_it() {
    let page = |was, now| product("T", &format!("<s class=was>{was}</s><b class=now>{now}</b>"));
    let learner = Learner::new(json!({"cost": "number"})).learn(&page(9, 9), json!({"cost": 9}));
    learner.reads(&page(8, 8), json!([{"cost": 8.0}]));
    learner.refuses(&page(8, 6), "give both");
    learner.learn(&page(8, 6), json!({"cost": 6})).reads(&page(5, 4), json!([{"cost": 4.0}]));
}

#[test]
fn a_sale_price_comes_before_the_usual_one() {
    let page = |prices| product("T", prices);
    let learner = Learner::new(json!({"price": "number"}))
        .learn(&page("<b class=price>$9</b>"), json!({"price": 9}))
        .learn(&page("<b class=price>$8</b><i class=sale>$6</i>"), json!({"price": 6}));
    learner.reads(&page("<b class=price>$7</b>"), json!([{"price": 7.0}]));
    learner.reads(&page("<b class=price>$7</b><i class=sale>$5</i>"), json!([{"price": 5.0}]));
}

#[test]
fn a_page_taught_again_is_corrected() {
    let page = product("T", "<b class=one>1</b><i class=two>2</i>");
    let learner =
        Learner::new(json!({"n": "integer"})).learn(&page, json!({"n": 1})).learn(&page, json!({"n": 2}));
    learner.reads(&product("U", "<b class=one>3</b><i class=two>4</i>"), json!([{"n": 4}]));
    learner.refuses(&product("U", "<b class=one>3</b>"), "");
}

#[test]
fn other_templates_are_refused() {
    let learner =
        Learner::new(json!({"title": "string"})).learn(&product("Dune", "<p>Sand"), json!({"title": "Dune"}));
    learner.reads(&product("Emma", ""), json!([{"title": "Emma"}]));
    for other in [
        cards(&[("a", "1")]),
        in_site("<h1>About us</h1><p>We sell"),
        "<h1>Access denied</h1><p>Go away".into(),
    ] {
        learner.refuses(&other, "another template");
    }
}

#[test]
fn a_missing_value_never_shifts_its_neighbours() {
    let schema = json!({"name": "string", "price": "number", "link": "url"});
    let record = |name: &str, price: Option<f64>| json!({"name": name, "price": price, "link": format!("https://shop.example/p/{name}")});
    let first = cards(&[("aa", "$1.50"), ("bb", "$1.50"), ("cc", "$3")]);
    for examples in [json!([record("aa", Some(1.5)), record("bb", Some(1.5))]), record("aa", Some(1.5))] {
        let learner = Learner::new(schema.clone()).learn(&first, examples);
        let expected = json!([record("dd", Some(4.0)), record("ee", None), record("ff", Some(6.0))]);
        learner.reads(&cards(&[("dd", "$4"), ("ee", ""), ("ff", "$6")]), expected);
        learner.reads(&cards(&[("gg", "$7")]), json!([record("gg", Some(7.0))]));
        learner.refuses(&cards(&[("dd", ""), ("ee", "")]), r#"lacks the field "price""#);
        learner.refuses(
            &product("T", "<ul class=related><li class=card><a href=/p/x>x</a><div>$1</div></ul>"),
            "",
        );
    }
}

#[test]
fn tables_grids_and_records_that_span_rows() {
    type Layout = fn(&[(&str, u32)]) -> String;
    let layouts: [Layout; 4] = [
        |rows| {
            format!(
                "<table><tr><td>Name<td>Score{}</table>",
                rows.iter().map(|(name, n)| format!("<tr><td>{name}<td>{n}")).collect::<String>()
            )
        },
        |rows| {
            format!(
                "<table>{}</table>",
                rows.iter()
                    .map(|(name, n)| format!(
                        "<tr class=item><td><a>{name}</a><tr><td><span>{n} points</span><tr>"
                    ))
                    .collect::<String>()
            )
        },
        |rows| {
            format!(
                "<dl>{}</dl>",
                rows.iter().map(|(name, n)| format!("<dt>{name}<dd>{n}")).collect::<String>()
            )
        },
        |rows| {
            let cell = |(name, n): &(&str, u32)| format!("<div class=tile><h3>{name}</h3><p>{n}</div>");
            rows.chunks(2)
                .map(|row| format!("<div class=row>{}</div>", row.iter().map(cell).collect::<String>()))
                .collect()
        },
    ];
    for layout in layouts {
        let learner = Learner::new(json!({"name": "string", "n": "integer"})).learn(
            &in_site(&layout(&[("aa", 11), ("bb", 12), ("cc", 13)])),
            json!([{"name": "aa", "n": 11}, {"name": "bb", "n": 12}]),
        );
        let expected = json!([{"name": "dd", "n": 4}, {"name": "ee", "n": 5}, {"name": "ff", "n": 6}]);
        learner.reads(&in_site(&layout(&[("dd", 4), ("ee", 5), ("ff", 6)])), expected);
    }
}

#[test]
fn a_wrong_example_names_the_field_and_the_nearest_text() {
    let page = product("Dune Messiah", "<b>$9.99</b>");
    for (example, why) in [
        (
            json!({"title": "Dune Mesiah"}),
            r#"field "title": "Dune Mesiah" is not on the page; the nearest text is "Dune Messiah""#,
        ),
        (json!({"price": 9.98}), r#"field "price": 9.98 is not on the page; the nearest text is "$9.99""#),
        (json!({"price": "cheap"}), r#"field "price": "cheap" is not a number"#),
        (json!({"titel": "Dune"}), r#"no field "titel"; it has price, title"#),
        (json!({"title": ["a", "b"]}), "not a list"),
        (json!({}), "no values"),
        (json!("Dune"), "must be an object"),
    ] {
        let error = Learner::new(json!({"title": "string", "price": "number"}))
            .try_learn(&page, example)
            .unwrap_err();
        assert!(error.to_string().contains(why), "{error}");
    }
}

#[test]
fn odd_names_and_labels_stay_text() {
    let page =
        |value| product("T", &format!(r#"<o:p class='a"b;c|d ::x'><b>It's "odd" \ (|;):</b> {value}</o:p>"#));
    Learner::new(json!({"it": "string"}))
        .learn(&page("It’s one"), json!({"it": "it's ONE"}))
        .reads(&page("two"), json!([{"it": "two"}]));
}

#[test]
fn what_varies_round_a_value_does_not_matter() {
    let page = |band, cuisine, label| {
        product("T", &format!("<p class=facts>{band} · {cuisine}<p><b>{label}</b> <a>Ann</a>"))
    };
    Learner::new(json!({"cuisine": "string", "cook": "string"}))
        .learn(&page("€€", "Thai", "Chef:"), json!({"cuisine": "Thai", "cook": "Ann"}))
        .reads(&page("€", "Greek", "Chefs:"), json!([{"cuisine": "Greek", "cook": "Ann"}]));
}

#[test]
fn a_private_page_leaves_no_words_in_the_set() {
    let layouts = [
        "<div><h2>NAME Smith</h2><p>VALUE</p><p>other</p></div>",
        "<div><b>Balance for NAME:</b> <i>VALUE</i><b>Due:</b> <i>other</i></div>",
        "<div><b>NAME's balance:</b> <i>VALUE</i><b>Due:</b> <i>other</i></div>",
        "<div><b>NAME Smith:</b> <i>VALUE</i></div>",
        "<p class=a>Balance of NAME: VALUE, said NAME",
        "<div><b>NAME:</b> <i>VALUE</i><b>Due:</b> <i>other</i></div>",
        "<table><tr><th>NAME balance<td>VALUE<tr><th>Due<td>other</table>",
        "<p class=a>NAME: VALUE",
        "<p class=a>Dear NAME VALUE NAME",
        "<div id=VALUE><p><a href=/NAME/bills data-testid=user-90210>VALUE</a></div>",
        r#"<p>other</p><script type=application/json>{"user90210": {"a": "VALUE"}, "b": "VALUE"}</script>"#,
    ];
    for layout in layouts {
        let page = |name, value| layout.replace("NAME", name).replace("VALUE", value);
        let learner = Learner::new(json!({ "balance": "string" }))
            .learn(&page("Alice", "overdrawn"), json!({ "balance": "overdrawn" }));
        let stored = json!([learner.set, learner.evidence]).to_string().to_lowercase();
        assert!(
            !["alice", "smith", "overdrawn", "90210"].iter().any(|word| stored.contains(word)),
            "{stored}"
        );
        learner.reads(&page("Alice", "healthy"), json!([{ "balance": "healthy" }]));
    }
}

#[test]
fn a_price_that_is_struck_out_is_not_the_price() {
    let page = |price: &str| format!("<div id=item><h1>Dune</h1><p class=price>{price}</p></div>");
    let learner =
        Learner::new(json!({ "price": "number" })).learn(&page("<b>$9.50</b>"), json!({ "price": 9.5 }));
    learner.reads(&page("<del><b>$12.00</b></del> <ins><b>$8.00</b></ins>"), json!([{ "price": 8.0 }]));
    learner.refuses(&page("<b>$12.00</b> <b>$8.00</b>"), "unclear");
}

#[test]
fn a_former_price_is_not_taken_when_the_new_one_looks_different() {
    let page = |price: &str| format!("<div id=item><h1>Dune</h1><p><span class=amount>{price}</p></div>");
    let sale = |old: &str| page("").replace("<span class=amount>", &format!("{old} <i class=red>$8.00</i>"));
    let sales = [
        "<s><span class=amount>$12.00</span></s>",
        "<span class='amount old-price'>$12.00</span>",
        "<span class=amount style='text-decoration: line-through'>$12.00</span>",
    ];
    for sale in sales.map(sale) {
        let learner =
            Learner::new(json!({ "price": "number" })).learn(&page("$9.50"), json!({ "price": 9.5 }));
        learner.refuses(&sale, "struck out");
        let learner = learner.learn(&sale, json!({ "price": 8 }));
        learner.reads(&sale.replace("$8", "$7"), json!([{ "price": 7.0 }]));
        learner.reads(&page("$3.50"), json!([{ "price": 3.5 }]));
        Learner::new(json!({ "before": "number" }))
            .learn(&sale, json!({ "before": 12 }))
            .reads(&sale.replace("$12", "$13"), json!([{ "before": 13.0 }]));
    }
}

#[test]
fn a_number_is_refused_in_a_format_that_no_example_had() {
    let page =
        |price: &str| format!("<div id=item><h1>Dune</h1><p><span class=amount{price}</span></p></div>");
    let learned = |price, value: f64| {
        Learner::new(json!({ "price": "number" })).learn(&page(price), json!({ "price": value }))
    };
    for (price, why) in
        [(">99¢", "cents"), (">99p each", "cents"), (">Save 99%", "percentage"), (" hidden>$99", "hidden")]
    {
        learned(">$9.50", 9.5).refuses(&page(price), why);
        learned(price, 99.0).reads(&page(&price.replace("99", "45")), json!([{ "price": 45.0 }]));
    }
    learned(">$9.50", 9.5).refuses(&page(">$3.25 p/m"), "which no example had");
}

#[test]
fn json_keys_that_agreed_in_every_example_must_go_on_agreeing() {
    let page = |now: u32, list: u32| {
        let data = json!({ "props": { "item": { "current": now, "list": list } } });
        format!("<div id=app></div><script id=__NEXT_DATA__ type=application/json>{data}</script>")
    };
    let learner = Learner::new(json!({ "price": "number" })).learn(&page(12, 12), json!({ "price": 12 }));
    learner.reads(&page(9, 9), json!([{ "price": 9.0 }]));
    learner.refuses(&page(5, 8), "its selectors give both");
    learner.learn(&page(5, 8), json!({ "price": 5 })).reads(&page(4, 7), json!([{ "price": 4.0 }]));
}

#[test]
fn a_missing_row_is_not_replaced_by_the_next() {
    let page = |rows: &[(&str, &str)]| {
        let rows = rows.iter().map(|(label, value)| format!("<div><h4>{label}</h4><p>{value}</p></div>"));
        format!("<main><h1>Lamp</h1><div class=specs>{}</div></main>", rows.collect::<String>())
    };
    Learner::new(json!({ "maker": "string", "colour": "string?" }))
        .learn(
            &page(&[("Maker", "Acme"), ("Shade", "Red"), ("Mass", "Low")]),
            json!({ "maker": "Acme", "colour": "Red" }),
        )
        .reads(&page(&[("Maker", "Bolt"), ("Mass", "High")]), json!([{ "maker": "Bolt", "colour": null }]));
}

#[test]
fn metadata_gives_way_to_a_fuller_text() {
    let page = |first: &str, more: &str| {
        format!(
            r#"<script type=application/ld+json>{{"@type": "Restaurant", "cuisine": "{first}"}}</script>
            <h1>Inn</h1><p class=facts>€€ · {first}{more}"#
        )
    };
    Learner::new(json!({ "cuisine": "string" }))
        .learn(&page("Thai", ""), json!({ "cuisine": "Thai" }))
        .reads(&page("Tuscan", ", Seafood"), json!([{ "cuisine": "Tuscan, Seafood" }]));
}

#[test]
fn masked_labels_still_tell_rows_apart() {
    for row in ["<li>LABEL: VALUE", "<li><b>LABEL:</b> VALUE", "<li><b>LABEL</b><i>VALUE</i>"] {
        let page = |rows: &[(&str, &str)]| {
            let rows = rows.iter().map(|(label, value)| row.replace("LABEL", label).replace("VALUE", value));
            format!("<main><h1>Lampe</h1><ul id=daten>{}</ul></main>", rows.collect::<String>())
        };
        Learner::new(json!({ "colour": "string" }))
            .learn(
                &page(&[("Farbe des Kabels", "Grau"), ("Farbe des Schirms", "Rot")]),
                json!({ "colour": "Rot" }),
            )
            .reads(
                &page(&[("Farbe des Schirms", "Blau"), ("Farbe des Kabels", "Gelb")]),
                json!([{ "colour": "Blau" }]),
            );
    }
}
