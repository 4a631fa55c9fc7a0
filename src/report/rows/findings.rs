//! The rows of `runlane explain` and `runlane path`: findings, and the parts of a critical path.
//!
//! A *finding* is one cause of slowness. It is *shown* if the trace proves it, and otherwise only *likely*. A thread's
//! *critical path* (a `Route`) follows its waits into the threads that it waited for. A *step* is one interval of that
//! path, and a *leg* sums the steps on one thread for one cause.

use runlane_analysis::LoadedTrace;
use runlane_analysis::diagnosis::{Command, Finding, Leg, Route, Step};
use runlane_model::timeline::Timeline;
use serde_json::{Value, json};

use super::identity::{HasThread, ThreadIdentity};
use crate::report::findings;
use crate::report::table::Kind::{Duration, Formatted, Instant, Text};
use crate::report::table::{Column, Row};
use crate::report::text::printable;
use crate::report::{cgroups, explain, info, units};

const MAX_COMMAND_WIDTH: usize = 140;

/// A finding, for programs only. People get its sentences.
pub struct FindingRow<'a> {
    pub loaded: &'a LoadedTrace<'a>,
    pub finding: &'a Finding,
}

impl FindingRow<'_> {
    /// The thread that is to blame, as JSON, or null.
    fn culprit(&self) -> Value {
        let LoadedTrace { timeline, .. } = *self.loaded;
        let thread = self.finding.culprit().map(|thread| timeline.thread(thread));
        thread.map_or(Value::Null, |thread| json!({"tid": thread.tid.0, "name": thread.name}))
    }

    /// The name of what is to blame when that is no thread, such as a disk or an interrupt source.
    fn source(&self) -> Option<&str> {
        let name = self.finding.object?.name?;
        Some(self.loaded.activity.names.get(name))
    }

    fn identity(&self) -> ThreadIdentity {
        ThreadIdentity::of(self.loaded.timeline, self.finding.thread)
    }
}

impl Row for FindingRow<'_> {
    fn columns() -> Vec<Column<Self>> {
        vec![
            Column::for_programs("cause", |row| row.finding.cause.name().into()),
            Column::for_programs("tid", |row| row.identity().tid.into()),
            Column::for_programs("pid", |row| row.identity().pid.into()),
            Column::for_programs("name", |row| row.identity().name.into()),
            Column::for_programs("process", |row| row.identity().process.into()),
            Column::for_programs("at_ns", |row| {
                row.loaded.timeline.clock.since_zero(row.finding.worst.from).into()
            }),
            Column::for_programs("end_ns", |row| {
                row.loaded.timeline.clock.since_zero(row.finding.worst.to).into()
            }),
            Column::for_programs("occurrences", |row| row.finding.occurrences.into()),
            Column::for_programs("cost_ns", |row| row.finding.cost.into()),
            Column::for_programs("culprit", Self::culprit),
            Column::for_programs("source", |row| row.source().into()),
            // The other threads that the same thing held up.
            Column::for_programs("other_tids", |row| {
                row.finding
                    .other_victims
                    .iter()
                    .map(|&thread| row.loaded.timeline.thread(thread).tid.0)
                    .collect()
            }),
            Column::for_programs("functions", |row| findings::function_names(row.loaded, row.finding).into()),
            Column::for_programs("certainty", |row| {
                if row.finding.is_shown { "shown" } else { "likely" }.into()
            }),
            Column::for_programs("summary", |row| findings::summary(row.loaded, row.finding).into()),
            Column::for_programs("remedy", |row| findings::remedy(row.loaded, row.finding).into()),
            Column::for_programs("to_be_sure", |row| {
                findings::how_to_confirm(row.loaded, row.finding).into()
            }),
            Column::for_programs("stacks", |row| findings::stacks_json(row.loaded, row.finding)),
            Column::for_programs("object", |row| findings::object_json(row.loaded, row.finding.object)),
            Column::for_programs("gain_ns", |row| row.finding.gain.into()),
            Column::for_programs("is_ongoing", |row| row.finding.is_ongoing.into()),
            Column::for_programs("has_timed_out", |row| row.finding.has_timed_out.into()),
            Column::for_programs("kernel", |row| findings::kernel_json(row.finding)),
            Column::for_programs("cycle", |row| {
                row.finding
                    .cycle
                    .iter()
                    .map(|wait| findings::standstill::wait_json(row.loaded, wait))
                    .collect()
            }),
            Column::for_programs("lasts_throughout", |row| row.finding.lasts_throughout.into()),
            Column::for_programs("cgroup", |row| {
                cgroups::to_json(row.loaded, row.finding.loser, row.finding.worst)
            }),
            Column::for_programs("at_wall_clock", |row| {
                info::wall_clock(row.loaded.timeline, row.finding.worst.from).into()
            }),
        ]
    }
}

/// The columns that say whether the path reached a row by inference, with no recorded wake-up to show the link.
fn link_columns<R: HasThread>(is_inferred: fn(&R) -> Value, in_words: fn(&R) -> Value) -> [Column<R>; 2] {
    [Column::for_programs("is_inferred", is_inferred), Column::for_people("link", Text(8), in_words)]
}

fn link_label(is_inferred: bool) -> Value {
    if is_inferred { "inferred" } else { "" }.into()
}

/// One interval of a critical path.
#[derive(Clone)]
pub struct StepRow {
    identity: ThreadIdentity,
    at: i64,
    step: Step,
    object: Value,
}

impl StepRow {
    pub fn new(loaded: &LoadedTrace, step: &Step) -> StepRow {
        let timeline = loaded.timeline;
        StepRow {
            identity: ThreadIdentity::of(timeline, step.thread),
            at: timeline.clock.since_zero(step.span.from),
            step: *step,
            object: findings::object_json(loaded, step.label.object),
        }
    }
}

impl HasThread for StepRow {
    fn identity(&self) -> &ThreadIdentity {
        &self.identity
    }
}

impl Row for StepRow {
    fn columns() -> Vec<Column<Self>> {
        let mut columns: Vec<Column<Self>> = vec![
            Column::new("at_ns", "at", Instant, |row| row.at.into()),
            Column::new("duration_ns", "length", Duration, |row| row.step.span.nanos().into()),
        ];
        columns.extend(Self::brief_thread_columns());
        columns.push(Column::new("state", "state", Text(8), |row| row.step.state.name().into()));
        columns.push(Column::new("cause", "cause", Text(18), |row| row.step.label.cause.name().into()));
        columns.extend(link_columns(
            |row: &Self| row.step.is_inferred.into(),
            |row| link_label(row.step.is_inferred),
        ));
        columns.push(Column::for_programs("object", |row| row.object.clone()));
        columns
    }
}

/// All of a critical path's time on one thread for one cause.
#[derive(Clone)]
pub struct LegRow {
    identity: ThreadIdentity,
    leg: Leg,
    path_nanos: u64,
}

impl LegRow {
    pub fn new(timeline: &Timeline, route: &Route, leg: &Leg) -> LegRow {
        LegRow {
            identity: ThreadIdentity::of(timeline, leg.thread),
            leg: *leg,
            path_nanos: route.by_cause.total(),
        }
    }
}

impl HasThread for LegRow {
    fn identity(&self) -> &ThreadIdentity {
        &self.identity
    }
}

impl Row for LegRow {
    fn columns() -> Vec<Column<Self>> {
        let mut columns: Vec<Column<Self>> = vec![
            Column::new("duration_ns", "time", Duration, |row| row.leg.nanos.into()),
            Column::for_people("share", Formatted, |row| {
                units::percent(row.leg.nanos, row.path_nanos).into()
            }),
        ];
        columns.extend(Self::brief_thread_columns());
        columns.push(Column::new("cause", "cause", Text(18), |row| row.leg.cause.name().into()));
        columns.extend(link_columns(
            |row: &Self| row.leg.is_inferred.into(),
            |row| link_label(row.leg.is_inferred),
        ));
        columns
    }
}

/// One command on the critical path of a build.
#[derive(Clone)]
pub struct CommandRow {
    identity: ThreadIdentity,
    at: i64,
    command: Command,
    command_line: String,
}

impl CommandRow {
    pub fn new(timeline: &Timeline, command: &Command) -> CommandRow {
        let identity = ThreadIdentity::of(timeline, command.thread);
        let command_line = explain::command(timeline, command.thread);
        CommandRow { identity, at: timeline.clock.since_zero(command.at), command: *command, command_line }
    }
}

impl HasThread for CommandRow {
    fn identity(&self) -> &ThreadIdentity {
        &self.identity
    }
}

impl Row for CommandRow {
    fn columns() -> Vec<Column<Self>> {
        let mut columns: Vec<Column<Self>> = vec![
            Column::new("at_ns", "from", Instant, |row| row.at.into()),
            Column::new("duration_ns", "on the path", Duration, |row| row.command.nanos.into()),
            Self::pid_column(),
        ];
        columns.extend(link_columns(
            |row: &Self| row.command.is_inferred.into(),
            |row| link_label(row.command.is_inferred),
        ));
        columns.push(Column::for_programs("command", |row| row.command_line.clone().into()));
        columns.push(Column::for_people("command", Text(60), |row| {
            explain::shortened_command(&printable(&row.command_line), MAX_COMMAND_WIDTH).into()
        }));
        columns
    }
}
