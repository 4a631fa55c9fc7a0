//! The interrupts of one CPU or one source, and those that struck one thread.

use runlane_analysis::activity::interrupts::{InterruptTally, Subject, Theft};
use runlane_model::activity::Activity;
use runlane_model::timeline::Timeline;

use super::identity::{Identified, Identity};
use crate::report::table::Kind::{Count, Duration, Id, Share, Text};
use crate::report::table::{Column, Row};
use crate::report::units;

#[derive(Clone, Copy)]
pub struct InterruptRow<'a, const BY_SOURCE: bool> {
    pub activity: &'a Activity,
    pub tally: &'a InterruptTally,
}

impl<const BY_SOURCE: bool> Row for InterruptRow<'_, BY_SOURCE> {
    fn columns() -> Vec<Column<Self>> {
        let subject = |row: &Self| match row.tally.subject {
            Subject::Cpu(cpu) => cpu.into(),
            Subject::Source(name) => row.activity.names.get(name).into(),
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
            Column::new("max_ns", "longest", Duration, |row| row.tally.longest.0.nanos().into()),
        ]
    }
}

#[derive(Clone)]
pub struct TheftRow {
    identity: Identity,
    theft: Theft,
}

impl TheftRow {
    pub fn new(timeline: &Timeline, theft: Theft) -> TheftRow {
        TheftRow { identity: Identity::of(timeline, theft.thread), theft }
    }
}

impl Identified for TheftRow {
    fn identity(&self) -> &Identity {
        &self.identity
    }
}

impl Row for TheftRow {
    fn columns() -> Vec<Column<Self>> {
        let mut columns = Self::brief_identity();
        columns.push(Column::new("running_ns", "running", Duration, |row| row.theft.running.into()));
        columns.push(Column::new("interrupted_ns", "interrupted", Duration, |row| row.theft.stolen.into()));
        columns.push(Column::for_people("share", Share, |row| {
            units::percent(row.theft.stolen, row.theft.running).into()
        }));
        columns
    }
}
