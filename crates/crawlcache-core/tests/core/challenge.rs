use crawlcache_core::{Head, Headers, challenge_vendor};

fn vendor(html: &str) -> Option<&'static str> {
    challenge_vendor(
        &Head::new(200, Headers::from_iter([("Content-Type", "text/html; charset=utf-8")])),
        html.as_bytes(),
    )
}

#[test]
fn the_common_vendors_are_recognised() {
    for (expected, html) in [
        (
            "Cloudflare",
            "<html><title>Just a moment...</title><body>Enable JavaScript and cookies to continue",
        ),
        ("Cloudflare", "<title>Einen Moment…</title><script>window._cf_chl_opt={cType:'managed'}</script>"),
        (
            "DataDome",
            "<p>Please enable JS</p><script>var dd={'rt':'c'}</script><script src='https://ct.captcha-delivery.com/c.js'></script>",
        ),
        ("HUMAN", "<title>Shop</title><div id=\"px-captcha\"></div><p>Press &amp; Hold</p>"),
        (
            "Imperva",
            "<iframe src=\"/_Incapsula_Resource?CWUDNSAI=9\">Request unsuccessful. Incapsula incident ID: 1</iframe>",
        ),
        (
            "Imperva",
            "<TITLE>Pardon Our Interruption</TITLE><p>Something about your browser made us think you were a bot.",
        ),
        (
            "Akamai",
            "<H1>Access Denied</H1>You don't have permission to access this server.<P>Reference&#32;&#35;18",
        ),
        ("Akamai", "<meta http-equiv=\"refresh\" content=\"5; URL='/?bm-verify=AAQ'\">"),
        (
            "AWS WAF",
            "<script>window.gokuProps = {\"key\":\"x\"};</script><div id=\"challenge-container\"></div>",
        ),
        ("Kasada", "<script>window.KPSDK={};</script><script src=\"/149e/2d20/ips.js?x=1\"></script>"),
        ("Sucuri", "<title>You are being redirected...</title><script>var sucuri_cloudproxy_js='';</script>"),
        ("Amazon", "<form action=\"/errors/validateCaptcha\"><h4>Type the characters you see</h4></form>"),
        ("unknown", "<h1>Please verify you are human</h1><form><div class=\"g-recaptcha\"></div></form>"),
    ] {
        assert_eq!(vendor(html), Some(expected), "{html}");
    }
    let announced = Head::new(200, Headers::from_iter([("cf-mitigated", "challenge")]));
    assert_eq!(challenge_vendor(&announced, b"{}"), Some("Cloudflare"));
}

#[test]
fn ordinary_pages_are_not() {
    let article = "Bot managers are a fact of life for those who scrape. ".repeat(60);
    for html in [
        "<title>Contact</title><form><input type=email><textarea></textarea><div class=g-recaptcha></div>Show that you are not a robot</form>",
        "<title>Sign in</title><input type=password><div class=cf-turnstile></div><script src='https://challenges.cloudflare.com/turnstile/v0/api.js'></script>",
        "<title>Download</title><a href=/file>Get the file</a><div class=h-captcha></div>",
        "<div id=app></div><script src='/cdn-cgi/challenge-platform/scripts/jsd/main.js'></script>",
        "<div id=app></div><script src='https://js.datadome.co/tags.js'></script><script>window._pxAppId='PX1'</script>",
        "<div id=app></div><script src='/_Incapsula_Resource?SWJIYLWA=719d'></script><style>#px-captcha{margin:0}</style>",
        "<title>Tip</title><p>Look for <code>_cf_chl_opt</code> and <code>px-captcha</code> in the source.</p>",
        "<title>Just a moment of silence</title><p>A poem.</p>",
        &format!("<title>Just a moment...</title><script>_cf_chl_opt</script><p>{article}</p>"),
    ] {
        assert_eq!(vendor(html), None, "{html}");
    }
    let json = Head::new(200, Headers::from_iter([("Content-Type", "application/json")]));
    assert_eq!(challenge_vendor(&json, br#"{"html": "<title>Just a moment...</title>"}"#), None);
}

#[test]
fn an_apis_rate_limit_is_a_block_whatever_its_status() {
    let head = Head::new(200, Headers::from_iter([("Content-Type", "application/json")]));
    for (is_block, body) in [
        (true, r#"{"error": "Rate limit exceeded"}"#),
        (true, r#"{"data": null, "errors": [{"type": "RATE_LIMITED"}]}"#),
        (false, r#"{"error": "no such product"}"#),
        (false, r#"{"error": null, "errors": [], "rate_limit": 100}"#),
        (false, r#"{"data": {"a": 1}, "errors": [{"message": "Throttled"}]}"#),
    ] {
        assert_eq!(challenge_vendor(&head, body.as_bytes()).is_some(), is_block, "{body}");
    }
}
