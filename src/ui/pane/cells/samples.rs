//! Draws threads from their CPU samples, in a trace that has no switches. Between samples nothing is known.

use runlane_analysis::code::Weighing;
use runlane_trace::base::capped::CappedSum;
use runlane_trace::event::{ThreadIndex, Time};

use super::{BLANK, CellInputs, LaneCells, UNKNOWN, cell, share_of};
use crate::ui::theme::{self, bar};

/// Summing more threads than this would make a frame late.
const MAX_SUMMED: usize = 16;

/// The summed samples of `threads`. `None` if the trace has switches, or no CPU samples.
pub fn cells(threads: &[ThreadIndex], edges: &[Time], inputs: &CellInputs) -> Option<LaneCells> {
    let CellInputs { document, timeline, view, lanes, .. } = *inputs;
    let code = document.code()?;
    if !timeline.coverage.lacks_switches || !code.has(Weighing::Cpu) {
        return None;
    }
    let sampled: Vec<ThreadIndex> = threads
        .iter()
        .copied()
        .filter(|thread| lanes.sampled.get(thread.at()).is_some_and(|&weight| weight > 0))
        .collect();
    if sampled.len() > MAX_SUMMED {
        return Some(LaneCells::of_words("too many threads to sum; Space unfolds them"));
    }
    // The weight of the samples in each column. `sampled_before` gives a running total at each of the `edges`, the
    // times between columns.
    let mut weights = vec![0_u64; view.columns];
    for &thread in &sampled {
        for (weight, sums) in weights.iter_mut().zip(code.sampled_before(timeline, thread, edges).windows(2))
        {
            *weight = weight.saturating_add(sums[1].wrapping_sub(sums[0]));
        }
    }
    let is_time = code.weighs_time(Weighing::Cpu);
    let highest = weights.iter().copied().max().unwrap_or(0);
    // The weight that fills a cell: a column's nanoseconds for one thread whose samples measure time, and otherwise the
    // highest weight in the view.
    let full = if is_time && sampled.len() == 1 { view.scale } else { highest };
    let to_cell = |(column, &weight): (usize, &u64)| match threads {
        _ if weight > 0 => cell(bar(weight, full), theme::RUNNING),
        [thread] if timeline.lives_in(*thread, view.cell(column)) => UNKNOWN,
        _ => BLANK,
    };
    let total = weights.iter().copied().capped_sum();
    let figure = if is_time && total > 0 { share_of(total, view.span().nanos()) } else { None };
    Some(LaneCells {
        cells: weights.iter().enumerate().map(to_cell).collect(),
        figure,
        ..LaneCells::default()
    })
}
