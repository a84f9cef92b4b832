use crawlcache::Location;

fn parse(text: &str) -> Result<Location, String> {
    Location::with_variables(text, []).map_err(|error| error.to_string())
}

#[test]
fn locations_print_without_their_passwords() {
    for (text, shown) in [
        (" REDIS://host\r\n", "redis://host"),
        ("rediss://ann:hunter2@host:6380/2?prefix=a", "rediss://ann:REDACTED@host:6380/2?prefix=a"),
        ("valkey://hunter2@[::1]", "valkey://:REDACTED@[::1]"),
        ("redis://:hunter2@x@host", "redis://:REDACTED@host"),
        ("s3://my.bucket/a/b/", "s3://my.bucket/a/b/"),
    ] {
        let location = parse(text).unwrap();
        assert!(location.is_remote() && !format!("{location:?}").contains("hunter2"));
        assert_eq!(location.to_string(), shown);
    }
    assert!(["folder", "memory:", "off", "apify://a"].iter().all(|text| !parse(text).unwrap().is_remote()));
}

#[test]
fn a_mistyped_location_is_refused_without_showing_its_secret() {
    for (text, advice) in [
        ("redis://:hunter2/hunter2@host", "percent-encoded"),
        ("redis://ann:1#hunter2@host", "percent-encoded"),
        ("redis://ann:1?hunter2@host", "options are"),
        ("redis:/:hunter2@host", "redis://"),
        ("redis://host?password=hunter2@hunter2", "options are"),
        ("redis://hunter2@host/one", "[/DB]"),
        ("redis://host?prefix={a}", "prefix"),
        ("redis://host?timeout=0", "duration"),
        ("redis://host?ssl_ca_certs=a.pem", "rediss://"),
        (":hunter2@host:6379", "redis://"),
        ("redsi://hunter2@host", "redis://"),
        ("s3://KEY:hunter2@bucket/a", "AWS_SECRET_ACCESS_KEY"),
        ("s3://KEY/hunter2@bucket", "AWS_SECRET_ACCESS_KEY"),
        ("s3://", "BUCKET"),
        ("apify://a?token=hunter2", "options are"),
        ("apify://my_store", "hyphens"),
        ("apify://a-", "hyphens"),
        ("apify://../a", "hyphens"),
    ] {
        let error = parse(text).unwrap_err();
        assert!(error.contains(advice) && !error.contains("hunter2"), "{text}: {error}");
    }
}
