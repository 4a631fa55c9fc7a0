//! Draws a counter. Each cell reaches from its minimum to its maximum, on a scale that spans the values in view.

use runlane_model::activity::Bounds;
use runlane_model::tracks::ValueUnit;
use runlane_trace::event::Time;

use super::{BLANK, CellInputs, LaneCells, UNKNOWN, cell};
use crate::report::units;
use crate::ui::theme;

/// A cell has four levels, from 0 to this: the heights of a Braille glyph's rows of dots.
const TOP_LEVEL: usize = 3;
/// Glyphs by the level of the minimum, and then by that of the maximum.
const RANGE_GLYPHS: [[char; 4]; 4] =
    [['⣀', '⣤', '⣶', '⣿'], [' ', '⠤', '⠶', '⠿'], [' ', ' ', '⠒', '⠛'], [' ', ' ', ' ', '⠉']];
/// Glyphs by level, for a cell whose minimum and maximum are at the same one.
const ASCII_LEVEL_GLYPHS: [char; 4] = ['_', '.', '-', '"'];

pub fn cells(
    mut columns: Vec<Option<Bounds>>,
    unit: ValueUnit,
    edges: &[Time],
    inputs: &CellInputs,
) -> LaneCells {
    // A counter's last value holds for ever, but is not drawn beyond the end of the trace.
    let columns_in_trace = edges.partition_point(|&edge| edge <= inputs.view.whole.to).min(columns.len());
    columns[columns_in_trace..].fill(None);
    let Some(in_view) = columns.iter().flatten().copied().reduce(Bounds::joined) else {
        return LaneCells::default();
    };
    let min = in_view.least.as_f64();
    let max = in_view.greatest.as_f64();
    let range = max - min;
    // A counter that is constant in the view is drawn at level 1.
    let level_of = |value: f64| {
        let level = if range > 0.0 { ((value - min) / range * TOP_LEVEL as f64).round() as usize } else { 1 };
        level.min(TOP_LEVEL)
    };
    let to_cell = |(column, bounds): (usize, &Option<Bounds>)| {
        let Some(bounds) = bounds else { return if column < columns_in_trace { UNKNOWN } else { BLANK } };
        let low = level_of(bounds.least.as_f64());
        let high = level_of(bounds.greatest.as_f64());
        let glyph = if !inputs.theme.ascii {
            RANGE_GLYPHS[low][high]
        } else if low == high {
            ASCII_LEVEL_GLYPHS[low]
        } else {
            '|'
        };
        cell(glyph, theme::COUNTER)
    };
    let figure = match unit {
        ValueUnit::Kilohertz => format!("{}Hz", units::brief(max * 1000.0)),
        ValueUnit::Unspecified => units::brief(max),
    };
    LaneCells {
        cells: columns.iter().enumerate().map(to_cell).collect(),
        figure: Some((figure, theme::DIM)),
        ..LaneCells::default()
    }
}
