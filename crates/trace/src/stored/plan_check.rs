//! Validates a plan that was read from a file: every index must point at something, and every interval must lie where
//! it should. Later code then relies on both.
//!
//! A *cut* is a time range of a trace, exported as a trace of its own. Its *plan* stores what its events alone cannot
//! give. The plan's *surroundings* are intervals just outside the range, and its *outsiders* are threads that appear
//! only there. A thread's or a CPU's `ends` are its first intervals in the range (`head`) and its last (`tail`).

use crate::base::limits;
use crate::event::{
    Contention, Coverage, CpuSlice, CutPlan, Interval, Occupant, OutsideIntervals, Outsider, PlannedThread,
    State, Surroundings, ThreadIndex,
};

pub fn is_consistent(plan: &CutPlan) -> bool {
    let sections = &plan.sections;
    let mut cpu_slices = plan.cpus.iter().flat_map(|ends| ends.head.iter().chain(&ends.tail));
    plan.cpus.len() <= limits::CPUS
        && plan.losses.iter().all(|loss| is_within_cpu_limit(loss.cpu))
        && plan.threads.iter().all(|thread| thread_is_sound(plan, thread))
        && cpu_slices.all(|cpu_slice| cpu_slice_is_sound(plan, cpu_slice))
        && sections.coverage.as_ref().is_none_or(coverage_is_sound)
        && sections.switch_times.iter().flatten().all(|times| times.is_sorted())
        && sections
            .surroundings
            .as_ref()
            .is_none_or(|surroundings| surroundings_are_sound(plan, surroundings))
}

fn is_within_cpu_limit(cpu: Option<u32>) -> bool {
    cpu.is_none_or(|cpu| (cpu as usize) < limits::CPUS)
}

/// Whether `thread` is one of the plan's threads or one of its outsiders.
fn is_known_thread(plan: &CutPlan, thread: ThreadIndex) -> bool {
    let outsiders =
        plan.sections.surroundings.as_ref().map_or(0, |surroundings| surroundings.outsiders.len());
    thread.at() < plan.threads.len() || Outsider::number(thread).is_some_and(|number| number < outsiders)
}

/// Whether the CPU or the waker that the interval names exists in the plan.
fn has_valid_indices(plan: &CutPlan, interval: &Interval) -> bool {
    match interval.state {
        State::Running { cpu, .. } => cpu.is_none_or(|cpu| (cpu as usize) < plan.cpus.len()),
        state => {
            state.wake().and_then(|wake| wake.waker.thread()).is_none_or(|waker| is_known_thread(plan, waker))
        }
    }
}

fn thread_is_sound(plan: &CutPlan, thread: &PlannedThread) -> bool {
    let mut intervals = thread.ends.head.iter().chain(&thread.ends.tail);
    plan.span.holds(thread.life)
        && thread.process.is_none_or(|process| (process as usize) < plan.processes.len())
        && intervals.all(|interval| has_valid_indices(plan, interval) && thread.life.holds(interval.span))
}

fn cpu_slice_is_sound(plan: &CutPlan, cpu_slice: &CpuSlice) -> bool {
    plan.span.holds(cpu_slice.span)
        && !matches!(cpu_slice.state, Occupant::Thread(thread) if thread.at() >= plan.threads.len())
}

fn coverage_is_sound(coverage: &Coverage) -> bool {
    coverage.gaps.iter().all(|gap| is_within_cpu_limit(gap.cpu))
        && coverage.gaps.is_sorted_by_key(|gap| gap.span.from)
        && coverage.suspensions.is_sorted_by(|earlier, later| earlier.to <= later.from)
}

fn surroundings_are_sound(plan: &CutPlan, surroundings: &Surroundings) -> bool {
    let lane_is_sound = |(&thread, OutsideIntervals { before, after }): (&ThreadIndex, &OutsideIntervals)| {
        let intervals = || before.iter().chain(after);
        is_known_thread(plan, thread)
            && intervals().all(|interval| has_valid_indices(plan, interval))
            && intervals().is_sorted_by(|earlier, later| earlier.span.to <= later.span.from)
    };
    let contention_is_sound = |contention: &Contention| {
        let rivals = contention.ran_instead.iter().map(|rival| rival.thread);
        rivals
            .chain(contention.migration.map(|migration| migration.by))
            .all(|thread| is_known_thread(plan, thread))
    };
    surroundings.lanes.iter().all(lane_is_sound) && surroundings.contentions.values().all(contention_is_sound)
}
