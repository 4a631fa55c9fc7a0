//! Draws items, such as slices and disk requests, as labelled boxes. An item too narrow for a box is a dot.
//!
//! Each `SpanColumn` sums up the items in one column of the screen. It refers to them by index, and its `dominant` item
//! is the one to draw and label there.

use ratatui::style::Color;
use runlane_model::tracks::{BoxLabel, SpanColumn};
use runlane_trace::stacks::base_name;
use unicode_width::UnicodeWidthStr;

use super::{BLANK, CellInputs, ColumnRun, Label, LaneCell, LaneCells, cell, runs};
use crate::report::activity;
use crate::report::text::{printable, shortened};
use crate::ui::theme::{self, Colours};

/// Marks a missed frame, also where there is no colour.
const MISSED: char = '!';
/// A box with less room than this has no text.
const MIN_TEXT_CELLS: usize = 3;
/// Only this much of a name decides its colour.
const HASHED_BYTES: usize = 24;

/// `label_of` takes an item's index, as found in `columns`, and returns the item's label.
pub fn cells<'a>(
    columns: &[SpanColumn],
    label_of: &dyn Fn(usize) -> BoxLabel<'a>,
    inputs: &CellInputs,
) -> LaneCells {
    let dot_or_blank = |column: &SpanColumn| match (column.last, column.dominant) {
        (Some(last), None) => {
            let glyph = match label_of(last) {
                BoxLabel::Frame { is_missed: true, .. } => MISSED,
                _ if column.covered == 0 => '◇',
                _ => '▪',
            };
            cell(glyph, shades(&label_of(last)).map_or(theme::DIM, |shades| shades[0]))
        }
        _ => BLANK,
    };
    let mut lane = LaneCells { cells: columns.iter().map(dot_or_blank).collect(), ..LaneCells::default() };
    let dominant: Vec<Option<usize>> = columns.iter().map(|column| column.dominant).collect();
    for ColumnRun { first, length, value: item } in runs(&dominant) {
        let label = label_of(item);
        let shades = shades(&label);
        let is_ended = shades.is_some();
        let colour = shades.map_or(theme::DIM, |shades| shades[item % 2]);
        // Without many colours, a filled box would look like running.
        let is_filled = is_ended && inputs.theme.colours == Colours::Many;
        let cells = &mut lane.cells[first..first + length];
        let touches_the_next = dominant.get(first + length).is_some_and(Option::is_some);
        if is_filled {
            cells.fill(cell('█', colour));
            if touches_the_next {
                cells[length - 1].glyph = '▊';
            }
        } else {
            draw_as_line(cells, colour, is_ended);
        }
        let room = if is_filled { length - usize::from(touches_the_next) } else { length.saturating_sub(2) };
        if room < MIN_TEXT_CELLS && matches!(label, BoxLabel::Frame { is_missed: true, .. }) {
            cells.fill(cell(MISSED, colour));
        }
        if room >= MIN_TEXT_CELLS {
            let text = shortened(&text_of(&label), room);
            let margin = if !is_filled || text.width() < room { 1 } else { 0 };
            lane.labels.push(Label { column: first + margin, text, is_filled });
        }
    }
    lane
}

/// Draws `┣━━┫`, or `├──…` for an item with no end.
fn draw_as_line(cells: &mut [LaneCell], colour: Color, is_ended: bool) {
    let [start, middle, end] = if is_ended { ['┣', '━', '┫'] } else { ['├', '─', '…'] };
    cells.fill(cell(middle, colour));
    match cells {
        [] => {}
        [only] => only.glyph = '▪',
        [first, .., last] => {
            first.glyph = start;
            last.glyph = end;
        }
    }
}

/// The two shades that neighbouring boxes alternate between. `None` for an item with no end.
fn shades(label: &BoxLabel) -> Option<[Color; 2]> {
    match *label {
        BoxLabel::Named { name, is_ended } => is_ended.then(|| shades_of_name(name)),
        BoxLabel::Frame { is_missed, .. } => Some(if is_missed { theme::MISSED } else { theme::SLICES[0] }),
        BoxLabel::Request { request, .. } => {
            request.is_complete.then_some(theme::SLICES[request.operation as usize])
        }
    }
}

/// The hash skips digits, so that `frame 1` and `frame 2` have the same colour.
fn shades_of_name(name: &str) -> [Color; 2] {
    let prefix = &name[..name.floor_char_boundary(HASHED_BYTES)];
    let letters = prefix.bytes().filter(|byte| !byte.is_ascii_digit());
    // Any simple hash will do. The prime modulus keeps this one from overflowing.
    let hash = letters.fold(0, |hash, byte| (hash * 31 + usize::from(byte)) % 251);
    theme::SLICES[hash % theme::SLICES.len()]
}

fn text_of(label: &BoxLabel) -> String {
    match *label {
        BoxLabel::Named { name, .. } => activity::slice_name(name),
        BoxLabel::Frame { name, is_missed: false } => activity::frame_name(name),
        BoxLabel::Frame { name, is_missed: true } => {
            format!("{MISSED} missed {}", activity::frame_name(name))
        }
        BoxLabel::Request { request, file: None } => activity::operation(request),
        BoxLabel::Request { request, file: Some(file) } => {
            format!("{} {}", activity::operation(request), printable(base_name(file)))
        }
    }
}
