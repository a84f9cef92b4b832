use super::{Collector, LinkKind};

/// Steps over comments and strings, in which `url(` means nothing.
pub(super) fn collect(css: &str, links: &mut Collector) {
    let mut rest = css;
    let (mut is_import, mut is_image_set, mut is_at_start_of_set) = (false, false, false);
    while let Some(at) = rest.find(['/', '"', '\'', '(', '@', ';', '{']) {
        let (before, mark, after) = (&rest[..at], rest.as_bytes()[at], &rest[at + 1..]);
        let is_url = before.get(at.saturating_sub(3)..).is_some_and(|name| name.eq_ignore_ascii_case("url"));
        let (mut reference, opens_set) = (None, std::mem::take(&mut is_at_start_of_set));
        rest = match mark {
            b'/' if after.starts_with('*') => after[1..].split_once("*/").map_or("", |(_, tail)| tail),
            b'"' | b'\'' if !before.ends_with('\\') => {
                let (string, tail) = until(after, char::from(mark));
                // The other strings in an `image-set()` are media types.
                let is_picture = is_image_set && before.trim_ascii_end().ends_with(',');
                reference = (is_import || is_picture || opens_set).then_some(string);
                tail
            }
            b'(' if is_url => {
                let (url, tail) = match after.trim_start() {
                    quoted if quoted.starts_with(['"', '\'']) => {
                        until(&quoted[1..], char::from(quoted.as_bytes()[0]))
                    }
                    bare => until(bare, ')'),
                };
                reference = Some(url);
                tail
            }
            b'(' if before.ends_with("image-set") => {
                (is_image_set, is_at_start_of_set) = (true, true);
                after
            }
            b'@' | b';' | b'{' => {
                is_image_set = false;
                is_import =
                    mark == b'@' && after.get(..6).is_some_and(|rule| rule.eq_ignore_ascii_case("import"));
                after
            }
            _ => after,
        };
        if let Some(reference) = reference {
            let kind = if is_import {
                LinkKind::Style
            } else {
                LinkKind::by_extension(reference).unwrap_or(LinkKind::Image)
            };
            links.add(kind, &reference.replace('\\', ""));
        }
    }
}

/// Splits at the first `end` that is not escaped.
fn until(text: &str, end: char) -> (&str, &str) {
    let found = text.match_indices(end).find(|(at, _)| !text[..*at].ends_with('\\'));
    found.map_or((text, ""), |(at, _)| (&text[..at], &text[at + 1..]))
}
