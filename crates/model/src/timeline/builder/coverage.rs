//! How the builder consults the recording's coverage, and notices when the events go beyond what it says.

use runlane_trace::event::{Gap, GapCause, Occupant, ProblemKind, Span, ThreadIndex, Time};

use super::{Builder, Phase};
use crate::timeline::model::Timeline;

/// A CPU that is silent for this share of a trace's end may have stopped recording.
const SILENT_END_DIVISOR: u64 = 20;

const BOUND_THREADS: [&str; 8] =
    ["migration", "ksoftirqd", "kworker", "ktimers", "rcuc", "cpuhp", "irq_work", "idle_inject"];

/// The gaps that have begun so far, on one CPU or on any.
#[derive(Clone, Copy)]
pub(super) struct Horizon {
    /// The latest end of any. They arrive when they start, so an interval overlaps one exactly if it began before this.
    until: Time,
    /// The same without those that last to the end of the trace, and the earliest start of such a one.
    closed_until: Time,
    open_from: Time,
}

impl Horizon {
    pub const CLEAR: Horizon = Horizon { until: Time::MIN, closed_until: Time::MIN, open_from: Time::MAX };

    pub fn add(&mut self, gap: Span) {
        self.until = self.until.max(gap.to);
        match gap.to {
            Time::MAX => self.open_from = self.open_from.min(gap.from),
            _ => self.closed_until = self.closed_until.max(gap.to),
        }
    }

    /// Whether a gap overlaps the time from `since` to now.
    #[inline]
    pub fn hides(&self, since: Time) -> bool {
        self.until > since
    }

    /// The last instant before any gap that lasts to the end of the trace.
    pub fn before_open_gaps(&self) -> Time {
        self.open_from.shifted(-1)
    }

    /// For an interval that lasts to the end of the trace: the time up to which it is known. Where the recording
    /// stops is an end like any other.
    pub fn known_until(&self, span: Span) -> Time {
        if self.closed_until > span.from { span.from } else { span.clamp(self.before_open_gaps()) }
    }
}

impl Builder<'_> {
    /// Takes in the gaps that were known ahead, as far as they have begun by `time`.
    #[cold]
    pub(super) fn open_gaps(&mut self, time: Time) {
        while let Some(&gap) = self.setup.coverage.gaps.get(self.opened_gaps) {
            if gap.span.from > time {
                self.next_gap = gap.span.from;
                return;
            }
            self.opened_gaps += 1;
            self.open_gap(gap);
        }
        self.next_gap = Time::MAX;
    }

    pub(super) fn open_gap(&mut self, gap: Gap) {
        self.gaps.add(gap.span);
        match gap.cpu {
            Some(cpu) => {
                let horizons = &mut self.gaps_by_cpu;
                horizons.resize(horizons.len().max(cpu as usize + 1), self.gaps_on_all_cpus);
                horizons[cpu as usize].add(gap.span);
            }
            None => {
                self.gaps_on_all_cpus.add(gap.span);
                self.gaps_by_cpu.iter_mut().for_each(|horizon| horizon.add(gap.span));
            }
        }
    }

    /// A run with no CPU could have been on any.
    #[inline]
    pub(super) fn gaps_on(&self, cpu: Option<u32>) -> &Horizon {
        cpu.map_or(&self.gaps, |cpu| self.gaps_by_cpu.get(cpu as usize).unwrap_or(&self.gaps_on_all_cpus))
    }

    /// A ready thread may have run on a CPU that was not being recorded, unless it sat on a recorded one's queue
    /// throughout: it next ran there, and that CPU was busy until then.
    #[cold]
    pub(super) fn stayed_queued(
        &self,
        timeline: &Timeline,
        queue: Option<u32>,
        next: Option<u32>,
        span: Span,
    ) -> bool {
        let Some(cpu) = queue.filter(|_| queue == next && self.setup.knows_queues) else { return false };
        !self.gaps_on(queue).hides(span.from) && timeline.cpu(cpu).totals(span).busy == span.nanos()
    }

    /// Linux binds some of its own threads to a CPU, and names them for it. Gaps on the others hide no run of theirs.
    #[cold]
    pub(super) fn is_bound_to_a_covered_cpu(&self, timeline: &Timeline, thread: ThreadIndex) -> bool {
        let live = &self.live[thread.at()];
        let named_cpu = || {
            let (kind, rest) = timeline.thread(thread).name.as_ref()?.split_once('/')?;
            rest.split(':').next()?.parse::<u32>().ok().filter(|_| BOUND_THREADS.contains(&kind))
        };
        live.last_cpu.is_some()
            && live.last_cpu == named_cpu()
            && !self.gaps_on(live.last_cpu).hides(live.since)
    }

    /// Switches with no gap or filter to explain them.
    fn missing_switches(&self) -> u64 {
        self.cpus.iter().map(|cpu| cpu.missing).sum()
    }

    /// Whether the events so far show a gap that the coverage lacks, so that the lanes may claim too much.
    pub fn is_surprised(&self) -> bool {
        self.setup.coverage.filter.is_none() && (self.has_late_cpu || self.missing_switches() > 0)
    }

    /// The same for what shows only once all events are in.
    pub fn is_surprised_at_end(&self, timeline: &Timeline) -> bool {
        let silent_from = self.now.shifted(-((timeline.span.nanos() / SILENT_END_DIVISOR) as i64));
        let has_silent_cpu =
            self.cpus.iter().any(|cpu| cpu.since < silent_from && cpu.occupant == Occupant::Unknown);
        let has_quiet_cpu = self.cpus.iter().any(|cpu| cpu.since < silent_from);
        let may_have_stopped = has_silent_cpu && self.has_deserter || has_quiet_cpu && self.has_missing_run;
        self.is_surprised()
            || may_have_stopped && self.setup.coverage.filter.is_none()
            || timeline.has_wake_ups != self.setup.has_wake_ups
    }

    /// `thread` is the first to leave a CPU. If the trace was following it, that CPU's recording began late.
    #[cold]
    pub(super) fn check_first_switch(&mut self, timeline: &Timeline, cpu: u32, thread: ThreadIndex) {
        let live = &self.live[thread.at()];
        let was_followed = live.has_switched || timeline.thread(thread).started.is_some();
        let is_here = matches!(live.phase, Phase::Running { cpu: Some(own), .. } if own == cpu);
        self.has_late_cpu |= was_followed && !is_here && !self.gaps_on(Some(cpu)).hides(Time::MIN);
    }

    pub(super) fn report_missing_switches(&self, timeline: &mut Timeline) {
        let holes = timeline.coverage.gaps.iter().filter(|gap| gap.cause == GapCause::MissingSwitches);
        let missing = self.missing_switches() + holes.count() as u64;
        if missing > 0 && timeline.coverage.has_missing_switches {
            timeline.problems.add(ProblemKind::MissingSwitches, missing, || {
                "switches do not follow from the ones before them, so the recording was filtered or dropped some; what lies between is unknown, so record all CPUs and processes".to_owned()
            });
        }
    }
}
