//! A step function of time, such as the length of a run queue, with the exact area under it in any range. A
//! step's *level* is the function's value during it.

use runlane_trace::event::{Span, Time};

use super::arena::Arena;
use super::rows::PackedRows;

// The columns of a row, which is one step: its length in nanoseconds, and its level.
const LENGTH: usize = 0;
const LEVEL: usize = 1;

pub struct Curve {
    /// Each block's one total is the area before that block.
    rows: PackedRows<[u64; 2], 2, 1>,
    end: Time,
    /// The sum of level times nanoseconds up to `end`. It wraps, which leaves differences right.
    area: u64,
}

impl Curve {
    pub fn new(start: Time) -> Curve {
        Curve { rows: PackedRows::new(start), end: start, area: 0 }
    }

    /// Extends the curve to `until`, at `level`.
    pub fn push(&mut self, arena: &mut Arena, level: u64, until: Time) {
        let nanos = until - self.end;
        match &mut self.rows.newest {
            _ if nanos == 0 => return,
            Some([length, last]) if *last == level => *length += nanos,
            _ => {
                if !self.rows.try_make_room() {
                    let no_summary: &[u64] = &[];
                    self.rows.seal(arena, self.end, [self.area], no_summary);
                }
                self.rows.newest = Some([nanos, level]);
            }
        }
        self.area = self.area.wrapping_add(nanos.wrapping_mul(level));
        self.end = until;
    }

    /// The span and level of the step that holds `time`, if there is one, and the area up to `time`.
    fn find(&self, arena: &Arena, time: Time) -> (Option<(Span, u64)>, u64) {
        let block = self.rows.block(arena, self.rows.block_before(arena, time + 1));
        let mut from = block.start;
        let [mut area] = block.totals;
        for row in 0..block.rows {
            let step = Span::new(from, from + block.get(LENGTH, row));
            let level = block.get(LEVEL, row);
            area = area.wrapping_add((step.clamp(time) - from).wrapping_mul(level));
            if time < step.to {
                return ((time >= from).then_some((step, level)), area);
            }
            from = step.to;
        }
        (None, area)
    }

    /// The span and level of the step that holds `time`.
    pub fn step_at(&self, arena: &Arena, time: Time) -> Option<(Span, u64)> {
        let (step, _area) = self.find(arena, time);
        step
    }

    /// The area, in level times nanoseconds, between each two of the ascending `edges`.
    pub fn areas(&self, arena: &Arena, edges: &[Time]) -> Vec<u64> {
        let area_until = |&edge: &Time| {
            let (_step, area) = self.find(arena, edge);
            area
        };
        let sums: Vec<u64> = edges.iter().map(area_until).collect();
        sums.windows(2).map(|pair| pair[1].wrapping_sub(pair[0])).collect()
    }
}
