//! Whether a stored plan makes sense: every index points at something, and every interval lies where it should.

use crate::base::limits;
use crate::event::{
    Beyond, Contention, Coverage, CpuSlice, CutPlan, Interval, Occupant, Outsider, PlannedThread, State,
    Surroundings, ThreadIndex,
};

pub fn is_consistent(plan: &CutPlan) -> bool {
    let sections = &plan.sections;
    plan.cpus.len() <= limits::CPUS
        && plan.losses.iter().all(|loss| is_a_cpu(loss.cpu))
        && plan.threads.iter().all(|thread| thread_is_sound(plan, thread))
        && plan
            .cpus
            .iter()
            .flat_map(|ends| ends.head.iter().chain(&ends.tail))
            .all(|cpu_slice| cpu_slice_is_sound(plan, cpu_slice))
        && sections.coverage.as_ref().is_none_or(coverage_is_sound)
        && sections.switch_times.iter().flatten().all(|times| times.is_sorted())
        && sections
            .surroundings
            .as_ref()
            .is_none_or(|surroundings| surroundings_are_sound(plan, surroundings))
}

fn is_a_cpu(cpu: Option<u32>) -> bool {
    cpu.is_none_or(|cpu| (cpu as usize) < limits::CPUS)
}

fn is_named(plan: &CutPlan, thread: ThreadIndex) -> bool {
    let outsiders =
        plan.sections.surroundings.as_ref().map_or(0, |surroundings| surroundings.outsiders.len());
    thread.at() < plan.threads.len() || Outsider::number(thread).is_some_and(|number| number < outsiders)
}

fn refers_well(plan: &CutPlan, interval: &Interval) -> bool {
    match interval.state {
        State::Running { cpu, .. } => cpu.is_none_or(|cpu| (cpu as usize) < plan.cpus.len()),
        state => state.wake().and_then(|wake| wake.waker.thread()).is_none_or(|waker| is_named(plan, waker)),
    }
}

fn thread_is_sound(plan: &CutPlan, thread: &PlannedThread) -> bool {
    let mut intervals = thread.ends.head.iter().chain(&thread.ends.tail);
    plan.span.holds(thread.life)
        && thread.process.is_none_or(|process| (process as usize) < plan.processes.len())
        && intervals.all(|interval| refers_well(plan, interval) && thread.life.holds(interval.span))
}

fn cpu_slice_is_sound(plan: &CutPlan, cpu_slice: &CpuSlice) -> bool {
    plan.span.holds(cpu_slice.span)
        && !matches!(cpu_slice.state, Occupant::Thread(thread) if thread.at() >= plan.threads.len())
}

fn coverage_is_sound(coverage: &Coverage) -> bool {
    coverage.gaps.iter().all(|gap| is_a_cpu(gap.cpu))
        && coverage.gaps.is_sorted_by_key(|gap| gap.span.from)
        && coverage.suspensions.is_sorted_by(|earlier, later| earlier.to <= later.from)
}

fn surroundings_are_sound(plan: &CutPlan, surroundings: &Surroundings) -> bool {
    let lane_is_sound = |(&thread, Beyond { before, after }): (&ThreadIndex, &Beyond)| {
        let intervals = || before.iter().chain(after);
        is_named(plan, thread)
            && intervals().all(|interval| refers_well(plan, interval))
            && intervals().is_sorted_by(|earlier, later| earlier.span.to <= later.span.from)
    };
    let contention_is_sound = |contention: &Contention| {
        let rivals = contention.ran_instead.iter().map(|rival| rival.thread);
        rivals.chain(contention.migration.map(|migration| migration.by)).all(|thread| is_named(plan, thread))
    };
    surroundings.lanes.iter().all(lane_is_sound) && surroundings.contentions.values().all(contention_is_sound)
}
