//! The rows of `runlane exits`: one for each thread exit.

use runlane_model::timeline::Timeline;
use runlane_trace::event::{ThreadIndex, Time};

use super::identity::{HasThread, ThreadIdentity};
use crate::report::table::Kind::{Duration, Instant};
use crate::report::table::{Column, Row};

#[derive(Clone, Debug)]
pub struct ExitRow {
    at: i64,
    identity: ThreadIdentity,
    /// Nanoseconds from start to exit. `None` if the trace does not show the start.
    lifetime: Option<u64>,
}

impl ExitRow {
    pub fn new(timeline: &Timeline, &(time, thread): &(Time, ThreadIndex)) -> ExitRow {
        ExitRow {
            at: timeline.clock.since_zero(time),
            identity: ThreadIdentity::of(timeline, thread),
            lifetime: timeline.thread(thread).started.map(|start| time - start),
        }
    }
}

impl HasThread for ExitRow {
    fn identity(&self) -> &ThreadIdentity {
        &self.identity
    }
}

impl Row for ExitRow {
    fn columns() -> Vec<Column<Self>> {
        let mut columns: Vec<Column<Self>> = vec![Column::new("at_ns", "at", Instant, |row| row.at.into())];
        columns.extend(Self::full_thread_columns());
        columns.push(Column::new("lifetime_ns", "lifetime", Duration, |row| row.lifetime.into()));
        columns
    }
}
