//! Feeds libFuzzer's inputs to the parser that `$FUZZ_TARGET` names. `scripts/fuzz` runs this.

#![no_main]

use std::sync::LazyLock;
use std::time::{Duration, SystemTime};

use crawlcache::{Cache, Location, Settings};
use crawlcache_core::codec::Effort;
use crawlcache_core::standard::cut_to_range;
use crawlcache_core::{Entry, Head, Headers, Keyer, Layer, Mode, Policy, Reply, Request};
use crawlcache_extract::learn::{Example, Trust};
use crawlcache_extract::{Page, Schema, SelectorSet};
use crawlcache_html::{Limits, Links};
use crawlcache_transfer::{Identity, ImportOptions, Source};
use serde_json::json;

static TARGET: LazyLock<fn(&[u8])> = LazyLock::new(|| match std::env::var("FUZZ_TARGET").as_deref() {
    Ok("record") => record,
    Ok("headers") => headers,
    Ok("selectors") => selectors,
    Ok("import") => import,
    Ok("requests") => |input| _ = crawlcache_proxy::fuzz::requests(input),
    Ok("chunks") => |input| _ = crawlcache_proxy::fuzz::chunks(input),
    _ => panic!("FUZZ_TARGET is record, headers, selectors, import, requests or chunks"),
});

libfuzzer_sys::fuzz_target!(|input: &[u8]| TARGET(input));

/// Any fields at all, under a checksum that holds.
fn record(input: &[u8]) {
    let _ = Entry::unpack(input, true);
    if let Ok((record, body)) = postcard::take_from_bytes::<crawlcache_core::Record>(input) {
        let (now, request) = (SystemTime::now(), Request::get("https://example.com/").unwrap());
        for mode in Mode::ALL {
            Policy { mode: *mode, ..Policy::default() }.decide(
                &request,
                &record.url,
                Some(&record),
                now,
                now,
            );
        }
        let entry = Entry { record, body: body.to_vec().into() };
        if let Ok(unpacked) = Entry::unpack(&entry.pack(Effort::Balanced), true) {
            assert_eq!(unpacked, entry);
        }
    }
}

/// A URL's tail, the request's lines, the reply's lines and its body, with a NUL after each.
fn headers(input: &[u8]) {
    let mut parts = input.splitn(4, |&byte| byte == 0);
    let mut next = || parts.next().unwrap_or_default();
    let lines = |text: &[u8]| -> Headers {
        let pairs = text.split(|&byte| byte == b'\n').map(|line| line.splitn(2, |&byte| byte == b':'));
        pairs.filter_map(|mut pair| pair.next().zip(pair.next())).collect()
    };
    let Ok(mut request) = Request::get(&format!("https://example.com/{}", String::from_utf8_lossy(next())))
    else {
        return;
    };
    request.headers = lines(next());
    let (head, body, now) = (Head::new(200, lines(next())), next(), SystemTime::now());
    for mode in [Mode::Replay, Mode::Rfc9111, Mode::Rfc9111Shared] {
        let (keyer, policy) =
            (Keyer::default().in_mode(mode), Policy { mode, max_body: 1 << 20, ..Policy::default() });
        let (address, mut reply) = (keyer.address(&request), Reply::new(head.clone(), body.to_vec()));
        keyer.variance(&request, &head);
        let Ok(body) = policy.admit(&request, &address, &mut reply) else { continue };
        let mut entry = Entry::new(Layer::Http, &address, reply.head, body, now);
        let later = now + Duration::from_secs(100);
        let decision = policy.decide(&request, &address.url, Some(&entry.record), later, now);
        policy.serves_stale(decision, &request, &entry.record, Some(503), later);
        entry.record.head.is_copy_of(&request);
        cut_to_range(&request, &mut entry);
    }
}

/// A selector or an example value, a line break, and a page.
fn selectors(input: &[u8]) {
    let text = String::from_utf8_lossy(input);
    let Some((line, html)) = text.split_once('\n') else { return };
    Links::in_html(html.as_bytes(), None);
    let url = "https://example.com/".parse().unwrap();
    let Ok(page) = Page::parse(&url, html, Limits::default()) else { return };
    let kind = ["string", "number", "date", "url", "list[integer]"][input.len() % 5];
    let schema: Schema = json!({ "it": kind }).to_string().parse().unwrap();
    if let Ok(set) = SelectorSet::parse(&json!({ "fields": { "it": line } }).to_string(), &schema) {
        let _ = set.read(&schema, &page, false);
    }
    if let Ok((set, _)) = Example::new(&schema, &page, &json!({ "it": line }), Trust::Full)
        .and_then(|example| example.teach(None, 0))
    {
        SelectorSet::parse(&json!(set).to_string(), &schema).expect("a learned set can be read back");
    }
}

/// A WARC, HAR or JSON Lines file.
fn import(input: &[u8]) {
    static FILE: LazyLock<tempfile::NamedTempFile> =
        LazyLock::new(|| tempfile::NamedTempFile::new().unwrap());
    std::fs::write(FILE.path(), input).unwrap();
    let Ok(sources) = Source::find(FILE.path()) else { return };
    let mut settings = Settings::default();
    settings.policy.max_body = 1 << 20;
    let cache = Cache::open(&Location::Memory, settings).unwrap();
    let _ = crawlcache_transfer::import(
        &cache,
        &sources,
        &ImportOptions { identity: Some(Identity::Anonymous), ..ImportOptions::default() },
    );
}
