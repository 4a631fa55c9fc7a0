//! The rows of `runlane mark`: one for each mark, whether a user added it or the recording holds it.

use runlane_trace::event::{Clock, Mark};

use crate::report::table::Kind::{Duration, Id, Instant, Text};
use crate::report::table::{Column, Row};

#[derive(Clone, Debug)]
pub struct MarkRow {
    clock: Clock,
    mark: Mark,
}

impl MarkRow {
    pub fn new(clock: Clock, mark: &Mark) -> MarkRow {
        MarkRow { clock, mark: mark.clone() }
    }
}

impl Row for MarkRow {
    fn columns() -> Vec<Column<Self>> {
        vec![
            Column::new("id", "id", Id, |row| row.mark.id.into()),
            Column::new("at_ns", "at", Instant, |row| row.clock.since_zero(row.mark.time).into()),
            Column::for_programs("end_ns", |row| row.mark.end.map(|end| row.clock.since_zero(end)).into()),
            Column::for_people("length", Duration, |row| row.mark.end.map(|end| end - row.mark.time).into()),
            Column::new("tid", "tid", Id, |row| row.mark.thread.map(|tid| tid.0).into()),
            Column::new("text", "text", Text(20), |row| row.mark.text.clone().into()),
        ]
    }
}
