//! The rows of `runlane events`: one for each raw event, or with `--by name`, one for each kind of event.

use runlane_trace::event::Clock;
use runlane_trace::stream::{EventKind, RawEvent};

use crate::report::activity::fields_text;
use crate::report::table::Kind::{Count, Id, Instant, Text};
use crate::report::table::{Column, Row};

#[derive(Clone, Copy)]
pub struct EventRow<'a> {
    pub clock: Clock,
    pub event: &'a RawEvent,
}

impl Row for EventRow<'_> {
    fn columns() -> Vec<Column<Self>> {
        vec![
            Column::new("at_ns", "at", Instant, |row| row.clock.since_zero(row.event.time).into()),
            Column::new("cpu", "CPU", Id, |row| row.event.cpu.into()),
            Column::new("tid", "tid", Id, |row| row.event.tid.map(|tid| tid.0).into()),
            Column::new("name", "name", Text(32), |row| row.event.name.as_str().into()),
            Column::for_programs("fields", |row| row.event.fields.clone().into()),
            Column::for_people("fields", Text(20), |row| fields_text(&row.event.fields).into()),
        ]
    }
}

impl Row for &EventKind {
    fn columns() -> Vec<Column<Self>> {
        vec![
            Column::for_programs("name", |kind| kind.name.as_str().into()),
            Column::new("count", "count", Count, |kind| kind.count.into()),
            Column::new("shown_in", "shown in", Text(10), |kind| kind.shown.name().into()),
            Column::for_people("name", Text(40), |kind| kind.name.as_str().into()),
        ]
    }
}
