//! From a trace to its causes: critical paths, their breakdowns, and findings. docs/explain.md gives the rules in words.

mod builds;
mod causes;
mod contrast;
mod convoys;
mod findings;
mod habits;
mod merging;
mod occurrences;
mod path;
mod route;
mod scenes;
mod suspects;
mod turns;
mod waits;

use std::sync::OnceLock;

pub use builds::{Build, Command};
pub use causes::{Blame, Cause, Verdict};
pub use findings::{Explanation, Finding, Question, Subject, explain};
pub use occurrences::Occurrence;
pub use path::Step;
pub use route::{Breakdown, Leg, Route};
pub use scenes::{Part, Scene};
pub use suspects::{Comparison, slices_named};

use runlane_model::store::levels::Levels;
use runlane_model::timeline::Timeline;
use runlane_trace::event::{CounterValue, OperatingSystem, Span, State, ThreadIndex, Time};

use crate::LoadedTrace;

/// For a range, habits and convoys are told from about so many switches on either side. So it costs the same in any trace.
const SWITCHES_AROUND: u64 = 1_500_000;

/// What the diagnosis works out from a trace once, when it is first needed.
#[derive(Clone)]
pub(crate) struct Memo {
    /// What habits and convoys are told from. It also sets how much is examined.
    scope: Span,
    frequencies: OnceLock<Frequencies>,
    /// For each thread.
    habits: OnceLock<Vec<OnceLock<habits::Habit>>>,
    convoys: OnceLock<Vec<convoys::Convoy>>,
}

impl Default for Memo {
    fn default() -> Memo {
        Memo {
            scope: Span::ALL,
            frequencies: OnceLock::new(),
            habits: OnceLock::new(),
            convoys: OnceLock::new(),
        }
    }
}

#[derive(Clone)]
struct Frequencies {
    /// For each CPU, the index of its frequency counter.
    counters: Vec<Option<usize>>,
    /// The highest of any CPU, in kHz.
    top: f64,
}

impl<'a> LoadedTrace<'a> {
    fn frequencies(&self) -> &Frequencies {
        self.memo.frequencies.get_or_init(|| {
            let mut counters = vec![None; self.timeline.cpu_count() as usize];
            for (index, counter) in self.activity.counters.iter().enumerate() {
                if self.activity.names.get(counter.name) == CounterValue::FREQUENCY
                    && let Some(slot) = counter.holder.cpu.and_then(|cpu| counters.get_mut(cpu as usize))
                {
                    *slot = Some(index);
                }
            }
            let bounds =
                counters.iter().flatten().filter_map(|&index| self.activity.counters[index].values.bounds());
            let of_source = self.timeline.source_top_frequency.unwrap_or(0) as f64;
            let top = bounds.map(|bounds| bounds.greatest.as_f64()).fold(of_source, f64::max);
            Frequencies { counters, top }
        })
    }

    fn frequency_of(&self, cpu: u32) -> Option<&'a Levels> {
        let index = (*self.frequencies().counters.get(cpu as usize)?)?;
        Some(&self.activity.counters[index].values)
    }

    /// The same, for questions about `span` alone.
    pub fn near(&self, span: Span) -> LoadedTrace<'a> {
        let timeline = self.timeline;
        let margin = u128::from(timeline.span.nanos()) * u128::from(SWITCHES_AROUND)
            / u128::from(timeline.switches.max(1));
        let margin = u64::try_from(margin).unwrap_or(u64::MAX);
        let scope = Span::new(Time::from_nanos(span.from.nanos().saturating_sub(margin)), span.to + margin);
        let scope = if scope.holds(timeline.span) { Span::ALL } else { scope };
        LoadedTrace { memo: Memo { scope, ..Memo::default() }, monitor: self.monitor.clone(), ..*self }
    }

    /// If they are spread evenly.
    fn switches_in_scope(&self) -> u64 {
        let Timeline { span, switches, .. } = *self.timeline;
        let part = u128::from(self.memo.scope.clipped_to(span).nanos()) * u128::from(switches);
        part.checked_div(span.nanos().into()).map_or(switches, |count| count as u64)
    }

    /// That of its last run before `time`.
    fn priority_before(&self, thread: ThreadIndex, time: Time) -> Option<i16> {
        let mut earlier = self.timeline.history(thread).intervals_back_from(time).take(4);
        earlier.find_map(
            |interval| if let State::Running { priority, .. } = interval.state { priority } else { None },
        )
    }

    /// Whether the scheduler would clearly prefer the first.
    fn outranks(&self, one: Option<i16>, other: Option<i16>) -> bool {
        const FIRST_ORDINARY: i16 = 100;
        /// Five steps of nice are three times the share of a CPU.
        const NICE_STEPS: i16 = 5;
        match (one.zip(other), self.timeline.os) {
            (Some((one, other)), OperatingSystem::Linux) if one < FIRST_ORDINARY => one < other,
            (Some((one, other)), OperatingSystem::Linux) => other.saturating_sub(one) >= NICE_STEPS,
            (Some((one, other)), OperatingSystem::Windows) => one > other,
            _ => false,
        }
    }
}
