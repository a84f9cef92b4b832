use crawlcache_core::codec::Effort;
use crawlcache_core::{Entry, Head, Headers, Keyer, Request, UrlPattern, challenge_vendor};
use proptest::collection::vec;
use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed};

fn stored_url(url: &str) -> String {
    Keyer::default().address(&Request::get(url).unwrap()).url
}

proptest! {
    #![proptest_config(Config { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() })]

    #[test]
    fn normalising_is_idempotent_and_matches_itself(tail in "([a-cé/?&=+;| \\[]|%|%2[6F5b]|%4[1g]){0,24}") {
        let once = stored_url(&format!("http://a.test/{tail}"));
        prop_assert_eq!(&stored_url(&once), &once);
        prop_assert!(once.parse::<UrlPattern>().unwrap().matches(&once));
    }

    #[test]
    fn queries_share_a_key_only_if_each_name_has_the_same_values(
        one in vec(("[ab]", "[1&=]{0,2}"), 0..4),
        other in vec(("[ab]", "[1&=]{0,2}"), 0..4),
    ) {
        let url = |pairs: &[(String, String)]| {
            let query = url::form_urlencoded::Serializer::new(String::new()).extend_pairs(pairs).finish();
            stored_url(&format!("http://a.test/?{query}"))
        };
        let by_name = |mut pairs: Vec<(String, String)>| {
            pairs.sort_by_key(|(name, _)| name.clone());
            pairs
        };
        prop_assert_eq!(url(&one) == url(&other), by_name(one.clone()) == by_name(other));
        prop_assert_eq!(url(&one), url(&by_name(one)));
    }

    #[test]
    fn entries_come_back_byte_for_byte(
        lines in vec((vec(any::<u8>(), 0..12), vec(any::<u8>(), 0..40)), 0..8),
        body in vec(any::<u8>(), 0..2000),
    ) {
        let entry = crate::record::entry(lines.into_iter().collect(), body);
        prop_assert_eq!(Entry::unpack(&entry.pack(Effort::Balanced), true), Ok(entry));
    }

    #[test]
    fn broken_markup_is_no_challenge(html in "(<|</|>|<script|<style|<!--|-->|<title>|é|a| ){0,30}") {
        prop_assert_eq!(challenge_vendor(&Head::new(200, Headers::default()), html.as_bytes()), None);
    }
}
