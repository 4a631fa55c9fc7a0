//! What a recording covers: which CPUs, threads and times had their switches recorded, and which their wake-ups.
//!
//! A thread or a CPU is shown in a state only where the event that ends that state would have been recorded. Elsewhere
//! its state is unknown.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};

use super::{Loss, Span, Tid, Time};

/// The limits of a recording. The default is a complete recording.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Coverage {
    /// The gaps of omitted CPUs first, then the other gaps in order of their starts.
    pub gaps: Vec<Gap>,
    /// Set if only some threads' switches were recorded.
    pub filter: Option<ThreadFilter>,
    /// In a trace with wake-ups, the threads whose wake-ups were not all recorded.
    pub lacking_wake_ups: BTreeSet<Tid>,
    /// The spans in which the machine was asleep, in order.
    pub suspensions: Vec<Span>,
    /// Whether tid 0 may be other than the idle task. In a pid namespace it stands for any thread outside it.
    pub idle_is_ambiguous: bool,
    /// Whether switches say only that a thread blocked, and not how.
    pub lacks_wait_reasons: bool,
    /// Whether the trace has no context switches at all.
    pub lacks_switches: bool,
    /// Whether switches are missing and the file does not say why. One sign is a switch whose outgoing thread is not
    /// the thread that the CPU's previous switch brought in.
    pub has_missing_switches: bool,
}

/// A time in which a CPU's events were not recorded. Any thread may have run there, or been woken from there.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Gap {
    pub span: Span,
    /// `None` for a gap on all CPUs.
    pub cpu: Option<u32>,
    pub cause: GapCause,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum GapCause {
    /// The recorder dropped events. The number is their count, if the trace gives it.
    Lost(Option<u64>),
    /// The CPU was left out of the recording.
    Omitted,
    /// The CPU's recording began later than that of the others, or its ring buffer wrapped.
    LateStart,
    /// The CPU's recording ended earlier than that of the others.
    EarlyEnd,
    /// The CPU's next switch does not follow from its previous switch.
    MissingSwitches,
}

/// The threads to which a recording was limited.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct ThreadFilter {
    /// What was recorded of each of `tids`. Any other thread is seen only where it switches with one of them.
    pub recorded_switches: RecordedSwitches,
    pub tids: BTreeSet<Tid>,
}

/// The directions in which the recording has every switch of a thread. `Leaving` means that each time the thread left a
/// CPU was recorded, and `Entering` each time that it got one. In a direction that is not named, switches may be
/// missing.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub enum RecordedSwitches {
    #[default]
    Both,
    Leaving,
    Entering,
    Neither,
}

impl RecordedSwitches {
    pub fn sees_leaving(self) -> bool {
        matches!(self, RecordedSwitches::Both | RecordedSwitches::Leaving)
    }

    pub fn sees_entering(self) -> bool {
        matches!(self, RecordedSwitches::Both | RecordedSwitches::Entering)
    }
}

impl From<Loss> for Gap {
    fn from(loss: Loss) -> Gap {
        Gap { span: loss.span, cpu: loss.cpu, cause: GapCause::Lost(loss.count) }
    }
}

impl Gap {
    pub fn omitted(cpu: u32) -> Gap {
        Gap { span: Span::ALL, cpu: Some(cpu), cause: GapCause::Omitted }
    }

    pub fn late_start(cpu: u32, start: Time) -> Gap {
        Gap { span: Span::new(Time::MIN, start), cpu: Some(cpu), cause: GapCause::LateStart }
    }

    /// The loss behind this gap, if its cause is lost events.
    pub fn as_loss(self) -> Option<Loss> {
        let GapCause::Lost(count) = self.cause else { return None };
        Some(Loss { span: self.span, cpu: self.cpu, count })
    }

    pub fn is_on(self, cpu: u32) -> bool {
        self.cpu.is_none_or(|gap_cpu| gap_cpu == cpu)
    }
}

impl Coverage {
    /// Which switches of this thread were recorded.
    pub fn recorded_switches(&self, tid: Tid) -> RecordedSwitches {
        match &self.filter {
            None => RecordedSwitches::Both,
            Some(filter) if filter.tids.contains(&tid) => filter.recorded_switches,
            Some(_) => RecordedSwitches::Neither,
        }
    }

    /// Which switches of the idle task were recorded.
    pub fn idle_recorded_switches(&self) -> RecordedSwitches {
        if self.idle_is_ambiguous { RecordedSwitches::Neither } else { self.recorded_switches(Tid::IDLE) }
    }

    /// Whether the trace can show that a CPU was idle.
    pub fn shows_idle(&self) -> bool {
        !self.lacks_switches && self.idle_recorded_switches() != RecordedSwitches::Neither
    }

    /// The CPUs that were left out of the recording, in order.
    pub fn omitted_cpus(&self) -> impl Iterator<Item = u32> {
        self.gaps.iter().take_while(|gap| gap.cause == GapCause::Omitted).filter_map(|gap| gap.cpu)
    }

    pub fn omits_cpus(&self) -> bool {
        self.omitted_cpus().next().is_some()
    }

    /// Puts [`Self::gaps`] in their documented order.
    pub fn sort_gaps(&mut self) {
        self.gaps.sort_by_key(|gap| (gap.span.from, gap.cause != GapCause::Omitted, gap.cpu));
    }

    /// The suspensions that overlap `span`, clipped to it.
    pub fn suspensions_in(&self, span: Span) -> impl Iterator<Item = Span> {
        let first = self.suspensions.partition_point(|suspension| suspension.to <= span.from);
        let overlapping =
            self.suspensions[first..].iter().take_while(move |suspension| suspension.from < span.to);
        overlapping.map(move |suspension| suspension.clipped_to(span))
    }

    /// How long the machine was awake in `span`.
    pub fn awake_nanos(&self, span: Span) -> u64 {
        span.nanos().saturating_sub(self.suspensions_in(span).map(Span::nanos).sum())
    }
}

/// Hints that a file gives about its coverage. Only its events can turn them into a [`Coverage`].
#[derive(Clone, Debug, Default, PartialEq)]
pub struct CoverageHints {
    /// Set if the file suggests that only some threads were recorded.
    pub filter: Option<FilterClue>,
    /// Whether old events were overwritten, so that a CPU may have been busy before its first recorded event.
    pub rings_wrapped: bool,
    /// Set if the recorder can leave CPUs out without saying so. The machine had at least this many CPUs.
    pub may_omit_cpus: Option<u32>,
    pub sleeps: Vec<Sleep>,
}

/// What a file says about the way in which its threads were filtered.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum FilterClue {
    /// A tracepoint was opened on tasks, so it fires only when one of them leaves a CPU.
    Leaving,
    /// The file does not say whether the filter applies to a switch's outgoing or incoming thread.
    Unspecified,
}

/// Two clocks drifted apart, so the machine slept for `nanos` at some time in the span `within`.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Sleep {
    pub within: Span,
    pub nanos: u64,
}
