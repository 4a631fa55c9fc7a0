//! The rows of the viewer's Waits panel: all the times that threads were off the CPU with one stack, or waited on one
//! object.
//!
//! A `Code` is a trace's stacks with the function names found for them. A `Weighed` is one stack with the sum of those
//! times.

use runlane_analysis::LoadedTrace;
use runlane_analysis::code::{Code, Weighed};
use runlane_analysis::objects::ObjectWaits;
use runlane_model::timeline::Timeline;

use crate::report::calls::CallWords;
use crate::report::code::callers;
use crate::report::explain;
use crate::report::findings::thread_name;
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
            Column::for_people("count", Count, |row| {
                (!row.timeline.has_sampled_states).then_some(row.weighed.weight.count).into()
            }),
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

/// The waits on one object. It owns its text, since that is worked out in the background.
#[derive(Clone)]
pub struct ObjectRow {
    pub waits: ObjectWaits,
    thread_name: String,
    call: Option<String>,
    object: Option<String>,
    holder: Option<String>,
    /// Sampled states do not show how many waits there were.
    is_counted: bool,
}

impl ObjectRow {
    pub fn new(loaded: &LoadedTrace, waits: ObjectWaits) -> ObjectRow {
        let words = CallWords::new(loaded, waits.call);
        let longest = loaded.call_during(waits.thread, waits.longest, waits.longest.middle());
        let holding_thread = longest.and_then(|call| call.holder);
        ObjectRow {
            waits,
            thread_name: explain::short_name(loaded.timeline, waits.thread),
            call: words.short_call(),
            object: words.object(),
            holder: holding_thread
                .map(|thread| thread_name(loaded, thread))
                .or_else(|| words.holder_process()),
            is_counted: !loaded.timeline.has_sampled_states,
        }
    }
}

impl Row for ObjectRow {
    fn columns() -> Vec<Column<Self>> {
        vec![
            Column::for_people("total", Duration, |row| row.waits.total.into()),
            Column::for_people("count", Count, |row| row.is_counted.then_some(row.waits.count).into()),
            Column::for_people("longest", Duration, |row| row.waits.longest.nanos().into()),
            Column::for_people("of thread", Text(14), |row| row.thread_name.clone().into()),
            Column::for_people("call", Text(12), |row| row.call.clone().into()),
            Column::for_people("holder", Text(20), |row| row.holder.clone().into()),
            Column::for_people("on", Text(24), |row| row.object.clone().into()),
        ]
    }
}
