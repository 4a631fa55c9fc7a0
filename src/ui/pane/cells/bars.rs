//! Draws items, such as interrupts, as bars for the share of each cell that they take.
//!
//! Each `SpanColumn` sums up the items in one column of the screen. It refers to them by index, and its `dominant` item
//! is the one to draw and label there.

use runlane_model::tracks::SpanColumn;

use super::{BLANK, CellInputs, ColumnRun, Label, LaneCells, cell, runs, share_of};
use crate::report::text::{printable, shortened};
use crate::ui::theme::{self, bar};

/// An item needs this many cells to be labelled: three for its name, and a margin on each side.
const MIN_LABELLED_CELLS: usize = 5;

/// `name_of` takes an item's index, as found in `columns`, and returns the item's name.
pub fn cells<'a>(
    columns: &[SpanColumn],
    name_of: &dyn Fn(usize) -> &'a str,
    inputs: &CellInputs,
) -> LaneCells {
    let to_cell = |column: &SpanColumn| match column.last {
        Some(_) => cell(bar(column.covered, inputs.view.scale), theme::INTERRUPT),
        None => BLANK,
    };
    let to_label = |ColumnRun { first, length, value: item }: ColumnRun<usize>| Label {
        column: first + 1,
        text: shortened(&printable(name_of(item)), length - 2),
        is_filled: true,
    };
    let dominant: Vec<Option<usize>> = columns.iter().map(|column| column.dominant).collect();
    LaneCells {
        cells: columns.iter().map(to_cell).collect(),
        labels: runs(&dominant).filter(|run| run.length >= MIN_LABELLED_CELLS).map(to_label).collect(),
        figure: share_of(columns.iter().map(|column| column.covered).sum(), inputs.view.span().nanos()),
        is_provisional: false,
    }
}
