//! A loaded trace, as analysis and reports see it.

use std::sync::OnceLock;

use runlane_model::activity::Activity;
use runlane_model::timeline::Timeline;
use runlane_trace::base::monitor::Monitor;
use runlane_trace::event::{Span, ThreadIndex, Time};

use crate::cgroups::CgroupCounters;
use crate::code::Code;
use crate::graph::GraphMemo;
use crate::labels::LabelMemo;
use crate::pools::{PoolId, Pools};

/// For a question about a range, threads' loops and lock convoys are told from about this many switches on either
/// side of it. So the question costs the same in a trace of any length.
const SWITCHES_AROUND: u64 = 1_500_000;

/// Everything that was read from a trace. The ids in a finding or a comparison index into these parts.
///
/// A `LoadedTrace` is cheap to make, but remembers what the diagnosis works out, so keep one for a series of questions.
#[derive(Clone)]
pub struct LoadedTrace<'a> {
    pub timeline: &'a Timeline,
    pub activity: &'a Activity,
    /// The stacks and their names, if the trace has stacks.
    pub code: Option<&'a Code>,
    /// Long work reports its progress here, and gives a partial answer once this is stopped.
    pub monitor: Monitor,
    /// The time from which patterns, such as threads' loops, are told.
    pub(crate) scope: Span,
    pools: OnceLock<Pools>,
    pub(crate) cgroup_counters: OnceLock<CgroupCounters>,
    pub(crate) graph_memo: GraphMemo,
    pub(crate) label_memo: LabelMemo,
}

impl<'a> LoadedTrace<'a> {
    pub fn new(timeline: &'a Timeline, activity: &'a Activity, code: Option<&'a Code>) -> LoadedTrace<'a> {
        LoadedTrace {
            timeline,
            activity,
            code,
            monitor: Monitor::default(),
            scope: Span::ALL,
            pools: OnceLock::new(),
            cgroup_counters: OnceLock::new(),
            graph_memo: GraphMemo::default(),
            label_memo: LabelMemo::default(),
        }
    }

    pub fn with_monitor(self, monitor: &Monitor) -> LoadedTrace<'a> {
        LoadedTrace { monitor: monitor.clone(), ..self }
    }

    /// The same trace, for questions about `span` alone.
    pub fn near(&self, span: Span) -> LoadedTrace<'a> {
        let timeline = self.timeline;
        let margin = u128::from(timeline.span.nanos()) * u128::from(SWITCHES_AROUND)
            / u128::from(timeline.switches.max(1));
        let margin = u64::try_from(margin).unwrap_or(u64::MAX);
        let scope = Span::new(Time::from_nanos(span.from.nanos().saturating_sub(margin)), span.to + margin);
        let scope = if scope.holds(timeline.span) { Span::ALL } else { scope };
        LoadedTrace {
            scope,
            ..LoadedTrace::new(timeline, self.activity, self.code).with_monitor(&self.monitor)
        }
    }

    /// The number of switches in `span`, if the trace's are spread evenly.
    pub(crate) fn switches_in(&self, span: Span) -> u64 {
        let Timeline { span: whole, switches, .. } = *self.timeline;
        let part = u128::from(span.clipped_to(whole).nanos()) * u128::from(switches);
        part.checked_div(whole.nanos().into()).map_or(switches, |count| count as u64)
    }

    pub fn pools(&self) -> &Pools {
        self.pools.get_or_init(|| Pools::new(self.timeline))
    }

    pub(crate) fn pool(&self, thread: ThreadIndex) -> Option<PoolId> {
        self.pools().of(thread)
    }
}
