//! `Accept` and its kin, as far as they can change a reply.

use std::borrow::Cow;

use crate::{Headers, Request};

/// The headers that a browser sends unasked, for [`Request::defaults`]. A script chooses its own `Accept`.
pub fn browser_defaults(request: &Request, is_scripted: bool) -> Headers {
    let headers = &request.headers;
    let is_usual = |types: &&str| {
        types.contains("*/*;q=")
            && ["text/html,", "image/", "text/css,", "application/json,*/*"]
                .iter()
                .any(|it| types.starts_with(it))
    };
    let accept = headers.text("accept").filter(is_usual).filter(|_| !is_scripted);
    let language = (headers.text("accept-language"))
        .filter(|it| matches!(&*rank_weights(it.as_bytes()), b"en-US" | b"en-US,en;q=0.9"));
    // A module is asked for with an `Origin` even on the page's own site.
    let is_file = request.method == "GET" && !is_scripted;
    let origin =
        headers.text("origin").filter(|it| is_file && *it == request.url.origin().ascii_serialization());
    let own = [("Accept", accept), ("Accept-Language", language), ("Origin", origin)];
    own.into_iter().filter_map(|(name, value)| Some((name, value?))).collect()
}

/// A list of preferences with its weights as Chromium writes them: 0.9 for the second rank, 0.8 for the third,
/// and so on. Servers go by the order, and crawlers that disguise themselves vary the numbers.
pub(super) fn rank_weights(value: &[u8]) -> Cow<'_, [u8]> {
    let ranked = || {
        let text = str::from_utf8(value).ok().filter(|text| text.contains("q="))?;
        let mut weights: Vec<u16> = text.split(',').filter_map(|item| Some(weight(item)?.1)).collect();
        weights.sort_unstable_by(|one, other| other.cmp(one));
        weights.dedup();
        (weights.len() <= 9).then_some(())?;
        let items = text.split(',').map(|item| match weight(item) {
            Some((start, own)) => {
                format!("{start}q=0.{}", 9 - weights.partition_point(|it| *it > own)).into()
            }
            None => Cow::Borrowed(item),
        });
        Some(items.collect::<Vec<_>>().join(",").into_bytes())
    };
    ranked().map_or(Cow::Borrowed(value), Cow::Owned)
}

/// What comes before an item's weight, and that in thousandths. 0 and 1 are no ranks: they refuse, and prefer.
fn weight(item: &str) -> Option<(&str, u16)> {
    let (start, number) = item.rsplit_once("q=").filter(|(start, _)| start.trim_end().ends_with(';'))?;
    let thousandths = (number.trim().parse::<f32>().ok()? * 1000.0).round() as u16;
    (1..1000).contains(&thousandths).then_some((start, thousandths))
}
