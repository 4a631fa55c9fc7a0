//! Threads' cgroups, and the totals that the recorder read of those cgroups and of the machine around them.

use runlane_model::activity::Levels;
use runlane_trace::event::{
    CgroupFigure, OUTSIDER_COUNTER_PREFIX, ROOT_CGROUP, STOLEN_COUNTER, Span, ThreadIndex, Time,
    cgroup_and_ancestors,
};
use rustc_hash::FxHashMap;

use crate::LoadedTrace;

/// The recorder reads the files about this often, so a total that has a new value rose within this time before that.
const READING_NANOS: i64 = 100_000_000;
/// A busy recorder reads less often, but seldom by more than this factor.
const MAX_LATE_READINGS: i64 = 10;

/// For each cgroup's path, the index of the counter of each of its figures.
pub(crate) type CgroupCounters = FxHashMap<String, FxHashMap<CgroupFigure, usize>>;

/// How much a total rose, between two readings.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Rise {
    pub span: Span,
    pub amount: u64,
}

/// The rise of a total between the readings around `span`. A total starts at 0.
fn rise_around(values: &Levels, span: Span) -> Rise {
    let mut before = 0;
    let mut last = (span.to, 0);
    for (time, value) in values.around_and_after(span.from) {
        // A total has no value where it did not rise, so a much later one tells of a later time.
        if time > span.to.shifted(READING_NANOS * MAX_LATE_READINGS) {
            break;
        }
        last = (time, value.as_f64() as u64);
        if time < span.from {
            before = last.1;
        } else if time >= span.to {
            break;
        }
    }
    let earlier_reading = values.step_at(span.from).map_or(Time::MIN, |(held, _)| held.from);
    let from = earlier_reading.max(span.from.shifted(-READING_NANOS));
    Rise { span: Span::new(from, last.0.max(span.to)), amount: last.1.saturating_sub(before) }
}

impl<'a> LoadedTrace<'a> {
    /// The path of the thread's cgroup at `time`, if the trace has it.
    pub fn cgroup_of(&self, thread: ThreadIndex, time: Time) -> Option<&'a str> {
        let name = self.activity.cgroups.of(self.timeline.thread(thread).process?, time)?;
        Some(self.activity.names.get(name))
    }

    pub(crate) fn cgroup_counters(&self) -> &CgroupCounters {
        self.cgroup_counters.get_or_init(|| {
            let activity = self.activity;
            let mut indices = CgroupCounters::default();
            for (index, counter) in activity.counters.iter().enumerate() {
                if counter.holder == Default::default()
                    && let Some((figure, cgroup)) = CgroupFigure::of_counter(activity.names.get(counter.name))
                {
                    indices.entry(cgroup.to_owned()).or_default().insert(figure, index);
                }
            }
            indices
        })
    }

    pub(crate) fn cgroup_values(&self, cgroup: &str, figure: CgroupFigure) -> Option<&'a Levels> {
        Some(&self.activity.counters[*self.cgroup_counters().get(cgroup)?.get(&figure)?].values)
    }

    /// The rise of one of a cgroup's totals around `span`, if the trace has that total.
    pub fn cgroup_rise(&self, cgroup: &str, figure: CgroupFigure, span: Span) -> Option<Rise> {
        Some(rise_around(self.cgroup_values(cgroup, figure)?, span))
    }

    /// The thread's cgroup and each that holds it. The recorder names no cgroup for a process in the root.
    pub(crate) fn cgroups_around(
        &self,
        thread: ThreadIndex,
        time: Time,
    ) -> impl Iterator<Item = &'a str> + use<'a> {
        cgroup_and_ancestors(self.cgroup_of(thread, time).unwrap_or(ROOT_CGROUP))
    }

    /// The innermost of the thread's cgroups that ran into a limit of this kind, and that limit at `time`.
    pub fn cgroup_limit(
        &self,
        thread: ThreadIndex,
        figure: CgroupFigure,
        time: Time,
    ) -> Option<(&'a str, u64)> {
        self.cgroups_around(thread, time).find_map(|cgroup| {
            let (_, limit) = self.cgroup_values(cgroup, figure)?.around_and_after(time).next()?;
            Some((cgroup, limit.as_f64() as u64))
        })
    }

    /// The nanoseconds that a hypervisor took from all the CPUs together around `span`.
    pub fn stolen_nanos(&self, span: Span) -> u64 {
        let activity = self.activity;
        let mut counters = activity.counters.iter();
        let stolen = counters
            .find(|own| own.holder == Default::default() && activity.names.get(own.name) == STOLEN_COUNTER);
        stolen.map_or(0, |stolen| rise_around(&stolen.values, span).amount.saturating_mul(1000))
    }

    /// The unrecorded program that ran most while recorded threads queued around `span`, and for how many nanoseconds.
    pub fn busiest_outsider(&self, span: Span) -> Option<(&'a str, u64)> {
        let activity = self.activity;
        let of_the_machine = activity.counters.iter().filter(|counter| counter.holder == Default::default());
        let outsiders = of_the_machine.filter_map(|counter| {
            let program = activity.names.get(counter.name).strip_prefix(OUTSIDER_COUNTER_PREFIX)?;
            Some((program, rise_around(&counter.values, span).amount.saturating_mul(1000)))
        });
        outsiders.max_by_key(|&(_, nanos)| nanos)
    }
}

#[cfg(test)]
mod tests {
    use runlane_trace::event::Level;

    use super::*;

    #[test]
    fn a_rise_lies_between_the_readings_around_a_span() {
        let millis = |count: u64| Time::from_nanos(count * 1_000_000);
        let mut values = Levels::default();
        for (time, total) in [(1000, 40), (1100, 130), (1200, 220), (9000, 300)] {
            values.push(millis(time), Level::Whole(total));
        }
        values.seal();
        let amount = |from: u64, to: u64| rise_around(&values, Span::new(millis(from), millis(to))).amount;
        assert_eq!(
            [amount(950, 990), amount(1010, 1090), amount(1050, 1150), amount(3000, 3100)],
            [40, 90, 180, 0]
        );
    }
}
