//! Draws the trace's coverage from what a survey saw: its gaps, its filter, and the threads that lack wake-ups.
//!
//! A *survey* reads a trace's events to infer its *coverage*: which CPUs, threads and times were recorded. A *gap* is a
//! span in which a CPU's events are missing, and a *hole* is a gap between two switches that do not follow from each
//! other. A *filter* is a recorder's limit to some threads. A *resume* is a run after a sleep. `clues` are the file's
//! hints on how it was recorded, and `stated` is the coverage that it declares. A CPU's *sightings* are what the survey
//! saw of it.

use runlane_trace::event::{Coverage, Gap, GapCause, Span, Tid, Time};

use super::{CpuSightings, Resumes, SeenState, Survey};

/// A wake-up to an idle CPU that no run follows within this time shows that the run is missing.
const UNANSWERED_NANOS: u64 = 100_000_000;

/// The result of a survey.
pub struct InferredCoverage {
    pub coverage: Coverage,
    pub has_wake_ups: bool,
    /// The result can be trusted for a longer trace that begins with the surveyed events.
    pub holds_for_the_rest: bool,
}

impl Survey<'_> {
    /// `is_whole` says that the survey has seen every event, and not only the first ones.
    pub fn conclude(mut self, is_whole: bool) -> InferredCoverage {
        let mut coverage = self.stated.clone();
        coverage.suspensions.extend(&self.suspensions);
        if is_whole {
            self.note_wakes_never_answered();
        }
        let inferred_filter = if coverage.filter.is_none() { self.infer_filter() } else { None };
        let is_filter_inferred = inferred_filter.is_some();
        let is_explained = coverage.filter.is_some() || self.clues.filter.is_some();
        coverage.has_missing_switches |= !is_explained && !self.holes.is_empty();
        coverage.filter = coverage.filter.or(inferred_filter);

        let stated_gaps = coverage.gaps.len();
        if self.clues.rings_wrapped {
            coverage.gaps.extend(self.overwritten_starts());
        }
        // Under a filter, threads turn up from nowhere and vanish all the time, which is then no sign of a gap.
        if coverage.filter.is_none() {
            coverage.gaps.extend(self.omitted_cpus());
            coverage.gaps.extend(self.late_starts());
            if is_whole {
                coverage.gaps.extend(self.early_ends());
            }
            coverage.gaps.extend(self.holes.iter().filter(|hole| hole.span.nanos() > 0));
        }
        let omits_cpus = coverage.gaps[stated_gaps..].iter().any(|gap| gap.cause == GapCause::Omitted);
        coverage.sort_gaps();
        if coverage.filter.is_some() && self.has_wake_ups || self.wake_ups_are_partial() {
            let unwoken = self.threads.iter().filter(|(_, thread)| thread.ran_without_wake_up);
            coverage.lacking_wake_ups = unwoken.map(|(&tid, _)| tid).collect();
        }

        // A CPU that has not switched yet may prove to have started late, which only later events can show.
        let awaits_a_cpu = self.cpus.iter().any(|cpu| cpu.switches.is_none())
            && (self.clues.rings_wrapped || self.misses_runs())
            && !coverage.omits_cpus();
        let holds_for_the_rest = !is_filter_inferred
            && !omits_cpus
            && !awaits_a_cpu
            && coverage.lacking_wake_ups.is_empty()
            && self.sleeps_passed == self.clues.sleeps.len();
        InferredCoverage { coverage, has_wake_ups: self.has_wake_ups, holds_for_the_rest }
    }

    /// The CPUs that the file does not already list as omitted, with their numbers.
    fn unstated_cpus(&self) -> impl Iterator<Item = (u32, &CpuSightings)> {
        let omitted: Vec<u32> = self.stated.omitted_cpus().collect();
        (0..).zip(&self.cpus).filter(move |(number, _)| omitted.binary_search(number).is_err())
    }

    /// Counts a missing run for each thread that was woken long before the end, to a free CPU that has had no event
    /// since.
    fn note_wakes_never_answered(&mut self) {
        let end = self.span.unwrap_or_default().to;
        let mut unanswered = Vec::new();
        for thread in self.threads.values() {
            if let SeenState::Woken { time, cpu: Some(queue) } = thread.state {
                let cpu = &self.cpus[queue as usize];
                let is_silent = cpu.events.is_none_or(|events| events.to <= time);
                let is_free = cpu.occupant.is_none_or(|occupant| occupant == Tid::IDLE);
                if is_silent && is_free && end - time >= UNANSWERED_NANOS && self.loss_until <= time {
                    unanswered.push((time, queue));
                }
            }
        }
        for (time, queue) in unanswered {
            self.note_unanswered(time, Some(queue));
        }
    }

    /// Whether the trace has wake-ups, but too many runs follow none.
    fn wake_ups_are_partial(&self) -> bool {
        self.has_wake_ups && self.resumes.lack_wake_ups()
    }

    /// Whether wake-ups are missing in `outside`, but not between the first and the latest switch of `cpu`. The missing
    /// wake-ups were then most likely made on that CPU, while it was not recorded.
    fn lacks_wake_ups_only_in(&self, outside: Resumes, cpu: &CpuSightings) -> bool {
        let inside = cpu.resumes_at_latest.since(cpu.resumes_at_first);
        self.has_wake_ups && outside.lack_wake_ups() && inside.woken > 0 && !inside.lack_wake_ups()
    }

    /// Whether something must have happened that is on no CPU of the trace.
    fn misses_runs(&self) -> bool {
        self.missing_runs > 0 || self.suspected_moves > 0 && !self.has_wake_ups || self.wake_ups_are_partial()
    }

    /// A gap for each CPU that has no event at all, if the trace misses runs and its recorder can leave CPUs out.
    fn omitted_cpus(&self) -> Vec<Gap> {
        if !self.misses_runs() || self.clues.may_omit_cpus.is_none() || self.switches == 0 {
            return Vec::new();
        }
        let has_no_loss = |cpu: &CpuSightings| cpu.loss_until == Time::MIN;
        let silent = self.unstated_cpus().filter(|(_, cpu)| cpu.events.is_none() && has_no_loss(cpu));
        silent.map(|(number, _)| Gap::omitted(number)).collect()
    }

    /// A gap before each CPU's first event, for a trace whose ring buffers wrapped. A CPU with no events left is taken
    /// to start with the last of the others.
    fn overwritten_starts(&self) -> Vec<Gap> {
        let start_of = |cpu: &CpuSightings| cpu.events.map(|events| events.from);
        let Some(latest) = self.cpus.iter().filter_map(start_of).max() else { return Vec::new() };
        self.unstated_cpus()
            .map(|(number, cpu)| Gap::late_start(number, start_of(cpu).unwrap_or(latest)))
            .collect()
    }

    /// A gap before the first switch of each CPU that shows signs of having been recorded late.
    fn late_starts(&self) -> impl Iterator<Item = Gap> {
        self.unstated_cpus().filter_map(|(number, cpu)| {
            let first = cpu.switches?.from;
            let missed_a_run = cpu.unanswered_wakes.is_some_and(|wakes| wakes.from < first)
                || self.lacks_wake_ups_only_in(cpu.resumes_at_first, cpu);
            (cpu.started_late || missed_a_run).then(|| Gap::late_start(number, first))
        })
    }

    /// A gap after the last switch of each CPU that shows signs of having stopped early, unless a loss explains them.
    fn early_ends(&self) -> impl Iterator<Item = Gap> {
        self.unstated_cpus().filter_map(|(number, cpu)| {
            let last = cpu.switches?.to;
            let missed_a_run = cpu.unanswered_wakes.is_some_and(|wakes| wakes.to > last)
                || self.lacks_wake_ups_only_in(self.resumes.since(cpu.resumes_at_latest), cpu);
            let span = Span::new(last + 1, Time::MAX);
            let gap = Gap { span, cpu: Some(number), cause: GapCause::EarlyEnd };
            ((cpu.occupant_seen_elsewhere || missed_a_run) && cpu.loss_until <= last).then_some(gap)
        })
    }
}
