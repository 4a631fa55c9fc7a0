//! What a recording covers: which CPUs, threads and times had their switches recorded, and which their wake-ups.
//!
//! A state is shown only where the recording would have shown its end.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};

use super::{Loss, Span, Tid, Time};

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Coverage {
    /// Those of omitted CPUs, then the others in order of their starts.
    pub gaps: Vec<Gap>,
    /// Set if only some threads' switches were recorded.
    pub filter: Option<ThreadFilter>,
    /// In a trace with wake-ups, the threads whose own were not all recorded.
    pub lacking_wake_ups: BTreeSet<Tid>,
    /// The machine was asleep. In order.
    pub suspensions: Vec<Span>,
    /// In a pid namespace, tid 0 stands for anything outside it.
    pub idle_is_ambiguous: bool,
    /// A thread is known to have blocked, but not how.
    pub lacks_wait_reasons: bool,
    pub lacks_switches: bool,
    /// Switches do not follow from each other, and the file does not say why.
    pub has_missing_switches: bool,
}

/// A time in which a CPU's events were not recorded. Any thread may have run there, or been woken from there.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Gap {
    pub span: Span,
    /// `None` for all.
    pub cpu: Option<u32>,
    pub cause: GapCause,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum GapCause {
    /// The recorder dropped events: this many, if it says.
    Lost(Option<u64>),
    /// The CPU was left out of the recording.
    Omitted,
    /// Its recording began later than the others', or its ring wrapped.
    LateStart,
    /// Its recording ended earlier than the others'.
    EarlyEnd,
    /// Its next switch does not follow from its last.
    MissingSwitches,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct ThreadFilter {
    /// What was recorded of each of `tids`. Any other thread is seen only where it meets one of them.
    pub watch: Watch,
    pub tids: BTreeSet<Tid>,
}

/// Which of a thread's switches were all recorded.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub enum Watch {
    #[default]
    Both,
    Leaving,
    Entering,
    Neither,
}

impl Watch {
    pub fn sees_leaving(self) -> bool {
        matches!(self, Watch::Both | Watch::Leaving)
    }

    pub fn sees_entering(self) -> bool {
        matches!(self, Watch::Both | Watch::Entering)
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

    pub fn as_loss(self) -> Option<Loss> {
        let GapCause::Lost(count) = self.cause else { return None };
        Some(Loss { span: self.span, cpu: self.cpu, count })
    }

    pub fn is_on(self, cpu: u32) -> bool {
        self.cpu.is_none_or(|own| own == cpu)
    }
}

impl Coverage {
    pub fn watch(&self, tid: Tid) -> Watch {
        match &self.filter {
            None => Watch::Both,
            Some(filter) if filter.tids.contains(&tid) => filter.watch,
            Some(_) => Watch::Neither,
        }
    }

    pub fn idle_watch(&self) -> Watch {
        if self.idle_is_ambiguous { Watch::Neither } else { self.watch(Tid::IDLE) }
    }

    pub fn shows_idle(&self) -> bool {
        !self.lacks_switches && self.idle_watch() != Watch::Neither
    }

    /// In order.
    pub fn omitted_cpus(&self) -> impl Iterator<Item = u32> {
        self.gaps.iter().take_while(|gap| gap.cause == GapCause::Omitted).filter_map(|gap| gap.cpu)
    }

    pub fn omits_cpus(&self) -> bool {
        self.omitted_cpus().next().is_some()
    }

    pub fn sort_gaps(&mut self) {
        self.gaps.sort_by_key(|gap| (gap.span.from, gap.cause != GapCause::Omitted, gap.cpu));
    }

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

/// What a file says of its coverage that only its events can make exact.
#[derive(Clone, Debug, Default)]
pub struct Clues {
    pub filter: Option<FilterClue>,
    /// Old events were overwritten, so a CPU may have been busy before its first.
    pub rings_wrapped: bool,
    /// Its recorder can leave CPUs out without saying so. The machine had at least this many.
    pub may_omit_cpus: Option<u32>,
    pub sleeps: Vec<Sleep>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum FilterClue {
    /// A tracepoint was opened on tasks, so it fires only when one of them leaves a CPU.
    Leaving,
    Unspecified,
}

/// Two clocks drifted apart, so the machine slept this long at some time within the span.
#[derive(Clone, Copy, Debug)]
pub struct Sleep {
    pub within: Span,
    pub nanos: u64,
}
