use std::io::Read;

use crawlcache_core::Headers;
use crawlcache_core::coding::{CodingError, decode};
use flate2::Compression;
use flate2::read::{DeflateEncoder, GzEncoder, ZlibEncoder};

fn all(mut reader: impl Read) -> Vec<u8> {
    let mut bytes = Vec::new();
    reader.read_to_end(&mut bytes).unwrap();
    bytes
}

fn decoded(coding: &str, wire: &[u8], limit: u64) -> Result<Vec<u8>, CodingError> {
    decode(&Headers::from_iter([("Content-Encoding", coding)]), wire.to_vec().into(), limit).map(Vec::from)
}

fn encodings(text: &[u8]) -> Vec<(&'static str, Vec<u8>)> {
    let gzip = all(GzEncoder::new(text, Compression::fast()));
    vec![
        ("gzip, br", all(brotli::CompressorReader::new(&gzip[..], 4096, 3, 20))),
        ("GZIP", gzip),
        ("deflate", all(ZlibEncoder::new(text, Compression::fast()))),
        ("deflate", all(DeflateEncoder::new(text, Compression::fast()))),
        ("br", all(brotli::CompressorReader::new(text, 4096, 3, 20))),
        ("zstd", zstd::encode_all(text, 1).unwrap()),
    ]
}

#[test]
fn each_coding_is_undone_whole_or_not_at_all() {
    let text: Vec<u8> =
        (0..3000).flat_map(|number: u32| format!("{} ", number * number).into_bytes()).collect();
    for (coding, wire) in encodings(&text) {
        assert_eq!(decoded(coding, &wire, text.len() as u64).unwrap(), text, "{coding}");
        assert!(
            matches!(decoded(coding, &wire, text.len() as u64 - 1), Err(CodingError::TooLarge(_))),
            "{coding}"
        );
        for length in [1, wire.len() / 2, wire.len() - 1] {
            assert!(
                matches!(decoded(coding, &wire[..length], 1 << 20), Err(CodingError::Undecodable(_))),
                "{coding} {length}"
            );
        }
    }
}

#[test]
fn odd_codings() {
    assert_eq!(decoded("UTF-8", b"plain", 10).unwrap(), b"plain");
    assert!(decoded("compress", b"plain", 10).is_err());
    assert!(decoded("gzip", b"plain", 10).is_err());
}
