//! Draws a level that rises and falls, such as the depth of a run queue, as bars.

use super::{BLANK, LaneCells, UNKNOWN, cell};
use crate::report::units;
use crate::ui::theme;

/// `means` has the level's mean in each column, or `None` where it is unknown. A bar is full at the highest mean in the
/// view, rounded up, and the number to the right of the lane gives that scale.
pub fn cells(means: &[Option<f64>]) -> LaneCells {
    let top = means.iter().flatten().copied().fold(1.0, f64::max).ceil();
    let to_cell = |mean: &Option<f64>| match *mean {
        None => UNKNOWN,
        Some(mean) if mean >= theme::NOTABLE_MEAN => cell(theme::bar_of(mean, top), theme::READY),
        Some(mean) if mean > 0.0 => cell('▁', theme::WAITING),
        Some(_) => BLANK,
    };
    let figure = Some((format!("0-{}", units::count(top as u64)), theme::DIM));
    LaneCells { cells: means.iter().map(to_cell).collect(), figure, ..LaneCells::default() }
}
