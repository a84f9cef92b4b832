//! A number's text as a reader takes it, which its markup has a say in.

use crawlcache_html::{Lines, Node, Tag};

use super::{Field, Found, Kind};

/// What parts the digits at the end of `text` from their cents.
fn decimal_mark(text: &str) -> Option<&'static str> {
    let number = text.rsplit(|each: char| !each.is_ascii_digit() && !".,".contains(each)).next()?;
    match number.rsplit_once(['.', ',']) {
        _ if !number.starts_with(|each: char| each.is_ascii_digit()) => None,
        Some((_, "")) => Some(""),
        Some((_, last)) if last.len() != 3 => None,
        _ => Some(if number.contains('.') { "," } else { "." }),
    }
}

/// A node's text without footnote marks, and with cents that are set apart, even just after it.
pub(crate) fn amount_text(node: Node<'_>, keeps: impl Fn(Node<'_>) -> bool) -> String {
    let add_cents = |cents: Node<'_>, line: &mut Lines| {
        let mark = decimal_mark(&line.text).filter(|_| cents.is_cents());
        mark.inspect(|mark| line.text.extend([mark, cents.content().trim()])).is_some()
    };
    let mut line = Lines::new(' ');
    node.write(&mut line, |inner, line| {
        keeps(inner) && !inner.is_decoration() && !inner.is_footnote_mark() && !add_cents(inner, line)
    });
    if let Some(next) = node.elements_after().next().filter(|next| next.is_cents()) {
        let mut between = node.document().tagged(Tag::TEXT, node.ids().end..next.id);
        if between.all(|text| text.content().trim().trim_matches(['.', ',']).is_empty()) {
            add_cents(next, &mut line);
        }
    }
    line.text
}

/// The finds as amounts, without a former price if they have both one and something else.
pub(super) fn as_amounts<'p>(found: &[Found<'p>], field: &Field) -> Vec<Found<'p>> {
    let amount = |each: &Found<'p>, keeps: fn(Node<'_>) -> bool| {
        let has_markup =
            each.node.ids().len() > 2 || each.node.elements_after().next().is_some_and(Node::is_cents);
        let is_whole = has_markup && each.text == each.node.text();
        each.with_text(if is_whole { amount_text(each.node, keeps) } else { each.text.clone() })
    };
    if field.kind == Kind::Number && !field.is_list {
        let standing = found.iter().filter(|each| !each.node.is_in_struck_out());
        let standing: Vec<_> = standing.map(|each| amount(each, |inner| !inner.is_struck_out())).collect();
        if standing.iter().any(|each| each.text.contains(char::is_numeric)) {
            return standing;
        }
    }
    found.iter().map(|each| amount(each, |_| true)).collect()
}
