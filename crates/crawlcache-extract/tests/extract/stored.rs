use std::sync::Arc;
use std::time::Duration;

use crawlcache::{Cache, Mode, Settings, Ttl, UrlPattern};
use crawlcache_extract::{
    ExtractError, Extractor, KeyedSets, Options, Question, SynthesisError, edit_selector_set,
    remove_selector_set, selector_sets,
};
use serde_json::{Value, json};
use url::Url;

use crate::world::{CHALLENGE, HOUR, World};

const SCHEMA: &str = r#"{"title": "string", "price": "number"}"#;

fn url(number: u32) -> Url {
    format!("https://shop.example/{number}").parse().unwrap()
}

fn page(number: u32) -> String {
    format!(
        "<div class=item><h1>Book {number}x</h1><p class=price>${number}.50</p></div><p>Hello, Alice Secret"
    )
}

fn redesigned(number: u32) -> String {
    format!(
        "<main><section><h2 id=name>Book {number}x</h2><dl><dt>Cost<dd>{number},50 €</dl></section></main>"
    )
}

fn record(number: u32) -> Value {
    json!({ "title": format!("Book {number}x"), "price": f64::from(number) + 0.5 })
}

/// Answers with the record of the page's number.
fn oracle(question: &Question<'_>) -> Result<Value, SynthesisError> {
    Ok(record(question.url.rsplit('/').next().unwrap().parse().unwrap()))
}

fn plain(cache: &Cache) -> Extractor {
    Extractor::new(cache, SCHEMA.parse().unwrap(), Options::default())
}

fn asking(
    cache: &Cache,
    answer: impl Fn(&Question<'_>) -> Result<Value, SynthesisError> + Send + Sync + 'static,
) -> Extractor {
    let options = Options { synthesizer: Some(Arc::new(answer)), budget: 6, ..Options::default() };
    Extractor::new(cache, SCHEMA.parse().unwrap(), options)
}

fn taught(cache: &Cache) -> Extractor {
    let extractor = plain(cache);
    extractor.learn(&url(1), &page(1), &record(1)).unwrap();
    extractor
}

#[track_caller]
fn reads(extractor: &Extractor, number: u32, layout: fn(u32) -> String) {
    assert_eq!(json!(extractor.extract(&url(number), &layout(number)).unwrap()), json!([record(number)]));
}

#[track_caller]
fn refuses(extractor: &Extractor, url: &Url, html: &str, why: &str) {
    let error = extractor.extract(url, html).unwrap_err().to_string();
    assert!(error.contains(why), "{error}");
}

#[test]
fn sets_are_kept_by_site_and_schema() {
    let world = World::new();
    drop(taught(&world.open()));
    let cache = world.open_in(Mode::Offline);
    let with = |schema: &str| Extractor::new(&cache, schema.parse().unwrap(), Options::default());
    reads(&with(r#"{"price": "float", "title": "str"}"#), 2, page);
    refuses(
        &with(r#"{"price": "string", "title": "string"}"#),
        &url(2),
        &page(2),
        "nothing has been learned",
    );
    refuses(
        &plain(&cache),
        &"https://shop.example:8443/2".parse().unwrap(),
        &page(2),
        "nothing has been learned",
    );
    refuses(&plain(&cache), &url(2), &redesigned(2), "another template");
}

#[test]
fn without_a_store_sets_last_as_long_as_the_extractor() {
    for location in ["memory:", "off"] {
        reads(&taught(&Cache::open(&location.parse().unwrap(), Settings::default()).unwrap()), 2, page);
    }
}

#[test]
fn no_page_and_no_value_is_stored() {
    let world = World::new();
    let cache = world.open();
    plain(&cache)
        .learn(&"https://shop.example/alice?token=abc".parse().unwrap(), &page(4321), &record(4321))
        .unwrap();
    let filter = crawlcache::Filter { layer: crawlcache::Layer::Selectors, ..Default::default() };
    let entry =
        cache.entries().get(&cache.entries().records(&filter).next().unwrap().unwrap().key).unwrap().unwrap();
    let stored = format!("{} {}", entry.record.url, String::from_utf8_lossy(&entry.body)).to_lowercase();
    assert!(entry.record.private && stored.contains("p.price"));
    assert!(!["alice", "secret", "4321x", "4321.5"].iter().any(|word| stored.contains(word)), "{stored}");
}

#[test]
fn a_set_expires() {
    let world = World::new();
    let cache = world.open();
    taught(&cache);
    let extractor = Extractor::new(
        &cache,
        SCHEMA.parse().unwrap(),
        Options { ttl: Ttl::For(HOUR), ..Options::default() },
    );
    reads(&extractor, 2, page);
    world.pass(HOUR);
    refuses(&extractor, &url(2), &page(2), "expired");
}

#[test]
fn a_few_calls_for_each_template_and_healing_after_a_redesign() {
    let world = World::new();
    let cache = world.open();
    let extractor = asking(&cache, oracle);
    (1..=20).for_each(|number| reads(&extractor, number, page));
    // That took two answers. This markup does not name the price, so it takes four.
    (21..=40).for_each(|number| reads(&extractor, number, redesigned));
    reads(&extractor, 41, page);
    refuses(&extractor, &url(42), CHALLENGE, "bot challenge");
    let tally = extractor.tally();
    assert_eq!(
        [tally.pages, tally.records, tally.refusals, tally.llm_calls, tally.llm_calls_saved],
        [42, 41, 1, 6, 35]
    );
    let counts = cache.stats().unwrap().counts;
    assert_eq!([counts.get("llm/calls"), counts.get("saved/llm-calls")], [6, 35]);
}

#[test]
fn concurrent_misses_share_their_calls_across_handles() {
    let world = World::new();
    let slow = |question: &Question<'_>| {
        std::thread::sleep(Duration::from_millis(100));
        oracle(question)
    };
    let extractors = [asking(&world.open(), slow), asking(&world.open(), slow)];
    std::thread::scope(|scope| {
        for (number, extractor) in (1..=8).zip(extractors.iter().cycle()) {
            scope.spawn(move || reads(extractor, number, page));
        }
    });
    assert_eq!(extractors.iter().map(|extractor| extractor.tally().llm_calls).sum::<u64>(), 2);
}

#[test]
fn a_field_that_the_first_page_lacked_is_not_lost() {
    let world = World::new();
    let extractor = asking(&world.open(), |question| match question.html.contains("class=price") {
        true => oracle(question),
        false => Ok(json!({ "title": "Unpriced" })),
    });
    let unpriced = || json!(extractor.extract(&url(1), "<div class=item><h1>Unpriced</h1></div>").unwrap());
    assert_eq!(unpriced(), json!([{ "title": "Unpriced", "price": null }]));
    (2..10).for_each(|number| reads(&extractor, number, page));
    assert_eq!((unpriced()[0]["price"].is_null(), extractor.tally().llm_calls), (true, 3));
}

#[test]
fn what_cannot_be_learned_is_not_paid_for_again() {
    let world = World::new();
    let cache = world.open();
    let extractor =
        asking(&cache, |question| Ok(json!({ "title": oracle(question)?["title"], "price": 0.01 })));
    refuses(&extractor, &url(1), &page(1), r#"field "price": 0.01 is not on the page"#);
    refuses(&extractor, &url(1), &page(1), "has failed on it");
    (2..20).for_each(|number| {
        refuses(
            &extractor,
            &url(number),
            &page(number),
            if number < 4 { "rejected" } else { "3 pages like it" },
        )
    });
    assert_eq!((extractor.tally().llm_calls, selector_sets(&cache, None).unwrap().len()), (3, 0));

    world.pass(24 * HOUR);
    (1..4).for_each(|number| refuses(&extractor, &url(number), &page(number), "rejected"));
    refuses(&extractor, &url(5), &redesigned(5), "the budget of 6 LLM calls is spent");
    reads(&asking(&cache, oracle), 1, page);
}

#[test]
fn one_wrong_answer_is_not_repeated_over_the_site() {
    let page = |number| {
        format!(
            "<div class=item><h1>Book {number}x</h1><b class=a>${number}.50</b><i class=b>$0.{number}</i></div>"
        )
    };
    let errs_once = |question: &Question<'_>| match question.url.ends_with("/1") {
        true => Ok(json!({ "title": "Book 1x", "price": 0.1 })),
        false => oracle(question),
    };
    let world = World::new();
    let cache = world.open();
    let extractor = asking(&cache, errs_once);
    extractor.extract(&url(1), &page(1)).unwrap();
    refuses(&plain(&cache), &url(2), &page(2), "yet to confirm");
    (2..5).for_each(|number| refuses(&extractor, &url(number), &page(number), "read it differently"));
    refuses(&plain(&cache), &url(5), &page(5), "answers disagree");
    (5..100).for_each(|number| reads(&extractor, number, page));
    reads(&plain(&cache), 1, page);
}

#[test]
fn a_model_that_errs_on_a_fifth_of_its_answers_gives_few_wrong_values() {
    let page = |number| {
        format!(
            "<div class=item><h1>Book {number}x</h1><b class=a>${number}.50</b><i class=b>${number}.75</i></div>"
        )
    };
    let (mut wrong, mut right) = (0, 0);
    for seed in 0..20 {
        let random = std::sync::Mutex::new(fastrand::Rng::with_seed(seed));
        let errs = move |question: &Question<'_>| {
            let mut answer = oracle(question)?;
            if random.lock().unwrap().u8(..5) == 0 {
                answer["price"] = json!(answer["price"].as_f64().unwrap() + 0.25);
            }
            Ok(answer)
        };
        let cache = Cache::open(&"memory:".parse().unwrap(), Settings::default()).unwrap();
        let options = Options { synthesizer: Some(Arc::new(errs)), ..Options::default() };
        let extractor = Extractor::new(&cache, SCHEMA.parse().unwrap(), options);
        for number in 1..=100 {
            let Ok(read) = extractor.extract(&url(number), &page(number)) else { continue };
            *if json!(read[0]) == record(number) { &mut right } else { &mut wrong } += 1;
        }
    }
    assert!(right > 1800 && wrong * 100 < right, "{wrong} wrong, {right} right");
}

/// A page with a fee that is the same on all, between two pieces of markup.
fn with_fee(number: u32, before: &str, after: &str) -> String {
    format!("<div class=item><h1>Book {number}x</h1>{before}<div class=fee>$0.25</div></div>{after}")
}

fn usual(number: u32) -> String {
    with_fee(number, &format!("<b class=price>${number}.50</b>"), "")
}

fn priced_in(number: u32, tag: &str, class: &str) -> String {
    with_fee(number, "", &format!("<{tag} class={class}>${number}.50</{tag}>"))
}

#[test]
fn one_wrong_answer_makes_no_fallback() {
    let errs_once = |question: &Question<'_>| match question.url.ends_with("/5") {
        true => Ok(json!({ "title": "Book 5x", "price": 0.25 })),
        false => oracle(question),
    };
    let world = World::new();
    let cache = world.open();
    let extractor = asking(&cache, errs_once);
    (1..5).for_each(|number| reads(&extractor, number, usual));
    refuses(&extractor, &url(5), &with_fee(5, "", ""), "too few of the LLM's answers");
    refuses(&plain(&cache), &url(6), &with_fee(6, "", ""), "too few of the LLM's answers");
    reads(&plain(&cache), 7, usual);
}

#[test]
fn a_fallback_takes_two_answers() {
    let rare = |number| priced_in(number, "i", "offer");
    let world = World::new();
    let cache = world.open();
    let extractor = asking(&cache, oracle);
    (1..5).for_each(|number| reads(&extractor, number, usual));
    refuses(&extractor, &url(5), &rare(5), "too few of the LLM's answers");
    reads(&extractor, 6, rare);
    reads(&plain(&cache), 7, rare);
}

#[test]
fn a_newcomer_does_not_displace_a_selector_that_was_never_wrong() {
    let world = World::new();
    let cache = world.open();
    let extractor = asking(&cache, oracle);
    (1..5).for_each(|number| reads(&extractor, number, usual));
    // The last amount on the page is right for all of these, and is the fee on the usual pages.
    for (number, tag, class) in [(5, "i", "offer"), (6, "u", "bid")] {
        _ = extractor.extract(&url(number), &priced_in(number, tag, class));
    }
    extractor.learn(&url(7), &priced_in(7, "em", "ask"), &record(7)).unwrap();
    reads(&plain(&cache), 8, usual);
}

#[test]
fn a_later_answer_casts_no_doubt_on_a_fallback_that_the_user_taught() {
    let rare = |number| priced_in(number, "u", "bid");
    let world = World::new();
    let cache = world.open();
    let extractor = asking(&cache, oracle);
    extractor.learn(&url(1), &usual(1), &record(1)).unwrap();
    extractor.learn(&url(2), &rare(2), &record(2)).unwrap();
    let third = with_fee(3, "<p>Ask: <em class=ask>$3.50</em></p>", "");
    _ = extractor.extract(&url(3), &third);
    assert_eq!(extractor.tally().llm_calls, 1);
    reads(&plain(&cache), 4, rare);
}

#[test]
fn an_example_is_applied_once() {
    let page = |now, before| {
        format!("<div class=item><h1>Book 1x</h1><p class=a>${now}</p><p class=b>${before}</p></div>")
    };
    let world = World::new();
    let extractor = plain(&world.open());
    extractor.learn(&url(1), &page(1.5, 3.5), &record(1)).unwrap();
    extractor.learn(&url(1), &page(0.5, 1.5), &record(1)).unwrap();
    assert!(
        extractor.has_learned(&url(1), &json!([record(1)])) && !extractor.has_learned(&url(2), &record(1))
    );
    assert_eq!(extractor.extract(&url(1), &page(0.5, 1.5)).unwrap()[0]["price"], 0.5);
    let redesigned = "<main><section><h2>Book 1x</h2><s>$1.50</s> <b>$0.50</b></section></main>";
    let error = extractor.learn(&url(1), redesigned, &record(1)).unwrap_err().to_string();
    assert!(error.contains("has changed since"), "{error}");
}

#[test]
fn an_outage_is_not_held_against_the_page() {
    let world = World::new();
    let extractor = asking(&world.open(), |_| Err(SynthesisError::Unavailable("down".into())));
    (0..5).for_each(|call| refuses(&extractor, &url(1), &page(1), if call < 3 { "down" } else { "rests" }));
    assert_eq!(extractor.tally().llm_calls, 3);
}

#[test]
fn sets_are_listed_edited_and_removed() {
    let world = World::new();
    let (extractor, cache) = (taught(&world.open()), world.open());
    extractor.learn(&url(3), &redesigned(3), &record(3)).unwrap();
    let sets = selector_sets(&cache, Some(&UrlPattern::for_host("shop.example").unwrap())).unwrap();
    assert_eq!((sets.len(), &*sets[1].site, sets[1].examples), (2, "shop.example", Some(1)));
    let id = &sets[1].id;

    assert!(edit_selector_set(&cache, id, r#"{"fields": {"title": "h1 >", "price": "p"}}"#).is_err());
    reads(&extractor, 2, page);
    edit_selector_set(
        &cache,
        id,
        r#"{"fields": {"title": "h1 | after('Book')", "price": ["//i", "p.price"]}}"#,
    )
    .unwrap();
    assert_eq!(extractor.extract(&url(2), &page(2)).unwrap()[0]["title"], "2x");

    remove_selector_set(&cache, id).unwrap();
    assert!(matches!(remove_selector_set(&cache, id), Err(ExtractError::UnknownSet(_))));
    refuses(&extractor, &url(2), &page(2), "another template");
    reads(&extractor, 2, redesigned);
    cache.upkeep().clear(Some(&UrlPattern::for_host("shop.example").unwrap())).unwrap();
    refuses(&extractor, &url(2), &redesigned(2), "nothing has been learned");
}

#[test]
fn keyed_sets() {
    let world = World::new();
    let (sets, set) = (KeyedSets(world.open()), [("a".to_owned(), vec!["h1".to_owned()])].into());
    ["a.example:8080", "b.example", "not a host/?"].iter().for_each(|domain| sets.set(domain, "k", &set));
    world.pass(HOUR);
    assert_eq!([None, Some(HOUR)].map(|ttl| sets.get("b.example", "k", ttl)), [Some(set), None]);
    sets.remove("b.example", "k");
    assert_eq!(sets.clear(Some("not a host/?")).unwrap(), 1);
    assert_eq!(sets.domains().unwrap(), ["a.example:8080"]);
}
