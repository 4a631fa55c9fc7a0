//! All the stacks of a trace, by the thread id that each concerns.

use std::collections::BTreeSet;

use rustc_hash::FxHashMap;
use serde::{Deserialize, Serialize};

use super::{ModuleId, Occurrence, Series, StackTable};
use crate::event::{Problems, Tid};

/// What an occurrence says of its thread. Cuts store these numbers, so they never change.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Role {
    /// It was running there.
    Sample = 0,
    /// It is about to leave its CPU there.
    Stop = 1,
    /// It stands there, having left its CPU earlier. Windows records this as the thread returns.
    Stopped = 2,
    /// It is woken from there. The stack is the waker's.
    Wake = 3,
    /// It was off the CPU there, for the weight, until this time. A total with no time is at `Time::MAX`.
    Waited = 4,
}

impl Role {
    pub const ALL: [Role; 5] = [Role::Sample, Role::Stop, Role::Stopped, Role::Wake, Role::Waited];
}

/// What samples weigh. Cuts store these numbers, so they never change.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub enum Unit {
    #[default]
    Nanos = 0,
    /// Worked out from how often samples come, since they count cycles or their rate is not recorded.
    EstimatedNanos = 1,
    /// Something other than time, such as cache misses.
    Events = 2,
}

impl Unit {
    pub const ALL: [Unit; 3] = [Unit::Nanos, Unit::EstimatedNanos, Unit::Events];

    /// From perf's name for it.
    pub fn of_event(name: &str) -> Unit {
        match name {
            _ if name.contains("cpu-clock") || name.contains("task-clock") => Unit::Nanos,
            _ if name.contains("cycles") && !name.contains("stall") => Unit::EstimatedNanos,
            _ => Unit::Events,
        }
    }
}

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
    /// Some end early in these, which unwinding needed.
    pub missing_binaries: BTreeSet<ModuleId>,
    /// What the user should know before trusting them.
    pub notes: Vec<String>,
    pub problems: Problems,
    /// For each role.
    by_tid: [FxHashMap<Tid, Series>; Role::ALL.len()],
}

impl Stacks {
    #[inline]
    pub fn add(&mut self, role: Role, tid: Tid, occurrence: Occurrence) {
        self.by_tid[role as usize].entry(tid).or_default().push(occurrence);
    }

    /// Puts all in time order. Nothing may be added afterwards.
    pub fn seal(&mut self) {
        self.table.seal();
        self.by_tid.iter_mut().flat_map(FxHashMap::values_mut).for_each(Series::seal);
    }

    pub fn series(&self, role: Role, tid: Tid) -> Option<&Series> {
        self.by_tid[role as usize].get(&tid)
    }

    /// In no order.
    pub fn all(&self, role: Role) -> impl Iterator<Item = (Tid, &Series)> {
        self.by_tid[role as usize].iter().map(|(&tid, series)| (tid, series))
    }

    pub fn count(&self, role: Role) -> usize {
        self.all(role).map(|(_, series)| series.len()).sum()
    }

    pub fn has(&self, role: Role) -> bool {
        !self.by_tid[role as usize].is_empty()
    }

    pub fn is_empty(&self) -> bool {
        !Role::ALL.into_iter().any(|role| self.has(role))
    }

    /// Turns the weights of sealed samples, which are proportional to time, into nanoseconds.
    ///
    /// Between two samples a thread ran for the second's weight, and perhaps waited too. So the shorter steps
    /// show the rate. If even those are too long for any CPU or any usual timer, they are mostly waiting, and the
    /// samples stay a count of events.
    pub(super) fn estimate_sample_times(&mut self) {
        const ENOUGH_STEPS: usize = 1000;
        /// 400 MHz.
        const MAX_NANOS_PER_CYCLE: f64 = 2.5;
        /// Just under 19 Hz, the lowest rate that profilers commonly use.
        const MAX_NANOS_PER_SAMPLE: f64 = 55e6;
        let mut rates: Vec<f64> = Vec::new();
        for (_, series) in self.all(Role::Sample).filter(|&(tid, _)| tid != Tid::IDLE) {
            let steps = series.iter().zip(series.iter().skip(1)).step_by(series.len().div_ceil(ENOUGH_STEPS));
            // A recorder that aims for a frequency starts with tiny periods, in which its own work dominates.
            let mean = series.iter().map(|sample| sample.weight as f64).sum::<f64>() / series.len() as f64;
            let telling = steps.filter(|(one, next)| next.time > one.time && next.weight as f64 > mean / 2.0);
            rates.extend(telling.map(|(one, next)| (next.time - one.time) as f64 / next.weight as f64));
        }
        rates.sort_by(f64::total_cmp);
        let has_periods =
            self.all(Role::Sample).any(|(_, series)| series.iter().any(|sample| sample.weight > 1));
        let max_rate = if has_periods { MAX_NANOS_PER_CYCLE } else { MAX_NANOS_PER_SAMPLE };
        let Some(rate) = rates.get(rates.len() / 4).filter(|&&rate| rate <= max_rate) else {
            self.sampling.unit = Unit::Events;
            return;
        };
        for series in self.by_tid[Role::Sample as usize].values_mut() {
            let in_nanos = |sample: Occurrence| Occurrence {
                weight: (sample.weight as f64 * rate).round() as u64,
                ..sample
            };
            *series = series.iter().map(in_nanos).collect();
            series.seal();
        }
    }
}
