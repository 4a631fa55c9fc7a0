//! [`Stacks`]: all the stacks of a trace, and their occurrences by role and by the thread id that each concerns.
//!
//! An *occurrence* is a stack at a time, with a weight, and a *series* is one thread's occurrences of one role. A *cut*
//! is a time range of a trace, exported as a trace of its own.

use std::collections::BTreeSet;

use rustc_hash::FxHashMap;
use serde::{Deserialize, Serialize};

use super::{ModuleId, Occurrence, Series, StackTable};
use crate::event::{Problems, Tid};

/// What an occurrence says about its thread. Cuts store these numbers, so they never change.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum StackRole {
    /// The thread was running in this stack.
    Sample = 0,
    /// The thread is about to leave its CPU in this stack.
    Stop = 1,
    /// The thread stands in this stack, having left its CPU earlier. Windows records this as the thread returns.
    Stopped = 2,
    /// The thread is woken. The stack is the waker's.
    Wake = 3,
    /// The thread was off the CPU in this stack for as long as the weight, until the occurrence's time. A total that
    /// has no time of its own is at `Time::MAX`.
    Waited = 4,
    /// The thread was seen in this stack during a short wait, which stands for the short waits near it too.
    BriefWait = 5,
    /// The thread caused as many page faults as the weight, the last of them in this stack.
    PageFault = 6,
    /// Goroutines of the process whose main thread this is were parked in this stack. The weight is their number,
    /// multiplied by the time since the last look at them.
    Parked = 7,
}

impl StackRole {
    pub const ALL: [StackRole; 8] = [
        StackRole::Sample,
        StackRole::Stop,
        StackRole::Stopped,
        StackRole::Wake,
        StackRole::Waited,
        StackRole::BriefWait,
        StackRole::PageFault,
        StackRole::Parked,
    ];
}

/// The unit of samples' weights. Cuts store these numbers, so they never change.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub enum Unit {
    #[default]
    Nanos = 0,
    /// Nanoseconds estimated from how often samples come, since the samples count cycles or their rate is not recorded.
    EstimatedNanos = 1,
    /// Something other than time, such as cache misses.
    Events = 2,
}

impl Unit {
    pub const ALL: [Unit; 3] = [Unit::Nanos, Unit::EstimatedNanos, Unit::Events];

    /// The unit for samples of the perf event with this name.
    pub fn of_event(name: &str) -> Unit {
        if name.contains("cpu-clock") || name.contains("task-clock") {
            Unit::Nanos
        } else if name.contains("cycles") && !name.contains("stall") {
            Unit::EstimatedNanos
        } else {
            Unit::Events
        }
    }
}

/// How a trace's CPU samples were taken.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Sampling {
    /// What triggers a sample, as the recorder calls it. It may be empty.
    pub event: String,
    pub unit: Unit,
}

#[derive(Default, Serialize, Deserialize)]
pub struct Stacks {
    pub table: StackTable,
    pub sampling: Sampling,
    /// The modules in which some stacks end early, because unwinding needed their binaries.
    pub missing_binaries: BTreeSet<ModuleId>,
    /// What the user should know before trusting the stacks.
    pub notes: Vec<String>,
    pub problems: Problems,
    /// Each thread's occurrences, indexed by [`StackRole`].
    by_tid: [FxHashMap<Tid, Series>; StackRole::ALL.len()],
}

impl Stacks {
    #[inline]
    pub fn add(&mut self, role: StackRole, tid: Tid, occurrence: Occurrence) {
        self.by_tid[role as usize].entry(tid).or_default().push(occurrence);
    }

    /// Puts every series in time order. Nothing may be added afterwards.
    pub fn seal(&mut self) {
        self.table.seal();
        for series in self.by_tid.iter_mut().flat_map(FxHashMap::values_mut) {
            series.seal();
        }
    }

    pub fn series(&self, role: StackRole, tid: Tid) -> Option<&Series> {
        self.by_tid[role as usize].get(&tid)
    }

    /// Each thread's series of this role, in no particular order.
    pub fn all(&self, role: StackRole) -> impl Iterator<Item = (Tid, &Series)> {
        self.by_tid[role as usize].iter().map(|(&tid, series)| (tid, series))
    }

    pub fn count(&self, role: StackRole) -> usize {
        self.all(role).map(|(_, series)| series.len()).sum()
    }

    pub fn has(&self, role: StackRole) -> bool {
        !self.by_tid[role as usize].is_empty()
    }

    pub fn is_empty(&self) -> bool {
        !StackRole::ALL.into_iter().any(|role| self.has(role))
    }

    /// Turns the samples' weights, which are proportional to time, into nanoseconds. `seal` must have sorted them.
    ///
    /// Between two samples a thread ran for the second sample's weight, and perhaps waited too. The time from one
    /// sample to the next is a *step*, and its *rate* is its nanoseconds per unit of weight. The lowest rates have the
    /// least waiting in them, so the lower quartile of the rates is used. If even that is too slow for any CPU or any
    /// usual timer, the steps are mostly waiting, and the samples stay a count of events.
    pub(super) fn estimate_sample_times(&mut self) {
        const MAX_STEPS_PER_THREAD: usize = 1000;
        /// A CPU at 400 MHz.
        const MAX_NANOS_PER_CYCLE: f64 = 2.5;
        /// Just under 19 Hz, the lowest rate that profilers commonly use.
        const MAX_NANOS_PER_SAMPLE: f64 = 55e6;
        let mut rates: Vec<f64> = Vec::new();
        for (_, series) in self.all(StackRole::Sample).filter(|&(tid, _)| tid != Tid::IDLE) {
            let steps =
                series.iter().zip(series.iter().skip(1)).step_by(series.len().div_ceil(MAX_STEPS_PER_THREAD));
            // Samples of at most half the mean weight are not used. A recorder that aims for a frequency starts with
            // tiny periods, in which its own work dominates.
            let mean = series.iter().map(|sample| sample.weight as f64).sum::<f64>() / series.len() as f64;
            let usable =
                steps.filter(|(previous, next)| next.time > previous.time && next.weight as f64 > mean / 2.0);
            rates.extend(
                usable.map(|(previous, next)| (next.time - previous.time) as f64 / next.weight as f64),
            );
        }
        rates.sort_by(f64::total_cmp);
        // Without periods each sample weighs 1, and the rate is the time between samples.
        let has_periods =
            self.all(StackRole::Sample).any(|(_, series)| series.iter().any(|sample| sample.weight > 1));
        let max_rate = if has_periods { MAX_NANOS_PER_CYCLE } else { MAX_NANOS_PER_SAMPLE };
        let Some(rate) = rates.get(rates.len() / 4).filter(|&&rate| rate <= max_rate) else {
            self.sampling.unit = Unit::Events;
            return;
        };
        for series in self.by_tid[StackRole::Sample as usize].values_mut() {
            let in_nanos = |sample: Occurrence| Occurrence {
                weight: (sample.weight as f64 * rate).round() as u64,
                ..sample
            };
            *series = series.iter().map(in_nanos).collect();
            series.seal();
        }
    }
}
