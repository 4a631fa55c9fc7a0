//! The rows of the viewer's Waits panel: all the times that threads were off the CPU with one stack.
//!
//! A `Code` is a trace's stacks with the function names found for them. A `Weighed` is one stack with the sum of those
//! times.

use runlane_analysis::code::{Code, Weighed};
use runlane_model::timeline::Timeline;

use crate::report::code::callers;
use crate::report::explain;
use crate::report::table::Kind::{Count, Duration, Text};
use crate::report::table::{Column, Row};

#[derive(Clone, Copy)]
pub struct WaitRow<'a> {
    pub code: &'a Code,
    pub timeline: &'a Timeline,
    pub weighed: &'a Weighed,
}

impl Row for WaitRow<'_> {
    fn columns() -> Vec<Column<Self>> {
        vec![
            Column::for_people("total", Duration, |row| row.weighed.weight.total.into()),
            Column::for_people("count", Count, |row| row.weighed.weight.count.into()),
            Column::for_people("longest", Duration, |row| row.weighed.weight.max.into()),
            Column::for_people("of thread", Text(14), |row| {
                row.weighed.heaviest.thread.map(|thread| explain::short_name(row.timeline, thread)).into()
            }),
            Column::for_people("kind", Text(17), |row| {
                row.code.wait_kind(row.weighed.stack).map_or("-", |kind| kind.name()).into()
            }),
            Column::for_people("in", Text(20), |row| callers(row.code, row.weighed.stack).into()),
        ]
    }
}
