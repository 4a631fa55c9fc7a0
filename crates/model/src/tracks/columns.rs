//! What a lane holds in each column of the screen, before it is given glyphs and colours.

use runlane_trace::event::ThreadIndex;

use crate::activity::{Bounds, Request};
use crate::timeline::{CpuShares, Shares};

/// The viewer draws each variant in its own way. Every `Vec` has an element for each column.
pub enum Columns<'a> {
    /// The track's data is not ready yet.
    Pending,
    /// The time that a thread spent in each state.
    States(ThreadIndex, Vec<Shares>),
    /// Who had a CPU.
    Occupants(Vec<CpuShares>),
    /// The mean of a count that varies over time, such as a run queue's depth. `None` where the trace cannot tell.
    Levels(Vec<Option<f64>>),
    /// The minimum and the maximum of a value, or `None` before its first sample.
    Ranges(Vec<Option<Bounds>>, ValueUnit),
    /// Items that are drawn as boxes. The function takes an item's index, as found in a `SpanColumn`, and returns its
    /// label.
    Boxes(Vec<SpanColumn>, Box<dyn Fn(usize) -> BoxLabel<'a> + 'a>),
    /// Items that are drawn as bars for the time that they take. The function takes an item's index, as found in a
    /// `SpanColumn`, and returns its name.
    Bars(Vec<SpanColumn>, Box<dyn Fn(usize) -> &'a str + 'a>),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ValueUnit {
    Unspecified,
    Kilohertz,
}

/// What one column holds of a row whose items do not overlap. Items are given by their indices in the row.
pub struct SpanColumn {
    /// The nanoseconds of the column that items cover.
    pub covered: u64,
    /// The last item that touches the column.
    pub last: Option<usize>,
    /// An item that fills half of the column or more.
    pub dominant: Option<usize>,
}

/// What decides a box's text and colour. Names are raw text from the trace, not yet safe to print.
pub enum BoxLabel<'a> {
    /// Boxes with similar names get the same colour.
    Named { name: &'a str, is_ended: bool },
    /// A slice of the frame timeline, whose name is only a number, or any slice that stands for a missed frame.
    Frame { name: &'a str, is_missed: bool },
    /// The colour follows the operation.
    Request { request: &'a Request, file: Option<&'a str> },
}
