//! Queries on a row of items that do not overlap, shared by the tracks of slices, disk requests and interrupts.

use runlane_trace::event::{Span, Time};

use super::{Seek, SpanColumn};
use crate::activity::{Fixed, Spans};

/// The index of the item that holds `time`, or else of the first that touches `near`.
pub fn index_at<Label: Fixed>(row: &Spans<Label>, time: Time, near: Span) -> Option<usize> {
    // An item does not hold its own end, unless it is an instant.
    let holds_time = |&index: &usize| {
        let (span, _) = row.get(index);
        span.to > time || span.from == time
    };
    let holding = row.touching(Span::new(time, time)).next_back().filter(holds_time);
    holding.or_else(|| row.touching(near).next())
}

/// The start of the first item after `seek.from`, or of the last before it.
pub fn neighbour<Label: Fixed>(row: &Spans<Label>, seek: Seek) -> Option<Time> {
    let index = if seek.is_forward {
        row.starting_before(seek.from + 1)
    } else {
        row.starting_before(seek.from).checked_sub(1)?
    };
    if index >= row.len() {
        return None;
    }
    let (span, _) = row.get(index);
    Some(span.from)
}

/// What the row holds in each screen column. The ascending `edges` are the times of the columns' borders.
pub fn columns<Label: Fixed>(row: &Spans<Label>, edges: &[Time]) -> Vec<SpanColumn> {
    // For each edge, the number of items that start before it.
    let started: Vec<usize> = edges.iter().map(|&edge| row.starting_before(edge)).collect();
    let mut covered_sums = edges.iter().zip(&started).map(|(&edge, &count)| row.covered_until(edge, count));
    let mut sum_at_left = covered_sums.next().unwrap_or(0);
    let mut columns = Vec::with_capacity(edges.len());
    for (column, sum_at_right) in covered_sums.enumerate() {
        let cell = Span::new(edges[column], edges[column + 1]);
        let covered = sum_at_right - sum_at_left;
        sum_at_left = sum_at_right;
        let is_touched = covered > 0 || started[column + 1] > started[column];
        let last = if is_touched { started[column + 1].checked_sub(1) } else { None };
        let mut dominant = None;
        if 2 * covered >= cell.nanos() {
            // Only two candidates are tried: the item that reaches in from the left, and the last.
            let from_the_left = started[column].checked_sub(1);
            let fills_half = |&index: &usize| {
                let (span, _) = row.get(index);
                2 * span.clipped_to(cell).nanos() >= cell.nanos()
            };
            dominant = from_the_left.into_iter().chain(last).find(fills_half);
        }
        columns.push(SpanColumn { covered, last, dominant });
    }
    columns
}
