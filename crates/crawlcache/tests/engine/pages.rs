//! The page layer, with a stand-in for the browser.

use std::time::{Duration, Instant};

use crawlcache::pages::{PageLookup, PageRequest, Purpose, Received, Snapshot};
use crawlcache::{Cache, Filter, Outcome, Refusal, Reply, Request, Ttl};

use crate::support::*;

fn data(value: &str) -> Reply {
    reply(200, &[("Content-Type", "application/json")], value)
}

/// Gets a page whose script shows what `call` answers; `site` is what the origin would say to that.
fn show(
    cache: &Cache,
    page: &PageRequest,
    call: &Request,
    site: &Reply,
) -> (Result<Outcome, Refusal>, Snapshot) {
    let fetch = |request: &Request| {
        let got = ask(cache, request, if request.url == call.url { site.clone() } else { html("<p>app") });
        let age = cache.stored(request).map(|entry| entry.record.age((cache.settings().clock)()));
        (got.head, got.body.into(), age.unwrap_or_default(), got.outcome)
    };
    cache.flush();
    let mut render = match cache.pages().lookup(page, Some(Instant::now())) {
        PageLookup::Hit(hit) => return (Ok(hit.outcome), hit.snapshot),
        PageLookup::Render(render) => render,
        PageLookup::Wait(_) => panic!("nobody else renders"),
    };
    if let Some(mut check) = render.check() {
        let base = |url: &_| Request {
            control: page.request.control.clone(),
            ..Request::new("GET", Clone::clone(url))
        };
        while let Some(requests) = Some(check.next_requests(base)).filter(|batch| !batch.is_empty()) {
            for (index, (head, body, age, outcome)) in requests.iter().map(fetch).enumerate() {
                check.answered(index, Received { head: &head, body: &body, age }, outcome);
            }
        }
        if let Some(hit) = render.confirm(check) {
            return (Ok(hit.outcome), hit.snapshot);
        }
    }
    let mut recording = render.record();
    let mut snapshot = Snapshot { url: page.request.url.to_string(), status: 200, ..Snapshot::default() };
    for (mut request, purpose) in [(page.request.clone(), Purpose::Document), (call.clone(), Purpose::Data)] {
        request.control = page.request.control.clone();
        request.url.set_fragment(None);
        let sent = recording.sending(&mut request, purpose);
        let (head, body, age, _) = fetch(&request);
        recording.answered(sent, Received { head: &head, body: &body, age });
        snapshot.html = body;
    }
    (snapshot.replies, snapshot.screenshot) = (recording.replies(), Some("picture".into()));
    (render.store(&snapshot, recording).map(|()| Outcome::Miss), snapshot)
}

fn app() -> PageRequest {
    PageRequest::new(get("/app"), "")
}

fn outcome(cache: &Cache, value: &str) -> Outcome {
    show(cache, &app(), &get("/api"), &data(value)).0.unwrap()
}

pub fn snapshot_is_confirmed_and_removed(cache: &Cache) {
    let (_, rendered) = show(cache, &app(), &get("/api"), &data("1"));
    cache.flush();
    assert_eq!(show(cache, &app(), &get("/api"), &data("2")), (Ok(Outcome::Hit), rendered.clone()));
    let listed: Vec<_> = cache.pages().list(&Filter::default()).map(Result::unwrap).collect();
    assert_eq!(listed[0].sources, ["https://example.com/app", "https://example.com/api"]);
    assert_eq!(cache.pages().snapshot(&listed[0].record.key).unwrap(), Some(rendered));

    let mut refreshed = app();
    refreshed.request.control.refresh = true;
    assert_eq!(show(cache, &refreshed, &get("/api"), &data("1")).0, Ok(Outcome::Revalidated));
    for removed in ["/app", "/api"] {
        assert_eq!(cache.pages().list(&Filter::default()).count(), 1);
        cache.upkeep().remove(&Filter { url: Some(removed.parse().unwrap()), ..Filter::default() }).unwrap();
        assert_eq!(outcome(cache, "1"), Outcome::Miss);
    }
    assert!(cache.reject(&get("/app")));
    assert_eq!(outcome(cache, "1"), Outcome::Miss);

    let mut again = get("/app");
    again.control.retry = true;
    ask(cache, &again, html("<p>app"));
    let document = cache.stored(&get("/app")).unwrap().record;
    assert!(cache.reject_entry(document.key, &document.url));
    assert_eq!(outcome(cache, "1"), Outcome::Miss);

    assert!(cache.reject(&get("/api")));
    let call = get("/api").header("Accept", "application/json");
    assert_eq!(show(cache, &app(), &call, &data("2")).1.html, "2");
    assert!(cache.reject(&get("/api")));
    assert_eq!(show(cache, &app(), &call, &data("3")).1.html, "3");
}

#[test]
fn an_expired_page_is_rendered_only_if_a_reply_changed() {
    let world = World::new();
    let cache = world.open();
    for (value, expected) in [("1", Outcome::Miss), ("1", Outcome::Revalidated), ("2", Outcome::Miss)] {
        assert_eq!((outcome(&cache, value), outcome(&cache, "unseen")), (expected, Outcome::Hit));
        world.pass(25 * HOUR);
    }
    let (served, snapshot) = show(&cache, &app(), &get("/api"), &reply(503, &[], ""));
    assert_eq!((served, &snapshot.html[..]), (Ok(Outcome::Stale), &b"2"[..]));
    assert_eq!((cache.counts().renders(), cache.counts().renders_saved()), (2, 5));
    cache.upkeep().collect_garbage(true).unwrap();
    assert_eq!(cache.pages().list(&Filter::default()).count(), 0);
}

#[test]
fn a_page_is_as_old_as_its_data() {
    let world = World::new();
    let cache = world.open();
    ask(&cache, &get("/api"), data("1"));
    world.pass(23 * HOUR);
    assert_eq!(outcome(&cache, "2"), Outcome::Miss);
    world.pass(2 * HOUR);
    assert_eq!(show(&cache, &app(), &get("/api"), &data("2")).1.html, "2");

    world.pass(2 * HOUR);
    let ruled =
        world.open_with(|settings| settings.policy.rules = vec!["type:application/json=1h".parse().unwrap()]);
    cache.flush();
    assert_eq!(show(&ruled, &app(), &get("/api"), &data("3")).1.html, "3");
}

#[test]
fn pages_may_have_a_ttl_of_their_own() {
    for (hours, ttl, expected) in [(2, Ttl::For(HOUR), "2"), (48, Ttl::Forever, "1")] {
        let world = World::new();
        let cache = world.open_with(|settings| settings.page_ttl = Some(ttl));
        outcome(&cache, "1");
        world.pass(hours * HOUR);
        assert_eq!(show(&cache, &app(), &get("/api"), &data("2")).1.html, expected);
    }
}

#[test]
fn a_request_that_cannot_be_repeated_means_a_render_and_leaves_no_secret() {
    let post = Request { method: "POST".into(), ..get("/api") };
    let with = |name, value: &str| get("/api").header(name, value);
    for call in
        [post, get("/api?token=hunter22"), with("X-Api-Key", "hunter22"), with("Cookie", "id=hunter22")]
    {
        let world = World::new();
        let cache = world.open();
        let again = || show(&cache, &app(), &call, &data("1")).0.unwrap();
        assert_eq!((again(), again()), (Outcome::Miss, Outcome::Hit));
        world.pass(25 * HOUR);
        assert_eq!(again(), Outcome::Miss);
        let record = cache.pages().list(&Filter::default()).next().unwrap().unwrap().record;
        assert!(!format!("{record:?}").contains("hunter22"));
    }
}

#[test]
fn users_fragments_and_options_are_kept_apart() {
    let elsewhere = Request::get("https://api.example.net/").unwrap().header("Authorization", "Bearer ann");
    let pages = [
        app(),
        PageRequest::new(get("/app#one"), ""),
        PageRequest::new(get("/app#two"), ""),
        PageRequest::new(get("/app"), "narrow"),
        PageRequest::new(get("/app").header("Cookie", "user=ann"), ""),
        PageRequest { also_as: vec![elsewhere], ..app() },
    ];
    let folder = World::new();
    let cache = folder.open();
    for expected in [Outcome::Miss, Outcome::Hit] {
        for page in &pages {
            let (outcome, snapshot) = show(&cache, page, &get("/api"), &data("1"));
            assert_eq!((outcome, snapshot.url), (Ok(expected), page.request.url.to_string()));
        }
    }
}

#[test]
fn a_bad_page_is_not_stored() {
    let cases = [
        (reply(500, &[], "down"), "/none=1h", Refusal::Incomplete),
        (reply(404, &[], "gone"), "/none=1h", Refusal::Incomplete),
        (html(CHALLENGE), "/none=1h", Refusal::Incomplete),
        (reply(200, &[("Content-Type", "image/png")], CHALLENGE), "/none=1h", Refusal::Challenge),
        (data("1"), "/api=no-store", Refusal::Rule),
    ];
    for (answer, rule, refusal) in cases {
        let world = World::new();
        let cache = world.open_with(|settings| settings.policy.rules = vec![rule.parse().unwrap()]);
        assert_eq!(show(&cache, &app(), &get("/api"), &answer).0, Err(refusal));
        assert_eq!(cache.pages().list(&Filter::default()).count(), 0);
    }
}

#[test]
fn one_caller_renders_and_the_others_wait() {
    let world = World::new();
    let cache = world.open();
    let first = cache.pages().lookup(&app(), Some(Instant::now()));
    assert!(matches!(cache.pages().lookup(&app(), Some(Instant::now())), PageLookup::Wait(_)));
    drop(first);
    assert_eq!(outcome(&cache, "1"), Outcome::Miss);
}

#[test]
fn a_rejected_page_is_fetched_and_rendered_anew() {
    let world = World::new();
    let cache = world.open();
    outcome(&cache, "1");
    assert!(cache.reject(&get("/app")));
    assert_eq!(outcome(&cache, "1"), Outcome::Miss);

    let record = cache.pages().list(&Filter::default()).next().unwrap().unwrap().record;
    assert!(cache.reject_entry(record.key, &record.url));
    assert_eq!(show(&cache, &app(), &get("/api"), &data("2")).1.html, "2");
}

#[test]
fn rejected_data_takes_all_the_pages_that_were_made_from_it() {
    let world = World::new();
    let cache = world.open();
    show(&cache, &app(), &get("/other"), &data("1")).0.unwrap();
    for count in [2, 300] {
        for page in (0..count).map(|number| PageRequest::new(get(&format!("/{number}")), "")) {
            assert_eq!(show(&cache, &page, &get("/api"), &data("1")).0, Ok(Outcome::Miss));
        }
        assert!(cache.reject(&get("/api")));
        assert_eq!(cache.pages().list(&Filter::default()).count(), 1);
    }
}

#[test]
fn a_visitor_may_have_no_cart_and_no_login() {
    let ann = PageRequest::new(get("/app").header("Authorization", "Bearer ann"), "");
    let cases = [
        (app(), "/api/cart", 404, true),
        (app(), "/api/current_user.json?v=2", 401, true),
        (ann.clone(), "/carts/mine/", 404, true),
        (ann, "/api/me", 401, false),
        (app(), "/api/cart", 403, false),
        (app(), "/api/cart", 500, false),
        (app(), "/api/user/7", 404, false),
        (app(), "/api/products", 401, false),
    ];
    for (page, path, status, is_stored) in cases {
        let world = World::new();
        let cache = world.open();
        let again = || show(&cache, &page, &get(path), &reply(status, &[], "no")).0;
        let refused = Err(Refusal::Incomplete);
        let expected = if is_stored { (Ok(Outcome::Miss), Ok(Outcome::Hit)) } else { (refused, refused) };
        assert_eq!((again(), again()), expected, "{path} {status}");
    }
}

#[test]
fn a_page_that_is_gone_loses_its_snapshots_and_one_that_fails_does_not() {
    let world = World::new();
    let cache = world.open();
    let ann = PageRequest::new(get("/app").header("Cookie", "user=ann"), "");
    for page in [ann, app(), PageRequest::new(get("/app"), "narrow")] {
        world.pass(HOUR);
        show(&cache, &page, &get("/api"), &data("1")).0.unwrap();
    }
    let latest = cache.pages().latest(&Filter::default()).unwrap();
    let ages: Vec<_> = latest.iter().map(|it| (it.private, it.age((cache.settings().clock)()))).collect();
    assert_eq!(ages, [(false, Duration::ZERO), (true, 2 * HOUR)]);

    world.pass(25 * HOUR);
    for (status, left) in [(429, 3), (404, 1)] {
        assert_eq!(show(&cache, &app(), &get("/api"), &reply(status, &[], "no")).0, Err(Refusal::Incomplete));
        assert_eq!(cache.pages().list(&Filter::default()).count(), left);
    }
}
