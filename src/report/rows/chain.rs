//! The rows of `runlane why`: one for each thread in a chain of wake-ups.
//!
//! Each waker in the chain is a *hop*. A hop `gave` a wake-up to the thread in the row above, and had last `got` one
//! from the thread in the row below.

use runlane_analysis::LoadedTrace;
use runlane_analysis::code::Code;
use runlane_analysis::graph::chain::{Chain, Hop, Woken};
use runlane_model::timeline::Timeline;
use runlane_trace::event::{Span, ThreadIndex};
use serde_json::Value;

use super::identity::{HasThread, ThreadIdentity};
use super::wait_stacks::{HasWaitStacks, WaitStackCells};
use crate::report::code::WaitStacks;
use crate::report::table::Kind::{Duration, Instant, Text};
use crate::report::table::{Column, Row};
use crate::report::{explain, findings};

#[derive(Clone, Debug)]
pub struct ChainRow {
    identity: ThreadIdentity,
    /// When the thread was woken. If that is unknown, when it woke the thread in the row above.
    at: Option<i64>,
    /// The thread's part in the wait. `None` in the first row, for the thread that was asked about.
    hop: Option<Hop>,
    woken_by: Option<String>,
    /// The stacks of the wait that this thread's wake-up ended.
    stacks: WaitStackCells,
    /// What that wait was on, as JSON.
    object: Value,
}

impl ChainRow {
    /// The rows of a chain: the thread that was asked about, then its wakers.
    pub fn all(timeline: &Timeline, code: Option<&Code>, chain: &Chain) -> Vec<ChainRow> {
        let stacks_of = |woken: Option<Woken>| match (code, woken) {
            (Some(code), Some(woken)) => {
                WaitStackCells::new(code, WaitStacks::of_wake_up(code, timeline, &woken))
            }
            _ => WaitStackCells::default(),
        };
        let first = ChainRow {
            identity: ThreadIdentity::of(timeline, chain.first.thread),
            at: Some(timeline.clock.since_zero(chain.first.wake.time)),
            hop: None,
            woken_by: Some(explain::waker(timeline, chain.first.wake.waker)),
            stacks: stacks_of(Some(chain.first)),
            object: Value::Null,
        };
        let mut rows = vec![first];
        for &hop in &chain.hops {
            rows.push(ChainRow::of_hop(timeline, hop, stacks_of(hop.got)));
        }
        rows
    }

    /// Like [`Self::all`], and each row also says what its wait was on, which takes longer to work out.
    pub fn with_objects(loaded: &LoadedTrace, chain: &Chain) -> Vec<ChainRow> {
        let mut rows = ChainRow::all(loaded.timeline, loaded.code, chain);
        let wake_ups = [Some(chain.first)].into_iter().chain(chain.hops.iter().map(|hop| hop.got));
        for (row, woken) in rows.iter_mut().zip(wake_ups) {
            if let Some(Woken { thread, wait: Some(wait), .. }) = woken {
                row.object = findings::object_of_wait(loaded, thread, wait.span);
            }
        }
        rows
    }

    fn of_hop(timeline: &Timeline, hop: Hop, stacks: WaitStackCells) -> ChainRow {
        let (time, woken_by) = match hop.got {
            Some(got) => (got.wake.time, explain::waker(timeline, got.wake.waker)),
            None => (hop.gave.time, "before the trace shows it".to_owned()),
        };
        ChainRow {
            identity: ThreadIdentity::of(timeline, hop.thread),
            at: Some(timeline.clock.since_zero(time)),
            hop: Some(hop),
            woken_by: Some(woken_by),
            stacks,
            object: Value::Null,
        }
    }

    /// The only row for a thread of which the trace shows no wake-up. `wait` is the wait that was asked about, if any.
    pub fn unwoken(loaded: &LoadedTrace, thread: ThreadIndex, wait: Option<Span>) -> ChainRow {
        let LoadedTrace { timeline, code, .. } = *loaded;
        let stacks = match (code, wait) {
            (Some(code), Some(wait)) => {
                WaitStackCells::new(code, WaitStacks::of(code, timeline, thread, wait))
            }
            _ => WaitStackCells::default(),
        };
        let object = wait.map(|wait| findings::object_of_wait(loaded, thread, wait)).into();
        ChainRow {
            identity: ThreadIdentity::of(timeline, thread),
            at: None,
            hop: None,
            woken_by: None,
            stacks,
            object,
        }
    }
}

impl HasThread for ChainRow {
    fn identity(&self) -> &ThreadIdentity {
        &self.identity
    }
}

impl HasWaitStacks for ChainRow {
    fn stacks(&self) -> &WaitStackCells {
        &self.stacks
    }
}

impl Row for ChainRow {
    fn columns() -> Vec<Column<Self>> {
        let wake_up: Vec<Column<Self>> = vec![
            Column::new("at_ns", "woken at", Instant, |row| row.at.into()),
            Column::new("explains_ns", "explains", Duration, |row| {
                row.hop.map(|hop| hop.running + hop.ready).into()
            }),
            Column::new("running_ns", "running", Duration, |row| row.hop.map(|hop| hop.running).into()),
            Column::new("ready_ns", "ready", Duration, |row| row.hop.map(|hop| hop.ready).into()),
            Self::function_column(),
            Column::new("woken_by", "woken", Text(20), |row| row.woken_by.clone().into()),
        ];
        let object = Column::for_programs("object", |row: &Self| row.object.clone());
        Self::brief_thread_columns()
            .into_iter()
            .chain(wake_up)
            .chain(Self::stack_columns())
            .chain([object])
            .collect()
    }
}
