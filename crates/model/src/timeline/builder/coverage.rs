//! How the timeline's builder consults the *coverage* (which CPUs, threads and times were recorded), and detects events
//! that contradict it.
//!
//! A *gap* is a time in which a CPU's events were not recorded. The builder takes in each gap when it starts, with its
//! end already known. So one comparison tells whether an interval that ends now overlaps any gap.

use runlane_trace::event::{Gap, GapCause, Occupant, ProblemKind, Span, ThreadIndex, Time};

use super::{Builder, ThreadPhase};
use crate::timeline::model::Timeline;

/// A CPU that has no switch in the last 1/20 of the trace may have stopped recording.
const SILENT_END_DIVISOR: u64 = 20;

/// The kernel threads that are bound to one CPU, and named like `ksoftirqd/2`.
const PER_CPU_THREADS: [&str; 8] =
    ["migration", "ksoftirqd", "kworker", "ktimers", "rcuc", "cpuhp", "irq_work", "idle_inject"];

/// A summary of the gaps that have begun so far, on one CPU or on any. A gap is *endless* if it lasts to the end of the
/// trace.
#[derive(Clone, Copy)]
pub(super) struct GapHorizon {
    /// The latest end of any gap. An interval that ends now overlaps a gap exactly if it began before this.
    until: Time,
    /// The latest end of any gap that is not endless.
    finite_until: Time,
    /// The earliest start of an endless gap.
    endless_from: Time,
}

impl GapHorizon {
    pub const CLEAR: GapHorizon =
        GapHorizon { until: Time::MIN, finite_until: Time::MIN, endless_from: Time::MAX };

    pub fn add(&mut self, gap: Span) {
        self.until = self.until.max(gap.to);
        match gap.to {
            Time::MAX => self.endless_from = self.endless_from.min(gap.from),
            _ => self.finite_until = self.finite_until.max(gap.to),
        }
    }

    /// Whether a gap overlaps the time from `since` to now.
    #[inline]
    pub fn hides(&self, since: Time) -> bool {
        self.until > since
    }

    /// The last instant before any endless gap.
    pub fn before_endless_gaps(&self) -> Time {
        self.endless_from.shifted(-1)
    }

    /// For an interval that lasts to the end of the trace, the time up to which it is known. A finite gap makes all of
    /// it unknown. An endless gap only ends it early, as the end of the recording would.
    pub fn known_until(&self, span: Span) -> Time {
        if self.finite_until > span.from { span.from } else { span.clamp(self.before_endless_gaps()) }
    }
}

impl Builder<'_> {
    /// Takes in those of the setup's gaps that have begun by `time`.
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
                for horizon in &mut self.gaps_by_cpu {
                    horizon.add(gap.span);
                }
            }
        }
    }

    /// The gaps that could hide events of `cpu`. If the CPU is not known, that is the gaps of any CPU.
    #[inline]
    pub(super) fn gaps_on(&self, cpu: Option<u32>) -> &GapHorizon {
        match cpu {
            Some(cpu) => self.gaps_by_cpu.get(cpu as usize).unwrap_or(&self.gaps_on_all_cpus),
            None => &self.gaps,
        }
    }

    /// Whether a ready thread surely sat on the run queue of the CPU `queue` throughout `span`, and so cannot have run
    /// on a CPU that was not being recorded. That holds if `queue` was recorded, was busy throughout, and is also
    /// `next`, the CPU that the thread then ran on.
    #[cold]
    pub(super) fn stayed_queued(
        &self,
        timeline: &Timeline,
        queue: Option<u32>,
        next: Option<u32>,
        span: Span,
    ) -> bool {
        let Some(cpu) = queue else { return false };
        if queue != next || !self.setup.trusts_target_cpus {
            return false;
        }
        !self.gaps_on(queue).hides(span.from) && timeline.cpu(cpu).totals(span).busy == span.nanos()
    }

    /// Whether `thread` is a per-CPU kernel thread whose CPU has had no gap since its last switch. Gaps on other CPUs
    /// hide no run of such a thread.
    #[cold]
    pub(super) fn is_bound_to_a_covered_cpu(&self, timeline: &Timeline, thread: ThreadIndex) -> bool {
        let live = &self.live[thread.at()];
        let cpu_in_name = || {
            let (kind, rest) = timeline.thread(thread).name.as_ref()?.split_once('/')?;
            if !PER_CPU_THREADS.contains(&kind) {
                return None;
            }
            rest.split(':').next()?.parse::<u32>().ok()
        };
        live.last_cpu.is_some()
            && live.last_cpu == cpu_in_name()
            && !self.gaps_on(live.last_cpu).hides(live.since)
    }

    /// The number of switches that did not follow from the one before on their CPU, with no gap to explain it.
    fn missing_switch_count(&self) -> u64 {
        self.cpus.iter().map(|cpu| cpu.missing_switches).sum()
    }

    /// Whether the events so far show a gap that the coverage lacks, so that the lanes may claim too much.
    pub fn contradicts_coverage(&self) -> bool {
        self.setup.coverage.filter.is_none() && (self.has_late_cpu || self.missing_switch_count() > 0)
    }

    /// Like [`Self::contradicts_coverage`], but also for the signs that show only once all events are in.
    pub fn contradicts_coverage_at_end(&self, timeline: &Timeline) -> bool {
        let silent_from = self.now.shifted(-((timeline.span.nanos() / SILENT_END_DIVISOR) as i64));
        let has_quiet_unknown_cpu =
            self.cpus.iter().any(|cpu| cpu.since < silent_from && cpu.occupant == Occupant::Unknown);
        let has_quiet_cpu = self.cpus.iter().any(|cpu| cpu.since < silent_from);
        // Silence alone proves nothing. A CPU may have stopped recording only if a switch or a run is also missing.
        let may_have_stopped =
            has_quiet_unknown_cpu && self.has_lost_occupant || has_quiet_cpu && self.has_missing_run;
        self.contradicts_coverage()
            || may_have_stopped && self.setup.coverage.filter.is_none()
            || timeline.has_wake_ups != self.setup.has_wake_ups
    }

    /// Checks a CPU's first switch, in which `thread` leaves. If the trace was already following that thread and did
    /// not show it enter, the CPU's recording began late.
    #[cold]
    pub(super) fn check_first_switch(&mut self, timeline: &Timeline, cpu: u32, thread: ThreadIndex) {
        let live = &self.live[thread.at()];
        let was_followed = live.has_switched || timeline.thread(thread).started.is_some();
        let is_here =
            matches!(live.phase, ThreadPhase::Running { cpu: Some(running_on), .. } if running_on == cpu);
        let has_had_a_gap = self.gaps_on(Some(cpu)).hides(Time::MIN);
        self.has_late_cpu |= was_followed && !is_here && !has_had_a_gap;
    }

    /// Adds a problem to the timeline if switches are missing and the file does not say why.
    pub(super) fn report_missing_switches(&self, timeline: &mut Timeline) {
        let gaps = timeline.coverage.gaps.iter().filter(|gap| gap.cause == GapCause::MissingSwitches);
        let missing_switches = self.missing_switch_count() + gaps.count() as u64;
        if missing_switches > 0 && timeline.coverage.has_missing_switches {
            timeline.problems.add(ProblemKind::MissingSwitches, missing_switches, || {
                "switches do not follow from the ones before them, so the recording was filtered or dropped some; what lies between is unknown, so record all CPUs and processes".to_owned()
            });
        }
    }
}
