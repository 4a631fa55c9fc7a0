//! A thread of a wake chain.

use runlane_analysis::chain::{Chain, Hop, Woken};
use runlane_analysis::code::Code;
use runlane_model::timeline::Timeline;
use runlane_trace::event::ThreadIndex;

use super::identity::{Identified, Identity};
use super::whereabouts::{InCode, Located};
use crate::report::code::Whereabouts;
use crate::report::explain;
use crate::report::table::Kind::{Duration, Instant, Text};
use crate::report::table::{Column, Row};

#[derive(Clone, Debug)]
pub struct ChainRow {
    identity: Identity,
    /// When it was woken. If that is unknown, when it woke the next.
    at: Option<i64>,
    /// The thread asked about has none.
    hop: Option<Hop>,
    woken_by: Option<String>,
    /// Of the wait that its wake-up ended.
    in_code: InCode,
}

impl ChainRow {
    /// The thread asked about, then its wakers.
    pub fn all(timeline: &Timeline, code: Option<&Code>, chain: &Chain) -> Vec<ChainRow> {
        let in_code = |woken: Option<Woken>| {
            code.zip(woken)
                .map(|(code, woken)| InCode::new(code, Whereabouts::of_wake_up(code, timeline, &woken)))
                .unwrap_or_default()
        };
        let first = ChainRow {
            identity: Identity::of(timeline, chain.first.thread),
            at: Some(timeline.clock.since_zero(chain.first.wake.time)),
            hop: None,
            woken_by: Some(explain::waker(timeline, chain.first.wake.waker)),
            in_code: in_code(Some(chain.first)),
        };
        [first]
            .into_iter()
            .chain(chain.hops.iter().map(|&hop| ChainRow::of_hop(timeline, hop, in_code(hop.got))))
            .collect()
    }

    fn of_hop(timeline: &Timeline, hop: Hop, in_code: InCode) -> ChainRow {
        let (time, woken_by) = match hop.got {
            Some(got) => (got.wake.time, explain::waker(timeline, got.wake.waker)),
            None => (hop.gave.time, "before the trace shows it".to_owned()),
        };
        ChainRow {
            identity: Identity::of(timeline, hop.thread),
            at: Some(timeline.clock.since_zero(time)),
            hop: Some(hop),
            woken_by: Some(woken_by),
            in_code,
        }
    }

    /// The whole chain of a thread with no wake-up.
    pub fn unwoken(timeline: &Timeline, thread: ThreadIndex) -> ChainRow {
        ChainRow {
            identity: Identity::of(timeline, thread),
            at: None,
            hop: None,
            woken_by: None,
            in_code: InCode::default(),
        }
    }
}

impl Identified for ChainRow {
    fn identity(&self) -> &Identity {
        &self.identity
    }
}

impl Located for ChainRow {
    fn in_code(&self) -> &InCode {
        &self.in_code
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
        Self::brief_identity().into_iter().chain(wake_up).chain(Self::stack_columns()).collect()
    }
}
