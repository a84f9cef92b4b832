//! Text files that users write.

use std::path::Path;

use crawlcache::Invalid;

/// The file's text, in whichever encoding an editor or a spreadsheet saved it.
pub(crate) fn read_text(path: &Path, kind: &'static str) -> Result<String, Invalid> {
    let bytes =
        std::fs::read(path).map_err(|error| Invalid::new(kind, &path.display().to_string(), error))?;
    Ok(crawlcache_html::decode_plain_text(&bytes).replace("\r\n", "\n"))
}

/// The lines that say something, trimmed and with their numbers. `#` starts a comment at the start
/// of a line or after white space; elsewhere it is a URL's fragment.
pub(super) fn read_lines(path: &Path, kind: &'static str) -> Result<Vec<(usize, String)>, Invalid> {
    let text = read_text(path, kind)?;
    let uncommented = |line: &str| {
        let comment = line
            .match_indices('#')
            .find(|(at, _)| line[..*at].chars().next_back().is_none_or(char::is_whitespace));
        line[..comment.map_or(line.len(), |(at, _)| at)].trim().to_owned()
    };
    Ok((1..).zip(text.split(['\n', '\r']).map(uncommented)).filter(|(_, line)| !line.is_empty()).collect())
}

/// Takes off one pair of quotes round a value.
pub(super) fn unquote(value: &str) -> &str {
    ['"', '\'', '`'].iter().find_map(|quote| value.strip_circumfix(*quote, *quote)).unwrap_or(value)
}
