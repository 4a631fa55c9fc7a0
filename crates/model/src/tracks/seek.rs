//! A step along a lane, from the cursor to the next or the previous item.

use runlane_trace::event::{Span, Time};

#[derive(Clone, Copy, Debug)]
pub struct Seek {
    pub from: Time,
    pub is_forward: bool,
    /// On a lane with no gaps, shorter items are too narrow to see, and are passed over.
    pub min_nanos: u64,
    /// On such a lane, the most probes that one step makes, `min_nanos` apart, in search of an item that is long
    /// enough.
    pub max_probes: usize,
}

impl Seek {
    /// The nearest edge of an item that lasts `min_nanos` or more, on a lane whose items fill `extent`.
    ///
    /// It probes the lane every `min_nanos`, which cannot miss such an item.
    pub(super) fn visible_edge(self, extent: Span, span_at: impl Fn(Time) -> Option<Span>) -> Option<Time> {
        let (lane_start, lane_end) = self.near_and_far_edge(extent);
        if self.nanos_ahead(lane_start) > 0 {
            return Some(lane_start);
        }
        if self.nanos_ahead(lane_end) == 0 {
            return None;
        }
        let stride = if self.is_forward { self.min_nanos as i64 } else { -(self.min_nanos as i64) };
        let mut probe = if self.is_forward { self.from } else { self.from.shifted(-1) };
        for _ in 0..self.max_probes {
            let Some(span) = span_at(probe) else { return Some(lane_end) };
            if span.nanos() >= self.min_nanos {
                // Go to the item's near edge, unless that is less than `min_nanos` away and would look like no move.
                let (near, far) = self.near_and_far_edge(span);
                return Some(if self.nanos_ahead(near) >= self.min_nanos { near } else { far });
            }
            probe = probe.shifted(stride);
        }
        let Some(span) = span_at(probe) else { return Some(lane_end) };
        let (near, _far) = self.near_and_far_edge(span);
        Some(near)
    }

    fn near_and_far_edge(self, span: Span) -> (Time, Time) {
        if self.is_forward { (span.from, span.to) } else { (span.to, span.from) }
    }

    /// How far `time` lies in the direction of the step. It is 0 for a time that lies behind.
    fn nanos_ahead(self, time: Time) -> u64 {
        if self.is_forward { time - self.from } else { self.from - time }
    }
}
