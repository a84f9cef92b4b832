//! Numbers and dates that can be read in more than one way.

use std::ops::Range;

use serde_json::Value;

/// How a site writes what could be read in two ways, such as `1,299` or `03/04/2024`.
#[derive(Debug, Clone, Copy, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
pub(crate) enum Spelling {
    DecimalPoint,
    DecimalComma,
    MonthFirst,
    DayFirst,
    YearFirst,
}

impl Spelling {
    pub(crate) const ALL: [Self; 5] =
        [Self::DecimalPoint, Self::DecimalComma, Self::MonthFirst, Self::DayFirst, Self::YearFirst];

    /// Its step in a selector.
    pub(crate) fn name(self) -> &'static str {
        ["decimal-point", "decimal-comma", "month-first", "day-first", "year-first"][self as usize]
    }
}

/// A number or date in a text, with its value in each spelling that allows it.
pub(super) struct Mention {
    pub(super) range: Range<usize>,
    pub(super) readings: Vec<(Spelling, Value)>,
}
