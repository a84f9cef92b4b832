use crawlcache_core::soft_error::soft_error;
use crawlcache_core::{Head, Headers};

fn is_error(content_type: &str, body: &str) -> bool {
    soft_error(&Head::new(200, Headers::from_iter([("Content-Type", content_type)])), body.as_bytes())
        .is_some()
}

#[test]
fn an_envelope_is_known_by_its_fields() {
    let wrapped = format!(r#"{{"url":"https://a.test/","statusCode":403,"body":"{}"}}"#, "x".repeat(50_000));
    for body in [
        r#"{"data":null,"errors":[{"message":"Zu viele Anfragen"}]}"#,
        r#"{"data":{"product":null},"errors":[{"message":"超时","path":["product"]}]}"#,
        r#"[{"errors":[{"message":"x"}]}]"#,
        r#"{"success":false}"#,
        r#"{"ok":false,"description":"Слишком много запросов","data":[]}"#,
        r#"{"Error":{"Code":"Yavaşla"}}"#,
        r#"{"status":"error","mensaje":"Inténtelo más tarde"}"#,
        r#"{"code":429,"msg":"请求过于频繁","data":null}"#,
        r#"{"errcode":45009,"errmsg":"x"}"#,
        r#"{"jsonrpc":"2.0","id":1,"error":{"code":-32005}}"#,
        r#"{"results":[{"content":"<html>","status_code":503}]}"#,
        r#"{"status":"ok","solution":{"status":403,"response":"<html>"}}"#,
        &wrapped,
    ] {
        assert!(is_error("application/json", body) && is_error("text/html", body), "{body:.80}");
    }
    assert!(is_error("text/xml", "<?xml version='1.0'?><s:Envelope><s:Body><s:Fault>x</s:Fault>"));
}

#[test]
fn data_is_no_envelope() {
    for body in [
        "[]",
        "{}",
        "null",
        r#"{"items":[],"total":0}"#,
        r#"{"data":null}"#,
        r#"{"available":false}"#,
        r#"{"data":{"a":1},"errors":[{"message":"partial"}]}"#,
        r#"{"error":null,"errors":[],"price":3}"#,
        r#"{"errcode":0,"errmsg":"请求成功"}"#,
        r#"{"id":1,"name":"FalconSat","success":false}"#,
        r#"[{"success":false},{"success":false}]"#,
        r#"{"name":"Calgary","code":403}"#,
        r#"{"statusCode":404,"body":"<p>gone"}"#,
        r#"{"results":[{"status_code":500},{"status_code":200}]}"#,
    ] {
        assert!(!is_error("application/json", body), "{body}");
    }
    assert!(!is_error("application/xml", "<urlset><url><loc>https://a.test/error</loc></url></urlset>"));
}

#[test]
fn a_bare_error_page_is_known_by_what_no_translation_changes() {
    let broken_off = format!(
        "{}<br />\n<b>Fatal error</b>:  x in <b>/a.php</b> on line <b>3</b><br />\n",
        "<a href=/>Ware</a>".repeat(5000)
    );
    for body in [
        "Too many requests",
        "<h1>403 Forbidden</h1><hr>nginx",
        "<title>Service Unavailable</title><p>Bitte später",
        "Your IP address has been blocked",
        "<p>Ihre IP-Adresse wurde vorübergehend gesperrt.",
        "<p>Ваш IP заблокирован",
        "您的IP已被封禁",
        "Fatal error: Uncaught PDOException: SQLSTATE[HY000] [2002] Connexion refusée",
        "<pre>Traceback (most recent call last):\n  File x",
        &broken_off,
    ] {
        assert!(is_error("text/html", body) && is_error("application/json", body), "{body:.80}");
    }
}

#[test]
fn a_short_page_is_no_error() {
    for body in [
        "ok",
        "<p>item 429",
        "GET /ip/403",
        "<p>The Forbidden City",
        "A page was changed. Date: today. IP address: 192.0.2.1. User: ann",
        "<p>Zip it and ship it to the VIP",
        "<p>What <code>SQLSTATE</code> means",
        "<h1>Too many requests?</h1><a href=/>Home</a> <a href=/next>Next</a>",
    ] {
        assert!(!is_error("text/html", body), "{body}");
    }
    assert!(!is_error("text/javascript", "alert('Too many requests')"));
    assert_eq!(soft_error(&Head::new(404, Headers::default()), br#"{"error":"no such item"}"#), None);
}
