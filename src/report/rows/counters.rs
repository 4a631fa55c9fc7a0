//! The rows of `runlane counters`: each counter's minimum, maximum and mean over a range.
//!
//! `Activity` stores the counters. A `Level` is a counter's value, and its *holder* is the thread, process or CPU that
//! owns it.

use runlane_analysis::activity::counters::CounterTally;
use runlane_model::activity::{Activity, Counter};
use runlane_model::timeline::Timeline;
use runlane_trace::event;
use serde_json::Value;

use crate::report::activity;
use crate::report::table::Kind::{Count, Level, Text};
use crate::report::table::{Column, Row};

#[derive(Clone, Copy)]
pub struct CounterRow<'a> {
    pub activity: &'a Activity,
    pub timeline: &'a Timeline,
    pub tally: &'a CounterTally,
}

fn level_json(value: event::Level) -> Value {
    match value {
        event::Level::Whole(whole) => whole.into(),
        real => real.as_f64().into(),
    }
}

impl CounterRow<'_> {
    fn counter(&self) -> &Counter {
        &self.activity.counters[self.tally.counter as usize]
    }
}

impl Row for CounterRow<'_> {
    fn columns() -> Vec<Column<Self>> {
        vec![
            Column::for_programs("name", |row| row.activity.names.get(row.counter().name).into()),
            Column::for_programs("pid", |row| row.counter().holder.pid.map(|pid| pid.0).into()),
            Column::for_programs("tid", |row| row.counter().holder.tid.map(|tid| tid.0).into()),
            Column::for_programs("cpu", |row| row.counter().holder.cpu.into()),
            Column::for_people("of", Text(22), |row| {
                activity::holder(row.timeline, row.counter().holder).into()
            }),
            Column::new("count", "count", Count, |row| row.tally.count.into()),
            Column::new("min", "min", Level, |row| level_json(row.tally.bounds.least)),
            Column::new("max", "max", Level, |row| level_json(row.tally.bounds.greatest)),
            Column::new("mean", "mean", Level, |row| row.tally.mean.into()),
            Column::for_people("name", Text(32), |row| row.activity.names.get(row.counter().name).into()),
        ]
    }
}
