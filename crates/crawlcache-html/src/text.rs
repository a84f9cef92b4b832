use std::borrow::Cow;

use chardetng::{EncodingDetector, Iso2022JpDetection, Utf8Detection};
use encoding_rs::{Encoding, UTF_8};

/// How much of a text that declares no encoding is shown to the detector.
const SAMPLE: usize = 64 << 10;

/// Bytes as text, by their byte order mark, else `charset` (from `Content-Type`), else a `<meta>`
/// tag, else as UTF-8 if they are that, else in the encoding that Firefox would detect.
pub fn decode_text<'a>(body: &'a [u8], charset: Option<&str>) -> Cow<'a, str> {
    decode(body, charset).0
}

/// The same for a file that is not a page, in which a `<meta>` tag is only data.
pub fn decode_plain_text(bytes: &[u8]) -> Cow<'_, str> {
    if is_utf8(bytes) { UTF_8 } else { detect(bytes) }.decode(bytes).0
}

/// The bytes that [`decode_text`] turns into `text`, unless its encoding lacks some character.
pub fn encode_text(text: &str, charset: Option<&str>) -> Option<Vec<u8>> {
    let (bytes, _, _) = decode(text.as_bytes(), charset).1.encode(text);
    (decode_text(&bytes, charset) == text.trim_start_matches('\u{feff}')).then(|| bytes.into_owned())
}

pub(crate) fn decode<'a>(body: &'a [u8], charset: Option<&str>) -> (Cow<'a, str>, &'static Encoding) {
    let declared = charset.and_then(|label| Encoding::for_label(label.as_bytes()));
    let encoding = declared.unwrap_or_else(|| match fhp_encoding::detect(body) {
        encoding if encoding != UTF_8 || is_utf8(body) => encoding,
        // A browser starts again when it meets a `<meta>` after the first kilobyte.
        _ => meta_charset(body).unwrap_or_else(|| detect(body)),
    });
    let (text, encoding, _) = encoding.decode(body);
    (text, encoding)
}

/// A few bad bytes, as where a text was cut, do not make it another encoding.
fn is_utf8(bytes: &[u8]) -> bool {
    let balance = |chunk: std::str::Utf8Chunk<'_>| {
        let characters = chunk.valid().bytes().filter(|byte| *byte >= 0xc0).count();
        characters as i64 - if chunk.invalid().is_empty() { 0 } else { 4 }
    };
    Encoding::utf8_valid_up_to(bytes) == bytes.len() || bytes.utf8_chunks().map(balance).sum::<i64>() >= 0
}

fn meta_charset(body: &[u8]) -> Option<&'static Encoding> {
    let mut found = None;
    crate::dom::for_each_start_tag(&String::from_utf8_lossy(body), |element| {
        if found.is_none() && element.tag == crate::Tag::of("meta") {
            let in_content = || {
                element.attribute("http-equiv")?;
                Some(element.attribute("content")?.to_lowercase().split_once("charset=")?.1.to_owned().into())
            };
            let label = element.attribute("charset").or_else(in_content);
            found = label.and_then(|label| Encoding::for_label(label.as_bytes()));
        }
    });
    // Markup that could be read as ASCII is not UTF-16, whatever it says.
    found.map(Encoding::output_encoding)
}

fn detect(bytes: &[u8]) -> &'static Encoding {
    let end = bytes.len().min(Encoding::ascii_valid_up_to(bytes) + SAMPLE);
    let mut detector = EncodingDetector::new(Iso2022JpDetection::Deny);
    detector.feed(&bytes[..end], end == bytes.len());
    detector.guess(None, Utf8Detection::Allow)
}
