use std::time::{Duration, UNIX_EPOCH};

use crawlcache_core::codec::Effort;
use crawlcache_core::{Damage, Entry, Head, Headers, Keyer, Layer, Record, Request};

pub(crate) fn entry(headers: Headers, body: Vec<u8>) -> Entry {
    let address = Keyer::default().address(&Request::get("https://example.com/a").unwrap());
    Entry::new(
        Layer::Http,
        &address,
        Head::new(200, headers),
        body.into(),
        UNIX_EPOCH + Duration::from_secs(1_800_000_000),
    )
}

#[test]
fn any_flipped_or_missing_byte_is_noticed() {
    let packed = entry(Headers::from_iter([("ETag", "x")]), b"some body".to_vec()).pack(Effort::Balanced);
    for index in 0..packed.len() {
        let mut flipped = packed.clone();
        flipped[index] ^= 0x10;
        assert!(
            Entry::unpack(&flipped, true).is_err() && Entry::unpack(&packed[..index], false).is_err(),
            "{index}"
        );
    }
}

#[test]
fn an_unknown_version_is_named() {
    let mut stored = entry(Headers::default(), Vec::new()).record.encode();
    stored[0] = 9;
    assert_eq!(Record::decode(&stored), Err(Damage::Version(9)));
}

#[test]
fn a_304_updates_headers_in_their_places() {
    let lines = |lines: &[(&str, &str)]| lines.iter().copied().collect::<Headers>();
    let mut head =
        Head::new(200, lines(&[("Link", "1"), ("Content-Length", "5"), ("link", "2"), ("Date", "old")]));
    head.confirm(&Head::new(
        304,
        lines(&[("Date", "new"), ("Content-Length", "0"), ("Link", "3"), ("Link", "4"), ("Age", "1")]),
    ));
    assert_eq!(
        head.headers,
        lines(&[("Link", "3"), ("Link", "4"), ("Content-Length", "5"), ("Date", "new"), ("Age", "1")])
    );
}

#[test]
fn the_links_of_the_largest_page_can_be_read_back() {
    let mut record = entry(Headers::default(), Vec::new()).record;
    record.notes.set("links", vec![b'a'; 3 * (32 << 20)]);
    assert!(Record::decode(&record.encode()).is_ok_and(|decoded| decoded == record));
}
