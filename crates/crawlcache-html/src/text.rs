use std::borrow::Cow;

use encoding_rs::Encoding;

/// Bytes as text, by their byte order mark, else `charset` (from `Content-Type`), else a `<meta>`
/// tag, else as UTF-8.
pub fn decode_text<'a>(body: &'a [u8], charset: Option<&str>) -> Cow<'a, str> {
    decode(body, charset).0
}

/// The bytes that [`decode_text`] turns into `text`, unless its encoding lacks some character.
pub fn encode_text(text: &str, charset: Option<&str>) -> Option<Vec<u8>> {
    let (bytes, _, _) = decode(text.as_bytes(), charset).1.encode(text);
    (decode_text(&bytes, charset) == text.trim_start_matches('\u{feff}')).then(|| bytes.into_owned())
}

pub(crate) fn decode<'a>(body: &'a [u8], charset: Option<&str>) -> (Cow<'a, str>, &'static Encoding) {
    let declared = charset.and_then(|label| Encoding::for_label(label.as_bytes()));
    let (text, encoding, _) = declared.unwrap_or_else(|| fhp_encoding::detect(body)).decode(body);
    (text, encoding)
}
