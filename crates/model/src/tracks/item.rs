//! One thing on a lane, which the viewer can select and describe.
//!
//! The *activity* is what a trace holds beside scheduling: slices, counters, interrupts and disk requests.

use runlane_trace::event::{CpuSlice, Interval, Span};

use crate::activity::SliceId;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Item {
    /// A thread in one state.
    Interval(Interval),
    CpuSlice(CpuSlice),
    /// A count, such as a run queue's depth, and the span in which it is constant. `None` means that the trace cannot
    /// tell.
    Level(Interval<Option<u64>>),
    Slice {
        id: SliceId,
        span: Span,
    },
    DiskRequest {
        /// An index into the activity's disk requests.
        request: u32,
        span: Span,
    },
    /// An interrupt that is nested in no other.
    Interrupt {
        cpu: u32,
        span: Span,
    },
    CounterValue {
        /// An index into the activity's counters.
        counter: u32,
        /// How long the value holds. `None` before the counter's first value.
        span: Option<Span>,
    },
}

impl Item {
    /// `None` only for a counter that has no value yet.
    pub fn span(self) -> Option<Span> {
        match self {
            Item::Interval(interval) => Some(interval.span),
            Item::CpuSlice(cpu_slice) => Some(cpu_slice.span),
            Item::Level(level) => Some(level.span),
            Item::Slice { span, .. } | Item::DiskRequest { span, .. } | Item::Interrupt { span, .. } => {
                Some(span)
            }
            Item::CounterValue { span, .. } => span,
        }
    }
}
