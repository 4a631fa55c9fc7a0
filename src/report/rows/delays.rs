//! The rows of `runlane delays`: a ready interval or a wait, with what happened meanwhile.
//!
//! A ready interval's *contention* says what the CPUs did meanwhile, and its *rivals* are the threads that ran instead.
//! A `Code` is a trace's stacks with the function names found for them.

use runlane_analysis::LoadedTrace;
use runlane_analysis::code::Code;
use runlane_analysis::contention::contention;
use runlane_analysis::delays::Delay;
use runlane_model::timeline::Timeline;
use runlane_trace::event::{Rival, State};
use serde_json::{Value, json};

use super::identity::{HasThread, ThreadIdentity};
use super::wait_stacks::{HasWaitStacks, WaitStackCells};
use crate::report::code::WaitStacks;
use crate::report::table::Kind::{Duration, Id, Instant, Text};
use crate::report::table::{Column, Row};
use crate::report::{calls, explain, findings};

#[derive(Clone, Debug)]
pub struct DelayRow {
    pub delay: Delay,
    /// The delay's length, without any time that the machine was suspended.
    nanos: u64,
    at: i64,
    identity: ThreadIdentity,
    cpu: Option<u32>,
    /// Why the thread became ready, or for a wait, the wait's reason.
    cause: String,
    ran_instead: Vec<(ThreadIdentity, Rival)>,
    /// How long the CPU that the thread finally got was idle. `None` if that is unknown.
    idle: Option<u64>,
    /// The other CPUs that were nearly idle throughout. `None` if that is unknown.
    idle_cpus: Option<Vec<u32>>,
    /// A phrase on who ran instead, or for a wait, on who ended it.
    meanwhile: Option<String>,
    stacks: WaitStackCells,
    /// What a wait was on, as JSON.
    object: Value,
}

impl DelayRow {
    pub fn new(timeline: &Timeline, code: Option<&Code>, delay: &Delay) -> DelayRow {
        let span = delay.interval.span;
        let (cause, contention, meanwhile) = match delay.interval.state {
            State::Ready { cause, .. } => {
                let contention = contention(timeline, delay);
                let summary =
                    contention.as_ref().map(|contention| explain::contention_in_brief(timeline, contention));
                let is_moved = contention.as_ref().is_some_and(|contention| contention.migration.is_some());
                let cause = if is_moved { "migration" } else { cause.name() };
                (cause.to_owned(), contention, summary)
            }
            State::Waiting(reason) => {
                (reason.to_string(), None, explain::end_of_wait(timeline, delay.thread, span))
            }
            other => (other.name().to_owned(), None, None),
        };
        let rivals = contention.iter().flat_map(|contention| &contention.ran_instead);
        let contention_if_idle_known =
            if timeline.coverage.shows_idle() { contention.as_ref() } else { None };
        DelayRow {
            delay: *delay,
            nanos: delay.nanos(timeline),
            at: timeline.clock.since_zero(span.from),
            identity: ThreadIdentity::of(timeline, delay.thread),
            cpu: delay.cpu(timeline),
            cause,
            ran_instead: rivals.map(|&rival| (ThreadIdentity::of(timeline, rival.thread), rival)).collect(),
            idle: contention_if_idle_known.map(|contention| contention.idle),
            idle_cpus: contention_if_idle_known.map(|contention| contention.idle_cpus.clone()),
            meanwhile,
            object: Value::Null,
            stacks: code
                .map(|code| WaitStackCells::new(code, WaitStacks::of(code, timeline, delay.thread, span)))
                .unwrap_or_default(),
        }
    }

    /// Adds what a wait was on.
    pub fn add_object(&mut self, loaded: &LoadedTrace) {
        let Delay { thread, interval } = self.delay;
        let Some(wait) = loaded.wait_at(thread, interval.span.middle()) else { return };
        self.object = findings::object_json(loaded, loaded.label_of_wait(&wait).object);
        if let Some(call) = wait.call {
            let label = calls::label(loaded, call);
            self.meanwhile = Some(match self.meanwhile.take() {
                Some(woken) => format!("{label}, {woken}"),
                None => label,
            });
        }
    }
}

fn rival_json((identity, rival): &(ThreadIdentity, Rival)) -> Value {
    json!({
        "tid": identity.tid,
        "name": identity.name,
        "process": identity.process,
        "running_ns": rival.nanos,
        "priority": rival.priority,
    })
}

impl HasThread for DelayRow {
    fn identity(&self) -> &ThreadIdentity {
        &self.identity
    }
}

impl HasWaitStacks for DelayRow {
    fn stacks(&self) -> &WaitStackCells {
        &self.stacks
    }
}

impl Row for DelayRow {
    fn columns() -> Vec<Column<Self>> {
        let when: Vec<Column<Self>> = vec![
            Column::new("duration_ns", "length", Duration, |row| row.nanos.into()),
            Column::new("at_ns", "at", Instant, |row| row.at.into()),
        ];
        let why: Vec<Column<Self>> = vec![
            Column::new("cpu", "CPU", Id, |row| row.cpu.into()),
            Column::new("cause", "cause", Text(11), |row| row.cause.clone().into()),
            Column::for_programs("ran_instead", |row| row.ran_instead.iter().map(rival_json).collect()),
            Column::for_programs("idle_ns", |row| row.idle.into()),
            Column::for_programs("idle_cpus", |row| row.idle_cpus.clone().into()),
            Self::function_column(),
            Column::for_people("meanwhile", Text(20), |row| row.meanwhile.clone().into()),
        ];
        let object = Column::for_programs("object", |row: &Self| row.object.clone());
        when.into_iter()
            .chain(Self::brief_thread_columns())
            .chain(why)
            .chain(Self::stack_columns())
            .chain([object])
            .collect()
    }
}
