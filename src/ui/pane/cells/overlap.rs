//! The columns that two views share after a pan, so that only those that came into sight are worked out.

use std::ops::Range;

use crate::ui::pane::viewport::Viewport;

pub struct Overlap {
    /// The columns of the earlier view that are still in sight.
    kept: Range<usize>,
    /// The columns of the later view that are new.
    pub fresh: Range<usize>,
}

impl Overlap {
    /// `None` unless the later view is the earlier one panned by whole columns, and by less than its width.
    pub fn of(earlier: Viewport, later: Viewport) -> Option<Overlap> {
        let Viewport { scale, columns, .. } = later;
        let nanos = later.start.nanos().abs_diff(earlier.start.nanos());
        let is_alike = (earlier.scale, earlier.columns) == (scale, columns) && nanos.is_multiple_of(scale);
        let moved = usize::try_from(nanos / scale).ok()?;
        if !is_alike || !(1..columns).contains(&moved) {
            return None;
        }
        Some(if later.start > earlier.start {
            Overlap { kept: moved..columns, fresh: columns - moved..columns }
        } else {
            Overlap { kept: 0..columns - moved, fresh: 0..moved }
        })
    }

    /// A value for each column of the later view, from those of the earlier one and of the fresh columns.
    pub fn join<Value: Clone>(&self, earlier: &[Value], fresh: &[Value]) -> Vec<Value> {
        let kept = &earlier[self.kept.clone()];
        if self.fresh.start == 0 { [fresh, kept].concat() } else { [kept, fresh].concat() }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use runlane_trace::event::{Span, Time};

    #[test]
    fn joined_columns_are_those_of_the_later_view() {
        let view = |start: u64, scale: u64| Viewport {
            start: Time::from_nanos(start),
            scale,
            columns: 5,
            whole: Span::ALL,
        };
        let cells = |view: Viewport, columns: Range<usize>| {
            columns.map(|column| view.cell(column)).collect::<Vec<_>>()
        };
        let earlier = view(100, 10);
        let mut overlapping = Vec::new();
        for start in 0..200 {
            let later = view(start, 10);
            if let Some(overlap) = Overlap::of(earlier, later) {
                let joined = overlap.join(&cells(earlier, 0..5), &cells(later, overlap.fresh.clone()));
                assert_eq!(joined, cells(later, 0..5));
                overlapping.push(start);
            }
        }
        assert_eq!(overlapping, [60, 70, 80, 90, 110, 120, 130, 140]);
        assert!(Overlap::of(earlier, view(120, 20)).is_none());
    }
}
