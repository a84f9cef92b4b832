//! The text round a number or a date. It may make the value another one, as `from`, `/month` or another
//! currency does, so `wording("0 zł brutto")` lists all that the examples had there.

use std::collections::BTreeSet;

use crawlcache_html::{Node, Tag, excerpt, mask};

use super::amount::as_amounts;
use super::locale::{is_currency, is_currency_sign, is_letter, is_weekday};
use super::multiplier::may_multiply;
use super::{Field, Found, Kind, Page};

/// Signs that say something about an amount. Others are punctuation.
const SIGNS: &str = "%％‰+<>≈~≤≥×";
/// How many nodes away from a number its currency is looked for.
const REACH: u32 = 4;

/// The words and telling signs of a text. `US$` is one.
pub(crate) fn tokens(mut text: &str) -> impl Iterator<Item = &str> {
    std::iter::from_fn(move || {
        text =
            &text[text.find(|each| is_letter(each) || is_currency_sign(each) || SIGNS.contains(each))?..];
        let mut end = text.find(|each| !is_letter(each)).unwrap_or(text.len());
        let may_be_country = end <= 3 && text[..end].bytes().all(|byte| byte.is_ascii_uppercase());
        let next =
            text[end..].chars().next().filter(|next| end == 0 || (may_be_country && is_currency_sign(*next)));
        end += next.map_or(0, char::len_utf8);
        let token;
        (token, text) = text.split_at(end);
        Some(token)
    })
}

/// The words and signs that examples had round a value; a word may be masked.
#[derive(Debug, Clone, PartialEq)]
pub(crate) struct Wording {
    known: BTreeSet<String>,
    currencies: usize,
}

/// Text round a value that no example had.
pub(super) struct Strange<'p> {
    pub(super) why: String,
    pub(super) node: Node<'p>,
    /// Then every other place has the amount in that currency too.
    pub(super) is_currency: bool,
}

impl Wording {
    pub(super) fn parse(text: &str) -> Self {
        let masked = |word: &str| {
            if word.starts_with('~') && word.len() > 1 { word.to_owned() } else { masked_word(&normal(word)) }
        };
        let known: BTreeSet<String> = text.split_whitespace().map(masked).collect();
        Self { currencies: known.iter().filter(|it| is_currency(it)).count(), known }
    }

    fn allows(&self, token: &str, field: &Field) -> bool {
        // Examples in one currency are a reason to expect it. Those in several or in none are not.
        let is_any_currency = || self.currencies > 1 || (self.currencies == 0 && field.is_money());
        self.known.contains(&masked_word(token))
            || if is_currency(token) { is_any_currency() } else { field.words().iter().any(|it| it == token) }
    }
}

/// A word by its start, so that `opinie` and `opinii` are one. Currencies and signs stay as they are.
pub(crate) fn masked_word(word: &str) -> String {
    let stem = word.char_indices().nth(5).map_or(word, |(end, _)| &word[..end]);
    if word.starts_with(is_letter) && !is_currency(word) { mask(stem) } else { word.to_owned() }
}

fn normal(token: &str) -> String {
    if is_currency(token) { token.to_owned() } else { token.to_lowercase() }
}

/// The texts just before and after a node, on its line.
fn neighbours(node: Node<'_>) -> [Option<String>; 2] {
    let Some(line) =
        node.lineage().find(|it| it.is_block()).filter(|line| *line != node && !node.is_unseen())
    else {
        return [None, None];
    };
    let nearest = |ids: &mut dyn Iterator<Item = u32>| {
        let nodes = ids.take(REACH as usize).flat_map(|id| node.document().nodes(id..id + 1));
        let is_on_line =
            |it: &Node<'_>| it.lineage().find(|it| it.is_block() || it.is_unseen()) == Some(line);
        let texts = nodes.take_while(is_on_line).filter(|it| it.tag() == Tag::TEXT);
        texts.map(Node::text).find(|text| !text.is_empty())
    };
    [nearest(&mut (line.id + 1..node.id).rev()), nearest(&mut (node.ids().end..line.ids().end))]
}

/// A currency or a multiplier that stands beside a number's element, as in `<b>850</b> tys. zł`.
pub(crate) fn units_beside(node: Node<'_>, page: &Page<'_>) -> Vec<String> {
    let [before, after] = neighbours(node).map(Option::unwrap_or_default);
    let last =
        tokens(&before).last().filter(|it| before.trim_end_matches('.').ends_with(it) && is_currency(it));
    let is_unit = |it: &&str| {
        after.starts_with(it) && (is_currency(it) || (it.len() > 1 && may_multiply(it, page.language())))
    };
    last.into_iter().chain(tokens(&after).next().filter(is_unit)).map(str::to_owned).collect()
}

impl Field {
    /// The words and signs round the values in a find, which is an amount if the field is a number.
    fn words_round(&self, found: &Found<'_>, page: &Page<'_>) -> Vec<String> {
        let kind = if self.kind == Kind::String { Kind::Number } else { self.kind };
        let (mentions, mut rest) = (kind.mentions(&found.text, page), found.text.clone());
        if mentions.is_empty() && self.kind != Kind::String {
            return Vec::new();
        }
        for mention in mentions.into_iter().rev() {
            let signs: String = rest[mention.range.clone()].matches(is_currency_sign).collect();
            rest.replace_range(mention.range, &format!(" {signs} "));
        }
        let has_time = kind == Kind::Date && rest.contains(':') && rest.contains(char::is_numeric);
        let is_of_date = |token: &&str| {
            let is_of_time = matches!(*token, "+" | "am" | "pm")
                || (token.len() < 5 && token.bytes().all(|it| it.is_ascii_uppercase()));
            kind == Kind::Date
                && ((has_time && is_of_time) || is_weekday(&token.to_lowercase(), page.language()))
        };
        let mut words: Vec<String> =
            tokens(&rest).chain(tokens(&found.cut_off)).filter(|it| !is_of_date(it)).map(normal).collect();
        if self.kind != Kind::String && kind != Kind::Date && !words.iter().any(|it| is_currency(it)) {
            words.extend(units_beside(found.node, page).iter().map(|it| normal(it)));
        }
        words
    }

    /// Those of all finds, as the value is read from them.
    pub(crate) fn wording_of(&self, found: &[Found<'_>], page: &Page<'_>) -> BTreeSet<String> {
        let amounts = self.kind.is_numeric().then(|| as_amounts(found, self));
        amounts.as_deref().unwrap_or(found).iter().flat_map(|each| self.words_round(each, page)).collect()
    }

    /// What makes the finds doubtful. With no `wording` to go by, that is only a word that may multiply.
    pub(super) fn strange<'p>(
        &self,
        found: &[Found<'p>],
        wording: Option<&Wording>,
        page: &Page<'_>,
    ) -> Option<Strange<'p>> {
        let first = found.first().filter(|_| wording.is_some() || self.kind.is_numeric())?;
        let (token, why) = match wording {
            Some(wording) => {
                let unknown = self.wording_of(found, page).into_iter().filter(|it| !wording.allows(it, self));
                (unknown.min_by_key(|it| !is_currency(it))?, "which no example had")
            }
            None => {
                let after = |found: &Found<'_>| {
                    let rest =
                        found.text[self.kind.mentions(&found.text, page).pop()?.range.end..].trim_start();
                    let word = tokens(rest).next().filter(|it| rest.starts_with(it))?;
                    let is_shortened =
                        rest[word.len()..].starts_with(". ") && word.len() > 2 && !is_currency(word);
                    let is_doubtful = may_multiply(word, page.language())
                        || (is_shortened && super::locale::multiplier(word, page.language()).is_some());
                    is_doubtful.then(|| word.to_owned())
                };
                (found.iter().find_map(after)?, "which may multiply it")
            }
        };
        let why = format!("{:?} comes with {token:?}, {why}", excerpt(&first.text));
        Some(Strange { why, node: first.node, is_currency: is_currency(&token) })
    }
}

/// Whether a text is one number with its currency, and nothing else.
pub(crate) fn is_amount(text: &str, page: &Page<'_>) -> bool {
    tokens(text).next().is_some()
        && tokens(text).all(is_currency)
        && Kind::Number.mentions(text, page).len() == 1
}
