use crawlcache_html::{decode_plain_text, decode_text};
use encoding_rs::{EUC_KR, GBK, ISO_8859_15, SHIFT_JIS, WINDOWS_1251, WINDOWS_1252};

#[test]
fn a_page_that_declares_no_encoding_is_read() {
    for (encoding, text) in [
        (SHIFT_JIS, "日本語の商品名と価格はこちらです"),
        (WINDOWS_1252, "Crème brûlée für 4,50 €"),
        (WINDOWS_1251, "Чайник электрический, цена 1200 руб."),
        (GBK, "这是一个商品的名称和价格"),
        (EUC_KR, "상품의 이름과 가격은 여기에 있습니다"),
    ] {
        let html = format!("<title>x</title><h1>{text}</h1>");
        assert_eq!(decode_text(&encoding.encode(&html).0, None), html);
        assert_eq!(decode_plain_text(&encoding.encode(text).0), text);
    }
}

#[test]
fn a_late_meta_tag_counts() {
    for meta in [
        "<meta charset=iso-8859-15>",
        "<META http-equiv=Content-Type content='text/html; charset=ISO-8859-15'>",
    ] {
        let html = format!("<!--{}-->{meta}<p>5 €", " ".repeat(3000));
        assert_eq!(decode_text(&ISO_8859_15.encode(&html).0, None), html);
    }
}

#[test]
fn a_bad_byte_leaves_the_rest_of_utf8_alone() {
    assert_eq!(decode_text(&["Żółć gęślą ".as_bytes(), b"\xff"].concat(), None), "Żółć gęślą \u{fffd}");
    assert_eq!(decode_plain_text("<meta charset=latin1>é".as_bytes()), "<meta charset=latin1>é");
}
