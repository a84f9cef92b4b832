use std::time::Duration;

use crawlcache_core::units::{parse_duration, parse_size};
use crawlcache_core::{Head, Headers, Policy, Rule, Ttl, UrlPattern, parse_url};

#[test]
fn durations_and_sizes() {
    for (text, seconds) in [
        ("90", 90),
        ("90s", 90),
        ("1.5h", 5400),
        ("7D", 604_800),
        ("0.5d", 43_200),
        ("1d 12h", 129_600),
        ("2w", 1_209_600),
    ] {
        assert_eq!(parse_duration(text), Ok(Duration::from_secs(seconds)), "{text}");
    }
    for text in ["abc", "-5", "-5m", "1y", "nan", "inf", "5 parsecs"] {
        assert!(parse_duration(text).unwrap_err().to_string().contains(text), "{text}");
    }
    assert!(["0", "0s", "off", "", "forever"].iter().all(|text| text.parse() == Ok(Ttl::Forever)));
    assert_eq!(
        ["10MB", "2 GiB", "500", "1.5kb"].map(|text| parse_size(text).unwrap()),
        [10_000_000, 2 << 30, 500, 1500]
    );
    assert!(parse_size("lots").is_err() && parse_size("-1").is_err());
}

#[test]
fn url_patterns() {
    let url = "https://xn--bcher-kva.test/docs/%C3%A9.PDF?a=1&b=2";
    let matching = [
        "*",
        "*.PDF*",
        "*/docs/*",
        "/docs/*",
        "/docs/é*",
        "bücher.test/*",
        "*.test/docs/*",
        "HTTPS://BÜCHER.test:443/docs/*",
        "https://bücher.test/docs/é.PDF?b=2&a=1",
        "*://*/docs/*",
        "*?a=1*",
    ];
    for text in matching {
        let pattern: UrlPattern = text.parse().unwrap();
        assert!(
            pattern.matches(url) && pattern.prefixes().iter().any(|prefix| url.starts_with(prefix)),
            "{text}"
        );
    }
    for text in
        ["docs/*", "/docs", "http://bücher.test/*", "https://bücher.test/", "*.pdf*", "/docs/??????.PDF*"]
    {
        assert!(!text.parse::<UrlPattern>().unwrap().matches(url), "{text}");
    }
    let on_host = |host, url| UrlPattern::for_host(host).unwrap().matches(url);
    assert!(
        on_host("Example.com", "http://example.com:81/a")
            && on_host("*.example.com", "https://a.example.com/")
    );
    assert!(
        !on_host("example.com", "http://example.com.evil.test/")
            && !on_host("example.com:82", "http://example.com:81/")
    );
}

#[test]
fn the_first_rule_that_applies_wins() {
    let rules = ["/news/* type:*json=no-store", "/news/?page=*=10m", "type:IMAGE/*=forever"];
    let policy = Policy { rules: rules.map(|rule| rule.parse().unwrap()).into(), ..Policy::default() };
    let ttl = |path: &str, content_type| {
        policy.ttl_of(
            &format!("http://a.test{path}"),
            Some(&Head::new(200, Headers::from_iter([("Content-Type", content_type)]))),
        )
    };
    assert_eq!(ttl("/news/?page=2", "application/json; charset=utf-8"), None);
    assert_eq!(ttl("/news/?page=2", "image/png"), Some(Ttl::For(Duration::from_secs(600))));
    assert_eq!(ttl("/logo", "image/png"), Some(Ttl::Forever));
    assert_eq!(ttl("/", "text/html"), Some(Ttl::For(Duration::from_secs(86_400))));
    assert!(
        ["", "/a", "=1h", "/a=", "/a=never", "/a /b=1h"].iter().all(|text| text.parse::<Rule>().is_err())
    );
}

#[test]
fn an_error_names_a_url_but_not_its_password() {
    let message = parse_url("https://ann:hunter2@exa mple.com/").unwrap_err().to_string();
    assert!(message.contains("exa mple.com") && !message.contains("hunter2"), "{message}");
}
