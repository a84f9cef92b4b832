//! Selector sets as Silkweb writes them.

use indexmap::IndexMap;

use super::{Page, Record, Selector};
use crate::error::InputError;

/// Applies a set that gives each field a list of CSS or XPath fallbacks. The first to find any text
/// gives the field's column, and row *i* takes the *i*-th text of each. Columns of unequal length
/// are an error, unless one is empty.
pub fn read_columns(
    set: &IndexMap<String, Vec<Selector>>,
    page: &Page<'_>,
) -> Result<Vec<Record>, InputError> {
    let column = |fallbacks: &Vec<Selector>| {
        fallbacks
            .iter()
            .map(|selector| selector.find(page.whole()))
            .find(|found| !found.is_empty())
            .unwrap_or_default()
    };
    let columns: Vec<_> = set.iter().map(|(name, fallbacks)| (name, column(fallbacks))).collect();
    let rows = columns.iter().map(|(_, column)| column.len()).max().unwrap_or(0);
    if let Some((name, column)) = columns.iter().find(|(_, column)| ![0, rows].contains(&column.len())) {
        return Err(InputError::Set(format!(
            "the field {name:?} has {} values for {rows} rows",
            column.len()
        )));
    }
    let cells = |row: usize| {
        columns
            .iter()
            .map(move |(name, column)| (name.to_string(), column.get(row).map(|each| &*each.text).into()))
    };
    Ok((0..rows).map(|row| cells(row).collect()).collect())
}
