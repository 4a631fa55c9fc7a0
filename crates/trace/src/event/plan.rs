//! The plan of a cut: all that its events alone cannot say. It is stored in the cut.

use serde::{Deserialize, Serialize};

use super::{
    Clock, Coverage, Interval, Loss, Mark, Occupant, OperatingSystem, Pid, Span, State, Surroundings, Tid,
    TidSwap, Time,
};

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct CutPlan {
    pub span: Span,
    pub clock: Clock,
    /// The number of switches, where the cut's events do not give it.
    pub switches: Option<u64>,
    pub has_wake_ups: bool,
    /// The source has only the switches of certain threads.
    pub is_filtered: bool,
    /// The source has `sched_waking`, even if the span has none, so `sched_wakeup` is ignored.
    pub has_waking: bool,
    /// Events that the source lost at a time that it does not give.
    pub unplaced_loss: u64,
    pub losses: Vec<Loss>,
    pub swaps: Vec<TidSwap>,
    /// The recording's own marks that touch the span. A range's two ends may lie outside it.
    pub recorded_marks: Vec<Mark>,
    pub processes: Vec<PlannedProcess>,
    /// In order of appearance. Thread indices within the plan refer to this list.
    pub threads: Vec<PlannedThread>,
    pub cpus: Vec<CpuEnds>,
    pub sections: Sections,
}

/// What later releases have added to the plan. A cut by an earlier one lacks it.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Sections {
    /// Of the source within the span, apart from its losses.
    pub coverage: Option<Coverage>,
    /// The range that was asked for. It can reach beyond the scheduler's events, to marks and other events.
    pub reach: Option<Span>,
    /// Each CPU's, where the cut's events do not give them.
    pub switch_times: Option<Vec<Vec<Time>>>,
    pub surroundings: Option<Surroundings>,
    /// Beside the plan's processes.
    pub processes: Option<Vec<Origin>>,
    pub os: Option<OperatingSystem>,
    /// As the source's index has it, since the range may lack the exits that show it.
    pub compact_wait_reasons: Option<u8>,
    /// The highest frequency of any CPU in the source, in the unit of its counters.
    pub top_frequency: Option<u64>,
    /// Set if the source had events that could not be read, which may have been of this range.
    pub has_unread_events: Option<bool>,
    /// The kind and content of each section that this release does not know. A cut of the cut keeps them.
    pub later: Vec<(u64, Vec<u8>)>,
}

/// How a process came to be.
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
    /// Its tid when the span starts, which an exec may change.
    pub first_tid: Tid,
    pub name: Option<String>,
    /// An index into the plan's processes.
    pub process: Option<u32>,
    pub started: Option<Time>,
    pub exited: Option<Time>,
    /// The source recorded only some of its switches.
    pub unwatched: bool,
    /// The part of its life within the span.
    pub life: Span,
    pub ends: Ends<State>,
}

pub type CpuEnds = Ends<Occupant>;

/// The intervals at either end of a lane, whose states depend on events outside the cut.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Ends<S> {
    pub head: Vec<Interval<S>>,
    /// Empty if `head` is the whole lane.
    pub tail: Vec<Interval<S>>,
}

impl CutPlan {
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
