//! Draws a CPU's lane. A thread that has whole cells to itself gets a labelled bar.
//!
//! `CpuShares` gives a column's busy, idle and unknown nanoseconds, and its `sole` occupant if one had the CPU
//! throughout. A lane's *figure* is the number to its right.

use runlane_model::timeline::CpuShares;
use runlane_trace::event::{Occupant, ThreadIndex};
use unicode_width::UnicodeWidthStr;

use super::{BLANK, CellInputs, ColumnRun, Label, LaneCell, LaneCells, UNKNOWN, cell, runs, share_of};
use crate::report::explain;
use crate::report::text::shortened_within;
use crate::ui::theme::{self, bar};

/// A bar needs this many cells to show a name that fits.
const MIN_LABELLED_CELLS: usize = 3;
/// A bar needs this many cells to show a name that has to be shortened.
const MIN_SHORTENED_CELLS: usize = 6;

pub fn cells(shares: &[CpuShares], inputs: &CellInputs) -> LaneCells {
    let CellInputs { timeline, view, .. } = *inputs;
    let to_cell = |shares: &CpuShares| match *shares {
        CpuShares { sole: Some(Occupant::Thread(thread)), .. } => LaneCell {
            thread: Some(thread),
            ..cell('█', theme::CPU_SLICES[thread.at() % theme::CPU_SLICES.len()])
        },
        CpuShares { busy: 1.., .. } => cell(bar(shares.busy, view.scale), theme::RUNNING),
        CpuShares { unknown: 1.., .. } => UNKNOWN,
        _ => BLANK,
    };
    let cells: Vec<LaneCell> = shares.iter().map(to_cell).collect();
    let label = |ColumnRun { first, length, value: thread }: ColumnRun<ThreadIndex>| {
        let full = explain::thread(timeline, thread);
        let short = explain::short_name(timeline, thread);
        let text = if full.width() < length { full } else { shortened_within(&short, length) };
        if length < MIN_SHORTENED_CELLS && short.width() > length {
            return None;
        }
        let margin = if text.width() < length { 1 } else { 0 };
        Some(Label { column: first + margin, text, is_filled: true })
    };
    let threads: Vec<Option<ThreadIndex>> = cells.iter().map(|cell| cell.thread).collect();
    let labels = runs(&threads).filter(|run| run.length >= MIN_LABELLED_CELLS).filter_map(label).collect();
    let is_known = shares.iter().any(|shares| shares.busy + shares.idle > 0);
    let busy = shares.iter().map(|shares| shares.busy).sum();
    let figure = if is_known { share_of(busy, view.span().nanos()) } else { None };
    LaneCells { cells, labels, figure, is_provisional: false }
}
