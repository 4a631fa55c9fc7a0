//! The rows of `runlane interrupts`: totals for each CPU, each source or each interrupted thread.
//!
//! A *source* is what raised the interrupt, such as a device or a timer.

use runlane_analysis::activity::interrupts::{InterruptGroup, InterruptTally, StolenTime};
use runlane_model::activity::Activity;
use runlane_model::timeline::Timeline;

use super::identity::{HasThread, ThreadIdentity};
use crate::report::table::Kind::{Count, Duration, Formatted, Id, Text};
use crate::report::table::{Column, Row};
use crate::report::units;

/// One kind of interrupt on one CPU, or from one source if `BY_SOURCE`. That is a type parameter because a row
/// type's columns are fixed.
#[derive(Clone, Copy)]
pub struct InterruptRow<'a, const BY_SOURCE: bool> {
    pub activity: &'a Activity,
    pub tally: &'a InterruptTally,
}

impl<const BY_SOURCE: bool> Row for InterruptRow<'_, BY_SOURCE> {
    fn columns() -> Vec<Column<Self>> {
        let subject = |row: &Self| match row.tally.subject {
            InterruptGroup::Cpu(cpu) => cpu.into(),
            InterruptGroup::Source(name) => row.activity.names.get(name).into(),
        };
        vec![
            if BY_SOURCE {
                Column::new("source", "source", Text(36), subject)
            } else {
                Column::new("cpu", "CPU", Id, subject)
            },
            Column::new("kind", "kind", Text(7), |row| row.tally.kind.name().into()),
            Column::new("count", "count", Count, |row| row.tally.count.into()),
            Column::new("total_ns", "total", Duration, |row| row.tally.total.into()),
            Column::new("max_ns", "longest", Duration, |row| {
                let (span, _) = row.tally.longest;
                span.nanos().into()
            }),
        ]
    }
}

/// The time that interrupts took from one running thread.
#[derive(Clone)]
pub struct StolenTimeRow {
    identity: ThreadIdentity,
    times: StolenTime,
}

impl StolenTimeRow {
    pub fn new(timeline: &Timeline, times: StolenTime) -> StolenTimeRow {
        StolenTimeRow { identity: ThreadIdentity::of(timeline, times.thread), times }
    }
}

impl HasThread for StolenTimeRow {
    fn identity(&self) -> &ThreadIdentity {
        &self.identity
    }
}

impl Row for StolenTimeRow {
    fn columns() -> Vec<Column<Self>> {
        let mut columns = Self::brief_thread_columns();
        columns.push(Column::new("running_ns", "running", Duration, |row| row.times.running.into()));
        columns.push(Column::new("interrupted_ns", "interrupted", Duration, |row| row.times.stolen.into()));
        columns.push(Column::for_people("share", Formatted, |row| {
            units::percent(row.times.stolen, row.times.running).into()
        }));
        columns
    }
}
