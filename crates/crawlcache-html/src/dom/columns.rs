//! Which heading each cell of a table is under.

use std::ops::Range;
use std::sync::{Arc, Mutex, OnceLock, PoisonError};

use rustc_hash::FxHashMap;

use super::{Document, Node, Tag};

const ROW: Tag = Tag::of("tr");
/// How many cells may reach down into one row.
const MOST_TALL_CELLS: usize = 256;

/// Worked out once for a page, when it is first needed.
#[derive(Default)]
pub(super) struct Columns {
    index: OnceLock<Index>,
    by_label: Mutex<FxHashMap<String, Arc<[u32]>>>,
}

/// By node ids. A heading is its first text.
struct Index {
    cells: FxHashMap<u32, Vec<u32>>,
    headings: FxHashMap<u32, u32>,
}

/// A table that is being read from the top.
struct Table {
    /// The column at which each heading ends, and its first text.
    headings: Vec<(u64, Option<u32>)>,
    /// The columns that cells of earlier rows take, and for how many more rows.
    tall: Vec<(Range<u64>, u64)>,
}

fn span(cell: Node<'_>, name: &str) -> u64 {
    cell.attribute(name).and_then(|it| it.parse::<u16>().ok()).map_or(1, u64::from)
}

fn cells(row: Node<'_>) -> impl Iterator<Item = Node<'_>> {
    row.children().filter(|cell| cell.is_element())
}

impl Table {
    fn with_top(top: Node<'_>) -> Self {
        let is_heading = top.parent().is_some_and(|it| it.tag() == Tag::of("thead"))
            || cells(top).all(|cell| cell.tag() != Tag::of("td"));
        let mut end = 0;
        let heading = |cell: Node<'_>| {
            end += span(cell, "colspan");
            let mut texts = cell.document.tagged(Tag::TEXT, cell.ids());
            (end, texts.find(|text| !text.content().trim().is_empty()).map(|text| text.id))
        };
        Self { headings: cells(top).filter(|_| is_heading).map(heading).collect(), tall: Vec::new() }
    }

    /// Each cell of the next row that has a heading, and that heading.
    fn read(&mut self, row: Node<'_>) -> Vec<(u32, u32)> {
        let mut above = std::mem::take(&mut self.tall);
        above.sort_by_key(|(columns, _)| columns.start);
        let (mut taken, mut start, mut found) = (above.iter().peekable(), 0, Vec::new());
        for cell in cells(row) {
            while let Some((columns, _)) = taken.next_if(|(columns, _)| columns.start <= start) {
                start = start.max(columns.end);
            }
            let heading = self.headings.get(self.headings.partition_point(|(end, _)| *end <= start));
            found.extend(heading.and_then(|(_, text)| Some((cell.id, (*text)?))));
            let columns = start..start + span(cell, "colspan");
            start = columns.end;
            self.tall.extend(Some((columns, span(cell, "rowspan"))).filter(|(_, rows)| *rows > 1));
        }
        self.tall.extend(above);
        self.tall.retain_mut(|(_, rows)| {
            *rows -= 1;
            *rows > 0
        });
        self.tall.truncate(MOST_TALL_CELLS);
        found
    }
}

impl Document<'_> {
    fn column_index(&self) -> &Index {
        self.columns.index.get_or_init(|| {
            let (mut tables, mut pairs) = (FxHashMap::<u32, Table>::default(), Vec::new());
            for row in self.tagged(ROW, self.root().ids()) {
                let Some(table) = row.lineage().take(3).find(|it| it.tag() == Tag::of("table")) else {
                    continue;
                };
                match tables.get_mut(&table.id) {
                    Some(table) if table.headings.is_empty() => {}
                    Some(table) => pairs.extend(table.read(row)),
                    None => _ = tables.insert(table.id, Table::with_top(row)),
                }
            }
            let mut under = FxHashMap::<u32, Vec<u32>>::default();
            pairs.iter().for_each(|(cell, heading)| under.entry(*heading).or_default().push(*cell));
            Index { cells: under, headings: pairs.into_iter().collect() }
        })
    }

    /// The cells of the columns with this heading, in document order.
    pub(super) fn cells_under(&self, label: &str) -> Arc<[u32]> {
        let mut known = self.columns.by_label.lock().unwrap_or_else(PoisonError::into_inner);
        known.get(label).cloned().unwrap_or_else(|| {
            let columns =
                self.column_index().cells.iter().filter(|(heading, _)| self.node(**heading).is_label(label));
            let mut cells: Vec<u32> = columns.flat_map(|(_, cells)| cells).copied().collect();
            cells.sort_unstable();
            Arc::clone(known.entry(label.to_owned()).or_insert(cells.into()))
        })
    }
}

impl Node<'_> {
    /// For a table's cell, the first text of its column's heading.
    pub fn column_heading(self) -> Option<Self> {
        self.parent().filter(|row| row.tag() == ROW)?;
        self.document.column_index().headings.get(&self.id).map(|heading| self.document.node(*heading))
    }
}
