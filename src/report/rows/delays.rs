//! A ready interval or a wait, with what happened meanwhile.

use runlane_analysis::code::Code;
use runlane_analysis::contention::contention;
use runlane_analysis::delays::Delay;
use runlane_model::timeline::Timeline;
use runlane_trace::event::{Rival, State};
use serde_json::{Value, json};

use super::identity::{Identified, Identity};
use super::whereabouts::{InCode, Located};
use crate::report::code::Whereabouts;
use crate::report::explain;
use crate::report::table::Kind::{Duration, Id, Instant, Text};
use crate::report::table::{Column, Row};

#[derive(Clone, Debug)]
pub struct DelayRow {
    pub delay: Delay,
    nanos: u64,
    at: i64,
    identity: Identity,
    cpu: Option<u32>,
    /// For a wait, its reason.
    cause: String,
    ran_instead: Vec<(Identity, Rival)>,
    idle: Option<u64>,
    idle_cpus: Option<Vec<u32>>,
    meanwhile: Option<String>,
    in_code: InCode,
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
                (if is_moved { "migration" } else { cause.name() }.to_owned(), contention, summary)
            }
            State::Waiting(reason) => {
                (reason.to_string(), None, explain::end_of_wait(timeline, delay.thread, span))
            }
            other => (other.name().to_owned(), None, None),
        };
        let rivals = contention.iter().flat_map(|contention| &contention.ran_instead);
        let with_idle = contention.as_ref().filter(|_| timeline.coverage.shows_idle());
        DelayRow {
            delay: *delay,
            nanos: delay.nanos(timeline),
            at: timeline.clock.since_zero(span.from),
            identity: Identity::of(timeline, delay.thread),
            cpu: delay.cpu(timeline),
            cause,
            ran_instead: rivals.map(|&rival| (Identity::of(timeline, rival.thread), rival)).collect(),
            idle: with_idle.map(|contention| contention.idle),
            idle_cpus: with_idle.map(|contention| contention.idle_cpus.clone()),
            meanwhile,
            in_code: code
                .map(|code| InCode::new(code, Whereabouts::of(code, timeline, delay.thread, span)))
                .unwrap_or_default(),
        }
    }
}

fn rival_json((identity, rival): &(Identity, Rival)) -> Value {
    json!({
        "tid": identity.tid,
        "name": identity.name,
        "process": identity.process,
        "running_ns": rival.nanos,
        "priority": rival.priority,
    })
}

impl Identified for DelayRow {
    fn identity(&self) -> &Identity {
        &self.identity
    }
}

impl Located for DelayRow {
    fn in_code(&self) -> &InCode {
        &self.in_code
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
        when.into_iter().chain(Self::brief_identity()).chain(why).chain(Self::stack_columns()).collect()
    }
}
