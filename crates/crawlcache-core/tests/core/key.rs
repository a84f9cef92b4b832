use crawlcache_core::{Address, Head, Headers, Key, KeyRules, Keyer, Request, UpstreamProxy};

fn get(url: &str) -> Request {
    Request::get(url).unwrap()
}

fn page() -> Request {
    get("https://example.com/")
}

fn key(request: Request) -> Key {
    Keyer::default().address(&request).key
}

fn post(content_type: &str, body: &str) -> Request {
    Request { method: "POST".into(), body: Some(body.to_owned().into()), ..page() }
        .header("Content-Type", content_type)
}

#[track_caller]
fn assert_all_same(requests: impl IntoIterator<Item = Request>) {
    let keys: Vec<Key> = requests.into_iter().map(key).collect();
    assert!(keys.iter().all(|each| *each == keys[0]), "{keys:?}");
}

#[track_caller]
fn assert_all_differ(requests: impl IntoIterator<Item = Request>) {
    let keys: Vec<Key> = requests.into_iter().map(key).collect();
    assert_eq!(keys.iter().collect::<std::collections::HashSet<_>>().len(), keys.len(), "{keys:?}");
}

fn written_down(address: &Address) -> String {
    format!("{} {:?}", address.url, address.parts)
}

#[test]
fn spellings_of_one_url_share_a_key() {
    assert_all_same(
        ["http://a.test/?x=1&y=2", "http://a.test/?y=2&x=1", "http://a.test?y=2&x=1#top"].map(get),
    );
    assert_all_same(["http://bücher.test/", "http://xn--bcher-kva.test/", "HTTP://BÜCHER.test:80"].map(get));
    assert_all_same(
        ["http://a.test/~é|[", "http://a.test/%7e%c3%a9%7C%5b", "http://a.test/x/../~%C3%A9|["].map(get),
    );
}

#[test]
fn urls_that_may_differ_have_their_own_keys() {
    let queries =
        ["tag=a&tag=z", "tag=b&tag=z", "tag=z", "tag=z&tag=a", "q=1%26r%3D2", "q=1&r=2", "q=a+b", "q=a%2Bb"];
    assert_all_differ(queries.map(|query| get(&format!("http://a.test/?{query}"))));
    assert_all_differ(["http://a.test/?a[]=1&a[0]=2", "http://a.test/?a[0]=2&a[]=1"].map(get));
    let urls = [
        "http://a.test/a/b",
        "https://a.test/a/b",
        "http://a.test:81/a/b",
        "http://a.test/a%2Fb",
        "http://a.test/A/b",
    ];
    assert_all_differ(urls.map(get));
    assert_all_differ(["http://a.test/?a", "http://a.test/?a=", "http://a.test/"].map(get));
}

#[test]
fn json_bodies_count_as_data() {
    let json = |body| post("application/json", body);
    assert_all_same(
        [r#"{"a":1,"b":{"c":2,"d":"é"}}"#, r#"{ "b": {"d":"\u00e9", "c": 2}, "a": 1 }"#].map(json),
    );
    let long = ["[12345678901234567890123]", "[12345678901234567890124]"];
    assert_all_differ(
        [r#"{"a":1}"#, r#"{"a":"1"}"#, "[1,2]", "[2,1]", "{broken", "{broken ", "[]", "{}"]
            .into_iter()
            .chain(long)
            .map(json),
    );
    let deep = "[".repeat(100_000);
    assert_ne!(key(json(&deep)), key(json(&(deep.clone() + &"]".repeat(100_000)))));
}

#[test]
fn a_multipart_boundary_does_not_count() {
    let form = |boundary: &str, value: &str| {
        let body = format!(
            "--{boundary}\r\nContent-Disposition: form-data; name=\"q\"\r\n\r\n{value}\r\n--{boundary}--\r\n"
        );
        post(&format!("multipart/form-data; boundary={boundary}"), &body)
    };
    assert_all_same([form("a1b2", "shoes"), form("zzzzzzzz", "shoes")]);
    assert_all_differ([form("a1b2", "shoes"), form("a1b2", "shoez")]);
}

#[test]
fn every_header_counts_but_the_incidental_ones() {
    let with = |(name, value)| page().header(name, value);
    let incidental = [
        ("Referer", "https://example.com/a"),
        ("Accept-Encoding", "br"),
        ("Accept", "*/*"),
        ("Sec-Fetch-Mode", "cors"),
        ("traceparent", "00-1"),
        ("If-None-Match", "\"x\""),
        ("Connection", "close"),
        ("Host", "example.com"),
        ("User-Agent", "python-requests/2.34"),
    ];
    assert_all_same(incidental.map(with).into_iter().chain([page()]));
    let telling = [
        ("Authorization", "Bearer a"),
        ("Authorization", "Bearer b"),
        ("X-Api-Key", "a"),
        ("Cookie", "user=a"),
        ("Cookie", "user=b"),
        ("Accept", "application/json"),
        ("Accept-Language", "de"),
        ("X-Shop-Country", "de"),
        ("Host", "other.example.com"),
        ("User-Agent", "Mozilla/5.0 (iPhone) Mobile/15E148"),
        ("User-Agent", "Googlebot/2.1"),
    ];
    assert_all_differ(telling.map(with).into_iter().chain([page()]));
    assert_all_same([with(("Cookie", "a=1; b=2")), with(("cookie", "b=2;a=1"))]);
}

#[test]
fn a_default_accept_counts_only_where_the_reply_varies_on_it() {
    let mut scrapy = page().header("Accept-Language", "en");
    scrapy.defaults = Headers::from_iter([("Accept-Language", "en")]);
    assert_all_same([scrapy.clone(), page()]);
    let variance = |request: &Request, vary| {
        Keyer::default().variance(request, &Head::new(200, Headers::from_iter([("Vary", vary)])))
    };
    assert_eq!(
        variance(&scrapy, "Accept-Encoding, User-Agent, Cookie"),
        variance(&page(), "Accept-Encoding")
    );
    assert_ne!(variance(&scrapy, "accept-language"), variance(&page(), "accept-language"));
}

#[test]
fn users_widen_and_narrow_the_key() {
    let rules = KeyRules {
        ignore_parameters: vec!["utm_*".into()],
        ignore_headers: vec!["X-Nonce".into()],
        ..KeyRules::default()
    };
    let noisy = get("https://example.com/?UTM_source=x").header("x-nonce", "1");
    assert_eq!(Keyer::new(rules).address(&noisy).key, key(page()));
    for rules in [
        KeyRules { partition: Some("de".into()), ..KeyRules::default() },
        KeyRules { identity: Some("ann".into()), ..KeyRules::default() },
    ] {
        assert_ne!(Keyer::new(rules).address(&page()).key, key(page()));
    }
}

#[test]
fn secrets_are_in_the_key_and_not_written_down() {
    let keyer = Keyer::new(KeyRules { secret_parameters: vec!["client".into()], ..KeyRules::default() });
    let requests = |secret: &str| {
        [
            get(&format!("https://ann:{secret}@example.com/")),
            get(&format!("https://example.com/?api_key={secret}")),
            get(&format!("https://example.com/?client={secret}")),
            get(&format!("https://example.com/?user[password]={secret}")),
            get(&format!("https://example.com/a;jsessionid={secret}")),
            page().header("Authorization", format!("Basic {secret}")),
            page().header("Cookie", format!("sid={secret}")),
            page().header("Cookie", secret),
            post("application/x-www-form-urlencoded", &format!("user=ann&password={secret}")),
            post("application/json", &format!(r#"{{"login":{{"password":"{secret}"}}}}"#)),
        ]
        .map(|request| keyer.address(&request))
    };
    for (one, other) in requests("hunter2one").iter().zip(requests("hunter2two")) {
        assert!(one.private && !written_down(one).contains("hunter2"), "{one:?}");
        assert_ne!(one.key, other.key);
    }
    assert!(!written_down(&keyer.address(&page().header("X-Anything", "hunter2"))).contains("hunter2"));
}

#[test]
fn everyday_parameters_are_not_taken_for_secrets() {
    let url = "https://example.com/?author=ann&code=de&compass=n&key=price&pageToken=abcdef";
    let address = Keyer::default().address(&get(url));
    assert_eq!((address.url.as_str(), address.private), (url, false));
}

#[test]
fn keys_never_change() {
    assert_eq!(key(page()).to_string(), "fa9638d8d926809c43781860745f1c8e");
    assert_eq!(
        key(get("https://example.com/?b=1&token=t").header("Authorization", "Basic YTpi")).to_string(),
        "6fe4248cf84731ab1deefb4651ed6373"
    );
}

#[test]
fn a_short_signature_is_masked_and_a_numeric_id_is_not() {
    let request = Request::get("http://a.test/?appid=12345678&appkey=a1b2c3d4&sig=0a1b2c3d4e5f").unwrap();
    assert_eq!(
        Keyer::default().address(&request).url,
        "http://a.test/?appid=12345678&appkey=REDACTED&sig=REDACTED"
    );
}

#[test]
fn a_url_full_of_passwords_takes_few_slow_hashes() {
    let address = |last: &str| {
        let query: String = (0..200).map(|number| format!("{number}_pw={number}&")).collect();
        Keyer::default()
            .address(&Request::get(&format!("https://example.com/?{query}last_pw={last}")).unwrap())
    };
    let hashes: std::collections::HashSet<_> =
        address("a").parts.into_iter().map(|part| part.value).collect();
    assert_eq!(hashes.len(), 9);
    assert_ne!(address("a").key, address("b").key);
}

fn through(proxy: &str) -> Request {
    let mut request = page();
    request.control.proxy = Some(UpstreamProxy::new(proxy));
    request
}

#[test]
fn a_proxys_country_counts_in_any_spelling() {
    let spellings = [
        "http://c1-country-XX:pw@gate.example:7000",
        "http://c1-session-a81f-cc-XX:pw@gate.example",
        "http://groups-RESIDENTIAL,session-k3,country-XX:pw@gate.example",
        "http://c1-session-a81f_land_XX:pw@gate.example",
        "http://c1-session-XX:pw@gate.example",
        "http://c2-session:XX-pw@gate.example",
        "http://sid-XX1:pw@gate.example",
        "http://c1:pw_session-a81f_country-XX@gate.example",
        "http://key:premium=true%26proxy_country=XX@gate.example",
        "http://c1.pa%C3%ADs=XX:p#w@gate.example",
        "socks5://XX.gate.example:1080",
    ];
    let requests = spellings.iter().flat_map(|url| ["de", "us"].map(|it| through(&url.replace("XX", it))));
    let tunnels = ["socks5://127.0.0.1:1080", "socks5://127.0.0.1:1081"].map(through);
    assert_all_differ(requests.chain(tunnels).chain([page()]));
}

#[test]
fn a_proxys_session_and_sticky_port_do_not_count() {
    assert_all_same(
        [
            "http://c1-country-de:pw@gate.example:7000",
            "socks5://c1-country-de:pw@GATE.example:10001/",
            "c1-country-de-session-a81f:pw@gate.example:7000",
            "c1-sessid-0.8317-country-de:pw@gate.example:7000",
            "c1-country-de-session77:pw@gate.example:7000",
            "c1-session_id-550e8400-e29b-41d4-a716-446655440000-country-de:pw@gate.example:7000",
            "c1-country-de:pw_session-xYz@gate.example:7000",
        ]
        .map(through)
        .into_iter()
        .chain([through("gate.example").header("Proxy-Authorization", "Basic YzEtY291bnRyeS1kZTpwdw==")]),
    );
    assert_all_same(["de.gate.example:10001", "de.gate.example:10002"].map(through));
}

#[test]
fn only_a_partition_of_the_users_stands_for_the_proxy() {
    let with = |partition: Option<&str>, subpartition: Option<&str>, mut request: Request| {
        request.control.partition = partition.map(Into::into);
        request.control.subpartition = subpartition.map(Into::into);
        request
    };
    let ways = || [through("de.gate.example"), through("us.gate.example"), page()];
    assert_all_same(ways().map(|request| with(Some("pool"), None, request)));
    assert_all_differ(ways().map(|request| with(None, Some("tablet"), request)));
    assert_all_same([with(Some("pool, tablet"), None, page()), with(Some("pool"), Some("tablet"), page())]);
}

#[test]
fn a_secret_inside_a_url_is_masked_and_its_key_stays() {
    let keyer = Keyer::new(KeyRules { secret_parameters: vec!["/v6/".into()], ..KeyRules::default() });
    for place in [
        "/in?next=%2Fa%3Fapi_key%3DK%26b%3D1",
        "/?url=https%3A%2F%2Fa.test%2F%3Fu%3Dhttps%253A%252F%252Fb.test%252F%253Ftoken%253DK",
        "/?url=https%253A%252F%252Fb.test%252F%253Ftoken%253DK",
        "/?url=https://a.test/?token=K",
        "/?variables=%7B%22auth%22%3A%7B%22apiKey%22%3A%22K%22%7D%7D",
        "/?consumer_key=K",
        "/?serviceKey=K%2B%3D%3D",
        "/?x=sk_live_K",
        "/bot123:K/getMe",
        "/api/token/K/items",
        "/api/webhooks/1/KK",
        "/v6/K/latest",
    ] {
        let with = |secret| {
            let place = place.replace("Key", "\n").replace('K', secret).replace('\n', "Key");
            get(&format!("https://example.com{place}"))
        };
        let request = with("hunter2aB3dE5fG7hI9");
        let address = keyer.address(&request);
        assert!(address.private && !written_down(&address).contains("hunter2"), "{address:?}");
        assert!(keyer.has_secrets(&request.url) && keyer.stored_url(&request.url) == address.url);
        assert_eq!(address.key, Address::new("GET", request.url.to_string(), Vec::new()).key, "{place}");
        assert_ne!(address.key, keyer.address(&with("hunter2zB3dE5fG7hI9")).key);
    }
}

#[test]
fn a_password_inside_a_url_gets_the_slow_hash() {
    for inner in ["https%3A%2F%2Fann%3Ahunter2%40a.test%2F", "%2Fin%3Fpassword%3Dhunter2"] {
        let url = format!("https://example.com/?url={inner}");
        let address = Keyer::default().address(&get(&url));
        assert!(!written_down(&address).contains("hunter2"), "{address:?}");
        assert_ne!(address.key, Address::new("GET", url.clone(), Vec::new()).key);
        assert_ne!(address.key, key(get(&url.replace("hunter2", "hunter3"))));
    }
}

#[test]
fn ids_and_slugs_are_not_taken_for_secrets() {
    for place in [
        "/?next=%2Fa%3Fpage%3D2&productKey=A1B2C3D4E5F6G7H8&sortKey=Price_DESC&turkey=istanbul",
        "/token/0x1f9840a85d5af5bf1d1762f925bdaddc4201f984",
        "/secret/the-10-best-kept-secrets-of-rome",
        "/wiki/Category:Robots_of_the_1980s/550e8400-e29b-41d4-a716-446655440000",
    ] {
        let url = format!("https://example.com{place}");
        assert_eq!(Keyer::default().address(&get(&url)).url, url);
    }
}

#[test]
fn an_echo_is_hidden_and_restored_in_any_spelling() {
    let echoes = Keyer::default().address(&get("https://example.com/?api_key=hunter2%2Bx%2Fy%3D")).echoes;
    let spellings =
        ["hunter2%2Bx%2Fy%3D", "hunter2+x/y=", "hunter2%252Bx%252Fy%253D", "hunter2%2bx/y%25253d"];
    let sent = Headers::from_iter(spellings.map(|it| ("Location", format!("/in?a={it}&b={it}"))));
    let mut headers = sent.clone();
    echoes.hide(&mut headers);
    assert!(!format!("{headers:?}").contains("hunter2"), "{headers:?}");
    echoes.restore(&mut headers);
    assert_eq!(headers, sent);
}

#[test]
fn weights_count_by_their_order_and_dnt_not_at_all() {
    let language = |value| page().header("Accept-Language", value);
    assert_all_same(["de,en;q=0.9,fr;q=0.8", "de,en;q=0.5,fr;q=0.25"].map(language));
    assert_all_differ(
        ["de,en;q=0.5,fr;q=0.3", "de,en;q=0.3,fr;q=0.5", "de,en;q=0.5,fr;q=0", "de,en,fr"].map(language),
    );
    assert_all_same([page(), page().header("DNT", "1"), page().header("DNT", "0")]);
    let varying = Head::new(200, Headers::from_iter([("Vary", "DNT, Accept-Language")]));
    let variance = |request| Keyer::default().variance(&request, &varying);
    assert_ne!(variance(page()), variance(page().header("DNT", "1")));
    assert_eq!(variance(language("de,en;q=0.9")), variance(language("de,en;q=0.5")));
}
