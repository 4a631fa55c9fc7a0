//! The plan of a cut. A *cut* is a time range of a *source* trace, exported as a file of its own. Its plan is stored
//! in it, and holds whatever the cut's events alone cannot say, such as each thread's state at the start.
//!
//! A *lane* is the history of one thread or CPU, as a list of intervals.

use serde::{Deserialize, Serialize};

use super::{
    Clock, Coverage, Interval, Loss, Mark, Occupant, OperatingSystem, Pid, Span, State, Surroundings, Tid,
    TidSwap, Time,
};

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct CutPlan {
    /// The cut's range, clipped to the source's timeline if the two meet.
    pub span: Span,
    /// The source's clock, so that times read the same in the cut.
    pub clock: Clock,
    /// The number of switches, where the cut's events do not give it.
    pub switches: Option<u64>,
    /// Whether the source has wake-ups, even if the span has none.
    pub has_wake_ups: bool,
    /// Whether the source has only the switches of certain threads.
    pub is_filtered: bool,
    /// Whether the source has `sched_waking`, even if the span has none. If so, `sched_wakeup` is ignored.
    pub has_waking: bool,
    /// How many events the source lost at a time that it does not give.
    pub unplaced_loss: u64,
    pub losses: Vec<Loss>,
    /// The exchanges of tids between two threads, which an exec can cause.
    pub swaps: Vec<TidSwap>,
    /// The recording's own marks that touch the span. A range's two ends may lie outside it.
    pub recorded_marks: Vec<Mark>,
    pub processes: Vec<PlannedProcess>,
    /// The threads that live in the span, in order of appearance. Thread indices within the plan refer to this list.
    pub threads: Vec<PlannedThread>,
    /// Indexed by CPU.
    pub cpus: Vec<CpuEnds>,
    pub sections: PlanSections,
}

/// The optional parts of the plan, which were added to its stored format over time. Each is `None` in a cut that does
/// not store it.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct PlanSections {
    /// The source's coverage within the span, apart from its losses.
    pub coverage: Option<Coverage>,
    /// The range that was asked for. It can reach beyond the scheduler's events, to marks and other events.
    pub reach: Option<Span>,
    /// The times of each CPU's switches, where the cut's events do not give them.
    pub switch_times: Option<Vec<Vec<Time>>>,
    /// The intervals just outside the range, which explain the delays and waits that cross its edges.
    pub surroundings: Option<Surroundings>,
    /// The origin of each of [`CutPlan::processes`], in the same order.
    pub processes: Option<Vec<Origin>>,
    pub os: Option<OperatingSystem>,
    /// How many wait reasons the source ETL's compact switches have. The cut may lack the thread exits that show this.
    pub compact_wait_reasons: Option<u8>,
    /// The highest frequency of any CPU in the source, in the unit of its counters.
    pub top_frequency: Option<u64>,
    /// Whether the source had events that could not be read, which may have been in this range.
    pub has_unread_events: Option<bool>,
    /// Whether the source's thread states were estimated from samples.
    pub has_sampled_states: Option<bool>,
    /// The kind and content of each section from a later release, which this release does not know. A cut of the cut
    /// keeps those sections.
    pub later: Vec<(u64, Vec<u8>)>,
}

/// How a process was started.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Origin {
    pub parent: Option<Pid>,
    pub command_line: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct PlannedProcess {
    pub pid: Pid,
    pub name: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct PlannedThread {
    pub tid: Tid,
    /// The thread's tid at the start of the span. An exec may change the tid later.
    pub first_tid: Tid,
    pub name: Option<String>,
    /// An index into the plan's processes.
    pub process: Option<u32>,
    pub started: Option<Time>,
    pub exited: Option<Time>,
    /// Whether the source recorded only some of the thread's switches.
    pub unwatched: bool,
    /// The part of the thread's life that lies within the span.
    pub life: Span,
    pub ends: LaneEnds<State>,
}

pub type CpuEnds = LaneEnds<Occupant>;

/// The intervals at either end of a lane, whose states depend on events outside the cut.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct LaneEnds<S> {
    pub head: Vec<Interval<S>>,
    /// Empty if `head` is the whole lane.
    pub tail: Vec<Interval<S>>,
}

impl CutPlan {
    /// The range that was asked for, which may be wider than [`Self::span`].
    pub fn reach(&self) -> Span {
        self.sections.reach.unwrap_or(self.span)
    }

    /// The tid on a CPU when the span starts.
    pub fn first_on_cpu(&self, cpu: usize) -> Option<Tid> {
        match self.cpus.get(cpu)?.head.first()?.state {
            Occupant::Idle => Some(Tid::IDLE),
            Occupant::Thread(thread) => Some(self.threads.get(thread.at())?.first_tid),
            Occupant::Unknown | Occupant::Unnamed => None,
        }
    }
}
