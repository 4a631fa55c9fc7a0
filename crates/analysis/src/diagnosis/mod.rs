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

use runlane_model::activity::Activity;
use runlane_model::store::levels::Levels;
use runlane_model::timeline::Timeline;
use runlane_trace::base::monitor::Monitor;
use runlane_trace::event::{CounterValue, OperatingSystem, Span, State, ThreadIndex, Time};
use runlane_trace::stream::Trace;

use super::code::Code;

/// For a range, habits and convoys are told from about so many switches on either side. So it costs the same in any trace.
const SWITCHES_AROUND: u64 = 1_500_000;

/// All that a trace shows, and what is worked out from it only once.
pub struct Evidence<'a> {
    pub trace: &'a Trace,
    pub timeline: &'a Timeline,
    pub activity: &'a Activity,
    pub code: Option<&'a Code>,
    pub monitor: &'a Monitor,
    /// For each CPU.
    frequencies: Vec<Option<&'a Levels>>,
    top_frequency: f64,
    /// What habits and convoys are told from. It also sets how much is examined.
    scope: Span,
    /// For each thread.
    habits: Vec<OnceLock<habits::Habit>>,
    convoys: OnceLock<Vec<convoys::Convoy>>,
}

impl<'a> Evidence<'a> {
    pub fn new(
        trace: &'a Trace,
        timeline: &'a Timeline,
        activity: &'a Activity,
        code: Option<&'a Code>,
        monitor: &'a Monitor,
    ) -> Evidence<'a> {
        let mut frequencies: Vec<Option<&Levels>> = vec![None; timeline.cpu_count() as usize];
        for counter in
            activity.counters.iter().filter(|one| activity.names.get(one.name) == CounterValue::FREQUENCY)
        {
            if let Some(own) = counter.holder.cpu.and_then(|cpu| frequencies.get_mut(cpu as usize)) {
                *own = Some(&counter.values);
            }
        }
        let highest = frequencies
            .iter()
            .flatten()
            .filter_map(|values| values.bounds())
            .map(|bounds| bounds.greatest)
            .max();
        let of_original = trace.cut().and_then(|plan| plan.sections.top_frequency).unwrap_or(0);
        let top_frequency = highest.map_or(0.0, |highest| highest.as_f64()).max(of_original as f64);
        let habits = vec![OnceLock::new(); timeline.threads.len()];
        Evidence {
            trace,
            timeline,
            activity,
            code,
            monitor,
            frequencies,
            top_frequency,
            scope: Span::ALL,
            habits,
            convoys: OnceLock::new(),
        }
    }

    /// The same, for questions about `span` alone.
    pub fn near(&self, span: Span) -> Evidence<'a> {
        let Evidence { trace, timeline, activity, code, monitor, .. } = *self;
        let margin = u128::from(timeline.span.nanos()) * u128::from(SWITCHES_AROUND)
            / u128::from(timeline.switches.max(1));
        let margin = u64::try_from(margin).unwrap_or(u64::MAX);
        let scope = Span::new(Time::from_nanos(span.from.nanos().saturating_sub(margin)), span.to + margin);
        let scope = if scope.holds(timeline.span) { Span::ALL } else { scope };
        Evidence { scope, ..Evidence::new(trace, timeline, activity, code, monitor) }
    }

    /// If they are spread evenly.
    fn switches_in_scope(&self) -> u64 {
        let Timeline { span, switches, .. } = *self.timeline;
        let part = u128::from(self.scope.clipped_to(span).nanos()) * u128::from(switches);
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
