//! Ways of showing a number that may make it another number than the one that is wanted.

use crawlcache_html::Node;
use serde::{Deserialize, Serialize};

use super::Found;

/// A field refuses those that none of its examples had.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum NumberFormat {
    /// As a price before a sale is.
    StruckOut,
    /// By a `hidden` or `style` attribute.
    Hidden,
    /// `99¢` or `99p`.
    Cents,
    /// `20%`.
    Percent,
}

impl NumberFormat {
    pub(crate) const ALL: [Self; 4] = [Self::StruckOut, Self::Hidden, Self::Cents, Self::Percent];

    /// Whether something was found, and all of it is shown this way.
    pub(crate) fn fits(self, found: &[Found<'_>]) -> bool {
        let fits = |each: &Found<'_>| match self {
            Self::StruckOut => each.node.is_in_struck_out(),
            Self::Hidden => each.node.lineage().take(4).any(Node::is_hidden),
            Self::Cents => has_unit(&each.text, &["¢", "￠", "p", "c", "ct", "cent", "cents", "pence"]),
            Self::Percent => has_unit(&each.text, &["%", "％"]),
        };
        !found.is_empty() && found.iter().all(fits)
    }

    pub(super) fn describe(self) -> &'static str {
        match self {
            Self::StruckOut => "struck out",
            Self::Hidden => "hidden",
            Self::Cents => "in cents",
            Self::Percent => "a percentage",
        }
    }
}

/// Whether one of `units` is the word after the text's last digit.
fn has_unit(text: &str, units: &[&str]) -> bool {
    let Some((_, after)) = text.rsplit_once(char::is_numeric) else { return false };
    let word = after.split_whitespace().next().unwrap_or_default().trim_end_matches(['.', ',', ')', '*']);
    units
        .iter()
        .any(|unit| word == *unit || (!unit.starts_with(char::is_alphabetic) && word.starts_with(unit)))
}
