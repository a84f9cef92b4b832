use serde_json::{Value, json};

use crate::origin::{Origin, html, links, not_found, redirect};
use crate::support::{Ran, User};

pub const SCHEMA: &str = r#"{"title": "string", "price": "number", "tags": "list[string]"}"#;

pub fn book(title: &str, number: u32) -> String {
    format!(
        "<div class=book><h1>{title}</h1><p class=price>{number},50 €</p><ul class=tags><li>t{number}<li>new</ul></div>"
    )
}

/// `/book/1` to `/book/30`, linked from `/`.
pub fn shop() -> Origin {
    Origin::start(|seen, _| match seen.path.strip_prefix("/book/").map(str::parse) {
        Some(Ok(number)) => html(book(&format!("Book n{number}"), number)),
        Some(Err(_)) => html("<h1>Our books</h1><p>All 30 of them"),
        None if seen.path == "/" => {
            html(links((1..=30).map(|number| format!("/book/{number}"))) + &links(["/book/about"]))
        }
        None if seen.path == "/old" => redirect(301, "/book/7"),
        None => not_found(),
    })
}

pub fn lines(ran: &Ran) -> Vec<Value> {
    ran.out.lines().map(|line| serde_json::from_str(line).unwrap()).collect()
}

fn user_with_files() -> User {
    let user = User::new();
    user.write("schema.json", SCHEMA);
    user.write("1.html", book("Dune", 1));
    user.write("2.html", book("Emma", 2));
    user.write(
        "examples.json",
        r#"{"_url": "1.html", "title": "Dune", "price": 1.5, "tags": ["t1", "new"]}"#,
    );
    user
}

#[test]
fn urls_then_everything_cached() {
    let (site, user) = (shop(), user_with_files());
    let example = json!([{ "url": site.url("/book/1"), "records": { "title": "Book n1", "price": 1.5, "tags": ["t1", "new"] } }]);
    user.write("examples.json", example.to_string());
    let ran = user.run(&format!(
        "extract {} {} --schema schema.json --examples examples.json",
        site.url("/old"),
        site.url("/gone")
    ));
    let start = format!(
        r#"{{"title":"Book n7","price":7.5,"tags":["t7","new"],"_url":"{}","_fetched_at":"2"#,
        site.url("/old")
    );
    assert!(ran.out.starts_with(&start) && ran.out.ends_with("Z\"}\n"), "{}", ran.out);
    assert_eq!(ran.says("/gone: status 404").says("2 pages, 1 record, 0 refused, 1 not loaded").code, 1);

    user.crawl(&site.url("/"), "");
    site.take_log();
    let [one, many] =
        [1, 8].map(|jobs| user.run(&format!("extract /book/* --schema schema.json --jobs {jobs}")));
    assert_eq!((&one.out, lines(&many).len(), many.code, &*site.take_paths()), (&many.out, 30, 4, ""));
    many.says("/book/about: no selectors for this page: the page is of another template");
    many.says("31 pages, 30 records, 1 refused; 0 LLM calls made, 30 saved");
    user.run("stats").says("Extracted 63 pages, 2 refused; 0 LLM calls made, 61 saved");
    let document = user.run("extract /book/* --schema schema.json --output json").json();
    assert_eq!(
        (document["records"].as_array().unwrap(), &document["stats"]["refusals"]),
        (&lines(&many), &json!(1))
    );
    user.run("extract /none/* --schema schema.json").says("no cached page matches");
}

#[test]
fn cells_never_become_formulas_or_steer_a_terminal() {
    let user = user_with_files();
    user.write("3.html", book("=1+1;=2 \"x\" \u{1b}[2J\u{202e}", 3));
    let ran = user.run("extract 2.html 3.html --schema schema.json --examples examples.json --format csv");
    let expected = [
        r#""title","price","tags","_url","_fetched_at","_unclear""#,
        r#""Emma",2.5,"t2; new","2.html","","""#,
        r#""'=1+1;=2 ""x"" \u{1b}[2J\u{202e}",3.5,"t3; new","3.html","","""#,
    ];
    assert_eq!(ran.out.lines().collect::<Vec<_>>(), expected);
    let ran = user.run("extract 3.html --schema schema.json");
    assert!(ran.out.is_ascii() && lines(&ran)[0]["title"].as_str().unwrap().ends_with("\u{1b}[2J\u{202e}"));
}

#[test]
fn files_as_people_save_them() {
    let utf16 =
        |text: &str| format!("\u{feff}{text}").encode_utf16().flat_map(u16::to_le_bytes).collect::<Vec<u8>>();
    for examples in [
        "\u{feff}My examples\r\n\r\nTitle;PRICE;Tags;URL;\r\nDune;1,5;\"t1; new\";1.html;\r\n;;;\r\n".into(),
        utf16("file\ttitle\tprice\ttags\n1.html\t Dune \t1,50 €\t\"[\"\"t1\"\", \"\"new\"\"]\""),
        utf16(r#"{"1.html": {"title": "dune", "price": "1.50", "tags": ["t1", "new"]}}"#),
    ] {
        let user = user_with_files();
        user.write("schema.json", utf16(&SCHEMA.replace(", ", ",\r\n")));
        user.write("examples", examples);
        let ran = user.run("extract 2.html --schema schema.json --examples examples");
        assert_eq!(
            lines(&ran),
            [json!({ "title": "Emma", "price": 2.5, "tags": ["t2", "new"], "_url": "2.html" })],
            "{}",
            ran.err
        );
    }
}

#[test]
fn bad_input_is_named_and_nothing_is_stored() {
    let user = user_with_files();
    user.write("deep.html", "<div>".repeat(10_000));
    for (schema, examples, why, code) in [
        (r#"{"title": "txet"}"#, "", r#"invalid schema "s": field "title" has the type "txet""#, 101),
        (SCHEMA, "{\"_url\": \"1.html\",\n\"title\" 1}", "line 2", 101),
        (SCHEMA, r#"{"title": "Dune"}"#, "example 1: it names no page", 101),
        (SCHEMA, "url,title\n1.html,Dune,Messiah", "line 2 has more cells", 101),
        (
            SCHEMA,
            "url,title\n1.html,Dine",
            r#"1.html: field "title": "Dine" is not on the page; the nearest text is "Dune""#,
            1,
        ),
        (SCHEMA, "url,title\ndeep.html,Dune", "more than 512 deep", 1),
    ] {
        user.write("s", schema);
        user.write("e", examples);
        assert_eq!(user.run("extract 2.html --schema s --examples e").says(why).code, code);
    }
    assert_eq!(user.run("selectors --output json").json(), json!([]));
    assert_eq!(user.run("extract 2.html --schema schema.json").says("nothing has been learned").code, 3);
    assert_eq!(user.run("extract 9.html --schema schema.json").says("no such file").code, 101);
    user.run("extract 2.html --schema schema.json --max-html-size 10").says("larger than 10 bytes");
}

#[test]
fn sets_are_listed_read_edited_and_removed() {
    let user = user_with_files();
    user.run("extract --schema schema.json --examples examples.json --base-url https://shop.example/")
        .says("Learned from 1 page");
    let extract = || user.run("extract 2.html --schema schema.json --base-url https://shop.example/");
    let listed = user.run("selectors ls --host shop.example");
    let id = &listed.says("1 example   detail  shop.example  title, price, tags").out[..8];

    let mut set = user.run(&format!("selectors show {id}")).json();
    assert_eq!(set["fields"]["price"]["selectors"][0], r#"p.price | decimal-comma | wording("0 €")"#);
    set["fields"]["title"] = json!("li:last-child >");
    user.write("set.json", set.to_string());
    assert_eq!(user.run(&format!("selectors edit {id} set.json")).says("invalid selector").code, 1);
    user.write("set.json", set.to_string().replace("child >", "child"));
    assert_eq!(user.run(&format!("selectors edit {id} set.json")).code, 0);
    assert_eq!(lines(&extract())[0]["title"], "new");

    assert_eq!(user.run("selectors rm").code, 101);
    user.run("selectors rm --host other.example").says("Removed 0 sets");
    user.run(&format!("selectors rm {id}")).says("Removed 1 set");
    assert_eq!(extract().code, 3);
}

#[test]
fn a_pattern_leaves_out_private_pages() {
    let (site, user) = (shop(), user_with_files());
    user.run(&format!("get {} -H Authorization:alice", site.url("/book/2")));
    let options = format!("--schema schema.json --examples examples.json --base-url {}", site.url("/"));
    assert_eq!(user.run(&format!("extract /book/* {options}")).says("--include-private").out, "");
    assert_eq!(
        lines(&user.run(&format!("extract /book/* {options} --include-private")))[0]["title"],
        "Book n2"
    );
}

#[test]
fn examples_may_have_notes_and_exponents() {
    let user = user_with_files();
    user.write("examples.csv", "_url,title,price,tags,Remarks\n1.html,Dune,1.50E+00,t1; new,checked\n");
    assert_eq!(
        lines(&user.run("extract 2.html --schema schema.json --examples examples.csv"))[0]["price"],
        2.5
    );
}

#[test]
fn examples_from_a_german_spreadsheet() {
    let user = User::new();
    let page = |name: &str, date: &str, status: &str| {
        format!("<div class=item><h1>{name}</h1><p class=date>{date}</p><p class=status>{status}</p></div>")
    };
    user.write("schema.json", r#"{"name": "string", "date": "date", "stock": "boolean?"}"#);
    user.write("1.html", page("Müsli für Bären", "03.04.2024", "Vorrätig"));
    user.write("2.html", page("Käse", "14.12.2023", "Vergriffen"));
    user.write("3.html", page("Öl", "05.06.2024", "Vergriffen"));
    user.write("4.html", page("Tee", "06.06.2024", "Demnächst"));
    let table =
        "_url;name;date;stock\r\n1.html;Müsli für Bären;03.04.2024;WAHR\r\n2.html;Käse;14.12.2023;FALSCH\r\n";
    user.write("examples.csv", table.chars().map(|each| each as u8).collect::<Vec<u8>>());
    let ran = user.run("extract 3.html 4.html --schema schema.json --examples examples.csv");
    assert_eq!(
        lines(&ran)[0],
        json!({"name": "Öl", "date": "2024-06-05", "stock": false, "_url": "3.html"}),
        "{}",
        ran.err
    );
    assert_eq!(lines(&ran)[1]["_unclear"], json!({"stock": r#"no example had "Demnächst""#}));
    assert_eq!(ran.says(r#"4.html: the field "stock" is unclear"#).says("1 value unclear").code, 4);
}
